"""The notebooks run, and the `%%tensorcalc` cell shows what it should."""

import runpy
from pathlib import Path

import nbformat
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

import tensorcalc as tc

FOLDER = Path(__file__).parent.parent / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))


def kinds_of_output(notebook):
    return [
        sorted({kind for out in cell.get("outputs", ()) for kind in out.get("data", [out.get("name")])})
        for cell in notebook.cells
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_gives_outputs_like_those_stored(path):
    fresh = runpy.run_path(str(FOLDER / "execute.py"))["executed"](path)
    kinds = kinds_of_output(fresh)
    assert kinds == kinds_of_output(nbformat.read(path, as_version=4))
    assert any("text/latex" in cell for cell in kinds)
    assert not any("stderr" in cell for cell in kinds)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path_factory.mktemp("ipython")))
    shell.run_line_magic("load_ext", "tensorcalc")
    yield shell
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


def shown(shell, line, cell):
    with capture_output() as captured:
        shell.run_cell_magic("tensorcalc", line, cell)
    return [output.data for output in captured.outputs if len(output.data) > 1]


def test_a_cell_shows_each_derivative_and_keeps_the_spec(shell):
    gradient, rank_3 = shown(
        shell, "", "y[k] = W[k,j]*x[j]\ng[j] = diff(y[k], x[j])*e[k]\nD[k,i,j] = diff(y[k], W[i,j])"
    )
    assert gradient["text/plain"] == "g[j] = W[k,j] * e[k]\ng = Wᵀ e"
    assert r"W^{\top}" in gradient["text/latex"]
    assert r"\delta_{ki}" in rank_3["text/latex"]
    assert shell.user_ns["spec"].derivatives == ("g", "D")


def test_a_latex_cell_has_its_claims_checked(shell):
    equations, report = shown(shell, "--latex paper", r"$L = x_i x_i$, so $\frac{\partial L}{\partial x_i} = x_i$")
    assert r"\sum_{i}" in equations["text/latex"]
    assert "refuted" in report["text/html"]
    assert list(shell.user_ns["paper"]) == ["L"]


def test_names_complete(shell):
    shown(shell, "", "loss = a * a\nlogit = 2 * a")
    shell.Completer.use_jedi = False
    with provisionalcompleter():
        assert {match.text for match in shell.Completer.completions('spec["lo', 8)} >= {"loss", "logit"}


def test_a_mistake_shows_its_line_and_no_traceback(shell):
    with capture_output() as captured:
        shell.run_cell("%%tensorcalc\ny[i] = W[i,j] * x[k]")
    assert "y[i] = W[i,j] * x[k]" in captured.stdout
    assert "Traceback" not in captured.stdout


def test_a_spec_on_the_first_line_is_refused(shell):
    with pytest.raises(tc.TensorCalcError, match="next line"):
        shown(shell, "y = x", "z = y")

"""The command line, run in this process where it can be, and as a real one where the terminal matters."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.cli import files, main

EXAMPLES = Path(__file__).parents[1] / "examples"
STEP = "function f\nq[k] = a * W[k,l] * f(p[l])\ng[i] = diff(q[k], p[i]) * e[k]\n"
DATA = {"W": np.arange(6.0).reshape(2, 3), "p": np.array([0.1, 0.2, 0.3]), "e": np.array([1.0, -2.0])}
G = 0.5 * (1 - np.tanh(DATA["p"]) ** 2) * (DATA["e"] @ DATA["W"])
GIVEN = "--inputs data.npz --set f=tanh --set a=1/2"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds step.tc and data.npz, for its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    Path("step.tc").write_text(STEP)
    np.savez("data.npz", **DATA)

    def run(command, *paths, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        try:
            status = main([*command.split(), *map(str, paths)])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def process(*args, **environment):
    command = [sys.executable, "-m", "tensorcalc", *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=os.environ | environment)


def test_derive_prints_both_forms_and_the_check(run):
    status, out, err = run("derive", EXAMPLES / "rnn_step.tc", "g")
    assert (status, err) == (0, "")
    assert out.splitlines()[:2] == ["g[i] = f'(p[i]) * W[k,i] * e[k]", "  # matrix: g = diag(f′(p)) Wᵀ e"]
    assert out.splitlines()[2].startswith("  # check:  holds") and len(out.splitlines()) == 3


def test_derive_reports_claims_beside_derivatives_unless_given_a_name(run):
    spec = "L = x[i]*x[i]\ng[i] = diff(L, x[i])\nclaim g[i] == 3*x[i]"
    status, out, _ = run("derive -", stdin=spec)
    assert status == 1 and "refuted" in out
    assert list(tc.parse(out)) == ["g"]
    assert run("derive - g", stdin=spec)[0] == run("derive -", stdin=spec.replace("3", "2"))[0] == 0


def test_derive_shows_the_notes_of_a_check_that_holds(run):
    status, out, _ = run("derive -", stdin="Loss = x[i]*x[i]\ng[i] = diff(loss, x[i])")
    assert status == 0 and "Did you mean Loss?" in out


def test_an_npy_file_is_refused_with_a_call_that_writes_what_it_names(run):
    np.save("w.npy", DATA["W"])
    status, _, err = run("eval step.tc g --inputs w.npy")
    assert status == 2 and "savez('w.npz'" in err


def test_what_derive_prints_is_a_spec(run):
    _, out, _ = run("derive - --steps g --no-check", stdin=STEP)
    assert "chain rule" in out or "local derivative" in out
    assert "check:" not in out
    np.testing.assert_allclose(tc.parse("function f\n" + out)["g"](**DATA, a=0.5, f="tanh"), G)


def test_derive_in_latex_reads_back(run):
    _, out, _ = run("derive step.tc --latex")
    assert "% check:  holds" in out and r"W^{\top}" in out
    np.testing.assert_allclose(tc.parse_latex(out)["g"](**DATA, a=0.5, f="tanh"), G)


def test_derive_prints_shared_helpers_once(run):
    def length(depth):
        layers = "".join(
            f"h{k + 1}[i] = tanh(W{k}[i,j] * h{k}[j])\nd{k}[i,j] = diff(L, W{k}[i,j])\n" for k in range(depth)
        )
        return len(run("derive - --no-check", stdin=f"{layers}L = h{depth}[i] * v[i]")[1])

    assert length(40) < 5 * length(10)


@pytest.mark.parametrize(("factor", "status"), [("2", 0), ("3", 1)])
@pytest.mark.parametrize("command", ["check", "derive"])
def test_a_tex_file_is_checked(run, command, factor, status):
    Path("paper.tex").write_text(rf"$L = \sum_i x_i^2$ $\frac{{\partial L}}{{\partial x_j}} = {factor} x_j$")
    assert run(f"{command} paper.tex")[0] == status


def test_check_reports_each_file_as_json(run):
    status, out, _ = run("check --json --seed 3 --examples 4 --set a=2 step.tc", EXAMPLES / "textbook_error.tc")
    right, wrong = map(json.loads, out.splitlines())
    assert (status, right["file"], right["ok"], right["seed"], wrong["ok"]) == (1, "step.tc", True, 3, False)
    assert right["derivatives"][0]["examples"] == 4 and wrong["claims"][0]["counterexample"]


def test_inputs_narrow_a_check(run):
    claim = "s = sum[i](p[i])\nclaim s == 3/5"
    assert run("check -", stdin=claim)[0] == 1
    status, _, err = run("check - --inputs data.npz", stdin=claim)
    assert status == 0 and "ignoring 'W', 'e'" in err


def test_eval_prints_or_saves(run):
    status, out, _ = run(f"eval step.tc g {GIVEN}")
    assert status == 0
    np.testing.assert_allclose(json.loads(out.removeprefix("g = ")), G)
    assert run(f"eval step.tc g q {GIVEN} --out result.npz") == (0, "", "")
    with np.load("result.npz") as saved:
        assert saved.files == ["g", "q"]
        np.testing.assert_allclose(saved["g"], G)


def test_eval_reads_several_files_and_says_how_to_give_what_is_missing(run):
    np.savez("e.npz", e=2 * DATA["e"])
    _, out, _ = run(f"eval step.tc g {GIVEN} --inputs e.npz")
    np.testing.assert_allclose(json.loads(out.removeprefix("g = ")), 2 * G)
    status, _, err = run("eval step.tc g --inputs e.npz --set f=tanh --set a=1")
    assert status == 2 and 'numpy.savez("data.npz", W=W, p=p)' in err


def test_eval_does_not_write_an_archive_over_a_table(run):
    Path("r.csv").write_text("1,2")
    status, _, err = run(f"eval step.tc g {GIVEN} --out r.csv")
    assert (status, Path("r.csv").read_text()) == (2, "1,2") and "r.npz" in err


def test_eval_takes_sizes_and_any_name(run):
    assert run("eval - file --set N=2 --out r.npz", stdin="shape file[N]\nfile[i] = N")[0] == 0
    with np.load("r.npz") as saved:
        assert saved["file"].tolist() == [2, 2]


def test_code_is_a_module(run):
    _, printed, _ = run("code step.tc g --set f=tanh")
    assert run("code step.tc g --set f=tanh --out module.py")[0] == 0
    assert Path("module.py").read_text(encoding="utf-8") == printed
    module = {}
    exec(printed, module)
    np.testing.assert_allclose(module["evaluate"](**DATA, a=0.5), G)


@pytest.mark.parametrize(
    ("command", "stdin", "message"),
    [
        ("derive -", "y[i] = W[i,j] * x[k]", "^"),
        ("derive -", "y = 2 * x", "no derivative"),
        ("derive step.tc gg", "", "gg"),
        ("derive absent.tc", "", "cannot read absent.tc"),
        ("derive latin.tc", "", "not UTF-8"),
        ("check step.tc -", "y = (", "line 1"),
        ("check step.tc --examples 0", "", "examples"),
        ("eval step.tc g --out old.npz", "", "no value is given for a, W, p, e"),
        ("eval step.tc g --inputs absent.npz --out old.npz", "", "cannot read absent.npz"),
        ("eval step.tc g --inputs step.tc --out old.npz", "", "not an .npz file"),
        ("eval step.tc g --inputs objects.npz --out old.npz", "", "not an .npz file of numbers"),
        ("eval step.tc g --set F=tanh", "", "Did you mean f?"),
        ("eval step.tc g --set a=x", "", "not a number"),
        ("eval step.tc g --set a", "", "NAME=VALUE"),
        (f"eval step.tc g {GIVEN} --out absent/r.npz", "", "cannot write absent/r.npz"),
        (f"eval step.tc g {GIVEN} --out .", "", "cannot write ."),
        ("code step.tc h --out old.npz", "", "h"),
        ("solve step.tc", "", "invalid choice"),
    ],
)
def test_bad_input_is_refused_and_touches_nothing(run, command, stdin, message):
    Path("latin.tc").write_bytes("é = 1".encode("latin-1"))
    Path("old.npz").write_text("old")
    np.savez("objects.npz", W=np.array([{}]))
    before = sorted(os.listdir())
    status, out, err = run(command, stdin=stdin)
    assert (status, out) == (2, "") and message in err
    assert sorted(os.listdir()) == before and Path("old.npz").read_text() == "old"


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    with pytest.raises(KeyboardInterrupt), files.replacing(str(link)) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert target.read_text() == "old" and len(list(tmp_path.iterdir())) == 2
    with files.replacing(str(link)) as file:
        file.write(b"new")
    assert link.is_symlink() and target.read_text() == "new" and target.stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="descriptors have no paths")
def test_an_open_descriptor_is_written_to_and_not_replaced(tmp_path):
    log, link = tmp_path / "log", tmp_path / "link"
    log.write_text("first ")
    with log.open("ab", buffering=0) as stream:
        link.symlink_to(f"/dev/fd/{stream.fileno()}")
        with files.replacing(str(link)) as file:
            file.write(b"second ")
        stream.write(b"third")
    assert log.read_text() == "first second third"


def test_a_terminal_that_is_not_utf8_gets_ascii():
    out, err = process("derive", EXAMPLES / "rnn_step.tc", "--no-check", PYTHONIOENCODING="ascii").communicate()
    assert b"diag(f'(p)) W^T e" in out and not err


def test_a_closed_pipe_ends_quietly():
    with process("derive", EXAMPLES / "rnn_step.tc", "--no-check") as running:
        running.stdout.close()
        assert (running.stderr.read(), running.wait()) == (b"", 141)


@pytest.mark.parametrize(("stream", "file", "status"), [("stdout", "step.tc", 0), ("stdin", "-", 2)])
def test_a_stream_that_was_closed_from_the_start_is_empty(run, monkeypatch, stream, file, status):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        assert main(["derive", file, "--no-check"]) == status

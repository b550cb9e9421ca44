"""The manual's examples run, and its links lead somewhere."""

import doctest
import importlib
import inspect
import re
import shutil
from pathlib import Path

import pytest

import tensorcalc

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
OPTIONAL = {"torch", "jax", "dask", "distributed", "numba", "cupy"}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    """A page's blocks share one namespace. Those with prompts must print what they show."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    blocks, namespace = examples(page), {"__name__": "__main__"}
    for library in sorted(OPTIONAL.intersection(re.findall(r"(?:import |from |backend=\")(\w+)", "".join(blocks)))):
        pytest.importorskip(library)
    for block in blocks:
        if ">>>" in block:
            test = doctest.DocTestParser().get_doctest(block, namespace, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
            assert runner.run(test, clear_globs=False).failed == 0
            namespace = test.globs
        else:
            exec(block, namespace)


def test_the_package_docstring():
    assert doctest.testmod(tensorcalc) == (0, 2)


@pytest.mark.parametrize("name", ["loading", "spec", "testing", "strategies", "checking.inputs.kinds"])
def test_the_examples_in_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(f"tensorcalc.{name}")
    failed, tried = doctest.testmod(module, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert tried and not failed


def test_each_public_name_has_an_example():
    public = {name: getattr(tensorcalc, name) for name in ("parse", "parse_latex", "load", "einsum", "Spec", "Tensor")}
    for owner in (tensorcalc.Spec, tensorcalc.Tensor):
        public |= {f"{owner.__name__}.{name}": member for name, member in vars(owner).items() if name[0] != "_"}
    for module in (tensorcalc.testing, tensorcalc.strategies):
        public |= {name: getattr(module, name) for name in module.__all__}
    assert [name for name, value in public.items() if ">>>" not in (inspect.getdoc(value) or "")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []

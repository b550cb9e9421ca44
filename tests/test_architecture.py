"""Imports point one way, and `import tensorcalc` loads nothing heavy."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import tensorcalc
from tensorcalc.algebra.graph import strongly_connected

PACKAGE = Path(tensorcalc.__file__).parent
LAYERS = [
    *("errors", "runtime", "ops", "algebra", "derivative", "syntax", "text"),
    *("planning", "execution", "formula", "render", "checking", "spec"),
]  # then the entry points


def layer(module):
    name = [*module.split("."), ""][1]
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def imports(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    edges = [
        (".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts), imported)
        for path in PACKAGE.rglob("*.py")
        for imported in imports(path)
        if imported.startswith("tensorcalc.")
    ]
    assert len(edges) > 100
    assert [(module, imported) for module, imported in edges if layer(imported) > layer(module)] == []


def module_of(name):
    """The file that holds a module, or a name inside one."""
    path = PACKAGE.parent.joinpath(*name.split("."))
    for candidate in (path.with_suffix(".py"), path / "__init__.py"):
        if candidate.exists():
            return candidate
    return module_of(name.rpartition(".")[0])


def test_no_files_import_each_other():
    """Imports inside functions count, and so do those for type checking alone."""
    files = {
        path: {module_of(name) for name in imports(path) if name.startswith("tensorcalc.")} - {path}
        for path in PACKAGE.rglob("*.py")
    }
    cycles = [group for group in strongly_connected(files, files.get) if len(group) > 1]
    assert [sorted(str(path.relative_to(PACKAGE)) for path in group) for group in cycles] == []


def test_the_first_result_loads_no_heavy_library():
    script = "import sys, tensorcalc as tc; tc.parse('g[i] = diff(x[j] * x[j], x[i])')['g'](x=[1]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "tensorcalc.derivative" in loaded
    assert {"sympy", "scipy", "hypothesis", "torch", "jax", "numba", "dask", "IPython"}.isdisjoint(loaded)

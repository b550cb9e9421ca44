"""Every operation through every route. A new record is tested here with no further work."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from libraries import CONVERTERS, on_host

import tensorcalc as tc
from tensorcalc import ops
from tensorcalc.algebra import graph
from tensorcalc.planning import plan

EXTREMES = [np.nan, np.inf, -np.inf, 0.0, -0.0]
ORDINARY = [0.3, -0.7, 1.6, -2.5, 30.0, -30.0]
BUILTINS = pytest.mark.parametrize("op", ops.BUILTINS.values(), ids=repr)


def spec_of(op):
    """y is the operation on each entry or matrix of x, and g and h are derivatives."""
    if op.is_elementwise:
        call = f"{op.name}({', '.join([*map(str, op.orders), *['x[n]', 'z[n]'][: op.arity]])})"
        by = "z[n]" if op.arity == 2 else "x[n]"
        return f"y[n] = {call}\ng[n] = diff(y[n], x[n])\nh[n] = diff(y[n], {by}, {by})"
    entry = ",".join("ij"[: len(op.result_axes)])
    subs = f"[{entry}]" if entry else ""
    return (
        "symmetric x\n" * op.requires_symmetric
        + f"y[n{',' * bool(entry)}{entry}] = {op.name}(x[n,:,:]){subs}\n"
        + f"s[n] = y[n{',' * bool(entry)}{entry}] * w{subs}\n"
        + "g[n,a,b] = diff(s[n], x[n,a,b])\nh[n,a,b] = diff(g[n,a,b], x[n,c,d]) * v[c,d]"
    )


def inputs_of(op, hard):
    """Ordinary arguments inside the domain; or, if `hard`, also the extremes and both sides of the domain's edges."""
    if not op.is_elementwise:
        rng = np.random.default_rng(0)
        x = rng.normal(size=(4, 3, 3))
        x = x @ x.mT + np.eye(3) if op.requires_symmetric else x
        if hard:
            x[0, 1, 1], x[1] = np.nan, np.diag([1e-9, 1.0, 1e9])
        return {"x": x, "w": rng.normal(size=(3,) * len(op.result_axes)), "v": rng.normal(size=(3, 3))}
    low, high = op.domain or (-np.inf, np.inf)
    values = [value for value in ORDINARY if low < value < high]
    if hard:
        edges = [edge for edge in (low, high) if np.isfinite(edge)]
        values += EXTREMES + edges + [edge + side * 2.0**-20 for edge in edges for side in (-1, 1)]
    points = itertools.product(values, repeat=op.arity) if hard else zip(values, values[1:] + values[:1])
    return dict(zip("xz"[: op.arity], np.array(list(points)).T.copy()))


def reference(op, inputs):
    """The checker's value of y, and where it has one: it leaves out whatever finite differences could not check."""
    with np.errstate(all="ignore"):
        if op.is_elementwise:
            args = list(inputs.values())
            value = op.reference(*args * (1 + op.piecewise))
            return value, ~np.isnan([value, *args]).any(0)
        finite = np.isfinite(inputs["x"]).all((1, 2))
        value = op.reference(np.where(finite[:, None, None], inputs["x"], np.eye(3)))
        return value, finite & ~np.isnan(value).reshape(len(value), -1).any(1)


def compiled(convert=np.asarray, **options):
    return lambda spec, inputs: spec.compile(*"ygh", **options)(**{name: convert(x) for name, x in inputs.items()})


def exported(backend, convert=np.asarray):
    def run(spec, inputs):
        module = {}
        exec(spec.code(*"ygh", backend=backend), module)
        with np.errstate(all="ignore"):
            return module["evaluate"](**{name: convert(x) for name, x in inputs.items()})

    return run


ROUTES = {
    "numba": lambda: pytest.importorskip("numba") and compiled(backend="numba"),
    **{name: lambda name=name: compiled(CONVERTERS[name]()) for name in CONVERTERS},
    "numpy code": lambda: exported("numpy"),
    **{f"{name} code": lambda name=name: exported(name, CONVERTERS[name]()) for name in ("torch", "jax")},
}


@BUILTINS
def test_the_value_agrees_with_the_reference_and_keeps_a_nan(op):
    inputs = inputs_of(op, hard=True)
    value = tc.parse(spec_of(op))["y"](**inputs)
    expected, known = reference(op, inputs)
    assert known.sum() >= 2
    np.testing.assert_allclose(value[known], expected[known], rtol=1e-12, atol=0 if op.is_elementwise else 1e-13)
    has_nan = np.isnan(inputs["x"]).reshape(len(value), -1).any(1)
    assert np.isnan(value[has_nan]).reshape(has_nan.sum(), -1).any(1).all()


@BUILTINS
def test_the_derivatives_pass_the_check(op):
    report = tc.parse(spec_of(op)).check()
    assert [report.derivatives[name].verdict for name in "gh"] == ["holds", "holds"], report


@BUILTINS
@pytest.mark.parametrize("route", ROUTES)
def test_each_back_end_agrees_with_numpy(op, route):
    spec, inputs = tc.parse(spec_of(op)), inputs_of(op, hard=True)
    results, expected = ROUTES[route]()(spec, inputs), compiled()(spec, inputs)
    # The libraries differ on the sign of a pole and on what it leads to, so there only finite or not is compared.
    regular = reference(op, inputs)[1] | np.isnan(inputs["x"]).reshape(len(inputs["x"]), -1).any(1)
    for name, got, want in zip("ygh", map(on_host, results), expected):
        if not op.is_elementwise:  # a NaN in a matrix reaches more or fewer of its results
            got, want = (
                np.where(np.isnan(x).any(tuple(range(1, x.ndim)), keepdims=True), np.nan, x) for x in (got, want)
            )
        np.testing.assert_allclose(got[regular], want[regular], rtol=1e-9, atol=1e-14, err_msg=name)
    np.testing.assert_array_equal(np.isfinite(on_host(results[0]))[~regular], np.isfinite(expected[0])[~regular])


@pytest.mark.parametrize("op", [op for op in ops.BUILTINS.values() if op.is_elementwise], ids=repr)
def test_a_kernel_in_a_recurrence_agrees_with_numpy(op):
    """Only there are the kernels used that call the C library."""
    pytest.importorskip("numba")
    call = spec_of(op).partition(" = ")[2].partition("\n")[0].replace("x[n]", "c[t-1,n]")
    spec = tc.parse(f"shape c[2,_]\nc[-1,n] = x[n]\nc[t,n] = {call}")
    inputs = inputs_of(op, hard=True)
    got, want = (spec.compile("c", backend=backend)(**inputs)[0] for backend in ("numba", "numpy"))
    np.testing.assert_allclose(got, want, rtol=1e-12)


@BUILTINS
def test_single_precision_stays_single(op):
    spec, inputs = tc.parse(spec_of(op)), inputs_of(op, hard=False)
    for got, want in zip(compiled(np.float32)(spec, inputs), compiled()(spec, inputs)):
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5)


@BUILTINS
def test_the_formulas_and_their_latex_read_back(op):
    spec, inputs = tc.parse(spec_of(op)), inputs_of(op, hard=False)
    for name in "gh":
        lines = [f"original_{line}" if line.startswith(f"{name}[") else line for line in spec_of(op).splitlines()]
        shape = list(spec[name](**inputs).shape)
        again = tc.parse("\n".join([*lines, f"shape {name}{shape}", str(spec[name])]))
        np.testing.assert_allclose(again[name](**inputs), spec[name](**inputs), rtol=1e-9, atol=1e-14)
    again = tc.parse_latex(spec.latex())
    np.testing.assert_allclose(again["h"](**inputs), spec["h"](**inputs), rtol=1e-9, atol=1e-14)


@BUILTINS
def test_the_matrix_form_and_the_steps_show_it(op):
    spec, shown = tc.parse(spec_of(op)), op.typeset.unicode or ops.Layout(op.typeset.letter or op.name)
    symbol = re.split(r"\$\w+", shown.template)
    assert all(part in str(spec["y"].matrix()) for part in symbol)
    assert "∂" in str(spec["g"].steps())


@BUILTINS
def test_sympy_gives_the_value_or_declines(op):
    import sympy

    tensor, inputs = tc.parse(spec_of(op))["y"], inputs_of(op, hard=False)
    inputs = {name: x for name, x in inputs.items() if name in "xz"}
    shapes = {name: x.shape for name, x in inputs.items()}
    if op.sympy is None:
        with pytest.raises(tc.TensorCalcError, match=f"SymPy has no formula for {op.name}"):
            tensor.to_sympy(**shapes)
        return
    numbers = {
        sympy.IndexedBase(name)[at]: sympy.Float(x[at], 300) for name, x in inputs.items() for at in np.ndindex(x.shape)
    }
    entries = [float(entry.xreplace(numbers).evalf(30)) for entry in sympy.flatten(tensor.to_sympy(**shapes))]
    np.testing.assert_allclose(entries, tensor(**inputs).ravel(), rtol=1e-11, atol=1e-100)


# The records that no spec can call, each with a spec whose derivation or plan has it.
UNWRITTEN = """
a[n] = x[n]**z[n] + pi * log(exp(x[n]) + exp(z[n])) + maximum(x[n], z[n]) / z[n] - max[m](x[m]) * x[n]**4
b[n] = a[n] + logsumexp[m: m!=n, m>=k[n], k[m]==1](x[m]) + k[n] * pad(z[k[n]+1]) + det(A) * x[n]
c[n] = log(z[n] * exp(x[n]) + 2) + log(cosh(x[n])) + (z[n] + softmax[n](x[n]) * z[n]) * log_softmax[n](x[n])
y[n] = -b[n] + c[n] + softmax[n](z[n]) * log_softmax[n](x[n]) + log(det(B))
g[n] = diff(b[m], x[n]) * b[m] + diff(sqrt(sum[m](x[m]**2)) + sum[m](relu(x[m])**z[m]), x[n])
h[i,j] = diff(b[0], A[i,j])
"""
UNWRITTEN_INPUTS = {
    "x": np.array([0.5, 1.5, 1.5, 2.0]),
    "z": np.array([2.0, 1.5, 0.5, 3.0]),
    "k": np.array([0, 1, 1, 1]),
    "A": np.array([[1.0, 2.0], [2.0, 4.0]]),
    "B": np.array([[2.0, 1.0], [0.5, 4.0]]),
}


@pytest.mark.parametrize("route", ROUTES)
def test_the_records_that_no_spec_calls_agree_on_each_back_end(route):
    spec = tc.parse(UNWRITTEN)
    for got, want in zip(ROUTES[route]()(spec, UNWRITTEN_INPUTS), compiled()(spec, UNWRITTEN_INPUTS)):
        np.testing.assert_allclose(on_host(got), want, rtol=1e-10)


def test_no_record_is_left_untried():
    tried = {ops.held}  # it is gone once a derivative is taken
    cases = [(spec_of(op), inputs_of(op, hard=False)) for op in ops.BUILTINS.values()]
    for text, inputs in [*cases, (UNWRITTEN, UNWRITTEN_INPUTS)]:
        spec = tc.parse(text)
        for algebra in (spec.program.algebra, spec.program.algebra.for_computing()):
            tried |= {node.op for node in graph.walk(map(algebra.derived, "ygh"))}
        steps = plan.every_step(spec.compile(*"ygh").plan(**inputs).plan.steps)
        tried |= {step.op for step in steps if isinstance(step, plan.Call)}
    assert set(ops.RECORDS) - tried == set()


def test_a_function_of_the_spec_hides_a_built_in():
    for name in ops.BUILTINS:
        spec = tc.parse(f"function {name}(u) = u**3\ng = diff({name}(x), x)")
        assert spec["g"](x=2.0) == 12
        assert tc.parse(f"{name} = 3\ny = {name} x")["y"](x=2.0) == 6


def test_no_stage_tests_for_the_name_of_an_operation():
    """The LaTeX reader spells its idioms in names, such as e^x for exp. The other names here are ordinary words."""
    package, names = Path(tc.__file__).parent, "|".join(set(ops.BUILTINS) - {"sign", "step"})
    test = re.compile(rf"""(?:[=!]=|\bin [(\[{{](?:"\w+", )*|\bcase )\s*"(?:{names})\"""")
    found = [
        f"{path.relative_to(package)}: {line.strip()}"
        for path in package.rglob("*.py")
        for line in path.read_text(encoding="utf-8").splitlines()
        if test.search(line) and not {"ops", "latex"} & set(path.relative_to(package).parts[:-1])
    ]
    assert found == []

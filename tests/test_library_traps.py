"""Where an array library would give a wrong number if it were called naively."""

import itertools
import pickle
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from libraries import CONVERTERS, SPECS, assert_same, jax_in_double, normal, on_host, torch_on

import tensorcalc as tc


def exported(text, *names, backend="numpy"):
    module = {}
    exec(tc.parse(text).code(*names, backend=backend), module)
    return module["evaluate"]


def route_to(text, route):
    """The function for `y` and a converter, for a route such as "torch" or "torch code"."""
    library, _, is_code = route.partition(" ")
    function = exported(text, "y", backend=library) if is_code else tc.parse(text).compile("y")
    if library == "dask":
        return function, lambda x: pytest.importorskip("dask.array").from_array(x, chunks=200_000)
    return function, np.asarray if library == "numpy" else CONVERTERS[library]()


ROUTES = ["numpy", "torch", "jax", "dask", "numpy code", "torch code", "jax code"]

# Long sums in float32

LONG_SUMS = {
    "column sums": ("y[d] = sum[n](X[n,d])", lambda X: X.sum(0)),
    "squares": ("y[d] = sum[n](X[n,d]**2)", lambda X: (X * X).sum(0)),
    "two axes": ("y[d] = sum[a,b](T[a,b,d]**2)", lambda T: (T * T).sum((0, 1))),
    "weights": ("y[d] = v[n] * X[n,d]", lambda v, X: v @ X),
    "dot": ("y = v[n] * v[n]", lambda v: v @ v),
    "stack": ("y[b,d] = w[b,n] * S[b,n,d]", lambda w, S: np.einsum("bn,bnd->bd", w, S)),
    "running": ("shape v[N], y[N]\ny[i] = sum[j: j<=i](v[j])", lambda v: v.cumsum()),
    "scatter": ("L = v[n] * c[k[n]]\ny[j] = diff(L, c[j])", lambda v, c, k: np.bincount(k, v)),
    "rows": ("L = X[n,d] * E[k[n],d]\ny[j,d] = diff(L, E[j,d])", lambda X, E, k: np.eye(2)[k].T @ X),
}


@pytest.fixture(scope="module")
def long_inputs():
    rng, n = np.random.default_rng(0), 600 * 601
    X = (100 + rng.uniform(size=(n, 3))).astype(np.float32)
    v = X[:, 0].copy()
    shaped = {"T": X.reshape(600, 601, 3), "S": X.reshape(2, -1, 3), "w": v.reshape(2, -1)}
    return {"X": X, "v": v, "k": rng.integers(2, size=n), "c": v[:2], "E": X[:2], **shaped}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", LONG_SUMS)
def test_a_long_float32_sum_keeps_its_digits(name, route, long_inputs):
    text, plain = LONG_SUMS[name]
    function, convert = route_to(text, route)
    inputs = {name: long_inputs[name] for name in tc.parse(text).inputs}
    expected = plain(**{name: x if name == "k" else x.astype(float) for name, x in inputs.items()})
    got = function(**{name: convert(x) for name, x in inputs.items()})
    assert_same(got, np.asarray(expected, np.float32), rtol=4e-6)


@pytest.mark.parametrize("route", ["numpy", "torch", "jax", "dask"])
def test_a_long_product_of_narrow_matrices(route, long_inputs):
    (function, convert), X = route_to("y[a,b] = X[n,a] * X[n,b]", route), long_inputs["X"]
    assert_same(function(X=convert(X)), (X.T.astype(float) @ X).astype(np.float32), rtol=4e-6)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("text", ["y[i] = W[i,j] * x[j]", "y[i,k] = W[i,j] * x[j] * W[k,j]"])
def test_nan_times_zero_over_an_axis_of_size_one(text, route):
    function, convert = route_to(text, route)
    assert np.isnan(on_host(function(W=convert(np.full((3, 1), np.nan)), x=convert(np.zeros(1))))).all()


def test_nan_times_zero_in_a_chunk_of_size_one():
    W, convert = np.array([[1, 1, np.nan]] * 2), CONVERTERS["dask"]()
    assert np.isnan(on_host(tc.parse("y[i] = W[i,j] * x[j]")["y"](W=convert(W), x=convert(np.zeros(3))))).all()


# Half types and lowered products

NORM = "y[n,d] = a * x[n,d] / sqrt(mean[k](x[n,k]**2))"


def ways_to_call(library):
    adapter, spec = tc.as_torch if library == "torch" else tc.as_jax, tc.parse(NORM)
    return [spec.compile("y"), adapter(spec, "y"), exported(NORM, "y", backend=library)]


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_half_types_on_torch(half):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    ways = ways_to_call("torch")
    for function in [*ways, compiled(lambda x, a: ways[0](x=x, a=a))]:
        x = torch.full((2, 1024), 256, dtype=getattr(torch, half), requires_grad=True)
        y = function(x=x, a=2.0)
        y[0, 0].backward()
        assert y.dtype == x.grad.dtype == x.dtype
        assert (y == 2).all()
        assert x.grad[0, 0].item() == pytest.approx(2 / 256, rel=1e-2)


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_half_types_on_jax(half):
    jax = jax_in_double()
    x = jax.numpy.full((2, 1024), 256, half)
    for function in ways_to_call("jax"):
        y, gradient = jax.value_and_grad(lambda x, function=function: function(x=x, a=2.0)[0, 0])(x)
        assert y.dtype == gradient.dtype == x.dtype
        assert (float(y), float(gradient[0, 0])) == pytest.approx((2, 2 / 256), rel=1e-2)


def test_autocast_lowers_no_step():
    torch, text = pytest.importorskip("torch"), "y[n] = sum[k]((x[n,d] * x[k,d])**2)"
    x, spec = torch.tensor(100 * normal(3, 4)).float(), tc.parse(text)
    for function in [spec["y"], tc.as_torch(spec, "y"), exported(text, "y", backend="torch")]:
        with torch.autocast("cpu", dtype=torch.float16):
            y = function(x=x)
            assert torch.is_autocast_enabled("cpu")
        assert_same(y, (x @ x.T).square().sum(1), rtol=1e-5)


@pytest.mark.parametrize("route", ["jax", "jax code"])
def test_products_on_jax_ask_for_full_precision(route):
    jax, (function, _) = jax_in_double(), route_to("y[i,k] = A[i,j] * A[j,k]", route)
    assert "HIGHEST" in str(jax.make_jaxpr(lambda A: function(A=A))(normal(3, 3)))
    with jax.default_matmul_precision("bfloat16"):
        assert "HIGHEST" not in str(jax.make_jaxpr(lambda A: function(A=A))(normal(3, 3)))


def test_apple_gpus_are_not_asked_for_float64():
    torch = pytest.importorskip("torch")
    from tensorcalc.execution.libraries.torch import DRIVER

    assert DRIVER.precisions(torch.float64, torch.device("mps")) == (torch.float32, torch.float32)


def test_cupy_checks_values_on_the_device_of_the_arrays(monkeypatch):
    """With NumPy standing in for CuPy."""
    current, seen = [0], []

    @contextmanager
    def device(number):
        current.append(number)
        yield
        current.pop()

    class Array:
        __module__ = "cupy"
        dtype, shape, device = np.dtype(float), (2,), SimpleNamespace(id=1)

    def asarray(value, dtype):
        seen.append(current[-1])
        return np.ones(2) if isinstance(value, Array) else np.asarray(value, dtype)

    def check(*arguments):
        seen.append(current[-1])
        return arguments[1], False

    from tensorcalc.execution import libraries, runner

    cupy = SimpleNamespace(__name__="cupy", ndarray=Array, asarray=asarray, cuda=SimpleNamespace(Device=device))
    module = f"{libraries.__name__}.cupy"
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, module, None)
    del sys.modules[module]
    monkeypatch.setattr(libraries, "_driver_in", libraries._driver_in.__wrapped__)
    monkeypatch.setattr(runner, "valid_positions", check)
    assert tc.parse("y[n] = x[k[n]]")["y"](x=Array(), k=[1, 0, 1]).tolist() == [1, 1, 1]
    assert seen == [1, 1, 1]


# Integers

AT_RISK = "y[i] = sum[j: t[j]>=t[i]](w[j])"


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("t", [2**40 + np.arange(3), [2.0**40, 2.0**40 + 1, 2.0**40 + 2]], ids=["array", "floats"])
def test_large_integers_are_kept(t, route):
    function, convert = route_to(AT_RISK, route)
    assert on_host(function(t=t, w=convert(np.ones(3, np.float32)))).tolist() == [3, 2, 1]


@pytest.mark.parametrize("route", ["jax", "jax code"])
def test_jax_refuses_integers_that_it_cannot_hold(route):
    jax, (function, _) = jax_in_double(), route_to(AT_RISK, route)
    scale, _ = route_to("y[i] = t[i] * w[i]", route)
    with jax.enable_x64(False):
        w = jax.numpy.ones(3)
        for t in [2**40 + np.arange(3), jax.numpy.asarray(2**31 - 1 + np.arange(3), "uint32")]:
            with pytest.raises((tc.TensorCalcError, ValueError), match="32|whole"):
                function(t=t, w=w)
        assert function(t=2.0**30 + np.arange(3), w=w).tolist() == [3, 2, 1]
        assert scale(t=np.full(3, 2**40), w=w).tolist() == [2.0**40] * 3


@pytest.mark.parametrize("route", ["jax", "jax code"])
@pytest.mark.parametrize("condition", ["a[i]+b[i]>=c[i]", "2*a[i]>=b[i]+c[i]", "a[i]+2000000000>=b[i]-c[i]"])
def test_jax_refuses_integer_arithmetic_that_would_wrap_round(condition, route):
    jax, (function, _) = jax_in_double(), route_to(f"y = sum[i: {condition}](x[i])", route)
    with jax.enable_x64(False):
        assert function(a=[10**8], b=[10**8], c=[5], x=jax.numpy.ones(1)) == 1
        with pytest.raises((tc.TensorCalcError, ValueError), match="32 bits"):
            function(a=[17 * 10**8], b=[17 * 10**8], c=[5], x=jax.numpy.ones(1))


# Determinants


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_autodiff_of_determinants(library):
    convert = CONVERTERS[library]()
    modes = jax_in_double() if library == "jax" else sys.modules["torch"].func
    spec, A = tc.parse("D = det(A)\nL = logdet(A)"), np.array([[2.0, 1], [0.5, 3]])
    singular = convert(np.array([[1.0, 2], [2, 4]]))
    for mode in [modes.jacfwd, modes.jacrev]:
        assert_same(mode(lambda A: spec["D"](A=A))(singular), np.array([[4.0, -2], [-2, 1]]))
    B, swap = np.linalg.inv(A), np.array([[0.0, 1], [-1, 0]])
    for outer, inner in itertools.product([modes.jacfwd, modes.jacrev], repeat=2):
        assert_same(outer(inner(lambda A: spec["D"](A=A)))(convert(np.eye(2))), np.einsum("ik,jl->ijkl", swap, swap))
        assert_same(outer(inner(lambda A: spec["L"](A=A)))(convert(A)), -np.einsum("jk,li->ijkl", B, B))


def test_on_dask_only_a_singular_matrix_turns_nan_into_a_refusal():
    convert, total = CONVERTERS["dask"](), tc.parse("y[k] = sum[i: m[k]!=0](inv(C[k,:,:])[i,i]) * a[k]")["y"]
    C, m = np.array([np.eye(2), np.ones((2, 2))] * 2), np.array([1, 0, 1, 0])
    assert_same(total(C=convert(C), m=m, a=np.ones(4)), 2.0 * m)
    assert np.isnan(on_host(total(C=convert(C[[0, 0, 0, 0]]), m=m, a=np.full(4, np.nan)))[0])
    with pytest.raises(tc.TensorCalcError, match="singular"):
        on_host(total(C=convert(C), m=1 - m, a=np.ones(4)))


# torch.compile


def compiled(function, **options):
    return sys.modules["torch"].compile(function, backend="aot_eager", fullgraph=True, **options)


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize("is_layer", [False, True])
def test_one_graph_serves_many_lengths(is_layer, dynamic):
    convert = torch_on("cpu")
    sys.modules["torch"].compiler.reset()
    spec = tc.parse("function f\nd[i] = a * f(x[i+1] - x[i])\nL = sum[i,j: j<=i](d[i] * d[j] * b[k[0]])")
    fixed = {"f": "tanh", "a": 0.5, "b": normal(2), "k": np.array([1])}
    layer, function = pickle.loads(pickle.dumps(tc.as_torch(spec, "d", "L", **fixed))), spec.compile("d", "L")
    run = compiled((lambda x: layer(x=x)) if is_layer else (lambda x: function(x=x, **fixed)), dynamic=dynamic)
    for n in range(4, 16):
        x = convert(normal(n), requires_grad=True)
        results = run(x)
        results[1].backward()
        assert_same(results, function(x=normal(n), **fixed))
        assert_same(x.grad, spec.diff("L", "x")(x=normal(n), **fixed))


@pytest.mark.parametrize("name", SPECS)
def test_symbolic_sizes(name):
    convert, (text, inputs) = torch_on("cpu"), SPECS[name]
    sys.modules["torch"].compiler.reset()
    spec = tc.parse(text)
    function = spec.compile(*spec.derivatives)
    run = compiled(lambda given: function(**given), dynamic=True)
    assert_same(run({name: convert(x) for name, x in inputs.items()}), function(**inputs))

"""Arrays of another library go in, and the same kind comes out."""

import sys

import numpy as np
import pytest
from libraries import CONVERTERS, SPECS, assert_same, definite, jax_in_double, normal, on_host, torch_on

import tensorcalc as tc

SCALE = tc.parse("y[i] = a * x[i] + b[i]")["y"]
REFUSALS = {
    "lookup": ("y[n] = x[k[n]]", {"x": normal(3), "k": np.array([0, 3])}, {"k": np.array([0, 2])}, "whole numbers"),
    "negative": ("y[n] = x[k[n]]", {"x": normal(3), "k": np.array([0, -1])}, {"k": np.array([0, 2])}, "whole numbers"),
    "fraction": ("y[n] = x[k[n]]", {"x": normal(3), "k": np.array([0, 0.5])}, {"k": np.array([0, 2.0])}, "whole"),
    "shifted": ("y[n] = x[k[n]+1]", {"x": normal(3), "k": np.array([0, 2])}, {"k": np.array([0, 1])}, "outside"),
    "symmetry": ("symmetric x\ny[i] = x[i,0]", {"x": normal(3, 3)}, {"x": definite(3)}, "symmetric"),
    "singular": ("y[i] = inv(x)[i,0]", {"x": np.arange(1.0, 10).reshape(3, 3)}, {"x": definite(3)}, "singular"),
    "stack": ("y[k] = inv(x[k,:,:])[0,0]", {"x": np.ones((3, 2, 2))}, {"x": normal(3, 2, 2)}, "singular"),
}


@pytest.fixture(params=CONVERTERS)
def convert(request):
    return CONVERTERS[request.param]()


def converted(inputs, convert):
    return {name: convert(value) for name, value in inputs.items()}


def function_of(name):
    text, inputs = SPECS[name]
    spec = tc.parse(text)
    return spec.compile(*spec.derivatives), inputs


@pytest.mark.parametrize("name", SPECS)
def test_same_numbers_and_kind(name, convert):
    function, inputs = function_of(name)
    given = converted(inputs, convert)
    results = function(**given)
    assert_same(results, function(**inputs))
    assert type(results[0] if isinstance(results, tuple) else results) is type(convert(normal(2)))
    assert_same(tuple(given.values()), tuple(inputs.values()))


def test_numbers_and_numpy_arrays_mix_in_and_the_dtype_is_kept(convert):
    x = convert(normal(3).astype(np.float32))
    y = SCALE(a=2, x=x, b=normal(3)[::-1])
    assert y.dtype == x.dtype
    assert_same(y, (2 * normal(3) + normal(3)[::-1]).astype(np.float32), rtol=1e-5)
    assert_same(SCALE(a=0.5, x=convert(np.arange(3)), b=[1, 1, 1]), np.array([1, 1.5, 2]))


def test_empty_axes(convert):
    function = tc.parse("s = sum[n,d](X[n,d]) + prod[n](X[n,0])\ng[n,d] = diff(s, X[n,d])").compile("s", "g")
    assert_same(function(X=convert(np.zeros((0, 2)))), (np.array(1.0), np.zeros((0, 2))))


def test_the_gradient_of_a_singular_determinant(convert):
    gradient = tc.parse("d = det(A)\ng[i,j] = diff(d, A[i,j])")["g"]
    assert_same(gradient(A=convert(np.array([[1.0, 2], [2, 4]]))), np.array([[4.0, -2], [-2, 1]]))


@pytest.mark.parametrize("term", ["max[l](a[k] * x[l])", "min[l](3 * a[k] * x[l])", "max[l](-a[k] * x[l]**2) / 3"])
def test_a_fused_product_still_attains_its_maximum(term, convert):
    gradient, inputs = tc.parse(f"m[k] = {term}\ng[k,l] = diff(m[k], x[l])")["g"], {"a": normal(30), "x": normal(31)}
    assert_same(gradient(**converted(inputs, convert)), gradient(**inputs))


def test_callables(convert):
    gradient = tc.parse("function f\nL = sum[i](f(x[i]))\ng[i] = diff(L, x[i])")["g"]
    assert_same(gradient(x=convert(normal(3)), f=(lambda u: u**3, lambda u: 3 * u**2)), 3 * normal(3) ** 2)


@pytest.mark.parametrize("name", REFUSALS)
def test_bad_values_are_refused(name, convert):
    text, bad, _, word = REFUSALS[name]
    with pytest.raises(tc.TensorCalcError, match=word):
        on_host(tc.parse(text)["y"](**converted(bad, convert)))


def test_complex_arrays_are_refused(convert):
    with pytest.raises(tc.TensorCalcError, match="x holds .*complex"):
        SCALE(a=1, x=convert(1j * normal(3)), b=normal(3))


def test_two_libraries_do_not_mix():
    with pytest.raises(tc.TensorCalcError, match="x is an array of PyTorch, but b is one of JAX"):
        SCALE(a=1, x=torch_on("cpu")(normal(3)), b=CONVERTERS["jax"]()(normal(3)))


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(tc.TensorCalcError, match=r"pip install \"tensorcalc\[jax\]\""):
        tc.as_jax(SCALE.spec, "y")


def test_a_result_shares_no_memory_with_an_input():
    x = torch_on("cpu")(normal(2, 3))
    for result in tc.parse("a[j,i] = x[i,j]\nb[i,j] = stop_gradient(x[i,j])\nc = x[0,0]").compile("a", "b", "c")(x=x):
        result.zero_()
    assert_same(x, normal(2, 3))


# Under each library's transformations


def transforms(library):
    """The library's converter, compiler, vmap and grad."""
    if library == "jax":
        jax = jax_in_double()
        return jax.numpy.asarray, jax.jit, jax.vmap, jax.grad
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    return torch.tensor, lambda f: torch.compile(f, backend="aot_eager", fullgraph=True), torch.vmap, torch.func.grad


@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize("name", SPECS)
def test_vmap_and_autodiff(name, library):
    convert, _, vmap, grad = transforms(library)
    text, inputs = SPECS[name]
    variable = next(iter(inputs))
    spec = tc.parse(text)
    function = spec[spec.derivatives[0]]
    others = converted({k: v for k, v in inputs.items() if k != variable}, convert)
    batch = np.stack([inputs[variable], 2 * inputs[variable]])
    expected = np.stack([function(**inputs | {variable: x}) for x in batch])
    assert_same(vmap(lambda x: function(**others, **{variable: x}))(convert(batch)), expected)
    if name not in ("conditions", "matrices"):  # there, autodiff meets 1/0 and changes that are not symmetric
        second = spec.diff(function.name, variable)(**inputs).sum(tuple(range(expected.ndim - 1)))
        assert_same(grad(lambda x: function(**others, **{variable: x}).sum())(convert(batch[0])), second, rtol=1e-7)


@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize("name", ["regression", "lookups", "recurrence"])
def test_inside_a_compiled_function(name, library):
    convert, compiler, _, _ = transforms(library)
    function, inputs = function_of(name)
    assert_same(compiler(lambda given: function(**given))(converted(inputs, convert)), function(**inputs))


def test_torch_compile_tells_functions_apart():
    convert, compiler, _, _ = transforms("torch")
    apply = compiler(lambda function, x, a: function(x=x, a=a, b=np.ones(3), f="exp"))
    x = convert(normal(3).astype(np.float32))
    for k in range(2, 5):
        function = tc.parse(f"function f\ny[i] = {k} * a * f(x[i]) + b[i]").compile("y")
        assert_same(apply(function, x, k / 2), k * k / 2 * x.exp() + 1, rtol=1e-6)


@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize("name", REFUSALS)
def test_a_check_that_cannot_raise_gives_nan(name, library):
    convert, _, vmap, _ = transforms(library)
    text, bad, mended, _ = REFUSALS[name]
    function, good = tc.parse(text)["y"], bad | mended
    results = vmap(lambda given: function(**given))({k: convert(np.stack([bad[k], good[k]])) for k in bad})
    assert np.isnan(on_host(results[0])).all()
    assert_same(results[1], function(**good))


def test_the_gradient_of_a_failed_check_is_nan():
    jax = jax_in_double()
    function = tc.parse("y = sum[n](x[k[n]])")["y"]
    assert np.isnan(jax.jit(jax.grad(lambda x, k: function(x=x, k=k)))(normal(3), np.array([0, 3]))).any()


def test_a_recurrence_is_a_scan_on_jax():
    jax = jax_in_double()
    function, inputs = function_of("recurrence")
    short, long = (str(jax.make_jaxpr(lambda x: function(**inputs | {"x": x}))(normal(5, t, 3))) for t in (4, 40))
    assert "scan" in long
    assert long.count("tanh") == short.count("tanh")


# On a GPU, large plans are fused or replayed as a graph


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("conditions", {"q": (8, 400), "v": (8, 400)}),
        ("regression", {"X": (2**21, 3), "y": (2**21,)}),
        ("recurrence", {"x": (5, 400, 3)}),
    ],
)
def test_large_plans_on_cuda(name, shapes):
    convert = torch_on("cuda")
    function, inputs = function_of(name)
    if name == "conditions":
        function = tc.parse(SPECS[name][0]).compile("o")
    calls = [
        inputs | {k: normal(*shape, seed=seed + n) / 2 for n, (k, shape) in enumerate(shapes.items())}
        for seed in (0, 5)
    ]
    for results, given in [(function(**converted(given, convert)), given) for given in calls]:
        assert_same(results, function(**given), rtol=1e-7, atol=1e-8)

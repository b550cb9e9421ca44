"""Arrays of another library go in, and the same kind comes out."""

import itertools
import sys
from functools import partial

import numpy as np
import pytest
from libraries import CONVERTERS, POTENTIAL, SPECS, assert_same, definite, jax_in_double, normal, on_host, torch_on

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


def test_the_sign_of_nan_is_nan(convert):
    gradient = tc.parse("L = sum[i](abs(2 * x[i]))\ng[i] = diff(L, x[i])")["g"]
    assert_same(gradient(x=convert(np.array([-1, np.nan]))), np.array([-2, np.nan]))


def test_callables(convert):
    gradient = tc.parse("function f\nL = sum[i](f(x[i]))\ng[i] = diff(L, x[i])")["g"]
    assert_same(gradient(x=convert(normal(3)), f=(lambda u: u**3, lambda u: 3 * u**2)), 3 * normal(3) ** 2)


@pytest.mark.parametrize("name", REFUSALS)
def test_bad_values_are_refused(name, convert):
    text, bad, _, word = REFUSALS[name]
    with pytest.raises(tc.TensorCalcError, match=word):
        on_host(tc.parse(text)["y"](**converted(bad, convert)))


def test_large_integers_keep_their_value(convert):
    matches, ids = tc.parse("y = sum[a,b: k[a]==m[b]](x[a])")["y"], np.array([2**40, 2**40 + 1])
    assert_same(matches(x=convert(np.ones(2)), k=ids, m=convert(ids)), np.array(2.0))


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
    if name != "matrices":  # there, autodiff makes changes that are not symmetric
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


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_autodiff_leaves_excluded_entries_out(library):
    """The distance between a point and itself is 0, and its reciprocal has no derivative."""
    convert, _, vmap, grad = transforms(library)
    modes = jax_in_double() if library == "jax" else sys.modules["torch"].func
    spec, x, q = tc.parse(POTENTIAL), normal(3, 2), normal(3)
    energy, batch = (lambda x, q=q: spec["E"](x=x, q=q)), np.stack([x, 2 * x])
    for outer, inner in itertools.product([modes.jacfwd, modes.jacrev], repeat=2):
        assert_same(outer(inner(energy))(convert(x)), spec.diff("g", "x")(x=x, q=q))
    assert_same(grad(lambda b: vmap(energy)(b).sum())(convert(batch)), np.stack([spec["g"](x=x, q=q) for x in batch]))
    shared = grad(lambda q: vmap(energy, (2, None))(convert(batch.transpose(1, 2, 0)), q).sum())(convert(q))
    assert_same(shared, sum(spec.diff("E", "q")(x=x, q=q) for x in batch))


def test_excluded_entries_stay_out_of_compiled_autodiff():
    spec, x, q = tc.parse(POTENTIAL), normal(3, 2), normal(3).astype(np.float32)
    energy, expected = spec.compile("E"), spec["g"](x=x, q=q)
    convert, jit, _, grad = transforms("jax")
    assert_same(grad(jit(lambda x: energy(x=x, q=convert(q))))(convert(x)), expected)
    convert, compiler, _, _ = transforms("torch")
    tensor = convert(x, requires_grad=True)
    compiler(lambda x, q: energy(x=x, q=q))(tensor, convert(q)).backward()
    assert_same(tensor.grad, expected)


def test_the_gradient_of_an_input_that_devices_share():
    jax, spec, x, q = jax_in_double(), tc.parse(POTENTIAL), normal(1, 3, 2), normal(3)
    mesh, axes = jax.sharding.Mesh(jax.devices()[:1], "batch"), jax.sharding.PartitionSpec
    energies = jax.shard_map(
        lambda x, q: spec["E"](x=x[0], q=q)[None], mesh=mesh, in_specs=(axes("batch"), axes()), out_specs=axes("batch")
    )
    assert_same(jax.grad(lambda q: energies(x, q).sum())(q), spec.diff("E", "q")(x=x[0], q=q))


def test_a_singular_matrix_counts_only_where_no_condition_excludes_it(convert):
    spec = tc.parse("G[k,i,j] = inv(C[k,:,:])[i,j]\nL = sum[k,i: k!=1](G[k,i,i])\ng[k,i,j] = diff(L, C[k,i,j])")
    function, C = spec.compile("L", "g"), normal(3, 2, 2)
    C[1] = 0
    assert_same(function(C=convert(C)), function(C=C))
    C[0] = 1
    with pytest.raises(tc.TensorCalcError, match="singular"):
        on_host(function(C=convert(C))[0])


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_a_result_beyond_memory_is_refused(library):
    with pytest.raises(tc.TensorCalcError, match="T has shape .* would take"):
        tc.parse("T[i,j,k] = x[i] * x[j] * x[k]")["T"](x=CONVERTERS[library]()(np.ones(10**5)))


def test_a_shape_stands_for_an_array_in_a_plan():
    function = tc.parse("y[i] = X[i,j] * w[j]").compile("y")
    assert str(function.plan(X=(6, 2), w=(2,))) == str(function.plan(X=normal(6, 2), w=(0.5, 1)))


# Large plans take other forms

LARGE = {
    "conditions": {"q": (8, 40), "v": (8, 40)},
    "regression": {"X": (2000, 3), "y": (2000,)},
    "windows": {"x": (9000,), "c": (4000,)},
    "recurrence": {"x": (1500, 4, 3)},
    "image": {"x": (3, 41, 45), "F": (2, 3, 3, 2)},
    "distances": {"x": (40, 9), "m": (30, 9)},
}


def large(name):
    function, inputs = function_of(name)
    return function, inputs | {k: normal(*shape, seed=n) / 2 for n, (k, shape) in enumerate(LARGE[name].items())}


@pytest.mark.parametrize("library", ["torch", "jax", "cuda", "cupy"])
@pytest.mark.parametrize("name", LARGE)
def test_large_plans(name, library):
    function, inputs = large(name)
    given = converted(inputs, CONVERTERS[library]())
    assert_same(function(**given), function(**inputs), rtol=1e-7, atol=1e-8)
    assert_same(tuple(given.values()), tuple(inputs.values()))


@pytest.fixture(params=["cpu", "cuda"])
def fused(request, monkeypatch):
    """A converter to tensors on which every plan is fused, and the graphs that were compiled."""
    convert, graphs = torch_on(request.param), []
    from tensorcalc.execution.libraries import torch as torch_driver

    def record(graph, examples):
        graphs.append(graph)
        return graph if request.param == "cpu" else torch._inductor.compile(graph, examples)

    torch = torch_driver.torch
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=record))
    monkeypatch.setattr(torch_driver, "FUSED_DEVICES", [request.param])
    monkeypatch.setattr(torch_driver, "FUSED_ENTRIES", 0)
    return convert, graphs


@pytest.mark.parametrize("name", ["regression", "lookups", "windows", "matrices"])
def test_fused_plans(name, fused):
    (convert, graphs), (function, inputs) = fused, function_of(name)
    assert_same(function(**converted(inputs, convert)), function(**inputs))
    assert graphs


def test_a_fused_plan_still_excludes_and_refuses(fused):
    convert, graphs = fused
    lower, A, x = tc.parse("y[i] = sum[j: j<=i](A[i,j] * x[j])")["y"], normal(70, 70), np.append(normal(69), np.inf)
    assert_same(lower(A=convert(A), x=convert(x))[:-1], np.tril(A)[:-1, :-1] @ x[:-1])
    assert graphs
    for text, bad, _, word in REFUSALS.values():
        with pytest.raises(tc.TensorCalcError, match=word):
            tc.parse(text)["y"](**converted(bad, convert))


def test_a_plan_runs_unfused_if_the_compiler_fails(fused, monkeypatch):
    torch, (function, inputs) = sys.modules["torch"], function_of("regression")
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=lambda *_: 1 / 0))
    with pytest.warns(UserWarning, match="unfused"):
        assert_same(function(**converted(inputs, fused[0])), function(**inputs))


def test_on_jax_an_entry_that_rounds_differently_still_ties_with_the_maximum():
    x = jax_in_double().numpy.asarray([1, 1 - 2.0**-53, 1 - 1e-12])
    assert tc.parse("g[i] = diff(max[j](x[j]), x[i])")["g"](x=x).tolist() == [0.5, 0.5, 0]


def test_on_jax_a_maximum_that_matches_no_entry_is_found_step_by_step(monkeypatch):
    """As if the compiled function had rounded the entries in two ways."""
    jax = jax_in_double()
    from tensorcalc.execution.libraries.jax import JaxDriver

    monkeypatch.setattr(JaxDriver, "accelerated", lambda *_: lambda given: [given[0] * np.nan])
    assert tc.parse("g[i] = diff(max[j](x[j]**3), x[i])")["g"](x=jax.numpy.asarray([1.0, 2.0])).tolist() == [0, 12]

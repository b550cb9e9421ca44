"""Layers for PyTorch and JAX, problems for SciPy, and the examples that use them."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from libraries import POTENTIAL, SPECS, assert_same, definite, jax_in_double, normal
from scipy import optimize

import tensorcalc as tc

LAYERS = {
    "dense": (
        "function f\ny[i] = f(W[i,j] * x[j])\ns = y[i] * y[i]",
        ["y", "s"],
        {"W": normal(2, 3), "x": normal(3)},
        {"f": "tanh"},
    ),
    "symmetric": (
        "symmetric S\ny[i] = inv(S)[i,j] * x[j]",
        ["y"],
        {"S": definite(2) + normal(2, 2) / 9, "x": normal(2)},
        {},
    ),
    "lookup": ("y[n] = exp(E[word[n]])", ["y"], {"E": normal(3)}, {"word": np.array([2, 2, 0])}),
    "recurrence": (SPECS["recurrence"][0], ["L"], {"W": normal(2, 2), "x": normal(1, 3, 2)}, {}),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_torch_layer_passes_gradcheck(name):
    torch = pytest.importorskip("torch")
    text, outputs, inputs, fixed = LAYERS[name]
    layer = tc.as_torch(tc.parse(text), *outputs, **fixed)
    point = [torch.tensor(value, requires_grad=True) for value in inputs.values()]

    def positional(*arrays):
        return layer(**dict(zip(inputs, arrays)))

    assert torch.autograd.gradcheck(positional, point, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(positional, point)


@pytest.mark.parametrize("name", LAYERS)
def test_a_jax_layer_passes_check_grads(name):
    jax = jax_in_double()
    from jax.test_util import check_grads

    text, outputs, inputs, fixed = LAYERS[name]
    layer = tc.as_jax(tc.parse(text), *outputs, **fixed)
    check_grads(jax.jit(lambda *arrays: layer(**dict(zip(inputs, arrays)))), tuple(inputs.values()), 2, modes=["rev"])
    check_grads(lambda *arrays: layer(**dict(zip(inputs, arrays))), tuple(inputs.values()), 1, modes=["rev"])


def library_of(adapter):
    """Its transformations, and its converter."""
    if adapter is tc.as_jax:
        return jax_in_double(), jax_in_double().numpy.asarray
    torch = pytest.importorskip("torch")
    return torch.func, torch.tensor


@pytest.mark.parametrize("adapter", [tc.as_torch, tc.as_jax])
def test_the_backward_pass_is_the_derived_one(adapter):
    """Autodiff gives NaN here, from the square root of the distance between a point and itself."""
    (library, convert), spec, x, q = library_of(adapter), tc.parse(POTENTIAL), normal(3, 2), normal(3)
    layer = adapter(spec, "E", q=q)
    gradient = library.grad(lambda x: layer(x=x))
    assert_same(
        library.vmap(gradient)(convert(np.stack([x, 2 * x]))), np.stack([spec["g"](x=k * x, q=q) for k in (1, 2)])
    )
    expected = 2 * np.tensordot(spec["g"](x=x, q=q), spec.diff("g", "x")(x=x, q=q))
    assert_same(library.grad(lambda x: (gradient(x) ** 2).sum())(convert(x)), expected)


@pytest.mark.parametrize("adapter", [tc.as_torch, tc.as_jax])
def test_a_layer_can_be_pickled(adapter):
    library, convert = library_of(adapter)
    layer = pickle.loads(pickle.dumps(adapter(tc.parse("function f\ny = a * f(x)"), "y", f="sin", a=2)))
    assert_same(library.grad(lambda x: layer(x=x))(convert(np.array(1.0))), np.array(2 * np.cos(1)))


@pytest.mark.parametrize("adapter", [tc.as_torch, tc.as_jax])
def test_a_misspelt_fixed_name_is_refused_at_once(adapter):
    library_of(adapter)
    with pytest.raises(tc.TensorCalcError, match="Did you mean scale"):
        adapter(tc.parse("y = scale * x"), "y", scael=2)


def test_a_torch_layer_inside_torch_compile():
    torch, spec, x, q = pytest.importorskip("torch"), tc.parse(POTENTIAL), normal(3, 2), normal(3)
    layer, tensor = tc.as_torch(spec, "E", q=torch.tensor(q)), torch.tensor(x, requires_grad=True)
    torch.compile(lambda x: 2 * layer(x=x), backend="aot_eager")(tensor).backward()
    assert_same(tensor.grad, 2 * spec["g"](x=x, q=q))


def test_a_layer_takes_integer_tensors_and_scalars():
    torch = pytest.importorskip("torch")
    E = torch.ones(3, requires_grad=True)
    tc.as_torch(tc.parse("y = a * sum[n](E[word[n]])"), "y")(a=2, E=E, word=torch.tensor([2, 2, 0])).backward()
    assert E.grad.tolist() == [2, 0, 4]


MODEL = tc.parse("""
symmetric S
r[n,k] = W[k,d] * X[n,d] + b - y[n,k]
L = r[n,k] * S[k,l] * r[n,l] + exp(b) + S[k,l] * S[k,l] + sum[k,d](W[k,d]**4)
""")
DATA = {"X": normal(5, 3), "y": normal(5, 2)}


def test_the_derivatives_of_a_problem_agree():
    problem = tc.as_scipy(MODEL, "L", wrt=["W", "b", "S"], **DATA)
    x, p = normal(10), normal(10, seed=1)
    assert problem.x0.tolist() == [0] * 10
    assert problem.fun(x) == MODEL["L"](**DATA, **problem.unpack(x))
    assert_same(problem.pack(**problem.unpack(x)), x)
    assert_same(problem.jac(x), optimize.approx_fprime(x, problem.fun), rtol=1e-4, atol=1e-4)
    assert_same(problem.hess(x), optimize.approx_fprime(x, problem.jac), rtol=1e-4, atol=1e-4)
    assert_same(problem.hessp(x, p), problem.hess(x) @ p)


def test_minimize_finds_the_least_squares_fit():
    X, y = normal(9, 3), normal(9)
    problem = tc.as_scipy(tc.parse("L = sum[n]((X[n,d] * w[d] - y[n])**2)"), "L", wrt="w", X=X, y=y, w=[1, 2, 3])
    assert problem.x0.tolist() == [1, 2, 3]
    fit = optimize.minimize(problem.fun, problem.x0, jac=problem.jac, hessp=problem.hessp, method="Newton-CG")
    assert_same(problem.unpack(fit.x)["w"], np.linalg.lstsq(X, y)[0], rtol=1e-5)


@pytest.mark.parametrize(
    ("loss", "wrt", "data", "word"),
    [
        ("r", ["W"], DATA, "scalar"),
        ("L", ["r"], DATA, "inputs"),
        ("L", ["W", "W"], DATA, "once"),
        ("L", ["W"], {}, "missing"),
    ],
)
def test_bad_problems_are_refused(loss, wrt, data, word):
    with pytest.raises(tc.TensorCalcError, match=word):
        tc.as_scipy(MODEL, loss, wrt=wrt, **data)


@pytest.mark.parametrize(("name", "needs"), [("newton_fit", "scipy"), ("torch_layer", "torch"), ("jax_layer", "jax")])
def test_examples(name, needs):
    pytest.importorskip(needs), pytest.importorskip("sklearn")
    score = runpy.run_path(str(Path(__file__).parent.parent / "examples" / f"{name}.py"))["main"]()
    assert score > (0.4 if name == "jax_layer" else 0.9)

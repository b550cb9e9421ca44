"""`to_sympy`, and every kind of derivative against SymPy's scalar `diff` of explicit entries, exactly."""

import itertools
import random

import numpy as np
import pytest
import sympy as sp

import tensorcalc as tc

i, j, k, N = sp.symbols("i j k N", integer=True)
A, W, e, p, x = map(sp.IndexedBase, "AWepx")

# A spec that defines y, and the shapes of its inputs. It is differentiated by the first.
SPECS = [
    ("function f\nh[l] = f(p[l])\ny[k] = W[k,l] * h[l]", {"p": (2,), "W": (3, 2)}),
    ("y[k] = W[k,l] * tanh(W[l,m] * x[m])", {"W": (2, 2)}),
    ("shape z[N,K]\ns[n,k] = softmax[k](z[n,k])\ny = -t[n,k] * log(s[n,k]) / N", {"z": (2, 2)}),
    ("y[t,s] = log_softmax[s: s<=t](a[t,s]) + logsumexp[k](a[t,k])", {"a": (2, 2)}),
    ("m = mean[i](x[i])\ny[i] = (x[i] - m) / sqrt(mean[j]((x[j] - m)**2) + 1)", {"x": (3,)}),
    ("y = prod[i](x[i]) + sum[a,b: a<b](1 / (x[a] - x[b]))", {"x": (3,)}),
    ("y[i,j] = inv(A)[i,j] * det(A)**2", {"A": (2, 2)}),
    ("y[k] = inv(C[k,:,:])[i,j] * v[i] * v[j]", {"C": (2, 2, 2)}),
    ("y[i] = levi_civita[i,j,k] * a[j] * B[k,l] * a[l]", {"a": (3,)}),
    ("y[i] = w[k] * x[2*i+k] * x[last]", {"x": (5,), "w": (3,)}),
    ("shape x[N], y[N]\ny[i] = w[k] * pad(x[i+k-1])**2", {"x": (3,), "w": (3,)}),
    ("y[n] = E[token[n],d] * E[token[n],d]", {"E": (3, 2), "token": (2,)}),
    (
        "function g(u) = u * sigmoid(u)\ny = sum[i](g(x[i]) + g'(x[i]) + erf(x[i]) + softplus(x[i]) + x[i]**q)",
        {"x": (2,)},
    ),
    ("h[-1,i] = c[i]\nh[t,i] = (W[i,j] * h[t-1,j] + x[t,i])**2\ny = h[last,i] * c[i]", {"W": (2, 2), "x": (3, 2)}),
    ("shape b[T,_], o[T,_]\nb[last,i] = 1\nb[t,i] = A[i,j] * o[t+1,j] * b[t+1,j]\ny[i] = b[0,i]", {"o": (3, 2)}),
]


def entries(array):
    shape = getattr(array, "shape", ())
    return {at: array[at] if at else array for at in itertools.product(*map(range, shape))}


def is_zero(expr, rng):
    """Exactly: in rational arithmetic at a random point, where each function's value is one more unknown."""
    lookups = {inner for outer in expr.atoms(sp.Indexed) for sub in outer.indices for inner in sub.atoms(sp.Indexed)}
    lookups |= {inner for delta in expr.atoms(sp.KroneckerDelta) for inner in delta.atoms(sp.Indexed)}
    expr = expr.xreplace({lookup: sp.Integer(rng.randrange(3)) for lookup in sorted(lookups, key=str)})
    expr = sp.expand_power_exp(expr)
    point = {}

    def exact(part):
        if part.is_Rational or part.is_Add or part.is_Mul:
            return part.func(*map(exact, part.args)) if part.args else part
        if part.is_Pow and (whole := part.exp.as_coeff_Add()[0]):
            return exact(part.base) ** whole * exact(part.base ** (part.exp - whole))
        if part.func == sp.exp and (times := part.exp.as_coeff_Mul()[0]) != 1:
            return exact(sp.exp(part.exp / times)) ** times
        key = part if part.is_symbol or part.is_Derivative else (part.func, *map(exact, part.args))
        return point.setdefault(key, sp.Rational(rng.randrange(1, 1000), 7))

    return sp.expand(exact(expr)) == 0


@pytest.mark.parametrize(("text", "shapes"), SPECS)
def test_derivatives_equal_sympys_own(text, shapes):
    spec, (name, shape), rng = tc.parse(text), next(iter(shapes.items())), random.Random(0)
    values, slopes = entries(spec["y"].to_sympy(**shapes)), entries(spec.diff("y", name).to_sympy(**shapes))
    assert any(slope != 0 for slope in slopes.values())
    for (at, value), by in itertools.product(values.items(), np.ndindex(shape)):
        assert is_zero(slopes[at + by] - value.diff(sp.IndexedBase(name)[by]), rng), (at, by)


def test_a_hessian_equals_sympys_own():
    spec = tc.parse("L = logdet(A) + log(x[i] * A[i,j] * x[j])\nH[i,j] = diff(L, x[i], x[j])")
    expected = sp.hessian(spec["L"].to_sympy(i=2), [x[0], x[1]])
    assert (spec["H"].to_sympy(i=2).tomatrix() - expected).applyfunc(sp.cancel).is_zero_matrix


@pytest.mark.parametrize(("text", "shapes"), [row for row in SPECS if "function f" not in row[0]])
def test_entries_have_the_compiled_values(text, shapes):
    spec, rng = tc.parse(text), np.random.default_rng(0)
    sizes = spec.program.shapes.resolve(shapes, {})
    inputs = {name: rng.uniform(1, 2, [sizes[dim] for dim in spec.program.dims[name]]) for name in spec.inputs}
    inputs |= {name: inputs[name].astype(int) for name in spec.program.integers}
    array = sp.Array([spec["y"].to_sympy(**shapes)]).tolist()
    function = sp.lambdify([sp.Symbol(name) for name in inputs], array, ["scipy", "numpy"])
    np.testing.assert_allclose(function(*inputs.values())[0], spec["y"](**inputs), rtol=1e-9, atol=1e-12)


def test_a_formula_has_sums_and_deltas():
    spec = tc.parse("shape W[N,_]\nq[k] = W[k,j] * x[j]\ng[i] = diff(q[k], x[i]) * e[k]\nJ[k,i,j] = diff(q[k], W[i,j])")
    assert spec["g"].to_sympy() == sp.Sum(W[k, i] * e[k], (k, 0, N - 1))
    assert spec["J"].to_sympy() == sp.KroneckerDelta(k, i) * x[j]


@pytest.mark.parametrize(
    "text",
    [
        "y[i] = softmax[i](x[i]) * sum[i](x[i])",
        "y[i] = sum[j: j<i](A[i,j] * pad(x[j+1])) + mean[j](x[j])",
        "y[i] = inv(A)[i,j] * x[j] * det(A)",
        "L = sum[i]((A[i,j] * (A[j,k] * x[k])**2)**2)\ny[i] = diff(L, x[i], x[j]) * x[j]",
    ],
)
def test_a_formula_at_given_sizes_is_its_entries(text):
    tensor = tc.parse("shape x[N], A[N,N]\n" + text)["y"]
    general = tensor.to_sympy().subs(N, 2).subs(i, 1).doit()
    general = general.replace(sp.FunctionMatrix, lambda *args: sp.FunctionMatrix(*args).as_explicit()).doit()
    numbers = {x[0]: 0.3, x[1]: 0.8} | {A[a, b]: 1 + a - 0.4 * b + a * b for a in range(2) for b in range(2)}
    assert float(general.xreplace(numbers)) == pytest.approx(float(tensor.to_sympy(N=2)[1].xreplace(numbers)))


def test_a_recurrence_is_a_list_of_equations():
    spec = tc.parse("shape x[N]\nh[-1] = 0\nh[i] = a * h[i-1] + x[i]\nL = h[i] * p[i]\ne[i] = diff(L, h[i])")
    assert [(line.lhs, line.rhs) for line in spec["e"].to_sympy()] == [
        (e[N], 0),
        (e[i], p[i] + sp.Symbol("a") * e[i + 1]),
    ]


def test_a_symmetric_input_has_one_symbol_for_two_entries():
    assert tc.parse("symmetric A\ny = A[0,1] - A[1,0]")["y"].to_sympy(A=(2, 2)) == 0


def test_stop_gradient_holds_inside_a_function():
    spec = tc.parse("function g(u) = u * stop_gradient(u)\ny = g'(a)")
    assert spec["y"].to_sympy() == sp.Symbol("a")


def test_names_stay_names():
    assert tc.parse("y = E * I + S * lambda")["y"].to_sympy().free_symbols == set(sp.symbols("E I S lambda"))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({}, "no max"),
        ({"i": 2}, "index j"),
        ({"q": 2}, "neither"),
        ({"i": 2.5}, "not a size"),
        ({"A": (2, 10**6)}, "terms"),
    ],
)
def test_refusals(sizes, message):
    with pytest.raises(tc.TensorCalcError, match=message):
        tc.parse("y[i] = max[j](A[i,j])")["y"].to_sympy(**sizes)

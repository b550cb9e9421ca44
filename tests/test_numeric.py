"""Plans give the numbers that NumPy written by hand gives, for each kind of step."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows

import tensorcalc as tc
from tensorcalc import ops
from tensorcalc.execution.codegen.emit import load
from tensorcalc.execution.codegen.numpy_emitter import NumpyEmitter
from tensorcalc.execution.codegen.tables import NUMPY
from tensorcalc.planning import plan

pytestmark = pytest.mark.filterwarnings("error")


def draw(shapes, seed=0):
    """Normal numbers for a shape; integers below n for (n, shape)."""
    rng = np.random.default_rng(seed)
    return {
        name: rng.integers(shape[0], size=shape[1])
        if shape and isinstance(shape[-1], tuple)
        else rng.normal(size=shape)
        for name, shape in shapes.items()
    }


def steps_of(text, **inputs):
    return list(plan.every_step(tc.parse(text).compile("r").plan(**inputs).plan.steps))


def count(steps, kind, op=None):
    return sum(isinstance(step, kind) and op in (None, getattr(step, "op", None)) for step in steps)


def softmax(z):
    weights = np.exp(z - z.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def added_at(shape, positions, terms):
    result = np.zeros(shape)
    np.add.at(result, positions, terms)
    return result


def scan(step, starts, xs):
    states = list(starts)
    for x in xs:
        states.append(step(states, x))
    return np.array(states[len(starts) :])


TABLE = {
    "transposed product": ("r[k,i] = A[i,j]*B[j,k]", {"A": (3, 4), "B": (4, 5)}, lambda A, B: (A @ B).T),
    "grouped axes": (
        "r[d,a,b,e] = A[a,i,b,j]*B[j,d,i,e]",
        {"A": (2, 3, 40, 5), "B": (5, 6, 3, 2)},
        lambda A, B: np.einsum("aibj,jdie->dabe", A, B),
    ),
    "batch": ("r[b,i] = A[b,i,j]*x[j,b]", {"A": (2, 30, 40), "x": (40, 2)}, lambda A, x: np.einsum("bij,jb->bi", A, x)),
    "chain": ("r = x[i]*A[i,j]*A[j,k]*A[k,l]*x[l]", {"A": (4, 4), "x": (4,)}, lambda A, x: x @ A @ A @ A @ x),
    "powers": ("r[i] = exp(x[i])**(3/2) / x[i]**3 + x[i]**20", {"x": (4,)}, lambda x: np.exp(1.5 * x) / x**3 + x**20),
    "broadcast result": ("shape r[3,2]\nr[i,j] = 2*x[i]", {"x": (3,)}, lambda x: np.stack([2 * x] * 2, 1)),
    "trace": ("r[k] = A[i,k,i]", {"A": (3, 2, 3)}, lambda A: np.einsum("iki->k", A)),
    "diagonal write": ("r[i,j] = A[i,j] - delta[i,j]*x[i]", {"A": (3, 3), "x": (3,)}, lambda A, x: A - np.diag(x)),
    "differences": ("r[i] = x[i+1] - x[i]", {"x": (5,)}, lambda x: np.diff(x)),
    "reversal": ("shape x[N], r[N]\nr[i] = x[N-1-i]", {"x": (5,)}, lambda x: x[::-1]),
    "stride": ("r[i] = w[k]*x[2*i+k]", {"w": (3,), "x": (10,)}, lambda w, x: windows(x, 3)[::2] @ w),
    "pooling": ("r[i] = max[k: k<3](x[2*i+k])", {"x": (9,)}, lambda x: windows(x, 3)[::2].max(1)),
    "padding": (
        "shape x[N], r[N]\nr[i] = w[k]*pad(x[i+k-1])",
        {"w": (3,), "x": (5000,)},
        lambda w, x: np.correlate(x, w, "same"),
    ),
    "overlapping writes": (
        "y[i] = w[k]*x[i+k]\nr[j] = diff(y[i], x[j])*e[i]",
        {"w": (3,), "x": (8,), "e": (6,)},
        lambda w, x, e: np.convolve(e, w),
    ),
    "padded overlapping writes": (
        "shape x[N], y[N]\ny[i] = w[k]*pad(x[i+k-1])\nr[j] = diff(y[i], x[j])*e[i]",
        {"w": (3,), "x": (8,), "e": (8,)},
        lambda w, x, e: np.convolve(e, w, "same"),
    ),
    "long overlapping writes": (
        "y[i] = w[k]*x[i+k]\nr[j] = diff(y[i], x[j])*e[i]",
        {"w": (50,), "x": (249,), "e": (200,)},
        lambda w, x, e: np.convolve(e, w),
    ),
    "band": (
        "shape x[N], r[N]\nr[i] = sum[j: j<=i, j>i-3](x[j]) + max[j: j>=i, j<i+2](x[j])",
        {"x": (20,)},
        lambda x: np.convolve(x, np.ones(3))[:20] + np.maximum(x, np.append(x[1:], -np.inf)),
    ),
    "gather": ("r[d,n] = E[d,t[n]]", {"E": (2, 5), "t": (5, (7,))}, lambda E, t: E[:, t]),
    "gather along an axis": ("r[n] = z[n,t[n]]", {"z": (7, 5), "t": (5, (7,))}, lambda z, t: z[range(7), t]),
    "scatter": (
        "r[v,d] = diff(E[t[n],c]*e[n,c], E[v,d])",
        {"E": (3, 2), "t": (3, (7,)), "e": (7, 2)},
        lambda E, t, e: added_at(E.shape, t, e),
    ),
    "triangle": ("r[i] = sum[j: j<i](A[i,j]*x[j])", {"A": (80, 80), "x": (80,)}, lambda A, x: np.tril(A, -1) @ x),
    "running sum": ("shape x[N], r[N]\nr[i] = sum[j: j<=i](x[j])", {"x": (90,)}, lambda x: np.cumsum(x)),
    "sum of the rest": ("r[i] = x[i]*sum[j: j!=i](x[j])", {"x": (90,)}, lambda x: x * (x.sum() - x)),
    "product of the rest": ("r[i] = diff(prod[j](x[j]), x[i])", {"x": (6,)}, lambda x: x.prod() / x),
    "causal softmax": (
        "r[t,s] = softmax[s: s<=t](S[t,s])",
        {"S": (4, 4)},
        lambda S: softmax(np.where(np.tri(4), S, -np.inf)),
    ),
    "cross product": ("r[i] = levi_civita[i,j,k]*a[j]*b[k]", {"a": (3,), "b": (3,)}, np.cross),
    "solve": ("r[i,k] = inv(A)[i,j]*B[k,j]", {"A": (40, 40), "B": (2, 40)}, lambda A, B: np.linalg.solve(A, B.T)),
    "transposed solve": ("r[j] = b[i]*inv(A)[i,j]", {"A": (40, 40), "b": (40,)}, lambda A, b: np.linalg.solve(A.T, b)),
    "inverse": ("r[i,j] = inv(A)[i,j]*det(A)**2", {"A": (33, 33)}, lambda A: np.linalg.inv(A) * np.linalg.det(A) ** 2),
    "positive definite inverse": (
        "K[i,j] = A[i,k]*A[j,k]\nr[i,j] = inv(K)[i,j] + logdet(K)",
        {"A": (40, 60)},
        lambda A: np.linalg.inv(A @ A.T) + np.linalg.slogdet(A @ A.T)[1],
    ),
    "stack of inverses": ("r[i,k,j] = inv(C[k,:,:])[i,j]", {"C": (2, 3, 3)}, lambda C: np.linalg.inv(C).swapaxes(0, 1)),
    "weighted Gram matrix": (
        "r[a,b] = w[n]*X[n,a]*X[n,b]",
        {"w": (300,), "X": (300, 100)},
        lambda w, X: X.T * w @ X,
    ),
    "negative Gram matrix": (
        "r[k,a,l,b] = -exp(w[n])*Y[n,k]*X[n,a]*Y[n,l]*X[n,b]",
        {"w": (300,), "X": (300, 25), "Y": (300, 4)},
        lambda w, X, Y: -np.einsum("n,nk,na,nl,nb->kalb", np.exp(w), Y, X, Y, X, optimize=True),
    ),
    "recurrence": (
        "h[i,-1] = s[i]\nh[i,t] = tanh(W[i,j]*h[j,t-1] + x[t,i])\nr[t,i] = h[i,t]",
        {"s": (3,), "W": (3, 3), "x": (5, 3)},
        lambda s, W, x: scan(lambda h, u: np.tanh(W @ h[-1] + u), [s], x),
    ),
    "two steps back, backwards": (
        "r[last+1] = 1\nr[last+2] = 2\nr[t] = r[t+2]*x[t] + r[t+1]",
        {"x": (6,)},
        lambda x: scan(lambda h, u: h[-2] * u + h[-1], [2, 1], x[::-1])[::-1],
    ),
}


@pytest.mark.parametrize("name", TABLE)
def test_values(name):
    text, shapes, expected = TABLE[name]
    inputs = draw(shapes)
    for array in inputs.values():
        array.flags.writeable = False
    np.testing.assert_allclose(tc.parse(text).compile("r")(**inputs), expected(**inputs), rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("name", TABLE)
def test_single_precision_is_kept(name):
    text, shapes, _ = TABLE[name]
    inputs = {k: x.astype(np.float32) if x.dtype.kind == "f" else x for k, x in draw(shapes).items()}
    assert tc.parse(text).compile("r")(**inputs).dtype == np.float32


@pytest.mark.parametrize("name", TABLE)
def test_a_general_plan_serves_other_sizes(name):
    text, shapes, expected = TABLE[name]
    inputs, fn = draw(shapes), tc.parse(text).compile("r")
    planner = fn.planner({})
    sizes = fn.program.shapes.resolve({k: x.shape for k, x in inputs.items()}, {}, planner.needs.dims)
    general = planner.plan({dim: dim.fixed or 1000 for dim in sizes}, general=True)
    emitter = NumpyEmitter(general, NUMPY)
    emitter.lines += [f"    {emitter.name(dim)} = {size}" for dim, size in sizes.items()]
    (result,) = load(emitter)(*[inputs[name] for name in general.inputs], np.dtype(float))
    np.testing.assert_allclose(result, expected(**inputs), rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("size", [4, 100])
@pytest.mark.parametrize("poison", [np.inf, np.nan])
def test_excluded_entries_never_leak(size, poison):
    A, x = draw({"A": (size, size), "x": (size,)}).values()
    expected = np.tril(A, -1) @ x
    A[np.triu_indices(size)] = x[-1] = poison
    np.testing.assert_allclose(tc.parse("r[i] = sum[j: j<i](A[i,j]*x[j])")["r"](A=A, x=x), expected)


def test_a_softmax_row_with_no_entries_is_zero():
    result = tc.parse("r[t,s] = softmax[s: s<t](S[t,s])")["r"](S=[[np.nan, np.inf], [5, np.nan]])
    assert result.tolist() == [[0, 0], [1, 0]]


def test_empty_axes():
    spec = tc.parse("s[i] = c*A[i,k]*x[k]\np = prod[k](x[k])\nh[-1] = c\nh[k] = h[k-1]*x[k]\ng[k] = diff(p, x[k])")
    s, p, h, g = spec.compile("s", "p", "h", "g")(A=np.ones((2, 0)), x=[], c=2)
    assert (s.tolist(), p, h.shape, g.shape) == ([0, 0], 1, (0,), (0,))


@pytest.mark.parametrize("size", [3, 40])
def test_a_singular_matrix_has_an_adjugate_but_no_inverse(size):
    A = np.eye(size)
    A[:3, :3] = np.arange(1, 10).reshape(3, 3) / 10
    spec = tc.parse("g[i,j] = diff(det(A), A[i,j])\nB[i,j] = inv(A)[i,j]")
    expected = np.zeros_like(A)
    expected[:3, :3] = np.outer([1, -2, 1], [-0.03, 0.06, -0.03])
    np.testing.assert_allclose(spec["g"](A=A), expected, atol=1e-14)
    with pytest.raises(tc.TensorCalcError, match="A is singular"):
        spec["B"](A=A)


@pytest.mark.parametrize("size", [2, 40])
def test_a_badly_scaled_matrix_is_not_singular(size):
    scales = np.logspace(-100, 100, size)
    np.testing.assert_allclose(tc.parse("B[i,j] = inv(A)[i,j]")["B"](A=np.diag(scales)), np.diag(1 / scales))


@pytest.mark.parametrize(
    "name", ["scatter", "overlapping writes", "padded overlapping writes", "running sum", "product of the rest", "band"]
)
def test_work_is_linear(name):
    text, shapes, _ = TABLE[name]
    long = {"E": (9000, 2), "t": (9000, (9000,)), "x": (9000,), "w": (3,)}
    long["e"] = {"scatter": (9000, 2), "overlapping writes": (8998,)}.get(name, (9000,))
    estimate = tc.parse(text).compile("r").plan(**draw({name: long[name] for name in shapes}))
    assert estimate.operations < 30 * 9000 and estimate.peak_memory < 100 * 9000


def test_one_factorisation_serves_solves_and_the_determinant():
    steps = steps_of("r = y[i]*inv(K)[i,j]*y[j] + logdet(K)", K=np.eye(50), y=np.ones(50))
    assert (count(steps, plan.Factorise), count(steps, plan.Call, ops.inv)) == (1, 0)


@pytest.mark.parametrize("name", ["weighted Gram matrix", "negative Gram matrix"])
def test_symmetric_products_are_recognised(name):
    assert count(steps_of(TABLE[name][0], **draw(TABLE[name][1])), plan.Gram) == 1


def test_opposite_sigmoids_share_an_exponential_and_keep_their_tails():
    text, x = "r[i] = sigmoid(x[i]) * sigmoid(-x[i])", np.array([-1000, -40, 0, 40, 1000])
    assert count(steps_of(text, x=x), plan.Map, ops.exp) == 1
    np.testing.assert_allclose(tc.parse(text)["r"](x=x), [0, np.exp(-40), 0.25, np.exp(-40), 0])


def test_only_what_depends_on_the_previous_step_is_in_the_loop():
    text = "r[-1,i] = 0\nr[t,i] = W[i,j]*r[t-1,j] + U[i,k]*exp(x[t,k])"
    (loop,) = [s for s in steps_of(text, **draw({"W": (3, 3), "U": (3, 2), "x": (9, 2)})) if isinstance(s, plan.Loop)]
    assert (count(loop.steps, plan.Contract), count(loop.steps, plan.Map, ops.exp)) == (1, 0)


def test_an_elementwise_chain_works_in_one_array():
    x = np.ones((100, 100))
    assert tc.parse("r[i,j] = tanh(exp(x[i,j]) + 1) * x[i,j] - 2").compile("r").plan(x=x).peak_memory == x.nbytes


def test_a_singular_matrix_is_refused_unless_it_is_excluded():
    fn = tc.parse("r[i,j] = sum[k: k>0](inv(C[k,:,:])[i,j])").compile("r")
    assert fn(C=[np.zeros((2, 2)), np.eye(2)]).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(tc.TensorCalcError, match="C is singular"):
        fn(C=[np.eye(2), np.zeros((2, 2))])


def test_a_state_read_and_written_at_its_own_time():
    spec = tc.parse("h[-1,i] = s[i]\nh[t,i] = x[t,i] * h[t-1,t]\nL = sum[t,i](h[t,i])\ng[i] = diff(L, s[i])")
    h, g = spec.compile("h", "g")(s=[2, 3], x=[[1, 5], [7, 11]])
    assert (h.tolist(), g.tolist()) == ([[2, 10], [70, 110]], [6 + 5 * 18, 0])


def test_a_difference_under_a_condition_is_taken_on_slices():
    text, x = "r = sum[i: i<last](exp(x[i+1] - x[i]) * x[i])", np.arange(5.0)
    assert count(steps_of(text, x=x), plan.Pad) == 0
    assert tc.parse(text)["r"](x=x) == pytest.approx(6 * np.e)


def test_products_with_a_common_factor_are_added_first():
    text, inputs = "r[i,k] = A[i,j]*X[j,k] - 2*B[j,i]*X[j,k]", draw({"A": (3, 4), "B": (4, 3), "X": (4, 50)})
    A, B, X = inputs.values()
    assert count(steps_of(text, **inputs), plan.Contract) == 1
    np.testing.assert_allclose(tc.parse(text)["r"](**inputs), A @ X - 2 * B.T @ X)


def test_the_previous_state_is_not_stacked_beside_the_state():
    text = "h[-1,i] = s[i]\nh[t,i] = tanh(W[i,j]*h[t-1,j] + x[t,i])\nr[i,j] = diff(sum[t,k](h[t,k]), W[i,j])"
    loops = [s for s in steps_of(text, **draw({"W": (3, 3), "s": (3,), "x": (9, 3)})) if isinstance(s, plan.Loop)]
    assert [len(loop.stacks) for loop in loops] == [1, 1]


def test_a_masked_factor_still_excludes_exactly():
    S, V = draw({"S": (90, 90), "V": (90, 2)}).values()
    expected = softmax(np.where(np.tri(90), S, -np.inf)) @ V
    V[-1] = np.inf
    result = tc.parse("P[t,s] = softmax[s: s<=t](S[t,s])\nr[t,c] = sum[s: s<=t](P[t,s]*V[s,c])")["r"](S=S, V=V)
    np.testing.assert_allclose(result, [*expected[:-1], [np.inf, np.inf]])


def test_the_gradient_of_a_long_convolution_forms_no_matrix():
    fn = tc.parse(TABLE["long overlapping writes"][0]).compile("r")
    assert fn.plan(**draw({"w": (100,), "x": (1099,), "e": (1000,)})).peak_memory < 30_000


@pytest.mark.parametrize("weights", ["w[t]", "v[n]", "a"])
def test_a_lookup_of_two_axes_scatters_weights_that_have_fewer(weights):
    spec = tc.parse(f"L = sum[n,t](b[token[n,t]] * {weights}); g[k] = diff(L, b[k]); z = w[0] + v[0] + a")
    inputs = {"b": [0, 0], "token": [[0, 1, 1], [1, 0, 0]], "w": [1, 10, 100], "v": [1, 10], "a": 2}
    assert spec["g"](**inputs).tolist() == {"w[t]": [111, 111], "v[n]": [21, 12], "a": [6, 6]}[weights]

"""Results in float32 at a mean of 1,000. Their sums cancel three digits, so a plan that squares that leaves none."""

# ruff: noqa: E501
import numpy as np
import pytest
from forcing import OPENED, compile_with
from libraries import CONVERTERS
from scipy.special import softmax

import tensorcalc as tc
from tensorcalc.planning.settings import DEFAULTS

rng = np.random.default_rng(0)


def drawn(*shape, mean=0.0, centred_along=None):
    """Normal numbers that float32 holds exactly."""
    values = rng.normal(mean, size=shape)
    values -= 0 if centred_along is None else values.mean(centred_along, keepdims=True)
    return values.astype(np.float32).astype(float)


def assert_keeps_digits(text, inputs, expected, settings=DEFAULTS, convert=np.asarray, tolerance=1e-3):
    spec = tc.parse(text)
    result = compile_with(settings, spec, "R")(**{name: convert(np.float32(inputs[name])) for name in spec.inputs})
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance * np.abs(expected).max())


either_plan = pytest.mark.parametrize("settings", [DEFAULTS, OPENED], ids=["cheapest", "opened"])

SAMPLE = {
    "X": drawn(2000, 4, mean=1000),
    "w": np.ones(4),
    "v": drawn(4),
    "y": drawn(2000),
    "p": np.full(2000, 1 / 2000),
}
C = np.cov(SAMPLE["X"].T, ddof=0)
SCORES = "z[n] = X[n,d] * w[d]; m = mean[n](z[n]); "
VARIANCE, HESSIAN = SCORES + "L = mean[n]((z[n] - m)**2); ", "R[a,b] = diff(L, w[a], w[b])"


@either_plan
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (VARIANCE + HESSIAN, 2 * C),
        (VARIANCE + "g[a] = diff(L, w[a]); R[a,b] = diff(g[a], w[b])", 2 * C),
        (VARIANCE + "R[a] = diff(L, w[a], w[a])", 2 * C.diagonal()),
        (VARIANCE + "R[a] = diff(L, w[a], w[b]) * v[b]", 2 * C @ SAMPLE["v"]),
        (SCORES + "c[n] = m - z[n]; L = mean[n](c[n] * c[n]); " + HESSIAN, 2 * C),
        (SCORES + "L = m - 3 * mean[n]((z[n] - m)**2); " + HESSIAN, -6 * C),
        (SCORES + "L = mean[n]((z[n] - m - y[n])**2); " + HESSIAN, 2 * C),
        (SCORES + "L = sqrt(mean[n]((z[n] - m)**2)); " + HESSIAN, (C - np.outer(C.sum(0), C.sum(0)) / C.sum()) / C.sum() ** 0.5),
        (SCORES + "c[n] = z[n] - m; R[a,b] = diff(c[n], w[a]) * diff(c[n], w[b])", 2000 * C),
        ("z[n] = X[n,d] * w[d]; m = p[n] * z[n]; L = sum[n](p[n] * (z[n] - m)**2); " + HESSIAN, 2 * C),
    ],
)  # fmt: skip
def test_a_second_derivative_centres_both_factors(text, expected, settings):
    assert_keeps_digits(text, SAMPLE, expected, settings)


FEW = {"X": SAMPLE["X"][:200], "w": np.ones(4) / 3, "v": SAMPLE["v"]}
APART, CENTRED = (FEW["X"][:, None] - FEW["X"]).reshape(-1, 4), FEW["X"] - FEW["X"].mean(0)
r = APART @ FEW["w"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("L = sum[i,j]((z[i] - z[j])**2); " + HESSIAN, 2 * APART.T @ APART),
        ("L = sum[i,j]((z[i] - z[j])**2); R[a] = diff(L, w[a], w[b]) * v[b]", 2 * APART.T @ APART @ FEW["v"]),
        ("L = sum[i,j: i!=j]((z[i] - z[j])**4); " + HESSIAN, 12 * APART.T * r**2 @ APART),
        ("L = sum[i,j](exp(-(z[i] - z[j])**2)); " + HESSIAN, APART.T * (4 * r**2 - 2) * np.exp(-(r**2)) @ APART),
    ],
)
def test_a_hessian_over_pairs_takes_the_differences_first(text, expected):
    assert_keeps_digits("z[n] = X[n,d] * w[d]; " + text, FEW, expected)


def test_a_third_derivative_centres_all_three_factors():
    text = SCORES + "L = sum[n]((z[n] - m)**3); R[a,b,c] = diff(L, w[a], w[b], w[c])"
    assert_keeps_digits(text, FEW, 6 * np.einsum("na,nb,nc->abc", CENTRED, CENTRED, CENTRED), tolerance=1e-2)


@pytest.mark.parametrize("loss", ["-t[n,k] * log_softmax[k](z[n,k])", "sum[n](logsumexp[k](z[n,k]) - z[n,0])"])
@pytest.mark.parametrize(("result", "entries"), [("R[a,k,b,l]", "W[a,k], W[b,l]"), ("R[a,k]", "W[a,k], W[a,k]")])
@pytest.mark.parametrize("margin", [1, 30])
def test_the_hessian_of_a_saturated_softmax_is_not_noise(loss, result, entries, margin):
    X, W = drawn(300, 3, mean=20), np.zeros((3, 4))
    W[0, 0] = margin / 16
    p = softmax(X @ W, axis=1)
    covariances = np.einsum("nk,nl->nkl", p, p) * (np.eye(4) - 1)
    covariances -= np.eye(4) * covariances.sum(2, keepdims=True)
    H = np.einsum("na,nkl,nb->akbl", X, covariances, X)
    text = f"z[n,k] = X[n,d] * W[d,k]; L = {loss}; {result} = diff(L, {entries})"
    inputs, expected = {"X": X, "W": W, "t": np.eye(4)[[0] * 300]}, H if "l" in result else np.einsum("akak->ak", H)
    # At the larger margin 1 - p rounds to 0, as it does in autodiff, so the largest entries are lost but not exceeded.
    assert_keeps_digits(text, inputs, expected, tolerance=1e-5 if margin == 1 else 1.01)


SEQUENCES = {"X": drawn(8, 3, 300, mean=1000), "Y": drawn(8, 3, 300, mean=1000), "e": drawn(8, 3, 200, centred_along=1)}
SEQUENCES |= {"W": np.zeros((300, 200)), "s": drawn(8), "A": SEQUENCES["X"][:, 0], "B": SEQUENCES["Y"][:, 0], "u": drawn(8, 200)}  # fmt: skip
J, J_OF_Y = (np.einsum("ntd,ntk->ndk", SEQUENCES[name], SEQUENCES["e"]).reshape(8, -1) for name in "XY")
K, s, gaps, u = J @ J.T, SEQUENCES["s"], SEQUENCES["A"] - SEQUENCES["B"], SEQUENCES["u"]
OUTPUT, KERNEL = "f[n] = X[n,t,d] * W[d,k] * e[n,t,k]; ", "R[m,n] = diff(f[m], W[d,k]) * diff(f[n], W[d,k])"


@either_plan
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (OUTPUT + KERNEL, K),
        (OUTPUT + "J[n,d,k] = diff(f[n], W[d,k]); R[m,n] = J[m,d,k] * J[n,d,k]", K),
        (OUTPUT + "J[n,d,k] = diff(f[n], W[d,k]); R[m,n] = J[m,d,k] * diff(f[n], W[d,k])", K),
        (OUTPUT + "l[n] = s[n] * f[n]; J[n,d,k] = diff(l[n], W[d,k]); R[m,n] = J[m,d,k] * J[n,d,k]", K * np.outer(s, s)),
        (OUTPUT + "K[m,n] = diff(f[m], W[d,k]) * diff(f[n], W[d,k]); R[n] = K[0,n]", K[0]),
        (OUTPUT + "R[m] = diff(f[m], W[d,k]) * diff(f[n], W[d,k]) * s[n]", K @ s),
        (OUTPUT + "R[n] = diff(f[n], W[d,k]) * diff(f[n], W[d,k])", K.diagonal()),
        (OUTPUT + "h[n] = Y[n,t,d] * W[d,k] * e[n,t,k]; R[m,n] = diff(f[m], W[d,k]) * diff(h[n], W[d,k])", J @ J_OF_Y.T),
        ("a[n,k] = A[n,d] * W[d,k]; b[n,k] = B[n,d] * W[d,k]; f[n] = u[n,k] * (a[n,k] - b[n,k]); " + KERNEL, (gaps @ gaps.T) * (u @ u.T)),
    ],
)  # fmt: skip
def test_a_sum_inside_a_gradient_is_taken_before_the_kernel(text, expected, settings):
    assert_keeps_digits(text, SEQUENCES, expected, settings)


TALL = {"X": drawn(20_000, 10, mean=1000), "W": drawn(10, 60, centred_along=0), "V": drawn(10, 60, centred_along=0)}
TALL["p"] = drawn(20_000, mean=3)
X, XW, XV = TALL["X"], TALL["X"] @ TALL["W"], TALL["X"] @ TALL["V"]
LAYER = "Y[n,k] = X[n,d] * W[d,k]; "
GRADIENT = LAYER + "L = sum[n,k](Y[n,k]**2); R[d,k] = diff(L, W[d,k])"


@either_plan
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (GRADIENT, 2 * X.T @ XW),
        (LAYER + "L = sum[n,k](p[n] * Y[n,k]**2); R[d,k] = diff(L, W[d,k])", 2 * X.T * TALL["p"] @ XW),
        (LAYER + "L = sum[n,k](Y[n,k]**2); R[d,k] = diff(L, W[d,k], W[c,l]) * V[c,l]", 2 * X.T @ XV),
        (LAYER + "U[n,k] = X[n,d] * V[d,k]; R[k,l] = Y[n,k] * U[n,l]", XW.T @ XV),
        ("R[k,l] = sum[n](sum[d](X[n,d] * W[d,k]) * sum[d](X[n,d] * V[d,l]))", XW.T @ XV),
        ("R[c,k] = sum[n](X[n,c] * sum[d](X[n,d] * W[d,k]))", X.T @ XW),
        (LAYER + "U[n,d] = p[n] * X[n,d]; R[d,k] = U[n,d] * Y[n,k]", X.T * TALL["p"] @ XW),
    ],
)
def test_a_product_is_not_taken_through_the_gram_matrix_of_its_factor(text, expected, settings):
    assert_keeps_digits(text, TALL, expected, settings)


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_other_libraries_keep_the_same_digits(library):
    convert = CONVERTERS[library]()
    assert_keeps_digits(VARIANCE + HESSIAN, SAMPLE, 2 * C, convert=convert)
    assert_keeps_digits(OUTPUT + KERNEL, SEQUENCES, K, convert=convert)
    assert_keeps_digits(GRADIENT, TALL, 2 * X.T @ XW, convert=convert)


@pytest.mark.parametrize(
    "text",
    [
        "S[i,j] = A[i,d] * B[j,d]; R[i,d] = S[i,j] * C[j,d]",
        "S[i,j] = A[i,d] * A[j,d]; R[i,d] = S[i,j] * A[j,d]",
        "S[i,j] = A[i,d] * B[j,d]; T[i,j] = C[i,d] * B[j,d]; R[i] = S[i,j] * T[j,k] * v[k]",
        "S[i,j] = A[i,d] * B[j,d]; L = sum[i,d]((sum[j](S[i,j] * C[j,d]))**2); R[j,d] = diff(L, B[j,d])",
    ],
)
def test_a_chain_of_low_rank_matrices_is_still_regrouped(text):
    spec, shapes = tc.parse(text), {"A": (5000, 4), "B": (5000, 4), "C": (5000, 4), "v": (5000,)}
    assert spec.compile("R").plan(**{name: shapes[name] for name in spec.inputs}).operations < 5000**2 / 10

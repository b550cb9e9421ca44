"""Results that a careless simplification, or a careless chain rule, would turn into NaN or noise."""

# ruff: noqa: E501
from functools import partial

import numpy as np
import pytest
from libraries import CONVERTERS
from scipy.special import expit, log_softmax, logsumexp, softmax

import tensorcalc as tc

pytestmark = pytest.mark.filterwarnings("error")

z = np.array([-1000.0, 0.5, 1000.0, 999.0])
t = np.array([0.1, 0.2, 0.3, 0.4])
y = softmax(z)
zero = np.array([0.0, 4.0, 9.0])
points = np.array([[0.0, 1.0], [2.0, 1.0], [0.0, 3.0]])
gaps = points[:, None] - points
kernel = np.exp(-(gaps**2).sum(-1) / 4)
off = ~np.eye(3, dtype=bool)
cubes = np.where(off, (gaps**2).sum(-1), 1) ** 1.5
repulsion = -(gaps * (off / cubes)[..., None]).sum(1)
DISTANCE = "r[a,b] = sqrt(sum[d]((X[a,d] - X[b,d])**2))\n"

SATURATED = [
    ("u[k] = exp(z[k])\ns = sum[k](u[k])\ny[k] = u[k] / s\nL = -t[k] * log(y[k])\ng[k] = diff(L, z[k])", y - t),
    ("u[k] = exp(z[k])\ns = sum[k](u[k])\ng = log(s)", logsumexp(z)),
    ("u[k] = exp(z[k])\ns = sum[k](u[k])\ng[k] = log(u[k] / s)", log_softmax(z)),
    ("u[k] = exp(z[k])\nL = log(sum[k](u[k]))\ne[k] = diff(L, u[k])\ng[k] = diff(L, z[k])", y),
    ("g = sum[k](exp(z[k]) * t[k]) / sum[j](exp(z[j]))", y @ t),
    ("a = exp(z[k]) * t[k]\nb = sum[j](exp(z[j]))\ng[k] = diff(a / b, z[k])", y * (t - y @ t)),
    ("g = -log(exp(z[3]) / sum[j](exp(z[j])))", logsumexp(z) - z[3]),
    ("g[k] = exp(z[k] / 2) / sum[j](exp(z[j] / 2))", softmax(z / 2)),
    ("g[k] = exp(-z[k]) / sum[j](exp(-z[j]))", softmax(-z)),
    ("s = sum[j](exp(z[j]))\nw = 1 / s\ng[k] = w * exp(z[k])", y),
    (
        "y[k] = softmax[k](z[k])\nH = -y[k] * log(y[k])\ng[k] = diff(H, z[k])",
        -y * (log_softmax(z) - y @ log_softmax(z)),
    ),
    ("g[k] = exp(z[k]) / (1 + exp(z[k]))", expit(z)),
    ("g[k] = exp(z[k]) / (exp(z[k]) + 1)**2", expit(z) * expit(-z)),
    ("g[k] = exp(z[k]) / (exp(z[k]) + exp(t[k]))", expit(z - t)),
    ("g[k] = log(exp(z[k]) + exp(t[k]))", np.logaddexp(z, t)),
    ("m[k] = exp(-z[k])\nd[k] = 1 + m[k]\np[k] = 1 / d[k]\nq[k] = 1 - p[k]\ng[k] = log(q[k])", -np.logaddexp(0, z)),
    ("g[k] = diff(sum[j](log1p(exp(z[j]))), z[k], z[k])", expit(z) * expit(-z)),
    ("g[k] = diff(sum[j](z[j] / (1 + exp(-z[j]))), z[k])", expit(z) * (1 + z * expit(-z))),
    ("g[k] = diff(sum[j](log(1 + exp(3 * z[j])) / 3), z[k])", expit(3 * z)),
    ("function s(u) = 1 / (1 + exp(-u))\ng[k] = diff(sum[j](log(s(z[j]))), z[k])", expit(-z)),
    ("h[-1] = 0\nh[k] = sigmoid(z[k] + 0 * h[k-1])\ng[k] = diff(sum[j](log(h[j])), z[k])", expit(-z)),
]


@pytest.mark.parametrize(("text", "expected"), SATURATED)
def test_schoolbook_spellings_are_finite_when_saturated(text, expected):
    spec = tc.parse(text)
    inputs = {name: value for name, value in {"z": z, "t": t}.items() if name in spec.inputs}
    np.testing.assert_allclose(spec["g"](**inputs), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        ("u[i] = sqrt(x[i])\ng[j] = diff(sum[i: i>0](u[i]), x[j])", {"x": zero}, [0, 1 / 4, 1 / 6]),
        ("u[i] = log(x[i])\ng[j] = diff(u[1] + u[2], x[j])", {"x": zero}, [0, 1 / 4, 1 / 9]),
        ("u[i] = log(x[i])\ng[j] = diff(sum[n](u[k[n]]), x[j])", {"x": zero, "k": [1, 2, 1]}, [0, 2 / 4, 1 / 9]),
        ("u[i] = sqrt(x[i])\ng[j] = diff(sum[n](u[k[n]]), x[j])", {"x": zero, "k": [1, 2, 1]}, [0, 2 / 4, 1 / 6]),
        ("u[i] = log(x[i])\ng[j] = diff(sum[a,b: a>b](u[a] * x[b]), x[j])", {"x": zero}, [np.log(36), np.log(9), 4 / 9]),
        ("u[i] = log(x[i])\nv[i] = 2 * u[i] * w[i]\ng[j] = diff(sum[a,b: a>b](v[a] * w[b]), x[j])", {"x": zero, "w": np.ones(3)}, [0, 2 / 4, 4 / 9]),
        (DISTANCE + "g[a,d] = diff(sum[i,j: i<j](1 / r[i,j]), X[a,d])", {"X": points}, repulsion),
        (DISTANCE + "E = sum[i,j: i<j](1 / r[i,j]) + sum[i,j: i!=j](1 / r[i,j])\ng[a,d] = diff(E, X[a,d])", {"X": points}, 3 * repulsion),
        (DISTANCE + "E = sum[i,j: i<j](1 / r[i,j] + 2 / r[j,i])\ng[a,d] = diff(E, X[a,d])", {"X": points}, 3 * repulsion),
        (DISTANCE + "U[i,j] = where[i!=j](1 / r[i,j])\ng[a,d] = diff(sum[i,j](U[i,j]), X[a,d])", {"X": points}, 2 * repulsion),
        (DISTANCE + "g[a,d] = diff(sum[i,j]((1 - delta[i,j]) / r[i,j]), X[a,d])", {"X": points}, 2 * repulsion),
        (DISTANCE + "s[i,j] = r[i,j] / l\ng[a,d] = diff(sum[i,j](exp(-s[i,j]**2)), X[a,d])", {"X": points, "l": 2.0}, -(gaps * kernel[..., None]).sum(1)),
        ("shape g[N], x[N]\ng[t] = sum[s: s<=t](x[s])", {"x": [1, 2, np.inf]}, [1, 3, np.inf]),
        ("u[i] = log(x[i])\ng[j] = diff(sum[e](u[a[e]] - 2 * u[b[e]]), x[j])", {"x": zero, "a": [1], "b": [2]}, [0, 1 / 4, -2 / 9]),
        ("shape w[N], x[N,_]\ng[i,c] = sum[j: j<i](log(x[i,c]) * w[j])", {"x": [[0], [1]], "w": [1, 1]}, [[0], [0]]),
        ("g[i] = diff(sum[j]((x[j] / 1e8)**50), x[i])", {"x": [1e8]}, [50 / 1e8]),
        ("g[i] = (x[i] / s)**50", {"x": [1e8], "s": 1e8}, [1]),
        ("g[i] = (x[i] / c[i])**2", {"x": [1e-170], "c": [2e-170]}, [0.25]),
        ("g = sum[n](y[n] / (X[n,d] * w[d]))", {"y": np.zeros(0), "X": np.zeros((0, 2)), "w": [1, 2]}, 0),
        ("shape y[N]\ng = sum[n](y[n] / N)", {"y": np.zeros(0)}, 0),
        ("g[d] = diff(mean[n](exp(X[n,c] * w[c])), w[d])", {"X": np.zeros((0, 2)), "w": [1, 2]}, [0, 0]),
        ("g = sum[n](y[n] * mean[m](y[m]))", {"y": np.zeros(0)}, 0),
        ("g[i] = sqrt(x[i]**2)", {"x": [-2, 3]}, [2, 3]),
        ("g[i] = sqrt(x[i] * y[i])", {"x": [-2, 0], "y": [-8, -1]}, [4, 0]),
        ("g[i] = log(-det(A)) * x[i]", {"A": [[0, 1], [1, 0]], "x": [1]}, [0]),
        ("g[i] = log(x[i] * det(A))", {"A": [[0, 1], [1, 0]], "x": [-1]}, [0]),
        ("g[i] = diff(sum[j](sqrt(1 - x[j]**2) * (1 - x[j]**2)), x[i])", {"x": [0.6, 1]}, [-3 * 0.6 * 0.8, 0]),
        ("g = sum[j](softmax[j](x[j]))", {"x": np.zeros(0)}, 0),
    ],
)  # fmt: skip
def test_what_is_excluded_or_cancels_leaves_no_nan(text, inputs, expected):
    np.testing.assert_allclose(tc.parse(text)["g"](**inputs), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    "mean", ["mean[n](x[n])", "2 * mean[n](x[n]**2)", "mean[n: n>0](y[n])", "mean[n](x[n]) * y[0]"]
)
def test_a_mean_of_nothing_is_nan(mean):
    assert np.isnan(tc.parse(f"m = {mean}\nk = x[i] * x[i] + y[0]")["m"](x=np.zeros(0), y=[1]))


small = np.random.default_rng(0).integers(-64, 64, size=(40, 3)) / 64  # exact also after 1e8 is added
centred = small - small[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("g = sum[n,d]((X[n,d] - X[0,d])**2)", (centred**2).sum()),
        ("g[n,d] = X[n,d] - X[0,d] + 0.1", centred + 0.1),
        ("g[n,d] = 0.1 + 0.3 * (X[n,d] - X[0,d])", 0.1 + 0.3 * centred),
        ("g[a,b] = sum[d]((X[a,d] - X[b,d])**2)", ((small[:, None] - small) ** 2).sum(-1)),
        ("g[i,j] = (X[n,i] - X[0,i]) * (X[n,j] - X[0,j])", centred.T @ centred),
        ("g[n,d] = diff(sum[a,b,c]((X[a,c] - X[b,c])**2) / 3, X[n,d])", 4 / 3 * (small[:, None] - small).sum(1)),
        ("g[d] = sum[n](X[n,d] - X[0,d]) / 3", centred.sum(0) / 3),
        ("g[n,d] = softmax[d](X[n,d])", softmax(small, axis=1)),
        ("g[n,d] = log(exp(X[n,d]) / sum[c](exp(X[n,c])))", log_softmax(small, axis=1)),
    ],
)
def test_a_large_mean_costs_no_accuracy(text, expected):
    result = tc.parse(text)["g"](X=small + 1e8)
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


@pytest.mark.parametrize("distance", ["r[i]", "sqrt(r[i]**2)"])
def test_a_ratio_is_not_split_into_powers_that_leave_float32(distance):
    spec = tc.parse(f"d[i] = {distance}\nU = sum[i]((s / d[i])**12)\ng[i] = diff(U, r[i])")
    r, s = np.float32([3e-10, 4e-10]), np.float32(3e-10)
    value, slope = spec.compile("U", "g")(r=r, s=s)
    np.testing.assert_allclose(value, 1 + 0.75**12, rtol=1e-5)
    np.testing.assert_allclose(slope, -12 * (s / r) ** 12 / r, rtol=1e-5)


@pytest.mark.parametrize("row", ["0", "k[n]"])
def test_an_exclusion_survives_being_read_at_a_constant_or_a_lookup(row):
    """δ[a,0] with b != 0 still excludes the diagonal when it is added to a term that has a != b."""
    text = f"E = sum[i,j: i!=j](1 / sum[d]((X[i,d] - X[j,d])**2))\ns = diff(E, X[{row},d]) * diff(E, X[{row},d])\n"
    spec = tc.parse(text + "g[a,c] = diff(s, X[a,c])\nH[a,c,b,d] = diff(s, X[a,c], X[b,d])")
    g, H = (partial(spec[name], **({"k": [2, 0, 2]} if "k" in row else {})) for name in "gH")
    step = 1e-6 * np.arange(6).reshape(3, 2)
    change = (g(X=points + step) - g(X=points - step)) / 2
    np.testing.assert_allclose(np.tensordot(H(X=points), step), change, rtol=1e-6, atol=1e-14)


@pytest.mark.parametrize("zero", ["(a - a)", "(0 * a)", "log(1)", "(a - a)**2"])
def test_a_divisor_that_simplifies_to_zero_gives_infinity(zero):
    spec = tc.parse(f"y[i] = x[i] / {zero} + 0 * a\ng[i] = diff(sum[j](y[j]), x[i])")
    np.testing.assert_array_equal(spec.compile("y", "g")(x=[1, -1], a=2), [[np.inf, -np.inf], [np.inf, np.inf]])


many = np.random.default_rng(1).integers(-64, 64, size=(2048, 32)) / 64
CENTRED = "m[d] = mean[n](X[n,d]); c[n,d] = X[n,d] - m[d]; "
spread, few, weights = many - many.mean(0), many[:128], np.cos(np.arange(32))
apart = few[:, None] - few


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CENTRED + "g = c[n,0] * c[n,1]", spread[:, 0] @ spread[:, 1]),
        (CENTRED + "g[d] = c[n,0] * c[n,d]", spread[:, 0] @ spread),
        (CENTRED + "z[n,d] = w[d] * (X[n,d] - m[d]); g = z[n,1] * z[n,2]", spread[:, 1] @ spread[:, 2] * weights[1] * weights[2]),
        ("c[n,d] = X[n,d] - 1e8; g = w[d] * c[0,d]", many[0] @ weights),
        ("function f(u) = u - 1e8; c[n,d] = f(X[n,d]); g = c[n,0] * c[n,1]", many[:, 0] @ many[:, 1]),
        ("c[n,d] = diff(sum[a,b](X[a,b]**2 / 2 - 1e8 * X[a,b]), X[n,d]); g = c[n,0] * c[n,1]", many[:, 0] @ many[:, 1]),
        ("m[k,d] = R[k,n] * Y[n,d]; g[i,j] = sum[a,b]((Y[a,i] - m[b,i]) * (Y[a,j] - m[b,j]))", np.einsum("abi,abj", apart, apart)),
        ("m[k,d] = R[k,n] * Y[n,d]; g[a,b] = w[d] * (Y[a,d] - m[b,d])", apart @ weights),
        ("g[n,d] = X[n,d] - 1e8 + 0.1", many + 0.1),
        ("g[n] = (X[n,0] - 1e8) + w[1] + (1e8 - X[n,1])", many[:, 0] + weights[1] - many[:, 1]),
        ("g[n] = (X[n,0] - X[n,1]) / 10 + (X[n,1] - X[n,2]) / 10 + (X[n,3] - X[n,4]) / 3", many[:, :5] @ [0.1, 0, -0.1, 1 / 3, -1 / 3]),
    ],
)  # fmt: skip
def test_a_bracket_is_not_multiplied_out_to_save_work(text, expected):
    spec, inputs = tc.parse(text), {"X": many + 1e8, "Y": few + 1e8, "R": np.eye(128), "w": weights}
    result = spec["g"](**{name: inputs[name] for name in spec.inputs})
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


strain = many[:32] * 2.0**-30


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("g[i,k] = (F[i,j] - delta[i,j]) * (F[j,k] - delta[j,k])", strain @ strain),
        ("E[i,j] = F[i,j] - delta[i,j]; g = E[i,j] * E[j,i]", np.trace(strain @ strain)),
        ("E[i,j] = F[i,j] - delta[i,j]; g = E[0,j] * E[j,0]", (strain @ strain)[0, 0]),
        ("g[i,j] = diff(sum[a,b]((F[a,b] - delta[a,b])**2), F[i,k]) * F[k,j]", 2 * strain @ (strain + np.eye(32))),
    ],
)
def test_a_matrix_near_the_identity_keeps_its_digits(text, expected):
    result = tc.parse(text)["g"](F=strain + np.eye(32))
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


@pytest.mark.parametrize("mask", [-1e9, -1e30, -np.inf])
def test_a_masked_exponential_adds_nothing(mask):
    spec = tc.parse("y[i] = log(exp(a[i]) + exp(b[i])); g[i] = diff(sum[j](y[j]), a[i])")
    a, b = np.array([mask, 0.1, 0.3]), np.array([0.1, mask, 0.3])
    np.testing.assert_allclose(spec.compile("y", "g")(a=a, b=b), [np.logaddexp(a, b), [0, 1, 0.5]], rtol=1e-15)
    assert spec["y"](a=[mask], b=[mask]) == np.logaddexp(mask, mask)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("pair", ["uv", "vu", "ij", "ji"])
@pytest.mark.parametrize(
    "text",
    [
        "g[i,j] = exp(-1 / ({a} - {b}))",
        "g[i,j] = exp(-1 / (u[0] * ({a} + u[1] - {b} - v[1])))",
        "d[i,j] = {a} - {b}; g[i,j] = exp(-1 / d[j,i])",
    ],
)
def test_a_difference_of_equals_divides_as_plus_zero(text, pair):
    a, b = ({"u": "u[i]", "v": "v[j]"}.get(letter, f"u[{letter}]") for letter in pair)
    assert not tc.parse(text.format(a=a, b=b) + "; z = v[0]")["g"](u=[3, 3], v=[3, 3]).any()


@pytest.mark.parametrize("entry", ["S[i,j]", "S[j,i]", "S[i,j]**3", "inv(S)[i,j]", "x[i] * S[i,j] * x[j]"])
def test_a_maximum_is_found_in_a_matrix_that_is_symmetric_only_up_to_rounding(entry):
    spec = tc.parse(f"symmetric S; z = x[0]; m[i] = max[j]({entry}); g[i,k,l] = diff(m[i], S[k,l])")
    S, x = few.T @ few, weights + 2
    rounded = S * (1 + 1e-15 * np.tri(32))
    np.testing.assert_allclose(spec["g"](S=rounded, x=x), spec["g"](S=S, x=x), atol=1e-9, equal_nan=False)


def test_an_entry_that_is_read_twice_is_the_same_number():
    X, W = np.random.default_rng(0).normal(size=(2, 300, 64))
    distances = tc.parse("G[i,j] = X[i,d] * X[j,d]; g[i,j] = sqrt(G[i,i] + G[j,j] - 2 * G[i,j])")["g"](X=X)
    assert not distances.diagonal().any()
    errors = tc.parse("z[n,k] = X[n,d] * W[k,d]; g = sum[n](step(max[k](z[n,k]) - z[n,y[n]]))")
    assert errors["g"](X=X, W=W, y=(X @ W.T).argmax(1)) == 0


def test_a_contraction_that_is_squared_is_formed_first():
    contrasts = np.round(8 * spread[:32, :1] * np.arange(100))
    contrasts[-1] -= contrasts.sum(0)
    result = tc.parse("Y[n,k] = X[n,d] * W[d,k]; g[k,l] = Y[n,k] * Y[n,l]")["g"](X=many + 1e8, W=contrasts)
    np.testing.assert_allclose(result, (many @ contrasts).T @ (many @ contrasts), rtol=1e-12)


@pytest.mark.parametrize("library", ["numpy", *CONVERTERS])
def test_the_gradient_of_an_ill_scaled_determinant(library):
    design = np.vander(np.linspace(0, 1000, 50), 6)
    A = design.T @ design
    result = tc.parse("g[i,j] = diff(det(A), A[i,j])")["g"](A=A if library == "numpy" else CONVERTERS[library]()(A))
    np.testing.assert_allclose(result, np.linalg.det(A) * np.linalg.inv(A).T, rtol=1e-7)


def test_a_tie_between_masks_has_a_slope():
    spec = tc.parse("h[-1] = s; h[t] = maximum(h[t-1] + a[t], b[t]); g[t] = diff(h[last], a[t])")
    assert spec["g"](s=-np.inf, a=[1, 1, 1], b=[-np.inf, 2, 0]).tolist() == [0, 0, 1]


def test_a_ratio_of_large_numbers_is_taken_before_its_power():
    hessian = tc.parse("g[i] = diff(sum[j](log(cosh(z[j]))), z[i], z[i])")["g"]
    assert hessian(z=np.float32([0, 50])).tolist() == [1, 0]


def test_a_long_running_sum_keeps_the_digits_of_float32():
    x = np.full(100_000, 0.1, np.float32)
    np.testing.assert_allclose(tc.parse("shape g[N], x[N]; g[i] = sum[j: j!=i](x[j])")["g"](x=x), 9999.9, rtol=1e-6)

"""Results stay in float32's range wherever autodiff of the spec as written does."""

import numpy as np
import pytest

import tensorcalc as tc

V = np.array([1.0, 2.0, 3.0])
LONG = np.linspace(1, 2, 5000)
POINTS = np.array([[0.0, 0, 0], [3, 4, 0], [1, 2, 2]])

# Each spec defines r. The same inputs in float64 are far from the ends of its range, and give the right value.
CASES = {
    "gravity": ("s = sqrt(x[d] * x[d]); r[d] = diff(-k / s, x[d])", {"x": 4e12 * V, "k": 1.3e20}),
    "gravity with a constant": ("s = sqrt(x[d] * x[d]); r[d] = diff(-1.3e20 / s, x[d])", {"x": 4e14 * V}),
    "tidal tensor": ("s = sqrt(x[d] * x[d]); U = -k / s; r[a,b] = diff(U, x[a], x[b])", {"x": 4e12 * V, "k": 1.3e20}),
    "many bodies": (
        "s[i,j] = sqrt(sum[d]((x[i,d] - x[j,d])**2)); U = -sum[i,j: i<j](G * m[i] * m[j] / s[i,j]);"
        "r[i,d] = diff(U, x[i,d])",
        {"x": 1e13 * POINTS, "m": 1e22 * V, "G": 6.7e-11},
    ),
    "softened": (
        "r[i,d] = sum[j](m[j] * (x[j,d] - x[i,d]) / (sum[e]((x[j,e] - x[i,e])**2) + eps)**1.5)",
        {"x": 1e14 * POINTS, "m": 1e30 * V, "eps": 1e26},
    ),
    "Coulomb": (
        "s = sqrt(x[d] * x[d]); r[d] = diff(k * p * q / s, x[d])",
        {"x": 1e-15 * V, "k": 9e9, "p": 1.6e-19, "q": 1.6e-19},
    ),
    "Lennard-Jones": (
        "U = sum[i](4 * e * ((s / x[i])**12 - (s / x[i])**6)); r[i] = diff(U, x[i], x[i])",
        {"x": 3e-10 * V, "s": 3.4e-10, "e": 1.6e-21},
    ),
    "twelfth power": ("r = diff(A / x**12, x)", {"x": 1.2e3, "A": 1e30}),
    "odd power": ("r = diff(A / x**2.3, x)", {"x": 1e15, "A": 1e30}),
    "logistic growth": (
        "n[-1] = start; n[t] = n[t-1] + a[t] * n[t-1] * (1 - n[t-1] / K); r = diff(sum[t](n[t]), K)",
        {"start": 1e20, "K": 5e20, "a": V / 4},
    ),
    "two populations": (
        "L = sum[t](n[t] * (1 - n[t] / K)) + sum[u](m[u] * (1 - m[u] / K)); r = diff(L, K) + K * diff(L, K, K) / 4",
        {"n": 1e20 * LONG, "m": 1e20 * V, "K": 5e20},
    ),
    "a batch of populations": (
        "n[-1,b] = start[b]; n[t,b] = n[t-1,b] + a[t] * n[t-1,b] * (1 - n[t-1,b] / K[b]);"
        "r[b] = diff(sum[t,b](n[t,b]), K[b])",
        {"start": 1e20 * V, "K": 5e20 * V, "a": V / 4},
    ),
    "logistic rates": ("r = diff(sum[t](a * n[t] * (1 - n[t] / K)), K)", {"n": 1e20 * LONG, "K": 5e20, "a": 0.3}),
    "Michaelis-Menten": (
        "r = diff(sum[n](v * S[n] / (K + S[n])), K)",
        {"S": 1e-24 * LONG, "K": 2e-24, "v": 1e-3},
    ),
    "quotient": ("r = diff(x / y, y)", {"x": 1e-25, "y": 1e-25}),
    "quotient twice": ("r = diff(x / y, y, y)", {"x": 1e30, "y": 1e20}),
    "scalar divisor": ("r[i] = diff(k * x[i] / y, y)", {"x": 1e-25 * LONG, "y": 1e-25, "k": 2}),
    "squared ratio": ("r = diff((x / y)**2, x)", {"x": 1e28, "y": 3e28}),
    "width of a normal": ("r = diff(sum[n](((x[n] - m) / s)**2), s)", {"x": 1e22 * LONG, "m": 1e22, "s": 3e21}),
    "shares": ("p[i] = x[i] / sum[j](x[j]); r[i] = diff(p[j] * w[j], x[i])", {"x": 1e25 * V, "w": V[::-1]}),
    "two ratios": ("r[i] = (a[i] / b[i]) * (c[i] / d[i])", dict.fromkeys("abcd", 1e20 * V)),
    "sum of ratios": ("r = sum[i](x[i] / s * y[i])", {"x": 1e25 * LONG, "y": 1e25 * LONG, "s": 1e25}),
    "ratios in other units": (
        "r[i] = (a[i] / d[i]) * (c[i] / b[i]) + a[i] / d[i] * c[i] / b[i]",
        {"a": 1e25 * V, "d": 2e25 * V, "c": 1e-25 * V, "b": 3e-25 * V},
    ),
    "slope of two ratios": ("r = diff((a / d) * (c / b), d)", {"a": 1e25, "d": 2e25, "c": 1e-25, "b": 3e-25}),
    "factors in order": ("r = z * a * b", {"z": 6.7e-11, "a": 2e30, "b": 1e12}),
    "factors in another order": ("r = a * b * z", {"b": 6.7e-11, "z": 2e30, "a": 1e12}),
    "squared product": ("r[i] = (k * x[i])**2", {"k": 1e25, "x": 1e-25 * V}),
    "small angles": ("r[i] = sin(x[i]) / x[i] * tanh(x[i])", {"x": 1e-25 * V}),
    "halves": ("r[i] = 0.5 * a[i] + 0.5 * b[i]", {"a": 1e38 * V, "b": 1e38 * V}),
    "thirds": ("r = a / 3 + b / 3 - c / 3", {"a": 3e38, "b": 3e38, "c": -2e38}),
    "tiny constant": ("r = 6.7e-11 * M * m", {"M": 2e30, "m": 1e12}),
    "squared constant": ("r[i] = (x[i] / 1e25)**2", {"x": 1e25 * V}),
}


def computed(text, dtype, inputs, convert=np.asarray):
    return np.asarray(tc.parse(text)["r"](**{name: convert(np.array(x, dtype)) for name, x in inputs.items()}))


def exported(text):
    module = {"__name__": "exported"}
    exec(tc.parse(text).code("r"), module)
    return module["evaluate"]


def assert_close(got, want):
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, want, rtol=0, atol=2e-5 * abs(want).max(), equal_nan=False)


@pytest.mark.parametrize("name", CASES)
def test_single_precision_stays_in_range(name):
    text, inputs = CASES[name]
    want = computed(text, np.float64, inputs)
    assert_close(computed(text, np.float32, inputs), want)
    assert_close(exported(text)(**{name: np.array(x, np.float32) for name, x in inputs.items()}), want)


@pytest.mark.parametrize("name", ["gravity", "quotient", "quotient twice", "Michaelis-Menten", "tidal tensor"])
def test_xla_does_not_merge_the_divisors(name):
    jnp, (text, inputs) = pytest.importorskip("jax.numpy"), CASES[name]
    assert_close(computed(text, np.float32, inputs, jnp.asarray), computed(text, np.float64, inputs))


def test_double_precision_stays_in_range():
    assert tc.parse("r = diff(x / y, y)")["r"](x=3e-200, y=1e-200) == pytest.approx(-3e200)


@pytest.mark.parametrize("size", [3, 100_000])
@pytest.mark.parametrize(
    ("text", "scalar"),
    [
        ("r = sum[n: mask[n]!=0](x[n] / c)", 0.0),
        ("r = sum[n: mask[n]==1](x[n] * c)", np.inf),
        ("r = sum[n: mask[n]>0](x[n] * log(c))", 0.0),
        ("r = diff(sum[n: mask[n]!=0](x[n]**2 / c), c)", 0.0),
    ],
)
def test_a_sum_that_a_lookup_leaves_without_terms_is_zero(text, scalar, size):
    inputs = {"x": np.ones(size), "mask": np.zeros(size, int), "c": scalar}
    assert tc.parse(text)["r"](**inputs) == 0
    with np.errstate(all="ignore"):
        assert exported(text)(**inputs) == 0

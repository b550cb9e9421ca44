"""Schoolbook spellings that overflow or cancel, and entries of -inf."""

import math

import numpy as np
import pytest
import scipy.special
from libraries import CONVERTERS, normal, on_host

import tensorcalc as tc

INF = np.inf


def exported(spec, names, inputs):
    module = {}
    exec(spec.code(*names), module)
    with np.errstate(all="ignore"):
        return module["evaluate"](**inputs)


def on(library):
    def run(spec, names, inputs):
        convert = CONVERTERS[library]()
        return spec.compile(*names)(**{name: convert(x) for name, x in inputs.items()})

    return run


ROUTES = {
    "numpy": lambda spec, names, inputs: spec.compile(*names, backend="numpy")(**inputs),
    "numba": lambda spec, names, inputs: (
        pytest.importorskip("numba") and spec.compile(*names, backend="numba")(**inputs)
    ),
    "code": exported,
    **{library: on(library) for library in ("torch", "jax", "dask")},
}


def results(text, names, route="numpy", **inputs):
    arrays = {name: np.asarray(x) for name, x in inputs.items()}
    return [on_host(result) for result in ROUTES[route](tc.parse(text), names, arrays)]


def assert_close(got, want, tolerance=1e-11):
    assert not any(np.isnan(x).any() for x in got)
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


# Each L grows by the same amount as every entry of a does, and so has the derivatives that it has near 0.
HOMOGENEOUS = {
    "three terms": "L = log(exp(a[0]) + exp(a[1]) + exp(a[2]))",
    "a mixture": "L = log(sum[k](w[k] * exp(a[k])))",
    "a mean": "L = log(mean[k](exp(a[k]) / w[k]) + exp(a[0]))",
    "a difference": "L = log(30 * exp(a[0]) - w[1] * exp(a[1]))",
    "definitions": "d[k] = exp(a[k]) / sqrt(2 * pi * w[k]); q[k] = w[k] * d[k]; p = sum[k](q[k]); L = log(p / 3)",
    "a function": "function f(u) = 2 * exp(u); L = log(f(a[0]) + w[1] * f(a[1]))",
    "a ratio": "L = log(sum[k](w[k] * exp(2 * a[k])) / sum[k](w[k]**2 * exp(a[k])))",
    "a root": "L = log(sqrt(sum[k](w[k] * exp(a[k])**2)))",
    "a bracket": "L = log(exp(a[0] / 2) * (w[0] * exp(a[1] / 2) + exp(a[2] / 2)) + exp(a[3]))",
    "conditions": "L = mean[s](log(exp(a[s]) + where[s>0](exp(a[s-1])) + w[s] * where[s>1](exp(a[s-2]))))",
    "a band": "shape y[4]; y[i] = log(sum[j: j<=i, j>=i-1](w[j] * exp(a[j]))); L = mean[i](y[i])",
    "running": "shape y[4]; y[i] = log(sum[j: j>=i](w[j] * exp(a[j]))); L = mean[i](y[i])",
    "running and strict": "L = mean[i](log(w[i] * exp(a[i]) + sum[j: j<i](exp(a[j]))))",
    "a chain": "shape h[3,_]; h[-1,j] = a[j]; h[t,j] = log(sum[i](exp(h[t-1,i]) * (w[i] + w[j]))); L = h[last,0]",
}
DERIVATIVES = "; g[k] = diff(L, a[k]); v[k] = diff(L, w[k]); H[k,l] = diff(L, a[k], a[l]); M[k,l] = diff(L, a[k], w[l])"


@pytest.mark.parametrize("text", HOMOGENEOUS.values(), ids=HOMOGENEOUS)
def test_the_log_of_exponentials_far_from_zero(text):
    spec = tc.parse(f"shape a[4], w[4]; {text}{DERIVATIVES}")
    a, w = np.array([0.5, -1.0, 0.25, 1.5]), np.array([0.5, 2.0, 1.5, 0.25])
    assert spec.check(a=a, w=w).ok
    function = spec.compile(*"LgvHM")
    value, *slopes = function(a=a, w=w)
    for by in (-2000, 2000):
        assert_close(function(a=a + by, w=w), [value + by, *slopes])
    assert_close(function(a=np.float32(a - 256), w=np.float32(w)), [value - 256, *slopes], 2e-4)


MIXTURE = "y[n] = log(sum[k](w[k] * exp(l[n,k]))); L = logsumexp[n](y[n]); g[n,k] = diff(L, l[n,k])"


@pytest.mark.parametrize("route", ROUTES)
def test_weights_that_are_zero_or_negative(route):
    got = results(MIXTURE, "yg", route, w=[3.0, -1, 0], l=[[-900, -900, 900], [-INF, -INF, 0]])
    assert_close(got, [[-900 + math.log(2), -INF], [[1.5, -0.5, 0], [0, 0, 0]]])


@pytest.mark.parametrize("total", ["sum[k](w[k] * exp(a[k]))", "sum[k: k<=i](w[k] * exp(a[k]))"])
def test_a_weight_of_zero_has_its_slope(total):
    text = f"shape y[2]; y[i] = log(exp(c) + {total}); L = y[1]; v[k] = diff(L, w[k]); M[k] = diff(L, w[k], a[k])"
    assert_close(results(text, "LvM", w=[0.0, 0], a=[800.0, 801], c=800.0), [800, [1, math.e], [1, math.e]])


def test_a_log_of_exponentials_keeps_nan_and_infinity():
    y, _ = results(MIXTURE, "yg", w=[1.0, -2, 0], l=[[0, 0, 0], [1, 0, np.nan], [INF, 0, 0]])
    np.testing.assert_array_equal(y, [np.nan, np.nan, INF])


def test_one_plus_exponentials():
    text = "y[i] = log(1 + exp(a[i]) + exp(2 * a[i])); z[i] = log1p(w * exp(a[i])); g[i] = diff(z[i], a[i])"
    y, z, g = results(text, "yzg", a=[800.0, -100], w=3.0)
    assert_close([y], [[1600, 0]])
    np.testing.assert_allclose([z, g], [[800 + math.log(3), 3 * math.exp(-100)], [1, 3 * math.exp(-100)]], rtol=1e-13)


def test_an_exponential_less_one():
    assert_close(results("y = log(exp(a) - 1); g = diff(y, a)", "yg", a=800.0), [800, 1])


def test_a_derivative_by_a_definition_inside_the_log():
    text = """q[k] = w[k] * exp(a[k]); p = sum[k](q[k]); L = log(p)
    e = diff(L, p); f[k] = diff(L, q[k]); g[k] = diff(L, a[k])"""
    assert_close(results(text, "efg", w=[1.0, 3], a=[0.0, 0]), [0.25, [0.25, 0.25], [0.25, 0.75]])
    assert_close(results(text, "Lg", w=[1.0, 3], a=[900.0, 900]), [900 + math.log(4), [0.25, 0.75]])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("skip", ["", " + m[s] * where[s>1](exp(h[t-1,s-2]))"])
def test_an_alignment_with_impossible_states(skip, route):
    """Three paths lead from the first state to the third in three steps."""
    text = f"""h[-1,s] = start[s]
    h[t,s] = e[t,s] + log(exp(h[t-1,s]) + where[s>0](exp(h[t-1,s-1])){skip})
    L = h[last,2]; g[t,s] = diff(L, e[t,s])"""
    inputs = {"start": [0, -INF, -INF, -INF], "e": np.full((3, 4), -500.0)} | ({"m": np.zeros(4)} if skip else {})
    visits = np.array([[1, 2, 0, 0], [0, 2, 1, 0], [0, 0, 3, 0]])
    assert_close(results(text, "Lg", route, **inputs), [-1500 + math.log(3), visits / 3])


def test_a_running_sum_of_weighted_exponentials_stays_linear():
    spec = tc.parse("L = sum[i](log(sum[j: j>=i](w[j] * exp(a[j]))) - a[i]); g[j] = diff(L, a[j])")
    a, w = normal(5000), np.arange(5000) % 3 + 0.0
    w[-1] = 1
    assert "5000x5000" not in str(spec.compile("g").plan(a=a, w=w))
    totals = np.cumsum((w * np.exp(a))[::-1])[::-1]
    assert_close([spec["g"](a=a + 800, w=w)], [w * np.exp(a) * np.cumsum(1 / totals) - 1], 1e-9)


def test_a_sum_that_the_user_has_shifted_stays_a_matrix_product():
    spec = tc.parse("m[n] = max[i](a[n,i]); y[n,j] = m[n] + log(sum[i](exp(a[n,i] - m[n]) * A[i,j]))")
    assert "x70x" not in str(spec.compile("y").plan(a=(70, 70), A=(70, 70)))


def test_the_formulas_keep_their_spelling():
    spec = tc.parse("p = w[k] * exp(a[k]); L = log(p) + log(cosh(x)); g[k] = diff(L, a[k]); h = diff(L, x)")
    assert [str(spec[name]) for name in "gh"] == ["g[k] = w[k] * exp(a[k]) / p", "h = tanh(x)"]


@pytest.mark.parametrize("route", ROUTES)
def test_log_cosh(route):
    text = "c[i] = cosh(x[i]); y[i] = log(c[i]); g[i] = diff(y[i], x[i]); h[i] = diff(y[i], x[i], x[i])"
    y, g, h = results(text, "ygh", route, x=[-900, 1e-9, 0, 2, 25])
    np.testing.assert_allclose(y, [900 - math.log(2), 5e-19, 0, math.log(math.cosh(2)), 25 - math.log(2)], rtol=1e-13)
    assert_close([g, h], [[-1, 1e-9, 0, math.tanh(2), 1], [0, 1, 1, math.cosh(2) ** -2, 0]])


@pytest.mark.parametrize(
    "text",
    [
        "P[i] = (1 + erf(x[i] / sqrt(2))) / 2",
        "P[i] = 0.5 - 0.5 * erf(-x[i] / sqrt(2))",
        "e[i] = erf(x[i] / sqrt(2)); P[i] = 0.5 * (e[i] + 1)",
        "function Phi(u) = (1 + erf(u / sqrt(2))) / 2; P[i] = Phi(x[i])",
        "P[i] = erfc(-x[i] / sqrt(2)) / 2",
        "P[i] = ndtr(x[i])",
        "P[i] = 1 - ndtr(-x[i])",
        "P[i] = 1 - (1 + erf(-x[i] / sqrt(2))) / 2",
        "Q[i] = (1 - erf(x[i] / sqrt(2))) / 2; P[i] = 1 - Q[i]",
    ],
)
def test_the_normal_tail(text):
    x = np.array([-60, -9, 0, 3.0])
    got = results(f"{text}; y[i] = log(P[i]); g[i] = diff(y[i], x[i])", "Pyg", x=x)
    log = scipy.special.log_ndtr(x)
    slope = np.exp(-(x**2) / 2 - log) / math.sqrt(2 * math.pi)
    np.testing.assert_allclose(got, [scipy.special.ndtr(x), log, slope], rtol=1e-11)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("inner", ["logsumexp[i](z[i,j])", "log(exp(z[0,j]) + exp(z[1,j]))"])
def test_a_logsumexp_of_nothing_but_minus_infinity(inner, route):
    text = f"u[j] = {inner}; L = logsumexp[j](u[j]); g[i,j] = diff(L, z[i,j]); h[i,j] = diff(L, z[i,j], z[i,j])"
    got = results(text, "ugh", route, z=[[0, -INF], [0, -INF]])
    assert_close(got, [[math.log(2), -INF], [[0.5, 0], [0.5, 0]], [[0.25, 0], [0.25, 0]]])


MASKED = {
    "entropy": "L = -sum[k](p[k] * log(p[k]))",
    "entropy from logs": "l[k] = log_softmax[k](z[k]); L = -sum[k](exp(l[k]) * l[k])",
    "entropy from logits": "L = logsumexp[k](z[k]) - sum[k](p[k] * z[k])",
    "entropy by hand": "Z = logsumexp[k](z[k]); l[k] = z[k] - Z; L = -sum[k](exp(l[k]) * l[k])",
    "entropy by xlogy": "L = -sum[k](xlogy(p[k], p[k]))",
    "divergence in two terms": "L = sum[k](t[k] * log(t[k]) - t[k] * log(p[k]))",
    "varentropy": "L = sum[k](p[k] * log(p[k])**2)",
    "cross-entropy": "L = -sum[k](t[k] * log(p[k])) / 2",
    "cross-entropy by hand": "L = sum[k](t[k] * (logsumexp[j](z[j]) - z[k]))",
    "divergence from a target": "L = sum[k](t[k] * log(t[k] / p[k]))",
    "divergence of two": "q[k] = softmax[k](2 * z[k]); L = sum[k](p[k] * (log(p[k]) - log(q[k])))",
    "divergence as a ratio": "q[k] = softmax[k](2 * z[k]); L = sum[k](q[k] * log(q[k] / p[k]))",
    "divergence to a target": "L = sum[k](p[k] * log(p[k] / t[k]))",
}


@pytest.mark.parametrize("name, route", [*((name, "numpy") for name in MASKED), *(("entropy", r) for r in ROUTES)][1:])
def test_a_masked_logit_is_as_good_as_none(name, route):
    text = f"p[k] = softmax[k](z[k]); {MASKED[name]}; g[k] = diff(L, z[k]); H[k,l] = diff(L, z[k], z[l])"
    inputs = {"z": np.array([0.5, -1, -INF])} | ({"t": np.array([0.25, 0.75, 0])} if "t[k]" in text else {})
    without = {name: x[:2] for name, x in inputs.items()}
    assert tc.parse(text).check(**without).ok
    value, *slopes = results(text, "LgH", **without)
    assert_close(results(text, "LgH", route, **inputs), [value, *(np.pad(x, (0, 1)) for x in slopes)])


def test_a_target_on_a_masked_logit_costs_infinitely_much():
    text = "L = -sum[k](t[k] * log_softmax[k](z[k])); g[k] = diff(L, t[k])"
    assert_close(results(text, "Lg", z=[0, -INF], t=[0.5, 0.5]), [INF, [0, INF]])
    assert_close(results(text, "Lg", z=[0, -INF], t=[1.0, 0]), [0, [0, INF]])


def test_the_log_of_a_determinant_minds_its_sign():
    spec = tc.parse("D = det(A); a = log(D); b = log(abs(D)); c = log(D**2) / 2; d = 2 * log(sqrt(D)); e = logdet(A)")
    function, size = spec.compile(*"abcde"), 400 * math.log(10)
    np.testing.assert_allclose(function(A=1e200 * np.eye(2)), [size] * 5)
    np.testing.assert_allclose(function(A=1e200 * np.eye(2)[::-1]), [np.nan, size, size, np.nan, size])


def test_the_log_of_a_determinant_prints_as_written():
    spec = tc.parse("L = c * log(det(A)); g[i,j] = diff(L, A[i,j]); h = diff(L, c)")
    assert [str(spec[name]) for name in "gh"] == ["g[i,j] = c * inv(A)[j,i]", "h = log(det(A))"]
    assert spec.check().ok


@pytest.mark.parametrize("route", ["torch", "jax"])
def test_polygamma_at_negative_arguments(route):
    text, x = "a[i] = polygamma(1, x[i]); b[i] = polygamma(2, x[i])", np.array([-30.5, -2.25, -1e-3, 0.5, 7])
    assert_close(results(text, "ab", route, x=x), [scipy.special.polygamma(order, x) for order in (1, 2)], 1e-9)


@pytest.mark.parametrize("p", [0.5, -0.5, 1.5, -1])
def test_the_slope_of_a_power_of_cosh_is_real_on_both_sides(p):
    x = np.array([-2.0, 0.0, 0.5])
    slope = tc.parse(f"y[i] = cosh(x[i])**({p}); g[i] = diff(y[i], x[i])")["g"](x=x)
    np.testing.assert_allclose(slope, p * np.cosh(x) ** (p - 1) * np.sinh(x))

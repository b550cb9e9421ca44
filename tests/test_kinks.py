"""Derivatives where the chain rule fails: kinks that cancel, the poles of roots, and NaN in a comparison."""

import math

import numpy as np
import pytest
from libraries import CONVERTERS, on_host

import tensorcalc as tc

ROUTES = ["numpy", "numba", "code", *CONVERTERS]


def evaluated(spec, name, route, **inputs):
    inputs = {key: np.asarray(x, float) for key, x in inputs.items()}
    if route == "code":
        module = {}
        exec(spec.code(name), module)
        with np.errstate(all="ignore"):
            return module["evaluate"](**inputs)
    if route in CONVERTERS:
        convert = CONVERTERS[route]()
        return on_host(spec[name](**{key: convert(x) for key, x in inputs.items()}))
    pytest.importorskip(route)
    return spec.compile(name, backend=route)(**inputs)


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-12, atol=1e-14)


# A function of x, with its first and second derivatives at 0.
AT_ZERO = [
    ("relu(x) - x / 4 + log1p(exp(-abs(x)))", 1 / 4, 1 / 4),
    ("maximum(x, 0) + log(1 + exp(-abs(x)))", 1 / 2, 1 / 4),
    ("minimum(x, 0) - log1p(exp(-abs(x)))", 1 / 2, -1 / 4),
    ("relu(-x) + log(exp(-relu(-x)) + exp(-x - relu(-x)))", -1 / 2, 1 / 4),
    ("relu(x) - relu(-x)", 1, 0),
    ("relu(x)**2 + relu(-x)**2", 0, 2),
    ("maximum(x, 0)**2 + minimum(x, 0)**2", 0, 2),
    ("2 * relu(x) - abs(x)", 1, 0),
    ("x * abs(x)", 0, 0),
    ("abs(x)**2", 0, 2),
    ("abs(3 * x)**3", 0, 0),
    ("cos(abs(x))", 0, -1),
    ("x / (1 + abs(x))", 1, 0),
    ("sign(x) * log1p(abs(x))", 1, None),
    ("minimum(abs(x), 1)**2 / 2 + abs(x) - minimum(abs(x), 1)", 0, 1),
    ("relu(x) + exp(minimum(x, 0)) - 1", 1, None),
    ("relu(x) + minimum(0, exp(x) - 1)", 1, None),
    ("relu(x) - relu(1 - exp(x))", 1, None),
    ("abs(x) + log1p(exp(-2 * abs(x))) - log(2)", 0, 1),
    ("(1 + abs(x)) * exp(-abs(x))", 0, -1),
    # True kinks keep their conventions.
    ("relu(x) + abs(x)", 0, 0),
    ("relu(x) + relu(-x)", 0, 0),
    ("relu(x) - relu(-x) / 10", 0, 0),
    ("maximum(x, 0) + relu(x)", 1 / 2, 0),
    ("exp(-abs(x))", 0, 0),
    ("relu(x)**2", 0, 0),
]


@pytest.mark.parametrize(("function", "slope", "curvature"), AT_ZERO)
def test_kinks_that_cancel_give_the_true_derivative(function, slope, curvature):
    entry = (
        function.replace("exp", "E").replace("max", "M").replace("x", "z[n]").replace("E", "exp").replace("M", "max")
    )
    fit = f"z[n] = X[n,d] * w[d]; L = sum[n]({entry}); g[d] = diff(L, w[d]); h[d,e] = diff(L, w[d], w[e])"
    X = np.array([[1.0, 2], [-3, 0.5], [0.25, 1]])
    declared = tc.parse(f"function f(x) = {function}; g = f'(y); h = f''(y)")
    plain, fit = tc.parse(f"f = {function}; g = diff(f, x); h = diff(g, x)"), tc.parse(fit)
    for name, want, factor in [("g", slope, X.sum(0)), ("h", curvature, X.T @ X)][: 1 + (curvature is not None)]:
        assert_close(plain[name](x=0.0), want)
        assert_close(declared[name](y=0.0), want)
        assert_close(fit[name](X=X, w=np.zeros(2)), want * factor)
        printed = "\n".join([f"f = {function}", *["g = diff(f, x)"] * (name == "h"), str(plain[name])])
        assert_close(tc.parse(printed)[name](x=0.0), want)


@pytest.mark.parametrize("route", ROUTES)
def test_kinks_cancel_across_definitions_and_sums(route):
    spec = tc.parse("""
    z[n] = X[n,d] * w[d] + b; p[n] = relu(z[n]); a[n] = abs(z[n])
    L = sum[n](c[n] * (p[n] - z[n] * t[n])) + sum[n](c[n] * log1p(exp(-a[n]))) + sum[d](abs(w[d]))
    g[d] = diff(L, w[d])""")
    X, t, c = np.array([[1.0, 2], [0, 3], [-50, 1]]), np.array([0.0, 1, 0]), np.array([1.0, 2, 3])
    got = evaluated(spec, "g", route, X=X, w=[1, 0], b=0, t=t, c=c)
    assert_close(got, X.T @ (c * (1 / (1 + np.exp(-X[:, 0])) - t)) + [1, 0])


def test_kinks_cancel_in_a_difference_under_a_mask_and_in_a_recurrence():
    spec = tc.parse("f = maximum(a, b) + log1p(exp(-abs(a - b))); h = diff(f, a, a); k = diff(f, a, b)")
    assert_close(spec.compile("h", "k")(a=2.0, b=2.0), [1 / 4, -1 / 4])
    spec = tc.parse("L = sum[n: m[n]==1](relu(x[n] - 1) - relu(1 - x[n])); g[n] = diff(L, x[n])")
    assert_close(spec["g"](x=np.ones(3), m=[1, 0, 1]), [1, 0, 1])
    spec = tc.parse("""
    h[-1] = 0; p[t] = a * h[t-1] + x[t]; h[t] = relu(p[t]) + exp(minimum(p[t], 0)) - 1
    L = sum[t](h[t]); g[t] = diff(L, x[t])""")
    assert_close(spec["g"](x=np.zeros(3), a=2.0), [7, 3, 1])


def test_kinks_cancel_across_functions():
    spec = tc.parse("""
    function tail(u) = log1p(exp(-abs(u)))
    function ramp(u) = relu(u)
    a[i] = tail(x[i]); L = sum[i](a[i] + relu(x[i])); M = sum[i](a[i] + ramp(x[i]))
    g[i] = diff(L, x[i]); h[i,j] = diff(M, x[i], x[j]); e[i] = diff(L, a[i])""")
    for got, want in zip(spec.compile("g", "h", "e")(x=np.zeros(2)), [1 / 2, np.eye(2) / 4, 1]):
        assert_close(got, want)
    assert "diff" not in str(spec["h"])


def test_kinks_cancel_in_a_loss_on_pairs():
    spec = tc.parse("""
    L = sum[i,j](A[i,j] * (relu(s[i] - s[j]) + log1p(exp(-abs(s[i] - s[j])))))
    g[i] = diff(L, s[i]); H[i,j] = diff(L, s[i], s[j])""")
    g, H = spec.compile("g", "H")(s=np.zeros(2), A=[[0, 1], [0, 0]])
    assert_close(g, [1 / 2, -1 / 2])
    assert_close(H, [[1 / 4, -1 / 4], [-1 / 4, 1 / 4]])


def test_a_mended_slope_keeps_its_tail():
    slope = tc.parse("g = diff(relu(z) + log1p(exp(-abs(z))), z)")["g"](z=-60.0)
    np.testing.assert_allclose(slope, math.exp(-60), rtol=1e-14)


def test_kinks_of_different_entries_do_not_cancel():
    spec = tc.parse("f = sum[i](abs(x[i])); L = f**2; H[i,j] = diff(L, x[i], x[j])")
    assert_close(spec["H"](x=[0.0, 1.0]), [[0, 0], [0, 2]])
    spec = tc.parse("L = sum[i](relu(x[i+1]) - relu(-x[i])); g[i] = diff(L, x[i])")
    assert_close(spec["g"](x=np.zeros(3)), np.zeros(3))


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        ("sqrt(relu(x[i]))", 1 / 4),
        ("sqrt(maximum(x[i], 0))", 1 / 4),
        ("sqrt(-minimum(-x[i], 0))", 1 / 4),
        ("relu(x[i])**0.25", 4**-0.75 / 4),
        ("relu(x[i])**p", 1 / 4),
        ("sqrt(maximum(x[i], floor))", 1 / 4),
        ("sqrt(step(x[i]) * x[i])", 1 / 4),
        ("sqrt(2 * relu(x[i]) + relu(x[i] - 3))", 1 / 2),
        ("acos(minimum(1 - x[i] / 8, 1))", 1 / 8 / math.sqrt(3 / 4)),
    ],
)
def test_a_root_of_a_clamp_is_flat_where_the_clamp_holds(function, slope):
    spec = tc.parse(f"L = sum[i]({function}) + p * floor; g[i] = diff(L, x[i]); h[i] = diff(g[i], x[i])")
    g, h = spec.compile("g", "h")(x=[-1.0, 4.0], p=0.5, floor=0.0)
    assert_close(g, [0, slope])
    assert h[0] == 0


@pytest.mark.parametrize("route", ROUTES)
def test_the_slope_of_a_norm_at_zero_is_zero(route):
    spec = tc.parse("L = sum[k](sqrt(sum[d](v[k,d]**2)) + relu(v[k,0] - 2)**p); g[k,d] = diff(L, v[k,d])")
    assert_close(evaluated(spec, "g", route, v=[[0, 0], [3, 4]], p=0.5), [[0, 0], [1.1, 0.8]])


@pytest.mark.parametrize(
    "norm",
    [
        "sqrt(v[d] * v[d])",
        "sqrt(v[0]**2 + v[1]**2)",
        "sqrt(v[d] * A[d,e] * v[e])",
        "sqrt(mean[d]((v[d] - mean[e](v[e]))**2))",
        "(sum[d](abs(v[d])**3))**(1/3)",
        "(sum[d](abs(v[d])**p))**(1/p)",
        "relu(1 - sqrt(v[d] * v[d]))**2",
    ],
)
def test_other_norms_at_zero(norm):
    spec = tc.parse(f"L = {norm}; y = p * A[d,e] * v[d] * v[e]; g[d] = diff(L, v[d])")
    assert_close(spec["g"](v=np.zeros(2), A=np.eye(2), p=3.0), [0, 0])


@pytest.mark.parametrize(
    ("function", "curvature"),
    [
        ("cos(a * r)", -4),
        ("a * r * tanh(r)", 4),
        ("minimum(r, a)**2 / 2 + a * (r - minimum(r, a))", 1),
        ("matern(a * r)", -4),
        ("a * r**3", 0),
    ],
)
def test_a_smooth_function_of_a_norm_has_its_curvature_at_zero(function, curvature):
    spec = tc.parse(f"""
    function matern(u) = (1 + u) * exp(-u)
    r = sqrt(v[d] * v[d]); f = {function}; g[d] = diff(f, v[d]); H[d,e] = diff(g[d], v[e]); T[d,e] = diff(H[d,e], a)""")
    assert_close(spec["H"](v=np.zeros(2), a=2.0), curvature * np.eye(2))
    near, at = (spec["T"](v=np.full(2, x), a=2.0) for x in (1e-6, 0))
    np.testing.assert_allclose(at, near, atol=1e-4)
    assert spec.check().ok


def test_the_slope_of_a_norm_is_still_proved():
    [claim] = tc.parse("r = sqrt(v[d] * v[d]); claim diff(r, v[d]) == v[d] / r").check().claims
    assert claim.verdict == "proved"


def test_a_true_pole_stays():
    assert tc.parse("g = diff(sqrt(x), x)")["g"](x=0.0) == math.inf
    assert tc.parse("g = diff(sqrt(minimum(x, 5)), x)")["g"](x=0.0) == math.inf
    assert tc.parse("s = v[d] * v[d]; g = diff(sqrt(s), s)")["g"](v=np.zeros(2)) == math.inf
    assert tc.parse("g = diff(a / sqrt(v[d] * v[d]), a)")["g"](v=np.zeros(2), a=1.0) == math.inf


def test_pairwise_distances_ignore_their_diagonal():
    text = "r[a,b] = sqrt(sum[d]((X[a,d] - X[b,d])**2)); f = sum[a,b{}](r[a,b]); g[a,d] = diff(f, X[a,d])\n"
    text += "H[a,d,b,e] = diff(f, X[a,d], X[b,e])"
    X = np.random.default_rng(0).normal(size=(4, 2))
    for name in "gH":
        assert_close(tc.parse(text.format(""))[name](X=X), tc.parse(text.format(": a!=b"))[name](X=X))


@pytest.mark.parametrize(
    ("kernel", "by_square"),
    [
        ("k[a,b] = (1 + sqrt(3) * r[a,b]) * exp(-sqrt(3) * r[a,b])", lambda r: -3 / 2 * np.exp(-(3**0.5) * r)),
        ("q[a,b] = 1 + r[a,b]; k[a,b] = q[a,b] * exp(-r[a,b])", lambda r: -np.exp(-r) / 2),
        (
            "k[a,b] = (1 + sqrt(5) * r[a,b] + 5 * r[a,b]**2 / 3) * exp(-sqrt(5) * r[a,b])",
            lambda r: -5 / 6 * (1 + 5**0.5 * r) * np.exp(-(5**0.5) * r),
        ),
    ],
)
def test_matern_kernels_where_points_coincide(kernel, by_square):
    spec = tc.parse(f"""
    r[a,b] = sqrt(sum[d](((X[a,d] - Y[b,d]) / l[d])**2)); {kernel}; f = W[a,b] * k[a,b]
    gl[d] = diff(f, l[d]); gX[a,d] = diff(f, X[a,d]); H[a,b,d,e] = diff(k[a,b], X[a,d], Y[b,e])""")
    rng = np.random.default_rng(0)
    X, W, scales = rng.normal(size=(3, 2)), rng.normal(size=(3, 3)), np.array([1.0, 2])
    gl, gX, H = spec.compile("gl", "gX", "H")(X=X, Y=X, W=W, l=scales)
    v = (X[:, None] - X) / scales
    weights = (W * by_square(np.linalg.norm(v, axis=2)))[..., None]
    assert_close(gl, -2 * (weights * v**2).sum((0, 1)) / scales)
    assert_close(gX, 2 * (weights * v).sum(1) / scales)
    assert_close(H[1, 1], -2 * by_square(0) * np.diag(scales**-2))


@pytest.mark.parametrize("route", ROUTES)
def test_a_nan_reaches_the_derivative_of_an_extreme_and_infinities_tie(route):
    nan, inf = math.nan, math.inf
    x = np.array([[1, nan, 0], [inf, 0, inf], [-inf, -inf, -inf]])
    for sign, reduction, call in [(1, "max", "maximum"), (-1, "min", "minimum")]:
        spec = tc.parse(f"L = sum[n]({reduction}[i](x[n,i])); g[n,i] = diff(L, x[n,i])")
        assert_close(evaluated(spec, "g", route, x=sign * x), [[nan] * 3, [1 / 2, 0, 1 / 2], [1 / 3] * 3])
        spec = tc.parse(f"L = sum[i]({call}(a[i], b[i])); g[i] = diff(L, a[i])")
        a, b = sign * np.array([[nan, 1, inf, -inf, inf], [1, nan, inf, -inf, 0]])
        assert_close(evaluated(spec, "g", route, a=a, b=b), [nan, nan, 1 / 2, 1 / 2, 1])

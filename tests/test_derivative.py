"""Derivatives: the meaning of each kind of `diff`, and the cost of the structured ones."""

# ruff: noqa: E501
import re

import numpy as np
import pytest
from scipy.special import softmax

import tensorcalc as tc

rng = np.random.default_rng(0)
x, v, A = rng.normal(size=3), rng.normal(size=3), rng.normal(size=(3, 3))
y, s = softmax(x), np.cos(A @ x)
SOFTMAX = "y[k] = exp(x[k]) / sum[j](exp(x[j]))\nL = -v[k] * log(y[k])\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        # A defined variable is perturbed as it stands, whatever its body would simplify to.
        (SOFTMAX + "g[k] = diff(L, y[k])", -v / y),
        (SOFTMAX + "g[k,i] = diff(L, y[k], x[i])", (v / y**2)[:, None] * (np.diag(y) - np.outer(y, y))),
        (SOFTMAX + "d[i] = diff(L, x[i])\ng[k,i] = diff(d[i], y[k])", (v / y**2)[:, None] * (np.diag(y) - np.outer(y, y))),
        ("P[i,j] = x[i] * x[j]\ng[i,j] = diff(A[a,b] * P[a,b], P[i,j])", A),
        ("u[i] = exp(x[i])\nw[i] = u[i]\ng[i] = diff(u[j] * w[j] * v[j], w[i])", np.exp(x) * v),
        # A seed is constant, even where it depends on the variable.
        ("u[k] = sin(A[k,j] * x[j])\ng[i] = diff(u[k], x[i]) * u[k]", A.T @ (s * np.sin(A @ x))),
        ("u[k] = sin(A[k,j] * x[j])\ng[k] = diff(u[k], x[i]) * x[i]", s * (A @ x)),
        ("u[k] = sin(A[k,j] * x[j])\ng[k] = diff(u[k], x[i], x[m]) * x[i] * x[m]", -np.sin(A @ x) * (A @ x) ** 2),
        ("u[k] = x[k]**2\nd[i] = diff(u[k], x[i]) * x[k]\ng[i] = diff(d[i], x[i])", 4 * x),
        # A seed's other indices are not summed twice.
        ("u[a,b] = x[a] * x[b]\ng = sum[a,b,i](diff(u[a,b], x[i]) * A[a,i])", np.trace(A) * x.sum() + x @ A.sum(1)),
        ("u[k] = x[k]**2\ng[i] = sum[k: k>0](diff(u[k], x[i]) * v[k])", 2 * x * v * [0, 1, 1]),
        # The time index may stand in another axis too.
        ("h[-1,j] = 1\nh[t,j] = h[t-1,t] * A[t,j]\ng[a,b] = diff(h[last,0], A[a,b])", np.roll(np.eye(3), 1, 1) * A[0, 1] * A[1, 2] * A[2, 0] / A),
    ],
)  # fmt: skip
def test_meaning(text, expected):
    spec = tc.parse(text)
    inputs = {name: value for name, value in {"x": x, "v": v, "A": A}.items() if name in spec.inputs}
    np.testing.assert_allclose(spec["g"](**inputs), expected, rtol=1e-10, atol=1e-12)


def operations(text, name, **shapes):
    plan = tc.parse(text).compile(name).plan(**{key: np.zeros(shape) for key, shape in shapes.items()})
    return int(re.search(r"([\d,]+) operations, peak", str(plan))[1].replace(",", ""))


def network(depth, residual=False):
    layers = [
        f"h{d}[n,i] = {f'h{d - 1}[n,i] + ' * residual}tanh(W{d}[i,j] * h{d - 1}[n,j])" for d in range(1, depth + 1)
    ]
    ends = [f"l[n] = sum[i](h{depth}[n,i]**2)", "L = sum[n](l[n])", "G[i,j] = diff(L, W1[i,j])"]
    return "\n".join([*layers, *ends, ""]), {"h0": (64, 64)} | {f"W{d}": (64, 64) for d in range(1, depth + 1)}


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize("depth", [2, 40])
@pytest.mark.parametrize(
    ("line", "most"),
    [
        ("g[i,j] = diff(L, W1[i,j], W1[a,b]) * W1[a,b]", 3),
        ("g[n,i] = diff(h2[n,i], W1[a,b]) * W1[a,b]", 2),
        ("g[n] = sum[i,j](diff(l[n], W1[i,j])**2)", 1.2),
        ("g[n,m] = diff(l[n], W1[i,j]) * diff(l[m], W1[i,j])", 2),
    ],
)
def test_products_with_derivatives_cost_a_few_gradients(depth, residual, line, most):
    text, shapes = network(depth, residual)
    assert operations(text + line, "g", **shapes) <= most * operations(text, "G", **shapes)


@pytest.mark.parametrize(
    "lines",
    [
        "g[i,j] = diff(L, W1[i,j], W1[i,j])",
        "H[i,j,a,b] = diff(L, W1[i,j], W1[a,b])\ng[i,j] = H[i,j,i,j]",
        "H[i,j,a,b] = diff(L, W1[i,j], W1[a,b])\ng[i,j] = H[i,j,a,b] * W1[a,b]",
        "J[n,i,j] = diff(l[n], W1[i,j])\ng[n] = sum[i,j](J[n,i,j]**2)",
    ],
)
def test_what_is_read_only_in_part_is_not_formed(lines):
    text, shapes = network(2)
    assert operations(text + lines, "g", **shapes) <= 4 * operations(text, "G", **shapes)


def test_a_recurrence_keeps_its_batch_delta():
    text = "h[-1,n,i] = 0\nh[t,n,i] = tanh(W[i,j] * h[t-1,n,j] + x[t,n,i])\nl[n] = sum[i](h[last,n,i])\n"
    text += "g[n,i,j] = diff(l[n], W[i,j])"
    small, large = (operations(text, "g", W=(8, 8), x=(10, n, 8)) for n in (20, 200))
    assert large <= 11 * small


def test_a_thousand_layers_meet_no_recursion_limit():
    text = "\n".join(f"u{d} = sigmoid(u{d - 1}) + u{d - 1} / 2" for d in range(1, 1001))
    assert tc.parse(text + "\ng = diff(u1000, u999)")["g"](u0=2.0) == pytest.approx(0.5 + 0.1318, abs=1e-3)

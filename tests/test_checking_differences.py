"""Finite differences raise no false alarm, and catch a fault in any derivative rule."""

from fractions import Fraction

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc import ops
from tensorcalc.algebra import build, nodes
from tensorcalc.derivative import records, rules, sweeps

SLIGHTLY = Fraction(10_001, 10_000)

AWKWARD = {
    "mixed domains": "L = log(x - 50) + sqrt(1 - y**2) + log(z) + log(1 - z) + log(-w)\nd = diff(L, x, y) + diff(L, z)",
    "barrier": "L = -sum[i](log(b[i] - A[i,j] x[j]))\nH[j,k] = diff(L, x[j], x[k])",
    "ordered": "L = sum[i](log(c[i+1] - c[i]))\ng[j] = diff(L, c[j])",
    "positive function": "function f\nL = log(f(x)) + log(1 - f(y))\nd = diff(L, x)",
    "rank needs rows": "A[i,j] = X[n,i] X[n,j]\nw[i] = inv(A)[i,j] X[n,j] y[n]\nJ[i,n,j] = diff(w[i], X[n,j])",
    "symmetric definition": "symmetric C\nC[i,j] = A[i,j] + X[n,i] X[n,j]\nd[i,j] = diff(logdet(C), C[i,j])",
    "unbreakable ties": "a[i] = relu(x[i])\nL = sum[i](abs(a[i]) + maximum(a[i], a[i])) + max[i](a[i])\n"
    "g[i] = diff(L, a[i])",
    "held twice": "L = x**2 * stop_gradient(x**2)\nd = diff(L, x, x)",
    "excluded poles": "r[a,b] = 1 / (x[a] - x[b])\nL = sum[a,b: a!=b](r[a,b]**2)\nH[a,b] = diff(L, x[a], x[b])",
    "fast oscillation": "L = sin(1000 x) + exp(-(x / 0.001)**2)\nd = diff(L, x, x)",
    "large offset": "L = 1e8 + sum[i](exp(x[i]))\nH[i] = diff(L, x[i], x[i])",
    "zero by cancellation": "y[i] = x[i] + b - mean[j](x[j] + b)\nd = diff(sum[i](tanh(y[i])), b)",
    "sixth order": "d = diff(exp(sin(x)), x, x, x, x, x, x)",
    "derivative of a derivative": "u = v[h] tanh(W[h,d] x[d])\nL = diff(u, x[d], x[d])**2\ng[h,d] = diff(L, W[h,d])",
    "lookups with offsets": "L = sum[n,k](w[k] x[s[n]+k]**2) + sum[n](x[u[n]-1])\ng[i] = diff(L, x[i])",
    "far subscript": "L = x[30]**2\ng[i] = diff(L, x[i])",
    "pooling": "a[i] = w[k] x[i+k]\np[j] = max[k: k<2](a[2*j+k])\nL = v[k] p[2*i+k] y[i]\ng[i] = diff(L, x[i])",
    "time not first": "h[j,-1] = 1\nh[j,t] = tanh(h[j,t-1] * w[j] + x[t,j])\ng[j,t] = diff(h[k,last] v[k], h[j,t])",
    "one weight on two variables": "L = sum[i,j](tanh(A[i,j] * B[i,j]))\nd[j,k] = x[l] W[m,j] diff(L, A[j,k], B[l,m])",
    "size by name": "shape y[N]\ny[i] = s**2\nd = diff(sum[i](y[i]), s)",
    "empty axis": "shape x[0]\nL = s * prod[k](x[k])\nd = diff(L, s)\ng[k] = diff(L, x[k])",
    "too large to difference": "shape W[300,400]\nL = sum[i,j](W[i,j]**3)\nH[i,j] = diff(L, W[i,j], W[i,j])",
}


@pytest.mark.parametrize("name", AWKWARD)
def test_no_false_alarm(name):
    report = tc.parse(AWKWARD[name]).check()
    assert report.results
    assert report.ok, report


def test_chaos_is_no_refutation():
    steps = "".join(f"x{n + 1} = 3.9 * x{n} * (1 - x{n})\n" for n in range(56))
    assert tc.parse(f"{steps}d = diff(x56, x0)").check(x0=0.54).derivatives["d"].verdict != "refuted"


def test_overflow_is_no_refutation():
    assert tc.parse("d = diff(cosh(x)**(-0.5), x)").check(x=800).derivatives["d"].verdict != "refuted"


def assert_refuted(text, **constraints):
    result = tc.parse(text).check(**constraints).derivatives["d"]
    assert result.verdict == "refuted", result
    assert result.counterexample.left != result.counterexample.right


@pytest.fixture
def unshrunk(monkeypatch):
    monkeypatch.setattr("tensorcalc.checking.derivatives.shrunk", lambda comparison, mismatch: mismatch)


# sqrt becomes a power as it is built, so the rule for products covers it.
@pytest.mark.parametrize(
    "op", [op for op in ops.BUILTINS.values() if op.is_elementwise and op is not ops.sqrt], ids=repr
)
def test_a_fault_in_the_slope_of_any_function_is_caught(op, monkeypatch, unshrunk):
    partial = records.partial

    def broken(node, position):
        slope = partial(node, position)
        if node.op is not op:
            return slope
        return build.scale(slope, SLIGHTLY) if slope.coef else build.number("1e-4")

    monkeypatch.setattr(records, "partial", broken)
    arguments = ["1"] * bool(op.family) + ["x[i]", "y[i]"][: op.arity]
    assert_refuted(f"L = sum[i]({op.name}({', '.join(arguments)}) + x[i]**2)\nd[i] = diff(L, x[i])")


def break_rule(monkeypatch, applies):
    partials = rules.partials

    def broken(node, position):
        parts = partials(node, position)
        if parts and applies(node):
            parts[-1] = parts[-1]._replace(child=build.scale(parts[-1].child, SLIGHTLY))
        return parts

    for module in (rules, sweeps):
        monkeypatch.setattr(module, "partials", broken, raising=False)


RULES = [
    (nodes.Sum, "sin(sum[i](x[i]) + x[0])"),
    (nodes.Product, "x[i] A[i,j] x[j]"),
    (nodes.Product, "sum[i](sqrt(x[i]))"),
    (nodes.Apply, "sum[i](polygamma(2, x[i]))"),
    (nodes.Apply, "sum[i](x[i]**p)"),
    (nodes.Apply, "sum[i](f(x[i]))"),
    (nodes.Named, "sum[i](M[i,i]**2)"),
    (nodes.State, "h[last]"),
    *((nodes.Reduce, f"{op}[i](x[i])") for op in ("prod", "max", "min", "logsumexp")),
    *((nodes.Softmax, f"w[i] * {op}[i](x[i])") for op in ("softmax", "log_softmax")),
    *((nodes.Apply, body) for body in ("det(M)", "logdet(M)", "inv(M)[i,i]")),
]
CONTEXT = "function f\nM[i,j] = B[i,j] + x[i] * u[j]\nh[-1] = 0\nh[t] = tanh(h[t-1] + x[t])\n"


@pytest.mark.parametrize(("kind", "body"), RULES)
def test_a_fault_in_the_rule_of_any_node_is_caught(kind, body, monkeypatch, unshrunk):
    text = f"{CONTEXT}L = {body}\nd[k] = diff(L, x[k])"
    assert tc.parse(text).check().ok
    break_rule(monkeypatch, lambda node: isinstance(node, kind))
    assert_refuted(text)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_a_fault_is_caught_at_any_scale(scale, monkeypatch, unshrunk):
    break_rule(monkeypatch, lambda node: isinstance(node, nodes.Apply))
    assert_refuted(f"L = {scale} * sum[i](sin(x[i]) + x[i]**2)\nd[i] = diff(L, x[i])")
    assert_refuted("L = sum[i](x[i] * log(x[i]))\nd[i] = diff(L, x[i])", x=scale * np.array([1.0, 2.5]))
    assert_refuted(f"L = sum[i](tanh({scale} x[i]))\nd[i,j] = diff(L, x[i], x[j])")


def test_a_missing_symmetrisation_is_caught_and_shrunk(monkeypatch):
    monkeypatch.setattr(rules, "symmetrised", lambda expr, axes: [expr])
    result = tc.parse("symmetric S\nd[i,j] = diff(B[k,l] S[k,l], S[i,j])").check().derivatives["d"]
    assert result.verdict == "refuted"
    assert result.counterexample.inputs["B"].shape == (2, 2)


def test_a_claim_is_not_passed_on_a_wrong_derivative(monkeypatch, unshrunk):
    break_rule(monkeypatch, lambda node: isinstance(node, nodes.Apply))
    assert tc.parse("claim diff(sin(x), x) == 1.0001 cos(x)").check().claims[0].verdict == "undecided"


def test_a_fault_in_the_simplifier_shows(monkeypatch, unshrunk):
    def folded(function, args):
        return build.number(2) if function.name == "cosh" else None

    monkeypatch.setattr("tensorcalc.algebra.identities.of_function", folded)
    assert tc.parse("d = diff(x * cosh(y), x)").check().derivatives["d"].verdict == "refuted"

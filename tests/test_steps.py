"""Worked derivations: every line is an expression with the value of its left side, and so of the line before."""

import numpy as np
import pytest
from matrices import assert_equations_hold, inputs_for, values_of

import tensorcalc as tc
from tensorcalc.render.steps.trees import renamed
from tensorcalc.syntax.tree import Add, Define, Neg, Read

STEP = """
function f
h[l] = f(p[l])
q[k] = U[k,j] * x[j] + W[k,l] * h[l] + b[k]
g[i] = diff(q[k], p[i]) * e[k]
JW[k,i,j] = diff(q[k], W[i,j])
"""
NODES = """
shape y[N,K]
y1[n,k] = log(y[n,k])
y2[n,k] = t[n,k] * y1[n,k]
y3[n] = sum[k](y2[n,k])
L = -sum[n](y3[n]) / N
dy[n,k] = diff(L, y[n,k])
"""
SOFTMAX = "y[k] = exp(z[k]) / sum[j](exp(z[j]))\nL = -t[k] * log(y[k])\n"
THROUGH_TIME = """
function f
h[-1,i] = h0[i]
p[t,i] = W[i,j] * h[t-1,j] + x[t,i]
h[t,i] = f(p[t,i])
E = sum[t,i]((h[t,i] - y[t,i])**2) / 2
"""
LAYERS = "a[i] = A[i,j] x[j]\nh[i] = tanh(a[i])\nb[i] = B[i,j] h[j]\ny[i] = sin(b[i])\n"


def assert_lines_hold(steps, inputs):
    lines = [line for line in steps if line.rule not in ("matrix form", "start", "where")]
    gaps = []
    for number, line in enumerate(lines):
        right = line.right
        starts = [start for start in steps if start.rule == "start" and start.left.name == line.left.name]
        if starts and line is [other for other in lines if other.left == line.left][-1]:
            own = {line.left.name: f"own{number}"}  # a recurrence means something only with its starts
            gaps += [renamed(Define(part.left, part.right), Read, own) for part in [*starts, line]]
            right = renamed(line.left, Read, own)
        gaps.append(Define(Read(f"gap{number}", line.left.subs), Add((line.left, Neg(right)))))
    values = values_of(steps.program.extended([*steps.additions, *gaps]), inputs)
    for number, line in enumerate(lines):
        assert np.abs(values[line.left.name]).max() > 1e-6
        np.testing.assert_allclose(values[f"gap{number}"], 0, atol=1e-9, err_msg=f"{line.rule}\n{steps}")
    assert_equations_hold([(line.left, line.right) for line in steps if line.rule == "matrix form"], values)


@pytest.mark.parametrize(
    ("text", "least"),
    [
        pytest.param(STEP + "R[i] = diff(q[k], p[i]) * e[k]", 5, id="one step"),
        pytest.param(STEP + "R[k,i,j] = diff(q[k], W[i,j])", 2, id="rank 3"),
        pytest.param(NODES + "R[n,k] = diff(L, y[n,k])", 15, id="node by node"),
        pytest.param(SOFTMAX + "R[i] = diff(L, z[i])", 5, id="softmax"),
        pytest.param(SOFTMAX + "R[i,j] = diff(L, z[i], z[j])", 7, id="Hessian"),
        pytest.param(SOFTMAX + "R[i] = diff(L, z[i], z[i], z[i])", 4, id="third order"),
        pytest.param(SOFTMAX + "P = sum[i](diff(L, z[i])**2)\nR[k] = diff(P, t[k])", 4, id="of a derivative"),
        pytest.param(SOFTMAX + "R[k,i] = diff(L, z[i], y[k])", 2, id="second order by a name"),
        pytest.param(LAYERS + "R[j] = e[i] * diff(y[i], x[j])", 12, id="seeded"),
        pytest.param(LAYERS + "R[i] = diff(y[i], x[j]) * v[j]", 12, id="Jacobian-vector"),
        pytest.param(LAYERS + "R = diff(y[i], x[i])", 12, id="divergence"),
        pytest.param(LAYERS + "R[a,c] = diff(y[n], b[a]) * diff(y[n], b[c])", 3, id="two diffs"),
        pytest.param(LAYERS + "R[k] = diff(y[i] y[i] + h[i] x[i], x[k])", 12, id="of an expression"),
        pytest.param("h[i] = tanh(x[i])\nL = h[i] x[i]\nR[i] = diff(L, x[i])", 4, id="two paths"),
        pytest.param("function g(u) = a * u\nb = 2 * a\nL = g(b)\nR = diff(L, a)", 3, id="path in a formula"),
        pytest.param("pi = tanh(z)\nL = pi * pi * z\nR = diff(L, z)", 3, id="own pi"),
        pytest.param("shape x[N]\ny[i] = 3 x[i]\nR = diff(y[i], x[i])", 2, id="sum of nothing"),
        pytest.param("symmetric S\nB[i,j] = inv(S)[i,j]\nL = a[i] B[i,j] b[j]\nR[i,j] = diff(L, S[i,j])", 4, id="sym"),
        pytest.param("z[n,k] = E[c[n],k]\nL = sum[n,k](sin(z[n,k]))\nR[v,k] = diff(L, E[v,k])", 4, id="lookup"),
        pytest.param("d[i] = x[i+1] - x[i]\nV = sum[i](d[i]**2)\nR[j] = diff(V, x[j])", 3, id="shift"),
        pytest.param(THROUGH_TIME + "R[t,i] = diff(E, p[t,i])", 10, id="recurrence"),
        pytest.param(THROUGH_TIME + "R[i,j] = diff(E, W[i,j])", 12, id="weights of a recurrence"),
        pytest.param(THROUGH_TIME + "R[j] = diff(E, h0[j])", 12, id="start of a recurrence"),
        pytest.param("s[0] = c\ns[t] = a * s[t-1] + x[t]\nR = diff(s[last], a)", 6, id="element start"),
        pytest.param("R[i] = A[i,j] x[j]", 2, id="no derivative"),
    ],
)
def test_each_line_equals_the_one_before(text, least):
    spec = tc.parse(text)
    steps = spec["R"].steps()
    assert len(steps) >= least
    assert_lines_hold(steps, inputs_for(spec.program))


def test_one_step_of_backpropagation_takes_five_lines():
    assert str(tc.parse(STEP)["g"].steps()).splitlines() == [
        "gᵢ = Σₖ ∂qₖ/∂pᵢ · eₖ              # definition",
        "   = Σₖₗ ∂hₗ/∂pᵢ · ∂qₖ/∂hₗ · eₖ   # chain rule through h",
        "   = Σₖₗ δₗᵢ f′(pₗ) Wₖₗ eₖ        # local derivatives",
        "   = f′(pᵢ) Σₖ Wₖᵢ eₖ             # each δ removes a sum",
        " g = diag(f′(p)) Wᵀ e             # matrix form",
    ]


def test_each_node_gets_its_signal():
    steps = tc.parse(NODES + "d2[n,k] = diff(L, y2[n,k])")["dy"].steps()
    signals = [(line.rule, line.left.name) for line in steps if line.rule.startswith("the signal")]
    assert signals == [
        ("the signal at y3", "y_bar3"),
        ("the signal at y2", "d2"),
        ("the signal at y1", "y_bar1"),
        ("the signal at y", "dy"),
    ]


def test_a_direct_derivative_is_marked():
    text = str(tc.parse("h[i] = tanh(x[i])\nL = h[i] x[i]\nR[i] = diff(L, x[i])")["R"].steps())
    assert "∂⁺L/∂xᵢ" in text
    assert "∂⁺ holds every other name fixed" in text


def test_a_deep_network_shows_its_ends():
    layers = "\n".join(f"h{k + 1}[i] = tanh(W{k}[i,j] * h{k}[j])" for k in range(40))
    spec = tc.parse(f"{layers}\nL = h40[i] * v[i]\nR[i] = diff(L, h0[i])")
    steps = spec["R"].steps()
    assert len(steps) < 50
    assert "the 33 signals from h34 to h2 are alike" in steps.notes


def test_steps_display_with_their_rules():
    shown = tc.parse(STEP)["JW"].steps()._repr_latex_()
    assert shown.startswith("$$")
    assert r"\delta_{ki} h_{j} && \text{local derivative}" in shown
    assert "rank 3" in shown


def test_an_input_has_no_derivation():
    with pytest.raises(tc.TensorCalcError, match="W is an input"):
        tc.parse(STEP)["W"].steps()

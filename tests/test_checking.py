"""Verdicts, counterexamples, diagnoses and reports."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tensorcalc as tc
from tensorcalc.checking import run

EXAMPLES = Path(__file__).parents[1] / "examples"
RNN = "function f\nq[k] = W[k,l] * f(p[l]) + b[k]\ng[i] = diff(q[k], p[i]) * e[k]"
SOFTMAX = "y[k] = softmax[k](z[k])\nL = -t[k] * log(y[k])\ndz[k] = diff(L, z[k])"
BATCH = "shape y[N,K]\nL = -mean[n](t[n,k] * log(y[n,k]))\nd[n,k] = diff(L, y[n,k])"
QUADRATIC = "Q = x[i] A[i,j] x[j] + b[i] x[i]\ng[k] = diff(Q, x[k])"
PAIRS = "r[a,b] = sqrt(sum[d]((X[a,d] - X[b,d])**2))\nE = sum[a,b: a<b](r[a,b])\nF[a,d] = diff(E, X[a,d])"
SCAN = "h[-1] = 0\nh[t] = tanh(w * h[t-1] + x[t])\nL = h[last]\ne[t] = diff(L, x[t])\ndw = diff(L, w)"


def claim(spec, text, **constraints):
    return run(tc.parse(f"{spec}\nclaim {text}").program, constraints, names=[]).claims[0]


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        (RNN, "g[i] == f'(p[i]) * W[k,i] * e[k]"),
        (SOFTMAX, "dz[k] == y[k] * sum[j](t[j]) - t[k]"),
        (QUADRATIC, "g[k] == b[k] + (A[j,k] + A[k,j]) x[j]"),
        (SCAN, "dw == e[t] * h[t-1]"),
        ("s[i] = 1 / (1 + exp(-x[i]))", "diff(s[i], x[j]) == delta[i,j] * s[i] * (1 - s[i])"),
        ("y = tanh(x)", "diff(y, x) == 1 / cosh(x)**2"),
        ("y = sin(x) * cos(x)", "diff(y, x) == cos(2 x)"),
        ("L = sum[n](softplus(X[n,d] w[d]))", "diff(L, w[d]) == X[n,d] * (1 + tanh(X[n,c] w[c] / 2)) / 2"),
        ("function f(u) = u * sigmoid(u)\ny = f(x)", "diff(y, x) == f(x) + sigmoid(x) * (1 - f(x))"),
        ("y[i] = x[i] + b - mean[j](x[j] + b)\nL = sum[i](tanh(y[i]))", "diff(L, b) == 0"),
    ],
)
def test_proved(spec, text):
    assert claim(spec, text).verdict == "proved"


def test_a_true_claim_without_a_proof_holds():
    result = claim("y = relu(x) + relu(-x)", "y == abs(x)")
    assert (result.verdict, result.examples, result.counterexample) == ("holds", 40, None)


@pytest.mark.parametrize(
    ("spec", "text", "words"),
    [
        (RNN, "g[i] == f'(p[i]) * W[i,k] * e[k]", ["a missing transpose of W", "only if W is symmetric"]),
        (RNN, "g[i] == e[i] * W[i,k] * f'(p[k])", ["swapped indices i and k", "only at size 1"]),
        (RNN, "g[i] == f(p[i]) * W[k,i] * e[k]", ["f for f'"]),
        (RNN, "g[i] == -f'(p[i]) * W[k,i] * e[k]", ["a wrong sign"]),
        (RNN, "g[i] == -f'(p[i]) * W[i,k] * e[k]", ["a missing transpose of W, and a wrong sign"]),
        (RNN, "g[i] == W[k,i] * e[k]", ["a missing factor of f'(p[i])"]),
        (RNN, "g[i] == f'(p[k]) * W[k,i] * e[k]", ["a wrong index"]),
        ("shape W[2,3]\n" + RNN, "g[i] == f'(p[i]) * W[i,k] * e[k]", ["a missing transpose of W"]),
        (SOFTMAX, "dz[k] == y[k] - t[k]", ["only if t sums to 1 over k"]),
        (SOFTMAX, "dz[k] == y[k] * t[k] - t[k]", ["a missing sum over k"]),
        (SOFTMAX, "diff(y[k], z[i]) == y[k] - y[k] * y[i]", ["a missing factor of delta[k,i]"]),
        (BATCH, "d[n,k] == -t[n,k] / y[n,k]", ["a missing factor of 1 / N", "only at size 1"]),
        (BATCH, "diff(L, y[n,k]) == -t[n,k] / y[n,k]", ["a missing factor of 1 / N"]),
        (BATCH, "d[n,k] == -sum[m](t[m,k]) / (N * y[n,k])", ["an extra sum over m"]),
        (QUADRATIC, "g[k] == 2 A[k,j] x[j] + b[k]", ["a missing symmetrisation", "only if A is symmetric"]),
        (QUADRATIC, "g[k] == (A[k,j] + A[j,k]) x[j]", ["a missing term b[k]"]),
        (QUADRATIC, "g[k] == (A[k,j] + A[j,k]) x[j] + b[k] + x[k]", ["an extra term x[k]"]),
        (QUADRATIC, "g[k] == (A[k,j] + A[j,k]) x[j] / 3 + b[k]", ["an extra division by 3"]),
        (PAIRS, "F[a,d] == sum[b]((X[a,d] - X[b,d]) / r[a,b])", ["a missing condition"]),
        (SCAN, "dw == e[t] * h[t]", ["a wrong offset"]),
        ("L = sum[i](abs(x[i]))", "diff(L, x[i]) == x[i] / x[i]", ["only if x is positive"]),
    ],
)
def test_diagnosis(spec, text, words):
    result = claim(spec, text)
    assert result.verdict == "refuted"
    assert result.formula
    assert "diff(" not in result.formula.partition("=")[2]
    assert "right_side" not in result.formula
    for phrase in words:
        assert phrase in "\n".join(result.diagnosis)
    for found in result.diagnosis:
        if "; write\nclaim " in found:
            assert claim(spec, found.partition("; write\nclaim ")[2]).holds


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ("L = sum[i](minimum(relu(x[i]), 6))", "diff(L, x[i]) == step(x[i])"),
        ("L = sum[i](minimum(x[i], 100)**2)", "diff(L, x[i]) == 2 x[i]"),
        ("L = sum[i](abs(x[i]) + log(y[i]))", "diff(L, x[i]) == x[i] / x[i]"),
        ("L = sum[t: t>12](y[t]**2)", "diff(L, y[t]) == 0 y[t]"),
        ("function f, g\nL = f(x) + g(x)", "diff(L, x) == 2 f'(x)"),
        ("L = sum[n](E[t[n]])", "diff(L, E[v]) == max[n](delta[v,t[n]])"),
        ("y[i] = w[k] * x[i+k]\nL = e[i] * y[i]", "diff(L, w[k]) == e[i] * x[i]"),
        ("shape x[2], y[3]\nL = sum[i](x[i]) + sum[j](y[j])", "diff(L, x[i]) == y[i] / y[i]"),
        ("L = x * stop_gradient(x)", "diff(L, x) == 2 x"),
        ("L = sum[i](x[i]**2)", "diff(L, x[i]) == 2 x[i] + 0 x[i-1]"),
        ("L = sum[i](x[i]**2)", "diff(L, x[i]) == 2 x[i] + sum[j: j!=i](1 / (x[j] - x[j]))"),
        ("L = log(maximum(sigmoid(x), 1e-7))", "diff(L, x) == 1 - sigmoid(x)"),
        ("L = maximum(x, y + 40)", "diff(L, x) == 0"),
        ("L = maximum(x, -1000)", "diff(L, x) == 1"),
        ("L = sum[i: i<100](x[i])", "L == sum[i](x[i])"),
        ("y[t] = x[t] + pad(x[t-12])", "y[t] == x[t]"),
    ],
)
def test_errors_that_hide_in_a_corner_are_found(spec, text):
    result = claim(spec, text)
    assert result.verdict == "refuted"
    assert result.counterexample.inputs


@pytest.mark.parametrize("scale", ["1e-8", "1", "1e8"])
def test_one_part_in_ten_thousand_at_any_scale(scale):
    x = float(scale) * np.array([1, 2.3, 3.1])
    for spec, text, constraints in [
        (f"L = {scale} * sum[i](x[i]**3 + sin(x[i]))", f"{scale} * (3 x[i]**2 + C cos(x[i]))", {}),
        (f"L = sum[i](tanh({scale} x[i]))", f"{scale} * (1 - C tanh({scale} x[i])**2)", {}),
        (f"L = {scale} + sum[i](exp(x[i]))", "C exp(x[i])", {}),
        ("L = sum[i](x[i]**3 * log(x[i]))", "3 x[i]**2 * log(x[i]) + C x[i]**2", {"x": x}),
    ]:
        assert claim(spec, "diff(L, x[i]) == " + text.replace("C", "1"), **constraints).holds
        assert claim(spec, "diff(L, x[i]) == " + text.replace("C", "1.0001"), **constraints).verdict == "refuted"


def test_a_bound_beyond_the_sizes_tried_is_noted():
    assert "no size above" in claim("L = sum[i: i<5000](x[i])", "L == sum[i](x[i])").notes[0]


@pytest.mark.parametrize(
    ("spec", "text", "constraints"),
    [
        ("y = 0.1 + 0.2 - 0.3", "y == 0", {}),
        ("y = 1e8 + x - 1e8", "y == x", {}),
        ("y[i] = exp(x[i]) / (1 + exp(x[i]))**2", "y[i] == sigmoid(x[i]) * sigmoid(-x[i])", {"x": [1, 400]}),
    ],
)
def test_the_limits_of_float64_are_no_refutation(spec, text, constraints):
    assert claim(spec, text, **constraints).holds


def test_rounding_in_a_saturated_function_is_no_refutation():
    assert claim("y[i] = tanh(x[i])", "diff(y[i], x[j]) == delta[i,j] / cosh(x[i])**2", x=[0.3, 9, 15, 20]).holds


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Loss = x[i]*x[i]\ng[i] = diff(loss, x[i])\nh[i,j] = diff(loss, x[i], x[j])", "Did you mean Loss?"),
        ("L = x[i]*x[i]\nclaim diff(L, X[i]) == 0", "Did you mean x?"),
        ("y = e^(-x)\nclaim diff(y, x) == -y", "exp(-x)"),
        (r"$V = \frac12 k(x-a)^2$ $\frac{dV}{dx} = k(x-a)$", r"k \cdot (…)"),
        ("L = sum[i]((x[i] - x[i-1])**2)\ng[i] = diff(L, x[i])", "pad(x[i-1])"),
        ("L = q[i]*q[i]\nclaim diff(L, q[i]) == q[i+1]", "has size 3\nNothing wraps around"),
        ("J[i,j] = diff(x[i], x[j])\ny = e^2\nclaim diff(y, e) == e", None),
        (r"$V = k(x)^2$ $\frac{dV}{dx} = k'(x)$", None),
    ],
)
def test_notes_on_likely_typos(text, words):
    for result in (tc.parse_latex if "$" in text else tc.parse)(text).check().results:
        assert words in "\n".join(result.notes) if words else not result.notes


def test_a_counterexample_prints_only_the_inputs_that_matter():
    example = claim(RNN, "g[i] == W[k,i] * e[k]").counterexample
    assert "b" in example.inputs
    assert [line.split()[0] for line in str(example).splitlines()[1:]] == ["W", "p", "e", "f(u)"]


def test_a_matrix_function_of_a_start():
    steps = "P[-1,i,j] = P0[i,j]\nP[t,i,j] = inv(P[t-1,:,:])[i,j] + Q[t,i,j]"
    assert tc.parse(f"{steps}\nL = sum[t](logdet(P[t,:,:]))\ng[i,j] = diff(L, P0[i,j])").check().ok


def test_the_textbook_error():
    spec = tc.load(EXAMPLES / "textbook_error.tc")
    report = spec.check()
    [result] = report.claims
    example = result.counterexample
    assert not report.ok
    assert report.derivatives["g"].holds
    assert result.formula == str(spec["g"])
    assert "W is square" in result.notes[0]
    numbers = [value for value in example.inputs.values() if isinstance(value, np.ndarray)]
    assert max(max(value.shape) for value in numbers) == 2
    assert all((value % 1 == 0).all() for value in numbers)
    assert spec["g"](**example.inputs)[example.entry] == pytest.approx(example.left)
    assert example.left != example.right


@pytest.mark.parametrize(
    "text",
    [
        "y = log(-1 - x**2)\nd = diff(y, x)",
        "y = sqrt(-exp(x))\nclaim y == y",
        "y[i,j] = x[i]\nd[i,j] = diff(y[i,j], s)",
        "y = sum[i](pad(x[i+12]))\nclaim y == 0",
        "y[i] = x[i]\nclaim y[i] == x[i] + sum[j: j!=i](log(-1 - x[j]**2))",
        "y = exp(-1000 - x**2)\nclaim y == -y",
    ],
)
def test_no_valid_input_is_undecided(text):
    report = tc.parse(text).check()
    assert [result.verdict for result in report.results] == ["undecided"]
    assert not report.ok


@pytest.mark.parametrize(
    "t",
    [
        tc.strategies.simplex,
        tc.strategies.one_hot,
        [0.25, 0.75],
        tc.strategies.simplex(4),
        lambda shape: arrays(float, shape, elements=st.floats(0.1, 1)).map(lambda t: t / t.sum()),
    ],
)
def test_a_constraint_makes_a_special_case_hold(t):
    assert claim(SOFTMAX, "dz[k] == y[k] - t[k]", t=t).verdict == "holds"


def test_constraints_on_elements_sizes_and_functions():
    assert claim("y[i] = abs(x[i])", "y[i] == x[i]", x=st.floats(0.1, 5)).holds
    assert claim(BATCH, "d[n,k] == -t[n,k] / y[n,k]", N=1).holds
    assert claim("function f\ny = f(x)", "diff(y, x) == 1 - y**2", f="tanh").holds
    assert claim("function f\ny = f(x)", "diff(y, x) == y", f=[np.exp, np.exp]).holds


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"w": 1.0}, "Did you mean W"),
        ({"W": np.ones(3)}, "W has shape"),
        ({"W": np.ones((2, 3)), "p": np.ones(5)}, "must agree"),
        ({"W": "text"}, "W holds text"),
        ({"f": "tnah(u)"}, "tnah"),
        ({"examples": 0}, "examples must be"),
        ({"seed": "x"}, "seed must be"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(tc.TensorCalcError, match=words):
        tc.parse(RNN).check(**options)


@pytest.mark.parametrize(
    ("text", "constraints", "words"),
    [
        ("L = sum[n](z[n,label[n]])", {"z": np.ones((2, 3)), "label": [0, 3]}, "label .* from 0 to 2"),
        ("symmetric S\nL = logdet(S)", {"S": [[1, 2], [3, 4]]}, "declared symmetric"),
        (BATCH, {"N": -1}, "N is a size"),
    ],
)
def test_values_that_the_spec_forbids_are_refused(text, constraints, words):
    with pytest.raises(tc.TensorCalcError, match=words):
        tc.parse(text).check(**constraints)


def test_an_input_of_one_claim_does_not_disturb_another():
    assert tc.parse("claim x[i] == x[i] + 0 u[i]\nclaim x[i] == x[i] + 0 v[i]").check(u=[1, 2]).ok


def test_a_wrong_callable_is_blamed():
    result = tc.parse("function f\nd = diff(f(x), x)").check(f=[np.sin, np.sin]).derivatives["d"]
    assert (result.verdict, "callable given for f" in result.notes[0]) == ("refuted", True)


def test_a_corrected_claim_has_only_the_specs_names():
    result = claim(SCAN + "\nM = h[t] * h[t]", "diff(M, x[t]) == 2 h[t] * (1 - h[t]**2)")
    assert result.diagnosis == ["it holds only at size 1"]


def test_examples_and_names():
    program = tc.parse(f"{SCAN}\nclaim dw == e[t] * h[t-1]").program
    report = run(program, {}, names=["dw", "L"], examples=7)
    assert [(result.label, result.examples) for result in report.results] == [
        ("dw", 7),
        ("claim dw == e[t] * h[t-1]", 7),
    ]


def test_reports_as_json_and_html():
    report = tc.parse(f"{PAIRS}\nclaim F[a,d] == sum[b: b<=a]((X[a,d] - X[b,d]) / r[a,b])").check()
    data = json.loads(report.to_json())
    assert data["ok"] is False
    assert data["derivatives"][0]["verdict"] == "holds"
    assert data["claims"][0]["counterexample"]["right"] == "nan"
    assert "b&lt;=a" in report._repr_html_()
    assert "b<=a" not in report._repr_html_()


def test_a_check_repeats_exactly_and_leaves_no_files(tmp_path):
    script = (
        "import sys, tensorcalc as tc; from hypothesis import strategies as st; spec = tc.load(sys.argv[1]);"
        "print(spec.check()); spec.check(b=st.floats(0, 1))"
    )
    command = [sys.executable, "-c", script, str(EXAMPLES / "textbook_error.tc")]
    outputs = {
        subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}, text=True)
        for seed in "12"
    }
    assert len(outputs) == 1
    assert not list(tmp_path.iterdir())

"""What users build their own tests from: the strategy, assert_matches and the pytest plugin."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import tensorcalc as tc

ROOT = Path(__file__).parents[1]
REGRESSION = tc.parse("""
    shape X[N,D]
    r[n,k] = X[n,d] * W[d,k] - Y[n,k]
    L = sum[n,k](r[n,k]**2) / (2 N)
    dW[d,k] = diff(L, W[d,k])
    dX[n,d] = diff(L, X[n,d])
""")
FUSSY = tc.parse("""
    function f
    symmetric S
    L = logdet(S) + x[i] inv(S)[i,j] x[j] + sum[n](log(p[n,label[n]]) + f(sqrt(1 - c**2)))
    dp[n,k] = diff(L, p[n,k])
    dc = diff(L, c) * e
""")
QUIET = settings(max_examples=60, deadline=None, database=None, derandomize=True)


@QUIET
@given(tc.strategies.inputs(FUSSY))
def test_drawn_inputs_are_in_the_domain(inputs):
    assert np.array_equal(inputs["S"], inputs["S"].T)
    assert np.linalg.cond(inputs["S"]) < 1e4
    assert all(np.isfinite(FUSSY[name](**inputs)).all() for name in FUSSY)


def test_drawn_sizes_differ_and_reach_one():
    inputs = tc.strategies.inputs(REGRESSION)
    assert find(inputs, lambda drawn: len({*drawn["X"].shape, *drawn["W"].shape}) == 3, settings=QUIET)
    smallest = find(inputs, lambda drawn: True, settings=QUIET)
    assert all(array.tolist() == [[1]] for array in smallest.values())


@QUIET
@given(tc.strategies.inputs(REGRESSION, Y=tc.strategies.simplex, N=4))
def test_drawn_inputs_can_be_constrained(inputs):
    assert inputs["Y"].sum(axis=1) == pytest.approx([1, 1, 1, 1])


def test_an_empty_domain_is_refused():
    with pytest.raises(tc.TensorCalcError, match="no inputs could be drawn"):
        tc.strategies.inputs(tc.parse("y = log(-1 - x**2)"))


@pytest.mark.parametrize(
    "function",
    [
        lambda X, W, Y: X.T @ (X @ W - Y) / len(X),
        lambda X, r, N: X.T @ r / N,
        lambda X, r, /, unused=None: (X.T @ r / len(X)).astype(np.float32),
        lambda **given: given["X"].T @ (given["X"] @ given["W"] - given["Y"]) / len(given["X"]),
        lambda X, r: np.divide(X, len(X), out=X).T @ r,
    ],
)
def test_a_right_function_matches(function):
    assert tc.testing.assert_matches(REGRESSION, "dW", function).examples == 40


@pytest.mark.parametrize(
    ("name", "function", "words"),
    [
        ("dW", lambda X, r, N: r.T @ X / N, "the result is transposed"),
        ("dW", lambda X, r, N: -X.T @ r / N, "a wrong sign"),
        ("dW", lambda X, r: X.T @ r, "a missing factor of 1 / N"),
        ("dW", lambda X, r, N: X.T @ r / N * 1.0001, "a missing factor of 0.9999"),
        ("dW", lambda X, r, N: X[:, :, None] * r[:, None, :] / N, "a missing sum over axis 0"),
        ("dW", lambda X, r, N: (X.T @ r / N)[..., None], "a spare axis of length 1"),
        ("dX", lambda W, r, N: r @ W / N, "a missing transpose of W"),
        ("dW", lambda X: None, "NoneType"),
    ],
)
def test_a_wrong_function_is_diagnosed(name, function, words):
    with pytest.raises(AssertionError, match=words) as failure:
        tc.testing.assert_matches(REGRESSION, name, function)
    assert "counterexample" in str(failure.value)
    assert str(REGRESSION[name]) in str(failure.value)


def test_a_random_function_does_not_match():
    rng = np.random.default_rng(0)
    with pytest.raises(AssertionError, match="different results for the same inputs"):
        tc.testing.assert_matches(REGRESSION, "dW", lambda X, r, N: X.T @ (r * rng.uniform(0, 2, r.shape)) / N)


@pytest.mark.parametrize(("dtype", "wrong"), [(np.float32, 1.001), (np.float16, 1.05)])
def test_the_tolerance_follows_the_precision_of_the_result(dtype, wrong):
    def slope(x, factor=1):
        return (factor * (1 - np.tanh(np.float32(4 * x)) ** 2)).astype(dtype)

    spec = tc.parse("g[i] = diff(sum[j](tanh(4 x[j])) / 4, x[i])")
    tc.testing.assert_matches(spec, "g", slope, x=tc.strategies.between(-1.2, 1.2))
    with pytest.raises(AssertionError, match="refuted"):
        tc.testing.assert_matches(spec, "g", lambda x: slope(x, wrong))


def test_a_function_gets_unknown_functions_and_whole_lookups():
    spec = tc.parse("function f\nL = sum[n](f(x[at[n]]))\ng[i] = diff(L, x[i])")
    tc.testing.assert_matches(spec, "g", lambda f, x, at: np.bincount(at, f[1](x[at]), len(x)))
    with pytest.raises(AssertionError, match="refuted"):
        tc.testing.assert_matches(spec, "g", lambda f, x, at: np.isin(range(len(x)), at) * f[1](x))


def test_a_parameter_that_the_spec_lacks_is_refused():
    with pytest.raises(tc.TensorCalcError, match="Did you mean X"):
        tc.testing.assert_matches(REGRESSION, "dW", lambda x: x)


@pytest.mark.parametrize("rtol", [-1, np.inf, "1e-3"])
def test_a_bad_tolerance_is_refused(rtol):
    with pytest.raises(tc.TensorCalcError, match="rtol"):
        tc.testing.assert_matches(REGRESSION, "dW", lambda dW: dW, rtol=rtol)


def test_the_plugin_makes_a_test_of_each_derivative_and_claim(tmp_path):
    (tmp_path / "test_square.tc").write_text("d = diff(x**2, x)\nclaim d == 2 x\nclaim d == -2 x\n")
    (tmp_path / "test_typo.tc").write_text("y[i] = tnah(x[i])\n")
    (tmp_path / "model.tc").write_text("not collected")
    command = [sys.executable, "-m", "pytest", "-v", "--continue-on-collection-errors", "-p", "pytest_tensorcalc"]
    alone = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(command, cwd=tmp_path, env=alone, capture_output=True, text=True).stdout
    for phrase in ["::d PASSED", "::claim-1 PASSED", "::claim-2 FAILED", "a wrong sign", "tanh", "2 passed, 1 error"]:
        assert phrase in output
    assert "Traceback" not in output


def test_the_plugin_imports_nothing_heavy():
    script = "import sys, pytest_tensorcalc; assert not {'numpy', 'tensorcalc'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_mutated_claims_are_refuted_and_mostly_diagnosed():
    made, refuted, diagnosed, _ = runpy.run_path(str(ROOT / "benchmarks" / "diagnosis.py"))["measure"](10, seed=1)
    assert refuted == made
    assert diagnosed.total() >= 8


@settings(QUIET, max_examples=2)
@given(st.integers(2, 3))
def test_a_check_can_refute_inside_a_property_test(factor):
    [result] = tc.parse(f"claim diff(x**2, x) == {factor + 1} x").check().claims
    assert result.counterexample.inputs == {"x": 1}

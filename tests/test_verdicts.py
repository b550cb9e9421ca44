"""A verdict hides no region of the inputs, and refutes nothing that is right."""

import random

import numpy as np
import pytest
from hypothesis import strategies as st

import tensorcalc as tc
from tensorcalc.checking import run
from tensorcalc.checking.inputs.sampler import Sampler
from tensorcalc.checking.proof import proves

IGNORING = "L = sum[n: y[n]!=-100](logsumexp[k](z[n,k]) - z[n,y[n]])"
RESIDUAL = "(softmax[k](z[n,k]) - delta[k,y[n]])"
SAFE_LOGISTIC = "L = relu(z) - z * t + log1p(exp(-abs(z)))\ng = diff(L, z)"


def claim(spec, text, **constraints):
    return run(tc.parse(f"{spec}\nclaim {text}").program, constraints, names=[]).claims[0]


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        (IGNORING, f"diff(L, z[n,k]) == {RESIDUAL}"),
        (IGNORING.replace("-100", "255"), f"diff(L, z[n,k]) == {RESIDUAL}"),
        (f"{IGNORING}\nr[n,k] = {RESIDUAL}", "diff(L, z[n,k]) == r[n,k]"),
        (f"{IGNORING}\nM = sum[n](logsumexp[k](z[n,k]) - z[n,y[n]])", "diff(L, z[n,k]) == diff(M, z[n,k])"),
        ("L = sum[n: y[n]>=0](x[n]**2)", "diff(L, x[n]) == 2 x[n]"),
        ("L = sum[n: y[n]>=0](w[y[n]])", "L == sum[n](w[y[n]])"),
        ("L = sum[n](pad(w[y[n]]))", "L == sum[n](w[y[n]])"),
        ("L = sum[n: y[n]!=0](x[n])", "L == sum[n: y[n]>0](x[n])"),
        ("L = sum[n: age[n]<65](x[n])", "L == sum[n: age[n]<=65](x[n])"),
        ("L = sum[n: 2*y[n]+1<2001](x[n])", "L == sum[n](x[n])"),
        ("L = sum[i,j: t[i]-t[j]<500](x[i] x[j])", "L == sum[i,j](x[i] x[j])"),
    ],
)
def test_a_claim_that_overlooks_some_labels_is_refuted(spec, text):
    assert claim(spec, text).verdict == "refuted"


def test_an_overlooked_label_is_named():
    result = claim(IGNORING, f"diff(L, z[n,k]) == {RESIDUAL}")
    assert result.counterexample.inputs["y"].tolist() == [-100]
    assert "it overlooks negative values of y, such as -100" in result.diagnosis


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ("L = sum[i](abs(x[i])**p)", "diff(L, x[i]) == p * x[i]**(p - 1)"),
        ("y = log(a * b)", "y == log(a) + log(b)"),
        ("y = log(x**2)", "y == 2 log(x)"),
        ("y[i] = x[i]", "y[i] == sqrt(x[i])**2"),
        ("y[i] = x[i]", "y[i] == exp(log(x[i] + 20)) - 20"),
        ("y = x", "y == sin(asin(x))"),
        ("y = sqrt(a / b)", "y == sqrt(a) / sqrt(b)"),
        ("y[i] = step(x[i])", "y[i] == x[i] / relu(x[i])"),
        ("function f\ny = f(x)", "y == exp(log(f(x)))"),
        ("symmetric S\ny = logdet(S)", "y == 2 sum[i](log(chol(S)[i,i]))"),
        ("y = logdet(A)", "y == log(det(A))"),
    ],
)
def test_a_claim_that_leaves_out_a_region_is_refuted(spec, text):
    result = claim(spec, text)
    assert result.verdict == "refuted"
    assert "the right side is undefined in a region where the left side is defined" in "\n".join(result.diagnosis)
    assert np.isfinite(result.counterexample.left)


@pytest.mark.parametrize(
    ("spec", "text", "constraints"),
    [
        (IGNORING, f"diff(L, z[n,k]) == sum[m: m==n, y[m]!=-100]({RESIDUAL.replace('[n', '[m')})", {}),
        ("L = sum[n](z[n,y[n]])", "diff(L, z[n,k]) == delta[k,y[n]]", {}),
        ("y = log(a * b)", "y == log(a) + log(b)", {"a": tc.strategies.positive}),
        ("y = log(a) + log(b)", "y == log(a * b)", {}),
        ("L = sum[i](x[i] * log(x[i]))", "diff(L, x[i]) == log(x[i]) + 1", {}),
        ("L = log(x)", "diff(L, x) == exp(-log(x))", {}),
        ("L = log(x)\ng = 1 / x", "g == diff(L, x)", {}),
        ("L = sum[i](abs(x[i])**p)", "diff(L, x[i]) == p * abs(x[i])**(p - 1) * sign(x[i])", {}),
        ("y = -softplus(x)", "y == log(1 - sigmoid(x))", {}),
        ("y = 1 / cosh(x)", "y == sqrt(1 - tanh(x)**2)", {}),
        ("y = 1 / (1 + (k / x)**p) + log(k) + log(x)", "y == x**p / (x**p + k**p) + log(k * x)", {}),
        ("shape s[2]\ns[k] = sum[n: y[n]==k](x[n])", "s[k] == mean[n: y[n]==k](x[n]) * sum[n: y[n]==k](x[n]**0)", {}),
    ],
)
def test_a_true_claim_still_holds(spec, text, constraints):
    assert (result := claim(spec, text, **constraints)).holds, result


@pytest.mark.parametrize(
    ("text", "where"),
    [("diff(det(A), A[i,j]) == det(A) * inv(A)[j,i]", "A is singular"), ("diff(abs(x), x) == x / abs(x)", "x is 0")],
)
def test_exceptional_points_get_a_note(text, where):
    result = claim("", text)
    assert result.holds
    assert result.notes[-1].endswith(f"as where {where}")


@pytest.mark.parametrize(
    ("text", "is_true"),
    [("exp(log((x + 9)**2) / 2) == x + 9", False), ("log(x**2 - 1) == log(x - 1) + log(x + 1)", True)],
)
def test_the_prover_keeps_the_sign_of_a_factor_under_a_logarithm(text, is_true):
    assert proves(*tc.parse("y = " + text.replace(" ==", "\nclaim y ==")).program.claim(0)) == is_true


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("relu(x[i])", lambda x: np.clip(x, 0, 6)),
        ("relu(x[i])", lambda x: np.clip(x, 0, 1000)),
        ("exp(x[i])", lambda x: np.exp(np.minimum(x, 20))),
        ("log(x[i])", lambda x: np.log(np.clip(x, 1e-3, 50))),
        ("softplus(x[i])", lambda x: np.logaddexp(0, np.clip(x, -30, 30))),
        ("diff(sum[j](x[j]**2), x[i])", lambda x: np.clip(2 * x, -100, 100)),
    ],
)
def test_a_function_that_clips_does_not_match(formula, function):
    with pytest.raises(AssertionError, match="refuted"):
        tc.testing.assert_matches(tc.parse(f"y[i] = {formula}"), "y", function)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("softmax[i](x[i])", lambda x: np.exp(x) / np.exp(x).sum()),
        ("softmax[i](x[i])", lambda x: np.exp(np.float32(x)) / np.exp(np.float32(x)).sum()),
        ("softplus(x[i])", lambda x: np.log(1 + np.exp(x))),
        ("-softplus(x[i])", lambda x: np.log(1 - 1 / (1 + np.exp(-x)))),
        ("1 / cosh(x[i])**2", lambda x: 1 - np.tanh(x) ** 2),
        ("x[i] - mean[j](x[j])", lambda x: np.float32(x) - np.float32(x).mean()),
        ("x[i] / sqrt(x[j] x[j])", lambda x: x / (np.linalg.norm(x) + 1e-12)),
        ("x[i]**2", lambda x: np.float16(x) ** 2),
    ],
)
def test_a_plain_function_matches_although_it_is_poor_far_out(formula, function, seed):
    tc.testing.assert_matches(tc.parse(f"y[i] = {formula}"), "y", function, seed=seed)


@pytest.mark.parametrize(
    ("text", "inputs", "right", "wrong"),
    [
        (SAFE_LOGISTIC, {"z": 0.0, "t": 0.0}, 0.5, 0),
        ("g = diff(abs(x)**2, x, x)", {"x": 0.0}, 2, 0),
        ("g = diff(relu(x - 0.3) - relu(0.3 - x), x)", {"x": 0.3}, 1, 0),
        ("g = diff(relu(x), x)", {"x": 0.0}, 0, 0.5),
        ("g = diff(abs(x - 0.3), x)", {"x": 0.3}, 0, 1),
        ("g = diff(relu(x) - 2 relu(-x), x)", {"x": 0.0}, 0, 3),
        ("g = diff(abs(x) * abs(y), x, y)", {"x": 0.0, "y": 0.0}, 0, 5),
        ("g = diff(x + step(x), x)", {"x": 0.0}, 1, 0),
        ("function f(u) = relu(u)\ng = diff(y * f'(x), y)", {"x": 0.0, "y": 1.0}, 0, 0.5),
        ("g[i] = diff(sqrt(x[j] x[j]) * (1 + x[0]), x[i])", {"x": [0.0, 0, 0]}, [0, 0, 0], [1, 0, 0]),
        ("g[i] = diff(max[j](x[j]), x[i])", {"x": [0.3, 0.3, 0]}, [0.5, 0.5, 0], [1, 0, 0]),
        (
            "z[n] = X[n,d] w[d]\nL = sum[n](relu(z[n]) + log1p(exp(-abs(z[n])))) + abs(w[0])\ng[d] = diff(L, w[d])",
            {"X": [[1, 2, 3], [1, -4, 5]], "w": [0, 0, 0]},
            [1, -1, 4],
            [1, 0, 4],
        ),
    ],
)
def test_on_a_kink_only_the_right_slope_holds(text, inputs, right, wrong, monkeypatch):
    for value, verdict in [(right, "holds"), (wrong, "refuted")]:
        monkeypatch.setattr(Sampler, "derive", lambda self, point, value=value: {"g": np.array(value, float)})
        assert tc.parse(text).check(**inputs).derivatives["g"].verdict == verdict


def test_a_wrong_claim_on_a_kink_is_not_taken_for_rounding():
    assert claim("y = relu(x - 0.3)", "diff(y, x) == 0", x=0.3).holds
    assert claim("y = relu(x - 0.3)", "diff(y, x) == 1", x=0.3).verdict == "refuted"


def test_a_logit_of_minus_infinity_is_checked_as_a_limit(monkeypatch):
    spec = tc.parse("p[k] = softmax[k](z[k])\nH = -sum[k](p[k] * log(p[k]))\ng[k] = diff(H, z[k])")
    slope = np.e / (1 + np.e) ** 2
    for factor, holds in [(1, True), (1.01, False)]:
        monkeypatch.setattr(Sampler, "derive", lambda self, point, c=factor: {"g": c * np.array([slope, -slope, 0])})
        assert spec.check(z=[0, 1, -np.inf]).ok == holds


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ("", "diff(L, w) == diff(L, y) * diff(y, w)"),
        ("g[i] = diff(L, w[i])", "g[i] == 0"),
        ("y = 2 x", "diff(L, y) == 1"),
    ],
)
def test_a_claim_about_an_undefined_name_is_undecided(spec, text):
    result = claim(spec, text)
    assert result.verdict == "undecided"
    assert "define L in terms of" in result.notes[0]


def test_a_name_can_be_differentiated_by_itself():
    assert claim("", "diff(x[i], x[j]) == delta[i,j]").verdict == "proved"


def test_a_padded_matrix_is_diagnosed():
    result = claim("y[t,i] = W[i,k] * pad(x[t+1,k]) + b[t,i] * x[t,i]", "y[t,i] == W[i,k] * pad(x[t+1,k])")
    assert "a missing term" in result.diagnosis[0]


def test_a_check_never_seeds_the_global_generators(monkeypatch):
    def forbidden(*_):
        raise AssertionError("a global generator was set")

    for generator, setters in [(np.random, ["seed", "set_state"]), (random, ["seed", "setstate"])]:
        for setter in setters:
            monkeypatch.setattr(generator, setter, forbidden)
    before = random.getstate(), np.random.get_state()[2]
    numbers = st.floats(1, 2).filter(lambda x: x != 1.5)
    assert claim("y[i] = x[i]**2", "y[i] == x[i] * b", b=numbers).verdict == "refuted"
    assert (random.getstate(), np.random.get_state()[2]) == before

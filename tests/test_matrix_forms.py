"""Matrix forms: what they say, and that they hold when evaluated as matrices."""

import random

import pytest
from matrices import assert_equations_hold, inputs_for, values_of

import tensorcalc as tc
from tensorcalc.formula import formula
from tensorcalc.render.matrix import matrix_form
from tensorcalc.syntax import Program
from tensorcalc.syntax.tree import Define
from tensorcalc.text import read

STEP = """
function f
h[l] = f(p[l])
q[k] = W[k,l] * h[l] + b[k]
g[i] = diff(q[k], p[i]) * e[k]
J[k,i] = diff(q[k], p[i])
Jt[i,k] = diff(q[k], p[i])
JW[k,i,j] = diff(q[k], W[i,j])
dW[i,j] = diff(q[k], W[i,j]) * e[k]
"""
THROUGH_TIME = """
function f
h[-1,i] = h0[i]
p[t,i] = W[i,j] * h[t-1,j] + x[t,i]
h[t,i] = f(p[t,i])
E = sum[t,i]((h[t,i] - y[t,i])**2) / 2
dW[i,j] = diff(E, W[i,j])
"""


def checked(text, name, **options):
    """The matrix form, once it has been evaluated against the spec's own numbers."""
    program = Program(read(text))
    form = matrix_form(program, name, **options)
    statements = formula(program, name, explicit=True)
    helpers = [s for s in statements if not (isinstance(s, Define) and s.target.name == name)]
    values = values_of(program.extended(helpers), inputs_for(program))
    assert_equations_hold([(line.left, line.right) for line in form.lines], values)
    return form


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("R[i] = A[i,j] x[j] + b[i]", "A x + b"),
        ("R[i,j] = A[k,i] B[k,l] C[j,l]", "Aᵀ B Cᵀ"),
        ("R[i,j] = x[i] y[j]", "x yᵀ"),
        ("R[i,j] = x[i] A[i,j] y[j]", "diag(x) A diag(y)"),
        ("R[i,j] = X[n,i] w[n] X[n,j]", "Xᵀ diag(w) X"),
        ("R[i,j] = A[i,j] B[j,i] / C[i,j]", "A ⊙ Bᵀ ⊘ C"),
        ("R[i,j] = A[i,j] B[i,k] C[k,j]", "A ⊙ (B C)"),
        ("R[i,j] = A[i,j] + b[j] + c", "A + 𝟙 bᵀ + c 𝟙 𝟙ᵀ"),
        ("R[i,j] = c * delta[i,j] - x[i] x[j]", "c I − x xᵀ"),
        ("R[i,j] = I * delta[i,j] + A[i,j]", "I 𝕀 + A"),
        ("R[i,j] = y[i] * (delta[i,j] - y[j])", "diag(y) − y yᵀ"),
        ("R[i,j] = delta[i,j] / x[i]", "diag(x)⁻¹"),
        ("R[i,j] = tanh(A[j,i] - B[j,i])", "tanh(A − B)ᵀ"),
        ("R[i,j] = inv(A)[k,i] a[k] b[l] inv(A)[j,l]", "A⁻ᵀ a bᵀ A⁻ᵀ"),
        ("symmetric S\nR[i] = inv(S)[j,i] x[j]", "S⁻¹ x"),
        ("R[i,j] = A[i,k] A[k,l] A[l,j]", "A³"),
        ("R[i] = A[i,i]", "diag(A)"),
        ("R[i] = X[i,j] A[j,k] X[i,k]", "diag(X A Xᵀ)"),
        ("R[i] = sum[j](A[i,j])", "A 𝟙"),
        ("R[i] = x[i]**2 / y[i]", "x^⊙2 ⊘ y"),
        ("R[i] = x[j] y[j] z[i]", "(xᵀ y) z"),
        ("R[i] = levi_civita[i,j,k] a[j] b[k]", "−[b]ₓ a"),
        ("R = x[i] A[i,j] y[j]", "xᵀ A y"),
        ("R = A[i,j] B[i,j]", "tr(Aᵀ B)"),
        ("R = A[i,j] B[j,k] C[k,i]", "tr(A B C)"),
        ("R = sum[i](x[i]**2)", "xᵀ x"),
        ("R = sum[n]((X[n,d] w[d] - y[n])**2)", "‖X w − y‖²"),
        ("R = logdet(A) - A[i,i] / det(A)", "log|det A| − tr(A)/det(A)"),
        ("R[n,k] = softmax[k](Z[n,k]) - delta[k,c[n]]", "rowsoftmax(Z) − onehot(c)"),
        ("R[i] = sum[j: j<=i](A[i,j] x[j])", "tril(A) x"),
        ("R[i,j] = X[n,i,k] Y[n,k,j]", "Σₙ Xₙ Yₙ"),
        ("R[n,i,j] = w[n] * inv(C[n,:,:])[j,i]", "wₙ Cₙ⁻ᵀ"),
        ("R[d] = sum[n](E[token[n],d])", "Σₙ E[tokenₙ]"),
        ("R[i] = theta_hat[i] - alpha * x1[i]", "θ̂ − α x1"),
    ],
)
def test_forms(statement, expected):
    assert str(checked(statement, "R")) == expected


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("g", {}, "diag(f′(p)) Wᵀ e"),
        ("g", {"style": "hadamard"}, "f′(p) ⊙ Wᵀ e"),
        ("J", {}, "W diag(f′(p))"),
        ("J", {"layout": "numerator"}, "W diag(f′(p))"),
        ("J", {"layout": "denominator"}, "diag(f′(p)) Wᵀ"),
        ("Jt", {"layout": "numerator"}, "W diag(f′(p))"),
        ("dW", {}, "e hᵀ"),
    ],
)
def test_one_step_of_backpropagation(name, options, expected):
    assert str(checked(STEP, name, **options)) == expected


def test_a_jacobian_says_its_layout():
    spec = tc.parse(STEP)
    assert [spec[name].matrix().layout for name in ("J", "Jt", "g")] == ["numerator", "denominator", None]
    other = spec["J"].matrix(layout="denominator")
    assert other.equations().splitlines() == [
        "Jᵀ = diag(f′(p)) Wᵀ",
        "(denominator layout: a row for each entry of p, a column for each entry of q)",
    ]
    assert r"\operatorname{diag}" in other._repr_latex_()
    assert "denominator layout" in other._repr_latex_()


def test_a_gradient_in_numerator_layout_is_a_row():
    text = "L = x[i] A[i,j] y[j]\ng[j] = diff(L, y[j])"
    assert checked(text, "g").layout == "denominator"
    assert checked(text, "g", layout="numerator").equations().splitlines()[0] == "gᵀ = xᵀ A"


def test_time_stays_a_subscript():
    text = THROUGH_TIME + "e[t,i] = diff(E, p[t,i])"
    assert str(checked(text, "e")).splitlines() == ["eₗₐₛₜ₊₁ = 0", "eₜ = diag(f′(pₜ)) (hₜ − yₜ + Wᵀ eₜ₊₁)"]
    assert str(checked(text, "dW")) == "Σₜ eₜ hₜ₋₁ᵀ"


def test_a_name_with_an_underscore_has_its_subscripts_in_brackets():
    form = tc.parse("h_2[-1] = 0\nh_2[t] = a * h_2[t-1] + x[t]")["h_2"].matrix()
    assert str(form) == "h_2[−1] = 0\nh_2[t] = a h_2[t−1] + xₜ"


def test_helpers_come_first():
    *helpers, last = str(checked(THROUGH_TIME, "dW")).splitlines()
    assert len(helpers) == 2
    assert last.startswith("dW = Σₜ ")


@pytest.mark.parametrize(
    ("text", "name", "options", "why"),
    [
        (STEP, "JW", {}, "rank 3"),
        ("R[i,j,k] = a[i] b[j] c[k]", "R", {}, "rank 3"),
        ("R[i] = w[k] x[i+k]", "R", {}, r"x\[i\+k\] depends on positions"),
        (STEP, "g", {"layout": "numerator"}, "no layout"),
        (STEP, "J", {"layout": "rows"}, "'numerator' or 'denominator'"),
        (STEP, "g", {"style": "plain"}, "'diag' or 'hadamard'"),
    ],
)
def test_refusals_say_why(text, name, options, why):
    with pytest.raises(tc.TensorCalcError, match=why):
        tc.parse(text)[name].matrix(**options)


def random_expression(rng, indices, depth):
    i, j = (rng.choice(indices) for _ in "ij") if indices else "00"
    k, op = f"k{depth}", rng.choice(["<", "<=", ">", "!="])

    def part(free=indices):
        return random_expression(rng, free, depth - 1)

    if not depth:
        return rng.choice([f"x[{i}]", f"A[{i},{j}]", f"B[{j},{i}]", f"inv(A)[{i},{j}]", f"A[0,{i}]", f"T[{i},0,{j}]"])
    inner = [*indices[-1:], k]
    return rng.choice(
        [
            lambda: f"({part()} * {part()})",
            lambda: f"({part()} - {part()})",
            lambda: f"({part()} / exp(tanh({part()})))",
            lambda: f"({part()})**2",
            lambda: f"sum[{k}](A[{i},{k}] * {part(inner)})",
            lambda: f"sum[{k}](B[{k},{j}] * {part(inner)} * {part(inner)})",
            lambda: f"sum[{k}: {k}{op}{i}](x[{k}] * {part(inner)})",
            lambda: f"sum[{k}](x[{k}] * (delta[{i},{k}] + {part(inner)}))",
            lambda: f"(logsumexp[{k}](x[{k}] * {part([*indices, k])}))",
        ]
    )()


def test_random_expressions_hold_as_matrices():
    found = 0
    for seed in range(150):
        rng = random.Random(seed)
        indices = ["i", "j"][: seed % 3]
        target, shape = (f"R[{','.join(subs)}]" if indices else "R" for subs in (indices, "N" * len(indices)))
        text = f"shape x[N], A[N,N], B[N,N], T[N,N,N], {shape}\n{target} = {random_expression(rng, indices, 3)}"
        try:
            checked(text, "R", style=rng.choice(["diag", "hadamard"]))
            found += 1
        except tc.TensorCalcError as refusal:
            assert "no matrix form" in str(refusal)
    assert found > 135

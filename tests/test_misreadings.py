"""Text that has a wrong reading close at hand is read rightly, or refused with a fix that works."""

import numpy as np
import pytest

import tensorcalc as tc


def verdicts(text):
    return [claim.holds for claim in tc.parse_latex(text).check().claims]


def refusal(text):
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.parse_latex(text)
    return caught.value


@pytest.mark.parametrize(
    "remark",
    [
        r"\quad \text{product rule}",
        r"&& \text{linearity}",
        r"& \text{(linearity)}",
        r"&& \text{definition of } p",
        r"\qquad \text{where } u = 5x",
        r", \quad u = 5x",
        r"&& \text{since $u = 5x$}",
        r"\hspace{2em} \text{power rule}",
        r"\quad (7)",
        r"&& \mathrm{linearity}",
        r"\quad \textit{expand}",
    ],
)
@pytest.mark.parametrize("rest, expected", [(r"&= 4x^2", [True, False]), (r"&= 3x^2", [True, True]), ("&+ 1", [False])])
def test_a_row_goes_on_with_the_equation_and_not_its_remark(remark, rest, expected):
    text = rf"$p = x^3$ \begin{{align}} \frac{{dp}}{{dx}} &= x^2 + 2x^2 {remark} \\ {rest} \end{{align}}"
    assert verdicts(text) == expected


def test_so_does_a_formula_that_starts_with_an_equals_sign():
    assert verdicts(r"$$p = x^2$$ $$\frac{dp}{dx} = x + x \quad \text{with } u = 3x$$ $$= 3x$$") == [True, False]


def test_a_row_of_words_between_two_steps_is_refused():
    assert "row of words" in refusal(r"\begin{align} p &= x + x \\ & \text{add them} \\ &= 3x \end{align}").cause


def test_two_derivations_side_by_side_are_refused():
    error = refusal(r"\begin{align} a &= x + x & b &= x x \\ &= 2x & &= x^2 \end{align}")
    assert "side by side" in error.cause


@pytest.mark.parametrize("gap", [r"\hspace{2cm}", r"\hspace*{.1\textwidth}", r"\hfill", r"\;\;\;", r"\ \ ", "~~~"])
def test_a_wide_space_ends_an_equation(gap):
    assert str(tc.parse_latex(rf"$$p = x^2 {gap} q = x^3$$")) == "p = x**2\nq = x**3"


@pytest.mark.parametrize("space", [r"\hspace{1pt}", r"\hspace{-1em}", r"\,", r"\;", r"\;\;\;\!\!"])
def test_a_thin_space_does_not(space):
    assert verdicts(rf"$$p = 2 {space} x = x + x$$") == [True]


@pytest.mark.parametrize(
    "text",
    [
        r"$E = (Ax - b)^T (Ax - b)$",
        r"$E = x^t A x$",
        r"$G = u (v + w)^T$",
        r"$E = \frac{1}{T} (Ax - b)^T (Ax - b)$",
        r"$E = x^T A x / T$",
        r"$E = \left[a + b\right]^{T} c$",
    ],
)
def test_a_transpose_is_no_power(text):
    assert "every index" in refusal(text).fix


@pytest.mark.parametrize("text", [r"$v = (1 + r)^{(T)}$", r"$v = (1 + r)^T \cdot T / T$", r"$v = T (1 + r)^T / T$"])
def test_a_power_of_t_can_be_written(text):
    assert tc.parse_latex(text)["v"](r=1.0, T=3.0) == pytest.approx(8)


@pytest.mark.parametrize(
    "text",
    [
        r"$y = f_2(f_1(x))$, $\frac{dy}{dx} = \frac{df_2}{df_1} \frac{df_1}{dx}$",
        r"$y = h(3x + 1)$, $\frac{dy}{dx} = 3 \frac{dh}{dx}$",
        r"$y = h(3x)$, $\frac{dy}{dx} = 3 \frac{d}{dx} h$",
        r"$y = h(g(3x))$, $\frac{dy}{dx} = \frac{dy}{dh}$",
        r"$y = g(x) + g$",
        r"$E = w^2$, $\frac{\partial E(w)}{\partial w} = 3w^2$",
    ],
)
def test_a_call_is_no_product(text):
    assert r"\cdot" in refusal(text).fix


def test_a_factor_before_a_sum_is_a_product():
    assert verdicts(r"$y = \lambda (a + b)$, $\frac{\partial y}{\partial \lambda} = a + b$") == [True]


@pytest.mark.parametrize("term", [r"\sin \omega t", r"\ln\cosh\beta J", r"\ln 2\cosh(h)", r"\exp a_i b_i"])
def test_a_function_before_two_factors_is_refused(term):
    assert "without brackets" in refusal(f"$y = {term}$").cause


@pytest.mark.parametrize("term", [r"\sin a \, b", r"\sin a \cos b", r"\sin a \cdot b", r"\log a b"])
def test_a_function_takes_one_factor_where_that_is_plain(term):
    assert "(a) * " in str(tc.parse_latex(f"$y = {term}$"))


SQUARE = r" $$S = (P + tQ)^2$$ $$\frac{dS}{dt} = 2 (P + tQ) Q$$"


@pytest.mark.parametrize(
    "prose",
    [
        r"Let $P$ and $Q$ be $n \times n$ matrices.",
        r"Take two square matrices $P, Q$.",
        r"Here $Q$ is a real, symmetric \emph{matrix}",
        "Let P and Q be matrices.",
        r"Let $t$ be a number and $Q$ a matrix.",
        r"$P$ is symmetric and invertible.",
        r"For $P \in M_n(\mathbb{R})$,",
        r"The matrix~$S(t)$ is",
        r"With $P, Q \in \mathbb{R}^{n \times n}$,",
        r"\newcommand{\R}{\mathbb R} $$c = 1, \quad Q \in \R^d$$",
        "With $Q ∈ ℝ^{3×3}$,",
    ],
)
def test_what_the_text_calls_a_matrix_is_no_number(prose):
    assert "calls" in refusal(prose + SQUARE).fix


@pytest.mark.parametrize(
    "prose",
    [
        r"Let $P$ be the trace of a matrix.",
        r"Here $Q$ is the matrix norm.",
        r"Given a matrix $Z$, $t$ is the step.",
        r"The $P \times Q$ matrix is not needed.",
        r"With $P, Q \in \mathbb{R}$ and $t \in \mathbb{R}^1$,",
        r"$$c = Q, \quad v \in \mathbb{R}^n$$",
        "% shape P\nThe matrix $P$ is 1 by 1.",
    ],
)
def test_other_prose_leaves_numbers_alone(prose):
    assert verdicts(prose + SQUARE) == [True]


def test_a_matrix_of_the_prose_may_have_subscripts_or_a_determinant():
    text = r"Let $A$ be a matrix. $$d = \det A$$ $$\frac{\partial d}{\partial A_{ij}} = d A^{-1}_{ji}$$"
    assert verdicts(text) == [True]


def test_the_log_of_a_determinant_takes_no_absolute_value_unless_it_is_written():
    spec = tc.parse_latex(r"$a = \log \det M$, $b = \log \lvert \det M \rvert$")
    M = np.diag([2.0, -1.0])
    with np.errstate(invalid="ignore"):
        assert np.isnan(spec["a"](M=M))
    assert spec["b"](M=M) == pytest.approx(np.log(2))


@pytest.mark.parametrize("number", ["1j", "2.5j", "1e-3J", "1i", "2j**2"])
def test_an_imaginary_number_is_refused(number):
    with pytest.raises(tc.TensorCalcError, match="complex number"):
        tc.parse(f"z[n] = x[n] * {number}")


def test_a_multiple_of_j_is_read_where_it_can_be_nothing_else():
    spec = tc.parse("y[j] = x[2j] + sum[k: k<2j](x[k]); z = 2 j + 2i + 3*J")
    assert spec["z"](j=1.0, i=10.0, J=100.0) == 322


def test_the_advice_on_choosing_by_a_value_gives_no_nan():
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.parse("y = where(x, log(x), 0)")
    spec = tc.parse(f"y = {caught.value.fix.splitlines()[-1]}; g = diff(y, x); h = diff(y, x, x)")
    for x, expected in [(-2.0, [0, 0, 0]), (0.0, [0, 0, 0]), (1e-20, [np.log(1e-20), 1e20, -1e40])]:
        np.testing.assert_allclose([spec[name](x=x) for name in "ygh"], expected)


def test_the_advice_on_a_missing_function_says_that_an_input_has_no_derivative():
    with pytest.raises(tc.TensorCalcError, match="no derivative flows"):
        tc.parse("y = svd(A)")

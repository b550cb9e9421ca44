"""How text is read: tables of readings, of spellings that agree, and of refusals."""

import pickle
import re

import numpy as np
import pytest
import sympy
from scipy import special

import tensorcalc as tc
from tensorcalc.syntax import Program, unparse
from tensorcalc.syntax.advice import FORMULAS
from tensorcalc.syntax.summation import implicit
from tensorcalc.text import einsum, read


def reading(text):
    return unparse(Program(read(text)).statements)


SUMS = [
    ("y[i] = W[i,j]*x[j] + b[i]", "y[i] = sum[j](W[i,j] * x[j]) + b[i]"),
    ("y[i] = tanh(W[i,j]*x[j] + V[i,j]*u[j])", "y[i] = tanh(sum[j](W[i,j] * x[j]) + sum[j](V[i,j] * u[j]))"),
    ("c[i] = a[i] b[i]", "c[i] = a[i] * b[i]"),
    ("L = -t[k]*log(y[k])", "L = -sum[k](t[k] * log(y[k]))"),
    ("L = sum[n]((X[n,d]*w[d] - y[n])**2)", "L = sum[n]((sum[d](X[n,d] * w[d]) - y[n])**2)"),
    ("K = p[i]*log(p[i]/q[i])", "K = sum[i](p[i] * log(p[i] / q[i]))"),
    ("a = 1/(x[i]*x[i])", "a = 1 / sum[i](x[i] * x[i])"),
    ("s = log(A[i,i])", "s = log(sum[i](A[i,i]))"),
    ("s = sum[i](log(A[i,i]))", "s = sum[i](log(A[i,i]))"),
    ("s = A[i,i] * x[i]", "s = sum[i](A[i,i] * x[i])"),
    ("s = A[i,i] / x[i]", "s = sum[i](A[i,i] / x[i])"),
    ("s = x[i] * v[i] / w[i]", "s = sum[i](x[i] * v[i] / w[i])"),
    ("s = (x[i] * v[i]) / w[i]", "s = sum[i]((x[i] * v[i]) / w[i])"),
    ("s = v[i] * x[i]**2", "s = sum[i](v[i] * x[i]**2)"),
    ("s = (x[i] * v[i])**2", "s = (sum[i](x[i] * v[i]))**2"),
    ("s = v[i] * (x[i] + a)", "s = sum[i](v[i] * (x[i] + a))"),
    ("y[k] = exp(z[k]) / sum[k](exp(z[k]))", "y[k] = exp(z[k]) / sum[k](exp(z[k]))"),
    ("s = t[k] * softmax[k](a[k] * b[k])", "s = sum[k](t[k] * softmax[k](a[k] * b[k]))"),
    ("s = q[a] * sum[b: b<a](q[b])", "s = sum[a](q[a] * sum[b: b<a](q[b]))"),
    ("c = diff(v[i], x[i])", "c = sum[i](diff(v[i], x[i]))"),
    ("c = diff(u, x[i], x[i])", "c = sum[i](diff(u, x[i], x[i]))"),
    ("g[k] = diff(x[i] * x[i], x[k])", "g[k] = diff(sum[i](x[i] * x[i]), x[k])"),
    ("g[i] = diff(sum[i](x[i]**2), x[i])", "g[i] = diff(sum[i](x[i]**2), x[i])"),
    ("t = inv(A)[i,i]", "t = sum[i](inv(A)[i,i])"),
    ("t = pad(A[i,i])", "t = sum[i](pad(A[i,i]))"),
    ("L = w[n] * z[n,label[n]]", "L = sum[n](w[n] * z[n,label[n]])"),
    ("claim d[i] == A[i,j] * x[j] * x[i]", "claim d[i] == sum[j](A[i,j] * x[j] * x[i])"),
    ("claim diff(x[i] * x[i], x[k]) == 2 x[k]", "claim diff(sum[i](x[i] * x[i]), x[k]) == 2 * x[k]"),
]


@pytest.mark.parametrize(("text", "explicit"), SUMS)
def test_the_summation_rule(text, explicit):
    assert reading(text) == explicit
    [statement] = Program(read(text)).statements
    assert reading(unparse(implicit(statement))) == explicit


def test_only_the_sums_that_the_rule_gives_back_are_dropped():
    [statement] = read("L = sum[n]((sum[d](X[n,d] * w[d]) - y[n])**2)")
    assert unparse(implicit(statement)) == "L = sum[n]((X[n,d] * w[d] - y[n])**2)"


@pytest.mark.parametrize(
    "text",
    [
        "y = a - (b - c) + (d + e) - (-f)",
        "y = -a * (-b) / (c * d) / e",
        "y = 1/2 * m * v**2 - 1/(a + b) * c / d + 1 / e",
        "y = -a**2 + (-a)**2 + a**b**c + (a**b)**c + a**(-1/2)",
        "y = 0.1 + 2.5e-7 + 1e30 + 1000000",
        "y[i] = x[2*i+k-1] * w[last-k] * E[token[i+1]]",
        "y[t] = softmax[t: t>0, t!=label[0]](where[t<=last-1](pad(x[t-1])))",
        "y[k] = logdet(C[k,:,:]) * inv(A)[k,0] * (mean[i](x[i]))**2",
        "function f, g\nfunction h(u) = u * f''(u)\nshape X[N,3,_]\nsymmetric X\ninteger n",
    ],
)
def test_printing_gives_back_the_text(text):
    assert unparse(read(text)) == text


CLEAN = "function f\ny[é] = -2 * f'(x[é])**2 + W[é,j] * x[j]"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n") + "\r\n",
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        f"\x1b[1;32m{CLEAN}\x1b[0m",
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace(" ", "\u2009\u200b"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("é", "𝑒\u0301"),
        CLEAN.replace("-", "−").replace("**2", "²").replace("*", "×"),
        CLEAN.replace("**", "^").replace("*", "·").replace("-", "–"),
        CLEAN.replace("'", "′"),
        CLEAN.replace("'", "’"),
        CLEAN.replace("x", "𝑥").replace("=", "＝"),
        CLEAN.replace(" * ", " "),
        CLEAN.replace("[é,j]", "[é][j]"),
        CLEAN.replace("\n", "; ") + ";",
        CLEAN.replace(" + ", "  # first\n\n   + "),
        CLEAN.replace(" + ", " +\n"),
        CLEAN.replace("(x", "(\nx").replace(" * x", " * \\\n x"),
        "\n# a comment with ( and ²\n   " + CLEAN.replace("=", ":=") + "\n\n",
    ],
)
def test_text_as_people_bring_it(text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_that_is_not_utf_8_is_called_so(tmp_path, encoding):
    (path := tmp_path / "model.tc").write_text("y = 2 * x", encoding=encoding)
    with pytest.raises(tc.TensorCalcError, match="is not UTF-8"):
        tc.load(path)


@pytest.mark.parametrize(
    ("habit", "ours"),
    [
        ("y = np.exp(x) * torch.nn.functional.relu(x) * math.pi", "y = exp(x) * relu(x) * pi"),
        ("y = ln(x) + arctan(x) + scipy.special.expit(x)", "y = log(x) + atan(x) + sigmoid(x)"),
        ("y = 2x + 1_000 + .5", "y = 2 * x + 1000 + 0.5"),
        ("y = sum[i: 0 < i ≤ 2](x[i])", "y = sum[i: 0<i, i<=2](x[i])"),
        ("y[i] = a[i] (b + c)", "y[i] = a[i] * (b + c)"),
        ("y[i,j] = δ[i,j] x[i]", "y[i,j] = delta[i,j] * x[i]"),
        ("y[i] = x[i].^2 .* exp.(z[i]) ./ 2 .- 1", "y[i] = x[i]**2 * exp(z[i]) / 2 - 1"),
        ("a = x + 1,\nb = a ⨯ ∆t.  # the end", "a = x + 1\nb = a * Δt"),
        ("g = diﬀ(y, x)", "g = diff(y, x)"),
    ],
)
def test_habits_with_one_reading(habit, ours):
    assert reading(habit) == reading(ours)


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("y = pi * delta[i,j] * A[i,j]", ("A",)),
        ("y = pi[k] * delta[k] * mean[k] * lambda * step * E", ("pi", "delta", "mean", "lambda", "step", "E")),
        ("shape delta[_,_], pi\ny = pi * delta[i,i]", ("delta", "pi")),
        ("shape x[n]\ny = x[n] * x[n]\nz = y / n", ("x",)),
        ("y = μ * 速度 * मान", ("μ", "速度", "मान")),
        ("function f(u) = a * u\ny = f(x)", ("a", "x")),
    ],
)
def test_which_names_are_inputs(text, inputs):
    assert Program(read(text)).inputs == inputs


REFUSALS = [
    # The summation rule
    ("y[i] = W[i,j] * x[k]", "j", "y[i] = sum[j,k](W[i,j] * x[k])"),
    ("y[k] = exp(z[k]) / exp(z[j])", "j", "y[k] = exp(z[k]) / sum[j](exp(z[j]))"),
    ("L = x[i]**2", "i", "L = sum[i](x[i]**2)"),
    ("c = a[i]/b[i]", "i", "c = sum[i](a[i] / b[i])"),
    ("r = sqrt(x[i]**2)", "i", "r = sqrt(sum[i](x[i]**2))"),
    ("y[i] = W[i,j]*x[j] + c[j]", "j", "not paired"),
    ("y = z[n,label[n]]", "n", "sum[n]"),
    ("y = A[i,i+1]", "i", "sum[i]"),
    ("y = softmax[k](a[k] * b[k])", "k", "not paired"),
    ("y = where[a<b](A[a,b] * B[a,b])", "a", "sum[a,b](where"),
    ("L = -log(p[y])", "y", "integer y"),
    ("c = x[i]*y[i] / sqrt(x[i]*x[i])", "i", "sqrt(x[j] * x[j])"),
    ("c = A[i,i] * B[i,i]", "i", "two readings"),
    ("g[i] = diff(x[i]*x[i], x[i])", "i", "Rename"),
    ("y[i] = sum[k](x[i])", "k", "not used"),
    ("y = sum[k,k](x[k])", "k", "twice"),
    ("L = sum[t](x[t] * t)", "t", "both an index and a tensor"),
    # Two readings
    ("L = mean[i](x[i] - v)**2", "mean[i](x[i] - v)**2", "mean[i]((x[i] - v)**2)"),
    ("y = x / a b", "a b", "/ (a * b)"),
    ("y = 1 000", "1 000", "1000"),
    ("y = a (b + c)", "a (b + c)", "function a"),
    ("y[i] = log x[i]", "log x[i]", "log(x[i])"),
    ("y = sin^2(x)", "sin^2(x)", "sin(x)**2"),
    ("y = e^2x", "e^2x", "**(2 * x)"),
    ("y = sum[i] x[i]", "sum[i] x[i]", "sum[i](x[i])"),
    ("y[i,j] = A[i,j]^T", "A[i,j]^T", "swap the indices"),
    ("y[i,j] = A'[i,j]", "'", "y[i,j] = A[j,i]"),
    ("y[i,j] = A.T[i,j]", ".", "y[i,j] = A[j,i]"),
    # Habits from elsewhere
    ("y = A @ x + b", "@", "y[i] = A[i,j] * x[j] + b[i]"),
    ("y[i] = W_ij * x[j]", "j", "y[i] = W[i,j] * x[j]"),
    ("y = A' * x", "'", "swap the indices"),
    ("y = (a; b)", ";", "bracket is open"),
    ("y = x[i] * x[i] (3)", "(3)", "number of the equation"),
    ("y = np.inf", ".", "modules"),
    ("y = np.einsum('ij,j->i', W, x)", "'", "tc.einsum"),
    ("L = Σ_i x[i]", "Σ_i", "L = sum[i](x[i])"),
    ("y = sum(x[i] * z[j])", "sum(x[i] * z[j])", "names the index"),
    ("y = 0,5 * x", ",", "y = 0.5 * x"),
    ("y = exp(0,5 * x)", "exp(0,5 * x)", "y = exp(0.5 * x)"),
    ("y = 1,000 * x", ",", "y = 1000 * x"),
    ("y[i] = x(i)", "x(i)", "x[i]"),
    ("y[i] = max(0, x[i])", "max(0, x[i])", "maximum"),
    ("y = np.sum(x)", "sum(x)", "sum[i](x[i])"),
    ("y = tnah(x)", "tnah(x)", "tanh"),
    ("y = tahn(x)", "tahn(x)", "Did you mean tanh?"),
    ("y = np.log2(x)", "log2(x)", "function log2(u) ="),
    ("y = erfinv(x)", "erfinv(x)", "not built in"),
    ("y[i,j] = expm(A)[i,j]", "expm(A)[i,j]", "has no expm"),
    ("y[j] = 2 * cumsum(x)[j]", "cumsum(x)[j]", "y[j] = 2 * (x[j] + sum[i: i<j](x[i]))"),
    ("y[i] = u[(i+1)%N]", "%", "integer input"),
    ("y[i] = clip(x[i], 0, 1)", "clip(x[i], 0, 1)", "y[i] = minimum(maximum(x[i], 0), 1)"),
    ("y[i] = solve(A, b)[i]", "solve(A, b)[i]", "inv(A)[i,j] * b[j]"),
    ("L = sum_i x[i]**2 * w[i] + c", "sum_i", "L = sum[i](x[i]**2 * w[i]) + c"),
    ("L = max_ij(A[i,j])", "max_ij(A[i,j])", "L = max[i,j](A[i,j])"),
    ("y = softmax(z, axis=1)", "=", "y[i,j] = softmax[j](z[i,j])"),
    ("y[n,k] = F.softmax(z, dim=-1)", "=", "y[n,k] = softmax[k](z[n,k])"),
    ("y[k] = np.sum(z, axis=0)", "=", "y[k] = sum[i](z[i,k])"),
    ("y = smu[i](x[i])", "smu", "sum"),
    ("R = [[c, -s], [s, c]]", "[", "delta[i,0] * a"),
    ("y[i] = x[1:]", ":", "no slices"),
    ("y[i,j] = A^-1[i,j]", "[", "inv(A)[i,j]"),
    ("y = logdet(A + B)", "logdet(A + B)", "M[i,j] = A[i,j] + B[i,j]"),
    ("y = |x|", "|", "abs(x)"),
    ("y == x", "==", "claim y == x"),
    ("y = x[-2]", "-2", "last-1"),
    ("y[i] = x[i/2]", "i/2", "whole"),
    # Statements
    ("y = tanh(x", "(", "never closed"),
    ("y = x)", ")", "closes nothing"),
    ("y = x *", "*", "ends after"),
    ("shape = 3", "shape", "keyword"),
    ("y = last", "last", "position"),
    ("D[i,i] = x[i]", "i", "D[i,j] = delta[i,j] * x[i]"),
    ("y = a\ny = b", "y", "first on line 1"),
    ("y = W[i,i]\nz = W[0]", "W[0]", "2 subscripts on line 1"),
    ("function f\ny = f", "f", "function"),
    ("function f(u) = g(u)\nfunction g(u) = f(u)", "function f(u) = g(u)", "cycle"),
    ("shape x[3], y[4]\nz = x[i] * y[i]", "i", "3 and 4"),
    ("shape x[N]\nN = 3", "N", "size"),
    ("symmetric Q\ny = Q[0]", "Q", "two axes"),
    ("k[i] = a[i]\ny[i] = x[k[i]]", "k[i]", "only an input"),
    ("y = x[n[0]]\ng[i] = diff(y, n[i])", "n[i]", "cannot vary"),
    ("claim 2*y == x", "2*y", "one tensor"),
    ("y = inv(A)", "inv(A)", "inv(A)[i,j]"),
    ("y = 1/0", "1/0", "zero"),
    # Recurrences
    ("a[i] = b[i]\nb[i] = 2 * a[i]", "a[i]", "each other"),
    ("h[t,i] = W[i,j] * h[t-1,j]", "h[t-1,j]", "h[-1,j] = 0"),
    ("h[-1] = 0\nh[t] = h[t-2] + x[t]", "h[t-2]", "h[-2] = 0"),
    ("e[t] = e[t+1] + x[t]", "e[t+1]", "e[last+1] = 0"),
    ("h[1] = 0\nh[t] = h[t-1] + x[t]", "h[1]", "h[0] ="),
    ("h[0] = 0\nh[0] = 1\nh[t] = h[t-1] + x[t]", "h[0]", "twice"),
    ("h[-1] = 0", "h[-1]", "no general statement"),
    ("h[0] = 1\nh[t+1] = a * h[t] + x[t]", "t+1", "h[t] = a * h[t-1] + x[t-1]"),
    ("h[-1] = 0\nh[t] = h[t-1] + pad(h[t+1])", "h[t+1]", "both ways"),
    ("h[-1] = h[last]\nh[t] = h[t-1] + x[t]", "h[last]", "depends on h itself"),
    ("h[-1] = 0\nh[t] = x[t] + softmax[t](h[t-1])", "h[t-1]", "itself"),
    ("h[-1] = 0\nh[t] = diff(h[t-1], a) + x[t]", "h[t-1]", "diff"),
]


@pytest.mark.parametrize(("text", "marked", "said"), REFUSALS)
def test_refusals_point_at_the_mistake_and_offer_a_fix(text, marked, said):
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.parse(text)
    error = caught.value
    assert error.span.written == marked
    assert error.fix
    assert said in f"{error.cause}\n{error.fix}"


@pytest.mark.parametrize(
    ("habit", "ours"),
    [
        (">>> y = np.e**x", "y = exp(x)"),
        ("In [1]: y = self.w[i] * x[i]", "y = w[i] * x[i]"),
        ("import numpy as np", "# import numpy as np"),
        ("y = np.sum(x[i]**2)", "y = sum[i](x[i]**2)"),
        ("y = sum(x[i] for i in range(n))", "y = sum[i](x[i])"),
        ("y[i] = W[i,j] @ x[j]", "y[i] = W[i,j] * x[j]"),
        ("y = sum[i: i>0 and i~=2](x[i])", "y = sum[i: i>0, i!=2](x[i])"),
        ("y(i) = W(i,j) * x(j) + x(end)  % the output", "y[i] = W[i,j] * x[j] + x[last]  # the output"),
        ("@tullio y[i] := W'[i,j] * x[j]", "y[i] := W[j,i] * x[j]"),
        ("y <- sum[i in 1:n](x[i])", "y = sum[i](x[i])"),
        ("y = Sum[Exp[Sin[x[[i]]]], {i, 1, n}]", "y = sum[i](exp(sin(x[i])))"),
        ("y_i = W_{ij} x_j^{2}", "y[i] = W[i,j] x[j]^(2)"),
        ("y[i] = Wᵢⱼ * x[j] + b₁", "y[i] = W[i,j] * x[j] + b1"),
        ("y[i] = A[ij] * x²[j]", "y[i] = A[i,j] * x[j]**2"),
        ("y = ½ * [a + √b] * |c|     (2.1)", "y = (1/2) * (a + sqrt(b)) * abs(c)"),
        ("g[i] = ∂L/∂x[i]", "g[i] = diff(L, x[i])"),
        ("“y = ∑[i; i>0](x[i])”", "y = sum[i: i>0](x[i])"),
    ],
)
def test_a_habit_from_elsewhere_gets_its_line_as_we_write_it(habit, ours):
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.parse(f"first = 1\n{habit}\nother = 2")
    assert caught.value.span.line == 2
    assert caught.value.fix == f"Write the line as\n    {ours}"


POSITIVE = ("log2", "log10", "rsqrt", "logit")
RECIPROCALS = {"sec": np.cos, "csc": np.sin, "cot": np.tan, "sech": np.cosh, "csch": np.sinh, "coth": np.tanh}
OTHER_FUNCTIONS = {
    **{name: lambda x, f=f: 1 / f(x) for name, f in RECIPROCALS.items()},
    "rsqrt": lambda x: x**-0.5,
    "softsign": lambda x: x / (1 + abs(x)),
    "elu": lambda x: np.where(x > 0, x, np.exp(x) - 1),
    "leaky_relu": lambda x: np.where(x > 0, x, x / 100),
    "relu6": lambda x: np.clip(x, 0, 6),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_the_function_line_that_is_offered_gives_the_function(name):
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.parse(f"y = {name}(x)")
    x = np.array([0.3, 0.8] if name in POSITIVE else [-0.6, 0.3])
    reference = OTHER_FUNCTIONS.get(name) or getattr(np, name, None)
    spec = tc.parse(f"{caught.value.fix.splitlines()[-1]}\ny[i] = {name}(x[i])")
    np.testing.assert_allclose(spec["y"](x=x), (reference or getattr(special, name))(x))


def test_a_binding_that_is_not_built_in_gets_its_formula():
    with pytest.raises(tc.TensorCalcError, match=r"f='1 / cosh\(u\)'"):
        tc.parse("function f\ny = f(x)")["y"](x=1.0, f="sech")


def test_a_message_has_the_line_and_a_caret_under_wide_letters():
    with pytest.raises(tc.TensorCalcError) as caught:
        read("a = 1\n\t速度 = x $ 2", "model.tc")
    lines = str(caught.value).splitlines()
    assert lines[:3] == ["model.tc, line 2: $ has no meaning in a spec", "    速度 = x $ 2", " " * 13 + "^"]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_message_shortens_long_lines_and_disarms_control_characters():
    with pytest.raises(tc.TensorCalcError) as caught:
        read("y = " + "a + " * 500 + "\x1b[2J")
    assert "\x1b" not in str(caught.value)
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize(
    ("subscripts", "names", "text"),
    [
        ("ij,j->i", "Wx", "result[i] = sum[j](W[i,j] * x[j])"),
        ("kj, ji", "AB", "result[i,k] = sum[j](A[k,j] * B[j,i])"),
        ("ii->i", "A", "result[i] = A[i,i]"),
        ("ab,->", "ac", "result = sum[a_,b](a[a_,b] * c)"),
    ],
)
def test_einsum(subscripts, names, text):
    assert unparse(Program(einsum(subscripts, *names)).statements) == text


@pytest.mark.parametrize("args", [("i,j", "a"), ("i->j", "a"), ("i->ii", "a"), ("...i", "a"), ("i", "a b"), ("i", [1])])
def test_einsum_refusals(args):
    with pytest.raises(tc.TensorCalcError):
        einsum(*args)


def test_diff_without_a_line_has_the_axes_of_each_tensor_in_turn():
    jacobian = tc.parse("y[i] = W[i,j] * x[j]").diff("y", "W")
    assert jacobian(W=[[1, 2, 3], [4, 5, 6]], x=[7, 8, 9]).tolist() == [[[7, 8, 9], [0, 0, 0]], [[0, 0, 0], [7, 8, 9]]]


U = sympy.Symbol("u")


@pytest.mark.parametrize(
    ("bound", "value"),
    [
        ("relu", 3),
        ("np.sign", 1),
        ("z", 3),
        ("t**2 / 2", 4.5),
        (U**2 / 2 - 1, 3.5),
        (sympy.Abs, 3),
        (sympy.Max(U, 1, 4), 4),
        (sympy.Heaviside(U - 3), 0.5),
    ],
)
def test_function_bindings(bound, value):
    assert tc.parse("function f\ny = f(x)")["y"](x=3, f=bound) == pytest.approx(value)


@pytest.mark.parametrize(
    ("bound", "said"),
    [
        ("tnah", "tanh"),
        ("a * u", "one variable"),
        ("tanh * 2", "tanh(u)"),
        (sympy.zeta(U), "zeta"),
        ("u\ny = 1", "line"),
    ],
)
def test_function_bindings_that_are_refused(bound, said):
    with pytest.raises(tc.TensorCalcError, match=re.escape(said)):
        tc.parse("function f\ny = f(x)")["y"](x=3, f=bound)


def test_names_that_python_normalises_still_work_as_keywords():
    assert tc.parse("y = 2 * ϕ")["y"](ϕ=3) == 6

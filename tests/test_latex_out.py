"""LaTeX output: how it is spelt, that it is well formed, and that it reads back to the same numbers."""

import re

import numpy as np
import pytest
from matrices import inputs_for, values_of

import tensorcalc as tc
from tensorcalc.syntax.printer.breaking import LINE_WIDTH, width
from tensorcalc.syntax.printer.latex import latex, prose
from tensorcalc.syntax.printer.naming import NameStyle


def printed(text, einstein=False):
    return latex(tc.parse(text).program.statements, einstein)


@pytest.mark.parametrize(
    ("name", "in_latex", "in_unicode"),
    [
        ("x", "x", "x"),
        ("alpha", r"\alpha", "α"),
        ("θ", r"\theta", "θ"),
        ("y_hat", r"\hat{y}", "ŷ"),
        ("W1", "W^{(1)}", "W1"),
        ("sigma_bar2", r"\bar{\sigma}^{(2)}", "σ̄2"),
        ("W_out", r"W^{(\mathrm{out})}", "W_out"),
        ("x_prime", "x'", "x′"),
        ("dgamma", r"\mathrm{d\gamma}", "dγ"),
        ("loss", r"\mathrm{loss}", "loss"),
        ("var_bar", r"\overline{\mathrm{var}}", "var_bar"),
        ("learning_rate_", r"\mathrm{learning\_rate\_}", "learning_rate_"),
        ("input", r"\mathrm{input}", "input"),
        ("вес", r"\text{вес}", "вес"),
    ],
)
def test_names(name, in_latex, in_unicode):
    assert (NameStyle([name]).latex(name), NameStyle([name]).unicode(name)) == (in_latex, in_unicode)
    assert tc.parse_latex(printed(f"R[i] = 2 * {name}[i]")).program.inputs == (name.replace("θ", "theta"),)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("function f\ng[i] = f'(p[i]) * W[k,i] * e[k]", r"g_{i} = f'(p_{i}) \sum_{k} W_{ki} e_{k}"),
        ("L = -t[k] * log(y[k])", r"L = -\sum_{k} t_{k} \log y_{k}"),
        ("d[n,k] = -t[n,k] / (c * y[n,k])", r"d_{nk} = -\frac{t_{nk}}{c y_{nk}}"),
        ("E = sum[i]((x[i] - y[i])**2) / 2", r"E = \frac{1}{2} \sum_{i} (x_{i} - y_{i})^{2}"),
        ("y[i] = a * (x[i] + 1)", r"y_{i} = a \cdot (x_{i} + 1)"),
        ("y[i] = 1 - tanh(x[i])**2", r"y_{i} = 1 - \tanh^{2}(x_{i})"),
        ("y[i] = log(x[i])**2", r"y_{i} = (\log x_{i})^{2}"),
        ("y[i] = W1[i,i]**2", r"y_{i} = (W^{(1)}_{ii})^{2}"),
        ("y = 0.25 * x + 0.000001", r"y = 0.25 x + 10^{-6}"),
        ("E = sum[a,b: a<b](r[a,b])", r"E = \sum_{a < b} r_{ab}"),
        ("G[i,j] = inv(A)[j,i] * det(A)", r"G_{ij} = (A^{-1})_{ji} \det A"),
        ("H[i] = diff(L, w[i], w[i])", r"H_{i} = \frac{\partial^{2} L}{\partial w_{i}^{2}}"),
        ("y = theta * θ", r"y = \text{theta} \, \theta"),
    ],
)
def test_spelling(text, expected):
    assert printed(text).splitlines()[-1] == expected


def test_einstein_drops_only_the_sums_that_pairs_give_back():
    assert printed("y[i] = W[i,j] * x[j] + sum[k](b[k])", einstein=True) == r"y_{i} = W_{ij} x_{j} + \sum_{k} b_{k}"


LONG_SUM = "R[i] = " + " + ".join(f"{k + 2} * A[i,j] * tanh(x[j] + {k + 1})" for k in range(12))
LONG_PRODUCT = "R = u[k0] * " + " * ".join(f"A[k{k},k{k + 1}]" for k in range(24)) + " * u[k24]"
LONG_QUOTIENT = "R[i] = exp(" + " - ".join(f"sin({k + 2} * x[i]) / {k + 3}" for k in range(16)) + ") / c"


@pytest.mark.parametrize("text", [LONG_SUM, LONG_PRODUCT, LONG_QUOTIENT], ids=["sum", "product", "quotient"])
def test_long_lines_are_broken(text):
    rows = printed(text).splitlines()[1:-1]
    assert len(rows) > 1
    for row in rows:
        assert row.count("{") == row.count("}")
        assert width(row) < LINE_WIDTH + 12
    assert all(re.match(r"&\\quad (\+|-|\\cdot) ", row) for row in rows[1:])


@pytest.mark.parametrize("einstein", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        LONG_SUM,
        LONG_PRODUCT,
        LONG_QUOTIENT,
        "R = (x[i] * x[i]) * (y[j] * y[j]) * sum[i](x[i] * z[i])",
        "R = sum[i](x[i]) * sum[i](y[i]) + sum[i](x[i] - y[i])",
        "R[i] = x[i] * y[j] / (c * z[j]) * (A[j,i] + 1) - (x[i] - y[i]) / -c",
        "R = e**2 + e**c + d * c / (d * e) + sigma * (1 + sigmoid(c)) + c**gamma",
        "R[i,j] = A[i,j]**-1 + x[i]**p + x[j]**(1/2) + 2**x[i] * 3**c",
        "delta[i,j] = x[i] - x[j]\nR[i,j] = delta[i,j] * δ[i,j] + delta[j,i]",
        "shape delta[N,N], pi\nR = pi * delta[i,j] * epsilon[i,j,k] * x[k]",
        "R[i] = tanh'(x[i])**2 + sqrt'(x[i]) + log'(x[i]) + delta[i,0]",
        "R = sum[i](y[i] * (sum[j](A[i,j] * x[i]) / (A[i,i] * x[i])))",
        "R[i] = x[0] * W[1,i] + x0",
        "R[i] = levi_civita[i,j,k] * a[j] * b[k] * pi",
        "R[i,j] = where[i!=j](x[i] / (1 + x[j])) * c + softmax[j: j<=i](A[i,j])",
        "R = max[i](x[i] + 1) * min[i: i>0](x[i]) + mean[i](x[i]**2) * prod[i](x[i]) + logsumexp[i](x[i])",
        "R[n] = z[n,label[n]] + pad(x[n-1]) + x[0] * x[last] + abs(x[n] - 1) + maximum(x[n], 0.5)",
        "R[k,i] = inv(C[k,:,:])[i,j] * x[j] * logdet(C[k,:,:]) * det(A)",
        "function f\nfunction swish(u) = u * sigmoid(u)\nR[row] = f''(x[row]) * swish'(x[row])",
        "h[-1,i] = h0[i]\nh[t,i] = tanh(W[i,j] * h[t-1,j] + x[t,i])\nR[i,j] = diff(h[last,k] * v[k], W[i,j])",
        "L1 = x1[mu] * x2[mu]\nL2 = L1**2\nR[nu] = diff(L2, x1[nu])",
    ],
    ids=lambda text: text[:24],
)
def test_what_is_printed_reads_back(text, einstein):
    program = tc.parse(text).program
    inputs = inputs_for(program)
    want, got = values_of(program, inputs), values_of(tc.parse_latex(printed(text, einstein)).program, inputs)
    for name in program.definitions:
        np.testing.assert_allclose(got[name], want[name], rtol=1e-10)


def test_words_stay_words():
    assert prose(r"a_b \input{x} $ % δ") == r"\text{a\_b  input\{x\} \$ \% $\delta$}"


def test_a_notebook_shows_declarations_as_notes():
    shown = tc.parse("shape x[N]\ny = x[0] / N")._repr_latex_()
    assert shown.strip().startswith("$$")
    assert "%" not in shown
    assert r"\text{(shape x[N])}" in shown

"""What pasted LaTeX is read as, and what is refused."""

import pickle

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.text import read
from tensorcalc.text.latex import read_latex

LAYOUT = [
    (r"$a = b$, $$c = d$$ \(e = f\) and \[g = h\]", "a = b; c = d; e = f; g = h"),
    (r"$a = b$$c = d$", "a = b; c = d"),
    (r"$a = b, \quad c = d; \qquad e = f \quad g = h \text{ where } m = n.$", "a = b; c = d; e = f; g = h; m = n"),
    (r"\begin{gather*} a = b \\ c = d \\ \end{gather*}", "a = b; c = d"),
    (r"\begin{alignat}{2} a &= b & c &= d \\[2pt] e &:= f \tag{3} \notag \end{alignat}", "a = b; c = d; e = f"),
    (r"\begin{align} a &= b \nonumber \\ &\quad - c && \text{chain rule} \label{eq:a_1} \end{align}", "a = b - c"),
    (r"\begin{align} a ={}& b + \\ & + c \\ & \cdot d \end{align}", "a = b + c * d"),
    (r"\begin{eqnarray} a & = & 2 \left( c + \right. \\ & & \left. d \right) \end{eqnarray}", "a = 2 * (c + d)"),
    (r"$$a \equiv b \qquad (2.1)$$ $$c \triangleq \Bigl[ d \Bigr] \, .$$", "a = b; c = d"),
    ("y_i = W_{ij} x_j\nL = y_i y_i\n + 2", "y[i] = W[i,j] * x[j]; L = y[i] * y[i] + 2"),
    (r"$\mathcal{L} = \mathbf{w}_i \boldsymbol\theta_i {\bf x}_j \vec{v}_j$", "L = w[i] * theta[i] * x[j] * v[j]"),
    (r"$L = ∑_i α_i (x_i − μ)^2$", "L = sum[i](alpha[i] * (x[i] - mu)**2)"),
    ("\ufeffyᵢ = ∑ⱼ Wᵢⱼ 𝑥ⱼ²\rb ≔ （c ÷ d⁻¹）", "y[i] = sum[j](W[i,j] * x[j]**2); b = c / d**(-1)"),
    ("$a = e\u0301 + x\u0302\\\xa0+ ∣b∣$ % a remark\r$c = d$", "a = é + x\u0302 + abs(b); c = d"),
    (r"{\displaystyle y=\sum _{i}x_{i}}", "y = sum[i](x[i])"),
    ("y = sum_i x_i ln x_i + a sin b", "y = sum[i](x[i] * log(x[i])) + a * sin(b)"),
    (r"Up to $2^32$ or $1e-5$: $a = b^2 3$", "a = b**2 * 3"),
    (r"$a = \underbrace{(b + c)}_{\text{both}} \textcolor{red}{d}$", "a = (b + c) * d"),
    ("% symmetric \\Sigma\n$a = \\Sigma_{ii}$ % a remark", "symmetric Sigma; a = Sigma[i,i]"),
    ("% tensorcalc: skip\n\\[ a = \\int f \\] \\[ b = c \\]", "b = c"),
]
STATEMENTS = [
    (
        r"L(\beta; x) = \beta_i x_i, g_j = \frac{\partial L(\beta)}{\partial \beta_j}",
        "L = beta[i] * x[i]; g[j] = diff(L, beta[j])",
    ),
    (r"\frac{\partial L}{\partial w_j} = x_j", "claim diff(L, w[j]) == x[j]"),
    (r"-\frac{\partial L}{\partial w_j} = x_j", "claim diff(L, w[j]) == -x[j]"),
    (r"a = b = c \\ &= d", "a = b; claim a == c; claim a == d"),
    (r"$$a = b$$ which is $$= c$$", "a = b; claim a == c"),
    (r"a \overset{?}{=} b", "claim a == b"),
    (r"\ln L = x_i x_i", "L = exp(x[i] * x[i])"),
    (r"g(u) = u^2, y_i = g(x_i)", "function g(u) = u**2; y[i] = g(x[i])"),
    (r"\operatorname{sq} \colon u \mapsto u^2", "function sq(u) = u**2"),
    (r"f(x) = x^2, f'(x) = 2x", "f = x**2; claim diff(f, x) == 2 * x"),
    (
        r"\frac{\partial p_j}{\partial z_i} = -p_i p_j, \quad i \neq j",
        "claim diff(p[j], z[i]) == where[i!=j](-p[i] * p[j]) + where[i==j](diff(p[j], z[i]))",
    ),
    (r"y_{ij} = 2 x_{ij} \quad \forall i, j", "y[i,j] = 2 * x[i,j]"),
    (r"y_i = 2 x_i \quad (i = 1, 2, \ldots, n)", "shape y[n]; y[i] = 2 * x[i]"),
]
NAMES = [
    (r"\text{loss} = \mathrm{lr} \, \operatorname{my\_rate} \text{step size}", "loss = lr * my_rate * step_size"),
    (r"\ell = \hat{y} \bar x \tilde{h} \varphi \pi", "ell = y_hat * x_bar * h_tilde * varphi * pi"),
    (r"\hat{y_i} = W^{(1)}_{ij} x'_j + b_i^{[2]} + y^*_i", "y_hat[i] = W1[i,j] * x_prime[j] + b2[i] + y_star[i]"),
    (r"J_2 = \mu_0 + c_{\max} + c_{\text{in}}", "J2 = mu0 + c_max + c_in"),
    (r"h_i = W^{xh}_{ij} x_j + U_{1,ij} x_j + b^{\text{o}}_i", "h[i] = W_xh[i,j] * x[j] + U1[i,j] * x[j] + b_o[i]"),
    (r"z^1_i = W^1_{ij} x_j, z^2_i = W^2_{ij} z^1_j", "z1[i] = W1[i,j] * x[j]; z2[i] = W2[i,j] * z1[j]"),
    (r"L_{CE} = x_i x_i, \mu_B = 2 L_{CE}", "L_CE = x[i] * x[i]; mu_B = 2 * L_CE"),
    (r"\sigma^2 = x_i x_i, a = \sqrt{\sigma^2} \sigma^4", "sigma2 = x[i] * x[i]; a = sqrt(sigma2) * sigma2**2"),
    (r"a = 1/\sigma^2, g = \frac{\partial a}{\partial \sigma^2}", "a = 1 / sigma2; g = diff(a, sigma2)"),
    (r"E = \sum_n E_n", "E = sum[n](E_n[n])"),
    (r"\Delta w_i = -g_i, v_i = w_i + \Delta w_i", "Delta_w[i] = -g[i]; v[i] = w[i] + Delta_w[i]"),
    (r"E = \sum_t \sum_k t_k(t)", "E = sum[t_](sum[k](t[t_,k]))"),
]
SCRIPTS = [
    (r"$g[n] = \frac{\partial L}{\partial x[n]}$", "g[n] = diff(L, x[n])"),
    (r"$y[n] = a x[n] + b x[n-1]$", "y[n] = a * x[n] + b * x[n-1]"),
    (r"$y_i[n] = \sum_k h_i[k] x[n-k]^2$", "y[n,i] = sum[k](h[k,i] * x[n-k]**2)"),
    (r"$E[w] = a[w-b]$ $z = w$", "E = a * (w - b)\nz = w"),
    (r"a = W_{ij} U_{i,j} z_{k'} z_{k'}", "a = W[i,j] * U[i,j] * z[k_prime] * z[k_prime]"),
    (r"a_i = z_{y_i} + s_{iy_i} + x_{i+k} v_{2i+k-1}", "a[i] = z[y[i]] + s[i,y[i]] + x[i+k] * v[2*i+k-1]"),
    (r"v^\mu = \Lambda^\mu{}_\nu u^\nu + T_\nu^\mu u^\nu", "v[mu] = Lambda[mu,nu] * u[nu] + T[nu,mu] * u[nu]"),
    (r"a = (x_i y_i)^\beta + \alpha p_i^\alpha q_i", "a = (x[i] * y[i])**beta + alpha * p[i]**alpha * q[i]"),
    (r"s = g_{ij} v^i v^j", "s = g[i,j] * v[i] * v[j]"),
    (r"a = x^n + p x^{p-1} + x^{2b} + 10^{-8} + x^2y", "a = x**n + p * x**(p - 1) + x**(2 * b) + 10**(-8) + x**2 * y"),
    (r"y_i(t) = x_i^{(t)} + u_i^{t-1} + v_i(t)^2", "y[t,i] = x[t,i] + u[t-1,i] + v[t,i]**2"),
    (r"B_{ij} = A^{-1}_{ij} + (A^{-1})_{ji} + A^{-T}_{ij}", "B[i,j] = inv(A)[i,j] + inv(A)[j,i] + inv(A)[j,i]"),
    (r"B_{ik} = W^T_{ik} + W^\top_{ik} + (W^{\mathsf{T}})_{ik}", "B[i,k] = W[k,i] + W[k,i] + W[k,i]"),
    (r"a = \det A + \log\det A + |A| + \ln|A| + A_{ii}", "a = det(A) + log(det(A)) + det(A) + log(det(A)) + A[i,i]"),
    (r"a_k = \log|C_k| + (C_k^{-1})_{ii}", "a[k] = log(det(C[k,:,:])) + inv(C[k,:,:])[i,i]"),
    (r"c_i = \varepsilon_{ijk} \delta_{jk} \epsilon_i", "c[i] = levi_civita[i,j,k] * delta[j,k] * epsilon[i]"),
    (r"\epsilon_{ijk} = x_{ijk}, a_k = \epsilon_{iik}", "epsilon[i,j,k] = x[i,j,k]; a[k] = epsilon[i,i,k]"),
]
FUNCTIONS = [
    (r"\delta_j = \delta_{jk} w_k, a = 2\pi \pi_j \delta_j", "delta[j] = δ[j,k] * w[k]; a = 2 * π * pi[j] * delta[j]"),
    (r"\mathrm{d}Q_i = x_i, a = dQ_i x_i", "dQ[i] = x[i]; a = dQ[i] * x[i]"),
    (r"W = C_1 (I_1 - 3) + C_1", "W = C1 * (I1 - 3) + C1"),
    (
        r"\text{delta}_{ij} = x_{ij}, R_{ij} = \text{delta}_{ij} \delta_{ij}",
        "delta[i,j] = x[i,j]; R[i,j] = delta[i,j] * δ[i,j]",
    ),
    (r"g_i = \delta_{i1} x_i, a = \sum_{i=1}^N g_i", "shape g[N]; g[i] = delta[i,0] * x[i]; a = sum[i](g[i])"),
    (r"y = ab \cdot c \times d + a/b + \frac12 + \frac{a}2 + {a \over b}", "y = a*b*c*d + a/b + 1/2 + a/2 + a/b"),
    (r"y = e^{-x} + \mathrm{e}^x + \ln x + \sigma(x)", "y = exp(-x) + exp(x) + log(x) + sigmoid(x)"),
    (r"e_k = y_k, L = e_k^2 y_k + e^z", "e[k] = y[k]; L = e[k]**2 * y[k] + exp(z)"),
    (r"y_i = \lvert x_i \rvert + |a||b| + \max(a,b)", "y[i] = abs(x[i]) + abs(a) * abs(b) + maximum(a, b)"),
    (r"L = \log y_k t_k + \log x^2 + \sin^2 x + \exp[x]^2", "L = log(y[k]) * t[k] + log(x**2) + sin(x)**2 + exp(x)**2"),
    (r"y = \log_2 x + \tan^{-1} x + \ln\Gamma(x)", "y = log(x) / log(2) + atan(x) + lgamma(x)"),
    (r"y = \text{ReLU}(x) + \operatorname{sgn} x + tanh(x)", "y = relu(x) + sign(x) + tanh(x)"),
    (r"y = f(x) + f''(x) + a(x + 1) + a", "function f; y = f(x) + f''(x) + a * (x + 1) + a"),
    (r"p_i = \operatorname{softmax}_i(z_i) + \text{softmax}(z)_i", "p[i] = softmax[i](z[i]) + softmax[i](z[i])"),
    (r"a = \log\sum_k e^{z_k} - \max_k z_k", "a = log(sum[k](exp(z[k]))) - max[k](z[k])"),
    (
        r"g = \frac{\mathrm{d} y}{\mathrm{d} x} + \dfrac{dy}{dx} + \partial y/\partial x",
        "g = diff(y,x) + diff(y,x) + diff(y,x)",
    ),
    (r"H_{ij} = \frac{\partial^2 L}{\partial w_i \partial w_j}", "H[i,j] = diff(L, w[i], w[j])"),
    (
        r"d_i = \frac{\partial^2 \ln L}{\partial w_i^2} + \nabla_{w_i} L",
        "d[i] = diff(log(L), w[i], w[i]) + diff(L, w[i])",
    ),
    (r"g_i = \frac{\partial}{\partial x_i}(x_j x_j) a", "g[i] = diff(x[j] * x[j], x[i]) * a"),
    (r"g_i = \frac{\partial}{\partial x_i} \frac12 \sum_j x_j", "g[i] = diff((1/2) * sum[j](x[j]), x[i])"),
]
SUMS = [
    (r"a = \sum_{ij} A_{ij} b_j + \prod\limits_k x_k - c", "a = sum[i,j](A[i,j] * b[j]) + prod[k](x[k]) - c"),
    (r"a = \sum_k -x_k + \sum x_i^2", "a = sum[k](-x[k]) + sum[i](x[i]**2)"),
    (r"a_i = \sum_{j \neq i} A_{ij} + \sum_{k<l} A_{kl}", "a[i] = sum[j: j!=i](A[i,j]) + sum[k,l: k<l](A[k,l])"),
    (r"a = \frac1K \sum_{k=1}^{K} x_k", "shape x[K]; a = (1/K) * sum[k](x[k])"),
    (r"a = \sum_{i,j=1}^3 A_{ij} + A_{12}", "shape A[3,3]; a = sum[i,j](A[i,j]) + A[0,1]"),
    (r"a = \sum_{t=1}^T x_t + x_1 + x_T + x_{T-1}", "shape x[T]; a = sum[t](x[t]) + x[0] + x[last] + x[last-1]"),
    (r"a = \sum_{t=0}^{T-1} x_t + x_1 + x_{T-1}", "shape x[T]; a = sum[t](x[t]) + x[1] + x[last]"),
    (r"a = \sum_{t=1}^T x_t + \sum_{t=2}^T x_t", "shape x[T]; a = sum[t](x[t]) + sum[t: t>=1](x[t])"),
    (r"a = \sum_{i=1}^N \sum_{j=i+1}^N A_{ij}", "shape A[N,N]; a = sum[i](sum[j: j>=i+1](A[i,j]))"),
    (r"a = \sum_{1 \le i < j \le N} q_i q_j", "shape q[N]; a = sum[i,j: i<j](q[i] * q[j])"),
    (r"y_i = \sum_{k=1}^K w_k x_{i+k-1}", "shape w[K]; y[i] = sum[k](w[k] * x[i+k])"),
    (r"y_i = \sum_{k=0}^{K-1} w_k x_{i+k}", "shape w[K]; y[i] = sum[k](w[k] * x[i+k])"),
    (r"y = \beta_0 + \sum_{j=1}^p \beta_j x_j", "shape beta[p]; y = beta0 + sum[j](beta[j] * x[j])"),
    ("% positions count from 1\n$a = x_1 + \\sum_{t>1} x_t$", "a = x[0] + sum[t: t>0](x[t])"),
    (r"h_t = h_{t-1} x_t, \quad t = 1, \dots, T \\ h_0 = 1", "shape h[T]; h[t] = h[t-1] * x[t]; h[-1] = 1"),
    (r"b_i(T) = 1, b_i(t) = b_i(t+1), c = \sum_{t=1}^T b_i(t) u_i",
     "shape b[T,_]; b[last,i] = 1; b[t,i] = b[t+1,i]; c = sum[t](b[t,i] * u[i])"),
    (r"L = \sum_{n,k} \mathbb{1}[y_n = k] p_{nk}", "L = sum[n,k](where[y[n]==k](p[n,k]))"),
    (r"L = \sum_{i,j} r_{ij} \mathbf{1}_{i \ne j}", "L = sum[i,j](where[i!=j](r[i,j]))"),
    (r"J_{ij} = \begin{cases} a_i, & \text{if } i = j \\ b_j & \text{otherwise} \end{cases}",
     "J[i,j] = where[i==j](a[i]) + where[i!=j](b[j])"),
    (r"y_i = \begin{cases} x_i & x_i > 0 \\ a & x_i \le 0 \end{cases}", "y[i] = step(x[i])*x[i] + (1 - step(x[i]))*a"),
]  # fmt: skip


@pytest.mark.parametrize(("latex", "notation"), [*LAYOUT, *STATEMENTS, *NAMES, *SCRIPTS, *FUNCTIONS, *SUMS])
def test_reading(latex, notation):
    assert read_latex(latex) == read(notation.replace("; ", "\n"))


REFUSALS = [  # the LaTeX, what the caret marks, and a part of the message
    (r"$y = W^\top x$", r"W^\top x", r"\sum_{j} W_{ji} x_{j}"),
    (r"$q = x^T A x$", "x^T A x", r"\sum_{i,j} x_{i} A_{ij} x_{j}"),
    (r"$\mathbf y = \mathbf{W}\mathbf{x}$", r"\mathbf{W}\mathbf{x}", "without indices"),
    (r"$y_i = W_{ij} x_j, z = W y$", "W y", "W_{ij} y_{j}"),
    (r"$L = \|x\|^2$", r"\|x\|^2", r"\sum_i x_i^2"),
    (r"$B_{ij} = (A^2)_{ij}$", "(A^2)_{ij}", r"\sum_k A_{ik} A_{kj}"),
    (r"$a = \det(A + B)$", "A + B", "Name it first"),
    (r"$a = 1/2x$", "/2x", "two readings"),
    (r"$a = \log 2\pi$", r"\log 2\pi", r"\log(2 \pi)"),
    (r"$a = \log(1+x)^2$", "(1+x)^2", r"(\log x)^2"),
    (r"$a = x + 1e-5$", "e", "10^{-5}"),
    (r"$a = \sin^{-1} x$", r"\sin^{-1}", "two readings"),
    (r"$y_n = w_j \phi_j(x_n)$", r"\phi_j(x_n)", "two readings"),
    (r"$\sigma^2 = x_i x_i, z = 1/\sigma$", r"\sigma", r"\sqrt{\sigma^2}"),
    (r"$g_i = \sum_t \delta_i(t)$", r"\delta_i(t)", "Kronecker"),
    (r"$S = \sum_{t=2}^T x_t$", "{t=2}", "from 0 or from 1"),
    (r"$S = \sum_t x_t + x_1$", "1", "from 0 or from 1"),
    (r"$S = \sum_t h_{t,i} y_i + h_{T,i} y_{i}$", "T", "no sum shows what T is"),
    (r"$a = \sum_{i=1}^n x_i + \sum_{j=1}^m u_j, b = u_n u_n$", "n", "size of another axis"),
    (r"$S = \sum_k k p_k$", "k", "not a number"),
    (r"$S = \sum A_{ij}$", r"\sum", "which index"),
    (r"$S = \sum_{i \in B} x_i$", r"{i \in B}", "mask"),
    (r"$A_{ij} = x_i, \quad i < j$", "i < j", "every position"),
    (r"$net_j = x_j$", "net_j", r"\text{net}"),
    (r"$a = \alpah$", r"\alpah", r"Did you mean \alpha?"),
    (r"$a_i = b_i \odot c_i$", r"\odot", "a_i b_i"),
    (r"$a = x_1 + \dots + x_n$", r"\dots", r"\sum"),
    (r"$a = (b + c$", "(", "never closed"),
    (r"$a = (b + c]$", "]", "does not match"),
    (r"Let $a = b", "$", "never closed"),
    (r"$a = b +$", "+", "ends after +"),
    (r"\begin{align} a &= b \\ & c d \end{align}", "c d", "not an equation"),
    (r"$H = \frac{\partial^2 L}{\partial w_i}$", r"\frac{\partial^2 L}{\partial w_i}", "order is 2"),
    (r"\def\a{\a\a} $b = \a$", r"\a", "without end"),
    ("% shape of things\n$a = b$", "things", "reword it"),
    (r"$y_i = W_{ij} x_k$", "j", "not paired"),
    (r"$y = a x[n] + b x[n-1]$", "x[n]", "x_{n}"),
    (r"$y_i = W_{ij}$", "j", r"y_{i} = \sum_{j} W_{ij}"),
    (r"$D_{ii} = x_i$", "i", r"D_{ij} = \delta_{ij}"),
    (r"$L = -\log p_y$", "y", "'% integer y'"),
    (r"$J = \sum_t x_t^2 + r u_t^2 + c$", "t", r"\sum_t \left( x_t^2 + r u_t^2 \right)"),
    ("No mathematics here", "N", "no equation"),
]


@pytest.mark.parametrize(("latex", "marked", "message"), REFUSALS)
def test_refusal(latex, marked, message):
    with pytest.raises(tc.TensorCalcError) as refusal:
        tc.parse_latex(latex)
    assert refusal.value.span.written == marked
    assert message in f"{refusal.value.cause} {refusal.value.fix}"


@pytest.mark.parametrize(
    ("habit", "ours"),
    [
        ("y = x^10 + z^-1", "y = x^{10} + z^{-1}"),
        ("y = np.exp(x**2)", r"y = \exp(x^2)"),
        (r"y_i = \sum_j W_ij x_j", r"y_i = \sum_j W_{ij} x_j"),
        ("y_i = W[i][j] x[j]", "y_i = W_{i,j} x_{j}"),
        ("y = 0,5 x + 0{,}125", "y = 0.5 x + 0.125"),
        (r"y = \\frac{a}{b}", r"y = \frac{a}{b}"),
        ("y = ½ √x", r"y = \frac{1}{2} \sqrt{x}"),
    ],
)
def test_a_habit_from_elsewhere_gets_its_line_in_latex(habit, ours):
    with pytest.raises(tc.TensorCalcError) as refusal:
        tc.parse_latex(f"${habit}$")
    assert refusal.value.fix == f"Write the line as\n    ${ours}$"


@pytest.mark.parametrize(
    ("latex", "inputs", "said"),
    [
        (r"y_i = x_i \; (3)", {}, r"\tag{3}"),
        ("h_t = h_{t-1} + h_{t+1}", {}, "both ways, h_{t-1} and h_{t+1}"),
        (r"y_i = \theta_{ij} + \theta_i", {}, r"as in \theta_{ij}"),
        (r"y = \frac{\partial (x_i x_i)}{\partial x_i}", {}, r"\frac{\partial y_{i}}{\partial x_{i}}"),
        ("y = x_i x_i", {"x": 1.0}, "reads it as x_{i}"),
        ("y_i = x_i - x_{i-1}", {"x": [1.0]}, r"\operatorname{pad}(x_{i-1})"),
        ("y_i = x", {"x": 1.0}, "\n    % shape y[3]"),
    ],
)
def test_refusals_speak_latex_when_reading_and_at_a_call(latex, inputs, said):
    with pytest.raises(tc.TensorCalcError) as refusal:
        tc.parse_latex(latex)["y"](**inputs)
    assert said in str(refusal.value)
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


@pytest.mark.parametrize("equation", [r"s_t = \beta s_{t-1} + r_t", r"s_i^{(t)} = A_{ij} s_j^{(t+1)} + r_i^{(t)}"])
def test_the_start_that_is_offered_is_accepted(equation):
    with pytest.raises(tc.TensorCalcError) as refusal:
        tc.parse_latex(f"${equation}$")
    _, start, advice = refusal.value.fix.splitlines()
    assert "s" in tc.parse_latex(f"${equation} {advice.partition('equation with')[2]}$ ${start}$").program.starts


PAPER = r"""
\documentclass{article}
\newcommand{\pd}[2]{\frac{\partial #1}{\partial #2}}
\newcommand{\half}[1][2]{\tfrac{1}{#1}}
\DeclareMathOperator{\relu}{relu}
\def\be{\begin{equation}} \def\ee{\end{equation}}
\begin{document}
\section{A \$5 model} Let $x \in \mathbb{R}^n$ with $n = 10$, and let $i = 1, \dots, n$ run over $[0, n)$.
\be L(w) = \half \sum_{i=1}^n \relu(w_i x_i)^2 \label{eq:loss} \ee
% $L = 0$ was wrong
We update by \[ w \leftarrow w - \eta \nabla L, \] and only $i = j$ counts (see \verb|$a = 1$|):
\begin{align*}
  \pd{L}{w_j} &= \sum_{i=1}^n \relu(w_i x_i) \, x_i \, \delta_{ij} && \text{(chain rule)} \\
              &= \relu(w_j x_j) \, x_j \\
              &= \relu(w_j x_j) \, w_j .
\end{align*}
\end{document}
$z = 1$
"""


def test_a_whole_paper_is_checked_line_by_line(tmp_path):
    (path := tmp_path / "paper.tex").write_text(PAPER)
    spec = tc.load(path)
    assert list(spec) == ["L"]
    assert [claim.holds for claim in spec.check().claims] == [True, True, False]


def test_positions_give_the_numbers_of_the_paper():
    spec = tc.parse_latex(
        r"""
        $$ d_i = x_{i+1} - x_i, \quad a = \frac{1}{N} \sum_{i=1}^N x_i, \quad b = \sum_{i=1}^{N-1} d_i^2 + d_{N-1} $$
        $$ c = \sum_{i=2}^{N} (x_i - x_{i-1}) x_2, \quad R = \frac{1}{T} \sum_{t=0}^{T} r_t + r_T + \sum_{t=1}^T r_t $$
        """
    )
    x, r = np.array([1.0, 4.0, 9.0, 16.0]), np.array([2.0, 3.0, 5.0])
    assert spec.compile("a", "b", "c", "R")(x=x, r=r) == pytest.approx((7.5, 9 + 25 + 49 + 7, 15 * 4, 5 + 5 + 8))

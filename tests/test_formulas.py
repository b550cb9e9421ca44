"""What `str(tensor)` prints: its exact form in worked examples, and that every form reads back to the same numbers."""

import gc
import os
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.formula import formula, formulas
from tensorcalc.syntax import Program, unparse
from tensorcalc.syntax import tree as s

STEP = "function f; h[l] = f(p[l]); q[k] = U[k,j] * x[j] + W[k,l] * h[l] + b[k]"
RNN = """function f; h[-1,i] = h0[i]; p[t,i] = U[i,j]*x[t,j] + W[i,j]*h[t-1,j] + b[i]; h[t,i] = f(p[t,i])
E = sum[t,i]((h[t,i] - y[t,i])**2) / 2"""
SOFTMAX = "y[k] = exp(z[k]) / sum[j](exp(z[j]))"
NORM = "r = sqrt(sum[k](x[k]**2)); u[i] = x[i] / r"
PAIRS = "r[a,b] = sqrt(sum[d]((X[a,d] - X[b,d])**2)); E = sum[a,b: a<b](q[a] * q[b] / r[a,b])"
LAYER_NORM = """mu[n] = mean[d](x[n,d]); s[n] = sqrt(mean[d]((x[n,d] - mu[n])**2) + eps)
y[n,d] = (x[n,d] - mu[n]) / s[n]"""

FORMS = {
    "a step back through time": (f"{STEP}; g[i] = diff(q[k], p[i]) * e[k]", "g[i] = f'(p[i]) * W[k,i] * e[k]"),
    "rank three": (f"{STEP}; g[k,i,j] = diff(q[k], W[i,j])", "g[k,i,j] = delta[k,i] * h[j]"),
    "no other derivative is reused": (
        f"{STEP}; J[k,i] = diff(q[k], p[i]); same[i] = diff(q[k], p[i]) * e[k]; g[i] = diff(q[k], p[i]) * e[k]",
        "g[i] = f'(p[i]) * W[k,i] * e[k]",
    ),
    "a difference faces as in the spec": (
        "shape x[N]; v = sum[i]((x[i] - m)**2) / (N - 1); g[i] = diff(v, x[i])",
        "g[i] = 2 * (x[i] - m) / (N - 1)",
    ),
    "a difference keeps its factor": (
        "l[-1] = c; l[t] = a * y[t] + (1 - a) * l[t-1]; L = sum[t]((y[t] - l[t-1])**2); g = diff(L, a)",
        "dl[last] = 0; dl[t] = 2 * (l[t] - y[t+1]) + dl[t+1] * (1 - a); g = dl[t] * (y[t] - l[t-1])",
    ),
    "two exponentials": (
        "y = log(exp(a) + exp(b))**2; g = diff(y, a)",
        "g = 2 * sigmoid(a - b) * log(exp(a) + exp(b))",
    ),
    "cross-entropy": ("L = -t[k] * log(y[k]); g[k] = diff(L, y[k])", "g[k] = -t[k] / y[k]"),
    "node by node": (
        "shape y[N,K]; a[n,k] = log(y[n,k]); b[n] = t[n,k] * a[n,k]; L = -sum[n](b[n]) / N;"
        "da[n,k] = diff(L, a[n,k]); g[n,k] = diff(L, y[n,k])",
        "g[n,k] = -t[n,k] / (N * y[n,k])",
    ),
    "a size with no name": ("L = mean[n](x[n]**2); g[n] = diff(L, x[n])", "shape x[N]; g[n] = 2 * x[n] / N"),
    "softmax": (f"{SOFTMAX}; g[k,i] = diff(y[k], z[i])", "g[k,i] = y[k] * (delta[k,i] - y[i])"),
    "the logarithm of a softmax": (
        f"{SOFTMAX}; H = -y[k] * log(y[k]); g[i] = diff(H, z[i])",
        "g[i] = -y[i] * (log(y[i]) + H)",
    ),
    "logistic": (
        "p[n] = sigmoid(z[n]); L = -t[n] * log(p[n]) - (1 - t[n]) * log(1 - p[n]); g[n] = diff(L, z[n])",
        "g[n] = p[n] - t[n]",
    ),
    "one less a sigmoid": ("p = 1 / (1 + exp(-z)); g = diff(p, z)", "g = p * (1 - p)"),
    "roots and quotients": (f"{NORM}; g[i,j] = diff(u[i], x[j])", "g[i,j] = (delta[i,j] - u[i] * u[j]) / r"),
    "more than an equal tensor's name": (f"{NORM}; g[i] = diff(r, x[i])", "g[i] = x[i] / r"),
    "a root that is not read is not named": ("s = sqrt(a + b); g = diff(log(a + b), a)", "g = 1 / (a + b)"),
    "deviations sum to zero": (
        f"{LAYER_NORM}; g[n,d,e] = diff(y[n,d], x[n,e])",
        "shape x[_,D]; g[n,d,e] = (delta[d,e] - (1 + y[n,d] * y[n,e]) / D) / s[n]",
    ),
    "one denominator": (
        "L = y * log(m) - (y + a) * log(m + a); g = diff(L, m) * m",
        "g = a * (y - m) / (m + a)",
    ),
    "the adjugate": ("D = det(A); g[i,j] = diff(D, A[i,j])", "g[i,j] = D * inv(A)[j,i]"),
    "a variable exponent": ("y = x**p; g = x * diff(y, x)", "g = p * y"),
    "powers of one base": (
        "P = sum[t](c[t] / (1 + y)**tau[t]); g = diff(P, y)",
        "g = -c[t] * tau[t] * (1 + y)**(-tau[t] - 1)",
    ),
    "a root in a square": ("g = diff(erf(x / sqrt(2)), x)", "g = 2 * exp(-x**2 / 2) / (sqrt(2) * sqrt(pi))"),
    "a trace": ("L = s * A[i,i]; g = 2 * diff(L, s)", "g = 2 * A[i,i]"),
    "a recurrence": (
        f"{RNN}; g[t,i] = diff(E, p[t,i])",
        "g[last+1,i] = 0; g[t,i] = f'(p[t,i]) * (h[t,i] - y[t,i] + W[k,i] * g[t+1,k])",
    ),
    "an earlier adjoint": (f"{RNN}; e[t,i] = diff(E, p[t,i]); g[i,j] = diff(E, W[i,j])", "g[i,j] = e[t,i] * h[t-1,j]"),
    "a prediction from the step before": (
        "h[-1,i] = h0[i]; h[t,i] = tanh(h[t-1,i] + x[t,i]); L = sum[t,k]((V[k,j] * h[t-1,j] - y[t,k])**2);"
        "g[k,j] = diff(L, V[k,j])",
        "g[k,j] = 2 * (V[k,i] * h[t-1,i] - y[t,k]) * h[t-1,j]",
    ),
    "an element start": (
        "s[0] = v; s[t] = b * s[t-1] + x[t]; g[t] = diff(s[t], b)",
        "g[0] = 0; g[t] = s[t-1] + b * g[t-1]",
    ),
    "a start that holds a diff": (
        "g[-1] = diff(a**3, a); g[t] = x[t] * g[t-1]",
        "g[-1] = 3 * a**2; g[t] = g[t-1] * x[t]",
    ),
    "a scatter": ("y[i] = w[k] * x[i+k]; g[m] = diff(y[i], x[m]) * e[i]", "g[m] = w[k] * pad(e[m-k])"),
    "both orders of a pair": (
        f"{PAIRS}; g[a,d] = -diff(E, X[a,d])",
        "g[a,d] = q[a] * sum[b: b!=a](q[b] * (X[a,d] - X[b,d]) / r[a,b]**3)",
    ),
    "a mask that the softmax has": (
        "P[t,s] = softmax[s: s<=t](S[t,s]); L = P[t,s] * v[s] * e[t]; g[s] = diff(L, v[s])",
        "g[s] = P[t,s] * e[t]",
    ),
    "delta is taken": ("delta[i] = x[i] - t[i]; g[i,j] = diff(delta[i], x[j])", "g[i,j] = δ[i,j]"),
    "a built-in's name is taken": ("function step(u) = 2 * u; g = diff(relu(x), x)", "g = relu'(x)"),
    "a letter that is a tensor's name": (
        "a[i] = 2 * x[i]**3; L = sum[i](a[i]**2) / 2; g[a] = diff(L, x[a])",
        "g[i] = 6 * x[i]**2 * a[i]",
    ),
    "a factor that two lookups share": (
        "L = -sum[m](log(sigmoid(s[win[m]] - s[lose[m]]))); g[i] = diff(L, s[i])",
        "g[i] = (delta[i,lose[m]] - delta[i,win[m]]) * sigmoid(s[lose[m]] - s[win[m]])",
    ),
    "a sum over the edges into a vertex": (
        "m[v] = sum[e: dst[e]==v](a * w[e]); g = diff(m[v] * c[v], a)",
        "g = sum[e,v: v==dst[e]](w[e] * c[v])",
    ),
    "a power of a ratio takes its loose factors": (
        "E = (s / r)**12 - (s / r)**6; g = -r * diff(E, r)",
        "g = 6 * (s / r)**6 * (2 * (s / r)**6 - 1)",
    ),
    "a maximum and its entries read one helper": (
        "y = max[k](a + b[k] + c[k]); g[k] = diff(y, b[k])",
        "u1[k] = a + b[k] + c[k]; u2[k] = 1 - step(max[i](u1[i]) - u1[k]); g[k] = u2[k] / sum[i](u2[i])",
    ),
    "no diff": ("g[i] = W[i,j] x[j]", "g[i] = W[i,j] * x[j]"),
}

AWKWARD = {
    "coupled states": """h[-1,i] = 0; c[-1,i] = 0; o[t,i] = sigmoid(W[i,j] * h[t-1,j] + x[t,i])
        c[t,i] = o[t,i] * c[t-1,i] + tanh(V[i,j] * h[t-1,j] + x[t,i]); h[t,i] = o[t,i] * tanh(c[t,i])
        g[i,j] = diff(h[t,k] * y[t,k], W[i,j])""",
    "two steps back": "s[-1] = a; s[-2] = b; s[t] = tanh(s[t-1] + x[t] * s[t-2]); g = diff(s[last], a)",
    "state to state": "h[-1,i] = 0; h[t,i] = tanh(W[i,j] * h[t-1,j] + x[t,i]); g[i,j] = diff(h[last,i], h[0,j])",
    "a Hessian product through time": f"{RNN}; g[i,j] = diff(E, W[i,j], W[a,b]) * V[a,b]",
    "excluded infinities": f"{PAIRS}; g[a,c,b,d] = diff(E, X[a,c], X[b,d])",
    "a softmax at one position": "s[n] = logsumexp[k](x[n,k]); g[n] = diff(s[n], x[n,0])",
    "the inverse of an expression": "B[i,j] = W[i,j] * W[j,i] + delta[i,j]; g[i,j] = diff(logdet(B), W[i,j], W[k,k])",
    "a range that no tensor has": "L = mean[i]((x[i+2] - x[i])**2 + s); g[j] = diff(L, x[j], x[j]) + diff(L, s)",
    "a range under a condition": "y[i] = sum[m](where[m<last](a[i] - A[i+m,i])); g[i] = diff(y[i], a[i])",
    "strides and pads": "y[i] = w[k] * pad(x[2*i+k-1]) + z[i]; L = sum[i](tanh(y[i])); g[a,b] = diff(L, x[a], x[b])",
    "a divisor with a condition": """y[i,k] = min[l,m: l==k, m==last](x[i] * sum[n](V[k,n]) + W[l,m])
        g[l,k] = sum[i](diff(y[i,k], x[l]))""",
    "a recurrence that is a repeated piece": """h[last+1,j,k] = sum[l](A[j,k] * B[j,l])
        h[i,j,k] = softmax[k](sum[m](T[j,0,label[m]] * h[i+1,j,1] * W[i,m]) * x[k])
        g[i,k] = sum[j,l,m](diff(h[i,j,k], B[j,k], B[j,k], A[l,m]))""",
    "both deltas are taken": "delta[i] = x[i]**2; δ[i] = delta[i]**2; g[i,j] = diff(δ[i], x[j])",
    "pi is taken": "pi = 2 * x; g = diff(erf(pi), x)",
    "deep nesting": "g = diff(" + "sin(1 + a * " * 20 + "x" + ")" * 20 + ", x)",
}


def lines(text):
    return "\n".join(line.strip() for line in re.split("[;\n]", text))


def network(layers, layer="h{k}[n,i] = tanh(W{k}[i,j] * h{j}[n,j] + b{k}[i])"):
    statements = [f"{layer}; dW{{k}}[i,j] = diff(L, W{{k}}[i,j])".format(k=k + 1, j=k) for k in range(layers)]
    return lines("; ".join([*statements, f"L = sum[n,i]((h{layers}[n,i] - y[n,i])**2) / 2"]))


def inputs_of(spec):
    """Positive arrays, with a different size for each axis that may have one."""
    program, random = spec.program, np.random.default_rng(0)
    sizes = program.shapes.complete({dim: 3 + 3 * (at % 2) + at // 2 % 2 for at, dim in enumerate(program.shapes.free)})
    arrays = {name: random.uniform(0.2, 1, [sizes[dim] for dim in program.dims[name]]) for name in program.inputs}
    arrays |= {name: random.integers(0, 3, arrays[name].shape) for name in program.integers}
    return arrays | {name: "tanh" for name, body in program.functions.items() if body is None}


def assert_reads_back(text, printed):
    """Each printed tensor, put in place of its definition, has the same numbers."""
    spec = tc.parse(text)
    inputs = inputs_of(spec)
    expected = {name: spec[name](**inputs) for name in printed}
    kept = [line for line in text.splitlines() if re.match(r"\w*", line)[0] not in printed]
    shapes = [f"shape {name}{list(np.shape(value))}" for name, value in expected.items() if np.ndim(value)]
    again = tc.parse("\n".join([*kept, *shapes, *printed.values()]))
    assert "diff(" not in "".join(printed.values())
    for name, value in expected.items():
        used = {key: array for key, array in inputs.items() if key in (*again.program.inputs, *again.program.functions)}
        np.testing.assert_allclose(again[name](**used), value, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("case", FORMS)
def test_form(case):
    text, expected = map(lines, FORMS[case])
    assert str(tc.parse(text)["g"]) == expected
    assert_reads_back(text, {"g": expected})


@pytest.mark.parametrize("case", AWKWARD)
def test_reads_back(case):
    text = lines(AWKWARD[case])
    assert_reads_back(text, {"g": str(tc.parse(text)["g"])})


@pytest.mark.parametrize("length", [2, 3, 4])
@pytest.mark.parametrize(
    "loss", ["sum[t]((v * h[t-1] - y[t])**2)", "sum[t](v * h[t-1] + y[t])", "sum[t](v * h[t-1] * pad(y[t-1]) + y[t])"]
)
def test_a_shifted_read_keeps_the_length_of_its_index(loss, length):
    text = lines(f"h[-1] = s; h[t] = h[t-1] / 2 + x[t]; L = {loss}")
    inputs = {"s": 1.0, "x": [1, 2, 3], "y": np.arange(length), "v": 0.5}
    spec = tc.parse(f"{text}\ng = diff(L, v)")
    change = spec["L"](**inputs | {"v": 1.5}) - spec["L"](**inputs | {"v": -0.5})
    np.testing.assert_allclose([spec["g"](**inputs), tc.parse(f"{text}\n{spec['g']}")["g"](**inputs)], change / 2)


def test_last_is_not_written_for_an_index_that_only_a_cap_sizes():
    text = lines("y = sum[i: i!=last, i<=0](z + x[i]); g = diff(y, z)")
    assert tc.parse(f"y = z + x[0]\n{tc.parse(text)['g']}")["g"](x=[1, 2, 3]) == 1


@pytest.mark.parametrize("factor", ["1 / x[i+1]", "log(x[i+1])"])
def test_a_pole_stays_under_a_sum_that_may_be_empty(factor):
    text = lines(f"shape x[N], h[N], w[N]; L = sum[j,i: j>i](h[i] * w[j] * {factor})")
    spec, inputs = tc.parse(f"{text}\ng[i] = diff(L, h[i])"), dict.fromkeys("xhw", (1, 2, 3))
    again = tc.parse(f"{text}\nshape g[N]\n{spec['g']}")
    np.testing.assert_allclose(again["g"](**inputs), spec["g"](**inputs), equal_nan=False)


def test_the_adjugate_reads_back_at_a_singular_matrix():
    printed = str(tc.parse("g[i,j] = diff(det(A), A[i,j])")["g"])
    np.testing.assert_allclose(tc.parse(printed)["g"](A=[[1, 2], [2, 4]]), [[4, -2], [-2, 1]], atol=1e-12)


@pytest.mark.parametrize("entry", ["a[i] + b[k]", "a[i] * b[k] * c[k] / 3", "a[i] * (b[k] + 0.1) - a[i] * c[k]"])
@pytest.mark.parametrize("extreme", ["max", "min"])
def test_rounding_leaves_an_entry_equal_to_the_extreme(extreme, entry):
    text = f"y[i] = {extreme}[k]({entry})"
    spec = tc.parse(f"{text}\ng[i,k] = diff(y[i], b[k])")
    random = np.random.default_rng(0)
    inputs = {name: random.normal(size=200 if name == "a" else 4) for name in spec.program.inputs}
    np.testing.assert_allclose(tc.parse(f"{text}\n{spec['g']}")["g"](**inputs), spec["g"](**inputs))


def test_the_lines_of_a_recurrence_stand_in_the_order_of_work():
    printed = str(tc.parse(lines(AWKWARD["coupled states"]))["g"])
    general = re.findall(r"^(\w+)\[t,\w\] = (.*)", printed, re.MULTILINE)
    assert len(general) > 2
    for at, (_, right) in enumerate(general):
        assert not any(f" {name}[t," in right for name, _ in general[at:])


def test_a_lookup_in_a_condition_is_read_only_where_it_is_in_range():
    text = lines("""function f; symmetric W; h[l,m,-1] = sinh(v[l]) + v[m]
        a[j,i] = delta[i,label[i,j]] * h[n,i,i-1] * W[i,n]; b[k,i] = exp(U[k,j] * a[j,i]) * x[i]
        h[l,m,i] = tanh(log(b[i-m,i]**2 + 1) * T[l,m,i]); y = f(sum[i: i>0](b[last,i+1] * x[i]))""")
    inputs = {"v": [0.5], "label": [[0, 0, 0]], "W": [[0.3]], "U": [[1, 2, 3]], "x": [0.7], "T": [[[2]]], "f": "tanh"}
    spec = tc.parse(f"{text}\ng[i,k] = diff(y, T[i,i,i], T[j,k,j])")
    np.testing.assert_allclose(tc.parse(f"{text}\nshape g[1,1]\n{spec['g']}")["g"](**inputs), spec["g"](**inputs))


def test_a_repeated_piece_gets_a_name_that_the_spec_does_not_use():
    text = lines("u1 = 2 * c; g = diff(tanh(a * x + b * y + u1), x, x, x, x)")
    printed = str(tc.parse(text)["g"])
    assert printed.startswith("u2 = tanh(") and printed.count("tanh") == 1
    assert_reads_back(text, {"g": printed})


def test_no_helper_looks_like_a_second_differential():
    text = """function N; d1 = (log(S/K) + (r + s**2/2) * T) / (s * sqrt(T)); d2 = d1 - s * sqrt(T)
    C = S * N(d1) - K * exp(-r*T) * N(d2); g = diff(C, S, S)"""
    assert str(tc.parse(text)["g"]).startswith("u1 = ")


def test_adjoints_of_one_recurrence_read_back_together():
    text = lines(f"{RNN}; e[t,i] = diff(E, p[t,i]); dh[t,i] = diff(E, h[t,i]); dW[i,j] = diff(E, W[i,j])")
    program = tc.parse(text).program
    printed = {name: unparse(statements) for name, statements in formulas(program, program.derivatives).items()}
    assert printed["dh"] == "dh[t,i] = h[t,i] - y[t,i] + W[k,i] * e[t+1,k]"
    assert_reads_back(text, printed)


def test_a_square_helper_has_time_first_as_the_users_tensors_do():
    spec = tc.parse("""P[-1,i,j] = P0[i,j]; M[t,i,j] = A[i,k] * P[t-1,k,l] * A[j,l] + Q[i,j]
    Y[t,i,j] = inv(M[t,:,:])[i,j] + G[t,i,j]; P[t,i,j] = inv(Y[t,:,:])[i,j]
    L = P[last,i,i]; g[i,j] = diff(L, Q[i,j])""")
    assert "u1[t," in str(spec["g"])


def test_layers_share_their_adjoints():
    text = network(4, "a{k}[n,i] = W{k}[i,j] * h{j}[n,j]; h{k}[n,i] = tanh(a{k}[n,i])")
    program = tc.parse(text).program
    printed = {name: unparse(statements) for name, statements in formulas(program, program.derivatives).items()}
    assert "da2[n,i] = da3[n,k] * W3[k,i] * (1 - h2[n,i]**2)" in printed["dW1"].splitlines()
    assert printed["dW2"] == "dW2[i,j] = da2[n,i] * h1[n,j]"
    assert_reads_back(text, printed)


@pytest.mark.parametrize("value", ["h{j}[n,i] + tanh(W{k}[i,j] * h{j}[n,j])", "c * sigmoid(W{k}[i,j] * h{j}[n,j])"])
def test_the_length_grows_with_the_layers_and_no_faster(value):
    def printed(layers):
        program = tc.parse(network(layers, "h{k}[n,i] = " + value)).program
        return "".join(map(unparse, formulas(program, program.derivatives).values()))

    assert len(printed(100)) < 13 * len(printed(10))


def test_depth_meets_no_recursion_limit():
    assert len(str(tc.parse(network(500))["dW1"]).splitlines()) == 501


def test_explicit_statements_have_every_sum_and_a_true_delta():
    program = tc.parse(lines("delta[i] = W[i,j] * x[j]; g[i,k] = diff(delta[i], W[k,j]) * v[j]")).program
    [statement] = formula(program, "g", explicit=True)
    assert unparse(statement) == "g[i,k] = sum[j](delta[i,k] * x[j] * v[j])"
    assert any(isinstance(node, s.Delta) for node in statement.walk())


def test_a_built_in_with_no_name_left_is_refused():
    with pytest.raises(tc.TensorCalcError, match="built-in exp"):
        str(tc.parse("function exp, expm1\ng = diff(erf(x), x)")["g"])


def test_the_hash_seed_changes_nothing():
    texts = [lines(text) for text in AWKWARD.values()][:6]
    script = f"import tensorcalc as tc\nfor text in {texts!r}: print(tc.parse(text)['g'])"
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }
    assert len(outputs) == 1


def test_printing_keeps_neither_the_spec_nor_its_nodes_alive():
    program = Program(tc.parse(f"{RNN}\ng[i,j] = diff(E, W[i,j])").program.source)
    formula(program, "g")
    references = [weakref.ref(program), *(weakref.ref(program.algebra.derived(name)) for name in ("h", "g"))]
    del program
    gc.collect()
    assert [reference() for reference in references] == [None] * 3

"""Exported modules: they stand alone, serve any sizes, refuse bad input, and are clean."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from libraries import CONVERTERS, SPECS, assert_same, jax_in_double, normal

import tensorcalc as tc

BACKENDS = ["numpy", "torch", "jax"]


def exported(text, *names, **options):
    module = {}
    exec(tc.parse(text).code(*names, **options), module)
    return module["evaluate"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", SPECS)
def test_same_numbers(name, backend):
    text, inputs = SPECS[name]
    convert, spec = np.copy if backend == "numpy" else CONVERTERS[backend](), tc.parse(text)
    evaluate = exported(text, *spec.derivatives, backend=backend)
    evaluate = jax_in_double().jit(evaluate) if backend == "jax" else evaluate
    given = {k: convert(v) for k, v in inputs.items()}
    assert_same(evaluate(**given), spec.compile(*spec.derivatives)(**inputs))
    assert_same(tuple(given.values()), tuple(inputs.values()))


@pytest.mark.parametrize(("n", "d"), [(0, 2), (1, 1), (4, 4), (2, 9)])
def test_examples_only_steer_the_plan(n, d):
    text, _ = SPECS["regression"]
    inputs = {"X": normal(n, d), "y": normal(n), "w": normal(d)}
    for example in [(1000, 3), np.zeros((1, 1))]:
        assert_same(exported(text, "g", "H", X=example)(**inputs), tc.parse(text).compile("g", "H")(**inputs))


def test_example_sizes_choose_the_order_of_contraction():
    spec = tc.parse("shape A[N,K], C[M,P]\nD[i,l] = A[i,j] * B[j,k] * C[k,l]")
    assert "D = A @ B @ C" in spec.code("D", N=2, K=100, M=100, P=100)
    assert "D = A @ (B @ C)" in spec.code("D", N=100, K=100, M=100, P=2)


def test_it_reads_as_the_user_wrote_it():
    source = tc.parse("h[i] = tanh(W[i,j] * x[j])\nL = h[i] * e[i]\ng[j] = diff(L, x[j])").code("g")
    assert "    h = np.tanh(W @ x)\n" in source
    assert "# g[j] = diff(L, x[j])" in source
    assert "#   g[j] = " in source


def test_signals_are_named_after_their_tensors():
    source = tc.parse("z[k] = W[k,j] * x[j]\nL = sum[k]((z[k] - y[k])**2) / 2\ng[k,j] = diff(L, W[k,j])").code("g")
    assert "    dz = z - y\n" in source


def test_no_variable_has_the_name_of_a_helper_in_the_comments():
    text = "h[0] = c\nh[t] = r[t-1]**2 + b * h[t-1]\nL = sum[t](log(h[t]) + r[t]**2 / h[t])\ng = diff(L, b)"
    source = tc.parse(text).code("g")
    assert "#   dh[t] = " in source
    assert "    h_signal = " in source
    assert "    dh = " not in source


def test_the_comments_define_the_derivatives_that_a_formula_reads():
    text = "h[-1] = 0\nh[t] = tanh(a * h[t-1] + x[t])\nL = h[t] * h[t]\nlam[t] = diff(L, h[t])\ng = diff(L, a)"
    source = tc.parse(text).code("g")
    assert re.search(r"#   g = .*lam", source)
    assert "# lam[t] = diff(L, h[t])" in source


def test_a_root_keeps_its_name():
    source = tc.parse("r = sqrt(x[i] * x[i])\nU = (r - a)**2\ng[i] = diff(U, x[i])").code("g")
    assert "    r = np.sqrt(r_squared)\n" in source


def test_a_negative_term_is_subtracted():
    text = "y = a * b + -3 * c * d * e - (-5 * a * c / d)"
    assert not re.search(r"[-+] -", tc.parse(text).code("y").partition("\n    y = ")[2].partition("\n")[0])
    assert_same(exported(text, "y")(a=1, b=2, c=3, d=4, e=5), np.float64(2 - 180 + 15 / 4))


@pytest.mark.parametrize("names", [["y"], ["y", "z"]])
def test_each_check_on_values_has_a_line_of_its_own(names):
    text = "y[n] = x[a[n]] - x[b[n]]\nz[n] = 2 * y[n]"
    assert "checked(checked(" not in tc.parse(text).code(*names, backend="jax")
    evaluate, x = jax_in_double().jit(exported(text, *names, backend="jax")), np.array([1.0, 3.0])
    assert np.ravel(evaluate(x=x, a=np.array([1]), b=np.array([0]))).tolist() == [2, 4][: len(names)]
    for a, b in [(2, 0), (0, 2)]:
        assert np.isnan(evaluate(x=x, a=np.array([a]), b=np.array([b]))).all()


def test_it_says_how_to_pass_a_python_keyword():
    assert '**{"lambda": ...}' in tc.parse("y = 2 * lambda").code("y").split('"""')[1]
    with pytest.raises(ValueError, match=re.escape('**{"lambda": ...}')):
        exported("y = 2 * lambda", "y")(lambda_=1)


def test_a_size_that_is_checked_is_not_padded_for():
    source = tc.parse("f = (1 - x[0])**2 + 100 * (x[1] - x[0]**2)**2\ng[i] = diff(f, x[i])").code("g")
    assert "pad(" not in source
    assert source.count("falls outside") == 1


@pytest.mark.parametrize(("backend", "others"), [("numpy", "torch|jax"), ("torch", "jax|jnp"), ("jax", "torch")])
def test_a_module_speaks_of_one_library(backend, others):
    for text, _ in SPECS.values():
        spec = tc.parse(text)
        assert not re.search(rf"\b(xp|{others})\b", spec.code(*spec.derivatives, backend=backend))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "text",
    [
        "y[0] = w[0]\ny[t] = y[t-1] / 2 + x[t-1]",
        "y[0] = w[0]\ny[1] = 1\ny[t] = y[t-1] - y[t-2] + x[t]",
        "y[i] = sum[j: j<=i](w[j] * x[i-j])",
        "y[i] = sum[j: 2*j<i](w[j] * x[i-2*j-1])",
        "y[j] = sum[i: i==last](w[j] * x[i])",
    ],
)
def test_sizes_that_follow_from_conditions_and_starts(text, backend):
    convert = np.copy if backend == "numpy" else CONVERTERS[backend]()
    evaluate, function = exported(text, "y", backend=backend), tc.parse(text)["y"]
    for m, n in [(1, 0), (2, 4), (4, 2)]:
        assert_same(evaluate(w=convert(normal(m)), x=convert(normal(n))), function(w=normal(m), x=normal(n)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_singular_matrix_that_a_condition_excludes(backend):
    convert = np.copy if backend == "numpy" else CONVERTERS[backend]()
    evaluate = exported("G[k,i,j] = inv(C[k,:,:])[i,j]\ny = sum[k,i: k!=1](G[k,i,i])", "y", backend=backend)
    assert_same(evaluate(C=convert(np.stack([np.eye(2), np.ones((2, 2)), 2 * np.eye(2)]))), np.array(3.0))


def test_it_needs_no_tensorcalc(tmp_path):
    text, _ = SPECS["lookups"]
    (tmp_path / "model.py").write_text(tc.parse(text).code("g"))
    script = (
        "import sys, model; model.evaluate(E=[[1, 2]], word=[0], label=[1]); assert 'tensorcalc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_it_is_clean_under_ruff(tmp_path):
    ruff = shutil.which("ruff", path=Path(sys.executable).parent) or pytest.skip("ruff is not installed")
    for name, (text, _) in SPECS.items():
        for backend in BACKENDS:
            spec = tc.parse(text)
            (tmp_path / f"{name}_{backend}.py").write_text(spec.code(*spec.derivatives, backend=backend))
    command = [ruff, "check", "--isolated", "--no-cache", "--line-length=120", "--extend-select=E,W,I", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_names_that_python_or_the_module_has_a_use_for():
    names = ["lambda", "np", "dtype", "inputs", "size", "sizes", "require", "t1", "ϕ", "φ", "lambda_1", "evaluate"]
    evaluate = exported("y[i] = " + " + ".join(f"{k + 1} * {name}[i]" for k, name in enumerate(names)), "y")
    inputs = {name: np.full(2, 10.0**k) for k, name in enumerate(names)}
    assert_same(evaluate(**inputs), sum((k + 1) * x for k, x in enumerate(inputs.values())))
    with pytest.raises(ValueError, match="typo"):
        evaluate(**inputs, typo=1)


def test_numbers_in_an_array_of_objects():
    evaluate = exported("y[i] = 2 * x[i]", "y")
    assert_same(evaluate(x=np.array([1, 2.5], object)), np.array([2.0, 5]))
    with pytest.raises(ValueError, match="real"):
        evaluate(x=[1, None])


def test_sizes_come_from_any_input_or_by_name():
    evaluate = exported("shape x[N]\ny[i] = 2 * x[i]\nJ[i,j] = diff(y[i], x[j])", "J")
    assert_same(evaluate(N=2), 2 * np.eye(2))
    assert_same(evaluate(x=[1, 2, 3]), 2 * np.eye(3))
    with pytest.raises(ValueError, match="pass x or N"):
        evaluate()


def test_functions_are_bound_at_export_or_passed():
    text, x = "function f\nL = sum[i](f(x[i]))\ng[i] = diff(L, x[i])", normal(3).astype(np.float32)
    assert_same(exported(text, "g", f="sin")(x=x), np.cos(x))
    assert_same(exported(text, "g")(x=x, f=(np.sin, np.cos)), np.cos(x))


@pytest.mark.parametrize(
    ("text", "inputs", "word"),
    [
        ("y[i] = a[i] + b[i]", {"a": [1, 2], "b": [1]}, "b has shape"),
        ("y[i] = a[i] + b[i]", {"a": [1, 2], "b": [[1], [2]]}, "b has shape"),
        ("shape a[3]\ny = a[i] * a[i]", {"a": [1, 2]}, "a has shape"),
        ("y = a[2]", {"a": [1, 2]}, "outside"),
        ("y = sum[i: i>1](b[i] * a[i-1])", {"a": [1, 2], "b": [1, 2, 3, 4]}, "outside"),
        ("d[i] = a[i+1] - a[i]\ny = d[i] * b[i]", {"a": [1, 2, 3], "b": [1]}, "index i"),
        ("y[n] = a[k[n]]", {"a": [1, 2], "k": [-1]}, "whole numbers"),
        ("y[n] = a[k[n]+1]", {"a": [1, 2], "k": [1]}, "outside"),
        ("symmetric a\ny = a[0,1]", {"a": [[1, 2], [3, 4]]}, "symmetric"),
        ("y = 2 * a", {"a": 1j}, "real"),
    ],
)
def test_bad_inputs_are_refused(text, inputs, word):
    evaluate = exported(text, "y")
    with pytest.raises(ValueError, match=word):
        evaluate(**inputs)


@pytest.mark.parametrize("options", [{"backend": "fortran"}, {"f": [np.sin]}, {"typo": 3}])
def test_bad_requests_are_refused(options):
    with pytest.raises(tc.TensorCalcError):
        tc.parse("function f\ny = f(x)").code("y", **options)

"""Blocks, threads and fused kernels give the numbers of the plain plan, in the memory that they promise."""

import multiprocessing
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from itertools import accumulate

import numpy as np
import pytest
import scipy.special
import threadpoolctl

import tensorcalc as tc
from benchmarks.workloads import WORKLOADS
from tensorcalc.execution.fast import relay, threads
from tensorcalc.execution.fast.accelerate import load_plan
from tensorcalc.execution.fast.blocks import Blocks
from tensorcalc.planning import plan
from tensorcalc.planning.settings import Settings
from tests.forcing import BLOCKS, OPENED, TWO_CORES, compile_with

needs_numba = pytest.mark.skipif(not find_spec("numba"), reason="Numba is not installed")
BACKENDS = ["numpy", pytest.param("numba", marks=needs_numba)]

# A spec, its outputs, and the shapes of its inputs. An integer input lies below 4.
KINDS = {
    "every reduction across blocks": (
        "u[n,i] = tanh(x[n,i])\na[i] = max[n](u[n,i])\nb[i] = min[n](u[n,i])\nc = prod[n,i](1 + u[n,i]/9)",
        "a b c",
        {"x": (11, 3)},
    ),
    "one array along both axes": ("K[a,b] = exp(-sum[d]((x[a,d] - x[b,d])**2)) * w[b]", "K", {"x": (7, 2), "w": (7,)}),
    "a result that others need whole": ("y[n,i] = exp(x[n,i]) / sum[m](exp(x[m,i])) + x[i,n]", "y", {"x": (6, 6)}),
    "labels": (
        "p[n,k] = log_softmax[k](z[n,k])\nL = sum[n](p[n, id[n]])\ng[n,k] = diff(L, z[n,k])",
        "L g",
        {"z": (9, 4), "id": (9,)},
    ),
    "padded strides": (
        "y[n,i] = relu(w[k] * pad(x[n,2*i+k-1])) * e[n,i]\ng[n,i] = diff(sum[m,j](y[m,j]), x[n,i])",
        "y g",
        {"x": (5, 8), "w": (3,), "e": (5, 4)},
    ),
    "an excluded infinity": (
        "y[a] = sum[b: b<a](A[a,b] / (x[a] - x[b]) * log((x[a] - x[b])**2))",
        "y",
        {"A": (6, 6), "x": (6,)},
    ),
    "two steps back, batch first": (
        "h[n,-1,i] = 0\nh[n,-2,i] = s[n,i]\nh[n,t,i] = sin(W[i,j] * h[n,t-1,j] + x[n,t,i]) - h[n,t-2,i] / 2\n"
        "g[i,j] = diff(sum[n,t,k](h[n,t,k]**2), W[i,j])",
        "h g",
        {"W": (5, 5), "x": (9, 4, 5), "s": (9, 5)},
    ),
    "a batch that mixes in time": (
        "h[-1,n,i] = 0\nh[t,n,i] = tanh(x[t,n,i] + mean[m](h[t-1,m,i]) + A[n,m] * h[t-1,m,i])",
        "h",
        {"x": (3, 6, 2), "A": (6, 6)},
    ),
    "the same result twice": ("a[n,i] = exp(x[n,i])\nb[i,n] = a[n,i]\nc[n,i] = a[n,i]", "a b c", {"x": (7, 3)}),
    "an empty axis": ("y[n] = sum[i](exp(x[n,i])) + b[n]", "y", {"x": (5, 0), "b": (5,)}),
}


@pytest.fixture
def two_threads():
    with threadpoolctl.threadpool_limits(2, "blas"):
        yield


def listed(result):
    return list(result) if isinstance(result, tuple) else [result]


def assert_same(results, expected, tolerance=1e-11):
    for got, want in zip(listed(results), listed(expected), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max(initial=0))


def workload_inputs(name, scale):
    return WORKLOADS[name].inputs(np.random.default_rng(0), lambda n: max(3, round(n * scale)))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS)
def test_blocks_keep_the_numbers(kind, backend, two_threads):
    text, names, shapes = KINDS[kind]
    rng = np.random.default_rng(0)
    inputs = {name: rng.integers(4, size=s) if name == "id" else rng.normal(size=s) for name, s in shapes.items()}
    expected = tc.parse(text).compile(*names.split())(**inputs)
    function = compile_with(BLOCKS, tc.parse(text), *names.split(), backend=backend)
    results = listed(function(**{name: np.asfortranarray(array) for name, array in inputs.items()}))
    assert "blocks" in str(function.plan(**inputs)) or kind in ("an empty axis", "a batch that mixes in time")
    assert_same(tuple(results), expected)
    assert not any(np.shares_memory(a, b) for k, a in enumerate(results) for b in results[:k])


STENCILS = {
    "neighbours of a computed array": ("L = sum[i: i<last]((x[i+1] - x[i]**2)**2 + exp(x[i]))", {"x": (23,)}),
    "a window": ("y[i] = w[k] * x[i+k]\nL = sum[i](sin(y[i]))", {"x": (29,), "w": (3,)}),
    "a padded window": (
        "y[i] = w[k] * pad(x[i+k-2]) * e[i]\nL = sum[i](sin(y[i]))",
        {"x": (19,), "w": (4,), "e": (19,)},
    ),
    "ends and a strip": ("L = x[0]**2 + sin(x[last]) + sum[i: i<3](exp(x[i])) + sum[i](x[i]**3)", {"x": (17,)}),
    "two stages": (
        "a[i] = tanh(pad(x[i+1]) - x[i])\nb[i] = tanh(a[i] - pad(a[i-2]))\nL = sum[i](b[i]**2)",
        {"x": (31,)},
    ),
    "mostly padding": ("L = sum[i](sin(pad(x[i-9]) * e[i]) + pad(x[i+1])**3)", {"x": (14,), "e": (14,)}),
    "far apart": ("L = sum[i: i<9](sin(x[i] * x[i+11]))", {"x": (22,)}),
    "backwards": ("L = sum[i: i>0](sin(x[last-i] * x[i-1]))", {"x": (13,)}),
    "two axes": (
        "L = sum[i,j: i<last, j>0](cos(x[i+1,j] - x[i,j-1]) * w[i]) + x[i,i] * w[i]",
        {"x": (9, 9), "w": (9,)},
    ),
    "a short first axis": ("L = sum[c,i: i>1](tanh(sum[d](M[c,d] * x[d,i-2]) * x[c,i]))", {"x": (2, 21), "M": (2, 2)}),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", STENCILS)
def test_bands_keep_the_numbers(kind, backend, two_threads):
    text, shapes = STENCILS[kind]
    at = ",".join("pq"[: len(shapes["x"])])
    spec, rng = tc.parse(f"{text}\ng[{at}] = diff(L, x[{at}])"), np.random.default_rng(0)
    inputs = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    expected, function = spec["g"](**inputs), compile_with(BLOCKS, spec, "g", backend=backend)
    assert "overlapping blocks" in str(function.plan(**inputs))
    assert_same(function(**inputs), expected, 1e-14)


def falls_back(function, x):
    """Whether the segments fail to join: seen by running the plan with zeros in place of the loop in order."""
    whole = function.plan(x=x).plan
    [step] = [step for step in whole.steps if isinstance(step, relay.Relay)]
    zero, [h] = plan.Operand(plan.Value((), "number")), step.outputs
    zeros = plan.Fill(plan.Operand(h, tuple(dim.slot(axis) for axis, dim in enumerate(h.dims))), (zero,))
    step.in_order = replace(step.in_order, steps=[plan.Number(zero, (), 0.0), zeros])
    with np.errstate(all="ignore"):
        return not load_plan(whole, x.dtype)(x, x.dtype)[0].any()


def in_order(step, x):
    return np.array(list(accumulate(x, step, initial=np.ones(x.shape[1:])))[1:])


@pytest.mark.parametrize(
    ("body", "step", "joins"),
    [
        ("h[t-1,i] / 3 + x[t,i]", lambda h, x: h / 3 + x, True),
        ("sin(sum[j](h[t-1,j]) / 4 + x[t,i])", lambda h, x: np.sin(h.sum() / 4 + x), True),
        ("0.85 * h[t-1,i] + x[t,i]", lambda h, x: 0.85 * h + x, True),
        ("h[t-1,i] + x[t,i]", lambda h, x: h + x, False),
        ("tanh(5 * h[t-1,i] + 1.5 * x[t,i])", lambda h, x: np.tanh(5 * h + 1.5 * x), False),
        ("h[t-1,i] / 3 + log(x[t,i] + 3)", lambda h, x: h / 3 + np.log(x + 3), False),
    ],
    ids=["forgets", "mixes", "forgets slowly", "never forgets", "keeps its sign", "turns to NaN"],
)
def test_segments_give_the_loop_in_order(body, step, joins):
    x = np.random.default_rng(0).normal(size=(3001, 2))
    forwards, backwards = f"h[-1,i] = 1\nh[t,i] = {body}", f"h[last+1,i] = 1\nh[t,i] = {body.replace('t-1', 't+1')}"
    with np.errstate(invalid="ignore"):
        expected = in_order(step, x)
    np.testing.assert_allclose(tc.parse(forwards)["h"](x=x), expected, rtol=1e-12)
    np.testing.assert_allclose(tc.parse(backwards)["h"](x=x[::-1])[::-1], expected, rtol=1e-12)
    assert "segments" in str(tc.parse(forwards).compile("h").plan(x=x))
    assert falls_back(tc.parse(forwards).compile("h"), x) is not joins
    assert falls_back(tc.parse(backwards).compile("h"), x[::-1]) is not joins


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads_agree_with_their_hand_derivations(name, backend, two_threads):
    workload, inputs = WORKLOADS[name], workload_inputs(name, 0.05)
    settings = BLOCKS if backend == "numpy" else TWO_CORES
    results = compile_with(settings, tc.parse(workload.spec), *workload.outputs, backend=backend)(**inputs)
    assert_same(results, workload.hand(**inputs), 1e-4 if "float32" in name else 1e-9)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_array_larger_than_any_input_or_result_never_exists(backend, two_threads):
    x = np.random.default_rng(0).normal(size=(2, 3000, 3))
    function = compile_with(
        TWO_CORES, tc.parse("y[s,a] = sum[b](exp(-sum[d]((x[s,a,d] - x[s,b,d])**2)))"), "y", backend=backend
    )
    function(x=x)
    tracemalloc.start()
    y = function(x=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, function.plan(x=x).peak_memory) < 40e6  # the differences alone are 432 MB
    np.testing.assert_allclose(y[1, 7], np.exp(-((x[1] - x[1, 7]) ** 2).sum(1)).sum())


def test_a_refusal_in_a_block_reaches_the_caller(two_threads):
    C = np.tile(np.eye(3), (4000, 1, 1))
    C[-1] = 0
    function = compile_with(TWO_CORES, tc.parse("G[k,i,j] = 2 * inv(C[k,:,:])[i,j]"), "G")
    assert "blocks" in str(function.plan(C=C))
    with pytest.raises(tc.TensorCalcError, match="C is singular"):
        function(C=C)


def blas_threads():
    return {library["num_threads"] for library in threads._blas().info()}


def test_the_pool_leaves_the_limit_of_blas_alone(two_threads):
    both = threading.Barrier(2, timeout=20)
    assert threads.run_all([lambda: (both.wait(), blas_threads())[1]] * 2, 2) == [blas_threads()] * 2


def threads_of_blocks(text, **shapes):
    steps = compile_with(TWO_CORES, tc.parse(text), "y").plan(**shapes).plan.steps
    return [step.cores if isinstance(step, Blocks) else type(step) for step in steps]


def test_a_large_product_has_the_threads_of_blas_and_the_rest_has_ours():
    layer = "y[n] = sum[j](tanh(X[n,d] * W[d,j]))"
    assert threads_of_blocks(layer, X=(8000, 64), W=(64, 128)) == [plan.Contract, 2]
    assert threads_of_blocks(layer, X=(800_000, 64), W=(64, 128)) == [1]  # in blocks, to bound memory
    assert threads_of_blocks("y[n] = tanh(X[n,d] * w[d])", X=(800_000, 8), w=(8,)) == [2]


def test_calls_from_several_threads_round_their_products_alike(two_threads):
    spec = tc.parse("L = sum[n,j](tanh(X[n,d] * W[d,j])**2)\ng[d,j] = diff(L, W[d,j])")
    function, rng = compile_with(TWO_CORES, spec, "L", "g"), np.random.default_rng(0)
    inputs = {"X": rng.normal(size=(10_007, 29)), "W": rng.normal(size=(29, 43))}
    expected = function(**inputs)
    with ThreadPoolExecutor(3) as pool:
        for results in pool.map(lambda _: function(**inputs), range(6)):
            assert_same(results, expected, 0)


def test_the_users_thread_limit_holds(two_threads):
    with threadpoolctl.threadpool_limits(1):
        assert set(threads.run_all([lambda: (np.ones(10**6).sum(), threading.get_ident())[1]] * 8, 2)) == {
            threading.get_ident()
        }


def test_results_do_not_depend_on_the_threads_that_are_free(two_threads):
    workload, inputs = WORKLOADS["layernorm"], workload_inputs("layernorm", 0.5)
    function = compile_with(TWO_CORES, tc.parse(workload.spec), *workload.outputs)
    before = blas_threads(), np.getbufsize()
    assert "blocks" in str(function.plan(**inputs))
    expected = function(**inputs)
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(lambda _: function(**inputs), range(8)):
            assert_same(results, expected, 0)
    assert (blas_threads(), np.getbufsize()) == before


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_its_own_pool(two_threads):
    def meet():
        threads.run_all([threading.Barrier(2, timeout=20).wait] * 2, 2)

    meet()
    child = multiprocessing.get_context("fork").Process(target=meet)
    child.start()
    child.join()
    assert child.exitcode == 0


@needs_numba
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_fused_functions_are_accurate_over_their_whole_range(dtype):
    references = {name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "tanh", "sign", "sqrt")}
    references |= {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "softplus": lambda x: np.logaddexp(0, x)}
    references |= {"relu": lambda x: np.maximum(x, 0), "step": lambda x: np.heaviside(x, 0)}
    references["erf"] = lambda x: scipy.special.erf(x.astype(float))
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    magnitudes = np.exp(rng.uniform(np.log(info.smallest_subnormal), np.log(info.max) - 1, 4000))
    edges = [0, 1, np.inf, np.nan, info.max, info.tiny, np.log(info.max) - 1e-3]
    x = np.concatenate([rng.normal(size=4000), rng.uniform(0, np.log(info.max), 4000), magnitudes, edges])
    x = np.concatenate([x, -x]).astype(dtype)
    spec = tc.parse("\n".join(f"y_{name}[i] = {name}(x[i])" for name in references))
    results = spec.compile(*(f"y_{name}" for name in references), backend="numba")(x=x)
    with np.errstate(all="ignore"):
        for (name, reference), got in zip(references.items(), results):
            want = reference(x.astype(np.longdouble)).astype(dtype)
            np.testing.assert_allclose(got, want, rtol=4 * info.eps, atol=info.tiny, err_msg=name)


@needs_numba
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("rows", "columns", "depth"), [(4, 5, 13), (7, 33, 6), (25, 71, 9), (13, 128, 4), (67, 37, 9), (65, 11, 1031)]
)
def test_tiles_cover_any_shape(rows, columns, depth, dtype):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(2, rows, depth)).astype(dtype), rng.normal(size=(2, columns, depth)).astype(dtype)
    spec = tc.parse("C[s,i,j] = A[s,i,k] * B[s,j,k]\nD[i,j] = A[s,i,k] * E[s,k,j]")
    function = compile_with(Settings(cores=1), spec, "C", "D", backend="numba")
    inputs = {"A": A, "B": B, "E": B.mT.copy()}
    assert function.plan(**inputs).plan.steps[0].nest.source.count("product(") == 2
    assert_same(function(**inputs), (A @ B.mT, (A @ B.mT).sum(0)), 40 * np.finfo(dtype).eps)


@needs_numba
def test_fusing_keeps_the_order_of_additions_and_nan_in_a_maximum():
    spec = tc.parse("y[i] = (x[i] + b[i]) - c[i]\nm = max[i](z[i])")
    z = np.where(np.arange(100) == 37, np.nan, 1)
    y, m = spec.compile("y", "m", backend="numba")(x=np.ones(100), b=np.full(100, 1e20), c=np.full(100, 1e20), z=z)
    assert not y.any() and np.isnan(m)


@needs_numba
def test_batch_sizes_share_a_kernel():
    from tensorcalc.execution.fast.fused.compiler import compiled

    function = tc.parse("y[i] = mean[n](exp(x[n,i]) * x[n,i])").compile("y", backend="numba")
    function(x=np.ones((30, 8)))
    before = compiled.cache_info().misses
    np.testing.assert_allclose(function(x=np.ones((47, 8))), np.e)
    assert compiled.cache_info().misses == before


@needs_numba
@pytest.mark.parametrize("size", [30, 700])
def test_a_fused_maximum_finds_the_entry_that_it_came_from(size):
    spec = tc.parse("m[k] = max[l](a[k] * x[l])\ng[k,l] = diff(m[k], x[l])")
    inputs = dict(zip("ax", np.random.default_rng(0).normal(size=(2, size))))
    assert_same(spec.compile("g", backend="numba")(**inputs), spec["g"](**inputs))


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_excluded_infinity_does_not_leak_from_a_block(backend, two_threads):
    rng = np.random.default_rng(0)
    A, V = rng.normal(size=(900, 900)), rng.normal(size=(900, 40))
    V[-1] = np.inf
    function = compile_with(TWO_CORES, tc.parse("y[a,c] = sum[b: b<a](A[a,b] * V[b,c])"), "y", backend=backend)
    assert_same(function(A=A, V=V), np.tril(A, -1)[:, :-1] @ V[:-1])


def test_a_small_definition_is_opened_only_when_forced():
    spec, shapes = tc.parse("B[i,j] = A[i,k] * A[k,j]\ny[i] = B[i,j] * x[j]"), {"x": (3,), "A": (3, 3)}
    assert "B[" in str(spec.compile("y").plan(**shapes))
    assert "B[" not in str(compile_with(OPENED, spec, "y").plan(**shapes))


def test_a_running_sum_forms_no_mask():
    function = tc.parse("shape x[N], w[N]\ny[i] = sum[j: j<=i](w[i] * x[j])").compile("y")
    assert function.plan(x=(20000,), w=(20000,)).operations < 10**6


@pytest.mark.parametrize("backend", BACKENDS)
def test_long_sums_keep_the_digits_of_float32(backend):
    x = np.full(3_000_001, 0.1, np.float32)
    function = tc.parse("a = sum[i](x[i])\nb = sum[i](x[i]**2)").compile("a", "b", backend=backend)
    assert_same(function(x=x), (x.sum(), np.square(x).sum()), 5e-6)


COX = """z[j] = X[j,a] * w[a]
L = sum[i: i<last](d[i] * (z[i] - log(sum[j: j>i](exp(z[j])))))
M = sum[i](d[i] * (z[i] - log(sum[j: j>=i](exp(z[j])))))
g[a] = diff(M, w[a])
H[a,b] = diff(M, w[a], w[b])
shape X[N,_], d[N], r[N], s[N]
r[i] = logsumexp[j: j<i](z[j])
s[i] = sum[j](softmax[j: j<i](z[j]) * d[j])"""


@pytest.mark.parametrize("name", "LMgHrs")
@pytest.mark.parametrize("spread", [1, 300])
def test_running_exponentials_take_linear_time_and_any_range(name, spread):
    rng, function = np.random.default_rng(0), tc.parse(COX).compile(name)
    inputs = {"X": rng.normal(size=(200, 2)), "w": [spread, -spread], "d": rng.normal(size=200)}
    result = function(**inputs)
    assert function.plan(X=(10**5, 2), w=(2,), d=(10**5,)).operations < 10**8
    entry_by_entry = compile_with(Settings(largest_plain_mask=np.inf), tc.parse(COX), name)
    np.testing.assert_allclose(result, entry_by_entry(**inputs), rtol=1e-11, atol=1e-11)


def test_the_gradient_of_a_running_product_is_quadratic_and_right_at_a_zero():
    spec = tc.parse("shape a[N], c[N]\nL = sum[i](c[i] * prod[j: j<i](a[j]))\ng[k] = diff(L, a[k])")
    assert spec.compile("g").plan(a=(1000,), c=(1000,)).operations < 2e7
    np.testing.assert_allclose(spec["g"](a=[2, 0, 3, 5], c=[1, 1, 1, 1]), [1, 8, 0, 0])


@needs_numba
def test_a_fused_plan_shows_its_numbers():
    assert "2 * x[i]" in str(tc.parse("y[i] = exp(2 * x[i])").compile("y", backend="numba").plan(x=(9,)))


def test_a_masked_total_runs_in_blocks(two_threads):
    A, B = np.random.default_rng(0).normal(size=(2, 900, 900))
    function = compile_with(TWO_CORES, tc.parse("y = sum[a,b: b<a](exp(A[a,b]) * B[a,b] * B[b,0])"), "y")
    assert "blocks" in str(function.plan(A=A, B=B))
    np.testing.assert_allclose(function(A=A, B=B), np.tril(np.exp(A) * B * B[:, 0], -1).sum())

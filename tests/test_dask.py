"""Dask arrays stay lazy and chunked, also on a cluster whose workers cannot hold the data."""

import os
import signal
import time

import numpy as np
import pytest
from libraries import SPECS, assert_same, normal

import tensorcalc as tc

da = pytest.importorskip("dask.array")
LOGISTIC = tc.parse(SPECS["regression"][0]).compile("g", "H")


def largest_chunk(result):
    """The most entries of any array that a task gives."""
    from dask.callbacks import Callback

    values = {}
    with Callback(posttask=lambda key, value, *_: values.update({key: value})):
        result.persist(scheduler="synchronous", optimize_graph=False)
    return max(value.size for value in values.values() if isinstance(value, np.ndarray))


def test_nothing_runs_before_compute():
    def fail(chunk):
        raise ZeroDivisionError

    X = da.ones((6, 3), chunks=2).map_blocks(fail, meta=np.empty((0, 0)))
    g, _ = LOGISTIC(X=X, y=np.ones(6), w=np.ones(3))
    with pytest.raises(ZeroDivisionError):
        g.compute()


def test_a_sum_over_the_batch_is_one_task_a_chunk():
    g, H = LOGISTIC(X=da.ones((40, 3), chunks=(10, 3)), y=da.ones(40, chunks=7), w=np.ones(3))
    assert len({key for key in [*g.dask, *H.dask] if key[0].startswith("plan") and len(key) == 2 and key[1] == 3}) == 1


@pytest.mark.parametrize(
    ("text", "chunks"),
    [
        ("L = sum[n](logsumexp[k](X[n,k]) - X[n,label[n]])\ny[n,k] = diff(L, X[n,k])", ((10,) * 6, (4,))),
        ("L = sum[n,k](X[n,k] * tanh(E[label[n],k]))\ny[v,k] = diff(L, E[v,k])", ((4,), (4,))),
        (
            "h[n,-1] = 0\nh[n,t] = tanh(h[n,t-1] + X[n,t])\nL = sum[n](h[n,last])\ny[n,t] = diff(L, X[n,t])",
            ((10,) * 6, (4,)),
        ),
        ("L = sum[n,k]((X[n+1,k] - X[n,k])**2)\ny[n,k] = diff(L, X[n,k])", ((10,) * 6, (4,))),
        ("y[n,m] = X[n,k] * X[m,k]", ((10,) * 6,) * 2),
    ],
)
def test_the_batch_is_never_gathered(text, chunks):
    spec = tc.parse(text)
    inputs = {"X": normal(60, 4), "label": np.arange(60) % 4, "E": normal(4, 4)}
    inputs = {name: inputs[name] for name in spec.inputs}
    result = spec["y"](**inputs | {"X": da.from_array(inputs["X"], chunks=(10, 4))})
    assert result.chunks == chunks
    assert largest_chunk(result) <= 100
    assert_same(result, spec["y"](**inputs))


def test_unknown_chunk_sizes_are_refused():
    x = da.arange(5, chunks=2)
    with pytest.raises(tc.TensorCalcError, match="compute_chunk_sizes"):
        tc.parse("s = x[i] * x[i]")["s"](x=x[x > 1])


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="kills a worker with a POSIX signal")
def test_a_cluster_with_more_data_than_memory_that_loses_a_worker():
    distributed = pytest.importorskip("distributed")
    limit, rows, columns, repeats = 400e6, 1000, 16, 125
    count = int(3 * 2 * limit / (8 * rows * repeats * columns)) + 1
    base, signs, w = normal(rows, columns), np.sign(normal(rows)), normal(columns) / 4

    def block(block_id):
        """The data repeat, so that the answer is cheap to know."""
        return np.tile(base * (1 + block_id[0] % 3), (repeats, 1))

    batches = (rows * repeats,) * count
    X = da.map_blocks(block, chunks=(batches, (columns,)), meta=np.empty((0, 0)))
    y = da.map_blocks(lambda: np.tile(signs, repeats), chunks=(batches,), meta=np.empty(0))
    parts = [LOGISTIC(X=base * (1 + k), y=signs, w=w) for k in range(3)]
    expected = tuple(repeats * sum(parts[k % 3][n] for k in range(count)) for n in range(2))
    assert X.nbytes > 3 * 2 * limit

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=limit, **options)
    with cluster, distributed.Client(cluster) as client:
        assert_same(da.compute(*LOGISTIC(X=X, y=y, w=w)), expected)

        victim, process = next(iter(client.run(os.getpid).items()))

        def done():
            return client.run(lambda dask_worker: dask_worker.state.executed_count, workers=[victim])[victim]

        first = done()
        futures = client.compute(LOGISTIC(X=X, y=y, w=w))
        while done() < first * 1.2 and not futures[1].done():
            time.sleep(0.02)
        assert not futures[1].done()
        os.kill(process, signal.SIGKILL)
        assert_same(tuple(client.gather(futures)), expected)

"""Arrays as people bring them, many threads, pickling, bounded memory, and being a guest in the user's process."""

import gc
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import tensorcalc as tc
from tensorcalc.algebra import graph, nodes
from tensorcalc.execution.compiled import KEPT

TEXT = """
symmetric S
h[-1,j] = 0
h[t,j] = tanh(S[j,k] * h[t-1,k] + X[t,j])
L = h[t,c[t]] * m[t] + logdet(S) + pad(X[t+1,j]) * X[t,j]
g[t,j] = diff(L, X[t,j])
"""
SPEC = tc.parse(TEXT)
DATA = {"X": np.tri(4, 3), "S": np.eye(3), "c": np.array([0, 1, 1, 0]), "m": np.array([1.0, 0, 1, 1])}


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def in_pandas(array):
    return pd.DataFrame(array) if array.ndim == 2 else pd.Series(array, index=range(len(array), 0, -1))


FORMS = {
    "strided": lambda array, path: np.repeat(array[::-1], 2, axis=0)[::-2],
    "column-major": lambda array, path: np.asfortranarray(array),
    "read-only": lambda array, path: np.broadcast_to(array, array.shape),
    "memory-mapped": mapped,
    "big-endian": lambda array, path: array.astype(array.dtype.newbyteorder(">")),
    "boolean": lambda array, path: array.astype(bool),
    "pandas": lambda array, path: in_pandas(array),
    "nullable pandas": lambda array, path: in_pandas(array).convert_dtypes(),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_an_array_gives_the_same_result(form, tmp_path):
    inputs = {name: FORMS[form](array, tmp_path / f"{name}.npy") for name, array in DATA.items()}
    np.testing.assert_allclose(SPEC["g"](**inputs), SPEC["g"](**DATA), strict=True)
    assert SPEC.check(**inputs).ok


def test_threads_can_share_a_spec_from_its_first_use():
    def work(spec):
        return spec["g"](**DATA).tolist(), str(spec["g"]), str(spec.check(examples=1))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            results = list(pool.map(work, [tc.parse(TEXT), tc.parse(TEXT)] * 3))
    finally:
        sys.setswitchinterval(interval)
    assert results == [work(SPEC)] * 6


def test_a_spec_and_its_tensors_can_be_pickled_after_use():
    expected = SPEC["g"](**DATA)
    spec, tensor, function = pickle.loads(pickle.dumps([SPEC, SPEC["g"], SPEC.compile("g")]))
    for each in (spec["g"], tensor, function):
        np.testing.assert_array_equal(each(**DATA), expected)


def growth(work, warm_up, count):
    """How many more objects are alive after `count` further rounds."""
    alive = []
    for rounds in (range(warm_up), range(warm_up, warm_up + count)):
        for number in rounds:
            work(number)
        gc.collect()
        alive.append(len(gc.get_objects()))
    return alive[1] - alive[0]


def test_more_shapes_leave_no_more_objects():
    gradient = tc.parse("g[k] = diff(sum[i](tanh(W[i,j] * x[j])), x[k])")["g"]
    assert growth(lambda n: gradient(W=np.ones((n + 2, 2)), x=np.ones(2)), 2 * KEPT, 200) < 100


def numbered(n):
    return tc.parse(f"g[j] = diff(sum[i](sin({n + 2} * x{n}[i])), x{n}[j])")


def test_more_specs_leave_no_more_objects():
    assert growth(lambda n: numbered(n)["g"](**{f"x{n}": np.ones(2)}), 10, 100) < 50


def test_a_spec_that_was_printed_and_checked_is_let_go():
    def used(spec):
        assert str(spec["g"]) and spec.code("g") and spec.check(examples=1)
        return weakref.ref(spec.program)

    programs = [used(numbered(n)) for n in range(24)]
    gc.collect()
    assert not any(program() for program in programs[:12])


# Its names and numbers are used nowhere else, so no spec that is still alive shares a node with it.
SHORT_LIVED = """
function f
brief[-1,j] = 0
brief[t,j] = f(weight[j,k] * brief[t-1,k] + 17 * source[t,j])
loss = sum[t](brief[t,chosen[t]]) + sum[t,j: t>j](source[t,j]**2)
slope[t,j] = diff(loss, source[t,j])
claim slope[t,j] == diff(loss, source[t,j])
claim slope[t,j] == -diff(loss, source[t,j])
"""
ITS_INPUTS = {"weight": np.eye(2), "source": np.ones((3, 2)), "chosen": [0, 1, 1], "f": "tanh"}
USES = {
    "parse": lambda spec: str(spec),
    "print": lambda spec: (str(spec["slope"]), spec["slope"].latex(), str(spec["slope"].steps())),
    "check": lambda spec: spec.check(examples=2),
    "export": lambda spec: spec.code("slope"),
    "call": lambda spec: spec["slope"](**ITS_INPUTS),
}


@pytest.mark.parametrize("use", USES)
def test_a_dropped_spec_is_freed_with_its_program_and_its_nodes(use):
    def references():
        spec = tc.parse(SHORT_LIVED)
        USES[use](spec)
        algebras = [spec.program.algebra, spec.program.algebra.for_computing()]
        found = graph.walk([each("slope") for algebra in algebras for each in (algebra.written, algebra.derived)])
        own = [node for node in found if any(isinstance(part, nodes.Input) for part in graph.walk([node]))]
        assert len(own) > 20
        return [weakref.ref(each) for each in (spec, spec.program, *own)]

    dropped = references()
    gc.collect()
    assert [type(reference()).__name__ for reference in dropped if reference() is not None] == []


@pytest.mark.parametrize(
    ("read", "text"), [(tc.parse, TEXT), (tc.parse_latex, "$y_i = W_{ij} x_j$")], ids=["tc", "tex"]
)
def test_parsing_leaves_the_garbage_collector_on(read, text):
    was_enabled, previous = set(), sys.getprofile()
    sys.setprofile(lambda frame, event, argument: was_enabled.add(gc.isenabled()))
    try:
        read(text)
    finally:
        sys.setprofile(previous)
    assert was_enabled == {True}

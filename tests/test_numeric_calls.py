"""The rules for calling a compiled function."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.execution import compiled, lookup_checker

DOUBLE = tc.parse("r[i] = 2 * x[i]").compile("r")


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "x",
    [
        [1, 0, 1],
        (Fraction(1), 0, True),
        np.array([True, False, True]),
        np.array([1, 0, 1], np.uint8),
        np.array([1, 0, 1], ">f8"),
        np.array([1.0, 9, 0, 9, 1])[::-2],
        read_only(np.array([1.0, 0, 1])),
    ],
)
def test_odd_arrays_give_float64(x):
    result = DOUBLE(x=x)
    assert result.tolist() == [2, 0, 2] and result.dtype == np.float64


def test_a_memory_map_gives_a_plain_array(tmp_path):
    np.save(tmp_path / "x.npy", [1.0, 2.0])
    assert type(DOUBLE(x=np.load(tmp_path / "x.npy", mmap_mode="r"))) is np.ndarray


@pytest.mark.parametrize(
    ("x", "c", "expected"),
    [("f4", 2, "f4"), ("f4", 2.5, "f4"), ("f2", 2, "f4"), ("f4", np.float32(2), "f4"), ("f4", np.float64(2), "f8")],
)
def test_precision(x, c, expected):
    assert tc.parse("r[i] = sqrt(2) * log(c) * x[i]")["r"](x=np.ones(2, x), c=c).dtype == expected


@pytest.mark.parametrize(
    ("x", "words"),
    [
        ([1j], "complex"),
        (["a"], "text"),
        ("abc", "text"),
        (np.ma.array([1.0]), "masked"),
        ([[1], [1, 2]], "not an array"),
        (None, "not real numbers"),
    ],
)
def test_other_values_are_refused(x, words):
    with pytest.raises(tc.TensorCalcError, match=f"x .*{words}"):
        DOUBLE(x=x)


@pytest.mark.parametrize(
    ("text", "inputs", "words"),
    [
        ("r = a * beta", {"a": 1}, "without the input beta"),
        ("r = a * beta", {"a": 1, "betta": 1}, "Did you mean beta"),
        ("b = 2 * a\nr = b", {"a": 1, "b": 1}, "b is defined"),
        ("function f\nr = f(a)", {"a": 1}, "without the function f"),
        ("function f\nr = f(a)", {"a": 1, "f": 3}, "f is a function"),
        ("function f\nr = diff(f(a), a)", {"a": 1, "f": [np.sin]}, "needs 2 callables"),
        ("shape r[N]\nr[i] = a", {"a": 1, "N": 2.5}, "N is a size"),
        ("symmetric S\nr = S[i,i]", {"S": [[1, 2], [3, 4]]}, "S is declared symmetric"),
        ("r[n] = x[t[n]]", {"x": [1, 2], "t": [-1]}, r"\bt\b"),
        ("r[n] = x[t[n]]", {"x": [1, 2], "t": [2]}, r"\bt\b"),
        ("r[n] = x[t[n]]", {"x": [1, 2], "t": [0.5]}, "integers"),
        ("r[n] = x[t[n]+n]", {"x": [1, 2], "t": [1, 1]}, "falls outside"),
        ("r[i,j,k] = x[i]*x[j]*x[k]", {"x": np.ones(10**5)}, r"\(100000, 100000, 100000\).*8 PB"),
    ],
)
def test_refusals(text, inputs, words):
    with pytest.raises(tc.TensorCalcError, match=words):
        tc.parse(text).compile("r")(**inputs)


def test_names_never_clash_with_generated_code():
    names = ["self", "lambda", "np", "dtype", "t1", "range", "strided", "__debug__", "θ"]
    fn = tc.parse("r = " + " + ".join(f"exp({name})" for name in names)).compile("r")
    assert fn(**dict.fromkeys(names, 0)) == len(names)


def test_callables_cannot_write_to_inputs_or_keep_results():
    def scribble(u):
        u += 1
        return u

    x, fn = np.zeros(2), tc.parse("function f\nr[i] = f(x[i]) + f'(x[i])").compile("r")
    assert fn(x=x, f=[scribble, lambda u: 1]).tolist() == [2, 2] and not x.any()
    assert fn(x=x, f=[np.sin, np.cos]).tolist() == fn(x=x, f="sin").tolist() == [1, 1]


def test_results_share_memory_with_nothing():
    fn = tc.parse("a[i,j] = X[i,j]\nb[i] = X[i,i]\nc[i,j] = exp(X[i,j])\nd[i,j] = c[j,i]").compile(*"abcdc")
    X = np.ones((2, 2))
    arrays = [X, *fn(X=X), *fn(X=X)]
    assert not any(np.shares_memory(x, y) for k, x in enumerate(arrays) for y in arrays[:k])


def test_threads_and_many_shapes():
    fn = tc.parse("r = sum[i](x[i]**2)").compile("r")
    sizes = list(range(2 * compiled.KEPT)) * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: fn(x=np.ones(n)), sizes)) == sizes
    assert len(fn._runners) == len(fn._jobs) == compiled.KEPT


def test_a_size_in_an_array_is_read_at_every_call():
    fn = tc.parse("shape r[N]\nr[i] = a").compile("r")
    assert [len(fn(a=1.0, N=np.array(n))) for n in (2, 3)] == [2, 3]


def test_an_array_of_objects_is_converted_at_every_call():
    assert [DOUBLE(x=np.array([1, 2.5], object)).dtype for _ in range(2)] == [np.float64] * 2


@pytest.mark.parametrize(
    ("text", "good", "bad", "words"),
    [
        ("r[n] = x[k[n]]", [0, 2], [0, 3], "whole numbers from 0 to 2"),
        ("r = sum[n: k[n]>=0](x[k[n]])", [-1, 2], [-1, 3], "outside axis 0 of x"),
    ],
)
def test_lookups_can_be_checked_without_the_other_inputs(text, good, bad, words):
    program = tc.parse(text).program
    check = lookup_checker(program, ["r"], program.shapes.resolve({"x": (3,), "k": (2,)}, {}), ["k"])
    check({"k": good})
    with pytest.raises(tc.TensorCalcError, match=words):
        check({"k": bad})


def test_nothing_keeps_a_function_or_its_spec_alive():
    spec = tc.parse("r[n] = x[k[n]] + inv(A)[0,0]")
    fn = spec.compile("r")
    fn(x=np.ones(2), k=[1], A=np.eye(2))
    references = [weakref.ref(fn), weakref.ref(spec.program)]
    del fn, spec
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_pickling():
    DOUBLE(x=[1.0])
    assert pickle.loads(pickle.dumps(DOUBLE))(x=[3]).tolist() == [6]


def test_a_plan_prints_its_steps_and_costs():
    fn = tc.parse("y[i] = tanh(W[i,j] * x[j])").compile("y")
    lines = str(fn.plan(W=np.ones((100, 50)), x=np.ones(50))).splitlines()
    assert lines[1].split() == ["t1[i]", "=", "W[i,j]", "*", "x[j]", "100", "10,000"]
    assert lines[-1] == "10,100 operations, peak memory 800 B"

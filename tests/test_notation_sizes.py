"""Sizes, ranges and starts: what a spec means at given shapes, worked out by hand."""

import itertools
import pickle
import random
import re

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.algebra.conditions import compare
from tensorcalc.algebra.indices import Affine, Dim, Index, combine
from tensorcalc.execution import lookup_checker
from tensorcalc.syntax import Program
from tensorcalc.syntax.sizes.inequalities import first_solution
from tensorcalc.text import read

X = [1, 2, 4, 8, 16]
H = "h[-1] = 10\nh[t] = h[t-1] + x[t]\n"  # 11, 13, 17, 25, 41

MEANINGS = [
    # An index that only reads shifted axes runs as far as it can.
    ("y[i] = x[i+1] - x[i]", {}, [1, 2, 4, 8]),
    ("y[i] = x[2*i]", {}, [1, 4, 16]),
    ("y[i] = x[last-i]", {}, [16, 8, 4, 2, 1]),
    ("y[i] = x[i] * x[last-i]", {}, [16] * 5),
    ("y[i] = w[k] * x[2*i+k]", {"w": [1, 1]}, [3, 12]),
    ("y[i] = x[i+7]", {}, []),
    ("y[i] = sum[k: k<=i, i<last](w[k] * x[i] * x[i+1-k])", {"w": [1, 0, 0]}, [2, 8, 32, 128, 0]),
    ("y[i] = w[i] * (x[i+1] - x[i])", {"w": [1, 1]}, [1, 2]),
    ("shape y[2]\ny[i] = x[i+1]", {}, [2, 4]),
    ("shape y[M]\ny[i] = x[i+1] / M", {}, [0.5, 1, 2, 4]),
    ("shape y[2]\ny[i] = sum[k](x[i+k])", {}, [15, 30]),
    ("shape x[N]\ny[i] = x[N-1-i]", {}, [16, 8, 4, 2, 1]),
    ("d[i] = x[i+1] - x[i]\ny[i] = d[i+1] - d[i]", {}, [1, 2, 4]),
    # Conditions count.
    ("y = sum[i: i<last](x[i+1] - x[i])", {}, 15),
    ("y = sum[i: i<last](x[i+1])", {}, 30),
    ("y = sum[t: t>0](x[t] - x[t-1])", {}, 15),
    ("y[i] = x[i] + where[i!=last](x[i+1])", {}, [3, 6, 12, 24, 16]),
    ("y[t] = sum[k: k<=t](w[k] * x[t-k])", {"w": [1, 1]}, [1, 3, 6, 12, 24]),
    ("y[i] = sum[k: i+k<=last](w[k] * x[i+k])", {"w": [1, 1]}, [3, 6, 12, 24, 16]),
    ("y[i] = sum[k: k<2](w[k] * x[i+k])", {"w": [1, 1, 1]}, [3, 6, 12, 24]),
    ("y[i] = max[k: k<3](x[2*i+k])", {}, [4, 16]),
    ("y[i] = max[k: k<=1](x[i+k])", {}, [2, 4, 8, 16]),
    ("shape x[N]\ny = sum[i: 2*i+2<=N](x[2*i+1])", {}, 10),
    ("d[i] = where[i>0](x[i-1])\ny = sum[k: k<2](d[k]) + d[last]", {}, 17),
    ("y = mean[i: i>2](x[i])", {}, 12),
    # pad sets no range.
    ("y[i] = x[i] + pad(x[i-1])", {}, [1, 3, 6, 12, 24]),
    ("y[i] = x[i] + pad(w[i])", {"w": [1, 1]}, [2, 3, 4, 8, 16]),
    ("y[i] = pad(x[i])", {}, X),
    ("shape y[M]\ny[i] = pad(x[i])", {}, X),
    ("shape y[M]\ny[i] = pad(x[i])", {"M": 6}, [*X, 0]),
    ("shape at[M]\ny[i] = x[i] + where[i<M, at[i]>0](1)", {"at": [1, 0]}, [2, 2, 4, 8, 16]),
    ("shape w[M]\ny[i] = x[i] * delta[i,M]", {"w": [0, 0]}, [0, 0, 4, 0, 0]),
    ("y[n] = pad(x[at[n]])", {"at": [-1, 2, 5]}, [0, 4, 0]),
    ("y[n] = at[n] + pad(x[at[n+1]])", {"at": [0, 2]}, [4, 2]),
    # Lookups.
    ("y = sum[n: at[n]>=0](x[at[n]])", {"at": [-1, 2, 3]}, 12),
    ("y[n] = sum[k: k<2](x[at[n]+k])", {"at": [0, 3]}, [3, 24]),
    ("y[n] = where[at[n]<last](x[at[n]+1])", {"at": [0, 4]}, [2, 0]),
    ("integer n\ny = x[n] + x[n-1]", {"n": 2}, 6),
    ("y[i] = delta[i,j+1] * x[j] + 0 * x[i]", {}, [0, 1, 2, 4, 8]),
    # Starts.
    (H + "y[t] = h[t-1]", {}, [10, 11, 13, 17, 25]),
    (H + "y[t] = w[t] * h[t-1]", {"w": [1, 2]}, [10, 22]),
    (H + "y[t] = w[t] * h[t-1]", {"w": [1] * 6}, [10, 11, 13, 17, 25, 41]),
    (H + "y = sum[t: t<last](h[t-1] * w[t])", {"w": [1, 1, 1]}, 21),
    (H + "shape y[2]\ny[t] = h[t-1]", {}, [10, 11]),
    (H + "y[s] = diff(w[t] * h[t-1], x[s])", {"w": [1, 2, 4]}, [6, 4, 0, 0, 0]),
    ("h[-1] = 1\nh[t] = 2 * h[t-1]\ny[t] = h[t-1] * x[t] + h[last]", {}, [33, 36, 48, 96, 288]),
    (H + "d[t] = x[t+1] - x[t]\ny[t] = d[t] * h[t-1]", {}, [10, 22, 52, 136]),
    ("g[last+1] = 0\ng[t] = g[t+1] + where[t<last](x[t+1])\ny[t] = g[t+1] * x[t]", {}, [28, 48, 64, 0, 0]),
    (H + "y[t] = h[t] + pad(h[t-1])", {}, [11, 24, 30, 42, 66]),
    (H + "y[t] = h[t+1] - h[t]", {}, [2, 4, 8, 16]),
    (H + "y[t] = x[t] * sum[k: k<2](h[t-k])", {}, [21, 48, 120, 336, 1056]),
    (H + "y = h[last-5] + h[last-1]", {}, 35),
    (H + "y = diff(h[last] * h[0], h[-1])", {}, 52),
    (H + "L = sum[t](h[t])\ny[t] = diff(L, h[t-1])", {}, [5, 5, 4, 3, 2]),
    ("y[t] = x[t] + pad(y[t-1])", {}, [1, 3, 7, 15, 31]),
    ("y[t] = x[t] + where[t<last](y[t+1])", {}, [31, 30, 28, 24, 16]),
    ("y[0] = 0\ny[t] = x[t-1]", {}, [0, *X]),
    ("y[0] = 1\ny[1] = 2 * y[0]\ny[t] = y[t-1] + y[t-2] + 0 * x[t]", {}, [1, 2, 3, 5, 8]),
    ("y[-1] = 3\ny[0] = 1\ny[t] = y[t-2] + x[t]", {}, [1, 5, 5, 13, 21]),
    ("y[last] = 0\ny[t] = y[t+1] + x[t+1] + 0 * x[t]", {}, [30, 28, 24, 16, 0]),
    ("a[0] = 2 * y[0]\na[t] = y[t]\ny[t] = x[t] + pad(a[t-1])", {}, [1, 4, 8, 16, 32]),
    ("shape y[3]\ny[-1] = 1\ny[t] = 2 * y[t-1] + 0 * x[0]", {}, [2, 4, 8]),
    ("y[-1] = 0\ny[t] = y[t-1] + x[t+1]", {}, [2, 6, 14, 30]),
    # Functions.
    ("function f(u) = a * u**2\ny = f(x[1]) + f'(x[2])", {"a": 3}, 36),
    ("function f(u) = c[k] * u**p[k]\ny[i] = f(x[i])", {"c": [1, 1], "p": [0, 1]}, [2, 3, 5, 9, 17]),
    ("function relu(u) = -u\ny = relu(x[1]) + abs'(x[1])", {}, -1),
]


@pytest.mark.parametrize(("text", "inputs", "expected"), MEANINGS)
def test_meanings(text, inputs, expected):
    result = tc.parse(text)["y"](x=X, **inputs)
    assert result.shape == np.shape(expected)
    np.testing.assert_allclose(result, expected)


@pytest.mark.parametrize(
    ("text", "inputs", "said"),
    [
        ("y[i] = x[i] + w[i]", {"w": [1]}, "axis 0 of"),
        ("shape x[3]\ny = x[0]", {}, "fixes it at 3"),
        ("y[i] = x[i] - x[i-1]", {}, "position -1"),
        ("y = x[5]", {}, "position 5"),
        ("y[i] = w[i] * x[i+3]", {"w": [1, 1, 1]}, "position 5"),
        ("y[i] = x[i] + where[i>0](x[i-2])", {}, "position -1"),
        ("y[i] = x[i] * where[i>0](softmax[i](x[i-1]))", {}, "position -1"),
        ("d[i] = x[i+1] - x[i]\ny = d[i] * w[i]", {"w": [1, 1, 1]}, "has size 4"),
        ("y[i,free] = x[i]", {}, "shape y[_,3]"),
        ("shape y[M]\ny[i] = x[0]", {}, "M=3"),
        ("y[i] = W_ij * x", {"W_ij": 1, "x": 1}, "y[i] = W[i,j] * x"),
        ("y = x_i", {"x_i": X, "x": None}, "y = x[i]"),
        ("y[i] = w[c] * pad(x[c,i-1]) + b[i]", {"x": [X, X], "w": [1, 1, 1], "b": X}, "must agree"),
        ("y[n] = x[at[n]]", {"at": [0, 5]}, "from 0 to 4"),
        ("y[n] = x[at[n]]", {"at": [-1]}, "from 0 to 4"),
        ("y[n] = x[at[n]]", {"at": [0.5]}, "whole numbers"),
        ("y[n] = x[at[n]+1]", {"at": [0, 4]}, "at[n]+1"),
        ("y = sum[n: n>0](x[at[n]])", {"at": [0, 9]}, "at[n]"),
        ("y[n] = delta[k,at[n]] * x[k]", {"at": [5]}, "from 0 to 4"),
        ("y[0] = 1\ny[t] = y[t-1] + x[t]\nz[t] = y[t-1]", {"out": "z"}, "position -1"),
        ("y[t] = x[t] + where[t>0](y[t-2])", {}, "position -1"),
        (H + "y[t] = w[t] * h[t-1]", {"w": [1] * 7}, "position 5"),
        (H + "g[t] = h[t-1]\ny = g[t] * w[t]", {"w": [1, 1]}, "must agree"),
    ],
)
def test_refusals_at_evaluation(text, inputs, said):
    inputs = {name: value for name, value in {"x": X, **inputs}.items() if value is not None}
    tensor = tc.parse(text)[inputs.pop("out", "y")]
    with pytest.raises(tc.TensorCalcError, match=re.escape(said)):
        tensor(**inputs)


def advice(text, **inputs):
    """The lines that a refusal says to write."""
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.parse(text)["y"](**inputs)
    return "\n".join(line.strip() for line in caught.value.fix.splitlines() if line.startswith(" "))


@pytest.mark.parametrize(
    ("text", "name", "meaning", "value"),
    [
        ("y[r,i] = x[r,i] * delta[r,i]", "delta", "Kronecker's delta", np.full((2, 3), 2)),
        ("y[r,i] = x[r,i] * δ[r,i]", "δ", "Kronecker's delta", np.full((2, 3), 2)),
        ("y[r,i] = x[r,i] * levi_civita[r,i]", "levi_civita", "Levi-Civita", np.full((2, 3), 2)),
        ("y[r,i] = x[r,i] * pi", "pi", "the number π", 2),
    ],
)
def test_a_built_in_constant_that_was_meant_as_an_input(text, name, meaning, value):
    x = np.ones((2, 3))
    attempts = [(text, {name: value}), *([(text, {}), ("shape x[2,3]\n" + text, {})] if np.ndim(value) else [])]
    for attempt, inputs in attempts:
        with pytest.raises(tc.TensorCalcError, match=meaning):
            tc.parse(attempt)["y"](x=x, **inputs)
        mended = tc.parse(attempt + "\n" + advice(attempt, x=x, **inputs))
        np.testing.assert_equal(mended["y"](x=x, **{name: value}), 2 * x)


def test_a_delta_is_not_blamed_for_other_sizes():
    assert not advice("y[i,j] = delta[i,j] * x[i] * a[k] * b[k]", x=X, a=[1], b=[1, 2])


@pytest.mark.parametrize(
    ("start", "line"), [("", "x[N], y[N]"), ("shape x[T]\n", "x[T], y[T]"), ("N = 1\n", "x[M], y[M]")]
)
def test_an_index_with_no_size_may_take_that_of_one_it_is_compared_with(start, line):
    text = start + "y[i] = sum[j: j<=i](x[j])"
    assert advice(text, x=X) == f"shape {line}"
    np.testing.assert_equal(tc.parse(f"{text}\nshape {line}")["y"](x=X), np.cumsum(X))


@pytest.mark.parametrize(
    ("right", "expected"), [("cumsum(x)[i]", np.cumsum(X)), ("1 / cumprod(x)[i]", 1 / np.cumprod(X))]
)
def test_the_advice_for_a_cumulative_function_works(right, expected):
    np.testing.assert_allclose(tc.parse(advice(f"y[i] = {right}"))["y"](x=X), expected)


def test_the_advice_for_two_boundaries_works():
    text = advice("y[0] = x[0]\ny[last] = x[last]\ny[i] = x[i+1] - x[i-1]")
    mended = text.replace("…", "{}").format("x[0]", "x[i+1] - x[i-1]", "x[last]")
    np.testing.assert_equal(tc.parse(mended)["y"](x=X), [1, 3, 6, 12, 16])


def test_nothing_is_out_of_range_in_a_sum_over_nothing():
    assert tc.parse("y = sum[t](x[t] - x[0])")["y"](x=[]) == 0


def test_a_claim_constrains_no_shape():
    program = Program(read("y[i] = A[i,j] * x[j]\nclaim y[i] == A[j,i] * x[j]"))
    assert len(set(program.dims["A"])) == 2
    alone, left, right = program.claim(0)
    assert alone.dims[left] == alone.dims[right] == alone.dims["x"] == alone.dims["y"]


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ("y[n] = E[o[n]]", True),
        ("y[n] = sum[j: j!=o[n]](E[j] - E[o[n]])", True),
        ("y[0] = E[o[0]]\ny[t] = y[t-1] * E[o[t]]", True),
        ("y[0] = 1\ny[t] = y[t-1] * E[o[t]]", False),
        ("y = sum[n: o[n]>=0](E[o[n]])", False),
        ("y[n] = pad(E[o[n]])", False),
        ("y = E[o[0]]", False),
    ],
)
def test_an_input_is_known_to_be_in_range_only_if_all_of_it_is_read(text, whole):
    assert ("o" in Program(read(text)).ranges.within) == whole


def test_lookups_are_checked_in_numpy_under_their_conditions():
    program = Program(read("y = sum[n: o[n]>=0](E[o[n]])"))
    sizes = program.shapes.resolve({"E": (3,), "o": (2,)}, {})
    check = lookup_checker(program, ["y"], sizes, ["o"])
    check({"o": np.array([-1, 2])})
    with pytest.raises(tc.TensorCalcError, match="outside axis 0 of E"):
        check({"o": np.array([-1, 3])})


def test_the_time_axis_is_found_in_any_position():
    program = Program(read("a[i,-1] = 0\nb[t,i] = a[i,t-1] + x[t,i]\na[i,t] = b[t,i] * b[t,t]"))
    assert program.recurrences["a"] == (("b", "a"), {"a": 1, "b": 0}, True)


def test_a_program_survives_pickling():
    program = Program(read(H))
    assert pickle.loads(pickle.dumps(program)).statements == program.statements


def test_the_search_for_positions_agrees_with_trying_them_all():
    rng = random.Random(0)
    indices = [Index(Dim(name)) for name in "abc"]
    for _ in range(400):
        sizes = {index.dim: rng.randrange(1, 6) for index in indices}
        rows = [
            ([rng.randint(-3, 3) for _ in indices], rng.choice([">=", "==", "!="]), rng.randint(-4, 4))
            for _ in range(rng.randint(1, 4))
        ]
        conds = [compare(combine(zip(indices, row)), op, Affine(const)) for row, op, const in rows]
        conds.append(compare(indices[0], "<", Affine(sizes[indices[0].dim])))

        def holds(point, rows=rows):
            gaps = [(np.dot(row, point) - const, op) for row, op, const in rows]
            return all({">=": gap >= 0, "==": gap == 0, "!=": gap != 0}[op] for gap, op in gaps)

        expected = next(filter(holds, itertools.product(*map(range, sizes.values()))), None)
        found = first_solution(conds, sizes, indices[0])
        assert (found and found[indices[0]]) == (expected and expected[0])


@pytest.mark.parametrize("part", ["where[i<2](a)", "sum[j: j<1, i<2](a)"])
def test_a_bound_inside_a_sum_does_not_shorten_it(part):
    assert tc.parse(f"y = sum[i: i<5]({part} + 1)")["y"](a=10) == 25


def test_two_bounds_on_different_terms_give_no_size():
    with pytest.raises(tc.TensorCalcError, match="nothing determines the size of index i"):
        tc.parse("y[i] = where[i<2](a) + where[i<5](a)")["y"](a=1)


def test_a_capped_softmax_keeps_the_size_of_its_axis():
    assert tc.parse("y[i] = softmax[i: i<=0](x[2*i] * x[i])")["y"](x=[1, 2, 3]).tolist() == [1, 0, 0]

"""Specs at and past the limits, and arbitrary text: the only exception is TensorCalcError."""

import contextlib
import gc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorcalc as tc
from tensorcalc.syntax import limits, unparse
from tensorcalc.text import read


def analyse(text):
    """Take a spec as far as the notation goes."""
    program, statements = tc.parse(text).program, read(text)
    assert read(unparse(statements)) == statements
    for current in [program, *(program.claim(number)[0] for number in range(len(program.claims)))]:
        names = list(current.definitions)
        for name in names:
            current.algebra.written(name)
        assert all(len(set(letters)) == len(letters) for letters in current.index_names.values())
        sizes = current.shapes.complete(
            dict.fromkeys(current.shapes.free, 3), [d for n in names for d in current.dims[n]]
        )
        current.ranges.check(names, sizes)
        current.ranges.lookup_checks(names, sizes)
        current.ranges.entry_checks(names, sizes)


def nested_functions(count):
    lines = [f"function f{n + 1}(u) = f{n}(f{n}(u))" for n in range(count)]
    return "\n".join(["function f0(u) = sin(u)", *lines])


PAST_A_LIMIT = {
    "size": "y = x\n" + "#" * limits.CHARACTERS,
    "name": "y = " + "x" * 201,
    "brackets": "y = " + "(" * 5000 + "x" + ")" * 5000,
    "powers": "y = " + "x**" * 5000 + "x",
    "a huge list": "y = x[" + "0," * 400_000 + "0]",
    "powers on the left": "y[" + "i**" * 5000 + "i] = 1\nz = y",
    "rank": "y = x[" + ",".join("0" * 33) + "]",
    "levi_civita": "y = levi_civita[0,1,2,3,4,5,6,7,8]",
    "order": "y = diff(sin(x)" + ", x" * 13 + ")",
    "order over lines": "d0 = sin(x)\n" + "\n".join(f"d{n + 1} = diff(d{n}, x)" for n in range(13)),
    "primes": "function f\ny = f" + "'" * 25 + "(x)",
    "polygamma": "y = polygamma(101, x)",
    "tower": "y = 9**9**9",
    "exponent": "y = 1e999999999",
    "small exponent": "y = 1e-999999999",
    "digits": "y = 0." + "3" * 5000,
    "overflow": "y = 1e200 * 1e200 * x",
    "exponent that only algebra finds": "y = (x + 9 - x)**(x + 9**9 - x)",
    "position": "y = x[99999999999999999999]",
    "conditions": "y = sum[i: " + ", ".join(f"i!={n}" for n in range(65)) + "](x[i])",
    "functions": nested_functions(40),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_past_a_limit_is_refused(limit):
    with pytest.raises(tc.TensorCalcError):
        analyse(PAST_A_LIMIT[limit])


WITHIN_THE_LIMITS = {
    "layers": ("h0 = x\n" + "\n".join(f"h{n + 1} = h{n} + 1" for n in range(1500)) + "\ny = h1500", 1502),
    "terms": ("y = " + " + ".join(["x"] * 3000), 6000),
    "signs": ("y = " + "-" * 3001 + "x", -2),
    "nesting": ("y = " + "1 + abs(" * 62 + "x" + ")" * 62, 64),
    "order": ("y = diff(x**12" + ", x" * 12 + ")", 479001600),
    "steps of descent": (
        "w0 = x\n" + "\n".join(f"w{n + 1} = w{n} + diff(w{n} * 1, w{n})" for n in range(20)) + "\ny = w20",
        22,
    ),
}


@pytest.mark.parametrize("kind", WITHIN_THE_LIMITS)
def test_within_the_limits_works(kind):
    text, expected = WITHIN_THE_LIMITS[kind]
    assert tc.parse(text)["y"](x=2) == expected


@pytest.mark.parametrize("text", ["y = x", "y = ("])
def test_reading_leaves_the_garbage_collector_running(text, monkeypatch):
    monkeypatch.setattr(gc, "disable", lambda: pytest.fail("the garbage collector was switched off"))
    with contextlib.suppress(tc.TensorCalcError):
        tc.parse(text)
    assert gc.isenabled()


PIECES = [
    *"xyhijtN012()[],:=+-*/^'<>@;.#_² \n",
    *["last", "sum", "softmax", "where", "pad", "diff", "inv", "det", "delta", "pi", "exp", "f", "==", "!="],
    *["claim ", "shape ", "function ", "integer ", "symmetric ", "x[i]", "h[t-1]", "y[i] = ", "\nh[-1] = "],
]
INDICES = st.sampled_from("ijt")
SUBSCRIPTS = st.one_of(
    INDICES,
    INDICES,
    st.sampled_from(
        ["0", "1", "-1", "last", "last+1", "last-i", "t-1", "t+1", "i+j", "2*i", "i-i", "N-1", "o[i]", "n"]
    ),
)
CONDITIONS = st.builds("{}{}{}".format, SUBSCRIPTS, st.sampled_from(["<", "<=", ">", "==", "!="]), SUBSCRIPTS)
READS = st.one_of(
    st.sampled_from(["a", "L", "N"]),
    st.builds("{}[{}]".format, st.sampled_from("xyh"), SUBSCRIPTS),
    st.builds(
        "{}[{},{}]".format, st.sampled_from(["A", "B", "delta", "inv(A)", "levi_civita"]), SUBSCRIPTS, SUBSCRIPTS
    ),
)
EXPRESSIONS = st.recursive(
    READS | st.builds("pad({})".format, READS) | st.sampled_from(["0", "2", "det(B)"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "*", "/", "**"]), inner),
        st.builds("{}({})".format, st.sampled_from(["exp", "f", "f'"]), inner),
        st.builds("{}[{}: {}]({})".format, st.sampled_from(["sum", "max", "softmax"]), INDICES, CONDITIONS, inner),
        st.builds("where[{}]({})".format, CONDITIONS, inner),
        st.builds("diff({}, {})".format, inner, READS),
    ),
    max_leaves=4,
)
LEFT_SIDES = ["y[i] =", "h[t] =", "B[i,j] =", "C[i,j,t] =", "D[i,j,t] =", "h[-1] =", "h[0] =", "h[last] =", "L ="]
STATEMENTS = st.builds(
    "{} {}".format, st.sampled_from([*LEFT_SIDES, "claim A[i,j] ==", "function f(a) ="]), EXPRESSIONS
)
DECLARATIONS = st.sampled_from(["shape x[N]", "shape y[N], h[2]", "shape A[N,_]\nsymmetric B", "shape o[N], x[0]"])
SPECS = st.builds(
    lambda first, rest: "\n".join(["function f\ninteger n", first, *rest]),
    DECLARATIONS,
    st.lists(STATEMENTS, min_size=1, max_size=3),
)


@pytest.mark.parametrize(
    "texts", [st.text(max_size=30), st.lists(st.sampled_from(PIECES), max_size=20).map("".join), SPECS], ids=range(3)
)
@settings(max_examples=600, deadline=None, derandomize=True)
@given(data=st.data())
def test_no_other_exception_escapes(texts, data):
    with contextlib.suppress(tc.TensorCalcError):
        analyse(data.draw(texts))

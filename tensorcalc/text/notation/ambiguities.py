"""Refuses the products and powers that the grammar takes, but that a person could read in two ways.

`a / b c` is one, and `sum[i](x[i])**2` another. Each message shows how to write both readings.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

from ... import ops
from ...errors import TensorCalcError
from ...syntax import tree as s
from ...syntax.tree import HEADS
from ..advice import two_readings
from ..advice.notation import no_transpose_sign
from ..reading import Token, span_of

_LINE_END = re.compile(r"[\s.,]*?(?:[\n#]|\Z)")
_NUMBER_AT_END = re.compile(r"[\d.]+(?:[eE][-+]?\d+)?\Z")
_NEARBY = 200  # characters after sum_i in which to look for its index


def is_bracketed(node: Any) -> bool:
    return bool(node.span.text[node.span.start] == "(")


def check_space(left: Any, right: Any, divides: bool) -> None:
    """Refuse the products written with a space that a reader could take for something else."""
    span, a, b = span_of([left, right]), left.span.written, right.span.written
    if divides:
        fix = f"Write / ({a} * {b}) to divide by both, or / {a} * {b} to divide by the first."
        raise two_readings("a space after /", span, fix)
    if isinstance(left, s.Pow) and not is_bracketed(left):
        exponent = left.exponent.span.written  # type: ignore[union-attr]
        is_function = isinstance(left.base, s.Read) and ops.builtin(left.base.name) and b[0] == "("  # as in sin^2(x)
        is_touching = left.span and left.span.end == right.span.start  # as in x^2y
        if is_touching and not is_function and exponent[-1] not in ")]":
            fix = f"Write **({exponent} * {b}), or **{exponent} * {b}."
            raise TensorCalcError("it is unclear where this exponent ends", span, fix)
    if b[0] in "0123456789." and (a[-1] in "0123456789."):
        fix = f"Write {a + b + ' for one number, or ' if b.isdigit() else ''}{a} * {b} for a product."
        raise TensorCalcError("two numbers stand side by side", span, fix)
    is_apart = left.span.end < right.span.start
    if is_apart and isinstance(right, s.Number) and is_bracketed(right) and _LINE_END.match(span.text, span.end):
        fix = f"Remove it if it is the number of the equation, or write * {b} for a product."
        raise two_readings(f"{b} at the end of a line", right.span, fix)
    if not isinstance(left, s.Read) or is_bracketed(left):
        return
    if left.subs and left.name in HEADS and left.name not in ("mean", "max", "min"):
        fix = f"Write {a}({b}), with the bracket closed where it ends; or {a} * {b} if {left.name} is a tensor."
        raise TensorCalcError(f"the body of {left.name} needs brackets", span, fix)


def check_bare_functions(suspects: Sequence[s.Statement], statements: Sequence[s.Statement]) -> None:
    """Refuse log x and sin^2 x, unless the spec has a tensor of that name. Only the `suspects` can hold them."""
    own = {line.target.name for line in statements if isinstance(line, s.Define)}
    own |= {
        read.name
        for line in statements
        if isinstance(line, s.Declare) and line.keyword != "function"
        for read in line.names
    }
    products = (node for line in suspects for node in line.walk() if isinstance(node, s.Mul))
    for product in products:
        for left, right in itertools.pairwise(product.factors):
            base = left.base if isinstance(left, s.Pow) else left
            if isinstance(base, s.Read) and not base.subs and base.name not in own and ops.builtin(base.name):
                _check_bare_function(base.name, left, right)


def _check_bare_function(name: str, left: Any, right: Any) -> None:
    span, argument = span_of([left, right]), right.span.written
    between = re.sub("#.*", "", span.text[left.span.end : right.span.start])
    if is_bracketed(left) or between.strip().strip("\\").strip():
        return
    if isinstance(left, s.Pow):
        exponent: Any = left.exponent
        fix = f"Write {name}({argument.removeprefix('(').removesuffix(')')})**{exponent.span.written}."
        raise TensorCalcError(f"a power of {name} goes after its argument", span, fix)
    fix = f"Write {name}({argument}), or {name} * {argument} if {name} is a number."
    raise TensorCalcError(f"the argument of {name} needs brackets", span, fix)


def check_not_imaginary(statement: s.Statement) -> None:
    """Refuse 2j and 1i. In a subscript or a condition the letter is an index, and no `Read`."""
    for read in statement.walk():
        if isinstance(read, s.Read) and not read.subs and read.name in ("j", "J", "i") and (span := read.span):
            number = _NUMBER_AT_END.search(span.text[max(0, span.start - _NEARBY) : span.start])
            if number and (read.name != "i" or number[0] == "1"):
                fix = f"Write the real and imaginary parts as two tensors; or {number[0]} * {read.name} for a product."
                at = span._replace(start=span.start - len(number[0]))
                raise TensorCalcError(f"{at.written} is a complex number, and every value here is real", at, fix)


def check_not_reduction(left: Any, right: Any, last: Any) -> None:
    """Refuse sum_i x[i], which would be a product with a scalar called sum_i."""
    head, _, letters = left.name.rpartition("_") if isinstance(left, s.Read) and not left.subs else ("", "", "")
    head = {"Σ": "sum", "Π": "prod"}.get(head, head)
    if head in HEADS and letters.isalpha() and len(letters) < 4:
        text, start, end = right.span.text, right.span.start, last.span.end
        subscripts = re.findall(r"\[[^\]]*|_[a-z]{1,4}\b", text[start : min(end, start + _NEARBY)])
        if set(letters) <= set("".join(subscripts)):
            before, after = text[: left.span.start].rpartition("\n")[2].lstrip(), text[end:].partition("\n")[0]
            line = f"{before}{head}[{','.join(letters)}]({text[start:end]}){after}"
            fix = f"Write\n    {line}\nor {left.name} * … if it is a number."
            raise TensorCalcError("the index of a reduction goes in square brackets", left.span, fix)


def check_power(base: Any, sign: Token, exponent: Any) -> None:
    """Refuse sum[i](…)**2, and ^T where it could be a transpose."""
    span = span_of([base, exponent])
    if isinstance(base, s.Reduce) and not is_bracketed(base):
        whole, power = span.text[span.start : sign.span.start].rstrip(), span_of([sign, exponent]).written
        head, body = whole[: whole.rindex("]", 0, base.body.span.start - span.start) + 1], base.body.span.written  # type: ignore[union-attr]
        raise TensorCalcError(
            f"a power after {base.op} has two readings: inside it on paper, outside it in code",
            span,
            f"Write {head}(({body}){power}) for inside, or ({whole}){power} for outside.",
        )
    if sign.value == "^" and isinstance(exponent, s.Read) and exponent.name == "T" and not is_bracketed(exponent):
        is_tensor = isinstance(base, s.Read) or (isinstance(base, s.Call) and base.subs)
        rank = len(base.subs) if is_tensor else None
        after_subscripts = rank and not exponent.subs  # A[i,j]^T
        before_subscripts = rank == 0 and len(exponent.subs) == 2  # A^T[i,j]
        if after_subscripts or before_subscripts:
            raise no_transpose_sign(span, " For a power, write **T.")

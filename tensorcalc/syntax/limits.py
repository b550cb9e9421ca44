"""The limits on a spec, all far above real use, which keep every refusal quick. docs/limits.md lists them."""

from __future__ import annotations

import sys
from fractions import Fraction
from typing import TypeVar

from ..errors import Span, TensorCalcError
from . import tree as s

R = TypeVar("R", bound=int | Fraction)

CHARACTERS = 1_000_000  # in a text
NAME = 200  # characters in a name
BRACKETS = 64  # nested
BRACES = 255  # nested in a LaTeX text, as in TeX itself
MACRO = 100_000  # lexemes that one call of a LaTeX macro makes
RUN = 20_000  # tokens in one factor or list, so that pasted data is refused before it is all read
DEPTH = 128  # of a statement's syntax tree, on which every pass recurses
RANK = 32  # axes of a tensor
CONDITIONS = 64  # in force at one place
LEVI_CIVITA = 8  # axes of that symbol
FAMILY_ORDER = 100  # the n of polygamma(n, x)
ORDER = 12  # of a derivative
PRIMES = 2 * ORDER
FUNCTION_CALLS = 1000  # in one formula, with the formulas that it calls written out
DIGITS = 400  # in a number
EXPONENT = 1_000_000
BITS = 100_000  # in the numerator or denominator of an exact constant
POSITION = 2**40  # a whole number in a subscript or a shape


def number(text: str, span: Span | None) -> int | Fraction:
    """The exact value of a decimal literal."""
    digits, _, exponent = text.lower().partition("e")
    if len(text) > DIGITS or abs(int(exponent or 0)) > DIGITS or float(text) == float("inf"):
        raise TensorCalcError(
            "this number is too long, or beyond the range of floating point",
            span,
            f"A number may have {DIGITS} digits, and must be less than 1.8e308. Rescale it.",
        )
    return int(digits) if text.isdigit() else Fraction(text)


def check_statement(statement: s.Statement) -> None:
    """Refuse a statement that is nested too deeply, or whose arithmetic on numbers is undefined or too large."""
    _constant(statement, 0)


def _constant(node: s.Node, depth: int) -> Fraction | None:
    """The exact value of a node that is arithmetic on numbers alone, and None for any other."""
    if depth > DEPTH:
        fix = "Give an inner part a name, in a statement of its own."
        raise TensorCalcError(f"operations are nested more than {DEPTH} deep", node.span, fix)
    if isinstance(node, s.Number):
        return Fraction(node.value)
    values = [None if type(child) is s.Index else _constant(child, depth + 1) for child in node.children()]
    if values.count(None) == len(values):
        return None
    try:
        return _folded(node, values)
    except ZeroDivisionError:
        raise TensorCalcError("this divides by zero", node.span, "Change the divisor.") from None


def _folded(node: s.Node, values: list[Fraction | None]) -> Fraction | None:
    """The value of a node from those of its children. The numbers in 2 * x * 3 are checked together too."""
    match node, values:
        case s.Neg(), [Fraction() as value]:
            return -value
        case s.Pow(), [base, Fraction() as exponent]:
            check_power(base or 1, exponent, node.span)
            if base is not None and (exponent.denominator == 1 or not base):
                return check_constant(base**exponent.numerator, node.span)
        case s.Add(), _:
            total = Fraction(0)
            for term in filter(None, values):
                total = check_constant(total + term, node.span)
            return None if None in values else total
        case s.Mul(factors), _:
            total = Fraction(1)
            for at, part in enumerate(values):
                if part is not None:
                    total = check_constant(total * part if at < len(factors) else total / part, node.span)
            return None if None in values else total
    return None


def check_power(base: int | Fraction, exponent: int | Fraction, span: Span | None) -> None:
    """Refuse a power whose exact value would be too long to work with."""
    size = max(exponent, -exponent)
    if size > EXPONENT or (_bits(base) - 1) * size > BITS:
        raise _too_large(span)


def check_constant(value: R, span: Span | None) -> R:
    if _bits(value) > 1023 and (_bits(value) > BITS or abs(Fraction(value)) > sys.float_info.max):
        raise _too_large(span)
    return value


def _bits(value: int | Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _too_large(span: Span | None) -> TensorCalcError:
    return TensorCalcError(
        "this number is too large to keep exact",
        span,
        f"An exponent may be at most {EXPONENT:,}, and a constant must be less than 1.8e308 and have at most "
        f"{BITS:,} bits. Rescale it, or pass it as an input.",
    )


def too_long_a_run(span: Span) -> TensorCalcError:
    fix = "Give its parts names, in statements of their own, and pass data as inputs."
    return TensorCalcError(f"this factor or list goes on for more than {RUN:,} tokens", span, fix)


def check_name(name: str, span: Span | None) -> None:
    if len(name) > NAME:
        raise TensorCalcError(f"this name has more than {NAME} characters", span, "Shorten it.")


def check_rank(name: str, rank: int, span: Span | None) -> None:
    if rank > RANK:
        raise TensorCalcError(f"{name} has more than {RANK} axes", span, "Merge some of them.")


def check_text(text: object) -> None:
    """Refuse a source that is not a string, or is too long."""
    if not isinstance(text, str):
        fix = "Pass a string, or read a file with tensorcalc.load(path)."
        raise TensorCalcError(f"a spec is text, not {type(text).__name__}", fix=fix)
    if len(text) > CHARACTERS:
        fix = "Write repeated steps as a recurrence, and pass data as inputs."
        raise TensorCalcError(f"a spec may have {CHARACTERS:,} characters, and this has {len(text):,}", fix=fix)

"""Signs, coefficients, sums and products as syntax."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...algebra.nodes import Rational
from ...syntax import tree as s


class Signed(NamedTuple):
    negative: bool
    body: s.Node


def negated(terms: Sequence[Signed]) -> list[Signed]:
    return [Signed(not negative, body) for negative, body in terms]


def with_differences(terms: Sequence[Signed], is_written: Callable[[s.Node, s.Node], bool]) -> list[Signed]:
    """The terms with 2 * a - 2 * b as 2 * (a - b), where the user wrote that difference either way round."""
    done: list[Signed] = []
    for term in terms:
        match [*done[-1:], term]:
            case [(negative, s.Mul((s.Number() as c, s.Read() as a), ())), (other, s.Mul((d, s.Read() as b), ()))] if (
                c == d and negative != other and (is_written(a, b) or is_written(b, a))
            ):
                plus, minus = (b, a) if negative else (a, b)
                done[-1] = Signed(False, s.Mul((c, s.Add((plus, s.Neg(minus))))))
            case _:
                done.append(term)
    return done


def added(terms: Sequence[Signed]) -> s.Node:
    """The sum, led by a positive term if it has one. Any other number comes last."""
    first = min(range(len(terms)), key=lambda at: (terms[at].negative, terms[at].negative and _is_number(terms[at])))
    rest = sorted([*terms[:first], *terms[first + 1 :]], key=_is_number)
    parts = tuple(s.Neg(body) if negative else body for negative, body in [terms[first], *rest])
    return s.Add(parts) if len(parts) > 1 else parts[0]


def _is_number(term: Signed) -> bool:
    return all(isinstance(node, s.Number | s.Mul) for node in term.body.walk())


def multiplied(coef: Rational, above: Sequence[s.Node] = (), below: Sequence[s.Node] = ()) -> s.Node:
    """A positive number times a quotient. The number is a decimal if the user can only have written one."""
    top, bottom = coef.numerator, coef.denominator
    if top > 1 and bottom > 20 and bottom % 5 == 0 and not pow(10, bottom.bit_length(), bottom):
        above = [s.Number(coef), *above]
    else:
        above = [s.Number(top), *above] if top != 1 or not above else above
        below = [s.Number(bottom), *below] if bottom != 1 else below
    if len(above) == 1 and not below:
        return above[0]
    return s.Mul(tuple(above), (s.Mul(tuple(below)),) if len(below) > 1 else tuple(below))

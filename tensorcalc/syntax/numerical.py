"""The algebra for computing: as for printing, but it keeps what floating point and empty sums set apart.

A helper is a boundary that the constructors never look through, so one goes round each part that must stay as written.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from .. import ops
from ..algebra import build, sums
from ..algebra.indices import Index
from ..algebra.nodes import ZERO, Expr, Label, Named, Sum
from ..algebra.powers import Factor
from . import tree as s
from .analysis import Analysis
from .lowering import Lowering, Place
from .recurrences import Recurrence
from .sites import Survey

MOST_HELPERS = 8  # in one sum; its further like terms merge


class NumericalLowering(Lowering):
    """The nodes whose ids are in `void` are known to cover no entry."""

    def __init__(self, program: Analysis, void: Container[int]) -> None:
        super().__init__(program)
        self.void = void

    def value(self, node: s.Node, place: Place) -> Expr:
        if id(node) not in self.void:
            return super().value(node, place)
        if isinstance(node, s.Reduce):  # a zero that a divisor of 0 can still make NaN
            return _helper(ZERO) if node.op == "sum" else build.apply(ops.log, build.number(-1))
        return ZERO

    def part(self, survey: Survey, axes: list[Index], cycle: Recurrence | None) -> Expr:
        return ZERO if id(survey.statement) in self.void else super().part(survey, axes, cycle)

    def added(self, terms: Sequence[Expr]) -> Expr:
        """From left to right. In x - 1e8 + 0.1, the constants must not meet before x has met the first."""
        merged = build.add(*terms)
        if _rounds_once(merged):
            return merged
        done: list[Expr] = []
        seen, helpers = set[Expr](), 0
        for term in terms:
            units = {part.unit for part in build.summands(term)}
            if helpers < MOST_HELPERS and not seen.isdisjoint(units) and len(seen | units) > 1:
                done, term = [_closed(build.add(*done))], _closed(term)
                seen, units, helpers = {done[0].unit}, {term.unit}, helpers + 1
            done.append(term)
            seen |= units
        return build.add(*done) if helpers else merged

    def factors(self, node: s.Node, sign: int, place: Place) -> list[Factor]:
        """A divisor a - b is +0 where -(b - a) is -0. Multiplied out, (F - I)(F - I) cancels where F is near I."""
        if sign < 0 and isinstance(node, s.Mul) and not node.divisors:
            return [factor for part in node.factors for factor in self.factors(part, sign, place)]
        [(base, exponent)] = super().factors(node, sign, place)
        inner = base.node.body.node if isinstance(base.node, Named) else base.node
        if exponent < 0 and exponent % 2 == 1 and isinstance(inner, Sum) and any(t.coef < 0 for t in inner.children):
            return [(_helper(base, free=any(sign < 0 for _, sign in inner.symmetries)), exponent)]
        return [(_helper(base) if sums.shifts_diagonal(base.node) else base, exponent)]


def _rounds_once(total: Expr) -> bool:
    """Whether the sum is one term, or two whose coefficients floating point holds exactly."""
    terms = build.summands(total.unit)
    return len(terms) < 2 or (len(terms) == 2 and all(float(term.coef) == term.coef for term in terms))


def _helper(expr: Expr, free: bool = False) -> Expr:
    """Unlike `build.share`, this keeps the coefficient inside. A `free` one is never read transposed."""
    body = build.scale(expr.node.whole, expr.coef)
    return build.read(build.labelled(Label("", free=free), expr.node.axes, body), expr.subs)


def _closed(expr: Expr) -> Expr:
    return _helper(expr) if isinstance(expr.node, Sum) else expr

"""What the lowering does only for computing: it keeps apart what is equal in algebra but not in floating point.

A helper is a definition without a name. The constructors never look inside one, so whatever must be computed as it
was written is put in a helper.
"""

from __future__ import annotations

from collections.abc import Sequence

from .. import ops
from ..algebra import build, sums
from ..algebra.nodes import ZERO, Expr, Label, Named, Sum
from ..algebra.powers import Factor
from . import tree as s

MOST_HELPERS = 8  # in one sum; its further like terms merge


def sum_in_order(terms: Sequence[Expr]) -> Expr:
    """The terms added from left to right. In x - 1e8 + 0.1, the constants must not meet before x has met the first."""
    merged = build.add(*terms)
    if _rounds_once(merged):
        return merged
    done: list[Expr] = []
    seen, helpers = set[Expr](), 0
    for term in terms:
        units = {part.unit for part in build.summands(term)}
        would_merge = not seen.isdisjoint(units) and len(seen | units) > 1
        if would_merge and helpers < MOST_HELPERS:
            done, term = [_bracketed(build.add(*done))], _bracketed(term)
            seen, units, helpers = {done[0].unit}, {term.unit}, helpers + 1
        done.append(term)
        seen |= units
    return build.add(*done) if helpers else merged


def factor_as_written(factor: Factor) -> Factor:
    """The factor, in a helper if the constructors would otherwise change its value. There are two such kinds.

    - A difference that divides. Where a equals b, 1 / (a - b) is inf, but 1 / -(b - a) is -inf.
    - A matrix plus a delta. Multiplied out, (F - I)(F - I) loses its digits where F is near I.
    """
    base, exponent = factor
    inner = base.node.body.node if isinstance(base.node, Named) else base.node
    is_difference = isinstance(inner, Sum) and any(term.coef < 0 for term in inner.children)
    if is_difference and exponent < 0 and exponent % 2 == 1:
        is_antisymmetric = any(sign < 0 for _, sign in inner.symmetries)
        return _helper(base, free=is_antisymmetric), exponent
    return (_helper(base) if sums.shifts_diagonal(base.node) else base), exponent


def over_nothing(node: s.Node) -> Expr:
    """The value of a sum, a mean or a `where` whose range is empty.

    Its terms are not lowered, since the constructors would take the 1/N out of sum[n](y[n] / N), and 0/0 is NaN.
    """
    if not isinstance(node, s.Reduce):
        return ZERO
    if node.op == "sum":
        return _helper(ZERO)  # a zero that a divisor of 0 outside the sum can still make NaN
    return build.apply(ops.log, build.number(-1))  # NaN


def _rounds_once(total: Expr) -> bool:
    """Whether the sum is one term, or two whose coefficients floating point holds exactly."""
    terms = build.summands(total.unit)
    return len(terms) < 2 or (len(terms) == 2 and all(float(term.coef) == term.coef for term in terms))


def _helper(expr: Expr, free: bool = False) -> Expr:
    """Unlike `build.share`, this keeps the coefficient inside. A `free` one is never read transposed."""
    body = build.scale(expr.node.whole, expr.coef)
    return build.read(build.labelled(Label("", free=free), expr.node.axes, body), expr.subs)


def _bracketed(expr: Expr) -> Expr:
    return _helper(expr) if isinstance(expr.node, Sum) else expr

"""What the lowering does only for computing: it keeps apart what is equal in algebra but not in floating point.

A helper is a definition without a name. The constructors never look inside one, so whatever must be computed as it
was written is put in a helper.
"""

from __future__ import annotations

from collections.abc import Sequence

from .. import ops
from ..algebra import build, sums
from ..algebra.nodes import ONE, ZERO, Expr, Input, Label, Named, Sum
from ..algebra.powers import Factor, Powers
from . import tree as s

MOST_HELPERS = 8  # in one sum; its further like terms merge


def sum_in_order(terms: Sequence[Expr]) -> Expr:
    """The terms added from left to right. In x - 1e8 + 0.1, the constants must not meet before x has met the first."""
    merged = build.add(*terms)
    if -1 < merged.coef < 1 and isinstance(merged.node, Sum) and all(map(_is_input, terms)):
        # The constructors made 0.5 * a + 0.5 * b into (a + b) / 2, which overflows sooner.
        return build.add(*map(_helper, terms))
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


def in_written_order(product: s.Mul) -> list[tuple[s.Node, int]]:
    """The factors, with the sign 1, and the divisors, with -1, from left to right."""
    parts = [*((factor, 1) for factor in product.factors), *((divisor, -1) for divisor in product.divisors)]
    if product.divisors and all(part.span for part, _ in parts):
        parts.sort(key=lambda part: part[0].span.start if part[0].span else 0)
    return parts


def product_in_order(factors: Sequence[Factor]) -> list[Factor]:
    """The factors, with the user's grouping of inputs kept in helpers. Only the user knows the units.

    G * M * m is in range where M * m is not, (a / b) * (c / d) where a / d is not, and (k * x)**2 where k**2 is not.
    Inputs are grouped only with others of the same indices, so the order costs nothing, and only if none can cancel.
    """
    bases = [[base for base, _ in Powers([(base, 1)]).factors] for base, _ in factors]
    every = [base for own in bases for base in own]
    if len(set(every)) < len(every) or len(every) < 2:
        return list(factors)
    is_ratio = any(exponent < 0 and base.node is not ONE.node for base, exponent in Powers(factors).factors)
    done: list[Factor] = []
    for count, ((base, exponent), own) in enumerate(zip(factors, bases)):
        before = [base for earlier in bases[:count] for base in earlier]
        if own and _are_alike_inputs(before) and _are_alike_inputs(before + own) and (is_ratio or not own[0].subs):
            done = [(_helper(build.product(done)), 1)]
        is_bracket = abs(exponent) == 1 and len(own) < len(every) and (is_ratio or not base.subs)
        is_outer = all(len(inner.indices) < len(base.indices) for inner in own)
        is_square = abs(exponent) == 2 and len(own) > 1 and all(map(_is_input, own)) and not is_outer
        is_grouped = (is_square or (is_bracket and _are_alike_inputs(own))) and not base.node.conds
        done.append((_helper(base) if is_grouped else base, exponent))
    return done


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


def _is_input(expr: Expr) -> bool:
    return isinstance(expr.node, Input)


def _are_alike_inputs(bases: Sequence[Expr]) -> bool:
    """Whether these are two or more reads of inputs, all with the same indices."""
    return len(bases) > 1 and all(_is_input(base) and set(base.indices) == set(bases[0].indices) for base in bases)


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

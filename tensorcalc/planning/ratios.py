"""Orders the divisions of a product so that it does not overflow on the way to a result that is in range.

In float32, k * x / r**3 is 0 at r = 1e13 if the cube is formed first, and (a * c) / (b * d) is NaN where all four are
1e20. So divisors are never multiplied together. Each divides a numerator that is likely to be of its own magnitude.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .. import ops
from ..algebra.indices import Index
from ..algebra.nodes import Rational
from .builder import PlanBuilder, to_float, union
from .degrees import Degree
from .plan import Operand

FREE_ENTRIES = 1024  # a step on so few entries costs no more than one on a scalar
MODERATE_BITS = 30  # a constant between 2**-30 and 2**30 may be applied at any point
PART_BITS = 100  # a constant beyond 2**100 is applied in parts, each of which float32 can hold


class Multiplier(NamedTuple):
    """An operand that a product is multiplied by, or else divided by."""

    operand: Operand
    divides: bool = False

    @property
    def labels(self) -> tuple[Index, ...]:
        return self.operand.labels


class Ratios(NamedTuple):
    """scale * Π multipliers, summed, and then divided by each of the `last_divisors` in turn."""

    scale: Rational
    multipliers: list[Multiplier]
    last_divisors: list[Operand]


def as_ratios(
    builder: PlanBuilder, scale: Rational, multipliers: Sequence[Multiplier], kept: Sequence[Index]
) -> Ratios:
    """The same product, with the divisions done that cannot safely be left to the cheapest order."""
    is_moderate = not scale or not MODERATE_BITS < abs(_bits(scale)) < 1000
    if is_moderate and not any(multiplier.divides for multiplier in multipliers):
        return Ratios(scale, list(multipliers), [])
    constants = [p for p in multipliers if not builder.degrees.of(p.operand).inputs]
    tops = [p.operand for p in multipliers if not p.divides and p not in constants]
    bottoms = [p.operand for p in multipliers if p.divides and p not in constants]
    if not is_moderate and (len(tops) + len(bottoms) > 1 or abs(_bits(scale)) > PART_BITS):
        if len(tops) > len(bottoms):  # 6.7e-11 * M * m is (M / 1.5e10) * m
            bottoms += _parts(builder, 1 / to_float(scale))
        else:
            tops += _parts(builder, to_float(scale))
        scale = 1
    result = [label for label in union([*tops, *bottoms]) if label in kept]
    undivided = list(tops)
    left: list[Operand] = []
    last: list[Operand] = []
    # The divisors with the most labels have the fewest numerators to choose from.
    bottoms.sort(key=lambda bottom: (-_entries(builder, bottom), -builder.degrees.of(bottom).power))
    for bottom in bottoms:
        if top := _numerator(builder, tops, undivided, bottom, result, len(bottoms) == 1):
            tops[tops.index(top)] = builder.divide(top, bottom)
        elif len(bottoms) > 1 and set(bottom.labels) <= set(result):
            last.append(bottom)
        else:
            left.append(bottom)
    return Ratios(scale, [*constants, *map(Multiplier, tops), *(Multiplier(x, True) for x in left)], last)


def _numerator(
    builder: PlanBuilder,
    tops: Sequence[Operand],
    undivided: Sequence[Operand],
    bottom: Operand,
    result: Sequence[Index],
    is_alone: bool,
) -> Operand | None:
    """The numerator to divide by `bottom` at once; or None, if the division can wait."""
    degree, divisor, own_entries = builder.degrees.of, builder.degrees.of(bottom), _entries(builder, bottom)
    cost = {top: _entries(builder, top, bottom) for top in tops if _can_divide(builder, top, bottom)}
    growing = [top for top in tops if degree(top).power > 0 and divisor.power > 0]
    of_result, is_in_result = builder.extents.volume(result), set(bottom.labels) <= set(result)
    # The slope of a norm is k / r**3 * x[d]. Autodiff forms k / r**3 too, so that need not cost a pass over x.
    is_norm = (divisor.power >= 2 or bool(builder.arguments(bottom, ops.sqrt))) and any(
        _entries(builder, top) > own_entries and divisor.covers(degree(top)) for top in tops
    )
    # X[n,d] * r[n] / s**2 takes no pass over X: once r has been divided, the other division waits for the result.
    free = 0 if builder.extents.general else FREE_ENTRIES
    smallest = min((cost[top] for top in cost if top.labels), default=0)
    affordable = max(free, 4 * smallest, of_result, own_entries)
    if is_norm and (is_alone or (is_in_result and of_result == own_entries)):
        affordable = own_entries

    def is_safe(top: Operand) -> bool:
        if top in growing and (len(growing) > 1 or not is_alone):
            return cost[top] <= affordable
        is_alike = top in undivided and len(tops) > 1 and bool(degree(top).inputs & divisor.inputs)  # sin(x) and x
        is_as_autodiff = is_norm and not is_alone and degree(top).power - divisor.power >= -2
        return cost[top] == own_entries and (is_alike or is_as_autodiff)

    def rank(top: Operand) -> tuple[float, ...]:
        return max(cost[top], free), top not in growing, *_mismatch(degree(top), divisor), cost[top]

    if safe := list(filter(is_safe, cost)):
        return min(safe, key=rank)
    can_wait = is_alone or (is_in_result and of_result <= min(cost.values(), default=0))
    return None if can_wait else min(cost, key=cost.__getitem__, default=None)


def _mismatch(top: Degree, bottom: Degree) -> tuple[float, float]:
    """How unlike two magnitudes may be: first by the inputs that they do not share, then by their powers."""
    shared = (top.inputs & bottom.inputs).bit_count() / (top.inputs | bottom.inputs).bit_count()
    return -shared, abs(top.power - bottom.power)


def _can_divide(builder: PlanBuilder, top: Operand, bottom: Operand) -> bool:
    """Whether the quotient is no larger than both, and hides no inverse that should become a solve."""
    above, below = set(top.labels), set(bottom.labels)
    return (above <= below or below <= above) and not builder.inversion(top)


def _entries(builder: PlanBuilder, *operands: Operand) -> int:
    """The size of an elementwise step on the operands, over all the passes of the open loop."""
    time = [builder.time] if builder.time and builder.in_loop(operands) else []
    return builder.extents.volume({*union(operands), *time})


def _bits(number: Rational) -> int:
    return number.numerator.bit_length() - number.denominator.bit_length()


def _parts(builder: PlanBuilder, constant: float) -> list[Operand]:
    """Numbers of about one magnitude whose product is exactly the constant: 1e-50 is 0 in float32."""
    bits = math.frexp(constant)[1]
    count = min(math.ceil(abs(bits) / PART_BITS), 4)
    share = bits // count
    parts = [math.ldexp(constant, -share * (count - 1)), *[math.ldexp(1, share)] * (count - 1)]
    return [builder.number(part) for part in parts]

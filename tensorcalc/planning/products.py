"""Plans the powers and conditions of a product. An entry that a condition excludes has no effect, even if it is NaN."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from .. import ops
from ..algebra.conditions import Cond
from ..algebra.indices import Index, Sub, indices_in
from ..algebra.nodes import Rational
from . import plan
from .builder import PlanBuilder, Scaled, magnitude, real_power, to_float, union
from .contraction import as_factor, contract
from .plan import SHORT_ROW, Operand, Value
from .ratios import Multiplier
from .regions import Region
from .running import is_running_cond, running
from .subscripts import has_lookup, is_strided, mask, read

MULTIPLIED_POWER = 16  # larger powers are left to the library's pow
STEPWISE_POWER = 4  # a ratio takes larger powers in two halves, and these one factor at a time


class PlannedFactor(NamedTuple):
    """(scale * value[subs]) ** exponent. A `private` value may be taken apart, so that it is never formed."""

    scale: Rational
    value: Value
    subs: Sequence[Sub]
    exponent: Rational
    private: bool


class PlannedTerm(NamedTuple):
    """A term of a sum. It is added at `subs`, or everywhere if None, and in a loop only where `pass_conds` hold."""

    scaled: Scaled
    subs: Sequence[Sub] | None = None
    pass_conds: Sequence[Cond] = ()
    private: bool = False


def product(
    builder: PlanBuilder,
    scale: Rational,
    factors: Sequence[PlannedFactor],
    conds: Sequence[Cond],
    axes: Sequence[Index],
    bound: Sequence[Index],
    preferred: Sequence[Index],
) -> PlannedTerm:
    """scale * Σ over `bound`, where the conditions hold, of the factors; as a term of a sum over `axes`."""
    region = Region(builder, [*axes, *bound], conds)
    region.solve([_window_indices(builder, factors, conds, bound), axes])
    region.use_band_offsets(bound)
    region.narrow()
    zero = builder.number(0)
    zeros = [factor.exponent for factor in factors if factor.value is zero.value]
    if region.empty or max(zeros, default=0) > 0:
        # The mean of nothing is undefined, but a sum of no such terms is 0.
        undefined = min(zeros, default=0) < 0 and not conds and not builder.extents.empty(bound)
        return PlannedTerm(Scaled(1, builder.number(math.nan) if undefined else zero))
    subs, pass_conds = region.at(axes), region.take_pass_conds()
    if is_strided(builder, subs):
        dropped = region.range_conds(subs, [axis.dim for axis in axes])
        region.conds = [cond for cond in region.conds if cond not in dropped]
    kept = list(dict.fromkeys(indices_in(subs)))
    summed = [index for index in region.indices if index not in kept]
    scale, multipliers, padded = _read_factors(builder, region, scale, factors)
    preferred = [label for label in indices_in(region.at(preferred)) if label in kept]
    if region.conds:
        scaled = _masked(builder, scale, multipliers, region.conds, padded, kept, summed, preferred)
    else:
        scaled = contract(builder, scale, multipliers, kept, summed, preferred)
    return PlannedTerm(scaled, None if subs == list(axes) else subs, pass_conds)


def _read_factors(
    builder: PlanBuilder, region: Region, scale: Rational, factors: Sequence[PlannedFactor]
) -> tuple[Rational, list[Multiplier], list[Cond]]:
    """The new scale, the factors as multipliers over the region, and the conditions that padding already enforces."""
    multipliers, padded = [], []
    powers: list[tuple[Operand, Rational]] = []
    is_ratio = any(factor.exponent < 0 and factor.value.kind != "number" for factor in factors)
    for factor in factors:
        at, factor = region.at(factor.subs), _with_positive_zero(builder, factor)
        operand, exponent = read(builder, factor.value, at), factor.exponent
        if factor.scale and exponent.denominator == 1 and magnitude(exponent) <= MULTIPLIED_POWER:
            scale *= Fraction(factor.scale) ** int(exponent)
        else:
            operand = builder.times(factor.scale, operand)
        parts = builder.factors(operand) if factor.private and exponent == 1 else []
        if any(len(part.labels) < len(operand.labels) for part, _ in parts):  # x[i] * w[j] need not be formed
            multipliers += [Multiplier(*part) for part in parts]
        elif magnitude(exponent) >= 2 and not region.conds:
            powers.append((operand, exponent))
        else:
            multipliers += _power(builder, operand, exponent, is_ratio)
        if exponent > 0 and is_strided(builder, at):
            padded += region.range_conds(at, factor.value.dims)
    for base, exponent in _equal_powers_divided(builder, powers):
        multipliers += _power(builder, base, exponent, is_ratio)
    return scale, multipliers, padded


def _with_positive_zero(builder: PlanBuilder, factor: PlannedFactor) -> PlannedFactor:
    """A divisor -(b - a) as a - b, which is +0 and not -0 where they are equal: exp(-1 / (a - b)) is then 0."""
    step = builder.source.get(factor.value)
    is_negated_divisor = factor.exponent < 0 and factor.scale < 0
    if not (is_negated_divisor and isinstance(step, plan.Map) and step.op in (ops.add, ops.subtract)):
        return factor
    turned = builder.arguments(step.out, ops.subtract)[::-1] or [builder.number(0), step.out]
    operand = builder.arranged(builder.map(ops.subtract, *turned), step.out.labels)
    return factor._replace(scale=-factor.scale, value=operand.value)


def _window_indices(
    builder: PlanBuilder, factors: Sequence[PlannedFactor], conds: Sequence[Cond], bound: Sequence[Index]
) -> list[Index]:
    """The summed indices to eliminate so that a long convolution reads a sliding window.

    In Σ δ[j, i+k] e[i] w[k], putting j - k for i reads a window on e, which is a view. Eliminating j instead would
    form all of e[i] * w[k].
    """
    found = []
    for cond in conds:
        pair = sorted((i for i in cond.indices if i in bound), key=lambda index: builder.extents[index.dim])
        is_convolution = cond.op == "==" and len(pair) == 2 and not has_lookup(cond.form)
        if is_convolution and builder.extents[pair[0].dim] > SHORT_ROW:
            readers = [used for factor in factors if pair[1] in (used := indices_in(factor.subs))]
            found += [pair[1]] if len(readers) == 1 and pair[0] not in readers[0] else []
    return found


def _equal_powers_divided(
    builder: PlanBuilder, powers: list[tuple[Operand, Rational]]
) -> list[tuple[Operand, Rational]]:
    """a**p / b**p as (a / b)**p, where that is no larger an array: sinh(x)**2 / cosh(x)**2 would overflow."""
    for (a, p), (b, q) in itertools.permutations(powers, 2):
        if p == -q > 0 and p.denominator == 1 and a.labels and set(a.labels) == set(b.labels):
            rest = list(powers)
            rest.remove((a, p))
            rest.remove((b, q))
            return [(builder.map(ops.divide, a, b), p), *_equal_powers_divided(builder, rest)]
    return powers


def _power(builder: PlanBuilder, base: Operand, exponent: Rational, in_parts: bool = False) -> list[Multiplier]:
    """Multipliers whose product is the power. A square is left as two, since a sum over both is one step.

    A ratio takes its powers `in_parts`: k / r / r / r is in range where r**3 is not.
    """
    step = builder.source.get(base.value)
    if isinstance(step, plan.Number):
        return [
            Multiplier(builder.number(real_power(step.coef, exponent), [(d, p * exponent) for d, p in step.powers]))
        ]
    size = magnitude(exponent)
    if in_parts and size > 1 and size.denominator > 2:
        return 2 * [Multiplier(builder.map(ops.power, base, builder.number(to_float(size) / 2)), exponent < 0)]
    if in_parts and size > 1:
        part, count = (1, int(size)) if size <= STEPWISE_POWER else (int(size) // 2, 2)
        whole_part = builder.times(*contract(builder, 1, _power(builder, base, part), base.labels))
        parts = [whole_part] * count + [rest.operand for rest in _power(builder, base, size - part * count)]
        return [Multiplier(operand, exponent < 0) for operand in parts]
    if size > MULTIPLIED_POWER or size.denominator > 2:
        return [Multiplier(builder.map(ops.power, base, builder.number(to_float(exponent))))]
    whole, operands = int(size), [builder.map(ops.sqrt, base)] if size.denominator == 2 else []
    while whole:
        if whole == 2 and not operands and exponent > 0:
            return [Multiplier(base), Multiplier(base)]
        if whole % 2:
            operands.append(base)
        whole //= 2
        base = builder.map(ops.square, base) if whole else base
    return [Multiplier(operand, exponent < 0) for operand in operands]


def _masked(
    builder: PlanBuilder,
    scale: Rational,
    multipliers: Sequence[Multiplier],
    conds: Sequence[Cond],
    padded: Sequence[Cond],
    kept: Sequence[Index],
    summed: Sequence[Index],
    preferred: Sequence[Index],
) -> Scaled:
    """A product under conditions, of which the `padded` ones already make a multiplier zero.

    The exact way masks the whole product before it is summed. The fast way zeroes one multiplier and contracts as
    usual. An excluded inf then gives NaN, so it has the exact way as its fallback.
    """
    tested = [index for index in summed if any(index in cond.indices for cond in conds)]
    others = [index for index in summed if index not in tested]
    alone = len({multiplier.operand for multiplier in multipliers}) == 1
    unpadded = [cond for cond in conds if cond not in padded]
    if alone and not unpadded:
        return contract(builder, scale, multipliers, kept, summed, preferred)

    def exactly() -> Operand:
        inner = builder.times(*contract(builder, scale, multipliers, [*kept, *tested], others, preferred))
        return builder.fold("sum", _where(builder, conds, inner), tested)

    present = [
        *union(multiplier.operand for multiplier in multipliers),
        *(index for cond in conds for index in cond.indices),
    ]
    entries = builder.extents.volume({index for index in present if index not in others})
    is_small = entries <= builder.settings.largest_plain_mask and not builder.extents.general
    if not tested or is_small or builder.in_loop(multiplier.operand for multiplier in multipliers):
        return Scaled(1, exactly())
    if unpadded and any(_is_masked(builder, p.operand, unpadded) for p in multipliers if not p.divides):
        unpadded = []
    zeroed, left, summed = _running_sums(builder, multipliers, unpadded, summed)
    groups: dict[frozenset[Index], list[Cond]] = {}
    for cond in left:
        groups.setdefault(frozenset(cond.indices), []).append(cond)
    for labels, group in groups.items():
        zeroed = _zeroed(builder, zeroed, labels, group)
    fast = contract(builder, scale, zeroed, kept, summed, preferred)
    if len(zeroed) == 1 and (len(left) == len(conds) or len(unpadded) == len(conds) == 1):  # no zero was multiplied
        return fast
    return Scaled(1, builder.fallback(builder.times(*fast), exactly))


def _where(builder: PlanBuilder, conds: Sequence[Cond], operand: Operand) -> Operand:
    return builder.map(ops.where, mask(builder, conds), operand, builder.number(0))


def _is_masked(builder: PlanBuilder, operand: Operand, conds: Sequence[Cond]) -> bool:
    """Whether the operand, or a factor of it, was already made zero wherever a condition fails."""
    candidates = [operand, *builder.arguments(operand, ops.multiply)]
    choices = [args[::2] for x in candidates if (args := builder.arguments(x, ops.where))]
    return bool(choices) and [mask(builder, conds), builder.number(0)] in choices


def _zeroed(
    builder: PlanBuilder, multipliers: Sequence[Multiplier], labels: frozenset[Index], conds: Sequence[Cond]
) -> list[Multiplier]:
    """The multipliers, with zeros where a condition on these labels fails. The smallest that can take them does."""
    with_labels = [multiplier for multiplier in multipliers if labels.issubset(multiplier.labels)]
    if not with_labels:
        return [*multipliers, Multiplier(_where(builder, conds, builder.number(1)))]
    smallest = min((multiplier.labels for multiplier in with_labels), key=builder.extents.volume)
    group = [multiplier for multiplier in with_labels if set(multiplier.labels) == set(smallest)]
    zeroed = [Multiplier(_where(builder, conds, builder.times(*contract(builder, 1, group, smallest))))]
    return zeroed + [
        Multiplier(_where(builder, conds, as_factor(builder, multiplier)))
        if multiplier.divides and multiplier in with_labels
        else multiplier
        for multiplier in multipliers
        if multiplier not in group
    ]


def _running_sums(
    builder: PlanBuilder, multipliers: Sequence[Multiplier], conds: Sequence[Cond], summed: Sequence[Index]
) -> tuple[Sequence[Multiplier], Sequence[Cond], Sequence[Index]]:
    """Turn each sum over j <= i, j >= i or j != i into a running sum, if no multiplier has both i and j.

    Returns the new multipliers, and the conditions and summed indices that are left.
    """
    volume, options = builder.extents.volume, []
    for cond, j in itertools.product(conds, summed):
        labels = union(multiplier.operand for multiplier in multipliers if j in multiplier.labels) or [j]
        alone = not any(j in other.indices for other in conds if other != cond)
        if alone and is_running_cond(cond, j, labels) and volume(labels) <= volume(cond.indices) * 4:
            options.append((labels, cond, j))
    if not options:
        return multipliers, conds, summed
    labels, cond, j = min(options, key=lambda option: volume(option[0]))
    terms = builder.times(
        *contract(builder, 1, [multiplier for multiplier in multipliers if j in multiplier.labels], labels)
    )
    multipliers = [
        Multiplier(running(builder, "sum", terms, j, cond)),
        *(multiplier for multiplier in multipliers if j not in multiplier.labels),
    ]
    return _running_sums(builder, multipliers, [c for c in conds if c != cond], [i for i in summed if i is not j])

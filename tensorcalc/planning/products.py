"""Products: their powers, and their conditions, which exclude entries exactly."""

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
from .builder import Builder, Scaled, magnitude, real_power, to_float, union
from .contraction import Piece, contract, plain
from .plan import SHORT_ROW, Operand, Value
from .regions import Region
from .running import running, runs_over
from .subscripts import has_lookup, mask, read, strided

MULTIPLIED_POWER = 16  # larger powers are left to the library's pow


class Factor(NamedTuple):
    """(scale * value[subs]) ** exponent. A `private` value may be taken apart, so that it is never formed."""

    scale: Rational
    value: Value
    subs: Sequence[Sub]
    exponent: Rational
    private: bool


class Term(NamedTuple):
    """A part of a sum. It is added at `subs`, unless it fills the sum, and only in the passes where `guards` hold."""

    scaled: Scaled
    subs: Sequence[Sub] | None = None
    guards: Sequence[Cond] = ()
    private: bool = False


def product(
    builder: Builder,
    scale: Rational,
    factors: Sequence[Factor],
    conds: Sequence[Cond],
    axes: Sequence[Index],
    bound: Sequence[Index],
    wish: Sequence[Index],
) -> Term:
    """scale * Σ over `bound`, where the conditions hold, of the factors; as a term of a sum over `axes`."""
    region = Region(builder, [*axes, *bound], conds)
    region.solve([_slid(builder, factors, conds, bound), axes])
    region.unband(bound)
    region.narrow()
    zero = builder.number(0)
    zeros = [factor.exponent for factor in factors if factor.value is zero.value]
    if region.empty or max(zeros, default=0) > 0:
        # The mean of nothing is undefined, but a sum of no such terms is 0.
        undefined = min(zeros, default=0) < 0 and not conds and not builder.extents.empty(bound)
        return Term(Scaled(1, builder.number(math.nan) if undefined else zero))
    subs, guards = region.at(axes), region.take_guards()
    if strided(builder, subs):
        dropped = region.range_conds(subs, [axis.dim for axis in axes])
        region.conds = [cond for cond in region.conds if cond not in dropped]
    kept = list(dict.fromkeys(indices_in(subs)))
    summed = [index for index in region.indices if index not in kept]
    pieces, padded = [], []
    powers: list[tuple[Operand, Rational]] = []
    for factor in factors:
        at, factor = region.at(factor.subs), _with_positive_zero(builder, factor)
        operand, exponent = read(builder, factor.value, at), factor.exponent
        if factor.scale and exponent.denominator == 1 and magnitude(exponent) <= MULTIPLIED_POWER:
            scale *= Fraction(factor.scale) ** int(exponent)
        else:
            operand = builder.times(factor.scale, operand)
        parts = builder.factors(operand) if factor.private and exponent == 1 else []
        if any(len(part.labels) < len(operand.labels) for part, _ in parts):
            pieces += [Piece(*part) for part in parts]
        elif magnitude(exponent) >= 2 and not region.conds:
            powers.append((operand, exponent))
        else:
            pieces += _power(builder, operand, exponent)
        if exponent > 0 and strided(builder, at):
            padded += region.range_conds(at, factor.value.dims)
    pieces += [piece for power in _as_ratios(builder, powers) for piece in _power(builder, *power)]
    wish = [label for label in indices_in(region.at(wish)) if label in kept]
    if region.conds:
        scaled = _masked(builder, scale, pieces, region.conds, padded, kept, summed, wish)
    else:
        scaled = contract(builder, scale, pieces, kept, summed, wish)
    return Term(scaled, None if subs == list(axes) else subs, guards)


def _with_positive_zero(builder: Builder, factor: Factor) -> Factor:
    """A divisor -(b - a) as a - b, which is +0 and not -0 where they are equal: exp(-1 / (a - b)) is then 0."""
    step = builder.source.get(factor.value)
    if not (
        factor.exponent < 0 and factor.scale < 0 and isinstance(step, plan.Map) and step.op in (ops.add, ops.subtract)
    ):
        return factor
    turned = builder.arguments(step.out, ops.subtract)[::-1] or [builder.number(0), step.out]
    operand = builder.arranged(builder.map(ops.subtract, *turned), step.out.labels)
    return factor._replace(scale=-factor.scale, value=operand.value)


def _slid(builder: Builder, factors: Sequence[Factor], conds: Sequence[Cond], bound: Sequence[Index]) -> list[Index]:
    """Each i of Σ δ[j, i+k] e[i] w[k] with a long k: a window on e costs no memory, while all of e[i] w[k] would."""
    found = []
    for cond in conds:
        pair = sorted((i for i in cond.indices if i in bound), key=lambda index: builder.extents[index.dim])
        if (
            cond.op == "=="
            and len(pair) == 2
            and builder.extents[pair[0].dim] > SHORT_ROW
            and not has_lookup(cond.form)
        ):
            readers = [used for factor in factors if pair[1] in (used := indices_in(factor.subs))]
            found += [pair[1]] if len(readers) == 1 and pair[0] not in readers[0] else []
    return found


def _as_ratios(builder: Builder, powers: list[tuple[Operand, Rational]]) -> list[tuple[Operand, Rational]]:
    """a**p / b**p as (a / b)**p, where that is no larger an array: sinh(x)**2 / cosh(x)**2 would overflow."""
    for (a, p), (b, q) in itertools.permutations(powers, 2):
        if p == -q > 0 and p.denominator == 1 and a.labels and set(a.labels) == set(b.labels):
            rest = list(powers)
            rest.remove((a, p))
            rest.remove((b, q))
            return [(builder.map(ops.divide, a, b), p), *_as_ratios(builder, rest)]
    return powers


def _power(builder: Builder, base: Operand, exponent: Rational) -> list[Piece]:
    """Pieces whose product is the power. Two are left unmultiplied, since a sum over both is one step."""
    step = builder.source.get(base.value)
    if isinstance(step, plan.Number):
        return [Piece(builder.number(real_power(step.coef, exponent), [(d, p * exponent) for d, p in step.powers]))]
    size = magnitude(exponent)
    if size > MULTIPLIED_POWER or size.denominator > 2:
        return [Piece(builder.map(ops.power, base, builder.number(to_float(exponent))))]
    whole, operands = int(size), [builder.map(ops.sqrt, base)] if size.denominator == 2 else []
    while whole:
        if whole == 2 and not operands and exponent > 0:
            return [Piece(base), Piece(base)]
        if whole % 2:
            operands.append(base)
        whole //= 2
        base = builder.map(ops.square, base) if whole else base
    return [Piece(operand, exponent < 0) for operand in operands]


def _masked(
    builder: Builder,
    scale: Rational,
    pieces: Sequence[Piece],
    conds: Sequence[Cond],
    padded: Sequence[Cond],
    kept: Sequence[Index],
    summed: Sequence[Index],
    wish: Sequence[Index],
) -> Scaled:
    """A product under conditions, of which the `padded` ones already make a piece zero."""
    tested = [index for index in summed if any(index in cond.indices for cond in conds)]
    others = [index for index in summed if index not in tested]
    alone = len({piece.operand for piece in pieces}) == 1
    unpadded = [cond for cond in conds if cond not in padded]
    if alone and not unpadded:
        return contract(builder, scale, pieces, kept, summed, wish)

    def exactly() -> Operand:
        inner = builder.times(*contract(builder, scale, pieces, [*kept, *tested], others, wish))
        return builder.fold("sum", _where(builder, conds, inner), tested)

    present = [*union(piece.operand for piece in pieces), *(index for cond in conds for index in cond.indices)]
    entries = builder.extents.volume({index for index in present if index not in others})
    if (
        not tested
        or builder.in_loop(piece.operand for piece in pieces)
        or (entries <= builder.settings.largest_plain_mask and not builder.extents.general)
    ):
        return Scaled(1, exactly())
    if unpadded and any(_vanishes(builder, p.operand, unpadded) for p in pieces if not p.divides):
        unpadded = []
    zeroed, left, summed = _running_sums(builder, pieces, unpadded, summed)
    groups: dict[frozenset[Index], list[Cond]] = {}
    for cond in left:
        groups.setdefault(frozenset(cond.indices), []).append(cond)
    for labels, group in groups.items():
        zeroed = _zeroed(builder, zeroed, labels, group)
    fast = contract(builder, scale, zeroed, kept, summed, wish)
    if len(zeroed) == 1 and (len(left) == len(conds) or len(unpadded) == len(conds) == 1):  # no zero was multiplied
        return fast
    return Scaled(1, builder.fallback(builder.times(*fast), exactly))


def _where(builder: Builder, conds: Sequence[Cond], operand: Operand) -> Operand:
    return builder.map(ops.where, mask(builder, conds), operand, builder.number(0))


def _vanishes(builder: Builder, operand: Operand, conds: Sequence[Cond]) -> bool:
    """Whether the operand, or a factor of it, was already made zero wherever a condition fails."""
    candidates = [operand, *builder.arguments(operand, ops.multiply)]
    choices = [args[::2] for x in candidates if (args := builder.arguments(x, ops.where))]
    return bool(choices) and [mask(builder, conds), builder.number(0)] in choices


def _zeroed(builder: Builder, pieces: Sequence[Piece], labels: frozenset[Index], conds: Sequence[Cond]) -> list[Piece]:
    """The pieces, of which the smallest that have all the labels are made one, and zero where a condition fails."""
    covering = [piece for piece in pieces if labels.issubset(piece.labels)]
    if not covering:
        return [*pieces, Piece(_where(builder, conds, builder.number(1)))]
    smallest = min((piece.labels for piece in covering), key=builder.extents.volume)
    group = [piece for piece in covering if set(piece.labels) == set(smallest)]
    zeroed = [Piece(_where(builder, conds, builder.times(*contract(builder, 1, group, smallest))))]
    return zeroed + [
        Piece(_where(builder, conds, plain(builder, piece))) if piece.divides and piece in covering else piece
        for piece in pieces
        if piece not in group
    ]


def _running_sums(
    builder: Builder, pieces: Sequence[Piece], conds: Sequence[Cond], summed: Sequence[Index]
) -> tuple[Sequence[Piece], Sequence[Cond], Sequence[Index]]:
    """The product with each Σ over j <= i, j >= i or j != i as a running sum, if nothing else that has j has i."""
    volume, options = builder.extents.volume, []
    for cond, j in itertools.product(conds, summed):
        labels = union(piece.operand for piece in pieces if j in piece.labels) or [j]
        alone = not any(j in other.indices for other in conds if other != cond)
        if alone and runs_over(cond, j, labels) and volume(labels) <= volume(cond.indices) * 4:
            options.append((labels, cond, j))
    if not options:
        return pieces, conds, summed
    labels, cond, j = min(options, key=lambda option: volume(option[0]))
    terms = builder.times(*contract(builder, 1, [piece for piece in pieces if j in piece.labels], labels))
    pieces = [Piece(running(builder, "sum", terms, j, cond)), *(piece for piece in pieces if j not in piece.labels)]
    return _running_sums(builder, pieces, [c for c in conds if c != cond], [i for i in summed if i is not j])

"""Products: their powers, and their conditions, which exclude entries exactly."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from ...algebra.conditions import Cond
from ...algebra.indices import Index, Sub, combine, indices_in
from ...algebra.nodes import Rational
from .. import plan
from ..plan import SHORT_ROW, Operand, Value
from .builder import Builder, Scaled, magnitude, real_power, to_float, union
from .contraction import Piece, contract, plain
from .extents import linear
from .regions import Region
from .subscripts import clip, has_lookup, mask, positions, read, strided

MULTIPLIED_POWER = 16  # larger powers are left to the library's pow
SMALL = 4096  # entries that are not worth a run-time test to avoid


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
    for factor in factors:
        at = region.at(factor.subs)
        operand, exponent = read(builder, factor.value, at), factor.exponent
        if factor.scale and exponent.denominator == 1 and magnitude(exponent) <= MULTIPLIED_POWER:
            scale *= Fraction(factor.scale) ** int(exponent)
        else:
            operand = builder.times(factor.scale, operand)
        parts = builder.factors(operand) if factor.private and exponent == 1 else []
        if any(len(part.labels) < len(operand.labels) for part, _ in parts):
            pieces += [Piece(*part) for part in parts]
        else:
            pieces += _power(builder, operand, exponent)
        if exponent > 0 and strided(builder, at):
            padded += region.range_conds(at, factor.value.dims)
    wish = [label for label in indices_in(region.at(wish)) if label in kept]
    if region.conds:
        scaled = _masked(builder, scale, pieces, region.conds, padded, kept, summed, wish)
    else:
        scaled = contract(builder, scale, pieces, kept, summed, wish)
    return Term(scaled, None if subs == list(axes) else subs, guards)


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


def _power(builder: Builder, base: Operand, exponent: Rational) -> list[Piece]:
    """Pieces whose product is the power. Two are left unmultiplied, since a sum over both is one step."""
    step = builder.source.get(base.value)
    if isinstance(step, plan.Number):
        return [Piece(builder.number(real_power(step.coef, exponent), [(d, p * exponent) for d, p in step.powers]))]
    size = magnitude(exponent)
    if size > MULTIPLIED_POWER or size.denominator > 2:
        return [Piece(builder.map("power", base, builder.number(to_float(exponent))))]
    whole, operands = int(size), [builder.map("sqrt", base)] if size.denominator == 2 else []
    while whole:
        if whole == 2 and not operands and exponent > 0:
            return [Piece(base), Piece(base)]
        if whole % 2:
            operands.append(base)
        whole //= 2
        base = builder.map("square", base) if whole else base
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
        or (entries <= SMALL and not builder.extents.general)
    ):
        return Scaled(1, exactly())
    if unpadded and any(_vanishes(builder, p.operand, unpadded) for p in pieces if not p.divides):
        unpadded = []
    zeroed = _running_sum(builder, pieces, conds, summed) if unpadded else None
    if zeroed:
        summed = [index for index in summed if index not in tested]
    else:
        zeroed = list(pieces)
        groups: dict[frozenset[Index], list[Cond]] = {}
        for cond in unpadded:
            groups.setdefault(frozenset(cond.indices), []).append(cond)
        for labels, group in groups.items():
            zeroed = _zeroed(builder, zeroed, labels, group)
    fast = contract(builder, scale, zeroed, kept, summed, wish)
    if len(zeroed) == 1 and unpadded:
        return fast
    return Scaled(1, builder.fallback(builder.times(*fast), exactly))


def _where(builder: Builder, conds: Sequence[Cond], operand: Operand) -> Operand:
    return builder.map("where", mask(builder, conds), operand, builder.number(0))


def _vanishes(builder: Builder, operand: Operand, conds: Sequence[Cond]) -> bool:
    """Whether the operand, or a factor of it, was already made zero wherever a condition fails."""
    candidates = [operand, *builder.arguments(operand, plan.Map, "multiply")]
    choices = [args[::2] for x in candidates if (args := builder.arguments(x, plan.Map, "where"))]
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


def _running_sum(
    builder: Builder, pieces: Sequence[Piece], conds: Sequence[Cond], summed: Sequence[Index]
) -> list[Piece] | None:
    """Σ over j where j <= i, j >= i or j != i as running sums, if the pieces that have j lack i."""
    j = running_index(conds, summed)
    if j is None:
        return None
    uses = conds[0].indices
    inner = [piece for piece in pieces if j in piece.labels]
    outer = [piece for piece in pieces if j not in piece.labels]
    labels = union(piece.operand for piece in inner) or [j]
    volume = builder.extents.volume
    if any(label in uses for label in labels if label is not j) or volume(labels) > volume(uses) * 4:
        return None
    terms = builder.times(*contract(builder, 1, inner, labels))
    return [Piece(running(builder, "sum", terms, j, conds[0])), *outer]


def running_index(conds: Sequence[Cond], reduced: Sequence[Index]) -> Index | None:
    """The one reduced index of a lone condition ±j + rest >= 0 or != 0."""
    if len(conds) != 1 or conds[0].op == "==":
        return None
    form = conds[0].form
    uses = [index for index in indices_in([form]) if index in reduced]
    return uses[0] if len(uses) == 1 and abs(dict(form.terms).get(uses[0], 0)) == 1 else None


def running(builder: Builder, op: str, operand: Operand, j: Index, cond: Cond) -> Operand:
    """The sum or product over the j that meet a condition, in time linear in its length."""
    extents = builder.extents
    operand = builder.spread(operand, [j])
    a = dict(cond.form.terms)[j]
    edge = combine([(cond.form, -a), (j, 1)])
    size = extents.size(j.dim)

    def first(count: Sub, backwards: bool) -> Operand:
        """The reduction of that many entries, from the start or from the end."""
        flipped = combine([(size, 1), (j, -1)], -1)
        source = read(builder, operand.value, [flipped if i is j and backwards else i for i in operand.labels])
        longer = Index(extents.dim(linear((size, 1), const=1)))
        labels = [longer if label is j else label for label in source.labels]
        table = builder.emit(plan.Prefix, labels, (source,), op, source.labels.index(j))
        if not extents.in_range(count, longer.dim) and not has_lookup(count):
            return read(builder, table.value, [count if label is longer else label for label in table.labels])
        places = clip(builder, positions(builder, count), longer.dim)
        rest = [label for label in table.labels if label is not longer]
        return builder.emit(plan.Gather, [*places.labels, *rest], (table, places), (longer,))

    if cond.op == ">=":
        return first(combine([(edge, 1)], 1), False) if a < 0 else first(combine([(size, 1), (edge, -1)]), True)
    before, after = first(edge, False), first(combine([(size, 1), (edge, -1)], -1), True)
    return builder.map("add" if op == "sum" else "multiply", before, after)

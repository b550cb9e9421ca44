"""Plans reads and writes at subscripts, as views, gathers and scatters, and the masks of conditions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from .. import ops
from ..algebra.conditions import Cond
from ..algebra.indices import Affine, Dim, Index, Lookup, Sub, affine_sum, as_affine, combine, indices_in, rename
from . import plan
from .builder import PlanBuilder, union
from .extents import ZERO
from .plan import Operand, Value


def has_lookup(sub: Sub) -> bool:
    return not isinstance(sub, Index) and any(isinstance(atom, Lookup) for atom, _ in sub.terms)


def _axis_labels(subs: Sequence[Sub], dims: Sequence[Dim], time: Index | None) -> tuple[Index, ...]:
    """A label for each axis: its subscript, if that is an index that nothing else uses, else a new one.

    An axis of a value inside a loop is never labelled with the `time`, even if that is where it is read.
    """
    used = [index for index in indices_in(subs) if index is not time]
    return tuple(
        sub if isinstance(sub, Index) and sub.dim is dim and used.count(sub) == 1 else Index(dim)
        for sub, dim in zip(subs, dims)
    )


def read(builder: PlanBuilder, value: Value, subs: Sequence[Sub]) -> Operand:
    """value[subs]. Out of range, an affine subscript reads zero, and a lookup reads some other entry."""
    extents = builder.extents
    subs = [extents.settle(sub) for sub in subs]
    per_pass = value in builder.per_pass
    source = Operand(value, _axis_labels(subs, value.dims, builder.time if per_pass else None))
    gathered = {
        label: sub
        for label, sub in zip(source.labels, subs)
        if has_lookup(sub) or (per_pass and builder.time in indices_in([sub]))
    }
    if not gathered and list(source.labels) == subs:
        return source
    labels = list(dict.fromkeys(indices_in(subs)))
    if extents.empty(labels) or extents.empty(source.labels):
        return _placeholder(builder, labels, value)
    if not gathered and value in builder.steps_from_pad and (cropped := _cropped(builder, value, subs, labels)):
        return cropped
    if per_pass and builder.time and extents.general:
        # Each pass gathers from these axes, even at sizes that leave one empty, so those get an entry of padding.
        ends = (ZERO if i in gathered and i.dim is not builder.time.dim else i for i in source.labels)
        widths = tuple(extents.overhang(end, label.dim) for end, label in zip(ends, source.labels))
        if any(width != (ZERO, ZERO) for width in widths):
            padded = builder.emit(
                plan.Pad, _widened(builder, source.labels, widths), (source,), widths, kind=value.kind
            )
            return read(builder, padded.value, subs)
    view = _view(builder, source, [label if label in gathered else sub for label, sub in zip(source.labels, subs)])
    if not gathered:
        return view
    shared = indices_in(gathered.values())
    renamed = tuple(Index(label.dim) if label in shared else label for label in view.labels)
    gathered |= {new: old for new, old in zip(renamed, view.labels) if new is not old}
    axes = tuple(label for label in renamed if label in gathered)
    places = [_clipped(builder, gathered[axis], axis.dim) for axis in axes]
    labels = union(places) + [label for label in renamed if label not in gathered]
    return builder.emit(plan.Gather, labels, (Operand(view.value, renamed), *places), axes, kind=value.kind)


def _cropped(builder: PlanBuilder, value: Value, subs: Sequence[Sub], labels: Sequence[Index]) -> Operand | None:
    """A slice of a value that comes from a padded array, computed from slices of its arguments.

    The slice i < last of pad(x[i+1]) - x[i] then needs no padding. None if the slice itself reaches out of range.
    """
    extents, step = builder.extents, builder.source[value]
    if isinstance(step, plan.Pad):
        subs = [combine([(sub, 1), (before, -1)]) for sub, (before, _) in zip(subs, step.widths)]
        value = step.args[0].value
    if len(labels) > len(subs) or any(extents.overhang(sub, dim) != (ZERO, ZERO) for sub, dim in zip(subs, value.dims)):
        return None
    if isinstance(step, plan.Pad):
        return read(builder, value, subs)
    at = dict(zip(step.out.labels, subs))
    if isinstance(step, plan.View):
        return read(builder, step.args[0].value, [rename(sub, at) for sub in step.subs])
    assert isinstance(step, plan.Map)
    key = (value, tuple(subs))
    if key not in builder.crops:
        args = [read(builder, arg.value, [at[label] for label in arg.labels]) for arg in step.args]
        builder.crops[key] = builder.map(step.op, *args, kind=value.kind)
    return builder.crops[key]


def _placeholder(builder: PlanBuilder, labels: Sequence[Index], like: Value) -> Operand:
    """What is read from an empty array, or at no position."""
    if like.kind == "real":
        return builder.zeros(labels)
    return reduce(
        lambda a, b: builder.map(ops.add, a, b, kind="integer"), map(builder.range, labels), builder.count(ZERO)
    )


def _view(builder: PlanBuilder, source: Operand, subs: Sequence[Sub]) -> Operand:
    """source[subs] for affine subscripts, with the source padded first if they reach past its ends."""
    if list(source.labels) == list(subs):
        return source
    extents, kind = builder.extents, source.value.kind
    widths = tuple(extents.overhang(sub, dim) for sub, dim in zip(subs, source.value.dims))
    if any(width != (ZERO, ZERO) for width in widths):
        source = builder.emit(plan.Pad, _widened(builder, source.labels, widths), (source,), widths, kind=kind)
        subs = [combine([(sub, 1), (before, 1)]) for sub, (before, _) in zip(subs, widths)]
    labels = [label for sub in subs for label in sorted(indices_in([sub]), key=lambda label: extents[label.dim])]
    return builder.emit(plan.View, list(dict.fromkeys(labels)), (source,), tuple(subs), kind=kind)


def _widened(builder: PlanBuilder, labels: Sequence[Index], widths: Sequence[tuple[Affine, Affine]]) -> list[Index]:
    """The labels of an array after padding."""
    extents = builder.extents
    return [
        label
        if before == after == ZERO
        else Index(extents.dim(affine_sum((extents.size(label.dim), 1), (before, 1), (after, 1))))
        for label, (before, after) in zip(labels, widths)
    ]


def is_strided(builder: PlanBuilder, subs: Sequence[Sub]) -> bool:
    """Whether `place` writes at these subscripts through a view."""
    return not any(map(has_lookup, subs)) and builder.time not in indices_in(subs)


def place(builder: PlanBuilder, base: Operand, sign: int, term: Operand, subs: Sequence[Sub]) -> Operand:
    """The base with sign * term added at [subs].

    What falls out of range is dropped if `is_strided` holds of the subs; otherwise the term must be zero there.
    """
    extents, dims = builder.extents, base.value.dims
    inside = builder.varies(term) or builder.time in indices_in(subs)

    def blank(labels: Sequence[Index]) -> Operand:
        return builder.emit(plan.Fill, labels, (builder.number(0),), inside=inside, shared=False)

    labels = _axis_labels(subs, dims, builder.time)
    target = blank(labels) if is_zero(builder, base) else Operand(base.value, labels)
    if not is_strided(builder, subs):
        gathered = {label: sub for label, sub in zip(target.labels, subs) if label is not sub}
        places = [_clipped(builder, sub, label.dim) for label, sub in gathered.items()]
        result = builder.emit(
            plan.Scatter, target.labels, (target, term, *places), tuple(gathered), sign, inside=inside
        )
        return Operand(result.value, base.labels)
    widths = [extents.overhang(sub, dim) for sub, dim in zip(subs, dims)]
    if all(width == (ZERO, ZERO) for width in widths):
        result = builder.emit(plan.Place, target.labels, (target, term), tuple(subs), sign, inside=inside)
        return Operand(result.value, base.labels)
    wide = blank(_widened(builder, target.labels, widths))
    moved = tuple(combine([(sub, 1), (before, 1)]) for sub, (before, _) in zip(subs, widths))
    wide = builder.emit(plan.Place, wide.labels, (wide, term), moved, sign, inside=inside)
    kept = read(builder, wide.value, [combine([(i, 1), (before, 1)]) for i, (before, _) in zip(base.labels, widths)])
    return kept if is_zero(builder, base) else builder.map(ops.add, base, kept)


def is_zero(builder: PlanBuilder, operand: Operand) -> bool:
    step = builder.source.get(operand.value)
    return isinstance(step, plan.Fill) and step.args[0] == builder.number(0)


def positions(builder: PlanBuilder, sub: Sub) -> Operand:
    """The values of a subscript, as integers."""
    const, terms = as_affine(builder.extents.settle(sub))
    offset = Affine(const, tuple((atom, a) for atom, a in terms if isinstance(atom, Dim)))
    parts = []
    for atom, a in terms:
        if isinstance(atom, Dim):
            continue
        if isinstance(atom, Index):
            part = builder.range(atom)
        else:
            part = read(builder, builder.input(atom.name, builder.integers[atom.name]), atom.subs)
        parts.append(part if a == 1 else builder.map(ops.multiply, builder.count(Affine(a)), part, kind="integer"))
    if offset != ZERO or not parts:
        parts.insert(1, builder.count(offset))
    return reduce(lambda a, b: builder.map(ops.add, a, b, kind="integer"), parts)


def clip(builder: PlanBuilder, places: Operand, dim: Dim) -> Operand:
    last = affine_sum((builder.extents.size(dim), 1), const=-1)
    return builder.map(ops.clip, places, builder.count(ZERO), builder.count(last), kind="integer")


def _clipped(builder: PlanBuilder, sub: Sub, dim: Dim) -> Operand:
    places = positions(builder, sub)
    return clip(builder, places, dim) if builder.extents.in_range(sub, dim) else places


def mask(builder: PlanBuilder, conds: Sequence[Cond]) -> Operand:
    """True where all the conditions hold."""
    tests = []
    for op, (const, terms) in conds:
        left = combine([(atom, a) for atom, a in terms if a > 0], max(const, 0))
        right = combine([(atom, -a) for atom, a in terms if a < 0], max(-const, 0))
        tests.append(builder.map(ops.COMPARISONS[op], positions(builder, left), positions(builder, right)))
    tests.sort(key=lambda test: builder.extents.volume(test.labels))
    return reduce(lambda a, b: builder.map(ops.both, a, b), tests)

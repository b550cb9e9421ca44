"""Cutting steps into pieces: the axes along which each kind of step can be cut, and the step for one piece.

A piece is a block of a batch, a chunk of a Dask array, or one pass of a loop.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from ... import ops
from ...algebra.indices import Dim, Index, indices_in, rename
from ...planning import plan
from ...planning.plan import Labels, Operand, Step, Value
from .grouping import Cut, Flow, agreed

CutAxes: TypeAlias = tuple[tuple[int, Dim | None], ...]
"""The axes of a value that are cut, each with the length of a piece; None for one position, which drops the axis."""


def cuts_of(flow: Flow, step: Step) -> list[Cut]:
    """The ways to run a step a piece at a time.

    A cut along a label that the result lacks gives partial results, which `combination` puts together.
    """
    if isinstance(step, plan.Map | plan.Fill | plan.Fold | plan.Contract | plan.Gram):
        labels = [label for operand in (step.out, *step.args) for label in operand.labels]
    elif isinstance(step, plan.View | plan.Place):
        used = indices_in(step.subs)
        labels = [i for i, sub in zip(step.args[0].labels, step.subs) if sub is i and used.count(i) == 1]
    elif isinstance(step, plan.Gather | plan.Scatter):
        labels = [label for label in step.out.labels if label not in step.axes]
    elif isinstance(step, plan.Call) and not step.op.is_elementwise:
        labels = list(step.args[0].labels[: -len(step.op.argument_axes[0])])
    elif isinstance(step, plan.Symmetric | plan.Solve):
        labels = list(step.args[0].labels[:-2])
    elif isinstance(step, plan.Pad | plan.Prefix):
        labels = [label for label in step.out.labels if label in step.args[0].labels]
    else:
        return []
    is_square = isinstance(step, plan.Contract) and step.args[0].value is step.args[1].value
    if is_square or isinstance(step, plan.Gram):  # BLAS computes only half of Z.T @ Z if both sides are cut alike
        labels = [label for label in labels if label in step.args[0].labels and label in step.args[1].labels]
    moving: dict[Index, tuple[Index, ...]] = {label: (label,) for label in labels}
    if isinstance(step, plan.Gather | plan.Scatter):  # in z[n, label[n]], the first axis is looked up at n itself
        for axis, (value, place) in zip(step.axes, step.args[-len(step.axes) :]):
            if isinstance(flow.writer.get(value), plan.Range) and place[0].dim is axis.dim:
                moving[place[0]] = (place[0], axis)
    return [_cut(flow, (step.out, *step.args), labels) for labels in moving.values()]


def loop_cuts(flow: Flow, loop: plan.Loop) -> list[Cut]:
    """The cuts along which the pieces of a loop never meet, such as the batch of a recurrent network."""
    options = {step: cuts_of(flow, step) for step in loop.steps}
    state = max((carry.inner for carry in loop.carries), key=flow.size, default=Value(()))
    found = (_loop_cut(loop, options, {state: axis}, dim) for axis, dim in enumerate(state.dims))
    return [cut for cut in found if cut]


def _loop_cut(loop: plan.Loop, options: Mapping[Step, list[Cut]], axes: dict[Value, int], dim: Dim) -> Cut | None:
    """The cut of a loop that cuts these `axes` of its values, or None if some step would mix the pieces.

    The axes spread through the steps and the carries, until they reach no further value.
    """
    invariants, inner, known = set(loop.invariants), {}, 0
    while known < len(axes):
        known = len(axes)
        for carry in loop.carries:
            for source, target in ((carry.inner, carry.next), (carry.next, carry.inner)):
                if source in axes and axes.setdefault(target, axes[source]) != axes[source]:
                    return None
        for step in loop.steps:
            fixed = {value: axes[value] for value in (*step.reads, *step.writes) if value in axes}
            fitting = [c for c in options[step] if fixed.items() <= c.axes.items() and step.out.value in c.axes]
            if fixed and not fitting:
                return None
            if fixed:
                inner[step] = cut = fitting[0]
                own = (arg for arg in step.args if arg.value not in invariants)
                if any(_axis(arg, cut.labels) != cut.axes.get(arg.value) for arg in own):
                    return None
                axes |= {value: axis for value, axis in cut.axes.items() if value not in invariants}
    if not invariants.isdisjoint(axes) or any(stack.inner not in axes for stack in loop.stacks):
        return None
    ends = [(c.initial, axes.get(c.inner)) for c in loop.carries] + [(value, None) for value in invariants]
    ends += [(part.outer, _outer_axis(part, axes)) for part in (*loop.slices, *loop.stacks)]
    return Cut((Index(dim),), agreed(ends) | axes, 0, inner)


def _outer_axis(part: plan.Slice, axes: Mapping[Value, int]) -> int | None:
    """The axis of a sliced or stacked array that is the cut axis of its slices."""
    return axes[part.inner] + (axes[part.inner] >= part.axis) if part.inner in axes else None


def _cut(flow: Flow, operands: Sequence[Operand], labels: tuple[Index, ...]) -> Cut:
    found = [(operand.value, _axis(operand, labels)) for operand in operands]
    strided_entries = sum(flow.size(value) for value, axis in found if axis and axis == len(value.dims) - 1)
    return Cut(labels, agreed(found), strided_entries)


def _axis(operand: Operand, labels: Sequence[Index]) -> int | None:
    return next((axis for axis, label in enumerate(operand.labels) if label in labels), None)


def combination(step: Step) -> str:
    """The elementwise operation that puts two partial results together."""
    op = step.op if isinstance(step, plan.Fold) else "sum"
    return {"sum": ops.add, "prod": ops.multiply, "max": ops.maximum, "min": ops.minimum}[op].name


class Restriction:
    """Restricts steps to one piece of some axes. Steps that cut a value in the same way share one `part` of it.

    For y[n,i] = x[n,i] * w[i] along n, the step for a piece reads a part of x and all of w, and writes a part of y.
    """

    def __init__(self) -> None:
        self.parts: dict[tuple[Value, CutAxes], Value] = {}

    def part(self, value: Value, axes: CutAxes) -> Value:
        """What stands for a value in the piece: the value itself, if it is not cut."""
        if (value, axes) not in self.parts:
            dims = [dict(axes).get(axis, dim) for axis, dim in enumerate(value.dims)]
            self.parts[value, axes] = replace(value, dims=tuple([dim for dim in dims if dim])) if axes else value
        return self.parts[value, axes]

    def step(self, step: Step, lengths: Mapping[Labels, Dim | None]) -> list[Step]:
        """The steps that do one piece of a step, given the piece's length along the labels of each cut.

        Only an elementwise step can be restricted to one position.
        """
        cut = {label: length for labels, length in lengths.items() for label in labels}
        renaming = {label: Index(length) for label, length in cut.items() if length}

        def restricted(operand: Operand) -> Operand:
            axes = tuple([(axis, cut[label]) for axis, label in enumerate(operand.labels) if label in cut])
            labels = [renaming.get(label, label) for label in operand.labels if label in renaming or label not in cut]
            return Operand(self.part(operand.value, axes), tuple(labels))

        args = list(map(restricted, step.args))
        ranges: list[Step] = []
        if isinstance(step, plan.View | plan.Place):
            step = replace(step, subs=tuple([rename(sub, renaming) for sub in step.subs]))
        elif isinstance(step, plan.Gather | plan.Scatter):
            # In z[n, label[n]], the positions n now count from the start of the piece.
            for label, axis in (labels for labels in lengths if len(labels) > 1):
                positions = Operand(Value((renaming[label].dim,), "integer"), (renaming[label],))
                ranges.append(plan.Range(positions, ()))
                args[step.axes.index(axis) - len(step.axes)] = positions
            step = replace(step, axes=tuple([renaming.get(axis, axis) for axis in step.axes]))
        return [*ranges, replace(step, out=restricted(step.out), args=tuple(args))]

    def along(self, step: Step, cut: Cut, length: Dim) -> list[Step]:
        """The steps that do one piece of a step, or of a loop, along one cut."""
        if not isinstance(step, plan.Loop):
            return self.step(step, {cut.labels: length})

        def part(value: Value, axis: int | None) -> Value:
            return self.part(value, () if axis is None else ((axis, length),))

        def sliced(old: plan.Slice) -> plan.Slice:
            inner = part(old.inner, cut.axes.get(old.inner))
            return plan.Slice(inner, part(old.outer, _outer_axis(old, cut.axes)), old.axis)

        slices = list(map(sliced, step.slices))
        carries = [plan.Carry(*(part(value, cut.axes.get(carry.inner)) for value in carry)) for carry in step.carries]
        steps = [
            new
            for old in step.steps
            for new in self.step(old, {cut.inner[old].labels: length} if old in cut.inner else {})
        ]
        return [replace(step, slices=slices, carries=carries, steps=steps, stacks=list(map(sliced, step.stacks)))]

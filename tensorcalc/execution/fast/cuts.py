"""The axes along which each kind of step can be cut, and the same steps for one piece."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ... import ops
from ...algebra.indices import Dim, Index, indices_in, rename
from ...planning import plan
from ...planning.plan import Operand, Step, Value
from .grouping import Cut, Flow, agreed


def cuts_of(flow: Flow, step: Step) -> list[Cut]:
    """A cut along a label that the result lacks gives partial results, which `combination` puts together."""
    if isinstance(step, plan.Map | plan.Fill | plan.Fold | plan.Contract | plan.Gram):
        labels = [label for operand in (step.out, *step.args) for label in operand.labels]
    elif isinstance(step, plan.View | plan.Place):
        used = indices_in(step.subs)
        labels = [i for i, sub in zip(step.args[0].labels, step.subs) if sub is i and used.count(i) == 1]
    elif isinstance(step, plan.Gather | plan.Scatter):
        labels = [label for label in step.out.labels if label not in step.axes]
    elif isinstance(step, plan.Call) and not step.op.is_elementwise:
        labels = list(step.args[0].labels[: -len(step.op.argument_axes[0])])
    elif isinstance(step, plan.Symmetric):
        labels = list(step.args[0].labels[:-2])
    elif isinstance(step, plan.Pad | plan.Prefix):
        labels = [label for label in step.out.labels if label in step.args[0].labels]
    else:
        return []
    if isinstance(step, plan.Gram) or (isinstance(step, plan.Contract) and step.args[0].value is step.args[1].value):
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
    """Follow the axes of some of a loop's values to all the others."""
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
    return axes[part.inner] + (axes[part.inner] >= part.axis) if part.inner in axes else None


def _cut(flow: Flow, operands: Sequence[Operand], labels: tuple[Index, ...]) -> Cut:
    found = [(operand.value, _axis(operand, labels)) for operand in operands]
    strain = sum(flow.size(value) for value, axis in found if axis and axis == len(value.dims) - 1)
    return Cut(labels, agreed(found), strain)


def _axis(operand: Operand, labels: Sequence[Index]) -> int | None:
    return next((axis for axis, label in enumerate(operand.labels) if label in labels), None)


def combination(step: Step) -> str:
    """The elementwise operation that puts two partial results together."""
    op = step.op if isinstance(step, plan.Fold) else "sum"
    return {"sum": ops.add, "prod": ops.multiply, "max": ops.maximum, "min": ops.minimum}[op].name


class Piece:
    """The steps of a sweep, for a piece whose length is `dim`.

    `given` maps each (value from outside, axis along which it is cut or None) to what the steps call it.
    """

    def __init__(self, flow: Flow, group: Sequence[Step], cuts: Mapping[Step, Cut]) -> None:
        self.dim = Dim("piece")
        self.steps: list[Step] = []
        self.given: dict[tuple[Value, int | None], Value] = {}
        self.written: dict[Value, Value] = {}
        self._flow = flow
        for step in group:
            self.steps.append(
                self._loop(step, cuts[step]) if isinstance(step, plan.Loop) else self._step(step, cuts[step])
            )

    def _loop(self, loop: plan.Loop, cut: Cut) -> plan.Loop:
        axes = cut.axes
        slices = [
            plan.Slice(self._write(p.inner, axes.get(p.inner)), self._read(p.outer, _outer_axis(p, axes)), p.axis)
            for p in loop.slices
        ]
        starts = [
            (self._write(c.inner, axes.get(c.inner)), self._read(c.initial, axes.get(c.inner))) for c in loop.carries
        ]
        steps = [self._step(step, cut.inner.get(step, Cut((), {}, 0))) for step in loop.steps]
        carries = [plan.Carry(*start, self._read(c.next, None)) for start, c in zip(starts, loop.carries)]
        stacks = [plan.Slice(self.written[p.inner], self._write(p.outer, axes[p.outer]), p.axis) for p in loop.stacks]
        return replace(loop, slices=slices, carries=carries, steps=steps, stacks=stacks)

    def _step(self, step: Step, cut: Cut) -> Step:
        renaming = {label: Index(self.dim) for label in cut.labels}

        def relabelled(operand: Operand, value: Value) -> Operand:
            return Operand(value, tuple([renaming.get(label, label) for label in operand.labels]))

        args = [relabelled(arg, self._read(arg.value, _axis(arg, cut.labels))) for arg in step.args]
        out = relabelled(step.out, self._write(step.out.value, cut.axes.get(step.out.value)))
        if isinstance(step, plan.View | plan.Place):
            step = replace(step, subs=tuple([rename(sub, renaming) for sub in step.subs]))
        elif isinstance(step, plan.Gather | plan.Scatter) and cut.labels[1:]:
            positions = Operand(Value((self.dim,), "integer"), (renaming[cut.labels[0]],))
            self.steps.append(plan.Range(positions, ()))
            args[step.axes.index(cut.labels[1]) - len(step.axes)] = positions
            step = replace(step, axes=tuple([renaming.get(axis, axis) for axis in step.axes]))
        return replace(step, out=out, args=tuple(args))

    def _shortened(self, value: Value, axis: int | None) -> Value:
        return replace(value, dims=tuple([self.dim if k == axis else dim for k, dim in enumerate(value.dims)]))

    def _write(self, value: Value, axis: int | None) -> Value:
        return self.written.setdefault(value, self._shortened(value, axis))

    def _read(self, value: Value, axis: int | None) -> Value:
        if value.kind == "number" and value not in self.written:
            self.steps.append(self._flow.writer[value])
            self.written[value] = value
        return self.written.get(value) or self.given.setdefault((value, axis), self._shortened(value, axis))

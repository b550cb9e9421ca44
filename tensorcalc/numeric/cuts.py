"""The axes along which each kind of step can be cut, and the same steps for one piece."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..algebra.indices import Dim, Index, indices_in, rename
from . import plan
from .grouping import Cut, Flow
from .plan import Operand, Step, Value


def cuts_of(flow: Flow, step: Step) -> list[Cut]:
    """A cut along a label that the result lacks gives partial results, which `combination` puts together."""
    if isinstance(step, plan.Map | plan.Fill | plan.Fold | plan.Contract | plan.Gram):
        labels = [label for operand in (step.out, *step.args) for label in operand.labels]
    elif isinstance(step, plan.View | plan.Place):
        used = indices_in(step.subs)
        labels = [i for i, sub in zip(step.args[0].labels, step.subs) if sub is i and used.count(i) == 1]
    elif isinstance(step, plan.Gather | plan.Scatter):
        labels = [label for label in step.out.labels if label not in step.axes]
    elif isinstance(step, plan.Factor | plan.Linalg | plan.Symmetric):
        labels = list(step.args[0].labels[:-2])
    elif isinstance(step, plan.Pad | plan.Prefix):
        labels = [label for label in step.out.labels if label in step.args[0].labels]
    else:
        return []
    if isinstance(step, plan.Gram) or (isinstance(step, plan.Contract) and step.args[0].value is step.args[1].value):
        labels = [label for label in labels if label in step.args[0].labels and label in step.args[1].labels]
    moving = {label: (label,) for label in labels}
    if isinstance(step, plan.Gather | plan.Scatter):  # in z[n, label[n]], the first axis is looked up at n itself
        for axis, (value, place) in zip(step.axes, step.args[-len(step.axes) :]):
            if isinstance(flow.writer.get(value), plan.Range) and place[0].dim is axis.dim:
                moving[place[0]] = (place[0], axis)
    return [_cut(flow, (step.out, *step.args), labels) for labels in moving.values()]


def _cut(flow: Flow, operands: Sequence[Operand], labels: tuple[Index, ...]) -> Cut:
    found = [(operand.value, _axis(operand, labels)) for operand in operands]
    axes = {v: axis for v, axis in found if axis is not None and all(a == axis for w, a in found if w is v)}
    strain = sum(flow.size(value) for value, axis in found if axis and axis == len(value.dims) - 1)
    return Cut(labels, axes, strain)


def _axis(operand: Operand, labels: Sequence[Index]) -> int | None:
    return next((axis for axis, label in enumerate(operand.labels) if label in labels), None)


def combination(step: Step) -> str:
    """The elementwise operation that puts two partial results together."""
    op = step.op if isinstance(step, plan.Fold) else "sum"
    return {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}[op]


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
            self.steps.append(self._step(step, cuts[step]))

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

"""Source for PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ... import ops
from ...algebra.indices import Index, Sub, indices_in
from ...planning import plan
from ...planning.plan import Operand, Plan, Step, Value
from .emit import Emitter, summed_labels
from .library import Library
from .spelling import parenthesised

FEW_TERMS = 256  # in a sum that one running total adds up accurately


class TorchEmitter(Emitter):
    """With `overwrite`, a result takes the place of a dead temporary. That is only for tensors that nothing records."""

    context = ("dtype", "device")

    def __init__(self, plan: Plan, library: Library, overwrite: bool = False) -> None:
        super().__init__(plan, library)
        self.overwrite = overwrite

    def map(self, step: plan.Map) -> str | None:
        donor = self.lifetimes.donor(step) if self.overwrite else None
        if donor is None or step.out.value in self.compared:
            return super().map(step)
        template = self.library.in_place(step.op)
        is_masked_fill = step.op is ops.where and donor is step.args[1].value and step.args[2].value.kind == "number"
        if not template or (step.op is ops.where and not is_masked_fill):
            return super().map(step)
        return template.format(*(self.aligned(arg, step.out.labels) for arg in step.args), out=self.name(donor))

    def fold(self, step: plan.Fold) -> str:
        """PyTorch's `prod` takes one axis at a time."""
        if step.op != "prod":
            return super().fold(step)
        (source,) = step.args
        text = self.name(source.value)
        for axis in reversed(range(len(source.labels))):
            text = text if source.labels[axis] in step.out.labels else self.spell("prod", text, axis)
        return text

    def einsum(self, step: Step) -> str:
        """x[n,d] * y[n,d] over n is a product and a `sum`, which unlike PyTorch's einsum adds in pairs."""
        (a, b), over = step.args, summed_labels(step)
        if {*a.labels} != {*b.labels} or not over or not (self.is_long(over) or self.volume(over) > FEW_TERMS):
            return super().einsum(step)
        product = f"({self.name(a.value)} * {self.aligned(b, a.labels)})"
        text = self.spell("sum", product, parenthesised(map(a.labels.index, over)))
        return self.transposed(text, [label for label in a.labels if label not in over], step.out.labels)

    def pad(self, step: plan.Pad) -> str:
        """PyTorch lists the widths from the last axis."""
        widths = parenthesised(self.form(width) for pair in step.widths[::-1] for width in pair)
        return self.spell("pad", self.name(step.args[0].value), widths)

    def gather(self, step: plan.Gather) -> str:
        if any(place.labels for place in step.args[1:]):
            return super().gather(step)
        # PyTorch would read a position with no axes back from the device.
        source, _, _ = self.looked_up(step.args[0], step.axes, step.args[1:])
        return self.spell("gather", source, ", ".join(self.listed(place, ()) for place in step.args[1:])) + "[0]"

    def listed(self, place: Operand, labels: Sequence[Index]) -> str:
        """Positions as a tensor with at least one axis."""
        text = self.aligned(place, labels)
        if place.value.kind == "number":
            return f"({self.spell('range', 1)} + {text})"
        return text if place.labels else f"{text}[None]"

    def scatter(self, step: plan.Scatter) -> str:
        base, term, *positions = step.args
        target, _, labels = self.looked_up(base, step.axes, positions)
        moving = [label for label in labels if label not in base.labels or label in step.axes]
        places = parenthesised(self.listed(place, moving) for place in positions)
        text = self.spell(self.scatter_template(step), target, places, self.signed(step.sign, self.array(term, labels)))
        return self.transposed(text, [*step.axes, *(i for i in base.labels if i not in step.axes)], base.labels)

    def loop(self, step: plan.Loop) -> None:
        """Slices come from `unbind`, as autograd would form a whole array for the gradient of each x[t]."""
        slices = [plan.Slice(inner, Value(outer.dims), 0) for inner, outer, _ in step.slices]
        for (_, rows, _), (_, outer, axis) in zip(slices, step.slices):
            self.line(f"{self.name(rows)} = {self.name(outer)}.unbind({axis})")
        super().loop(replace(step, slices=slices))

    def by_slices(self, step: plan.Place, base: str, subs: Sequence[Sub], term: Operand) -> str:
        is_first_tap = base == self.name(step.args[0].value)  # a later one adds to the result of the first
        if not self.overwrite or (is_first_tap and not self.lifetimes.donor(step)):
            return super().by_slices(step, base, subs, term)
        out, slices = self.name(step.out.value), ", ".join(self.slices(subs, step.out.value.dims) or ["..."])
        self.line(f"{out} = {base}")
        self.line(f"{out}[{slices}] {'+=' if step.sign > 0 else '-='} {self.aligned(term, indices_in(subs))}")
        return out

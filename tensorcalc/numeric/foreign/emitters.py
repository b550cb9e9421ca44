"""Source for libraries that trace or differentiate it: no strides, no writes to an array, no test of a value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...algebra.indices import Dim, Index, Sub, as_affine, indices_in
from .. import plan
from ..emit import Emitter
from ..inplace import FreeingEmitter
from ..plan import Operand, Value
from ..spelling import atom, parenthesised

_SCALING = ("negative", "multiply", "divide")


class PortableEmitter(Emitter):
    """Reads and writes by arrays of positions wherever slices will not do."""

    @cached_property
    def gaps(self) -> set[Value]:
        """The values whose sign is taken, directly or after scaling: a difference among them finds ties."""
        found: set[Value] = set()
        for step in reversed(list(plan.every_step(self.plan.steps))):
            op = step.op if isinstance(step, plan.Map) else ""
            if op in ("step", "sign") or (step.out.value in found and (op in _SCALING or isinstance(step, plan.View))):
                found.update(step.reads)
        return found

    def map(self, step: plan.Map) -> str | None:
        if step.op in ("subtract", "add") and step.out.value in self.gaps:
            # A compiler fuses x * y - z into one rounding, which is not 0 where z is the rounded product.
            a, b = (self.aligned(arg, step.out.labels) for arg in step.args)
            tied = self.spell("==", a, b if step.op == "subtract" else self.spell("negative", b))
            return self.spell("where", tied, 0, self.spell(step.op, a, b))
        if any(arg.value.kind != "number" for arg in step.args):
            return super().map(step)
        first, *others = (self.name(arg.value) for arg in step.args)  # integers that follow from sizes
        return self.spell(step.op, f"({self.spell('range', 1)}[0] + {first})", *others)

    def table(self, step: plan.Table) -> str:
        table = np.zeros(self.plan.shape(step.out.value), int)
        for position, number in step.entries:
            table[position] = number
        return self.spell("constant", table.tolist())

    def indexed(
        self, text: str, subs: Sequence[Sub], dims: Sequence[Dim]
    ) -> tuple[str, list[str], list[Index], list[int]]:
        """The array with the axes that need positions first; the positions; the labels read; the order of axes."""
        used = indices_in(subs)
        whole = [a for a, i in enumerate(subs) if isinstance(i, Index) and used.count(i) == 1 and i.dim is dims[a]]
        order = [axis for axis in range(len(subs)) if axis not in whole] + whole
        moving = list(dict.fromkeys(indices_in([subs[axis] for axis in order if axis not in whole])))
        places = [self.positions(subs[axis], moving) for axis in order if axis not in whole]
        return self.permuted(text, order), places, moving + indices_in([subs[axis] for axis in whole]), order

    def permuted(self, text: str, order: Sequence[int]) -> str:
        labels = [Index(Dim("")) for _ in order]
        return self.transposed(text, labels, [labels[axis] for axis in order])

    def positions(self, sub: Sub, labels: Sequence[Index]) -> str:
        terms = []
        for index, a in as_affine(sub).terms:
            if isinstance(index, Index):
                later = len(labels) - 1 - labels.index(index)
                steps = self.spell("range", self.size(index.dim)) + (f"[:{', None' * later}]" if later else "")
                terms.append(steps if a == 1 else f"{a} * {steps}")
        terms = terms or [self.spell("range", 1)]
        return " + ".join(terms if self.form(sub) == "0" else [*terms, atom(self.form(sub))])

    def view(self, step: plan.View) -> str:
        source = step.args[0].value
        if self.slices(step.subs, source.dims) is not None:
            return super().view(step)
        text, places, labels, _ = self.indexed(self.name(source), step.subs, source.dims)
        return self.transposed(self.spell("gather", text, ", ".join(places)), labels, step.out.labels)

    def place(self, step: plan.Place) -> str:
        (base, _), term = step.args
        slices = self.slices(step.subs, base.dims)
        if slices is not None:
            signed = self.signed(step.sign, self.aligned(term, indices_in(step.subs)))
            index = parenthesised(map(_slice_object, slices)) if slices else "..."
            return self.spell("place", self.name(base), index, signed, ", ".join(slices) or "...")
        text, places, labels, order = self.indexed(self.name(base), step.subs, base.dims)
        text = self.spell("scatter", text, parenthesised(places), self.signed(step.sign, self.array(term, labels)))
        return self.permuted(text, [order.index(axis) for axis in range(len(order))])

    def array(self, operand: Operand, labels: Sequence[Index]) -> str:
        """Like `aligned`, but never a Python number."""
        text = self.aligned(operand, labels)
        return self.spell("full", "()", text) if operand.value.kind == "number" else text

    def gram(self, step: plan.Gram) -> str:
        """A plain product: these libraries have no routine for one triangle."""
        z, mirror, weights = step.args
        scaled = Operand(Value(z.value.dims), mirror.labels)
        self.step(plan.Map(scaled, (mirror, weights), "multiply"))
        over = [label for label in z.labels if label not in step.out.labels]
        sides = sorted((z, scaled), key=lambda side: step.out.labels[0] not in side.labels)
        rows, columns = ([label for label in step.out.labels if label in side.labels] for side in sides)
        text = self.spell(
            "matmul", self.grouped(sides[0], (), [rows, over]), self.grouped(sides[1], (), [over, columns])
        )
        return text if len(rows) == 1 else self.spell("reshape", atom(text), self.shape(step.out.labels))

    def fallback(self, step: plan.Fallback) -> None:
        exactly = self.fresh("exactly")
        self.line(f"def {exactly}():")
        self.depth += 1
        self.block(step.steps, [step.result])
        self.line(f"return {self.name(step.result)}")
        self.depth -= 1
        self.line(f"{self.name(step.out.value)} = {self.spell('branch', self.name(step.args[0].value), exactly)}")


def _slice_object(text: str) -> str:
    return f"slice({', '.join(end or 'None' for end in text.split(':'))})" if ":" in text else text


class CupyEmitter(FreeingEmitter, PortableEmitter):
    pass


class TorchEmitter(FreeingEmitter, PortableEmitter):
    context = ("dtype", "device")

    def map(self, step: plan.Map) -> str | None:
        if step.op == "polygamma" and self.name(step.args[0].value) == "1":  # PyTorch's own is good to only 9 digits
            return f"torch.special.zeta(2, {self.aligned(step.args[1], step.out.labels)})"
        if step.op in ("maximum", "minimum"):
            return self.spell(step.op, *(self.array(arg, step.out.labels) for arg in step.args))
        return super().map(step)

    def fold(self, step: plan.Fold) -> str:
        if step.op != "prod":
            return super().fold(step)
        (source,) = step.args
        text = self.name(source.value)
        for axis in reversed(range(len(source.labels))):
            text = text if source.labels[axis] in step.out.labels else self.spell("prod", text, axis)
        return text

    def pad(self, step: plan.Pad) -> str:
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
        text = self.spell("scatter", target, places, self.signed(step.sign, self.array(term, labels)))
        return self.transposed(text, [*step.axes, *(i for i in base.labels if i not in step.axes)], base.labels)

    def loop(self, step: plan.Loop) -> None:
        """Slices come from `unbind`, as autograd would form a whole array for the gradient of each x[t]."""
        slices = [plan.Slice(inner, Value(outer.dims), 0) for inner, outer, _ in step.slices]
        for (_, rows, _), (_, outer, axis) in zip(slices, step.slices):
            self.line(f"{self.name(rows)} = {self.name(outer)}.unbind({axis})")
        super().loop(replace(step, slices=slices))


class JaxEmitter(PortableEmitter):
    def place(self, step: plan.Place) -> str:
        """XLA would copy the array to transpose it, so its axes stay where they are if indexing allows that."""
        (base, _), term = step.args
        _, places, labels, order = self.indexed("", step.subs, base.dims)
        axes = order[: len(places)]
        if self.slices(step.subs, base.dims) is not None or (axes[0] and axes[-1] - axes[0] < len(axes)):
            return super().place(step)
        index = ", ".join(places[axes.index(axis)] if axis in axes else ":" for axis in range(axes[-1] + 1))
        return self.spell("scatter", self.name(base), index, self.signed(step.sign, self.aligned(term, labels)))

    def loop(self, step: plan.Loop) -> None:
        def names(values: Sequence[Value]) -> str:
            return parenthesised(map(self.name, values))

        advance, state, now = self.fresh("advance"), self.fresh("state"), self.fresh("now")
        self.line(f"def {advance}({state}, {now}):")
        self.depth += 1
        for values, source in (([c.inner for c in step.carries], state), ([s.inner for s in step.slices], now)):
            if values:
                self.line(f"{names(values)} = {source}")
        self.block(step.steps, step.results)
        self.line(f"return {names([c.next for c in step.carries])}, {names([s.inner for s in step.stacks])}")
        self.depth -= 1
        scanned = parenthesised(
            self.permuted(self.name(outer), [axis, *(a for a in range(len(outer.dims)) if a != axis)])
            for _, outer, axis in step.slices
        )
        options = f"length={self.size(step.dim)}" + ", reverse=True" * (not step.forward)
        initial = names([carry.initial for carry in step.carries])
        self.line(f"_, {names(step.writes)} = jax.lax.scan({advance}, {initial}, {scanned}, {options})")

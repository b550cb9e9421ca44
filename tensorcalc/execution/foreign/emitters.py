"""Source for libraries that trace or differentiate it: no strides, no writes to an array, no test of a value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ... import ops
from ...algebra.indices import Affine, Dim, Index, Sub, as_affine, indices_in, rename
from ...planning import plan
from ...planning.plan import Operand, Value
from ..source.emit import Emitter
from ..source.inplace import FreeingEmitter
from ..source.spelling import atom, parenthesised

MOST_TAPS = 32  # slices that are quicker than reading or writing a window by positions

Point = Mapping[Index, Sub]

_SCALING = (ops.negative, ops.multiply, ops.divide)


class PortableEmitter(Emitter):
    """Reads and writes by arrays of positions wherever slices will not do."""

    @cached_property
    def gaps(self) -> set[Value]:
        """The values whose sign is taken, directly or after scaling: a difference among them finds ties."""
        found: set[Value] = set()
        for step in reversed(list(plan.every_step(self.plan.steps))):
            op = step.op if isinstance(step, plan.Map) else None
            if (op and op.jumps) or (step.out.value in found and (op in _SCALING or isinstance(step, plan.View))):
                found.update(step.reads)
        return found

    def map(self, step: plan.Map) -> str | None:
        if step.op in (ops.subtract, ops.add) and step.out.value in self.gaps:
            # A compiler fuses x * y - z into one rounding, which is not 0 where z is the rounded product.
            a, b = (self.aligned(arg, step.out.labels) for arg in step.args)
            tied = self.tied(step, a, b if step.op is ops.subtract else self.spell(ops.negative, b))
            return self.spell(ops.where, tied, 0, self.spell(step.op, a, b))
        if step.op.arity == 2 and not step.op.infix:  # a function may not take Python's numbers, as an operator does
            return self.spell(step.op, *(self.array(arg, step.out.labels) for arg in step.args))
        if any(arg.value.kind != "number" for arg in step.args):
            return super().map(step)
        first, *others = (self.name(arg.value) for arg in step.args)  # integers that follow from sizes
        return self.spell(step.op, f"({self.spell('range', 1)}[0] + {first})", *others)

    def tied(self, step: plan.Map, a: str, b: str) -> str:
        return self.spell(ops.equal, a, b)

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

    def points(self, labels: Sequence[Index]) -> list[Point]:
        shape = [self.plan.sizes[label.dim] for label in labels]
        return [dict(zip(labels, map(Affine, position))) for position in np.ndindex(*shape)]

    def at(self, operand: Operand, point: Point) -> Operand:
        """The operand's slice at which some labels are fixed."""
        labels = tuple(label for label in operand.labels if label not in point)
        if labels == operand.labels:
            return operand
        part = Value(tuple(label.dim for label in labels))
        self.names[part] = str(self.sliced(operand.value, [rename(label, point) for label in operand.labels]))
        return Operand(part, labels)

    def taps(self, subs: Sequence[Sub], dims: Sequence[Dim]) -> list[tuple[Point, list[Sub]]]:
        """The subscripts as a few that slices can spell, one for each value of a window's short labels; or none."""
        ranked = (sorted(indices_in([sub]), key=lambda label: self.volume([label])) for sub in subs)
        short = list(dict.fromkeys(label for labels in ranked for label in labels[:-1]))
        if short and (self.plan.general or self.volume(short) > MOST_TAPS):
            return []
        taps = [(point, [rename(sub, point) for sub in subs]) for point in self.points(short)]
        return taps if taps and self.slices(taps[0][1], dims) is not None else []

    def view(self, step: plan.View) -> str:
        source = step.args[0].value
        if self.sliced(source, step.subs):
            return super().view(step)
        if taps := self.taps(step.subs, source.dims):
            parts = [str(self.sliced(source, subs)) for _, subs in taps]
            labels = [*taps[0][0], *indices_in(taps[0][1])]
            text = self.spell("reshape", self.spell("stack", f"[{', '.join(parts)}]"), self.shape(labels))
        else:
            text, places, labels, _ = self.indexed(self.name(source), step.subs, source.dims)
            text = self.spell("gather", text, ", ".join(places))
        return self.transposed(text, labels, step.out.labels)

    def place(self, step: plan.Place) -> str:
        (base, _), term = step.args
        if not (taps := self.taps(step.subs, base.dims)):
            return self.by_positions(step)
        text = self.name(base)
        for point, subs in taps:
            text = self.by_slices(step, text, subs, self.at(term, point))
        return text

    def by_slices(self, step: plan.Place, base: str, subs: Sequence[Sub], term: Operand) -> str:
        slices = ", ".join(self.slices(subs, step.out.value.dims) or ["..."])
        return self.spell("place", base, slices, self.signed(step.sign, self.aligned(term, indices_in(subs))))

    def by_positions(self, step: plan.Place) -> str:
        (base, _), term = step.args
        text, places, labels, order = self.indexed(self.name(base), step.subs, base.dims)
        text = self.spell("scatter", text, parenthesised(places), self.signed(step.sign, self.array(term, labels)))
        return self.permuted(text, [order.index(axis) for axis in range(len(order))])

    def array(self, operand: Operand, labels: Sequence[Index]) -> str:
        """Like `aligned`, but never a Python number."""
        text = self.aligned(operand, labels)
        return self.spell("full", "()", text) if operand.value.kind == "number" else text

    def gram(self, step: plan.Gram, op: str = "gram") -> str:
        """A plain product: these libraries have no routine for one triangle."""
        z, mirror, weights = step.args
        scaled = Operand(Value(z.value.dims), mirror.labels)
        self.step(plan.Map(scaled, (mirror, weights), ops.multiply))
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


class CupyEmitter(FreeingEmitter, PortableEmitter):
    pass

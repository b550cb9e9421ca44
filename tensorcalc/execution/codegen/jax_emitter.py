"""Source for JAX, in the forms that XLA fuses."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from ... import ops
from ...algebra.indices import Sub, as_affine, indices_in
from ...planning import plan
from ...planning.builder import union
from ...planning.plan import SHORT_ROW, Operand, Step, Value
from .emit import Emitter
from .spelling import Point, atom, parenthesised

FUSED_ENTRIES = 4096  # in a step, below which the plainest form does as well and compiles sooner


class JaxEmitter(Emitter):
    def block(self, steps: Sequence[Step], results: Sequence[Value]) -> None:
        """Nothing is deleted, since XLA manages the memory."""
        for step in steps:
            self.step(step)

    def results(self) -> list[str]:
        """Nothing is copied, since no array can be written to."""
        names, estimates = [self.name(value) for _, value in self.plan.outputs], ", ".join(self.integer_estimates())
        return [self.spell("unless_wrapped", name, estimates) for name in names] if estimates else names

    def integer_estimates(self) -> Iterator[str]:
        """In floating point, each sum or product of integer inputs, as in the condition a[i] + b[i] >= c[i].

        JAX's integers may have only 32 bits. A small offset, as in x[k[n]+1], is not worth the check.
        """
        given = {value for value in self.plan.inputs.values() if value.kind == "integer"}
        for step in self.plan.steps:
            if step.out.value.kind != "integer" or given.isdisjoint(step.reads):
                continue
            given.add(step.out.value)
            if not isinstance(step, plan.Map) or step.op not in (ops.add, ops.subtract, ops.multiply):
                continue
            args = [self.aligned(arg, step.out.labels) for arg in step.args]
            if step.op is ops.multiply or not any(re.fullmatch(r"\(?-?\d{1,3}\)?", arg) for arg in args):
                yield self.spell(step.op, f"(1.0 * {args[0]})", args[1])

    def is_large(self, operands: Sequence[Operand]) -> bool:
        return not self.plan.general and self.volume(union(operands)) >= FUSED_ENTRIES

    @cached_property
    def outer(self) -> dict[Value, plan.Map]:
        """The steps that broadcast smaller arrays against each other, as x[a] - x[b] does, and the squares of those."""
        found: dict[Value, plan.Map] = {}
        for step in self.plan.steps:
            if isinstance(step, plan.Map) and self.is_large([step.out]) and step.out.value not in self.compared:
                spreads = all(len(arg.labels) < len(step.out.labels) for arg in step.args)
                if spreads or (step.op is ops.square and step.reads[0] in found):
                    found[step.out.value] = step
        return found

    @cached_property
    def extremes(self) -> set[Value]:
        """The maxima and minima along axes, and views of them."""
        found: set[Value] = set()
        for step in plan.every_step(self.plan.steps):
            is_view = isinstance(step, plan.View) and step.reads[0] in found
            if is_view or (isinstance(step, plan.Fold) and step.op in ("max", "min")):
                found.add(step.out.value)
        return found

    def tied(self, step: plan.Map, a: str, b: str) -> str:
        """XLA may compute the entries once for their maximum and again for this, with other rounding."""
        return super().tied(step, a, b) if self.extremes.isdisjoint(step.reads) else self.spell("close", a, b)

    def recomputed(self, operand: Operand, point: Point) -> Operand:
        """Like `at`, but an outer operation is done again on the slices.

        If two sums read x[a] - x[b], XLA stores the whole of it. With a copy each, it fuses them.
        """
        step, part = self.outer.get(operand.value), self.at(operand, point)
        if step and part is not operand:
            own = {mine: point[label] for mine, label in zip(step.out.labels, operand.labels) if label in point}
            labels = [label for label in step.out.labels if label not in own]
            args = [self.aligned(self.recomputed(arg, own), labels) for arg in step.args]
            self.names[part.value] = atom(self.spell(step.op, *args))
        return part

    def contract(self, step: plan.Contract) -> str:
        """A product with a smaller array as a multiplication and a sum, which XLA fuses with what comes before.

        XLA stores both operands of a dot, which pays only for a product of matrices, or for arrays that exist already.
        """
        small, large = sorted(step.args, key=lambda arg: len(arg.labels))
        if not self.is_large(step.args) or not set(small.labels) <= set(large.labels):
            return super().contract(step)
        kept = step.out.labels
        over = [label for label in large.labels if label not in kept]
        if self.volume(over) <= SHORT_ROW:  # unroll the sum
            pairs = ([self.at(arg, point) for arg in step.args] for point in self.points(over))
            return " + ".join(" * ".join(self.aligned(arg, kept) for arg in pair) for pair in pairs)
        # Unroll one short axis of the result, such as the d of a force[a,d].
        short = [label for label in kept if large.value in self.outer and self.volume([label]) <= SHORT_ROW][:1]
        if not short and set(small.labels).isdisjoint(kept):
            return super().contract(step)
        labels = [label for label in large.labels if label not in short]
        pairs = ([self.recomputed(arg, point) for arg in step.args] for point in self.points(short))
        products = (" * ".join(self.aligned(arg, labels) for arg in pair) for pair in pairs)
        sums = [self.spell("sum", f"({product})", parenthesised(map(labels.index, over))) for product in products]
        text = self.spell("stack", f"[{', '.join(sums)}]") if short else sums[0]
        return self.transposed(text, [*short, *(label for label in labels if label in kept)], kept)

    def fallback(self, step: plan.Fallback) -> None:
        """XLA stores whatever a branch reads, taken or not. So the branch repeats the outer operations it needs."""
        again = [self.outer[value] for value in plan.free_values(step.steps) if value in self.outer]
        super().fallback(replace(step, steps=[*sorted(again, key=self.plan.steps.index), *step.steps]))

    def by_slices(self, step: plan.Place, base: str, subs: Sequence[Sub], term: Operand) -> str:
        """An update of much of an array is written as the addition of a padded term, since XLA fuses no update.

        So is an update of all of it, however small: XLA aborts the process if that is then reversed.
        """
        labels = indices_in(subs)
        part, whole = self.volume(labels), self.volume(step.out.labels)
        is_all = not self.plan.general and part == whole > 0
        if not (is_all or (self.is_large([step.out]) and part * SHORT_ROW >= whole)):
            return super().by_slices(step, base, subs, term)
        shape, widths = [], []
        for sub, size in zip(subs, self.plan.shape(step.out.value)):
            start, moves = as_affine(sub)
            count, stride = self.volume(indices_in([sub])), moves[0][1] if moves else 1
            shape.append(count)
            widths.append((start, size - start - (count - 1) * stride - 1, stride - 1))
        block = self.spell("broadcast", self.array(term, labels), self.shape(labels))
        padded = f"jax.lax.pad({block}.reshape({shape}), {self.spell('zeros', ())}, {widths})"
        return f"{base} {'+' if step.sign > 0 else '-'} {padded}"

    def by_positions(self, step: plan.Place) -> str:
        """XLA would copy the array to transpose it, so its axes stay where they are if indexing allows that."""
        (base, _), term = step.args
        _, places, labels, order = self.indexed("", step.subs, base.dims)
        axes = order[: len(places)]
        if axes[0] and axes[-1] - axes[0] < len(axes):
            return super().by_positions(step)
        index = ", ".join(places[axes.index(axis)] if axis in axes else ":" for axis in range(axes[-1] + 1))
        return self.spell("scatter", self.name(base), index, self.signed(step.sign, self.aligned(term, labels)))

    def loop(self, step: plan.Loop) -> None:
        """One `lax.scan`."""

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

"""Source for JAX, in the forms that XLA fuses."""

from __future__ import annotations

from collections.abc import Sequence

from ...algebra.indices import Sub, as_affine, indices_in
from .. import plan
from ..builder import SHORT_ROW, union
from ..plan import Operand, Value
from ..spelling import parenthesised
from .emitters import PortableEmitter

FUSED_ENTRIES = 4096  # in a step, below which the plainest form does as well and compiles sooner


class JaxEmitter(PortableEmitter):
    def is_large(self, operands: Sequence[Operand]) -> bool:
        return not self.plan.general and self.volume(union(operands)) >= FUSED_ENTRIES

    def contract(self, step: plan.Contract) -> str:
        """XLA forms both operands of a dot whole, which pays only in a product of matrices."""
        labels = union(step.args)
        if not self.is_large(step.args) or all(len(arg.labels) < len(labels) for arg in step.args):
            return super().contract(step)
        over = [label for label in labels if label not in step.out.labels]
        if self.volume(over) <= SHORT_ROW:
            sides = ([self.at(arg, point) for arg in step.args] for point in self.points(over))
            return " + ".join(" * ".join(self.aligned(side, step.out.labels) for side in pair) for pair in sides)
        if not any(label in step.out.labels for label in min(step.args, key=lambda arg: len(arg.labels)).labels):
            return super().contract(step)
        labels = list(max(step.args, key=lambda arg: len(arg.labels)).labels)
        product = " * ".join(self.aligned(arg, labels) for arg in step.args)
        total = self.spell("sum", f"({product})", parenthesised(map(labels.index, over)))
        return self.transposed(total, [label for label in labels if label not in over], step.out.labels)

    def by_slices(self, step: plan.Place, base: str, subs: Sequence[Sub], term: Operand) -> str:
        """An update is a pass of its own, so one of much of an array is written as the addition of a padded term."""
        labels = indices_in(subs)
        if not self.is_large([step.out]) or self.volume(labels) * SHORT_ROW < self.volume(step.out.labels):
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

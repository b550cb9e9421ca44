"""Source for NumPy: it reads windows by strides, and writes each result over a dead temporary where it can."""

from __future__ import annotations

from collections.abc import Sequence

from ... import ops
from ...algebra.indices import Dim, Index, Sub, indices_in
from ...planning import plan
from ...planning.lifetimes import is_choice
from ...planning.plan import LONG_ROW, Operand, Plan, Step, Value
from .emit import FREED_ENTRIES, Axes, Emitter, summed_labels
from .library import Library
from .spelling import atom, parenthesised

FEW_ENTRIES = 16  # in a maximum that is faster taken slice by slice
SMALL_PRODUCT = 20_000  # multiplications, below which the cost of the call matters


class NumpyEmitter(Emitter):
    """A step's `donor` is an argument that nothing reads afterwards, so that the result can take its memory."""

    def __init__(self, plan: Plan, library: Library) -> None:
        super().__init__(plan, library)
        self._donors: dict[Value, Value] = {}
        self._zeros: set[Value] = set()
        self.has_exact_sizes = not plan.general

    def table(self, step: plan.Table) -> str:
        return self.spell("table", self.shape(step.out.labels), dict(step.entries))

    def fill(self, step: plan.Fill) -> str:
        if self.name(step.args[0].value) == "0.0":
            self._zeros.add(step.out.value)
        return super().fill(step)

    def map(self, step: plan.Map) -> str | None:
        args = [self.aligned(arg, step.out.labels) for arg in step.args]
        if is_choice(step):
            return f"{args[1]} if {args[0]} else {args[2]}"
        donor, template = self.lifetimes.donor(step), self.library.in_place(step.op)
        windowed = step.out.value.kind == "real" and not self._windows.isdisjoint(step.reads)
        if windowed and donor is None and template and "out={out}" in template:
            # NumPy would lay the result out like the window, whose rows are short.
            return template.format(*args, out=self.spell("empty", self.shape(step.out.labels)))
        overwrites_wrong_branch = step.op is ops.where and donor is not step.args[1].value
        if donor is None or not template or overwrites_wrong_branch:
            return self.spell(step.op, *args)
        return template.format(*args, out=self.name(donor))

    def fold(self, step: plan.Fold) -> str:
        """NumPy's reductions are slow on short rows."""
        (source,), over = step.args, summed_labels(step)
        row, entries = self.volume(source.labels[-1:]), self.volume(source.labels)
        if not step.out.labels:
            return super().fold(step)
        axes = [source.labels.index(label) for label in over]
        is_large = entries > FREED_ENTRIES and not self.plan.general
        if is_large and step.op in ("max", "min") and self.volume(over) <= FEW_ENTRIES:
            return self.spell(f"few_{step.op}", self.name(source.value), parenthesised(axes))
        if is_large and step.op == "sum" and row < 4 * LONG_ROW:
            return self.einsum(step)
        if step.op == "sum" and self.is_long(over):
            return self.spell("long_sum", self.name(source.value), parenthesised(axes) if axes[1:] else axes[0])
        return super().fold(step)

    def gather(self, step: plan.Gather) -> str:
        """`take` is quicker than indexing, but it copies a source that is not contiguous."""
        source, positions, *others = step.args
        leading = not others and step.axes == source.labels[:1] and positions.labels
        if leading and self.volume(step.out.labels) >= self.volume(source.labels) and not self.plan.general:
            return self.spell("take", self.name(source.value), self.name(positions.value))
        return super().gather(step)

    def gram(self, step: plan.Gram) -> str:
        """Zᵀ diag(w) Z, of which BLAS can compute just one triangle."""
        z, _, weights = step.args
        over = [label for label in z.labels if label not in step.out.labels]
        own = [label for label in step.out.labels if label in z.labels]
        spread = self.aligned(weights, over)
        if len(weights.labels) < len(over):
            spread = self.spell("broadcast", spread, self.shape(over))
        if len(over) > 1:
            spread = self.spell("reshape", atom(spread), parenthesised([self.product(over)]))
        op = "gram_over" if self.lifetimes.may_overwrite(step, z.value) else "gram"
        text = self.spell(op, self.grouped(z, (), [over, own]), spread)
        return text if len(own) == 1 else self.spell("reshape", atom(text), self.shape(step.out.labels))

    def matmul(self, stack: Axes, rows: Axes, columns: Axes, over: Axes) -> str:
        """`dot` is the quicker call, but over an axis of size 1 it takes 0 * NaN to be 0.

        Exported code keeps `W @ x`, for which BLAS has many running totals.
        """
        if self.plan.general and rows:
            return "matmul"
        is_small = not stack and self.volume([*rows, *columns, *over]) < SMALL_PRODUCT
        if is_small and self.volume(over) > 1 and self.has_exact_sizes and not self.is_long(over):
            return "small_matmul"
        return super().matmul(stack, rows, columns, over)

    def strided(self, array: str, subs: Sequence[Sub], dims: Sequence[Dim], labels: Sequence[Index]) -> str:
        """A view that slices cannot give. einsum gives a diagonal, and strides give any other."""
        if all(isinstance(sub, Index) and sub.dim is dim for sub, dim in zip(subs, dims)):
            return self.spell("einsum", self.equation([indices_in(subs)], labels), array)
        return self.spell("strided", array, *self.layout(subs, labels))

    def view(self, step: plan.View) -> str:
        source, labels = step.args[0].value, step.out.labels
        if text := self.sliced(source, step.subs):
            return self.transposed(text, indices_in(step.subs), labels)
        if any(len(indices_in([sub])) > 1 for sub in step.subs):
            self._windows.add(step.out.value)
        return self.strided(self.name(source), step.subs, source.dims, labels)

    def writable(self, step: Step) -> str:
        """Start the step's result as its first argument, or a copy."""
        out, base = self.name(step.out.value), self.name(step.args[0].value)
        self.line(f"{out} = {base if self.lifetimes.donor(step) else self.spell('copy', base)}")
        return out

    def place(self, step: plan.Place) -> None:
        base, term = step.args
        out, labels = self.writable(step), list(dict.fromkeys(indices_in(step.subs)))
        slices, operator = self.slices(step.subs, base.value.dims), "+=" if step.sign > 0 else "-="
        if slices is None:
            repeated = self._repeated(step)
            labels = repeated + [label for label in labels if label not in repeated]
            view = self.strided(out, step.subs, base.value.dims, labels)
            if repeated:
                self.line(self.spell("add_overlapping", view, self.aligned(term, labels), len(repeated), step.sign))
                return
            out, slices = view, []
        operator = "=" if base.value in self._zeros and step.sign > 0 else operator
        self.line(f"{out}[{', '.join(slices) or '...'}] {operator} {self.aligned(term, labels)}")

    def _repeated(self, step: plan.Place) -> list[Index]:
        """The labels to loop over, so that one addition never meets an entry twice: in g[i+k] += …, the shorter."""
        alone = [indices[0] for sub in step.subs if len(indices := indices_in([sub])) == 1]
        repeated: list[Index] = []
        for sub in step.subs:
            moving = [index for index in indices_in([sub]) if index not in alone and index not in repeated]
            repeated += sorted(moving, key=lambda index: self.plan.sizes[index.dim])[:-1]
        return repeated

    def scatter(self, step: plan.Scatter) -> None:
        base, term, *positions = step.args
        self.writable(step)
        target, places, labels = self.looked_up(Operand(step.out.value, base.labels), step.axes, positions)
        signed = self.signed(step.sign, self.aligned(term, labels))
        self.line(self.spell("scatter_into", target, parenthesised([places]), signed))

    def fallback(self, step: plan.Fallback) -> None:
        out = self.name(step.out.value)
        self.line(f"{out} = {self.name(step.args[0].value)}")
        self.line(f"if {self.spell('has_nan', out)}:")
        self.depth += 1
        self.block(step.steps, [step.result])
        self.line(f"{out} = {self.name(step.result)}")
        self.depth -= 1

    def loop(self, step: plan.Loop) -> None:
        self._donors = self.lifetimes.stack_donors(step)
        super().loop(step)

    def open_stack(self, loop: plan.Loop, stack: plan.Slice) -> None:
        donor, shape = self._donors.get(stack.outer), parenthesised(map(self.size, stack.outer.dims))
        self.line(f"{self.name(stack.outer)} = {self.name(donor) if donor else self.spell('empty', shape)}")

    def push(self, stack: plan.Slice, time: str) -> None:
        self.line(f"{self.name(stack.outer)}[{time}] = {self.name(stack.inner)}")

    def close_stack(self, loop: plan.Loop, stack: plan.Slice) -> None:
        """The stack is already an array."""

"""Source for libraries whose arrays can be written to: temporaries are overwritten when dead, and freed early."""

from __future__ import annotations

from collections.abc import Sequence

from ... import ops
from ...algebra.indices import Dim, Index, Sub, indices_in
from ...planning import plan
from ...planning.lifetimes import Lifetimes, is_choice
from ...planning.plan import LONG_ROW, Operand, Plan, Step, Value
from .emit import Emitter
from .spelling import Library, parenthesised

FREED_ENTRIES = 8192  # a smaller array is left until the function returns
FEW_ENTRIES = 16  # in a maximum that is faster taken slice by slice


class FreeingEmitter(Emitter):
    """Deletes large temporaries once they are dead, and returns no view."""

    def __init__(self, plan: Plan, library: Library) -> None:
        super().__init__(plan, library)
        self.lifetimes = Lifetimes(plan.steps, [value for _, value in plan.outputs])

    def block(self, steps: Sequence[Step], results: Sequence[Value]) -> None:
        outer = self.lifetimes
        lifetimes = self.lifetimes = outer if steps is self.plan.steps else Lifetimes(steps, results)
        freed: set[Value] = set()
        for step in steps:
            self.step(step)
            large = [home for home in lifetimes.deaths.get(step, ()) if self.plan.volume(home) > FREED_ENTRIES]
            dead = [value for home in large for value in lifetimes.tenants[home] if value not in freed]
            if dead and step is not steps[-1]:
                freed.update(dead)
                self.line(f"del {', '.join(map(self.name, dict.fromkeys(dead)))}")
        self.lifetimes = outer

    def results(self) -> list[str]:
        """The outputs, copied where they would share memory with an input or with each other."""
        texts = []
        given: set[Value] = set()
        for _, value in self.plan.outputs:
            homes = self.lifetimes.home(value)
            own = self.lifetimes.is_whole(value) and given.isdisjoint(homes)
            given.update(homes if own else ())
            name = self.name(value)
            texts.append(self.spell("scalar", name) if not value.dims else name if own else self.spell("copy", name))
        return texts


class InPlaceEmitter(FreeingEmitter):
    """Writes each result over a dead temporary, if the operation can work in place."""

    def __init__(self, plan: Plan, library: Library) -> None:
        super().__init__(plan, library)
        self._donors: dict[Value, Value] = {}
        self._zeros: set[Value] = set()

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
        if donor is None or not template or (step.op is ops.where and donor is not step.args[1].value):
            return self.spell(step.op, *args)
        return template.format(*args, out=self.name(donor))

    def fold(self, step: plan.Fold) -> str:
        """NumPy's reductions are slow on short rows."""
        (source,) = step.args
        over = [label for label in source.labels if label not in step.out.labels]
        row, entries = self.volume(source.labels[-1:]), self.volume(source.labels)
        if not step.out.labels or entries <= FREED_ENTRIES or self.plan.general:
            return super().fold(step)
        if step.op in ("max", "min") and self.volume(over) <= FEW_ENTRIES:
            return self.spell(f"few_{step.op}", self.name(source.value), parenthesised(map(source.labels.index, over)))
        return self.einsum(step) if step.op == "sum" and row < 4 * LONG_ROW else super().fold(step)

    def gather(self, step: plan.Gather) -> str:
        """`take` is quicker than indexing, but it copies a source that is not contiguous."""
        source, positions, *others = step.args
        leading = not others and step.axes == source.labels[:1] and positions.labels
        if leading and self.volume(step.out.labels) >= self.volume(source.labels) and not self.plan.general:
            return self.spell("take", self.name(source.value), self.name(positions.value))
        return super().gather(step)

    def gram(self, step: plan.Gram, op: str = "gram") -> str:
        spare = self.lifetimes.spare(step, step.args[0].value) and "gram_over" in self.library.templates
        return super().gram(step, "gram_over" if spare else op)

    def matmul(self, left: str, right: str, small: bool) -> str:
        return self.spell("small_matmul" if small and not self.plan.general else "matmul", left, right)

    def strided(self, array: str, subs: Sequence[Sub], dims: Sequence[Dim], labels: Sequence[Index]) -> str:
        if all(isinstance(sub, Index) and sub.dim is dim for sub, dim in zip(subs, dims)):
            return self.spell("einsum", self.equation([indices_in(subs)], labels), array)
        return super().strided(array, subs, dims, labels)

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
        """The shortest labels to loop over, so that the others never meet one entry twice."""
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

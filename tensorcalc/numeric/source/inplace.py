"""Source for libraries whose arrays can be written to: temporaries are overwritten when dead, and freed early."""

from __future__ import annotations

from collections.abc import Sequence

from ... import ops
from ...algebra.indices import Dim, Index, Sub, indices_in
from .. import plan
from ..plan import LONG_ROW, Operand, Plan, Step, Value
from .emit import Emitter
from .spelling import Library, parenthesised

FREED_ENTRIES = 8192  # a smaller array is left until the function returns
FEW_ENTRIES = 16  # in a maximum that is faster taken slice by slice


def is_choice(step: Step) -> bool:
    """Whether the step only picks one of two whole arrays."""
    if not isinstance(step, plan.Map) or step.op is not ops.where or step.args[0].labels:
        return False
    return all(len(arg.labels) == len(step.out.labels) and arg.value.kind == "real" for arg in step.args[1:])


def _viewed(step: Step) -> list[Value]:
    """The values whose memory the step's result may share."""
    if isinstance(step, plan.View | plan.Symmetric | plan.Factor):
        return step.reads[:1]
    if isinstance(step, plan.Gather) and not any(arg.labels for arg in step.args[1:]):
        return step.reads[:1]
    if isinstance(step, plan.Fallback):
        inner = {value for part in step.steps for value in part.writes}
        return step.reads[:1] if step.result in inner and not _viewed(step.steps[-1]) else step.reads
    return step.reads[1:] if is_choice(step) else []


class Lifetimes:
    """Which of a block's own arrays each value lies in, and the step after which each of those is dead."""

    def __init__(self, steps: Sequence[Step], results: Sequence[Value]) -> None:
        self.homes: dict[Value, tuple[Value, ...]] = {}
        self.tenants: dict[Value, list[Value]] = {}
        last: dict[Value, Step | None] = {}
        for step in steps:
            viewed = _viewed(step)
            for value in step.writes:
                homes = [home for source in viewed for home in self.home(source)] if viewed else [value]
                self.homes[value] = tuple(dict.fromkeys(homes))
                for home in self.homes[value]:
                    self.tenants.setdefault(home, []).append(value)
            last |= {home: step for value in step.reads for home in self.home(value)}
        last |= {home: None for value in results for home in self.home(value)}
        self.deaths: dict[Step | None, list[Value]] = {}
        for home, killer in last.items():
            if home in self.homes:
                self.deaths.setdefault(killer, []).append(home)
        self._whole = {step.out.value for step in steps if isinstance(step, plan.Fallback)}
        self._whole |= {step.out.value for step in steps if _is_transpose(step) and self.is_whole(step.reads[0])}

    def home(self, value: Value) -> tuple[Value, ...]:
        return self.homes.get(value, (value,))

    def is_whole(self, value: Value) -> bool:
        """Whether the value is all of one of the block's own arrays."""
        (home, *others) = self.home(value)
        return not others and home in self.homes and (home is value or value in self._whole)

    def spare(self, step: Step, value: Value) -> bool:
        """Whether the step may overwrite a value that it reads."""
        if value.kind != "real" or not value.dims or not self.is_whole(value):
            return False
        (home,) = self.home(value)
        sharing = [other for other in step.reads if other is not value and home in self.home(other)]
        return home in self.deaths.get(step, ()) and not sharing

    def donor(self, step: Step) -> Value | None:
        """A value that the step's result can take the place of."""
        if isinstance(step, plan.Place | plan.Scatter):
            candidates = [step.args[0]]
        elif isinstance(step, plan.Map) and step.out.value.kind == "real" and not is_choice(step):
            candidates = [arg for arg in step.args if arg.labels == step.out.labels]
        else:
            return None
        for arg in candidates:
            if self.spare(step, arg.value) and all(x == arg or x.value is not arg.value for x in step.args):
                return arg.value
        return None

    def stack_donors(self, loop: plan.Loop) -> dict[Value, Value]:
        """For some stacks, an array that the loop has no more use for once it has read the current slice."""
        inner = Lifetimes(loop.steps, loop.results)
        kept = {home for value in loop.results for home in inner.home(value)}
        spare = [
            part.outer
            for part in loop.slices
            if not part.axis and part.inner not in kept and self.spare(loop, part.outer)
            if loop.reads.count(part.outer) == 1
        ]
        donors = {}
        for stack in loop.stacks:
            if fitting := [value for value in spare if value.dims == stack.outer.dims]:
                donors[stack.outer] = fitting[0]
                spare.remove(fitting[0])
        return donors


def _is_transpose(step: Step) -> bool:
    return isinstance(step, plan.View) and step.subs == step.args[0].labels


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

"""From a plan to the source of a Python function.

`Emitter` writes code that any library can trace or differentiate: it uses no strides, never writes to an array, and
branches on no value. CuPy runs that as it is. NumPy, PyTorch and JAX each have a subclass, with the forms that they
run faster.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from ... import ops
from ...algebra.indices import Dim, Index, Sub, indices_in
from ...planning import plan
from ...planning.lifetimes import Lifetimes
from ...planning.plan import LONG_ROW, LONG_SINGLE_SUM, Operand, Plan, Step, Value
from .library import Library, define
from .spelling import Speller, atom, parenthesised

MATVEC_ENTRIES = 512  # in a stack of smaller matrices, einsum multiplies by vectors faster than matmul
FREED_ENTRIES = 8192  # a smaller array is left until the function returns

_SCALING = (ops.negative, ops.multiply, ops.divide)

Axes = Sequence[Index]


def user_functions(whole: Plan) -> list[str]:
    """The unknown functions that a plan calls, in the order in which its code takes their callables."""
    calls = (step for step in plan.every_step(whole.steps) if isinstance(step, plan.Call))
    return sorted({step.op.name for step in calls if step.op.is_user})


class Emitter(Speller):
    """Writes the code of one plan.

    Each kind of step has a method, named after its class in lower case. That either returns an expression, which is
    assigned to the step's result, or writes its own lines and returns None.
    """

    context: tuple[str, ...] = ("dtype",)  # the last parameters of the function

    def __init__(self, plan: Plan, library: Library) -> None:
        super().__init__(plan, library)
        self.lines: list[str] = []
        self.depth = 1
        self.lifetimes = Lifetimes(plan.steps, [value for _, value in plan.outputs])
        self._windows: set[Value] = set()  # strided views whose entries overlap

    @property
    def functions(self) -> list[str]:
        return user_functions(self.plan)

    def function(self, name: str = "evaluate") -> str:
        """The source of a function from the inputs, the callables and the `context` to a tuple of the outputs."""
        parameters, results = self.parameters(), self.body()
        return "\n".join(
            [f"def {name}({', '.join(parameters)}):", *self.lines, f"    return {parenthesised(results)}\n"]
        )

    def parameters(self) -> list[str]:
        return [*map(self.name, self.plan.inputs.values()), *map(self.name, self.functions), *self.context]

    def body(self) -> list[str]:
        """Write the steps to `lines`, and return an expression for each output.

        A general plan reads each of the spec's sizes from the variable `name(dim)`, which the caller must set first.
        """
        start = len(self.lines)
        self.block(self.plan.steps, [value for _, value in self.plan.outputs])
        for dim in self._own_sizes():
            op, quotients = self.plan.bounds[dim]
            parts = [self.form(form) if d == 1 else f"{atom(self.form(form))} // {d}" for form, d in quotients]
            value = f"{op}({', '.join(parts)})" if len(parts) > 1 else parts[0]
            self.lines.insert(start, f"    {self.name(dim)} = {value}")
        return self.results()

    def _own_sizes(self) -> Iterable[Dim]:
        """The sizes that the plan defines and the code uses, last first: defining one may use an earlier one."""
        return (dim for dim in reversed(list(self.plan.bounds)) if dim in self.names)

    def block(self, steps: Sequence[Step], results: Sequence[Value]) -> None:
        """Write some steps, of whose values only the results are read afterwards. Large dead arrays are deleted."""
        outer = self.lifetimes
        lifetimes = self.lifetimes = outer if steps is self.plan.steps else Lifetimes(steps, results)
        freed: set[Value] = set()
        for step in steps:
            self.step(step)
            large = [base for base in lifetimes.deaths.get(step, ()) if self.plan.volume(base) > FREED_ENTRIES]
            dead = [value for base in large for value in lifetimes.sharers[base] if value not in freed]
            if dead and step is not steps[-1]:
                freed.update(dead)
                self.line(f"del {', '.join(map(self.name, dict.fromkeys(dead)))}")
        self.lifetimes = outer

    def results(self) -> list[str]:
        """The outputs, copied where they would share memory with an input or with each other."""
        texts = []
        given: set[Value] = set()
        for _, value in self.plan.outputs:
            bases = self.lifetimes.bases(value)
            has_own_memory = self.lifetimes.is_whole(value) and given.isdisjoint(bases)
            if has_own_memory:
                given.update(bases)
            name = self.name(value)
            if not value.dims:
                texts.append(self.spell("scalar", name))
            else:
                texts.append(name if has_own_memory else self.spell("copy", name))
        return texts

    def step(self, step: Step) -> None:
        text = getattr(self, type(step).__name__.lower())(step)
        if text is not None and step.out.value.kind == "number":
            self.names[step.out.value] = atom(text)
        elif text is not None:
            self.line(f"{self.name(step.out.value)} = {text}")

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def number(self, step: plan.Number) -> str:
        text = repr(step.coef) if math.isfinite(step.coef) else f'float("{step.coef}")'
        for dim, exponent in step.powers:
            size, p = self.size(dim), abs(Fraction(exponent))
            power = size if p == 1 else f"{size} ** {p if p.denominator == 1 else float(p)}"
            if exponent > 0:
                text = f"{text} * {power}"
            else:  # Python's numbers cannot be divided by 0
                text = f'({text} / {power} if {size} else float("{step.coef * math.inf}"))'
        return text

    def count(self, step: plan.Count) -> str:
        return self.form(step.size)

    def range(self, step: plan.Range) -> str:
        return self.spell("range", self.size(step.out.value.dims[0]))

    def table(self, step: plan.Table) -> str:
        table = np.zeros(self.plan.shape(step.out.value), int)
        for position, number in step.entries:
            table[position] = number
        return self.spell("constant", table.tolist())

    def fill(self, step: plan.Fill) -> str:
        shape, text = self.shape(step.out.labels), self.aligned(step.args[0], step.out.labels)
        if step.args[0].value.kind != "number":
            return self.spell("broadcast", text, shape)
        return self.spell("zeros", shape) if text == "0.0" else self.spell("full", shape, text)

    @cached_property
    def compared(self) -> set[Value]:
        """The values whose sign is taken, directly or after scaling, as x - max(x) is in the gradient of max.

        A difference among them must be exactly 0 at a tie.
        """
        found: set[Value] = set()
        for step in reversed(list(plan.every_step(self.plan.steps))):
            op = step.op if isinstance(step, plan.Map) else None
            takes_sign = op is not None and op.jumps
            only_scales = op in _SCALING or isinstance(step, plan.View)
            if takes_sign or (only_scales and step.out.value in found):
                found.update(step.reads)
        return found

    def map(self, step: plan.Map) -> str | None:
        if step.op in (ops.subtract, ops.add) and step.out.value in self.compared:
            # A compiler fuses x * y - z into one rounding, which is not 0 where z is the rounded product.
            a, b = (self.aligned(arg, step.out.labels) for arg in step.args)
            tied = self.tied(step, a, b if step.op is ops.subtract else self.spell(ops.negative, b))
            return self.spell(ops.where, tied, 0, self.spell(step.op, a, b))
        if step.op.arity == 2 and not step.op.infix:  # a function may not take Python's numbers, as an operator does
            return self.spell(step.op, *(self.array(arg, step.out.labels) for arg in step.args))
        if any(arg.value.kind != "number" for arg in step.args):
            return self.spell(step.op, *(self.aligned(arg, step.out.labels) for arg in step.args))
        # All are integers that follow from sizes, so one is made an array.
        first, *others = (self.name(arg.value) for arg in step.args)
        return self.spell(step.op, f"({self.spell('range', 1)}[0] + {first})", *others)

    def tied(self, step: plan.Map, a: str, b: str) -> str:
        """The test for whether two sides of a difference are equal."""
        return self.spell(ops.equal, a, b)

    def call(self, step: plan.Call) -> str:
        op, argument = step.op, self.name(step.args[0].value)
        if op.is_user:
            return self.spell("callable", self.name(op.name), op.orders[0], argument, repr(op.name))
        return self.spell(op, argument)

    def is_long(self, labels: Sequence[Index]) -> bool:
        """Whether a sum over these labels may have so many terms that it needs the care of `runtime/sums.py`."""
        may_be_any_size = self.plan.general and any(label.dim.fixed is None for label in labels)
        return may_be_any_size or self.volume(labels) > LONG_SINGLE_SUM

    def fold(self, step: plan.Fold) -> str:
        (source,) = step.args
        axes = [axis for axis, label in enumerate(source.labels) if label not in step.out.labels]
        return self.spell(step.op, self.name(source.value), parenthesised(axes) if axes[1:] else axes[0])

    def prefix(self, step: plan.Prefix) -> str:
        return self.spell(f"prefix_{step.op}", self.name(step.args[0].value), step.axis)

    def einsum(self, step: Step) -> str:
        equation = self.equation([arg.labels for arg in step.args], step.out.labels)
        arrays = ", ".join(self.name(arg.value) for arg in step.args)
        return self.spell("long_einsum" if self.is_long(summed_labels(step)) else "einsum", equation, arrays)

    def contract(self, step: plan.Contract) -> str:
        """A product of two arrays as a matmul that leaves the result's axes in order, unless einsum is faster.

        In C[s,i,k] = A[s,i,j] * B[s,j,k], the `stack` is s, the `rows` are i, the `columns` are k, and `over` is j.
        """
        (a, b), stack = step.args, list(step.out.labels)
        if stack and stack[-1] in a.labels:
            a, b = b, a
        columns, rows = _pop_own(stack, b, a), _pop_own(stack, a, b)
        larger = max(a, b, key=lambda operand: self.volume(operand.labels))
        over = [label for label in larger.labels if label not in step.out.labels]
        row_by_row = stack and len(over) == 1 and a.labels == b.labels == (*stack, *over)
        if row_by_row and LONG_ROW <= self.volume(over) <= LONG_SINGLE_SUM and "vecdot" in self.library.templates:
            return self.spell("vecdot", self.name(a.value), self.name(b.value))
        if not (rows and columns) and self._einsum_is_faster(step, stack, [*rows, *columns], over):
            return self.einsum(step)
        if not rows and not stack and b.labels and b.labels[-1] in over:  # B @ a, in place of a @ B.T
            (a, b), rows, columns = (b, a), columns, rows
        # matmul takes a vector only if that has no stack. Otherwise it needs an axis of size 1.
        a_is_matrix = bool(rows) or any(label in a.labels for label in stack)
        b_is_matrix = bool(columns) or any(label in b.labels for label in stack)
        left = self.grouped(a, stack, [rows, over] if a_is_matrix else [over])
        right = self.grouped(b, stack, [over, columns] if b_is_matrix else [over])
        text = self.spell(self.matmul(stack, rows, columns, over), left, right)
        if len(rows) == int(a_is_matrix) and len(columns) == int(b_is_matrix):
            return text
        return self.spell("reshape", atom(text), self.shape(step.out.labels))

    def matmul(self, stack: Axes, rows: Axes, columns: Axes, over: Axes) -> str:
        """The name of the template for a product with these labels. See `contract`."""
        are_matrices = self.plan.general and rows and columns
        return "long_matmul" if self.is_long(over) and not are_matrices else "matmul"

    def _einsum_is_faster(
        self, step: Step, stack: Sequence[Index], own: Sequence[Index], over: Sequence[Index]
    ) -> bool:
        """For a product with vectors: whether matmul would copy an operand, or be called on many tiny ones."""
        if stack and (not own or self.volume([*own, *over]) < MATVEC_ENTRIES):
            return True
        orders = [[*stack, *own, *over], [*stack, *over, *own]]

        def would_be_copied(operand: Operand) -> bool:
            usable = [[label for label in order if label in operand.labels] for order in orders]
            return operand.value in self._windows or list(operand.labels) not in usable

        return any(map(would_be_copied, step.args))

    def gram(self, step: plan.Gram) -> str:
        """A plain product of matrices, since only NumPy has a routine for one triangle."""
        z, mirror, weights = step.args
        scaled = Operand(Value(z.value.dims), mirror.labels)
        self.step(plan.Map(scaled, (mirror, weights), ops.multiply))
        over = [label for label in z.labels if label not in step.out.labels]
        sides = sorted((z, scaled), key=lambda side: step.out.labels[0] not in side.labels)
        rows, columns = ([label for label in step.out.labels if label in side.labels] for side in sides)
        left, right = self.grouped(sides[0], (), [rows, over]), self.grouped(sides[1], (), [over, columns])
        text = self.spell(self.matmul((), rows, columns, over), left, right)
        return text if len(rows) == 1 else self.spell("reshape", atom(text), self.shape(step.out.labels))

    def view(self, step: plan.View) -> str:
        source = step.args[0].value
        if text := self.sliced(source, step.subs):
            return self.transposed(text, indices_in(step.subs), step.out.labels)
        if taps := self.taps(step.subs, source.dims):
            parts = [str(self.sliced(source, subs)) for _, subs in taps]
            labels = [*taps[0][0], *indices_in(taps[0][1])]
            text = self.spell("reshape", self.spell("stack", f"[{', '.join(parts)}]"), self.shape(labels))
        else:
            text, places, labels, _ = self.indexed(self.name(source), step.subs, source.dims)
            text = self.spell("gather", text, ", ".join(places))
        return self.transposed(text, labels, step.out.labels)

    def place(self, step: plan.Place) -> str | None:
        (base, _), term = step.args
        if not (taps := self.taps(step.subs, base.dims)):
            return self.by_positions(step)
        text = self.name(base)
        for point, subs in taps:
            text = self.by_slices(step, text, subs, self.at(term, point))
        return text

    def by_slices(self, step: plan.Place, base: str, subs: Sequence[Sub], term: Operand) -> str:
        """The code for `base` with a term added to a slice of it."""
        slices = ", ".join(self.slices(subs, step.out.value.dims) or ["..."])
        return self.spell("place", base, slices, self.signed(step.sign, self.aligned(term, indices_in(subs))))

    def by_positions(self, step: plan.Place) -> str:
        """The same by arrays of positions, which may repeat."""
        (base, _), term = step.args
        text, places, labels, order = self.indexed(self.name(base), step.subs, base.dims)
        text = self.spell("scatter", text, parenthesised(places), self.signed(step.sign, self.array(term, labels)))
        return self.permuted(text, [order.index(axis) for axis in range(len(order))])

    def pad(self, step: plan.Pad) -> str:
        widths = (parenthesised(map(self.form, width)) for width in step.widths)
        return self.spell("pad", self.name(step.args[0].value), parenthesised(widths))

    def gather(self, step: plan.Gather) -> str:
        source, places, _ = self.looked_up(step.args[0], step.axes, step.args[1:])
        return self.spell("gather", source, places)

    def scatter(self, step: plan.Scatter) -> str | None:
        base, term, *positions = step.args
        target, places, labels = self.looked_up(base, step.axes, positions)
        signed = self.signed(step.sign, self.aligned(term, labels))
        text = self.spell(self.scatter_template(step), target, f"({places},)", signed)
        return self.transposed(text, [*step.axes, *(i for i in base.labels if i not in step.axes)], base.labels)

    def scatter_template(self, step: plan.Scatter) -> str:
        moving = list(dict.fromkeys(label for positions in step.args[2:] for label in positions.labels))
        return "long_scatter" if self.is_long(moving) else "scatter"

    def factorise(self, step: plan.Factorise) -> str:
        matrix = self.name(step.args[0].value)
        return self.spell(step.op, matrix, symmetric=step.symmetric, name=repr(step.name), guarded=step.guarded)

    def solve(self, step: plan.Solve) -> str:
        factors, other = step.args
        batch = factors.labels[:-2]
        columns = step.out.labels[len(batch) + 1 :]
        over = [label for label in other.labels if label not in step.out.labels]
        right_side = self.grouped(other, batch, [over, columns] if columns or batch else [over])
        text = self.spell("solve_transposed" if step.transposed else "solve", self.name(factors.value), right_side)
        has_its_shape = len(columns) == 1 or not (columns or batch)
        return text if has_its_shape else self.spell("reshape", atom(text), self.shape(step.out.labels))

    def symmetric(self, step: plan.Symmetric) -> str:
        return self.spell("symmetric", self.name(step.args[0].value), repr(step.name))

    def fallback(self, step: plan.Fallback) -> None:
        """The exact steps are a function, which is called only if the quick result holds a NaN."""
        exactly = self.fresh("exactly")
        self.line(f"def {exactly}():")
        self.depth += 1
        self.block(step.steps, [step.result])
        self.line(f"return {self.name(step.result)}")
        self.depth -= 1
        self.line(f"{self.name(step.out.value)} = {self.spell('branch', self.name(step.args[0].value), exactly)}")

    def loop(self, step: plan.Loop) -> None:
        for stack in step.stacks:
            self.open_stack(step, stack)
        for carry in step.carries:
            self.line(f"{self.name(carry.inner)} = {self.name(carry.initial)}")
        time, positions = self.fresh("t"), f"range({self.size(step.dim)})"
        self.line(f"for {time} in {positions if step.forward else f'reversed({positions})'}:")
        self.depth += 1
        for inner, outer, axis in step.slices:
            self.line(f"{self.name(inner)} = {self.name(outer)}[{':, ' * axis}{time}]")
        self.block(step.steps, step.results)
        for stack in step.stacks:
            self.push(stack, time)
        if step.carries:
            sides = zip(*((self.name(carry.inner), self.name(carry.next)) for carry in step.carries))
            self.line(" = ".join(map(", ".join, sides)))
        self.depth -= 1
        for stack in step.stacks:
            self.close_stack(step, stack)

    def open_stack(self, loop: plan.Loop, stack: plan.Slice) -> None:
        """Prepare to collect a value from each pass of a loop; `push` adds one, and `close_stack` makes the array."""
        self.line(f"{self.name(stack.outer)} = []")

    def push(self, stack: plan.Slice, time: str) -> None:
        self.line(f"{self.name(stack.outer)}.append({self.name(stack.inner)})")

    def close_stack(self, loop: plan.Loop, stack: plan.Slice) -> None:
        name, shape = self.name(stack.outer), parenthesised(map(self.size, stack.outer.dims))
        stacked = self.spell("stack", name if loop.forward else f"{name}[::-1]")
        self.line(f"{name} = {stacked} if {name} else {self.spell('zeros', shape)}")


def summed_labels(step: Step) -> list[Index]:
    """The labels that a reduction or a product runs over."""
    return [label for label in step.args[0].labels if label not in step.out.labels]


def _pop_own(labels: list[Index], operand: Operand, other: Operand) -> list[Index]:
    """Remove and return the last labels, as far as only the first operand has them."""
    own: list[Index] = []
    while labels and labels[-1] in operand.labels and labels[-1] not in other.labels:
        own.insert(0, labels.pop())
    return own


def load(emitter: Emitter, routines: Mapping[str, Callable[..., Any]] = {}) -> Callable[..., Any]:
    """The emitter's function, ready to call. Its code may also call the `routines` by name."""
    return define(emitter.function(), emitter.library, **routines)

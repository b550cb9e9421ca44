"""From a plan to Python source, for any array library. The code never writes to an array."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from ...algebra.indices import Dim, Index, Sub, indices_in
from ...planning import plan
from ...planning.plan import LONG_ROW, Operand, Plan, Step, Value
from .spelling import Library, Speller, atom, parenthesised

MATVEC_ENTRIES = 512  # in a stack of smaller matrices, einsum multiplies by vectors faster than matmul
SMALL_PRODUCT = 20_000  # multiplications, below which the cost of the call matters


class Emitter(Speller):
    """Has a method for each kind of step, named after it. One that returns an expression has it assigned for it."""

    context: tuple[str, ...] = ("dtype",)  # the last parameters of the function

    def __init__(self, plan: Plan, library: Library) -> None:
        super().__init__(plan, library)
        self.lines: list[str] = []
        self.depth = 1
        self._windows: set[Value] = set()

    @property
    def functions(self) -> list[str]:
        """The unknown functions that the plan calls."""
        return sorted(
            {s.op.name for s in plan.every_step(self.plan.steps) if isinstance(s, plan.Call) and s.op.is_user}
        )

    def function(self, name: str = "evaluate") -> str:
        """A function of the inputs, the unknown functions and the dtype, which returns a tuple of the outputs."""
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
            self.lines.insert(
                start, f"    {self.name(dim)} = " + (f"{op}({', '.join(parts)})" if parts[1:] else parts[0])
            )
        return self.results()

    def _own_sizes(self) -> Iterable[Dim]:
        return (dim for dim in reversed(list(self.plan.bounds)) if dim in self.names)

    def results(self) -> list[str]:
        return [self.name(value) for _, value in self.plan.outputs]

    def block(self, steps: Sequence[Step], results: Sequence[Value]) -> None:
        """Write some steps, of whose values only the results are read afterwards."""
        for step in steps:
            self.step(step)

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
            text = (
                f"{text} * {power}"
                if exponent > 0
                else f'({text} / {power} if {size} else float("{step.coef * math.inf}"))'
            )
        return text

    def count(self, step: plan.Count) -> str:
        return self.form(step.size)

    def range(self, step: plan.Range) -> str:
        return self.spell("range", self.size(step.out.value.dims[0]))

    def table(self, step: plan.Table) -> str:
        return self.spell("table", self.shape(step.out.labels), dict(step.entries))

    def fill(self, step: plan.Fill) -> str:
        shape, text = self.shape(step.out.labels), self.aligned(step.args[0], step.out.labels)
        if step.args[0].value.kind != "number":
            return self.spell("broadcast", text, shape)
        return self.spell("zeros", shape) if text == "0.0" else self.spell("full", shape, text)

    def map(self, step: plan.Map) -> str | None:
        return self.spell(step.op, *(self.aligned(arg, step.out.labels) for arg in step.args))

    def call(self, step: plan.Call) -> str:
        op, argument = step.op, self.name(step.args[0].value)
        if op.is_user:
            return self.spell("callable", self.name(op.name), op.orders[0], argument, repr(op.name))
        return self.spell(op, argument)

    def fold(self, step: plan.Fold) -> str:
        (source,) = step.args
        axes = [axis for axis, label in enumerate(source.labels) if label not in step.out.labels]
        return self.spell(step.op, self.name(source.value), parenthesised(axes) if axes[1:] else axes[0])

    def prefix(self, step: plan.Prefix) -> str:
        return self.spell(f"prefix_{step.op}", self.name(step.args[0].value), step.axis)

    def einsum(self, step: Step) -> str:
        equation = self.equation([arg.labels for arg in step.args], step.out.labels)
        return self.spell("einsum", equation, ", ".join(self.name(arg.value) for arg in step.args))

    def contract(self, step: plan.Contract) -> str:
        """A matmul that writes the result's axes in order: its last are the columns, and those before, the rows."""
        (a, b), stack = step.args, list(step.out.labels)
        if stack and stack[-1] in a.labels:
            a, b = b, a
        columns, rows = _pop_own(stack, b, a), _pop_own(stack, a, b)
        larger = max(a, b, key=lambda operand: self.volume(operand.labels))
        over = [label for label in larger.labels if label not in step.out.labels]
        row_by_row = stack and len(over) == 1 and a.labels == b.labels == (*stack, *over)
        if row_by_row and self.volume(over) >= LONG_ROW and "vecdot" in self.library.templates:
            return self.spell("vecdot", self.name(a.value), self.name(b.value))
        if not (rows and columns) and self._einsum_is_faster(step, stack, [*rows, *columns], over):
            return self.einsum(step)
        if not rows and not stack and b.labels and b.labels[-1] in over:
            (a, b), rows, columns = (b, a), columns, rows
        flat = [bool(group) or any(label in x.labels for label in stack) for group, x in ((rows, a), (columns, b))]
        left = self.grouped(a, stack, [rows, over] if flat[0] else [over])
        right = self.grouped(b, stack, [over, columns] if flat[1] else [over])
        text = self.matmul(left, right, not stack and self.volume([*rows, *columns, *over]) < SMALL_PRODUCT)
        if len(rows) == flat[0] and len(columns) == flat[1]:
            return text
        return self.spell("reshape", atom(text), self.shape(step.out.labels))

    def matmul(self, left: str, right: str, small: bool) -> str:
        return self.spell("matmul", left, right)

    def _einsum_is_faster(
        self, step: Step, stack: Sequence[Index], own: Sequence[Index], over: Sequence[Index]
    ) -> bool:
        """For a product with vectors: whether matmul would copy an operand, or be called on many tiny ones."""
        if stack and (not own or self.volume([*own, *over]) < MATVEC_ENTRIES):
            return True
        orders = [[*stack, *own, *over], [*stack, *over, *own]]
        return any(
            arg.value in self._windows or list(arg.labels) not in [[i for i in o if i in arg.labels] for o in orders]
            for arg in step.args
        )

    def gram(self, step: plan.Gram, op: str = "gram") -> str:
        z, _, weights = step.args
        over = [label for label in z.labels if label not in step.out.labels]
        own = [label for label in step.out.labels if label in z.labels]
        spread = self.aligned(weights, over)
        if len(weights.labels) < len(over):
            spread = self.spell("broadcast", spread, self.shape(over))
        if len(over) > 1:
            spread = self.spell("reshape", atom(spread), parenthesised([self.product(over)]))
        text = self.spell(op, self.grouped(z, (), [over, own]), spread)
        return text if len(own) == 1 else self.spell("reshape", atom(text), self.shape(step.out.labels))

    def strided(self, array: str, subs: Sequence[Sub], dims: Sequence[Dim], labels: Sequence[Index]) -> str:
        """A view that slices cannot give."""
        return self.spell("strided", array, *self.layout(subs, labels))

    def view(self, step: plan.View) -> str:
        source, labels = step.args[0].value, step.out.labels
        if (text := self.sliced(source, step.subs)) is None:
            if any(len(indices_in([sub])) > 1 for sub in step.subs):
                self._windows.add(step.out.value)
            return self.strided(self.name(source), step.subs, source.dims, labels)
        return self.transposed(text, indices_in(step.subs), labels)

    def place(self, step: plan.Place) -> str | None:
        base, term = step.args
        labels = list(dict.fromkeys(indices_in(step.subs)))
        signed = self.signed(step.sign, self.aligned(term, labels))
        return self.spell("place", self.name(base.value), signed, *self.layout(step.subs, labels))

    def pad(self, step: plan.Pad) -> str:
        widths = (parenthesised(map(self.form, width)) for width in step.widths)
        return self.spell("pad", self.name(step.args[0].value), parenthesised(widths))

    def gather(self, step: plan.Gather) -> str:
        source, places, _ = self.looked_up(step.args[0], step.axes, step.args[1:])
        return self.spell("gather", source, places)

    def scatter(self, step: plan.Scatter) -> str | None:
        base, term, *positions = step.args
        target, places, labels = self.looked_up(base, step.axes, positions)
        text = self.spell("scatter", target, f"({places},)", self.signed(step.sign, self.aligned(term, labels)))
        return self.transposed(text, [*step.axes, *(i for i in base.labels if i not in step.axes)], base.labels)

    def factor(self, step: plan.Factor) -> str:
        matrix = self.name(step.args[0].value)
        return self.spell(step.op, matrix, symmetric=step.symmetric, name=repr(step.name), guarded=step.guarded)

    def solve(self, step: plan.Solve) -> str:
        (factors, other), columns = step.args, step.out.labels[1:]
        over = [label for label in other.labels if label not in columns]
        right_side = self.grouped(other, (), [over, columns] if columns else [over])
        text = self.spell("solve_transposed" if step.transposed else "solve", self.name(factors.value), right_side)
        return text if len(columns) < 2 else self.spell("reshape", atom(text), self.shape(step.out.labels))

    def symmetric(self, step: plan.Symmetric) -> str:
        return self.spell("symmetric", self.name(step.args[0].value), repr(step.name))

    def fallback(self, step: plan.Fallback) -> None:
        out = self.name(step.out.value)
        self.line(f"{out} = {self.name(step.args[0].value)}")
        self.line(f"if {self.spell('has_nan', out)}:")
        self.depth += 1
        self.block(step.steps, [step.result])
        self.line(f"{out} = {self.name(step.result)}")
        self.depth -= 1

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
        self.line(f"{self.name(stack.outer)} = []")

    def push(self, stack: plan.Slice, time: str) -> None:
        self.line(f"{self.name(stack.outer)}.append({self.name(stack.inner)})")

    def close_stack(self, loop: plan.Loop, stack: plan.Slice) -> None:
        name, shape = self.name(stack.outer), parenthesised(map(self.size, stack.outer.dims))
        stacked = self.spell("stack", name if loop.forward else f"{name}[::-1]")
        self.line(f"{name} = {stacked} if {name} else {self.spell('zeros', shape)}")


def _pop_own(labels: list[Index], operand: Operand, other: Operand) -> list[Index]:
    """Remove and return the last labels, as far as only the first operand has them."""
    own: list[Index] = []
    while labels and labels[-1] in operand.labels and labels[-1] not in other.labels:
        own.insert(0, labels.pop())
    return own


def load(emitter: Emitter, routines: Mapping[str, Callable[..., Any]] = {}) -> Callable[..., Any]:
    """The emitter's function, ready to call."""
    return define(emitter.function(), emitter.library, **routines)


def define(source: str, library: Library, **routines: Callable[..., Any]) -> Callable[..., Any]:
    """The function that an emitter wrote. Only the modules that it uses are imported."""
    imports = [line for name, line in library.imports.items() if re.search(rf"(?<![\w.]){name}\b", source)]
    namespace = library.namespace | routines
    exec(compile("\n".join([*imports, source]), "<tensorcalc plan>", "exec"), namespace)
    function: Callable[..., Any] = namespace["evaluate"]
    return function

"""From a plan to Python source, for any array library. The code never writes to an array."""

from __future__ import annotations

import keyword
import math
import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from types import ModuleType
from typing import Any

from ..algebra.indices import Dim, Index, Sub, as_affine, indices_in
from . import plan
from .builder import LONG_ROW
from .extents import linear
from .plan import Operand, Plan, Step, Value

MATVEC_ENTRIES = 512  # in a stack of smaller matrices, einsum multiplies by vectors faster than matmul
SMALL_PRODUCT = 20_000  # multiplications, below which the cost of the call matters
_RESERVED = frozenset(["device", "dtype", "evaluate", "float", "len", "max", "min", "range", "reversed", "slice"])


@dataclass(frozen=True)
class Library:
    """How an array library spells each operation.

    `imports` maps a name that the templates use to the line that imports it. They may also call the public functions
    of `runtime` by name, and read `dtype`.
    """

    name: str
    imports: Mapping[str, str]
    templates: Mapping[str, str]
    runtime: ModuleType


def parenthesised(items: Iterable[object]) -> str:
    texts = [str(item) for item in items]
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def atom(text: str) -> str:
    """The expression, in brackets if an operator beside it could split it."""
    bare = text
    while (shorter := re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", bare)) != bare:
        bare = shorter
    return f"({text})" if " " in bare or bare.startswith("-") else text


class Emitter:
    """Has a method for each kind of step, named after it. One that returns an expression has it assigned for it."""

    context: tuple[str, ...] = ("dtype",)  # the last parameters of the function

    def __init__(self, plan: Plan, library: Library) -> None:
        self.plan, self.library = plan, library
        self.lines: list[str] = []
        self.depth = 1
        self.names: dict[Value | Dim | str, str] = {}
        self._taken = {*_RESERVED, *library.imports, *vars(library.runtime)}
        self._windows: set[Value] = set()
        self._counts: dict[str, int] = {}
        for value in plan.inputs.values():
            self.name(value)

    @property
    def functions(self) -> list[str]:
        """The unknown functions that the plan calls."""
        return sorted({s.function for s in plan.every_step(self.plan.steps) if isinstance(s, plan.Call)})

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

    def name(self, item: Value | Dim | str) -> str:
        """The variable for a value, a size or an unknown function: the user's name, if that is safe to use."""
        if item not in self.names:
            self.names[item] = self.fresh(item if isinstance(item, str) else item.name)
        return self.names[item]

    def fresh(self, wish: str = "") -> str:
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", wish).strip("_") if not _safe(wish) else wish
        stem = name = stem if stem.isidentifier() else ""
        while not name or name in self._taken or keyword.iskeyword(name):
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}" if stem else f"t{self._counts[stem]}"
        self._taken.add(name)
        return name

    def spell(self, op: str, *args: object) -> str:
        return self.library.templates[op].format(*args)

    def size(self, dim: Dim) -> str:
        if dim.fixed is not None:
            return str(dim.fixed)
        return self.name(dim) if self.plan.general else str(self.plan.sizes[dim])

    def shape(self, labels: Iterable[Index]) -> str:
        return parenthesised(self.size(label.dim) for label in labels)

    def volume(self, labels: Iterable[Index]) -> int:
        return math.prod([self.plan.sizes[label.dim] for label in labels])

    def form(self, sub: Sub) -> str:
        """The part of a subscript that holds no index."""
        const, terms = as_affine(sub)
        parts = [(self.size(dim), a) for dim, a in terms if isinstance(dim, Dim)]
        const += sum(int(text) * a for text, a in parts if text.isdigit())
        parts = sorted((part for part in parts if not part[0].isdigit()), key=lambda part: part[1] < 0)
        words = [("- " if a < 0 else "+ ") + (text if abs(a) == 1 else f"{abs(a)} * {text}") for text, a in parts]
        if const or not words:
            words.append(f"{'-' if const < 0 else '+'} {abs(const)}")
        text = " ".join(words)
        return text[2:] if text[0] == "+" else "-" + text[2:]

    def transposed(self, text: str, labels: Sequence[Index], order: Sequence[Index]) -> str:
        permutation, same = [labels.index(label) for label in order], list(range(len(labels)))
        if permutation == same:
            return text
        if permutation == same[:-2] + same[:-3:-1]:
            return self.spell("T" if len(same) == 2 else "mT", atom(text))
        return self.spell("transpose", atom(text), parenthesised(permutation))

    def aligned(self, operand: Operand, labels: Sequence[Index]) -> str:
        """The operand, made to broadcast against an array with these labels."""
        order = [label for label in labels if label in operand.labels]
        text = self.transposed(self.name(operand.value), operand.labels, order)
        axes = [":" if label in order else "None" for label in labels[labels.index(order[0]) :]] if order else []
        while axes and axes[-1] == ":":
            axes.pop()
        return f"{text}[{', '.join(axes)}]" if axes else text

    def number(self, step: plan.Number) -> str:
        text = repr(step.coef) if math.isfinite(step.coef) else f'float("{step.coef}")'
        for dim, exponent in step.powers:
            size, p = self.size(dim), abs(Fraction(exponent))
            power = size if p == 1 else f"{size} ** {p if p.denominator == 1 else float(p)}"
            text = f"{text} * {power}" if exponent > 0 else f'({text} / {power} if {size} else float("nan"))'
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
        return self.spell(
            "call", self.name(step.function), step.order, self.name(step.args[0].value), repr(step.function)
        )

    def fold(self, step: plan.Fold) -> str:
        (source,) = step.args
        axes = [axis for axis, label in enumerate(source.labels) if label not in step.out.labels]
        return self.spell(step.op, self.name(source.value), parenthesised(axes) if axes[1:] else axes[0])

    def prefix(self, step: plan.Prefix) -> str:
        return self.spell(f"prefix_{step.op}", self.name(step.args[0].value), step.axis)

    def einsum(self, step: Step) -> str:
        letters = dict(zip(dict.fromkeys(label for arg in step.args for label in arg.labels), string.ascii_letters))
        *args, out = ("".join(letters[label] for label in operand.labels) for operand in (*step.args, step.out))
        return self.spell("einsum", f'"{",".join(args)}->{out}"', ", ".join(self.name(arg.value) for arg in step.args))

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

    def grouped(self, operand: Operand, stack: Sequence[Index], groups: Sequence[Sequence[Index]]) -> str:
        """The operand with an axis for each label of the stack, then one for each group of labels."""
        if all(len(group) == 1 for group in groups):
            return self.aligned(operand, [*stack, *(group[0] for group in groups)])
        flip = len(groups) == 2 and operand.labels[-1] in groups[0] and bool(groups[1])
        groups = groups[::-1] if flip else groups
        outer = [label for label in stack if label in operand.labels]
        order = [*outer, *(label for group in groups for label in group)]
        sizes = [self.size(i.dim) if i in outer else "1" for i in stack[stack.index(outer[0]) :]] if outer else []
        sizes += [self.product(group) for group in groups]
        text = self.transposed(self.name(operand.value), operand.labels, order)
        text = self.spell("reshape", text, parenthesised(sizes))
        return self.spell("mT" if outer else "T", text) if flip else text

    def product(self, labels: Sequence[Index]) -> str:
        sizes = [self.size(label.dim) for label in labels]
        return str(math.prod(map(int, sizes))) if all(map(str.isdigit, sizes)) else " * ".join(sizes)

    def gram(self, step: plan.Gram) -> str:
        z, _, weights = step.args
        over = [label for label in z.labels if label not in step.out.labels]
        own = [label for label in step.out.labels if label in z.labels]
        spread = self.aligned(weights, over)
        if len(weights.labels) < len(over):
            spread = self.spell("broadcast", spread, self.shape(over))
        if len(over) > 1:
            spread = self.spell("reshape", atom(spread), parenthesised([self.product(over)]))
        text = self.spell("gram", self.grouped(z, (), [over, own]), spread)
        return text if len(own) == 1 else self.spell("reshape", atom(text), self.shape(step.out.labels))

    def slices(self, subs: Sequence[Sub], dims: Sequence[Dim]) -> list[str] | None:
        """The subscripts as Python's, if each has at most one index, of its own, and does not run backwards."""
        used = indices_in(subs)
        if len(set(used)) < len(used):
            return None
        texts = []
        for sub, dim in zip(subs, dims):
            moving = [(index, a) for index, a in as_affine(sub).terms if isinstance(index, Index)]
            if len(moving) > 1 or any(a < 0 for _, a in moving):
                return None
            start = self.form(sub)
            if not moving:
                texts.append(start)
                continue
            ((index, a),) = moving
            stop = self.form(linear((sub, 1), (index.dim, a)))
            ends = ["" if start == "0" else start, "" if stop == self.size(dim) else stop, *([str(a)] * (a > 1))]
            texts.append(":".join(ends))
        while texts and texts[-1] == ":":
            texts.pop()
        return texts

    def layout(self, subs: Sequence[Sub], labels: Sequence[Index]) -> tuple[str, str, str]:
        """For a strided view: where it starts on each axis, how far each label moves along each axis, and its shape."""
        moves = (parenthesised(dict(as_affine(sub).terms).get(label, 0) for sub in subs) for label in labels)
        return parenthesised(map(self.form, subs)), parenthesised(moves), self.shape(labels)

    def view(self, step: plan.View) -> str:
        source, labels = step.args[0].value, step.out.labels
        slices, used = self.slices(step.subs, source.dims), indices_in(step.subs)
        if slices is None:
            if any(len(indices_in([sub])) > 1 for sub in step.subs):
                self._windows.add(step.out.value)
            return self.spell("strided", self.name(source), *self.layout(step.subs, labels))
        return self.transposed(self.name(source) + (f"[{', '.join(slices)}]" if slices else ""), used, labels)

    def place(self, step: plan.Place) -> str | None:
        base, term = step.args
        labels = list(dict.fromkeys(indices_in(step.subs)))
        signed = self.signed(step.sign, self.aligned(term, labels))
        return self.spell("place", self.name(base.value), signed, *self.layout(step.subs, labels))

    def signed(self, sign: int, text: str) -> str:
        return text if sign > 0 else f"-{text}"

    def pad(self, step: plan.Pad) -> str:
        widths = (parenthesised(map(self.form, width)) for width in step.widths)
        return self.spell("pad", self.name(step.args[0].value), parenthesised(widths))

    def looked_up(
        self, source: Operand, axes: Sequence[Index], places: Sequence[Operand]
    ) -> tuple[str, str, list[Index]]:
        """The source with the looked-up axes first, the positions, and the labels of source[positions]."""
        moving = list(dict.fromkeys(label for operand in places for label in operand.labels))
        rest = [label for label in source.labels if label not in axes]
        text = self.transposed(self.name(source.value), source.labels, [*axes, *rest])
        return text, ", ".join(self.aligned(operand, moving) for operand in places), moving + rest

    def gather(self, step: plan.Gather) -> str:
        source, places, _ = self.looked_up(step.args[0], step.axes, step.args[1:])
        return self.spell("gather", source, places)

    def scatter(self, step: plan.Scatter) -> str | None:
        base, term, *positions = step.args
        target, places, labels = self.looked_up(base, step.axes, positions)
        text = self.spell("scatter", target, f"({places},)", self.signed(step.sign, self.aligned(term, labels)))
        return self.transposed(text, [*step.axes, *(i for i in base.labels if i not in step.axes)], base.labels)

    def factor(self, step: plan.Factor) -> str:
        return self.spell("factor", self.name(step.args[0].value), step.symmetric, repr(step.name), step.guarded)

    def linalg(self, step: plan.Linalg) -> str:
        factors = self.name(step.args[0].value)
        if len(step.args) == 1:
            return self.spell(step.op, factors)
        other, columns = step.args[1], step.out.labels[1:]
        over = [label for label in other.labels if label not in columns]
        text = self.spell(step.op, factors, self.grouped(other, (), [over, columns] if columns else [over]))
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


def _safe(name: str) -> bool:
    """Whether Python reads the name as an ordinary identifier, and as no other one."""
    return name.isidentifier() and not name.startswith("__") and unicodedata.normalize("NFKC", name) == name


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
    namespace = {**vars(library.runtime), **routines}
    exec(compile("\n".join([*imports, source]), "<tensorcalc plan>", "exec"), namespace)
    function: Callable[..., Any] = namespace["evaluate"]
    return function

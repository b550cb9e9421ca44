"""What a plan costs, and its printed form."""

from __future__ import annotations

import math
import os
import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..algebra.indices import Index, Sub, as_affine, indices_in
from . import plan
from .lifetimes import Lifetimes
from .plan import Plan, Step, Value


def operations(whole: Plan, step: Step) -> int:
    """How many arithmetic operations a step takes. A function of one entry counts as one."""
    if isinstance(step, plan.Loop):
        return whole.sizes[step.dim] * sum(operations(whole, part) for part in step.steps)
    if isinstance(step, plan.Routine):
        return sum(operations(whole, part) for part in step.steps)
    if isinstance(step, plan.View | plan.Fallback | plan.Fill | plan.Pad) or step.out.value.kind == "number":
        return 0
    if isinstance(step, plan.Solve):
        return 2 * whole.shape(step.args[0].value)[-1] * whole.volume(step.out.value)
    if isinstance(step, plan.Call) and not step.op.is_elementwise:
        shape = whole.shape(step.args[0].value)
        return round(math.prod(shape) * shape[-1] * step.op.cost)
    operands = (step.out,) if isinstance(step, plan.Gather) else (*step.args, step.out)
    labels = {label for operand in operands for label in operand.labels}
    if isinstance(step, plan.Place):
        labels = set(indices_in(step.subs))
    elif isinstance(step, plan.Scatter | plan.Prefix):
        labels -= set(step.axes if isinstance(step, plan.Scatter) else [step.out.labels[step.axis]])
    return math.prod(whole.sizes[label.dim] for label in labels) * (2 if isinstance(step, plan.Contract) else 1)


def size_in_bytes(whole: Plan, value: Value, itemsize: int) -> int:
    return whole.volume(value) * {"real": itemsize, "integer": 8, "boolean": 1}.get(value.kind, 0)


def peak_memory(whole: Plan, itemsize: int, steps: Sequence[Step] | None = None, results: Sequence[Value] = ()) -> int:
    """The most bytes that temporaries and results take at once, apart from the libraries' own work space."""
    if steps is None:
        steps, results = whole.steps, [value for _, value in whole.outputs]
    lifetimes, held, peak = Lifetimes(steps, results), 0, 0
    for step in steps:
        held += sum(size_in_bytes(whole, v, itemsize) for v in step.writes if lifetimes.home(v) == (v,))
        if isinstance(step, plan.Loop):
            donors, inner = list(lifetimes.stack_donors(step).values()), step.steps
            extra = peak_memory(whole, itemsize, inner, step.results)
        else:
            donors = [donor] if (donor := lifetimes.donor(step)) else []
            extra = step.workspace if isinstance(step, plan.Routine) else 0
        peak = max(peak, held + extra - sum(size_in_bytes(whole, value, itemsize) for value in donors))
        held -= sum(size_in_bytes(whole, value, itemsize) for value in lifetimes.deaths.get(step, ()))
    return peak


def in_units(count: float) -> str:
    """A number of bytes as people write it."""
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):
        if count < 999.5 or unit == "PB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"


@cache
def memory_limit() -> float:
    """The bytes that this process could hold at best: the machine's memory, or its container's."""
    limits = [math.inf]
    if "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ()):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    try:
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return min(limits)
    return min(limits)


@dataclass(frozen=True, repr=False)
class Estimate:
    """A plan with its costs. Printed, it lists the steps."""

    plan: Plan
    itemsize: int = 8
    constants: Sequence[Step] = ()  # steps among which are the numbers that fusing has folded in

    @property
    def operations(self) -> int:
        return sum(operations(self.plan, step) for step in self.plan.steps)

    @property
    def peak_memory(self) -> int:
        """In bytes, the inputs aside."""
        return peak_memory(self.plan, self.itemsize)

    def __repr__(self) -> str:
        numbers = [step for step in self.constants if isinstance(step, plan.Number | plan.Count)]
        rows = [("step", "shape", "operations"), *_Listing(self.plan).rows([*numbers, *self.plan.steps], "")]
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        lines = [
            f"{text:{widths[0]}}  {shape:>{widths[1]}}  {count:>{widths[2]}}".rstrip() for text, shape, count in rows
        ]
        return "\n".join([*lines, f"{self.operations:,} operations, peak memory {in_units(self.peak_memory)}"])


class _Listing:
    """The steps in index notation."""

    def __init__(self, whole: Plan) -> None:
        self.plan = whole
        self.names = {value: name for name, value in [*whole.outputs, *whole.inputs.items()]}
        self.taken = set(self.names.values())
        self.count = 0
        self.letters: dict[Index, str] = {}

    def name(self, value: Value) -> str:
        name = value.name
        while value not in self.names:
            if name and name not in self.taken:
                self.names[value] = name
                self.taken.add(name)
            else:
                self.count += 1
                name = f"t{self.count}"
        return self.names[value]

    def letter(self, label: Index) -> str:
        count, alphabet = len(self.letters), string.ascii_lowercase[8:19] + string.ascii_lowercase[:8]
        return self.letters.setdefault(label, alphabet[count] if count < len(alphabet) else f"i{count}")

    def subscript(self, sub: Sub) -> str:
        const, terms = as_affine(sub)
        words = [
            f"{a:+}*{self.letter(x) if isinstance(x, Index) else x.name}".replace("1*", "", abs(a) == 1)
            for x, a in terms
        ]
        return ("".join(words) + (f"{const:+}" if const or not words else "")).lstrip("+")

    def at(self, value: Value, subs: Sequence[Sub]) -> str:
        return self.name(value) + (f"[{','.join(map(self.subscript, subs))}]" if subs else "")

    def rows(self, steps: Sequence[Step], indent: str) -> list[tuple[str, str, str]]:
        rows = []
        for step in steps:
            self.letters = {}
            count = operations(self.plan, step)
            cost = f"{count:,}" if count else ""
            if isinstance(step, plan.Number):
                self.names[step.out.value] = f"{step.coef:g}"
            elif isinstance(step, plan.Count):
                self.names[step.out.value] = self.subscript(step.size)
            elif isinstance(step, plan.Loop):
                self.names |= {part.inner: f"{self.name(part.outer)}(t)" for part in step.slices}
                self.names |= {stack.inner: f"{self.name(stack.outer)}(t)" for stack in step.stacks}
                back = "t-1" if step.forward else "t+1"
                self.names |= {c.inner: f"{self.name(c.next).removesuffix('(t)')}({back})" for c in step.carries}
                direction = "forwards" if step.forward else "backwards"
                rows.append((f"{indent}for each t, {direction}:", str(self.plan.sizes[step.dim]), cost))
                rows += self.rows(step.steps, indent + "    ")
            elif isinstance(step, plan.Routine):
                rows += [(f"{indent}{step.title}:", "", cost), *self.rows(step.steps, indent + "    ")]
            else:
                shape = "x".join(map(str, self.plan.shape(step.out.value)))
                rows.append((indent + self.statement(step), shape, cost))
        return rows

    def statement(self, step: Step) -> str:
        if isinstance(step, plan.Place):
            base, term = step.args
            target = self.at(step.out.value, step.subs)
            return f"{target} {'+' if step.sign > 0 else '-'}= {self.at(*term)}, from {self.name(base.value)}"
        return f"{self.at(*step.out)} = {self.expression(step)}"

    def expression(self, step: Step) -> str:
        if isinstance(step, plan.View):
            return self.at(step.args[0].value, step.subs)
        args = [self.at(*arg) for arg in step.args]
        op = getattr(step, "op", type(step).__name__.lower())
        if isinstance(step, plan.Contract | plan.Gram):
            return " * ".join(args) + ", one triangle" * isinstance(step, plan.Gram)
        if isinstance(step, plan.Fallback):
            return f"{args[0]}, redone exactly if it holds a NaN"
        if isinstance(step, plan.Call):
            if step.op.infix and len(args) == 2:
                return f" {step.op.infix} ".join(args)
            op = step.op.name + "'" * (sum(step.op.orders) * step.op.is_user)
            args[:0] = map(str, step.op.orders if step.op.family else ())
        elif isinstance(step, plan.Prefix):
            op = f"running_{op}"
        elif isinstance(step, plan.Solve):
            op += "_transposed" * step.transposed
        return f"{op}({', '.join(args)})"

"""The printed form of a plan: a table of its steps in index notation."""

from __future__ import annotations

import string
from collections.abc import Callable, Sequence

from ..algebra.indices import Index, Sub, as_affine
from . import plan
from .plan import Plan, Step, Value


def table(whole: Plan, steps: Sequence[Step], operations: Callable[[Step], int]) -> list[str]:
    """A heading, then a line for each step, with the shape of its result and its count of operations."""
    rows = [("step", "shape", "operations"), *_Listing(whole, operations).rows(steps, "")]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    return [f"{text:{widths[0]}}  {shape:>{widths[1]}}  {count:>{widths[2]}}".rstrip() for text, shape, count in rows]


class _Listing:
    """Writes the rows. Values keep their names throughout, and the letters for labels start again in each step."""

    def __init__(self, whole: Plan, operations: Callable[[Step], int]) -> None:
        self.plan, self.operations = whole, operations
        self.names = {value: name for name, value in [*whole.outputs, *whole.inputs.items()]}
        self.taken = set(self.names.values())
        self.count = 0
        self.letters: dict[Index, str] = {}

    def name(self, value: Value) -> str:
        """The user's name for a value if that is still free, else t1, t2, …"""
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
            count = self.operations(step)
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

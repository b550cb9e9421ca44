"""The lines of a derivation, and how they are shown."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...syntax import Program
from ...syntax.printer.base import BREAK
from ...syntax.printer.latex import aligned, prose
from ...syntax.tree import Node
from ..matrix.show import MatrixLatexPrinter, MatrixPrinter

_WIDEST_COLUMN = 72


@dataclass(frozen=True)
class Step:
    """`left` equals `right`, by `rule`. `shown` is how `right` is written if it holds a ∂⁺, which has no syntax."""

    rule: str
    left: Node
    right: Node
    shown: Node | None = None


@dataclass(frozen=True, repr=False)
class Steps:
    """A derivation. Its lines are expressions of `program` with the `additions`: the names that it brings in."""

    lines: tuple[Step, ...]
    notes: tuple[str, ...]
    program: Program
    additions: tuple[Node, ...]

    def __iter__(self) -> Iterator[Step]:
        return iter(self.lines)

    def __len__(self) -> int:
        return len(self.lines)

    def __str__(self) -> str:
        rows = [*self._rows(MatrixPrinter)]
        indent = max(_columns(left) for left, _, _ in rows)
        texts = [
            (f"{' ' * (indent - _columns(left))}{left} = {right}".replace(BREAK, ""), rule)
            for left, right, rule in rows
        ]
        column = max((_columns(text) for text, _ in texts if _columns(text) <= _WIDEST_COLUMN), default=0)
        lines = [f"{text}{' ' * (column - _columns(text))}   # {rule}" for text, rule in texts]
        return "\n".join([*lines, *(f"({note})" for note in self.notes)])

    __repr__ = __str__

    def latex(self) -> str:
        lines = [(left, "= " + right, prose(rule)) for left, right, rule in self._rows(MatrixLatexPrinter)]
        return aligned(lines, self.notes)

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex()}\n$$"

    def _rows(self, kind: type[MatrixPrinter]) -> Iterator[tuple[str, str, str]]:
        """Each line's left side, unless it repeats the one above, its right side and its rule."""
        printer = kind(node for step in self.lines for node in (step.left, step.shown or step.right))
        above = None
        for step in self.lines:
            left = "" if step.left == above else printer.side(step.left)
            yield left, printer.side(step.shown or step.right, step.left, hoist=False), step.rule
            above = step.left


def _columns(text: str) -> int:
    return sum(not "\u0300" <= char <= "\u036f" for char in text)

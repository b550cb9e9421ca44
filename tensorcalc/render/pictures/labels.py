"""Formulas as short lines of text with raised and lowered runs."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence

from ...syntax import tree as s
from ...syntax.printer.base import BREAK, Precedence, Printed
from ...syntax.printer.unicode import UnicodePrinter

FONT_SIZE = 15
SCRIPT_SCALE = 0.72
LINE_HEIGHT = 21

_DOWN, _UP, _BACK = "\x01", "\x02", "\x03"  # no name holds a control character
_WIDEST_LINE = 330
_MOST_LINES = 6
_WIDTHS = dict.fromkeys(" ,.:′″|()[]/fijlrt", 0.36) | dict.fromkeys("mwMW=+−<>≤≥≠√Σ∑∏Π", 0.9)


class Labels(UnicodePrinter):
    """Prints subscripts and exponents between marks, so that they need no Unicode form."""

    def name(self, name: str, scalar: bool = False) -> Printed:
        """A number in a name is set as in LaTeX: W⁽¹⁾, but L₅."""
        text = super().name(name).text
        if match := re.fullmatch(r"([^\W\d][\u0300-\u036f]*)([0-9]+)", text):
            text = match[1] + (_DOWN + match[2] if scalar else f"{_UP}({match[2]})") + _BACK
        return Printed(text, Precedence.POWER if _UP in text else Precedence.ATOM)

    def subscripted(self, head: str, subs: Sequence[s.Node]) -> str:
        return head + _DOWN + self.run_together(subs) + _BACK

    def operator(self, node: s.Reduce | s.Softmax) -> str:
        head = super().operator(node.replace(conds=()))
        return f"{head[:-1]}: {', '.join(map(self.script, node.conds))}{_BACK}" if node.conds else head

    def power(self, base: str, exponent: s.Node) -> str:
        return base + _UP + self.script(exponent) + _BACK

    def equation(self, left: s.Node, right: s.Node, relation: str = "=") -> str:
        return f"{self.side(left)} {relation} {self.side(right, left)}"


def runs(line: str) -> Iterator[tuple[str, float, float]]:
    """Each stretch of a line with its font size, and how far below the baseline it stands."""
    levels, text = [(float(FONT_SIZE), 0.0)], ""
    for char in line + _BACK:
        if char not in (_DOWN, _UP, _BACK):
            text += char
            continue
        size, drop = levels[-1]
        if text:
            yield text, size, drop
        text = ""
        if char == _BACK:
            levels.pop()
        else:
            levels.append((size * SCRIPT_SCALE, drop + size * (0.25 if char == _DOWN else -0.4)))


def width(line: str) -> float:
    """A generous guess, which keeps the layout the same whatever fonts a machine has."""
    return sum(size * _em(char) for text, size, _ in runs(line) for char in text)


def _em(char: str) -> float:
    if unicodedata.combining(char):
        return 0
    return _WIDTHS.get(char, 1.05 if unicodedata.east_asian_width(char) in "WF" else 0.75 if char.isupper() else 0.6)


def wrapped(*texts: str) -> tuple[str, ...]:
    """The lines of a label. What does not fit on a few is left out."""
    lines: list[str] = []
    for text in texts:
        lines.append("")
        for piece in text.split(BREAK):
            is_whole = lines[-1].count(_BACK) == lines[-1].count(_DOWN) + lines[-1].count(_UP)
            if lines[-1] and is_whole and width(lines[-1] + piece) > _WIDEST_LINE:
                lines.append("")
            lines[-1] += piece
    lines = [line.strip() for line in lines]
    return tuple(lines) if len(lines) <= _MOST_LINES else (*lines[: _MOST_LINES - 1], "…")

"""Reads equations as they are pasted from a paper, into the syntax tree of the notation.

document and tokens find the formulas, equations cuts them up, and parser gives each its shape on the page. survey and
names decide what each letter is, statements and expressions build the syntax, axes finds where its
positions start, and positions counts them from 0.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...errors import TensorCalcError
from ...syntax.program import Program
from ...syntax.tree import Node
from ..reading import advised
from .advice import reworded
from .habits import HABITS
from .reader import read_latex

__all__ = ["parse", "read_latex"]


def parse(text: str, file: str, latex: Callable[[Sequence[Node]], str]) -> Program:
    """The program of a LaTeX text. Messages call it `file`, and have `latex` print the equations that they offer."""

    def build(text: str) -> Program:
        statements = read_latex(text, file)
        try:
            return Program(statements)
        except TensorCalcError as error:
            raise reworded(error, statements, latex) from None

    return advised(build, text, HABITS)

"""Reads equations as they are pasted from a paper, into the syntax tree of the notation.

document and tokens find the formulas, equations cuts them up, and parser gives each its shape on the page. survey and
names decide what each letter is, statements and expressions build the syntax, axes finds where its
positions start, and positions counts them from 0.
"""

from __future__ import annotations

from ...errors import TensorCalcError
from ...syntax.program import Program
from ..advice import spellings
from ..advice.latex import reworded
from .reader import read_latex

__all__ = ["parse", "read_latex"]


def parse(text: str, file: str) -> Program:
    """The program of a LaTeX text. `file` is its name in messages."""

    def build(text: str) -> Program:
        statements = read_latex(text, file)
        try:
            return Program(statements)
        except TensorCalcError as error:
            raise reworded(error, statements) from None

    return spellings.with_advice(build, text, spellings.LATEX)

"""The two readers, of the notation and of LaTeX. Both give the same syntax tree."""

from ..syntax import Program
from .advice import spellings
from .notation.reader import read
from .shorthand import derivative, einsum

__all__ = ["derivative", "einsum", "parse", "read"]


def parse(text: str, file: str = "") -> Program:
    """The program of a text in the notation; `file` is its name in messages."""
    return spellings.with_advice(lambda text: Program(read(text, file)), text, spellings.NOTATION)

"""The index notation: its grammar, summation rule and sizes, and the way from it to the algebra.

text and latex are the two readers, which give a tree of syntax. A Program resolves its names, makes each summation
explicit, sorts out starts, dependencies and recurrences, infers sizes from the sites of its reads, and lowers it.
"""

from . import syntax
from .printer import unparse
from .program import Program
from .reading import advised
from .shorthand import derivative, einsum
from .text.habits import HABITS
from .text.reader import read

__all__ = ["Program", "derivative", "einsum", "parse", "read", "syntax", "unparse"]


def parse(text: str, file: str = "") -> Program:
    """The program of a text in the notation; `file` is its name in messages."""
    return advised(lambda text: Program(read(text, file)), text, HABITS)

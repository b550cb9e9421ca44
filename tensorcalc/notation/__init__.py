"""The index notation: its grammar, summation rule and sizes, and the way from it to the algebra."""

from . import syntax
from .printer import unparse
from .program import Program
from .shorthand import derivative, einsum
from .text.reader import read

__all__ = ["Program", "derivative", "einsum", "read", "syntax", "unparse"]

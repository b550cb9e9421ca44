"""The index notation: its grammar, summation rule and sizes, and the way from it to the algebra."""

from . import syntax
from .printer import unparse
from .reader import read

__all__ = ["read", "syntax", "unparse"]

"""The syntax tree, and what is found from it: names, summations, order, sizes, and the way to the algebra.

`analysis` runs the checks in order. A `Program` is the result, and `lowering` turns its statements into algebra.
"""

from .printer import unparse
from .program import Program

__all__ = ["Program", "unparse"]

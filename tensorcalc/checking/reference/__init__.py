"""The spec evaluated as it is written, with a central difference for every `diff`.

Derivatives are checked against this, so it reads the syntax tree and shares nothing with the algebra, the calculus or
the compiler. What is undefined or out of range is NaN, which a condition can then exclude.
"""

from .evaluation import Evaluation
from .tensors import Point

__all__ = ["Evaluation", "Point"]

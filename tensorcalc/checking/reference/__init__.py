"""The reference evaluator: the spec computed as it is written, with a central difference for every `diff`.

Derivatives are checked against this, so it reads the syntax tree and shares nothing with the algebra, the derivative
rules or the planner. What is undefined or out of range is NaN, which a condition can then exclude.

`tensors` computes each tensor in order, `evaluation` each kind of expression, and `differences` each `diff`. They work
on the labelled `arrays`, and keep `observations` of what makes a point a poor one to check at.
"""

from .evaluation import Evaluation
from .tensors import Point

__all__ = ["Evaluation", "Point"]

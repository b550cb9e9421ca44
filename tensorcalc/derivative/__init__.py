"""Differentiation.

- `rules` says how each kind of node changes with one child; for a call, `records` reads that from its operation.
- `sweeps` chains those rules in reverse or forward mode, and `accumulation` adds up what meets at a node.
- `seeding` chooses the seed and the direction of a sweep.
- `singularities` mends a sweep's result where the chain rule fails: at `kinks` that cancel, which a small numerical
  `model` finds, and at the `poles` in the slopes of roots. A second derivative there needs `limits` too.
- `derivation` replaces each `diff` in a spec by its result.
- `stability` does so for computing, and first mends what would overflow, with the help of `exponentials`.
- `expansion` afterwards writes out the functions that have a formula.
"""

from .derivation import Derivation
from .expansion import expand_functions, instantiate
from .records import definition
from .stability import StableDerivation

__all__ = ["Derivation", "StableDerivation", "definition", "expand_functions", "instantiate"]

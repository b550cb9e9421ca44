"""The size of every axis and index, and the checks that subscripts stay in range.

- `constraints` finds what one statement says of sizes.
- `inference` joins what all the statements say, and gives one Dim to each group of sizes that must agree.
- `rules` says how a size follows from others, as that of y does in `y[i] = x[i+1]`.
- `shapes` gives the sizes their values at a call.
- `ranges` checks the subscripts at those values, and `empty` finds the sums that have no terms there.
- `inequalities` searches for positions that meet some conditions, at known sizes.
"""

from .empty import SummationRange
from .inference import Inference
from .ranges import LookupCheck, Ranges
from .rules import Bound, Rule
from .shapes import Shapes

__all__ = ["Bound", "Inference", "LookupCheck", "Ranges", "Rule", "Shapes", "SummationRange"]

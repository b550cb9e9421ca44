"""The size of every axis and index, and the checks that subscripts stay in range.

windows reads one statement, inference joins all the readings, and shapes gives the sizes their values at a call.
"""

from .extents import Bound, Rule
from .inference import Inference
from .ranges import LookupCheck, Ranges
from .shapes import Shapes
from .voids import Cover, Fragility, covers

__all__ = ["Bound", "Cover", "Fragility", "Inference", "LookupCheck", "Ranges", "Rule", "Shapes", "covers"]

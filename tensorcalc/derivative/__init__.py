"""Derivatives: a local rule for each kind of node, sweeps that chain them, and the working out of each `diff`."""

from .derivation import Derivation
from .expansion import expand_functions, instantiate
from .records import definition

__all__ = ["Derivation", "definition", "expand_functions", "instantiate"]

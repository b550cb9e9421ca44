"""Derivatives: a local rule for each kind of node, sweeps that chain them, and the working out of each `diff`."""

from .derivation import Derivation
from .expansion import expand_functions, expand_power, instantiate

__all__ = ["Derivation", "expand_functions", "expand_power", "instantiate"]

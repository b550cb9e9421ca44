"""The expression graph: indices, nodes, simplifying constructors and one traversal."""

from . import build as build  # the constructors call one another; this is the order in which they load

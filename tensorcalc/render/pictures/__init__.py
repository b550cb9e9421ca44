"""SVG pictures: the computation graph of a definition, and the tensor network of a formula."""

from .computation import graph
from .network import diagram
from .svg import Picture

__all__ = ["Picture", "diagram", "graph"]

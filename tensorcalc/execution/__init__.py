"""From the algebra to numbers: plan, source, run."""

from .compiled import Compiled

__all__ = ["Compiled"]

"""Worked derivations: `derivation` plans the lines, `local` works out each link of the chain, `document` shows them."""

from .derivation import steps
from .document import Step, Steps

__all__ = ["Step", "Steps", "steps"]

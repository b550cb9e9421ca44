"""The search for short forms, in the algebra.

`helpers` decides what gets a line of its own. For each line, `shortening` tries the forms that `expansion`, `patterns`
and `factoring` give.
"""

from .draft import Draft
from .helpers import drafts
from .names import Definitions

__all__ = ["Definitions", "Draft", "drafts"]

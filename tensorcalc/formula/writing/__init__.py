"""Turns drafts into syntax that reads back to the same values and the same sizes.

- `statements` lays out the lines. `headings` has their left sides, and `recurrences` their starts.
- `expressions` writes the right sides, with `conditions`, `sums` and `calls`.
- `scope` keeps the indices of one statement, and `sizes` says a size where the formula does not show it.
- `style` follows the user's letters and order.
"""

from .sizes import SpecSizes
from .statements import FormulaWriter
from .style import UserStyle

__all__ = ["FormulaWriter", "SpecSizes", "UserStyle"]

"""Drafts as syntax: `sheet` lays out the statements, and `expressions` writes their right sides."""

from .habits import Habits
from .sheet import Sheet
from .sizes import Sizes

__all__ = ["Habits", "Sheet", "Sizes"]

"""Reads equations as they are pasted from a paper, into the syntax tree of the notation.

document and tokens find the formulas, equations cuts them up, and parser gives each its shape on the page. survey and
names decide what each letter is, statements and expressions build the syntax, and positions counts it from 0.
"""

from .advice import reworded
from .reader import read_latex

__all__ = ["read_latex", "reworded"]

"""Prints syntax trees: in the notation (`unparse`), in Unicode, and in LaTeX.

`base.Printer` walks the tree and decides where brackets go. Each kind of output is a subclass, which says how a node is
spelt and how tightly that spelling binds:

    Printer
        NotationPrinter     sum[j](W[i,j] * x[j])
        UnicodePrinter      Σⱼ Wᵢⱼ xⱼ
            LatexPrinter    \\sum_{j} W_{ij} x_{j}

Matrix forms and the labels of pictures, in `render`, are subclasses of the last two.
"""

from .notation import unparse

__all__ = ["unparse"]

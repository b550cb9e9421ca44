"""A formula in SymPy: with `Sum` and `KroneckerDelta` for any sizes, or entry by entry for given ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...syntax import Program
from .entries import ExplicitEntries
from .general import GeneralFormula

__all__ = ["to_sympy"]


def to_sympy(program: Program, name: str, /, **sizes: int | Sequence[int]) -> Any:
    """The printed formula as one expression, or as a list of equations if it holds a recurrence.

    With `sizes`, by size name, by index name or as an input's shape: its entries, written in the inputs alone.
    """
    name = program.names.tensor_spelling(name)
    return ExplicitEntries(program, name, sizes).array() if sizes else GeneralFormula(program, name).result()

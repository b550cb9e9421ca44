"""Recognises the simple shapes of subscripts and conditions that formulas treat specially."""

from __future__ import annotations

from ..algebra.conditions import Cond
from ..algebra.indices import Affine, Dim, Index, Lookup, Sub, as_affine


def least_size(cond: Cond) -> int | None:
    """n, if the condition says no more than that a size is at least n."""
    match cond:
        case Cond(">=", Affine(const, ((Dim(), 1),))):
            return -const
    return None


def shifted_index(sub: Sub) -> Index | None:
    """The index `i` of a subscript such as `i`, `i+1` or `i-2`."""
    match as_affine(sub).terms:
        case ((Index() as index, 1),):
            return index
    return None


def looked_up(sub: Sub) -> Lookup | None:
    """The lookup of a subscript such as `label[n]`, which has nothing added to it."""
    match sub:
        case Affine(0, ((Lookup() as lookup, 1),)):
            return lookup
    return None

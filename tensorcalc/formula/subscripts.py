"""Questions about subscripts and conditions."""

from __future__ import annotations

from collections.abc import Iterable

from ..algebra.conditions import Cond, decide
from ..algebra.indices import Affine, Dim, Index, Lookup, Sub, as_affine


def implied(cond: Cond, given: Iterable[Cond]) -> bool:
    return bool(decide(cond)) or any(cond == other or decide(cond, other) for other in given)


def least_size(cond: Cond) -> int | None:
    """n, if the condition says no more than that a size is at least n."""
    is_least = cond.op == ">=" and [(type(atom), a) for atom, a in cond.form.terms] == [(Dim, 1)]
    return -cond.form.const if is_least else None


def running(sub: Sub) -> Index | None:
    """The index of a subscript that is one index and a constant."""
    [(atom, a), *others] = as_affine(sub).terms or [(None, 0)]
    return atom if isinstance(atom, Index) and a == 1 and not others else None


def looked_up(sub: Sub) -> Lookup | None:
    """The lookup that is all of a subscript."""
    match sub:
        case Affine(0, ((Lookup() as lookup, 1),)):
            return lookup
    return None

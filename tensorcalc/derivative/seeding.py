"""Deciding how a `diff` inside a product is swept: what seeds it, and in which direction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..algebra import build
from ..algebra.conditions import Cond
from ..algebra.indices import Index
from ..algebra.nodes import Expr
from ..algebra.powers import Factor


@dataclass
class Context:
    """The factors, conditions and summed indices round a derivative, or the part of them that seeds one side."""

    factors: list[Factor] = field(default_factory=list)
    conds: list[Cond] = field(default_factory=list)
    bound: list[Index] = field(default_factory=list)

    def open_indices(self, side: Expr) -> list[Index]:
        """The indices that are left when this seed is contracted with one side of a derivative."""
        items: list[Expr | Cond] = [side, *(base for base, _ in self.factors), *self.conds]
        return list(dict.fromkeys(index for item in items for index in item.indices if index not in self.bound))

    def seed(self, side: Expr, elsewhere: set[Index]) -> Context:
        """All that is summed with this side alone, if taking it in leaves fewer open indices; else nothing."""
        own = [index for index in side.indices if index in self.bound and index not in elsewhere]
        found = Context(bound=own)
        for index in found.bound:
            found.factors += [f for f in self.factors if index in f[0].indices and f not in found.factors]
            found.conds += [cond for cond in self.conds if index in cond.indices and cond not in found.conds]
            found.bound += [i for i in found.open_indices(side) if i in self.bound and i not in elsewhere]
        return found if len(found.open_indices(side)) < len(side.indices) else Context()

    def remove(self, seed: Context) -> None:
        self.factors = [factor for factor in self.factors if factor not in seed.factors]
        self.conds = [cond for cond in self.conds if cond not in seed.conds]
        self.bound = [index for index in self.bound if index not in seed.bound]

    def around(self, *inner: Expr) -> Expr:
        return build.product([*((expr, 1) for expr in inner), *self.factors], self.conds, self.bound)


def indices_of(exprs: Sequence[Expr]) -> set[Index]:
    return {index for expr in exprs for index in expr.indices}


def goes_forward(of: Sequence[Index], variable: Sequence[Index], seeded: bool) -> bool:
    """Whether the variable's side is the small one, given the open indices of each side.

    An open time index is the worst: every step of a recurrence would carry it.
    """
    if any(index.dim.time for index in of) and not any(index.dim.time for index in variable):
        return True
    return len(variable) < len(of) and (seeded or not variable)

"""Choosing the seed and the direction of the sweep for a `diff` that stands in a product.

The sides of diff(y[k], x[i]) are y[k] and x[i]. In `v[k] * diff(y[k], x[i])`, v is summed with the first side, so it
seeds a reverse sweep, and the Jacobian is never formed. In `diff(y[k], x[i]) * v[i]` it seeds a forward sweep.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..algebra import build
from ..algebra.conditions import Cond
from ..algebra.indices import Index
from ..algebra.nodes import Expr
from ..algebra.powers import Factor
from ..algebra.terms import with_sums_apart


@dataclass
class Context:
    """The factors, conditions and summed indices round a derivative, or the part of them that seeds one side.

    Unlike a `Term`, it never takes a factor apart: a derivative that has been worked out seeds the next as a whole.
    """

    factors: list[Factor] = field(default_factory=list)
    conds: list[Cond] = field(default_factory=list)
    bound: list[Index] = field(default_factory=list)

    def open_indices(self, side: Expr) -> list[Index]:
        """The indices that are left when this seed is contracted with one side of a derivative."""
        items: list[Expr | Cond] = [side, *(base for base, _ in self.factors), *self.conds]
        return list(dict.fromkeys(index for item in items for index in item.indices if index not in self.bound))

    def seed(self, side: Expr, elsewhere: set[Index]) -> Context:
        """All that is summed with this side alone, if taking it in leaves fewer open indices; else nothing.

        An index that is used `elsewhere`, by another side or another diff, cannot be summed within the seed.
        """

        def summable(indices: list[Index]) -> list[Index]:
            return [index for index in indices if index in self.bound and index not in elsewhere]

        found = Context(bound=summable(side.indices))
        for index in found.bound:
            found.factors += [f for f in self.factors if index in f[0].indices and f not in found.factors]
            found.conds += [cond for cond in self.conds if index in cond.indices and cond not in found.conds]
            found.bound += summable(found.open_indices(side))
        return found if len(found.open_indices(side)) < len(side.indices) else Context()

    def remove(self, seed: Context) -> None:
        self.factors = [factor for factor in self.factors if factor not in seed.factors]
        self.conds = [cond for cond in self.conds if cond not in seed.conds]
        self.bound = [index for index in self.bound if index not in seed.bound]

    def around(self, *inner: Expr) -> Expr:
        """The whole product, with these as further factors."""
        factors = with_sums_apart([*((expr, 1) for expr in inner), *self.factors], self.bound)
        return build.product(factors, self.conds, self.bound)


def indices_of(exprs: Sequence[Expr]) -> set[Index]:
    return {index for expr in exprs for index in expr.indices}


def is_seeded(diff: Expr, context: Context, elsewhere: set[Index]) -> bool:
    """Whether the context holds a seed for some side of the diff."""
    sides = build.opened(diff).children
    return any(context.seed(side, elsewhere | indices_of([s for s in sides if s is not side])).bound for side in sides)


def goes_forward(of: Sequence[Index], variable: Sequence[Index], seeded: bool) -> bool:
    """Whether to sweep in forward mode, given the open indices of each side and whether the variable's is `seeded`.

    A sweep starts from the side with fewer. An open time index is the worst: every step of a recurrence would carry it.
    """
    if any(index.dim.time for index in of) and not any(index.dim.time for index in variable):
        return True
    return len(variable) < len(of) and (seeded or not variable)

"""How the size of an index follows from other sizes, where no axis gives it one.

In `y[i] = w[k] * x[i+k]`, i runs from 0 as far as keeps `i+k` inside x. With the sizes N of x and K of w, that
gives the `Bound` N - 1 - i - k >= 0, and the `Rule` made of it gives i the size N - K + 1.

A call evaluates these rules, exported code spells them out, and printed formulas write them as conditions.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ...algebra.conditions import Cond, compare
from ...algebra.indices import (
    Affine,
    Dim,
    Index,
    Quotient,
    Sub,
    affine_sum,
    atoms_in,
    index_coefficients,
    indices_in,
    last,
)
from .. import tree as s
from .inequalities import first_solution

_ZERO: Quotient = (Affine(0), 1)


@dataclass(frozen=True)
class Bound:
    """`room` shrinks as `index` grows, and must be at least 0 wherever the `conds` hold."""

    index: Index
    room: Affine
    conds: tuple[Cond, ...] = ()

    @classmethod
    def of_subscript(cls, index: Index, sub: Sub, dim: Dim, beyond: int = 0) -> Bound:
        """Keeps a subscript from passing the end of its axis that it moves towards, by more than `beyond` positions."""
        if index_coefficients(sub).get(index, 0) > 0:
            return cls(index, affine_sum((last(dim), 1), (sub, -1), const=beyond))
        return cls(index, affine_sum((sub, 1), const=beyond))

    def _least_room(self, worst: bool = True) -> tuple[int, Counter[Dim]]:
        """The room at the index's last position, as a constant and multiples of sizes.

        The other indices stand where they leave the least room, or without `worst` the most.
        """
        const, sizes = self.room.const, Counter[Dim]()
        for atom, a in self.room.terms:
            if isinstance(atom, Dim):
                sizes[atom] += a
            elif isinstance(atom, Index) and (atom is self.index or (a < 0) == worst):
                sizes[atom.dim] += a
                const -= a
        return const, sizes

    @property
    def needs(self) -> list[Dim]:
        """The sizes that must be known to apply the bound."""
        if not self.conds:
            return [dim for dim in self._least_room()[1] if dim is not self.index.dim]
        atoms = atoms_in([self.room, *(cond.form for cond in self.conds)])
        dims = [atom.dim if isinstance(atom, Index) else atom for atom in atoms if atom is not self.index]
        return [dim for dim in dims if isinstance(dim, Dim)]

    @property
    def gives_size(self) -> bool:
        """Whether it limits the index's size without needing that size."""
        return self._least_room()[1][self.index.dim] < 0 and self.index.dim not in self.needs

    @property
    def fact(self) -> Affine:
        """A form in sizes that a bound without conditions keeps from being negative, if the index has any position."""
        const, sizes = self._least_room()
        return affine_sum(*sizes.items(), const=const)

    def at(self, position: Sub) -> Cond:
        """The condition for one position of the index to be within the bound: `i < N - K + 1`."""
        const, sizes = self._least_room()
        own = sizes.pop(self.index.dim, 0)
        return compare(affine_sum((position, own), *sizes.items(), const=const + own), ">=", Affine(0))

    def end(self, worst: bool = True) -> Quotient:
        """The first position at which the room is negative, whatever the conditions. It may be below 0."""
        const, sizes = self._least_room(worst)
        divisor = -sizes.pop(self.index.dim)
        return affine_sum(*sizes.items(), const=const), divisor

    @cached_property
    def closed_form(self) -> list[Quotient] | None:
        """Quotients whose largest is the first position that breaks the bound; None if that must be searched for.

        There is a closed form if the conditions only make the index start later, as `i>0` does.
        """
        forms = [self.room, *(cond.form for cond in self.conds)]
        if self.conds and set(indices_in(forms)) != {self.index}:
            return None
        firsts: list[Quotient] = []
        for op, form in self.conds:
            if op == "!=" and form == affine_sum((self.index, 1)):
                firsts.append((Affine(1), 1))
            elif op == ">=" and dict(form.terms).get(self.index) == 1:
                firsts.append((affine_sum((self.index, 1), (form, -1)), 1))
            else:
                return None
        return [self.end(), *firsts, _ZERO]

    @property
    def violation(self) -> list[Cond]:
        """The conditions that hold at the positions which break the bound."""
        return [compare(self.room, "<", Affine(0)), *self.conds]

    def first_violation(self, known: Mapping[Dim, int]) -> int | None:
        """The first position that breaks the bound; None if the conditions see to it that none does."""
        if self.closed_form:
            return _largest(self.closed_form, known)
        point = first_solution(self.violation, known, self.index)
        return None if point is None else point[self.index]


@dataclass(frozen=True, eq=False)
class Rule:
    """The index of size `dim` runs until it breaks one of the `bounds`. `index` is where the spec introduces it.

    If something else gives a size too, the two must agree when the rule is `strict`. Otherwise the rule gives way.
    """

    dim: Dim
    bounds: tuple[Bound, ...]
    strict: bool
    index: s.Index

    @cached_property
    def needs(self) -> list[Dim]:
        return list(dict.fromkeys(dim for bound in self.bounds for dim in bound.needs))

    @property
    def fallback(self) -> list[Quotient]:
        """If no position breaks a bound, the size is the largest of these: as far as any subscript can be in range.

        So `y[t] = sum[k: t-k<N, k<=t](w[k] * x[t-k])` is the full convolution.
        """
        return [*(bound.end(worst=False) for bound in self.bounds), _ZERO]

    def size(self, known: Mapping[Dim, int]) -> int:
        ends = [end for bound in self.bounds if (end := bound.first_violation(known)) is not None]
        return min(ends) if ends else _largest(self.fallback, known)


def _largest(quotients: list[Quotient], known: Mapping[Dim, int]) -> int:
    def value(form: Affine) -> int:
        return form.const + sum(a * known[dim] for dim, a in form.terms if isinstance(dim, Dim))

    return max(value(form) // divisor for form, divisor in quotients)

"""The size of an index that no axis gives one: it runs from 0 as far as keeps its subscripts in range."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from ...algebra.conditions import Cond, compare
from ...algebra.indices import Affine, Dim, Index, affine_sum, atoms_in
from .. import tree as s
from .inequalities import first_solution


class Bound(NamedTuple):
    """`room` must be >= 0 wherever the `conds` hold. It shrinks as `index` grows."""

    index: Index  # type: ignore[assignment]
    room: Affine
    conds: tuple[Cond, ...] = ()

    def corner(self, worst: bool = True) -> tuple[int, Counter[Dim]]:
        """The room at the index's last position and the others' worst or best: a constant and multiples of sizes."""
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
        """The other sizes that it depends on."""
        atoms = [*self.corner()[1]] if not self.conds else atoms_in([self.room, *(cond.form for cond in self.conds)])
        dims = [atom.dim if isinstance(atom, Index) else atom for atom in atoms if atom is not self.index]
        return [dim for dim in dims if isinstance(dim, Dim) and (self.conds or dim is not self.index.dim)]

    @property
    def limits(self) -> bool:
        """Whether it limits the index's size without presupposing it."""
        return self.corner()[1][self.index.dim] < 0 and self.index.dim not in self.needs

    @property
    def fact(self) -> Affine:
        const, sizes = self.corner()
        return affine_sum(*sizes.items(), const=const)

    def extent(self, known: Mapping[Dim, int], worst: bool = True) -> int:
        const, sizes = self.corner(worst)
        own = sizes.pop(self.index.dim)
        return max((const + sum(a * known[dim] for dim, a in sizes.items())) // -own, 0)

    def first_excess(self, known: Mapping[Dim, int]) -> int | None:
        """The first position at which the room runs out; None if the conditions see that it never does."""
        if not self.conds:
            return self.extent(known)
        point = first_solution([compare(self.room, "<", Affine(0)), *self.conds], known, self.index)
        return None if point is None else point[self.index]


class Rule(NamedTuple):
    """How the size of `dim` follows from others. Only if it is `strict` must a size from elsewhere agree with it."""

    dim: Dim
    bounds: tuple[Bound, ...]
    strict: bool
    index: s.Index  # type: ignore[assignment]

    @property
    def needs(self) -> list[Dim]:
        return list(dict.fromkeys(dim for bound in self.bounds for dim in bound.needs))

    def size(self, known: Mapping[Dim, int]) -> int:
        """Where conditions keep every subscript in range, the index runs as far as any of them can be."""
        ends = [end for bound in self.bounds if (end := bound.first_excess(known)) is not None]
        return min(ends) if ends else max(bound.extent(known, worst=False) for bound in self.bounds)

"""Turns conditions into changes of variable, so that few are left to become masks.

Under j == i + 1 an index disappears, under 0 <= i - j < 3 one runs over 3 values, and under i >= 2 one is a slice.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import combinations

from ..algebra.conditions import Cond, compare
from ..algebra.indices import Dim, Index, Renaming, Sub, affine_sum, combine, indices_in, rename
from .builder import PlanBuilder
from .extents import ZERO


class Region:
    """The values of `indices` at which `conds` hold.

    Each method replaces some indices and conditions by fewer or shorter ones. `moved` gives each of the original
    indices in terms of the present ones.
    """

    def __init__(self, builder: PlanBuilder, indices: Sequence[Index], conds: Sequence[Cond]) -> None:
        self.extents, self.time = builder.extents, builder.time
        self.indices = list(indices)
        self.moved: dict[Index, Sub] = {index: index for index in indices}
        self.conds: list[Cond] = []
        self.empty = self.extents.empty(indices)
        self._require(conds)

    def _require(self, conds: Sequence[Cond]) -> None:
        for cond in map(self.extents.cond, conds):
            truth = self.extents.truth(cond)
            self.empty |= truth is False
            if truth is None and cond not in self.conds:
                self.conds.append(cond)

    def _substitute(self, renaming: Renaming, extra: Sequence[Cond] = ()) -> None:
        self.moved = {index: rename(sub, renaming) for index, sub in self.moved.items()}
        self.indices = [index for index in self.indices if index not in renaming]
        conds, self.conds = self.conds, []
        self._require([*(cond.renamed(renaming) for cond in conds), *extra])

    def solve(self, preferred: Sequence[Collection[Index]]) -> None:
        """Eliminate an index by each equation between indices. The `preferred` ones go first, then the longest."""
        while not self.empty:
            options = [
                (index, value)
                for cond in self.conds
                if cond.op == "==" and self._bounded_index(cond) is None
                for index in cond.indices
                if index in self.indices and (value := cond.solve(index)) is not None
            ]
            if not options:
                return
            index, value = max(
                options, key=lambda option: ([option[0] in group for group in preferred], self.extents[option[0].dim])
            )
            self._substitute({index: value}, self.extents.in_range(value, index.dim))

    def use_band_offsets(self, reduced: Collection[Index]) -> None:
        """Reduce over the offset within a narrow band, in place of a long index.

        Under 0 <= i - j < 3, a sum over j becomes one over the 3 values of k, with j = i - k.
        """
        for low, high in combinations([cond for cond in self.conds if cond.op == ">=" and cond.indices[1:]], 2):
            width = affine_sum((low.form, 1), (high.form, 1), const=1)
            if width.terms or low not in self.conds or high not in self.conds:
                continue
            offset = Index(self.extents.dim(width))
            for index in low.indices:
                if index not in reduced or index not in self.indices:
                    continue
                value = compare(low.form, "==", offset).solve(index)
                if value is not None and 2 * width.const < self.extents[index.dim]:
                    self.indices.append(offset)
                    self._substitute({index: value}, self.extents.in_range(value, index.dim))
                    break

    def narrow(self) -> None:
        """Replace each index that has bounds of its own by one that runs over just that stretch."""
        for index in list(self.indices):
            bounds = [cond for cond in self.conds if self._bounded_index(cond) is index]
            if not bounds or self.empty:
                continue
            lows, highs = [(ZERO, 1)], [(self.extents.size(index.dim), 1)]
            for op, form in bounds:
                for side in (form, affine_sum((form, -1))) if op == "==" else (form,):
                    a = dict(side.terms)[index]
                    rest = affine_sum((side, 1), (index, -a))
                    if a > 0:
                        lows.append((affine_sum((rest, -1), const=a - 1), a))
                    else:
                        highs.append((affine_sum((rest, 1), const=-a), -a))
            start, stop = self.extents.extreme("max", lows), self.extents.extreme("min", highs)
            inner = Index(self.extents.dim(affine_sum((stop, 1), (start, -1))))
            self.conds = [cond for cond in self.conds if cond not in bounds]
            self.indices.insert(self.indices.index(index), inner)
            self.empty |= self.extents.empty([inner])
            self._substitute({index: combine([(inner, 1), (start, 1)])})

    def _bounded_index(self, cond: Cond) -> Index | None:
        """The index that the condition compares with sizes alone, if there is one."""
        atoms = [atom for atom, _ in cond.form.terms if not isinstance(atom, Dim)]
        if cond.op != "!=" and len(atoms) == 1 and isinstance(atoms[0], Index) and atoms[0] in self.indices:
            return atoms[0]
        return None

    def at(self, subs: Sequence[Sub]) -> list[Sub]:
        """Subscripts in the original indices, rewritten in the present ones."""
        return [self.extents.settle(rename(sub, self.moved)) for sub in subs]

    def take_pass_conds(self) -> list[Cond]:
        """Remove and return the conditions on the time of the open loop alone."""
        pass_conds = [cond for cond in self.conds if self.time and indices_in([cond.form]) in ([], [self.time])]
        self.conds = [cond for cond in self.conds if cond not in pass_conds]
        return pass_conds

    def range_conds(self, subs: Sequence[Sub], dims: Sequence[Dim]) -> list[Cond]:
        """The conditions that say no more than that one of the subscripts is in range."""
        ranges = [cond for sub, dim in zip(subs, dims) for cond in self.extents.in_range(sub, dim)]
        return [cond for cond in self.conds if cond in ranges]

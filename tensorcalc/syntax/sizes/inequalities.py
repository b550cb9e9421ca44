"""Finds positions that meet a few linear conditions, at known sizes, without running over the indices.

This is exact, and gives the position for an error message. What holds at all sizes is a matter for algebra/prover.py.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from ...algebra.conditions import Cond
from ...algebra.indices import Dim, Index
from ...errors import TensorCalcError

Row: TypeAlias = tuple[int, ...]
"""The coefficient of each index and then a constant, whose total must be >= 0."""

_WORK = 200_000  # rows and trial values, over one search


def related(conds: Iterable[Cond], indices: Iterable[Index]) -> list[Cond]:
    """The conditions that speak of these indices, directly or through each other, or of no index at all."""
    linked, rest, found = set(indices), list(conds), []
    while near := [cond for cond in rest if not cond.indices or not linked.isdisjoint(cond.indices)]:
        found += near
        rest = [cond for cond in rest if cond not in near]
        linked.update(index for cond in near for index in cond.indices)
    return found


def first_solution(
    conds: Sequence[Cond], sizes: Mapping[Dim, int], unbounded: Index | None = None
) -> dict[Index, int] | None:
    """Positions of the indices at which all the conditions hold, or None if there are none.

    The conditions hold no lookups, and `sizes` has all their dims. The index `unbounded` is an exception: it has no
    size, and gets the least value that works.
    """
    indices = list(dict.fromkeys([*([unbounded] if unbounded else []), *(i for cond in conds for i in cond.indices)]))
    search = _Search()
    search.spend(len(indices) ** 3)
    rows: list[Row] = []
    unequal: list[Row] = []
    for at, index in enumerate(indices):
        unit = [int(other == at) for other in range(len(indices))]
        rows += [(*unit, 0), _opposite((*unit, 1 - (2**62 if index is unbounded else sizes[index.dim])))]
    for op, (const, terms) in conds:
        known = sum(a * sizes[atom] for atom, a in terms if isinstance(atom, Dim))
        row = (*(dict(terms).get(index, 0) for index in indices), const + known)
        (unequal if op == "!=" else rows).append(row)
        if op == "==":
            rows.append(_opposite(row))
    point = search.solve(rows, unequal)
    return None if point is None else dict(zip(indices, point))


def _opposite(row: Row, less: int = 0) -> Row:
    """The row for total <= -less."""
    return (*(-a for a in row[:-1]), -row[-1] - less)


class _Search:
    """Fourier-Motzkin elimination bounds each index by the earlier ones; trying values then closes integer gaps."""

    def __init__(self) -> None:
        self.left = _WORK

    def spend(self, work: int) -> None:
        self.left -= work
        if self.left < 0:
            raise TensorCalcError(
                "these conditions are too intricate to tell whether every subscript stays in range",
                fix="Use fewer conditions on the same indices, or put pad(…) round the shifted reads.",
            )

    def solve(self, rows: list[Row], unequal: list[Row]) -> Row | None:
        """The first point in dictionary order. If it breaks a `!=`, both `<` and `>` are searched."""
        points, pending = [], [rows]
        while pending:
            rows = pending.pop()
            self.spend(10 * len(rows))
            levels = self.eliminate(rows)
            point = None if levels is None else next(self.points(levels, ()), None)
            if point is None:
                continue
            broken = next((row for row in unequal if sum(a * x for a, x in zip(row, (*point, 1))) == 0), None)
            if broken is None:
                points.append(point)
            else:
                pending += [[*rows, _opposite(side, 1)] for side in (broken, _opposite(broken))]
        return min(points, default=None)

    def eliminate(self, rows: list[Row]) -> list[list[Row]] | None:
        """For each index, the rows that bound it in terms of those before it; None if they contradict each other."""
        levels = []
        for at in reversed(range(len(rows[0]) - 1)):
            tightest: dict[Row, int] = {}
            for row in rows:
                divisor = math.gcd(*row[:-1]) or 1
                key, const = tuple(a // divisor for a in row[:-1]), row[-1] // divisor
                tightest[key] = min(const, tightest.get(key, const))
            rows = [(*key, const) for key, const in tightest.items()]
            lower, upper = [row for row in rows if row[at] > 0], [row for row in rows if row[at] < 0]
            self.spend(len(lower) * len(upper))
            levels.append(lower + upper)
            rows = [row for row in rows if not row[at]]
            rows += [tuple(a * -high[at] + b * low[at] for a, b in zip(low, high)) for low in lower for high in upper]
        return levels[::-1] if all(row[-1] >= 0 for row in rows) else None

    def points(self, levels: list[list[Row]], point: Row) -> Iterator[Row]:
        """The solutions that start with these values, in dictionary order."""
        at = len(point)
        if at == len(levels):
            yield point
            return
        bounds = [(row[at], row[-1] + sum(a * x for a, x in zip(row, point))) for row in levels[at]]
        low, high = max(-(rest // a) for a, rest in bounds if a > 0), min(rest // -a for a, rest in bounds if a < 0)
        for value in range(low, high + 1):
            self.spend(1)
            yield from self.points(levels, (*point, value))

"""Sums, conditions and steps that cover no entry at some sizes.

The algebra knows no sizes. It takes 1/N out of a sum over N terms, and cancels it against their count, which is wrong
where there are none. So what is void is replaced by its value before any algebra.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...algebra.conditions import Cond
from ...algebra.indices import Affine, Dim, Index, atoms_in
from ...errors import TensorCalcError
from .. import tree as s
from ..sites import Context, dim_of
from ..subscripts import has_lookup
from .inequalities import first_solution

if TYPE_CHECKING:
    from ..analysis import Analysis

SMALL, AMPLE = 2**16, 2**30  # sizes that a constant in a condition may ask for, and one that stands for any other


class Cover:
    """A sum, a mean, a `where` or a statement beside element starts, with the conditions on the entries that it has."""

    def __init__(self, node: s.Reduce | s.Where | s.Define, context: Context) -> None:
        self.node = node
        self.conds = [guard.cond({}) for guard in context.guards if not has_lookup(guard.compare)]
        self._summed = tuple(map(dim_of, node.indices)) if isinstance(node, s.Reduce) else ()
        atoms = atoms_in([cond.form for cond in self.conds])
        tested = (atom.dim if isinstance(atom, Index) else atom for atom in atoms if isinstance(atom, Index | Dim))
        self.dims = tuple(dict.fromkeys([*self._summed, *tested]))

    def is_void(self, sizes: Mapping[Dim, int]) -> bool:
        if any(sizes.get(dim) == 0 for dim in self._summed):
            return True
        if not self.conds or not all(dim in sizes for dim in self.dims):
            return False
        try:
            return first_solution([Cond(">=", Affine(0)), *self.conds], sizes) is None
        except TensorCalcError:  # too intricate to tell
            return False

    def least_sizes(self) -> dict[Dim, int]:
        """The size that each dim must have for there to be an entry, if the others are ample."""
        ample = {dim: AMPLE if dim.fixed is None else dim.fixed for dim in self.dims}

        def least(dim: Dim) -> int:
            size = bisect.bisect(range(SMALL), False, key=lambda size: not self.is_void(ample | {dim: size}))
            return size if size < SMALL else int(self.is_void(ample | {dim: 0}))  # it only has to keep up with another

        return {} if self.is_void(ample) else {dim: least(dim) for dim in self.dims if dim.fixed is None}


def covers(program: Analysis, names: Iterable[str]) -> list[Cover]:
    """Those of these definitions, and of all that they read."""
    surveys = (survey for name in program.reached(names) for survey in program.surveys[name])
    return [Cover(node, context) for survey in surveys for node, context in survey.covers]


class _Doubts(NamedTuple):
    """The sizes that a value depends on, those of them that may leave it undefined when small, and its free indices."""

    measured: frozenset[Dim] = frozenset()
    poles: frozenset[Dim] = frozenset()
    free: frozenset[tuple[str, Dim]] = frozenset()


class Fragility:
    """Tells the covers whose terms may be undefined at the very sizes that leave none of them."""

    def __init__(self, program: Analysis) -> None:
        self.program = program
        self._doubts: dict[str, _Doubts] = {}
        for group in program.order:
            while sum(map(self._learn, group)) and group[0] in program.recurrences:
                pass  # until the cycle tells nothing new

    def __call__(self, cover: Cover) -> bool:
        is_mean = isinstance(cover.node, s.Reduce) and cover.node.op == "mean"  # undefined anyway
        return not is_mean and not self._of(cover.node.body).poles.isdisjoint(self._with_sources(cover.dims))

    def _learn(self, name: str) -> bool:
        """Tells whether anything new was found."""
        found = _joined([self._of(survey.statement.body) for survey in self.program.surveys[name]])
        before, self._doubts[name] = self._doubts.get(name), found._replace(free=frozenset())
        return before != self._doubts[name]

    def _with_sources(self, dims: Iterable[Dim]) -> frozenset[Dim]:
        found = list(dims)
        for dim in found:
            found += {need for rule in self.program.shapes.rules.get(dim, ()) for need in rule.needs} - set(found)
        return frozenset(found)

    def _of(self, node: s.Node) -> _Doubts:
        if isinstance(node, s.Index):
            return _Doubts(free=frozenset([(node.name, dim_of(node))]))
        if isinstance(node, s.Size | s.Last):
            return _Doubts(self._with_sources([dim_of(node)]))
        parts = {id(child): self._of(child) for child in node.children()}
        read = [self._doubts[node.name]] if isinstance(node, s.Read) and node.name in self._doubts else []
        measured, poles, free = _joined([*parts.values(), *read])
        partial = [parts[id(operand)] for operand in self._restricted(node)]
        if isinstance(node, s.Reduce):
            own = self._with_sources(map(dim_of, node.indices))
            measured, free = measured | own, free - {(index.name, dim_of(index)) for index in node.indices}
            partial += [] if node.op in ("sum", "prod") else [_Doubts(own, free=free)]
        for operand in partial:  # one with an axis of that size has no entry to spare
            poles |= operand.measured - self._with_sources(dim for _, dim in operand.free)
        return _Doubts(measured, poles, free)

    def _restricted(self, node: s.Node) -> Iterator[s.Node]:
        """The operands for some of whose values the node is undefined."""
        match node:
            case s.Mul(_, divisors):
                yield from divisors
            case s.Pow(base, exponent) if not (isinstance(exponent, s.Number) and exponent.value.denominator == 1):
                yield base
            case s.Call(name, args) if (
                name in self.program.functions or s.is_array_call(node) or not node.builtin.is_total
            ):
                yield from args


def _joined(parts: Sequence[_Doubts]) -> _Doubts:
    return _Doubts(*(frozenset().union(*field) for field in zip(*parts)))

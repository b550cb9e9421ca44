"""Sizes so small that a sum has no terms, where code for any size would be wrong.

A call replaces an empty sum by 0 before it plans (see syntax/sizes/empty.py). Exported code has one plan for all sizes,
so it must refuse the sizes at which that would have mattered.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...algebra.indices import Dim
from ...planning.planner import Planner
from ...syntax import Program
from ...syntax import tree as s
from ...syntax.sites import dim_of
from ...syntax.sizes import SummationRange
from .sizes import ExportedSizes

_AGAIN = "export it again with these inputs, or their shapes, as examples"


class SmallSizes:
    """The limits on an exported function's sizes.

    For `sum[i](x[i] / N)`, it needs N >= 1. If the examples have `given` N = 0 instead, the sum is among the `empty`
    ones, which the code leaves out, and it then takes no other N.
    """

    def __init__(self, planner: Planner, given: Mapping[Dim, int]) -> None:
        self.program = planner.program
        self.empty: list[SummationRange] = []
        self._exactly: dict[Dim, int] = {}
        self._least: dict[Dim, int] = {}
        finder = _PoleFinder(self.program)
        for entries in filter(finder.is_undefined_when_empty, self.program.summation_ranges(planner.names)):
            if entries.is_empty(given):
                self.empty.append(entries)
                self._exactly |= {dim: given[dim] for dim in entries.dims if dim in given and dim.fixed is None}
            else:
                for dim, least in entries.least_sizes().items():
                    self._least[dim] = max(least, self._least.get(dim, 0))

    def tests(self, name: Callable[[Dim], str], sizes: ExportedSizes) -> dict[str, str]:
        """What a call must satisfy, each with its refusal. A size that is not certain may be None."""
        tests = {}
        for dim in (dim for dim in sizes.possible if dim in self._exactly or self._least.get(dim)):
            size = name(dim)
            unknown = "" if dim in sizes.certain else f"{size} is None or "
            if dim in self._exactly:
                tests[f"{unknown}{size} == {self._exactly[dim]}"] = (
                    f"this code needs {self._described(dim)} to be {self._exactly[dim]}; for other sizes, {_AGAIN}"
                )
            else:
                tests[f"{unknown}{size} >= {self._least[dim]}"] = (
                    f"this code needs {self._described(dim)} to be at least {self._least[dim]}; for less, {_AGAIN}"
                )
        return tests

    def _described(self, dim: Dim) -> str:
        names = [name for name, other in self.program.sizes.items() if other is dim]
        axes = [f"axis {dims.index(dim)} of {name}" for name, dims in self.program.dims.items() if dim in dims]
        return next(iter([*names, *(f"the size of {axis}" for axis in axes)]), "the range of an index")


class _SizeUse(NamedTuple):
    """How a value depends on sizes.

    `sizes` are all that it depends on. `poles` are those that may leave it undefined when small, as N does `1 / N`.
    `free` has the name and dim of each of its free indices.
    """

    sizes: frozenset[Dim] = frozenset()
    poles: frozenset[Dim] = frozenset()
    free: frozenset[tuple[str, Dim]] = frozenset()


class _PoleFinder:
    """Finds sums such as `sum[i](x[i] / N)`, whose terms divide by zero when the sum is empty."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._definitions: dict[str, _SizeUse] = {}
        for group in program.order:
            changes = [self._update(name) for name in group]
            while any(changes) and group[0] in program.recurrences:
                changes = [self._update(name) for name in group]

    def is_undefined_when_empty(self, entries: SummationRange) -> bool:
        if isinstance(entries.node, s.Reduce) and entries.node.op == "mean":
            return False  # a mean of nothing is undefined in any case
        return not self._use(entries.node.body).poles.isdisjoint(self._with_sources(entries.dims))

    def _update(self, name: str) -> bool:
        """Work out a definition from what is known so far. Returns whether that changed anything."""
        before = self._definitions.get(name)
        found = _union([self._use(line.statement.body) for line in self.program.reads[name]])
        self._definitions[name] = found._replace(free=frozenset())
        return before != self._definitions[name]

    def _with_sources(self, dims: Iterable[Dim]) -> frozenset[Dim]:
        """These sizes, and all those from which they follow by rules."""
        found = list(dims)
        for dim in found:
            found += {need for rule in self.program.shapes.rules.get(dim, ()) for need in rule.needs} - set(found)
        return frozenset(found)

    def _use(self, node: s.Node) -> _SizeUse:
        if isinstance(node, s.Index):
            return _SizeUse(free=frozenset([(node.name, dim_of(node))]))
        if isinstance(node, s.Size | s.Last):
            return _SizeUse(self._with_sources([dim_of(node)]))
        children = {id(child): self._use(child) for child in node.children()}
        read = [self._definitions[node.name]] if isinstance(node, s.Read) and node.name in self._definitions else []
        sizes, poles, free = _union([*children.values(), *read])
        risky = [children[id(operand)] for operand in self._restricted_operands(node)]
        if isinstance(node, s.Reduce):
            summed = self._with_sources(map(dim_of, node.indices))
            sizes |= summed
            free -= {(index.name, dim_of(index)) for index in node.indices}
            if node.op not in ("sum", "prod"):  # the other reductions of nothing are not finite
                risky.append(_SizeUse(summed, free=free))
        for operand in risky:
            # log(sum[j](x[i] * x[j])) has no pole at N = 0, since it then has no entry i either.
            poles |= operand.sizes - self._with_sources(dim for _, dim in operand.free)
        return _SizeUse(sizes, poles, free)

    def _restricted_operands(self, node: s.Node) -> Iterator[s.Node]:
        """The operands for some of whose values the node is undefined."""
        match node:
            case s.Mul(_, divisors):
                yield from divisors
            case s.Pow(base, exponent):
                if not (isinstance(exponent, s.Number) and exponent.value.denominator == 1):
                    yield base
            case s.Call(name, args):
                if name in self.program.functions or s.is_array_call(node) or not node.builtin.is_total:
                    yield from args


def _union(parts: Sequence[_SizeUse]) -> _SizeUse:
    return _SizeUse(*(frozenset().union(*field) for field in zip(*parts)))

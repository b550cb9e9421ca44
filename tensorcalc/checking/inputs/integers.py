"""The values to try for integer inputs: those in range, and the unusual ones that a condition may single out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import TensorCalcError
from ...execution import lookup_checker
from ...syntax import Program
from ...syntax import tree as s
from ...syntax.subscripts import linear
from . import kinds
from .sizes import DimSizes


class IntegerInputs:
    """The integer inputs `names` of a program at one choice of sizes, whose `longest` is given."""

    def __init__(self, program: Program, names: Sequence[str], sizes: DimSizes, longest: int) -> None:
        self.program, self.names, self.sizes, self.longest = program, names, sizes, longest
        self._checkers: dict[tuple[str, ...], Callable[[Mapping[str, Any]], object]] = {}

    def are_in_range(self, values: Mapping[str, Any], readers: Sequence[str]) -> bool:
        """Whether every subscript of the definitions `readers` is in range at these values of the inputs."""
        if not self.names:
            return True
        if (key := tuple(readers)) not in self._checkers:
            self._checkers[key] = lookup_checker(self.program, readers, self.sizes, self.names)
        try:
            self._checkers[key](values)
        except TensorCalcError:
            return False
        return True

    def kind(self, name: str, readers: Sequence[str], nodes: Iterable[s.Node]) -> kinds.Kind:
        """The values for one input that keep the subscripts of `readers` in range. `nodes` has the conditions.

        In `sum[n: y[n]!=-100](z[n,y[n]])`, those are the positions along z, and -100.
        """
        checks = self.program.ranges.lookup_checks(readers, self.sizes)
        lowest = dict.fromkeys(self.names, 0)
        highest = {
            each: min([self.longest, *(c.high for c in checks if c.name == each and c.high is not None)])
            for each in self.names
        }
        if any(check.name == name and check.high is not None for check in checks) and highest[name] < self.longest:
            return kinds.integers(0, max(highest[name], 0))  # every entry is a position along some axis

        def fits(value: int, others: Mapping[str, int]) -> bool:
            filled = {each: np.full(self._shape(each), n) for each, n in {**others, name: value}.items()}
            return self.are_in_range(filled, readers)

        usual = [n for n in range(self.longest + 1) if fits(n, lowest)] or [0]  # as for s in x[s[n]+k]
        switched_on = {each: min(1, high) for each, high in highest.items()}  # a mask of zeros would allow anything
        candidates = dict.fromkeys([-1, *_compared_with(name, nodes), -2, self.longest + 1])
        unusual = [n for n in candidates if not usual[0] <= n <= usual[-1] and fits(n, lowest) and fits(n, switched_on)]
        return kinds.integers(usual[0], usual[-1], unusual)

    def _shape(self, name: str) -> list[int]:
        return [self.sizes[dim] for dim in self.program.dims[name]]


def _compared_with(name: str, nodes: Iterable[s.Node]) -> list[int]:
    """The values of an input at which a condition changes, and their neighbours: 4, 5 and 6 for `2*y[n] > 10`."""
    edges = []
    for node in (node for node in nodes if isinstance(node, s.Compare | s.Delta)):
        sides = (node.left, node.right) if isinstance(node, s.Compare) else node.subs
        (left, left_terms), (right, right_terms) = map(linear, sides)
        terms = [*left_terms.items(), *((atom, -a) for atom, a in right_terms.items())]
        edges += [(right - left) // a for atom, a in terms if isinstance(atom, s.Read) and atom.name == name]
    return [edge + offset for offset in (0, -1, 1) for edge in edges]

"""Sizes so small that a sum has no terms, where a formula for any size would be wrong. See notation/sizes/voids.py."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ...algebra.indices import Dim
from ...planning.planner import Planner
from ...syntax.sizes import Cover, Fragility
from .sizes import Sizes

_AGAIN = "export it again with these inputs, or their shapes, as examples"


class SmallSizes:
    """A module refuses such sizes, unless they are `given`: then it leaves out what is `void`, and takes no others."""

    def __init__(self, planner: Planner, given: Mapping[Dim, int]) -> None:
        self.program = planner.program
        self.void: list[Cover] = []
        self._exactly: dict[Dim, int] = {}
        self._least: dict[Dim, int] = {}
        for cover in filter(Fragility(planner.program), planner.covers):
            if cover.is_void(given):
                self.void.append(cover)
                self._exactly |= {dim: given[dim] for dim in cover.dims if dim in given and dim.fixed is None}
            else:
                for dim, least in cover.least_sizes().items():
                    self._least[dim] = max(least, self._least.get(dim, 0))

    def tests(self, name: Callable[[Dim], str], sizes: Sizes) -> dict[str, str]:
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

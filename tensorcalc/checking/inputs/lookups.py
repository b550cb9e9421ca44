"""The values that integer inputs can take."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...errors import TensorCalcError
from . import kinds
from .sizes import Sizes, Sizing


def lookup_kinds(sizing: Sizing, names: Sequence[str], sizes: Sizes) -> dict[str, kinds.Kind]:
    """The widest range for each integer input, short of leaving an axis that it reads."""
    program, top = sizing.program, max((sizes[dim] for dim in sizing.used), default=9)
    checks = program.ranges.lookup_checks(sizing.names, sizes)
    high = {n: min([top, *(c.high for c in checks if c.name == n and c.high is not None)]) for n in names}
    low = {n: max([0, *(c.low for c in checks if c.name == n and c.low is not None)]) for n in names}

    def in_range(values: dict[str, int]) -> bool:
        arrays = {name: np.full([sizes[dim] for dim in program.dims[name]], values[name]) for name in names}
        try:
            program.ranges.check_lookups(sizing.names, sizes, arrays)
        except TensorCalcError:
            return False
        return True

    for name in (name for name in names if high[name] >= top):  # no bound is known, so each value is tried
        fitting = [value for value in range(low[name], top + 1) if in_range(low | {name: value})] or [low[name]]
        low[name], high[name] = fitting[0], fitting[-1]
    return {name: kinds.whole(low[name], max(low[name], high[name])) for name in names}

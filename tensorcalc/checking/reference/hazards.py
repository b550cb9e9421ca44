"""What makes a point a poor one to check at, and which pieces of its functions it tries."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .fields import Field, largest


@dataclass
class Hazards:
    """What an evaluation has met so far."""

    outside: float = 0  # the share of each function's arguments that lay outside its domain, added up
    strain: float = 0  # functions saturated or barely moved from 0, and the digits lost to ill-conditioned matrices
    phase: float = 1  # the largest argument of a periodic function
    overflow: bool = False  # an exponential whose square is out of range, or nearly
    kinks: int = 0
    cusps: int = 0  # arguments on the edge of a domain, as in sqrt(0), which have a value but no derivative
    pieces: set[tuple[int, int]] = field(default_factory=set)  # the id of a piecewise call, and a side of its kink

    def of_domain(self, argument: Field, result: Field, edges: tuple[float, ...] = (0,)) -> Field:
        self.outside += np.count_nonzero(np.isnan(result.array)) / max(np.size(result.array), 1)
        self.cusps += int(np.count_nonzero(np.isin(argument.array, edges)))
        return result

    def of_growth(self, exponent: Field) -> None:
        size = np.fmax.reduce(np.abs(exponent.array), axis=None, initial=0)
        self.strain += bool(size > 25 or 0 < size < 1e-5)
        self.overflow |= bool(size > 300)

    def of_waves(self, phase: Field) -> None:
        size = largest(phase.array)
        self.phase = max(self.phase, size)
        self.strain += bool(size > 1e3)

    def of_kink(self, gap: Field, expected: int = 0) -> None:
        size = np.abs(gap.array)
        self.kinks += int(np.count_nonzero(size <= 1e-4 * largest(size))) - expected

    def of_pieces(self, call: object, gap: Field) -> None:
        self.of_kink(gap)
        self.pieces |= {(id(call), side) for side in (-1, 1) if np.any(side * gap.array > 0)}

    def of_condition(self, numbers: Field) -> None:
        self.strain += float(np.ceil(np.log10(max(largest(numbers.array) / 100, 1))))

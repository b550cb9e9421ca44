"""What an evaluation notices on its way: domain errors, saturation, ill-conditioning and kinks.

The sampler uses these to prefer some points to others, and a comparison to tell rounding from a real difference.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .arrays import Array, Labelled, apply, magnitude


@dataclass
class Observations:
    """What an evaluation has met so far."""

    outside_domain: float = 0  # the share of each function's arguments that lay outside its domain, added up
    left_domain: bool = False  # whether a function gave NaN for a finite argument, as log(-1) does
    met_singular_matrix: bool = False
    on_domain_edge: int = 0  # arguments such as the 0 of sqrt(0), where there is a value but no derivative
    ill_conditioning: float = 0  # one for each function that loses its argument's digits, and each digit a matrix loses
    largest_phase: float = 1  # the largest argument of a periodic function
    largest_saturating: float = 0  # the largest argument of a function such as exp or tanh
    near_overflow: bool = False  # whether the square of some exponential is out of range, or nearly
    near_kinks: int = 0  # arguments so close to a kink that a finite difference could cross it
    on_kinks: set[int] = field(default_factory=set)  # the id of each call that has an argument exactly on its kink
    branches: set[tuple[int, int]] = field(default_factory=set)  # the id of a piecewise call, and a side of its kink

    def note_domain(self, argument: Labelled, result: Labelled, edges: tuple[float, ...] = (0,)) -> None:
        """Record a call of a function such as log, whose domain ends at the `edges`."""
        self.outside_domain += np.count_nonzero(np.isnan(result.array)) / max(np.size(result.array), 1)
        self.left_domain |= bool(np.any(apply(lambda x, y: np.isfinite(x) & np.isnan(y), argument, result).array))
        self.on_domain_edge += int(np.count_nonzero(np.isin(argument.array, edges)))

    def note_saturating(self, argument: Labelled) -> None:
        """Record a call of a function such as exp or tanh, which hides an argument that is very large or very small."""
        size = np.fmax.reduce(np.abs(argument.array), axis=None, initial=0)
        self.ill_conditioning += bool(size > 25 or 0 < size < 1e-5)
        self.largest_saturating = max(self.largest_saturating, size)
        self.near_overflow |= bool(size > 300)

    def note_periodic(self, argument: Labelled) -> None:
        size = magnitude(argument.array)
        self.largest_phase = max(self.largest_phase, size)
        self.ill_conditioning += bool(size > 1e3)

    def note_kinks(self, call: object, distance: Labelled, expected: int = 0) -> None:
        """Record the distances from a kink. Some zeros are `expected`: the winner of a `max` ties with itself."""
        size = np.abs(distance.array)
        self.near_kinks += int(np.count_nonzero(size <= 1e-4 * magnitude(size))) - expected
        if np.count_nonzero(size == 0) > expected:
            self.on_kinks.add(id(call))

    def note_piecewise(self, call: object, distance: Labelled) -> None:
        """Record a call of a function such as relu, given the signed distance of its argument from the kink."""
        self.note_kinks(call, distance)
        self.branches |= {(id(call), side) for side in (-1, 1) if np.any(side * distance.array > 0)}

    def note_refused_matrices(self, matrices: Array) -> None:
        """Record matrices at which a function has no value: singular ones, or those outside the domain of chol."""
        is_singular = np.linalg.matrix_rank(matrices, rtol=1e-9) < matrices.shape[-1]
        self.met_singular_matrix |= bool(is_singular.any())
        self.left_domain |= not is_singular.all()

    def note_condition_numbers(self, numbers: Array) -> None:
        """Record the digits that a function of a matrix loses, beyond two."""
        self.ill_conditioning += float(np.ceil(np.log10(max(magnitude(numbers) / 100, 1))))

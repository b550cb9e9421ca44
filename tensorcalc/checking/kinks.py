"""A derivative at a point that lies exactly on a kink of `abs`, `relu` or the like.

Differences that stay on one piece measure the documented slope, which is right at a true kink. But the kinks of
`relu(z) + log1p(exp(-abs(z)))` cancel, and there only the true derivative is right. To tell the two apart, differences
that follow the function across its kinks are taken before the point, round it, and after it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .reference.arrays import Array, magnitude

_SIDES = (-1, 0, 1)
_POWERS = (-9, -15)


class SlopesAtKink(NamedTuple):
    """For each entry, the derivative from each side along the first axis, and their error: infinite if it is large."""

    sides: Array
    error: Array

    @property
    def is_smooth(self) -> Array:
        return np.asarray(np.isfinite(self.error) & (np.ptp(self.sides, axis=0) <= self.error))

    def enclose(self, formula: Array) -> Array:
        """Where the formula lies between the slopes of the sides."""
        low, high = self.sides.min(axis=0) - self.error, self.sides.max(axis=0) + self.error
        return np.asarray(np.isfinite(self.error) & (low <= formula) & (formula <= high))


def slopes_at_kink(ladder: Callable[[int, int, bool], Array], extrapolations: Array) -> SlopesAtKink:
    """The slopes from `ladder(power, side, noisy)`, whose last axis the `extrapolations` take to a step of 0."""
    found = []
    for power in _POWERS:
        plain, noisy = (np.array([ladder(power, side, noisy) for side in _SIDES]) for noisy in (False, True))
        sides, *cruder = np.moveaxis(plain @ extrapolations, -1, 0)
        truncation = np.maximum(*(np.abs(sides - other) for other in cruder))
        error = 10 * (truncation + np.abs(noisy - plain) @ np.abs(extrapolations[:, 0])).max(axis=0)
        scale = magnitude(sides[::2])  # across a jump, the middle one has no limit
        found.append(SlopesAtKink(sides, np.where(error <= 1e-3 * scale, error + 1e-7 * scale, np.inf)))
    longer, shorter = found
    is_better = shorter.error < longer.error
    return SlopesAtKink(np.where(is_better, shorter.sides, longer.sides), np.minimum(shorter.error, longer.error))

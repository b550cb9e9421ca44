"""Comparing two things at one sample, with allowance for rounding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..errors import TensorCalcError
from .inputs.space import Sample, Space
from .reference import Evaluation, Point
from .reference.fields import Array, TooLarge, constant, largest


class Agreement(NamedTuple):
    note: str | None = None


class Unusable(NamedTuple):
    reason: str


class Mismatch(NamedTuple):
    sample: Sample
    entry: tuple[int, ...] | None
    left: Any
    right: Any


Outcome: TypeAlias = Agreement | Unusable | Mismatch
Judge: TypeAlias = Callable[[Sample], Outcome]

UNDEFINED = Unusable("the values are undefined or infinite there")
_SWAMPED = Unusable("rounding swamps the values there")
_UNDERFLOW = Unusable("the values underflow to zero there")
TOO_LARGE = Unusable(TooLarge.reason)
_JITTERS = 10


def rounding(space: Space, point: Point, exact: Any, compute: Callable[[Point, np.random.Generator], Any]) -> Array:
    """A bound on the rounding error of a computation, from how it changes with the last digits of its inputs."""
    rng, spread = space.rng("jitter"), np.zeros(np.shape(exact))
    for _ in range(_JITTERS):
        spread = np.fmax(spread, np.abs(compute(space.jittered(point, rng), rng) - exact))
    return 30 * spread


def compare(
    space: Space,
    sample: Sample,
    names: Sequence[str],
    sides: Array,
    recompute: Callable[[Point, np.random.Generator], Any],
    allowed: Array,
    careful: bool,
    coarseness: float = 1,
) -> Outcome:
    """Two `sides`, which stand for the tensors `names`, wherever the first is defined.

    They may differ by what is `allowed`, or by rounding, which in the second is `coarseness` times that of float64.
    Once a mismatch is known, there is no need to be `careful` about false alarms.
    """
    left, right = sides
    vanished = sample.hazards.overflow & (np.abs(sides) < 1e-130).all(axis=0)
    if vanished.size and vanished.all():
        return _UNDERFLOW
    gap = np.abs(left - right)
    wrong = np.isfinite(left) & ~vanished & ~(gap <= allowed)
    if wrong.any():
        slack = rounding(space, sample.point, sides, recompute)
        wrong &= ~(gap <= coarseness * slack[0] + slack[1])
    if wrong.any() and careful and space.derivatives:
        large = wrong & (gap > 1e-6 * largest(left))
        wrong &= ~_lost_in_rounding(space, names, sample, gap / coarseness)
        if large.any() and not wrong.any():
            return _SWAMPED
    return worst(sample, wrong, left, right) if wrong.any() else Agreement()


def _lost_in_rounding(space: Space, names: Sequence[str], sample: Sample, gap: Array) -> Array:
    """Where a gap is below the rounding of what was differentiated, as 1 - tanh(x)**2 is at x = 20.

    No jitter moves such a value, but the noise in a finite difference shows how small it is.
    """
    rng, floors = space.rng("noise"), []
    try:
        for least in (0.0, 1.0):
            runs = [Evaluation(space.program, sample.point, {}, constant(1 / 16), least, rng) for _ in range(4)]
            floors.append(sum(np.ptp([run.array(name) for run in runs], axis=0) for name in names))
    except TooLarge:
        return np.zeros(gap.shape, bool)
    return np.asarray(gap <= np.fmin(floors[0], floors[1]) / 4)


def worst(sample: Sample, wrong: Array, left: Array, right: Array) -> Mismatch:
    """The first wrong entry among those that are wrong by much."""
    gap = np.where(wrong, np.nan_to_num(np.abs(left - right), nan=np.inf), -1)
    entry = tuple(int(n) for n in np.unravel_index(np.argmax(gap >= gap.max() / 100), gap.shape))
    return Mismatch(sample, entry, float(left[entry]), float(right[entry]))


def judged(judge: Judge, sample: Sample) -> Outcome:
    if sample.problem:
        return Unusable(sample.problem)
    try:
        return judge(sample)
    except TooLarge:
        return TOO_LARGE
    except TensorCalcError as error:
        return Unusable(error.cause)

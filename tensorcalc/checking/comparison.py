"""Comparing two things at one sample, and at enough samples for a verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..errors import TensorCalcError
from .fields import Array, TooLarge, constant
from .literal import Evaluation, Point
from .report import Counterexample, Result
from .space import Sample, Space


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
SWAMPED = Unusable("rounding swamps the values there")
TOO_LARGE = Unusable(TooLarge.reason)
_JITTERS = 10


def rounding(space: Space, point: Point, exact: Any, compute: Callable[[Point, np.random.Generator], Any]) -> Array:
    """A bound on the rounding error of a computation, from how it changes with the last digits of its inputs."""
    rng, spread = space.rng(3), np.zeros(np.shape(exact))
    for _ in range(_JITTERS):
        spread = np.fmax(spread, np.abs(compute(space.jittered(point, rng), rng) - exact))
    return 30 * spread


def lost_in_rounding(space: Space, names: Sequence[str], sample: Sample, gap: Array) -> Array:
    """Where a gap is below the rounding of what was differentiated, as 1 - tanh(x)**2 is at x = 20.

    No jitter moves such a value, but the noise in a finite difference shows how small it is.
    """
    rng, floors = space.rng(9), []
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


class Sweep(NamedTuple):
    """What a judge made of samples, up to the first mismatch or until enough agreed."""

    agreed: int
    enough: bool
    mismatch: Mismatch | None
    notes: list[str]
    obstacle: str
    advice: str = ""

    @classmethod
    def of(cls, space: Space, judge: Judge, samples: Iterable[Sample], wanted: int) -> Sweep:
        agreed, notes, obstacles = 0, Counter[str | None](), Counter[str]()
        if space.narrowing.constant.issuperset([*space.inputs, *space.functions]) and not space.loose_sizes:
            wanted = 1
        for sample in samples:
            match outcome := judged(judge, sample):
                case Mismatch():
                    return cls(agreed, False, outcome, [], "")
                case Unusable(reason):
                    if outcome == TOO_LARGE:
                        return cls(agreed, False, None, [], reason)
                    obstacles[reason] += 1
                case Agreement(note):
                    agreed += 1
                    notes[note] += 1
            if agreed == wanted:
                break
        obstacle = max(obstacles, key=obstacles.__getitem__, default=space.sizing.problem)
        usual = [note for note, count in notes.items() if note and 2 * count > agreed]
        return cls(agreed, 3 * agreed >= wanted, None, usual, obstacle, "" if obstacles else space.sizing.advice)

    def result(self, label: str, what: str) -> Result:
        """The verdict, where nothing mismatched."""
        inputs = f"{self.agreed} input{'s' * (self.agreed != 1)}"
        if self.enough:
            return Result(label, "holds", f"{what} on {inputs}", self.agreed, notes=self.notes)
        reason = f"{f'only {inputs}' if self.agreed else 'no input'} could be used, because {self.obstacle}"
        advice = "narrow the inputs to where it is defined, or give arrays: spec.check(x=...), or --inputs data.npz"
        return Result(label, "undecided", reason, self.agreed, notes=[self.advice or advice])


def counterexample(space: Space, mismatch: Mismatch, name: str, sides: tuple[str, str]) -> Counterexample:
    program, point = space.program, mismatch.sample.point
    indices = tuple(program.index_names[name])
    sizes = {index: point.sizes[dim] for index, dim in zip(indices, program.dims[name])}
    sizes |= {size: point.sizes[dim] for size, dim in program.sizes.items() if dim in space.sizing.used}
    return Counterexample(space.arguments(point), sizes, mismatch.entry, mismatch.left, mismatch.right, indices, sides)

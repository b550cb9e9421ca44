"""Comparing two things at one sample, and at enough samples for a verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..errors import TensorCalcError
from .inputs.sizes import LONGEST_BOUND
from .inputs.space import Sample, Space
from .reference import Evaluation, Point
from .reference.fields import Array, TooLarge, constant, largest
from .report import Result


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

EXAMPLES = 40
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


class Sweep(NamedTuple):
    """What a judge made of samples, up to the first mismatch or until enough agreed."""

    agreed: int
    mismatch: Mismatch | None = None
    enough: bool = False
    notes: Sequence[str] = ()
    obstacle: str = ""
    advice: str = ""

    @classmethod
    def of(cls, space: Space, judge: Judge, samples: Iterable[Sample], wanted: int, corners: bool = True) -> Sweep:
        agreed, refused, notes, obstacles = list[Sample](), list[Sample](), Counter[str | None](), Counter[str]()
        if space.narrowing.constant.issuperset([*space.inputs, *space.functions]) and not space.loose_sizes:
            wanted = 1
        for sample in samples:
            match outcome := judged(judge, sample):
                case Mismatch():
                    return cls(len(agreed), outcome)
                case Unusable(reason):
                    refused.append(sample)
                    obstacles[reason] += 1
                case Agreement(note):
                    agreed.append(sample)
                    notes[note] += 1
            if (len(agreed) >= wanted and not _only_at_size_1(agreed, refused)) or (
                outcome == TOO_LARGE and not agreed
            ):
                break
        for sample in space.corners(agreed) if corners else ():
            if isinstance(outcome := judged(judge, sample), Mismatch):
                return cls(len(agreed), outcome)
        remarks = [note for note, count in notes.items() if note and 2 * count > len(agreed)]
        if TOO_LARGE.reason in obstacles or max(space.sizing.bounds.values(), default=0) > LONGEST_BOUND:
            longest = max((sample.point.sizes[dim] for sample in agreed for dim in space.sizing.used), default=0)
            remarks.append(f"no size above {longest} was tried; to go further, give arrays or a shape line")
        enough = 3 * len(agreed) >= wanted and not _only_at_size_1(agreed, refused)
        obstacle = max(obstacles, key=obstacles.__getitem__, default=space.sizing.problem)
        return cls(len(agreed), None, enough, remarks, obstacle, "" if obstacles else space.sizing.advice)

    def result(self, label: str, what: str) -> Result:
        """The verdict, where nothing mismatched."""
        inputs = f"{self.agreed} input{'s' * (self.agreed != 1)}"
        if self.enough:
            return Result(label, "holds", f"{what} on {inputs}", self.agreed, notes=list(self.notes))
        reason = f"{f'only {inputs}' if self.agreed else 'no input'} could be used, because {self.obstacle}"
        advice = "narrow the inputs to where it is defined, or give arrays: spec.check(x=...), or --inputs data.npz"
        return Result(label, "undecided", reason, self.agreed, notes=[self.advice or advice])


def _only_at_size_1(agreed: Sequence[Sample], refused: Sequence[Sample]) -> bool:
    """Whether some axis was of no use beyond size 1, where most mistakes hide."""

    def longer(samples: Sequence[Sample]) -> set[Any]:
        return {dim for sample in samples for dim, size in sample.point.sizes.items() if size > 1}

    return bool(refused and longer(refused) - longer(agreed))

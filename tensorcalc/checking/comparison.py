"""Comparing two things at one sample, with allowance for rounding, and at as many samples as a verdict needs."""

from __future__ import annotations

import itertools
import numbers
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from ..errors import TensorCalcError
from .inputs.sampler import Sample, Sampler
from .inputs.sizes import HIGHEST_THRESHOLD
from .reference import Evaluation, Point
from .reference.arrays import Array, TooLarge, constant, magnitude
from .report import Result

DEFAULT_EXAMPLES = 40
_JITTERS = 10


class Agreement(NamedTuple):
    note: str | None = None


class Unusable(NamedTuple):
    """The sample shows nothing either way."""

    reason: str


class Mismatch(NamedTuple):
    """The two values at the `entry` where they differ. Without an entry, they may be words, such as "of shape (2,)"."""

    sample: Sample
    entry: tuple[int, ...] | None
    left: Any
    right: Any


Outcome: TypeAlias = Agreement | Unusable | Mismatch
Recompute: TypeAlias = Callable[[Point, np.random.Generator], Any]
"""Repeats a computation at a nearby point. It is given a generator for the noise of an `Evaluation`."""

UNDEFINED = Unusable("the values are undefined or infinite there")
_LOST_IN_ROUNDING = Unusable("rounding swamps the values there")
_UNDERFLOW = Unusable("the values underflow to zero there")
_TOO_LARGE = Unusable(TooLarge.reason)


class Tally(NamedTuple):
    """What a comparison found at its samples, up to the first mismatch or until enough agreed."""

    agreed: int
    mismatch: Mismatch | None = None
    enough: bool = False
    notes: Sequence[str] = ()
    obstacle: str = ""  # the commonest reason why a sample was of no use
    advice: str = ""

    def result(self, label: str, agreement: str) -> Result:
        """The verdict where nothing mismatched. `agreement` words a success, as in "the two sides agree"."""
        inputs = f"{self.agreed} input{'s' * (self.agreed != 1)}"
        if self.enough:
            return Result(label, "holds", f"{agreement} on {inputs}", self.agreed, notes=list(self.notes))
        reason = f"{f'only {inputs}' if self.agreed else 'no input'} could be used, because {self.obstacle}"
        advice = "narrow the inputs to where it is defined, or give arrays: spec.check(x=...), or --inputs data.npz"
        return Result(label, "undecided", reason, self.agreed, notes=[self.advice or advice])


@dataclass
class Comparison(ABC):
    """Two things that should be equal at every sample.

    A `careful` comparison takes more time to rule out a false alarm, which is needless once a mismatch is known.
    """

    sampler: Sampler
    careful: bool = field(default=True, kw_only=True)
    takes_limits: ClassVar[bool] = True
    """Whether inputs of -inf, where the spec as written has no value, may be approached instead."""

    @abstractmethod
    def _compare(self, sample: Sample) -> Outcome:
        """The outcome at a sample where the spec could be evaluated."""

    def at(self, sample: Sample) -> Outcome:
        outcome = self._exactly_at(sample)
        if isinstance(outcome, Unusable) and self.takes_limits:
            nearby = map(self._exactly_at, self.sampler.approaching(sample))
            return next((each for each in nearby if isinstance(each, Agreement)), outcome)
        return outcome

    def _exactly_at(self, sample: Sample) -> Outcome:
        if sample.problem:
            return Unusable(sample.problem)
        if sample.far_domain is not None and sample.observations.near_overflow:
            return UNDEFINED
        try:
            return self._compare(sample)
        except TooLarge:
            return _TOO_LARGE
        except TensorCalcError as error:
            return Unusable(error.cause)

    def first_mismatch(self, samples: Iterable[Sample]) -> Mismatch | None:
        return next((outcome for outcome in map(self.at, samples) if isinstance(outcome, Mismatch)), None)

    def tally(self, samples: Iterable[Sample], wanted: int, explore: bool = True) -> Tally:
        """Compare until `wanted` samples agree. Then, to `explore`, try the kinks, signs and scales they missed."""
        sampler, sizes = self.sampler, self.sampler.sizes
        if sampler.constraints.fixed.issuperset([*sampler.inputs, *sampler.functions]) and not sampler.size_keywords:
            wanted = 1  # every sample is the same
        agreed, unusable = list[Sample](), list[Sample]()
        notes, obstacles = Counter[str | None](), Counter[str]()
        for sample in samples:
            match outcome := self.at(sample):
                case Mismatch():
                    return Tally(len(agreed), outcome)
                case Unusable(reason):
                    unusable.append(sample)
                    obstacles[reason] += 1
                case Agreement(note):
                    agreed.append(sample)
                    notes[note] += 1
            is_hopeless = outcome == _TOO_LARGE and not agreed
            if is_hopeless or (len(agreed) >= wanted and not _agreed_only_at_size_1(agreed, unusable)):
                break
        further = itertools.chain(sampler.samples_on_new_branches(agreed), sampler.far_samples(agreed))
        if explore and (mismatch := self.first_mismatch(further)):
            return Tally(len(agreed), mismatch)
        remarks = [note for note, count in notes.items() if note and 2 * count > len(agreed)]
        longest = max((sample.point.sizes[dim] for sample in agreed for dim in sizes.used), default=0)
        missed_a_threshold = any(n > max(longest, HIGHEST_THRESHOLD) for n in sizes.thresholds.values())
        if _TOO_LARGE.reason in obstacles or missed_a_threshold:
            remarks.append(f"no size above {longest} was tried; to go further, give arrays or a shape line")
        enough = 3 * len(agreed) >= wanted and not _agreed_only_at_size_1(agreed, unusable)
        obstacle = max(obstacles, key=obstacles.__getitem__, default=sizes.problem)
        return Tally(len(agreed), None, enough, remarks, obstacle, "" if obstacles else sizes.advice)

    def rounding_error(self, sample: Sample, value: Any, recompute: Recompute) -> Array:
        """A bound on the rounding error of a computed value, from how it changes with the last digits of its inputs."""
        rng, spread = self.sampler.rng("jitter"), np.zeros(np.shape(value))
        least_jump = self._least_jump(sample, value)
        for _ in range(_JITTERS):
            change = np.abs(recompute(self.sampler.jittered(sample.point, rng), rng) - value)
            spread = np.fmax(spread, np.where(change > least_jump, 0, change))
        return 30 * spread

    def _least_jump(self, sample: Sample, value: Any) -> float:
        """The change beyond which a value has left a kink on which the user put it. Such a change is no rounding."""
        is_put_on_kink = sample.observations.on_kinks and self.sampler.constraints.fixed
        return 1e-6 * max(magnitude(value), 1) if is_put_on_kink else np.inf

    def _far_allowance(self, sample: Sample, expected: Array) -> float:
        """How much more two values may differ at a far sample, where a right formula can lose most of its digits.

        At x = 36, `log(1 - sigmoid(x))` has two digits left, and `1 - tanh(x)**2` has none.
        """
        if sample.far_domain is None:
            return 0
        if sample.observations.largest_saturating < 4:
            return 1e-3 * magnitude(expected)
        inputs = [sample.point.values[name] for name in self.sampler.inputs]
        return 0.1 * max(1, *map(magnitude, [expected, *inputs]))

    def _compare_arrays(
        self,
        sample: Sample,
        names: Sequence[str],
        sides: Array,
        recompute: Recompute,
        allowed: Array,
        coarseness: float = 1,
    ) -> Outcome:
        """Compare two `sides`, which stand for the tensors `names`, wherever the first is defined.

        They may differ by what is `allowed`, or by rounding, which in the second is `coarseness` times that of float64.
        """
        left, right = sides
        underflowed = sample.observations.near_overflow & (np.abs(sides) < 1e-130).all(axis=0)
        if underflowed.size and underflowed.all():
            return _UNDERFLOW
        gap = np.abs(left - right)
        wrong = np.isfinite(left) & ~underflowed & ~(gap <= allowed + self._far_allowance(sample, left))  # NaN is wrong
        if wrong.any():
            left_error, right_error = self.rounding_error(sample, sides, recompute)
            wrong &= ~(gap <= coarseness * left_error + right_error)
        if wrong.any() and self.careful and self.sampler.derivatives:
            was_far_off = (wrong & (gap > 1e-6 * magnitude(left))).any()
            is_jump = gap > self._least_jump(sample, left)
            wrong &= is_jump | ~self._is_too_small_to_measure(names, sample, gap / coarseness)
            if was_far_off and not wrong.any():
                return _LOST_IN_ROUNDING
        return worst_entry(sample, wrong, left, right) if wrong.any() else Agreement()

    def _is_too_small_to_measure(self, names: Sequence[str], sample: Sample, gap: Array) -> Array:
        """Where a gap in a derivative is below the rounding of the function that was differentiated.

        At x = 20, `1 - tanh(x)**2` is exactly 0 and `1 / cosh(x)**2` is 2e-17, and no jitter of x changes that. But the
        noise in a finite difference of tanh shows that neither value means anything.
        """
        rng, step = self.sampler.rng("noise"), constant(1 / 16)

        def noise(least_magnitude: float) -> Any:
            runs = [Evaluation(self.sampler.program, sample.point, {}, step, least_magnitude, rng) for _ in range(4)]
            return sum(np.ptp([run.array(name) for run in runs], axis=0) for name in names)

        try:
            return np.asarray(gap <= np.fmin(noise(0.0), noise(1.0)) / 4)
        except TooLarge:
            return np.zeros(gap.shape, bool)


def worst_entry(sample: Sample, wrong: Array, left: Array, right: Array) -> Mismatch:
    """The mismatch at the first wrong entry whose error is at least a hundredth of the greatest."""
    gap = np.where(wrong, np.nan_to_num(np.abs(left - right), nan=np.inf), -1)
    entry = tuple(int(n) for n in np.unravel_index(np.argmax(gap >= gap.max() / 100), gap.shape))
    return Mismatch(sample, entry, float(left[entry]), float(right[entry]))


def is_close(expected: Array, found: Array, rtol: float = 1e-7) -> bool:
    """A quick comparison with a fixed tolerance, wherever the first is defined. It is enough for a diagnosis."""
    if expected.shape != found.shape:
        return False
    defined = np.isfinite(expected)
    expected, found = expected[defined], found[defined]
    scale = np.abs(expected) + (magnitude(expected) or 1e-3) / 100
    return bool(np.all(np.abs(expected - found) <= rtol * scale))


def ran_out_of_memory(result: Result) -> bool:
    """Whether a result is undecided because the reference would need too large an array."""
    return result.reason.endswith(TooLarge.reason)


def checked_options(seed: Any, examples: Any) -> tuple[int, int | None]:
    """The user's seed, which is 0 by default, and number of examples; or the refusal of either."""
    for name, value, least in (("seed", seed, 0), ("examples", examples, 1)):
        if value is not None and (not isinstance(value, numbers.Integral) or int(value) < least):
            raise TensorCalcError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(seed or 0), None if examples is None else int(examples)


def _agreed_only_at_size_1(agreed: Sequence[Sample], unusable: Sequence[Sample]) -> bool:
    """Whether some axis was of no use beyond size 1, where most mistakes make no difference."""

    def longer_than_1(samples: Sequence[Sample]) -> set[Any]:
        return {dim for sample in samples for dim, size in sample.point.sizes.items() if size > 1}

    return bool(unusable and longer_than_1(unusable) - longer_than_1(agreed))

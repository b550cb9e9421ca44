"""The check of a derivative: its formula against central differences of the spec as written.

A *ladder* is five central differences, each with a step 1.5 times shorter than the last. Richardson extrapolation takes
them to a step of 0, and gives an estimate of its own error. No one step suits every function, so ladders are tried
with ever shorter steps, and then with longer ones, until every entry is confirmed or no step could do better.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..syntax import Program
from ..syntax import tree as s
from .comparison import UNDEFINED, Agreement, Comparison, Mismatch, Outcome, Unusable, ran_out_of_memory, worst_entry
from .diagnosis.examples import as_counterexample, shrunk
from .inputs.sampler import Sample, Sampler, defining_statements
from .inputs.sizes import with_free_sizes
from .kinks import slopes_at_kink
from .reference import Evaluation, Point
from .reference.arrays import Array, Labelled, TooLarge, contract, magnitude
from .reference.differences import index_uses, weighted_sum
from .reference.tensors import Environment
from .report import Result

_DEFAULT_EXAMPLES = 12
_DIRECTIONS = 2

_STEP_AXIS = object()
_LADDER = 1.5 ** -np.arange(5.0)
_SHORTER_STEPS = (-5, -8, -11, -15, -20, -25, -30, -36)
"""The longest step of each ladder, as a power of 2 times the variable's magnitude."""
_LONGER_STEPS = (-8, -5, -2, 2, 8, 16, 24)
"""The same, but taking that magnitude as at least 1: for changes that rounding would hide, as in `1e8 + exp(x)`."""

_NAN_AT_ROOT = Agreement("some entries are nan, where a root of zero has no derivative; a condition can exclude them")
_FEW_DIGITS = Agreement("finite differences could confirm fewer than five digits")
_INEXACT = Unusable("finite differences are too inexact there to measure the derivative")


def grouped_by_function(program: Program, names: Iterable[str]) -> Iterable[list[str]]:
    """The derivatives grouped by what they differentiate: each group has one domain, and is compiled once."""
    groups: dict[frozenset[str], list[str]] = {}
    for name in names:
        nodes = [node for statement in defining_statements(program, [name]) for node in statement.walk()]
        bodies = [node.body for node in nodes if isinstance(node, s.Diff)]
        differentiated = frozenset(node.name for body in bodies for node in body.walk() if isinstance(node, s.Read))
        groups.setdefault(differentiated, []).append(name)
    return groups.values()


def check_derivatives(sampler: Sampler, names: list[str], examples: int | None) -> Iterator[Result]:
    """The verdict on each at the same samples, or at smaller sizes if those take too much memory."""
    count = examples or _DEFAULT_EXAMPLES
    for name, samples in zip(names, itertools.tee(sampler.samples(count), len(names))):
        result = _verdict(sampler, name, samples, count)
        for cap in (3, 2):
            if ran_out_of_memory(result):
                program, constraints = with_free_sizes(sampler.program, above=12), sampler.constraints.at_any_size()
                small = Sampler(program, [name], constraints, sampler.seed)
                note = f"it was checked at sizes of about {cap}: finite differences need too much memory at larger ones"
                result = _verdict(small, name, small.samples(count, cap), count).with_notes(note)
        yield result


def _verdict(sampler: Sampler, name: str, samples: Iterator[Sample], examples: int) -> Result:
    comparison = DerivativeComparison(sampler, name)
    tally = comparison.tally(samples, examples, explore=False)  # differences are unreliable at extreme values
    if tally.mismatch is None:
        return tally.result(name, "agrees with finite differences")
    sides = ("the formula", "the finite difference")
    example = as_counterexample(sampler, shrunk(comparison, tally.mismatch), name, sides)
    note = "this is a fault in tensorcalc, not in the spec: please report it"
    given = [function for function in sampler.functions if function in sampler.constraints.fixed]
    if as_callables := [function for function in given if isinstance(example.inputs[function], list | tuple)]:
        note = f"check that each callable given for {' and '.join(as_callables)} is the derivative of the one before it"
    return Result(name, "refuted", "differs from finite differences", tally.agreed + 1, example, notes=[note])


class DerivativeComparison(Comparison):
    """Compares one derivative with finite differences.

    Both are first contracted with random directions along the axes of each variable, so the cost does not grow with the
    variable's size. Entries are compared one by one only if that finds a fault.
    """

    def __init__(self, sampler: Sampler, name: str) -> None:
        super().__init__(sampler)
        self.name, self.statement = name, sampler.program.definitions[name]
        self.indices = index_uses(self.statement.target)
        self.rng = sampler.rng("directions")
        self._variable_indices: list[list[str]] = []  # [[i, j]] for dW[i,j] = diff(L, W[i,j])
        if name not in sampler.program.starts:
            for variable in (v for node in self.statement.walk() if isinstance(node, s.Diff) for v in node.variables):
                own = [sub.name for sub in variable.subs if isinstance(sub, s.Index)]
                unclaimed = set(self.indices).difference(*self._variable_indices)
                if own and set(own) <= unclaimed:
                    self._variable_indices.append(list(dict.fromkeys(own)))

    def _compare(self, sample: Sample) -> Outcome:
        derived = sample.derived[self.name]
        is_finite = np.isfinite(derived).all()
        if sample.observations.near_overflow and not is_finite:
            return UNDEFINED
        sizes = dict(zip(self.indices, derived.shape))
        directions = [
            Labelled(self.rng.standard_normal([_DIRECTIONS, *(sizes[index] for index in indices)]), (f"{n}", *indices))
            for n, indices in enumerate(self._variable_indices)
            if math.prod(sizes[index] for index in indices) > _DIRECTIONS
        ]
        outcome = self._along(directions, sample) if is_finite else _StepSearch(self, sample, []).outcome()
        is_in_doubt = self.sampler.constraints.kinds or not isinstance(outcome, Agreement)
        if (sample.observations.on_kinks or sample.observations.on_domain_edge) and is_in_doubt:
            try:
                return _StepSearch(self, sample, []).outcome_on_kink()
            except TooLarge:
                return _StepSearch(self, sample, directions).outcome_on_kink()
        return outcome

    def _along(self, directions: list[Labelled], sample: Sample) -> Outcome:
        outcome = _StepSearch(self, sample, directions).outcome()
        if not directions or isinstance(outcome, Agreement) or outcome == _INEXACT:
            return outcome
        try:
            return _StepSearch(self, sample, []).outcome()
        except TooLarge:
            return outcome._replace(entry=None) if isinstance(outcome, Mismatch) else outcome


def _extrapolations(power: int) -> Array:
    """The weights that take a ladder to a step of 0, given an error in the powers of `step ** power`.

    The first column uses all five differences. The others use the first four and the last four, which show the error.
    """
    x = _LADDER**power

    def weights(used: range) -> list[float]:
        return [math.prod(x[m] / (x[m] - x[n]) for m in used if m != n) * (n in used) for n in range(len(x))]

    return np.array([weights(used) for used in (range(5), range(4), range(1, 5))]).T


_EXTRAPOLATIONS, _ONE_SIDED_EXTRAPOLATIONS = _extrapolations(2), _extrapolations(1)


class _Extrapolated(NamedTuple):
    """The value that one ladder gives. Its tolerance is infinite where it has not converged."""

    value: Array
    tolerance: Array


class _StepSearch:
    """The search, at one sample, for steps that confirm or refute each entry of the formula along the directions."""

    def __init__(self, comparison: DerivativeComparison, sample: Sample, directions: list[Labelled]) -> None:
        self.comparison, self.sample, self.directions = comparison, sample, directions
        sizes = Labelled(sample.derived[comparison.name], tuple(comparison.indices)).sizes
        self.contracted = {index: sizes[index] for direction in directions for index in direction.labels[1:]}
        self.axes = {index: size for index, size in sizes.items() if index not in self.contracted}
        self.axes |= {direction.labels[0]: _DIRECTIONS for direction in directions}
        self.formula = self._along_directions(sample.derived)
        self.scale = magnitude(self.formula)
        self.negligible = 1e-9 * np.abs(self.formula) + 1e-12 * self.scale

        # What is known of each entry so far.
        self.excused = ~np.isfinite(self.formula) & bool(sample.observations.on_domain_edge)  # as at sqrt(0)
        self.agreed_within = np.where(self.excused, 0, np.inf)  # the least tolerance that the formula has met
        self.at_rounding_limit = self.excused.copy()  # whether it has agreed as closely as rounding allows
        self.has_difference = np.zeros_like(self.excused)  # whether any finite difference was defined

    @property
    def confirmed(self) -> Array:
        """The entries that agree to seven digits."""
        return np.asarray(self.agreed_within <= 1e-7 * self.scale)

    def outcome(self) -> Outcome:
        shorter = self._try_ladders(_SHORTER_STEPS, least_magnitude=0)
        longer = [] if self.confirmed.all() else self._try_ladders(_LONGER_STEPS, least_magnitude=1)
        if not self.confirmed.all():
            return self._outcome_from_best(_most_exact([_most_exact(shorter[::-1]), *longer]))
        if not self.excused.any():
            return Agreement()
        return UNDEFINED if self.excused.all() else _NAN_AT_ROOT

    def outcome_on_kink(self) -> Outcome:
        """Where the function is smooth after all, only its true derivative is right. Elsewhere the documented slope is.

        Of several kinks, some may cancel and others not. Then any slope between those of the two sides will do.
        A norm at 0 has no pieces, and its documented slope is that of the difference round the point.
        """

        def ladder(power: int, side: int, noisy: bool) -> Array:
            return self._ladder(power, 0, self.comparison.rng if noisy else None, side=side)

        slopes = slopes_at_kink(ladder, _ONE_SIDED_EXTRAPOLATIONS)
        seen = self.sample.observations
        if seen.on_kinks:
            is_settled, is_right = slopes.is_smooth, slopes.enclose(self.formula)
        else:
            is_settled, is_right = np.isfinite(slopes.error), np.abs(self.formula - slopes.sides[1]) <= slopes.error
        if (wrong := is_settled & ~is_right & ~self.excused).any():
            mismatch = worst_entry(self.sample, wrong, self.formula, slopes.sides[1])
            return mismatch._replace(entry=None) if self.directions else mismatch
        has_several = bool(seen.on_kinks) and len(seen.on_kinks) + bool(seen.on_domain_edge) > 1
        self.agreed_within = np.where(is_right & (is_settled | has_several), 0, self.agreed_within)
        outcome = self.outcome()
        return outcome._replace(entry=None) if self.directions and isinstance(outcome, Mismatch) else outcome

    def _outcome_from_best(self, best: _Extrapolated) -> Outcome:
        """Some entries were not confirmed: tell whether they are wrong, or only hard to measure."""
        comparison, sample = self.comparison, self.sample
        gap = np.abs(best.value - self.formula)
        formula_error = comparison.rounding_error(
            sample, self.formula, lambda point, _: self._along_directions(comparison.sampler.derive(point))
        )
        allowed = 10 * (best.tolerance + self.negligible) + 1e4 * formula_error
        wrong = ~self.confirmed & np.isfinite(best.tolerance) & ~(gap <= allowed)
        if wrong.any():  # unless it is rounding that chose the side of a kink
            ladder = self._ladder(_SHORTER_STEPS[0], 0)
            jump = comparison.rounding_error(sample, ladder, lambda at, _: self._ladder(_SHORTER_STEPS[0], 0, point=at))
            wrong &= ~(gap <= jump[..., 0])
        if wrong.any():
            return worst_entry(self.sample, wrong, self.formula, best.value)
        doubtful = ~self.confirmed & self.has_difference & np.isfinite(self.formula)
        measured = doubtful | (self.confirmed & ~self.excused)
        if not measured.any():
            return UNDEFINED
        doubt = np.max(np.fmin(self.agreed_within, gap + best.tolerance), initial=0, where=doubtful)
        both_are_zero = self.at_rounding_limit[doubtful].all() and self.scale <= np.max(formula_error)
        if doubt <= 1e-5 * self.scale or both_are_zero:
            return Agreement()
        return _FEW_DIGITS if doubt <= 1e-2 * self.scale else _INEXACT

    def _try_ladders(self, powers: Sequence[int], least_magnitude: float) -> list[_Extrapolated]:
        """Try one ladder after another, until every entry is confirmed or further ones could only be worse."""
        found = []
        for power in powers:
            ladder = self._ladder(power, least_magnitude)
            value, *cruder = np.moveaxis(ladder @ _EXTRAPOLATIONS, -1, 0)
            gap = np.abs(value - self.formula)
            self.agreed_within = np.where(gap <= self.negligible, 0, self.agreed_within)
            self.has_difference |= np.isfinite(value)
            if self.confirmed.all():
                break
            truncation = np.maximum(*(np.abs(value - other) for other in cruder))
            noisy = self._ladder(power, least_magnitude, self.comparison.rng)
            noise = np.nan_to_num(np.abs(noisy - ladder)) @ np.abs(_EXTRAPOLATIONS[:, 0])
            tolerance = 4 * (truncation + noise)
            agrees = gap <= tolerance
            self.agreed_within = np.where(agrees, np.fmin(self.agreed_within, tolerance), self.agreed_within)
            self.at_rounding_limit |= agrees & (truncation <= 4 * noise)
            skips_no_wave = 2.0**power * self.sample.observations.largest_phase < 1
            converged = skips_no_wave & (truncation <= 4 * noise + 1e-3 * np.abs(value))
            found.append(_Extrapolated(value, np.where(converged, tolerance, np.inf)))
            # Longer steps stop helping once truncation dominates, and shorter ones once rounding does.
            can_only_worsen = ~(truncation <= 1e3 * noise) if least_magnitude else self.at_rounding_limit
            if (self.confirmed | can_only_worsen).all():
                break
        return found

    def _along_directions(self, derived: Mapping[str, Array]) -> Array:
        whole = Labelled(derived[self.comparison.name], tuple(self.comparison.indices))
        return np.asarray(contract([whole, *self.directions], self.contracted).broadcast(self.axes).array)

    def _ladder(
        self,
        power: int,
        least_magnitude: float,
        noise: np.random.Generator | None = None,
        point: Point | None = None,
        side: int | None = None,
    ) -> Array:
        """The definition as written, with plain central differences: one value for each step, along the last axis."""
        comparison, steps = self.comparison, Labelled(2.0**power * _LADDER, (_STEP_AXIS,))
        known = {} if point else self.sample.underived
        program = comparison.sampler.program
        evaluation = Evaluation(program, point or self.sample.point, known, steps, least_magnitude, noise, side)
        if self.directions:
            value = weighted_sum(evaluation, comparison.statement.body, self.contracted, self.directions, Environment())
        else:
            value = evaluation.tensor(comparison.name).renamed(dict(enumerate(comparison.indices)))
        return np.asarray(value.broadcast({**self.axes, _STEP_AXIS: len(_LADDER)}).array)


def _most_exact(estimates: Sequence[_Extrapolated]) -> _Extrapolated:
    """For each entry, the tightest estimate that all those before it bear out: a long step can miss a feature."""
    value, tolerance = estimates[0]
    trusted = np.isfinite(tolerance)
    for new in estimates[1:]:
        trusted = trusted & np.isfinite(new.tolerance)
        is_consistent = np.abs(new.value - value) <= 3 * (tolerance + new.tolerance)
        better = trusted & is_consistent & (new.tolerance < tolerance)
        value, tolerance = np.where(better, new.value, value), np.where(better, new.tolerance, tolerance)
    return _Extrapolated(value, tolerance)

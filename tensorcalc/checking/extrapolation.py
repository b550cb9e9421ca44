"""A derivative's formula against extrapolated central differences of the spec as written."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..syntax import tree as s
from .comparison import UNDEFINED, Agreement, Mismatch, Outcome, Unusable, rounding, worst
from .inputs.space import Sample, Space
from .reference import Evaluation, Point
from .reference.differences import index_names, total
from .reference.fields import Array, Field, TooLarge, contract, largest
from .reference.tensors import Scope

_STEP = object()
_RUNGS = 1.5 ** -np.arange(5.0)
_FINER = (-5, -8, -11, -15, -20, -25, -30, -36)
"""The largest step of each ladder, as a power of 2 times the variable's magnitude."""
_COARSER = (-8, -5, -2, 2, 8, 16, 24)
"""The same, times at least 1: for values that rounding would swamp."""
_DIRECTIONS = 2

_CUSP = Agreement("some entries are nan, where a root of zero has no derivative; a condition can exclude them")
_BLUNT = Agreement("finite differences could confirm fewer than five digits")
_INEXACT = Unusable("finite differences are too inexact there to measure the derivative")


def _extrapolation(rungs: range) -> Array:
    """The weights that take differences at these rungs to a step of 0, given an error in even powers of the step."""
    x = _RUNGS**2
    return np.array([math.prod(x[m] / (x[m] - x[n]) for m in rungs if m != n) * (n in rungs) for n in range(len(x))])


_WEIGHTS = np.array([_extrapolation(rungs) for rungs in (range(5), range(4), range(1, 5))]).T


class Differences:
    """Judges one derivative. It is first contracted with random directions along the axes of its variables."""

    def __init__(self, space: Space, name: str) -> None:
        self.space, self.name, self.statement = space, name, space.program.definitions[name]
        self.indices = index_names(self.statement.target)
        self.rng = space.rng("directions")
        self.groups: list[list[str]] = []
        if name not in space.program.starts:
            for variable in (v for node in self.statement.walk() if isinstance(node, s.Diff) for v in node.variables):
                group = [sub.name for sub in variable.subs if isinstance(sub, s.Index)]
                if group and set(group) <= set(self.indices).difference(*self.groups):
                    self.groups.append(list(dict.fromkeys(group)))

    def __call__(self, sample: Sample) -> Outcome:
        derived = sample.derived[self.name]
        if sample.hazards.overflow and not np.isfinite(derived).all():
            return UNDEFINED
        sizes = dict(zip(self.indices, derived.shape))
        weights = [
            Field(self.rng.standard_normal([_DIRECTIONS, *(sizes[index] for index in group)]), (f"{n}", *group))
            for n, group in enumerate(self.groups)
            if math.prod(sizes[index] for index in group) > _DIRECTIONS
        ]
        if not weights or not np.isfinite(derived).all():
            return _Comparison(self, sample, []).outcome()
        outcome = _Comparison(self, sample, weights).outcome()
        if isinstance(outcome, Agreement) or outcome == _INEXACT:
            return outcome
        try:
            return _Comparison(self, sample, []).outcome()
        except TooLarge:
            return outcome._replace(entry=None) if isinstance(outcome, Mismatch) else outcome


class _Estimate(NamedTuple):
    """An extrapolated difference. Its tolerance is infinite where it has not settled."""

    value: Array
    tolerance: Array


class _Comparison:
    """The formula and the differences at one sample, both contracted with the weights."""

    def __init__(self, judge: Differences, sample: Sample, weights: list[Field]) -> None:
        self.judge, self.sample, self.weights = judge, sample, weights
        sizes = Field(sample.derived[judge.name], tuple(judge.indices)).sizes
        self.over = {index: sizes[index] for weight in weights for index in weight.labels[1:]}
        self.axes = {index: size for index, size in sizes.items() if index not in self.over}
        self.axes |= {weight.labels[0]: _DIRECTIONS for weight in weights}
        self.formula = self._projected(sample.derived)
        self.scale = largest(self.formula)
        self.floor = 1e-9 * np.abs(self.formula) + 1e-12 * self.scale
        self.excused = ~np.isfinite(self.formula) & bool(sample.hazards.cusps)
        # For each entry: the least tolerance within which the two have agreed; whether they have agreed as closely
        # as rounding allows; and whether any difference was defined.
        self.doubt = np.where(self.excused, 0, np.inf)
        self.limited, self.defined = self.excused.copy(), np.zeros_like(self.excused)

    @property
    def sharp(self) -> Array:
        return np.asarray(self.doubt <= 1e-7 * self.scale)

    def outcome(self) -> Outcome:
        fine = self._climb(_FINER, least=0)
        coarse = [] if self.sharp.all() else self._climb(_COARSER, least=1)
        if self.sharp.all():
            return Agreement() if not self.excused.any() else UNDEFINED if self.excused.all() else _CUSP
        value, tolerance = _best([_best(fine[::-1]), *coarse])
        space, point, gap = self.judge.space, self.sample.point, np.abs(value - self.formula)
        slack = rounding(space, point, self.formula, lambda point, _: self._projected(space.derive(point)))
        wrong = ~self.sharp & np.isfinite(tolerance) & ~(gap <= 10 * (tolerance + self.floor) + 1e4 * slack)
        if wrong.any():  # unless it is rounding that chose the side of a kink
            first = self._rungs(_FINER[0], 0)
            swing = rounding(space, point, first, lambda point, _: self._rungs(_FINER[0], 0, point=point))
            wrong &= ~(gap <= swing[..., 0])
        if wrong.any():
            return worst(self.sample, wrong, self.formula, value)
        unsettled = ~self.sharp & self.defined & np.isfinite(self.formula)
        if not (unsettled | self.sharp & ~self.excused).any():
            return UNDEFINED
        doubt = np.max(np.fmin(self.doubt, gap + tolerance), initial=0, where=unsettled)
        both_zero = self.limited[unsettled].all() and self.scale <= np.max(slack)
        return (
            Agreement()
            if doubt <= 1e-5 * self.scale or both_zero
            else _BLUNT
            if doubt <= 1e-2 * self.scale
            else _INEXACT
        )

    def _climb(self, tops: Sequence[int], least: float) -> list[_Estimate]:
        """Try one ladder after another, until every entry agrees or further ones could only be worse."""
        estimates = []
        for top in tops:
            rungs = self._rungs(top, least)
            value, *cruder = np.moveaxis(rungs @ _WEIGHTS, -1, 0)
            gap = np.abs(value - self.formula)
            self.doubt = np.where(gap <= self.floor, 0, self.doubt)
            self.defined |= np.isfinite(value)
            if self.sharp.all():
                break
            error = np.maximum(*(np.abs(value - other) for other in cruder))
            noise = np.nan_to_num(np.abs(self._rungs(top, least, self.judge.rng) - rungs)) @ np.abs(_WEIGHTS[:, 0])
            tolerance = 4 * (error + noise)
            self.doubt = np.where(gap <= tolerance, np.fmin(self.doubt, tolerance), self.doubt)
            self.limited |= (gap <= tolerance) & (error <= 4 * noise)
            short = 2.0**top * self.sample.hazards.phase < 1  # a longer step could skip a wave unawares
            settled = short & (error <= 4 * noise + 1e-3 * np.abs(value))
            estimates.append(_Estimate(value, np.where(settled, tolerance, np.inf)))
            if (self.sharp | (~(error <= 1e3 * noise) if least else self.limited)).all():
                break
        return estimates

    def _projected(self, derived: Mapping[str, Array]) -> Array:
        whole = Field(derived[self.judge.name], tuple(self.judge.indices))
        return np.asarray(contract([whole, *self.weights], self.over).filled(self.axes).array)

    def _rungs(
        self, top: int, least: float, noise: np.random.Generator | None = None, point: Point | None = None
    ) -> Array:
        """The definition as written, with plain central differences: one value for each step, along the last axis."""
        judge, step = self.judge, Field(2.0**top * _RUNGS, (_STEP,))
        known = {} if point else self.sample.plain
        evaluation = Evaluation(judge.space.program, point or self.sample.point, known, step, least, noise)
        if self.weights:
            field = total(evaluation, judge.statement.body, self.over, self.weights, Scope())
        else:
            field = evaluation.tensor(judge.name).renamed(dict(enumerate(judge.indices)))
        return np.asarray(field.filled({**self.axes, _STEP: len(_RUNGS)}).array)


def _best(estimates: Sequence[_Estimate]) -> _Estimate:
    """For each entry, the tightest estimate that all those before it bear out: a long step can miss a feature."""
    value, tolerance = estimates[0]
    trusted = np.isfinite(tolerance)
    for new in estimates[1:]:
        trusted = trusted & np.isfinite(new.tolerance)
        better = trusted & (new.tolerance < tolerance) & (np.abs(new.value - value) <= 3 * (tolerance + new.tolerance))
        value, tolerance = np.where(better, new.value, value), np.where(better, new.tolerance, tolerance)
    return _Estimate(value, tolerance)

"""A derivative's formula against extrapolated central differences of the spec as written."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..notation import syntax as s
from .comparison import UNDEFINED, Agreement, Mismatch, Outcome, Unusable, rounding, worst
from .fields import Array, Field, TooLarge, contract, largest
from .literal import Evaluation, Point, Scope, index_names
from .space import Sample, Space

_STEP = object()
_RUNGS = 1.5 ** -np.arange(5.0)
_FINER = (-5, -8, -11, -15, -20, -25, -30, -36)
"""The largest step of each ladder, as a power of 2 times the variable's magnitude."""
_COARSER = (-8, -5, -2, 2, 8, 16, 24)
"""The same, times at least 1: for values that rounding would swamp."""
_DIRECTIONS = 2


def _extrapolation(rungs: range) -> Array:
    """The weights that take differences at these rungs to a step of 0, given an error in even powers of the step."""
    x = _RUNGS**2
    return np.array([math.prod(x[m] / (x[m] - x[n]) for m in rungs if m != n) * (n in rungs) for n in range(len(x))])


_WEIGHTS = np.array([_extrapolation(rungs) for rungs in (range(5), range(4), range(1, 5))]).T


class Estimate(NamedTuple):
    value: Array
    tolerance: Array


class Differences:
    """Judges one derivative. It is first contracted with random directions along the axes of its variables."""

    def __init__(self, space: Space, name: str) -> None:
        self.space, self.name, self.statement = space, name, space.program.definitions[name]
        self.indices = index_names(self.statement.target)
        self.rng = space.rng(5)
        self.groups: list[list[str]] = []
        if name not in space.program.starts:
            for variable in (v for node in self.statement.walk() if isinstance(node, s.Diff) for v in node.variables):
                group = [sub.name for sub in variable.subs if isinstance(sub, s.Index)]
                if group and set(group) <= set(self.indices).difference(*self.groups):
                    self.groups.append(list(dict.fromkeys(group)))

    def __call__(self, sample: Sample) -> Outcome:
        derived = sample.derived[self.name]
        sizes = dict(zip(self.indices, derived.shape))
        weights = [
            Field(self.rng.standard_normal([_DIRECTIONS, *(sizes[index] for index in group)]), (f"{n}", *group))
            for n, group in enumerate(self.groups)
            if math.prod(sizes[index] for index in group) > _DIRECTIONS
        ]
        if not weights or not np.isfinite(derived).all():
            return self._compare(sample, [])
        outcome = self._compare(sample, weights)
        if isinstance(outcome, Agreement) or outcome == _INEXACT:
            return outcome
        try:
            return self._compare(sample, [])
        except TooLarge:
            return outcome._replace(entry=None) if isinstance(outcome, Mismatch) else outcome

    def _compare(self, sample: Sample, weights: list[Field]) -> Outcome:
        over = {index: size for weight in weights for index, size in list(weight.sizes.items())[1:]}

        def project(array: Array) -> Field:
            return contract([Field(array, tuple(self.indices)), *weights], over)

        projected = project(sample.derived[self.name])
        axes = projected.sizes if weights else dict(zip(self.indices, sample.derived[self.name].shape))
        formula = np.asarray(projected.filled(axes).array)
        scale = largest(formula)
        floor = 1e-9 * np.abs(formula) + 1e-12 * scale

        def differences(top: int, least: float, noise: Any = None, point: Point | None = None) -> Array:
            step = Field(2.0**top * _RUNGS, (_STEP,))
            evaluation = Evaluation(
                self.space.program, point or sample.point, {} if point else sample.plain, step, least, noise
            )
            if weights:
                field = evaluation.total(self.statement.body, over, weights, Scope())
            else:
                field = evaluation.tensor(self.name).renamed(dict(enumerate(self.indices)))
            return np.asarray(field.filled({**axes, _STEP: len(_RUNGS)}).array)

        excused = ~np.isfinite(formula) & bool(sample.hazards.cusps)
        doubt = np.where(excused, 0, np.inf)  # the least tolerance within which each entry has agreed
        limited = excused.copy()  # where it has agreed as closely as rounding allows
        ladders: list[list[Estimate]] = [[], []]
        for least, tops in enumerate((_FINER, _COARSER)):
            for top in tops:
                rungs = differences(top, least)
                value, *lower = np.moveaxis(rungs @ _WEIGHTS, -1, 0)
                gap = np.abs(value - formula)
                doubt = np.where(gap <= floor, 0, doubt)
                if doubt.any():
                    error = np.maximum(*(np.abs(value - other) for other in lower))
                    noise = np.nan_to_num(np.abs(differences(top, least, self.rng) - rungs)) @ np.abs(_WEIGHTS[:, 0])
                    tolerance = 4 * (error + noise)
                    doubt = np.where(gap <= tolerance, np.fmin(doubt, tolerance), doubt)
                    limited |= (gap <= tolerance) & (error <= 4 * noise)
                    resolves = 2.0**top * sample.hazards.phase < 1  # a longer step can skip a wave unawares
                    ladders[least].append(Estimate(value, np.where(resolves, tolerance, np.inf)))
                sharp = doubt <= 1e-7 * scale
                if sharp.all():
                    return UNDEFINED if excused.size and excused.all() else Agreement(_CUSP if excused.any() else None)
                if (sharp | (limited if not least else ~(error <= 1e3 * noise))).all():
                    break  # smaller steps would only add noise, or larger ones only error
        value, tolerance = _best([*ladders[0][::-1], *ladders[1]])

        def recompute(point: Point, _: Any) -> Any:
            return project(self.space.derive(point)[self.name]).filled(axes).array

        slack = rounding(self.space, sample.point, formula, recompute)
        measured = ~sharp & np.isfinite(tolerance)
        wrong = measured & ~(np.abs(value - formula) <= 10 * (tolerance + floor) + slack)
        if wrong.any():  # unless rounding chose the side of a kink
            first = differences(_FINER[0], 0)
            swing = rounding(self.space, sample.point, first, lambda point, _: differences(_FINER[0], 0, None, point))
            wrong &= ~(np.abs(value - formula) <= swing[..., 0])
        if wrong.any():
            return worst(sample, wrong, formula, value)
        if not (measured | sharp & ~excused).any():
            return UNDEFINED
        left = np.max(np.fmin(doubt, 10 * tolerance + slack), initial=0, where=measured)
        if left <= 1e-5 * scale or ((limited | ~measured).all() and scale <= np.max(slack)):  # the latter: both are 0
            return Agreement()
        return Agreement(_BLUNT) if left <= 1e-2 * scale else _INEXACT


_INEXACT = Unusable("finite differences are too inexact there to measure the derivative")
_CUSP = "some entries are nan, where a root or a power of zero has no derivative; a condition can exclude them"
_BLUNT = "at some inputs, finite differences could confirm fewer than five digits"


def _best(estimates: list[Estimate]) -> Estimate:
    """For each entry, the tightest estimate that those at smaller steps bear out: a large step can miss a feature."""
    value, tolerance = np.full_like(estimates[0].value, np.nan), np.full_like(estimates[0].value, np.inf)
    for new in estimates:
        better = (new.tolerance < tolerance) & ~(np.abs(new.value - value) > 3 * (tolerance + new.tolerance))
        value, tolerance = np.where(better, new.value, value), np.where(better, new.tolerance, tolerance)
    return Estimate(value, tolerance)

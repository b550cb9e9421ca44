"""Guesses the magnitude of each value of a plan from the steps that make it, as dimensional analysis would."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .. import ops
from . import plan
from .plan import Operand, Step, Value

MODERATE = 2.0**28  # a constant between this and its reciprocal counts as 1

_POWERS = {ops.multiply: (1, 1), ops.absorb: (1, 1), ops.divide: (1, -1), ops.square: (2,), ops.sqrt: (0.5,)}
_LIKE_ARGUMENTS = (ops.add, ops.subtract, ops.negative, ops.where, ops.maximum, ops.minimum, ops.absolute, ops.power)


class Degree(NamedTuple):
    """Scaling all the inputs by s scales the value by about s ** power. `inputs` has a bit for each that it reads."""

    power: float
    inputs: int

    def covers(self, other: Degree) -> bool:
        """Whether this value reads every input that the other does."""
        return not other.inputs & ~self.inputs


class Degrees:
    """The degrees of the values that the steps in `source` write, worked out when they are asked for."""

    def __init__(self, source: Mapping[Value, Step]) -> None:
        self._source = source
        self._known: dict[Value, Degree] = {}

    def of(self, operand: Operand) -> Degree:
        pending = [operand.value]
        while pending:
            step = self._source.get(pending[-1])
            if unknown := [arg.value for arg in (step.args if step else ()) if arg.value not in self._known]:
                pending += unknown
            elif (value := pending.pop()) not in self._known:
                self._known[value] = self._degree(value, step)
        return self._known[operand.value]

    def _degree(self, value: Value, step: Step | None) -> Degree:
        if value.kind in ("integer", "boolean"):
            return Degree(0, 0)
        is_extreme = isinstance(step, plan.Number) and step.coef and not 1 / MODERATE < abs(step.coef) < MODERATE
        if step is None or is_extreme:
            return Degree(1, 1 << len(self._known))
        powers, inputs = [], 0
        for arg in step.args:
            powers.append(self._known[arg.value].power)
            inputs |= self._known[arg.value].inputs
        largest = max(powers, key=abs, default=0)
        if isinstance(step, plan.Contract):
            return Degree(sum(powers), inputs)
        if not isinstance(step, plan.Map) or step.op in _LIKE_ARGUMENTS:
            return Degree(largest, inputs)
        if step.op in _POWERS:
            return Degree(sum(a * b for a, b in zip(_POWERS[step.op], powers)), inputs)
        return Degree(0, inputs)

"""The tensors of a program at one point: their order, starts and recurrences, and nudges to them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ...algebra.indices import Dim
from ...syntax import Program
from ...syntax import tree as s
from ...syntax.recurrences import Recurrence
from ..dependence import downstream
from .fields import NAN, ZERO, Array, Field, Label, apply, constant, joint_sizes, largest, take
from .hazards import Hazards


class Point(NamedTuple):
    """Everything that a spec leaves open: sizes, inputs, and each unknown function as f, f′, …"""

    sizes: Mapping[Dim, int]
    values: Mapping[str, Any]


class Scope(NamedTuple):
    """The indices that stand at one position, and the argument of the enclosing formula, as it is and at rest."""

    at: Mapping[str, int] = {}
    parameter: str | None = None
    argument: Field = NAN
    at_rest: Field = NAN

    def binding(self, indices: Iterable[s.Index]) -> Scope:
        names = [index.name for index in indices]
        return self._replace(at={name: n for name, n in self.at.items() if name not in names}) if self.at else self


class Tensors(ABC):
    """The tensors of a program at one point, each computed when it is first read. Their axes are labelled 0, 1, …

    `known` tensors are taken as given. A difference moves its variable by `step` times the variable's magnitude, or
    times `least` if that is greater. With `noise`, every result is off in its last digits, which shows how far
    rounding can be trusted.
    """

    def __init__(
        self,
        program: Program,
        point: Point,
        known: Mapping[str, Array] = {},
        step: Field = constant(2.0**-13),  # noqa: B008
        least: float = 0.0,
        noise: np.random.Generator | None = None,
    ) -> None:
        self.program, self.point, self.step, self.least, self.noise = program, point, step, least, noise
        self.tensors = {name: _whole(array) for name, array in known.items()}
        self.nudges: dict[str, Field] = {}
        self.parent: Self | None = None
        self.moved: set[str] = set()
        self.hazards = Hazards()

    @abstractmethod
    def value(self, node: s.Node, scope: Scope) -> Field:
        """The value of an expression."""

    @property
    def rest(self) -> Self:
        """The evaluation with nothing nudged."""
        return self.parent.rest if self.parent else self

    def nudged(self, nudges: Sequence[tuple[str, Field]]) -> Self:
        """The evaluation with these amounts added to some tensors, and all that is defined from them recomputed."""
        child = type(self)(self.program, self.point, {}, self.step, self.least, self.noise)
        child.parent, child.nudges = self, dict(self.nudges)
        for name, nudge in nudges:
            child.nudges[name] = apply(np.add, child.nudges.get(name, ZERO), nudge)
        child.moved = downstream(self.program, [name for name, _ in nudges])
        return child

    def array(self, name: str) -> Array:
        return np.asarray(self.tensor(name).array)

    def shape(self, name: str) -> dict[Label, int]:
        return {axis: self.point.sizes[dim] for axis, dim in enumerate(self.program.dims[name])}

    def extents(self, indices: Iterable[Any]) -> dict[Label, int]:
        return {index.name: self.point.sizes[index.dim] for index in indices}

    def step_for(self, value: Field) -> Field:
        magnitude = max(largest(value.array), self.least) or 1.0
        return apply(np.multiply, self.step, constant(2.0 ** math.floor(math.log2(magnitude))))

    def tensor(self, name: str) -> Field:
        stack = [name]
        while name not in self.tensors:
            top = stack[-1]
            recurrence = self.program.recurrences.get(top)
            group = recurrence.members if recurrence else (top,)
            if top in self.tensors:
                pass
            elif self.parent and top not in self.moved:
                self.tensors[top] = self.parent.tensor(top)
            elif top not in self.program.definitions:
                self.tensors[top] = self._with_nudge(top, _whole(self.point.values[top]), {})
            elif waiting := [
                used for member in group for used in self.program.uses[member]
                if used not in self.tensors and used not in group
            ]:  # fmt: skip
                stack += waiting
                continue
            elif recurrence:
                self._run(recurrence)
            else:
                self._define(top)
            stack.pop()
        return self.tensors[name]

    def _define(self, name: str) -> None:
        value = self._statement(self.program.definitions[name], {})
        for position, start in self._starts(name).items():
            axis = self.program.starts[name].axis
            here = Field(np.arange(self.shape(name)[axis]) == position, (axis,))
            value = apply(np.where, here, self._statement(start, {}), value)
        self.tensors[name] = self._with_nudge(name, value, {}).filled(self.shape(name))

    def _run(self, recurrence: Recurrence) -> None:
        """Fill in the members of a recurrence, one step at a time."""
        for name in recurrence.members:
            self.tensors[name] = NAN.filled(self.shape(name))
        length = max(self.shape(name)[recurrence.time[name]] for name in recurrence.members)
        for count in range(length):
            for name in recurrence.members:
                axis, shape = recurrence.time[name], self.shape(name)
                time = count if recurrence.forward else shape[axis] - 1 - count
                if count >= shape[axis]:
                    continue
                statement = self._starts(name).get(time, self.program.definitions[name])
                value = self._with_nudge(name, self._statement(statement, {axis: time}), {axis: constant(time)})
                stored = self.tensors[name]
                if not count or not set(value.labels) <= set(stored.labels):
                    array, labels = stored.filled(joint_sizes([value, stored])).filled(shape)
                    stored = self.tensors[name] = Field(array.copy(), labels)
                others = tuple(label for label in stored.labels if label != axis)
                np.moveaxis(stored.array, stored.labels.index(axis), 0)[time] = value.along(others)

    def _starts(self, name: str) -> dict[int, s.Define]:
        """The starts of a tensor, by their position."""
        if name not in self.program.starts:
            return {}
        starts = self.program.starts[name]
        origin = 0 if starts.forward else self.shape(name)[starts.axis] - 1
        return {origin + offset: start for offset, start in starts.given.items()}

    def _statement(self, statement: s.Define, at: Mapping[int, int]) -> Field:
        axes = {sub.name: axis for axis, sub in enumerate(statement.target.subs) if isinstance(sub, s.Index)}
        scope = Scope({name: at[axis] for name, axis in axes.items() if axis in at})
        return self.value(statement.body, scope).renamed(axes)

    def _with_nudge(self, name: str, value: Field, at: Mapping[int, Field]) -> Field:
        return apply(np.add, value, take(self.nudges[name], at)) if name in self.nudges else value


def _whole(array: Any) -> Field:
    return Field(np.asarray(array, float), tuple(range(np.ndim(array))))

"""The tensors of a program at one point: computed in order, with their starts and recurrences, and perturbed."""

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
from .arrays import NAN, ZERO, Array, Label, Labelled, apply, constant, joint_sizes, magnitude, take
from .observations import Observations

_DEFAULT_STEP = constant(2.0**-13)


class Point(NamedTuple):
    """Everything that a spec leaves open: sizes, inputs, and each unknown function as f, f′, …"""

    sizes: Mapping[Dim, int]
    values: Mapping[str, Any]


class Environment(NamedTuple):
    """What some names stand for inside an expression."""

    fixed_indices: Mapping[str, int] = {}  # such as t, during one step of a recurrence
    parameter: str | None = None  # the u of `function f(u) = …`, inside that formula
    argument: Labelled = NAN  # the value of the parameter
    unperturbed_argument: Labelled = NAN

    def inside(self, indices: Iterable[s.Index]) -> Environment:
        """The environment inside a reduction, whose indices hide fixed ones of the same name."""
        if not self.fixed_indices:
            return self
        hidden = [index.name for index in indices]
        return self._replace(fixed_indices={name: n for name, n in self.fixed_indices.items() if name not in hidden})


def dependents(program: Program, names: Iterable[str]) -> set[str]:
    """These tensors, and all that are defined from them."""
    found = set(names)
    for group in program.order:
        if any(used in found for name in group for used in program.uses[name]):
            found.update(group)
    return found


class TensorValues(ABC):
    """The tensors of a program at one point, each computed when it is first read. Their axes are labelled 0, 1, …

    `known` tensors are taken as given. A finite difference moves its variable by `step` times the variable's magnitude,
    or times `least_magnitude` if that is greater. With `noise`, every result is off in its last digits, which shows how
    much rounding matters. With a `side`, a difference follows the function across its kinks, and is taken just before
    the point (-1), round it (0) or just after it (1).
    """

    def __init__(
        self,
        program: Program,
        point: Point,
        known: Mapping[str, Array] = {},
        step: Labelled = _DEFAULT_STEP,
        least_magnitude: float = 0.0,
        noise: np.random.Generator | None = None,
        side: int | None = None,
    ) -> None:
        self.program, self.point = program, point
        self.step, self.least_magnitude, self.noise, self.side = step, least_magnitude, noise, side
        self.tensors = {name: _labelled_by_axis(array) for name, array in known.items()}
        self.observations = Observations()
        self.parent: Self | None = None  # the evaluation that this one perturbs
        self._perturbations: dict[str, Labelled] = {}
        self._differs_from_parent: set[str] = set()

    @abstractmethod
    def value(self, node: s.Node, env: Environment) -> Labelled:
        """The value of an expression."""

    @property
    def unperturbed(self) -> Self:
        return self.parent.unperturbed if self.parent else self

    def perturbed(self, perturbations: Sequence[tuple[str, Labelled]]) -> Self:
        """The evaluation with these amounts added to some tensors, and all that is defined from them recomputed."""
        child = type(self)(self.program, self.point, {}, self.step, self.least_magnitude, self.noise, self.side)
        child.parent, child._perturbations = self, dict(self._perturbations)
        for name, amount in perturbations:
            child._perturbations[name] = apply(np.add, child._perturbations.get(name, ZERO), amount)
        child._differs_from_parent = dependents(self.program, [name for name, _ in perturbations])
        return child

    def array(self, name: str) -> Array:
        return np.asarray(self.tensor(name).array)

    def shape(self, name: str) -> dict[Label, int]:
        return {axis: self.point.sizes[dim] for axis, dim in enumerate(self.program.dims[name])}

    def extents(self, indices: Iterable[Any]) -> dict[Label, int]:
        return {index.name: self.point.sizes[index.dim] for index in indices}

    def step_for(self, variable: Labelled) -> Labelled:
        """The step of a finite difference in a variable of this value. It is scaled by a power of 2, which is exact."""
        scale = max(magnitude(variable.array), self.least_magnitude) or 1.0
        return apply(np.multiply, self.step, constant(2.0 ** math.floor(math.log2(scale))))

    @property
    def stencil(self) -> Array:
        """The two points of a difference, in steps from the point itself."""
        middle = 2.0 * (self.side or 0)
        return np.array([middle + 1, middle - 1])

    def exact_value(self, node: s.Node, env: Environment) -> Labelled:
        """The value of an expression without noise, as a subscript or an exponent needs it."""
        noise, self.noise = self.noise, None
        value = self.value(node, env)
        self.noise = noise
        return value

    def subscripted(
        self, value: Labelled, subs: Mapping[Any, s.Node], env: Environment, outside: float = np.nan
    ) -> Labelled:
        """The value with some axes read at subscripts. A new index that runs over a whole axis only renames it."""
        sizes = value.sizes
        names: dict[Label, str] = {}
        positions = {}
        for label, sub in subs.items():
            taken = (*env.fixed_indices, *value.labels, *names.values())
            if isinstance(sub, s.Index) and sub.name not in taken and self.extents([sub])[sub.name] == sizes.get(label):
                names[label] = sub.name
            else:
                positions[label] = self.exact_value(sub, env)
        return take(value.renamed(names), positions, outside)

    def tensor(self, name: str) -> Labelled:
        """A whole tensor. What it reads is computed first, without recursion, since a spec can be very deep."""
        stack = [name]
        while name not in self.tensors:
            if needed := self._try_to_compute(stack[-1]):
                stack += needed
            else:
                stack.pop()
        return self.tensors[name]

    def _try_to_compute(self, name: str) -> list[str]:
        """Compute a tensor, or else return those that must be computed before it."""
        if name in self.tensors:
            return []
        if self.parent and name not in self._differs_from_parent:
            self.tensors[name] = self.parent.tensor(name)
            return []
        if name not in self.program.definitions:
            self.tensors[name] = self._with_perturbation(name, _labelled_by_axis(self.point.values[name]), {})
            return []
        recurrence = self.program.recurrences.get(name)
        group = recurrence.members if recurrence else (name,)
        reads = [used for member in group for used in self.program.uses[member]]
        if needed := [used for used in reads if used not in self.tensors and used not in group]:
            return needed
        if recurrence:
            self._run_recurrence(recurrence)
        else:
            self._define(name)
        return []

    def _define(self, name: str) -> None:
        value = self._statement_value(self.program.definitions[name], {})
        for position, start in self._starts(name).items():
            axis = self.program.starts[name].axis
            at_start = Labelled(np.arange(self.shape(name)[axis]) == position, (axis,))
            value = apply(np.where, at_start, self._statement_value(start, {}), value)
        self.tensors[name] = self._with_perturbation(name, value, {}).broadcast(self.shape(name))

    def _run_recurrence(self, recurrence: Recurrence) -> None:
        """Fill in the members of a recurrence, one step at a time."""
        for name in recurrence.members:
            self.tensors[name] = NAN.broadcast(self.shape(name))
        length = max(self.shape(name)[recurrence.time[name]] for name in recurrence.members)
        for count in range(length):
            for name in recurrence.members:
                axis, shape = recurrence.time[name], self.shape(name)
                if count >= shape[axis]:
                    continue
                time = count if recurrence.forward else shape[axis] - 1 - count
                statement = self._starts(name).get(time, self.program.definitions[name])
                value = self._statement_value(statement, {axis: time})
                value = self._with_perturbation(name, value, {axis: constant(time)})
                stored = self.tensors[name]
                # A perturbation adds its axes at the step that it first reaches, and the stored array must grow then.
                if not count or not set(value.labels) <= set(stored.labels):
                    array, labels = stored.broadcast(joint_sizes([value, stored])).broadcast(shape)
                    stored = self.tensors[name] = Labelled(array.copy(), labels)
                others = tuple(label for label in stored.labels if label != axis)
                np.moveaxis(stored.array, stored.labels.index(axis), 0)[time] = value.aligned(others)

    def _starts(self, name: str) -> dict[int, s.Define]:
        """The statements such as `h[-1] = 0` of a tensor, by their position along its time axis."""
        if name not in self.program.starts:
            return {}
        starts = self.program.starts[name]
        origin = 0 if starts.forward else self.shape(name)[starts.axis] - 1
        return {origin + offset: start for offset, start in starts.given.items()}

    def _statement_value(self, statement: s.Define, fixed_axes: Mapping[int, int]) -> Labelled:
        """The right side of a definition, labelled by the axes of its target, of which some stand at one position."""
        axes = {sub.name: axis for axis, sub in enumerate(statement.target.subs) if isinstance(sub, s.Index)}
        env = Environment({name: fixed_axes[axis] for name, axis in axes.items() if axis in fixed_axes})
        return self.value(statement.body, env).renamed(axes)

    def _with_perturbation(self, name: str, value: Labelled, at: Mapping[int, Labelled]) -> Labelled:
        return apply(np.add, value, take(self._perturbations[name], at)) if name in self._perturbations else value


def _labelled_by_axis(array: Any) -> Labelled:
    return Labelled(np.asarray(array, float), tuple(range(np.ndim(array))))

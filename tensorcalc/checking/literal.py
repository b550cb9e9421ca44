"""The spec evaluated as it is written, with a central difference for every `diff`.

This is the reference that derivatives are checked against, so it reads the syntax tree and shares nothing with the
algebra, the calculus or the compiler. What is undefined or out of range is NaN, which a condition can then exclude.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..algebra.indices import Dim
from ..notation import Program
from ..notation import syntax as s
from .fields import Array, Field, Label, affordable, apply, constant, contract, joint_sizes, largest, take
from .functions import PARTIAL, PERIODIC, PIECEWISE, SATURATING, SMOOTH
from .hazards import Hazards
from .reductions import matrix_function, reduction

_COMPARE = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_NAN, _ZERO = constant(np.nan), constant(0)


class Point(NamedTuple):
    """Everything that a spec leaves open: sizes, inputs, and each unknown function as f, f′, …"""

    sizes: Mapping[Dim, int]
    values: Mapping[str, Any]


class Scope(NamedTuple):
    """The indices that stand at one position, and the argument of the enclosing formula, as it is and at rest."""

    at: Mapping[str, int] = {}
    parameter: str | None = None
    argument: Field = _NAN
    at_rest: Field = _NAN

    def binding(self, indices: Iterable[s.Index]) -> Scope:
        names = [index.name for index in indices]
        return self._replace(at={name: n for name, n in self.at.items() if name not in names}) if self.at else self


def has_diff(node: s.Node) -> bool:
    return any(isinstance(part, s.Diff) for part in node.walk())


def index_names(*nodes: s.Node) -> list[str]:
    """Every use of an index, in order, with repeats."""
    return [part.name for node in nodes for part in node.walk() if isinstance(part, s.Index)]


def downstream(program: Program, names: Iterable[str]) -> set[str]:
    """These tensors, and all that are defined from them."""
    found = set(names)
    for group in program.order:
        if any(used in found for name in group for used in program.uses[name]):
            found.update(group)
    return found


class Evaluation:
    """The tensors of a program at one point, each computed when it is first read.

    A tensor's axes are labelled 0, 1, … and an expression's by its index names. A difference moves its variable by
    `step` times the variable's magnitude, or times `least` if that is greater. With `noise`, every result is off in
    its last digits, which shows how far rounding can be trusted. `known` tensors are taken as given.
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
        self.parent: Evaluation | None = None
        self.moved: set[str] = set()
        self.hazards = Hazards()

    @property
    def rest(self) -> Evaluation:
        """The evaluation with nothing nudged."""
        return self.parent.rest if self.parent else self

    def nudged(self, nudges: Sequence[tuple[str, Field]]) -> Evaluation:
        """The evaluation with these amounts added to some tensors, and all that is defined from them recomputed."""
        child = Evaluation(self.program, self.point, {}, self.step, self.least, self.noise)
        child.parent, child.nudges = self, dict(self.nudges)
        for name, nudge in nudges:
            child.nudges[name] = apply(np.add, child.nudges.get(name, _ZERO), nudge)
        child.moved = downstream(self.program, [name for name, _ in nudges])
        return child

    def array(self, name: str) -> Array:
        return np.asarray(self.tensor(name).array)

    def shape(self, name: str) -> dict[Label, int]:
        return {axis: self.point.sizes[dim] for axis, dim in enumerate(self.program.dims[name])}

    def extents(self, indices: Iterable[Any]) -> dict[Label, int]:
        return {index.name: self.point.sizes[index.dim] for index in indices}

    # Tensors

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
            axis = self.program.start_axis[name][0]
            here = Field(np.arange(self.shape(name)[axis]) == position, (axis,))
            value = apply(np.where, here, self._statement(start, {}), value)
        self.tensors[name] = self._with_nudge(name, value, {}).filled(self.shape(name))

    def _run(self, recurrence: Any) -> None:
        """Fill in the members of a recurrence, one step at a time."""
        for name in recurrence.members:
            self.tensors[name] = _NAN.filled(self.shape(name))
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
        if name not in self.program.start_axis:
            return {}
        axis, forward = self.program.start_axis[name]
        origin = 0 if forward else self.shape(name)[axis] - 1
        return {origin + offset: start for offset, start in self.program.starts[name].items()}

    def _statement(self, statement: s.Define, at: Mapping[int, int]) -> Field:
        axes = {sub.name: axis for axis, sub in enumerate(statement.target.subs) if isinstance(sub, s.Index)}
        scope = Scope({name: at[axis] for name, axis in axes.items() if axis in at})
        return self.value(statement.body, scope).renamed(axes)

    def _with_nudge(self, name: str, value: Field, at: Mapping[int, Field]) -> Field:
        return apply(np.add, value, take(self.nudges[name], at)) if name in self.nudges else value

    def _read(self, name: str, subs: Sequence[s.Node], scope: Scope, pad: bool = False) -> Field:
        at = functools.partial(self._at, subs=dict(enumerate(subs)), scope=scope)
        return at(self.tensor(name), outside=0.0) if pad else self._with_starts(name, subs, scope, at)

    def _with_starts(self, name: str, subs: Sequence[s.Node], scope: Scope, read: Callable[[Field], Field]) -> Field:
        """What `read` makes of a tensor, or of one of its starts where the subscripts lie just outside it."""
        value = read(self.tensor(name))
        for position, start in self._starts(name).items():
            axis = self.program.start_axis[name][0]
            if not 0 <= position < self.shape(name)[axis] and not isinstance(subs[axis], s.Colon):
                here = apply(np.equal, self.position(subs[axis], scope), constant(position))
                if np.any(here.array):
                    value = apply(np.where, here, read(self._statement(start, {})), value)
        return value

    def _at(self, field: Field, subs: Mapping[Any, s.Node], scope: Scope, outside: float = np.nan) -> Field:
        """The field with some axes read at subscripts. A bare index that fits an axis only renames it."""
        sizes, names, positions = field.sizes, dict[Label, str](), {}
        for label, sub in subs.items():
            bare = isinstance(sub, s.Index) and sub.name not in (*scope.at, *field.labels, *names.values())
            if bare and isinstance(sub, s.Index) and self.extents([sub])[sub.name] == sizes.get(label):
                names[label] = sub.name
            else:
                positions[label] = self.position(sub, scope)
        return take(field.renamed(names), positions, outside)

    def position(self, node: s.Node, scope: Scope) -> Field:
        """The value of a subscript, which is exact."""
        noise, self.noise = self.noise, None
        value = self.value(node, scope)
        self.noise = noise
        return value

    # Expressions

    def value(self, node: s.Node, scope: Scope = Scope()) -> Field:  # noqa: B008
        result = self._value(node, scope)
        if self.noise is None or isinstance(node, s.Number | s.Size | s.Neg):
            return result
        return Field(result.array * (1 + 4e-15 * (self.noise.random(np.shape(result.array)) - 0.5)), result.labels)

    def _value(self, node: Any, scope: Scope) -> Field:
        match node:
            case s.Read(name, subs):
                return scope.argument if name == scope.parameter else self._read(name, subs, scope)
            case s.Index(name):
                if name in scope.at:
                    return constant(scope.at[name])
                return Field(np.arange(self.extents([node])[name], dtype=float), (name,))
            case s.Mul(factors, divisors):
                product = contract([self.value(factor, scope) for factor in factors], {})
                return _chain(np.divide, [product, *(self.value(divisor, scope) for divisor in divisors)])
            case s.Add(terms):
                return _chain(np.add, [self.value(term, scope) for term in terms])
            case s.Neg(body):
                return apply(np.negative, self.value(body, scope))
            case s.Number(number):
                return constant(number if number < 10**308 else np.inf)
            case s.Pi():
                return constant(math.pi)
            case s.Size() | s.Last():
                return constant(self.point.sizes[node.dim] - isinstance(node, s.Last))  # type: ignore[index]
            case s.Pow(base, exponent):
                return self._power(self.value(base, scope), self.position(exponent, scope))
            case s.Call():
                return self._call(node, scope)
            case s.Reduce("sum", indices, body, ()):
                return self.total(body, self.extents(indices), [], scope.binding(indices))
            case s.Reduce() | s.Softmax():
                return self._reduction(node, scope.binding(node.indices))
            case s.Where(conds, body):
                return apply(np.where, self._mask(conds, scope), self.value(body, scope), _ZERO)
            case s.Pad(s.Read(name, subs)):
                return self._read(name, subs, scope, pad=True)
            case s.Pad(s.Matrix() as matrix):
                return self._matrix(matrix, scope, pad=True)
            case s.Delta(subs) | s.Pad(s.Delta(subs)):
                return apply(lambda a, b: 1.0 * (a == b), *(self.position(sub, scope) for sub in subs))
            case s.LeviCivita(subs) | s.Pad(s.LeviCivita(subs)):
                return apply(_parity, *(self.position(sub, scope) for sub in subs))
            case s.Matrix():
                return self._matrix(node, scope)
        return self.total(node, {}, [], scope)

    def _held(self, node: s.Node, value: Field, scope: Scope) -> Field:
        """The value that an expression has when nothing is nudged."""
        if self.parent is None and scope.argument is scope.at_rest:
            return value
        return self.rest.position(node, scope._replace(argument=scope.at_rest))

    def _mask(self, conds: Sequence[s.Compare], scope: Scope) -> Field:
        truths = [apply(_COMPARE[c.op], self.position(c.left, scope), self.position(c.right, scope)) for c in conds]
        return _chain(np.logical_and, [Field(np.True_), *truths])

    def _power(self, base: Field, exponent: Field) -> Field:
        result = apply(np.power, base, exponent)
        return self.hazards.of_domain(base, result) if exponent.labels or exponent.array % 1 else result

    def _call(self, node: s.Call, scope: Scope) -> Field:
        name, args = node.name, [self.value(arg, scope) for arg in node.args]
        if name in self.program.functions:
            formula = self.program.functions[name]
            if formula is None:
                return apply(self.point.values[name][node.primes], args[0])
            return self._formula(formula, node.primes, args[0], self._held(node.args[0], args[0], scope))
        if name in PIECEWISE:
            if name != "stop_gradient":
                self.hazards.of_kink(_chain(np.subtract, args))
            held = [self._held(arg, value, scope) for arg, value in zip(node.args, args)]
            return apply(lambda *a: np.broadcast_arrays(PIECEWISE[name](*a), *a)[0], *args, *held)
        if name in SATURATING:
            self.hazards.of_growth(args[0])
        elif name in PERIODIC:
            self.hazards.of_waves(args[0])
        result = apply(SMOOTH[name], *args)
        return self.hazards.of_domain(args[-1], result) if name in PARTIAL else result

    def _formula(self, formula: s.Formula, primes: int, argument: Field, at_rest: Field) -> Field:
        if not primes:
            return self.value(formula.body, Scope({}, formula.parameter, argument, at_rest))
        step = apply(np.minimum, self._step_for(at_rest), self.step)
        ahead, behind = (
            self._formula(formula, primes - 1, apply(move, argument, step), at_rest) for move in (np.add, np.subtract)
        )
        return apply(lambda a, b, h: (a - b) / (2 * h), ahead, behind, step)

    def _reduction(self, node: s.Reduce | s.Softmax, scope: Scope) -> Field:
        body, mask = self.value(node.body, scope), self._mask(node.conds, scope)
        held = functools.partial(self._held, node.body, body, scope)
        return reduction(node.op, body, held, mask, self.extents(node.indices), self.hazards)

    def _matrix(self, node: s.Matrix, scope: Scope, pad: bool = False) -> Field:
        name, subs = node.matrix.name, dict(enumerate(node.matrix.subs))
        square = {axis: self.shape(name)[axis] for axis, sub in subs.items() if isinstance(sub, s.Colon)}
        at = {axis: sub for axis, sub in subs.items() if axis not in square} | dict(zip(square, node.subs))

        def read(matrices: Field) -> Field:
            result = matrix_function(node.op, matrices.filled(square), None if self.parent else self.hazards)
            return self._at(result, at, scope, 0.0 if pad else np.nan)

        return read(self.tensor(name)) if pad else self._with_starts(name, node.matrix.subs, scope, read)

    # Sums and differences

    def total(self, node: s.Node, over: Mapping[Label, int], weights: list[Field], scope: Scope) -> Field:
        """The sum along `over` of the expression times the weights. Weights that reach a `diff` are its direction."""
        match node:
            case s.Diff():
                return self._difference(node, over, weights, scope)
            case s.Neg(body):
                return apply(np.negative, self.total(body, over, weights, scope))
            case s.Add(terms) if has_diff(node):
                return _chain(np.add, [self.total(term, over, weights, scope) for term in terms])
            case s.Reduce("sum", indices, body, ()) if has_diff(body):
                if not set(index_names(*indices)) & {*over, *joint_sizes(weights)}:
                    return self.total(body, {**over, **self.extents(indices)}, weights, scope.binding(indices))
            case s.Mul(factors, divisors):
                inner = next((factor for factor in factors if has_diff(factor)), factors[0])
                others = [self.value(factor, scope) for factor in _without(factors, inner)]
                others += [apply(np.reciprocal, self.value(divisor, scope)) for divisor in divisors]
                return self.total(inner, over, others + weights, scope)
        return contract([self.value(node, scope), *weights], over)

    def _step_for(self, value: Field) -> Field:
        magnitude = max(largest(value.array), self.least) or 1.0
        return apply(np.multiply, self.step, constant(2.0 ** math.floor(math.log2(magnitude))))

    def _difference(self, node: s.Diff, over: Mapping[Label, int], weights: list[Field], scope: Scope) -> Field:
        over, uses = dict(over), list[Label](index_names(node))
        directions: dict[s.Read, Field] = {}
        positions: dict[Label, Field] = {}
        for variable in dict.fromkeys(node.variables):
            axes = {sub.name: axis for axis, sub in enumerate(variable.subs) if isinstance(sub, s.Index)}
            shape = self.shape(variable.name)
            mine = [weight for weight in weights if axes.keys() & weight.labels]
            others = {name: n for name, n in joint_sizes(mine).items() if isinstance(name, str) and name not in axes}
            summed = len(axes) == len(shape) and all(name in over and uses.count(name) == 1 for name in axes)
            if summed and math.prod(others.values()) < math.prod(shape.values()):
                apart = {name: object() for name in others}
                direction = contract(mine, {}).renamed(axes | apart)
                length = constant(largest(direction.array) or 1)
                directions[variable] = apply(np.divide, direction, length).filled(shape)
                positions |= {apart[name]: Field(np.arange(n), (name,)) for name, n in others.items()}
                uses += others
                weights = [length, *(weight for weight in weights if not axes.keys() & weight.labels)]
                over = {label: n for label, n in over.items() if label not in axes}
            else:
                label = object()
                directions[variable], positions[label] = self._coordinates(variable, label, scope)
        nudges, scales = [], {}
        for variable in node.variables:
            side, direction = object(), directions[variable]
            if variable.name in self.program.symmetric:
                row, column = len(variable.subs) - 2, len(variable.subs) - 1
                direction = apply(lambda a, b: (a + b) / 2, direction, direction.renamed({row: column, column: row}))
            step = scales[side] = self._step_for(self.rest.tensor(variable.name))
            nudges.append((variable.name, contract([Field(np.array([1.0, -1.0]), (side,)), step, direction], {})))
        result = self.nudged(nudges).value(node.body, scope)
        for side, step in scales.items():
            array, labels = result.filled({side: 2})
            result = apply(np.divide, Field((array[..., 0] - array[..., 1]) / 2, labels[:-1]), step)
        return contract([take(result, positions), *weights], over)

    def _coordinates(self, variable: s.Read, label: Label, scope: Scope) -> tuple[Field, Field]:
        """A direction along `label` for each entry that the variable reads, and the one to use at each subscript."""
        shape = self.shape(variable.name)
        numbers = np.arange(math.prod(shape.values()), dtype=float).reshape(tuple(shape.values()))
        read = self._at(Field(numbers, tuple(shape)), dict(enumerate(variable.subs)), scope)
        entries, which = np.unique(read.array, return_inverse=True)
        affordable([len(entries), numbers.size])
        directions = Field(1.0 * np.equal.outer(entries, numbers), (label, *shape))
        return directions, Field(np.where(np.isnan(read.array), -1, which.reshape(np.shape(read.array))), read.labels)


def _whole(array: Any) -> Field:
    return Field(np.asarray(array, float), tuple(range(np.ndim(array))))


def _chain(function: Callable[..., Any], fields: Sequence[Field]) -> Field:
    return functools.reduce(functools.partial(apply, function), fields)


def _without(nodes: Sequence[s.Node], one: s.Node) -> list[s.Node]:
    place = nodes.index(one)
    return [*nodes[:place], *nodes[place + 1 :]]


def _parity(*positions: Array) -> Any:
    return math.prod((np.sign(b - a) for n, a in enumerate(positions) for b in positions[n + 1 :]), start=np.float64(1))

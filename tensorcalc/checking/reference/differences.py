"""Central differences, taken along the direction of whatever a `diff` is contracted with."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ...syntax import tree as s
from .fields import Field, Label, affordable, apply, chain, constant, contract, joint_sizes, largest, take
from .tensors import Scope

if TYPE_CHECKING:
    from .evaluation import Evaluation


def total(evaluation: Evaluation, node: s.Node, over: Mapping[Label, int], weights: list[Field], scope: Scope) -> Field:
    """The sum along `over` of the expression times the weights. Weights that reach a `diff` are its direction."""
    match node:
        case s.Diff():
            return _difference(evaluation, node, over, weights, scope)
        case s.Neg(body):
            return apply(np.negative, total(evaluation, body, over, weights, scope))
        case s.Add(terms) if _has_diff(node):
            return chain(np.add, [total(evaluation, term, over, weights, scope) for term in terms])
        case s.Reduce("sum", indices, body, ()) if _has_diff(body):
            if not set(index_names(*indices)) & {*over, *joint_sizes(weights)}:
                return total(evaluation, body, {**over, **evaluation.extents(indices)}, weights, scope.binding(indices))
        case s.Mul(factors, divisors):
            inner = next((n for n, factor in enumerate(factors) if _has_diff(factor)), 0)
            others = [evaluation.value(factor, scope) for n, factor in enumerate(factors) if n != inner]
            others += [apply(np.reciprocal, evaluation.value(divisor, scope)) for divisor in divisors]
            return total(evaluation, factors[inner], over, others + weights, scope)
    return contract([evaluation.value(node, scope), *weights], over)


def _difference(
    evaluation: Evaluation, node: s.Diff, over: Mapping[Label, int], weights: list[Field], scope: Scope
) -> Field:
    """Each variable moves along the weights that sum it, where that takes fewer directions than it has entries."""
    over, uses = dict(over), list[Label](index_names(node))
    directions: dict[s.Read, Field] = {}
    positions: dict[Label, Field] = {}
    for variable in dict.fromkeys(node.variables):
        axes = {sub.name: axis for axis, sub in enumerate(variable.subs) if isinstance(sub, s.Index)}
        shape = evaluation.shape(variable.name)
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
            directions[variable], positions[label] = _coordinates(evaluation, variable, label, scope)
    nudges, scales = [], {}
    for variable in node.variables:
        side, direction = object(), directions[variable]
        if variable.name in evaluation.program.symmetric:
            row, column = len(variable.subs) - 2, len(variable.subs) - 1
            direction = apply(lambda a, b: (a + b) / 2, direction, direction.renamed({row: column, column: row}))
        step = scales[side] = evaluation.step_for(evaluation.rest.tensor(variable.name))
        nudges.append((variable.name, contract([Field(np.array([1.0, -1.0]), (side,)), step, direction], {})))
    result = evaluation.nudged(nudges).value(node.body, scope)
    for side, step in scales.items():
        array, labels = result.filled({side: 2})
        result = apply(np.divide, Field((array[..., 0] - array[..., 1]) / 2, labels[:-1]), step)
    return contract([take(result, positions), *weights], over)


def _coordinates(evaluation: Evaluation, variable: s.Read, label: Label, scope: Scope) -> tuple[Field, Field]:
    """A direction along `label` for each entry that the variable reads, and the one to use at each subscript."""
    shape = evaluation.shape(variable.name)
    numbers = np.arange(math.prod(shape.values()), dtype=float).reshape(tuple(shape.values()))
    read = evaluation.indexed(Field(numbers, tuple(shape)), dict(enumerate(variable.subs)), scope)
    entries, which = np.unique(read.array, return_inverse=True)
    affordable([len(entries), numbers.size])
    directions = Field(1.0 * np.equal.outer(entries, numbers), (label, *shape))
    return directions, Field(np.where(np.isnan(read.array), -1, which.reshape(np.shape(read.array))), read.labels)


def _has_diff(node: s.Node) -> bool:
    return any(isinstance(part, s.Diff) for part in node.walk())


def index_names(*nodes: s.Node) -> list[str]:
    """Every use of an index, in order, with repeats."""
    return [part.name for node in nodes for part in node.walk() if isinstance(part, s.Index)]

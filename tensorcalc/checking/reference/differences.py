"""Central differences, taken along the direction of whatever a `diff` is contracted with.

`diff(L, W[i,j]) * V[i,j]` is the derivative of L along V, so it takes two evaluations of L, not two for each entry of
W. To find such directions, the other factors of a sum are carried down to the `diff` as its *weights*.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ...syntax import tree as s
from .arrays import (
    Label,
    Labelled,
    apply,
    apply_in_turn,
    checked_shape,
    constant,
    contract,
    joint_sizes,
    magnitude,
    take,
)
from .tensors import Environment, TensorValues


def weighted_sum(
    values: TensorValues, node: s.Node, over: Mapping[Label, int], weights: list[Labelled], env: Environment
) -> Labelled:
    """The sum along `over` of the expression times the weights."""
    match node:
        case s.Diff():
            return _weighted_diff(values, node, over, weights, env)
        case s.Neg(body):
            return apply(np.negative, weighted_sum(values, body, over, weights, env))
        case s.Add(terms) if _has_diff(node):
            return apply_in_turn(np.add, [weighted_sum(values, term, over, weights, env) for term in terms])
        case s.Reduce("sum", indices, body, ()) if _has_diff(body):
            would_capture = set(index_uses(*indices)) & {*over, *joint_sizes(weights)}
            if not would_capture:
                return weighted_sum(values, body, {**over, **values.extents(indices)}, weights, env.inside(indices))
        case s.Mul(factors, divisors):
            inner = next((n for n, factor in enumerate(factors) if _has_diff(factor)), 0)
            others = [values.value(factor, env) for n, factor in enumerate(factors) if n != inner]
            others += [apply(np.reciprocal, values.value(divisor, env)) for divisor in divisors]
            return weighted_sum(values, factors[inner], over, others + weights, env)
    return contract([values.value(node, env), *weights], over)


def _weighted_diff(
    values: TensorValues, node: s.Diff, over: Mapping[Label, int], weights: list[Labelled], env: Environment
) -> Labelled:
    """Each variable moves along the weights that sum it, where that takes fewer directions than it has entries."""
    uses = list[Label](index_uses(node))
    directions: dict[s.Read, Labelled] = {}  # each has the axes of its variable, and more that number the directions
    positions: dict[Label, Labelled] = {}  # where to read the difference along those further axes
    for variable in dict.fromkeys(node.variables):
        axes = {sub.name: axis for axis, sub in enumerate(variable.subs) if isinstance(sub, s.Index)}
        shape = values.shape(variable.name)
        own_weights = [weight for weight in weights if axes.keys() & weight.labels]
        other_indices = {
            name: size for name, size in joint_sizes(own_weights).items() if isinstance(name, str) and name not in axes
        }
        is_summed_whole = len(axes) == len(shape) and all(name in over and uses.count(name) == 1 for name in axes)
        if is_summed_whole and math.prod(other_indices.values()) < math.prod(shape.values()):
            fresh = {name: object() for name in other_indices}  # the body may use the same letters
            direction = contract(own_weights, {}).renamed(axes | fresh)
            length = constant(magnitude(direction.array) or 1)
            directions[variable] = apply(np.divide, direction, length).broadcast(shape)
            positions |= {fresh[name]: Labelled(np.arange(size), (name,)) for name, size in other_indices.items()}
            uses += other_indices
            weights = [length, *(weight for weight in weights if not axes.keys() & weight.labels)]
            over = {label: size for label, size in over.items() if label not in axes}
        else:
            label = object()
            directions[variable], positions[label] = _unit_directions(values, variable, label, env)
    difference = _central_difference(values, node, directions, env)
    return contract([take(difference, positions), *weights], over)


def _central_difference(
    values: TensorValues, node: s.Diff, directions: Mapping[s.Read, Labelled], env: Environment
) -> Labelled:
    """(f(x + h) - f(x - h)) / 2h, nested for each variable. The two signs are an axis, so the body is computed once."""
    perturbations, steps = [], {}
    for variable in node.variables:
        sign_axis, direction = object(), directions[variable]
        if variable.name in values.program.symmetric:
            row, column = len(variable.subs) - 2, len(variable.subs) - 1
            direction = apply(lambda a, b: (a + b) / 2, direction, direction.renamed({row: column, column: row}))
        step = steps[sign_axis] = values.step_for(values.unperturbed.tensor(variable.name))
        signs = Labelled(values.stencil, (sign_axis,))
        perturbations.append((variable.name, contract([signs, step, direction], {})))
    result = values.perturbed(perturbations).value(node.body, env)
    for sign_axis, step in steps.items():
        array, labels = result.broadcast({sign_axis: 2})
        result = apply(np.divide, Labelled((array[..., 0] - array[..., 1]) / 2, labels[:-1]), step)
    return result


def _unit_directions(
    values: TensorValues, variable: s.Read, label: Label, env: Environment
) -> tuple[Labelled, Labelled]:
    """A unit vector, along `label`, for each entry that the variable reads; and which one each subscript takes."""
    shape = values.shape(variable.name)
    numbers = np.arange(math.prod(shape.values()), dtype=float).reshape(tuple(shape.values()))
    read = values.subscripted(Labelled(numbers, tuple(shape)), dict(enumerate(variable.subs)), env)
    entries, which = np.unique(read.array, return_inverse=True)
    checked_shape([len(entries), numbers.size])
    directions = Labelled(1.0 * np.equal.outer(entries, numbers), (label, *shape))
    return directions, Labelled(np.where(np.isnan(read.array), -1, which.reshape(np.shape(read.array))), read.labels)


def _has_diff(node: s.Node) -> bool:
    return any(isinstance(part, s.Diff) for part in node.walk())


def index_uses(*nodes: s.Node) -> list[str]:
    """The name at every use of an index, in order, with repeats."""
    return [part.name for node in nodes for part in node.walk() if isinstance(part, s.Index)]

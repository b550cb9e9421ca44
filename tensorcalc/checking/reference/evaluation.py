"""The value of each kind of expression."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...ops import Op
from ...syntax import tree as s
from .arrays import ZERO, Array, Label, Labelled, apply, apply_in_turn, constant, contract, reduce_along
from .differences import weighted_sum
from .observations import Observations
from .tensors import Environment, TensorValues

_COMPARE = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_TOP_LEVEL = Environment()


class Evaluation(TensorValues):
    """Gives an expression its value, whose axes are labelled by its index names.

    Under a perturbation, `relu`, `max` and the like stay on the branch that they take at the point itself, so a finite
    difference beside a kink measures the slope on one side of it.
    """

    def value(self, node: s.Node, env: Environment = _TOP_LEVEL) -> Labelled:
        result = self._value(node, env)
        if self.noise is None or isinstance(node, s.Number | s.Size | s.Neg | s.Add):  # a sum gets noise term by term
            return result
        return Labelled(self._with_noise(result.array), result.labels)

    def _with_noise(self, array: Array) -> Array:
        return array if self.noise is None else array * (1 + 4e-15 * (self.noise.random(np.shape(array)) - 0.5))

    def _value(self, node: Any, env: Environment) -> Labelled:
        match node:
            case s.Read(name, subs):
                return env.argument if name == env.parameter else self._read(name, subs, env)
            case s.Index(name):
                if name in env.fixed_indices:
                    return constant(env.fixed_indices[name])
                return Labelled(np.arange(self.extents([node])[name], dtype=float), (name,))
            case s.Mul(factors, divisors):
                product = contract([self.value(factor, env) for factor in factors], {})
                return apply_in_turn(np.divide, [product, *(self.value(divisor, env) for divisor in divisors)])
            case s.Add(terms):
                return apply_in_turn(lambda a, b: self._with_noise(a + b), [self.value(term, env) for term in terms])
            case s.Neg(body):
                return apply(np.negative, self.value(body, env))
            case s.Number(number):
                return constant(number if number < 10**308 else np.inf)
            case s.Pi():
                return constant(math.pi)
            case s.Size() | s.Last():
                return constant(self.point.sizes[node.dim] - isinstance(node, s.Last))  # type: ignore[index]
            case s.Pow(base, exponent):
                return self._power(self.value(base, env), self.exact_value(exponent, env))
            case s.Call():
                return self._array_call(node, env) if s.is_array_call(node) else self._call(node, env)
            case s.Reduce("sum", indices, body, ()):
                return weighted_sum(self, body, self.extents(indices), [], env.inside(indices))
            case s.Reduce() | s.Softmax():
                return self._reduction(node, env.inside(node.indices))
            case s.Where(conds, body):
                return apply(np.where, self._mask(conds, env), self.value(body, env), ZERO)
            case s.Pad(s.Read(name, subs)):
                return self._read(name, subs, env, pad=True)
            case s.Pad(s.Call() as call):
                return self._array_call(call, env, pad=True)
            case s.Delta(subs) | s.Pad(s.Delta(subs)):
                return apply(lambda a, b: 1.0 * (a == b), *(self.exact_value(sub, env) for sub in subs))
            case s.LeviCivita(subs) | s.Pad(s.LeviCivita(subs)):
                return apply(_parity, *(self.exact_value(sub, env) for sub in subs))
        assert isinstance(node, s.Diff), f"{node} is no expression"
        return weighted_sum(self, node, {}, [], env)

    def _read(self, name: str, subs: Sequence[s.Node], env: Environment, pad: bool = False) -> Labelled:
        read = functools.partial(self.subscripted, subs=dict(enumerate(subs)), env=env)
        return read(self.tensor(name), outside=0.0) if pad else self._read_with_starts(name, subs, env, read)

    def _read_with_starts(
        self, name: str, subs: Sequence[s.Node], env: Environment, read: Callable[[Labelled], Labelled]
    ) -> Labelled:
        """Apply `read` to a tensor, or to its start where that is meant: `h[t-1]` at t = 0 reads `h[-1] = …`."""
        value = read(self.tensor(name))
        for position, start in self._starts(name).items():
            axis = self.program.starts[name].axis
            is_outside = not 0 <= position < self.shape(name)[axis]
            if is_outside and not isinstance(subs[axis], s.Colon):
                at_start = apply(np.equal, self.exact_value(subs[axis], env), constant(position))
                if np.any(at_start.array):
                    value = apply(np.where, at_start, read(self._statement_value(start, {})), value)
        return value

    def _unperturbed_value(self, node: s.Node, value: Labelled, env: Environment) -> Labelled:
        """The value at the point itself of an expression that has this `value` here."""
        if self.parent is None and env.argument is env.unperturbed_argument:
            return value
        return self.unperturbed.exact_value(node, env._replace(argument=env.unperturbed_argument))

    def _mask(self, conds: Sequence[s.Compare], env: Environment) -> Labelled:
        truths = [apply(_COMPARE[c.op], self.exact_value(c.left, env), self.exact_value(c.right, env)) for c in conds]
        return apply_in_turn(np.logical_and, [Labelled(np.True_), *truths])

    def _power(self, base: Labelled, exponent: Labelled) -> Labelled:
        result = apply(np.power, base, exponent)
        if exponent.labels or exponent.array % 1:  # only a whole power is sure to be defined for a negative base
            self.observations.note_domain(base, result)
        return result

    def _call(self, node: s.Call, env: Environment) -> Labelled:
        if node.name not in self.program.functions:
            return self._builtin(node, env)
        formula, argument = self.program.functions[node.name], self.value(node.args[0], env)
        if formula is None:
            return apply(self.point.values[node.name][node.primes], argument)
        return self._formula(formula, node.primes, argument, self._unperturbed_value(node.args[0], argument, env))

    def _builtin(self, node: s.Call, env: Environment) -> Labelled:
        op, args = node.builtin, [self.value(arg, env) for arg in node.operands]
        reference = op.reference
        assert reference, f"{op} has no reference"
        if op.kink:
            self.observations.note_piecewise(node, apply(op.kink, *args))
        if op.at_large_arguments == "saturates":
            self.observations.note_saturating(args[0])
        elif op.at_large_arguments == "oscillates":
            self.observations.note_periodic(args[0])
        if op.piecewise and op.kink and self.side is not None:
            result = apply(lambda *arrays: _keeping_nan(reference, arrays), *args, *args)
        elif op.piecewise:
            unperturbed = [self._unperturbed_value(arg, value, env) for arg, value in zip(node.operands, args)]
            result = apply(lambda *arrays: _keeping_nan(reference, arrays), *args, *unperturbed)
        else:
            result = apply(reference, *args)
        if op.domain:
            self.observations.note_domain(args[-1], result, op.domain)
        return result

    def _formula(self, formula: s.Formula, primes: int, argument: Labelled, unperturbed: Labelled) -> Labelled:
        """A function that the spec gives by a formula, with a central difference for each prime."""
        if not primes:
            return self.value(formula.body, Environment({}, formula.parameter, argument, unperturbed))
        step = apply(np.minimum, self.step_for(unperturbed), self.step)
        points = [apply(np.add, argument, contract([step, constant(steps)], {})) for steps in self.stencil]
        ahead, behind = (self._formula(formula, primes - 1, at, unperturbed) for at in points)
        return apply(lambda a, b, h: (a - b) / (2 * h), ahead, behind, step)

    def _reduction(self, node: s.Reduce | s.Softmax, env: Environment) -> Labelled:
        body, mask, over = self.value(node.body, env), self._mask(node.conds, env), self.extents(node.indices)
        if node.op == "sum":
            return reduce_along(np.sum, _masked(body, mask, 0), over)
        if node.op == "mean":
            return _mean(body, mask, over)
        if node.op == "prod":
            return reduce_along(np.prod, _masked(body, mask, 1), over)
        if node.op in ("max", "min"):  # the mean of the entries that win at the point itself
            scores = self._unperturbed_value(node.body, body, env) if self.side is None else body
            top, below_top = _from_maximum(scores if node.op == "max" else apply(np.negative, scores), mask, over)
            self.observations.note_kinks(node, below_top, expected=np.size(top.array))
            return _mean(body, apply(np.equal, below_top, ZERO), over)
        top, below_top = _from_maximum(body, mask, over)
        self.observations.note_saturating(_masked(below_top, mask, 0))
        log_total = apply(np.log, reduce_along(np.sum, apply(np.exp, below_top), over))
        if node.op == "logsumexp":
            return apply(np.add, top, log_total)
        logs = apply(np.subtract, below_top, log_total)
        return _masked(logs if node.op == "log_softmax" else apply(np.exp, logs), mask, 0)

    def _array_call(self, node: s.Call, env: Environment, pad: bool = False) -> Labelled:
        """An entry of a function of a whole array, such as `inv(C[k,:,:])[i,j]`."""
        name = node.array.name
        whole = {axis: self.shape(name)[axis] for axis, sub in enumerate(node.array.subs) if isinstance(sub, s.Colon)}
        subs = {axis: sub for axis, sub in enumerate(node.array_subs) if not isinstance(sub, s.Colon)}

        def read(matrices: Labelled) -> Labelled:
            observations = None if self.parent else self.observations
            result = _matrix_function(node.builtin, matrices.broadcast(whole), observations)
            return self.subscripted(result, subs, env, 0.0 if pad else np.nan)

        return read(self.tensor(name)) if pad else self._read_with_starts(name, node.array.subs, env, read)


def _masked(value: Labelled, mask: Labelled, otherwise: float) -> Labelled:
    return apply(np.where, mask, value, constant(otherwise))


def _mean(value: Labelled, mask: Labelled, over: Mapping[Label, int]) -> Labelled:
    return apply(np.divide, reduce_along(np.sum, _masked(value, mask, 0), over), reduce_along(np.sum, mask, over))


def _from_maximum(value: Labelled, mask: Labelled, over: Mapping[Label, int]) -> tuple[Labelled, Labelled]:
    """The maximum of the entries in the mask, and each entry less that maximum: -inf outside the mask."""
    scores = _masked(value, mask, -np.inf)
    top = reduce_along(np.max, scores, over, initial=-np.inf)
    return top, _masked(apply(np.subtract, scores, top), mask, -np.inf)


def _matrix_function(op: Op, matrices: Labelled, observations: Observations | None) -> Labelled:
    """A function of the last two axes. Conditioning is measured only if there are `observations` to note it in."""
    assert op.reference, f"{op} has no reference"
    array, labels = matrices
    labels = (*labels[:-2], *(labels[-2:][axis] for axis in op.result_from))
    undefined = ~np.isfinite(array).all(axis=(-2, -1))
    array = np.where(undefined[..., None, None], np.eye(*array.shape[-2:]), array)  # LAPACK may refuse a NaN
    if op.requires_symmetric:
        array = (array + array.mT) / 2
    own_axes = tuple(range(-len(op.result_from), 0))
    result = np.where(np.expand_dims(undefined, own_axes), np.nan, op.reference(array))
    if observations and array.size and (refused := np.isnan(result).any(own_axes) & ~undefined).any():
        observations.note_refused_matrices(array[refused])
    if observations and op.condition and array.size:
        observations.note_condition_numbers(np.where(np.isnan(result).any(own_axes), 1, op.condition(array)))
    return Labelled(result, labels)


def _keeping_nan(reference: Callable[..., Any], arrays: Sequence[Array]) -> Any:
    """A piecewise function of its arguments and their unperturbed values, which is NaN wherever any of those is."""
    undefined = functools.reduce(np.logical_or, map(np.isnan, arrays))
    return np.where(undefined, np.nan, reference(*arrays))


def _parity(*positions: Array) -> Any:
    """The Levi-Civita symbol: the sign of a permutation, or 0 if a position repeats."""
    return math.prod((np.sign(b - a) for n, a in enumerate(positions) for b in positions[n + 1 :]), start=np.float64(1))

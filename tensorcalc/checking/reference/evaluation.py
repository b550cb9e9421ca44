"""The value of each kind of expression."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...syntax import tree as s
from .differences import total
from .fields import ZERO, Array, Field, Label, apply, chain, constant, contract, take
from .reductions import matrix_function, reduction
from .tensors import Scope, Tensors

_COMPARE = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


class Evaluation(Tensors):
    """Gives an expression its value, whose axes are labelled by its index names."""

    def _read(self, name: str, subs: Sequence[s.Node], scope: Scope, pad: bool = False) -> Field:
        at = functools.partial(self.indexed, subs=dict(enumerate(subs)), scope=scope)
        return at(self.tensor(name), outside=0.0) if pad else self._with_starts(name, subs, scope, at)

    def _with_starts(self, name: str, subs: Sequence[s.Node], scope: Scope, read: Callable[[Field], Field]) -> Field:
        """What `read` makes of a tensor, or of one of its starts where the subscripts lie just outside it."""
        value = read(self.tensor(name))
        for position, start in self._starts(name).items():
            axis = self.program.starts[name].axis
            if not 0 <= position < self.shape(name)[axis] and not isinstance(subs[axis], s.Colon):
                here = apply(np.equal, self.position(subs[axis], scope), constant(position))
                if np.any(here.array):
                    value = apply(np.where, here, read(self._statement(start, {})), value)
        return value

    def indexed(self, field: Field, subs: Mapping[Any, s.Node], scope: Scope, outside: float = np.nan) -> Field:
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

    def value(self, node: s.Node, scope: Scope = Scope()) -> Field:  # noqa: B008
        result = self._value(node, scope)
        exact = self.noise is None or isinstance(node, s.Number | s.Size | s.Neg | s.Add)  # a sum rounds as it goes
        return result if exact else Field(self._rounded(result.array), result.labels)

    def _rounded(self, array: Array) -> Array:
        return array if self.noise is None else array * (1 + 4e-15 * (self.noise.random(np.shape(array)) - 0.5))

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
                return chain(np.divide, [product, *(self.value(divisor, scope) for divisor in divisors)])
            case s.Add(terms):
                return chain(lambda a, b: self._rounded(a + b), [self.value(term, scope) for term in terms])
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
                return self._matrix(node, scope) if s.is_array_call(node) else self._call(node, scope)
            case s.Reduce("sum", indices, body, ()):
                return total(self, body, self.extents(indices), [], scope.binding(indices))
            case s.Reduce() | s.Softmax():
                return self._reduction(node, scope.binding(node.indices))
            case s.Where(conds, body):
                return apply(np.where, self._mask(conds, scope), self.value(body, scope), ZERO)
            case s.Pad(s.Read(name, subs)):
                return self._read(name, subs, scope, pad=True)
            case s.Pad(s.Call() as matrix):
                return self._matrix(matrix, scope, pad=True)
            case s.Delta(subs) | s.Pad(s.Delta(subs)):
                return apply(lambda a, b: 1.0 * (a == b), *(self.position(sub, scope) for sub in subs))
            case s.LeviCivita(subs) | s.Pad(s.LeviCivita(subs)):
                return apply(_parity, *(self.position(sub, scope) for sub in subs))
        return total(self, node, {}, [], scope)

    def _held(self, node: s.Node, value: Field, scope: Scope) -> Field:
        """The value that an expression has when nothing is nudged."""
        if self.parent is None and scope.argument is scope.at_rest:
            return value
        return self.rest.position(node, scope._replace(argument=scope.at_rest))

    def _mask(self, conds: Sequence[s.Compare], scope: Scope) -> Field:
        truths = [apply(_COMPARE[c.op], self.position(c.left, scope), self.position(c.right, scope)) for c in conds]
        return chain(np.logical_and, [Field(np.True_), *truths])

    def _power(self, base: Field, exponent: Field) -> Field:
        result = apply(np.power, base, exponent)
        return self.hazards.of_domain(base, result) if exponent.labels or exponent.array % 1 else result

    def _call(self, node: s.Call, scope: Scope) -> Field:
        if node.name not in self.program.functions:
            return self._builtin(node, scope)
        formula, argument = self.program.functions[node.name], self.value(node.args[0], scope)
        if formula is None:
            return apply(self.point.values[node.name][node.primes], argument)
        return self._formula(formula, node.primes, argument, self._held(node.args[0], argument, scope))

    def _builtin(self, node: s.Call, scope: Scope) -> Field:
        op, args = node.builtin, [self.value(arg, scope) for arg in node.operands]
        reference = op.reference
        assert reference, f"{op} has no reference"
        if op.kink:
            self.hazards.of_pieces(node, apply(op.kink, *args))
        if op.hazard:
            (self.hazards.of_growth if op.hazard == "saturates" else self.hazards.of_waves)(args[0])
        if op.piecewise:
            held = [self._held(arg, value, scope) for arg, value in zip(node.operands, args)]
            result = apply(lambda *arrays: _on_piece(reference, arrays), *args, *held)
        else:
            result = apply(reference, *args)
        return self.hazards.of_domain(args[-1], result, op.domain) if op.domain else result

    def _formula(self, formula: s.Formula, primes: int, argument: Field, at_rest: Field) -> Field:
        if not primes:
            return self.value(formula.body, Scope({}, formula.parameter, argument, at_rest))
        step = apply(np.minimum, self.step_for(at_rest), self.step)
        ahead, behind = (
            self._formula(formula, primes - 1, apply(move, argument, step), at_rest) for move in (np.add, np.subtract)
        )
        return apply(lambda a, b, h: (a - b) / (2 * h), ahead, behind, step)

    def _reduction(self, node: s.Reduce | s.Softmax, scope: Scope) -> Field:
        body, mask = self.value(node.body, scope), self._mask(node.conds, scope)
        held = functools.partial(self._held, node.body, body, scope)
        return reduction(node.op, body, held, mask, self.extents(node.indices), self.hazards)

    def _matrix(self, node: s.Call, scope: Scope, pad: bool = False) -> Field:
        name, subs = node.array.name, dict(enumerate(node.array_subs))
        square = {axis: self.shape(name)[axis] for axis, sub in enumerate(node.array.subs) if isinstance(sub, s.Colon)}
        at = {axis: sub for axis, sub in subs.items() if not isinstance(sub, s.Colon)}

        def read(matrices: Field) -> Field:
            result = matrix_function(node.builtin, matrices.filled(square), None if self.parent else self.hazards)
            return self.indexed(result, at, scope, 0.0 if pad else np.nan)

        return read(self.tensor(name)) if pad else self._with_starts(name, node.array.subs, scope, read)


def _on_piece(reference: Callable[..., Any], arrays: Sequence[Array]) -> Any:
    """A piecewise function of the first half of the arrays, on the piece that the second half lies on."""
    undefined = functools.reduce(np.logical_or, map(np.isnan, arrays))
    return np.where(undefined, np.nan, reference(*arrays))


def _parity(*positions: Array) -> Any:
    return math.prod((np.sign(b - a) for n, a in enumerate(positions) for b in positions[n + 1 :]), start=np.float64(1))

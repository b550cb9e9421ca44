"""Recognises the factor by which a result is off: a constant, perhaps times N, sqrt(N) or N / (N - 1) for a size N."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...algebra.indices import Dim
from ...syntax import Program, unparse
from ...syntax import tree as s
from ...syntax.arithmetic import is_contraction, negated, number, product
from ..comparison import is_close
from ..inputs.sampler import Sample, Sampler
from ..reference.arrays import Array

_LARGEST_DENOMINATOR = 64  # of a constant that is shown as a fraction


def ratio(expected: Array, found: Array) -> float | None:
    """The c for which expected = c * found, if there is one."""
    defined = np.isfinite(expected) & np.isfinite(found)
    c = np.sum(expected * found, where=defined) / np.sum(found * found, where=defined)
    return float(c) if np.isfinite(c) and c and is_close(expected, c * found) else None


class MissingFactor(NamedTuple):
    """A constant times some functions of a size, and divided by others."""

    constant: Fraction
    above: tuple[s.Node, ...] = ()
    below: tuple[s.Node, ...] = ()
    explanation: str = ""  # ", where N is …", if the spec has not named the size

    def times(self, node: s.Node) -> s.Node:
        """The node times this factor, with constants merged and sizes cancelled: 2 / N times `N * x / 4` is `x / 2`."""
        if isinstance(node, s.Neg):
            return negated(self.times(node.body))
        if self.constant < 0:
            return negated(self._replace(constant=-self.constant).times(node))
        if is_contraction(node):
            return node.replace(body=self.times(node.body))
        own = node if isinstance(node, s.Mul) else s.Mul((node,))
        above, below, constant = [*self.above, *own.factors], [*own.divisors, *self.below], self.constant
        for parts, opposite, power in ((above, below, 1), (below, above, -1)):
            for part in list(parts):
                if isinstance(part, s.Number) and part.value:
                    parts.remove(part)
                    constant *= Fraction(part.value) ** power
                elif part in opposite:
                    parts.remove(part)
                    opposite.remove(part)
        constant = _simplest_number(float(constant))
        if 1 < constant.denominator <= _LARGEST_DENOMINATOR:
            return product([number(constant.numerator), *above], [number(constant.denominator), *below])
        return product([number(constant), *above], below)

    def __str__(self) -> str:
        return unparse(self.times(s.Number(1)))

    @property
    def mistake(self) -> str:
        """The mistake of leaving this factor out, or "" if that is none."""
        return {"1": "", "-1": "a wrong sign"}.get(str(self), f"a missing factor of {self}{self.explanation}")


def recognised_factor(sampler: Sampler, samples: Sequence[Sample], ratios: Sequence[float]) -> MissingFactor | None:
    """The simplest factor that has these values at the samples, if any has."""
    one = Fraction(1)
    candidates = [(MissingFactor(one), np.ones(len(samples)))]
    for dim in sampler.sizes.used:
        size, explanation = size_node(sampler.program, dim)
        root, less_one = s.Call("sqrt", (size,)), s.Add((size, number(-1)))
        n = np.array([sample.point.sizes[dim] for sample in samples], float)
        for above, below, values in [((size,), (), n), ((root,), (), n**0.5), ((size,), (less_one,), n / (n - 1))]:
            candidates.append((MissingFactor(one, above, below, explanation), values))
            candidates.append((MissingFactor(one, below, above, explanation), 1 / values))
    fitting = []
    for candidate, values in candidates:
        constants = np.divide(ratios, values)
        if np.all(np.isfinite(constants)) and constants[0] and np.allclose(constants, constants[0], 1e-7, 0):
            fitting.append(candidate._replace(constant=_simplest_number(constants[0], digits=12)))
    return min(fitting, key=lambda c: abs(c.constant.numerator) * c.constant.denominator, default=None)


def _simplest_number(value: float, digits: int = 11) -> Fraction:
    """The simple fraction or short decimal that the value stands for, or else its first digits."""
    simple = [Fraction(value).limit_denominator(_LARGEST_DENOMINATOR), Fraction(f"{value:.6g}")]
    return next((c for c in simple if math.isclose(c, value, rel_tol=1e-9)), Fraction(f"{value:.{digits}g}"))


def size_node(program: Program, dim: Dim) -> tuple[s.Size, str]:
    """The size by its name, or else by a new name and a clause that explains it."""
    if names := [name for name, named in program.sizes.items() if named is dim]:
        return s.Size(names[0], dim), ""
    name = program.names.fresh("N")
    return s.Size(name, dim), f", where {name} is {describe_size(program, dim)}"


def describe_size(program: Program, dim: Dim) -> str:
    """How the user would refer to a size that has no name: "the size of n in X[n,d]"."""
    for name in (*program.inputs, *program.definitions):
        if dim in program.dims[name]:
            indices = program.index_names[name]
            return f"the size of {indices[program.dims[name].index(dim)]} in {name}[{','.join(indices)}]"
    return "the size of a summed index"

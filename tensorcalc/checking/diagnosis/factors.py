"""The constant, or the function of a size, by which a result is off."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...algebra.indices import Dim
from ...syntax import tree as s
from ...syntax import unparse
from ..inputs.space import Sample, Space
from ..reference.fields import Array, largest
from .edits import is_contraction, negated, number, times


def close(a: Array, b: Array, rtol: float = 1e-7) -> bool:
    """Whether b is a, wherever a is defined; by default, as nearly as a diagnosis needs."""
    if a.shape != b.shape:
        return False
    defined = np.isfinite(a)
    a, b = a[defined], b[defined]
    return bool(np.all(np.abs(a - b) <= rtol * (np.abs(a) + (largest(a) or 1e-3) / 100)))


def ratio(wanted: Array, given: Array) -> float | None:
    """The c for which wanted = c * given, if there is one."""
    defined = np.isfinite(wanted) & np.isfinite(given)
    c = np.sum(wanted * given, where=defined) / np.sum(given * given, where=defined)
    return float(c) if np.isfinite(c) and c and close(wanted, c * given) else None


class Factor(NamedTuple):
    """A constant times some sizes, and divided by others. `legend` explains a size that the spec has not named."""

    constant: Fraction
    above: tuple[s.Node, ...] = ()
    below: tuple[s.Node, ...] = ()
    legend: str = ""

    def of(self, node: s.Node) -> s.Node:
        """The node times this factor, with constants merged and sizes cancelled."""
        if isinstance(node, s.Neg):
            return negated(self.of(node.body))
        if is_contraction(node):
            inner = self._replace(constant=abs(self.constant)).of(node.body)
            return negated(node.replace(body=inner)) if self.constant < 0 else node.replace(body=inner)
        own = node if isinstance(node, s.Mul) else s.Mul((node,))
        above, below, size = [*self.above, *own.factors], [*own.divisors, *self.below], abs(self.constant)
        for parts, others, power in ((above, below, 1), (below, above, -1)):
            for part in list(parts):
                if isinstance(part, s.Number) and part.value:
                    parts.remove(part)
                    size *= Fraction(part.value) ** power
                elif part in others:
                    parts.remove(part)
                    others.remove(part)
        size = _snapped(float(size))
        top, bottom = (size.numerator, size.denominator) if size.denominator <= 64 else (size, 1)
        result = times(s.Mul((number(top), *above)), divisors=[*[number(bottom)] * (bottom != 1), *below])
        return negated(result) if self.constant < 0 else result

    def __str__(self) -> str:
        return unparse(self.of(s.Number(1)))

    @property
    def mistake(self) -> str:
        """The mistake of leaving this factor out, or "" if that is none."""
        return {"1": "", "-1": "a wrong sign"}.get(str(self), f"a missing factor of {self}{self.legend}")


def factor(space: Space, samples: Sequence[Sample], ratios: Sequence[float]) -> Factor | None:
    """The constant, or the simple function of a size, that has these values at the samples."""
    options = [(Factor(Fraction(1)), [1.0] * len(samples))]
    for dim in space.sizing.used:
        size, legend = size_of(space, dim)
        root, less = s.Call("sqrt", (size,)), s.Add((size, number(-1)))
        n = np.array([sample.point.sizes[dim] for sample in samples], float)
        for above, below, value in [((size,), (), n), ((root,), (), n**0.5), ((size,), (less,), n / (n - 1))]:
            options += [(Factor(Fraction(1), above, below, legend), value.tolist())]
            options += [(Factor(Fraction(1), below, above, legend), (1 / value).tolist())]
    fitting = []
    for option, values in options:
        constants = np.divide(ratios, values)
        if np.all(np.isfinite(constants)) and constants[0] and np.allclose(constants, constants[0], 1e-7, 0):
            fitting.append(option._replace(constant=_snapped(constants[0], digits=12)))
    return min(fitting, key=lambda c: abs(c.constant.numerator) * c.constant.denominator, default=None)


def _snapped(value: float, digits: int = 11) -> Fraction:
    """The simple fraction or short decimal that the value stands for, or else its first digits."""
    simple = [Fraction(value).limit_denominator(64), Fraction(f"{value:.6g}")]
    return next((c for c in simple if math.isclose(c, value, rel_tol=1e-9)), Fraction(f"{value:.{digits}g}"))


def size_of(space: Space, dim: Dim) -> tuple[s.Size, str]:
    """The size by its name, or else by a new name and a clause that explains it."""
    program = space.program
    if names := [name for name, named in program.sizes.items() if named is dim]:
        return s.Size(names[0], dim), ""
    name = program.names.fresh("N")
    return s.Size(name, dim), f", where {name} is {axis_of(space, dim)}"


def axis_of(space: Space, dim: Dim) -> str:
    """How the user would refer to a size."""
    program = space.program
    for name in (*program.inputs, *program.definitions):
        if dim in program.dims[name]:
            indices = program.index_names[name]
            return f"the size of {indices[program.dims[name].index(dim)]} in {name}[{','.join(indices)}]"
    return "the size of a summed index"

"""What is wrong with a refuted claim or function: the small edit that mends it, and the special cases that hide it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..algebra.indices import Dim
from ..notation import syntax as s
from ..notation import unparse
from . import kinds
from .comparison import Agreement, Judge, Mismatch, judged
from .edits import is_contraction, negated, number, times
from .fields import Array, largest
from .space import Domain, Sample, Space

_MOST_TRIED = 24


def witnesses(space: Space, judge: Judge, found: Mismatch) -> list[Sample]:
    """A few samples at which the mistake shows, at different sizes, the most telling first."""
    rng = space.rng(6)
    layouts = list(itertools.islice(space.sizing.layouts(rng), 6))
    fitted = [space.sizing.fitted(layouts[n], rng) for n in (0, 2, 3, 5)]
    samples = [next(space.at(sizes, rng)) for sizes in fitted if sizes is not None]
    return [sample for sample in samples if isinstance(judged(judge, sample), Mismatch)] + [found.sample]


def close(a: Array, b: Array) -> bool:
    """Whether b is a, wherever a is defined, as nearly as a diagnosis needs."""
    if a.shape != b.shape:
        return False
    defined = np.isfinite(a)
    a, b = a[defined], b[defined]
    return bool(np.all(np.abs(a - b) <= 1e-7 * np.abs(a) + 1e-9 * (largest(a) or 1e-3)))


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
        size, legend = _size(space, dim)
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


def _size(space: Space, dim: Dim) -> tuple[s.Size, str]:
    program = space.program
    if names := [name for name, named in program.sizes.items() if named is dim]:
        return s.Size(names[0], dim), ""
    name = program.fresh("N")
    return s.Size(name, dim), f", where {name} is {_axis(space, dim)}"


def _axis(space: Space, dim: Dim) -> str:
    """How the user would refer to a size."""
    program = space.program
    for name in (*program.inputs, *program.definitions):
        if dim in program.dims[name]:
            indices = program.index_names[name]
            return f"the size of {indices[program.dims[name].index(dim)]} in {name}[{','.join(indices)}]"
    return "the size of a summed index"


def special_cases(space: Space, judge: Judge, samples: Sequence[Sample]) -> list[str]:
    """The circumstances in which a mistake makes no difference."""
    rng = space.rng(7)

    def holds(layouts: Sequence[Any], change: Domain) -> bool:
        agreed = 0
        for sizes in [*layouts] * 4:
            sample = space.random(sizes, space.domain | change, rng)
            if isinstance(outcome := judged(judge, sample), Mismatch):
                return False
            agreed += isinstance(outcome, Agreement) and sample.trouble.strain <= samples[0].trouble.strain
        return agreed >= 3

    layouts = [sample.point.sizes for sample in samples]
    if holds(layouts, {}):
        return []
    found = []
    for cases in _restrictions(space):
        found += [text for text, change in itertools.islice(cases, _MOST_TRIED) if holds(layouts, change)]
        if found:
            return [f"it holds only if {', or if '.join(found)}"]
    wanted = {dim: layouts[0][dim] for dim in space.sizing.free}
    shapes = {name: options[0] for name, options in space.narrowing.shapes.items()}
    free = [dim for dim in wanted if dim in space.sizing.used]
    for dims in [*([dim] for dim in free[:8] if len(free) > 1), free]:
        ones = space.sizing.completed(wanted | dict.fromkeys(dims, 1), shapes)
        if dims and ones and all(ones[0][dim] == 1 for dim in dims) and holds(ones, {}):
            size, legend = _size(space, dims[0])
            which = f", where {_axis(space, dims[0]) if legend else size.name} is 1" if dims is not free else ""
            return [f"it holds only at size 1{which}"]
    return []


def _restrictions(space: Space) -> Iterator[Iterator[tuple[str, Domain]]]:
    """Groups of ways to restrict the inputs. A later group matters only if no earlier one explains anything."""
    program = space.program
    tensors = [name for name in space.open if name in space.inputs]
    squares = [name for name in tensors if kinds.is_square(program.dims[name]) and name not in program.symmetric]
    mirrored = {name: space.domain[name].then("symmetric", kinds.mirrored) for name in squares}
    yield ((f"{name} is positive", {name: space.domain[name].then("positive", np.abs)}) for name in tensors)
    yield itertools.chain(
        ((f"{name} is symmetric", {name: mirrored[name]}) for name in squares),
        (
            (f"{name} sums to 1 over {index}", {name: kinds.summing_to_one(axis)})
            for name in tensors
            for axis, index in enumerate(program.index_names[name])
        ),
    )
    pairs = itertools.combinations(squares, 2)
    yield ((f"{a} and {b} are symmetric", {a: mirrored[a], b: mirrored[b]}) for a, b in pairs)

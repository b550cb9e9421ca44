"""What the user gives to a check by keyword: arrays, sizes, functions, kinds of values and Hypothesis strategies."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...errors import TensorCalcError
from ...execution import Compiled, lookup_checker
from ...execution.arguments import as_array
from ...syntax import Program
from ...syntax import tree as s
from ..reference.arrays import Array, magnitude
from .kinds import Kind, Shape, mirrored


class GivenFunction:
    """What the user gave for an unknown function, as in f="tanh". Item n is its derivative of order n, a callable."""

    def __init__(self, name: str, given: Any) -> None:
        self.name, self.given = name, given
        self._compiled = functools.cache(self._compile)
        self(np.ones(1))  # refuses a bad binding now

    def _compile(self, order: int) -> Compiled:
        """The spec `y[i] = f'(x[i])`, with `order` primes."""
        x, y = (s.Read(self.name + letter, (s.Index(self.name + "i"),)) for letter in "xy")
        statements = [s.Declare("function", (s.Read(self.name),)), s.Define(y, s.Call(self.name, (x,), order))]
        return Compiled(Program(statements), [y.name])  # type: ignore[arg-type]

    def __call__(self, x: Any) -> Any:
        return self[0](x)

    def __getitem__(self, order: int) -> Callable[[Any], Any]:
        compiled, name = self._compiled(order), self.name
        return lambda x: np.reshape(compiled(**{name: self.given, name + "x": np.ravel(x)}), np.shape(x))


@dataclass(frozen=True)
class Constraints:
    """The keywords of `spec.check(t=simplex, W=array, N=4)`, in one form. A given array is a kind with one value."""

    kinds: dict[str, Kind] = field(default_factory=dict)  # of each input and function that the user named
    shapes: dict[str, list[Shape]] = field(default_factory=dict)  # those that an input may have, where that is settled
    sizes: dict[str, int] = field(default_factory=dict)
    fixed: frozenset[str] = frozenset()  # the inputs and functions that have just one value

    @classmethod
    def from_keywords(cls, program: Program, keywords: Mapping[str, Any], seed: int) -> Constraints:
        """Sort the user's keywords, and refuse those that the spec has no use for or forbids."""
        if not keywords:
            return cls()
        tensors, sizes, formulas, callables = Compiled(program, list(program.dims)).arguments(keywords)
        fixed, shapes = {*formulas, *callables}, {}
        kinds = {name: _one_of([GivenFunction(name, value)]) for name, value in (formulas | callables).items()}
        for name, value in tensors.items():
            if isinstance(value, Kind):
                kinds[name] = value
            elif callable(value):
                kinds[name] = _from_function_of_shape(name, value, seed)
            else:
                arrays = _arrays(name, value, seed)
                kinds[name] = _one_of(arrays)
                if not _is_strategy(value):
                    fixed.add(name)
                gives_entries = _is_strategy(value) and not any(array.ndim for array in arrays)
                if not gives_entries:
                    shapes[name] = list(dict.fromkeys(array.shape for array in arrays))
        constraints = cls(kinds, shapes, sizes, frozenset(fixed))
        constraints._refuse_forbidden_values(program, np.random.default_rng(seed))
        return constraints

    @property
    def first_shapes(self) -> dict[str, Shape]:
        """One shape for each input whose shapes are settled."""
        return {name: options[0] for name, options in self.shapes.items()}

    def within(self, program: Program) -> Constraints:
        """The same without the arrays for inputs that this program lacks."""
        return replace(self, shapes={name: shapes for name, shapes in self.shapes.items() if name in program.dims})

    def at_any_size(self) -> Constraints:
        """The same without what fixes a size."""
        kinds = {name: kind for name, kind in self.kinds.items() if not any(self.shapes.get(name, ()))}
        return Constraints(kinds, fixed=self.fixed.intersection(kinds))

    def _refuse_forbidden_values(self, program: Program, rng: np.random.Generator) -> None:
        """Refuse shapes that disagree, a lookup out of range, and a matrix that is not as symmetric as declared."""
        shapes = self.first_shapes
        sizes = program.shapes.resolve(shapes, self.sizes)
        if lookups := {name: self.kinds[name].random(rng, shapes[name]) for name in self.fixed & program.integers}:
            lookup_checker(program, program.definitions, sizes, lookups)(lookups)
        for name in (name for name in program.inputs if name in self.fixed & program.symmetric):
            matrix = self.kinds[name].random(rng, shapes[name])
            if not np.allclose(matrix, mirrored(matrix), rtol=0, atol=1e-6 * magnitude(matrix), equal_nan=True):
                fix = f"Pass ({name} + {name}.T) / 2, or drop the declaration."
                raise TensorCalcError(f"{name} is declared symmetric, but it is not", program.span(name), fix)


def _is_strategy(value: Any) -> bool:
    strategies = sys.modules.get("hypothesis.strategies")
    return strategies is not None and isinstance(value, strategies.SearchStrategy)


def _arrays(name: str, value: Any, seed: int) -> list[Array]:
    """The array given, or a stock of those that a strategy gives."""
    if not _is_strategy(value):
        return [as_array(name, value, None).astype(float)]
    from .search import examples

    if arrays := [as_array(name, example, None).astype(float) for example in examples(value, 50, seed)]:
        return arrays
    raise TensorCalcError(f"the strategy for {name} gives no values", fix="Loosen its filter.")


def _one_of(values: Sequence[Any]) -> Kind:
    """One of the values that has the shape wanted, or else an array filled with them."""

    def draw(rng: np.random.Generator, shape: Shape) -> Any:
        fitting = [value for value in values if getattr(value, "shape", ()) == shape]
        return fitting[rng.integers(len(fitting))] if fitting else rng.choice(np.array(values), shape)

    return Kind("as given", draw, finish=lambda value: value)


def _from_function_of_shape(name: str, function: Callable[[Shape], Any], seed: int) -> Kind:
    """The kind for a function that is passed a shape, and returns an array or a strategy of arrays."""

    @functools.cache
    def kind(shape: Shape) -> Kind:
        arrays = _arrays(name, function(shape), seed)
        if wrong := [array.shape for array in arrays if array.shape != shape]:
            raise TensorCalcError(f"the function given for {name} was asked for shape {shape}, and gave {wrong[0]}")
        return _one_of(arrays)

    return Kind("as given", lambda rng, shape: kind(shape).random(rng, shape))

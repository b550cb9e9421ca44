"""What the user fixes or narrows: arrays, sizes, functions, kinds of values and Hypothesis strategies."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...errors import TensorCalcError
from ...execution import Compiled
from ...execution.arrays import as_array
from ...syntax import Program
from ...syntax import tree as s
from ..reference.fields import Array, largest
from .kinds import Kind, Shape, mirrored


class Bound:
    """The function that the user gave for an unknown one. Item n is its derivative of order n, as a callable."""

    def __init__(self, name: str, given: Any) -> None:
        self.name, self.given = name, given
        self._compiled = functools.cache(self._compile)
        self(np.ones(1))  # refuses a bad binding now

    def _compile(self, order: int) -> Compiled:
        x, y = (s.Read(self.name + letter, (s.Index(self.name + "i"),)) for letter in "xy")
        statements = [s.Declare("function", (s.Read(self.name),)), s.Define(y, s.Call(self.name, (x,), order))]
        return Compiled(Program(statements), [y.name])  # type: ignore[arg-type]

    def __call__(self, x: Any) -> Any:
        return self[0](x)

    def __getitem__(self, order: int) -> Callable[[Any], Any]:
        compiled, name = self._compiled(order), self.name
        return lambda x: np.reshape(compiled(**{name: self.given, name + "x": np.ravel(x)}), np.shape(x))


@dataclass(frozen=True)
class Narrowing:
    """The kind of each narrowed input and function, the shapes that go with given arrays, and given sizes."""

    kinds: dict[str, Kind] = field(default_factory=dict)
    shapes: dict[str, list[Shape]] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    constant: frozenset[str] = frozenset()

    @classmethod
    def of(cls, program: Program, narrowed: Mapping[str, Any], seed: int) -> Narrowing:
        if not narrowed:
            return cls()
        tensors, sizes, formulas, callables = Compiled(program, list(program.dims)).arguments(narrowed)
        rng, constant, shapes = np.random.default_rng(seed), {*formulas, *callables}, {}
        kinds = {name: _among([Bound(name, value)]) for name, value in (formulas | callables).items()}
        for name, value in tensors.items():
            if isinstance(value, Kind):
                kinds[name] = value
            elif callable(value):
                kinds[name] = _by_shape(name, value, seed)
            else:
                arrays = _arrays(name, value, seed)
                kinds[name] = _among(arrays)
                if not _is_strategy(value):
                    constant.add(name)
                if not _is_strategy(value) or any(array.ndim for array in arrays):
                    shapes[name] = list(dict.fromkeys(array.shape for array in arrays))
        known = program.shapes.resolve({name: options[0] for name, options in shapes.items()}, sizes)
        lookups = {name: kinds[name].random(rng, shapes[name][0]) for name in constant & program.integers}
        program.ranges.check_lookups(program.definitions, known, lookups)
        for name in (name for name in program.inputs if name in constant & program.symmetric):
            matrix = kinds[name].random(rng, shapes[name][0])
            if not np.allclose(matrix, mirrored(matrix), rtol=0, atol=1e-6 * largest(matrix), equal_nan=True):
                fix = f"Pass ({name} + {name}.T) / 2, or drop the declaration."
                raise TensorCalcError(f"{name} is declared symmetric, but it is not", program.span(name), fix)
        return cls(kinds, shapes, sizes, frozenset(constant))

    def within(self, program: Program) -> Narrowing:
        """The same without the arrays for inputs that this program lacks."""
        return replace(self, shapes={name: shapes for name, shapes in self.shapes.items() if name in program.dims})

    def at_any_size(self) -> Narrowing:
        """The same without what fixes a size."""
        kinds = {name: kind for name, kind in self.kinds.items() if not any(self.shapes.get(name, ()))}
        return Narrowing(kinds, constant=self.constant.intersection(kinds))


def _is_strategy(value: Any) -> bool:
    strategies = sys.modules.get("hypothesis.strategies")
    return strategies is not None and isinstance(value, strategies.SearchStrategy)


def _arrays(name: str, value: Any, seed: int) -> list[Array]:
    """The array given, or a stock of those that a strategy gives."""
    if not _is_strategy(value):
        return [as_array(name, value, None).astype(float)]
    from .search import examples

    if arrays := [as_array(name, example, None).astype(float) for example in examples(value, 60, seed)]:
        return arrays[len(arrays) // 6 :]  # the first few are degenerate on purpose
    raise TensorCalcError(f"the strategy for {name} gives no values", fix="Loosen its filter.")


def _among(values: Sequence[Any]) -> Kind:
    """One of the values that has the shape wanted, or else an array filled with them."""

    def draw(rng: np.random.Generator, shape: Shape) -> Any:
        fitting = [value for value in values if getattr(value, "shape", ()) == shape]
        return fitting[rng.integers(len(fitting))] if fitting else rng.choice(np.array(values), shape)

    return Kind("as given", draw, finish=lambda value: value)


def _by_shape(name: str, strategy_for: Callable[[Shape], Any], seed: int) -> Kind:
    @functools.cache
    def kind(shape: Shape) -> Kind:
        arrays = _arrays(name, strategy_for(shape), seed)
        if wrong := [array.shape for array in arrays if array.shape != shape]:
            raise TensorCalcError(f"the function given for {name} was asked for shape {shape}, and gave {wrong[0]}")
        return _among(arrays)

    return Kind("as given", lambda rng, shape: kind(shape).random(rng, shape))

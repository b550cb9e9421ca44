"""A compiled function of arrays by position, and its products with its Jacobian, which are such functions too."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..additions import Additions, as_tuple
from ..arrays import is_foreign
from ..compiled import Compiled


@dataclass(frozen=True, eq=False)
class Pass:
    """`names` are the inputs that the arrays stand for, and `rest` has the other keywords of the call."""

    compiled: Compiled
    names: tuple[str, ...]
    rest: Mapping[str, Any]

    def inputs(self, arrays: Sequence[Any]) -> dict[str, Any]:
        return {**self.rest, **dict(zip(self.names, arrays))}

    def __call__(self, *arrays: Any) -> tuple[Any, ...]:
        return as_tuple(self.compiled(**self.inputs(arrays)))

    def plainly(self, *arrays: Any) -> tuple[Any, ...]:
        """The results, by the library's own operations whatever may be differentiating them."""
        from .calling import call

        return (
            as_tuple(call(self.compiled, self.inputs(arrays), derive=False))
            if any(map(is_foreign, arrays))
            else self(*arrays)
        )

    def variables(self, wanted: Sequence[bool]) -> list[int]:
        """The positions of the arrays that are wanted and can be varied."""
        return [n for n, name in enumerate(self.names) if wanted[n] and name not in self.compiled.program.integers]

    def vjp(self, variables: Sequence[int]) -> Pass:
        """From the arrays and a cotangent for each result, to the gradient of each variable."""
        return self._derived(_vjp, variables)

    def jvp(self, variables: Sequence[int]) -> Pass:
        """From the arrays and a tangent for each variable, to the tangent of each result."""
        return self._derived(_jvp, variables)

    def _derived(self, derive: Callable[..., tuple[Compiled, list[str]]], variables: Sequence[int]) -> Pass:
        compiled, names = self.compiled, tuple(self.names[n] for n in variables)
        derived, seeds = compiled.cached(compiled.foreign, (derive, names), lambda: derive(compiled, names))
        return Pass(derived, (*self.names, *seeds), self.rest)


def _vjp(compiled: Compiled, variables: Sequence[str]) -> tuple[Compiled, list[str]]:
    new = Additions(compiled.program)
    seeds = [new.fresh("d" + output) for output in compiled.names]
    for variable in variables:
        new.derivative(*(((output, variable), {0: seed}) for output, seed in zip(compiled.names, seeds)))
    return new.compiled(), seeds


def _jvp(compiled: Compiled, variables: Sequence[str]) -> tuple[Compiled, list[str]]:
    new = Additions(compiled.program)
    seeds = [new.fresh("d" + variable) for variable in variables]
    for output in compiled.names:
        new.derivative(*(((output, variable), {1: seed}) for variable, seed in zip(variables, seeds)))
    return new.compiled(), seeds

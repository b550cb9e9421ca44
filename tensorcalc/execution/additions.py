"""Derivatives that the user did not write, but another library asks for: an optimiser, or a library's autodiff."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

from ..syntax import Program
from ..text import read


class AddedDerivatives:
    """Writes `diff` lines for a program, under names that it does not use. `names` has those of the new tensors."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.lines: list[str] = []
        self.names: list[str] = []
        self.numbers = count()

    def fresh(self, stem: str) -> str:
        return self.program.names.fresh(f"{stem}_{next(self.numbers)}_")

    def axes(self, tensor: str) -> list[str]:
        return [self.fresh("i") for _ in self.program.dims[tensor]]

    def derivative(self, *terms: tuple[Sequence[str], dict[int, str]]) -> None:
        """Define a tensor as a sum of terms. Each is (tensors, seeds): diff(*tensors), contracted with some inputs.

        `seeds` maps a position among the tensors to the input that is contracted with that tensor's axes. So
        (("y", "x"), {0: "dy"}) is diff(y[i], x[j]) * dy[i]. The other axes are the result's, the same in every term.
        """
        left: list[list[str]] = []
        written = []
        for tensors, seeds in terms:
            left = left or [self.axes(tensor) for n, tensor in enumerate(tensors) if n not in seeds]
            kept = iter(left)
            axes = [self.axes(tensor) if n in seeds else next(kept) for n, tensor in enumerate(tensors)]
            factors = [f"diff({', '.join(map(indexed, tensors, axes))})", *(indexed(seeds[n], axes[n]) for n in seeds)]
            written.append(" * ".join(factors))
        self.names.append(self.fresh("d" + terms[0][0][-1]))
        self.lines.append(f"{indexed(self.names[-1], [i for axes in left for i in axes])} = {' + '.join(written)}")

    def extended(self) -> Program:
        """The program with the new lines."""
        return self.program.extended(read("\n".join(self.lines)))


def add_vjp(program: Program, outputs: Sequence[str], variables: Sequence[str]) -> tuple[AddedDerivatives, list[str]]:
    """The gradient by each variable, and the names of the new inputs: a cotangent for each output."""
    new = AddedDerivatives(program)
    seeds = [new.fresh("d" + output) for output in outputs]
    for variable in variables:
        new.derivative(*(((output, variable), {0: seed}) for output, seed in zip(outputs, seeds)))
    return new, seeds


def add_jvp(program: Program, outputs: Sequence[str], variables: Sequence[str]) -> tuple[AddedDerivatives, list[str]]:
    """The tangent of each output, and the names of the new inputs: a tangent for each variable."""
    new = AddedDerivatives(program)
    seeds = [new.fresh("d" + variable) for variable in variables]
    for output in outputs:
        new.derivative(*(((output, variable), {1: seed}) for variable, seed in zip(variables, seeds)))
    return new, seeds


def indexed(name: str, indices: Sequence[str]) -> str:
    return f"{name}[{','.join(indices)}]" if indices else name


def as_tuple(results: object) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)

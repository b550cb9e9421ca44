"""Derivatives that are added to a spec for another library: an optimiser's, or those of a layer's passes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

from ..syntax import Program
from ..text import read
from .compiled import Compiled


class Additions:
    """New definitions for a program, under names that it does not use."""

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
        """Define a sum of terms diff(*tensors), in each of which the tensors at some positions meet a seed.

        The axes of the other tensors are those of the result, and are the same in every term.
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

    def compiled(self, *first: str) -> Compiled:
        """A function for the tensors `first`, then the new ones."""
        return Compiled(self.program.extended(read("\n".join(self.lines))), (*first, *self.names))


def indexed(name: str, indices: Sequence[str]) -> str:
    return f"{name}[{','.join(indices)}]" if indices else name


def as_tuple(results: object) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)

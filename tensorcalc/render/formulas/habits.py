"""The habits of print: which letter an index takes, and in which order factors and terms stand."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterable, Iterator, Sequence

from ...algebra.indices import Dim, Index, Lookup, as_affine
from ...algebra.nodes import Expr, Node, Size, Sum, Tensor
from ...notation import Program
from ...notation import syntax as s
from .terms import is_bracket, is_constant, length, printed_inside

LETTERS = "ijklmnpqrsabcd"
PARTNERS = {"t": "su", "n": "m", "a": "bc", "b": "ca", "c": "da", "d": "ce"}

Place = tuple[str, int]
"""An axis of a tensor."""


class Habits:
    """What the spec shows of its author's habits."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.order: dict[str, int] = {}
        self.by_place: dict[Place, dict[str, None]] = {}
        self.by_dim: dict[Dim | None, dict[str, None]] = {}
        for statement in program.statements:
            if isinstance(statement, s.Define):
                for node in [*statement.body.walk(), *statement.target.walk()]:
                    self._learn(node)
        self.used = {letter for letters in self.by_dim.values() for letter in letters}
        self.taken = {*program.dims, *program.sizes, *program.functions, "last"}

    def _learn(self, node: s.Node) -> None:
        if isinstance(node, s.Index):
            self.by_dim.setdefault(node.dim, {})[node.name] = None
        for place, letter in letters_in(node):
            self.by_place.setdefault(place, {})[letter] = None
        if isinstance(node, s.Read):
            self.order.setdefault(node.name, len(self.order))

    def letter(self, dim: Dim, places: Sequence[Place], own: Iterable[tuple[Place, str]], avoid: Container[str]) -> str:
        """A letter that the user has at one of these places, best in the `own` statement; else one like it."""
        usual = [letter for place, letter in own if place in places]
        usual += [letter for place in places for letter in self.by_place.get(place, ())]
        usual = usual or list(self.by_dim.get(dim, ()))
        similar = [*PARTNERS.get(usual[0], "")] if usual else []
        new = [letter for letter in [*similar, *LETTERS] if letter not in self.taken]
        numbered = (f"i{number}" for number in itertools.count(1) if f"i{number}" not in self.taken)
        unused = [letter for letter in new if letter not in self.used]
        return next(letter for letter in itertools.chain(usual, unused[:5], new, numbered) if letter not in avoid)

    def rank(self, node: Node) -> float:
        """How late in the spec the last of its tensors appears. Numbers come before all, and helpers after."""
        if isinstance(node, Tensor) and not is_bracket(node):
            return self.order.get(node.name, math.inf)
        return max(map(self.rank, printed_inside(node)), default=-0.5 if isinstance(node, Size) else -1)

    def terms(self, terms: Iterable[Expr], indices: Sequence[Index] = ()) -> list[Expr]:
        """The terms of a sum in the order of the spec, and then of their `indices`; x[i+1] comes before x[i]."""

        def key(term: Expr) -> tuple[float, list[int], int]:
            positions = sorted(indices.index(index) for index in term.indices if index in indices)
            return self.rank(term.node), positions, -sum(as_affine(sub).const for sub in term.subs)

        return sorted(terms, key=key)

    def factors(self, bases: Iterable[Expr], free: Sequence[Index]) -> list[Expr]:
        """Scalars, and then the chain of a matrix product from each free index in turn, with brackets last."""

        def weight(base: Expr) -> tuple[bool, int, float]:
            is_sum = isinstance(base.node, Sum) or is_bracket(base.node)
            return not is_constant(base.node), is_sum * length(base.node), self.rank(base.node)

        rest = sorted(bases, key=weight)
        ordered = [base for base in rest if not base.indices and not weight(base)[1]]
        rest = [base for base in rest if base not in ordered]
        seen: set[Index] = set()

        def chain(start: set[Index], later: set[Index]) -> Iterator[Expr]:
            seen.update(start)
            while ready := [b for b in rest if later.isdisjoint(b.indices) and not seen.isdisjoint(b.indices)]:
                base = min(ready, key=lambda base: len(set(base.indices) - seen))
                rest.remove(base)
                seen.update(base.indices)
                yield base

        for position, index in enumerate(free):
            summed = seen.difference(free)
            run = list(chain({index}, set(free[position + 1 :])))
            is_row = summed and all(summed.isdisjoint(base.indices) for base in run)
            ordered += run[::-1] if is_row else run
        while rest:
            first = min(rest, key=lambda base: (not base.indices, len(base.indices)))
            rest.remove(first)
            ordered += [first, *chain(set(first.indices), set())]
        return ordered


def letters_in(node: s.Node) -> Iterator[tuple[Place, str]]:
    """The letters that stand alone in the subscripts of a read."""
    if isinstance(node, s.Read | s.Matrix):
        read, entry = (node.matrix, iter(node.subs)) if isinstance(node, s.Matrix) else (node, iter(()))
        for axis, sub in enumerate(read.subs):
            sub = next(entry, sub) if isinstance(sub, s.Colon) else sub
            if isinstance(sub, s.Index):
                yield (read.name, axis), sub.name


def name_of(read: Expr | Lookup) -> str:
    if isinstance(read, Lookup):
        return read.name
    assert isinstance(read.node, Tensor)
    return read.node.name

"""The habits of print: which letter an index takes, and in which order factors and terms stand."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence

from ...algebra import build
from ...algebra.indices import Dim, Index, Lookup, Sub, as_affine
from ...algebra.nodes import Apply, Expr, Node, Size, Sum, Tensor
from ...syntax import Program
from ...syntax import tree as s
from ..lengths import length
from ..pieces import is_bracket, is_constant, is_sum, printed_inside, reads_in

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
        self.letter_order: dict[str, int] = {}
        self._differences: set[tuple[frozenset[str], frozenset[str]]] = set()
        for statement in program.statements:
            if isinstance(statement, s.Define):
                for node in [*statement.body.walk(), *statement.target.walk()]:
                    self._learn(node)
        self._by_sizes = {frozenset(dims): name for name, dims in reversed(program.dims.items())}
        self.used = set(self.letter_order)
        self.taken = {*program.dims, *program.sizes, *program.functions, "last"}

    def _learn(self, node: s.Node) -> None:
        if isinstance(node, s.Index):
            self.by_dim.setdefault(node.dim, {})[node.name] = None
            self.letter_order.setdefault(node.name, len(self.letter_order))
        for place, letter in letters_in(node):
            self.by_place.setdefault(place, {})[letter] = None
        if isinstance(node, s.Read):
            self.order.setdefault(node.name, len(self.order))
        match node:
            case s.Add((first, s.Neg(second))) if not isinstance(first, s.Neg):
                self._differences.add((_names(first), _names(second)))

    def writes(self, first: s.Node, second: s.Node) -> bool:
        """Whether the spec subtracts the second from the first, whatever their subscripts, and never the reverse."""
        pair = _names(first), _names(second)
        return pair in self._differences and pair[::-1] not in self._differences

    def letter(self, dim: Dim, places: Sequence[Place], own: Iterable[tuple[Place, str]], avoid: Container[str]) -> str:
        """A letter that the user has at one of these places, best in the `own` statement; else one like it.

        That is never one that would mislead, as the letter of another size or of another axis of the same tensor.
        """
        usual = [letter for place, letter in own if place in places]
        usual += [letter for place in places for letter in self.by_place.get(place, ())]
        alike = list(self.by_dim.get(dim, ()))
        beside = [(name, axis) for name, _ in places for axis in range(len(self.program.dims.get(name, ())))]
        misleading = self.used.difference(alike).union(*(self.by_place.get(place, ()) for place in beside))
        partners = PARTNERS.get(next(iter(usual or alike), ""), "")
        new = [letter for letter in [*alike, *partners, *LETTERS] if letter not in self.taken]
        plain = [letter for letter in new if letter not in misleading]
        numbered = (f"i{number}" for number in itertools.count(1) if f"i{number}" not in self.taken)
        return next(letter for letter in itertools.chain(usual, plain[:6], new, numbered) if letter not in avoid)

    def rank(self, node: Node) -> float:
        """How late in the spec the last of its tensors appears. Numbers come before all, and helpers after."""
        if isinstance(node, Tensor) and not is_bracket(node):
            return self.order.get(node.name, math.inf)
        return max(map(self.rank, printed_inside(node)), default=-0.5 if isinstance(node, Size) else -1)

    def precedence(self, term: Expr, indices: Sequence[Index] = ()) -> tuple[float, int, list[int], int]:
        """Terms stand in the order of the spec, and then of their `indices`; x[i+1] comes before x[i]."""
        positions = sorted(indices.index(index) for index in term.indices if index in indices)
        return self.rank(term.node), length(term.node), positions, -sum(as_affine(sub).const for sub in term.subs)

    def factors(self, bases: Iterable[Expr], free: Sequence[Index]) -> list[Expr]:
        """Scalars, and then the chain of a matrix product from each free index in turn. Time is no part of a chain."""

        def weight(base: Expr) -> tuple[bool, int, bool, float]:
            node = base.node
            return not is_constant(node), is_sum(node) * length(node), length(node) > 1, self.rank(node)

        rest = sorted(bases, key=weight)
        ordered = [base for base in rest if not base.indices and not weight(base)[1]]
        rest = [base for base in rest if base not in ordered]
        starts = [index for index in free if not index.dim.time]
        seen = [index for index in free if index.dim.time]
        uses = Counter(index for base in rest for index in base.indices if index not in free)
        batch = [index for index, count in uses.items() if count > max(3, len(rest) / 2)]

        def take(base: Expr) -> Expr:
            rest.remove(base)
            seen.extend(index for index in base.indices if index not in seen)
            return base

        def chain(later: Sequence[Index], first: Index | None) -> Iterator[Expr]:
            """Next comes what links to a sum that is under way, and brings in the fewest indices."""

            def urgency(base: Expr) -> tuple[int, bool, int]:
                latest = max((seen.index(i) for i in base.indices if i in seen and i not in free), default=len(seen))
                new = len(set(base.indices).difference(seen, batch))
                return new, len(base.indices) == 1 and first in starts[1:], -latest if new else 0

            while ready := [b for b in rest if not build.touches(b, later) and (first in b.subs or is_linked(b))]:
                yield take(min(ready, key=urgency))

        def is_linked(base: Expr) -> bool:
            return any(index in seen and index not in free for index in base.indices)

        for position, index in enumerate(starts):
            summed = [other for other in seen if other not in free]
            seen.append(index)
            run = list(chain(starts[position + 1 :], index))
            is_row = summed and not any(build.touches(base, summed) for base in run)
            ordered += run[::-1] if is_row else run
        while rest:
            first = min(
                rest, key=lambda base: (not base.indices, len(set(base.indices).difference(seen)), len(base.indices))
            )
            ordered += [take(first), *chain((), None)]
        for base in [base for base in reversed(ordered) if isinstance(base.node, Sum) and length(base.node) == 1]:
            if (read := next(reads_in(base), None)) in ordered:  # p * (1 - p) stays together
                ordered.remove(base)
                ordered.insert(ordered.index(read) + 1, base)
        return ordered

    def facing(self, base: Expr, before: Sequence[Expr], indices: Sequence[Index], bound: Sequence[Index]) -> Expr:
        """A symmetric matrix with its subscripts in the order in which the chain passes through it."""
        met = [index for other in before for index in other.indices if index in bound]
        free = [index for index in indices if index not in bound]
        order: list[Sub] = [*met, *(free if not met else []), *bound, *free]

        def key(subs: tuple[Sub, ...]) -> list[int]:
            return [order.index(sub) if sub in order else len(order) for sub in subs]

        if not (isinstance(base.node, Tensor) or (isinstance(base.node, Apply) and base.node.bound)):
            return base
        others = [tuple(base.subs[p] for p in permutation) for permutation, sign in base.node.symmetries if sign > 0]
        return base._replace(subs=min([base.subs, *others], key=key))

    def like(self, dims: Sequence[Dim]) -> str:
        """A tensor of the user's whose axes have just these sizes, if there is one."""
        return self._by_sizes.get(frozenset(dims), "")


def _names(node: s.Node) -> frozenset[str]:
    return frozenset(part.name for part in node.walk() if isinstance(part, s.Read | s.Size | s.Call))


def letters_in(node: s.Node) -> Iterator[tuple[Place, str]]:
    """The letters that stand alone in the subscripts of a read."""
    read = node.array.replace(subs=node.array_subs) if s.is_array_call(node) else node
    if isinstance(read, s.Read):
        yield from (((read.name, axis), sub.name) for axis, sub in enumerate(read.subs) if isinstance(sub, s.Index))


def name_of(read: Expr | Lookup) -> str:
    if isinstance(read, Lookup):
        return read.name
    assert isinstance(read.node, Tensor)
    return read.node.name

"""Following the user's style: which letter an index takes, and in which order factors and terms stand."""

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
"""The letters that usually go with a letter, for a second index of the same size."""

TensorAxis = tuple[str, int]
"""An axis of a tensor."""


class UserStyle:
    """The letters, the order of tensors and the differences that a spec shows.

    `by_place` has the letters that stand in each axis, and `by_dim` those of each size. `used` has all the letters,
    and `taken` all the other names.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.order: dict[str, int] = {}
        self.by_place: dict[TensorAxis, dict[str, None]] = {}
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
        self.has_delta = not self.taken.issuperset(("delta", "δ"))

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

    def subtracts(self, first: s.Node, second: s.Node) -> bool:
        """Whether the spec subtracts the second from the first, whatever their subscripts, and never the reverse."""
        pair = _names(first), _names(second)
        return pair in self._differences and pair[::-1] not in self._differences

    def letter(
        self, dim: Dim, places: Sequence[TensorAxis], own: Iterable[tuple[TensorAxis, str]], avoid: Container[str]
    ) -> str:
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

    def term_order(self, term: Expr, indices: Sequence[Index] = ()) -> tuple[float, int, list[int], int]:
        """Terms stand in the order of the spec, and then of their `indices`; x[i+1] comes before x[i]."""
        positions = sorted(indices.index(index) for index in term.indices if index in indices)
        return self.rank(term.node), length(term.node), positions, -sum(as_affine(sub).const for sub in term.subs)

    def factor_order(self, bases: Iterable[Expr], free: Sequence[Index]) -> list[Expr]:
        """Scalars first, and then as in a product of matrices: `a * U[i,j] * V[j,k] * x[k]`."""

        def weight(base: Expr) -> tuple[bool, int, bool, float]:
            """Numbers, then names, then calls, and brackets last."""
            node = base.node
            return not is_constant(node), is_sum(node) * length(node), length(node) > 1, self.rank(node)

        bases = sorted(bases, key=weight)
        scalars = [base for base in bases if not base.indices and not weight(base)[1]]
        ordered = scalars + _FactorChains([base for base in bases if base not in scalars], free).ordered()
        for base in [base for base in reversed(ordered) if isinstance(base.node, Sum) and length(base.node) == 1]:
            if (read := next(reads_in(base), None)) in ordered:  # p * (1 - p) stays together
                ordered.remove(base)
                ordered.insert(ordered.index(read) + 1, base)
        return ordered

    def oriented(self, base: Expr, before: Sequence[Expr], indices: Sequence[Index], bound: Sequence[Index]) -> Expr:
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


class _FactorChains:
    """Orders factors in chains, in which each shares a summed index with one before it.

    A chain starts from each free index in turn. Time starts none, and an index that most factors have is a batch
    index, which does not count as new.
    """

    def __init__(self, bases: list[Expr], free: Sequence[Index]) -> None:
        self.rest, self.free = bases, free
        self.heads = [index for index in free if not index.dim.time]
        self.seen = [index for index in free if index.dim.time]
        uses = Counter(index for base in bases for index in base.indices if index not in free)
        self.batch = [index for index, count in uses.items() if count > max(3, len(bases) / 2)]

    def ordered(self) -> list[Expr]:
        ordered = []
        for position, head in enumerate(self.heads):
            summed_so_far = [index for index in self.seen if index not in self.free]
            self.seen.append(head)
            chain = list(self._chain(head, self.heads[position + 1 :]))
            is_row_vector = summed_so_far and not any(build.touches(base, summed_so_far) for base in chain)
            ordered += chain[::-1] if is_row_vector else chain  # the second half of A[i,k] * x[k] * y[l] * B[l,j]
        while self.rest:
            first = min(self.rest, key=lambda base: (not base.indices, len(self._unseen(base)), len(base.indices)))
            ordered += [self._take(first), *self._chain(None, ())]
        return ordered

    def _chain(self, head: Index | None, later_heads: Sequence[Index]) -> Iterator[Expr]:
        """Next comes the factor that brings in the fewest indices, and continues the sum that was begun last."""

        def is_ready(base: Expr) -> bool:
            return not build.touches(base, later_heads) and (head in base.subs or bool(self._links(base)))

        def cost(base: Expr) -> tuple[int, bool, int]:
            new = len(self._unseen(base).difference(self.batch))
            is_vector_on_right = len(base.indices) == 1 and head in self.heads[1:]
            return new, is_vector_on_right, -max(self._links(base), default=len(self.seen)) if new else 0

        while ready := list(filter(is_ready, self.rest)):
            yield self._take(min(ready, key=cost))

    def _links(self, base: Expr) -> list[int]:
        """How late each summed index was seen that this factor shares with those already placed."""
        return [self.seen.index(index) for index in base.indices if index in self.seen and index not in self.free]

    def _unseen(self, base: Expr) -> set[Index]:
        return set(base.indices).difference(self.seen)

    def _take(self, base: Expr) -> Expr:
        self.rest.remove(base)
        self.seen += [index for index in base.indices if index not in self.seen]
        return base


def _names(node: s.Node) -> frozenset[str]:
    return frozenset(part.name for part in node.walk() if isinstance(part, s.Read | s.Size | s.Call))


def letters_in(node: s.Node) -> Iterator[tuple[TensorAxis, str]]:
    """The letters that stand alone in the subscripts of a read."""
    read = node.array.replace(subs=node.array_subs) if s.is_array_call(node) else node
    if isinstance(read, s.Read):
        yield from (((read.name, axis), sub.name) for axis, sub in enumerate(read.subs) if isinstance(sub, s.Index))


def name_of(read: Expr | Lookup) -> str:
    if isinstance(read, Lookup):
        return read.name
    assert isinstance(read.node, Tensor)
    return read.node.name

"""Turns a product of vectors and matrices, joined by indices, into matrix algebra.

Indices are the vertices of a graph whose edges are matrices. A summed index with one neighbour is a matrix-vector
product, one with two is a matrix product, and parallel edges are an entrywise product. A graph that these moves do not
reduce has no matrix form.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...syntax.tree import Mul, Neg, Node, Number
from .tree import (
    MATRIX,
    Array,
    Chain,
    Entrywise,
    EntrywisePower,
    Identity,
    Ones,
    Operator,
    Transposed,
    chain,
    diag,
    entrywise,
    scaled,
    shape,
    trace,
    transpose,
    transposes,
    unscaled,
)


class NoForm(Exception):
    """Why there is no matrix form, and the sets of indices that might give one if they were kept as subscripts."""

    def __init__(self, why: str, *remedies: Sequence[str]) -> None:
        self.why, self.remedies = why, remedies


class Piece(NamedTuple):
    """A factor, or a divisor, whose axes run over distinct indices. With three, it is the Levi-Civita symbol."""

    tree: Node
    axes: tuple[str, ...]
    divides: bool = False


class Network:
    def __init__(self, pieces: Sequence[Piece], hadamard: bool) -> None:
        self.pieces, self.hadamard = list(pieces), hadamard
        self.first = next((piece.tree for piece in pieces if len(piece.axes) == 2), None)

    def contract(self, summed: Sequence[str], axes: tuple[str, ...]) -> Node:
        """The sum of the product, as a scalar, a column or a matrix over `axes`."""
        remaining = list(summed)
        while remaining:
            index = min(reversed(remaining), key=self._difficulty)
            if self._difficulty(index) > 2:
                why = f"its sum over {index} joins three other indices, and a matrix product joins two"
                raise NoForm(why, *([name] for name in (*remaining, *axes)))
            remaining.remove(index)
            piece = self._eliminate(index, remaining)
            self.pieces.append(piece)
        if any(len(piece.axes) > 2 for piece in self.pieces):
            raise NoForm("levi_civita has three axes", *([name] for name in axes))
        body = [] if not axes else [self._vector(*axes)] if len(axes) == 1 else [self._framed(*axes)]
        scalars = self._take()
        return scaled(Mul((Number(1), *_trees(scalars, False)), _trees(scalars, True)), *body)

    def _neighbours(self, index: str) -> list[str]:
        return list(dict.fromkeys(axis for p in self.pieces if index in p.axes for axis in p.axes if axis != index))

    def _difficulty(self, index: str) -> int:
        ranks = [len(piece.axes) for piece in self.pieces if index in piece.axes and len(piece.axes) > 1]
        return 3 if 3 in ranks and len(ranks) > 1 else len(self._neighbours(index))

    def _take(self, *axes: str) -> list[Piece]:
        """Remove and return the pieces that have just these axes."""
        taken = [piece for piece in self.pieces if set(piece.axes) == set(axes)]
        self.pieces = [piece for piece in self.pieces if set(piece.axes) != set(axes)]
        return taken

    def _eliminate(self, index: str, remaining: list[str]) -> Piece:
        neighbours = tuple(self._neighbours(index))
        if not neighbours:
            return Piece(self._total(self._take(index)), ())
        if len(neighbours) == 1:
            matrix, vector = self._matrix(neighbours[0], index), self._vector(index)
            closes = neighbours[0] in remaining and not any(neighbours[0] in piece.axes for piece in self.pieces)
            if isinstance(vector, Ones) and closes and (root := _root(matrix)):
                remaining.remove(neighbours[0])
                return Piece(Operator("sqnorm", root.body if isinstance(root, Transposed) else root, 0), ())
            if isinstance(vector, Ones) and (product := _as_product(matrix, closes)) is not None:
                return Piece(diag(self._rotated(product) if closes else product), neighbours)
            return Piece(chain(matrix, vector), neighbours)
        for symbol in self._take(index, *neighbours):
            at = symbol.axes.index(index)
            return Piece(Neg(Operator("cross", self._vector(index), 2)), symbol.axes[at + 1 :] + symbol.axes[:at])
        row, column = neighbours
        return Piece(
            chain(self._matrix(row, index), diag(self._vector(index)), self._matrix(index, column)), neighbours
        )

    def _rotated(self, product: Node) -> Node:
        """A product under a trace, turned to begin as the index form does."""
        scale, (body,) = unscaled([min(product, transpose(product), key=transposes)])
        factors = [*body.children()] if isinstance(body, Chain) else []
        starts = [at for at, factor in enumerate(factors) if self.first in (factor, transpose(factor))]
        if not starts or any(shape(factor) != MATRIX for factor in factors):
            return product
        return chain(scale, *factors[starts[0] :], *factors[: starts[0]])

    def _vector(self, index: str) -> Node:
        return self._weighted(self._take(index))

    def _weighted(self, vectors: list[Piece]) -> Node:
        """The entrywise product. Unless the style is Hadamard's, weights on a matrix-vector product become a diag."""
        weights = [piece for piece in vectors if not _is_transformed(piece)]
        transformed = [piece for piece in vectors if _is_transformed(piece)]
        if self.hadamard or not weights or len(transformed) != 1:
            return _entrywise(weights + transformed or [Piece(Ones(), ())])
        return chain(diag(_entrywise(weights)), transformed[0].tree)

    def _total(self, vectors: list[Piece]) -> Node:
        """The sum of the entrywise product, as an inner product."""
        first = next((piece for piece in vectors if not piece.divides), None)
        if first and len(vectors) == 1 and (root := _root(first.tree)):
            return chain(transpose(root), root) if isinstance(root, Array) else Operator("sqnorm", root, 0)
        if first is None or len(vectors) == 1:
            return chain(transpose(Ones()), self._weighted(vectors))
        vectors.remove(first)
        return chain(transpose(first.tree), self._weighted(vectors))

    def _matrix(self, row: str, column: str) -> Node:
        pieces = self._take(row, column)
        straight = _entrywise([p if p.axes[0] == row else p._replace(tree=transpose(p.tree)) for p in pieces])
        turned = _entrywise([p if p.axes[0] != row else p._replace(tree=transpose(p.tree)) for p in pieces])
        return min(straight, transpose(turned), key=transposes)

    def _framed(self, row: str, column: str) -> Node:
        """The matrix between two free indices, its rows and columns scaled; without one, an outer product."""
        if not self._neighbours(row):
            return chain(self._vector(row), transpose(self._vector(column)))
        matrix = self._matrix(row, column)
        if isinstance(matrix, Identity):
            return diag(_entrywise(self._take(row) + self._take(column) or [Piece(Ones(), ())]))
        return chain(diag(self._vector(row)), matrix, diag(self._vector(column)))


def _trees(pieces: Sequence[Piece], divides: bool) -> tuple[Node, ...]:
    return tuple(piece.tree for piece in pieces if piece.divides == divides)


def _entrywise(pieces: Sequence[Piece]) -> Node:
    return entrywise(_trees(pieces, False), _trees(pieces, True))


def _root(node: Node) -> Node | None:
    """What the node is the entrywise square of, transposed or not."""
    square = node.body if isinstance(node, Transposed) else node
    return square.base if isinstance(square, EntrywisePower) and square.exponent == Number(2) else None


def _is_transformed(piece: Piece) -> bool:
    """Whether the vector is a matrix times a vector, or a sum with such a term."""
    pending = [piece.tree]
    while pending and not piece.divides:
        _, bodies = unscaled([pending.pop()])
        for body in bodies:
            if isinstance(body, Chain) and not isinstance(body.factors[-1], Ones):
                return True
            pending += getattr(body, "terms", ())
    return False


def _as_product(matrix: Node, closes: bool) -> Node | None:
    """A Bᵀ, whose diagonal holds the row sums of A ⊙ B, where that is the usual way to write them."""
    scale, (body,) = unscaled([matrix])
    if not isinstance(body, Entrywise) or body.divisors or (len(body.factors) > 2 and not closes):
        return None
    first, second = body.factors[0], entrywise(body.factors[1:])
    if not closes and not any(isinstance(factor, Chain) for factor in body.factors):
        return None
    products = [chain(first, transpose(second))]
    if closes:
        products.insert(0, chain(transpose(first), second))
    return scaled(scale, min(products, key=lambda product: transposes(trace(product))))

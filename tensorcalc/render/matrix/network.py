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
    split_scalars,
    trace,
    transpose,
    transpose_count,
)


class NoMatrixForm(Exception):
    """Why there is no matrix form, and the sets of indices that might give one if they were kept as subscripts."""

    def __init__(self, why: str, *alternatives: Sequence[str]) -> None:
        self.why, self.alternatives = why, alternatives


class Operand(NamedTuple):
    """A scalar, a vector or a matrix in a product, with the index on each axis. With three, it is Levi-Civita's."""

    tree: Node
    axes: tuple[str, ...]
    divides: bool = False


class Network:
    """The operands of one product. With `hadamard`, weights are written a ⊙ M b, and otherwise diag(a) M b."""

    def __init__(self, operands: Sequence[Operand], hadamard: bool) -> None:
        self.operands, self.hadamard = list(operands), hadamard
        self.first_matrix = next((operand.tree for operand in operands if len(operand.axes) == 2), None)

    def contract(self, summed: Sequence[str], axes: tuple[str, ...]) -> Node:
        """The sum of the product, as a scalar, a column or a matrix over `axes`."""
        remaining = list(summed)
        while remaining:
            index = min(reversed(remaining), key=self._degree)
            if self._degree(index) > 2:
                why = f"its sum over {index} joins three other indices, and a matrix product joins two"
                raise NoMatrixForm(why, *([name] for name in (*remaining, *axes)))
            remaining.remove(index)
            operand = self._eliminate(index, remaining)
            self.operands.append(operand)
        if any(len(operand.axes) > 2 for operand in self.operands):
            raise NoMatrixForm("levi_civita has three axes", *([name] for name in axes))
        body = [] if not axes else [self._vector(*axes)] if len(axes) == 1 else [self._scaled_matrix(*axes)]
        scalars = self._take()
        return scaled(Mul((Number(1), *_trees(scalars, False)), _trees(scalars, True)), *body)

    def _neighbours(self, index: str) -> list[str]:
        return list(dict.fromkeys(axis for p in self.operands if index in p.axes for axis in p.axes if axis != index))

    def _degree(self, index: str) -> int:
        """How many indices it is joined to. Levi-Civita's symbol beside a matrix counts as too many."""
        ranks = [len(operand.axes) for operand in self.operands if index in operand.axes and len(operand.axes) > 1]
        return 3 if 3 in ranks and len(ranks) > 1 else len(self._neighbours(index))

    def _take(self, *axes: str) -> list[Operand]:
        """Remove and return the operands that have just these axes."""
        taken = [operand for operand in self.operands if set(operand.axes) == set(axes)]
        self.operands = [operand for operand in self.operands if set(operand.axes) != set(axes)]
        return taken

    def _eliminate(self, index: str, remaining: list[str]) -> Operand:
        """Sum over an index: take out the operands that have it, and return their product."""
        neighbours = tuple(self._neighbours(index))
        if not neighbours:
            return Operand(self._total(self._take(index)), ())
        if len(neighbours) == 1:
            matrix, vector = self._matrix(neighbours[0], index), self._vector(index)
            # The other index is summed too, and nothing else has it: sum[i,j](A[i,j] * B[i,j]) is tr(Aᵀ B).
            is_trace = neighbours[0] in remaining and not any(
                neighbours[0] in operand.axes for operand in self.operands
            )
            if isinstance(vector, Ones) and is_trace and (root := _square_root(matrix)):
                remaining.remove(neighbours[0])
                return Operand(Operator("sqnorm", root.body if isinstance(root, Transposed) else root, 0), ())
            if isinstance(vector, Ones) and (product := _as_product(matrix, is_trace)) is not None:
                return Operand(diag(self._rotated(product) if is_trace else product), neighbours)
            return Operand(chain(matrix, vector), neighbours)
        for symbol in self._take(index, *neighbours):
            at = symbol.axes.index(index)
            return Operand(Neg(Operator("cross", self._vector(index), 2)), symbol.axes[at + 1 :] + symbol.axes[:at])
        row, column = neighbours
        return Operand(
            chain(self._matrix(row, index), diag(self._vector(index)), self._matrix(index, column)), neighbours
        )

    def _rotated(self, product: Node) -> Node:
        """A product under a trace, rotated to begin with the matrix that the index form begins with."""
        scale, (body,) = split_scalars([min(product, transpose(product), key=transpose_count)])
        factors = [*body.children()] if isinstance(body, Chain) else []
        starts = [at for at, factor in enumerate(factors) if self.first_matrix in (factor, transpose(factor))]
        if not starts or any(shape(factor) != MATRIX for factor in factors):
            return product
        return chain(scale, *factors[starts[0] :], *factors[: starts[0]])

    def _vector(self, index: str) -> Node:
        return self._weighted(self._take(index))

    def _weighted(self, vectors: list[Operand]) -> Node:
        """The entrywise product. Unless the style is Hadamard's, weights on a matrix-vector product become a diag."""
        weights = [operand for operand in vectors if not _is_matrix_times_vector(operand)]
        products = [operand for operand in vectors if _is_matrix_times_vector(operand)]
        if self.hadamard or not weights or len(products) != 1:
            return _entrywise(weights + products or [Operand(Ones(), ())])
        return chain(diag(_entrywise(weights)), products[0].tree)

    def _total(self, vectors: list[Operand]) -> Node:
        """The sum of the entrywise product, as an inner product."""
        first = next((operand for operand in vectors if not operand.divides), None)
        if first and len(vectors) == 1 and (root := _square_root(first.tree)):
            return chain(transpose(root), root) if isinstance(root, Array) else Operator("sqnorm", root, 0)
        if first is None or len(vectors) == 1:
            return chain(transpose(Ones()), self._weighted(vectors))
        vectors.remove(first)
        return chain(transpose(first.tree), self._weighted(vectors))

    def _matrix(self, row: str, column: str) -> Node:
        """The entrywise product of the matrices between two indices, with as few transposes as it can have."""
        operands = self._take(row, column)
        as_written = _entrywise([p if p.axes[0] == row else p._replace(tree=transpose(p.tree)) for p in operands])
        flipped = _entrywise([p if p.axes[0] != row else p._replace(tree=transpose(p.tree)) for p in operands])
        return min(as_written, transpose(flipped), key=transpose_count)

    def _scaled_matrix(self, row: str, column: str) -> Node:
        """The matrix between two free indices, its rows and columns scaled; without one, an outer product."""
        if not self._neighbours(row):
            return chain(self._vector(row), transpose(self._vector(column)))
        matrix = self._matrix(row, column)
        if isinstance(matrix, Identity):
            return diag(_entrywise(self._take(row) + self._take(column) or [Operand(Ones(), ())]))
        return chain(diag(self._vector(row)), matrix, diag(self._vector(column)))


def _trees(operands: Sequence[Operand], divides: bool) -> tuple[Node, ...]:
    return tuple(operand.tree for operand in operands if operand.divides == divides)


def _entrywise(operands: Sequence[Operand]) -> Node:
    return entrywise(_trees(operands, False), _trees(operands, True))


def _square_root(node: Node) -> Node | None:
    """What the node is the entrywise square of, transposed or not."""
    square = node.body if isinstance(node, Transposed) else node
    return square.base if isinstance(square, EntrywisePower) and square.exponent == Number(2) else None


def _is_matrix_times_vector(operand: Operand) -> bool:
    """Whether the vector is a matrix times a vector, or a sum with such a term."""
    pending = [operand.tree]
    while pending and not operand.divides:
        _, bodies = split_scalars([pending.pop()])
        for body in bodies:
            if isinstance(body, Chain) and not isinstance(body.factors[-1], Ones):
                return True
            pending += getattr(body, "terms", ())
    return False


def _as_product(matrix: Node, is_trace: bool) -> Node | None:
    """A Bᵀ, whose diagonal holds the row sums of A ⊙ B, where that is the usual way to write them."""
    scale, (body,) = split_scalars([matrix])
    if not isinstance(body, Entrywise) or body.divisors or (len(body.factors) > 2 and not is_trace):
        return None
    first, second = body.factors[0], entrywise(body.factors[1:])
    if not is_trace and not any(isinstance(factor, Chain) for factor in body.factors):
        return None
    products = [chain(first, transpose(second))]
    if is_trace:
        products.insert(0, chain(transpose(first), second))
    return scaled(scale, min(products, key=lambda product: transpose_count(trace(product))))

"""The nodes that matrix algebra adds to the syntax tree, and constructors that keep them tidy.

Sums, scalar multiples, elementwise calls and sums over a kept index are the syntax tree's own nodes. A `Mul` has at
most one factor that is not a scalar, its last. Vectors are columns.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ... import ops
from ...syntax.arithmetic import join, plus, split, times
from ...syntax.tree import Add, Call, Colon, Mul, Neg, Node, Pad, Read, Reduce, Softmax, Where, is_array_call

Shape = tuple[bool, bool]
"""Whether there are several rows, and several columns."""
SCALAR, COLUMN, ROW, MATRIX = (False, False), (True, False), (False, True), (True, True)
SHAPES = (SCALAR, COLUMN, MATRIX)

MASKS = {"tril": "triu", "triu": "tril", "stril": "striu", "striu": "stril", "offdiag": "offdiag"}
"""The operators that zero part of a matrix, each with the one that does the same to the transpose."""


@dataclass(frozen=True)
class Array(Node):
    """A tensor, or a slice of it: the Colons of `read` are the axes. They are printed only if `colons`."""

    read: Read
    symmetric: bool = False
    colons: bool = False


@dataclass(frozen=True)
class Ones(Node):
    pass


@dataclass(frozen=True)
class Identity(Node):
    pass


@dataclass(frozen=True)
class Transposed(Node):
    body: Node


@dataclass(frozen=True)
class Chain(Node):
    """A matrix product."""

    factors: tuple[Node, ...]


@dataclass(frozen=True)
class Entrywise(Node):
    """The ⊙ of the factors, ⊘ each divisor."""

    factors: tuple[Node, ...]
    divisors: tuple[Node, ...] = ()


@dataclass(frozen=True)
class EntrywisePower(Node):
    """The base or the exponent may be a scalar."""

    base: Node
    exponent: Node


@dataclass(frozen=True)
class Operator(Node):
    """A function of a whole vector or matrix, with `rank` axes in its result.

    It is diag (either way), tr, sqnorm, onehot, cross, one of the MASKS, a built-in function of a matrix, or else a
    reduction or a softmax along the last axis.
    """

    name: str
    body: Node
    rank: int


ALL_ONES = Chain((Ones(), Transposed(Ones())))


def shape(node: Node) -> Shape:
    match node:
        case Array():
            return SHAPES[node.read.subs.count(Colon())]
        case Ones() | Identity():
            return COLUMN if isinstance(node, Ones) else MATRIX
        case Operator():
            return SHAPES[node.rank]
        case Transposed():
            return shape(node.body)[::-1]
        case Chain():
            return shape(node.factors[0])[0], shape(node.factors[-1])[1]
        case Mul() | Entrywise():
            return shape(node.factors[-1])
        case Add():
            return shape(node.terms[0])
        case Neg() | Reduce() | Softmax() | Where() | Pad():
            return shape(node.body)
        case Call() if is_array_call(node):
            return SCALAR  # one entry of a function of a matrix
        case Call() | EntrywisePower():
            return max(map(shape, node.children()), key=sum)
    return SCALAR


def reading_cost(node: Node) -> int:
    """How many symbols there are to read. A 𝟙 counts double, since it stands for nothing in the user's formula."""
    return sum(2 if isinstance(part, Ones) else isinstance(part, Array | Identity | Operator) for part in node.walk())


def transpose_count(node: Node) -> int:
    return sum(isinstance(part, Transposed) for part in node.walk())


def is_operator(node: Node, name: str, rank: int) -> bool:
    return isinstance(node, Operator) and (node.name, node.rank) == (name, rank)


def split_scalars(nodes: Iterable[Node]) -> tuple[Node, list[Node]]:
    """The product of the scalars that multiply the nodes, and what is left of those that are not scalars."""
    coef, factors, divisors = split(Mul(tuple(nodes)))
    scale = join(coef, [factor for factor in factors if shape(factor) == SCALAR], divisors)
    return scale, [factor for factor in factors if shape(factor) != SCALAR]


def scaled(*nodes: Node) -> Node:
    """The product of scalars and at most one other node. Inner products come after the plain scalars."""
    coef, factors, divisors = split(Mul(nodes))
    factors.sort(key=lambda factor: (shape(factor) != SCALAR, isinstance(factor, Chain | Reduce)))
    return join(coef, factors, divisors)


def transpose(node: Node) -> Node:
    """The transpose, moved inside the node where that gives fewer transpose signs."""
    if shape(node) == SCALAR or _is_symmetric(node):
        return node
    match node:
        case Transposed():
            return node.body
        case Chain():
            return _flipped(node)
        case Mul() | Neg():
            return node.map(transpose)
        case Reduce() | Where():
            return node.replace(body=transpose(node.body))
        case Operator(name="cross"):
            return Neg(node)
        case Operator() if node.name in MASKS:
            inside: Node = Operator(MASKS[node.name], transpose(node.body), 2)
        case Add() | Call() | Entrywise() | EntrywisePower() if shape(node) == MATRIX:
            inside = node.map(transpose)
        case _:
            return Transposed(node)
    return min(Transposed(node), inside, key=transpose_count)


def _flipped(product: Chain) -> Node:
    scale, factors = split_scalars(map(transpose, reversed(product.factors)))
    return scaled(scale, Chain(tuple(factors)))


def _is_symmetric(node: Node) -> bool:
    if isinstance(node, Operator) and (op := ops.BUILTINS.get(node.name)):
        return op.commutes_with_transpose and _is_symmetric(node.body)
    return isinstance(node, Identity) or is_operator(node, "diag", 2) or (isinstance(node, Array) and node.symmetric)


def diag(node: Node) -> Node:
    """The diagonal matrix of a vector, or the diagonal of a matrix."""
    scale, (body,) = split_scalars([node])
    result: Node = Operator("diag", body, 1 if shape(body) == MATRIX else 2)
    if isinstance(body, Ones | Identity):
        result = Identity() if isinstance(body, Ones) else Ones()
    elif isinstance(body, Transposed):
        result = diag(body.body)
    elif isinstance(body, Operator) and is_operator(body, "diag", 2):
        result = body.body
    elif isinstance(body, Entrywise) and body.factors == (Ones(),):
        result = Operator(ops.inv.name, diag(entrywise(body.divisors)), 2)
    return scaled(scale, result)


def entrywise(factors: Sequence[Node], divisors: Sequence[Node] = ()) -> Node:
    """The product, entry by entry, of vectors or of matrices. Scalars and masks move outside: 2 tril(A ⊙ B)."""
    scale, above = split_scalars(factors)
    divisor, below = split_scalars(divisors)
    unit = Ones() if shape([*above, *below][0]) == COLUMN else ALL_ONES
    tops, bottoms, masks = list[Node](), list[Node](), list[str]()
    for nodes, same, other in ((above, tops, bottoms), (below, bottoms, tops)):
        for node in nodes:
            while nodes is above and isinstance(node, Operator) and node.name in MASKS:
                masks.append(node.name)
                node = node.body
            same += node.factors if isinstance(node, Entrywise) else [node]
            other += node.divisors if isinstance(node, Entrywise) else []
    tops, bottoms = [node for node in tops if node != unit], [node for node in bottoms if node != unit]
    if not tops and bottoms and isinstance(power := bottoms[0], EntrywisePower):
        tops, bottoms = [power.replace(exponent=scaled(Neg(power.exponent)))], bottoms[1:]
    tops = tops or [unit]
    result = tops[0] if len(tops) == 1 and not bottoms else Entrywise(tuple(tops), tuple(bottoms))
    for mask in masks:
        result = Operator(mask, result, 2)
    return scaled(Mul((scale,), (divisor,)), result)


def chain(*nodes: Node) -> Node:
    """The matrix product, with its scalars in front and its neighbours merged where they can be."""
    scale, parts = split_scalars(nodes)
    factors: list[Node] = []
    pending = parts[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, Chain):
            pending += node.factors[::-1]
        elif factors and (merged := _merge(factors[-1], node)) is not None:
            factors.pop()
            extra, rest = split_scalars([merged])
            scale, pending = times(scale, extra), pending + rest
        else:
            factors.append(node)
    if len(factors) < 2:
        return scaled(scale, *factors)
    product = Chain(tuple(factors))
    return scaled(scale, min(product, _flipped(product), key=transpose_count) if shape(product) == SCALAR else product)


def _merge(left: Node, right: Node) -> Node | None:
    """The product of two neighbours, if it is simpler than the two side by side."""
    if isinstance(left, Identity) or isinstance(right, Identity):
        return right if isinstance(left, Identity) else left
    if isinstance(left, Operator) and is_operator(left, "diag", 2):
        if isinstance(right, Ones):
            return left.body
        if isinstance(right, Operator) and is_operator(right, "diag", 2):
            return diag(entrywise([left.body, right.body]))
    if left == Transposed(Ones()) and isinstance(right, Operator) and right.name == "diag":
        return transpose(right.body) if right.rank == 2 else trace(right.body)
    if isinstance(right, Ones) and isinstance(left, Transposed) and is_operator(left.body, "diag", 1):
        return chain(Transposed(right), left.body)
    if _has_identity(right) and is_operator(left, "diag", 2):
        spread = plus(chain(left, term) for term in right.children())
    elif _has_identity(left) and is_operator(right, "diag", 2):
        spread = plus(chain(term, right) for term in left.children())
    else:
        return None
    return spread if reading_cost(spread) < reading_cost(left) + reading_cost(right) else None


def _has_identity(node: Node) -> bool:
    return isinstance(node, Add) and any(Identity() in split(term).factors for term in node.terms)


def trace(node: Node) -> Node:
    scale, (body,) = split_scalars([node])
    return scaled(scale, Operator("tr", min(body, transpose(body), key=transpose_count), 0))

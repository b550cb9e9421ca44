"""The constructors, gathered in one place. Each simplifies as it builds, by rules that go one way only."""

from __future__ import annotations

from collections.abc import Sequence

from .conditions import Cond
from .indices import Index, Sub
from .nodes import Apply, Diff, Expr, Named, Node, Product, Reduce, Softmax, Sum
from .operations import apply, apply_to_array, diff, labelled, levi_civita, named, reduce, share, softmax, tensor
from .products import contract, delta, divide, factored, mul, power, product, size, touches, where
from .reads import is_plain, is_symmetric, number, opened, read, scale, substitute, summands, trailing
from .sums import add, subtract

__all__ = [
    "add",
    "apply",
    "apply_to_array",
    "assemble",
    "contract",
    "delta",
    "diff",
    "divide",
    "factored",
    "is_plain",
    "is_symmetric",
    "labelled",
    "levi_civita",
    "mul",
    "named",
    "number",
    "opened",
    "power",
    "product",
    "read",
    "reduce",
    "scale",
    "share",
    "size",
    "softmax",
    "substitute",
    "subtract",
    "summands",
    "tensor",
    "touches",
    "trailing",
    "where",
]


def assemble(
    node: Node, children: Sequence[Expr], conds: Sequence[Cond], bound: Sequence[Index], at: Sequence[Sub]
) -> Expr:
    """The node's operation on other parts: the inverse of `opened`. A definition's body is given in its own axes."""
    match node:
        case Sum():
            return add(*children)
        case Product():
            return product(zip(children, node.op), conds, bound)
        case Apply():
            return apply_to_array(node.op, children[0], bound, at) if bound else apply(node.op, *children)
        case Reduce():
            return reduce(node.op, children[0], bound, conds)
        case Softmax():
            return softmax(children[0], bound, at, conds, node.op)
        case Diff():
            return diff(*children)
        case Named():
            return labelled(node.op, node.axes, children[0]).whole
    raise TypeError(f"{node} has no parts")

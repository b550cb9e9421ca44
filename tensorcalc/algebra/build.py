"""The constructors, gathered in one place. Each simplifies as it builds, by rules that go one way only."""

from __future__ import annotations

from collections.abc import Sequence

from .conditions import Cond, compare
from .identities import apply, builder
from .indices import Index, Sub
from .nodes import Apply, Diff, Expr, Named, Node, Product, Reduce, Softmax, Sum
from .operations import apply_to_array, diff, labelled, levi_civita, named, reduce, share, softmax, tensor
from .products import size
from .reads import is_plain, is_symmetric, number, scale, touches, trailing

__all__ = [
    "add",
    "apply",
    "apply_to_array",
    "assemble",
    "contract",
    "delta",
    "diff",
    "divide",
    "factors_of",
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

add = builder.add
contract = builder.contract
factors_of = builder.factors_of
mul = builder.mul
opened = builder.opened
power = builder.power
product = builder.product
read = builder.read
substitute = builder.substitute
subtract = builder.subtract
summands = builder.summands
where = builder.where


def divide(numerator: Expr, denominator: Expr) -> Expr:
    return product([(numerator, 1), (denominator, -1)])


def delta(left: Sub, right: Sub) -> Expr:
    return where([compare(left, "==", right)])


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

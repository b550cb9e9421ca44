"""How long an expression is in print."""

from __future__ import annotations

import weakref
from fractions import Fraction

from .. import ops
from ..algebra.nodes import Apply, Node, Product, Sum, Tensor
from ..algebra.terms import Term
from .pieces import is_sum, printed_inside
from .terms import unpaired

_lengths: weakref.WeakKeyDictionary[Node, int] = weakref.WeakKeyDictionary()


def length(node: Node) -> int:
    """About how many names a reader meets in the node's formula."""
    if node not in _lengths:
        _lengths[node] = own_length(node) + sum(map(length, printed_inside(node)))
    return _lengths[node]


def nesting(node: Node) -> int:
    """How many sums stand within each other in the node's formula, outside functions."""
    inside = printed_inside(node) if isinstance(node, Sum | Product | Tensor) else []
    return isinstance(node, Sum) + max(map(nesting, inside), default=0)


def own_length(node: Node) -> int:
    """The names that a node adds to its children's: a tensor's, a function's, or a delta, sqrt, sum or where."""
    if is_sum(node) or (isinstance(node, Apply) and node.op is ops.power):
        return 0
    if not isinstance(node, Product):
        return 1
    deltas = sum(cond.op == "==" for cond in node.conds)
    term = Term(1, dict(node.factors), node.conds, node.bound)
    roots = sum(abs(exponent) == Fraction(1, 2) for exponent in node.op)
    needs_sum_or_where = len(node.conds) > deltas or bool(node.bound and unpaired(term))
    return deltas + roots + needs_sum_or_where

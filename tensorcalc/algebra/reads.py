"""Numbers, and the ways to read a node that never make a new one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from .canonical import oriented
from .conditions import Cond
from .indices import Index, Renaming, Sub, indices_in, rename
from .nodes import ONE, ZERO, Apply, Expr, Node, Rational, Softmax


class Contents(NamedTuple):
    """The inside of an expression, in its own indices. `at` is where a softmax or a function of an array is read."""

    children: list[Expr]
    conds: list[Cond]
    bound: list[Index]
    at: tuple[Sub, ...]


def rational(value: Rational) -> Rational:
    """Whole numbers as int, which is much faster than Fraction."""
    return value.numerator if value.denominator == 1 else value


def number(value: Rational | str) -> Expr:
    return Expr(rational(Fraction(value) if isinstance(value, str) else value), ONE.node)


def scale(expr: Expr, factor: Rational) -> Expr:
    if factor == 1:
        return expr
    return Expr(rational(expr.coef * factor), expr.node, expr.subs) if factor else ZERO


def is_plain(node: Node, subs: Sequence[Sub]) -> bool:
    """Whether the subscripts are different indices, each over the whole of its axis: A[i,j], not A[i,i] or A[i,0]."""
    whole = all(isinstance(sub, Index) and sub.dim is dim for sub, dim in zip(subs, node.dims))
    return whole and len(set(subs)) == len(subs)


def touches(item: Expr | Cond, indices: Sequence[Index] | set[Index]) -> bool:
    """Whether an expression or a condition has one of the indices."""
    return any(index in indices for index in indices_in([item.form] if isinstance(item, Cond) else item.subs))


def trailing(node: Node) -> int:
    """How many of the node's last axes are those of an operation's result: 2 for inv, and 1 for softmax[j]."""
    if isinstance(node, Apply):
        return len(node.op.result_axes)
    return len(node.bound) if isinstance(node, Softmax) else 0


def relabelled(expr: Expr, renaming: Renaming) -> Expr:
    """The expression with its indices renamed one to one, which leaves nothing to simplify."""
    subs = tuple([rename(sub, renaming) for sub in expr.subs])
    return expr if subs == expr.subs else oriented(expr.coef, expr.node, subs)


def is_symmetric(entry: Expr, axes: Sequence[Index]) -> bool:
    """Whether the matrix with this entry at these two indices is known to be symmetric."""
    return relabelled(entry, dict(zip(axes, axes[::-1]))) == oriented(*entry)


def contents(expr: Expr, substitute: Callable[[Expr, Renaming], Expr] = relabelled) -> Contents:
    """The node's children and conditions at the expression's subscripts, with fresh bound indices.

    The default `substitute` serves where the subscripts are plain, as those of a product always are.
    """
    node = expr.node
    bound = [Index(index.dim) for index in node.bound]
    renaming = dict(zip((*node.axes, *node.bound), (*expr.subs, *bound)))
    children = [substitute(child, renaming) for child in node.children]
    at = expr.subs[len(expr.subs) - trailing(node) :]
    return Contents(children, [cond.renamed(renaming) for cond in node.conds], bound, at)

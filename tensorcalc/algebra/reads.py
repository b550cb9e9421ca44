"""Reading a node at other subscripts, and looking inside it."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from . import products, sums
from .canonical import oriented
from .conditions import Cond
from .indices import Index, Renaming, Sub, rename
from .nodes import ONE, ZERO, Apply, Expr, Node, Product, Rational, Softmax, Sum


class Parts(NamedTuple):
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
    """Whether the subscripts are different indices, each running over the whole of its axis."""
    whole = all(isinstance(sub, Index) and sub.dim is dim for sub, dim in zip(subs, node.dims))
    return whole and len(set(subs)) == len(subs)


def read(node: Node, subs: Sequence[Sub] = (), coef: Rational = 1) -> Expr:
    """coef * node[subs]. Subscripts that may settle a delta or merge factors are passed inside."""
    expr = oriented(coef, node, tuple(subs))
    node = expr.node
    if isinstance(node, Product) and not is_plain(node, expr.subs):
        children, conds, bound, _ = opened(expr)
        return scale(products.product(zip(children, node.op), conds, bound), expr.coef)
    if isinstance(node, Sum) and any(term.node.conds for term in node.children) and not is_plain(node, expr.subs):
        return scale(sums.add(*opened(expr).children), expr.coef)
    return expr


def substitute(expr: Expr, renaming: Renaming) -> Expr:
    """The expression with its free indices replaced, all at once."""
    subs = tuple([rename(sub, renaming) for sub in expr.subs])
    return expr if subs == expr.subs else read(expr.node, subs, expr.coef)


def trailing(node: Node) -> int:
    """How many of the node's last axes are positions along its bound indices."""
    if isinstance(node, Apply):
        return len(node.op.result_axes)
    return len(node.bound) if isinstance(node, Softmax) else 0


def is_symmetric(entry: Expr, axes: Sequence[Index]) -> bool:
    """Whether the matrix with this entry at these two indices is known to be symmetric."""
    return substitute(entry, dict(zip(axes, axes[::-1]))) == oriented(*entry)


def opened(expr: Expr) -> Parts:
    """The children and conds of the node at the expression's subscripts, with fresh bound indices.

    The expression's coefficient is not applied. In a product, a child that comes out with a sign keeps it.
    """
    node = expr.node
    bound = [Index(index.dim) for index in node.bound]
    renaming = dict(zip((*node.axes, *node.bound), (*expr.subs, *bound)))
    children = [substitute(child, renaming) for child in node.children]
    at = expr.subs[len(expr.subs) - trailing(node) :]
    return Parts(children, [cond.renamed(renaming) for cond in node.conds], bound, at)


def summands(expr: Expr) -> list[Expr]:
    """The terms of a sum with its coefficient applied, or else the expression alone."""
    if isinstance(expr.node, Sum):
        return [scale(term, expr.coef) for term in opened(expr).children]
    return [expr] if expr.coef else []

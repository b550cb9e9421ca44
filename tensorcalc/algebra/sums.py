"""The normal form of a sum of terms."""

from __future__ import annotations

from collections.abc import Iterable

from .canonical import close
from .indices import Index
from .nodes import Expr, Named, Node, Product, Rational, Sum
from .reads import contents, scale

DEEPEST_READ = 6  # how many nodes deep `summed_nodes` looks


def collected(terms: Iterable[Expr]) -> list[Expr]:
    """The terms with like ones merged, each where the first of its kind stood."""
    total: dict[Expr, Rational] = {}
    for term in terms:
        unit = term.unit
        total[unit] = total.get(unit, 0) + term.coef
    return [scale(unit, coef) for unit, coef in total.items() if coef]


def sum_node(terms: list[Expr]) -> Expr:
    """The node for these terms as they stand. Only the first two may change places, since that rounds the same."""
    tags = [hash((max(position, 1), abs(term.coef))) for position, term in enumerate(terms)]
    return close(Sum, _arrange, terms, tags)


def _arrange(terms: list[Expr]) -> tuple[int, None, tuple[Expr, ...]]:
    """Sort the first two terms, and make the first positive, so that a - b and b - a are one node."""
    terms[:2] = sorted(terms[:2], key=lambda term: term.order)
    sign = 1 if terms[0].coef > 0 else -1
    return sign, None, tuple([scale(term, sign) for term in terms])


def shifts_diagonal(node: Node) -> bool:
    """Whether the node is a sum like A[i,j] - δ[i,j], of a delta and a term that is a full matrix in its indices."""
    deltas, dense = list[set[Index]](), list[Expr]()
    for term in node.children if isinstance(node, Sum) else ():
        is_outer = isinstance(term.node, Product) and not term.node.bound
        factors, conds = contents(term)[:2] if is_outer else ([term], [])
        equations = [set(cond.indices) for cond in conds if cond.op == "=="]
        deltas += equations
        dense += [] if equations else factors
    return any(indices <= set(factor.indices) for indices in deltas for factor in dense)


def summed_nodes(terms: Iterable[Expr]) -> set[Node]:
    """The nodes that the terms read inside a sum over indices, seen through sums, products and definitions."""
    level, found = {(term.node, False) for term in terms}, set[Node]()
    for _ in range(DEEPEST_READ):
        readers = [(node, is_summed) for node, is_summed in level if isinstance(node, Sum | Product | Named)]
        level = {(child.node, is_summed or bool(node.bound)) for node, is_summed in readers for child in node.children}
        found |= {node for node, is_summed in level if is_summed}
    return found

"""Additions. Like terms merge, but order and brackets stay: (x - mean) + b is more accurate than x + b - mean."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction

from . import identities, reads
from .canonical import close
from .indices import Index
from .nodes import ZERO, Expr, Node, Product, Rational, Sum


def add(*terms: Expr) -> Expr:
    """The terms added from left to right."""
    present = [term for term in terms if term.coef]
    if len(present) < 2:
        return present[0] if present else ZERO
    merged = _merge(present)
    if merged and isinstance(merged[0].node, Sum) and abs(merged[0].coef) == 1 and len(merged) > 1:
        merged = _merge([*reads.summands(merged[0]), *merged[1:]])
    if len(merged) > 1 and any(isinstance(term.node, Sum) for term in merged):
        # Brackets open only to let a term cancel, or to merge products, which are rounded in any case.
        spread = [inner for term in merged for inner in reads.summands(term)]
        flat = _merge(spread)
        rounded = all(isinstance(term.node, Product) for term in spread)
        if len(flat) < (len(spread) if rounded else len({term.unit for term in spread})):
            return add(*flat)
    if len(merged) < 2:
        return merged[0] if merged else ZERO
    common = max(merged[0].coef, -merged[0].coef)
    if common != 1 and all(term.coef in (common, -common) for term in merged):
        return reads.scale(add(*[reads.scale(term, 1 / Fraction(common)) for term in merged]), common)
    tags = [hash((max(position, 1), abs(term.coef))) for position, term in enumerate(merged)]
    return identities.of_sum(merged) or close(Sum, _arrange, merged, tags)


def subtract(left: Expr, right: Expr) -> Expr:
    return add(left, reads.scale(right, -1))


def shifts_diagonal(node: Node) -> bool:
    """Whether the node is a sum like A[i,j] - δ[i,j], of a delta and a term that is a full matrix in its indices."""
    deltas, dense = list[set[Index]](), list[Expr]()
    for term in node.children if isinstance(node, Sum) else ():
        is_outer = isinstance(term.node, Product) and not term.node.bound
        factors, conds = reads.opened(term)[:2] if is_outer else ([term], [])
        equations = [set(cond.indices) for cond in conds if cond.op == "=="]
        deltas += equations
        dense += [] if equations else factors
    return any(indices <= set(factor.indices) for indices in deltas for factor in dense)


def _merge(terms: Iterable[Expr]) -> list[Expr]:
    total: dict[Expr, Rational] = {}
    for term in terms:
        unit = term.unit
        total[unit] = total.get(unit, 0) + term.coef
    return [reads.scale(unit, coef) for unit, coef in total.items() if coef]


def _arrange(terms: list[Expr]) -> tuple[int, None, tuple[Expr, ...]]:
    """Only the first two terms commute exactly. The first is made positive."""
    terms[:2] = sorted(terms[:2], key=lambda term: term.order)
    sign = 1 if terms[0].coef > 0 else -1
    return sign, None, tuple([reads.scale(term, sign) for term in terms])

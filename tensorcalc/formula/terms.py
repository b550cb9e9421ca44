"""Products laid out flat."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from ..algebra.indices import Index
from ..algebra.nodes import Apply, Expr, Rational, Sum
from ..algebra.sums import collected as collected
from ..algebra.terms import Term as Term  # RENAMED

REMEMBERED = 4096  # the forms that are tried for one formula have most of their products in common


def unpaired(term: Term) -> list[Index]:
    """The summed indices that the summation rule would not sum."""
    above = [base for base, exponent in term.factors.items() if exponent > 0]
    uses = [index for base in above for index in base.indices]
    uses += [index for cond in term.conds if cond.op == "==" for index in cond.indices]
    traces = [base.subs for base in above if term.factors[base] == 1 and not _is_compound(base)]
    return [i for i in term.bound if uses.count(i) < 2 and not any(subs.count(i) > 1 for subs in traces)]


def _is_compound(factor: Expr) -> bool:
    """Whether a factor is written as an expression in others, and not as one tensor with subscripts."""
    return isinstance(factor.node, Sum) or (isinstance(factor.node, Apply) and factor.node.op.is_elementwise)


@functools.lru_cache(REMEMBERED)
def flat(expr: Expr) -> Term:
    """`Term.of`, remembered. Equal expressions then share summed indices, so the two must not be multiplied."""
    return Term.of(expr)


def bulk(terms: Iterable[Expr]) -> int:
    """The number of factors and conditions in some terms, which is what it costs to work on them."""
    return sum(len(term.factors) + len(term.conds) for term in map(flat, terms))


def magnitude(value: Rational) -> Rational:
    return -value if value < 0 else value

"""What the printer asks of flat terms."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from ..algebra import build
from ..algebra.indices import Index
from ..algebra.nodes import Apply, Expr, Rational, Sum
from ..algebra.terms import Term

CACHE_SIZE = 4096


class TermCache:
    """`Term.of` and `Term.expr`, remembered: the forms that are tried for a formula have most products in common.

    Equal expressions give terms with the same summed indices, so two such terms must not be multiplied together.
    """

    def __init__(self) -> None:
        self.term: Callable[[Expr], Term] = functools.lru_cache(CACHE_SIZE)(Term.of)
        self._product = functools.lru_cache(CACHE_SIZE)(build.product)

    def expr(self, term: Term) -> Expr:
        return build.scale(self._product(tuple(term.factors.items()), term.conds, term.bound), term.coef)

    def count_factors(self, exprs: Iterable[Expr]) -> int:
        """The number of factors and conditions in some products, which is what it costs to work on them."""
        return sum(len(term.factors) + len(term.conds) for term in map(self.term, exprs))


def unpaired(term: Term) -> list[Index]:
    """The summed indices that need a written `sum`, because they are not repeated: i in sum[i](x[i]**2)."""
    numerator = [base for base, exponent in term.factors.items() if exponent > 0]
    uses = [index for base in numerator for index in base.indices]
    uses += [index for cond in term.conds if cond.op == "==" for index in cond.indices]
    traces = [base.subs for base in numerator if term.factors[base] == 1 and not _is_compound(base)]
    return [i for i in term.bound if uses.count(i) < 2 and not any(subs.count(i) > 1 for subs in traces)]


def _is_compound(factor: Expr) -> bool:
    """Whether a factor is written as an expression in others, and not as one tensor with subscripts."""
    return isinstance(factor.node, Sum) or (isinstance(factor.node, Apply) and factor.node.op.is_elementwise)


def magnitude(value: Rational) -> Rational:
    """`abs`, with a type that mypy can follow."""
    return -value if value < 0 else value

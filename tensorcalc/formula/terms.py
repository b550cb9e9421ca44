"""Products laid out flat."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from ..algebra import build
from ..algebra.conditions import Cond
from ..algebra.indices import Index, Renaming
from ..algebra.nodes import Apply, Expr, Product, Rational, Sum
from ..algebra.powers import Factor, Powers
from ..algebra.products import open_contraction
from ..algebra.reads import rational

REMEMBERED = 4096  # the forms that are tried for one formula have most of their products in common

_product = functools.lru_cache(REMEMBERED)(build.product)


class Term(NamedTuple):
    """coef * Σ over `bound`, where all `conds` hold, of Π base ** exponent."""

    coef: Rational
    factors: dict[Expr, Rational]
    conds: tuple[Cond, ...] = ()
    bound: tuple[Index, ...] = ()

    @classmethod
    def of(cls, expr: Expr, inside: Callable[[Expr], Expr | None] = lambda base: None) -> Term:
        """The expression with nested products and sums over indices opened. `inside` may replace a base."""
        powers, bound = Powers([(expr, 1)]), list[Index]()
        while True:
            for base, exponent in powers.factors:
                if exponent == 1 and base.coef == 1 and isinstance(base.node, Product) and base.node.bound:
                    open_contraction(powers, base, bound)
                    break
                if (body := inside(base)) is not None:
                    del powers.exponents[base]
                    powers.multiply(body, exponent)
                    break
            else:
                return cls(powers.coef, powers.exponents, tuple(dict.fromkeys(powers.conds)), tuple(bound))

    def expr(self) -> Expr:
        return build.scale(_product(tuple(self.factors.items()), self.conds, self.bound), self.coef)

    def times(self, factors: Iterable[Factor], coef: Rational = 1) -> Term:
        powers = Powers(conds=self.conds)
        powers.exponents = dict(self.factors)
        for base, exponent in factors:
            powers.multiply(base, exponent)
        return Term(self.coef * coef * powers.coef, powers.exponents, tuple(dict.fromkeys(powers.conds)), self.bound)

    def over(self, factors: Iterable[Factor], coef: Rational = 1) -> Term:
        """The term with these taken out. Its own factors cancel whole, where multiplying would take them apart."""
        own = dict(self.factors)
        left = [(base, rational(own.pop(base, 0) - exponent)) for base, exponent in factors]
        return self._replace(factors=own).times(left, rational(1 / Fraction(coef)))

    def renamed(self, renaming: Renaming) -> Term:
        """The term at other indices. A summed index that is renamed becomes free."""
        conds = tuple(cond.renamed(renaming) for cond in self.conds)
        empty = Term(self.coef, {}, conds, tuple(index for index in self.bound if index not in renaming))
        return empty.times((build.substitute(base, renaming), p) for base, p in self.factors.items())

    def uses(self, indices: Sequence[Index]) -> bool:
        items: list[Expr | Cond] = [*self.factors, *self.conds]
        return any(build.touches(item, indices) for item in items)

    def unpaired(self) -> list[Index]:
        """The summed indices that the summation rule would not sum."""
        above = [base for base, exponent in self.factors.items() if exponent > 0]
        uses = [index for base in above for index in base.indices]
        uses += [index for cond in self.conds if cond.op == "==" for index in cond.indices]
        traces = [base.subs for base in above if self.factors[base] == 1 and not _is_compound(base)]
        return [i for i in self.bound if uses.count(i) < 2 and not any(subs.count(i) > 1 for subs in traces)]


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


def collected(terms: Iterable[Expr]) -> list[Expr]:
    """The terms with like ones merged."""
    total: dict[Expr, Rational] = {}
    for term in terms:
        total[term.unit] = total.get(term.unit, 0) + term.coef
    return [build.scale(unit, coef) for unit, coef in total.items() if coef]

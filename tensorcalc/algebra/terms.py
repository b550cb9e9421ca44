"""A product laid out flat, for the passes that take products apart and multiply out brackets."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from . import build
from .conditions import Cond
from .indices import Index, Renaming
from .nodes import Expr, Named, Product, Rational
from .powers import Factor, Powers
from .reads import rational

Expansions: TypeAlias = Mapping[Expr, Sequence[Expr]]
"""The factors to multiply out, each with the terms whose sum it equals."""


class Term(NamedTuple):
    """coef * Σ over `bound`, where all `conds` hold, of Π base ** exponent.

    The graph holds `2 * sum[i](a[i] * x[i]) * y` as a product within a product. As a term it has the coefficient 2,
    the factors a[i], x[i] and y, and the summed index i.
    """

    coef: Rational
    factors: dict[Expr, Rational]
    conds: tuple[Cond, ...] = ()
    bound: tuple[Index, ...] = ()

    @classmethod
    def of(cls, expr: Expr, inside: Callable[[Expr], Expr | None] = lambda base: None) -> Term:
        """Flatten an expression: open its nested products, and its sums over indices, with fresh indices.

        `inside` may give an equal expression for a factor, such as a definition's body, which is flattened in turn.
        """
        powers = Powers([(expr, 1)])
        while True:
            for base, exponent in powers.factors:
                if exponent == 1 and base.coef == 1 and isinstance(base.node, Product) and base.node.bound:
                    powers.open_contraction(base)
                    break
                if (body := inside(base)) is not None:
                    del powers.exponents[base]
                    powers.multiply(body, exponent)
                    break
            else:
                return cls(powers.coef, powers.exponents, tuple(dict.fromkeys(powers.conds)), tuple(powers.bound))

    def expr(self) -> Expr:
        """The term as a node of the graph again."""
        return build.scale(build.product(self.factors.items(), self.conds, self.bound), self.coef)

    def times(self, factors: Iterable[Factor], coef: Rational = 1) -> Term:
        """The term with more factors, which stand inside its sum."""
        powers = Powers(conds=self.conds)
        powers.exponents = dict(self.factors)
        for base, exponent in factors:
            powers.multiply(base, exponent)
        return Term(self.coef * coef * powers.coef, powers.exponents, tuple(dict.fromkeys(powers.conds)), self.bound)

    def over(self, factors: Iterable[Factor], coef: Rational = 1) -> Term:
        """The term divided by these factors. One of its own cancels whole, where `times` would take it apart."""
        own = dict(self.factors)
        left = [(base, rational(own.pop(base, 0) - exponent)) for base, exponent in factors]
        return self._replace(factors=own).times(left, rational(1 / Fraction(coef)))

    def renamed(self, renaming: Renaming) -> Term:
        """The term at other indices. A summed index that is renamed becomes free."""
        conds = tuple(cond.renamed(renaming) for cond in self.conds)
        empty = Term(self.coef, {}, conds, tuple(index for index in self.bound if index not in renaming))
        return empty.times((build.substitute(base, renaming), p) for base, p in self.factors.items())

    def uses(self, indices: Sequence[Index]) -> bool:
        """Whether a factor or a condition has one of the indices."""
        items: list[Expr | Cond] = [*self.factors, *self.conds]
        return any(build.touches(item, indices) for item in items)

    def multiplied_out(self, brackets: Expansions) -> Iterator[Term]:
        """The terms that this one becomes when some of its factors are multiplied out. Like terms are not merged.

        A bracket is multiplied out as often as its exponent allows: of (a + b) ** 2.5, the square root is left.
        A factor that equals a single term is replaced by it, whatever its exponent.
        """
        kept = dict(self.factors)
        choices: list[list[Factor]] = []
        for base, parts in brackets.items():
            exponent = kept.pop(base)
            if len(parts) == 1:
                choices.append([(parts[0], exponent)])
                continue
            copies = _copies(exponent)
            choices += [[(part, 1) for part in parts]] * copies
            if exponent != copies:
                choices.append([(base, exponent - copies)])
        rest = self._replace(factors=kept)
        return (rest.times(choice) for choice in itertools.product(*choices))

    def count_multiplied_out(self, brackets: Expansions) -> int:
        """How many terms `multiplied_out` would give."""
        return math.prod(len(parts) ** _copies(self.factors[base]) for base, parts in brackets.items())


def with_sums_in_helpers(expr: Expr, is_kept: Callable[[Expr], bool]) -> Expr:
    """The expression with a helper round those of its factors that are sums over indices and are to be kept whole."""
    powers = Powers([(expr, 1)])
    kept = [base for base in powers.exponents if isinstance(base.node, Product) and base.node.bound and is_kept(base)]
    factors = [(build.share(base) if base in kept else base, exponent) for base, exponent in powers.factors]
    return build.scale(build.product(factors, powers.conds), powers.coef) if kept else expr


def with_sums_apart(factors: Sequence[Factor], bound: Sequence[Index]) -> list[Factor]:
    """The factors of a sum over `bound`, with a helper round each inner sum that meets another, or its own matrix.

    As one contraction, sum[n](sum[d](X[n,d] * W[d,k]) * X[n,c]) might be taken through Xᵀ X, which squares the
    condition number. A helper is opened only where the planner finds that safe.
    """
    summed = [base for base in Powers(factors).exponents if build.touches(base, bound)] if bound else []

    def is_kept(inner: Expr) -> bool:
        own = {child.node for child in inner.node.children}
        others = [base.node for base in summed if base != inner]
        return inner in summed and any(node in own or isinstance(node, Named | Product) for node in others)

    return [(with_sums_in_helpers(base, is_kept) if p == 1 and summed else base, p) for base, p in factors]


def _copies(exponent: Rational) -> int:
    return max(math.floor(exponent), 0)

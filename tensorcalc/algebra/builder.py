"""The three constructors that call one another: reading a node, adding, and multiplying.

To read a product at A[i,i] is to multiply its factors again, and to multiply is to read factors at the subscripts that
deltas give. Each also applies identities, which build with all three, and so are passed in from above.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction

from .canonical import oriented
from .conditions import Cond, conjunction, in_range
from .indices import Index, Renaming, Sub, rename
from .nodes import ZERO, Expr, Node, Product, Rational, Sum
from .powers import Factor, Powers
from .products import has_delta, product_node, solve_for_free, solve_for_summed, split_contractions
from .reads import Contents, contents, is_plain, rational, scale, touches
from .sums import collected, sum_node

MOST_OPENED_SUMS = 6  # each bracket that is opened for its delta doubles the terms


class Builder:
    """Makes expressions in normal form. Use it through `build`.

    `of_sum` gives a simpler form of some terms, if it knows one. `of_product` simplifies a product in place by one
    step, and tells whether it did.
    """

    def __init__(self, of_sum: Callable[[list[Expr]], Expr | None], of_product: Callable[[Powers], bool]) -> None:
        self._of_sum, self._of_product = of_sum, of_product

    # Reading

    def read(self, node: Node, subs: Sequence[Sub] = (), coef: Rational = 1) -> Expr:
        """coef * node[subs]. Subscripts that may settle a delta or merge factors, as [i,i] may, are passed inside."""
        expr = oriented(coef, node, tuple(subs))
        node = expr.node
        if isinstance(node, Product) and not is_plain(node, expr.subs):
            children, conds, bound, _ = self.opened(expr)
            return scale(self.product(zip(children, node.op), conds, bound), expr.coef)
        if _is_sum_with_conds(node) and not is_plain(node, expr.subs):
            return scale(self.add(*self.opened(expr).children), expr.coef)
        return expr

    def substitute(self, expr: Expr, renaming: Renaming) -> Expr:
        """The expression with its free indices replaced, all at once."""
        subs = tuple([rename(sub, renaming) for sub in expr.subs])
        return expr if subs == expr.subs else self.read(expr.node, subs, expr.coef)

    def opened(self, expr: Expr) -> Contents:
        """The children and conds of the node at the expression's subscripts, with fresh bound indices.

        The expression's coefficient is not applied. In a product, a child that comes out with a sign keeps it.
        """
        return contents(expr, self.substitute)

    def summands(self, expr: Expr) -> list[Expr]:
        """The terms of a sum with its coefficient applied, or else the expression alone."""
        if isinstance(expr.node, Sum):
            return [scale(term, expr.coef) for term in self.opened(expr).children]
        return [expr] if expr.coef else []

    # Adding

    def add(self, *terms: Expr) -> Expr:
        """The terms added from left to right.

        Like terms merge, but order and brackets stay: (x - mean) + b is more accurate than x + b - mean.
        """
        present = [term for term in terms if term.coef]
        if len(present) < 2:
            return present[0] if present else ZERO
        merged = collected(present)
        if len(merged) > 1 and isinstance(merged[0].node, Sum) and abs(merged[0].coef) == 1:  # (a + b) + c is a + b + c
            merged = collected([*self.summands(merged[0]), *merged[1:]])
        if len(merged) > 1 and any(isinstance(term.node, Sum) for term in merged):
            # Brackets open only to let a term cancel, or to merge products, which are rounded in any case.
            spread = [inner for term in merged for inner in self.summands(term)]
            flat = collected(spread)
            are_products = all(isinstance(term.node, Product) for term in spread)
            if len(flat) < (len(spread) if are_products else len({term.unit for term in spread})):
                return self.add(*flat)
        if len(merged) < 2:
            return merged[0] if merged else ZERO
        common = max(merged[0].coef, -merged[0].coef)
        if common != 1 and all(term.coef in (common, -common) for term in merged):
            return scale(self.add(*[scale(term, 1 / Fraction(common)) for term in merged]), common)
        return self._of_sum(merged) or sum_node(merged)

    def subtract(self, left: Expr, right: Expr) -> Expr:
        return self.add(left, scale(right, -1))

    # Multiplying

    def product(self, factors: Iterable[Factor], conds: Iterable[Cond] = (), bound: Iterable[Index] = ()) -> Expr:
        """Σ over `bound`, where all `conds` hold, of Π base ** exponent. Deltas contract here."""
        powers = Powers(factors, conds, bound)
        while powers.coef:
            if powers.bound:
                powers.open_joined_contractions()
            has_changed = (powers.conds and self._use_equation(powers)) or self._of_product(powers)
            if not has_changed:
                break
        if not powers.coef:
            return ZERO
        return scale(self._summed(powers) if powers.bound else product_node(powers.factors, powers.conds), powers.coef)

    def contract(self, factors: Iterable[Expr], bound: Iterable[Index] = (), conds: Iterable[Cond] = ()) -> Expr:
        return self.product([(factor, 1) for factor in factors], conds, bound)

    def mul(self, *factors: Expr) -> Expr:
        return self.contract(factors)

    def where(self, conds: Iterable[Cond], *factors: Expr) -> Expr:
        """The product of the factors where all the conditions hold, and 0 elsewhere."""
        return self.contract(factors, (), conds)

    def power(self, base: Expr, exponent: Rational) -> Expr:
        return self.product([(base, rational(exponent))])

    def factors_of(self, expr: Expr) -> Powers:
        """The expression as a coefficient, factors and conds. A sum over indices stays one factor.

        Of two indices that a delta joins, the factors use the first.
        """
        powers = Powers([(expr, 1)])
        while powers.conds and self._use_equation(powers):
            pass
        return powers

    def _use_equation(self, powers: Powers) -> bool:
        """Tidy the conds and substitute what one equation says. Tells whether anything was substituted."""
        conds = conjunction(powers.conds)
        if conds is None:
            powers.coef = 0
            return False
        powers.conds = conds
        equations = sorted((cond for cond in conds if cond.op == "=="), key=lambda cond: cond.pair is None)
        for cond in equations:
            if solved := solve_for_summed(cond, powers.bound):
                index, value = solved
                powers.bound.remove(index)
                self._substitute_in(powers, {index: value}, cond, in_range(value, index.dim))
                return True
        for cond in equations:
            if solved := solve_for_free(cond):
                index, value = solved
                others: list[Expr | Cond] = [*powers.exponents, *(other for other in conds if other is not cond)]
                if any(touches(other, [index]) for other in others):
                    self._substitute_in(powers, {index: value}, cond, [cond])
                    return True
        return False

    def _substitute_in(self, powers: Powers, renaming: Renaming, equation: Cond, replacement: list[Cond]) -> None:
        """Rename throughout the product, but for the equation that gave the renaming, which is replaced."""
        factors, powers.exponents = powers.factors, {}
        powers.conds = [cond.renamed(renaming) for cond in powers.conds if cond is not equation] + replacement
        for base, exponent in factors:
            powers.multiply(self.substitute(base, renaming), exponent)

    def _summed(self, powers: Powers) -> Expr:
        """A sum over indices. A bracket is opened if a delta in it can then contract: Σ_j (A[i,j] + δ[i,j]) x[j]."""
        summed = powers.bound
        brackets = [base for base, exponent in powers.factors if exponent == 1 and self._hides_delta(base, summed)]
        if 0 < len(brackets) <= MOST_OPENED_SUMS:
            others = [factor for factor in powers.factors if factor[0] != brackets[0]]
            terms = self.summands(brackets[0])
            with_delta = [term for term in terms if has_delta(term, summed)]
            rest = self.add(*[term for term in terms if term not in with_delta])
            return self.add(*[self.product([(term, 1), *others], powers.conds, summed) for term in [*with_delta, rest]])
        factors, conds = split_contractions(powers)
        return factors[0][0] if len(factors) == 1 and not conds else self.product(factors, conds)

    def _hides_delta(self, base: Expr, summed: list[Index]) -> bool:
        return _is_sum_with_conds(base.node) and any(has_delta(term, summed) for term in self.summands(base))


def _is_sum_with_conds(node: Node) -> bool:
    return isinstance(node, Sum) and any(term.node.conds for term in node.children)

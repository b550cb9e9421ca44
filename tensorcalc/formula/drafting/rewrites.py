"""Rewrites that the algebra leaves alone, and that make a formula plainer."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from fractions import Fraction

from ... import ops
from ...algebra import build
from ...algebra.conditions import Cond, compare, in_range
from ...algebra.indices import Affine, Lookup
from ...algebra.nodes import ONE, Expr, Product
from ...algebra.powers import Factor, Powers
from ...algebra.sums import collected
from ...algebra.terms import Term
from ..terms import TermCache, magnitude


def with_conds_merged(terms: list[Expr], cache: TermCache) -> list[Expr]:
    """Merge terms that differ only in a condition: [a < b] x + [a > b] x is [a != b] x."""
    guarded = {expr: term for expr in terms if (term := cache.term(expr)).conds}
    if len(guarded) < 2:
        return terms
    outlines = set(map(_outline, guarded.values()))
    for expr, term in guarded.items():
        for partner, merged in _partners(term, outlines):
            other = cache.expr(partner)
            if other != expr and other in terms:
                rest = [kept for kept in terms if kept not in (expr, other)]
                return with_conds_merged(collected([cache.expr(merged), *rest]), cache)
    return terms


def _partners(term: Term, outlines: set[Hashable]) -> Iterator[tuple[Term, Term]]:
    """The terms with one of these outlines that this one could merge with, each with the sum of the two."""
    for cond in term.conds:
        rest = term._replace(conds=tuple(other for other in term.conds if other != cond))
        for other, either in _neighbours(cond):
            if _outline(rest._replace(conds=(*rest.conds, other))) not in outlines:
                continue
            # Under an equation, the partner's factors may be written in either of its indices.
            solved = [{i: value} for i in other.indices if i not in term.bound and (value := other.solve(i))]
            for spelling in [rest, *map(rest.renamed, solved)]:
                yield spelling._replace(conds=(*rest.conds, other)), rest._replace(conds=(*rest.conds, *either))


def _outline(term: Term) -> Hashable:
    """What equal terms have in common whatever their summed indices are called, and is quick to compare."""

    def outline(cond: Cond) -> Hashable:
        const, atoms = cond.form
        if cond.op != ">=":
            return cond.op, abs(const), len(atoms)
        return const, frozenset((a, type(x) if x in term.bound or isinstance(x, Lookup) else x) for x, a in atoms)

    return magnitude(term.coef), frozenset(base.node for base in term.factors), frozenset(map(outline, term.conds))


def _neighbours(cond: Cond) -> list[tuple[Cond, list[Cond]]]:
    """Conditions that exclude this one, each with the conditions under which one of the two holds."""
    form, zero, below = cond.form, Affine(0), Affine(-1)
    if cond.op != ">=":
        return [(compare(form, "==", zero), [])] if cond.op == "!=" else []
    return [
        (compare(form, "<", zero), []),
        (compare(form, "<", below), [compare(form, "!=", below)]),
        (compare(form, "==", below), [compare(form, ">=", below)]),
    ]


def with_powers_merged(term: Term) -> Term:
    """The term with each power as an author would write it."""
    return _merged_bases(_merged_ratios(_merged_exponents(term)))


def _merged_exponents(term: Term) -> Term:
    """x**(p - 1) / (x**p)**2 is x**(-p - 1)."""
    groups: dict[Hashable, list[Factor]] = {}
    for base, p in term.factors.items():
        if base.node.op is ops.power and base.coef == 1 and p.denominator == 1:
            x, exponent = build.opened(base).children
            varying = frozenset(part.unit for part in build.summands(exponent) if part.node is not ONE.node)
            groups.setdefault((x, varying), []).append((base, p))
    for group in (group for group in groups.values() if len(group) > 1):
        powers = [(build.opened(base).children, p) for base, p in group]
        parts = [part for (_, exponent), p in powers for part in build.summands(build.scale(exponent, p))]
        term = term.over(group).times([(build.apply(ops.power, powers[0][0][0], build.add(*parts)), 1)])
    return term


def _merged_bases(term: Term) -> Term:
    """x * x**(p - 1) is x**p."""
    for base in [base for base, p in term.factors.items() if p == 1 and base.coef == 1 and base.node.op is ops.power]:
        x, exponent = build.opened(base).children
        lowered = -sum(part.coef for part in build.summands(exponent) if part.node is ONE.node)
        if (by := min(lowered, term.factors.get(x, 0))) > 0:
            raised = build.apply(ops.power, x, build.add(*build.summands(exponent), build.number(by)))
            term = term.times([(base, -1), (x, -by), (raised, 1)])
    return term


def _merged_ratios(term: Term) -> Term:
    """a * (a / b)**5 / b is (a / b)**6, but (a / sqrt(2))**2 is a**2 / 2."""
    for base, exponent in term.factors.items():
        if isinstance(base.node, Product) and not base.node.bound and exponent.denominator == 1 and exponent > 1:
            ratio = Powers([(base, 1)])
            if sum(part.node is not ONE.node for part in ratio.exponents) < 2:
                parts = [(part, p * exponent) for part, p in ratio.factors]
                return _merged_ratios(term.over([(base, exponent)]).times(parts, ratio.coef ** int(exponent)))
            if (by := math.floor(min(Fraction(term.factors.get(part, 0)) / p for part, p in ratio.factors))) > 0:
                rest = term.over([(part, by * p) for part, p in ratio.factors], Fraction(ratio.coef) ** by)
                return _merged_ratios(rest._replace(factors=rest.factors | {base: exponent + by}))
    return term


def as_gather(term: Term) -> Term:
    """Turn a scatter into a gather: Σ δ[m, i+k] w[k] e[i] is Σ w[k] e[m-k], wherever m-k is in range.

    The index that goes is one whose size follows from others, as that of i does here, and the kernel's index stays.
    """
    for cond in term.conds:
        solutions = [(index, value) for index in term.bound if (value := cond.solve(index)) is not None]
        if solutions:
            index, value = max(solutions, key=lambda found: (bool(found[0].dim.facts), found[0].dim.fixed is None))
            others = tuple(other for other in term.conds if other != cond)
            term = term._replace(conds=others).renamed({index: value})
            return as_gather(term._replace(conds=(*term.conds, *in_range(value, index.dim))))
    return term

"""Taking out what terms share, and putting them over one denominator, wherever that is shorter.

A shared factor may have summed indices: A[i,j] x[j] + A[i,k] y[k] is A[i,j] (x[j] + y[j]). To see that, the summed
indices of each factor are first renamed to placeholders.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from ...algebra import build
from ...algebra.conditions import Cond
from ...algebra.indices import Dim, Index
from ...algebra.nodes import Apply, Expr, Input, Rational
from ...algebra.sums import collected
from ...algebra.terms import Term
from ..lengths import length
from ..pieces import enclosed, is_sum, parts_of
from ..terms import TermCache, magnitude, unpaired

FIRST_PLACEHOLDER = 1 << 14  # above the positions of any node's own indices
MOST_FACTORS = 240
LONGEST_TERM = 16
DEEPEST_NUMERATOR = 3
FEW_TERMS = 6
FEW_FACTORS = 24

Shared = tuple[Expr, bool] | Cond | Dim
"""What terms may share, in placeholders: a factor and whether it is above the line, a condition, or a bare sum."""


class Occurrence(NamedTuple):
    """Where a shared thing stands in the term at `position`.

    If it is a factor, that term's `base` is `sign` times it, once its summed indices are renamed to `placeholders`.
    """

    position: int
    placeholders: dict[Index, Index]
    base: Expr | None = None
    sign: int = 1


def total(terms: Sequence[Expr]) -> Expr:
    """A sum that is one node whatever the order and the common multiple of its terms."""
    terms = sorted(collected(terms), key=lambda term: term.unit.order)
    numerator = math.gcd(*(term.coef.numerator for term in terms)) or 1
    common = Fraction(numerator, math.gcd(*(term.coef.denominator for term in terms)) or 1)
    return build.scale(build.add(*[build.scale(term, 1 / common) for term in terms]), common)


class Factoriser:
    """A greedy search for a short form of a sum."""

    def __init__(self, cache: TermCache) -> None:
        self.cache = cache

    def factored(self, terms: Sequence[Expr]) -> Expr:
        """The sum of the terms, in a short form."""
        sizes = [len(self.cache.term(term).factors) for term in terms]
        if sum(sizes) > MOST_FACTORS or max(sizes) > LONGEST_TERM:
            return total(terms)
        return total(self._shortest(collected(terms), tries=3 if self._are_few(terms) else 1, nested=False))

    def _are_few(self, terms: Sequence[Expr]) -> bool:
        return len(terms) <= FEW_TERMS and self.cache.count_factors(terms) <= FEW_FACTORS

    def _shortest(self, terms: list[Expr], tries: int = 1, nested: bool = True, depth: int = 0) -> list[Expr]:
        """Take out the most rewarding thing first; only that first choice is made in several `tries`.

        Terms that are `nested` in a bracket get a bracket within it only where that saves more than one name.
        `depth` counts the numerators that they stand in: multiplying one out may bring back what was taken out of it.
        """
        if len(terms) < 2:
            return terms
        flat = [self.cache.term(term) for term in terms]
        candidates = _ranked(flat)[: tries + 2]
        steps = filter(None, (self._taken_out(terms, flat, *candidate, depth) for candidate in candidates))
        forms = [terms]
        for step in itertools.islice(steps, tries):
            form = self._shortest(step, 1, nested, depth)
            least_saving = 2 if nested and len(form) > 1 else 1
            if _length(terms) - _length(form) >= least_saving:
                forms.append(form)
        if self._are_few(terms) and depth < DEEPEST_NUMERATOR:
            fractions = list(self._over_one_denominator(terms, flat, depth))
            forms += [self._shortest(form, 1, nested, depth) for form in fractions if _length(form) < _length(terms)]
        return min(forms, key=_length)

    def _taken_out(
        self, terms: list[Expr], flat: list[Term], shared: Shared, occurrences: list[Occurrence], depth: int
    ) -> list[Expr] | None:
        """The terms with those that have the shared thing joined into one product; None if that is no gain."""
        summed = {placeholder: Index(placeholder.dim) for placeholder in occurrences[0].placeholders.values()}
        power = min(_exponents(flat, occurrences), key=magnitude, default=0)
        rests = []
        for position, placeholders, base, sign in occurrences:
            rest = flat[position].over([(base, power), (build.number(sign), power)] if base else [])
            rests.append(rest.renamed({index: summed[placeholder] for index, placeholder in placeholders.items()}))
        conds = tuple(cond for cond in rests[0].conds if all(cond in rest.conds for rest in rests))
        rests = [rest._replace(conds=tuple(cond for cond in rest.conds if cond not in conds)) for rest in rests]

        factor = [] if isinstance(shared, Cond | Dim) else [(build.substitute(shared[0], summed), power)]
        if not all(_may_stand_outside(base, power, rests) for base, _ in factor):
            return None
        in_all = [(b, p) for b, p in rests[0].factors.items() if all(rest.factors.get(b) == p for rest in rests)]
        further = [(b, p) for b, p in in_all if _may_stand_outside(b, p, rests)]
        pieces = [piece for rest in rests for piece in build.summands(self.cache.expr(rest.over(further)))]
        inner = total(self._shortest(collected(pieces), depth=depth))

        saves_a_sum = any(index in unpaired(flat[o.position]) for o in occurrences for index in o.placeholders)
        taken = {occurrence.position for occurrence in occurrences}
        if factor and summed and not saves_a_sum:
            highest_rank = max(_highest_rank(terms[position], flat[position]) for position in taken)
            if _widest_bracket(self.cache.term(inner)) > highest_rank:
                return None  # A B x + C D x is plainer than a bracket with more indices than any of them
        joined = build.product([*factor, *further, (enclosed(inner), 1)], conds, summed.values())
        result = collected([*(term for position, term in enumerate(terms) if position not in taken), joined])
        return result if len(result) < len(terms) else None

    def _over_one_denominator(self, terms: list[Expr], flat: list[Term], depth: int) -> Iterator[list[Expr]]:
        """For each bracket that divides a term, forms in which several terms are one fraction over it.

        Its numerator may cancel: 1 - x / (1 + x) is 1 / (1 + x).
        """
        plain = {at: term for at, term in enumerate(flat) if not term.bound and not term.conds}
        divisors = [base for term in plain.values() for base, p in term.factors.items() if p < 0 and p.denominator == 1]
        for base in dict.fromkeys(divisors):
            parts = parts_of(base)
            exponents = {at: term.factors.get(base, 0) for at, term in plain.items()}
            divided = tuple(at for at in plain if exponents[at] < 0)
            rational = tuple(at for at, term in plain.items() if at in divided or not _has_elementwise_call(term))
            for group in dict.fromkeys([rational, divided]):
                lowest = min(exponents[at] for at in group)
                if len(parts) < 2 or len(group) < 2 or any(exponents[at] - lowest not in (0, 1, 2) for at in group):
                    continue
                raised = [flat[at]._replace(factors=flat[at].factors | {base: exponents[at] - lowest}) for at in group]
                expanded = [new for term in raised for new in term.multiplied_out({base: parts})]
                numerator = collected(map(self.cache.expr, expanded))
                if len(numerator) <= 2 * FEW_TERMS:
                    above = enclosed(total(self._shortest(numerator, depth=depth + 1)))
                    fraction = build.product([(above, 1), (base, lowest)])
                    yield collected([*(term for at, term in enumerate(terms) if at not in group), fraction])


def _length(terms: Sequence[Expr]) -> int:
    return sum(length(term.node) for term in terms)


def _exponents(terms: list[Term], occurrences: list[Occurrence]) -> list[Rational]:
    return [terms[found.position].factors[found.base] for found in occurrences if found.base]


def _ranked(terms: list[Term]) -> list[tuple[Shared, list[Occurrence]]]:
    """What several terms share, with its first occurrence in each. What would save the most names comes first."""
    firsts: dict[Shared, dict[int, Occurrence]] = {}
    for position, term in enumerate(terms):
        for shared, occurrence in _occurrences(position, term):
            firsts.setdefault(shared, {}).setdefault(position, occurrence)
    found = {shared: list(by_term.values()) for shared, by_term in firsts.items() if len(by_term) > 1}

    def gain(shared: Shared) -> float:
        if isinstance(shared, Cond | Dim):
            return (len(found[shared]) - 1) * (1.1 if isinstance(shared, Cond) else 0.5)
        exponents = list(map(magnitude, _exponents(terms, found[shared])))
        least = min(exponents)
        return (exponents.count(least) - 1) * (length(shared[0].node) + (least == Fraction(1, 2)))

    return [(shared, found[shared]) for shared in sorted(found, key=gain, reverse=True) if gain(shared) > 0]


def _occurrences(position: int, term: Term) -> Iterator[tuple[Shared, Occurrence]]:
    """Each thing that could be taken out of a term, in each of its spellings."""

    def renamings(item: Expr | Cond, any_order: bool) -> Iterator[dict[Index, Index]]:
        summed = [index for index in item.indices if index in term.bound]
        for order in itertools.permutations(summed) if any_order and len(summed) < 4 else [tuple(summed)]:
            yield {index: index.dim.slot(FIRST_PLACEHOLDER + p) for p, index in enumerate(order)}

    pairs = [pair for cond in term.conds if (pair := cond.pair)]
    by_deltas = [{}, *({i: j} for pair in pairs for i, j in itertools.permutations(pair))]  # δ[i,j] x[i] has x[j] too
    for base, exponent in term.factors.items():
        for placeholders, by_delta in itertools.product(renamings(base, bool(base.node.symmetries)), by_deltas):
            spelling = build.substitute(base, by_delta | placeholders)
            sign = 1 if spelling.coef == base.coef else -1
            if spelling.node is base.node and (sign == 1 or exponent.denominator == 1):
                yield (build.scale(spelling, sign), exponent > 0), Occurrence(position, placeholders, base, sign)
    for cond in term.conds:
        for placeholders in renamings(cond, any_order=True):
            yield cond.renamed(placeholders), Occurrence(position, placeholders)
    for index in unpaired(term):
        yield index.dim, Occurrence(position, {index: index.dim.slot(FIRST_PLACEHOLDER)})


def _highest_rank(expr: Expr, term: Term) -> int:
    """The most indices that a product, or any part of it, has."""
    items: list[Expr | Cond] = [expr, *term.factors, *term.conds]
    return max(len(item.indices) for item in items)


def _widest_bracket(term: Term) -> int:
    return max((len(base.indices) for base in term.factors if is_sum(base.node)), default=0)


def _has_elementwise_call(term: Term) -> bool:
    return any(isinstance(base.node, Apply) and not base.node.bound for base in term.factors)


def _may_stand_outside(base: Expr, power: Rational, rests: list[Term]) -> bool:
    """Whether a factor can leave the conditions of these terms. 1 / (x[i] - x[j]) cannot leave i != j."""
    if not all(rest.conds for rest in rests):
        return True
    indices = set(base.indices)
    is_finite = isinstance(base.node, Input) and power > 0

    def may_leave(cond: Cond) -> bool:
        if indices.isdisjoint(cond.indices):
            return True
        return cond.op == "==" and (is_finite or not indices.issuperset(cond.indices))

    return all(may_leave(cond) for rest in rests for cond in rest.conds)

"""Taking out what terms share, and putting them over one denominator, wherever that is shorter."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from ...algebra import build
from ...algebra.conditions import Cond
from ...algebra.indices import Dim, Index
from ...algebra.nodes import Apply, Expr, Input
from ..lengths import length
from ..pieces import enclosed, is_sum, parts_of
from ..terms import Term, bulk, collected, flat, magnitude, unpaired

FIRST_PLACE = 1 << 14  # above the positions of any node's own indices
MOST_FACTORS = 240
LONGEST_TERM = 16
DEEPEST_NUMERATOR = 3
FEW_TERMS = 6
FEW_FACTORS = 24

Key = tuple[Expr, bool] | Cond | Dim
"""Something to take out: a factor above or below the line, a condition, or just the sum over an index."""


class Offer(NamedTuple):
    """One term's instance of a key: `base` is `sign` times the key, once its summed indices take their `places`."""

    term: int
    places: dict[Index, Index]
    base: Expr | None = None
    sign: int = 1


def factored(terms: Sequence[Expr]) -> Expr:
    """The sum of the terms, in a short form."""
    sizes = [len(flat(term).factors) for term in terms]
    if sum(sizes) > MOST_FACTORS or max(sizes) > LONGEST_TERM:
        return total(terms)
    return total(_shortest(collected(terms), 3 if _are_few(terms) else 1, nested=False))


def total(terms: Sequence[Expr]) -> Expr:
    """A sum that is one node whatever the order and the common multiple of its terms."""
    terms = sorted(collected(terms), key=lambda term: term.unit.order)
    numerator = math.gcd(*(term.coef.numerator for term in terms)) or 1
    common = Fraction(numerator, math.gcd(*(term.coef.denominator for term in terms)) or 1)
    return build.scale(build.add(*[build.scale(term, 1 / common) for term in terms]), common)


def _are_few(terms: Sequence[Expr]) -> bool:
    return len(terms) <= FEW_TERMS and bulk(terms) <= FEW_FACTORS


def _length(terms: Sequence[Expr]) -> int:
    return sum(length(term.node) for term in terms)


def _shortest(terms: list[Expr], tries: int = 1, nested: bool = True, depth: int = 0) -> list[Expr]:
    """Take out the most rewarding thing first; only that first choice is made in several `tries`.

    Terms that are `nested` in a bracket get a bracket within it only where that saves more than one name.
    `depth` counts the numerators that they stand in: multiplying one out may bring back what was taken out of it.
    """
    if len(terms) < 2:
        return terms
    opened = [flat(term) for term in terms]
    steps = filter(None, (_taken_out(terms, opened, *found, depth) for found in _ranked(opened)[: tries + 2]))
    forms = [_shortest(step, 1, nested, depth) for step in itertools.islice(steps, tries)]
    forms = [terms, *(form for form in forms if _length(form) < _length(terms) - (nested and len(form) > 1))]
    if _are_few(terms) and depth < DEEPEST_NUMERATOR:
        fractions = [form for form in _over_one_denominator(terms, opened, depth) if _length(form) < _length(terms)]
        forms += [_shortest(form, 1, nested, depth) for form in fractions]
    return min(forms, key=_length)


def _ranked(terms: list[Term]) -> list[tuple[Key, list[Offer]]]:
    offers: dict[Key, dict[int, Offer]] = {}
    for at, term in enumerate(terms):
        for key, offer in _offers(at, term):
            offers.setdefault(key, {}).setdefault(at, offer)

    def gain(key: Key) -> float:
        if isinstance(key, Cond | Dim):
            return (len(offers[key]) - 1) * (1.1 if isinstance(key, Cond) else 0.5)
        exponents = [magnitude(terms[offer.term].factors[offer.base]) for offer in offers[key].values() if offer.base]
        return (exponents.count(min(exponents)) - 1) * (length(key[0].node) + (min(exponents) == Fraction(1, 2)))

    return [(key, list(offers[key].values())) for key in sorted(offers, key=gain, reverse=True) if gain(key) > 0]


def _offers(at: int, term: Term) -> Iterator[tuple[Key, Offer]]:
    def placings(item: Expr | Cond, any_order: bool) -> Iterator[dict[Index, Index]]:
        summed = [index for index in item.indices if index in term.bound]
        for order in itertools.permutations(summed) if any_order and len(summed) < 4 else [tuple(summed)]:
            yield {index: index.dim.slot(FIRST_PLACE + p) for p, index in enumerate(order)}

    pairs = [pair for cond in term.conds if (pair := cond.pair)]
    equals = [{}, *({i: j} for pair in pairs for i, j in itertools.permutations(pair))]
    for base, exponent in term.factors.items():
        for places, equal in itertools.product(placings(base, bool(base.node.symmetries)), equals):
            key = build.substitute(base, equal | places)
            if key.node is base.node and (key.coef == base.coef or exponent.denominator == 1):
                sign = 1 if key.coef == base.coef else -1
                yield (build.scale(key, sign), exponent > 0), Offer(at, places, base, sign)
    for cond in term.conds:
        yield from ((cond.renamed(places), Offer(at, places)) for places in placings(cond, True))
    for index in unpaired(term):
        yield index.dim, Offer(at, {index: index.dim.slot(FIRST_PLACE)})


def _taken_out(terms: list[Expr], opened: list[Term], key: Key, offers: list[Offer], depth: int) -> list[Expr] | None:
    """The terms with those that make the offers joined into one product."""
    fresh = {place: Index(place.dim) for place in offers[0].places.values()}
    power = min((opened[offer.term].factors[offer.base] for offer in offers if offer.base), key=magnitude, default=0)
    rests = []
    for at, places, base, sign in offers:
        rest = opened[at].over([(base, power), (build.number(sign), power)] if base else [])
        rests.append(rest.renamed({index: fresh[place] for index, place in places.items()}))
    conds = tuple(cond for cond in rests[0].conds if all(cond in rest.conds for rest in rests))
    rests = [rest._replace(conds=tuple(cond for cond in rest.conds if cond not in conds)) for rest in rests]
    common = {} if isinstance(key, Cond | Dim) else {build.substitute(key[0], fresh): power}
    if not all(_may_leave(base, power, rests) for base in common):
        return None
    shared = [(b, p) for b, p in rests[0].factors.items() if all(rest.factors.get(b) == p for rest in rests)]
    shared = [(b, p) for b, p in shared if _may_leave(b, p, rests)]
    rests = [rest.over(shared) for rest in rests]
    inner = total(_shortest(collected(piece for rest in rests for piece in build.summands(rest.expr())), depth=depth))
    makes_pair = any(index in unpaired(opened[offer.term]) for offer in offers for index in offer.places)
    if (
        common
        and fresh
        and not makes_pair
        and _widest_bracket(inner) > max(_rank(terms[offer.term]) for offer in offers)
    ):
        return None  # A B x + C D x is plainer than a bracket with more indices than any of them
    joined = build.product([*common.items(), *shared, (enclosed(inner), 1)], conds, fresh.values())
    taken = {offer.term for offer in offers}
    result = collected([*(term for at, term in enumerate(terms) if at not in taken), joined])
    return result if len(result) < len(terms) else None


def _rank(term: Expr) -> int:
    items: list[Expr | Cond] = [term, *flat(term).factors, *flat(term).conds]
    return max(len(item.indices) for item in items)


def _widest_bracket(expr: Expr) -> int:
    brackets = [base for base in flat(expr).factors if is_sum(base.node)]
    return max((len(base.indices) for base in brackets), default=0)


def _may_leave(base: Expr, power: Fraction | int, rests: list[Term]) -> bool:
    """Whether a factor can stand outside the conditions of these terms: it may be infinite where they fail."""
    if not all(rest.conds for rest in rests):
        return True
    indices, is_data = set(base.indices), isinstance(base.node, Input) and power > 0
    return all(
        indices.isdisjoint(cond.indices) or (cond.op == "==" and (is_data or not indices.issuperset(cond.indices)))
        for rest in rests
        for cond in rest.conds
    )


def _over_one_denominator(terms: list[Expr], opened: list[Term], depth: int) -> Iterator[list[Expr]]:
    """For each bracket that divides a term, the rational terms as one fraction, whose numerator may cancel."""
    plain = [at for at, term in enumerate(opened) if not term.bound and not term.conds]
    below = [base for at in plain for base, p in opened[at].factors.items() if p < 0 and p.denominator == 1]
    for base in dict.fromkeys(below):
        parts = parts_of(base)
        divided = [at for at in plain if opened[at].factors.get(base, 0) < 0]
        rational = [
            at
            for at in plain
            if at in divided or not any(type(b.node) is Apply and not b.node.bound for b in opened[at].factors)
        ]
        for group in dict.fromkeys(map(tuple, [rational, divided])):
            exponents = [opened[at].factors.get(base, 0) for at in group]
            lowest = min(exponents)
            if len(parts) < 2 or len(group) < 2 or any(p - lowest not in range(3) for p in exponents):
                continue
            numerator = collected(
                opened[at].times([(base, -p), *((part, 1) for part in choice)]).expr()
                for at, p in zip(group, exponents)
                for choice in itertools.product(parts, repeat=int(p - lowest))
            )
            if len(numerator) <= 2 * FEW_TERMS:
                fraction = build.product([(enclosed(total(_shortest(numerator, depth=depth + 1))), 1), (base, lowest)])
                yield collected([*(term for at, term in enumerate(terms) if at not in group), fraction])

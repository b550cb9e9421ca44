"""Finding the value of a name inside a sum of products, and putting the name in its place."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from ...algebra import build
from ...algebra.conditions import Cond, implied, in_range
from ...algebra.indices import Affine, Index, Lookup, Sub, combine, indices_in, rename
from ...algebra.nodes import Expr, Node, Rational, Tensor
from ...algebra.reads import rational
from ...algebra.sums import collected
from ...algebra.terms import Term
from ..pieces import is_constant, is_helper
from ..terms import TermCache, magnitude, unpaired

Binding = dict[Index, Sub]
"""For each index of a pattern, the subscript that stands in its place in a term."""

MOST_BINDINGS = 64


class Pattern(NamedTuple):
    """`value`, which reads the tensor `name`, equals the `anchor` plus the `others`.

    The anchor is the term to search for: the one with the most indices, so that finding it fixes them all.
    For r[i] = A[i,j] * x[j] - b[i], it is A[i,j] * x[j], and -b[i] is the other.
    """

    name: str
    value: Expr
    anchor: Term
    others: tuple[Expr, ...]

    @classmethod
    def of(cls, name: str, value: Expr, terms: Sequence[Expr], cache: TermCache) -> Pattern | None:
        """None if the name would only hide something as plain, such as a multiple of one tensor."""
        if not terms:
            return None
        flat = [cache.term(term) for term in terms]
        at = max(range(len(terms)), key=lambda at: (len(terms[at].indices), len(flat[at].factors)))
        anchor, others = flat[at], (*terms[:at], *terms[at + 1 :])
        varying = [(base.node, p) for base, p in anchor.factors.items() if not is_constant(base.node)]
        if len(varying) == 1 and not (others or anchor.bound):
            [(node, exponent)] = varying
            if isinstance(node, Tensor) and not is_helper(node) and exponent.denominator == 1:
                return None
        return cls(name, value, anchor, others) if varying and len(terms[at].indices) == len(value.indices) else None

    @property
    def nodes(self) -> list[Node]:
        """What any term that it matches must hold."""
        return [base.node for base in self.anchor.factors if not is_constant(base.node)]

    @property
    def is_single(self) -> bool:
        """Whether it is a power of one factor, as r = sqrt(s) is."""
        return len(self.nodes) == 1 and not self.others and not self.anchor.bound


class Match(NamedTuple):
    """The term `named`, which reads a name, equals the `target`, in which the anchor was found, plus the `others`."""

    named: Term
    target: Expr
    others: list[Term]


class Matcher:
    """Puts names into one list of terms. `lookup` gives the patterns that may match a term with these nodes.

    r = sqrt(s) may be NaN where s is not. So it replaces s only if the terms have a root of s anyway, or if `is_real`
    vouches for the name r.
    """

    def __init__(
        self,
        terms: list[Expr],
        lookup: Callable[[list[Node]], Iterable[Pattern]],
        is_real: Callable[[str], bool],
        cache: TermCache,
    ) -> None:
        self.terms, self.lookup, self.is_real, self.cache = terms, lookup, is_real, cache
        self._radicands = {base for term in terms for base, p in cache.term(term).factors.items() if p.denominator > 1}
        self._known: dict[tuple[Expr, bool], list[list[Match]]] = {}

    def namings(self) -> list[list[Expr]]:
        """The terms with the names that save factors; also with those that save none; and with neither kind.

        In each, a single factor such as a root takes its name last.
        """
        saving = self._named(self.terms, least_gain=1)
        stages = dict.fromkeys(map(tuple, [saving, self._named(saving, least_gain=0), self.terms]))
        return [self._named(list(stage), least_gain=-math.inf, single=True) for stage in stages]

    def _named(self, terms: list[Expr], least_gain: float, single: bool = False) -> list[Expr]:
        """Put in the name that gains most, again and again. Only patterns that are `single`, or only others, count."""
        while True:
            choices = [matches for target in terms for matches in self._matches(target, single)]
            firsts = [next((match for match in matches if self._fits(match, terms)), None) for matches in choices]
            best = max(filter(None, firsts), key=self._gain, default=None)
            if best is None or self._gain(best) < least_gain:
                return terms
            named, others = self.cache.expr(best.named), set(map(self.cache.expr, best.others))
            terms = collected(named if term == best.target else term for term in terms if term not in others)

    def _fits(self, match: Match, terms: list[Expr]) -> bool:
        """Whether the other terms that the name stands for are there too."""
        left = set(terms) - {match.target}
        for other in map(self.cache.expr, match.others):
            if other not in left:
                return False
            left.remove(other)
        return True

    def _gain(self, match: Match) -> int:
        """How many factors the name saves."""
        replaced = [match.target, *map(self.cache.expr, match.others)]
        return sum(_count(self.cache.term(term)) for term in replaced) - _count(match.named)

    def _matches(self, target: Expr, single: bool) -> list[list[Match]]:
        """For each pattern, the ways in which its anchor lies in the target. One is enough if that is all of it."""
        if (target, single) not in self._known:
            term, found = self.cache.term(target), []
            for pattern in self.lookup([base.node for base in term.factors]):
                if pattern.is_single == single and len(pattern.others) < len(self.terms):
                    bindings = itertools.islice(_bindings(list(pattern.anchor.factors), term, {}), MOST_BINDINGS)
                    matches = filter(None, (self._match(target, term, pattern, binding) for binding in bindings))
                    found.append(list(itertools.islice(matches, None if pattern.others else 1)))
            self._known[target, single] = found
        return self._known[target, single]

    def _match(self, target: Expr, term: Term, pattern: Pattern, binding: Binding) -> Match | None:
        """The target, which flat is `term`, with the name in place of the anchor at these indices, if that is right."""
        anchor, axes = pattern.anchor, pattern.value.indices
        if any(index not in binding for index in (*axes, *anchor.bound)):
            return None
        # Each index that the name sums must be one that the term sums, over the same axis.
        summed = [sub for i in anchor.bound if isinstance(sub := binding[i], Index) and sub.dim is i.dim]
        if len(set(summed) & set(term.bound)) < len(anchor.bound):
            return None
        piece = anchor.renamed(binding)
        power = _dividing_power(piece, term, at_most_once=bool(pattern.others or summed or piece.conds))
        ranges = (cond for index in axes for cond in in_range(binding[index], index.dim))
        if not power or not all(implied(cond, term.conds) for cond in (*piece.conds, *ranges)):
            return None
        radicands = [base for base, p in piece.factors.items() if p.denominator > 1 and not is_constant(base.node)]
        if not self._radicands.issuperset(radicands) and not self.is_real(pattern.name):
            return None
        conds = tuple(cond for cond in term.conds if not (cond in piece.conds and _may_drop(cond, summed)))
        rest = term._replace(conds=conds, bound=tuple(index for index in term.bound if index not in summed))
        rest = rest.over([(b, p * power) for b, p in piece.factors.items()], Fraction(piece.coef) ** power)
        value = build.substitute(pattern.value, binding)
        if rest.uses(summed) or build.touches(value, summed):
            return None
        others = [rest.times([(build.substitute(other, binding), 1)]) for other in pattern.others]
        return Match(rest.times([(value, power)]), target, others)


def _may_drop(cond: Cond, summed: list[Index]) -> bool:
    """Whether a condition that the name includes can go. One such as i != j may be keeping another factor finite."""
    return cond.op == "==" or build.touches(cond, summed)


def _count(term: Term) -> int:
    """The factors and conditions of a term, and its `sum` if that must be written."""
    return len(term.factors) + len(term.conds) + bool(unpaired(term))


def _dividing_power(piece: Term, term: Term, at_most_once: bool) -> int:
    """The highest power of the piece that divides the term, which is negative if the piece stands below the line."""
    needed = {base: p for base, p in piece.factors.items() if at_most_once or not is_constant(base.node)}
    ratios: list[Rational] = [rational(Fraction(term.factors.get(base, 0)) / p) for base, p in needed.items()]
    if not ratios or not piece.coef or min(ratios) * max(ratios) <= 0:
        return 0
    power = int(min(ratios, key=magnitude))
    return int(power > 0) if at_most_once else power


def _bindings(bases: list[Expr], term: Term, binding: Binding) -> Iterator[Binding]:
    """Each way to give the bases' indices values under which all may be factors of the term."""
    bases = [base for base in bases if not is_constant(base.node)]
    if not bases:
        yield binding
        return
    base = max(bases, key=lambda base: sum(index in binding for index in base.indices))
    rest = [other for other in bases if other is not base]
    for factor in term.factors:
        if factor.node is base.node:
            for subs in [factor.subs, *([factor.subs[p] for p in order] for order, _ in base.node.symmetries)]:
                extended = dict(binding)
                if all(_unify(own, sub, extended) for own, sub in zip(base.subs, subs)):
                    yield from _bindings(rest, term, extended)


def _unify(own: Sub, sub: Sub, binding: Binding) -> bool:
    """Learn what one subscript says of the binding. False only if the two cannot be equal."""
    if isinstance(own, Index):
        return binding.setdefault(own, sub) == sub
    unknown = [index for index in indices_in([own]) if index not in binding]
    if not unknown:
        return rename(own, binding) == sub
    a = dict(own.terms).get(unknown[0], 0)
    if len(unknown) == 1 and abs(a) == 1:  # a * unknown + rest == sub
        rest = rename(combine([(own, 1), (unknown[0], -a)]), binding)
        binding[unknown[0]] = combine([(sub, a), (rest, -a)])
        return True
    if not isinstance(sub, Affine):
        return False
    pairs = [(x, y) for (x, _), (y, _) in zip(own.terms, sub.terms) if isinstance(x, Lookup) and isinstance(y, Lookup)]
    return all(x.name == y.name and all(_unify(*both, binding) for both in zip(x.subs, y.subs)) for x, y in pairs)

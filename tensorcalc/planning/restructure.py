"""Opens the definitions and brackets that are too large to form, now that the sizes are known.

To open a definition is to put its body in its place, and to open a bracket is to multiply it out. The diagonal of a
Hessian, or its trace, reads an adjoint that has more axes than anything in the spec. Opened, that adjoint becomes a few
ordinary contractions. An opening is kept only if it costs less, and is tried only if `accuracy` allows it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from ..algebra import build, graph
from ..algebra.indices import Dim, Index
from ..algebra.nodes import Expr, Named, Node, Product, Rational, Sum
from ..algebra.terms import Term, with_sums_in_helpers
from .accuracy import AccuracyRules, can_open
from .cost import elementwise_time, product_time
from .settings import Settings

# Limits on the search.
MOST_PASSES = 3  # over the graph, since what one pass opens may show more
MOST_OPENINGS = 24  # in one product
MOST_TERMS = 16  # that one product may become
MOST_FACTORS = 14  # in each of them
VISITS_PER_NODE, SPARE_VISITS = 100, 30_000  # the search stops when it has looked at this many nodes
VISITS_PER_TERM = 20  # building a term takes as long as this many visits

PARTIAL_READ = 4  # a read of at most one entry in this many may be cheaper to compute than the whole tensor


def restructure(
    outputs: Sequence[Expr], written: Sequence[Expr], sizes: Mapping[Dim, int], settings: Settings
) -> list[Expr]:
    """The same values, with what is not worth forming opened. `written` has the parts that the user wrote."""
    search, exprs = _OpeningSearch(outputs, AccuracyRules(written), sizes, settings), list(outputs)
    for _ in range(MOST_PASSES):
        exprs, before = graph.rewrite(exprs, search.rule), exprs
        if exprs == before:
            break
    return exprs


class _OpeningSearch:
    """A rule for `graph.rewrite` that opens the wasteful reads of each node.

    `unavoidable` is the size of the largest tensor that cannot be opened. `formed` has the nodes that are computed
    whole in any case. Their entries are never computed a second way: G[i,i] - G[i,j] must be exactly 0 where i is j.
    """

    def __init__(
        self, outputs: Sequence[Expr], accuracy: AccuracyRules, sizes: Mapping[Dim, int], settings: Settings
    ) -> None:
        self.accuracy, self.sizes, self.always_open = accuracy, sizes, settings.always_open
        nodes = graph.walk(output.node for output in outputs)
        self.unavoidable = max([self.volume(node.axes) for node in nodes if not can_open(node)], default=0)
        self.times: dict[Node, int] = {}
        self.visits_left = SPARE_VISITS + VISITS_PER_NODE * len(nodes)
        self.formed = {output.node for output in outputs}
        for node in reversed(nodes):
            if node in self.formed or not can_open(node):
                self.formed.update(child.node for child in self.whole_reads(node))

    def rule(self, node: Node, children: list[Expr]) -> Expr:
        limit = self.limit(node)
        if isinstance(node, Product):
            new = graph.rebuild(node, children)
            if any(self.is_wasteful(child, limit) for child in children):
                new = self.cheapest(new, limit)
        else:
            new = graph.rebuild(node, [self.cheapest(c, limit) if self.is_mostly_unused(c) else c for c in children])
        self.accuracy.note_rewrite(node, new.node)
        if node in self.formed:
            self.formed.add(new.node)
        return new

    # What is wasteful.

    def volume(self, indices: Iterable[Index]) -> int:
        return math.prod([self.sizes.get(index.dim, index.dim.fixed or 2) for index in indices])

    def limit(self, node: Node) -> int:
        """The most entries that a tensor which the node reads may have without being wasteful."""
        return 0 if self.always_open else max(self.unavoidable, self.volume(node.axes))

    def is_partial(self, read: Expr) -> bool:
        """Whether few of a tensor's entries are read, as in H[i,i] or H[0,j]."""
        return PARTIAL_READ * self.volume(read.indices) <= self.volume(read.node.axes) > 0

    def is_mostly_unused(self, read: Expr) -> bool:
        """Whether the tensor would be formed only for a few of its entries to be read."""
        return can_open(read.node) and self.is_partial(read) and read.node not in self.formed

    def is_wasteful(self, read: Expr, limit: int) -> bool:
        """Whether the tensor is mostly unused, too large, or mostly the zeros of a delta."""
        node = read.node
        if not can_open(node) or self.is_partial(read):
            return self.is_mostly_unused(read)
        return self.volume(node.axes) > limit or self.accuracy.has_delta(node)

    def whole_reads(self, node: Node) -> list[Expr]:
        """The children that must be formed if the node is."""
        if not isinstance(node, Product):
            return [child for child in node.children if not self.is_partial(child)]
        factors = [(child, p) for child, p in node.factors if not self.is_partial(child)]
        return [child for child, p in factors if not self.may_open(child, p, self.limit(node))]

    # What may be opened.

    def may_open(self, base: Expr, exponent: Rational, limit: int) -> bool:
        return self.is_wasteful(base, limit) and self.parts(base, exponent) != [base]

    def candidates(self, term: Term, limit: int) -> Iterator[Expr]:
        """The factors that may be opened. One that is mostly unused can always be cut down to the entries read."""
        for base, exponent in term.factors.items():
            if self.may_open(base, exponent, limit) and (
                self.is_partial(base) or not self.must_stay(base, term, limit)
            ):
                yield base

    def must_stay(self, base: Expr, term: Term, limit: int, inner: Expr | None = None) -> bool:
        """Whether a factor of the term, or a sum `inner` to that factor, must be formed before it is multiplied."""
        rest = term._replace(factors={other: p for other, p in term.factors.items() if other != base})
        return self.accuracy.squares_error(inner or base, rest, lambda other: self.is_wasteful(other, limit))

    def parts(self, base: Expr, exponent: Rational) -> list[Expr]:
        """The terms whose sum may take the place of a factor: just the factor itself, if it must stay."""
        node = base.node
        if isinstance(node, Named):
            body = build.scale(build.opened(base).children[0], base.coef)
            if not isinstance(body.node, Sum):
                return [body]
            # A sum that must stay keeps its name too, which is what stops the constructors from opening it.
            parts = self.parts(body, exponent)
            return [base] if parts == [body] else parts
        if not isinstance(node, Sum):
            return [base]
        if exponent == 1 and not self.accuracy.may_cancel(node, self.volume(node.axes) <= self.unavoidable):
            return build.summands(base)
        if self.is_mostly_unused(base):  # the same bracket, of only the entries that are read
            return [build.scale(build.share(build.add(*build.summands(base.unit))), base.coef)]
        return [base]

    # The search.

    def cheapest(self, expr: Expr, limit: int) -> Expr:
        """Open the largest wasteful factor again and again, and keep the form that takes least time."""
        if self.visits_left < 0:
            return expr
        existing = set(graph.walk([expr.node], lambda node: graph.below(node) if can_open(node) else []))
        existing.discard(expr.node)
        self.visits_left -= len(existing)
        best, least = [expr], self.time([expr], existing, limit)
        terms = best
        for _ in range(MOST_OPENINGS):
            flattened = list(map(Term.of, terms))
            reads = [base for flat in flattened for base in self.candidates(flat, limit)]
            if not reads or self.visits_left < 0:
                break
            target = max(reads, key=lambda read: self.volume(read.node.axes)).node
            opened = [new for old, flat in zip(terms, flattened) for new in self.opened(flat, target, limit) or [old]]
            terms = [term for term in opened if term.coef]
            if len(terms) > MOST_TERMS or any(len(flat.factors) > MOST_FACTORS for flat in flattened):
                break
            for form in (terms, list(map(_reusing_helper, terms))):
                if (time := self.time(form, existing, limit)) < least or self.always_open:
                    best, least = form, time
        return build.add(*best)

    def opened(self, term: Term, target: Node, limit: int) -> list[Expr]:
        """The terms that a product becomes when its reads of the target are opened; none if it has no such read."""
        parts: dict[Expr, list[Expr]] = {}
        for base in [base for base in self.candidates(term, limit) if base.node is target]:
            terms = self.parts(base, term.factors[base])
            if len(terms) > 1 and self.must_stay(base, term, limit):
                terms = [build.share(build.add(*terms))]
            parts[base] = [with_sums_in_helpers(t, partial(self.must_stay, base, term, limit)) for t in terms]
        brackets = {base: terms for base, terms in parts.items() if terms != [base]}
        return [new.expr() for new in term.multiplied_out(brackets)] if brackets else []

    def time(self, terms: list[Expr], existing: set[Node], limit: int) -> int:
        """The time that the terms take. The `existing` tensors come free, unless they are wasteful."""
        needed: dict[Node, None] = dict.fromkeys(term.node for term in terms if can_open(term.node))
        for node in (pending := list(needed)):
            for child in node.children:
                if child.node in needed or not can_open(child.node):
                    continue
                is_body = isinstance(node, Named)
                if is_body or child.node not in existing or self.is_wasteful(child, limit):
                    needed[child.node] = None
                    pending.append(child.node)
        self.visits_left -= len(needed) + VISITS_PER_TERM * len(terms)
        return sum(map(self.own_time, needed))

    def own_time(self, node: Node) -> int:
        """The time that a node takes, given its children."""
        if node not in self.times:
            one_pass = elementwise_time(self.volume(node.axes))
            if isinstance(node, Product):
                factors = [frozenset(child.indices) for child in node.children]
                masking = one_pass if node.conds else 0
                self.times[node] = product_time(factors, frozenset(node.axes), self.volume) + masking
            else:
                self.times[node] = one_pass * (len(node.children) - 1)
        return self.times[node]


def _reusing_helper(expr: Expr) -> Expr:
    """The term with a sum over one index replaced by a helper, if another of its factors is that very helper.

    With u[n] = X[n,d] * v[d], the term u[n] * X[n,d] * v[d] becomes u[n]**2.
    """
    term = Term.of(expr)
    for index in [] if term.conds else term.bound:
        inner = [(base, p) for base, p in term.factors.items() if index in base.indices]
        outer = [factor for factor in term.factors.items() if factor not in inner]
        if len(inner) > 1 and any(isinstance(base.node, Named) and base.node.body.node.bound for base, _ in outer):
            helper = build.share(build.product(inner, (), [index]))
            if any(base.node is helper.node for base, _ in outer):
                rest = [other for other in term.bound if other is not index]
                return build.scale(build.product([(helper, 1), *outer], (), rest), term.coef)
    return expr

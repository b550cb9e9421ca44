"""Choosing among equal forms of an expression by their length."""

from __future__ import annotations

import functools
import itertools
import math
from collections import ChainMap
from collections.abc import Callable, Container, Iterator, MutableMapping, Sequence

from ... import ops
from ...algebra import build, graph
from ...algebra.nodes import Expr, Node, Product, Reduce, Sum, Tensor
from ..lengths import length, nesting
from ..pieces import bracket, enclosed, is_helper
from .expansion import MOST_FACTORS, CancellingExpander, Opening
from .factoring import Factoriser, total
from .names import UsableNames, with_main_helper_opened
from .patterns import Matcher, Pattern

FEW_TERMS = 12
DEEPEST = 12  # brackets within brackets; what lies deeper gets a line of its own


class Shortener:
    """Finds for an expression an equal, short one, which reads the user's names and helpers that are short too.

    A helper that is `inlined` is written out. One that is `pending` is read as it is, and the caller then asks for its
    `definition`: that is how the search avoids going round a recurrence for ever. This class may add to that list.
    The `related` derivatives are looked for, written out, in every expansion.
    """

    def __init__(
        self, names: UsableNames, inlined: Container[Node], pending: list[Node], related: Sequence[str] = ()
    ) -> None:
        self.names, self.inlined, self.pending, self.related = names, inlined, pending, related
        self.cache = names.definitions.cache
        self.expander = CancellingExpander(names.definitions, inlined)
        self.factors: MutableMapping[Node, Expr] = {node: node.whole for node in pending}
        self._forms: dict[Node, Expr] = {}
        self._related_patterns: dict[Opening, list[Pattern]] = {}
        self._depth = 0

    def with_related(self, related: Sequence[str]) -> Shortener:
        """One that shares this one's helpers, and looks for other derivatives."""
        other = Shortener(self.names, self.inlined, [], related)
        other.pending, other.factors = self.pending, ChainMap({}, self.factors)
        return other

    def shorten(self, expr: Expr) -> Expr:
        """The expression's name, or else its shortest form."""
        if expr.node not in self._forms:
            self._forms[expr.node] = self.names.whole(expr.node) or self.best(expr.node.whole)
        return graph.replaced(expr, self._forms)

    def best(self, expr: Expr, allowed: Callable[[Expr], bool] = lambda form: True) -> Expr:
        """The shortest form that is allowed. A variant with more terms than the best has names cannot be shorter."""
        best, least = None, math.inf
        for terms in self._variants(expr):
            if len(terms) <= max(least, FEW_TERMS):
                form = self._finished(terms)
                score = length(form.node) + nesting(form.node) / 4
                if allowed(form) and score < least:
                    best, least = form, score
        return best or self._finished(self.expander.terms(expr, Opening.NONE))

    def _variants(self, expr: Expr) -> Iterator[list[Expr]]:
        """Each expansion, with each choice of names."""
        seen: list[list[Expr]] = []
        expansions: list[list[Expr]] = []
        for opening in Opening:
            terms = self.expander.terms(expr, opening)
            if opening is not Opening.NONE and self.cache.count_factors(terms) > MOST_FACTORS:
                return
            if terms in expansions and not self.related:
                continue
            expansions.append(terms)
            lookup = functools.partial(self._patterns, opening)
            for named in Matcher(terms, lookup, self.names.is_upstream, self.cache).namings():
                if named not in seen:
                    seen.append(named)
                    yield named

    def _patterns(self, opening: Opening, nodes: list[Node]) -> list[Pattern]:
        """The patterns that may match a term with these nodes."""
        if opening not in self._related_patterns:
            self._related_patterns[opening] = [
                p for name in self.related for p in self._patterns_of(name, opening) if p
            ]
        candidates = [*self.names.patterns(nodes), *self._related_patterns[opening]]
        return [pattern for pattern in candidates if all(node in nodes for node in pattern.nodes)]

    def _patterns_of(self, name: str, opening: Opening) -> Iterator[Pattern | None]:
        """Patterns for a derivative, with and without its main helper. There is none if it is one short factor."""
        _, value, body = self.names.definitions.entry(name)
        for form in dict.fromkeys([body, with_main_helper_opened(body)]):
            terms = self.expander.terms(form, opening)
            node = terms[0].node if len(terms) == 1 else None
            if node is None or isinstance(node, Product | Tensor) or length(self.factor(node).node) > 2:
                yield Pattern.of(name, value, terms, self.cache)

    def _finished(self, terms: list[Expr]) -> Expr:
        """The sum of the terms with each factor in its short form, and what they share taken out."""
        products = []
        for term in map(self.cache.term, terms):
            factors = [(graph.replaced(b, {b.node: self.factor(b.node)}), p) for b, p in term.factors.items()]
            short = term._replace(factors={}).times((enclosed(base), p) for base, p in factors)
            products += build.summands(self.cache.expr(short))
        return Factoriser(self.cache).factored(products) if len(products) > 1 else total(products)

    def factor(self, node: Node) -> Expr:
        """The short form of a node that is one factor."""
        if node not in self.factors:
            self._depth += 1
            self.factors[node] = self.names.whole(node) or self._with_short_parts(node)
            self._depth -= 1
        return self.factors[node]

    def definition(self, helper: Node) -> Expr:
        """The short form of a pending helper's body."""
        inner = helper.body.node
        if inner in self.factors and self.factors[inner].node is helper:
            return graph.replaced(helper.body, {inner: self._with_short_parts(inner)})
        return self.shorten(helper.body)

    def _with_short_parts(self, node: Node) -> Expr:
        """The node with what is inside it shortened, and without looking for a name for all of it."""
        if not node.children or (isinstance(node, Tensor) and not is_helper(node)):
            return node.whole
        if self._depth > DEEPEST:
            helper = build.share(node.whole)
            self.pending.append(helper.node)
            return helper
        if is_helper(node):
            return build.share(self.shorten(node.body))
        if isinstance(node, Sum | Product):
            return self.shorten(node.whole)
        if node.op is ops.adjugate:  # one factor, since det and inv are finite at a singular matrix only together
            det = build.apply_to_array(ops.det, node.body, node.bound)
            inv = build.apply_to_array(ops.inv, node.body, node.bound, node.axes[-2:])
            return bracket(build.mul(bracket(self.shorten(det)), self.shorten(inv)))
        if node.op in (ops.step, ops.exceeds) and (gap := self._gap_to_extreme(node.body)):
            return graph.rebuild(node, [gap])
        return graph.rebuild(node, [self.shorten(child) for child in node.children])

    def _gap_to_extreme(self, gap: Expr) -> Expr | None:
        """The gap between a maximum and one of its entries, with both reading the entries from one helper.

        It must be exactly 0 at the maximum, and two spellings of the entries would be rounded differently.
        """
        parts = graph.below(gap.node) if isinstance(gap.node, Sum) else []
        for extreme, entry in itertools.permutations(parts) if len(parts) == 2 else ():
            if isinstance(extreme, Reduce) and is_helper(entry) and entry.body.node is extreme.body.node:
                values = {entry.body.node: build.share(self.shorten(entry.body.node.whole))}
                values[entry] = graph.replaced(entry.body, values)
                values[extreme] = graph.rebuild(extreme, [graph.replaced(extreme.body, values)])
                values[gap.node] = graph.rebuild(gap.node, [graph.replaced(c, values) for c in gap.node.children])
                return graph.replaced(gap, values)
        return None

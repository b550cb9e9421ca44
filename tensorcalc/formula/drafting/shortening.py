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
from ..terms import bulk, flat
from .expansion import MOST_BULK, CancellingExpander, Depth
from .factoring import factored, total
from .names import Names, opened_core
from .patterns import Matcher, Pattern

FEW_TERMS = 12
DEEPEST = 12  # brackets within brackets; what lies deeper gets a line of its own


class Shortener:
    """Gives each expression as an equal one that reads the user's names, and helpers that hold short forms.

    A helper that is `inlined` is written out. The `nearby` derivatives are looked for in every expansion.
    One that is in `pending` is left as it is, for the caller to shorten its body: that is how a recurrence is cut.
    """

    def __init__(self, names: Names, inlined: Container[Node], pending: list[Node], nearby: Sequence[str] = ()) -> None:
        self.names, self.inlined, self.pending, self.nearby = names, inlined, pending, nearby
        self.expander = CancellingExpander(names, inlined.__contains__)
        self.factors: MutableMapping[Node, Expr] = {node: node.whole for node in pending}
        self._forms: dict[Node, Expr] = {}
        self._written_out: dict[Depth, list[Pattern]] = {}
        self._depth = 0

    def with_nearby(self, nearby: Sequence[str]) -> Shortener:
        """One that shares this one's helpers, and looks for other derivatives."""
        other = Shortener(self.names, self.inlined, [], nearby)
        other.pending, other.factors = self.pending, ChainMap({}, self.factors)
        return other

    def shorten(self, expr: Expr) -> Expr:
        if expr.node not in self._forms:
            self._forms[expr.node] = self.names.whole(expr.node) or self.best(expr.node.whole)
        return graph.replaced(expr, self._forms)

    def best(self, expr: Expr, allowed: Callable[[Expr], bool] = lambda form: True) -> Expr:
        """The shortest form that is allowed. One with more terms than that has names is not worth finishing."""
        best, least = None, math.inf
        for terms in self._variants(expr):
            if len(terms) <= max(least, FEW_TERMS):
                form = self._finished(terms)
                effort = length(form.node) + nesting(form.node) / 4
                if allowed(form) and effort < least:
                    best, least = form, effort
        return best or self._finished(self.expander.terms(expr, Depth.NONE))

    def _variants(self, expr: Expr) -> Iterator[list[Expr]]:
        """Each expansion, with each choice of names."""
        seen: list[list[Expr]] = []
        expansions: list[list[Expr]] = []
        for depth in Depth:
            terms = self.expander.terms(expr, depth)
            if depth and bulk(terms) > MOST_BULK:
                return
            if terms in expansions and not self.nearby:
                continue
            expansions.append(terms)
            for named in Matcher(terms, functools.partial(self._patterns, depth), self.names.is_upstream).namings():
                if named not in seen:
                    seen.append(named)
                    yield named

    def _patterns(self, depth: Depth, nodes: list[Node]) -> list[Pattern]:
        if depth not in self._written_out:
            self._written_out[depth] = [p for name in self.nearby for p in self._patterns_of(name, depth) if p]
        candidates = [*self.names.patterns(nodes), *self._written_out[depth]]
        return [pattern for pattern in candidates if all(node in nodes for node in pattern.nodes)]

    def _patterns_of(self, name: str, depth: Depth) -> Iterator[Pattern | None]:
        """A derivative's value, also with its helper written out. One short factor is plainer than its name."""
        _, value, body = self.names.definitions.entry(name)
        for form in dict.fromkeys([body, opened_core(body)]):
            terms = self.expander.terms(form, depth)
            node = terms[0].node if len(terms) == 1 else None
            if node is None or isinstance(node, Product | Tensor) or length(self.factor(node).node) > 2:
                yield Pattern.of(name, value, terms)

    def _finished(self, terms: list[Expr]) -> Expr:
        """The sum of the terms with each factor in its short form, and what they share taken out."""
        products = []
        for term in map(flat, terms):
            factors = [(graph.replaced(b, {b.node: self.factor(b.node)}), p) for b, p in term.factors.items()]
            products.append(term._replace(factors={}).times((enclosed(base), p) for base, p in factors).expr())
        products = [piece for product in products for piece in build.summands(product)]
        return factored(products) if len(products) > 1 else total(products)

    def factor(self, node: Node) -> Expr:
        """The short form of a node that is one factor."""
        if node not in self.factors:
            self._depth += 1
            self.factors[node] = self.names.whole(node) or self._spelt(node)
            self._depth -= 1
        return self.factors[node]

    def definition(self, helper: Node) -> Expr:
        """The short form of a pending helper's body."""
        inner = helper.body.node
        if inner in self.factors and self.factors[inner].node is helper:
            return graph.replaced(helper.body, {inner: self._spelt(inner)})
        return self.shorten(helper.body)

    def _spelt(self, node: Node) -> Expr:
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
        if node.op in (ops.step, ops.exceeds) and (tie := self._tie(node.body)):
            return graph.rebuild(node, [tie])
        return graph.rebuild(node, [self.shorten(child) for child in node.children])

    def _tie(self, gap: Expr) -> Expr | None:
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

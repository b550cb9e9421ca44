"""Multiplying out, so that terms can cancel and the user's names can be found."""

from __future__ import annotations

from collections.abc import Container
from enum import IntEnum

from ... import ops
from ...algebra import build, graph
from ...algebra.identities import argument
from ...algebra.nodes import ONE, Apply, Expr, Named, Node, Product, Rational, Sum
from ...algebra.powers import Powers
from ...algebra.sums import collected
from ...algebra.terms import Term
from ...derivative import definition
from ..pieces import body_of, is_bracket, is_helper
from ..subscripts import least_size
from .names import Definitions
from .rewrites import as_gather, with_conds_merged, with_powers_merged

MOST_TERMS = 40
MOST_FACTORS = 96
FEW_TERMS = 8
HIGHEST_POWER = 3
DEEPEST_MEAN = 3  # how many definitions are written out to see a sum of deviations cancel


class Opening(IntEnum):
    """Which brackets are opened: none, those that differentiating made, or also the user's."""

    NONE = 0
    DERIVED = 1
    ALL = 2


class Expander:
    """Gives an expression as a list of products, with the `inlined` helpers written out.

    What would grow too long stays in its bracket.
    """

    def __init__(self, definitions: Definitions, inlined: Container[Node]) -> None:
        self.definitions, self.inlined, self.cache = definitions, inlined, definitions.cache
        self._known: dict[tuple[Node, Opening], list[Expr]] = {}

    def terms(self, expr: Expr, opening: Opening) -> list[Expr]:
        node = expr.node
        if not expr.coef:
            return []
        if (node, opening) not in self._known:
            self._known[node, opening] = [node.whole]  # rebuilding a product may lead back to the same one
            self._known[node, opening] = collected(self._expanded(node.whole, opening))
        terms = [graph.replaced(expr, {node: term}) for term in self._known[node, opening]]
        if build.is_plain(node, expr.subs):
            return terms
        return collected(piece for term in terms for piece in build.summands(term))

    def _expanded(self, expr: Expr, opening: Opening) -> list[Expr]:
        if isinstance(expr.node, Sum):
            parts = list(expr.node.children)
        else:
            parts = self._multiplied_out(expr, opening)
            if len(parts) == 1 and parts[0].node is expr.node:
                return parts
        return with_conds_merged(collected(term for part in parts for term in self.terms(part, opening)), self.cache)

    def _multiplied_out(self, product: Expr, opening: Opening) -> list[Expr]:
        term = as_gather(with_powers_merged(Term.of(product, self._written_out)))
        term = term._replace(conds=tuple(cond for cond in term.conds if least_size(cond) != 1))  # no axis is empty
        brackets = {base: parts for base in term.factors if (parts := self._parts(term, base, opening)) is not None}
        if self._is_too_long(term, brackets):
            brackets = {}
        return [self.cache.expr(new) for new in term.multiplied_out(brackets)]

    def _written_out(self, base: Expr) -> Expr | None:
        """What is written for a factor, if not the factor itself."""
        node = base.node
        if is_bracket(node) or (is_helper(node) and node in self.inlined):
            return body_of(base)
        if not isinstance(node, Apply):
            return None
        if node.op.odd and node not in self.definitions.forward_nodes:  # sin(-x) is -sin(x)
            [u] = build.opened(base).children
            if u.coef < 0 and not isinstance(u.node, Sum):
                return build.scale(build.apply(node.op, build.scale(u, -1)), -base.coef)
        if node.op.definition and not node.op.public:  # a spec cannot call it
            return build.scale(definition(node.op, build.opened(base).children, limits=False), base.coef)
        return None

    def _parts(self, term: Term, base: Expr, opening: Opening) -> list[Expr] | None:
        """The terms of a factor, if it is to be multiplied out."""
        if opening is Opening.NONE or term.factors[base] not in range(1, HIGHEST_POWER + 1):
            return None
        if isinstance(base.node, Sum):
            is_users = base.node in self.definitions.forward_nodes
            return self.terms(base, opening) if opening is Opening.ALL or not is_users else None
        if opening is Opening.ALL and (u := argument(base, ops.sigmoid)):
            complement = build.apply(ops.sigmoid, build.scale(u, -1))
            if self._preference(complement.node) > self._preference(base.node):
                return [ONE, build.scale(complement, -1)]
        return None

    def _preference(self, sigmoid: Node) -> tuple[bool, Rational]:
        """Of sigmoid(u) and sigmoid(-u), a formula keeps the one that the user has named, or else the one with u."""
        return sigmoid in self.definitions.bodies, sigmoid.body.coef

    def _is_too_long(self, term: Term, brackets: dict[Expr, list[Expr]]) -> bool:
        """Whether the term would have too many terms or factors, multiplied out."""
        count = term.count_multiplied_out(brackets)
        copies = [parts for base, parts in brackets.items() for _ in range(int(term.factors[base]))]
        from_brackets = sum(self.cache.count_factors(parts) * count // len(parts) for parts in copies if parts)
        from_rest = count * (len(term.factors) + len(term.conds) - len(copies))
        return count > MOST_TERMS or from_brackets + from_rest > MOST_FACTORS


class CancellingExpander(Expander):
    """Also drops each term with a sum of deviations from their mean, such as sum[i](x[i] - m).

    That is 0 only by the user's definition of m, so the algebra cannot see it.
    """

    def __init__(self, definitions: Definitions, inlined: Container[Node]) -> None:
        super().__init__(definitions, inlined)
        self._plain = Expander(definitions, inlined)
        self._is_zero: dict[Node, bool] = {}

    def _expanded(self, expr: Expr, opening: Opening) -> list[Expr]:
        factors = [base.node for base, exponent in Powers([(expr, 1)]).factors if exponent > 0]
        return [] if any(map(self._cancels, factors)) else super()._expanded(expr, opening)

    def _cancels(self, node: Node) -> bool:
        """Whether the node is a sum of one factor, perhaps weighted by a softmax, that comes to 0."""
        summed = [child.node for child in node.children if child.node.op != "softmax"]
        if not (isinstance(node, Product) and node.bound and len(summed) == 1 and self._may_deviate(summed[0])):
            return False
        if node not in self._is_zero:
            terms = self._plain.terms(node.whole, Opening.ALL)
            for _ in range(DEEPEST_MEAN):
                if len(terms) <= FEW_TERMS:
                    terms = self._with_latest_opened(terms)
            self._is_zero[node] = not terms
        return self._is_zero[node]

    def _may_deviate(self, node: Node) -> bool:
        """Whether the node is a sum or a definition of the user's."""
        if isinstance(node, Sum):
            return node in self.definitions.forward_nodes
        return isinstance(node, Named) and not is_helper(node)

    def _with_latest_opened(self, terms: list[Expr]) -> list[Expr]:
        """The terms with the last of the definitions that they read written out."""
        named = [base.node for term in terms for base in self.cache.term(term).factors if isinstance(base.node, Named)]
        latest = max(named, key=lambda node: self.definitions.position.get(node.name, -1), default=None)
        opened = [Term.of(term, lambda base: body_of(base) if base.node is latest else None) for term in terms]
        return collected(piece for term in opened for piece in self._plain.terms(self.cache.expr(term), Opening.ALL))

"""Multiplying out, so that terms can cancel and names can be seen."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import IntEnum

from ... import ops
from ...algebra import build, graph
from ...algebra.identities import argument
from ...algebra.nodes import ONE, Apply, Expr, Named, Node, Product, Sum
from ...algebra.powers import Powers
from ...derivative import definition
from ..pieces import body_of, is_bracket, is_helper
from ..subscripts import least_size
from ..terms import Term, bulk, collected, flat
from .names import Names
from .rewrites import gathered, joined, with_powers_merged

MOST_TERMS = 40
MOST_BULK = 96
FEW_TERMS = 8
HIGHEST_POWER = 3
DEEPEST_MEAN = 3


class Depth(IntEnum):
    """Which brackets are opened: none, those that differentiating made, or also the user's."""

    NONE = 0
    DERIVED = 1
    ALL = 2


class Expander:
    """Expands through the helpers that it is told are `inlined`. What would grow too long stays in its bracket."""

    def __init__(self, names: Names, inlined: Callable[[Node], bool]) -> None:
        self.names, self.inlined = names, inlined
        self._known: dict[tuple[Node, Depth], list[Expr]] = {}

    def terms(self, expr: Expr, depth: Depth) -> list[Expr]:
        node = expr.node
        if not expr.coef:
            return []
        if (node, depth) not in self._known:
            self._known[node, depth] = [node.whole]  # rebuilding a product may lead back to the same one
            self._known[node, depth] = collected(self._expanded(node.whole, depth))
        terms = [graph.replaced(expr, {node: term}) for term in self._known[node, depth]]
        return terms if build.is_plain(node, expr.subs) else collected(t for s in terms for t in build.summands(s))

    def _expanded(self, expr: Expr, depth: Depth) -> list[Expr]:
        if isinstance(expr.node, Sum):
            return joined(collected(term for summand in expr.node.children for term in self.terms(summand, depth)))
        term = gathered(with_powers_merged(Term.of(expr, self._inside)))
        term = term._replace(conds=tuple(cond for cond in term.conds if least_size(cond) != 1))
        brackets = {base: pieces for base in term.factors if (pieces := self._pieces(term, base, depth)) is not None}
        choices = [pieces for base, pieces in brackets.items() for _ in range(int(term.factors[base]))]
        if _is_too_long(term, choices):
            brackets = {}
        products = [product.expr() for product in term.multiplied_out(brackets)]
        if len(products) == 1 and products[0].node is expr.node:
            return products
        return joined(collected(piece for product in products for piece in self.terms(product, depth)))

    def _inside(self, base: Expr) -> Expr | None:
        node = base.node
        if is_bracket(node) or (is_helper(node) and self.inlined(node)):
            return body_of(base)
        if isinstance(node, Apply) and node.op.odd and node not in self.names.definitions.forward_nodes:
            [u] = build.opened(base).children
            if u.coef < 0 and not isinstance(u.node, Sum):
                return build.scale(build.apply(node.op, build.scale(u, -1)), -base.coef)
        if isinstance(node, Apply) and node.op.definition and not node.op.public:  # a spec cannot call it
            return build.scale(definition(node.op, build.opened(base).children, limits=False), base.coef)
        return None

    def _pieces(self, term: Term, base: Expr, depth: Depth) -> list[Expr] | None:
        """The terms of a factor that is to be multiplied out."""
        if not depth or term.factors[base] not in range(1, HIGHEST_POWER + 1):
            return None
        if isinstance(base.node, Sum):
            is_users = base.node in self.names.definitions.forward_nodes
            return self.terms(base, depth) if depth is Depth.ALL or not is_users else None
        if depth is Depth.ALL and (u := argument(base, ops.sigmoid)):
            other, named = build.apply(ops.sigmoid, build.scale(u, -1)), self.names.definitions.bodies
            if (other.node in named, other.node.body.coef) > (base.node in named, base.node.body.coef):
                return [ONE, build.scale(other, -1)]
        return None


class CancellingExpander(Expander):
    """Also drops each term with a sum of deviations from their mean, which is 0 only by the user's definitions."""

    def __init__(self, names: Names, inlined: Callable[[Node], bool]) -> None:
        super().__init__(names, inlined)
        self._plain = Expander(names, inlined)
        self._zeros: dict[Node, bool] = {}

    def _expanded(self, expr: Expr, depth: Depth) -> list[Expr]:
        factors = [base.node for base, exponent in Powers([(expr, 1)]).factors if exponent > 0]
        return [] if any(map(self._cancels, factors)) else super()._expanded(expr, depth)

    def _cancels(self, node: Node) -> bool:
        summed = [child.node for child in node.children if child.node.op != "softmax"]
        if not (isinstance(node, Product) and node.bound and len(summed) == 1 and self._may_deviate(summed[0])):
            return False
        if node not in self._zeros:
            terms = self._plain.terms(node.whole, Depth.ALL)
            for _ in range(DEEPEST_MEAN):
                terms = self._latest_opened(terms) if len(terms) <= FEW_TERMS else terms
            self._zeros[node] = not terms
        return self._zeros[node]

    def _may_deviate(self, node: Node) -> bool:
        """Whether the node is a sum or a definition of the user's."""
        if isinstance(node, Sum):
            return node in self.names.definitions.forward_nodes
        return isinstance(node, Named) and not is_helper(node)

    def _latest_opened(self, terms: list[Expr]) -> list[Expr]:
        """The terms with the last of the definitions that they read written out."""
        position = self.names.definitions.position
        named = [base.node for term in terms for base in flat(term).factors if isinstance(base.node, Named)]
        latest = max(named, key=lambda node: position.get(node.name, -1), default=None)
        bodies = [Term.of(term, lambda base: body_of(base) if base.node is latest else None).expr() for term in terms]
        return collected(piece for body in bodies for piece in self._plain.terms(body, Depth.ALL))


def _is_too_long(term: Term, choices: list[list[Expr]]) -> bool:
    """Whether a term would have too many terms or factors, multiplied out with these terms for its brackets."""
    count = math.prod(map(len, choices))
    inside = sum(bulk(pieces) * count // len(pieces) for pieces in choices if pieces)
    return count > MOST_TERMS or inside + count * (len(term.factors) + len(term.conds) - len(choices)) > MOST_BULK

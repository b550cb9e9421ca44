"""Which parts of a graph must be computed as they stand, since an equal form would lose digits.

- A bracket whose terms may cancel: (x - mean) * (y - mean), multiplied out, loses every digit at a large mean.
- A contraction of the user's that a product reads twice: with Y = X W, forming Yᵀ Y as Wᵀ (Xᵀ X) W squares the
  condition number.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ..algebra import graph
from ..algebra.nodes import ONE, Apply, Expr, Named, Node, Product, Sum, Tensor
from ..algebra.sums import shifts_diagonal


class AccuracyRules:
    """`written` has the parts of the graph that the user wrote. The others were made by differentiating."""

    def __init__(self, written: Sequence[Expr]) -> None:
        self._sums_with: dict[Hashable, set[Node]] = {}  # for the outline of a term, the user's sums that have it
        self._has_delta: dict[Node, bool] = {}
        for node in graph.walk(expr.node for expr in written):
            self._add_sum(node)
        tensors = (expr.node for expr in written if isinstance(expr.node, Named) and expr.node.name)
        self._contractions = {node.name for node in tensors if node.body.node.bound}

    def note_rewrite(self, old: Node, new: Node) -> None:
        """A sum of the user's is still theirs once its terms have been rewritten."""
        if new is not old and self._is_users_sum(old):
            self._add_sum(new)

    def is_users_contraction(self, node: Node) -> bool:
        return isinstance(node, Named) and node.name in self._contractions

    def may_cancel(self, bracket: Sum, is_affordable: bool) -> bool:
        """Whether two terms of the bracket may have a small difference that is exact as it stands.

        F - I keeps the digits of a small strain, but it is multiplied out after all if it is too large to form.
        """
        terms = [term.node for term in bracket.children]
        if not self._is_users_sum(bracket):
            return sum(not _is_rounded(term) for term in terms) > 1
        dense_terms = sum(not self.has_delta(term) for term in terms)
        return dense_terms > 1 or (is_affordable and shifts_diagonal(bracket))

    def has_delta(self, node: Node) -> bool:
        """Whether forming the node would write out an identity matrix."""
        for [inner] in graph.components([node], _addends, self._has_delta):
            own = isinstance(inner, Product) and any(cond.pair for cond in inner.conds)
            self._has_delta[inner] = own or any(self._has_delta[other] for other in _addends(inner))
        return self._has_delta[node]

    def _add_sum(self, node: Node) -> None:
        if isinstance(node, Sum):
            for term in node.children:
                self._sums_with.setdefault(_outline(term.node), set()).add(node)

    def _is_users_sum(self, node: Node) -> bool:
        """Whether two of the node's terms stand together in a sum that the user wrote.

        The nodes cannot just be compared. Read at d = 0, or as part of a longer sum, x[n,d] - m[d] is another node.
        """
        if not isinstance(node, Sum):
            return False
        *others, commonest = sorted((self._sums_with.get(_outline(t.node), set()) for t in node.children), key=len)
        seen: set[Node] = set()
        for sums in others:
            if not (sums.isdisjoint(seen) and sums.isdisjoint(commonest)):
                return True
            seen |= sums
        return False


def can_open(node: Node) -> bool:
    """Whether the node is a sum, a product, or a definition that is no more than a name for its body."""
    return isinstance(node, Sum | Product) or (isinstance(node, Named) and not node.op.shift and not node.op.symmetric)


def _addends(node: Node) -> list[Node]:
    return graph.below(node) if can_open(node) and not isinstance(node, Product) else []


def _is_rounded(term: Node) -> bool:
    """Whether the term is a product or a helper. Its rounding error is as large as any that regrouping adds."""
    if isinstance(term, Named):
        return not term.name or isinstance(term.body.node, Product)
    return isinstance(term, Product) and term is not ONE.node


def _outline(term: Node) -> Hashable:
    """What a term is a product of, whatever the subscripts."""
    factors = graph.walk([term], lambda node: graph.below(node) if isinstance(node, Product) else [])
    return frozenset(
        (node.op.name or node) if isinstance(node, Tensor | Apply) and not node.bound else type(node)
        for node in factors
        if not isinstance(node, Product)
    )

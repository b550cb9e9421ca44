"""Telling the sums that the user wrote from those that differentiating made."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from ..algebra import graph
from ..algebra.nodes import Apply, Node, Product, Sum, Tensor


class Brackets:
    """A sum that is read at other subscripts, or joins a longer one, is another node. So each is known by its terms."""

    def __init__(self, written: Iterable[Node]) -> None:
        self._sums: dict[Hashable, set[Node]] = {}
        for node in graph.walk(written):
            self.add(node)

    def add(self, node: Node) -> None:
        for outline in {_outline(term.node) for term in node.children} if isinstance(node, Sum) else ():
            self._sums.setdefault(outline, set()).add(node)

    def __contains__(self, node: Node) -> bool:
        """Whether two of the node's terms stand together in a sum of the user's."""
        if not isinstance(node, Sum):
            return False
        *others, commonest = sorted((self._sums.get(_outline(term.node), set()) for term in node.children), key=len)
        seen: set[Node] = set()
        for sums in others:
            if not (sums.isdisjoint(seen) and sums.isdisjoint(commonest)):
                return True
            seen |= sums
        return False


def _outline(term: Node) -> Hashable:
    """What a term is a product of, whatever the subscripts."""
    factors = graph.walk([term], lambda node: graph.below(node) if isinstance(node, Product) else [])
    return frozenset(
        (node.op.name or node) if isinstance(node, Tensor | Apply) and not node.bound else type(node)
        for node in factors
        if not isinstance(node, Product)
    )

"""Finds the nodes that have a single reader, which may then compute them in its own way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..algebra.build import is_plain
from ..algebra.nodes import Expr, Named, Node, Product, Reduce, Sum


class Sharing:
    """A node with several readers is computed once, whole, so that it has the same bits wherever it is read.

    A `private` node has one reader. A `deferred` node is a private one that is not planned until its reader is. It can
    then take in a coefficient for free, be added straight into a sum, or become part of a larger product.
    """

    def __init__(self, order: Sequence[Node], outputs: Sequence[Expr]) -> None:
        readers = Counter(child.node for node in order for child in node.children)
        readers.update(expr.node for expr in outputs)
        self.private: set[Node] = set()
        self.deferred: set[Node] = set()
        for node in order:
            if readers[node] == 1 and (not isinstance(node, Named) or node.body.node in self.private):
                self.private.add(node)
            self.deferred.update(
                child.node
                for position, child in enumerate(node.children)
                if child.node in self.private and is_plain(child.node, child.subs) and self._can_defer(node, position)
            )

    def _can_defer(self, reader: Node, position: int) -> bool:
        """Whether a reader can plan one of its children itself.

        A sum takes in no sum, and a product takes in only a contraction, so chains of deferred nodes stay short.
        """
        child = reader.children[position].node
        if not isinstance(reader, Product):
            opens = isinstance(child, Product) or (isinstance(child, Sum) and not isinstance(reader, Sum))
            return opens and not (isinstance(reader, Reduce) and reader.conds)
        if reader.bound or reader.conds or reader.op[position] != 1:
            return False
        if isinstance(child, Named) and not child.name and child.body.node in self.deferred:
            child = child.body.node
        only_array = sum(bool(factor.subs) for factor in reader.children) == 1
        return isinstance(child, Product) and bool(child.bound) and (only_array or not child.conds)

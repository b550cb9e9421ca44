"""The short forms of some tensors and of their helpers, and names for the pieces that repeat in them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ...algebra import build, graph
from ...algebra.nodes import Expr, Node, Product, Tensor
from ..lengths import length, nesting, own_length
from ..pieces import is_helper, printed_inside

LONG_LINE = 16
HIGHEST_RANK = 6


class Draft(NamedTuple):
    """Short forms of the `roots`, in their own axes. A helper's is its body, unless it is among the `bodies`."""

    roots: dict[str, Expr]
    bodies: dict[Node, Expr]
    hints: dict[Node, str]

    def body(self, helper: Node) -> Expr:
        return self.bodies.get(helper) or helper.body

    def helpers(self) -> list[Node]:
        def edges(node: Node) -> list[Node]:
            return [self.body(node).node] if is_helper(node) else printed_inside(node)

        groups = graph.strongly_connected([root.node for root in self.roots.values()], edges)
        return [node for group in groups for node in group if is_helper(node)]

    def score(self) -> float:
        """The names that a reader meets. A long line counts for more, and so do brackets deep within brackets."""
        nodes = [body.node for body in [*self.roots.values(), *map(self.body, self.helpers())]]
        excess = sum(0.75 * max(length(node) - LONG_LINE, 0) + 4 * max(nesting(node) - 2, 0) for node in nodes)
        return sum(1.1 + length(node) for node in nodes) + excess


def with_repeats_named(draft: Draft) -> Draft:
    """The draft with a helper for each piece that is written often enough to pay for its line."""
    helpers = draft.helpers()
    tops = [body.node for body in [*draft.roots.values(), *map(draft.body, helpers)]]
    nodes = graph.walk(tops, printed_inside)
    counts, repeats = Counter(tops), set()
    named = {
        helper.body.node for helper in helpers if helper not in draft.bodies and helper.body == helper.body.node.whole
    }

    def pays(node: Node, size: int) -> bool:
        count = counts[node]
        if node in named:
            return size > 1 and count > 1
        return (
            size > 2 and (count - 1) * size >= count + 2 + isinstance(node, Product) and len(node.dims) <= HIGHEST_RANK
        )

    for node in reversed(nodes):
        repeats.update([node] if not isinstance(node, Tensor) and pays(node, length(node)) else [])
        for child in printed_inside(node):
            counts[child] += 1 if node in repeats else counts[node]
    sizes: dict[Node, int] = {}
    for node in nodes:  # a piece may have been long only through others that now have names
        sizes[node] = own_length(node) + sum(1 if n in repeats else sizes[n] for n in printed_inside(node))
        repeats.difference_update([] if pays(node, sizes[node]) else [node])
    if not repeats:
        return draft
    values: dict[Node, Expr] = {}

    def edges(node: Node) -> Iterable[Node]:
        return graph.below(node) if is_helper(node) and node not in draft.bodies else printed_inside(node)

    for node in graph.walk(tops, edges):
        value = graph.rebuild(node, [graph.replaced(c, values) for c in node.children]) if edges(node) else node.whole
        if is_helper(node) and node not in draft.bodies and is_helper(value.node.body.node):
            value = value.node.body
        values[node] = build.share(value) if node in repeats else value
    bodies = {node: graph.replaced(body, values) for node, body in draft.bodies.items() if body.node in values}
    return Draft(
        {root: graph.replaced(body, values) for root, body in draft.roots.items()},
        {node: node.body if body.node is node else body for node, body in bodies.items()},  # it is that piece itself
        {values[node].node: hint for node, hint in draft.hints.items() if node in values},
    )

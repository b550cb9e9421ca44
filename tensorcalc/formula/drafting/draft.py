"""The short forms of some tensors and of their helpers, and helpers for the pieces that repeat in them."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ...algebra import build, graph
from ...algebra.nodes import Expr, Node, Product, Tensor
from ..lengths import length, nesting, own_length
from ..pieces import is_helper, printed_inside

LONG_LINE = 16  # names
HIGHEST_RANK = 6  # of a new helper


class Draft(NamedTuple):
    """Formulas that are ready to be written.

    `roots` has the short form of each tensor that was asked for, in its own axes. A helper's short form is its body,
    unless it is among the `bodies`, as in a recurrence. `hints` names the tensor whose derivative a helper is.
    """

    roots: dict[str, Expr]
    bodies: dict[Node, Expr]
    hints: dict[Node, str]

    def body(self, helper: Node) -> Expr:
        return self.bodies.get(helper) or helper.body

    def helpers(self) -> list[Node]:
        """The helpers that the roots need, dependencies first."""

        def edges(node: Node) -> list[Node]:
            return [self.body(node).node] if is_helper(node) else printed_inside(node)

        groups = graph.strongly_connected([root.node for root in self.roots.values()], edges)
        return [node for group in groups for node in group if is_helper(node)]

    def right_sides(self) -> list[Node]:
        """The node on the right of each line."""
        return [body.node for body in [*self.roots.values(), *map(self.body, self.helpers())]]

    def score(self) -> float:
        """The names that a reader meets. A long line counts for more, and so do brackets deep within brackets."""
        nodes = self.right_sides()
        excess = sum(0.75 * max(length(node) - LONG_LINE, 0) + 4 * max(nesting(node) - 2, 0) for node in nodes)
        return sum(1.1 + length(node) for node in nodes) + excess


def with_repeats_named(draft: Draft) -> Draft:
    """The draft with a helper for each piece that is written often enough to pay for its line."""
    repeats = _repeats(draft)
    if not repeats:
        return draft

    def holds_its_form(node: Node) -> bool:
        return is_helper(node) and node not in draft.bodies

    def edges(node: Node) -> list[Node]:
        return graph.below(node) if holds_its_form(node) else printed_inside(node)

    values: dict[Node, Expr] = {}
    for node in graph.walk(draft.right_sides(), edges):
        value = graph.rebuild(node, [graph.replaced(c, values) for c in node.children]) if edges(node) else node.whole
        if holds_its_form(node) and is_helper(value.node.body.node):  # its line would only rename another helper
            value = value.node.body
        values[node] = build.share(value) if node in repeats else value
    bodies = {node: graph.replaced(body, values) for node, body in draft.bodies.items() if body.node in values}
    return Draft(
        {root: graph.replaced(body, values) for root, body in draft.roots.items()},
        {node: node.body if body.node is node else body for node, body in bodies.items()},  # it is that piece itself
        {values[node].node: hint for node, hint in draft.hints.items() if node in values},
    )


def _repeats(draft: Draft) -> set[Node]:
    """The pieces that are worth a line of their own."""
    right_sides = draft.right_sides()
    nodes = graph.walk(right_sides, printed_inside)
    bodies = [helper.body for helper in draft.helpers() if helper not in draft.bodies]
    have_a_line = {body.node for body in bodies if body == body.node.whole}
    times_written = Counter(right_sides)

    def pays(node: Node, size: int) -> bool:
        count = times_written[node]
        if node in have_a_line:
            return size > 1 and count > 1
        saved, spent = (count - 1) * size, count + 2 + isinstance(node, Product)
        return size > 2 and saved >= spent and len(node.dims) <= HIGHEST_RANK

    repeats = set()
    for node in reversed(nodes):  # outermost first: what stands in a piece that gets a line is then written once
        if not isinstance(node, Tensor) and pays(node, length(node)):
            repeats.add(node)
        for child in printed_inside(node):
            times_written[child] += 1 if node in repeats else times_written[node]
    sizes: dict[Node, int] = {}
    for node in nodes:  # a piece may have been long only through others that now have names
        sizes[node] = own_length(node) + sum(1 if n in repeats else sizes[n] for n in printed_inside(node))
        if not pays(node, sizes[node]):
            repeats.discard(node)
    return repeats

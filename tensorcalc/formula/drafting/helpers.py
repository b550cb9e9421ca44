"""Deciding which helpers get a line of their own, and which are written out where they are read.

The gradient of a small expression is best as one line. That of a deep network needs a line for each layer's adjoint,
and a recurrence needs a line to refer to itself.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...algebra import build, graph
from ...algebra.nodes import ONE, Expr, Named, Node, Product, State, Sum, Tensor
from ..pieces import body_of, is_helper, printed_inside
from .draft import LONG_LINE, Draft, with_repeats_named
from .names import Definitions, UsableNames, main_helper, solved, with_main_helper_opened
from .shortening import Shortener

FEW_HELPERS = 40
SHORT_DRAFT = 64  # a score
SEVERAL_LAYERS = 3
MANY_LAYERS = 8
LONGEST_LINE = 150


class Policy(NamedTuple):
    """The length from which a helper keeps its line if it is read `once`, `often`, or where a `layer` sums over it.

    With `keep_adjoints`, a helper that holds an adjoint which the user has named keeps its line at any length.
    """

    once: int
    often: int
    layer: int
    keep_adjoints: bool = True


LAYER_BY_LAYER = Policy(LONG_LINE // 2, 3, 2)
POLICIES = (
    Policy(LONGEST_LINE, LONGEST_LINE, LONGEST_LINE),
    Policy(LONGEST_LINE, LONGEST_LINE, LONGEST_LINE, keep_adjoints=False),
    Policy(LONG_LINE, 3, LONG_LINE),
    LAYER_BY_LAYER,
)
"""From one long line to one line a layer."""


def drafts(definitions: Definitions, roots: Sequence[str]) -> list[Draft]:
    """Formulas for the derivatives named `roots`: each on its own, but for those that share layers or a recurrence."""
    together = Drafter(definitions, roots)
    if len(roots) == 1 or together.is_large:
        return [together.best()]
    singly = {root: Drafter(definitions, [root]) for root in roots}
    is_layered = any(drafter.layers >= SEVERAL_LAYERS for drafter in singly.values())
    sharing = [root for root, drafter in singly.items() if drafter.cuts or (is_layered and drafter.layers)]
    alone = [drafter.best() for root, drafter in singly.items() if root not in sharing]
    return [*alone, Drafter(definitions, sharing).best()] if sharing else alone


class Drafter:
    """Drafts some roots together, from the part of the graph that lies between them and the user's names.

    `cuts` are the helpers that break that part's cycles, and so always have a line. `nodes` are the others of its
    nodes, dependencies first, and `helpers` are those of them that may either have a line or be inlined.
    """

    def __init__(self, definitions: Definitions, roots: Sequence[str]) -> None:
        self.definitions, self.names = definitions, UsableNames(definitions, roots)
        self.tensors = {root: definitions.program.algebra.derived(root) for root in roots}
        self.values = {root: self._value(tensor) for root, tensor in self.tensors.items()}
        tops = [value.node for value in self.values.values()]
        reached = [node for group in graph.strongly_connected(tops, self._edges) for node in group]
        self.uses = Counter([*tops, *(child for node in reached for child in self._edges(node))])
        self._summed_over = {child for node in reached if _is_contraction(node) for child in self._edges(node)}
        self._as_roots = self._helpers_as_roots(reached)
        self.cuts = self._cuts(reached)
        cuts = set(self.cuts)
        groups = graph.strongly_connected(
            [*tops, *(cut.body.node for cut in self.cuts)], lambda node: [] if node in cuts else self._edges(node)
        )
        self.nodes = [node for [node] in groups if node not in cuts]
        self.helpers = [node for node in self.nodes if is_helper(node) and self._edges(node)]
        self.layers = self._count_layers()
        self.is_large = len(self.helpers) > FEW_HELPERS or self.layers > MANY_LAYERS

    def best(self) -> Draft:
        """The draft with one line a layer, unless that is short and one with longer lines is shorter still.

        A chain of several layers is worth some length to see layer by layer.
        """
        inlined = self._inlined(LAYER_BY_LAYER)
        layered = self._draft(inlined)
        if self.is_large or layered.score() > SHORT_DRAFT:
            return layered
        discount = 0.8 ** max(self.layers + 1 - SEVERAL_LAYERS, 0)
        choices = dict.fromkeys(map(self._inlined, POLICIES))
        tried = [layered if choice == inlined else self._draft(choice) for choice in choices]
        return min(tried, key=lambda draft: draft.score() * (discount if draft is layered else 1))

    def _value(self, tensor: Tensor) -> Expr:
        """A root's value, opened if it would otherwise be no more than the name of another adjoint."""
        body = tensor.body
        while (inner := main_helper(body)) and (self.names.whole(inner.node) or self.names.patterns([inner.node])):
            body = with_main_helper_opened(body)
        return body

    def _edges(self, node: Node) -> list[Node]:
        """The nodes that this one's formula shows. It ends at the user's own expressions and names."""
        if node in self.definitions.forward_nodes or self.names.whole(node):
            return []
        return graph.below(node) if is_helper(node) else printed_inside(node)

    def _helpers_as_roots(self, nodes: list[Node]) -> dict[Node, Expr]:
        """The helpers that are roots, up to a number and the order of axes, each in terms of its root."""
        values = {}
        for tensor in reversed(self.tensors.values()):
            if (value := solved(tensor.whole, tensor.body)) is not None:
                values[tensor.body.node] = value
        for node in nodes:
            if is_helper(node) and node.body.node in values and build.is_plain(node.body.node, node.body.subs):
                values.setdefault(node, graph.replaced(node.body, values))
        return values

    def _cuts(self, nodes: list[Node]) -> list[Node]:
        """Cut each cycle at a root if it can be, else at the helper that is read the most, until none is left."""

        def merit(helper: Node) -> tuple[bool, int, bool, int]:
            return helper in self._as_roots, self.uses[helper], not isinstance(helper, State), -helper.key

        cuts: list[Node] = []
        pending = [nodes]
        for part in pending:
            for cycle in self._cycles(part):
                cut = max(filter(is_helper, cycle), key=merit)
                cuts.append(cut)
                pending.append([node for node in cycle if node is not cut])
        return cuts

    def _cycles(self, nodes: list[Node]) -> list[list[Node]]:
        inside = set(nodes)
        groups = graph.strongly_connected(nodes, lambda node: [other for other in self._edges(node) if other in inside])
        return [group for group in groups if len(group) > 1 or group[0] in self._edges(group[0])]

    def _count_layers(self) -> int:
        """The longest chain of helpers in a formula written layer by layer, up to an adjoint that the user named."""
        inlined, depths = self._inlined(LAYER_BY_LAYER), dict.fromkeys(self.cuts, 0)
        for node in self.nodes:
            below = [depths[child] for child in self._edges(node)]
            is_layer = is_helper(node) and bool(below) and node not in inlined and node in self._summed_over
            depths[node] = 0 if is_layer and self.names.patterns([node]) else max(below, default=0) + is_layer
        return max(depths.values(), default=0)

    def _inlined(self, policy: Policy) -> frozenset[Node]:
        """The helpers that the policy writes out where they are read."""
        inlined, lengths = set(), dict.fromkeys(self.cuts, 1)
        main_helpers = {inner.node for value in self.values.values() if (inner := main_helper(value))}
        for node in self.nodes:
            children = self._edges(node)
            if not children:
                lengths[node] = int(node is not ONE.node)
                continue
            lengths[node] = sum(lengths[child] for child in children) + (not isinstance(node, Sum | Product | Tensor))
            if not is_helper(node):
                continue
            is_just_a_root = node in main_helpers and self.uses[node] == 1
            if is_just_a_root or not self._keeps_line(node, lengths[node], policy):
                inlined.add(node)
            else:
                lengths[node] = 1
        return frozenset(inlined)

    def _keeps_line(self, helper: Node, size: int, policy: Policy) -> bool:
        least = policy.once if self.uses[helper] == 1 else policy.often
        if helper in self._summed_over:
            least = min(least, policy.layer + _is_contraction(helper.body.node))
        return size >= least or (policy.keep_adjoints and bool(self.names.patterns([helper])))

    def _draft(self, inlined: frozenset[Node]) -> Draft:
        """The draft in which these helpers are written out."""
        cut_roots = {cut: self._as_roots[cut] for cut in self.cuts if cut in self._as_roots}
        pending = [cut for cut in self.cuts if cut not in cut_roots]
        is_alone = len(self.names.roots) == 1
        shared = Shortener(self.names, inlined, pending, self._related(self.names.roots[0]) if is_alone else ())
        shared.factors.update(cut_roots)
        kept = [node for node in self.helpers if node not in inlined]
        for node in kept:  # from the leaves up, so that a long chain needs no deep recursion
            shared.factor(node)
        roots = {}
        for root, value in self.values.items():
            related = [] if is_alone else self._related(root)
            shortener = shared.with_related(related) if related else shared
            roots[root] = shortener.best(body_of(value) if value.node in cut_roots else value, self._is_an_answer)
        bodies = {node: shared.definition(node) for node in pending}
        known = self.definitions.program.algebra.derivation.hints
        hints = {shared.factors.get(node, node.whole).node: known[node] for node in [*kept, *pending] if node in known}
        return with_repeats_named(Draft(roots, bodies, hints))

    def _related(self, root: str) -> list[str]:
        """In a large graph the helpers of adjoints keep their lines, so these need not be looked for written out."""
        names = self.definitions.related(root)
        return [name for name in names if not (self.is_large and main_helper(self.definitions.entry(name).body))]

    def _is_an_answer(self, form: Expr) -> bool:
        """Whether a form is more than the name of another derivative, or of a tensor that happens to be equal."""
        node = form.node
        if not isinstance(node, Named) or not node.name or abs(form.coef) != 1 or not build.is_plain(node, form.subs):
            return True
        return node.name not in self.definitions.diffs and self.names.is_upstream(node.name)


def _is_contraction(node: Node) -> bool:
    return isinstance(node, Product) and bool(node.bound)

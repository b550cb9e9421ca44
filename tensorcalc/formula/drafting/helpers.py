"""Deciding what gets a line of its own: the signals of a long chain, and recurrences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...algebra import build, graph
from ...algebra.nodes import ONE, Expr, Named, Node, Product, State, Sum, Tensor
from ..pieces import body_of, is_helper, printed_inside
from .draft import LONG_LINE, Draft, with_repeats_named
from .names import Definitions, Names, core, opened_core, solved
from .shortening import Shortener

FEW_HELPERS = 40
SHORT_DRAFT = 64
LAYERS = 3
MANY_LAYERS = 8
LONGEST = 150


class Policy(NamedTuple):
    """The length from which a helper keeps its line if it is read `once`, `often`, or where a `layer` sums over it.

    With `signals`, those that the user has names for keep theirs at any length.
    """

    once: int
    often: int
    layer: int
    signals: bool = True


POLICIES = (
    Policy(LONGEST, LONGEST, LONGEST),
    Policy(LONGEST, LONGEST, LONGEST, signals=False),
    Policy(LONG_LINE, 3, LONG_LINE),
    Policy(LONG_LINE // 2, 3, 2),
)
"""From one long line to one line a layer."""


def drafts(definitions: Definitions, roots: Sequence[str]) -> list[Draft]:
    """Each root on its own, unless they have a chain of layers or a recurrence to share."""
    together = Survey(Names(definitions, roots))
    if len(roots) == 1 or together.is_large:
        return [_best(together)]
    surveys = {root: Survey(Names(definitions, [root])) for root in roots}
    is_layered = any(survey.layers >= LAYERS for survey in surveys.values())
    sharing = [root for root, survey in surveys.items() if survey.cuts or (is_layered and survey.layers)]
    alone = [_best(survey) for root, survey in surveys.items() if root not in sharing]
    return [*alone, _best(Survey(Names(definitions, sharing)))] if sharing else alone


def _best(survey: Survey) -> Draft:
    """The draft with one line a layer, unless that is short and one with longer lines is shorter still.

    A chain of several layers is worth some length to see layer by layer.
    """
    inlined = survey.inlined(POLICIES[-1])
    layered = with_repeats_named(survey.draft(inlined))
    if survey.is_large or layered.score() > SHORT_DRAFT:
        return layered
    weight = 0.8 ** max(survey.layers + 1 - LAYERS, 0)
    choices = dict.fromkeys(map(survey.inlined, POLICIES))
    tried = [layered if choice == inlined else with_repeats_named(survey.draft(choice)) for choice in choices]
    return min(tried, key=lambda draft: draft.score() * (weight if draft is layered else 1))


class Survey:
    """The part of the derived graph that the roots' formulas have to show, and where its cycles are cut."""

    def __init__(self, names: Names) -> None:
        self.names, self.definitions = names, names.definitions
        self.tensors = {root: self.definitions.program.algebra.derived(root) for root in names.roots}
        self.starts = {root: self._start(tensor) for root, tensor in self.tensors.items()}
        self.cuts: list[Node] = []
        tops = [body.node for body in self.starts.values()]
        nodes = [node for group in graph.strongly_connected(tops, self._edges) for node in group]
        self.uses = Counter([*tops, *(child for node in nodes for child in self._edges(node))])
        self._cut(nodes)
        cuts = set(self.cuts)
        groups = graph.strongly_connected(
            [*tops, *(cut.body.node for cut in self.cuts)], lambda node: [] if node in cuts else self._edges(node)
        )
        self.nodes = [node for [node] in groups if node not in cuts]
        self.helpers = [node for node in self.nodes if is_helper(node) and self._edges(node)]
        self._summed = {child for node in nodes if _sums(node) for child in self._edges(node)}
        self.layers = self._layers()
        self.is_large = len(self.helpers) > FEW_HELPERS or self.layers > MANY_LAYERS

    def _layers(self) -> int:
        """The longest chain of helpers that a formula written layer by layer has, up to the user's own signals."""
        inlined, depths = self.inlined(POLICIES[-1]), dict.fromkeys(self.cuts, 0)
        for node in self.nodes:
            below = [depths[child] for child in self._edges(node)]
            is_layer = is_helper(node) and bool(below) and node not in inlined and node in self._summed
            depths[node] = 0 if is_layer and self.names.patterns([node]) else max(below, default=0) + is_layer
        return max(depths.values(), default=0)

    def _start(self, tensor: Tensor) -> Expr:
        """A root's value, opened if it would otherwise be no more than another signal's name."""
        body = tensor.body
        while (inner := core(body)) and (self.names.whole(inner.node) or self.names.patterns([inner.node])):
            body = opened_core(body)
        return body

    def _edges(self, node: Node) -> list[Node]:
        if node in self.definitions.forward_nodes or self.names.whole(node):
            return []
        return graph.below(node) if is_helper(node) else printed_inside(node)

    def _root_helpers(self, nodes: list[Node]) -> dict[Node, Expr]:
        """The helpers that are roots, up to a number and the order of axes, each in terms of its root."""
        values = {}
        for tensor in reversed(self.tensors.values()):
            if (value := solved(tensor.whole, tensor.body)) is not None:
                values[tensor.body.node] = value
        for node in nodes:
            if is_helper(node) and node.body.node in values and build.is_plain(node.body.node, node.body.subs):
                values.setdefault(node, graph.replaced(node.body, values))
        return values

    def _cut(self, nodes: list[Node]) -> None:
        """Cut each cycle at a root if it can be, else at the helper that is read the most, until none is left."""
        self._roots = self._root_helpers(nodes)
        parts = [nodes]
        for part in parts:
            inside = set(part)
            for group in graph.strongly_connected(part, lambda n: [m for m in self._edges(n) if m in inside]):  # noqa: B023
                if len(group) > 1 or group[0] in self._edges(group[0]):
                    helpers = [node for node in group if is_helper(node)]
                    cut = max(helpers, key=lambda n: (n in self._roots, self.uses[n], not isinstance(n, State), -n.key))
                    self.cuts.append(cut)
                    parts.append([node for node in group if node is not cut])

    def inlined(self, policy: Policy) -> frozenset[Node]:
        """The helpers that the policy writes out where they are read."""
        inlined, lengths = set(), dict.fromkeys(self.cuts, 1)
        tops = {inner.node for body in self.starts.values() if (inner := core(body))}
        for node in self.nodes:
            children = self._edges(node)
            if not children:
                lengths[node] = int(node is not ONE.node)
                continue
            size = sum(lengths[child] for child in children) + (not isinstance(node, Sum | Product | Tensor))
            if is_helper(node):
                least = policy.once if self.uses[node] == 1 else policy.often
                least = min(least, policy.layer + _sums(node.body.node)) if node in self._summed else least
                is_signal = policy.signals and self.names.patterns([node])
                if (size < least and not is_signal) or (node in tops and self.uses[node] == 1):
                    inlined.add(node)
                else:
                    size = 1
            lengths[node] = size
        return frozenset(inlined)

    def draft(self, inlined: frozenset[Node]) -> Draft:
        names, definitions = self.names, self.definitions
        own = {cut: self._roots[cut] for cut in self.cuts if cut in self._roots}
        pending = [cut for cut in self.cuts if cut not in own]
        alone = len(names.roots) == 1
        shared = Shortener(names, inlined, pending, self._nearby(names.roots[0]) if alone else ())
        shared.factors.update(own)
        kept = [node for node in self.helpers if node not in inlined]
        for node in kept:  # from the leaves up, so that a long chain needs no deep recursion
            shared.factor(node)
        roots = {}
        for root, start in self.starts.items():
            nearby = [] if alone else self._nearby(root)
            shortener = shared.with_nearby(nearby) if nearby else shared
            roots[root] = shortener.best(body_of(start) if start.node in own else start, self._is_an_answer)
        bodies = {node: shared.definition(node) for node in pending}
        hints = definitions.program.algebra.derivation.hints
        return Draft(
            roots, bodies, {shared.factors.get(n, n.whole).node: hints[n] for n in [*kept, *pending] if n in hints}
        )

    def _nearby(self, root: str) -> list[str]:
        """In a large graph the helpers of signals keep their lines, so these need not be looked for written out."""
        names = self.definitions.nearby(root)
        return [name for name in names if not (self.is_large and core(self.definitions.entry(name)[2]))]

    def _is_an_answer(self, form: Expr) -> bool:
        """Whether a form is more than the name of another derivative, or of a tensor that happens to be equal."""
        node = form.node
        if not isinstance(node, Named) or not node.name or abs(form.coef) != 1 or not build.is_plain(node, form.subs):
            return True
        return node.name not in self.definitions.diffs and self.names.is_upstream(node.name)


def _sums(node: Node) -> bool:
    return isinstance(node, Product) and bool(node.bound)

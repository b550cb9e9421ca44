"""Mending a derivative at the points where the chain rule fails though the function is well behaved."""

from __future__ import annotations

from collections.abc import Sequence

from ..algebra import graph
from ..algebra.nodes import Expr, Node
from .kinks import Kinks
from .poles import Poles


class Singularities:
    """The kinks and poles of one function. `given` has its node, and then those of the seed of a forward sweep.

    What is found and rewritten for one variable is kept for the others, so that they still share their adjoints.
    """

    def __init__(self, given: Sequence[Node], hints: dict[Node, str]) -> None:
        nodes = graph.walk(given)
        self._kinks, self._poles, self._hints = Kinks(given[0], nodes), Poles(nodes), hints

    def mended(self, terms: list[Expr], variable: Node) -> list[Expr]:
        """The terms of the function's derivative by the variable, changed only at such points."""
        for mend in (self._kinks.mended, self._poles.mended):
            terms = mend(terms, variable, self._rewritten)
        return terms

    def _rewritten(self, terms: list[Expr], rule: graph.Rule, values: dict[Node, Expr]) -> list[Expr]:
        """As `graph.rewrite`, but a helper that changes keeps its hint."""
        new = [node for group in graph.components([term.node for term in terms], done=values) for node in group]
        terms = graph.rewrite(terms, rule, values)
        for node in new:
            if node in self._hints:
                self._hints.setdefault(values[node].node, self._hints[node])
        return [term for term in terms if term.coef]

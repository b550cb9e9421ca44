"""Writes the lines of a derivation down, leaving out those that add nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...syntax import unparse
from ...syntax.arithmetic import free_indices, gathered, hoisted
from ...syntax.tree import Call, Define, Delta, Index, Node, Number, Pad, Read, Reduce, Where
from .chain import Link
from .document import Step
from .trees import diffs_in, indices_in, is_general, names_in, renamed


class Lines:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.notes: list[str] = []
        self._explained: set[Define] = set()

    def say(self, rule: str, left: Node, right: Node) -> None:
        self._add(Step(rule, left, right), hoisted)

    def chain_rule(self, left: Node, link: Link, through: Sequence[str]) -> None:
        """The chain rule, and the same with each factor worked out. Sums stand in front, as a teacher writes them."""
        rule = f"chain rule through {', '.join(dict.fromkeys(through))}" if through else "chain rule"
        self._add(Step(rule, left, link.written, None if link.shown == link.written else link.shown), gathered)
        self._add(Step("local derivative" + "s" * (len(diffs_in(link.shown)) > 1), left, link.worked), gathered)

    def simplify(self, left: Node, right: Node) -> None:
        """Add the line that ends the calculus, or tidies up after it."""
        above = self.steps[-1].right
        rule = "each δ removes a sum" if _deltas(above) > _deltas(right) else "simplify"
        self.say("work out the derivative" if diffs_in(above) else rule, left, right)

    def explain(self, helpers: Sequence[Node]) -> None:
        """Give the definition, and the starts, of each helper that a line has used."""
        used = set(names_in(*(step.right for step in self.steps)))
        defines = [helper for helper in helpers if isinstance(helper, Define) and not diffs_in(helper)]
        for helper in reversed(defines):
            if helper.target.name in used:
                used.update(names_in(helper.body))
        for helper in defines:
            if helper.target.name in used and helper not in self._explained:
                self.say("where" if is_general(helper) else "start", helper.target, helper.body)
                self._explained.add(helper)

    def _add(self, step: Step, arrange: Callable[[Node], Node]) -> None:
        if self.steps and _essence(self.steps[-1]) == _essence(step):
            return
        if arrange is hoisted or _has_ranges(step.right):
            self.steps.append(Step(step.rule, step.left, arrange(step.right), step.shown and arrange(step.shown)))


def _essence(step: Step) -> tuple[Node, list[str]]:
    """What two lines share if they differ only in the order of things and the names of summed indices."""
    node = step.shown or step.right
    dummies = dict.fromkeys(indices_in(node) - set(free_indices(node)), "")
    parts = renamed(hoisted(node), Index, dummies).walk()
    return step.left, sorted(unparse(p) if isinstance(p, Read | Delta | Number) else type(p).__name__ for p in parts)


def _deltas(node: Node) -> int:
    return sum(isinstance(part, Delta | Where) for part in node.walk())


def _has_ranges(node: Node) -> bool:
    """Whether every sum still shows how far it runs, which it may not once a diff is replaced by its deltas."""
    sums = [part for part in node.walk() if isinstance(part, Reduce) and not part.conds]
    return all(_reads(total.body, index) for total in sums for index in total.indices)


def _reads(node: Node, index: Index) -> bool:
    if isinstance(node, Read | Call) and index in node.subs:
        return True
    return not isinstance(node, Pad) and any(_reads(child, index) for child in node.children())

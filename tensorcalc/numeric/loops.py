"""A cycle of the graph as a loop: the time axis of each node, their order in a pass, and what is carried over."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

from ..algebra.indices import Index, Sub, as_affine
from ..algebra.nodes import Expr, Node, State
from . import plan
from .builder import NOTHING, Builder, Scaled
from .plan import Operand, Value


def _index_and_shift(sub: Sub) -> tuple[Index, int]:
    shift, ((index, a), *more) = as_affine(sub)
    assert isinstance(index, Index) and a == 1 and not more, "a cycle is read at a time plus a constant"
    return index, shift


class Scan:
    """Opens a loop in the builder, for the nodes of one cycle."""

    def __init__(self, builder: Builder, group: Sequence[Node]) -> None:
        self.builder, self.group = builder, group
        states = [node for node in group if isinstance(node, State)]
        self.time: dict[Node, Index] = {state: state.axes[state.time] for state in states}
        readers: dict[Node, list[tuple[Node, Expr]]] = {node: [] for node in group}
        for node in group:
            for child in node.children:
                if child.node in readers:
                    readers[child.node].append((node, child))
        pending: list[Node] = list(states)
        for timed in pending:
            for node, child in readers[timed]:
                if node not in self.time:
                    self.time[node] = _index_and_shift(child.subs[self.time[timed].key])[0]
                    pending.append(node)
        self.loop = builder.loop = plan.Loop(NOTHING, (), self.time[states[0]].dim, states[0].forward, [], [], [], [])
        self._history: dict[Node, list[Value]] = {}

    def lag(self, expr: Expr) -> int:
        """How many passes ago the entry was computed; 0 for a node outside the cycle."""
        if expr.node not in self.time:
            return 0
        shift = _index_and_shift(expr.subs[self.time[expr.node].key])[1]
        lag = -shift if self.loop.forward else shift
        assert lag >= 0, "a cycle reads only the positions that it has passed"
        return lag

    def order(self) -> list[Node]:
        """The nodes, each after those that it reads at the same time."""
        needs = {
            node: [c.node for c in node.children if c.node in self.time and not self.lag(c)] for node in self.group
        }
        return list(TopologicalSorter(needs).static_order())

    def _axes(self, node: Node) -> tuple[Index, ...]:
        return tuple(axis for axis in node.axes if axis is not self.time[node])

    def earlier(self, expr: Expr) -> Operand | None:
        """The slice that the expression reads, if an earlier pass computed it. Before the first, it is zero."""
        lag = self.lag(expr)
        if not lag:
            return None
        axes, history = self._axes(expr.node), self._history.setdefault(expr.node, [])
        while len(history) < lag:
            history.append(Value(tuple(axis.dim for axis in axes)))
            self.builder.stepwise.add(history[-1])
        return Operand(history[lag - 1], axes)

    def close(self, slices: Mapping[Node, Scaled]) -> dict[Node, Scaled]:
        """End the loop, given each node's value in one pass. Returns the nodes' whole values."""
        builder, loop = self.builder, self.loop
        for node, history in self._history.items():
            builder.time, axes = self.time[node], self._axes(node)
            now = builder.arranged(self._inside(builder.times(*slices[node])), axes).value
            zeros = builder.zeros(axes).value
            loop.carries += [plan.Carry(inner, zeros, next_) for inner, next_ in zip(history, [now, *history])]
        wholes, stacks = {}, {}
        for node, (scale, operand) in slices.items():
            if operand.value in builder.stepwise:
                if operand.value not in stacks:
                    stacks[operand.value] = Value((loop.dim, *operand.value.dims), name=operand.value.name)
                operand = Operand(stacks[operand.value], (self.time[node], *operand.labels))
            wholes[node] = Scaled(scale, operand)
        loop.stacks = [plan.Slice(inner, outer, 0) for inner, outer in stacks.items()]
        builder.steps.append(loop)
        builder.loop = builder.time = None
        return wholes

    def _inside(self, operand: Operand) -> Operand:
        """The operand without a time axis, which it has if it proved not to depend on the loop."""
        labels = [label for label in operand.labels if label is not self.builder.time]
        return operand if len(labels) == len(operand.labels) else self.builder.filled(operand, labels)

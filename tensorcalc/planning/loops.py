"""Plans a recurrence as a loop: the order of its nodes in a pass, and what is carried from one pass to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

from .. import ops
from ..algebra import build
from ..algebra.conditions import Cond, compare
from ..algebra.graph import rewrite, time_axes, walk
from ..algebra.indices import Index, Sub, as_affine, last
from ..algebra.nodes import Expr, Named, Node, Product, State
from . import plan
from .builder import PlanBuilder, Scaled
from .extents import ZERO
from .plan import NOTHING, Operand, Value
from .subscripts import mask


def without_shifted_copies(exprs: Sequence[Expr]) -> list[Expr]:
    """Σ_t e[t] h[t-1] as a sum over slices of h, plus the start's term, so that the shifted h is never stacked."""

    def rule(node: Node, children: list[Expr]) -> Expr | None:
        if not isinstance(node, Product):
            return None
        factors = list(zip(children, node.op))
        for position, (child, exponent) in enumerate(factors):
            if exponent != 1 or not _is_shifted(child.node):
                continue
            if _time_subs(child) and all(sub in node.bound for sub in _time_subs(child)):
                others = factors[:position] + factors[position + 1 :]
                terms = build.summands(build.scale(build.opened(child).children[0], child.coef))
                return build.add(*[build.product([(term, 1), *others], node.conds, node.bound) for term in terms])
        return None

    return rewrite(exprs, rule) if any(map(_is_shifted, walk(expr.node for expr in exprs))) else list(exprs)


def _is_shifted(node: Node) -> bool:
    return isinstance(node, Named) and bool(node.op.shift)


def _time_subs(expr: Expr) -> list[Sub]:
    return [sub for sub, dim in zip(expr.subs, expr.node.dims) if dim.time]


class ScanBuilder:
    """Opens a loop in the builder for the nodes of one recurrence. Plan them in `order`, then `close` it."""

    def __init__(self, builder: PlanBuilder, group: Sequence[Node], orders: Mapping[Node, Sequence[Index]]) -> None:
        self.builder, self.group, self.orders = builder, group, orders
        states = [node for node in group if isinstance(node, State)]
        self.time = time_axes(group)
        self.loop = builder.loop = plan.Loop(NOTHING, (), self.time[states[0]].dim, states[0].forward, [], [], [], [])
        self._history: dict[Node, list[Value]] = {}  # its slices one pass ago, two passes ago, …
        self._choices: dict[Operand, tuple[Operand, Operand]] = {}  # what each is in the first pass, and later
        self._started: list[tuple[Value, Value, Value]] = []  # a carry, its start, and the history that it follows

    def lag(self, expr: Expr) -> int:
        """How many passes ago the entry was computed; 0 for a node outside the cycle."""
        if expr.node not in self.time:
            return 0
        shift = as_affine(expr.subs[self.time[expr.node].key]).const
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
        order = dict.fromkeys([*self.orders.get(node, ()), *node.axes])
        return tuple(axis for axis in order if axis is not self.time[node])

    def earlier(self, expr: Expr) -> Operand | None:
        """The slice that the expression reads, if an earlier pass computed it. Before the first, it is zero."""
        lag = self.lag(expr)
        if not lag:
            return None
        axes, history = self._axes(expr.node), self._history.setdefault(expr.node, [])
        while len(history) < lag:
            history.append(Value(tuple(axis.dim for axis in axes)))
            self.builder.per_pass.add(history[-1])
        return Operand(history[lag - 1], axes)

    def either(self, pass_conds: Sequence[Cond], then: Operand, otherwise: Operand) -> Operand:
        """`then` in the passes where the conditions hold, and `otherwise` in the rest.

        A read of h[t-1] chooses the start h[-1] in the first pass and the previous slice after that. Such a choice
        needs no step: it is a carry whose initial value is the start.
        """
        builder = self.builder
        labels = [label for label in builder.layout([then, otherwise]) if label is not builder.time]
        branches = builder.spread(then, labels), builder.spread(otherwise, labels)
        choice = builder.map(ops.where, mask(builder, pass_conds), *branches, inside=True)
        taken = self._taken(pass_conds)
        if taken is None:
            return choice
        options = [self._choices.get(operand, (operand, operand)) for operand in (otherwise, then)]
        first, later = self._choices[choice] = options[taken[0]][0], options[taken[1]][1]
        previous = any(later.value is history[0] for history in self._history.values())
        if not previous or builder.varies(first) or len(later.labels) < len(labels):
            return choice
        if first == builder.number(0):
            return later
        carried = Value(later.value.dims)
        builder.per_pass.add(carried)
        self._started.append((carried, builder.arranged(first, later.labels).value, later.value))
        return Operand(carried, later.labels)

    def _taken(self, pass_conds: Sequence[Cond]) -> tuple[bool, bool] | None:
        """Whether the conditions hold in the first pass, and whether they hold in all the later ones.

        None unless they say just "this is the first pass", or just "it is not".
        """
        extents, time = self.builder.extents, self.builder.time
        assert time is not None
        start = ZERO if self.loop.forward else last(time.dim)
        past = ">" if self.loop.forward else "<"
        cases = {
            "==": (True, False),
            "<=" if self.loop.forward else ">=": (True, False),
            "!=": (False, True),
            past: (False, True),
        }
        for op, case in cases.items():
            if list(pass_conds) == [extents.cond(compare(time, op, start))]:
                return case
        return None

    def close(self, slices: Mapping[Node, Scaled]) -> dict[Node, Scaled]:
        """End the loop, given each node's value in one pass. Returns the nodes' whole values."""
        builder, loop = self.builder, self.loop
        for node, history in self._history.items():
            builder.time, axes = self.time[node], self._axes(node)
            now = builder.arranged(self._inside(builder.times(*slices[node])), axes).value
            zeros = builder.zeros(axes).value
            loop.carries += [plan.Carry(inner, zeros, next_) for inner, next_ in zip(history, [now, *history])]
        following = {carry.inner: carry.next for carry in loop.carries}
        loop.carries += [plan.Carry(inner, start, following[like]) for inner, start, like in self._started]
        wholes, stacks = {}, {}
        for node, (scale, operand) in slices.items():
            if operand.value in builder.per_pass:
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

"""Walking and rewriting the graph. No walk recurses, so depth is limited by memory, and all handle recurrences."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import TypeVar

from . import build
from .indices import Index, indices_in
from .nodes import Expr, Node, State

T = TypeVar("T")
Edges = Callable[[Node], Iterable[Node]]
Rule = Callable[[Node, list[Expr]], Expr | None]
"""Given a node and its rewritten children, its new value in the node's own axes; None just rebuilds it."""


def below(node: Node) -> list[Node]:
    return [child.node for child in node.children]


def strongly_connected(
    roots: Iterable[T], edges: Callable[[T], Iterable[T]], done: Container[T] = ()
) -> Iterator[list[T]]:
    """The strongly connected components that the roots reach outside `done`, dependencies first (Tarjan)."""
    number: dict[T, int] = {}
    low: dict[T, int] = {}  # of the nodes whose component is still open
    pending: list[T] = []
    path: list[tuple[T | None, Iterator[T]]] = [(None, iter(roots))]
    while path:
        node, neighbours = path[-1]
        for other in neighbours:
            if other not in number and other not in done:
                number[other] = low[other] = len(number)
                pending.append(other)
                path.append((other, iter(edges(other))))
                break
            if node is not None and other in low:
                low[node] = min(low[node], number[other])
        else:
            path.pop()
            if node is None:
                return
            if low[node] < number[node]:
                parent = path[-1][0]
                assert parent is not None
                low[parent] = min(low[parent], low[node])
                continue
            members = [pending.pop()]
            while members[-1] != node:
                members.append(pending.pop())
            for member in members:
                del low[member]
            yield members[::-1]


def components(roots: Iterable[Node], edges: Edges = below, done: Container[Node] = ()) -> Iterator[list[Node]]:
    """Single nodes, and recurrences whole: their states first, then their other nodes in dependency order."""
    for members in strongly_connected(roots, edges, done):
        yield members if len(members) == 1 else _states_first(members, edges)


def _states_first(members: list[Node], edges: Edges) -> list[Node]:
    inner = dict.fromkeys(node for node in members if not isinstance(node, State))
    rest = walk(inner, lambda node: [other for other in edges(node) if other in inner])
    return [*(node for node in members if node not in inner), *rest]


def time_axes(cycle: Sequence[Node]) -> dict[Node, Index]:
    """The time axis of each node of a recurrence. A state has one, and a node that reads it at t - 1 then has t."""
    readers: dict[Node, list[tuple[Node, Expr]]] = {node: [] for node in cycle}
    for node in cycle:
        for child in node.children:
            readers.get(child.node, []).append((node, child))
    times: dict[Node, Index] = {node: node.axes[node.time] for node in cycle if isinstance(node, State)}
    for timed in (pending := list(times)):
        for node, child in readers[timed]:
            if node not in times:
                [times[node]] = indices_in([child.subs[times[timed].key]])
                pending.append(node)
    return times


def walk(roots: Iterable[Node], edges: Edges = below) -> list[Node]:
    """Every node that the roots reach, dependencies first."""
    return [node for component in components(roots, edges) for node in component]


def rebuild(node: Node, children: Sequence[Expr]) -> Expr:
    """The node with other children, in its own axes."""
    if tuple(children) == node.children:
        return node.whole
    at = node.axes[len(node.axes) - build.trailing(node) :]
    return build.assemble(node, children, node.conds, node.bound, at)


def replaced(expr: Expr, values: dict[Node, Expr]) -> Expr:
    """The expression with its node's value, written in that node's axes, in the node's place."""
    value = values[expr.node]
    if value.node is expr.node and value.coef == 1 and value.subs == expr.node.axes:
        return expr
    return build.scale(build.substitute(value, dict(zip(expr.node.axes, expr.subs))), expr.coef)


def rewrite(exprs: Iterable[Expr], rule: Rule | None = None, memo: dict[Node, Expr] | None = None) -> list[Expr]:
    """Rebuild expressions from the leaves up. `memo` holds values already known, and receives the others.

    The rule does not see states. A recurrence in which something changes gets new ones.
    """
    exprs = list(exprs)
    values = {} if memo is None else memo

    def visit(nodes: list[Node]) -> None:
        for node in nodes:
            children = [replaced(child, values) for child in node.children]
            values[node] = (rule and rule(node, children)) or rebuild(node, children)

    for component in components([expr.node for expr in exprs], done=values):
        states = [node for node in component if isinstance(node, State)]
        others = component[len(states) :]
        values.update((state, state.whole) for state in states)
        visit(others)
        if any(replaced(state.body, values) != state.body for state in states):
            copies = [State(state.name, state.dims, state.time, state.forward, state.salt) for state in states]
            values.update((state, copy.whole) for state, copy in zip(states, copies))
            visit(others)
            for state, copy in zip(states, copies):
                copy.set_body(replaced(state.body, values))
    return [replaced(expr, values) for expr in exprs]

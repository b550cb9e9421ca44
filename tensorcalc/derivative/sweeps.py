"""The chain rule: carry a seed through the graph, in reverse or forward mode.

A sweep gives each node a derivative: its adjoint in reverse mode, and its tangent in forward mode.
`accumulation` describes the form that these take.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from ..algebra import build, graph
from ..algebra.conditions import compare, in_range
from ..algebra.indices import Index, Sub, combine, indices_in, rename
from ..algebra.nodes import Expr, Named, Node, Product, State, Tensor
from ..algebra.powers import Powers
from . import rules
from .accumulation import accumulate, as_differences, is_long, is_open, times_inside_sums, with_helpers
from .rules import Partial


def pull_back(adjoint: Expr, partial: Partial, axes: Sequence[Index] = (), time: Index | None = None) -> Expr:
    """What the adjoint of a node with these `axes` adds to the adjoint of the partial's child, in the child's axes.

    Within a recurrence, the child's `time` axis is matched first, so that the result still steps along it.
    """
    child, conds = partial.child, list(partial.conds)
    factors = [(adjoint, 1), *partial.weights]
    summed = [*axes, *partial.bound]
    subs = child.subs
    if time is not None and not isinstance(subs[time.key], Index):
        # The child is read as h[t-1]. Count in its own time s, and so read the adjoint at t = s + 1.
        [parent_time], child_time = indices_in([subs[time.key]]), Index(time.dim)
        shift = {parent_time: combine([(child_time, 1), (parent_time, 1), (subs[time.key], -1)])}
        conds = [cond.renamed(shift) for cond in conds] + in_range(shift[parent_time], parent_time.dim)
        factors = [(build.substitute(base, shift), exponent) for base, exponent in factors]
        subs = tuple(rename(sub, shift) for sub in subs)
        summed[summed.index(parent_time)] = child_time
    # A plain subscript becomes the child's axis. Any other gives a delta: x[k+1] gives δ[axis, k+1].
    renaming: dict[Index, Sub] = {}
    for axis, sub in sorted(zip(child.node.axes, subs), key=lambda pair: pair[0] is not time):
        if isinstance(sub, Index) and sub in summed and sub.dim is axis.dim:
            summed.remove(sub)
            renaming[sub] = axis
        else:
            position = Index(axis.dim)
            conds.append(compare(position, "==", sub))
            renaming[position] = axis
    term = build.product(factors, conds, summed) if partial.weights or conds or summed else factors[0][0]
    return build.scale(build.substitute(term, renaming), child.coef)


def push_forward(tangent: Expr, partial: Partial) -> Expr:
    """What the tangent of the partial's child adds to its parent's."""
    change = graph.replaced(partial.child, {partial.child.node: tangent})
    if not (partial.weights or partial.conds or partial.bound):
        return change
    return build.product([(change, 1), *partial.weights], partial.conds, partial.bound)


class StateShape(NamedTuple):
    """How the derivative of a recurrent state depends on the open indices.

    For diff(y[m], …) through a batch of states h[t,n,i], it is δ[m,n] times a state of h's own shape: `deltas` maps
    m to the axis n. Each open index that has no such delta is one of the `extra_axes`.
    """

    deltas: dict[Index, Index]
    extra_axes: tuple[Index, ...]


class Sweep(ABC):
    """One pass from the node `start`, whose derivative is the `seed`.

    Derivatives are worked out when first asked for, and kept, so that all variables share them.
    `hints` receives, for each helper that is made, the name of the tensor whose derivative it is.
    """

    is_reverse: bool

    def __init__(self, start: Node, seed: Sequence[Expr], hints: dict[Node, str]) -> None:
        self.start, self.seed, self.hints = start, seed, hints
        self._derivatives: dict[Node, list[Expr]] = {}
        self._in_helpers: dict[Node, list[Expr]] = {}

    @abstractmethod
    def sources(self, node: Node) -> list[Node]:
        """The nodes from whose derivatives this node's is made."""

    @abstractmethod
    def contributions(self, node: Node) -> list[Expr]:
        """The terms that they add to it."""

    def derivative(self, node: Node) -> list[Expr]:
        """The terms of the node's adjoint or tangent, in its own axes and the open indices."""
        for component in graph.components([node], self.sources, self._derivatives):
            states = [member for member in component if isinstance(member, State)]
            if states and len(component) > 1:
                self._visit_recurrence(states, component[len(states) :])
            else:
                self._visit(component[0])
        return self._derivatives[node]

    def _terms(self, node: Node) -> list[Expr]:
        terms = [*(self.seed if node is self.start else ()), *self.contributions(node)]
        return [term for term in terms if term.coef]

    def _store(self, node: Node, terms: list[Expr]) -> None:
        self._derivatives[node] = terms
        self._in_helpers.pop(node, None)

    def _visit(self, node: Node) -> None:
        """Work out a node's derivative. That of a definition, or a long one, goes into helpers."""
        is_contraction = isinstance(node, Product) and bool(node.bound)
        terms = accumulate(self._terms(node), keep_conds=self.is_reverse and not is_contraction)
        self._store(node, terms)
        if (isinstance(node, Named) and terms) or any(map(is_long, terms)):
            self._derivatives[node] = self._with_helpers(node)
            if isinstance(node, Tensor) and node.name:
                self._suggest_name(node.name, self._derivatives[node])

    def _suggest_name(self, name: str, terms: list[Expr]) -> None:
        for term in terms:
            for factor in term.node.children if isinstance(term.node, Product) else [term]:
                if isinstance(factor.node, Named) and not factor.node.name:
                    self.hints.setdefault(factor.node, name)

    def _with_helpers(self, node: Node) -> list[Expr]:
        """The node's derivative as it must enter a sum over indices, which would take a bare product apart."""
        if node not in self._in_helpers:
            self._in_helpers[node] = [with_helpers(term) for term in self._derivatives[node]]
        return self._in_helpers[node]

    def _visit_recurrence(self, states: list[State], others: list[Node]) -> None:
        """The derivative of a recurrence is a recurrence, which in reverse mode runs the other way.

        Its shape is a fixed point: go round the cycle, and drop each delta that does not survive, until none is lost.
        """
        shapes: dict[State, StateShape] = {}
        while True:
            new_states = {state: self._new_state(state, shape) for state, shape in shapes.items()}
            for state in states:
                self._store(state, [_with_deltas(new_states[state], state, shapes[state])] if state in shapes else [])
            for node in others:
                self._visit(node)
            equations = {state: terms for state in states if (terms := self._terms(state))}
            found = shapes | {state: _shape(state, terms, shapes.get(state)) for state, terms in equations.items()}
            if found == shapes:
                break
            shapes = found
        for state, new in new_states.items():
            deltas, extra_axes = shapes[state]
            renaming = deltas | dict(zip(extra_axes, new.axes[len(state.axes) :]))
            terms = accumulate(equations.get(state, []), keep_conds=False)
            new.set_body(build.add(*[build.substitute(term, renaming) for term in terms]))
            self.hints[new] = state.name or self.hints.get(state, "")

    def _new_state(self, state: State, shape: StateShape) -> State:
        """A state, as yet with no body, to hold this one's derivative."""
        dims = (*state.dims, *(index.dim for index in shape.extra_axes))
        salt = hash((state.key, self.start.key, *(term.order for term in self.seed)))
        return State("", dims, state.time, state.forward != self.is_reverse, salt)


def _with_deltas(new: State, state: State, shape: StateShape) -> Expr:
    """The derivative of a state, as a read of the `new` one that holds it."""
    deltas = [compare(index, "==", axis) for index, axis in shape.deltas.items()]
    return build.where(deltas, build.read(new, (*state.axes, *shape.extra_axes)))


def _shape(state: State, terms: list[Expr], before: StateShape | None) -> StateShape:
    """The shape that holds these terms, and all that the shape `before` did. It keeps the deltas that all have."""
    deltas = None if before is None else before.deltas
    used = set() if before is None else {*before.deltas, *before.extra_axes}
    time = state.axes[state.time]
    for term in terms:
        pairs = [pair for cond in build.factors_of(term).conds if (pair := cond.pair)]
        own = {index: axis for axis, index in pairs if is_open(index) and axis in state.axes and axis is not time}
        deltas = own if deltas is None else {index: axis for index, axis in deltas.items() if own.get(index) is axis}
        used.update(filter(is_open, term.indices))
    return StateShape(deltas or {}, tuple(sorted(used.difference(deltas or ()), key=lambda index: index.key)))


class Reverse(Sweep):
    """From a result towards what it is made of. A node's adjoint is the result's derivative by that node."""

    is_reverse = True

    def __init__(self, start: Node, seed: Sequence[Expr], hints: dict[Node, str]) -> None:
        super().__init__(start, seed, hints)
        self._uses: dict[Node, list[tuple[Node, int]]] = {}  # each parent, and the node's position among its children
        self._time_axes: dict[Node, dict[Node, Index]] = {}  # for a node in a recurrence, those of all its members
        for component in reversed(list(graph.components([start]))):
            if len(component) > 1:
                self._time_axes.update(dict.fromkeys(component, graph.time_axes(component)))
            for parent in reversed(component):
                for position, child in enumerate(parent.children):
                    self._uses.setdefault(child.node, []).append((parent, position))

    def sources(self, node: Node) -> list[Node]:
        return [parent for parent, _ in self._uses.get(node, ())]

    def contributions(self, node: Node) -> list[Expr]:
        terms = []
        for parent, position in self._uses.get(node, ()):
            if not self._derivatives[parent]:
                continue
            time = self._time_axes.get(parent, {}).get(node)
            for partial in rules.partials(parent, position):
                kept = partial.child.indices
                is_summed = partial.bound or any(axis not in kept for axis in parent.axes)
                adjoint = as_differences(self._with_helpers(parent), parent) if is_summed else self._derivatives[parent]
                if not is_summed and _has_pole(partial):
                    adjoint = [piece for term in adjoint for piece in times_inside_sums(term, partial.weights)]
                    partial = partial._replace(weights=())
                terms += [pull_back(term, partial, parent.axes, time) for term in adjoint]
        return terms


def _has_pole(partial: Partial) -> bool:
    """Whether the slope divides by the child, as that of log(u) or sqrt(u) does."""
    return any(base == partial.child.unit and exponent < 0 for base, exponent in Powers(partial.weights).factors)


class Forward(Sweep):
    """From a variable towards what is made of it. A node's tangent is its change when the variable's is the seed."""

    is_reverse = False

    def sources(self, node: Node) -> list[Node]:
        return graph.below(node)

    def contributions(self, node: Node) -> list[Expr]:
        terms = []
        for position, child in enumerate(node.children):
            if not self._derivatives[child.node]:
                continue
            for partial in rules.partials(node, position):
                tangent = self._with_helpers(child.node) if partial.bound else self._derivatives[child.node]
                terms += [push_forward(term, partial) for term in tangent]
        return terms

"""The chain rule: carry a seed through the graph, backwards or forwards, with one signal for each node."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from ..algebra import build, graph
from ..algebra.conditions import compare, in_range
from ..algebra.indices import Index, Sub, combine, indices_in, rename
from ..algebra.nodes import Expr, Named, Node, Product, State, Tensor
from ..algebra.powers import Powers
from . import rules, signals
from .rules import Partial


def pull(signal: Expr, partial: Partial, axes: Sequence[Index] = (), time: Index | None = None) -> Expr:
    """What a signal over `axes` adds to the signal of the partial's child.

    Within a recurrence, the child's `time` axis is matched first, so that the result still steps along it.
    """
    child, conds = partial.child, list(partial.conds)
    factors = [(signal, 1), *partial.weights]
    summed = [*axes, *partial.bound]
    subs = child.subs
    if time is not None and not isinstance(subs[time.key], Index):
        [step], now = indices_in([subs[time.key]]), Index(time.dim)
        earlier = {step: combine([(now, 1), (step, 1), (subs[time.key], -1)])}
        conds = [cond.renamed(earlier) for cond in conds] + in_range(earlier[step], step.dim)
        factors = [(build.substitute(base, earlier), exponent) for base, exponent in factors]
        subs = tuple(rename(sub, earlier) for sub in subs)
        summed[summed.index(step)] = now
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


def push(signal: Expr, partial: Partial) -> Expr:
    """What the signal of the partial's child adds to its parent's."""
    change = graph.replaced(partial.child, {partial.child.node: signal})
    if not (partial.weights or partial.conds or partial.bound):
        return change
    return build.product([(change, 1), *partial.weights], partial.conds, partial.bound)


class Layout(NamedTuple):
    """How a recurrence's signal depends on the open indices: `ties` equal an axis; `rest` need their own."""

    ties: dict[Index, Index]
    rest: tuple[Index, ...]


class Sweep(ABC):
    """Signals are worked out when first asked for, and kept, so that all variables share them."""

    reverses: bool

    def __init__(self, start: Node, seed: Sequence[Expr], hints: dict[Node, str]) -> None:
        self.start, self.seed, self.hints = start, seed, hints
        self.signals: dict[Node, list[Expr]] = {}
        self.sealed: dict[Node, list[Expr]] = {}

    @abstractmethod
    def sources(self, node: Node) -> list[Node]:
        """The nodes whose signals reach this one."""

    @abstractmethod
    def arrivals(self, node: Node) -> list[Expr]:
        """The terms that they bring."""

    def signal(self, node: Node) -> list[Expr]:
        for component in graph.components([node], self.sources, self.signals):
            states = [member for member in component if isinstance(member, State)]
            if states and len(component) > 1:
                self._loop(states, component[len(states) :])
            else:
                self._settle(component[0])
        return self.signals[node]

    def _terms(self, node: Node) -> list[Expr]:
        terms = [*(self.seed if node is self.start else ()), *self.arrivals(node)]
        return [term for term in terms if term.coef]

    def _settle(self, node: Node) -> None:
        contracts = isinstance(node, Product) and bool(node.bound)
        terms = signals.collect(self._terms(node), apart=self.reverses and not contracts)
        self.signals[node] = terms
        self.sealed.pop(node, None)
        if (isinstance(node, Named) and terms) or any(map(signals.is_long, terms)):
            self.signals[node] = self._sealed(node)
            if isinstance(node, Tensor) and node.name:
                for term in self.signals[node]:
                    for factor in term.node.children if isinstance(term.node, Product) else [term]:
                        if isinstance(factor.node, Named) and not factor.node.name:
                            self.hints.setdefault(factor.node, node.name)

    def _sealed(self, node: Node) -> list[Expr]:
        """The node's signal as it must be before a sum over indices, which would take its products apart."""
        if node not in self.sealed:
            self.sealed[node] = [signals.shared(term) for term in self.signals[node]]
        return self.sealed[node]

    def _loop(self, states: list[State], others: list[Node]) -> None:
        """The signal of a recurrence is a recurrence. Find the most deltas that survive a step, then tie it."""
        layouts: dict[State, Layout] = {}
        while True:
            knots = {state: self._knot(state, layout) for state, layout in layouts.items()}
            for state in states:
                self.signals[state] = [knots[state][1]] if state in knots else []
                self.sealed.pop(state, None)
            for node in others:
                self._settle(node)
            equations = {state: terms for state in states if (terms := self._terms(state))}
            found = layouts | {s: _layout(s, terms, layouts.get(s)) for s, terms in equations.items()}
            if found == layouts:
                break
            layouts = found
        for state, (knot, _) in knots.items():
            ties, rest = layouts[state]
            renaming = ties | dict(zip(rest, knot.axes[len(state.axes) :]))
            terms = signals.collect(equations.get(state, []), apart=False)
            knot.set_body(build.add(*[build.substitute(term, renaming) for term in terms]))
            self.hints[knot] = state.name or self.hints.get(state, "")

    def _knot(self, state: State, layout: Layout) -> tuple[State, Expr]:
        dims = (*state.dims, *(index.dim for index in layout.rest))
        salt = hash((state.key, self.start.key, *(term.order for term in self.seed)))
        knot = State("", dims, state.time, state.forward != self.reverses, salt)
        deltas = [compare(index, "==", axis) for index, axis in layout.ties.items()]
        return knot, build.where(deltas, build.read(knot, (*state.axes, *layout.rest)))


def _layout(state: State, terms: list[Expr], before: Layout | None) -> Layout:
    """The layout that holds these terms, and all that the earlier layout did."""
    ties = None if before is None else before.ties
    used = set() if before is None else {*before.ties, *before.rest}
    for term in terms:
        pairs = [pair for cond in build.factors_of(term).conds if (pair := cond.pair)]
        own = {j: i for i, j in pairs if signals.is_open(j) and i in state.axes and i is not state.axes[state.time]}
        ties = own if ties is None else {index: axis for index, axis in ties.items() if own.get(index) is axis}
        used.update(filter(signals.is_open, term.indices))
    return Layout(ties or {}, tuple(sorted(used.difference(ties or ()), key=lambda index: index.key)))


class Reverse(Sweep):
    """From a result towards what it is made of: each signal is the result's derivative by that node."""

    reverses = True

    def __init__(self, start: Node, seed: Sequence[Expr], hints: dict[Node, str]) -> None:
        super().__init__(start, seed, hints)
        self.uses: dict[Node, list[tuple[Node, int]]] = {}
        self.times: dict[Node, dict[Node, Index]] = {}
        for component in reversed(list(graph.components([start]))):
            if len(component) > 1:
                self.times.update(dict.fromkeys(component, graph.time_axes(component)))
            for parent in reversed(component):
                for position, child in enumerate(parent.children):
                    self.uses.setdefault(child.node, []).append((parent, position))

    def sources(self, node: Node) -> list[Node]:
        return [parent for parent, _ in self.uses.get(node, ())]

    def arrivals(self, node: Node) -> list[Expr]:
        terms = []
        for parent, position in self.uses.get(node, ()):
            for partial in rules.partials(parent, position) if self.signals[parent] else ():
                kept = partial.child.indices
                sums = partial.bound or any(axis not in kept for axis in parent.axes)
                signal = self._sealed(parent) if sums else self.signals[parent]
                if not sums and any(
                    base == partial.child.unit and p < 0 for base, p in Powers(partial.weights).factors
                ):
                    # The slope has a pole, which must go under the conditions that exclude it.
                    slope, partial = partial.weights, partial._replace(weights=())
                    signal = [piece for term in signal for piece in signals.times_within(term, slope)]
                terms += [pull(term, partial, parent.axes, self.times.get(parent, {}).get(node)) for term in signal]
        return terms


class Forward(Sweep):
    """From a variable towards what is made of it: each signal is that node's change along the seed."""

    reverses = False

    def sources(self, node: Node) -> list[Node]:
        return graph.below(node)

    def arrivals(self, node: Node) -> list[Expr]:
        terms = []
        for position, child in enumerate(node.children):
            for partial in rules.partials(node, position) if self.signals[child.node] else ():
                signal = self._sealed(child.node) if partial.bound else self.signals[child.node]
                terms += [push(term, partial) for term in signal]
        return terms

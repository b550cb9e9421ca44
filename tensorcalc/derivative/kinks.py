"""Kinks that cancel. `relu(x) - relu(-x)` is x, though the slopes that relu and abs are given at 0 add up to 0.

A derivative shows its kinks as factors such as step(u) and sign(u). If the function is continuous across u = 0, and its
derivative has the same limit from both sides, then that limit is the derivative at u = 0. Those factors are then given
other values at 0, which make it so. At a true kink they keep the values that they have by convention.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import ops
from ..algebra import build, graph
from ..algebra.nodes import ONE, Apply, Expr, Named, Node, Product, State
from ..ops.piecewise import relu
from . import records
from .model import LENGTH, ROUNDING, Model, TooManyIndices, is_elementwise, position
from .sweeps import Forward

Rewrite: TypeAlias = Callable[[list[Expr], graph.Rule, dict[Node, Expr]], list[Expr]]

OFFSETS = 2.0**-26 * np.arange(-2, 3)  # from a kink, which is in the middle
SECANT_STEPS = 12


class Mend(NamedTuple):
    """One of the two rules below, and the steps and signs to which it gives other values at 0."""

    rule: Callable[[dict[Node, int], Node, list[Expr]], Expr | None]
    sides: dict[Node, int]


class Kinks:
    """The kinks among the `nodes` of a `function`, in groups whose arguments are functions of one node."""

    def __init__(self, function: Node, nodes: Sequence[Node]) -> None:
        self.function, self._position = function, {node: k for k, node in enumerate(nodes)}
        groups: dict[Node, list[Apply]] = {}
        for node in filter(is_kink, nodes):
            assert isinstance(node, Apply)
            groups.setdefault(source(records.kink(node)), []).append(node)
        self._groups = [group for group in groups.values() if _may_cancel(group)]
        self._mends: dict[tuple[Node, ...], Mend | None] = {}
        self._by_factor: dict[Node, Mend] = {}
        self._states: dict[Node, Expr] = {node: node.whole for node in nodes if isinstance(node, State)}
        self._values = dict(self._states)
        self._readers: dict[Node, list[Node]] = {}
        for node in nodes if self._groups else ():
            for child in node.children:
                self._readers.setdefault(child.node, []).append(node)

    def mended(self, terms: list[Expr], variable: Node, rewrite: Rewrite) -> list[Expr]:
        """The terms of the derivative by the variable, with its true value wherever kinks cancel."""
        varying, is_needed = set(graph.walk([variable], lambda node: self._readers.get(node, ()))), False
        for group in self._groups if terms else ():
            kink = next((node for node in group if records.kink(node).node in varying), None)
            if kink is None:
                continue
            chain = _chain(records.kink(kink), lambda node: node in varying and node is not variable, varying)
            key = (kink, *(link.node for link in chain))
            if key not in self._mends:
                function, derivative = self.function, build.add(*terms)
                if all(node in varying for node in group) and (activation := self._activation(group)):
                    sweep = Forward(key[-1], [build.tensor("·tangent", key[-1].dims).whole], {})
                    function, derivative = activation, build.add(*sweep.derivative(activation))
                    self._mends[key] = None
                with contextlib.suppress(TooManyIndices, OverflowError):
                    self._examine(key, kink, chain, function, derivative)
            if mend := self._mends.get(key):
                is_needed = True
                if any(node in self._values and node not in self._by_factor for node in mend.sides):
                    self._values = dict(self._states)
                self._by_factor |= dict.fromkeys(mend.sides, mend)
        return rewrite(terms, functools.partial(_rewritten, self._by_factor), self._values) if is_needed else terms

    def _activation(self, group: list[Apply]) -> Node | None:
        """The first elementwise node through which alone the function reads these kinks, if none of them jumps.

        They cancel there or nowhere, so the rest of a deep network need not be looked at.
        """
        if any(node.op.jumps for node in group):
            return None
        frontier: set[Node] = set(group)
        while len(frontier) > 1:
            node = min(frontier, key=self._position.__getitem__)
            readers = self._readers.get(node, ())
            if not all(is_elementwise(reader) and self._position[reader] > self._position[node] for reader in readers):
                return None
            frontier = frontier.difference([node]).union(readers)
        return frontier.pop()

    def _examine(self, key: tuple[Node, ...], kink: Apply, chain: list[Expr], of: Node, derivative: Expr) -> None:
        """Record how to mend the derivative at this kink, or None for a true one. Nothing, if it is right as it is."""
        starts, steps = range(LENGTH), (1, -1)  # entries at the ends too, and on both sides of a diagonal
        entries = {
            tuple((start + step * k) % LENGTH for k in range(len(kink.axes))) for start in starts for step in steps
        }
        wrong = []
        for model in filter(None, (_across(kink, chain, entry) for entry in sorted(entries))):
            function, slope = model(of.whole, of.axes), model(derivative, derivative.indices)
            if not (_is_continuous(function) and _has_limit(slope)):
                self._mends[key] = None
                return
            wrong += [] if _is_continuous(slope) else [model]
        sides = _sides(wrong[0], derivative) if wrong else {}
        for rule in (_halfway, _from_one_side) if sides else ():
            mend = Mend(rule, sides)
            trial = functools.partial(_rewritten, dict.fromkeys(sides, mend))
            [mended] = graph.rewrite([derivative], trial, dict(self._states))
            if all(_is_continuous(model(mended, derivative.indices)) for model in wrong):
                self._mends[key] = mend
                return


# Finding kinks


def is_kink(node: Node) -> bool:
    return isinstance(node, Apply) and node.op.kink is not None and node.op.reference is not None


def source(argument: Expr) -> Node:
    """The deepest node of which an argument is a function: x, for exp(x) - 1. Only kinks with one source can cancel."""
    return _chain(argument)[-1].node


def _chain(
    argument: Expr, may_open: Callable[[Node], bool] = lambda node: True, varying: set[Node] | None = None
) -> list[Expr]:
    """A kink's argument, what that is a function of, and so on: exp(x) - 1, exp(x) and x.

    It ends where it would fork, as at a - b. If the `varying` nodes are given, it then takes one more step, to a.
    """
    chain = [argument]
    while is_elementwise(node := chain[-1].node) and not is_kink(node) and may_open(node):
        parts = [child for child in build.opened(chain[-1]).children if child.node is not ONE.node]
        if len(parts) != 1:
            return chain + [part for part in parts if varying and part.node in varying][:1]
        chain += parts
    return chain


def _may_cancel(group: list[Apply]) -> bool:
    """Whether the conventions may be wrong for these kinks. This spares the activations of a network a closer look.

    Those of abs, maximum and minimum give the mean of the two sides, and those of relu(u) and step(u) give the left
    side. Either is right where the sides agree.
    """
    calls = [node for node in group if not node.op.jumps]
    is_mean = len(calls) == len(group) and all(node.op is not relu for node in group)
    is_left = all(node.op in (relu, ops.step) for node in group) and len({node.body for node in group}) == 1
    is_one_clamp = len(calls) == 1 and any(child.node is ONE.node for child in calls[0].children)
    return len(group) > 1 and not (is_mean or is_left or (is_one_clamp and len(group) == 2))


def _across(kink: Apply, chain: list[Expr], positions: tuple[int, ...]) -> Model | None:
    """A model that takes one entry of the kink's argument through 0, by moving the deepest link that can do so."""
    entry = dict(zip(kink.axes, positions))
    for link in reversed(chain):
        at = tuple(position(sub, entry) % LENGTH for sub in link.subs)
        points = [0.0, 0.5]
        for _ in range(SECANT_STEPS):
            table: Any = np.zeros((2,) + (LENGTH,) * len(entry)) + Model(link.node, at, points)(chain[0], kink.axes)
            latest, before = table[:, *positions].tolist()
            if latest == before or not np.isfinite([latest, before]).all():
                break
            if abs(latest) < ROUNDING / 100:
                return Model(link.node, at, points[0] + OFFSETS)
            points = [points[0] - latest * (points[0] - points[1]) / (latest - before), points[0]]
    return None


def _tolerance(values: Any) -> Any:
    """How much values on the two sides of a kink may differ through their slopes and through rounding."""
    return 16 * (abs(values[0] - values[1]) + abs(values[4] - values[3])) + ROUNDING * (1 + abs(values[1]))


def _has_limit(values: Any) -> bool:
    return len(values) == 1 or (_is_finite(values) and not (abs(values[3] - values[1]) > _tolerance(values)).any())


def _is_continuous(values: Any) -> bool:
    return len(values) == 1 or (_has_limit(values) and not (abs(values[2] - values[1]) > _tolerance(values)).any())


def _is_finite(values: Any) -> bool:
    return bool(np.isfinite(values).all())


def _sides(model: Model, derivative: Expr) -> dict[Node, int]:
    """The steps and signs that jump in the model, each with the sign of its argument on one and the same side.

    That is the side on which the first step is 0, as it is at the kink.
    """
    sides: dict[Node, int] = {}
    for node in graph.walk([derivative.node]):
        if is_kink(node) and node.op.jumps and len(argument := model(node.body, node.axes)) > 1:
            crosses = (abs(argument[2]) < ROUNDING) & (argument[1] * argument[3] < 0)
            if crosses.any():
                sides[node] = 1 if np.extract(crosses, argument[1])[0] > 0 else -1
    turn = next((-side for node, side in sides.items() if node.op is ops.step), 1)
    return {node: turn * side for node, side in sides.items()}


# Mending them. Each new value is a helper, so that it is exact before a small term is added to it.


def _rewritten(by_factor: dict[Node, Mend], node: Node, parts: list[Expr]) -> Expr | None:
    mend = next((by_factor[own] for own in (node, *graph.below(node)) if own in by_factor), None)
    return unnamed_if_changed(node, parts) or (mend and mend.rule(mend.sides, node, parts))


def unnamed_if_changed(node: Node, parts: list[Expr]) -> Expr | None:
    """A definition whose body is rewritten, as that of s = sign(x) may be, becomes a helper: it is no longer s."""
    return build.share(parts[0]) if isinstance(node, Named) and node.name and parts[0] != node.body else None


def _halfway(sides: dict[Node, int], node: Node, parts: list[Expr]) -> Expr | None:
    """The mean of the two sides, where that is simple: step(0) is 1/2, and sign(0)**2 is 1."""
    if node in sides and node.op is ops.step:
        return build.share(build.scale(build.add(ONE, build.apply(ops.sign, *parts)), Fraction(1, 2)))
    if not isinstance(node, Product):
        return None
    is_sign = [child.node in sides and child.node.op is not ops.step for child in node.children]
    if not any(is_sign):
        return None
    exponents = [p % 2 if sign and p > 0 else p for p, sign in zip(node.op, is_sign)]
    return build.product(zip(parts, exponents), node.conds, node.bound)


def _from_one_side(sides: dict[Node, int], node: Node, parts: list[Expr]) -> Expr | None:
    """Each step and sign has at 0 the value that it has on one side."""
    if node not in sides:
        return None
    side = sides[node]
    across = build.apply(ops.step, build.scale(parts[0], -side))  # 1 on the other side, and else 0
    if node.op is ops.step:
        return build.share(build.subtract(ONE, across)) if side > 0 else None
    if node.op is ops.sign:
        return build.share(build.scale(build.subtract(ONE, build.scale(across, 2)), side))
    sign = graph.rebuild(node, parts)  # of a difference that may be inf - inf
    return build.share(build.add(sign, build.scale(build.subtract(ONE, build.power(sign, 2)), side)))

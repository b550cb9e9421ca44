"""A graph in miniature, as numbers: enough to tell whether a derivative jumps at a kink.

Every axis has three entries, and subscripts wrap round. One entry of one node is moved through several values, which
lie along a first axis. Whatever does not decide the question has a stand-in: an input is a table of arbitrary positive
numbers, and a softmax or a function of a matrix is an arbitrary smooth function. Nothing here is ever a result.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..algebra import graph
from ..algebra.conditions import Cond
from ..algebra.indices import Dim, Index, Lookup, Sub, as_affine, fingerprint
from ..algebra.nodes import Apply, Expr, Named, Node, Product, Size, State, Sum

LENGTH = 3
MOST_INDICES = 10
ROUNDING = 1e-13  # an argument this near a kink is at it
_RELATIONS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}


class TooManyIndices(Exception):
    pass


def is_elementwise(node: Node) -> bool:
    return isinstance(node, Sum | Product | Apply | Named) and not node.bound


def position(sub: Sub, at: Mapping[Index, Any]) -> Any:
    """A subscript's value where the indices have these."""
    form = as_affine(sub)
    total = form.const
    for atom, coefficient in form.terms:
        if isinstance(atom, Lookup):
            value = (fingerprint(atom.name) + sum(position(inner, at) for inner in atom.subs)) % LENGTH
        else:
            value = LENGTH if isinstance(atom, Dim) else at[atom]
        total = total + coefficient * value
    return total


class Model:
    """The values of nodes while the entry `at` of the node `moved` takes each of the `values`."""

    def __init__(self, moved: Node, at: tuple[int, ...], values: Any) -> None:
        table: Any = np.repeat(_arbitrary(moved), len(values), axis=0)
        table[:, *at] = values
        self._tables: dict[Node, Any] = {moved: table}
        self._changes = {moved: True}

    def __call__(self, expr: Expr, indices: Sequence[Index]) -> Any:
        """The expression for each value of the moved entry, and then of each of the indices."""
        for group in graph.components([expr.node], done=self._changes):
            changes = any(self._changes.get(child.node) for node in group for child in node.children)
            self._changes |= dict.fromkeys(group, changes)
        with np.errstate(all="ignore"):
            for group in graph.components([expr.node], self._needs, self._tables):
                states = [node for node in group if isinstance(node, State)]
                self._tables |= {state: _arbitrary(state) for state in states}
                for node in [*group[len(states) :], *states] * (LENGTH + 1 if states else 1):
                    self._tables[node] = self._table(node)
            return self._read(expr, _grid(indices))

    def _needs(self, node: Node) -> list[Node]:
        return graph.below(node) if self._changes[node] or is_elementwise(node) else []

    def _read(self, expr: Expr, grid: Mapping[Index, Any]) -> Any:
        origin = np.zeros((1,) * len(grid), int)
        table, at = self._tables[expr.node], [origin + position(sub, grid) % LENGTH for sub in expr.subs]
        return float(expr.coef) * (table[:, *at] if at else table.reshape(-1, *origin.shape))

    def _table(self, node: Node) -> Any:
        if isinstance(node, Size):
            return np.full(1, float(LENGTH))
        if not (self._changes[node] or is_elementwise(node)):
            return _arbitrary(node)
        grid = _grid([*node.axes, *node.bound])
        args = [self._read(child, grid) for child in node.children]
        value = np.ones((1,) + (LENGTH,) * len(grid))
        if isinstance(node, Product):
            value = functools.reduce(operator.mul, (arg ** float(p) for arg, p in zip(args, node.op)), value)
        elif isinstance(node, Apply) and node.op.reference and not node.bound:
            if node.op.jumps:
                args[0] = np.where(abs(args[0]) < ROUNDING, 0, args[0])
            value = value * node.op.reference(*args * (1 + node.op.piecewise))
        else:
            value = value * sum(args)
            if not isinstance(node, Sum | Named | State):
                value = np.sin(value + node.key % 7) / 8 + 1 / 4
        for cond in node.conds:
            value = np.where(_holds(cond, grid), value, 0)
        return value.sum(tuple(range(1 + len(node.axes), value.ndim)))


def _holds(cond: Cond, grid: Mapping[Index, Any]) -> Any:
    """A mask, such as keep[n] == 1, leaves out nothing."""
    is_mask = not any(isinstance(atom, Index) for atom, _ in cond.form.terms)
    return is_mask or _RELATIONS[cond.op](position(cond.form, grid), 0)


def _shape(indices: Sequence[Index]) -> tuple[int, ...]:
    if len(indices) > MOST_INDICES:
        raise TooManyIndices
    return (LENGTH,) * len(indices)


def _grid(indices: Sequence[Index]) -> dict[Index, Any]:
    return dict(zip(indices, np.indices(_shape(indices), sparse=True)))


def _arbitrary(node: Node) -> Any:
    """Numbers between 1/4 and 3/4, which are the same in every process."""
    return np.random.default_rng(abs(node.key)).uniform(0.25, 0.75, (1, *_shape(node.axes)))

"""The starts of printed recurrences.

The adjoint of a recurrence reads itself at another step, as in `e[t] = g[t] + w * e[t+1]`. It is printed with zeros
just outside its range, `e[last+1] = 0`, or with its first element as a statement of its own.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from ...algebra import build
from ...algebra.conditions import Cond, compare, decide, implied
from ...algebra.indices import Affine, Dim, Index, Sub, as_affine, last, shifted
from ...algebra.nodes import ZERO, Expr, Node, Product, Sum, Tensor
from ...syntax import Program
from ..pieces import body_of, enclosed, is_bracket, is_helper, reads_in
from ..subscripts import shifted_index

Key = str | Node
"""A statement: the name of the user's tensor, or a helper."""


def key_of(node: Node) -> Key:
    return node.name if isinstance(node, Tensor) and not is_helper(node) else node


class FirstSteps(NamedTuple):
    """The first few positions along an axis, in the direction in which a recurrence runs."""

    axis: int
    forward: bool
    steps: int

    def position(self, dim: Dim, step: int) -> Sub:
        """Step 0 is the first element, and step -1 lies just outside."""
        return Affine(step) if self.forward else shifted(last(dim), -step)

    def beyond(self, time: Index) -> Cond:
        """The condition for a position to come after these steps."""
        return compare(time, ">=" if self.forward else "<=", self.position(time.dim, self.steps))


def time_shifts(read: Expr) -> list[tuple[int, int]]:
    """Each time axis along which a read is at another step, and by how many."""
    steps = [(axis, as_affine(sub).const) for axis, sub in enumerate(read.subs) if shifted_index(sub)]
    return [(axis, shift) for axis, shift in steps if shift and read.node.dims[axis].time]


def _needed_starts(cycle: Mapping[Key, Expr]) -> dict[Key, FirstSteps]:
    """For each member of a cycle that is read at another step, how far outside its range."""
    starts: dict[Key, FirstSteps] = {}
    for read in (read for body in cycle.values() for read in reads_in(body) if isinstance(read, Expr)):
        key = key_of(read.node)
        if key in cycle and len(steps := time_shifts(read)) == 1:
            [(axis, shift)] = steps
            if abs(shift) > (starts[key].steps if key in starts else 0):
                starts[key] = FirstSteps(axis, shift < 0, abs(shift))
    return starts


class DerivedStarts:
    """The starts, such as `e[last+1] = 0`, of the recurrences that the user did not write.

    `zeros` says for each tensor how many steps outside its range are 0. `single` has the tensors that are a cycle on
    their own. Such a one may be printed with a first element, `e[last] = g[last]`, in place of the zeros. That is
    decided when its statement is written, so its zeros are not relied on until it is in `begun`.
    """

    def __init__(self, program: Program, begun: Container[Key]) -> None:
        self._program, self._begun = program, begun
        self.zeros: dict[Key, FirstSteps] = {}
        self.single: set[Key] = set()

    def add_cycle(self, cycle: Mapping[Key, Expr]) -> None:
        for key, first in _needed_starts(cycle).items():
            if key not in self._program.starts and key not in self._program.recurrences:
                self.zeros[key] = first
                if len(cycle) == 1:
                    self.single.add(key)

    def _certain_zeros(self, read: Expr) -> FirstSteps | None:
        key = key_of(read.node)
        return None if key in self.single and key not in self._begun else self.zeros.get(key)

    def lagged_axis(self, read: Expr) -> int | None:
        """The axis along which a read is shifted towards a start of its tensor, the user's or a derived one."""
        node = read.node
        assert isinstance(node, Tensor)
        if not (start := self._certain_zeros(read) or self._program.starts.get(node.name)):
            return None
        sub = read.subs[start.axis]
        shift = node.op.shift or (as_affine(sub).const if shifted_index(sub) else 0)
        return start.axis if shift and (shift < 0) == start.forward else None

    def is_seen_by(self, read: Expr) -> bool:
        """Whether a shifted read, such as e[t+1], leaves its tensor's range only where a zero start covers it."""
        zeros = self._certain_zeros(read)
        if zeros is None or self.lagged_axis(read) is None:
            return False
        shift, [(index, _)] = as_affine(read.subs[zeros.axis])
        return abs(shift) <= zeros.steps and isinstance(index, Index) and index.dim is read.node.dims[zeros.axis]


def assuming(expr: Expr, given: Iterable[Cond]) -> Expr:
    """The expression without the conditions that follow from the given ones, and the terms that those rule out."""
    node, given = expr.node, list(given)
    if is_bracket(node):
        return enclosed(assuming(body_of(expr), given))
    if not isinstance(node, Sum | Product) or not (node.children or node.conds):
        return expr
    children, conds, bound, at = build.opened(expr)
    if any(decide(cond, other) is False for cond in conds for other in [None, *given]):
        return ZERO
    conds = [cond for cond in conds if not implied(cond, given)]
    return build.scale(
        build.assemble(node, [assuming(child, given) for child in children], conds, bound, at), expr.coef
    )

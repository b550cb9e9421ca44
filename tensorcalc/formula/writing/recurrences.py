"""Where the printed statements form a cycle, and what its statements are at and beyond the first step."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ...algebra import build
from ...algebra.conditions import Cond, compare, decide
from ...algebra.indices import Affine, Dim, Index, Sub, as_affine, last, shifted
from ...algebra.nodes import ZERO, Expr, Node, Product, Sum, Tensor
from ..pieces import body_of, enclosed, is_bracket, is_helper, reads_in
from ..subscripts import implied, shifted_index

Key = str | Node
"""A statement: the name of the user's tensor, or a helper."""


def key_of(node: Node) -> Key:
    return node.name if isinstance(node, Tensor) and not is_helper(node) else node


class Start(NamedTuple):
    """The first few positions along an axis, in the direction in which a recurrence runs."""

    axis: int
    forward: bool
    steps: int

    def position(self, dim: Dim, step: int) -> Sub:
        """Step 0 is the first element, and step -1 lies just outside."""
        return Affine(step) if self.forward else shifted(last(dim), -step)

    def beyond(self, time: Index) -> Cond:
        return compare(time, ">=" if self.forward else "<=", self.position(time.dim, self.steps))


def shifts(read: Expr) -> list[tuple[int, int]]:
    """Each time axis along which a read is at another step, and by how many."""
    steps = [(axis, as_affine(sub).const) for axis, sub in enumerate(read.subs) if shifted_index(sub)]
    return [(axis, shift) for axis, shift in steps if shift and read.node.dims[axis].time]


def needed_starts(cycle: Mapping[Key, Expr]) -> dict[Key, Start]:
    """For each member of a cycle that is read at another step, how far outside its range."""
    starts: dict[Key, Start] = {}
    for read in (read for body in cycle.values() for read in reads_in(body) if isinstance(read, Expr)):
        key = key_of(read.node)
        if key in cycle and len(steps := shifts(read)) == 1:
            [(axis, shift)] = steps
            if abs(shift) > (starts[key].steps if key in starts else 0):
                starts[key] = Start(axis, shift < 0, abs(shift))
    return starts


def assuming(expr: Expr, given: Iterable[Cond]) -> Expr:
    """A short form without the conditions, and the terms, that the given ones settle."""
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

"""What a formula is made of.

A helper is a definition or a recurrent state with no name of the user's; it gets a line and a name of its own.
A bracket is a definition that only keeps its body together as one factor; it is written out where it is read.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeGuard

from ..algebra import build, graph
from ..algebra.indices import Index, Lookup, atoms_in, rename
from ..algebra.nodes import ONE, Expr, Label, Named, Node, Size, State, Sum, Tensor

BRACKET = Label("()")


def is_helper(node: Node) -> TypeGuard[Tensor]:
    return isinstance(node, Named | State) and not node.name


def is_bracket(node: Node) -> bool:
    """Whether the node only wraps its body: a `bracket`, or the start of a recurrence, which has no name to read."""
    return isinstance(node, Named) and node.name.endswith((")", "]"))


def is_sum(node: Node) -> bool:
    """Whether the node is a sum of terms, bare or in a bracket."""
    return isinstance(node, Sum) or is_bracket(node)


def is_constant(node: Node) -> bool:
    return isinstance(node, Size) or node is ONE.node


def bracket(expr: Expr) -> Expr:
    """The same value as one factor, which products will not take apart."""
    return build.read(build.labelled(BRACKET, expr.node.axes, expr.node.whole), expr.subs, expr.coef)


def enclosed(expr: Expr) -> Expr:
    """The expression as a factor that stays whole. A product would open a bare sum such as A[i,j] + δ[i,j]."""
    has_conds = isinstance(expr.node, Sum) and any(term.node.conds for term in expr.node.children)
    return bracket(expr) if has_conds else expr


def body_of(expr: Expr) -> Expr:
    """What a read of a definition stands for."""
    return graph.replaced(expr, {expr.node: expr.node.body})


def unwrapped(base: Expr) -> Expr | None:
    """What is in a bracket; None for anything else."""
    return body_of(base) if is_bracket(base.node) else None


def parts_of(base: Expr) -> list[Expr]:
    """The terms of a sum, bare or in a bracket."""
    return build.summands(unwrapped(base) or base)


def printed_inside(node: Node) -> list[Node]:
    """The nodes that are written out where this one is."""
    return [] if isinstance(node, Tensor) and not is_bracket(node) else graph.below(node)


def reads_in(expr: Expr) -> Iterator[Expr | Lookup]:
    """Every read of a tensor that is written out with the expression, in the expression's own indices."""
    node = expr.node
    yield from (atom for atom in atoms_in(expr.subs) if isinstance(atom, Lookup))
    if isinstance(node, Tensor) and not is_bracket(node):
        yield expr
        return
    renaming = dict(zip(node.axes, expr.subs)) | {index: Index(index.dim) for index in node.bound}
    renaming |= zip(node.bound, expr.subs[len(expr.subs) - build.trailing(node) :])
    for cond in node.conds:
        yield from (atom for atom in atoms_in([rename(cond.form, renaming)]) if isinstance(atom, Lookup))
    for child in node.children:
        yield from reads_in(Expr(1, child.node, tuple([rename(sub, renaming) for sub in child.subs])))

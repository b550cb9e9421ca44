"""Constructors for tensors with a name and for the nonlinear kinds of node."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ..ops import Op
from . import reads
from .canonical import close, group, oriented, swap
from .conditions import Cond, conjunction
from .indices import Affine, Dim, Index, Sub
from .nodes import ZERO, Apply, Diff, Expr, Input, Label, LeviCivita, Named, Node, Reduce, Softmax, Symmetry

NEVER = Cond("==", Affine(1))


def tensor(name: str, dims: Sequence[Dim] = (), symmetric: bool = False) -> Input:
    """An input."""
    return Input.intern(Label(name, symmetric), tuple(dims), symmetries=_declared(len(dims), symmetric))


def named(name: str, indices: Sequence[Index], body: Expr, symmetric: bool = False, shift: int = 0) -> Named:
    """The definition `name[indices] = body`."""
    return labelled(Label(name, symmetric, shift, free=True), indices, body)


def labelled(label: Label, indices: Sequence[Index], body: Expr) -> Named:
    """A definition. It has the symmetries of its body unless its label is `free`."""
    dims = tuple([index.dim for index in indices])
    body = reads.relabelled(body, {index: index.dim.slot(p) for p, index in enumerate(indices)})
    symmetries = _declared(len(dims), label.symmetric)
    if body.node.symmetries and not label.free:
        symmetries = group([*symmetries, *_inherited(dims, body)])
    return Named.intern(label, dims, (body,), symmetries=symmetries)


def _inherited(dims: tuple[Dim, ...], body: Expr) -> list[Symmetry]:
    """The symmetries that a tensor has through its body, as S[i,j] = x[i] * x[j] has one."""
    if not reads.is_plain(body.node, body.subs):
        return []
    axes = [dim.slot(p) for p, dim in enumerate(dims)]
    found = []
    for permutation, sign in body.node.symmetries:
        image = {sub: body.subs[p] for sub, p in zip(body.subs, permutation)}
        found.append((tuple(axes.index(image.get(axis, axis)) for axis in axes), sign))  # type: ignore[arg-type]
    return found


def share(expr: Expr) -> Expr:
    """The same value as a helper: a definition with no name. It is computed once, and no product takes it apart."""
    if isinstance(expr.node, Input | Named) or not expr.node.children:
        return expr
    return oriented(expr.coef, labelled(Label(""), expr.node.axes, expr.node.whole), expr.subs)


def _declared(rank: int, symmetric: bool) -> tuple[Symmetry, ...]:
    """The symmetry that the declaration `symmetric` gives: of the last two axes."""
    return (swap(rank, rank - 2, rank - 1),) if symmetric else ()


def levi_civita(dims: Sequence[Dim], subs: Sequence[Sub]) -> Expr:
    exchanges = [swap(len(dims), p, p + 1, -1) for p in range(len(dims) - 1) if dims[p] is dims[p + 1]]
    if len(set(subs)) < len(subs):
        return ZERO
    return oriented(1, LeviCivita.intern(None, tuple(dims), symmetries=group(exchanges)), tuple(subs))


def _in_order(kind: type[Node], op: Any, children: Sequence[Expr], **options: Any) -> Expr:
    """A node whose children keep their places."""
    tags = [hash((position, abs(child.coef))) for position, child in enumerate(children)]
    return close(kind, lambda renamed: (1, op, tuple(renamed)), children, tags, **options)


def call_node(op: Op, args: Sequence[Expr]) -> Expr:
    """The node for an elementwise call as it stands. `build.apply` tries the identities first."""
    return _in_order(Apply, op, args)


def apply_to_array(op: Op, body: Expr, bound: Sequence[Index], at: Sequence[Sub] = ()) -> Expr:
    """The entry `at` of an operation on the array whose axes are `bound`: inv(A)[i,j] has A[p,q], (p, q) and (i, j)."""
    along = [bound[axis] for axis in op.result_from]
    assert len(bound) == len(op.argument_axes[0]) and len(at) == len(along), f"{op} is {op.signature}"
    is_symmetric = op.commutes_with_transpose and len(at) == 2 and reads.is_symmetric(body, bound)
    swaps = [(bound[0], bound[1])] if is_symmetric else []
    return _in_order(Apply, op, [body], bound=bound, at=at, along=along, swaps=swaps, ordered=True)


def _tidy(conds: Iterable[Cond]) -> list[Cond]:
    """The conditions without the needless ones, or `NEVER` if they contradict each other."""
    kept = conjunction(conds)
    return [NEVER] if kept is None else kept


def reduce(kind: str, body: Expr, bound: Sequence[Index], conds: Iterable[Cond] = ()) -> Expr:
    """prod, max, min or logsumexp over `bound`. Products are nested, so that each runs over one index."""
    conds = _tidy(conds)
    if kind == "prod" and len(bound) > 1:
        inner = [cond for cond in conds if bound[-1] in cond.indices]
        body = reduce(kind, body, bound[-1:], inner)
        return reduce(kind, body, bound[:-1], [cond for cond in conds if cond not in inner])
    return _in_order(Reduce, kind, [body], conds=conds, bound=bound)


def softmax(
    body: Expr, bound: Sequence[Index], at: Sequence[Sub], conds: Iterable[Cond] = (), kind: str = "softmax"
) -> Expr:
    """softmax or log_softmax of the body along `bound`, read `at` these positions."""
    return _in_order(Softmax, kind, [body], conds=_tidy(conds), bound=bound, at=at, along=bound, ordered=True)


def diff(of: Expr, *variables: Expr) -> Expr:
    """The derivative of `of`, not yet worked out, by reads of inputs or definitions."""
    return _in_order(Diff, None, [of, *variables])

"""How each kind of node changes with one of its children. Both directions of sweep use these rules."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from .. import ops
from ..algebra import build
from ..algebra.conditions import Cond, compare
from ..algebra.indices import Index
from ..algebra.nodes import ONE, Apply, Expr, Node, Product, Reduce, Softmax, Sum, Tensor
from ..algebra.powers import Factor
from ..ops.piecewise import only_nan
from . import records


class Partial(NamedTuple):
    """A part of the node's change: Σ over `bound`, where `conds` hold, of Π weights * (the change in `child`)."""

    child: Expr
    weights: Sequence[Factor] = ()
    conds: Sequence[Cond] = ()
    bound: Sequence[Index] = ()


def partials(node: Node, position: int) -> list[Partial]:
    """The node's change through its child at this position, in the node's own indices."""
    child = node.children[position]
    match node:
        case Tensor() if node.op.symmetric:
            return [Partial(half) for half in symmetrised(child, node.axes)]
        case Sum() | Tensor():
            return [Partial(child)]
        case Product():
            weights = node.factors
            exponent = node.op[position]
            weights[position] = (child, exponent - 1)
            return [Partial(build.scale(child, exponent), weights, node.conds, node.bound)]
        case Apply() if node.bound:
            return _of_array(node)
        case Apply():
            weight = records.partial(node, position)
            return [Partial(child, [(weight, 1)])] if weight.coef else []
        case Reduce():
            return [Partial(child, [(_reduction_weight(node), 1)], node.conds, node.bound)]
        case Softmax():
            return _softmax(node)
    raise TypeError(f"no rule differentiates {node}")


def symmetrised(expr: Expr, axes: Sequence[Index]) -> list[Expr]:
    """Half of the expression and half of its transpose in the last two axes."""
    half = build.scale(expr, Fraction(1, 2))
    return [half, build.substitute(half, {axes[-2]: axes[-1], axes[-1]: axes[-2]})]


def _reduction_weight(node: Reduce) -> Expr:
    """The derivative of a reduction by the entry at `node.bound`. Entries that tie for a max or a min share it."""
    [body], conds, bound, _ = build.opened(node.whole)
    if node.op == "logsumexp":
        return build.softmax(body, bound, node.bound, conds)
    if node.op == "prod":  # the product of the others, never a quotient: an entry may be 0
        return build.reduce("prod", body, bound, [*conds, compare(bound[0], "!=", node.bound[0])])

    def attains(entry: Expr) -> Expr:
        """1 where the entry equals the extreme, and else 0."""
        gap = build.subtract(node.whole, build.share(entry))
        return build.subtract(ONE, build.apply(ops.exceeds, gap if node.op == "max" else build.scale(gap, -1)))

    ties = build.contract([attains(body)], bound, conds)
    return build.divide(attains(node.body), build.add(ties, build.apply(only_nan, node.whole)))


def _softmax(node: Softmax) -> list[Partial]:
    """dy[k] = y[k] * (dz[k] - Σ y[j] * dz[j]); the logarithm's change lacks the first factor."""
    at = node.axes[-len(node.bound) :]
    here = dict(zip(node.bound, at))
    conds_here = [cond.renamed(here) for cond in node.conds]
    [body], conds, bound, _ = build.opened(node.whole)
    own: list[Factor] = [(node.whole, 1)] if node.op == "softmax" else []
    others = build.softmax(body, bound, node.bound, conds)
    return [
        Partial(build.substitute(node.body, here), own, conds_here),
        Partial(build.scale(node.body, -1), [*own, (others, 1)], [*conds_here, *node.conds], node.bound),
    ]


def _of_array(node: Apply) -> list[Partial]:
    """A function of symmetric matrices changes with the symmetric part of its argument.

    That matters only for diff(chol(C), C) where C is defined as FᵀF, since C is then perturbed entry by entry.
    """
    changes = [node.body]
    if node.op.requires_symmetric and not build.is_symmetric(node.body, node.bound):
        changes = symmetrised(node.body, node.bound)
    return [
        Partial(build.scale(change, term.coef), list(term.factors.items()), term.conds, [*node.bound, *term.bound])
        for term in records.array_partials(node)
        for change in changes
    ]

"""Which conditions of a product go without saying, because a factor is zero wherever they fail."""

from __future__ import annotations

from ...algebra import build
from ...algebra.conditions import Cond
from ...algebra.nodes import Apply, Expr, Named, Node, Product, Rational, Softmax, Tensor
from ..pieces import body_of, is_bracket, is_constant, is_sum, parts_of
from ..subscripts import implied
from ..terms import Term
from .scope import Given, Scope

FARTHEST = 4  # definitions within definitions that are searched for a condition


def needed(scope: Scope, term: Term, given: Given) -> list[Cond]:
    """The conditions that must be written."""
    conds = [cond for cond in term.conds if not scope.holds(cond, given)]
    return [cond for cond in conds if cond.op == "==" or not _is_silent(scope, term, cond)]


def _is_silent(scope: Scope, term: Term, cond: Cond) -> bool:
    """A pad excludes entries exactly, as a condition does. Any other zero must not meet an infinity."""
    above = [base for base, exponent in term.factors.items() if exponent > 0 and exponent.denominator == 1]
    zeros = [base for base in above if _vanishes(scope, base, cond, FARTHEST)]
    padded = [base for base in zeros if _is_read(base.node) and _is_outside(scope, base, cond)]
    if any(not scope.sheet.sees_start(base) for base in padded):
        sole = len(cond.indices) == 1 and cond.indices[0] in term.bound
        return not (sole and any(cond.indices[0] in base.subs for base in term.factors))  # sum[t: t>0] is plainer
    others = [(base, exponent) for base, exponent in term.factors.items() if base not in zeros]
    return bool(zeros) and all(_is_finite(scope, base, cond, exponent) for base, exponent in others)


def _is_read(node: Node) -> bool:
    return isinstance(node, Tensor) and not is_bracket(node) and not node.op.shift


def _is_outside(scope: Scope, read: Expr, cond: Cond) -> bool:
    """Whether the read is out of range wherever the condition fails."""
    return implied(cond, scope.ranges(scope.axes(read)))


def _vanishes(scope: Scope, base: Expr, cond: Cond, reach: int) -> bool:
    node = base.node
    if _is_read(node) and reach == FARTHEST and _is_outside(scope, base, cond):
        return True
    if isinstance(node, Apply):
        return node.op.at_zero == 0 and _vanishes(scope, build.opened(base).children[0], cond, reach)
    if is_sum(node) and reach == FARTHEST:
        return all(_starts_at_zero(scope, Term.of(part), cond) for part in parts_of(base))
    if isinstance(node, Softmax):
        _, conds, bound, at = build.opened(base)
        return implied(cond, [own.renamed(dict(zip(bound, at))) for own in conds])
    if isinstance(node, Named) and reach and cond.indices and build.is_plain(node, base.subs):
        term = Term.of(body_of(base))
        return implied(cond, term.conds) or (
            list(term.factors.values()) == [1] and _vanishes(scope, next(iter(term.factors)), cond, reach - 1)
        )
    return False


def _starts_at_zero(scope: Scope, term: Term, cond: Cond) -> bool:
    """Whether a term in a bracket vanishes through the zeros that start a recurrence, with no pad to be written."""
    zeros = [b for b, p in term.factors.items() if p == 1 and scope.sheet.sees_start(b) and _is_outside(scope, b, cond)]
    others = [base for base in term.factors if base not in zeros]
    return bool(zeros) and not any(build.touches(base, cond.indices) for base in others)


def _is_finite(scope: Scope, base: Expr, cond: Cond, exponent: Rational = 1) -> bool:
    """Whether a factor is as finite where the condition fails as elsewhere."""
    node = base.node
    if is_constant(node) or (not set(base.indices).issuperset(cond.indices) and not _is_cut(scope, base, cond)):
        return True
    if exponent.denominator > 1 or exponent < 0:
        return False
    if _is_read(node):
        return _vanishes(scope, base, cond, FARTHEST)
    if isinstance(node, Product):
        return all(_is_finite(scope, inner, cond, p) for inner, p in zip(build.opened(base).children, node.op))
    if isinstance(node, Apply):
        is_total = node.op.is_total and node.op.is_elementwise
        return is_total and all(_is_finite(scope, arg, cond) for arg in build.opened(base).children)
    return is_sum(node) and all(_is_finite(scope, part, cond) for part in parts_of(base))


def _is_cut(scope: Scope, base: Expr, cond: Cond) -> bool:
    """Whether a factor that shares an index with the condition may read out of range without it."""
    return build.touches(base, cond.indices) and bool(scope.missing(scope.axes(base), ()))

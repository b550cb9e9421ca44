"""Plans sums. Terms are added from left to right, and one that fills only part of the sum is written into it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from .. import ops
from ..algebra.conditions import Cond, compare
from ..algebra.indices import Affine, Index, Sub, affine_sum
from . import plan
from .builder import PlanBuilder, Scaled, is_exact, magnitude
from .cost import MULTIPLY_ADDS_PER_ENTRY
from .extents import ZERO
from .loops import ScanBuilder
from .plan import Operand
from .products import PlannedTerm
from .subscripts import place


def added(
    builder: PlanBuilder,
    scan: ScanBuilder | None,
    terms: Iterable[PlannedTerm],
    axes: Sequence[Index],
    preferred: Sequence[Index],
) -> Scaled:
    """The sum of the terms over `axes`, laid out in the `preferred` order if it needs an array of its own.

    In a loop, a term that holds in other passes than all before it replaces them, as a recurrence does its start.
    """
    layout = [axis for axis in preferred if axis in axes] if set(axes) <= set(preferred) else axes
    total = zero = Scaled(1, builder.number(0))
    terms = [term for term in terms if term.scaled.scale and term.scaled.operand != zero.operand]
    if terms[1:] and terms[1].subs is None and terms[0].subs is not None:
        terms[:2] = terms[1::-1]  # a + b is exactly b + a, and now no zeros are needed
    so_far: list[Sequence[Cond]] = []
    private = True
    for scaled, subs, pass_conds, own in terms:
        before = zero if all(_never_together(builder, pass_conds, others) for others in so_far) else total
        if subs is not None:
            after = _placed(builder, before, scaled, dict(zip(axes, subs)), layout)
        else:
            after = scaled if before is zero else _plus(builder, before, scaled, private and own)
        private = own or before is not zero
        if scan and pass_conds:
            after = Scaled(1, scan.either(pass_conds, builder.times(*after), builder.times(*total)))
        total = after
        so_far = [*so_far, pass_conds] if all(so_far) else so_far
    if is_exact(total.scale) and total.operand.value.kind != "number":
        return total
    return Scaled(1, builder.times(*total))


def _plus(builder: PlanBuilder, a: Scaled, b: Scaled, private: bool = False) -> Scaled:
    if private and (merged := _one_contraction(builder, a, b)):
        return merged
    # A common scale below 1 stays in the terms: a + b may overflow where 0.5 * a + 0.5 * b does not.
    common = magnitude(a.scale) if magnitude(a.scale) == magnitude(b.scale) >= 1 and is_exact(a.scale) else 1
    x, y = (builder.times(magnitude(Fraction(scale, common)), operand) for scale, operand in (a, b))
    if a.scale * b.scale > 0:
        return Scaled(common if a.scale > 0 else -common, builder.map(ops.add, x, y))
    return Scaled(common, builder.map(ops.subtract, *((x, y) if a.scale > 0 else (y, x))))


def _one_contraction(builder: PlanBuilder, a: Scaled, b: Scaled) -> Scaled | None:
    """A @ X + B @ X as (A + B) @ X, if adding is cheaper than the product that it saves."""
    volume = builder.extents.volume
    first, second = (builder.arguments(term.operand, plan.Contract) for term in (a, b))
    if set(a.operand.labels) != set(b.operand.labels):
        return None
    for (x, p), (y, q) in itertools.product(itertools.permutations(first, 2), itertools.permutations(second, 2)):
        same = dict(zip(y.labels, x.labels))
        if x.value is not y.value or any(i is not j for i, j in same.items() if {i, j} & set(a.operand.labels)):
            continue
        q = Operand(q.value, tuple(same.get(label, label) for label in q.labels))
        saved_per_entry = volume(label for label in x.labels if label not in p.labels)
        if set(p.labels) == set(q.labels) and saved_per_entry >= MULTIPLY_ADDS_PER_ENTRY:
            scale, total = _plus(builder, Scaled(a.scale, p), Scaled(b.scale, q))
            return Scaled(scale, builder.emit(plan.Contract, a.operand.labels, (total, x)))
    return None


def _placed(
    builder: PlanBuilder, total: Scaled, term: Scaled, subs: Mapping[Index, Sub], layout: Sequence[Index]
) -> Scaled:
    """The total with a term added at some subscripts, which are given for each of its axes."""
    scale, base = total if is_exact(total.scale) else Scaled(1, builder.times(*total))
    base, ratio = builder.spread(base, layout), Fraction(term.scale, scale)
    if builder.time in base.labels:
        base = builder.filled(base, [label for label in base.labels if label is not builder.time])
    operand = builder.times(magnitude(ratio), term.operand)
    return Scaled(scale, place(builder, base, 1 if ratio > 0 else -1, operand, [subs[i] for i in base.labels]))


def _never_together(builder: PlanBuilder, first: Sequence[Cond], second: Sequence[Cond]) -> bool:
    """Whether two sets of conditions are known to exclude each other."""

    def inequalities(conds: Sequence[Cond]) -> list[Affine]:
        """Forms that are at least 0 wherever the conditions hold."""
        forms = [form for op, form in conds if op != "!="]
        return forms + [affine_sum((form, -1)) for op, form in conds if op == "=="]

    both = [*first, *second]
    return any(op == "==" and compare(form, "!=", ZERO) in both for op, form in both) or any(
        builder.extents.nonnegative(affine_sum((a, -1), (b, -1), const=-1))
        for a in inequalities(first)
        for b in inequalities(second)
    )

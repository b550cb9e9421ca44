"""Reductions over j <= i, j >= i or j != i, in time linear in their length."""

from __future__ import annotations

import math
from collections.abc import Collection

from .. import ops
from ..algebra.conditions import Cond
from ..algebra.indices import Index, Sub, affine_sum, combine, indices_in
from . import plan
from .builder import PlanBuilder
from .plan import Operand
from .subscripts import clip, has_lookup, positions, read

_LEAST_TOTAL = 1e-12  # of exponentials, the largest of all being 1; its square is well within float32


def is_running_cond(cond: Cond, j: Index, labels: Collection[Index]) -> bool:
    """Whether a reduction over j under this condition can be a running one, as under j <= i or j != i.

    The condition must be ±j + rest >= 0 or != 0, where the rest has none of the `labels` of what is reduced.
    """
    uses = indices_in([cond.form])
    alone = uses.count(j) == 1 and abs(dict(cond.form.terms).get(j, 0)) == 1
    return cond.op != "==" and alone and not any(index in labels for index in uses if index is not j)


def running(builder: PlanBuilder, op: str, operand: Operand, j: Index, cond: Cond) -> Operand:
    """The sum or product over the j that meet a condition, in time linear in its length."""
    extents = builder.extents
    operand = builder.spread(operand, [j])
    a = dict(cond.form.terms)[j]
    edge = combine([(cond.form, -a), (j, 1)])  # what j is compared with
    size = extents.size(j.dim)

    def first(count: Sub, backwards: bool) -> Operand:
        """The reduction of that many entries, from the start or from the end."""
        flipped = combine([(size, 1), (j, -1)], -1)
        source = read(builder, operand.value, [flipped if i is j and backwards else i for i in operand.labels])
        longer = Index(extents.dim(affine_sum((size, 1), const=1)))
        labels = [longer if label is j else label for label in source.labels]
        table = builder.emit(plan.Prefix, labels, (source,), op, source.labels.index(j))
        if not extents.in_range(count, longer.dim) and not has_lookup(count):
            return read(builder, table.value, [count if label is longer else label for label in table.labels])
        places = clip(builder, positions(builder, count), longer.dim)
        rest = [label for label in table.labels if label is not longer]
        return builder.emit(plan.Gather, [*places.labels, *rest], (table, places), (longer,))

    if cond.op == ">=":
        return first(combine([(edge, 1)], 1), False) if a < 0 else first(combine([(size, 1), (edge, -1)]), True)
    before, after = first(edge, False), first(combine([(size, 1), (edge, -1)], -1), True)
    return builder.map(ops.add if op == "sum" else ops.multiply, before, after)


def running_exponentials(
    builder: PlanBuilder, body: Operand, j: Index, cond: Cond, empty: int
) -> tuple[Operand, Operand, Operand]:
    """For a running softmax or logsumexp: a shift, exp(body - shift), and the running total of that.

    A total over no j is `empty`. All totals share one shift, so some may underflow. Those are made NaN, which sets
    off the fallback that shifts each on its own.
    """
    body = builder.spread(body, [j])
    shift = builder.map(ops.finite, builder.fold("max", body, [j]))
    weights = builder.map(ops.exp, builder.map(ops.subtract, body, shift))
    total, count = (running(builder, "sum", terms, j, cond) for terms in (weights, builder.number(1)))
    has_no_terms = builder.map(ops.equal, count, builder.number(0))
    otherwise = builder.map(ops.where, has_no_terms, builder.number(empty), builder.number(math.nan))
    is_accurate = builder.map(ops.at_least, total, builder.number(_LEAST_TOTAL))
    return shift, weights, builder.map(ops.where, is_accurate, total, otherwise)

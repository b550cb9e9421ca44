"""The values of reductions and matrix functions, which note the hazards that they meet."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from ...ops import Op
from .fields import Field, Label, apply, constant, fold
from .hazards import Hazards


def reduction(
    op: str, body: Field, held: Callable[[], Field], mask: Field, over: Mapping[Label, int], hazards: Hazards
) -> Field:
    """A reduction or softmax of the entries in the mask. `max` and `min` average those that win in the `held` body."""

    def masked(field: Field, otherwise: float) -> Field:
        return apply(np.where, mask, field, constant(otherwise))

    if op in ("sum", "mean"):
        total = fold(np.sum, masked(body, 0), over)
        return total if op == "sum" else apply(np.divide, total, fold(np.sum, mask, over))
    if op == "prod":
        return fold(np.prod, masked(body, 1), over)
    scores = masked(held() if op == "max" else apply(np.negative, held()) if op == "min" else body, -np.inf)
    top = fold(np.max, scores, over, initial=-np.inf)
    gap = masked(apply(np.subtract, scores, top), -np.inf)
    if op in ("max", "min"):
        hazards.of_kink(gap, expected=np.size(top.array))
        wins = apply(np.equal, gap, constant(0))
        return reduction("mean", body, held, wins, over, hazards)
    hazards.of_growth(masked(gap, 0))
    norm = apply(np.log, fold(np.sum, apply(np.exp, gap), over))
    if op == "logsumexp":
        return apply(np.add, top, norm)
    logs = apply(np.subtract, gap, norm)
    return masked(logs if op == "log_softmax" else apply(np.exp, logs), 0)


def matrix_function(op: Op, matrices: Field, hazards: Hazards | None) -> Field:
    """A function of the last two axes. Conditioning is measured only if there are `hazards` to note it in."""
    assert op.reference, f"{op} has no reference"
    array, labels = matrices
    labels = (*labels[:-2], *(labels[-2:][axis] for axis in op.result_from))
    bad = ~np.isfinite(array).all(axis=(-2, -1))
    array = np.where(bad[..., None, None], np.eye(*array.shape[-2:]), array)
    if op.requires_symmetric:
        array = (array + array.mT) / 2
    own_axes = tuple(range(-len(op.result_from), 0))
    result = np.where(np.expand_dims(bad, own_axes), np.nan, op.reference(array))
    if hazards and op.condition and array.size:
        hazards.of_condition(Field(np.where(np.isnan(result).any(own_axes), 1, op.condition(array))))
    return Field(result, labels)

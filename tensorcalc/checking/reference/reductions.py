"""The values of reductions and matrix functions, which note the hazards that they meet."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from .fields import Field, Label, apply, constant, fold
from .hazards import Hazards

_SINGULAR = 1e13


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


def matrix_function(op: str, matrices: Field, hazards: Hazards | None) -> Field:
    """det, logdet or inv in the last two axes. Conditioning is measured only if there are `hazards` to note it in."""
    array, labels = matrices
    identity = np.eye(array.shape[-1])
    bad = ~np.isfinite(array).all(axis=(-2, -1))
    array = np.where(bad[..., None, None], identity, array)
    sign, logs = np.linalg.slogdet(array)
    if op == "det":
        return Field(np.where(bad, np.nan, sign * np.exp(logs)), labels[:-2])
    bad |= sign == 0
    if hazards and array.size:
        condition = np.linalg.cond(array)
        bad |= condition > _SINGULAR
        hazards.of_condition(Field(np.where(bad, 1, condition)))
    if op == "logdet":
        return Field(np.where(bad, np.nan, logs), labels[:-2])
    bad = bad[..., None, None]
    return Field(np.where(bad, np.nan, np.linalg.inv(np.where(bad, identity, array))), labels)

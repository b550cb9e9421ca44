"""What `derivative/stability.py` puts in place of spellings that overflow, or that multiply 0 by an infinity.

These are only in graphs for computing, so no formula shows them.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

from .arithmetic import absorb
from .elementary import exp, expm1, log1p, logaddexp, sigmoid, tanh
from .piecewise import absolute, maximum, minimum
from .record import Arrays, Op

LEAST_WEIGHT = 1e-30  # a smaller one counts as this, so that float32 holds the exponential which makes up for it

# log|w|, by which a weight raises its term's exponent.
log_weight = Op(
    "log_weight",
    public=False,
    flat=True,
    arrays=Arrays(f"xp.where({{0}} == 0, -xp.inf, xp.log(xp.clip(xp.abs({{0}}), {LEAST_WEIGHT}, None)))"),
    kernel=f"select({{0}} == 0, -inf, log(maximum(abs({{0}}), real({LEAST_WEIGHT}))))",
    cost=6,
)

# What to subtract from exponents whose largest is x. If that is -inf, it is inf, which makes every term 0.
shift = Op(
    "shift",
    public=False,
    flat=True,
    noun="shift",
    arrays=Arrays("xp.where({0} == xp.inf, 0, xp.where({0} == -xp.inf, xp.inf, {0}))"),
    kernel="select({0} == inf, 0, select({0} == -inf, inf, {0}))",
    cost=4,
)

is_minus_infinity = Op(
    "is_minus_infinity",
    public=False,
    flat=True,
    arrays=Arrays("xp.isneginf({0}).astype(dtype)", torch="xp.isneginf({0}).to(dtype)"),
    kernel="select({0} == -inf, real(1), 0)",
)


@functools.cache
def weighted_exp(count: int) -> Op:
    """exp(u) times so many weights, but 0 wherever one of them is 0, as are its derivatives by the others."""
    if not count:
        return exp

    def partials(y: Any, u: Any, *weights: Any) -> tuple[Any, ...]:
        return y, *(weighted_exp(count - 1)(u, *weights[:k], *weights[k + 1 :]) for k in range(count))

    return Op(
        "weighted_exp",
        "()" + ",()" * count + "->()",
        public=False,
        orders=(count,),
        partials=partials,
        definition=lambda u, *weights: absorb(math.prod(weights), exp(u)),
    )


# w * x, but 0 wherever w is 0.
weighted = Op("weighted", "(),()->()", public=False, partials=lambda y, w, x: (x, w), definition=absorb)

# x, but 0 wherever p is 0. It stands beside a factor p whose derivatives are 0 there too, so its own do not count.
unless_zero = Op(
    "unless_zero",
    "(),()->()",
    public=False,
    noun="masked",
    partials=lambda y, p, x: (0, 1),
    arrays=Arrays("xp.where({0} != 0, {1}, 0)"),
    kernel="select({0} != 0, {1}, 0)",
    cost=3,
)

# a - b, but -inf wherever a is.
log_odds = Op(
    "log_odds",
    "(),()->()",
    public=False,
    partials=lambda y, a, b: (1, -1),
    arrays=Arrays("xp.where({0} == -xp.inf, {0}, {0} - {1})"),
    kernel="select({0} == -inf, {0}, {0} - {1})",
    cost=4,
)

# It passes on no derivative where both arguments are -inf.
masked_logaddexp = dataclasses.replace(
    logaddexp, orders=(0,), partials=lambda y, a, b: (sigmoid(log_odds(a, b)), sigmoid(log_odds(b, a)))
)


def _log_cosh(x: Any) -> Any:
    """By way of cosh(x) - 1, which keeps its digits near 0. Beyond ±20 it goes on as a straight line."""
    near = maximum(minimum(x, 20), -20)
    return log1p(-expm1(near) * expm1(-near) / 2) + absolute(x - near)


log_cosh = Op("log_cosh", public=False, partials=lambda y, x: tanh(x), definition=_log_cosh)

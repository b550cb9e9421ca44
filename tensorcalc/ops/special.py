"""The error function, the gamma function, and their relatives."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .arithmetic import pi
from .elementary import exp, sqrt
from .record import Arrays, Op, special


def _from_scipy(name: str) -> Callable[..., Any]:
    """A function of `scipy.special`, which is imported on first use."""

    def function(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return function


def _on_positives(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The gamma family has a pole at every other whole number, so it is checked to the right of them."""
    return lambda x: function(np.where(x > 0, x, np.nan))


erf = Op(
    "erf",
    partials=lambda y, x: 2 / sqrt(pi()) * exp(-(x**2)),
    at_zero=0,
    odd=True,
    reference=_from_scipy("erf"),
    hazard="saturates",
    sympy=lambda sp, x: sp.erf(x),
    arrays=special("erf", torch="xp.erf({0})"),
    kernel="erf({0})",
    cost=8,
)

lgamma = Op(
    "lgamma",
    aliases=("gammaln",),
    partials=lambda y, x: digamma(x),
    domain=(0, math.inf),
    reference=_on_positives(_from_scipy("gammaln")),
    sympy=lambda sp, x: sp.loggamma(x),
    arrays=special("gammaln", torch="xp.lgamma({0})"),
    cost=8,
)


@functools.cache
def _polygamma(order: int) -> Op:
    if not order:
        return digamma
    in_torch = "special.zeta(2, {0})" if order == 1 else f"xp.polygamma({order}, {{0}})"  # its trigamma has 9 digits
    return Op(
        "polygamma",
        family=_polygamma,
        orders=(order,),
        partials=lambda y, x: _polygamma(order + 1)(x),
        domain=(0, math.inf),
        reference=_on_positives(functools.partial(_from_scipy("polygamma"), order)),
        sympy=lambda sp, x: sp.polygamma(order, x),
        derivative_of=("lgamma", order + 1),
        arrays=Arrays(
            # At infinity, JAX and PyTorch give NaN for 0.
            f"xp.where({{0}} == xp.inf, 0, special.polygamma({order}, {{0}}))",
            numpy=f"special.polygamma({order}, {{0}}).astype(dtype)",
            torch=f"xp.where({{0}} == xp.inf, 0, {in_torch})",
            cupy=f"special.polygamma(xp.array({order}), {{0}}).astype(dtype)",
        ),
        cost=8,
    )


digamma: Op = Op(
    "digamma",
    partials=lambda y, x: _polygamma(1)(x),
    domain=(0, math.inf),
    reference=_on_positives(_from_scipy("digamma")),
    sympy=lambda sp, x: sp.digamma(x),
    derivative_of=("lgamma", 1),
    arrays=special("digamma", torch="xp.digamma({0})"),
    cost=8,
)

polygamma = _polygamma(1)

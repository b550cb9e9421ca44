"""The error function, the gamma function, and their relatives."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .arithmetic import absorb, pi
from .elementary import exp, sqrt
from .record import Arrays, Op, special


def _from_scipy(name: str) -> Callable[..., Any]:
    """A function of `scipy.special`, which is imported on first use."""

    def function(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return function


def _on_positives(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The gamma family has poles at 0, -1, -2, …, so it is checked only at positive arguments."""
    return lambda x: function(np.where(x > 0, x, np.nan))


erf = Op(
    "erf",
    partials=lambda y, x: 2 / sqrt(pi()) * exp(-(x**2)),
    at_zero=0,
    odd=True,
    reference=_from_scipy("erf"),
    at_large_arguments="saturates",
    sympy=lambda sp, x: sp.erf(x),
    arrays=special("erf", torch="xp.erf({0})"),
    kernel="erf({0})",
    cost=8,
)

erfc = Op(
    "erfc",
    partials=lambda y, x: -2 / sqrt(pi()) * exp(-(x**2)),
    at_zero=1,
    reference=_from_scipy("erfc"),
    at_large_arguments="saturates",
    sympy=lambda sp, x: sp.erfc(x),
    arrays=special("erfc", torch="xp.erfc({0})"),
    kernel='{0}.call("erfc")',
    vectorises=False,
    cost=8,
)


def _normal_density(x: Any) -> Any:
    return exp(-(x**2) / 2) / sqrt(2 * pi())


def _normal_in_sympy(sp: Any, x: Any) -> Any:
    return sp.erfc(-x / sp.sqrt(2)) / 2


# The standard normal distribution function. PyTorch's own is 1 + erf, which loses the lower tail.
ndtr = Op(
    "ndtr",
    partials=lambda y, x: _normal_density(x),
    definition=lambda x: erfc(-x / sqrt(2)) / 2,
    positive=True,
    reference=_from_scipy("ndtr"),
    at_large_arguments="saturates",
    sympy=_normal_in_sympy,
)


def scaled_erfc(xp: Any, special: Any, x: Any) -> Any:
    """exp(x²) erfc(x), which older JAX lacks. From 4 on, it is Laplace's continued fraction."""
    near, far = xp.minimum(x, 4), xp.maximum(x, 4)
    fraction = far
    for k in range(28, 0, -1):
        fraction = far + k / 2 / fraction
    return xp.where(x < 4, xp.exp(near**2) * special.erfc(near), 1 / (math.sqrt(math.pi) * fraction))


def log_normal_tail(xp: Any, special: Any, x: Any) -> Any:
    """log(ndtr(x)). JAX's own has only a few digits above 5, and a short series below -20."""
    above, below = xp.maximum(x, 0) / math.sqrt(2), -xp.minimum(x, 0) / math.sqrt(2)
    lower = xp.log(scaled_erfc(xp, special, below) / 2) - below**2
    return xp.where(x > 0, xp.log1p(-special.erfc(above) / 2), lower)


log_ndtr: Op = Op(
    "log_ndtr",
    partials=lambda y, x: inverse_mills_ratio(x),
    reference=_from_scipy("log_ndtr"),
    at_large_arguments="saturates",
    sympy=lambda sp, x: sp.log(_normal_in_sympy(sp, x)),
    arrays=special("log_ndtr", jax="log_normal_tail(xp, special, {0})")._replace(
        routines=(log_normal_tail, scaled_erfc)
    ),
    cost=12,
)

# The normal density over ndtr. In the lower tail both underflow, so it is computed with exp(-x²/2) cancelled.
inverse_mills_ratio: Op = Op(
    "inverse_mills_ratio",
    public=False,
    partials=lambda y, x: -y * (x + y),
    definition=lambda x: exp(-(x**2) / 2 - log_ndtr(x)) / sqrt(2 * pi()),
    sympy=lambda sp, x: sp.exp(-(x**2) / 2) / (sp.sqrt(2 * sp.pi) * _normal_in_sympy(sp, x)),
    overflows=True,
    arrays=Arrays(
        f"{math.sqrt(2 / math.pi)} / special.erfcx({{0}} * {-math.sqrt(0.5)})",
        jax=f"{math.sqrt(2 / math.pi)} / scaled_erfc(xp, special, {{0}} * {-math.sqrt(0.5)})",
        routines=(scaled_erfc,),
    ),
    cost=12,
)

gelu = Op(
    "gelu",
    aliases=("GELU",),
    partials=lambda y, x: ndtr(x) + x * _normal_density(x),
    definition=lambda x: absorb(ndtr(x), x),
    at_zero=0,
    reference=lambda x: np.where(x == -np.inf, 0, x * _from_scipy("ndtr")(x)),
    at_large_arguments="saturates",
    sympy=lambda sp, x: x * _normal_in_sympy(sp, x),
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


def reflected_polygamma(xp: Any, special: Any, order: int, x: Any) -> Any:
    """polygamma(order, x) from its values at positive arguments, since JAX's own is wrong at the others.

    It is a multiple of Σ (x + k) ** -(order + 1) over k >= 0, whose terms with x + k < 0 are summed apart.
    """
    below = xp.where(x < 0, x, -0.5)
    whole = xp.floor(below)
    negative_terms = special.polygamma(order, whole + 1 - below) - special.polygamma(order, 1 - below)
    other_terms = special.polygamma(order, xp.where(x < 0, below - whole, x))
    return other_terms + xp.where(x < 0, (-1) ** (order + 1) * negative_terms, 0)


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
            jax=f"xp.where({{0}} == xp.inf, 0, reflected_polygamma(xp, special, {order}, {{0}}))",
            cupy=f"special.polygamma(xp.array({order}), {{0}}).astype(dtype)",
            routines=(reflected_polygamma,),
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

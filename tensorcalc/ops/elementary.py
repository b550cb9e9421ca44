"""Exponentials, logarithms, powers, and the circular and hyperbolic functions."""

from __future__ import annotations

import functools
import itertools
import math
from fractions import Fraction
from typing import Any

import numpy as np

from .arithmetic import absorb
from .record import Arrays, Layout, Op, Typeset, special, ufunc

HALF = Fraction(1, 2)

exp: Op = Op(
    "exp",
    partials=lambda y, x: y,
    overflows=True,
    at_zero=1,
    positive=True,
    reference=np.exp,
    at_large_arguments="saturates",
    typeset=Typeset(r"\exp", also_of_matrices=True),
    sympy=lambda sp, x: sp.exp(x),
    derivative_of=("expm1", 1),
    arrays=ufunc("exp"),
    kernel="exp({0})",
    cost=2,
)

expm1 = Op(
    "expm1",
    partials=lambda y, x: exp(x),
    overflows=True,
    at_zero=0,
    reference=np.expm1,
    at_large_arguments="saturates",
    sympy=lambda sp, x: sp.exp(x) - 1,
    arrays=ufunc("expm1"),
    kernel="expm1({0})",
    cost=2,
)

log = Op(
    "log",
    aliases=("ln",),
    partials=lambda y, x: 1 / x,
    domain=(0, math.inf),
    reference=np.log,
    typeset=Typeset(r"\log", bare_argument=True, also_of_matrices=True),
    sympy=lambda sp, x: sp.log(x),
    arrays=ufunc("log"),
    kernel="log({0})",
    cost=2,
)

log1p = Op(
    "log1p",
    partials=lambda y, x: 1 / (1 + x),
    domain=(-1, math.inf),
    at_zero=0,
    reference=np.log1p,
    sympy=lambda sp, x: sp.log(1 + x),
    arrays=ufunc("log1p"),
    kernel="log1p({0})",
    cost=2,
)

# The algebra makes a power of it, so that roots cancel. The planner makes a root of that power again.
sqrt = Op(
    "sqrt",
    domain=(0, math.inf),
    reference=np.sqrt,
    typeset=Typeset(unicode=Layout("√$atom"), latex=Layout(r"\sqrt{$group}"), also_of_matrices=True),
    sympy=lambda sp, x: sp.sqrt(x),
    arrays=ufunc("sqrt"),
    kernel='{0}.call("llvm.sqrt")',
    cost=2,
)


@functools.cache
def _power_derivative(by_base: int, by_exponent: int) -> Op:
    """A derivative of x ** p. It stays one call while further ones are taken, so that each has its limit at x = 0."""

    def leibniz(x: Any, p: Any) -> Any:
        """Leibniz's rule on p (p - 1) … (p - m + 1) * x ** (p - m). A factor of 0 wins over an infinite one."""
        falling = [p - k for k in range(by_base)]
        terms = []
        for j in range(min(by_base, by_exponent) + 1):
            polynomial = sum(math.prod(kept) for kept in itertools.combinations(falling, by_base - j))
            logarithmic = absorb(power(x, p - by_base), log(x) ** (by_exponent - j))
            terms.append(math.perm(by_exponent, j) * absorb(polynomial, logarithmic))
        return sum(terms)

    return Op(
        "pow",
        "(),()->()",
        public=False,
        orders=(by_base, by_exponent),
        partials=lambda y, x, p: (
            _power_derivative(by_base + 1, by_exponent)(x, p),
            _power_derivative(by_base, by_exponent + 1)(x, p),
        ),
        definition=leibniz,
        has_poles=True,
    )


# x ** p, where p is no constant.
power: Op = Op(
    "pow",
    "(),()->()",
    public=False,
    partials=lambda y, x, p: (_power_derivative(1, 0)(x, p), _power_derivative(0, 1)(x, p)),
    has_poles=True,
    sympy=lambda sp, x, p: x**p,
    infix="**",
    arrays=Arrays(
        "{0} ** {1}", numpy="xp.power({0}, {1})", numpy_in_place="xp.power({0}, {1}, out={out})", exported="{0} ** {1}"
    ),
    kernel='{0}.call("pow", {1})',
    vectorises=False,
    cost=8,
)

sin: Op = Op(
    "sin",
    partials=lambda y, x: cos(x),
    at_zero=0,
    odd=True,
    reference=np.sin,
    at_large_arguments="oscillates",
    typeset=Typeset(r"\sin", power_on_name=True, also_of_matrices=True),
    sympy=lambda sp, x: sp.sin(x),
    derivative_of=("cos", 3),
    arrays=ufunc("sin"),
    kernel='{0}.call("sin")',
    vectorises=False,
    cost=8,
)

cos: Op = Op(
    "cos",
    partials=lambda y, x: -sin(x),
    at_zero=1,
    reference=np.cos,
    at_large_arguments="oscillates",
    typeset=Typeset(r"\cos", power_on_name=True, also_of_matrices=True),
    sympy=lambda sp, x: sp.cos(x),
    derivative_of=("sin", 1),
    arrays=ufunc("cos"),
    kernel='{0}.call("cos")',
    vectorises=False,
    cost=8,
)

tan = Op(
    "tan",
    partials=lambda y, x: 1 + y**2,
    at_zero=0,
    odd=True,
    reference=np.tan,
    at_large_arguments="oscillates",
    typeset=Typeset(r"\tan", power_on_name=True),
    sympy=lambda sp, x: sp.tan(x),
    arrays=ufunc("tan"),
    kernel='{0}.call("tan")',
    vectorises=False,
    cost=8,
)

sinh: Op = Op(
    "sinh",
    partials=lambda y, x: cosh(x),
    overflows=True,
    at_zero=0,
    odd=True,
    reference=np.sinh,
    at_large_arguments="saturates",
    typeset=Typeset(r"\sinh", power_on_name=True, also_of_matrices=True),
    sympy=lambda sp, x: sp.sinh(x),
    derivative_of=("cosh", 1),
    arrays=ufunc("sinh"),
    kernel='{0}.call("sinh")',
    vectorises=False,
    cost=8,
)

cosh: Op = Op(
    "cosh",
    partials=lambda y, x: sinh(x),
    overflows=True,
    at_zero=1,
    positive=True,
    reference=np.cosh,
    at_large_arguments="saturates",
    typeset=Typeset(r"\cosh", power_on_name=True, also_of_matrices=True),
    sympy=lambda sp, x: sp.cosh(x),
    derivative_of=("sinh", 1),
    arrays=ufunc("cosh"),
    kernel='{0}.call("cosh")',
    vectorises=False,
    cost=8,
)

tanh = Op(
    "tanh",
    partials=lambda y, x: 1 - y**2,
    at_zero=0,
    odd=True,
    reference=np.tanh,
    at_large_arguments="saturates",
    typeset=Typeset(r"\tanh", power_on_name=True),
    sympy=lambda sp, x: sp.tanh(x),
    arrays=ufunc("tanh"),
    kernel="tanh({0})",
    cost=2,
)

asin = Op(
    "asin",
    aliases=("arcsin",),
    partials=lambda y, x: 1 / sqrt(1 - x**2),
    domain=(-1, 1),
    at_zero=0,
    odd=True,
    reference=np.asin,
    typeset=Typeset(r"\arcsin"),
    sympy=lambda sp, x: sp.asin(x),
    arrays=ufunc("arcsin"),
    kernel='{0}.call("asin")',
    vectorises=False,
    cost=8,
)

acos = Op(
    "acos",
    aliases=("arccos",),
    partials=lambda y, x: -1 / sqrt(1 - x**2),
    domain=(-1, 1),
    reference=np.acos,
    typeset=Typeset(r"\arccos"),
    sympy=lambda sp, x: sp.acos(x),
    arrays=ufunc("arccos"),
    kernel='{0}.call("acos")',
    vectorises=False,
    cost=8,
)

atan = Op(
    "atan",
    aliases=("arctan",),
    partials=lambda y, x: 1 / (1 + x**2),
    at_zero=0,
    odd=True,
    reference=np.atan,
    typeset=Typeset(r"\arctan"),
    sympy=lambda sp, x: sp.atan(x),
    arrays=ufunc("arctan"),
    kernel='{0}.call("atan")',
    vectorises=False,
    cost=8,
)


def _nearest_angle(y: Any, x: Any, y0: Any, x0: Any) -> Any:
    """The angle of (x, y), continued from that of (x0, y0) across the negative x axis."""
    angle = np.atan2(y, x)
    return angle + 2 * np.pi * np.round((np.atan2(y0, x0) - angle) / (2 * np.pi))


atan2 = Op(
    "atan2",
    "(),()->()",
    aliases=("arctan2",),
    partials=lambda angle, y, x: (x / (x**2 + y**2), -y / (x**2 + y**2)),
    reference=_nearest_angle,
    piecewise=True,
    sympy=lambda sp, y, x: sp.atan2(y, x),
    arrays=Arrays("xp.arctan2({0}, {1})", numpy_in_place="xp.arctan2({0}, {1}, out={out})"),
    kernel='{0}.call("atan2", {1})',
    vectorises=False,
    cost=8,
)

asinh = Op(
    "asinh",
    aliases=("arcsinh",),
    partials=lambda y, x: 1 / sqrt(1 + x**2),
    at_zero=0,
    odd=True,
    reference=np.asinh,
    sympy=lambda sp, x: sp.asinh(x),
    arrays=ufunc("arcsinh"),
    kernel='{0}.call("asinh")',
    vectorises=False,
    cost=8,
)

acosh = Op(
    "acosh",
    aliases=("arccosh",),
    partials=lambda y, x: 1 / sqrt(x**2 - 1),
    domain=(1, math.inf),
    reference=np.acosh,
    sympy=lambda sp, x: sp.acosh(x),
    arrays=ufunc("arccosh"),
    kernel='{0}.call("acosh")',
    vectorises=False,
    cost=8,
)

atanh = Op(
    "atanh",
    aliases=("arctanh",),
    partials=lambda y, x: 1 / (1 - x**2),
    domain=(-1, 1),
    at_zero=0,
    odd=True,
    reference=np.atanh,
    sympy=lambda sp, x: sp.atanh(x),
    arrays=ufunc("arctanh"),
    kernel='{0}.call("atanh")',
    vectorises=False,
    cost=8,
)

sigmoid = Op(
    "sigmoid",
    aliases=("expit",),
    latex_aliases=("sigm",),
    partials=lambda y, x: y * (1 - y),
    positive=True,
    reference=lambda x: np.exp(-np.logaddexp(0, -x)),
    at_large_arguments="saturates",
    typeset=Typeset(letter="σ"),
    sympy=lambda sp, x: 1 / (1 + sp.exp(-x)),
    arrays=special("expit", torch="xp.sigmoid({0})", jax="jax.nn.sigmoid({0})", torch_in_place="{0}.sigmoid_()"),
    kernel="sigmoid({0})",
    cost=8,
)


def stable_softplus(xp: Any, x: Any) -> Any:
    return xp.maximum(x, 0) + xp.log1p(xp.exp(-xp.abs(x)))


softplus = Op(
    "softplus",
    partials=lambda y, x: sigmoid(x),
    positive=True,
    reference=lambda x: np.logaddexp(0, x),
    at_large_arguments="saturates",
    sympy=lambda sp, x: sp.log(1 + sp.exp(x)),
    arrays=Arrays(
        "xp.logaddexp({0}, 0)",
        numpy="stable_softplus(xp, {0})",  # np.logaddexp is not vectorised
        torch="-xp.nn.functional.logsigmoid(-{0})",
        jax="jax.nn.softplus({0})",
        routines=(stable_softplus,),
    ),
    kernel="softplus({0})",
    cost=8,
)


def stable_logaddexp(xp: Any, a: Any, b: Any) -> Any:
    """log(exp(a) + exp(b)) from the larger of the two, so that a mask such as -1e30 costs no digits."""
    return xp.maximum(a, b) + xp.log1p(xp.exp(-xp.abs(xp.where(a == b, 0, a - b))))


# What the algebra makes of log(exp(a) + exp(b)).
logaddexp = Op(
    "logaddexp",
    "(),()->()",
    public=False,
    partials=lambda y, a, b: (sigmoid(a - b), sigmoid(b - a)),
    sympy=lambda sp, a, b: sp.log(sp.exp(a) + sp.exp(b)),
    arrays=Arrays("xp.logaddexp({0}, {1})", numpy="stable_logaddexp(xp, {0}, {1})", routines=(stable_logaddexp,)),
    kernel="maximum({0}, {1}) + softplus(-abs(select({0} == {1}, 0, {0} - {1})))",
    cost=12,
)

log_sigmoid = Op(
    "log_sigmoid",
    aliases=("logsigmoid", "log_expit"),
    partials=lambda y, x: sigmoid(-x),
    definition=lambda x: -softplus(-x),
    reference=lambda x: -np.logaddexp(0, -x),
    at_large_arguments="saturates",
    sympy=lambda sp, x: -sp.log(1 + sp.exp(-x)),
)

silu = Op(
    "silu",
    aliases=("swish", "SiLU"),
    partials=lambda y, x: sigmoid(x) + y * sigmoid(-x),
    definition=lambda x: absorb(sigmoid(x), x),
    at_zero=0,
    reference=lambda x: np.where(x == -np.inf, 0, x * np.exp(-np.logaddexp(0, -x))),
    at_large_arguments="saturates",
    sympy=lambda sp, x: x / (1 + sp.exp(-x)),
)


@functools.cache
def _over_power(n: int) -> Op:
    """x / y**n, but 0 wherever x is 0, as are its derivatives by y."""
    return Op(
        "over_power",
        "(),()->()",
        public=False,
        orders=(n,),
        partials=lambda value, x, y: (1 / y**n, -n * _over_power(n + 1)(x, y)),
        definition=lambda x, y: absorb(x, 1 / y**n),
        has_poles=True,
    )


xlogy = Op(
    "xlogy",
    "(),()->()",
    partials=lambda value, x, y: (log(y), _over_power(1)(x, y)),
    definition=lambda x, y: absorb(x, log(y)),
    domain=(0, math.inf),
    reference=lambda x, y: np.where(x == 0, 0, x * np.log(y)),
    sympy=lambda sp, x, y: sp.Piecewise((0, sp.Eq(x, 0)), (x * sp.log(y), True)),
)

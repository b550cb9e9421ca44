"""The elementwise functions: one row each, with its derivative, its domain and its kinks."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from .build import add, apply, divide, mul, number, power, scale, subtract
from .nodes import ONE, ZERO, Expr, Function

HALF = Fraction(1, 2)
PI = apply("pi")
COMPARISON = Function("sign", (0,))
"""The sign of a difference, which is 0 for equal infinities too."""


class Row(NamedTuple):
    """`slopes(y, *args)` gives the derivative by each argument, where y is the function's value.

    Without `slopes`, derivatives are the same function at higher `orders`. `above` bounds the domain from below.
    A function with a `kink` is not smooth where its argument is 0, or its two arguments are equal.
    """

    slopes: Callable[..., tuple[Expr, ...]] | None
    arity: int = 1
    above: int | None = None
    kink: bool = False
    public: bool = True


def _share_of(winner: Expr, loser: Expr) -> Expr:
    """1, or 0, or a half at a tie."""
    return scale(add(ONE, apply(COMPARISON, subtract(winner, loser))), HALF)


def _logistic(a: Expr, b: Expr) -> Expr:
    return apply("sigmoid", subtract(a, b))


BUILTINS = {
    "exp": Row(lambda y, x: (y,)),
    "expm1": Row(lambda y, x: (apply("exp", x),)),
    "log": Row(lambda y, x: (power(x, -1),), above=0),
    "log1p": Row(lambda y, x: (power(add(ONE, x), -1),), above=-1),
    "sqrt": Row(lambda y, x: (divide(number(HALF), y),), above=0),
    "abs": Row(lambda y, x: (apply("sign", x),), kink=True),
    "sign": Row(lambda y, x: (ZERO,), kink=True),
    "step": Row(lambda y, x: (ZERO,), kink=True),
    "relu": Row(lambda y, x: (apply("step", x),), kink=True),
    "sin": Row(lambda y, x: (apply("cos", x),)),
    "cos": Row(lambda y, x: (scale(apply("sin", x), -1),)),
    "tan": Row(lambda y, x: (add(ONE, power(y, 2)),)),
    "sinh": Row(lambda y, x: (apply("cosh", x),)),
    "cosh": Row(lambda y, x: (apply("sinh", x),)),
    "tanh": Row(lambda y, x: (subtract(ONE, power(y, 2)),)),
    "atan": Row(lambda y, x: (power(add(ONE, power(x, 2)), -1),)),
    "erf": Row(lambda y, x: (mul(number(2), power(PI, -HALF), apply("exp", scale(power(x, 2), -1))),)),
    "lgamma": Row(lambda y, x: (apply("digamma", x),), above=0),
    "digamma": Row(lambda y, x: (apply(Function("polygamma", (1,)), x),), above=0),
    "polygamma": Row(None, above=0),
    "sigmoid": Row(lambda y, x: (mul(y, subtract(ONE, y)),)),
    "softplus": Row(lambda y, x: (apply("sigmoid", x),)),
    "maximum": Row(lambda y, a, b: (_share_of(a, b), _share_of(b, a)), arity=2, kink=True),
    "minimum": Row(lambda y, a, b: (_share_of(b, a), _share_of(a, b)), arity=2, kink=True),
    "stop_gradient": Row(lambda y, x: (ZERO,)),
    "pi": Row(lambda y: (), arity=0, public=False),
    # x ** p where p is no constant. Its derivatives stay whole until `calculus.expand_power` takes their limits.
    "pow": Row(None, arity=2, public=False),
    # log(exp(a) + exp(b))
    "logaddexp": Row(lambda y, a, b: (_logistic(a, b), _logistic(b, a)), arity=2, public=False),
    # a * b, but 0 wherever a is 0, whatever b is.
    "absorb": Row(lambda y, a, b: (b, a), arity=2, public=False),
}


def slope(function: Function, value: Expr, args: list[Expr], position: int) -> Expr:
    """The derivative of value = function(*args) by one argument."""
    slopes = None if function.user else BUILTINS[function.name].slopes
    if slopes:
        return slopes(value, *args)[position]
    orders = list(function.orders or [0] * len(args))
    orders[position] += 1
    return apply(function._replace(orders=tuple(orders)), *args)

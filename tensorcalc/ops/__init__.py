"""The operations, one record each. A record in any of these modules is known to every stage from then on.

Only those that some identity or plan names are imported here by name.
"""

from collections.abc import Callable
from typing import Any

from . import arithmetic, elementary, matrix, piecewise, special, stable
from .arithmetic import (
    COMPARISONS,
    absorb,
    add,
    at_least,
    both,
    clip,
    divide,
    equal,
    finite,
    multiply,
    negative,
    pi,
    real,
    square,
    subtract,
    where,
)
from .elementary import atan, cosh, exp, expm1, log, log1p, logaddexp, power, sigmoid, sinh, softplus, sqrt, tanh, xlogy
from .matrix import adjugate, det, inv, log_of_det, logdet
from .piecewise import absolute, exceeds, held, maximum, minimum, sign, step, stop_gradient
from .record import Layout, Op, UserFunction, user_function
from .special import erf, erfc, lgamma, log_ndtr, ndtr
from .symbolic import Symbolic

RECORDS: tuple[Op, ...] = tuple(
    dict.fromkeys(
        member
        for module in (elementary, special, piecewise, matrix, arithmetic, stable)
        for member in vars(module).values()
        if isinstance(member, Op)
    )
)
BUILTINS: dict[str, Op] = {op.name: op for op in RECORDS if op.public}
"""What a spec can call, by name."""
ALIASES: dict[str, str] = {alias: op.name for op in BUILTINS.values() for alias in op.aliases}
ROUTINES: dict[str, Callable[..., Any]] = {
    routine.__name__: routine for op in RECORDS if op.arrays for routine in op.arrays.routines
}


def builtin(name: str) -> Op | None:
    """The operation that a spec calls by this name or alias, unless it has a function of its own by that name."""
    return BUILTINS.get(ALIASES.get(name, name))


__all__ = [
    "ALIASES", "BUILTINS", "COMPARISONS", "RECORDS", "ROUTINES", "Layout", "Op", "Symbolic", "UserFunction",
    "absolute", "absorb", "add", "adjugate", "at_least", "atan", "both", "builtin", "clip", "cosh", "det", "divide",
    "equal", "erf", "erfc", "exceeds", "exp", "expm1", "finite", "held", "inv", "lgamma", "log", "log1p", "log_ndtr",
    "log_of_det", "logaddexp", "logdet", "maximum", "minimum", "multiply", "ndtr", "negative", "pi", "power", "real",
    "sigmoid", "sign", "sinh", "softplus", "sqrt", "square", "step", "stop_gradient", "subtract", "tanh",
    "user_function", "where", "xlogy",
]  # fmt: skip

"""Checks on values. `xp` is the array library; while it traces, a failed check gives NaN, since it cannot raise."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any


class Refused(ValueError):
    """A value that the spec rules out. The arguments are the message, and the name of the tensor at fault."""

    def __str__(self) -> str:
        return str(self.args[0])


def truth(xp: Any, flag: Any) -> bool | None:
    """The value of a flag, or None if it is being traced and has none yet."""
    if xp.__name__ == "torch":
        untestable = xp.compiler.is_compiling() or (flag.is_cuda and xp.cuda.is_current_stream_capturing())
        if untestable:
            return None
    try:
        return bool(flag)
    except (TypeError, RuntimeError):
        return None


def checked(xp: Any, x: Any, wrong: Any, message: str, name: str = "") -> Any:
    """x, unless `wrong` holds anywhere: that raises, or under tracing makes x and its derivatives NaN."""
    known = truth(xp, wrong.any())
    if known:
        raise Refused(message, name)
    return x if known is False else poisoned(xp, x, wrong)


def poisoned(xp: Any, x: Any, wrong: Any) -> Any:
    return x * xp.where(wrong, math.nan, xp.ones_like(wrong, dtype=x.dtype))


def branch(xp: Any, flag: Any, careful: Callable[[], Any], quick: Any) -> Any:
    """careful() if the flag is set, and otherwise `quick`, which then has the same value."""
    known = truth(xp, flag)
    if xp.__name__ == "jax.numpy":
        from jax import lax

        if known is None:
            return lax.cond(flag, careful, lambda: quick)
    return quick if known is False else careful()


def unless_nan(xp: Any, quick: Any, careful: Callable[[], Any]) -> Any:
    """`quick`, unless an infinite entry that a condition excludes may have leaked into it: then careful()."""
    return branch(xp, xp.isnan(quick).any(), careful, quick)

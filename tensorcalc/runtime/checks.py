"""Checks on values. While a library traces the code, as under `jit` or `vmap`, a failed check gives NaN instead."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any


class Refused(ValueError):
    """A value that the spec rules out. The arguments are the message, and the name of the tensor at fault."""

    def __str__(self) -> str:
        return str(self.args[0])


def truth(xp: Any, flag: Any) -> bool | None:
    """The value of a boolean scalar, or None if it is traced or lazy, and so has none yet."""
    if isinstance(flag, bool):
        return flag
    if xp.__name__ == "dask.array":
        return None
    if xp.__name__ == "torch":
        is_recorded = xp.compiler.is_compiling() or (flag.is_cuda and xp.cuda.is_current_stream_capturing())
        if is_recorded:
            return None
    try:
        return bool(flag)
    except (TypeError, RuntimeError):
        return None


def checked(xp: Any, x: Any, wrong: Any, message: str, name: str = "") -> Any:
    """x, unless `wrong` holds anywhere: that raises, or under tracing makes x and its derivatives NaN."""
    known = wrong is not False and truth(xp, wrong.any())
    if known:
        raise Refused(message, name)
    return x if known is False else nan_where(xp, x, wrong)


def nan_where(xp: Any, x: Any, wrong: Any) -> Any:
    """x with NaN where `wrong` holds. It multiplies, so that the derivatives there are NaN too."""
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


def as_integers(xp: Any, x: Any) -> Any:
    """x in the type of the library's indices. It is x itself if it has that type."""
    if xp.__name__ == "torch":
        return x.long()
    return x.astype(int, copy=False)


def unless_wrapped(xp: Any, x: Any, *estimates: Any) -> Any:
    """x, unless some integers that it came from have wrapped round. `estimates` are the same ones in floating point."""
    for estimate in estimates:
        wrong = (abs(estimate) >= float(xp.iinfo(xp.result_type(int)).max)).any()
        x = checked(xp, x, wrong, "arithmetic on the integer inputs passes 32 bits; turn on jax_enable_x64")
    return x


def valid_positions(xp: Any, entries: Any, low: int | None = None, high: int | None = None) -> tuple[Any, Any]:
    """An input that is used as a subscript, as integers that are safe to index with; and whether it is wrong.

    It is wrong unless every entry is a whole number from `low` to `high`, where None is no bound. The flag is
    Python's False if all are known to be right, and otherwise a boolean scalar, which may be traced.
    """
    positions = as_integers(xp, entries)
    faults = []
    if "uint" in str(entries.dtype):  # the largest wrap round
        faults.append((positions < 0).any())
    elif positions is not entries:
        faults.append((positions != entries).any())
    if low is not None and 0 not in positions.shape:
        faults.append(positions.min() < low)
    if high is not None and 0 not in positions.shape:
        faults.append(positions.max() > high)
    wrong = faults.pop() if faults else False
    for fault in faults:
        wrong = wrong | fault
    if truth(xp, wrong) is False:
        return positions, False
    is_bounded = low is not None or high is not None
    return positions.clip(low, high) if is_bounded else positions, wrong

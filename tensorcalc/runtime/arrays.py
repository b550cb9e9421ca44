"""Steps of a plan that take more than one call of an array library."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .checks import Refused


def call(xp: Any, derivatives: Sequence[Callable[[Any], Any]], order: int, x: Any, name: str) -> Any:
    """One of the caller's functions f, f', … of x. It is given a copy, and its result is copied."""
    if order >= len(derivatives):
        raise Refused(f"{name} needs {order + 1} callables: itself and its derivatives up to order {order}", name)
    result = derivatives[order](x.copy() if hasattr(x, "copy") else x.clone())
    is_valid = np.shape(result) in ((), x.shape)
    if xp.__name__ == "numpy":
        is_valid &= np.asarray(result).dtype.kind in "biuf"
    if not is_valid:
        raise Refused(f"the callables for {name} must give a real number for each entry of their argument", name)
    if xp.__name__ == "numpy":
        return np.full(x.shape, result, x.dtype)
    return result * xp.ones_like(x)


def extreme(xp: Any, x: Any, axes: Any, sign: int = 1) -> Any:
    """The largest entries along some axes, or with a negative sign the smallest; of no entries, an infinity."""
    if 0 in x.shape:
        return x.sum(axes) - sign * math.inf
    return xp.amax(x, axes) if sign > 0 else xp.amin(x, axes)


def prefix(xp: Any, x: Any, axis: int, multiply: bool = False) -> Any:
    """The sums or products of the first 0, 1, …, n entries along an axis."""
    before = (slice(None),) * axis
    if xp.__name__ == "numpy":
        result = xp.full((*x.shape[:axis], x.shape[axis] + 1, *x.shape[axis + 1 :]), int(multiply), x.dtype)
        (xp.multiply if multiply else xp.add).accumulate(x, axis, xp.float64, out=result[(*before, slice(1, None))])
        return result
    first = xp.zeros_like(x.sum(axis))[(*before, None)] + int(multiply)
    return xp.concatenate([first, x.cumprod(axis) if multiply else x.cumsum(axis)], axis)


def added(x: Any, index: Any, term: Any) -> Any:
    """A copy of x with a term added to x[index]. Under vmap, the copy is batched if either is."""
    result = x + term.new_zeros(()) if hasattr(term, "new_zeros") else x + 0
    result[index] += term
    return result

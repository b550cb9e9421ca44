"""What callers pass, as NumPy arrays; and the checks on lookups."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from ..errors import Span, TensorCalcError

FOREIGN = ("torch", "jax", "jaxlib", "cupy", "dask")
_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "durations"}


def is_foreign(value: Any) -> bool:
    """Whether the value is an array of another library than NumPy."""
    if isinstance(value, np.ndarray | float | int):  # JAX has subclasses of these
        return False
    return any(kind.__module__.partition(".")[0] in FOREIGN for kind in type(value).__mro__)


def as_array(name: str, value: Any, span: Span | None) -> np.ndarray[Any, Any]:
    """A plain array of real numbers or booleans. It is a view of the value wherever it can be."""
    if isinstance(value, np.ma.MaskedArray):
        raise TensorCalcError(
            f"{name} is a masked array", span, f"Choose what the masked entries are: {name}.filled(0)."
        )
    if hasattr(value, "toarray"):
        raise TensorCalcError(f"{name} is a sparse matrix", span, f"Pass it dense: {name}.toarray().")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and all(isinstance(x, numbers.Real | Decimal | np.bool_) for x in array.flat):
            array = array.astype(np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        fix = "Pass an array of real numbers, or nested lists whose rows have one length."
        raise TensorCalcError(f"{name} is not an array of numbers", span, fix) from error
    if array.dtype.kind not in "biuf":
        holds = _KINDS.get(array.dtype.kind, "values that are not real numbers")
        unit = f', such as {name} / numpy.timedelta64(1, "h")' if array.dtype.kind == "m" else ""
        raise TensorCalcError(f"{name} holds {holds}", span, f"Pass an array of real numbers{unit}.")
    return array


def common_dtype(dtypes: Iterable[np.dtype[Any]]) -> np.dtype[Any]:
    """float32 if all the arrays are that or narrower, else float64. Booleans have no say."""
    single = [dtype.kind == "f" and dtype.itemsize <= 4 for dtype in dtypes if dtype.kind != "b"]
    return np.dtype(np.float32 if single and all(single) else np.float64)


def cast(name: str, value: Any, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    try:
        return np.asarray(value, dtype)
    except OverflowError:
        raise TensorCalcError(f"{name} is too large for {dtype}", fix="Rescale it.") from None


def as_positions(name: str, array: np.ndarray[Any, Any], span: Span | None) -> np.ndarray[Any, Any]:
    """The array in the type of NumPy's indices, if it holds whole numbers."""
    if array.dtype.kind in "fu" and not ((array == np.floor(array)) & (np.abs(array) < 2.0**62)).all():
        fix = "Pass whole numbers that are positions, counted from 0."
        raise TensorCalcError(f"{name} is used as a subscript, but not all its entries are integers", span, fix)
    return array.astype(np.intp, copy=False)

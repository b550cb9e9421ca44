"""How an exported `evaluate` takes its inputs: it converts them to one dtype, and reads the sizes off their shapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def sizes(**inputs: tuple[Any, str]) -> dict[str, int]:
    """The size that each name stands for, from (array, names of its axes) pairs. All must agree."""
    size: dict[str, int] = {}
    for name, (array, axes) in inputs.items():
        if array is not None:
            shape = tuple(np.shape(array))
            wanted = [int(axis) if axis.isdigit() else axis for axis in axes.split()]
            wanted = [size.setdefault(a, n) if isinstance(a, str) else a for a, n in zip(wanted, shape)]
            require(len(shape) == len(axes.split()), f"{name} has shape {shape}, but its axes are ({axes})")
            require(list(shape) == wanted, f"{name} has shape {shape}, but ({axes}) must be {tuple(wanted)}")
    return size


def agreed(size: int | None, other: int | None, message: str) -> int | None:
    """A size that may be known in two ways."""
    require(size is None or other is None or size == other, message)
    return other if size is None else size


def first_position(holds: Callable[..., Any], positions: range, *others: int) -> int | None:
    """The first position at which a condition holds, for some values of other indices, which have these sizes."""
    grid = np.ix_(*map(np.arange, others))
    return next((position for position in positions if np.any(holds(position, *grid))), None)


def numpy_reals(*values: Any) -> tuple[Any, list[Any]]:
    """A dtype, and the values as arrays of it: float32 if all the arrays are that, and otherwise float64."""
    arrays = [np.asarray(a.tolist()) if a.dtype == object else a for a in map(np.asarray, values)]
    require(all(array.dtype.kind in "biuf" for array in arrays), "the inputs must hold real numbers")
    require(not any(np.ma.isMaskedArray(value) for value in values), "the inputs must not be masked")
    kinds = {a.dtype.char for a, value in zip(arrays, values) if type(value) not in (int, float)} - {"?"}
    dtype = np.float32 if kinds and kinds <= {"e", "f"} else np.float64
    return dtype, [array.astype(dtype, copy=False) for array in arrays]


def torch_reals(xp: Any, *values: Any) -> tuple[Any, Any, list[Any]]:
    """The widest floating dtype of the tensors among the values, their device, and the values as such tensors."""
    tensors = [value for value in values if xp.is_tensor(value)]
    require(not any(tensor.is_complex() for tensor in tensors), "the inputs must hold real numbers")
    floating = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
    dtype = max(floating, key=lambda dtype: dtype.itemsize) if floating else xp.float64
    device = max(tensors, key=lambda tensor: tensor.ndim).device if tensors else None
    return dtype, device, [xp.as_tensor(value, dtype=dtype, device=device) for value in values]


def jax_reals(xp: Any, *values: Any) -> tuple[Any, list[Any]]:
    """The widest floating dtype of the values, and the values as arrays of it."""
    arrays = [xp.asarray(value) for value in values]
    dtype = xp.result_type(float, *arrays)
    require(xp.issubdtype(dtype, xp.floating), "the inputs must hold real numbers")
    return dtype, [array.astype(dtype) for array in arrays]

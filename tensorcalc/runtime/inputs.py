"""How an exported `evaluate` takes its inputs: it converts them to one dtype, and reads the sizes off their shapes."""

from __future__ import annotations

import contextlib
import functools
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
    """The widest dtype of the floating tensors, at least float32; their device; and the values as such tensors."""
    tensors = [value for value in values if xp.is_tensor(value)]
    require(not any(tensor.is_complex() for tensor in tensors), "the inputs must hold real numbers")
    floating = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
    device = ([tensor for tensor in tensors if tensor.ndim] or tensors)[0].device if tensors else None
    has_double = device is None or device.type != "mps"
    dtype = xp.float64 if has_double and (xp.float64 in floating or not floating) else xp.float32
    return dtype, device, [xp.as_tensor(value, dtype=dtype, device=device) for value in values]


def torch_integers(xp: Any, value: Any, device: Any) -> Any:
    """The value as a tensor. PyTorch would round whole numbers in a list of floats to float32."""
    return xp.as_tensor(value if xp.is_tensor(value) else np.array(value), device=device)


def torch_precision(xp: Any, evaluate: Callable[..., Any]) -> Callable[..., Any]:
    """Keep autocast out of a function. If the inputs have a half type, give the results that type."""

    @functools.wraps(evaluate)
    def wrapper(**inputs: Any) -> Any:
        tensors = [value for value in inputs.values() if xp.is_tensor(value)]
        with contextlib.ExitStack() as stack:
            for kind in {tensor.device.type for tensor in tensors} or {"cpu"}:
                if kind != "meta" and xp.is_autocast_enabled(kind):
                    stack.enter_context(xp.autocast(kind, enabled=False))
            results = evaluate(**inputs)
        dtypes = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
        if len(set(dtypes)) != 1 or dtypes[0].itemsize >= 4:
            return results
        return tuple(x.to(dtypes[0]) for x in results) if isinstance(results, tuple) else results.to(dtypes[0])

    return wrapper


def jax_reals(xp: Any, *values: Any) -> tuple[Any, list[Any]]:
    """The widest floating dtype of the values, at least float32, and the values as arrays of it."""
    listed = [xp.asarray(value, float) if isinstance(value, list | tuple) else value for value in values]
    dtype = xp.result_type(float, *[x if np.isscalar(x) or hasattr(x, "dtype") else np.asarray(x) for x in listed])
    require(xp.issubdtype(dtype, xp.floating), "the inputs must hold real numbers")
    dtype = dtype if dtype.itemsize >= 4 else xp.float32
    return dtype, [xp.asarray(value, dtype) for value in values]


def jax_integers(xp: Any, value: Any) -> Any:
    """The value as an array. JAX would wrap round, or round off, whole numbers that its types cannot hold."""
    if isinstance(value, xp.ndarray):
        return value
    exact = np.asarray(value)
    array = exact.astype(xp.result_type(int))
    require(np.array_equal(array, exact), f"a subscript must hold whole numbers that fit in {array.dtype}")
    return xp.asarray(array)


def jax_precision(xp: Any, jax: Any, evaluate: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a function's products out of TF32 and bfloat16. If the inputs have a half type, give the results that."""

    @functools.wraps(evaluate)
    def wrapper(**inputs: Any) -> Any:
        with jax.default_matmul_precision(jax.config.jax_default_matmul_precision or "highest"):
            results = evaluate(**inputs)
        dtype = xp.result_type(float, *[value for value in inputs.values() if hasattr(value, "dtype")])
        return jax.tree.map(lambda x: x.astype(dtype), results) if dtype.itemsize < 4 else results

    return wrapper

"""Sums of many float32 terms.

A library's `matmul`, `einsum` or scatter may keep one running total, which is 1% off after two million terms. So a sum
of more than 8192 terms is taken in parts, and the parts are added up afterwards. Other sums go straight to the library.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def loses_digits(x: Any, terms: int) -> bool:
    """Whether one running total of so many terms is inaccurate in the dtype of x."""
    return bool(terms > 8192 and x.dtype.itemsize < 8)


def in_parts(x: Any, axis: int) -> tuple[Any, Any]:
    """x with an axis split in two, of which the second has 256 entries; and the entries that are left over."""
    count, before = x.shape[axis] // 256, (slice(None),) * axis
    whole, rest = x[(*before, slice(256 * count))], x[(*before, slice(256 * count, None))]
    return whole.reshape((*x.shape[:axis], count, 256, *x.shape[axis + 1 :])), rest


def accurate_sum(xp: Any, x: Any, axis: Any) -> Any:
    """x.sum(axis), also if it is long and in float32."""
    if xp.__name__ == "numpy":
        axes = np.atleast_1d(axis)
        is_pairwise = len(axes) == 1 and x.strides[axes[0]] == x.itemsize
        if not is_pairwise and loses_digits(x, math.prod([x.shape[a] for a in axes])):
            return x.sum(axis, np.float64).astype(x.dtype)
    return x.sum(axis)


def accurate_matmul(xp: Any, a: Any, b: Any) -> Any:
    """a @ b, also over a long axis in float32. BLAS takes a product of two wide matrices in parts itself."""
    if not loses_digits(a, a.shape[-1]):
        return a @ b
    if xp.__name__ == "jax.numpy":
        # XLA fuses a product into its sum, which it adds up as a tree. It would copy the parts.
        if b.ndim == 1:
            return (a * b).sum(-1)
        if a.ndim == 1:
            return (a[:, None] * b).sum(-2)
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if min(left.shape[-2], right.shape[-1]) >= 32:
        return a @ b
    (left, left_rest), (right, right_rest) = in_parts(left, left.ndim - 1), in_parts(right, right.ndim - 2)
    result = accurate_sum(xp, left.swapaxes(-3, -2) @ right, -3) + left_rest @ right_rest
    return result[..., 0 if a.ndim == 1 else slice(None), 0 if b.ndim == 1 else slice(None)]


def accurate_einsum(xp: Any, equation: str, *arrays: Any) -> Any:
    """einsum, also over long axes in float32. Each array has every axis that is summed."""
    inputs, result = equation.split("->")
    terms = inputs.split(",")
    summed = {letter: size for letter, size in zip(terms[0], arrays[0].shape) if letter not in result}
    if not loses_digits(arrays[0], math.prod(summed.values())):
        return xp.einsum(equation, *arrays)
    *others, longest = sorted(summed, key=summed.__getitem__)
    kept = "".join(others) + result
    parts, rests = zip(*[in_parts(x, term.index(longest)) for x, term in zip(arrays, terms)])
    sums = xp.einsum(f"{inputs.replace(longest, '...' + longest)}->...{kept}", *parts)
    total = accurate_sum(xp, sums, 0) + xp.einsum(f"{inputs}->{kept}", *rests)
    return accurate_sum(xp, total, tuple(range(len(others)))) if others else total


def scattered(xp: Any, x: Any, positions: tuple[Any, ...], term: Any) -> Any:
    """A copy of x with a term added to x[positions], also where positions repeat."""
    if xp.__name__ == "torch":
        return x.index_put(positions, term, accumulate=True)
    if xp.__name__ == "jax.numpy":
        return x.at[positions].add(term)
    result = x.copy()
    xp.add.at(result, positions, term)
    return result


def accurate_scatter(xp: Any, x: Any, positions: tuple[Any, ...], term: Any) -> Any:
    """`scattered`, also if many float32 terms meet in each entry. They are dealt out among several copies of x."""
    shape = np.broadcast_shapes(*map(np.shape, positions))
    copies = math.prod(shape) // max(256, 8 * math.prod(x.shape[: len(positions)]))
    if copies < 2 or not loses_digits(x, math.prod(shape)):
        return scattered(xp, x, positions, term)
    on_device = {}
    if xp.__name__ == "torch":
        on_device["device"] = x.device
    zeros = xp.zeros((copies, *x.shape), dtype=x.dtype, **on_device)
    copy = xp.arange(math.prod(shape), **on_device).reshape(shape) % copies
    return x + scattered(xp, zeros, (copy, *positions), term).sum(0)

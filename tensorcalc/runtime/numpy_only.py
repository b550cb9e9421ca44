"""Steps that only NumPy runs this way: by strides, by writing in place, or round a slow routine of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .sums import loses_digits


def table(shape: tuple[int, ...], entries: Mapping[tuple[int, ...], int], dtype: Any) -> Any:
    """An array of zeros, but for the listed entries."""
    result = np.zeros(shape, dtype)
    for position, number in entries.items():
        result[position] = number
    return result


def strided(x: Any, start: Sequence[int], moves: Sequence[Sequence[int]], shape: tuple[int, ...]) -> Any:
    """The view whose entry [i, j, …] is x[start + i * moves[0] + j * moves[1] + …]."""
    strides = [sum([count * stride for count, stride in zip(move, x.strides)]) for move in moves]
    if x.flags.c_contiguous and all(shape):  # several times quicker than as_strided
        offset = sum([position * stride for position, stride in zip(start, x.strides)])
        return np.ndarray(shape, x.dtype, x, offset, strides)
    corner = x[tuple([slice(position, None) for position in start])]
    return np.lib.stride_tricks.as_strided(corner, shape, strides)


def pad(x: Any, widths: Sequence[tuple[int, int]]) -> Any:
    """x with (before, after) zeros on each axis."""
    if not any(before or after for before, after in widths):
        return x.copy()
    result = np.zeros([before + size + after for size, (before, after) in zip(x.shape, widths)], x.dtype)
    result[tuple([slice(before, before + size) for size, (before, _) in zip(x.shape, widths)])] = x
    return result


def add_overlapping(view: Any, terms: Any, looped: int, sign: int) -> None:
    """view += sign * terms, for a view whose entries coincide only across its first `looped` axes."""
    terms = np.broadcast_to(terms, view.shape)
    for position in np.ndindex(view.shape[:looped]):
        part = view[(*position, ...)]
        (np.add if sign > 0 else np.subtract)(part, terms[position], out=part)


def scatter_add(target: Any, positions: tuple[Any, ...], terms: Any) -> None:
    """target[positions] += terms, also where positions repeat."""
    rows = target.shape[len(positions) :]
    if not target.size:
        return
    terms = np.broadcast_to(terms, np.broadcast(*positions).shape + rows)  # np.add.at gets this wrong for a vector
    if terms.size > 16 * target.size and loses_digits(target, np.broadcast(*positions).size):
        totals = np.zeros(target.shape)
        scatter_add(totals, positions, terms)
        target += totals
        return
    if not rows or not target.flags.c_contiguous:
        np.add.at(target, positions, terms.astype(target.dtype, copy=False))
        return
    # np.add.at is fast only on flat arrays. Their positions are made a block at a time, to stay in the cache.
    first = np.atleast_1d(np.ravel_multi_index(positions, target.shape[: len(positions)]))
    # It takes as long for a complex number as for a real one, so the reals go in pairs.
    kind = np.result_type(target.dtype, np.complex64) if rows[-1] % 2 == 0 else target.dtype
    flat, terms = target.reshape(-1).view(kind), terms.reshape(first.shape + rows)
    row = np.arange(np.prod(rows) * flat.size // target.size)
    length = max(1, 2**15 * len(first) // max(terms.size, 1))
    for start in range(0, len(first), length):
        entries = np.add.outer(first[start : start + length] * len(row), row)
        np.add.at(flat, entries.ravel(), np.asarray(terms[start : start + length], target.dtype).ravel().view(kind))


def pairwise(operation: Any, x: Any, axes: Sequence[int]) -> Any:
    """The maximum or minimum over some short axes, one whole slice at a time."""
    x = np.moveaxis(x, axes, range(len(axes)))
    first, *others = np.ndindex(x.shape[: len(axes)])
    result = x[first].copy()
    for position in others:
        operation(result, x[position], out=result)
    return result


def dot_in_parts(a: Any, b: Any, length: int) -> Any:
    """Σ a * b, with no running total of more than `length` terms."""
    a, b, whole = a.ravel(), b.ravel(), a.size - a.size % length
    return np.vecdot(a[:whole].reshape(-1, length), b[:whole].reshape(-1, length)).sum() + a[whole:] @ b[whole:]


def gram(z: Any, weights: Any, overwrite: bool = False) -> Any:
    """z.T @ diag(weights) @ z. If the weights have one sign, BLAS computes just one triangle."""
    negative = bool((weights < 0).any())
    if negative and not (weights <= 0).all():
        return z.T @ (z * weights[:, None])
    root = np.multiply(z, np.sqrt(np.abs(weights))[:, None], out=z if overwrite else None)
    result = root.T @ root
    return np.negative(result, out=result) if negative else result

"""What generated NumPy code calls. Exported modules hold copies of these, so they use nothing else of tensorcalc."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...runtime.checks import Refused


def call(derivatives: Sequence[Callable[[Any], Any]], order: int, x: Any, name: str) -> Any:
    """One of the caller's functions f, f', … of x. It is given a copy, and its result is copied."""
    if order >= len(derivatives):
        raise Refused(f"{name} needs {order + 1} callables: itself and its derivatives up to order {order}", name)
    result = np.asarray(derivatives[order](x.copy()))
    if result.dtype.kind not in "biuf" or result.shape not in ((), x.shape):
        raise Refused(f"the callables for {name} must give a real number for each entry of their argument", name)
    return np.full(x.shape, result, x.dtype)


def table(shape: tuple[int, ...], entries: Mapping[tuple[int, ...], int], dtype: Any) -> Any:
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
    if not rows or not target.flags.c_contiguous:
        np.add.at(target, positions, terms)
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


def prefix(operation: Any, x: Any, axis: int) -> Any:
    """The sums or products of the first 0, 1, …, n entries along an axis."""
    result = np.full((*x.shape[:axis], x.shape[axis] + 1, *x.shape[axis + 1 :]), operation.identity, x.dtype)
    operation.accumulate(x, axis, np.float64, out=result[(slice(None),) * axis + (slice(1, None),)])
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


def symmetric(x: Any, name: str) -> Any:
    """x, if it is symmetric in its last two axes up to rounding."""
    if not (x == x.mT).all():
        size = np.where(np.isfinite(x), np.abs(x), 0).max(axis=(-2, -1), keepdims=True)
        if (np.abs(x - x.mT) > np.finfo(x.dtype).eps ** 0.6 * size).any():
            raise Refused(f"{name} is declared symmetric, but it is not", name)
    return x


class Factors:
    """A matrix, or a stack of them. One large matrix is factorised once, by Cholesky if it can be, else by LU.

    The inverse of a singular matrix is refused, unless it is `guarded`: then it is NaN.
    """

    LARGE = 32  # a smaller matrix is not worth loading SciPy for

    def __init__(self, matrix: Any, symmetric: bool, name: str, guarded: bool) -> None:
        self.matrix, self.name, self.guarded = matrix, name or "the matrix", guarded
        self.cholesky: Any = None
        self.lu: Any = None
        self.inverse: Any = None
        if matrix.ndim > 2 or len(matrix) < self.LARGE or not np.isfinite(matrix.sum()):
            return
        if symmetric or ((matrix[0] == matrix[:, 0]).all() and (matrix == matrix.T).all()):
            upper, failed = self.lapack("potrf", matrix.T if matrix.flags.c_contiguous else matrix)
            if not failed:
                self.cholesky = upper
                return
        self.lu, self.pivots, _ = self.lapack("getrf", matrix)

    def lapack(self, routine: str, *args: Any, **options: Any) -> Any:
        from scipy.linalg import lapack

        return getattr(lapack, ("s" if self.matrix.dtype == np.float32 else "d") + routine)(*args, **options)

    def diagonal(self) -> Any:
        """Numbers whose product is the determinant of a factorised matrix."""
        if self.lu is None:
            return np.square(self.cholesky.diagonal())
        return np.where(self.pivots == np.arange(len(self.lu)), self.lu.diagonal(), -self.lu.diagonal())

    def factorised(self) -> bool:
        return self.lu is not None or self.cholesky is not None

    def logdet(self) -> Any:
        return np.log(np.abs(self.diagonal())).sum() if self.factorised() else np.linalg.slogdet(self.matrix)[1]

    def det(self) -> Any:
        if not self.factorised():
            return np.linalg.det(self.matrix)
        return np.sign(self.diagonal()).prod() * np.exp(self.logdet())

    def has_zero_pivot(self) -> bool:
        """A pivot that is no more than the rounding error of the terms it came from counts as zero."""
        terms = self.matrix.diagonal()
        if self.lu is not None:
            terms = np.einsum("ij,ji->i", np.abs(np.tril(self.lu, -1)), np.abs(self.lu))
        return bool((np.abs(self.diagonal()) <= 4 * np.finfo(terms.dtype).eps * terms).any())

    def sensitivity(self, inverse: Any) -> Any:
        """A condition number of each matrix that scaling its rows and columns does not change, times the precision."""
        rows = np.einsum("...ij,...ji->...i", np.abs(self.matrix), np.abs(inverse))
        return rows.max(axis=-1, initial=0) * np.finfo(rows.dtype).eps

    def try_inverse(self) -> tuple[Any, Any]:
        """The inverse, which is meaningless where a matrix is singular, and where that is so."""
        if not self.factorised():
            try:
                inverse, singular = np.linalg.inv(self.matrix), np.False_
            except np.linalg.LinAlgError:
                singular = np.linalg.slogdet(self.matrix)[0] == 0
                identity = np.eye(self.matrix.shape[-1], dtype=self.matrix.dtype)
                inverse = np.linalg.inv(np.where(singular[..., None, None], identity, self.matrix))
            return inverse, singular | (self.sensitivity(inverse) > 0.25)
        if self.has_zero_pivot():
            return np.zeros_like(self.matrix), np.True_
        if self.lu is not None:
            work = int(self.lapack("getri_lwork", len(self.lu))[0])
            return np.ascontiguousarray(self.lapack("getri", self.lu, self.pivots, lwork=work)[0]), np.False_
        upper = self.lapack("potri", self.cholesky)[0]
        inverse = np.add(upper, upper.T, order="C")
        np.fill_diagonal(inverse, upper.diagonal())
        return inverse, np.False_

    def inv(self) -> Any:
        inverse, singular = self.try_inverse()
        if singular.any():
            if not self.guarded:
                raise Refused(f"{self.name} is singular, so it has no inverse", self.name)
            inverse[singular] = np.nan
        return inverse

    def solve(self, b: Any, transposed: bool = False) -> Any:
        """inv(A) @ b, or inv(A).T @ b. For many columns, a product with the inverse is the quicker."""
        if not self.factorised() or not 0 < b.size <= self.matrix.size or self.has_zero_pivot():
            self.inverse = self.inv() if self.inverse is None else self.inverse
            return (self.inverse.T if transposed else self.inverse) @ b
        if self.lu is None:
            return self.lapack("potrs", self.cholesky, b)[0]
        return self.lapack("getrs", self.lu, self.pivots, b, trans=int(transposed))[0]

    def adjugate(self) -> Any:
        """det(A) * inv(A). Where A is nearly singular, it comes from the singular values, with no division."""
        inverse, singular = self.try_inverse()
        det = np.asarray(self.det())
        result = det[..., None, None] * inverse
        sound = (self.sensitivity(inverse) < np.finfo(det.dtype).eps ** 0.75) & np.isfinite(det) & (det != 0)
        doubtful = (singular | ~sound) & np.isfinite(self.matrix).all(axis=(-2, -1))
        if doubtful.any():
            matrix = self.matrix[doubtful]  # scaled by powers of two, since small singular values are not accurate
            rows = np.frexp(np.abs(matrix).max(2, keepdims=True, initial=0))[1]
            columns = np.frexp(np.abs(np.ldexp(matrix, -rows)).max(1, keepdims=True, initial=0))[1]
            u, s, vt = np.linalg.svd(np.ldexp(matrix, -rows - columns))
            others = prefix(np.multiply, s, 1)[:, :-1] * prefix(np.multiply, s[:, ::-1], 1)[:, -2::-1]
            sign = np.sign(np.linalg.det(u @ vt))
            scales = (rows + columns.mT).sum(1, keepdims=True) - (rows + columns).mT
            result[doubtful] = np.ldexp((vt.mT * (sign[:, None] * others)[:, None, :]) @ u.mT, scales)
        return result

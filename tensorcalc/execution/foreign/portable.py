"""What generated code for PyTorch, JAX and CuPy calls; `xp` is the library. Exported modules hold copies of these."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ...runtime.checks import Refused, branch, checked, poisoned
from ...runtime.checks import unless_nan as unless_nan


def symmetric(xp: Any, x: Any, name: str) -> Any:
    """x, if it is symmetric in its last two axes up to rounding."""
    if 0 in x.shape:
        return x
    size = xp.amax(xp.where(xp.isfinite(x), abs(x), 0), (-2, -1))[..., None, None]
    wrong = (abs(x - x.swapaxes(-2, -1)) > xp.finfo(x.dtype).eps ** 0.6 * size).any(-1).any(-1)
    return checked(xp, x, wrong[..., None, None], f"{name} is declared symmetric, but it is not", name)


def call(xp: Any, derivatives: Sequence[Callable[[Any], Any]], order: int, x: Any, name: str) -> Any:
    """One of the caller's functions f, f', … of x. It is given a copy, and its result is copied."""
    if order >= len(derivatives):
        raise Refused(f"{name} needs {order + 1} callables: itself and its derivatives up to order {order}", name)
    result = derivatives[order](x + 0)
    if getattr(result, "shape", ()) not in ((), x.shape):
        raise Refused(f"the callables for {name} must give a real number for each entry of their argument", name)
    return result * xp.ones_like(x)


def extreme(xp: Any, x: Any, axes: Any, sign: int = 1) -> Any:
    """The largest entries along some axes, or with a negative sign the smallest; of no entries, an infinity."""
    if 0 in x.shape:
        return x.sum(axes) - sign * math.inf
    return xp.amax(x, axes) if sign > 0 else xp.amin(x, axes)


def running(xp: Any, x: Any, axis: int, multiply: bool = False) -> Any:
    """The sums or products of the first 0, 1, …, n entries along an axis."""
    first = xp.zeros_like(x.sum(axis))[(slice(None),) * axis + (None,)] + int(multiply)
    return xp.concatenate([first, x.cumprod(axis) if multiply else x.cumsum(axis)], axis)


def added(x: Any, index: Any, term: Any) -> Any:
    """A copy of x with a term added to x[index]. Under vmap, the copy is batched if either is."""
    result = x + term.new_zeros(()) if hasattr(term, "new_zeros") else x + 0
    result[index] += term
    return result


def scattered(xp: Any, x: Any, positions: tuple[Any, ...], term: Any) -> Any:
    """A copy of a CuPy array with a term added to x[positions], also where positions repeat."""
    result = x.copy()
    xp.add.at(result, positions, term)
    return result


def adjugate(xp: Any, matrix: Any) -> Any:
    """det(A) * inv(A) from the singular values. It has no division, so it is finite at a singular matrix."""

    def exponents(x: Any, axis: int) -> Any:
        largest = xp.amax(abs(x), axis)
        return xp.floor(xp.log2(xp.where(largest > 0, largest, 1)))

    finite = xp.isfinite(matrix).all(-1).all(-1)[..., None, None]
    matrix = xp.where(finite, matrix, 0)  # an SVD refuses any other
    rows = exponents(matrix, -1)[..., :, None]  # small singular values are accurate only after scaling
    scales = rows + exponents(matrix / 2**rows, -2)[..., None, :]
    u, s, vt = xp.linalg.svd(matrix / 2**scales)
    itself = xp.diag(xp.ones_like(s.reshape(-1, s.shape[-1]).sum(0))) > 0
    others = xp.where(itself, 1, s[..., None, :]).prod(-1)
    sign, total = xp.sign(xp.linalg.det(u @ vt)), (scales * itself).sum((-2, -1))
    cofactors = sign[..., None, None] * ((u * others[..., None, :]) @ vt) * 2 ** (total[..., None, None] - scales)
    return xp.where(finite, cofactors.swapaxes(-2, -1), math.nan)


class Factors:
    """A matrix, or a stack of them. `scipy` has the library's `lu_factor` and `lu_solve`, if it is not PyTorch.

    The inverse of a singular matrix is refused, unless it is `guarded`: then it is NaN.
    """

    def __init__(self, xp: Any, matrix: Any, name: str, guarded: bool, scipy: Any = None) -> None:
        self.xp = xp
        self.matrix, self.name, self.scipy = matrix, name or "the matrix", scipy
        self.guarded, self.eps = guarded, xp.finfo(matrix.dtype).eps
        self.lu: Any = None
        if matrix.ndim == 2 and matrix.shape[0]:
            factors = scipy.lu_factor(matrix, check_finite=False) if scipy else xp.linalg.lu_factor_ex(matrix)
            self.lu, self.pivots = factors[:2]

    def det(self) -> Any:
        return self.xp.linalg.det(self.matrix)

    def logdet(self) -> Any:
        if self.lu is None:
            return self.xp.linalg.slogdet(self.matrix)[1]
        return self.xp.log(abs(self.lu.diagonal())).sum()

    def solve(self, b: Any, transposed: bool = False) -> Any:
        """inv(A) @ b, or inv(A).T @ b."""
        return b if self.lu is None else self.regular(self.solution(b, transposed), self.singular())

    def inv(self) -> Any:
        return self.regular(*self.inverse())

    def adjugate(self) -> Any:
        xp = self.xp
        if 0 in self.matrix.shape:
            return self.matrix + 0
        inverse, det = self.inverse()[0], self.det()[..., None, None]
        finite = xp.isfinite(self.matrix).all(-1).all(-1)[..., None, None]
        doubtful = finite & ~((self.sensitivity(inverse) < self.eps**0.75) & xp.isfinite(det) & (det != 0))
        quick = det * inverse

        def careful() -> Any:
            # The derivative of an SVD is finite only at distinct singular values, so the sound matrices are replaced.
            distinct = xp.diag(xp.ones_like(self.matrix).reshape(-1, self.matrix.shape[-1])[0].cumsum(0))
            return xp.where(doubtful, adjugate(xp, xp.where(doubtful, self.matrix, distinct)), quick)

        return branch(xp, doubtful.any(), careful, quick)

    def regular(self, x: Any, singular: Any) -> Any:
        if self.guarded:
            return poisoned(self.xp, x, singular)
        return checked(self.xp, x, singular, f"{self.name} is singular, so it has no inverse", self.name)

    def solution(self, b: Any, transposed: bool = False) -> Any:
        if self.scipy:
            return self.scipy.lu_solve((self.lu, self.pivots), b, trans=int(transposed), check_finite=False)
        columns = b if b.ndim == 2 else b[:, None]
        return self.xp.linalg.lu_solve(self.lu, self.pivots, columns, adjoint=transposed).reshape(b.shape)

    def inverse(self) -> tuple[Any, Any]:
        """The inverse, and whether the matrix is singular."""
        xp = self.xp
        if self.lu is not None:
            return self.solution(xp.diag(xp.ones_like(self.lu[0]))), self.singular()
        inverse = xp.linalg.inv(self.matrix) if self.scipy else xp.linalg.inv_ex(self.matrix)[0]
        finite = xp.isfinite(self.matrix).all(-1).all(-1)[..., None, None]
        return inverse, finite & ~(self.sensitivity(inverse) <= 0.25)

    def singular(self) -> Any:
        """Whether a pivot is no more than the rounding error of the terms that it came from."""
        terms = (abs(self.xp.tril(self.lu, -1)) * abs(self.lu.T)).sum(1)
        return (abs(self.lu.diagonal()) <= 4 * self.eps * terms).any()

    def sensitivity(self, inverse: Any) -> Any:
        """A condition number of each matrix that scaling its rows and columns does not change, times the precision."""
        rows = abs(self.matrix * inverse.swapaxes(-2, -1)).sum(-1)
        return extreme(self.xp, rows, -1)[..., None, None] * self.eps

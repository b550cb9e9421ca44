"""Determinants, inverses and solves.

`Factors` holds the mathematics, and the test for a singular matrix. Its subclasses only call their library.
"""

from __future__ import annotations

import math
from typing import Any

from .arrays import extreme
from .checks import branch, checked, nan_where, truth


def symmetric(xp: Any, x: Any, name: str) -> Any:
    """x, if it is symmetric in its last two axes up to rounding."""
    mirrored = x.swapaxes(-2, -1)
    if 0 in x.shape or truth(xp, (x == mirrored).all()):
        return x
    size = xp.amax(xp.where(xp.isfinite(x), abs(x), 0), (-2, -1))[..., None, None]
    wrong = (abs(x - mirrored) > xp.finfo(x.dtype).eps ** 0.6 * size).any(-1).any(-1)
    return checked(xp, x, wrong[..., None, None], f"{name} is declared symmetric, but it is not", name)


def binary_exponents(xp: Any, x: Any, axis: int) -> Any:
    """The least power of two that exceeds every magnitude along an axis, as its exponent; 0 for zeros."""
    largest = xp.amax(abs(x), axis)
    return xp.floor(xp.log2(xp.where(largest > 0, largest, 0.5))) + 1


def times_power_of_two(xp: Any, x: Any, exponents: Any) -> Any:
    """x * 2**exponents, also where that power alone would overflow."""
    if xp.__name__ == "numpy":
        return xp.ldexp(x, exponents.astype("intc"))
    half = xp.floor(exponents / 2)
    return x * 2**half * 2 ** (exponents - half)


def adjugate(xp: Any, matrix: Any) -> Any:
    """det(A) * inv(A) from the singular values. It has no division, so it is finite at a singular matrix."""
    if 0 in matrix.shape:
        return matrix + 0
    finite = xp.isfinite(matrix).all(-1).all(-1)[..., None, None]
    matrix = xp.where(finite, matrix, 0)  # an SVD refuses any other
    # Small singular values are accurate only once the rows and columns are scaled to about 1.
    rows = binary_exponents(xp, matrix, -1)[..., :, None]
    columns = binary_exponents(xp, times_power_of_two(xp, matrix, -rows), -2)[..., None, :]
    u, s, vt = xp.linalg.svd(times_power_of_two(xp, matrix, -rows - columns))
    is_diagonal = xp.diag(xp.ones_like(s.reshape(-1, s.shape[-1])[0])) > 0
    product_of_others = xp.where(is_diagonal, 1, s[..., None, :]).prod(-1)
    sign = xp.sign(xp.linalg.det(u @ vt))[..., None, None]
    cofactors = sign * ((u * product_of_others[..., None, :]) @ vt)
    total = (rows.sum((-2, -1)) + columns.sum((-2, -1)))[..., None, None]
    return xp.where(finite, times_power_of_two(xp, cofactors, total - rows - columns).swapaxes(-2, -1), math.nan)


def signed_log(xp: Any, sign: Any, log_magnitude: Any) -> Any:
    """The logarithm of a number that is given as `slogdet` gives it. It is NaN for a negative one."""
    return nan_where(xp, log_magnitude, sign < 0)


class Factors:
    """A matrix, or a stack of them. A subclass may factorise a single matrix, once for all the functions of it.

    The inverse of a singular matrix is refused, unless it is `guarded`: then it is NaN.
    """

    FIRST_ROW = 0  # how `swaps` numbers the rows

    def __init__(self, xp: Any, matrix: Any, name: str, guarded: bool) -> None:
        self.xp = xp
        self.matrix, self.name, self.guarded = matrix, name or "the matrix", guarded
        self.is_factorised = False
        self.lu: Any = None
        self.swaps: Any = None

    def det(self) -> Any:
        return self.xp.linalg.det(self.matrix)

    def slogdet(self) -> Any:
        if not self.is_factorised:
            return self.xp.linalg.slogdet(self.matrix)
        pivots = self.pivots()
        return self.xp.sign(pivots).prod(), self.xp.log(abs(pivots)).sum()

    def logdet(self) -> Any:
        return self.slogdet()[1]

    def log_of_det(self) -> Any:
        return signed_log(self.xp, *self.slogdet())

    def inv(self) -> Any:
        return self.unless_singular(*self.try_inverse())

    def solve(self, b: Any, transposed: bool = False) -> Any:
        """inv(A) @ b, or inv(A).T @ b, for a single matrix."""
        if 0 in self.matrix.shape:
            return b
        return self.unless_singular(self.substitute(b, transposed), self.has_zero_pivot())

    def adjugate(self) -> Any:
        """det(A) * inv(A). Where A is nearly singular, it comes from the singular values instead."""
        xp = self.xp
        inverse, singular = self.try_inverse()
        det = self.det()[..., None, None]
        is_well_conditioned = self.sensitivity(inverse) < xp.finfo(det.dtype).eps ** 0.75
        is_accurate = is_well_conditioned & ~singular & xp.isfinite(det) & (det != 0)
        return self.redo_by_svd(det * inverse, self.if_finite(~is_accurate))

    def try_inverse(self) -> tuple[Any, Any]:
        """The inverse, and whether each matrix is singular to within rounding, which makes its inverse meaningless."""
        if self.is_factorised:
            return self.invert_factors(), self.has_zero_pivot()
        inverse = self.invert_stack()
        return inverse, self.if_finite(~(self.sensitivity(inverse) <= 0.25))

    def has_zero_pivot(self) -> Any:
        """Whether a pivot is no more than the rounding error of the terms that it came from."""
        xp = self.xp
        terms = self.matrix.diagonal() if self.lu is None else self.abs_diagonal(xp.tril(self.lu, -1), self.lu)
        return (abs(self.pivots()) <= 4 * xp.finfo(terms.dtype).eps * terms).any()

    def sensitivity(self, inverse: Any) -> Any:
        """A condition number of each matrix that scaling its rows and columns does not change, times the precision."""
        rows = self.abs_diagonal(self.matrix, inverse)
        return (extreme(self.xp, rows, -1) * self.xp.finfo(rows.dtype).eps)[..., None, None]

    def unless_singular(self, x: Any, singular: Any) -> Any:
        """x, which was computed from the inverse, with the refusal or the NaN for a singular matrix."""
        if self.none_of(singular):
            return x
        if self.guarded:
            return nan_where(self.xp, x, singular)
        return checked(self.xp, x, singular, f"{self.name} is singular, so it has no inverse", self.name)

    def if_finite(self, flags: Any) -> Any:
        """A flag for each matrix, cleared for one that holds inf or NaN: that gives NaN, and is no error."""
        return flags & self.xp.isfinite(self.matrix).all(-1).all(-1)[..., None, None]

    def redo_by_svd(self, adjugates: Any, inaccurate: Any) -> Any:
        """The adjugates, with the inaccurate ones computed again. It selects by `where`, so that it can be traced."""
        xp = self.xp

        def redone() -> Any:
            # The derivative of an SVD is finite only at distinct singular values, so the other matrices are replaced.
            distinct = xp.diag(xp.ones_like(self.matrix).reshape(-1, self.matrix.shape[-1])[0].cumsum(0))
            return xp.where(inaccurate, adjugate(xp, xp.where(inaccurate, self.matrix, distinct)), adjugates)

        return adjugates if 0 in self.matrix.shape else branch(xp, inaccurate.any(), redone, adjugates)

    def none_of(self, flags: Any) -> bool:
        """Whether it is known that no flag is set."""
        return truth(self.xp, flags.any()) is False

    def abs_diagonal(self, a: Any, b: Any) -> Any:
        """The diagonal of |a| @ |b|."""
        return abs(a * b.swapaxes(-2, -1)).sum(-1)

    def pivots(self) -> Any:
        """With signs that make their product the determinant."""
        xp, diagonal = self.xp, self.lu.diagonal()
        rows = xp.ones_like(self.swaps).cumsum(0) - 1 + self.FIRST_ROW
        return xp.where(self.swaps == rows, diagonal, -diagonal)

    def invert_factors(self) -> Any:
        return self.substitute(self.xp.diag(self.xp.ones_like(self.lu[0])), False)

    def invert_stack(self) -> Any:
        """The inverse of each matrix, without factors. It is not finite for one that is exactly singular."""
        return self.xp.linalg.inv(self.matrix)

    def substitute(self, b: Any, transposed: bool) -> Any:
        """Solve by forward and back substitution in the factors."""
        raise NotImplementedError


class ScipyFactors(Factors):
    """For a library with its own counterpart of `scipy.linalg`."""

    def __init__(self, xp: Any, matrix: Any, name: str, guarded: bool, linalg: Any) -> None:
        super().__init__(xp, matrix, name, guarded)
        self.lu_solve = linalg.lu_solve
        if matrix.ndim == 2 and matrix.shape[0]:
            self.lu, self.swaps = linalg.lu_factor(matrix, check_finite=False)
            self.is_factorised = True

    def substitute(self, b: Any, transposed: bool) -> Any:
        return self.lu_solve((self.lu, self.swaps), b, trans=int(transposed), check_finite=False)


class TorchFactors(Factors):
    """By the routines of PyTorch that do not raise."""

    FIRST_ROW = 1

    def __init__(self, xp: Any, matrix: Any, name: str, guarded: bool) -> None:
        super().__init__(xp, matrix, name, guarded)
        if matrix.ndim == 2 and matrix.shape[0]:
            self.lu, self.swaps, _ = xp.linalg.lu_factor_ex(matrix)
            self.is_factorised = True

    def invert_stack(self) -> Any:
        return self.xp.linalg.inv_ex(self.matrix)[0]

    def substitute(self, b: Any, transposed: bool) -> Any:
        columns = b if b.ndim == 2 else b[:, None]
        return self.xp.linalg.lu_solve(self.lu, self.swaps, columns, adjoint=transposed).reshape(b.shape)


class LapackFactors(Factors):
    """For NumPy. One large matrix is factorised by LAPACK: by Cholesky if it can be, and otherwise by LU."""

    LARGE = 32  # a smaller matrix is not worth loading SciPy for

    def __init__(self, xp: Any, matrix: Any, name: str, guarded: bool, symmetric: bool) -> None:
        super().__init__(xp, matrix, name, guarded)
        self.inverse: Any = None
        if matrix.ndim > 2 or len(matrix) < self.LARGE or not xp.isfinite(matrix.sum()):
            return
        self.is_factorised = True
        if symmetric or ((matrix[0] == matrix[:, 0]).all() and (matrix == matrix.T).all()):
            self.cholesky, failed = self.lapack("potrf", matrix.T if matrix.flags.c_contiguous else matrix)
            if not failed:
                return
        self.lu, self.swaps, _ = self.lapack("getrf", matrix)

    def lapack(self, routine: str, *args: Any, **options: Any) -> Any:
        from scipy.linalg import lapack

        return getattr(lapack, ("s" if self.matrix.dtype == self.xp.float32 else "d") + routine)(*args, **options)

    def det(self) -> Any:
        if not self.is_factorised:
            return super().det()
        return self.xp.sign(self.pivots()).prod() * self.xp.exp(self.logdet())

    def solve(self, b: Any, transposed: bool = False) -> Any:
        """For many columns, a product with the inverse is the quicker."""
        if self.is_factorised and 0 < b.size <= self.matrix.size:
            return super().solve(b, transposed)
        if self.inverse is None:
            self.inverse = self.inv()
        return (self.inverse.T if transposed else self.inverse) @ b

    def none_of(self, flags: Any) -> bool:
        return not self.xp.count_nonzero(flags)  # several times quicker than `any` on a few

    def if_finite(self, flags: Any) -> Any:
        return flags if self.none_of(flags) else super().if_finite(flags)

    def redo_by_svd(self, adjugates: Any, inaccurate: Any) -> Any:
        if not self.none_of(inaccurate):
            chosen = inaccurate[..., 0, 0]
            adjugates[chosen] = adjugate(self.xp, self.matrix[chosen])
        return adjugates

    def abs_diagonal(self, a: Any, b: Any) -> Any:
        return self.xp.einsum("...ij,...ji->...i", abs(a), abs(b))

    def pivots(self) -> Any:
        return self.xp.square(self.cholesky.diagonal()) if self.lu is None else super().pivots()

    def invert_factors(self) -> Any:
        xp = self.xp
        if self.lu is not None:
            work = int(self.lapack("getri_lwork", len(self.lu))[0])
            return xp.ascontiguousarray(self.lapack("getri", self.lu, self.swaps, lwork=work)[0])
        upper = self.lapack("potri", self.cholesky)[0]
        inverse = xp.add(upper, upper.T, order="C")
        xp.fill_diagonal(inverse, upper.diagonal())
        return inverse

    def invert_stack(self) -> Any:
        xp = self.xp
        try:
            return xp.linalg.inv(self.matrix)
        except xp.linalg.LinAlgError:
            singular = (xp.linalg.slogdet(self.matrix)[0] == 0)[..., None, None]
            identity = xp.eye(self.matrix.shape[-1], dtype=self.matrix.dtype)
            return nan_where(xp, xp.linalg.inv(xp.where(singular, identity, self.matrix)), singular)

    def substitute(self, b: Any, transposed: bool) -> Any:
        if self.lu is None:
            return self.lapack("potrs", self.cholesky, b)[0]
        return self.lapack("getrs", self.lu, self.swaps, b, trans=int(transposed))[0]

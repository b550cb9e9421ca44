"""Determinants, inverses and solves.

`Factors` holds the mathematics, and its subclasses only call their library. `is_singular` is the one test for all.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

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


def balanced_svd(xp: Any, matrix: Any) -> tuple[Any, Any, Any, Any, Any]:
    """The SVD of a matrix whose rows and columns are scaled to about 1, which makes small singular values accurate.

    With u, s and vt come the power of two by which each entry was divided, and that by which the determinant was.
    The singular values are NaN for a matrix that is not finite.
    """
    finite = xp.isfinite(matrix).all(-1).all(-1)[..., None]
    matrix = xp.where(finite[..., None], matrix, 0)  # an SVD refuses any other
    rows = binary_exponents(xp, matrix, -1)[..., :, None]
    columns = binary_exponents(xp, times_power_of_two(xp, matrix, -rows), -2)[..., None, :]
    u, s, vt = xp.linalg.svd(times_power_of_two(xp, matrix, -rows - columns))
    total = (rows.sum((-2, -1)) + columns.sum((-2, -1)))[..., None, None]
    return u, xp.where(finite, s, math.nan), vt, rows + columns, total


def signed_minors(xp: Any, u: Any, s: Any, vt: Any) -> Any:
    """For each singular value, the product of the others, with the sign of the determinant."""
    is_diagonal = xp.diag(xp.ones_like(s.reshape(-1, s.shape[-1])[0])) > 0
    return xp.sign(xp.linalg.det(u @ vt))[..., None] * xp.where(is_diagonal, 1, s[..., None, :]).prod(-1)


def from_svd(xp: Any, u: Any, weights: Any, vt: Any, exponents: Any) -> Any:
    """v @ diag(weights) @ u.T, with the scaling of `balanced_svd` undone."""
    return times_power_of_two(xp, (u * weights[..., None, :]) @ vt, exponents).swapaxes(-2, -1)


def adjugate(xp: Any, matrix: Any) -> Any:
    """det(A) * inv(A) from the singular values. It has no division, so it is finite at a singular matrix."""
    if 0 in matrix.shape:
        return matrix + 0
    u, s, vt, exponents, total = balanced_svd(xp, matrix)
    return from_svd(xp, u, signed_minors(xp, u, s, vt), vt, total - exponents)


def deflated(xp: Any, matrix: Any) -> Any:
    """The adjugate, inv(A) - R and det(A) * R, stacked. R is the term of inv(A) from the least singular value.

    All are finite at a singular matrix. Further singular values of 0 are raised, by far less than a rounding error.
    """
    if 0 in matrix.shape:
        return xp.stack([matrix] * 3)
    u, s, vt, exponents, total = balanced_svd(xp, matrix)
    s, is_least = s.clip(xp.finfo(s.dtype).eps ** 2), xp.ones_like(s).cumsum(-1) == s.shape[-1]
    minors = signed_minors(xp, u, s, vt)
    whole = from_svd(xp, u, minors, vt, total - exponents)
    rest = from_svd(xp, u, xp.where(is_least, 0, 1 / s), vt, -exponents)
    return xp.stack([whole, rest, from_svd(xp, u, xp.where(is_least, minors, 0), vt, total - exponents)])


def inversion_errors(xp: Any, matrix: Any, inverse: Any) -> tuple[Any, Any]:
    """Two measures from the trace of matrix @ inverse, neither of which depends on the scales of rows and columns.

    The first is the most by which rounding the entries changes the determinant, as a fraction of it. The second is how
    far the trace is from n. That tells a sparse singular matrix, whose LU has rounding errors where it has zeros.
    """
    terms = matrix * inverse.swapaxes(-2, -1)
    rounding = xp.finfo(terms.dtype).eps * abs(terms).sum((-2, -1))
    return rounding[..., None, None], abs(terms.sum((-2, -1)) - matrix.shape[-1])[..., None, None]


def is_singular(xp: Any, matrix: Any, inverse: Any) -> Any:
    """Whether each matrix is singular to within rounding. One that holds inf or NaN is not: it gives NaN."""
    rounding, residual = inversion_errors(xp, matrix, inverse)
    flags = ~((rounding < 0.5) & (residual < 2 * rounding + xp.finfo(inverse.dtype).eps ** 0.25))
    if truth(xp, flags.any()) is False:
        return flags
    return flags & xp.isfinite(matrix).all(-1).all(-1)[..., None, None]


def checked_inverse(xp: Any, matrix: Any) -> Any:
    """The library's inverse. The library itself refuses a singular matrix only if a pivot is exactly 0, or never."""
    inverse = xp.linalg.inv(matrix)
    return checked(xp, inverse, is_singular(xp, matrix, inverse), "a matrix is singular, so it has no inverse")


def refined_solve(matrix: Any, inverse: Any, b: Any, transposed: bool) -> Any:
    """A solve by the inverse, with two steps of iterative refinement that bring its residual down to rounding.

    All the solves with a stack then share one inverse. Under XLA they must: two batched LAPACK calls that run side by
    side can wait for each other's threads for ever.
    """
    if transposed:
        matrix, inverse = matrix.swapaxes(-2, -1), inverse.swapaxes(-2, -1)
    x = inverse @ b
    for _ in range(2):
        x = x + inverse @ (b - matrix @ x)
    return x


def checked_solve(xp: Any, matrix: Any, b: Any, transposed: bool = False) -> Any:
    """A solve, with the check of `checked_inverse`."""
    inverse = xp.linalg.inv(matrix)
    if matrix.ndim > 2:
        solution = refined_solve(matrix, inverse, b, transposed)
    else:
        solution = xp.linalg.solve(matrix.swapaxes(-2, -1) if transposed else matrix, b)
    singular = is_singular(xp, matrix, inverse)
    return checked(xp, solution, singular if b.ndim > 1 else singular[0], "a matrix is singular, so it has no inverse")


def signed_log(xp: Any, sign: Any, log_magnitude: Any) -> Any:
    """The logarithm of a number that is given as `slogdet` gives it. It is NaN for a negative one."""
    return nan_where(xp, log_magnitude, sign < 0)


class Factors:
    """A matrix, or a stack of them. A subclass may factorise a single matrix, once for all the functions of it.

    The inverse of a singular matrix is refused, unless it is `guarded`: then it is NaN.
    """

    FIRST_ROW = 0  # how `swaps` numbers the rows
    LARGE = 32  # a smaller matrix is as quick to invert as to solve with

    def __init__(self, xp: Any, matrix: Any, name: str, guarded: bool) -> None:
        self.xp = xp
        self.matrix, self.name, self.guarded = matrix, name or "the matrix", guarded
        self.is_factorised = False
        self.lu: Any = None
        self.swaps: Any = None
        self.is_invertible = False  # known to be so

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
        inverse = self.invert()
        return self.unless_singular(inverse, lambda: inverse)

    def solve(self, b: Any, transposed: bool = False) -> Any:
        """inv(A) @ b, or inv(A).T @ b. Never just that product, whose residual grows with the condition number."""
        if 0 in b.shape:
            return b
        solution = self.substitute(b, transposed) if self.is_factorised else self.solve_stack(b, transposed)
        return self.unless_singular(solution, self.invert)

    def adjugate(self) -> Any:
        """det(A) * inv(A). Where A is nearly singular, it comes from the singular values instead."""
        det, inverse, inaccurate = self.det_and_inverse()
        return self.redo_by_svd(det * inverse, inaccurate, adjugate)

    def deflated(self) -> Any:
        """Like the function of this name, but R is 0 unless A is nearly singular."""
        det, inverse, inaccurate = self.det_and_inverse()
        parts = self.xp.stack([det * inverse, inverse, self.xp.zeros_like(inverse)])
        return self.redo_by_svd(parts, inaccurate, deflated)

    def det_and_inverse(self) -> tuple[Any, Any, Any]:
        """With them comes whether their product is inaccurate, for each matrix."""
        xp, det, inverse = self.xp, self.det()[..., None, None], self.invert()
        tolerance = self.matrix.shape[-1] * xp.finfo(det.dtype).eps ** 0.75
        rounding, residual = inversion_errors(xp, self.matrix, inverse)
        is_accurate = (rounding + residual <= tolerance) & xp.isfinite(det) & (det != 0)
        return det, inverse, ~is_accurate

    def invert(self) -> Any:
        return self.invert_factors() if self.is_factorised else self.invert_stack()

    def may_be_singular(self) -> Any:
        """Whether the condition number is anywhere near 1/eps. Two solves estimate it, as in Hager's method."""
        xp = self.xp
        probe = xp.sin(xp.ones_like(self.matrix[0]).cumsum(0))
        largest_column = self.substitute(xp.sign(self.substitute(probe, True)), False)
        condition = abs(self.matrix).sum(-1).max() * abs(largest_column).max()
        return ~(condition * xp.finfo(probe.dtype).eps < 0.01)

    def unless_singular(self, x: Any, inverse: Callable[[], Any]) -> Any:
        """x, with the refusal or the NaN for a singular matrix. An estimate spares most large ones the test."""
        xp = self.xp

        def test() -> Any:
            flags = is_singular(xp, self.matrix, inverse())
            return flags if self.matrix.ndim > 2 else flags[0, 0]

        if self.is_invertible:
            return x
        if self.is_factorised and self.matrix.shape[0] >= self.LARGE:
            is_doubtful = self.may_be_singular()
            singular = branch(xp, is_doubtful, test, is_doubtful)
        else:
            singular = test()
        if self.none_of(singular):
            self.is_invertible = True
            return x
        if self.guarded:
            return nan_where(xp, x, singular)
        return checked(xp, x, singular, f"{self.name} is singular, so it has no inverse", self.name)

    def redo_by_svd(self, quick: Any, inaccurate: Any, careful: Callable[..., Any]) -> Any:
        """`quick`, with `careful` of each matrix that is inaccurate. It selects by `where`, so it can be traced."""
        xp = self.xp

        def redone() -> Any:
            # The derivative of an SVD is finite only at distinct singular values, so the other matrices are replaced.
            distinct = xp.diag(xp.ones_like(self.matrix).reshape(-1, self.matrix.shape[-1])[0].cumsum(0))
            return xp.where(inaccurate, careful(xp, xp.where(inaccurate, self.matrix, distinct)), quick)

        return quick if 0 in self.matrix.shape else branch(xp, inaccurate.any(), redone, quick)

    def none_of(self, flags: Any) -> bool:
        """Whether it is known that no flag is set."""
        return truth(self.xp, flags.any()) is False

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

    def solve_stack(self, b: Any, transposed: bool) -> Any:
        """The solution for each matrix, without factors. It is not finite for one that is exactly singular."""
        return refined_solve(self.matrix, self.invert_stack(), b, transposed)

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

    def solve_stack(self, b: Any, transposed: bool) -> Any:
        lu, swaps, _ = self.xp.linalg.lu_factor_ex(self.matrix)
        return self.xp.linalg.lu_solve(lu, swaps, b, adjoint=transposed)

    def substitute(self, b: Any, transposed: bool) -> Any:
        columns = b if b.ndim == 2 else b[:, None]
        return self.xp.linalg.lu_solve(self.lu, self.swaps, columns, adjoint=transposed).reshape(b.shape)


class LapackFactors(Factors):
    """For NumPy. One large matrix is factorised by LAPACK: by Cholesky if it can be, and otherwise by LU.

    A small one is not worth loading SciPy for.
    """

    def __init__(self, xp: Any, matrix: Any, name: str, guarded: bool, symmetric: bool) -> None:
        super().__init__(xp, matrix, name, guarded)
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

    def none_of(self, flags: Any) -> bool:
        return not self.xp.count_nonzero(flags)  # several times quicker than `any` on a few

    def redo_by_svd(self, quick: Any, inaccurate: Any, careful: Callable[..., Any]) -> Any:
        if not self.none_of(inaccurate):
            chosen = inaccurate[..., 0, 0]
            quick[..., chosen, :, :] = careful(self.xp, self.matrix[chosen])
        return quick

    def pivots(self) -> Any:
        return self.xp.square(self.cholesky.diagonal()) if self.lu is None else super().pivots()

    def invert_factors(self) -> Any:
        xp = self.xp
        if self.lu is not None:
            work = int(self.lapack("getri_lwork", len(self.lu))[0])
            inverse, failed = self.lapack("getri", self.lu, self.swaps, lwork=work)
            return xp.full_like(self.matrix, math.nan) if failed else xp.ascontiguousarray(inverse)
        upper = self.lapack("potri", self.cholesky)[0]
        inverse = xp.add(upper, upper.T, order="C")
        xp.fill_diagonal(inverse, upper.diagonal())
        return inverse

    def invert_stack(self) -> Any:
        return self.or_nan(self.xp.linalg.inv, self.matrix)

    def solve_stack(self, b: Any, transposed: bool) -> Any:
        return self.or_nan(self.xp.linalg.solve, self.matrix.mT if transposed else self.matrix, b)

    def or_nan(self, routine: Callable[..., Any], matrix: Any, *args: Any) -> Any:
        """NumPy's `inv` or `solve`, with NaN for each matrix at which it would raise."""
        xp = self.xp
        try:
            return routine(matrix, *args)
        except xp.linalg.LinAlgError:
            singular = (xp.linalg.slogdet(matrix)[0] == 0)[..., None, None]
            result = routine(xp.where(singular, xp.eye(matrix.shape[-1], dtype=matrix.dtype), matrix), *args)
            return nan_where(xp, result, singular if result.ndim > 1 else singular[0])

    def substitute(self, b: Any, transposed: bool) -> Any:
        if self.lu is None:
            return self.lapack("potrs", self.cholesky, b)[0]
        return self.lapack("getrs", self.lu, self.swaps, b, trans=int(transposed))[0]

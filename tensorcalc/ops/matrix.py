"""Functions of a matrix, or of each matrix of a stack.

A plan factorises the matrix in one step, and reads each function from the factors in another. The template of a
factorisation also gets the matrix's {name}, whether it is {symmetric}, and whether it is {guarded}: a condition may
exclude some matrices of the stack, so one that cannot be factorised gives NaN and not an error.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime.checks import checked, nan_where
from .record import Arrays, Layout, Op, Typeset
from .symbolic import summed_like

_SINGULAR = 1e13  # a condition number at which finite differences tell nothing

lu = Op(
    "factor",
    "(n,n)->(n,n)",
    public=False,
    noun="factors",
    arrays=Arrays(
        "ScipyFactors(xp, {0}, {name}, {guarded}, linalg)",
        numpy="LapackFactors(xp, {0}, {name}, {guarded}, {symmetric})",
        torch="TorchFactors(xp, {0}, {name}, {guarded})",
        exported="{0}",
    ),
    cost=2 / 3,
)


def _determinant_in_sympy(sp: Any, A: Any) -> Any:
    """For given sizes, by Leibniz's formula, since SymPy's own methods expand and simplify the entries."""
    if not isinstance(A, sp.MatrixBase):
        return sp.Determinant(A)
    rows = range(A.rows)
    return sp.Add(*(sp.LeviCivita(*p) * sp.Mul(*(A[i, p[i]] for i in rows)) for p in itertools.permutations(rows)))


def _inverse_in_sympy(sp: Any, A: Any, i: Any, j: Any) -> Any:
    if not isinstance(A, sp.MatrixBase):
        return sp.Inverse(A)[i, j]
    return (-1) ** (i + j) * _determinant_in_sympy(sp, A.minor_submatrix(j, i)) / _determinant_in_sympy(sp, A)


def _is_singular(A: Any) -> Any:
    return (np.linalg.slogdet(A).sign == 0) | (np.linalg.cond(A) > _SINGULAR if A.size else False)


def _reference_inverse(A: Any) -> Any:
    singular = _is_singular(A)[..., None, None]
    return np.where(singular, np.nan, np.linalg.inv(np.where(singular, np.eye(A.shape[-1]), A)))


det: Op = Op(
    "det",
    "(n,n)->()",
    partials=lambda A, p, q: [adjugate(A)[q, p]],
    overflows=True,
    commutes_with_transpose=True,
    reference=np.linalg.det,
    typeset=Typeset(r"\det", unicode=Layout("det($x)"), latex=Layout(r"\det $x", "open")),
    sympy=_determinant_in_sympy,
    factorisation=lu,
    arrays=Arrays("{0}.det()", exported="xp.linalg.det({0})"),
    cost=0,
)

logdet = Op(
    "logdet",
    "(n,n)->()",
    partials=lambda A, p, q: [inv(A)[q, p]],
    has_poles=True,
    commutes_with_transpose=True,
    reference=lambda A: np.where(_is_singular(A), np.nan, np.linalg.slogdet(A).logabsdet),
    condition=np.linalg.cond,
    typeset=Typeset(unicode=Layout("log|det $x|"), latex=Layout(r"\log \lvert \det $x \rvert", "open")),
    sympy=lambda sp, A: sp.log(sp.Abs(_determinant_in_sympy(sp, A), evaluate=False)),
    factorisation=lu,
    arrays=Arrays("{0}.logdet()", exported="xp.linalg.slogdet({0})[1]"),
    cost=0,
)

# What the algebra makes of log(det(A)). Unlike `logdet`, it is NaN at a negative determinant.
log_of_det = Op(
    "log_of_det",
    "(n,n)->()",
    public=False,
    partials=logdet.partials,
    has_poles=True,
    commutes_with_transpose=True,
    factorisation=lu,
    arrays=Arrays("{0}.log_of_det()", exported="signed_log(xp, *xp.linalg.slogdet({0}))"),
    cost=0,
)


def _inverse_partials(A: Any, i: Any, j: Any, p: Any, q: Any) -> list[Any]:
    return [-inv(A)[i, p] * inv(A)[q, j]]


inv: Op = Op(
    "inv",
    "(n,n)->(n,n)",
    partials=_inverse_partials,
    has_poles=True,
    commutes_with_transpose=True,
    reference=_reference_inverse,
    condition=np.linalg.cond,
    typeset=Typeset(unicode=Layout("$atom⁻¹"), latex=Layout("$atom^{-1}")),
    sympy=_inverse_in_sympy,
    factorisation=lu,
    arrays=Arrays("{0}.inv()", exported="checked_inverse(xp, {0})"),
    cost=4 / 3,
)


def _adjugate_partials(A: Any, i: Any, j: Any, p: Any, q: Any) -> list[Any]:
    """The Hessian of det, in terms that are finite at a singular matrix.

    With X ∧ Y = X[i,j] Y[q,p] - X[i,p] Y[q,j], it is det(A) inv(A) ∧ inv(A). Now R ∧ R is 0 for any R of rank one. So
    with G = inv(A) - R and N = det(A) R, it is adjugate(A) ∧ G + G ∧ N, and R can take the pole out of the inverse.
    """
    X, G, N = deflated_adjugate(A), deflated_inverse(A), residue(A)
    return [X[i, j] * G[q, p], -X[i, p] * G[q, j], G[i, j] * N[q, p], -G[i, p] * N[q, j]]


# What the algebra makes of det(A) * inv(A). It is finite at a singular matrix.
adjugate: Op = Op(
    "adjugate",
    "(n,n)->(n,n)",
    public=False,
    partials=_adjugate_partials,
    has_poles=True,
    commutes_with_transpose=True,
    factorisation=lu,
    arrays=Arrays("{0}.adjugate()", exported="adjugate(xp, {0})"),
    cost=4 / 3,
)

assert lu.arrays
deflation = Op(
    "deflate",
    "(n,n)->(n,n)",
    public=False,
    noun="parts",
    arrays=Arrays(
        f"{lu.arrays.default}.deflated()",
        numpy=f"{lu.arrays.numpy}.deflated()",
        torch=f"{lu.arrays.torch}.deflated()",
        exported="deflated(xp, {0})",
    ),
    cost=2,
)


def _part_of_deflation(name: str, position: int, partials: Callable[..., Any], in_print: Callable[..., Any]) -> Op:
    """One of the matrices of `_adjugate_partials`. Any R will do there, so it is constant, and in print it is 0."""
    arrays = Arrays(f"{{0}}[{position}].copy()", torch=f"{{0}}[{position}].clone()")
    return Op(
        name,
        "(n,n)->(n,n)",
        public=False,
        partials=partials,
        in_print=in_print,
        has_poles=True,
        factorisation=deflation,
        arrays=arrays,
        cost=0,
    )


deflated_adjugate: Op = _part_of_deflation(
    "deflated_adjugate", 0, _adjugate_partials, lambda A, i, j: adjugate(A)[i, j]
)
deflated_inverse: Op = _part_of_deflation("deflated_inverse", 1, _inverse_partials, lambda A, i, j: inv(A)[i, j])
residue: Op = _part_of_deflation(
    "residue", 2, lambda A, i, j, p, q: [residue(A)[i, j] * inv(A)[q, p]], lambda A, i, j: 0
)


def cholesky_or_nan(xp: Any, A: Any) -> Any:
    """NumPy's factor of each matrix, with NaN for one that has none, as JAX and CuPy give."""
    try:
        return xp.linalg.cholesky(A)
    except xp.linalg.LinAlgError:
        return xp.stack([cholesky_or_nan(xp, one) for one in A]) if A.ndim > 2 else xp.full_like(A, xp.nan)


def torch_cholesky_or_nan(xp: Any, A: Any) -> Any:
    factor, failures = xp.linalg.cholesky_ex(A)
    return nan_where(xp, factor, (failures != 0)[..., None, None])


def positive_definite(xp: Any, factor: Any, A: Any, name: str, guarded: bool) -> Any:
    """The factor of A, if it has one. It is NaN throughout if A is not finite."""
    is_finite, succeeded = (xp.isfinite(x).all(-1).all(-1)[..., None, None] for x in (A, factor))
    if not guarded:
        message = f"{name or 'the matrix'} is not positive definite, so it has no Cholesky factor"
        factor = checked(xp, factor, is_finite & ~succeeded, message, name)
    return nan_where(xp, factor, ~(is_finite & succeeded))


cholesky = Op(
    "cholesky",
    "(n,n)->(n,n)",
    public=False,
    noun="factor",
    arrays=Arrays(
        "positive_definite(xp, xp.linalg.cholesky({0}), {0}, {name}, {guarded})",
        numpy="positive_definite(xp, cholesky_or_nan(xp, {0}), {0}, {name}, {guarded})",
        torch="positive_definite(xp, torch_cholesky_or_nan(xp, {0}), {0}, {name}, {guarded})",
        routines=(positive_definite, cholesky_or_nan, torch_cholesky_or_nan),
    ),
    cost=1 / 3,
)


def _cholesky_partials(A: Any, i: Any, j: Any, p: Any, q: Any) -> list[Any]:
    """dL = L Φ(L⁻¹ dA L⁻ᵀ), where Φ keeps what is below the diagonal, and half of the diagonal."""
    L, k = chol(A), summed_like(j)
    return [(k > j) * L[i, k] * inv(L)[k, p] * inv(L)[j, q], L[i, j] * inv(L)[j, p] * inv(L)[j, q] / 2]


def _reference_cholesky(A: Any) -> Any:
    """Column by column. The root of a negative pivot is NaN."""
    L = np.zeros_like(A)
    for j in range(A.shape[-1]):
        column = A[..., j:, j] - np.einsum("...ik,...k->...i", L[..., j:, :j], L[..., j, :j])
        L[..., j:, j] = column / np.sqrt(column[..., :1])
    return np.where(np.isfinite(L).all(axis=(-2, -1), keepdims=True), L, np.nan)


def _cholesky_in_sympy(sp: Any, A: Any, i: Any, j: Any) -> Any:
    if not isinstance(A, sp.MatrixBase):
        return None
    if j > i:
        return sp.S.Zero
    rest = A[i, j] - sum(_cholesky_in_sympy(sp, A, i, k) * _cholesky_in_sympy(sp, A, j, k) for k in range(j))
    return sp.sqrt(rest) if i == j else rest / _cholesky_in_sympy(sp, A, j, j)


chol: Op = Op(
    "chol",
    "(n,n)->(n,n)",
    aliases=("cholesky",),
    requires_symmetric=True,
    partials=_cholesky_partials,
    has_poles=True,
    reference=_reference_cholesky,
    condition=np.linalg.cond,
    sympy=_cholesky_in_sympy,
    factorisation=cholesky,
    arrays=Arrays("{0}.copy()", torch="{0}.clone()"),
    cost=0,
)


def eigendecomposition(xp: Any, A: Any) -> tuple[Any, Any]:
    """The eigenvalues, ascending, and the eigenvectors as columns. All are NaN for a matrix that is not finite.

    In each vector, the entry of largest magnitude is positive. Among some that tie up to rounding, the first is.
    """
    if 0 in A.shape:
        return A.sum(-1), A
    is_finite = xp.isfinite(A).all(-1).all(-1)[..., None, None]
    values, vectors = xp.linalg.eigh(xp.where(is_finite, A, 0))
    ties = abs(vectors) >= (1 - xp.finfo(A.dtype).eps ** 0.5) * xp.amax(abs(vectors), -2)[..., None, :]
    signs = xp.where(ties & (ties.cumsum(-2) == 1), xp.sign(vectors), 0).sum(-2)[..., None, :]
    return nan_where(xp, values, ~is_finite[..., 0]), nan_where(xp, vectors * signs, ~is_finite)


eigh = Op(
    "eigh",
    "(n,n)->(n,n)",
    public=False,
    noun="decomposition",
    arrays=Arrays("eigendecomposition(xp, {0})", routines=(eigendecomposition,)),
    cost=9,
)


def _reference_eigenvectors(A: Any) -> Any:
    """NaN where two eigenvalues are equal, since any rotation of their vectors would then do."""
    vectors = np.linalg.eigh(A).eigenvectors
    if not vectors.size:
        return vectors
    largest = np.abs(vectors).round(8).argmax(axis=-2, keepdims=True)
    vectors = vectors * np.sign(np.take_along_axis(vectors, largest, axis=-2))
    return np.where(_eigenvector_condition(A)[..., None, None] > _SINGULAR, np.nan, vectors)


def _eigenvector_condition(A: Any) -> Any:
    """The largest eigenvalue over the smallest gap between two."""
    values = np.linalg.eigvalsh(A)
    gap = np.diff(values).min(axis=-1, initial=np.inf)
    return np.where(gap > 0, np.abs(values).max(axis=-1) / gap, np.inf)


def _eigenvector_partials(A: Any, i: Any, k: Any, p: Any, q: Any) -> list[Any]:
    """dvₖ = Σ vⱼ (vⱼᵀ dA vₖ) / (λₖ − λⱼ), over j ≠ k."""
    V, values, j = eigvecs(A), eigvals(A), summed_like(k)
    return [(j != k) * V[i, j] * V[p, j] * V[q, k] / (values[k] - values[j])]


eigvals: Op = Op(
    "eigvals",
    "(n,n)->(n)",
    aliases=("eigvalsh",),
    requires_symmetric=True,
    partials=lambda A, k, p, q: [eigvecs(A)[p, k] * eigvecs(A)[q, k]],
    reference=np.linalg.eigvalsh,
    condition=_eigenvector_condition,
    factorisation=eigh,
    arrays=Arrays("{0}[0].copy()", torch="{0}[0].clone()"),
    cost=0,
)

eigvecs: Op = Op(
    "eigvecs",
    "(n,n)->(n,n)",
    requires_symmetric=True,
    partials=_eigenvector_partials,
    has_poles=True,
    reference=_reference_eigenvectors,
    condition=_eigenvector_condition,
    factorisation=eigh,
    arrays=Arrays("{0}[1].copy()", torch="{0}[1].clone()"),
    cost=0,
)

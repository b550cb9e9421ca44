"""Functions of a matrix, or of each matrix of a stack.

A plan factorises the matrix in one step, and reads each function from the factors in another. The template of a
factorisation also gets the matrix's {name}, whether it is {symmetric}, and whether it is {guarded}: a condition may
exclude some matrices of the stack, so one that cannot be factorised gives NaN and not an error.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from .record import Arrays, Layout, Op, Typeset

_SINGULAR = 1e13  # a condition number at which finite differences tell nothing

lu = Op(
    "factor",
    "(n,n)->(n,n)",
    public=False,
    noun="factors",
    arrays=Arrays(
        "Factors(xp, {0}, {name}, {guarded}, linalg)",
        numpy="Factors({0}, {symmetric}, {name}, {guarded})",
        torch="Factors(xp, {0}, {name}, {guarded})",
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

inv: Op = Op(
    "inv",
    "(n,n)->(n,n)",
    partials=lambda A, i, j, p, q: [-inv(A)[i, p] * inv(A)[q, j]],
    has_poles=True,
    commutes_with_transpose=True,
    reference=_reference_inverse,
    condition=np.linalg.cond,
    typeset=Typeset(unicode=Layout("$atom⁻¹"), latex=Layout("$atom^{-1}")),
    sympy=_inverse_in_sympy,
    factorisation=lu,
    arrays=Arrays("{0}.inv()", exported="xp.linalg.inv({0})"),
    cost=4 / 3,
)

# What the algebra makes of det(A) * inv(A). It is finite at a singular matrix.
adjugate: Op = Op(
    "adjugate",
    "(n,n)->(n,n)",
    public=False,
    partials=lambda A, i, j, p, q: [adjugate(A)[i, j] * inv(A)[q, p], -det(A) * inv(A)[i, p] * inv(A)[q, j]],
    has_poles=True,
    commutes_with_transpose=True,
    factorisation=lu,
    arrays=Arrays("{0}.adjugate()", exported="adjugate(xp, {0})"),
    cost=4 / 3,
)

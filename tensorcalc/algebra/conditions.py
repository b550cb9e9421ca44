"""Relations between indices. Deltas, the user's conditions and the range of a padded read are all `Cond`s."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from .indices import (
    Affine,
    Dim,
    Index,
    Renaming,
    Sub,
    affine_sum,
    as_affine,
    combine,
    indices_in,
    last,
    order,
    rename,
)
from .prover import ANY_SIZES, Prover

Relation: TypeAlias = Literal["==", "!=", ">="]


class Cond(NamedTuple):
    """form == 0, form != 0 or form >= 0. Build one with `compare`."""

    op: Relation
    form: Affine

    @property
    def indices(self) -> list[Index]:
        return list(dict.fromkeys(indices_in([self.form])))

    @property
    def order(self) -> tuple[Any, ...]:
        return (ord(self.op[0]), order(self.form))

    @property
    def pair(self) -> tuple[Index, Index] | None:
        """The two indices of a plain delta, whose axes have one size."""
        if self.op == "==" and not self.form.const and len(self.form.terms) == 2:
            (i, a), (j, b) = self.form.terms
            if isinstance(i, Index) and isinstance(j, Index) and i.dim is j.dim and a == -b:
                return i, j
        return None

    def renamed(self, renaming: Renaming) -> Cond:
        return _normal(self.op, rename(self.form, renaming))

    def solve(self, index: Index) -> Sub | None:
        """What an equation makes `index` equal to, if that is a subscript free of it."""
        a = dict(self.form.terms).get(index, 0)
        if self.op != "==" or abs(a) != 1:
            return None
        value = combine([(self.form, -a), (index, 1)])
        return None if index in indices_in([value]) else value


def compare(left: Sub, op: str, right: Sub) -> Cond:
    """The condition `left op right`, for op among < <= > >= == !=."""
    if op in ("<", "<="):
        left, right = right, left
    form = combine([(left, 1), (right, -1)], -(op in ("<", ">")))
    return _normal("==" if op == "==" else "!=" if op == "!=" else ">=", form)


def in_range(sub: Sub, dim: Dim) -> list[Cond]:
    """The conditions, if any are needed, for `sub` to be a position of `dim`."""
    if isinstance(sub, Index) and sub.dim is dim:
        return []
    return [cond for cond in (compare(sub, ">=", Affine(0)), compare(sub, "<=", last(dim))) if not decide(cond)]


def _normal(op: Relation, sub: Sub) -> Cond:
    """The condition in lowest terms, so that equal conditions compare equal. 2*i == 1 becomes 1 == 0."""
    const, terms = as_affine(sub)
    divisor = math.gcd(*(a for _, a in terms)) or 1
    if op != ">=":
        if const % divisor:
            return Cond(op, Affine(1))
        if terms and terms[0][1] < 0:
            divisor = -divisor
    return Cond(op, Affine(const // divisor, tuple((atom, a // divisor) for atom, a in terms)))


def truth(cond: Cond, prover: Prover, given: Cond | None = None) -> bool | None:
    """True if the condition provably holds wherever `given` does, False if it provably fails there, else None."""
    op, form = cond
    if given is None:
        if not form.terms:
            return form.const >= 0 if op == ">=" else (form.const == 0) == (op == "==")
        if cond.pair:
            return None
    elif form == given.form and {op, given.op} in ({"!="}, {"!=", "=="}):
        return op == given.op
    premises = [Affine(0)] if given is None else _inequalities(given)

    def is_at_least(least: int, sign: int) -> bool:
        """Whether sign * form >= least, because it exceeds that by no less than a premise exceeds 0."""
        margins = (affine_sum((form, sign), (premise, -1), const=-least) for premise in premises)
        return any(map(prover.nonnegative, margins))

    if op == ">=" and is_at_least(0, sign=1):
        return True
    if is_at_least(1, sign=-1) or (op != ">=" and is_at_least(1, sign=1)):
        return op == "!="
    return None


def _inequalities(cond: Cond) -> list[Affine]:
    """Forms that are at least 0 where the condition holds."""
    if cond.op == "==":
        return [cond.form, affine_sum((cond.form, -1))]
    return [cond.form] if cond.op == ">=" else []


@lru_cache(4096)  # holds only indices and dims, which refer to no spec
def decide(cond: Cond, given: Cond | None = None) -> bool | None:
    """The `truth` of a condition at all sizes."""
    return truth(cond, ANY_SIZES, given)


def implied(cond: Cond, given: Iterable[Cond]) -> bool:
    """Whether the condition always holds, or follows from one of the given ones."""
    return bool(decide(cond)) or any(cond == other or decide(cond, other) for other in given)


def may_leave_nothing(cond: Cond, summed: Sequence[Index]) -> bool:
    """Whether an inequality might hold for no value of its summed indices, as j < i does and j <= i does not."""
    own = [index for index in cond.indices if index in summed]
    ends = itertools.product(*[(Affine(0), last(index.dim)) for index in own])
    return cond.op == ">=" and not any(decide(cond.renamed(dict(zip(own, end)))) for end in ends)


def conjunction(conds: Iterable[Cond]) -> list[Cond] | None:
    """The conditions without those that always hold or follow from another; None if they can never all hold."""
    kept = []
    for cond in dict.fromkeys(conds):
        holds = decide(cond)
        if holds is False:
            return None
        if holds is None:
            kept.append(cond)
    if len(kept) < 2 or all(cond.pair for cond in kept):
        return kept
    kept.sort(key=lambda cond: cond.order)
    for cond in kept[::-1]:
        atoms = {atom for atom, _ in cond.form.terms}
        related = [other for other in kept if other != cond and any(atom in atoms for atom, _ in other.form.terms)]
        truths = [decide(cond, other) for other in related]
        if False in truths:
            return None
        if True in truths:
            kept.remove(cond)
    return kept

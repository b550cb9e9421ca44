"""Relations between indices. Deltas, the user's conditions and the range of a padded read are all `Cond`s."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from .indices import (
    Affine,
    Atom,
    Dim,
    Index,
    Lookup,
    Renaming,
    Sub,
    as_affine,
    combine,
    indices_in,
    last,
    order,
    rename,
)

Op: TypeAlias = Literal["==", "!=", ">="]


class Cond(NamedTuple):
    """form == 0, form != 0 or form >= 0. Build one with `compare`."""

    op: Op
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


def _normal(op: Op, sub: Sub) -> Cond:
    const, terms = as_affine(sub)
    divisor = math.gcd(*(a for _, a in terms)) or 1
    if op != ">=":
        if const % divisor:
            return Cond(op, Affine(1))
        if terms and terms[0][1] < 0:
            divisor = -divisor
    return Cond(op, Affine(const // divisor, tuple((atom, a // divisor) for atom, a in terms)))


def _always_nonnegative(form: Sub) -> bool:
    """Whether the form is provably >= 0 for all values of its indices."""
    const, terms = as_affine(form)
    live = [atom.dim for atom, _ in terms if isinstance(atom, Index)]
    candidates: list[list[tuple[Sub | Atom, int]]] = [[]]
    for atom, a in terms:
        if isinstance(atom, Dim):
            candidates = [[*parts, (atom, a)] for parts in candidates]
        elif isinstance(atom, Lookup) and not atom.within:
            return False
        elif a < 0:
            dims = atom.within if isinstance(atom, Lookup) else (atom.dim,)
            candidates = [[*parts, (last(dim), a)] for parts in candidates for dim in dims]
    return any(_sizes_nonnegative(as_affine(combine(parts, const)), live) for parts in candidates)


def _sizes_nonnegative(least: Affine, live: Sequence[Dim]) -> bool:
    """Whether a form in sizes is >= 0, given that the `live` dims are not empty and by at most one of their facts."""
    sizes = {atom.name: a for atom, a in least.terms if isinstance(atom, Dim)}
    names = {dim.name for dim in live}
    for const, fact in [(0, ()), *(fact for dim in live for fact in dim.facts)]:
        rest = dict(sizes)
        for name, a in fact:
            rest[name] = rest.get(name, 0) - a
        if all(a >= 0 for a in rest.values()) and least.const - const + sum(rest.get(n, 0) for n in names) >= 0:
            return True
    return False


def _excludes(bound: Affine, other: Affine | None, sign: int, slack: int) -> bool:
    """Whether sign * bound >= slack follows from other >= 0, or from nothing."""
    return _always_nonnegative(combine([(bound, sign), *([(other, -1)] if other else [])], -slack))


@lru_cache(4096)
def decide(cond: Cond, given: Cond | None = None) -> bool | None:
    """The truth of a condition if it is provably the same wherever `given` holds, else None."""
    op, form = cond
    premises: list[Affine | None] = [None]
    if given is not None:
        if form == given.form and "!=" in (op, given.op) and ">=" not in (op, given.op):
            return op == given.op
        premises = [] if given.op == "!=" else [given.form]
        if given.op == "==":
            premises.append(as_affine(combine([(given.form, -1)])))
    elif not form.terms and op != ">=":
        return (form.const == 0) == (op == "==")
    elif cond.pair:
        return None

    def follows(sign: int, slack: int) -> bool:
        return any(_excludes(form, premise, sign, slack) for premise in premises)

    if op == ">=":
        return True if follows(1, 0) else False if follows(-1, 1) else None
    return op == "!=" if follows(1, 1) or follows(-1, 1) else None


def may_leave_nothing(cond: Cond, summed: Sequence[Index]) -> bool:
    """Whether an inequality might hold for no value of its summed indices, as j < i does and j <= i does not."""
    own = [index for index in cond.indices if index in summed]
    ends = itertools.product(*[(Affine(0), last(index.dim)) for index in own])
    return cond.op == ">=" and not any(decide(cond.renamed(dict(zip(own, end)))) for end in ends)


def conjunction(conds: Iterable[Cond]) -> list[Cond] | None:
    """The conditions without those that always hold or follow from another; None if they can never all hold."""
    kept = []
    for cond in dict.fromkeys(conds):
        truth = decide(cond)
        if truth is False:
            return None
        if truth is None:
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

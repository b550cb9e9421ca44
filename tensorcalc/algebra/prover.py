"""Proves linear inequalities in indices and sizes, such as `i + k < N` for the read `x[i+k]`.

Every part of the package that drops a condition, a pad or a range check asks here. "Yes" is a proof. "No" only means
that none was found, and costs at worst a condition that was not needed.

A proof of `form >= 0` has three steps:

1. Each index and lookup is put at the end of its range where the form is least. That leaves a form in sizes.
2. Each size that is a maximum or a minimum of others is replaced by those, case by case.
3. What is left must be a sum of things that are never negative: sizes, and at most one known inequality.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, TypeAlias

from .indices import Affine, Atom, Dim, Index, Lookup, Quotient, affine_sum

Extreme: TypeAlias = tuple[Literal["max", "min"], tuple[Quotient, ...]]
"""The largest or the smallest of some quotients."""

_ZERO = Affine(0)


class Prover:
    """Always knows that sizes are at least 0, that indices lie in their ranges, and the `facts` of each Dim.

    A caller may know more:

    - `values` has the sizes that are known as numbers. Forms must already have these numbers in their place.
    - `assumed` has forms in sizes that are at least 0.
    - `extremes` defines sizes, each in terms of ordinary sizes and of those defined before it.

    The mappings are not copied, so they may grow between proofs.
    """

    def __init__(
        self,
        values: Mapping[Dim, int] | None = None,
        assumed: Sequence[Affine] = (),
        extremes: Mapping[Dim, Extreme] | None = None,
    ) -> None:
        self._values = {} if values is None else values
        self._assumed = assumed
        self._extremes = {} if extremes is None else extremes

    def nonnegative(self, form: Affine, nonempty: Collection[Dim] = ()) -> bool:
        """Whether form >= 0 for all values of its indices and lookups, at all sizes where the `nonempty` dims are so.

        The dim of an index in the form counts as nonempty, since the index has a value.
        """
        if not form.terms:
            return form.const >= 0
        nonempty = [*nonempty]
        sizes: list[tuple[Atom, int]] = []
        ends: list[list[tuple[Dim, int]]] = []  # for each falling term, the dims whose last position bounds it
        for atom, a in form.terms:
            if isinstance(atom, Dim):
                sizes.append((atom, a))
                continue
            ranges = atom.within if isinstance(atom, Lookup) else (atom.dim,)
            if not ranges:
                return False
            if isinstance(atom, Index):
                nonempty.append(atom.dim)
            if a < 0:
                ends.append([(dim, a) for dim in ranges])
        for choice in itertools.product(*ends):
            const, terms = form.const, [*sizes]
            for dim, a in choice:
                value = self._values.get(dim, dim.fixed)
                if value is None:
                    terms.append((dim, a))
                const += a * ((value or 0) - 1)
            if self._sizes_nonnegative(affine_sum(*terms, const=const), nonempty):
                return True
        return False

    def candidates(self, op: Literal["max", "min"], quotients: Sequence[Quotient]) -> list[Quotient]:
        """The quotients that may be the largest, or the smallest: max(N, N - 1, 0) needs only N."""
        sign = 1 if op == "max" else -1
        kept = list(dict.fromkeys(quotients))
        for form, d in kept[::-1]:
            rivals = [rival for rival in kept if rival != (form, d)]
            if any(self.nonnegative(affine_sum((other, sign * d), (form, -sign * e))) for other, e in rivals):
                kept = rivals
        return kept

    def _sizes_nonnegative(self, form: Affine, nonempty: Collection[Dim]) -> bool:
        if not form.terms:
            return form.const >= 0
        coefficients = dict(form.terms)
        for dim in reversed(list(self._extremes)):
            if dim in coefficients:
                return self._by_cases(form, dim, coefficients[dim], nonempty)
        known = [_ZERO, *self._assumed, *(fact for dim in nonempty for fact in dim.facts)]
        return any(_exceeds(form, inequality, nonempty) for inequality in known)

    def _by_cases(self, form: Affine, dim: Dim, a: int, nonempty: Collection[Dim]) -> bool:
        """Prove `a * dim + rest >= 0`, where `dim` is a maximum or a minimum of quotients."""
        op, quotients = self._extremes[dim]
        rest = affine_sum((form, 1), (dim, -a))
        if dim in nonempty:
            if a > 0 and self._sizes_nonnegative(affine_sum((rest, 1), const=a), nonempty):
                return True
            if op == "max":  # a positive max(n, 0) is n
                quotients = tuple(quotient for quotient in quotients if quotient[0] != _ZERO)
        # n - (d - 1) <= d * (n // d) <= n, and each case takes the side that makes the form smaller.
        cases = (affine_sum((rest, d), (n, a), const=-a * (d - 1) if a > 0 else 0) for n, d in quotients)
        # A maximum is at least each of its quotients, but it is at most only one of them, which may be any.
        one_case_suffices = (a > 0) == (op == "max")
        proofs = (self._sizes_nonnegative(case, nonempty) for case in cases)
        return any(proofs) if one_case_suffices else all(proofs)


def _exceeds(form: Affine, other: Affine, nonempty: Collection[Dim]) -> bool:
    """Whether form - other grows with every size, and is at least 0 at the smallest sizes."""
    difference = dict(form.terms)
    for dim, a in other.terms:
        difference[dim] = difference.get(dim, 0) - a
    at_smallest = form.const - other.const + sum(a for dim, a in difference.items() if dim in nonempty)
    return at_smallest >= 0 and all(a >= 0 for a in difference.values())


ANY_SIZES = Prover()
"""Proves what holds at all the sizes that a spec allows."""

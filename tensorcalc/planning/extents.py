"""The sizes of a plan's axes, and the ranges of its subscripts.

An ordinary plan is made for one set of sizes, and has numbers in their place. A general plan, as exported code needs,
must serve any sizes, so it keeps them as symbols and relies only on what can be proved.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from ..algebra.conditions import Cond, compare, truth
from ..algebra.indices import Affine, Dim, Index, Quotient, Sub, affine_sum, as_affine, combine, index_coefficients
from ..algebra.prover import Prover
from .plan import DerivedSize

ZERO = Affine(0)


class Extents:
    """Arithmetic on sizes. It also makes the plan's own dims, for slices and padded axes; `bounds` defines those.

    In a `general` plan, the `sizes` are only typical ones that guide choices, and the `assumed` forms in sizes are
    known to be at least 0.
    """

    def __init__(self, sizes: Mapping[Dim, int], general: bool, assumed: Sequence[Affine] = ()) -> None:
        self.sizes, self.general = dict(sizes), general
        self.bounds: dict[Dim, DerivedSize] = {}
        self._made: dict[DerivedSize, Dim] = {}
        self._prover = Prover(None if general else self.sizes, assumed, self.bounds)

    def __getitem__(self, dim: Dim) -> int:
        if dim.fixed is not None:
            self.sizes[dim] = dim.fixed
        return self.sizes[dim]

    def volume(self, labels: Iterable[Index]) -> int:
        """The number of entries of an array with these axes."""
        return math.prod([self[label.dim] for label in labels])

    def empty(self, labels: Iterable[Index]) -> bool:
        """Whether the plan may assume that the labels have no values."""
        return not self.general and not self.volume(labels)

    def settle(self, item: Sub | Dim) -> Sub:
        """The subscript with numbers in place of its sizes, where the plan may assume them."""
        if isinstance(item, Index):
            return item
        const, terms = as_affine(item)
        if self.general:
            return combine(terms, const)
        const += sum(a * self[atom] for atom, a in terms if isinstance(atom, Dim))
        return combine([(atom, a) for atom, a in terms if not isinstance(atom, Dim)], const)

    def size(self, dim: Dim) -> Affine:
        return as_affine(self.settle(dim))

    def cond(self, cond: Cond) -> Cond:
        """The condition with its sizes settled."""
        return compare(self.settle(cond.form), cond.op, ZERO)

    def in_range(self, sub: Sub, dim: Dim) -> list[Cond]:
        """The conditions that it takes for the subscript to be a position of `dim`."""
        if isinstance(sub, Index) and sub.dim is dim:
            return []
        sub = self.settle(sub)
        conds = compare(sub, ">=", ZERO), compare(sub, "<", self.size(dim))
        return [cond for cond in conds if not self.nonnegative(cond.form)]

    def truth(self, cond: Cond) -> bool | None:
        """The truth of a settled condition, if it is known to be the same for all values of its indices."""
        return truth(cond, self._prover)

    def nonnegative(self, form: Affine) -> bool:
        """Whether a settled form is known to be at least 0 for all values of its indices and lookups."""
        return self._prover.nonnegative(form)

    def span(self, sub: Sub) -> tuple[Affine, Affine]:
        """The least and greatest values of an affine subscript."""
        const, terms = as_affine(sub)
        least = greatest = affine_sum(*((atom, a) for atom, a in terms if isinstance(atom, Dim)), const=const)
        for index, a in index_coefficients(sub).items():
            size = self.size(index.dim)
            if a < 0:
                least = affine_sum((least, 1), (size, a), const=-a)
            else:
                greatest = affine_sum((greatest, 1), (size, a), const=-a)
        return least, greatest

    def overhang(self, sub: Sub, dim: Dim) -> tuple[Affine, Affine]:
        """How far an affine subscript may fall before the start of `dim`, and past its end: the padding it needs."""
        if isinstance(sub, Index) and sub.dim is dim:
            return ZERO, ZERO
        nonempty = [index.dim for index in index_coefficients(sub)]

        def positive_part(excess: Affine) -> Affine:
            if self._prover.nonnegative(affine_sum((excess, -1)), nonempty):
                return ZERO
            return self.extreme("max", [(excess, 1), (ZERO, 1)])

        least, greatest = self.span(sub)
        before, after = affine_sum((least, -1)), affine_sum((greatest, 1), (self.size(dim), -1), const=1)
        return positive_part(before), positive_part(after)

    def extreme(self, op: Literal["max", "min"], quotients: Sequence[Quotient]) -> Affine:
        """The largest or smallest of the quotients: one of them if that can be proved, else a new dim."""
        folded = [(form, d) if form.terms else (Affine(form.const // d), 1) for form, d in quotients]
        kept = self._prover.candidates(op, folded)
        if len(kept) == 1 and kept[0][1] == 1:
            return kept[0][0]
        return as_affine(self._dim(DerivedSize(op, tuple(kept))))

    def dim(self, size: Affine) -> Dim:
        """A dim of this size, or an empty one if that is negative."""
        if not size.terms:
            return self._dim(DerivedSize("max", ((Affine(max(size.const, 0)), 1),)))
        if not self.nonnegative(size):
            return self._dim(DerivedSize("max", ((size, 1), (ZERO, 1))))
        match size:
            case Affine(0, ((Dim() as dim, 1),)):
                return dim
        return self._dim(DerivedSize("max", ((size, 1),)))

    def _dim(self, bound: DerivedSize) -> Dim:
        if bound not in self._made:
            values = [self._value(form) // d for form, d in bound.quotients]
            size = max(values) if bound.op == "max" else min(values)
            constant = not any(form.terms for form, _ in bound.quotients)
            dim = self._made[bound] = Dim(f"n{len(self._made) + 1}", size if constant else None)
            self.sizes[dim] = size
            if not constant:
                self.bounds[dim] = bound
        return self._made[bound]

    def _value(self, form: Affine) -> int:
        return form.const + sum(a * self[atom] for atom, a in form.terms if isinstance(atom, Dim))

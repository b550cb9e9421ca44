"""What a plan may assume about sizes: their values, or, if it must serve any sizes, only what can be proved."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from ..algebra.conditions import Cond, compare
from ..algebra.indices import Affine, Atom, Dim, Index, Lookup, Sub, as_affine, combine
from .plan import Bound

ZERO = Affine(0)


def linear(*parts: tuple[Sub | Atom, int], const: int = 0) -> Affine:
    return as_affine(combine(parts, const))


class Extents:
    """Arithmetic on sizes. It makes the plan's own dims, for slices and padded axes.

    The `assumed` forms in sizes are known to be at least 0.
    """

    def __init__(self, sizes: Mapping[Dim, int], general: bool, assumed: Sequence[Affine] = ()) -> None:
        self.sizes, self.general, self.assumed = dict(sizes), general, assumed
        self.bounds: dict[Dim, Bound] = {}
        self._made: dict[Bound, Dim] = {}
        self._named = {dim.name: dim for dim in sizes}

    def __getitem__(self, dim: Dim) -> int:
        if dim.fixed is not None:
            self.sizes[dim] = dim.fixed
        return self.sizes[dim]

    def volume(self, labels: Iterable[Index]) -> int:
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
        op, form = cond
        if self.nonnegative(linear((form, -1), const=-1)):
            return op == "!="
        if op == ">=":
            return self.nonnegative(form) or None
        if self.nonnegative(linear((form, 1), const=-1)):
            return op == "!="
        return op == "==" if form == ZERO else None

    def span(self, sub: Sub) -> tuple[Affine, Affine]:
        """The least and greatest values of an affine subscript."""
        const, terms = as_affine(sub)
        fixed = linear(*((atom, a) for atom, a in terms if isinstance(atom, Dim)), const=const)
        moving = [(linear((self.size(atom.dim), 1), const=-1), a) for atom, a in terms if isinstance(atom, Index)]
        least = linear((fixed, 1), *(part for part in moving if part[1] < 0))
        return least, linear((fixed, 1), *(part for part in moving if part[1] > 0))

    def overhang(self, sub: Sub, dim: Dim) -> tuple[Affine, Affine]:
        """How far an affine subscript may fall before the start of `dim`, and past its end."""
        if isinstance(sub, Index) and sub.dim is dim:
            return ZERO, ZERO
        least, greatest = self.span(sub)
        live = [atom.dim for atom, _ in as_affine(sub).terms if isinstance(atom, Index)]
        before, after = (
            ZERO if self._proves(linear((excess, -1)), live) else self.extreme("max", [(excess, 1), (ZERO, 1)])
            for excess in (linear((least, -1)), linear((greatest, 1), (self.size(dim), -1), const=1))
        )
        return before, after

    def extreme(self, op: Literal["max", "min"], quotients: Sequence[tuple[Affine, int]]) -> Affine:
        """The largest or smallest of the floor quotients."""
        sign = 1 if op == "max" else -1
        kept = list(dict.fromkeys((form, d) if form.terms else (Affine(form.const // d), 1) for form, d in quotients))
        for form, d in kept[::-1]:
            rivals = [rival for rival in kept if rival != (form, d)]
            if any(self._proves(linear((other, sign * d), (form, -sign * e)), ()) for other, e in rivals):
                kept = rivals
        if len(kept) == 1 and kept[0][1] == 1:
            return kept[0][0]
        return as_affine(self._dim(Bound(op, tuple(kept))))

    def dim(self, size: Affine) -> Dim:
        """A dim of this size, or an empty one if that is negative."""
        if not size.terms:
            return self._dim(Bound("max", ((Affine(max(size.const, 0)), 1),)))
        (atom, a), *rest = size.terms
        if isinstance(atom, Dim) and a == 1 and not rest and not size.const and self._proves(size, ()):
            return atom
        return self._dim(Bound("max", ((size, 1),) if self._proves(size, ()) else ((size, 1), (ZERO, 1))))

    def _dim(self, bound: Bound) -> Dim:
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

    def nonnegative(self, form: Affine) -> bool:
        """Whether a settled form is known to be at least 0 for all values of its indices and lookups."""
        parts: list[tuple[Sub | Atom, int]] = []
        live = []
        for atom, a in form.terms:
            if isinstance(atom, Dim):
                parts.append((atom, a))
                continue
            if isinstance(atom, Lookup):
                known = [dim for dim in atom.within if dim in self.sizes or dim.fixed is not None]
                if not known:
                    return False
                wanted = [dim for dim in known if dim in dict(form.terms)]
                dim = min(wanted or known, key=self.__getitem__)
            else:
                dim = atom.dim
            live.append(dim)
            if a < 0:
                parts += [(self.size(dim), a), (Affine(1), -a)]
        return self._proves(linear(*parts, const=form.const), live)

    def _proves(self, form: Affine, live: Sequence[Dim]) -> bool:
        """Whether a form in sizes is at least 0 whenever the `live` dims are not empty."""
        if not form.terms:
            return form.const >= 0
        own = [(atom, a) for atom, a in form.terms if isinstance(atom, Dim) and atom in self.bounds]
        if not own:
            facts = [(const, [(self._named.get(n), a) for n, a in fact]) for dim in live for const, fact in dim.facts]
            premises = [ZERO, *self.assumed] + [
                linear(*((dim, a) for dim, a in fact if dim), const=const)
                for const, fact in facts
                if all(dim for dim, _ in fact)
            ]
            return any(
                all(a >= 0 for _, a in rest.terms) and rest.const + sum(a for n, a in rest.terms if n in live) >= 0
                for rest in (linear((form, 1), (premise, -1)) for premise in premises)
            )
        dim, a = max(own, key=lambda term: int(term[0].name[1:]))
        op, quotients = self.bounds[dim]
        if a > 0 and dim in live and self._proves(linear((form, 1), (dim, -a), const=a), live):
            return True
        cases = [
            linear((form, d), (dim, -a * d), (quotient, a), const=-a * (d - 1) if a > 0 else 0)
            for quotient, d in quotients
            if not (op == "max" and quotient == ZERO and dim in live)
        ]
        return (any if (a > 0) == (op == "max") else all)(self._proves(case, live) for case in cases)

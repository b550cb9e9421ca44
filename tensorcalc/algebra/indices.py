"""Sizes, indices and the integer arithmetic of subscripts."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias


def fingerprint(text: str) -> int:
    """A hash of text that is the same in every process."""
    return zlib.crc32(text.encode(errors="replace"))


class Dim:
    """A symbolic size, shared by all the axes that must agree. Equal only to itself.

    `name` is unique in its spec. `fixed` is the size, if the spec gives it. `time` marks the axis of a recurrence.

    `facts` are forms in sizes that are at least 0 whenever this size is positive. If `y[i] = x[i+1]` gives y the size
    M and x has the size N, then M has the fact N - 1 - M, which proves that the read needs no condition.
    """

    __slots__ = ("_slots", "facts", "fixed", "key", "name", "time")

    def __init__(self, name: str, fixed: int | None = None, time: bool = False) -> None:
        self.name, self.fixed, self.time = name, fixed, time
        self.facts: tuple[Affine, ...] = ()
        self.key = fingerprint(name)
        self._slots: dict[int, Index] = {}

    def slot(self, position: int) -> Index:
        """The index that nodes use for their axis, or summed index, at this position."""
        return self._slots.get(position) or self._slots.setdefault(position, Index(self, position))

    def __repr__(self) -> str:
        return f"|{self.name}|"


_serial = itertools.count(1 << 20)


class Index:
    """A variable that runs from 0 to the size of `dim`. `Index(dim)` is a fresh one, equal only to itself."""

    __slots__ = ("dim", "key")

    def __init__(self, dim: Dim, key: int | None = None) -> None:
        self.dim = dim
        self.key = next(_serial) if key is None else key

    def __repr__(self) -> str:
        return f"i{self.key % (1 << 20)}" + "'" * (self.key >= 1 << 20)


class Lookup(NamedTuple):
    """An entry of an integer input that stands in a subscript, as `token[n]` does in `E[token[n],d]`.

    `within` lists the dims whose range the whole input is checked to lie in.
    """

    name: str
    subs: tuple[Sub, ...]
    within: tuple[Dim, ...] = ()


Atom: TypeAlias = Index | Dim | Lookup
"""An unknown whole number in a subscript."""


class Affine(NamedTuple):
    """const + Σ coefficient * atom, where a Dim stands for its size. Build one with `combine`."""

    const: int
    terms: tuple[tuple[Atom, int], ...] = ()


Sub: TypeAlias = Index | Affine
"""A subscript."""
Quotient: TypeAlias = tuple[Affine, int]
"""(form, divisor) stands for form // divisor, where the divisor is positive."""
Renaming: TypeAlias = Mapping[Index, Sub]


def order(item: Sub | Atom) -> tuple[Any, ...]:
    """A sort key that is the same in every process."""
    if isinstance(item, Index):
        return (0, item.key, item.dim.key)
    if isinstance(item, Dim):
        return (2, item.key)
    if isinstance(item, Lookup):
        return (1, fingerprint(item.name), tuple(map(order, item.subs)))
    return (3, 2 * item.const, tuple((order(atom), 2 * a) for atom, a in item.terms))  # hash(-1) == hash(-2)


def as_affine(item: Sub | Atom) -> Affine:
    if isinstance(item, Affine):
        return item
    if isinstance(item, Dim) and item.fixed is not None:
        return Affine(item.fixed)
    return Affine(0, ((item, 1),))


def combine(parts: Iterable[tuple[Sub | Atom, int]], const: int = 0) -> Sub:
    """const + Σ coefficient * part in normal form: a bare index stays an Index."""
    total: dict[Atom, int] = {}
    for part, scale in parts:
        form = as_affine(part)
        const += scale * form.const
        for atom, a in form.terms:
            total[atom] = total.get(atom, 0) + scale * a
    terms = sorted(((atom, a) for atom, a in total.items() if a), key=lambda term: order(term[0]))
    if not const and len(terms) == 1 and terms[0][1] == 1 and isinstance(terms[0][0], Index):
        return terms[0][0]
    return Affine(const, tuple(terms))


def affine_sum(*parts: tuple[Sub | Atom, int], const: int = 0) -> Affine:
    """Like `combine`, but the result is an Affine even if it is a bare index."""
    return as_affine(combine(parts, const))


def index_coefficients(sub: Sub) -> dict[Index, int]:
    """The coefficient of each index that stands outside the lookups."""
    return {atom: a for atom, a in as_affine(sub).terms if isinstance(atom, Index)}


def shifted(sub: Sub, by: int) -> Sub:
    return combine([(sub, 1)], by)


def last(dim: Dim) -> Sub:
    """The last position of a dim: its size less one."""
    return combine([(dim, 1)], -1)


def rename(sub: Sub, renaming: Renaming) -> Sub:
    """The subscript with its indices replaced, all at once."""
    if isinstance(sub, Index):
        return renaming.get(sub, sub)
    terms = tuple([(_rename_atom(atom, renaming), a) for atom, a in sub.terms])
    return sub if terms == sub.terms else combine(terms, sub.const)


def _rename_atom(atom: Atom, renaming: Renaming) -> Sub | Atom:
    if isinstance(atom, Lookup):
        return atom._replace(subs=tuple(rename(sub, renaming) for sub in atom.subs))
    return renaming.get(atom, atom) if isinstance(atom, Index) else atom


def atoms_in(subs: Iterable[Sub]) -> Iterator[Atom]:
    """Every index, size and lookup in the subscripts, those inside lookups included."""
    for sub in subs:
        if isinstance(sub, Index):
            yield sub
            continue
        for atom, _ in sub.terms:
            yield atom
            if isinstance(atom, Lookup):
                yield from atoms_in(atom.subs)


def indices_in(subs: Iterable[Sub]) -> list[Index]:
    """Every use of an index, in order, with repeats."""
    found = []
    for sub in subs:
        if isinstance(sub, Index):
            found.append(sub)
        else:
            found += [atom for atom in atoms_in([sub]) if isinstance(atom, Index)]
    return found

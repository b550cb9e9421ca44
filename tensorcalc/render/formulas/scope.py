"""The indices of one statement: their letters, their subscripts and conditions, and what the text shows of their sizes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ...algebra.conditions import Cond, in_range
from ...algebra.indices import Affine, Atom, Dim, Index, Lookup, Sub, as_affine, atoms_in, combine, last
from ...algebra.nodes import Expr
from ...notation import syntax as s
from ...notation.extents import Bound
from ...notation.subscripts import spelt
from .habits import Place, name_of
from .sizes import limit
from .terms import implied, reads_in

if TYPE_CHECKING:
    from .sheet import Sheet

Given = tuple[Cond, ...]
"""The conditions that hold where something is written."""

_MIRRORED = {">=": "<=", "==": "==", "!=": "!="}


class Scope:
    """`taken` holds the names that a new index must not have; `own` the letters of the user's statement."""

    def __init__(self, sheet: Sheet, taken: Iterable[str], own: Sequence[tuple[Place, str]] = ()) -> None:
        self.sheet, self.taken, self.own = sheet, set(taken), own
        self.sizes, self.dims = sheet.sizes, sheet.program.dims
        self.letters: dict[Index, str] = {}
        self.sized: set[Index] = set()
        self.twins: list[tuple[Index, Index]] = []
        self._limits: dict[Index, set[Cond]] = {}
        self._strays: set[Index] = set()  # shifted along an axis of another size
        self._windows: set[tuple[str, int, Sub]] = set()

    # Letters

    def bind(self, indices: Sequence[Index], exprs: Iterable[Expr], letters: Sequence[str] = ()) -> None:
        """Give letters to indices that are used in these expressions; those that are offered, if they are free."""
        if not indices:
            return
        reads = [read for expr in exprs for read in reads_in(expr)]
        places: dict[Index, list[Place]] = {index: [] for index in indices}
        for read in reads:
            for axis, (sub, dim) in enumerate(self.axes(read)):
                for index in (atom for atom, _ in as_affine(sub).terms if isinstance(atom, Index) and atom in places):
                    if index.dim is dim:
                        places[index].append((name_of(read), axis))
                    elif sub is not index:
                        self._strays.add(index)
        for index, letter in zip(indices, letters):
            if letter not in self.taken:
                self.letters[index] = letter
                self.taken.add(letter)
        for index in indices:
            if index not in self.letters:
                self.letters[index] = self.sheet.habits.letter(index.dim, places[index], self.own, self.taken)
                self.taken.add(self.letters[index])
        self._find_windows(reads)

    def _find_windows(self, reads: list[Expr | Lookup]) -> None:
        """In x[i+1] - x[i], the bare index may be shorter than its axis without a pad."""
        bare, shifted = set(), set()
        for read in reads:
            name = name_of(read)
            for axis, (sub, dim) in enumerate(self.axes(read)):
                const, terms = as_affine(sub)
                if isinstance(sub, Index) and sub.dim is not dim:
                    bare.add((name, axis, sub))
                elif const > 0 and len(terms) == 1 and name and name not in self.sheet.program.starts:
                    shifted.update([] if self.missing(self.axes(read), ()) else [(name, axis, terms[0][0])])
        if bare <= shifted | self._windows:
            self._windows |= bare

    def index(self, index: Index) -> s.Index:
        return s.Index(self.letters[index], index.dim)

    # Ranges

    def axes(self, read: Expr | Lookup) -> list[tuple[Sub, Dim]]:
        return list(zip(read.subs, self.dims[read.name] if isinstance(read, Lookup) else read.node.dims))

    def holds(self, cond: Cond, given: Iterable[Cond]) -> bool:
        return implied(cond, given) or self.sizes.is_granted(cond)

    def missing(self, axes: Sequence[tuple[Sub, Dim]], given: Given) -> list[Cond]:
        """What must hold, and is not known to, for these subscripts and those of their lookups to be in range."""
        every = [*axes, *self.lookups(sub for sub, _ in axes)]
        return [cond for sub, dim in every for cond in in_range(sub, dim) if not self.holds(cond, given)]

    def lookups(self, subs: Iterable[Sub]) -> list[tuple[Sub, Dim]]:
        return [axis for atom in atoms_in(subs) if isinstance(atom, Lookup) for axis in self.axes(atom)]

    def would_tie(self, name: str, axes: Sequence[tuple[Sub, Dim]], started: int | None) -> bool:
        """Whether an index would be taken to have the size of an axis that it has not. `started` is an axis too."""
        for axis, (sub, dim) in enumerate([*axes, *self.lookups(sub for sub, _ in axes)]):
            index = running(sub) if axis == started else sub
            if isinstance(index, Index) and index.dim is not dim and (name, axis, sub) not in self._windows:
                return True
        return False

    def note(self, axes: Sequence[tuple[Sub, Dim]], started: int | None, given: Given) -> None:
        """Learn what a read without a pad tells of the sizes of its indices."""
        for axis, (sub, dim) in enumerate([*axes, *self.lookups(sub for sub, _ in axes)]):
            index = running(sub) if axis == started else sub
            if isinstance(index, Index) and index.dim is dim:
                self.sized.add(index)
            elif not given and not any(isinstance(atom, Lookup) for atom in atoms_in([sub])):
                for atom, a in as_affine(sub).terms:
                    if isinstance(atom, Index):
                        room = as_affine(combine([(last(dim), 1), (sub, -1)]) if a > 0 else sub)
                        self._limits.setdefault(atom, set()).add(limit(Bound(atom, room), atom))

    def is_sized(self, index: Index) -> bool:
        """Whether what has been written gives the index its size."""
        if index in self.sized or any(index in pair and not self.sized.isdisjoint(pair) for pair in self.twins):
            return True
        rules = self.sheet.program.derived_sizes.get(index.dim, [])
        if not rules or not rules[0].strict:
            return False
        return all(limit(bound, index) in self._limits.get(index, ()) for bound in rules[0].bounds)

    # Syntax

    def subscripts(self, axes: Iterable[tuple[Sub, Dim]]) -> tuple[s.Node, ...]:
        return tuple(self.subscript(sub, dim) for sub, dim in axes)

    def subscript(self, sub: Sub, end: Dim | None) -> s.Node:
        """A subscript, in which `last` is the end of the dim `end`."""
        const, terms = as_affine(sub)
        const += sum(a for atom, a in terms if atom is end)
        parts = sorted(terms, key=lambda term: (term[1] < 0, -abs(term[1]), self._position(term[0])))
        return spelt(const, {self._atom(atom, end): a for atom, a in parts})

    def _position(self, atom: Atom) -> int:
        return list(self.letters).index(atom) if isinstance(atom, Index) else -1 - isinstance(atom, Lookup)

    def _atom(self, atom: Atom, end: Dim | None) -> s.Node:
        if isinstance(atom, Index):
            return self.index(atom)
        if isinstance(atom, Lookup):
            return s.Read(atom.name, self.subscripts(self.axes(atom)))
        return s.Last(atom) if atom is end else self.sheet.size(atom)

    def conditions(self, conds: Iterable[Cond], given: Given, caps: Sequence[Index] = ()) -> tuple[s.Compare, ...]:
        """The conditions, those that keep their lookups in range, and an upper bound for each of the `caps`."""
        conds = list(conds)
        conds = [*self.missing(self.lookups(cond.form for cond in conds), (*given, *conds)), *conds]
        self.note(self.lookups(cond.form for cond in conds), None, (*given, *conds))
        limits = [cond for index in caps for cond in self.sizes.limits(index.dim, index)]
        stated = dict.fromkeys(part for cond in [*conds, *limits] for part in self.sizes.restated(cond))
        return tuple(self._compare(cond, may_end=cond not in limits) for cond in stated)

    def _compare(self, cond: Cond, may_end: bool) -> s.Compare:
        """With the innermost index on the left, and the smaller constant of the two that < and <= would need."""
        op, (const, terms) = cond
        indices = [atom for atom, _ in terms if isinstance(atom, Index)]
        if not terms:
            return s.Compare(op, self.subscript(cond.form, None), s.Number(0))
        subject = max(indices, key=self._position) if indices else terms[0][0]
        sign = 1 if dict(terms)[subject] > 0 else -1
        end = subject.dim if may_end and isinstance(subject, Index) and subject not in self._strays else None
        if len(indices) > 1 or dict(terms).get(end or subject) != -dict(terms)[subject]:
            end = None
        has_size = any(isinstance(atom, Dim) for atom, _ in terms)
        on_left = [(atom, sign * a) for atom, a in terms if atom is subject or _goes_left(atom, sign * a, has_size)]
        left = combine(on_left)
        right = combine([(left, 1), (Affine(const, terms), -sign)])
        word: str = op if sign > 0 else _MIRRORED[op]
        offset = as_affine(right).const + (end is not None)
        if op == ">=" and abs(offset - sign) < abs(offset) + (not as_affine(right).terms and sign < 0) * 2:
            word, right = word[0], combine([(right, 1)], -sign)
        return s.Compare(word, self.subscript(left, None), self.subscript(right, end))


def _goes_left(atom: Atom, coefficient: int, has_size: bool) -> bool:
    return not isinstance(atom, Dim) and (coefficient > 0 or has_size)


def running(sub: Sub) -> Index | None:
    """The index of a subscript that is one index and a constant."""
    [(atom, a), *others] = as_affine(sub).terms or [(None, 0)]
    return atom if isinstance(atom, Index) and a == 1 and not others else None

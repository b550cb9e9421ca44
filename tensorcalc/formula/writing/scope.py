"""The indices of one statement: their letters, and what the text shows of their ranges and sizes."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...algebra.conditions import Cond, compare, conjunction, in_range
from ...algebra.indices import Affine, Atom, Dim, Index, Lookup, Sub, as_affine, atoms_in, combine, last
from ...algebra.nodes import Expr, Tensor
from ...syntax import tree as s
from ...syntax.sizes import Bound
from ...syntax.subscripts import spelt
from ..pieces import is_helper, reads_in
from ..subscripts import implied, looked_up, shifted_index
from .habits import Place, name_of
from .sizes import KNOWN

if TYPE_CHECKING:
    from .sheet import Sheet

Given = tuple[Cond, ...]
"""The conditions that hold where something is written."""
Axes = list[tuple[Sub, Dim]]

_MIRRORED = {">=": "<=", "==": "==", "!=": "!="}


class Site(NamedTuple):
    """A read of `tensor`. Along the axis `started` it is shifted towards a start, and may be one that `sees` it."""

    axes: Axes
    tensor: Tensor | None = None
    started: int | None = None
    sees: bool = False


class Scope:
    """`taken` holds the names that a new index must not have, and `own` the letters of the user's statement."""

    def __init__(self, sheet: Sheet, taken: Iterable[str], own: Sequence[tuple[Place, str]] = ()) -> None:
        self.sheet, self.sizes, self.taken, self.own = sheet, sheet.sizes, set(taken), own
        self.letters: dict[Index, str] = {}
        self.open: list[Index] = []
        """The indices in force, outermost first."""
        self.ties: list[tuple[Index, Hashable]] = []
        """Each index with an axis, or another index, whose size the text gives it."""
        self.sized: set[Index] = set()
        self.limited: dict[Index, set[Cond]] = {}
        """The indices of shifted subscripts, each with the bounds that these put on it."""
        self.firm: set[Index] = set()
        """The indices that stand bare in an input, and so keep its size beside a read towards any start."""
        self._positions: dict[Lookup, Index] = {}
        self._compared: set[Index] = set()
        self._strays: set[Index] = set()  # shifted along an axis of another size, or capped short of their own
        self._windows: set[tuple[str, int, Sub]] = set()

    # Letters

    @contextlib.contextmanager
    def binding(
        self, indices: Sequence[Index], exprs: Iterable[Expr], conds: Iterable[Cond] = (), letters: Sequence[str] = ()
    ) -> Iterator[None]:
        """Put in force the indices of these expressions, with the offered letters where those are free."""
        for cond in conds:
            self._compared.update(cond.indices)
            terms = dict(cond.form.terms)
            self._strays.update(
                i for i in indices if cond.indices == [i] and terms.get(i, 0) < 0 and i.dim not in terms
            )
        reads = [read for expr in exprs for read in reads_in(expr)] if indices else []
        places: dict[Index, list[Place]] = {index: [] for index in indices}
        for read in reads:
            for axis, (sub, dim) in enumerate(self.axes(read)):
                if (index := shifted_index(sub)) in places and index.dim is dim:
                    places[index].append((name_of(read), axis))
                elif isinstance(sub, Affine):
                    self._strays.update(i for i, _ in sub.terms if isinstance(i, Index) and i.dim is not dim)
        self.letters |= {index: letter for index, letter in zip(indices, letters) if letter not in self.taken}
        self.taken.update(self.letters[index] for index in indices if index in self.letters)
        for index in indices:
            if index not in self.letters:
                self.letters[index] = self.sheet.habits.letter(index.dim, places[index], self.own, self.taken)
                self.taken.add(self.letters[index])
        self._find_windows(reads)
        self.firm |= self.bare_in_inputs(reads).intersection(indices)
        self.open += indices
        yield
        del self.open[len(self.open) - len(indices) :]

    @contextlib.contextmanager
    def reading(self, positions: Mapping[Lookup, Index]) -> Iterator[None]:
        """Have tensors read at these indices in place of the lookups that equal them."""
        outer, self._positions = self._positions, {**self._positions, **positions}
        yield
        self._positions = outer

    def share_letters(self, pairs: Iterable[tuple[Index, Index]]) -> None:
        """The index of a softmax is written as the outer one at which it is read."""
        for own, outer in pairs:
            self.letters[own] = self.letters[outer]
            self.ties.append((own, outer))

    def index(self, index: Index) -> s.Index:
        return s.Index(self.letters[index], index.dim)

    def listed(self, indices: Iterable[Index]) -> tuple[s.Index, ...]:
        """The indices of a reduction, in the order in which the spec first uses their letters."""
        order = self.sheet.habits.letter_order
        return tuple(sorted(map(self.index, indices), key=lambda index: order.get(index.name, len(order))))

    # Ranges

    def axes(self, read: Expr | Lookup) -> Axes:
        dims = self.sheet.program.dims[read.name] if isinstance(read, Lookup) else read.node.dims
        return [(self._position(sub, dim), dim) for sub, dim in zip(read.subs, dims)]

    def bare_in_inputs(self, reads: Iterable[Expr | Lookup]) -> set[Index]:
        inputs = (self.axes(read) for read in reads if name_of(read) in self.sheet.program.inputs)
        return {sub for axes in inputs if all(map(_is_bare, axes)) for sub, _ in axes if isinstance(sub, Index)}

    def _position(self, sub: Sub, dim: Dim) -> Sub:
        index = self._positions.get(lookup) if (lookup := looked_up(sub)) else None
        return index if index and index.dim is dim else sub

    def lookups(self, subs: Iterable[Sub]) -> Axes:
        return [axis for atom in atoms_in(subs) if isinstance(atom, Lookup) for axis in self.axes(atom)]

    def ranges(self, axes: Axes) -> list[Cond]:
        """The conditions for these subscripts, and those of their lookups, to be in range."""
        return [cond for pair in [*axes, *self.lookups(sub for sub, _ in axes)] for cond in in_range(*pair)]

    def holds(self, cond: Cond, given: Iterable[Cond]) -> bool:
        return implied(cond, given) or self.sizes.is_granted(cond)

    def missing(self, axes: Axes, given: Given) -> list[Cond]:
        return [cond for cond in self.ranges(axes) if not self.holds(cond, given)]

    def under(self, given: Given, conds: Sequence[Cond]) -> Given:
        """What holds once these conditions are written too."""
        return (*given, *conds, *(part for cond in conds for part in self.sizes.restated(cond) if part != cond))

    def needs_pad(self, site: Site, given: Given) -> bool:
        """Whether the read may be out of range, or would give an index the size of an axis that it has not."""
        checked = [pair for axis, pair in enumerate(site.axes) if not (site.sees and axis == site.started)]
        name = site.tensor.name if site.tensor else ""
        return bool(self.missing(checked, given)) or any(
            index and index.dim is not dim and (name, axis, index) not in self._windows
            for axis, index, _, dim in self._subscripts_of(site)
        )

    def _subscripts_of(self, site: Site) -> Iterator[tuple[int, Index | None, Sub, Dim]]:
        """Each subscript with its axis, and with the index that takes its size from that axis, if any."""
        for axis, (sub, dim) in enumerate([*site.axes, *self.lookups(sub for sub, _ in site.axes)]):
            yield axis, shifted_index(sub) if axis == site.started or isinstance(sub, Index) else None, sub, dim

    def _find_windows(self, reads: list[Expr | Lookup]) -> None:
        """In x[i+1] - x[i], the bare index may be shorter than its axis without a pad."""
        bare, shifted = set(), set()
        for read in reads:
            name, axes = name_of(read), self.axes(read)
            for axis, (sub, dim) in enumerate(axes):
                if isinstance(sub, Index) and sub.dim is not dim:
                    bare.add((name, axis, sub))
                elif shifted_index(sub) and as_affine(sub).const > 0 and name and name not in self.sheet.program.starts:
                    shifted.update([] if self.missing(axes, ()) else [(name, axis, shifted_index(sub))])
        if bare <= shifted | self._windows:
            self._windows |= bare

    # Sizes

    def placed(self, entry: s.Node, site: Site, given: Given) -> s.Node:
        """The entry in a pad if it needs one. Otherwise it tells of the sizes of its indices."""
        if self.needs_pad(site, given):
            return s.Pad(entry)
        self._note(site, given)
        return entry

    def _note(self, site: Site, given: Given) -> None:
        for axis, index, sub, dim in self._subscripts_of(site):
            if index and index.dim is dim:
                is_helpers = site.tensor and is_helper(site.tensor) and axis < len(site.axes)
                self.ties.append((index, (site.tensor, axis) if is_helpers else KNOWN))
                self.sized.add(index)
            elif not any(isinstance(atom, Lookup) for atom in atoms_in([sub])):
                for atom, _ in as_affine(sub).terms:
                    if isinstance(atom, Index):
                        bound = Bound.of_subscript(atom, sub, dim)
                        self.limited.setdefault(atom, set()).update([] if given else [bound.at(atom)])

    def is_sized(self, index: Index) -> bool:
        """Whether what has been written gives the index its size: an axis does, or the range of its subscripts."""
        if index in self.sized:
            return True
        rules = self.sheet.program.shapes.rules.get(index.dim, [])
        if not rules or not rules[0].strict or index in self._compared:
            return False
        return all(bound.at(index) in self.limited.get(index, ()) for bound in rules[0].bounds)

    # Syntax

    def subscripts(self, axes: Iterable[tuple[Sub, Dim]]) -> tuple[s.Node, ...]:
        """A size alone in a subscript would be read as an index."""
        subs = [self.subscript(sub, dim) for sub, dim in axes]
        return tuple(s.Add((sub, s.Number(0))) if isinstance(sub, s.Size) else sub for sub in subs)

    def subscript(self, sub: Sub, end: Dim | None) -> s.Node:
        """A subscript, in which `last` is the end of the dim `end`."""
        const, terms = as_affine(sub)
        const += sum(a for atom, a in terms if atom is end)
        parts = [(self._atom(atom, end), a) for atom, a in terms]
        parts.sort(key=lambda part: (part[1] < 0, -abs(part[1]), isinstance(part[0], s.Index) and part[0].name or ""))
        return spelt(const, dict(parts))

    def _atom(self, atom: Atom, end: Dim | None) -> s.Node:
        if isinstance(atom, Index):
            return self.index(atom)
        if isinstance(atom, Lookup):
            return s.Read(atom.name, self.subscripts(self.axes(atom)))
        return s.Last(atom) if atom is end else self.sheet.size(atom)

    def delta(self, cond: Cond, given: Given) -> s.Node | None:
        """An equation as a Kronecker delta, unless that would check a range or tie a size that it should not."""
        if cond.op != "==" or not self.sheet.has_delta or self.needs_pad(Site(self.lookups([cond.form])), given):
            return None
        solutions = [(index, value) for index in self.open if (value := cond.solve(index)) is not None]
        for index, value in sorted(solutions, key=lambda found: _has_minus(found[1])):
            looks_up = any(isinstance(atom, Lookup) for atom in atoms_in([value]))
            if (looks_up and in_range(value, index.dim)) or (isinstance(value, Index) and value.dim is not index.dim):
                continue
            self._note(Site(self.lookups([value])), given)
            if isinstance(value, Index):
                self.ties.append((index, value))
            else:
                self.limited |= {other: set() for other in cond.indices if other not in self.limited}
            subs = (self.index(index), self.subscript(value, index.dim))
            return s.Delta(subs)
        return None

    def conditions(self, conds: Sequence[Cond], given: Given, caps: Sequence[Index] = ()) -> tuple[s.Compare, ...]:
        """The conditions, those that keep their lookups in range, and an upper bound for the `caps` that need one."""
        stated = self._stated(conds)
        lookups = self.lookups(cond.form for cond in stated)
        self._note(Site(lookups), (*given, *conds))
        plain = [cond for cond in stated if not self.lookups([cond.form])]  # a lookup cannot vouch for its own range
        needed = [*self._stated(self.missing(lookups, (*given, *plain))), *stated]
        needed += [fence for fence in self._fences(stated) if fence not in given]
        limits = [
            cond for index in caps if (index, index.dim) not in lookups for cond in self.sizes.limits(index.dim, index)
        ]
        compares = [self._compare(cond, may_end=cond not in limits) for cond in dict.fromkeys([*needed, *limits])]
        return tuple(sorted(compares, key=lambda c: (getattr(c.left, "name", "~"), not c.op.startswith(">"))))

    def _fences(self, conds: Iterable[Cond]) -> Iterator[Cond]:
        """An index would take the size of a lookup's axis, but for a condition k<N and a shape line that names N."""
        for lookup in (atom for atom in atoms_in(cond.form for cond in conds) if isinstance(atom, Lookup)):
            for axis, (sub, dim) in enumerate(self.axes(lookup)):
                if isinstance(sub, Index) and sub.dim is not dim:
                    self.sheet.fenced[lookup.name, axis] = dim
                    yield compare(sub, "<=", last(dim))

    def _stated(self, conds: Iterable[Cond]) -> list[Cond]:
        """The conditions in sizes that have names, without those that follow from another."""
        parts = [part for cond in conds for part in self.sizes.restated(cond)]
        return conjunction(parts) or parts

    def _compare(self, cond: Cond, may_end: bool) -> s.Compare:
        """With the innermost index on the left, and the smaller constant of the two that < and <= would need."""
        op, (const, terms) = cond
        if not terms:
            return s.Compare(op, self.subscript(cond.form, None), s.Number(0))
        coefficients, indices = dict(terms), [atom for atom, _ in terms if isinstance(atom, Index)]
        subject = max(indices, key=self.open.index) if indices else terms[0][0]
        sign = 1 if coefficients[subject] > 0 else -1
        end = None
        if may_end and indices == [subject] and (subject in self.sized or subject not in self._strays):
            end = indices[0].dim if coefficients.get(indices[0].dim) == -coefficients[subject] else None
        has_size = any(isinstance(atom, Dim) for atom, _ in terms)
        left = combine((atom, sign * a) for atom, a in terms if atom is subject or _goes_left(atom, sign * a, has_size))
        right = combine([(left, 1), (cond.form, -sign)])
        word: str = op if sign > 0 else _MIRRORED[op]
        offset, rest = as_affine(right)
        offset += end is not None
        if op == ">=" and (abs(offset - sign) < abs(offset) or (sign < 0 and not rest)):
            word, right = word[0], combine([(right, 1)], -sign)
        return s.Compare(word, self.subscript(left, None), self.subscript(right, end))


def _is_bare(axis: tuple[Sub, Dim]) -> bool:
    return isinstance(axis[0], Index) and axis[0].dim is axis[1]


def _goes_left(atom: Atom, coefficient: int, has_size: bool) -> bool:
    return not isinstance(atom, Dim) and (coefficient > 0 or has_size)


def _has_minus(sub: Sub) -> bool:
    const, terms = as_affine(sub)
    return const < 0 or any(a < 0 for _, a in terms)

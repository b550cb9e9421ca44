"""The indices of the statement that is being written: their letters, their ranges, and what shows their sizes.

Every index here has a size already. But the text will be read back by the size inference, so the scope notes what that
will learn from each read. Where it would learn too little, the statement gets a bound such as `k<3`, or a shape line.
Where it would learn something false, the read gets a pad.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ...algebra.conditions import Cond, implied, in_range
from ...algebra.indices import Affine, Atom, Dim, Index, Lookup, Sub, as_affine, atoms_in, index_coefficients
from ...algebra.nodes import Expr, Tensor
from ...syntax import tree as s
from ...syntax.sizes import Bound
from ...syntax.subscripts import spelt
from ..pieces import is_helper, reads_in
from ..subscripts import looked_up, shifted_index
from .sizes import KNOWN, ShapeLine
from .style import TensorAxis, UserStyle, name_of

Given: TypeAlias = tuple[Cond, ...]
"""The conditions that hold where something is written."""
Subscripted: TypeAlias = list[tuple[Sub, Dim]]
"""Subscripts, each with the dim of the axis that it reads."""


class Access(NamedTuple):
    """A read of `tensor` that is about to be written.

    Along `lagged_axis` it is shifted towards a start, as `h[t-1]` is. If it `sees_start`, it needs no pad there.
    """

    axes: Subscripted
    tensor: Tensor | None = None
    lagged_axis: int | None = None
    sees_start: bool = False


class StatementScope:
    """`taken` holds the names that a new index must not have, and `own` the letters of the user's statement."""

    def __init__(
        self, style: UserStyle, shape_line: ShapeLine, taken: Iterable[str], own: Sequence[tuple[TensorAxis, str]] = ()
    ) -> None:
        self.style, self.shape_line, self.taken, self.own = style, shape_line, set(taken), own
        self.program, self.sizes = style.program, shape_line.sizes
        self.letters: dict[Index, str] = {}
        self.open: list[Index] = []
        """The indices in force, outermost first."""
        self.same_sizes: list[tuple[Index, Hashable]] = []
        """Each index with an axis, or another index, whose size the text gives it."""
        self.on_whole_axis: set[Index] = set()
        """The indices that the text runs over a whole axis."""
        self.bounds: dict[Index, set[Cond]] = {}
        """The indices of shifted subscripts, each with the bounds that these put on it."""
        self.sized_by_input: set[Index] = set()
        """The indices that stand bare in an input. In `w[t] * h[t-1]`, t keeps the size of w, whatever that of h."""
        self._positions: dict[Lookup, Index] = {}
        self._compared: set[Index] = set()
        self._foreign_end: set[Index] = set()  # those shifted along an axis of another size, or capped short
        self._shortened: set[tuple[str, int, Sub]] = set()  # the bare reads that need no pad: see _note_shortened

    # Letters

    @contextlib.contextmanager
    def binding(
        self, indices: Sequence[Index], exprs: Iterable[Expr], conds: Iterable[Cond] = (), letters: Sequence[str] = ()
    ) -> Iterator[None]:
        """Put in force the indices of these expressions, with the offered letters where those are free."""
        for cond in conds:
            self._compared.update(cond.indices)
            terms = dict(cond.form.terms)
            capped = (i for i in indices if cond.indices == [i] and terms.get(i, 0) < 0 and i.dim not in terms)
            self._foreign_end.update(capped)
        reads = [read for expr in exprs for read in reads_in(expr)] if indices else []
        places: dict[Index, list[TensorAxis]] = {index: [] for index in indices}
        for read in reads:
            for axis, (sub, dim) in enumerate(self.axes(read)):
                if (index := shifted_index(sub)) in places and index.dim is dim:
                    places[index].append((name_of(read), axis))
                elif isinstance(sub, Affine):
                    self._foreign_end.update(i for i in index_coefficients(sub) if i.dim is not dim)
        self._choose_letters(places, letters)
        self._note_shortened(reads)
        self.note_inputs(reads, indices)
        self.open += indices
        yield
        del self.open[len(self.open) - len(indices) :]

    def _choose_letters(self, places: Mapping[Index, list[TensorAxis]], offered: Sequence[str]) -> None:
        self.letters |= {index: letter for index, letter in zip(places, offered) if letter not in self.taken}
        self.taken.update(self.letters[index] for index in places if index in self.letters)
        for index in places:
            if index not in self.letters:
                self.letters[index] = self.style.letter(index.dim, places[index], self.own, self.taken)
                self.taken.add(self.letters[index])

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
            self.same_sizes.append((own, outer))

    def index(self, index: Index) -> s.Index:
        return s.Index(self.letters[index], index.dim)

    def listed(self, indices: Iterable[Index]) -> tuple[s.Index, ...]:
        """The indices of a reduction, in the order in which the spec first uses their letters."""
        order = self.style.letter_order
        return tuple(sorted(map(self.index, indices), key=lambda index: order.get(index.name, len(order))))

    # Ranges

    def axes(self, read: Expr | Lookup) -> Subscripted:
        dims = self.program.dims[read.name] if isinstance(read, Lookup) else read.node.dims
        return [(self._position(sub, dim), dim) for sub, dim in zip(read.subs, dims)]

    def _position(self, sub: Sub, dim: Dim) -> Sub:
        index = self._positions.get(lookup) if (lookup := looked_up(sub)) else None
        return index if index and index.dim is dim else sub

    def lookup_axes(self, subs: Iterable[Sub]) -> Subscripted:
        """The axes of all the lookups in these subscripts."""
        return [axis for atom in atoms_in(subs) if isinstance(atom, Lookup) for axis in self.axes(atom)]

    def range_conds(self, axes: Subscripted) -> list[Cond]:
        """The conditions for these subscripts, and those of their lookups, to be in range."""
        return [cond for pair in [*axes, *self.lookup_axes(sub for sub, _ in axes)] for cond in in_range(*pair)]

    def holds(self, cond: Cond, given: Iterable[Cond]) -> bool:
        return implied(cond, given) or self.sizes.is_taken_for_granted(cond)

    def unmet(self, axes: Subscripted, given: Given) -> list[Cond]:
        """The `range_conds` that do not follow from the given ones."""
        return [cond for cond in self.range_conds(axes) if not self.holds(cond, given)]

    def under(self, given: Given, conds: Sequence[Cond]) -> Given:
        """What holds once these conditions are written too."""
        return (*given, *conds, *(part for cond in conds for part in self.sizes.restated(cond) if part != cond))

    def needs_pad(self, access: Access, given: Given) -> bool:
        """Whether the read may be out of range, or would give an index the size of an axis that it has not."""
        exempt = access.lagged_axis if access.sees_start else None
        if self.unmet([pair for axis, pair in enumerate(access.axes) if axis != exempt], given):
            return True
        name = access.tensor.name if access.tensor else ""
        return any(
            index and index.dim is not dim and (name, axis, index) not in self._shortened
            for axis, index, _, dim in self._subscripts_of(access)
        )

    def _subscripts_of(self, access: Access) -> Iterator[tuple[int, Index | None, Sub, Dim]]:
        """Each subscript with its axis, and with the index that takes its size from that axis, if any."""
        for axis, (sub, dim) in enumerate([*access.axes, *self.lookup_axes(sub for sub, _ in access.axes)]):
            is_whole = isinstance(sub, Index) or axis == access.lagged_axis
            yield axis, shifted_index(sub) if is_whole else None, sub, dim

    def _note_shortened(self, reads: list[Expr | Lookup]) -> None:
        """In `x[i+1] - x[i]`, the bare i is shorter than x. It needs no pad, since `x[i+1]` shows that."""
        bare, shifted = set(), set()
        for read in reads:
            name, axes = name_of(read), self.axes(read)
            is_plain_tensor = bool(name) and name not in self.program.starts
            for axis, (sub, dim) in enumerate(axes):
                if isinstance(sub, Index) and sub.dim is not dim:
                    bare.add((name, axis, sub))
                elif is_plain_tensor and shifted_index(sub) and as_affine(sub).const > 0 and not self.unmet(axes, ()):
                    shifted.add((name, axis, shifted_index(sub)))
        if bare <= shifted | self._shortened:
            self._shortened |= bare

    # Sizes

    def note_inputs(self, reads: Iterable[Expr | Lookup], indices: Sequence[Index]) -> None:
        """Note which of the indices are `sized_by_input`."""
        for axes in (self.axes(read) for read in reads if name_of(read) in self.program.inputs):
            if all(isinstance(sub, Index) and sub.dim is dim for sub, dim in axes):
                self.sized_by_input.update(index for index in indices if (index, index.dim) in axes)

    def padded_if_needed(self, entry: s.Node, access: Access, given: Given) -> s.Node:
        if self.needs_pad(access, given):
            return s.Pad(entry)
        self.note_sizes(access, given)
        return entry

    def note_sizes(self, access: Access, given: Given) -> None:
        """Note what a read without a pad shows of the sizes of its indices."""
        for axis, index, sub, dim in self._subscripts_of(access):
            if index and index.dim is dim:
                is_helpers_axis = access.tensor and is_helper(access.tensor) and axis < len(access.axes)
                self.same_sizes.append((index, (access.tensor, axis) if is_helpers_axis else KNOWN))
                self.on_whole_axis.add(index)
            elif not any(isinstance(atom, Lookup) for atom in atoms_in([sub])):
                for moving in index_coefficients(sub):
                    bounds = self.bounds.setdefault(moving, set())
                    if not given:
                        bounds.add(Bound.of_subscript(moving, sub, dim).at(moving))

    def is_sized(self, index: Index) -> bool:
        """Whether the text so far gives the index its size: by an axis, or by the very bounds of its rule."""
        if index in self.on_whole_axis:
            return True
        rules = self.program.shapes.rules.get(index.dim, [])
        if not rules or not rules[0].strict or index in self._compared:
            return False
        return all(bound.at(index) in self.bounds.get(index, ()) for bound in rules[0].bounds)

    def can_use_last(self, index: Index) -> bool:
        """Whether `last`, in a condition on this index, would be read as the end of the index's own dim."""
        return index in self.on_whole_axis or index not in self._foreign_end

    # Subscripts as syntax

    def subscripts(self, axes: Iterable[tuple[Sub, Dim]]) -> tuple[s.Node, ...]:
        """The subscripts of a read. A size alone is written `N+0`, since `N` would be read as an index."""
        subs = [self.subscript(sub, dim) for sub, dim in axes]
        return tuple(s.Add((sub, s.Number(0))) if isinstance(sub, s.Size) else sub for sub in subs)

    def subscript(self, sub: Sub, end: Dim | None) -> s.Node:
        """A subscript, in which `last` is the end of the dim `end`."""
        const, terms = as_affine(sub)
        const += sum(a for atom, a in terms if atom is end)
        parts = [(self._atom(atom, end), a) for atom, a in terms]
        return spelt(const, dict(sorted(parts, key=lambda part: _place_in_subscript(*part))))

    def _atom(self, atom: Atom, end: Dim | None) -> s.Node:
        if isinstance(atom, Index):
            return self.index(atom)
        if isinstance(atom, Lookup):
            return s.Read(atom.name, self.subscripts(self.axes(atom)))
        return s.Last(atom) if atom is end else self.shape_line.size(atom)


def _place_in_subscript(atom: s.Node, coefficient: int) -> tuple[bool, int, str]:
    """Added before subtracted, large strides first, and then by letter: `2*i+k-j`."""
    return coefficient < 0, -abs(coefficient), atom.name if isinstance(atom, s.Index) else ""

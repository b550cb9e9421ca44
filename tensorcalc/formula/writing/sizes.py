"""Saying how large an axis is, where the formula itself does not.

The adjoint of `y[i] = x[i+1]` may sum over an index as long as y. That length can be written as a condition, `i<N-1`,
or get a name from a shape line, `shape y[M]`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from ...algebra.conditions import Cond, compare
from ...algebra.indices import Affine, Atom, Dim, Index, Sub, as_affine, combine, indices_in
from ...syntax import Program
from ...syntax import tree as s
from ...syntax.partition import Partition
from ...syntax.sizes import Bound
from ...syntax.subscripts import has_lookup
from ..subscripts import least_size
from .style import TensorAxis, UserStyle

KNOWN = "known"
"""Stands for every axis whose size the spec determines."""


class SpecSizes:
    """How each size of a spec can be written. `first_axis` has an axis of that size, for a shape line to name."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.names = program.shapes.names
        self.first_axis: dict[Dim, TensorAxis] = {}
        plain = [name for name in program.definitions if name not in program.derivatives]
        for name in [*program.inputs, *plain, *program.derivatives]:
            for axis, dim in enumerate(program.dims[name]):
                self.first_axis.setdefault(dim, (name, axis))

    def _can_name(self, dim: Dim) -> bool:
        return dim.fixed is not None or dim in self.names or dim in self.first_axis

    def bounds(self, dim: Dim) -> Sequence[Bound]:
        """What limits a size that follows from others."""
        return next((rule.bounds for rule in self.program.shapes.rules.get(dim, ())), ())

    def _is_spelt_out(self, dim: Dim) -> bool:
        """Whether the end of a dim has no name, and can be told by plain bounds in other sizes."""
        bounds = () if self._can_name(dim) else self.bounds(dim)
        return bool(bounds) and not any(bound.conds for bound in bounds)

    def before_end(self, dim: Dim, position: Sub) -> list[Cond]:
        """The conditions for a position to lie before the end of a dim."""
        if not self._is_spelt_out(dim):
            return [compare(position, "<", as_affine(dim))]
        parts = [part for bound in self.bounds(dim) for part in self.restated(bound.at(position))]
        parts = list(dict.fromkeys(parts))
        return [part for part in parts if not any(_is_looser(part, other) for other in parts)]

    def value(self, dim: Dim) -> Sub:
        """The size itself, or what it is in other sizes if it has no name and that is as plain as N - 1."""
        index = Index(dim)
        [cond, *others] = self.before_end(dim, index)
        size = combine([(cond.form, 1), (index, 1)], 1)
        exists = compare(size, ">=", Affine(0))
        is_plain = (
            not others and not indices_in([size]) and (least_size(exists) == 1 or self.is_taken_for_granted(exists))
        )
        return size if is_plain else as_affine(dim)

    def restated(self, cond: Cond) -> list[Cond]:
        """An upper bound in sizes that can be named: `i<M` becomes `i<N-1`, if M is N - 1 and no axis has it."""
        for atom, a in cond.form.terms:
            if isinstance(atom, Dim) and (cond.op, a) == (">=", 1) and self._is_spelt_out(atom):
                position = combine([(atom, 1), (cond.form, -1)], -1)
                return [part for limit in self.before_end(atom, position) for part in self.restated(limit)]
        return [cond]

    @cached_property
    def _least_sizes(self) -> dict[Atom, int]:
        """The least sizes that the spec takes for granted: 1 for a recurrence, and 3 for x if it reads `x[2]`."""
        started = self.program.starts.items()
        least: dict[Atom, int] = {self.program.dims[name][starts.axis]: 1 for name, starts in started}
        for site in self.program.sites():
            if site.context.pad or site.context.guards or site.name in self.program.starts:
                continue
            for axis, (sub, dim) in enumerate(zip(site.subs, self.program.dims.get(site.name, ()))):
                if not isinstance(sub, s.Index | s.Colon) and not has_lookup(sub):
                    const, terms = as_affine(site.form(axis, {}))
                    if terms in ((), ((dim, 1),)):
                        least[dim] = max(least.get(dim, 1), -const if terms else const + 1)
        return least

    def is_taken_for_granted(self, cond: Cond) -> bool:
        """Whether a condition says only that a recurrence has a step, or an axis an entry that is read anyway."""
        least = least_size(cond)
        return least is not None and least <= self._least_sizes.get(cond.form.terms[0][0], 0)


def _is_looser(cond: Cond, other: Cond) -> bool:
    """Whether only its constant makes a bound the weaker. The prover would use the very facts being spelt out."""
    return cond.form.terms == other.form.terms and cond.form.const > other.form.const


class AxisSize(NamedTuple):
    """One entry of a shape line."""

    tensor: str
    rank: int
    axis: int
    size: s.Node


class ShapeLine:
    """Gathers what the `shape` lines of some statements must say. `fresh` picks a name that nothing uses.

    A helper's axis needs no entry if its indices equate it with an axis of one of the user's tensors. The `required`
    axes need one in any case.
    """

    def __init__(self, sizes: SpecSizes, style: UserStyle, fresh: Callable[[Iterable[str]], str]) -> None:
        self.sizes, self._style, self._fresh = sizes, style, fresh
        self.required: dict[TensorAxis, Dim] = {}
        self._names = dict(sizes.names)
        self._declared = set(sizes.names)
        self._same_size = Partition[Hashable]()

    def size(self, dim: Dim) -> s.Node:
        """A size as a number or a name. A new name is the capital of the user's letter for it, where that suits."""
        if dim.fixed is not None:
            return s.Number(dim.fixed)
        if dim not in self._names:
            letter = next(iter(self._style.by_dim.get(dim, "n")))
            capital = [letter.upper()] if len(letter) == 1 and letter.isascii() and letter not in "ijo" else []
            self._names[dim] = self._fresh(itertools.chain(capital, "NMKD", (f"N{n}" for n in itertools.count(1))))
        return s.Size(self._names[dim], dim)

    def entry(self, tensor: str, axis: int, dim: Dim) -> AxisSize:
        """The entry for an axis of one of the user's tensors."""
        return AxisSize(tensor, len(self.sizes.program.dims[tensor]), axis, self.size(dim))

    def pop_required(self) -> list[AxisSize]:
        required, self.required = self.required, {}
        return [self.entry(tensor, axis, dim) for (tensor, axis), dim in required.items()]

    def equate(self, first: Hashable, second: Hashable) -> None:
        """Note that the text gives one size to two things, each an index, a helper's axis, or KNOWN."""
        self._same_size.join(first, second)

    def is_known(self, item: Hashable) -> bool:
        return self._same_size[item] == self._same_size[KNOWN]

    def undeclared(self, nodes: Iterable[s.Node]) -> list[Dim]:
        """The dims whose names are first used here. They count as declared from now on."""
        used = [part.dim for node in nodes for part in node.walk() if isinstance(part, s.Size) and part.dim]
        new = [dim for dim in dict.fromkeys(used) if dim not in self._declared]
        self._declared.update(new)
        return new


def declaration(entries: Iterable[AxisSize]) -> list[s.Statement]:
    """The shape line with these entries, if there are any."""
    shapes: dict[str, list[s.Node]] = {}
    for name, rank, axis, size in entries:
        shapes.setdefault(name, [s.Size("_")] * rank)[axis] = size
    return [s.Declare("shape", tuple(s.Read(name, tuple(sizes)) for name, sizes in shapes.items()))] if shapes else []

"""Saying how large an axis is, where the formula itself does not."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

from ...algebra.conditions import Cond, compare
from ...algebra.indices import Affine, Atom, Dim, Index, Sub, as_affine, combine, indices_in
from ...syntax import Program
from ...syntax import tree as s
from ...syntax.partition import Partition
from ...syntax.sizes import Bound
from ...syntax.subscripts import has_lookup
from ..subscripts import least_size

KNOWN = "known"
"""Stands for every axis whose size the spec determines."""


class Sizes:
    """What a program knows of its dims."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.names = program.shapes.names
        self.carriers: dict[Dim, tuple[str, int]] = {}
        plain = [name for name in program.definitions if name not in program.derivatives]
        for name in [*program.inputs, *plain, *program.derivatives]:
            for axis, dim in enumerate(program.dims[name]):
                self.carriers.setdefault(dim, (name, axis))

    def can_name(self, dim: Dim) -> bool:
        return dim.fixed is not None or dim in self.names or dim in self.carriers

    def bounds(self, dim: Dim) -> Sequence[Bound]:
        """What limits a size that follows from others."""
        return next((rule.bounds for rule in self.program.shapes.rules.get(dim, ())), ())

    def _is_spelt_out(self, dim: Dim) -> bool:
        """Whether the end of a dim has no name, and can be told by plain bounds in other sizes."""
        bounds = () if self.can_name(dim) else self.bounds(dim)
        return bool(bounds) and not any(bound.conds for bound in bounds)

    def limits(self, dim: Dim, position: Sub) -> list[Cond]:
        """The conditions for a position to lie before the end of a dim."""
        if not self._is_spelt_out(dim):
            return [compare(position, "<", as_affine(dim))]
        parts = [part for bound in self.bounds(dim) for part in self.restated(bound.at(position))]
        parts = list(dict.fromkeys(parts))
        return [part for part in parts if not any(_is_looser(part, other) for other in parts)]

    def value(self, dim: Dim) -> Sub:
        """The size itself, or what it is in other sizes if it has no name and that is as plain as N - 1."""
        index = Index(dim)
        [cond, *others] = self.limits(dim, index)
        size = combine([(cond.form, 1), (index, 1)], 1)
        exists = compare(size, ">=", Affine(0))
        is_plain = not others and not indices_in([size]) and (least_size(exists) == 1 or self.is_granted(exists))
        return size if is_plain else as_affine(dim)

    def restated(self, cond: Cond) -> list[Cond]:
        """A range condition without any dim that has no tensor to name it by."""
        for atom, a in cond.form.terms:
            if isinstance(atom, Dim) and (cond.op, a) == (">=", 1) and self._is_spelt_out(atom):
                position = combine([(atom, 1), (cond.form, -1)], -1)
                return [part for limit in self.limits(atom, position) for part in self.restated(limit)]
        return [cond]

    @cached_property
    def _least(self) -> dict[Atom, int]:
        """The size that the spec's starts and constant subscripts take for granted."""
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

    def is_granted(self, cond: Cond) -> bool:
        """Whether a condition says only that a recurrence has a step, or an axis an entry that is read anyway."""
        least = least_size(cond)
        return least is not None and least <= self._least.get(cond.form.terms[0][0], 0)


def _is_looser(cond: Cond, other: Cond) -> bool:
    return cond.form.terms == other.form.terms and cond.form.const > other.form.const


class Shapes:
    """The `shape` line of some statements. `fresh` picks a name that nothing uses.

    A helper's axis needs no size there if its indices tie it to an axis of one of the user's tensors.
    """

    def __init__(self, sizes: Sizes, fresh: Callable[[Iterable[str]], str]) -> None:
        self.sizes, self.fresh = sizes, fresh
        self.names = dict(sizes.names)
        self._declared = set(sizes.names)
        self._tied = Partition[Hashable]()

    def size(self, dim: Dim, letter: str = "n") -> s.Node:
        if dim.fixed is not None:
            return s.Number(dim.fixed)
        if dim not in self.names:
            usual = [letter.upper()] if len(letter) == 1 and letter.isascii() and letter not in "ijo" else []
            self.names[dim] = self.fresh(itertools.chain(usual, "NMKD", (f"N{n}" for n in itertools.count(1))))
        return s.Size(self.names[dim], dim)

    def tie(self, first: Hashable, second: Hashable = KNOWN) -> None:
        self._tied.join(first, second)

    def is_known(self, item: Hashable) -> bool:
        return self._tied[item] == self._tied[KNOWN]

    def undeclared(self, nodes: Iterable[s.Node]) -> list[Dim]:
        """The dims whose names are first used here. They count as declared from now on."""
        used = [part.dim for node in nodes for part in node.walk() if isinstance(part, s.Size) and part.dim]
        new = [dim for dim in dict.fromkeys(used) if dim not in self._declared]
        self._declared.update(new)
        return new


def shape_line(entries: Iterable[tuple[str, int, int, s.Node]]) -> list[s.Statement]:
    """The line, if any, for entries of a tensor's name and rank, an axis and its size."""
    shapes: dict[str, list[s.Node]] = {}
    for name, rank, axis, size in entries:
        shapes.setdefault(name, [s.Size("_")] * rank)[axis] = size
    return [s.Declare("shape", tuple(s.Read(name, tuple(sizes)) for name, sizes in shapes.items()))] if shapes else []

"""What a kernel is made of: assignments to single entries, products of matrices, and loops over time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ....algebra.indices import Affine, Index, Sub, as_affine, indices_in
from ....planning import plan
from ....planning.plan import NOTHING, Labels, Step, Value


class Entry(NamedTuple):
    """value[subs]. A subscript may itself be an entry, of an integer array."""

    value: Value
    subs: tuple[Sub | Entry, ...] = ()

    def entries(self) -> Iterator[Entry]:
        """This one, and those in its subscripts."""
        yield self
        for sub in self.subs:
            if isinstance(sub, Entry):
                yield from sub.entries()

    def is_contiguous(self, label: Index) -> bool:
        """Whether the next value of the label gives the next entry in memory."""
        *others, last = self.subs
        moves = not isinstance(last, Entry) and dict(as_affine(last).terms).get(label) == 1
        return moves and label not in labels_of(*others)


@dataclass(eq=False, slots=True)
class Statement(Step):
    """For all values of `labels`, the target is set to the template of the operands: entries, positions or numbers.

    If it has a `base`, the target starts as that value, in its memory, and the template may read it as {out}.
    """

    labels: Labels
    target: Entry
    template: str
    operands: tuple[Entry | Sub | float, ...]
    base: Value | None = None

    def entries(self) -> list[Entry]:
        """All that it reads or writes."""
        start = [self.target._replace(value=self.base)] if self.base else []
        every = [self.target, *start, *(operand for operand in self.operands if isinstance(operand, Entry))]
        return [inner for entry in every for inner in entry.entries()]

    @property
    def reads(self) -> list[Value]:
        return [entry.value for entry in self.entries()[1:]]

    @property
    def writes(self) -> list[Value]:
        return [self.target.value]


@dataclass(eq=False, slots=True)
class Tiled(Statement):
    """A product of matrices for each value of `labels`."""

    axes: Labels = ()  # the row, the column, and then those that are summed


@dataclass(eq=False, slots=True)
class Scan(Step):
    """A loop over `time`. The statements of `start` come before it; each pass runs `body`, then `advance`."""

    time: Index
    forward: bool
    start: list[Step]
    body: list[Step]
    advance: list[Step]
    outputs: list[Value]

    @property
    def reads(self) -> list[Value]:
        return plan.free_values([*self.start, *self.body, *self.advance])

    @property
    def writes(self) -> list[Value]:
        return self.outputs


def assign(target: Entry, template: str, *operands: Entry | Sub | float, base: Value | None = None) -> Statement:
    """The statement that runs over every index of its target and operands."""
    return Statement(NOTHING, (), labels_of(target, *operands), target, template, operands, base)


def labels_of(*items: Entry | Sub | float) -> Labels:
    """The indices in some operands or subscripts, each once, in order."""
    labels: list[Index] = []
    for item in items:
        if isinstance(item, Entry):
            labels += labels_of(*item.subs)
        elif isinstance(item, Index | Affine):
            labels += indices_in([item])
    return tuple(dict.fromkeys(labels))


def whole_of(value: Value) -> Entry:
    return Entry(value, tuple(map(Index, value.dims)))

"""The chain rule through the user's names, for one first derivative."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...algebra.graph import strongly_connected
from ...syntax.arithmetic import plus, split, summed, times
from ...syntax.printer.base import Direct
from ...syntax.tree import Diff, Node, Number, Read
from .local import Workshop

ROOT = ""
"""Stands for what is differentiated, when that is an expression or part of a recurrence."""


class Link(NamedTuple):
    """One factor of the chain rule in three forms: as it is shown, as valid notation, and worked out."""

    shown: Node
    written: Node
    worked: Node


def combined(links: Iterable[Link], combine: Callable[[list[Node]], Node]) -> Link:
    return Link(*map(combine, map(list, zip(*links)))) if (links := list(links)) else Link(*[Number(0)] * 3)


class Paths:
    """The names through which a diff's body depends on its variable, from the body backwards."""

    def __init__(self, workshop: Workshop, diff: Diff) -> None:
        self.workshop, self.diff, program = workshop, diff, workshop.program
        self.variable, body = diff.variables[0].name, diff.body
        name = body.name if isinstance(body, Read) else ROOT
        is_plain = name in program.definitions and name not in program.starts and name not in program.recurrences
        self.root = name if is_plain and name != self.variable else ROOT
        self._readers: dict[str, list[str]] = {self.root: []}
        pending = [self.root]
        while pending:
            reader = pending.pop()
            bodies = [body] if reader == ROOT else [statement.body for statement in workshop.definition(reader)]
            for name in workshop.reads(*bodies):
                if name not in self._readers and name in program.definitions:
                    pending.append(name)
                self._readers.setdefault(name, []).append(reader)
        between = self._above(self.variable) - {self.root, self.variable}
        ordered = [name for group in program.order for name in group if name in between]
        self.names = ordered[::-1]

    def readers(self, name: str) -> list[str]:
        return self._readers.get(name, [])

    def _above(self, name: str) -> set[str]:
        """Everything that depends on the name."""
        return {reader for group in strongly_connected(self.readers(name), self.readers) for reader in group}

    @property
    def is_short(self) -> bool:
        """Whether the chain rule fits on a line: a few names, each of which reads the variable and no other."""
        recurrences = self.workshop.program.recurrences
        flat = all(self.readers(name) == [self.root] for name in self.names)
        return flat and len(self.names) <= 3 and not any(name in recurrences for name in [*self.names, self.variable])

    def link(self, reader: str, subs: tuple[Node, ...], variable: Read, used: set[str]) -> Link:
        """The derivative of reader[subs] by something that it reads, every other name held fixed."""
        diff = Diff(self.diff.body if reader == self.root else Read(reader, subs), (variable,))
        worked = self.workshop.work_out(diff, reader or None, used)
        if any(reader in self.readers(name) for name in self._above(variable.name)):
            return Link(Direct(diff.body, diff.variables), worked, worked)
        return Link(diff, diff, worked)

    def expanded(self, used: set[str]) -> Link:
        """The derivative as a sum over its short paths."""
        variable, terms = self.diff.variables[0], []
        for reader in sorted(self.readers(self.variable), key=lambda name: name != self.root):
            if reader == self.root:
                terms.append(self.link(reader, (), variable, used))
                continue
            indices = self.workshop.letters(self.workshop.program.index_names[reader], used)
            links = [self.link(reader, indices, variable, used), self.link(self.root, (), Read(reader, indices), used)]
            terms.append(combined(links, lambda factors: summed(indices, times(*factors))))  # noqa: B023
        return total(terms)


def total(links: list[Link]) -> Link:
    """The sum of the terms that are not zero."""
    return combined([link for link in links if split(link.worked).coef], plus)

"""Checks the statements of a spec against each other, and finds their names, sums, order and sizes."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from ..errors import Span
from . import tree as s
from .dependencies import Dependencies
from .names import Names
from .sites import Site, StatementReads, set_dim
from .sizes import Inference, Ranges, Shapes, SummationRange
from .starts import sort_definitions
from .summation import explicit


class Analysis:
    """Statements that have been checked against each other. The tensors named in `alike` have one shape.

    `statements` are those of `source` with every name resolved, every sum explicit and every dim filled in, but for
    the dims of claims. `definitions` holds the general statement of each defined tensor, and `starts` the statements
    such as `h[-1] = 0` beside it. `reads` has the sites of each tensor's or function's statements, the general one
    first. `order` lists the definitions by cycle, each after those that it reads. `dims` has the axes of each tensor,
    and `sizes` the size names.
    """

    def __init__(self, statements: Iterable[s.Statement], alike: tuple[str, ...] = ()) -> None:
        self.source, self.alike = tuple(statements), alike
        names = self.names = Names(self.source)
        resolved = [names.resolved(statement) for statement in self.source]
        names.check_declarations()
        self.statements = tuple(map(explicit, resolved))
        self.definitions, self.starts = sort_definitions(d for d in self.statements if isinstance(d, s.Define))
        self.claims = tuple(statement for statement in self.statements if isinstance(statement, s.Claim))
        formulas = {statement.name: statement for statement in self.statements if isinstance(statement, s.Formula)}
        self.functions = {name: formulas.get(name) for name in names.functions}
        self.inputs = tuple(name for name in names.tensors if name not in self.definitions)
        self.symmetric = frozenset(read.name for read in names.declared["symmetric"])

        inference = Inference(names, self.starts)
        self.reads = {name: [StatementReads(formula, None, inference.size)] for name, formula in formulas.items()}
        for name, general in self.definitions.items():
            parts = [general, *self.start_statements(name)]
            self.reads[name] = [StatementReads(part, self.starts.get(name), inference.size) for part in parts]
        lines = [line for group in self.reads.values() for line in group]
        self.integers = frozenset(names.integers.union(site.name for line in lines for site in line.lookups))
        self.dependencies = Dependencies(self.reads, self.starts, self.integers)
        self.recurrences, self.uses = self.dependencies.recurrences, self.dependencies.uses
        self.order = [group for group in self.dependencies.order if group[0] in self.definitions]
        self.derivatives = tuple(name for name in self.definitions if any(v.diffs for v in self.reads[name]))

        inference.join_shapes(alike, self.span(alike[0]) if alike else None)
        for first, *_ in self.order:
            if first in self.recurrences:
                inference.join_times(self.recurrences[first].time, self.span(first))
        inference.infer(lines, self.inputs)
        self.shapes = Shapes(inference, self.inputs)
        self.dims, self.sizes = self.shapes.dims, self.shapes.named
        for statement in self.statements:
            for node in statement.walk() if isinstance(statement, s.Declare) else ():
                if isinstance(node, s.Size) and node.name != "_":
                    set_dim(node, self.sizes[node.name])
        self.ranges = Ranges(self.reads, self.dims, self.starts, self.dependencies)

    @functools.cached_property
    def index_names(self) -> dict[str, tuple[str, ...]]:
        """A different letter for each axis of each tensor: the user's own, where the spec shows one."""
        found: dict[str, dict[int, str]] = {name: {} for name in self.names.tensors}
        targets: list[s.Read | Site] = [define.target for define in self.definitions.values()]
        for read in [*targets, *self.sites()]:
            letters = found.get(read.name, {})
            for axis, sub in enumerate(read.subs):
                if isinstance(sub, s.Index) and sub.name not in letters.values():
                    letters.setdefault(axis, sub.name)
        names = {}
        for name, letters in found.items():
            spare = (letter for letter in s.spare_letters(self.names.taken) if letter not in letters.values())
            names[name] = tuple(letters.get(axis) or next(spare) for axis in range(len(self.dims[name])))
        return names

    def sites(self) -> list[Site]:
        """Every read in the definitions and functions."""
        return [site for group in self.reads.values() for line in group for site in line.sites]

    def summation_ranges(self, names: Iterable[str]) -> list[SummationRange]:
        """Those of these definitions, and of all that they read."""
        lines = (line for name in self.reached(names) for line in self.reads[name])
        return [SummationRange(node, context) for line in lines for node, context in line.may_be_empty]

    def start_statements(self, name: str) -> list[s.Define]:
        """The statements such as h[-1] = 0 that stand beside a tensor's general one."""
        return list(self.starts[name].given.values()) if name in self.starts else []

    def span(self, name: str) -> Span | None:
        """Where a tensor is defined, or an input first used."""
        first = self.definitions[name].target if name in self.definitions else self.names.tensors.get(name)
        return first.span if first else None

    def needs(self, names: Iterable[str]) -> tuple[str, ...]:
        """The inputs that these tensors read as written, directly or through others."""
        reached = self.dependencies.reached(names)
        return tuple(name for name in self.inputs if name in reached)

    def reached(self, names: Iterable[str]) -> list[str]:
        """These definitions and all that they read, each after those that it reads."""
        reached = self.dependencies.reached(names)
        return [name for group in self.order for name in group if name in reached]

"""Plans a derivation. A short chain goes on one line; a long one is walked backwards, a signal at each name.

A higher derivative is first made a first derivative of the formula for a lower one.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import TensorCalcError
from ...formula import formula
from ...syntax import Program, unparse
from ...syntax.arithmetic import free_indices
from ...syntax.printer.base import Direct
from ...syntax.tree import Declare, Define, Diff, Index, Node, Read, Size
from ..matrix.form import of_statements
from .chain import Link, Paths
from .document import Steps
from .lines import Lines
from .local import Workshop
from .signals import Signals, is_seeded
from .trees import diffs_in, indices_in, is_general, renamed, replaced

_MOST_HELPERS = 6
_MOST_DIFFS = 4


def steps(program: Program, name: str) -> Steps:
    """How the formula of `name` is found, a line and a rule at a time."""
    if name not in program.definitions:
        raise TensorCalcError(f"{name} is an input, so it has no derivation", fix="Ask for a defined tensor.")
    return _Derivation(program).document(name)


class _Derivation:
    def __init__(self, program: Program) -> None:
        self.spec = self.original = program
        self.workshop, self.lines = Workshop(program), Lines()

    def document(self, name: str) -> Steps:
        workshop, lines = self.workshop, self.lines
        statement = workshop.unclashed(self.spec.definitions[name])
        result = self._formula(statement)
        is_worked = bool(diffs_in(statement)) and self._work(statement)
        if not is_worked:
            lines.say("definition", statement.target, statement.body)
        if len(result) <= _MOST_HELPERS or not is_worked or diffs_in(lines.steps[-1].right):
            self._conclude(name, result)
            workshop.additions += [s for s in result if not (isinstance(s, Define) and s.target.name == name)]
        lines.explain(workshop.additions)
        if len(result) <= _MOST_HELPERS:
            self._in_matrices(name, result)
        notes = dict.fromkeys([*self._legend(), *lines.notes])
        return Steps(tuple(lines.steps), tuple(notes), workshop.program, tuple(workshop.additions))

    def _formula(self, statement: Define) -> list[Node]:
        return self.workshop.adopt(formula(self.original, statement.target.name, explicit=True), statement.target)

    def _conclude(self, name: str, result: Sequence[Node]) -> None:
        """The formula's own line, and its starts."""
        own = [s for s in result if isinstance(s, Define) and s.target.name == name]
        for statement in sorted(own, key=is_general, reverse=True):
            if is_general(statement):
                self.lines.simplify(statement.target, statement.body)
            else:
                self.lines.say("start", statement.target, statement.body)

    def _in_matrices(self, name: str, result: Sequence[Node]) -> None:
        try:
            form = of_statements(self.spec, name, result)
        except TensorCalcError as refusal:
            self.lines.notes.append(refusal.cause)
            return
        for line in form.lines:
            if line.has_arrays:
                self.lines.say("matrix form", line.left, line.right)
        self.lines.notes += [note for note in form.notes if not note.startswith("shape ")]

    def _legend(self) -> list[str]:
        """What ∂⁺ means, and where each size is from that the spec does not name."""
        parts = [part for step in self.lines.steps for part in (step.shown or step.right).walk()]
        legend = ["∂⁺ holds every other name fixed"] * any(isinstance(part, Direct) for part in parts)
        sizes = {part.name for part in parts if isinstance(part, Size)} - set(self.spec.sizes)
        declarations = [s for s in (*self.workshop.program.source, *self.workshop.additions) if isinstance(s, Declare)]
        for tensor in (read for declaration in declarations for read in declaration.names):
            for axis, size in enumerate(tensor.subs):
                if isinstance(size, Size) and size.name in sizes:
                    sizes.remove(size.name)
                    legend.append(f"{size.name} is the size of axis {axis} of {tensor.name}")
        return legend

    def _work(self, statement: Define) -> bool:
        """The lines from the definition up to, but without, the finished formula; False if there are none."""
        written, diffs, lines = statement.body, diffs_in(statement), self.lines
        if len(diffs) > _MOST_DIFFS or any(diffs_in(diff.body) for diff in diffs):
            return False
        if any(len(diff.variables) > 1 or self._derivatives_under(diff) for diff in diffs):
            if len(diffs) > 1 or (lowered := self._lowered(statement)) is None:
                return False
            statement, diffs = lowered, diffs_in(lowered)
        routes = [Paths(self.workshop, diff) for diff in diffs]
        if len(routes) == 1 and not routes[0].is_short and is_seeded(statement, diffs[0]):
            if statement.body != written:
                lines.say("definition", statement.target, written)
                lines.say("one derivative at a time", statement.target, statement.body)
            self._signals(routes[0], statement.body, statement).write()
            return True
        long = {(unparse(paths.diff.body).split("[")[0], paths.variable): paths for paths in routes[::-1]}
        for paths in [*long.values()][::-1]:
            if not paths.is_short:
                self._signals(paths, paths.diff).write()
                lines.explain(self.workshop.additions)
        lines.say("definition", statement.target, written)
        lines.say("one derivative at a time", statement.target, statement.body)
        if short := [paths for paths in routes if paths.is_short]:
            used = indices_in(statement)
            links = [paths.expanded(used) for paths in short]
            forms = (replaced(statement.body, *zip((paths.diff for paths in short), form)) for form in zip(*links))
            lines.chain_rule(statement.target, Link(*forms), [name for paths in short for name in paths.names])
        return True

    def _signals(self, paths: Paths, body: Node, *last: Define) -> Signals:
        signals = Signals(paths, body, self.lines)
        own = [] if self.workshop.is_rewritten else [self.spec.definitions[name] for name in self.spec.derivatives]
        for statement in [*own[::-1], *last]:
            signals.adopt(statement)
        return signals

    def _derivatives_under(self, diff: Diff) -> list[str]:
        paths, derivatives = Paths(self.workshop, diff), set(self.workshop.program.derivatives)
        return [name for name in [paths.root, *paths.names] if name in derivatives and paths.readers(paths.variable)]

    def _lowered(self, statement: Define) -> Define | None:
        """The statement as a first derivative of formulas, which are written down first; None if it cannot be one.

        A formula is the same function of the inputs as its definition, but not of the names in between.
        """
        workshop, (diff,) = self.workshop, diffs_in(statement)
        if diff.variables[-1].name not in self.spec.inputs:
            return None
        if len(diff.variables) > 1:
            outer = Diff(self._named(diff.replace(variables=diff.variables[:-1])), diff.variables[-1:])
            statement, diff = statement.replace(body=replaced(statement.body, (diff, outer))), outer
        for _ in range(_MOST_DIFFS):
            if not (names := self._derivatives_under(diff)):
                return workshop.resolved(statement)
            inner = workshop.unclashed(workshop.program.definitions[names[0]])
            if len(result := self._formula(inner)) > _MOST_HELPERS:
                break
            self.lines.say("the inner derivative", inner.target, inner.body)
            self._conclude(names[0], result)
            self.lines.explain([s for s in result if isinstance(s, Define) and s.target.name != names[0]])
            workshop.redefine(names[0], result)
        return None

    def _named(self, diff: Diff) -> Node:
        """The diff as a tensor: the spec's own, if it has one for it."""
        free = free_indices(diff)
        for name in self.spec.derivatives:
            target, body = self.spec.definitions[name].children()
            letters = dict(zip(free_indices(body), free))
            if set(letters) == set(free_indices(target)) and renamed(body, Index, letters) == diff:
                return renamed(target, Index, letters)
        target = Read(self.workshop.fresh("g"), tuple(map(Index, free)))
        self.original = self.workshop.program = self.spec.extended([Define(target, diff)])
        return target

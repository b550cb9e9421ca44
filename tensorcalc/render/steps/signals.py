"""Backpropagation on paper: the signal at each name, from the signals at the names that read it."""

from __future__ import annotations

from collections.abc import Sequence

from ...formula import formula
from ...syntax.arithmetic import free_indices, is_sum, plus, split, summed, times
from ...syntax.tree import Define, Diff, Index, Mul, Neg, Node, Read, Reduce
from .chain import Link, Paths, total
from .lines import Lines
from .trees import diffs_in, indices_in, names_in, renamed, replaced

_MOST_SIGNALS = 12
_MOST_READERS = 8


def is_seeded(statement: Define, diff: Diff) -> bool:
    """Whether the statement is the diff times other factors, summed, with an entry for each of the variable's."""
    subs = diff.variables[0].subs
    own = {sub.name for sub in subs if isinstance(sub, Index) and sub in statement.target.subs}
    others = indices_in(replaced(statement.body, (diff, diff.body)))
    return len(own) == len(subs) and not own & others and _is_linear(statement.body, diff)


def _is_linear(node: Node, diff: Diff) -> bool:
    if isinstance(node, Neg) or (isinstance(node, Reduce) and is_sum(node)):
        return _is_linear(node.body, diff)
    return node is diff or (isinstance(node, Mul) and any(_is_linear(factor, diff) for factor in node.factors))


class Signals:
    """The signal at a name is `body` with that name as the variable of its diff. It is the name under a bar."""

    def __init__(self, paths: Paths, body: Node, lines: Lines) -> None:
        self.paths, self.workshop, self.body, self.lines = paths, paths.workshop, body, lines
        self._without_variable = replaced(body, (paths.diff, paths.diff.body))
        self._known: dict[str, Define] = {}
        self._new: list[Define] = []

    def adopt(self, statement: Define) -> None:
        """Use a statement of the spec as a signal, if it is one."""
        for diff in diffs_in(statement.body)[:1]:
            if is_seeded(statement, diff) and statement.body == self._body(diff.variables[0]):
                self._known[diff.variables[0].name] = statement

    def write(self) -> None:
        """The lines of each signal, or of the first and the last few."""
        names = [*self.paths.names, self.paths.variable]
        if left_out := names[_MOST_SIGNALS // 2 : -2] if len(names) > _MOST_SIGNALS else []:
            self.lines.notes.append(f"the {len(left_out)} signals from {left_out[0]} to {left_out[-1]} are alike")
            names = names[: _MOST_SIGNALS // 2] + names[-2:]
        signals = [self._at(name) for name in names]
        worked = not left_out and not self.workshop.is_rewritten
        program = self.workshop.program.extended(self._new) if worked else None
        for name, signal in zip(names, signals):
            self.lines.say(f"the signal at {name}", signal.target, signal.body)
            if len(self.paths.readers(name)) <= _MOST_READERS:
                self._chain_rule(name, signal)
            if program and signal is not signals[-1]:
                self._substitute(signal.target, formula(program, signal.target.name, explicit=True))
            if signal is not signals[-1]:
                self.lines.explain(self.workshop.additions)
        self.workshop.additions += self._new

    def _chain_rule(self, name: str, signal: Define) -> None:
        paths, workshop, variable = self.paths, self.workshop, diffs_in(signal.body)[0].variables[0]
        links, contracted = [], []
        for reader in paths.readers(name):
            used = indices_in(signal)
            if reader == paths.root:
                link, term = paths.link(reader, (), variable, used), signal.body
                links.append(Link(*(replaced(self.body, (paths.diff, form)) for form in link)))
            else:
                indices = workshop.letters(workshop.program.index_names[reader], used)
                upstream, link = self._read(reader, indices), paths.link(reader, indices, variable, used)
                links.append(Link(*(summed(indices, times(upstream, form)) for form in link)))
                term = summed(indices, times(upstream, Diff(Read(reader, indices), (variable,))))
            contracted.append(workshop.work_out(term, reader or None, indices_in(signal.target)))
        self.lines.chain_rule(signal.target, total(links), [r for r in paths.readers(name) if r != paths.root])
        self.lines.simplify(signal.target, plus(term for term in contracted if split(term).coef))

    def _substitute(self, left: Read, statements: Sequence[Node]) -> None:
        """Give the signal's own formula, if it is one short line that needs fewer of the other signals."""
        *rest, last = statements
        above = self.lines.steps[-1].right
        if isinstance(last, Define) and not rest and last.target == left:
            is_short = len([*last.body.walk()]) <= len([*above.walk()]) + 4
            if is_short and set(names_in(above)) - set(names_in(last.body)):
                self.lines.say("put in the signals so far", left, last.body)

    def _body(self, variable: Read) -> Node:
        return replaced(self.body, (self.paths.diff, self.paths.diff.replace(variables=(variable,))))

    def _at(self, name: str) -> Define:
        if name not in self._known:
            workshop, rest = self.workshop, self._without_variable
            first_use = {part.name: part for part in reversed([*rest.walk()]) if isinstance(part, Index)}
            outer = [first_use[index] for index in free_indices(rest)]
            indices = workshop.letters(workshop.program.index_names[name], indices_in(rest))
            barred = workshop.signal_name(name)
            workshop.dims[barred] = (*(index.dim for index in outer if index.dim), *workshop.program.dims[name])
            self._known[name] = Define(Read(barred, (*outer, *indices)), self._body(Read(name, indices)))
            self._new.append(self._known[name])
        return self._known[name]

    def _read(self, name: str, indices: Sequence[Index]) -> Node:
        signal = self._at(name)
        variable = diffs_in(signal.body)[0].variables[0]
        return renamed(signal.target, Index, dict(zip(free_indices(variable), (index.name for index in indices))))

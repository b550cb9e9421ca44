"""Plans a derivation. A short chain goes on one line; a long one is walked backwards, a signal at each name."""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import TensorCalcError
from ...notation import Program, unparse
from ...notation.syntax import Declare, Define, Delta, Diff, Index, Node, Read, Where
from ..formulas import formula
from ..matrix.form import of_statements
from ..printing import Direct
from ..terms import free_indices, hoisted, summed, times
from .chain import Link, Paths, barred, combined, is_seeded, open_indices, replaced, total
from .document import Step, Steps
from .local import Workshop, indices_in, names_in, renamed

_MOST_SIGNALS = 12
_MOST_READERS = 8
_MOST_HELPERS = 6
_MOST_DIFFS = 4


def steps(program: Program, name: str) -> Steps:
    """How the formula of `name` is found, a line and a rule at a time."""
    if name not in program.definitions:
        raise TensorCalcError(f"{name} is an input, so it has no derivation", fix="Ask for a defined tensor.")
    return _Derivation(program).document(name)


def _diffs(node: Node) -> list[Diff]:
    return [part for part in node.walk() if isinstance(part, Diff)]


def _is_general(statement: Node, name: str) -> bool:
    return (
        isinstance(statement, Define)
        and statement.target.name == name
        and all(isinstance(sub, Index) for sub in statement.target.subs)
    )


class _Derivation:
    def __init__(self, program: Program) -> None:
        self.original, self.workshop = program, Workshop(program)
        self.lines: list[Step] = []
        self.notes: list[str] = []
        self.is_rewritten = False

    @property
    def program(self) -> Program:
        return self.workshop.program

    def document(self, name: str) -> Steps:
        statement = self.program.definitions[name]
        result = self._formula(name)
        if _diffs(statement.body):
            self._work(statement)
        else:
            self._say("definition", statement.target, statement.body)
        worked_through = len(self.lines) > 1 and self.lines[-1].left == statement.target
        if len(result) <= _MOST_HELPERS or not worked_through:
            self._conclude(name, result)
            self._in_matrices(name, result)
        self.notes += [unparse(s) for s in self.workshop.additions if isinstance(s, Declare)]
        if any(isinstance(part, Direct) for line in self.lines if line.shown for part in line.shown.walk()):
            self.notes.insert(0, "∂⁺ holds every other name fixed")
        additions = self.workshop.additions
        program = self.program.extended(additions) if additions else self.program
        return Steps(tuple(self.lines), program, tuple(dict.fromkeys(self.notes)))

    def _formula(self, name: str) -> list[Node]:
        return self.workshop.adopt(formula(self.original, name, explicit=True), name)

    def _say(self, rule: str, left: Node, right: Node, shown: Node | None = None) -> None:
        """Add a line, unless it says what the one above does."""
        step = Step(rule, left, right, None if shown == right else shown)
        above = self.lines[-1] if self.lines else None
        if not above or above.left != left or hoisted(above.shown or above.right) != hoisted(step.shown or right):
            self.lines.append(step)

    def _conclude(self, name: str, result: Sequence[Node]) -> None:
        """The formula's own line, then its starts and helpers."""
        main = next(s for s in result if isinstance(s, Define) and _is_general(s, name))
        above = self.lines[-1].right if self.lines[-1].left == main.target else None
        if above is None or _diffs(above):
            rule = "work out the derivative"
        else:
            rule = "each δ removes a sum" if _deltas(above) > _deltas(main.body) else "simplify"
        self._say(rule, main.target, main.body)
        for statement in result:
            if isinstance(statement, Define) and statement is not main:
                general = _is_general(statement, statement.target.name)
                self._say("where" if general else "start", statement.target, statement.body)
        self.workshop.additions += [s for s in result if not (isinstance(s, Define) and s.target.name == name)]

    def _in_matrices(self, name: str, result: Sequence[Node]) -> None:
        try:
            form = of_statements(self.original, name, result)
        except TensorCalcError as refusal:
            self.notes.append(refusal.cause)
            return
        for line in form.lines:
            if line.has_arrays:
                self._say("matrix form", line.left, line.right)
        self.notes += form.notes

    def _work(self, statement: Define) -> None:
        """The lines from the definition up to, but without, the finished formula."""
        written, diffs = statement.body, _diffs(statement.body)
        if len(diffs) > _MOST_DIFFS or any(_diffs(diff.body) for diff in diffs) or self._is_beyond_first_order(diffs):
            lowered = self._lowered(statement) if len(diffs) == 1 else None
            if lowered is None:
                self._say("definition", statement.target, written)
                return
            statement, diffs = lowered, _diffs(lowered.body)
        routes = [Paths(self.workshop, diff) for diff in diffs]
        if len(routes) == 1 and not routes[0].is_short and is_seeded(statement, diffs[0]):
            self._backpropagate(routes[0], statement.body, statement.target, written)
            return
        links, used = {}, indices_in(statement)
        for at, paths in enumerate(routes):
            if not paths.is_short and paths.diff.body not in [other.diff.body for other in routes[:at]]:
                self._backpropagate(paths, paths.diff, None, None)
            elif paths.is_short:
                links[id(paths.diff)] = paths.expanded(used)
        self._say("definition", statement.target, written)
        self._say("one derivative at a time", statement.target, statement.body)
        if links:
            forms = (_substituted(statement.body, {key: link[at] for key, link in links.items()}) for at in range(3))
            through = [name for paths in routes if paths.is_short for name in paths.names]
            self._chain_rule(statement.target, Link(*forms), through)

    def _chain_rule(self, left: Read, link: Link, through: Sequence[str]) -> None:
        rule = f"chain rule through {', '.join(dict.fromkeys(through))}" if through else "chain rule"
        self._say(rule, left, link.written, link.shown)
        self._say("local derivatives" if len(_diffs(link.shown)) > 1 else "local derivative", left, link.worked)
        for helper in self.workshop.additions:
            if isinstance(helper, Define) and helper.target.name in names_in(link.worked) and not _diffs(helper):
                self.notes.append(unparse(helper))

    def _is_beyond_first_order(self, diffs: Sequence[Diff]) -> bool:
        return any(len(diff.variables) > 1 or self._derivatives_under(diff) for diff in diffs)

    def _derivatives_under(self, diff: Diff) -> list[str]:
        paths, derivatives = Paths(self.workshop, diff), set(self.program.derivatives)
        return [name for name in [paths.root, *paths.names] if name in derivatives and paths.readers(paths.variable)]

    def _lowered(self, statement: Define) -> Define | None:
        """The statement as a first derivative of formulas, which are said first; None if it cannot be made one."""
        (diff,) = _diffs(statement.body)
        if diff.variables[-1].name not in self.program.inputs:
            return None
        if len(diff.variables) > 1:
            inner = diff.replace(variables=diff.variables[:-1])
            target = Read(self.workshop.fresh("g"), tuple(map(Index, free_indices(inner))))
            self.original = self.workshop.program = self.program.extended([Define(target, inner)])
            outer = Diff(target, diff.variables[-1:])
            statement, diff = statement.replace(body=replaced(statement.body, diff, outer)), outer
        for _ in range(_MOST_DIFFS):
            if not (names := self._derivatives_under(diff)):
                return statement
            name, result = names[0], self._formula(names[0])
            if len(result) > _MOST_HELPERS:
                break
            written = self.program.definitions[name]
            self._say("the inner derivative", written.target, written.body)
            before = len(self.workshop.additions)
            self._conclude(name, result)
            del self.workshop.additions[before:]
            kept = [s for s in self.program.source if not (isinstance(s, Define) and s.target.name == name)]
            self.workshop.program, self.is_rewritten = Program([*kept, *result]), True
        return None

    def _backpropagate(self, paths: Paths, body: Node, target: Read | None, written: Node | None) -> None:
        """A signal for each name on the paths: `body` with that name as the variable. The last is `target`, if given."""
        diff, workshop = paths.diff, self.workshop
        names = [*paths.names, paths.variable]
        if len(names) > _MOST_SIGNALS:
            left_out = names[_MOST_SIGNALS // 2 : -2]
            self.notes.append(f"the {len(left_out)} signals from {left_out[0]} to {left_out[-1]} follow in the same way")
            names = names[: _MOST_SIGNALS // 2] + names[-2:]
        signals = _Signals(workshop, paths, body, target, reuse=not self.is_rewritten)
        for name in names:
            signals.at(name)
            for reader in paths.readers(name)[:_MOST_READERS]:
                signals.at(reader)
        complete = self.program.extended(signals.new) if len(names) == len(paths.names) + 1 else None
        for name in names:
            signal = signals.at(name)
            left, variable = signal.target, _diffs(signal.body)[0].variables[0]
            self._say(f"the signal at {name}", left, written if left is target and written else signal.body)
            self._say("one derivative at a time", left, signal.body)
            readers = paths.readers(name)
            if len(readers) > _MOST_READERS:
                continue
            terms, contracted = [], []
            for reader in readers:
                used = indices_in(signal)
                if reader == paths.root:
                    link = paths.link(reader, (), variable, used)
                    terms.append(Link(*(replaced(body, diff, form) for form in link)))
                    term = signal.body
                else:
                    indices = workshop.letters(self.program.index_names[reader], used)
                    upstream = signals.read(reader, indices)
                    link = paths.link(reader, indices, variable, used)
                    terms.append(Link(*(summed(indices, times(upstream, form)) for form in link)))
                    term = summed(indices, times(upstream, Diff(Read(reader, indices), (variable,))))
                contracted.append(workshop.apart(workshop.work_out(term, reader or None), indices_in(left)))
            link = combined(terms, total)
            self._chain_rule(left, link, [reader for reader in readers if reader != paths.root])
            if _deltas(link.worked) > _deltas(total(contracted)):
                self._say("each δ removes a sum", left, total(contracted))
            if complete is not None and left is not target and not self.is_rewritten:
                self._finish(complete, left)
        workshop.additions += signals.new

    def _finish(self, program: Program, left: Read) -> None:
        """Give a signal's own formula, if that is one short line."""
        *rest, last = formula(program, left.name, explicit=True)
        assert isinstance(last, Define)
        length = len([*self.lines[-1].right.walk()])
        if not rest and last.target == left and len([*last.body.walk()]) <= length + 4:
            self._say("put in the signals so far", left, last.body)


class _Signals:
    """The definitions of the signals of one backward pass: the spec's own where it has them, else `new` ones."""

    def __init__(self, workshop: Workshop, paths: Paths, body: Node, target: Read | None, reuse: bool) -> None:
        self.workshop, self.paths, self.body = workshop, paths, body
        self.open = open_indices(body, paths.diff)
        self.new: list[Define] = []
        self._made: dict[str, Define] = {}
        self._indices: dict[str, tuple[Node, ...]] = {}
        program = workshop.program
        for name in program.derivatives if reuse else ():
            statement = program.definitions[name]
            for diff in _diffs(statement.body)[:1]:
                if is_seeded(statement, diff) and statement.body == self._body(diff.variables[0]):
                    self._made.setdefault(diff.variables[0].name, statement)
        if target is not None:
            self._made[paths.variable] = Define(target, body)

    def _body(self, variable: Read) -> Node:
        return replaced(self.body, self.paths.diff, self.paths.diff.replace(variables=(variable,)))

    def at(self, name: str) -> Define:
        if name not in self._made and name != self.paths.root:
            workshop, used = self.workshop, indices_in(replaced(self.body, self.paths.diff, self.paths.diff.body))
            indices = workshop.letters(workshop.program.index_names[name], used)
            signal = Define(Read(workshop.fresh(barred(name)), (*self.open, *indices)), self._body(Read(name, indices)))
            workshop.dims[signal.target.name] = (*(i.dim for i in self.open if i.dim), *workshop.program.dims[name])
            self._made[name] = signal
            self.new.append(signal)
        return self._made.get(name) or Define(Read(name), self.body)

    def read(self, name: str, indices: Sequence[Index]) -> Node:
        """The signal at name[indices]."""
        signal = self.at(name)
        variable = _diffs(signal.body)[0].variables[0]
        return renamed(signal.target, Index, dict(zip(free_indices(variable), (index.name for index in indices))))


def _deltas(node: Node) -> int:
    return sum(isinstance(part, Delta | Where) for part in node.walk())


def _substituted(node: Node, replacements: dict[int, Node]) -> Node:
    return replacements.get(id(node)) or node.map(lambda child: _substituted(child, replacements))

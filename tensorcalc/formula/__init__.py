"""Derivatives as short statements in the user's names, which read back to the same numbers.

`drafting` finds the short forms, and `writing` turns them into syntax.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..syntax import Program
from ..syntax import tree as s
from ..syntax.summation import implicit
from .drafting import Definitions, drafts
from .writing import FormulaWriter, SpecSizes, UserStyle

__all__ = ["formula", "formulas"]


def formula(program: Program, name: str, explicit: bool = False) -> list[s.Statement]:
    """A tensor's statements with no diff in them, after those of its helpers. With `explicit`, every sum is written."""
    [statements] = formulas(program, [name], explicit).values()
    return statements


def formulas(program: Program, names: Iterable[str], explicit: bool = False) -> dict[str, list[s.Statement]]:
    """The statements of each tensor. A helper is defined once, with the first tensor that needs it."""
    names = tuple(dict.fromkeys(map(program.names.tensor_spelling, names)))
    derivatives = set(program.derivatives)
    roots = tuple(name for name in names if name in derivatives)
    with program.algebra.lock:
        worked = _FormulaCache.of(program).statements(roots) if roots else {}
    written: dict[str, list[s.Statement]] = {name: [] for name in names if name not in derivatives}
    for statement in (program.statements if explicit else program.source) if written else ():
        if isinstance(statement, s.Define) and statement.target.name in written:
            written[statement.target.name].append(statement)
    for name, statements in worked.items():
        written[name] = [statement if explicit else _as_text(program, statement) for statement in statements]
    return {name: written[name] or [_itself(program, name)] for name in names}


class _FormulaCache:
    """The formulas of one program's derivatives, and what is learnt of the program to find them."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._definitions, self._style, self._sizes = Definitions(program), UserStyle(program), SpecSizes(program)
        self._known: dict[tuple[str, ...], dict[str, list[s.Statement]]] = {}

    @classmethod
    def of(cls, program: Program) -> _FormulaCache:
        """It is kept on the program, as a cached property would be, so that the two are freed together."""
        attributes = vars(program)
        if "_formula_cache" not in attributes:
            attributes["_formula_cache"] = cls(program)
        cache: _FormulaCache = attributes["_formula_cache"]
        return cache

    def statements(self, roots: tuple[str, ...]) -> dict[str, list[s.Statement]]:
        """The statements of some derivatives that are printed together, with every sum written."""
        if roots not in self._known:
            starts, defines = _outside_starts(self.program, roots)
            source = _FormulaCache(self.program.extended(defines)) if defines else self
            writer = source._writer((*roots, *(name for name in starts.values() if name)))
            self._known[roots] = {root: _with_starts(writer, root, starts) for root in roots}
        return self._known[roots]

    def _writer(self, names: tuple[str, ...]) -> FormulaWriter:
        return FormulaWriter(self._style, self._sizes, drafts(self._definitions, names))


def _outside_starts(program: Program, roots: tuple[str, ...]) -> tuple[dict[s.Define, str], list[s.Statement]]:
    """The starts that the user gave outside the roots' ranges, such as e[last+1,i] = 0.

    A start that holds a diff needs a formula too. It comes with a fresh name, and the list has its definition.
    """
    groups = [program.starts[root] for root in roots if root in program.starts]
    starts = {start: "" for group in groups for at, start in group.given.items() if group.is_outside(at)}
    defines: list[s.Statement] = []
    for start in starts:
        if any(isinstance(node, s.Diff) for node in start.walk()):
            starts[start] = program.names.fresh(f"start{len(defines)}")
            subs = tuple(sub for sub in start.target.subs if isinstance(sub, s.Index))
            defines.append(s.Define(s.Read(starts[start], subs), start.body))
    return starts, defines


def _with_starts(writer: FormulaWriter, root: str, starts: dict[s.Define, str]) -> list[s.Statement]:
    """The root's statements with its outside starts, which are no part of its value, but which it may read."""
    lines = writer.statements(root)
    first = next(at for at, line in enumerate(lines) if isinstance(line, s.Define) and line.target.name == root)
    before, own = lines[:first], lines[first:]
    for start, name in starts.items():
        if start.target.name != root:
            continue
        if not name:
            before.append(start)
            continue
        *helpers, define = writer.statements(name)
        assert isinstance(define, s.Define)
        indices = iter(define.target.subs)
        subs = tuple(next(indices) if isinstance(sub, s.Index) else sub for sub in start.target.subs)
        before += [*helpers, s.Define(s.Read(root, subs), define.body)]
    return [*before, *own]


def _as_text(program: Program, statement: s.Statement) -> s.Statement:
    """The statement without the sums that repeated indices imply, and with δ if `delta` is a name of the user's."""

    def respelt(node: s.Node) -> s.Node:
        return s.Read("δ", node.subs) if isinstance(node, s.Delta) else node.map(respelt)

    statement = implicit(statement)
    return statement.map(respelt) if program.names.fresh("delta") != "delta" else statement


def _itself(program: Program, name: str) -> s.Statement:
    """An input has no formula but its own name."""
    read = s.Read(name, tuple(map(s.Index, program.index_names[name], program.dims[name])))
    return s.Define(read, read)

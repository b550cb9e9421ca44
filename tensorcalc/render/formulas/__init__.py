"""Derivatives as short statements in the user's names, which read back to the same numbers.

`helpers` decides what gets a line of its own, `shortening` chooses each line's form, and `sheet` writes it as syntax.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

from ...notation import Program
from ...notation import syntax as s
from ...notation.summation import implicit
from .habits import Habits
from .helpers import drafts
from .names import Definitions
from .sheet import Sheet
from .sizes import Sizes

__all__ = ["formula", "formulas"]


def formula(program: Program, name: str, explicit: bool = False) -> list[s.Statement]:
    """A tensor's statements with no diff in them, after those of its helpers. With `explicit`, every sum is written."""
    [statements] = formulas(program, [name], explicit).values()
    return statements


def formulas(program: Program, names: Iterable[str], explicit: bool = False) -> dict[str, list[s.Statement]]:
    """The statements of each tensor. A helper is defined once, with the first tensor that needs it."""
    names = tuple(dict.fromkeys(map(program.tensor_name, names)))
    derivatives = set(program.derivatives)
    worked = _worked_out(program, tuple(name for name in names if name in derivatives))
    written: dict[str, list[s.Statement]] = {name: [] for name in names if name not in derivatives}
    for statement in (program.statements if explicit else program.source) if written else ():
        if isinstance(statement, s.Define) and statement.target.name in written:
            written[statement.target.name].append(statement)
    for name, statements in worked.items():
        written[name] = list(statements if explicit else map(implicit, statements))
    return {name: written[name] or [_itself(program, name)] for name in names}


@functools.lru_cache(maxsize=64)
def _worked_out(program: Program, roots: tuple[str, ...]) -> dict[str, list[s.Statement]]:
    if not roots:
        return {}
    with program.lock:
        definitions, habits, sizes = _studied(program)
        sheet = Sheet(program, habits, sizes, drafts(definitions, roots))
        return {root: _with_outside_starts(program, root, sheet.statements(root)) for root in roots}


@functools.lru_cache(maxsize=4)
def _studied(program: Program) -> tuple[Definitions, Habits, Sizes]:
    return Definitions(program), Habits(program), Sizes(program)


def _with_outside_starts(program: Program, root: str, statements: list[s.Statement]) -> list[s.Statement]:
    """The starts that the user gave outside a tensor's range are no part of its value, but others may read them."""
    group = program.start_groups.get(root)
    starts = [start for at, start in group.given.items() if group.is_outside(at)] if group else []
    lines: list[s.Statement] = []
    for start in starts:
        lines.append(start)
    first = next(at for at, line in enumerate(statements) if isinstance(line, s.Define) and line.target.name == root)
    return [*statements[:first], *lines, *statements[first:]]


def _itself(program: Program, name: str) -> s.Statement:
    """An input has no formula but its own name."""
    read = s.Read(name, tuple(map(s.Index, program.index_names[name], program.dims[name])))
    return s.Define(read, read)

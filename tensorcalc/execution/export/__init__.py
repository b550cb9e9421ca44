"""A Python module that computes some tensors of a spec, for any sizes, and needs no tensorcalc."""

from __future__ import annotations

import keyword
import re
import textwrap
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...errors import TensorCalcError
from ...syntax import tree as s
from ...syntax import unparse
from ..compiled import Compiled
from .copying import imports_of, names_in, runtime_copies
from .dialects import DIALECTS
from .function import ExportedFunction, how_to_pass
from .tidy import WIDTH

if TYPE_CHECKING:
    from ...syntax import Program

_PARSING = threading.Lock()  # Python 3.11's `ast` is not safe in two threads at once


def module(
    program: Program,
    names: Sequence[str],
    backend: str,
    given: Mapping[str, Any],
    derived: Mapping[str, Sequence[s.Statement]],
) -> str:
    """The source of a module for the tensors `names`.

    `given` binds unknown functions, and gives examples of sizes or inputs. `derived` has the formula of each
    derivative, to quote in the comments.
    """
    if backend not in DIALECTS:
        raise TensorCalcError(f"code cannot be written for {backend!r}", fix=f"Use one of {', '.join(DIALECTS)}.")
    compiled = Compiled(program, names)
    arguments = compiled.arguments(compiled.examples(given))
    for name in arguments.callables:
        fix = f"Bind {name} to a built-in's name or a formula; or leave it out, and pass the callables to evaluate."
        raise TensorCalcError("callables cannot be written into a module", program.span(name), fix)
    dialect = DIALECTS[backend]
    comments = _comments(program, names, derived, arguments.formulas)
    quoted = {line.target.name for lines in derived.values() for line in lines if isinstance(line, s.Define)}
    with _PARSING:
        function = ExportedFunction(compiled.planner(arguments.formulas), dialect, arguments, quoted)
        top = [_docstring(names, function.variables)]
        evaluate = "\n".join([*function.head, "", *comments, *function.body]) + "\n"
        wrapped = dialect.library.templates.get("wrapped")  # not a decorator, so that evaluate can come first
        end = [f"evaluate = {wrapped.format('evaluate')}\n"] if wrapped else []
        functions = [evaluate, *runtime_copies("".join([evaluate, *end]), dialect), *end]
        if {"l", "I", "O"} & set(names_in(evaluate)):
            top.append("# ruff: noqa: E741, RUF100")
        return "\n\n".join([*top, imports_of(functions, dialect.library) + "\n", *functions])


def _docstring(names: Sequence[str], parameters: Iterable[str]) -> str:
    wanted = ", ".join(names) if len(", ".join(names)) < 60 else f"{len(names)} tensors"
    text = f"Computes {wanted}. Written by tensorcalc; call evaluate with the inputs by keyword."
    notes = "".join(f"{n} is a Python keyword: pass {how_to_pass(n)}.\n" for n in parameters if keyword.iskeyword(n))
    return f'"""{text}\n\n{notes}"""' if notes else f'"""{text}"""'


def _comments(
    program: Program, names: Sequence[str], derived: Mapping[str, Sequence[s.Statement]], bound: Mapping[str, Any]
) -> list[str]:
    """The definitions as written, with each derivative that was asked for followed by its formula."""
    nodes = (node for lines in derived.values() for line in lines for node in line.walk())
    read = [node.name for node in nodes if isinstance(node, s.Read) and node.name in program.definitions]
    reached = {*program.reached([*names, *read]), *program.functions}
    lines = [f"{name} is {formula}" for name, formula in bound.items()]
    for statement in program.source:
        name = statement.target.name if isinstance(statement, s.Define) else getattr(statement, "name", None)
        if name in reached:
            lines += [unparse(statement), *(f"  {unparse(line)}" for line in derived.get(name, ()))]
    wrap = textwrap.TextWrapper(WIDTH, "    # ", "    #       ", break_on_hyphens=False).wrap
    return [row for line in lines for row in wrap(re.sub(r"(?<=\S)\s+", " ", line))]

"""A Python module that computes some tensors of a spec, for any sizes, and needs no tensorcalc."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...errors import TensorCalcError
from ...notation import syntax, unparse
from ..compiled import Compiled
from ..spelling import Library
from .dialects import DIALECTS
from .function import Function
from .tidy import WIDTH

if TYPE_CHECKING:
    from ...notation import Program

_STANDARD = {"math": "import math"}


def module(
    program: Program,
    names: Sequence[str],
    backend: str,
    given: Mapping[str, Any],
    derived: Mapping[str, Sequence[syntax.Statement]],
) -> str:
    """`given` binds unknown functions, and gives examples of sizes or inputs. `derived` has formulas to quote."""
    if backend not in DIALECTS:
        raise TensorCalcError(f"code cannot be written for {backend!r}", fix=f"Use one of {', '.join(DIALECTS)}.")
    compiled = Compiled(program, names)
    arguments = compiled.arguments(compiled.examples(given))
    for name in arguments.callables:
        fix = f"Bind {name} to a built-in's name or a formula; or leave it out, and pass the callables to evaluate."
        raise TensorCalcError("callables cannot be written into a module", program.span(name), fix)
    dialect = DIALECTS[backend]
    function = Function(compiled.planner(arguments.formulas), dialect, arguments)
    comments = _comments(program, names, derived, arguments.formulas)
    evaluate = "\n".join([*function.head, "", *comments, *function.body]) + "\n"
    helpers = _helpers(evaluate, dialect.library)
    wanted = ", ".join(names) if len(", ".join(names)) < 60 else f"{len(names)} tensors"
    parts = [f'"""Computes {wanted}. Written by tensorcalc; call evaluate with the inputs by keyword."""']
    if {"l", "I", "O"} & set(_names_in(evaluate)):
        parts.append("# ruff: noqa: E741, RUF100")
    return (
        "\n\n".join([*parts, _imports([evaluate, *helpers], dialect.library)])
        + "\n\n\n"
        + "\n\n".join([evaluate, *helpers])
    )


def _comments(
    program: Program, names: Sequence[str], derived: Mapping[str, Sequence[syntax.Statement]], bound: Mapping[str, Any]
) -> list[str]:
    """The definitions as written, with each derivative that was asked for followed by its formula."""
    reached = {*program.reached(names), *program.functions}
    lines = [f"{name} is {formula}" for name, formula in bound.items()]
    for statement in program.source:
        name = statement.target.name if isinstance(statement, syntax.Define) else getattr(statement, "name", None)
        if name in reached:
            lines += [unparse(statement), *(f"  {unparse(line)}" for line in derived.get(name, ()))]
    wrap = textwrap.TextWrapper(WIDTH, "    # ", "    #       ", break_on_hyphens=False).wrap
    return [row for line in lines for row in wrap(re.sub(r"(?<=\S)\s+", " ", line))]


def _names_in(source: str) -> list[str]:
    return list(dict.fromkeys(node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)))


def _helpers(source: str, library: Library) -> list[str]:
    """The source of each function of the runtime that the code calls, directly or not, without its annotations."""
    runtime, found = vars(library.runtime), dict[str, str]()
    pending = [source]
    for text in pending:
        local = {node.arg for node in ast.walk(ast.parse(text)) if isinstance(node, ast.arg)}
        for name in _names_in(text):
            if name in runtime and name not in found and name not in local:
                found[name] = _without_annotations(inspect.getsource(runtime[name]))
                pending.append(found[name])
    return list(found.values())


def _without_annotations(source: str) -> str:
    lines = source.splitlines(keepends=True)
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    for function in sorted(functions, key=lambda node: -node.lineno):
        for arg in ast.walk(function.args):
            if isinstance(arg, ast.arg):
                arg.annotation = None
        signature = f"{' ' * function.col_offset}def {function.name}({ast.unparse(function.args)}):\n"
        lines[function.lineno - 1 : function.body[0].lineno - 1] = [signature]
    return "".join(lines)


def _imports(sources: Sequence[str], library: Library) -> str:
    used = {name for source in sources for name in _names_in(source)}
    groups = [[line for name, line in table.items() if name in used] for table in (_STANDARD, library.imports)]
    return "\n\n".join("\n".join(group) for group in groups if group)

"""The rest of an exported module: copies of the functions that its code calls, and their imports."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Sequence

from ..codegen.library import Library
from .dialects import Dialect

_STANDARD = {"contextlib": "import contextlib", "functools": "import functools", "math": "import math"}
# A branch such as `if xp.__name__ == "torch":`. Its groups are the library and the body.
_LIBRARY_BRANCH = re.compile(r'^    if xp\.__name__ == "(\w+).*":\n((?:(?: {8}.*)?\n)+)', re.MULTILINE)


def names_in(source: str) -> list[str]:
    return list(dict.fromkeys(node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)))


def runtime_copies(source: str, dialect: Dialect) -> list[str]:
    """The source of each function of the runtime that the code calls, directly or not, without its annotations."""
    runtime, found = dialect.library.namespace, dict[str, str]()
    pending = [source]
    for text in pending:
        nodes = list(ast.walk(ast.parse(text)))
        local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        local |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        for name in names_in(text):
            if name in runtime and name not in found and name not in local:
                found[name] = _for_library(_without_annotations(inspect.getsource(runtime[name])), dialect)
                pending.append(found[name])

    def is_subclass(name: str) -> bool:
        return any(base.__name__ in found for base in getattr(runtime[name], "__bases__", ()))

    return [found[name] for name in sorted(found, key=is_subclass)]  # a class comes after its base


def _for_library(source: str, dialect: Dialect) -> str:
    """A function of any library `xp`, rewritten for one: it loses that parameter, and the other libraries' branches."""
    while branch := _LIBRARY_BRANCH.search(source):
        before, after = source[: branch.start()], source[branch.end() :]
        body = textwrap.indent(textwrap.dedent(branch[2]), "    ") if branch[1] == dialect.library.name else ""
        always_returns = re.search(r"^    return\b", body, re.MULTILINE)
        source = before + body + ("" if always_returns else after)
    source = re.sub(r"(self\.)?\bxp, | +(self\.xp = xp|xp = self\.xp)\n\n?", "", source)
    return re.sub(r"(self\.)?\bxp\b", dialect.library.xp, source)


def _without_annotations(source: str) -> str:
    lines = source.splitlines(keepends=True)
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    for function in sorted(functions, key=lambda node: -node.lineno):
        for arg in ast.walk(function.args):
            if isinstance(arg, ast.arg):
                arg.annotation = None
        signature = f"{' ' * function.col_offset}def {function.name}({ast.unparse(function.args)}):\n"
        lines[function.lineno - 1 : function.body[0].lineno - 1] = [signature]
    return "".join(lines).replace(": Any = ", " = ")


def imports_of(sources: Sequence[str], library: Library) -> str:
    """The import lines for the modules that the sources use."""
    used = {name for source in sources for name in names_in(source)}
    groups = [[line for name, line in table.items() if name in used] for table in (_STANDARD, library.imports)]
    return "\n\n".join("\n".join(group) for group in groups if group)

"""Which tensors of a program depend on which."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..syntax import Program
from ..syntax import tree as s


def statements(program: Program, name: str) -> list[s.Define]:
    """The general statement of a defined tensor, and its starts."""
    return [program.definitions[name], *program.start_statements(name)]


def upstream(program: Program, names: Sequence[str]) -> dict[str, None]:
    """These tensors, and all that they read."""
    found, stack = dict.fromkeys(names), list(names)
    while stack:
        for used in program.uses.get(stack.pop(), ()):
            if used not in found:
                found[used] = None
                stack.append(used)
    return found


def downstream(program: Program, names: Iterable[str]) -> set[str]:
    """These tensors, and all that are defined from them."""
    found = set(names)
    for group in program.order:
        if any(used in found for name in group for used in program.uses[name]):
            found.update(group)
    return found

"""The record of how one array library spells a plan, and the way to run source that is written for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any

from ...ops import ROUTINES, Op


@dataclass(frozen=True)
class Library:
    """A template is a format string of the step's arguments, in which `xp` stands for the library: "xp.flip({0}, {1})".

    It may also read `dtype`, use the names in `imports`, and call the functions of the `runtime` modules.
    """

    name: str
    xp: str
    """What the code calls the library: np, torch, jnp or cp."""
    imports: Mapping[str, str]
    """For each name that the templates use, the line that imports it."""
    templates: Mapping[str, str]
    """For the steps that are not calls. A call has its template in the record of its operation."""
    runtime: tuple[ModuleType, ...]
    exported: bool = False
    """Exported code writes over no array, and has its own copies of the runtime's functions, which take no `xp`."""
    overrides: Mapping[Op, str] = field(default_factory=dict)
    """Templates to use in place of those in the records."""
    _resolved: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def namespace(self) -> dict[str, Any]:
        """The functions and classes that generated code may call, by name."""
        return ROUTINES | {
            name: member
            for module in self.runtime
            for name, member in vars(module).items()
            if getattr(member, "__module__", None) == module.__name__
        }

    def template(self, op: str | Op) -> str:
        if isinstance(op, str):
            return self._resolve(self.templates[op])
        assert op.arrays, f"no array library has {op}"
        return self._resolve(self.overrides.get(op) or getattr(op.arrays, self.name) or op.arrays.default)

    def in_place(self, op: Op) -> str:
        """The template that writes over the array {out}, or "" if there is none."""
        return "" if self.exported else self._resolve(getattr(op.arrays, f"{self.name}_in_place", ""))

    def _resolve(self, template: str) -> str:
        """The template with this library's names for `xp` and `special`."""
        if template not in self._resolved:
            text = template.replace("(xp, ", "(") if self.exported else template
            if "special" not in self.imports:
                text = text.replace("special.", "xp.special.")
            self._resolved[template] = re.sub(r"\bxp\b", self.xp, text)
        return self._resolved[template]


def define(source: str, library: Library, **routines: Callable[..., Any]) -> Callable[..., Any]:
    """The function `evaluate` that an emitter wrote. Only the modules that it uses are imported."""
    imports = [line for name, line in library.imports.items() if re.search(rf"(?<![\w.]){name}\b", source)]
    namespace = {"__name__": __name__, **library.namespace, **routines}
    exec(compile("\n".join([*imports, source]), "<tensorcalc plan>", "exec"), namespace)
    function: Callable[..., Any] = namespace["evaluate"]
    return function

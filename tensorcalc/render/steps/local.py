"""Local derivatives: one definition differentiated with every name that it reads held fixed.

The definition is put in a small program of its own, where those names are inputs, and the calculus does the rest.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import cast

from ...algebra.indices import Dim
from ...formula import formula
from ...syntax import Program
from ...syntax.arithmetic import free_indices
from ...syntax.printer.naming import unused
from ...syntax.tree import Call, Declare, Define, Diff, Index, Node, Number, Read, Reduce, Size, Statement
from .trees import indices_in, is_general, renamed

_INDEX_LETTERS = "ijklmnprst"
_SIZE_LETTERS = "NMKTDPQ"
_RESULT, _GIVEN, _OWN = "worked__out", "__given", "__own"


class Workshop:
    """Hands out names, and collects in `additions` the statements that give them their meaning."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.taken = {*program.dims, *program.sizes, *program.functions}
        self.additions: list[Node] = []
        self.is_rewritten = False
        self.dims: dict[str, tuple[Dim, ...]] = {}
        self._size_names: dict[str, str] = {}

    def fresh(self, name: str) -> str:
        name = unused(name, self.taken, 2)
        self.taken.add(name)
        return name

    def signal_name(self, name: str) -> str:
        """A new name that prints as this one under a bar."""
        return self.fresh(re.sub("[0-9]*$", r"_bar\g<0>", name, count=1))

    def letters(self, wanted: Iterable[str], used: set[str]) -> tuple[Index, ...]:
        """Indices that are not yet `used`, with the `wanted` names where those are free. Adds them to `used`."""
        indices = []
        for name in wanted:
            near = sorted(_INDEX_LETTERS, key=lambda letter: abs(ord(letter) - ord(name[0]) - 0.1))  # noqa: B023
            numbered = (f"i{k}" for k in itertools.count(1))
            choices = itertools.chain([name], near, numbered)
            name = next(choice for choice in choices if choice not in used and choice not in self.taken)
            used.add(name)
            indices.append(Index(name))
        return tuple(indices)

    def apart(self, node: Node, used: set[str]) -> Node:
        """The node with none of its summed indices among those `used`."""
        if isinstance(node, Reduce):
            old = [index.name for index in node.indices]
            used = set(used)
            avoided = used | (indices_in(node) - set(old))
            new = [index.name for index in self.letters(old, avoided)]
            used.update(new)
            node = renamed(node, Index, dict(zip(old, new)))
        return node.map(lambda child: self.apart(child, used))

    def unclashed(self, statement: Define) -> Define:
        """The statement with no index that is also the name of a tensor, which working it out may bring in."""
        used = indices_in(statement)
        clashing = sorted(used & self.taken)
        letters = {old: new.name for old, new in zip(clashing, self.letters(clashing, used))}
        return renamed(statement, Index, letters)

    def adopt(self, statements: Sequence[Node], target: Read, used: Iterable[str] = ()) -> list[Node]:
        """A formula, in the indices of `target`, with names for its helpers and sizes that nothing else here has."""
        defines = [s for s in statements if isinstance(s, Define)]
        helpers = dict.fromkeys(s.target.name for s in defines if s.target.name != target.name)
        tensors, numbers = {old: self.fresh(old) for old in helpers}, dict[str, str]()
        for read in (read for s in statements if isinstance(s, Declare) for read in s.names):
            for size in _sizes(read):
                if size.name not in (*numbers, "_") and size.dim is not None:
                    numbers[size.name] = getattr(self._size(size.dim), "name", None) or self.fresh(size.name)
        adopted = []
        for statement in statements:
            if isinstance(statement, Define) and statement.target.name == target.name and is_general(statement):
                letters = dict(zip(free_indices(statement.target), free_indices(target)))
                body = self.apart(statement.body, {*used, *letters, *letters.values()})
                statement = renamed(statement.replace(body=body), Index, letters)
            adopted.append(renamed(renamed(statement, Read, tensors), Size, numbers))
        return adopted

    def redefine(self, name: str, statements: Sequence[Node]) -> None:
        """Put a formula in place of a definition. Shape lines keep the sizes that only its diff gave it."""
        dims = self.program.dims
        carriers = [next((other for other in dims if other != name and dim in dims[other]), name) for dim in dims[name]]
        shapes = [Declare("shape", (self._shape(tensor),)) for tensor in dict.fromkeys([name, *carriers])]
        kept = [s for s in self.program.source if not (isinstance(s, Define) and s.target.name == name)]
        self.program, self.is_rewritten = _program([*kept, *shapes, *statements]), True

    def resolved(self, statement: Define) -> Define:
        """The statement with the sizes that its indices have in today's program."""
        self.program = self.program.extended([statement.replace(target=statement.target.replace(name=_RESULT + "2"))])
        return statement.replace(body=self.program.definitions[_RESULT + "2"].body)

    def starts(self, name: str, outside: bool) -> list[Define]:
        """The starts that lie outside the tensor, or else those that are elements of it."""
        group = self.program.starts.get(name)
        return [start for at, start in group.given.items() if group.is_outside(at) == outside] if group else []

    def definition(self, name: str) -> list[Define]:
        return [self.program.definitions[name], *self.starts(name, outside=False)]

    def reads(self, *bodies: Node) -> list[str]:
        """The tensors that the bodies read: directly, in a function's formula, or in the start of a recurrence."""
        found: dict[str, None] = {}
        pending, functions = [(body, "") for body in bodies], dict(self.program.functions)
        for body, parameter in pending:
            for part in body.walk():
                if isinstance(part, Read) and part.name != parameter and part.name not in found:
                    found[part.name] = None
                    pending += [(start.body, "") for start in self.starts(part.name, outside=True)]
                elif isinstance(part, Call) and (function := functions.pop(part.name, None)):
                    pending.append((function.body, function.parameter))
        return list(found)

    def work_out(self, expression: Node, through: str | None, used: Iterable[str]) -> Node:
        """The expression without its diff, which sees through no definition but that of `through`."""
        statements: list[Define] = []
        aliases: dict[str, str] = {}
        if through is not None:
            aliases[through + _OWN] = through
            expression = _of_own(expression)
            statements += [s.replace(target=s.target.replace(name=through + _OWN)) for s in self.definition(through)]
        result = Read(_RESULT, tuple(map(Index, free_indices(expression))))
        statements.append(Define(result, expression))
        read = [name for name in self.reads(*(statement.body for statement in statements)) if name not in aliases]
        for name in read:
            if starts := self.starts(name, outside=True):
                aliases[name + _GIVEN] = name
                target = self.program.definitions[name].target
                statements += [*starts, Define(target, target.replace(name=name + _GIVEN))]
        shapes = {name: self._shape(aliases.get(name, name)).replace(name=name) for name in [*read, *aliases]}
        small = _program([Declare("shape", tuple(shapes.values())), *self._declarations(read), *statements])
        worked = [renamed(statement, Read, aliases) for statement in formula(small, _RESULT, explicit=True)]
        *helpers, main = self.adopt(worked, result, used)
        assert isinstance(main, Define)
        sizes = {part for node in (*helpers, main) for part in node.walk() if isinstance(part, Size)}
        for name in shapes:
            if any(size in sizes and size.name not in self.program.sizes for size in _sizes(shapes[name])):
                self.additions.append(Declare("shape", (self._shape(aliases.get(name, name)),)))
        self.additions += helpers
        return main.body

    def _shape(self, name: str) -> Read:
        return Read(name, tuple(map(self._size, self.dims.get(name) or self.program.dims.get(name, ()))))

    def _size(self, dim: Dim) -> Node:
        if dim.name in self.program.sizes or dim.name in self._size_names.values():
            return Size(dim.name)
        if dim.fixed is not None:
            return Number(dim.fixed)
        if dim.name not in self._size_names:
            self._size_names[dim.name] = self.fresh(next((n for n in _SIZE_LETTERS if n not in self.taken), "N"))
        return Size(self._size_names[dim.name])

    def _declarations(self, read: Sequence[str]) -> list[Node]:
        program = self.program
        functions: list[Node] = [f or Declare("function", (Read(name),)) for name, f in program.functions.items()]
        symmetric = [Declare("symmetric", (Read(name),)) for name in read if name in program.symmetric]
        scalars = [name for name in read if name in program.integers and not program.dims[name]]
        return [*functions, *symmetric, *(Declare("integer", (Read(name),)) for name in scalars)]


def _of_own(node: Node) -> Node:
    """A recurrence may read itself: the tensor that is differentiated needs a name apart from the one that is read."""
    if isinstance(node, Diff) and isinstance(node.body, Read):
        return node.replace(body=node.body.replace(name=node.body.name + _OWN))
    return node.map(_of_own)


def _sizes(shape: Read) -> list[Size]:
    return [size for size in shape.subs if isinstance(size, Size)]


def _program(statements: Iterable[Node]) -> Program:
    return Program(cast(Iterable[Statement], statements))

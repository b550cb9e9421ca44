"""How an exported function learns its sizes: from its inputs' shapes, by name, and by the spec's rules."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from itertools import groupby
from operator import or_
from typing import TYPE_CHECKING

from ...algebra.conditions import compare
from ...algebra.indices import Affine, Dim, Index, indices_in
from ...planning.extents import ZERO, linear
from ...syntax.sizes import Bound, Rule
from ..source.spelling import Speller, atom

if TYPE_CHECKING:
    from ...syntax import Program

TYPICAL_SIZE, TYPICAL_WINDOW = 100, 5  # planned for, where no example gives a size


class Sizes:
    """The `certain` sizes are known in every call, the `possible` ones in some. The `rules` are in order of need."""

    def __init__(self, program: Program, required: Sequence[str], needed: Sequence[Dim]) -> None:
        self.program, self.required = program, required
        self.certain = dict.fromkeys(dim for name in required for dim in program.dims[name])
        self.rules: list[Rule] = []
        self._follow(self.certain)
        given = [*(dim for name in program.inputs for dim in program.dims[name]), *program.sizes.values()]
        self.possible = dict.fromkeys([*self.certain, *given])
        self._follow(self.possible)
        if unknown := [dim for dim in needed if dim not in self.possible and dim.fixed is None]:
            program.shapes.complete({}, unknown)  # which refuses them
        self.needed = list(dict.fromkeys([*self.certain, *needed]))

    def _follow(self, known: dict[Dim, None]) -> None:
        taken = set(map(id, self.rules))
        pending = [rule for group in self.program.shapes.rules.values() for rule in group if id(rule) not in taken]
        while ready := {id(r): r for r in pending if all(dim in known or dim.fixed is not None for dim in r.needs)}:
            self.rules += ready.values()
            known |= dict.fromkeys(rule.dim for rule in ready.values())
            pending = [rule for rule in pending if id(rule) not in ready]

    def typical(self, examples: Mapping[Dim, int]) -> dict[Dim, int]:
        """The sizes to plan for. One that shortens another, as a filter does its output, counts as short."""
        bounds = [bound for rule in self.rules for bound in rule.bounds]
        short = {
            dim for bound in bounds for dim, a in bound.corner()[1].items() if a < 0 and dim is not bound.index.dim
        }
        short -= {rule.dim for rule in self.rules}
        fixed = {dim: size for dim, size in examples.items() if dim.fixed is not None}
        return fixed | {dim: examples.get(dim, TYPICAL_WINDOW if dim in short else TYPICAL_SIZE) for dim in self.needed}

    @property
    def enforced(self) -> list[Bound]:
        """The bounds that every call keeps: their rule gives the size, or else is checked against it."""
        program = self.program
        given = {*(dim for name in program.inputs for dim in program.dims[name]), *program.sizes.values()}
        return [
            bound
            for rule in self.rules
            if all(dim in self.certain or dim.fixed is not None for dim in rule.needs)
            if rule.strict
            or (rule.dim not in given and rule.dim.fixed is None and len(program.shapes.rules[rule.dim]) == 1)
            for bound in rule.bounds
        ]

    def premises(self) -> Iterator[Affine]:
        """Forms that the rules keep from being negative."""
        for bound in self.enforced:
            if (floors := _floors(bound)) is not None:
                forms = [form for form, _ in (_end(bound), *floors, (ZERO, 1))]
                multiples = reduce(or_, (Counter(dict(form.terms)) for form in forms))
                yield linear(*multiples.items(), (bound.index.dim, -1), const=max(form.const for form in forms))


class SizeLines:
    """The lines that set the variable of each size that is `wanted`, and check that its sources agree."""

    def __init__(self, sizes: Sizes, speller: Speller, variables: Mapping[str, str]) -> None:
        self.sizes, self.program, self.speller, self.variables = sizes, sizes.program, speller, variables
        self.table = speller.fresh("size")
        self._lines: list[tuple[str, str]] = []  # each with the variable that is its only effect, if one is
        self._set = {dim for name, dim in self.program.sizes.items() if speller.size(dim) == variables[name]}
        self._sure: set[Dim] = set()
        self._read: set[str] = set()

    def lines(self, wanted: Collection[str]) -> list[str]:
        program, speller = self.program, self.speller
        self._from_shapes()
        for name, dim in program.sizes.items():
            if speller.size(dim) != self.variables[name]:
                self._learn(dim, self.variables[name], f"{name} disagrees with the other sizes")
        for rule in self.sizes.rules:
            self._from_rule(rule)
        for dim in self.sizes.needed:
            if not self._is_sure(dim) and speller.names.get(dim) in wanted:
                ways = [
                    *(name for name, _ in program.shapes.carriers.get(dim, ())),
                    *(n for n, d in program.sizes.items() if d is dim),
                ]
                message = f"a size is missing: pass {' or '.join(dict.fromkeys(ways)) or 'the other inputs'}"
                self._lines.append(("", f"require({speller.size(dim)} is not None, {message!r})"))
        kept, words = [], set(wanted)
        for variable, line in reversed(self._lines):
            if not variable or variable in words:
                kept.append(line)
                words.update(re.findall(r"\w+", re.sub(r"'[^']*'", "", line)))
        axes = {self.variables[name]: " ".join(map(speller.size, program.dims[name])) for name in program.inputs}
        pairs = ", ".join(f"{variable}=({variable}, {text!r})" for variable, text in axes.items())
        return [f"{self.table} = " * (self.table in words) + f"sizes({pairs})", *self._merged(kept[::-1])]

    def _merged(self, lines: Sequence[str]) -> Iterator[str]:
        """Sizes that are just looked up share a line."""
        for plain, group in groupby(lines, lambda line: f" = {self.table}[" in line):
            if plain:
                pairs = [line.split(" = ") for line in group]
                yield from (" = ".join(map(", ".join, zip(*pairs[k : k + 4]))) for k in range(0, len(pairs), 4))
            else:
                yield from "\n".join(group).splitlines()

    def _is_sure(self, dim: Dim) -> bool:
        return dim in self._sure or dim.fixed is not None

    def _from_shapes(self) -> None:
        program, required = self.program, self.sizes.required
        for name in dict.fromkeys([*required, *program.inputs]):
            for dim in program.dims[name]:
                key = self.speller.size(dim)
                if dim.fixed is None and key not in self._read:
                    self._read.add(key)
                    text = f"{self.table}[{key!r}]" if name in required else f"{self.table}.get({key!r})"
                    self._learn(dim, text, f"{key} disagrees with the other sizes")
                    self._sure |= {dim} if name in required else set()

    def _learn(self, dim: Dim, text: str, message: str | None, doubts: Sequence[Dim] = ()) -> None:
        """With no message, the text gives the size only if nothing else has."""
        variable = self.speller.size(dim)
        if doubts:
            text = f"None if None in [{', '.join(map(self.speller.size, doubts))}] else {text}"
        if dim.fixed is None and dim not in self._set:
            self._lines.append((variable, f"{variable} = {text}"))
        elif message:
            self._lines.append(
                ("", f"{variable} = " * (not self._is_sure(dim)) + f"agreed({variable}, {text}, {message!r})")
            )
        elif not self._is_sure(dim):
            self._lines.append((variable, f"if {variable} is None:\n    {variable} = {text}"))
        self._set.add(dim)

    def _from_rule(self, rule: Rule) -> None:
        doubts = [dim for dim in rule.needs if not self._is_sure(dim)]
        message = f"index {rule.index.name} must run as far as keeps its subscripts in range"
        self._learn(rule.dim, self._extent(rule), message if rule.strict else None, doubts)
        self._sure |= set() if doubts else {rule.dim}

    def _extent(self, rule: Rule) -> str:
        """As `Rule.size` has it."""
        plain = [_end(bound) for bound in rule.bounds if not bound.conds]
        closed = [self._extreme("max", [(ZERO, 1)], self._extreme("min", plain))] if plain else []
        searches = []
        for bound in (bound for bound in rule.bounds if bound.conds):
            if (floors := _floors(bound)) is not None:
                closed.append(self._extreme("max", [_end(bound), *floors, (ZERO, 1)]))
            else:
                searches.append(self._search(bound))
        if not searches:
            return self._extreme("min", [], *closed)
        farthest = self._extreme("max", [*(_end(bound, worst=False) for bound in rule.bounds), (ZERO, 1)])
        return f"min({{{', '.join([*closed, *searches])}}} - {{None}}, default={farthest})"

    def _extreme(self, op: str, quotients: Sequence[tuple[Affine, int]], *others: str) -> str:
        sign, kept = 1 if op == "max" else -1, list(dict.fromkeys(quotients))
        kept = [
            a
            for a in kept
            if not any(a != b and a[1] == b[1] and _never_negative(linear((b[0], sign), (a[0], -sign))) for b in kept)
        ]
        texts = [self.speller.form(form) if d == 1 else f"{atom(self.speller.form(form))} // {d}" for form, d in kept]
        texts = list(dict.fromkeys([*others, *texts]))
        return f"{op}({', '.join(texts)})" if texts[1:] else texts[0]

    def _search(self, bound: Bound) -> str:
        """Past the `horizon`, the index outweighs all the other terms of each condition, so nothing changes."""
        conds = [compare(bound.room, "<", ZERO), *bound.conds]
        others = [
            index for index in dict.fromkeys(indices_in([cond.form for cond in conds])) if index is not bound.index
        ]
        stand_ins = {index: Dim(f"at_{self.speller.size(index.dim)}") for index in [bound.index, *others]}
        tests, horizon = [], Counter[Dim]()
        for op, form in conds:
            moving = linear(*((stand_ins[index], a) for index, a in form.terms if isinstance(index, Index)))
            tests.append(f"({self.speller.form(moving)} {op} {self.speller.form(linear((form, -1)))})")
            weights = Counter[Dim]()
            for part, a in form.terms:
                if part is not bound.index:
                    weights[part.dim if isinstance(part, Index) else part] += abs(a)  # type: ignore[index]
            horizon |= weights
        stop = linear(*horizon.items(), const=max(abs(cond.form.const) for cond in conds) + 2)
        positions = f"range({self._extreme('max', [_end(bound), (ZERO, 1)])}, {self.speller.form(stop)})"
        condition = f"lambda {', '.join(map(self.speller.name, stand_ins.values()))}: {' & '.join(tests)}"
        return (
            f"first_position({', '.join([condition, positions, *(self.speller.size(index.dim) for index in others)])})"
        )


def _end(bound: Bound, worst: bool = True) -> tuple[Affine, int]:
    """Where the room runs out, whatever the conditions, as a quotient."""
    const, multiples = bound.corner(worst)
    divisor = -multiples.pop(bound.index.dim)
    return linear(*multiples.items(), const=const), divisor


def _floors(bound: Bound) -> list[tuple[Affine, int]] | None:
    """The least value of the index that each condition allows, if that is all that they and the room speak of."""
    conds = bound.conds
    if conds and set(indices_in([bound.room, *(cond.form for cond in conds)])) != {bound.index}:
        return None
    floors = []
    for op, form in conds:
        if op == "!=" and form.const == 0 and len(form.terms) == 1:
            floors.append((Affine(1), 1))
        elif op == ">=" and dict(form.terms).get(bound.index) == 1:
            floors.append((linear((form, -1), (bound.index, 1)), 1))
        else:
            return None
    return floors


def _never_negative(form: Affine) -> bool:
    return form.const >= 0 and all(a >= 0 for _, a in form.terms)

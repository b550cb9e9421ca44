"""How an exported function learns its sizes: from its inputs' shapes, by name, and by the spec's rules."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Literal

from ...algebra.indices import Affine, Atom, Dim, Index, Quotient, affine_sum, indices_in
from ...algebra.prover import ANY_SIZES
from ...syntax import Program
from ...syntax.sizes import Bound, Rule
from ..codegen.spelling import Speller, atom

TYPICAL_SIZE, TYPICAL_WINDOW = 100, 5  # planned for, where no example gives a size

_ZERO: Quotient = (Affine(0), 1)


class ExportedSizes:
    """Which sizes the calls of an exported function can know.

    The `certain` ones follow from the `required` inputs. The `possible` ones may also need optional inputs, or sizes
    passed by name. Each of the `rules` comes after those whose results it needs.
    """

    def __init__(self, program: Program, required: Sequence[str], needed: Sequence[Dim]) -> None:
        self.program, self.required = program, required
        shapes = program.shapes
        of_required = [dim for name in required for dim in program.dims[name]]
        self._certain_rules = list(shapes.rules_from(of_required))
        self.certain = dict.fromkeys([*of_required, *(rule.dim for rule in self._certain_rules)])
        givable = [*shapes.carriers, *shapes.names]
        self.rules = list(dict.fromkeys([*self._certain_rules, *shapes.rules_from(givable)]))
        self.possible = dict.fromkeys([*self.certain, *givable, *(rule.dim for rule in self.rules)])
        if unknown := [dim for dim in needed if dim not in self.possible and dim.fixed is None]:
            shapes.complete({}, unknown)  # which refuses them
        self.needed = list(dict.fromkeys([*self.certain, *needed]))

    def typical(self, examples: Mapping[Dim, int]) -> dict[Dim, int]:
        """The sizes to plan for. One that shortens another, as a filter does its output, counts as short."""
        ends = [bound.end()[0] for rule in self.rules for bound in rule.bounds]
        short = {dim for end in ends for dim, a in end.terms if a < 0} - {rule.dim for rule in self.rules}
        fixed = {dim: size for dim, size in examples.items() if dim.fixed is not None}
        return fixed | {dim: examples.get(dim, TYPICAL_WINDOW if dim in short else TYPICAL_SIZE) for dim in self.needed}

    @property
    def enforced(self) -> list[Bound]:
        """The bounds that hold in every call: their rule is checked, or nothing but that rule can give the size."""
        shapes = self.program.shapes

        def is_sole_source(rule: Rule) -> bool:
            return not shapes.can_be_given(rule.dim) and rule.dim.fixed is None and len(shapes.rules[rule.dim]) == 1

        return [bound for rule in self._certain_rules if rule.strict or is_sole_source(rule) for bound in rule.bounds]

    def premises(self) -> Iterator[Affine]:
        """Forms in sizes that the plan may take to be at least 0: N - M, where M is max(N - 1, 0)."""
        for bound in self.enforced:
            if bound.closed_form:
                forms = [form for form, _ in bound.closed_form]
                largest = Counter[Atom]()  # of each coefficient, which gives a form that exceeds them all
                for form in forms:
                    largest |= Counter(dict(form.terms))
                yield affine_sum(*largest.items(), (bound.index.dim, -1), const=max(form.const for form in forms))


class SizeLines:
    """The lines that set the variable of each size that is `wanted`, and check that its sources agree."""

    def __init__(self, sizes: ExportedSizes, speller: Speller, variables: Mapping[str, str]) -> None:
        self.sizes, self.program, self.speller, self.variables = sizes, sizes.program, speller, variables
        self.table = speller.fresh("size")
        self._lines: list[tuple[str, str]] = []  # each with the variable that is its only effect, if one is
        self._assigned = {dim for name, dim in self.program.sizes.items() if speller.size(dim) == variables[name]}
        self._never_none: set[Dim] = set()
        self._looked_up: set[str] = set()

    def lines(self, wanted: Collection[str]) -> list[str]:
        program, speller = self.program, self.speller
        self._from_shapes()
        for name, dim in program.sizes.items():
            if speller.size(dim) != self.variables[name]:
                self._assign(dim, self.variables[name], f"{name} disagrees with the other sizes")
        for rule in self.sizes.rules:
            self._from_rule(rule)
        for dim in self.sizes.needed:
            if not self._has_value(dim) and speller.names.get(dim) in wanted:
                ways = [
                    *(name for name, _ in program.shapes.carriers.get(dim, ())),
                    *(n for n, d in program.sizes.items() if d is dim),
                ]
                message = f"a size is missing: pass {' or '.join(dict.fromkeys(ways)) or 'the other inputs'}"
                self._lines.append(("", f"require({speller.size(dim)} is not None, {message!r})"))
        kept, words = [], set(wanted)  # drop the assignments that nothing reads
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

    def _has_value(self, dim: Dim) -> bool:
        return dim in self._never_none or dim.fixed is not None

    def _from_shapes(self) -> None:
        program, required = self.program, self.sizes.required
        for name in dict.fromkeys([*required, *program.inputs]):
            for dim in program.dims[name]:
                key = self.speller.size(dim)
                if dim.fixed is None and key not in self._looked_up:
                    self._looked_up.add(key)
                    text = f"{self.table}[{key!r}]" if name in required else f"{self.table}.get({key!r})"
                    self._assign(dim, text, f"{key} disagrees with the other sizes")
                    if name in required:
                        self._never_none.add(dim)

    def _assign(self, dim: Dim, text: str, message: str | None, may_be_none: Sequence[Dim] = ()) -> None:
        """Set a size to the text, or check that it agrees. With no message, an earlier value stands unchecked."""
        variable = self.speller.size(dim)
        if may_be_none:
            text = f"None if None in [{', '.join(map(self.speller.size, may_be_none))}] else {text}"
        if dim.fixed is None and dim not in self._assigned:
            self._lines.append((variable, f"{variable} = {text}"))
        elif message:
            self._lines.append(
                ("", f"{variable} = " * (not self._has_value(dim)) + f"agreed({variable}, {text}, {message!r})")
            )
        elif not self._has_value(dim):
            self._lines.append((variable, f"if {variable} is None:\n    {variable} = {text}"))
        self._assigned.add(dim)

    def _from_rule(self, rule: Rule) -> None:
        may_be_none = [dim for dim in rule.needs if not self._has_value(dim)]
        message = f"index {rule.index.name} must run as far as keeps its subscripts in range"
        self._assign(rule.dim, self._size_by(rule), message if rule.strict else None, may_be_none)
        if not may_be_none:
            self._never_none.add(rule.dim)

    def _size_by(self, rule: Rule) -> str:
        """The code for the least position that breaks one of the rule's bounds, or else for its fallback."""
        plain = [bound.end() for bound in rule.bounds if not bound.conds]
        closed = [self._extreme("max", [_ZERO], self._extreme("min", plain))] if plain else []
        guarded = [bound for bound in rule.bounds if bound.conds]
        closed += [self._extreme("max", bound.closed_form) for bound in guarded if bound.closed_form]
        searches = [self._search(bound) for bound in guarded if not bound.closed_form]
        if not searches:
            return self._extreme("min", [], *closed)
        return f"min({{{', '.join([*closed, *searches])}}} - {{None}}, default={self._extreme('max', rule.fallback)})"

    def _extreme(self, op: Literal["max", "min"], quotients: Sequence[Quotient], *others: str) -> str:
        """The code for the largest or smallest of some quotients and other pieces of code."""
        texts = list(others)
        for form, divisor in ANY_SIZES.candidates(op, quotients):
            text = self.speller.form(form)
            texts.append(text if divisor == 1 else f"{atom(text)} // {divisor}")
        texts = list(dict.fromkeys(texts))
        return f"{op}({', '.join(texts)})" if len(texts) > 1 else texts[0]

    def _search(self, bound: Bound) -> str:
        """The code that tries one position after another until one breaks the bound. It gives None if none does."""
        speller, conds = self.speller, bound.violation
        indices = list(dict.fromkeys([bound.index, *indices_in([cond.form for cond in conds])]))
        parameters = {index: Dim(f"at_{speller.size(index.dim)}") for index in indices}  # the speller names only dims
        tests, horizon = [], Counter[Atom]()
        for op, form in conds:
            moving = affine_sum(*((parameters[index], a) for index, a in form.terms if isinstance(index, Index)))
            tests.append(f"({speller.form(moving)} {op} {speller.form(affine_sum((form, -1)))})")
            weights = Counter[Atom]()
            for part, a in form.terms:
                if part is not bound.index:
                    weights[part.dim if isinstance(part, Index) else part] += abs(a)
            horizon |= weights
        # Past the horizon, the index outweighs all the other terms of each condition, so nothing changes any more.
        stop = affine_sum(*horizon.items(), const=max(abs(cond.form.const) for cond in conds) + 2)
        positions = f"range({self._extreme('max', [bound.end(), _ZERO])}, {speller.form(stop)})"
        condition = f"lambda {', '.join(map(speller.name, parameters.values()))}: {' & '.join(tests)}"
        other_sizes = [speller.size(index.dim) for index in indices[1:]]
        return f"first_position({', '.join([condition, positions, *other_sizes])})"

"""The exported `evaluate`: its parameters, how it learns and checks the sizes, and its steps."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from ...algebra import build
from ...algebra.indices import Affine, Dim, Index, as_affine, combine, last, rename
from ...algebra.nodes import Expr, Named
from ...errors import TensorCalcError
from ...notation.sizes import Rule
from .. import plan
from ..compiled import Arguments
from ..planner import Planner
from ..spelling import atom
from ..subscripts import has_lookup
from .dialects import Dialect
from .tidy import laid_out, tidied

TYPICAL_SIZE = 100  # planned for, where no example gives a size


class Function:
    """`head` is the lines up to the last check of the inputs. `body` is the rest."""

    def __init__(self, planner: Planner, dialect: Dialect, examples: Arguments) -> None:
        self.planner, self.program = planner, planner.program
        program, needs = self.program, planner.needs
        self.required = sorted(needs.inputs, key={name: n for n, name in enumerate(program.inputs)}.__getitem__)
        self.certain = dict.fromkeys(dim for name in self.required for dim in program.dims[name])
        self.rules = self._rules()
        known = {**self.certain, **dict.fromkeys(needs.dims)}
        sizes = program.resolve_sizes({n: np.shape(x) for n, x in examples.tensors.items()}, examples.sizes)
        sizes = {dim: size for dim, size in sizes.items() if dim.fixed is not None} | {
            dim: sizes.get(dim, TYPICAL_SIZE) for dim in known
        }
        self.sizes = sizes
        self.checks, self.limits = self._range_checks()
        self.plan = planner.plan(
            sizes, [count for count, _ in self.checks], general=True, known=self._definitions(examples)
        )
        guarded = any(isinstance(step, plan.Factor) and step.guarded for step in plan.every_step(self.plan.steps))
        self.emitter = dialect.emitter(self.plan, dialect.guarded if guarded else dialect.library)
        self.variables = self._variables()
        self.body = tidied(self._body(), self.temporaries)
        self.words = set(re.findall(r"\w+", "\n".join(self.body)))
        self.head = self._head()

    def _definitions(self, examples: Arguments) -> list[Named]:
        """The user's tensors, for their names: a derivative may hold the body of one in place of its name."""
        program = self.program
        names = [name for name in program.reached(self.planner.names) if name not in program.derivatives]
        exprs = Planner(program, names, examples.formulas).exprs
        return [expr.node for expr in exprs if isinstance(expr.node, Named)]

    def _rules(self) -> list[Rule]:
        """The rules for sizes that have a closed form, each after those that it needs. Extends `certain`."""
        program = self.program
        rules = [rule for group in program.derived_sizes.values() for rule in group]
        pending = [rule for rule in rules if not any(bound.conds for bound in rule.bounds)]
        possible = {dim for name in program.inputs for dim in program.dims[name]} | set(program.sizes.values())
        ordered = []
        for known in (self.certain, dict.fromkeys([*possible, *self.certain])):
            known |= self.certain
            while ready := [rule for rule in pending if all(d in known or d.fixed is not None for d in rule.needs)]:
                ordered += ready
                known |= dict.fromkeys(rule.dim for rule in ready)
                pending = [rule for rule in pending if all(rule is not other for other in ready)]
        for dim in self.planner.needs.dims:
            if dim not in known and dim.fixed is None:
                if dim not in program.derived_sizes:
                    program.complete_sizes({}, [dim])
                index = program.derived_sizes[dim][0].index
                cause = f"exported code cannot work out the size of index {index.name} from its conditions"
                raise TensorCalcError(cause, index.span, "Name that size in a shape line, and pass it to evaluate.")
        return ordered

    def _range_checks(self) -> tuple[list[tuple[Expr, str]], list[tuple[list[Dim], Affine, str]]]:
        """Counts of reads out of range; and where sizes alone decide, a form that is negative unless a dim is empty."""
        program, counts, limits = self.program, [], []
        for indices, conds, message in program.ranges.general_checks(
            program.reached(self.planner.names), self.sizes, self.required
        ):
            count = build.contract([], indices, conds)
            (op, form), *guards = conds
            if count.coef and (guards or op != ">=" or has_lookup(form)):
                counts.append((count, message))
            elif count.coef:
                worst = {i: last(i.dim) if a > 0 else Affine(0) for i, a in form.terms if isinstance(i, Index)}
                limits.append(([index.dim for index in indices], as_affine(rename(form, worst)), message))
        return counts, limits

    def _variables(self) -> dict[str, str]:
        """A variable for each keyword of a call. This also names the results, the sizes and the slices of loops."""
        emitter, program = self.emitter, self.program
        read = self.plan.inputs
        variables = {name: emitter.name(read[name]) if name in read else emitter.fresh(name) for name in program.inputs}
        variables |= {name: emitter.name(name) for name, formula in program.functions.items() if formula is None}
        for name, dim in program.sizes.items():
            variables[name] = emitter.fresh(name)
            emitter.names.setdefault(dim, variables[name])
        for name, value in self.plan.outputs:
            if value not in emitter.names:
                emitter.names[value] = emitter.fresh(name)
        for step in plan.every_step(self.plan.steps):
            parts = [*step.stacks, *step.slices] if isinstance(step, plan.Loop) else []
            for inner, outer, _ in parts:
                if outer.name and inner not in emitter.names:
                    emitter.names[inner] = emitter.fresh(f"{outer.name}_t")
            for carry in step.carries if isinstance(step, plan.Loop) else ():
                emitter.names[carry.inner] = emitter.fresh(f"{carry.next.name or 'state'}_before")
        named = [value for step in plan.every_step(self.plan.steps) for value in step.writes if value.name]
        self.kept = {emitter.name(value) for value in named if value.kind != "number"}
        for name, dims in program.dims.items():
            for dim, letter in zip(dims, program.index_names.get(name, ())):
                if dim not in emitter.names and dim.fixed is None:
                    emitter.names[dim] = emitter.fresh(
                        f"n_{letter}"
                        if letter in "io" or program.fresh(letter.upper()) != letter.upper()
                        else letter.upper()
                    )
        self.kept |= set(emitter.names.values())
        return variables

    @property
    def temporaries(self) -> list[str]:
        """The variables that stand for nothing that the user named."""
        names = (name for value, name in self.emitter.names.items() if isinstance(value, plan.Value))
        return [name for name in names if name.isidentifier() and name not in self.kept]

    def _body(self) -> list[str]:
        emitter, count = self.emitter, len(self.planner.names)
        tests = {self._within(dims, excess): message for dims, excess, message in self.limits}
        for test, message in tests.items():
            emitter.line(f"require({test}, {message!r})")
        faults = [self._lookup(name) for name in self.plan.inputs if name in self.program.integers]
        results = emitter.body()
        faults += [(f"{text} != 0", message) for text, (_, message) in zip(results[count:], self.checks)]
        results = results[:count]
        for wrong, message in faults:
            results = [emitter.spell("checked", text, wrong, repr(message)) for text in results]
        return [*emitter.lines, f"    return {', '.join(results)}"]

    def _within(self, dims: Sequence[Dim], excess: Affine) -> str:
        above = Affine(max(excess.const, 0), tuple((dim, a) for dim, a in excess.terms if a > 0))
        sides = map(self.emitter.form, (above, combine([(above, 1), (excess, -1)])))
        return " or ".join([" < ".join(sides), *dict.fromkeys(f"not {self.emitter.size(dim)}" for dim in dims)])

    def _lookup(self, name: str) -> tuple[str, str]:
        """Keep an integer input in range. Returns whether that changed it, and the refusal."""
        emitter, variable = self.emitter, self.variables[name]
        given, wrong = emitter.fresh(f"{name}_given"), emitter.fresh(f"{name}_wrong")
        within = self.program.ranges.within.get(name, ())
        limits = [emitter.size(dim) for dim in within if dim in self.sizes]
        limit = f"min({', '.join(limits)})" if limits[1:] else "".join(limits)
        positions = emitter.spell("positions", given)
        if within:
            positions = emitter.spell("clip", positions, 0, f"{limit} - 1" if limits else None)
        emitter.line(f"{given} = {emitter.spell('array', variable)}")
        emitter.line(f"{variable} = {positions}")
        emitter.line(
            f"{wrong} = (({variable} != {given}) | ({variable} < 0)).any()"
            if limits
            else f"{wrong} = ({variable} != {given}).any()"
        )
        return wrong, f"{name} is used as a subscript, so it must hold whole numbers that are in range"

    def _head(self) -> list[str]:
        emitter, program, variables = self.emitter, self.program, self.variables
        required = {*self.required, *emitter.functions}
        keywords = sorted(variables, key=lambda name: name not in required)
        plain = [name if name in required else f"{name}=None" for name in keywords if variables[name] == name]
        awkward = [name for name in keywords if variables[name] != name]
        others = emitter.fresh("inputs")
        lines = [
            f"{variables[name]} = {_popped(others, name, name in required)}"
            for name in awkward
            if name not in program.functions or name in required
        ]
        lines += [
            f"{others}.pop({name!r}, None)" for name in awkward if name in program.functions and name not in required
        ]
        lines += [f'require(not {others}, f"no such inputs: {{[*{others}]}}")'] * bool(awkward)
        reals = ", ".join(variables[n] for n in self.required if n in self.plan.inputs and n not in program.integers)
        context = ", ".join(name if name in self.words else "_" for name in emitter.context)
        lines += [f"{context}, [{reals}] = {emitter.spell('reals', reals)}", *self._sizes()]
        parameters = ["*"] * bool(plain) + plain + [f"**{others}"] * bool(awkward)
        quiet = emitter.library.name == "numpy" and any(map(_excludes, plan.every_step(self.plan.steps)))
        decorator = ['@np.errstate(all="ignore")  # excluded entries may be undefined'] * quiet
        return decorator + laid_out([f"def evaluate({', '.join(parameters)}):", *("    " + line for line in lines)])

    def _sizes(self) -> list[str]:
        emitter, program = self.emitter, self.program
        size, key = emitter.fresh("size"), emitter.size
        pairs = [
            f"{v}=({v}, {' '.join(map(key, program.dims[n]))!r})" for n in program.inputs for v in [self.variables[n]]
        ]
        lines = []
        for name, dim in program.sizes.items():
            variable, message = self.variables[name], f"{name} disagrees with the other sizes"
            now = key(dim) if dim.fixed is not None else f"{size}.setdefault({key(dim)!r}, {variable})"
            lines.append(f"require({variable} is None or {variable} == {now}, {message!r})")
        for rule in self.rules:
            now = f"{size}.setdefault({key(rule.dim)!r}, {self._extent(rule, size)})"
            if rule.strict:
                now = key(rule.dim) if rule.dim.fixed is not None else now
                message = f"index {rule.index.name} must run as far as keeps its subscripts in range"
                now = f"require({now} == {self._extent(rule, size)}, {message!r})"
            doubts = [f"{key(dim)!r} in {size}" for dim in rule.needs if dim not in self.certain and dim.fixed is None]
            lines += [f"if {' and '.join(doubts)}:", "    " + now] if doubts else [now]
        for dim in (dim for dim in self.sizes if dim.fixed is None and emitter.names.get(dim) in self.words):
            if dim not in self.certain:
                ways = [
                    *(name for name, _ in program.carriers(dim)),
                    *(n for n, d in program.sizes.items() if d is dim),
                ]
                message = f"a size is missing: pass {' or '.join(dict.fromkeys(ways)) or 'the other inputs'}"
                lines.append(f"require({key(dim)!r} in {size}, {message!r})")
            lines.append(f"{key(dim)} = {size}[{key(dim)!r}]")
        return [f"{size} = " * bool(lines) + f"sizes({', '.join(pairs)})", *lines]

    def _extent(self, rule: Rule, size: str) -> str:
        ends = []
        for bound in rule.bounds:
            const, multiples = bound.corner()
            divisor = -multiples.pop(bound.index.dim)
            text = self.emitter.form(Affine(const, tuple((dim, a) for dim, a in multiples.items() if a)))
            variables = {self.emitter.size(dim) for dim in multiples if dim.fixed is None}
            text = " ".join(_looked_up(word, variables, size) for word in text.split())
            ends.append(text if divisor == 1 else f"{atom(text)} // {divisor}")
        ends = list(dict.fromkeys(ends))
        return f"max({f'min({chr(44).join(ends)})' if ends[1:] else ends[0]}, 0)"


def _looked_up(word: str, variables: Iterable[str], size: str) -> str:
    name = word.lstrip("-")
    return word.replace(name, f"{size}[{name!r}]") if name in variables else word


def _popped(others: str, name: str, required: bool) -> str:
    """Python passes a keyword that is typed out in its normal form, and one that comes through ** as it is."""
    normal = unicodedata.normalize("NFKC", name)
    key = repr(name) if normal == name else f"{name!r} if {name!r} in {others} else {normal!r}"
    return f"{others}.pop({key}{'' if required else ', None'})"


def _excludes(step: plan.Step) -> bool:
    return isinstance(step, plan.Pad | plan.Fallback | plan.View | plan.Loop) or getattr(step, "op", "") in (
        "where",
        "clip",
    )

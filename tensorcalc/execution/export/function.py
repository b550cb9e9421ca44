"""The exported `evaluate`: its parameters, how it learns and checks the sizes, and its steps."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Container, Sequence

import numpy as np

from ... import ops
from ...algebra import build
from ...algebra.conditions import compare
from ...algebra.indices import Affine, Dim, Index, as_affine, combine, last, rename
from ...algebra.nodes import Expr, Named, Product
from ...planning import plan
from ...planning.extents import ZERO, linear
from ...planning.planner import Planner
from ...planning.subscripts import has_lookup
from ..arguments import Arguments
from .dialects import Dialect
from .naming import SQUARED, wish
from .sizes import SizeLines, Sizes
from .small import SmallSizes
from .tidy import tidied
from .wrapping import laid_out


class Function:
    """`head` is the lines up to the last check of the inputs. `body` is the rest.

    `quoted` has the names that the formulas in the comments define.
    """

    def __init__(self, planner: Planner, dialect: Dialect, examples: Arguments, quoted: Container[str]) -> None:
        shapes = {name: np.shape(example) for name, example in examples.tensors.items()}
        given = planner.program.shapes.resolve(shapes, examples.sizes)
        self.small = SmallSizes(planner, given)
        self.planner = planner = planner.without(self.small.void)
        self.program = program = planner.program
        needs = planner.needs
        self.required = sorted(needs.inputs, key={name: n for n, name in enumerate(program.inputs)}.__getitem__)
        self.sizes = Sizes(program, self.required, needs.dims)
        self.typical = self.sizes.typical(given)
        self.checks, self.limits = self._range_checks()
        sure = [linear((excess, -1), const=-1) for dims, excess, _ in self.limits if not dims]
        counts, known = [count for count, _ in self.checks], self._definitions(examples, quoted)
        self.plan = planner.plan(
            self.typical, counts, general=True, known=known, assumed=[*sure, *self.sizes.premises()]
        )
        self.emitter = dialect.emitter(self.plan, dialect.guarded if plan.is_guarded(self.plan) else dialect.library)
        self.variables = self._variables()
        self.body = tidied(self._body(), self._temporaries(), self.emitter.fresh)
        self.words = set(re.findall(r"\w+", "\n".join(self.body)))
        self.head = self._head()

    def _definitions(self, examples: Arguments, quoted: Container[str]) -> list[tuple[str, Expr]]:
        """For their names: the user's tensors, whose bodies a derivative may hold instead, and their signals."""
        program = self.program
        names = [name for name in program.reached(self.planner.names) if name not in program.derivatives]
        nodes = [expr.node for expr in Planner(program, names, examples.formulas, self.small.void).exprs]
        tensors = [(node.name, node.body) for node in nodes if isinstance(node, Named)]
        with self.planner.algebra.lock:
            squares = [(name + SQUARED, build.power(body, 2)) for name, body in tensors if _is_root(body)]
            signals = [
                (self._signal(name, quoted), n.whole)
                for n, name in self.planner.algebra.derivation.hints.items()
                if name
            ]
        return [*tensors, *squares, *signals]

    def _signal(self, name: str, quoted: Container[str]) -> str:
        """Not the name of a formula's helper, which may differ in sign or scale, or be another part of the signal."""
        short = f"d{name}"
        is_free = short not in quoted and short not in self.program.names.taken and not name.startswith("d")
        return short if is_free else self.program.names.fresh(f"{name}_signal")

    def _range_checks(self) -> tuple[list[tuple[Expr, str]], list[tuple[list[Dim], Affine, str]]]:
        """Counts of reads out of range; and where sizes alone decide, a form that is negative unless a dim is empty."""
        program, counts = self.program, []
        limits: dict[object, tuple[list[Dim], Affine, str]] = {}
        kept = {frozenset([compare(bound.room, "<", ZERO), *bound.conds]) for bound in self.sizes.enforced}
        for indices, conds, message in program.ranges.general_checks(
            program.reached(self.planner.names), self.typical, self.required
        ):
            if frozenset(conds) in kept:
                continue
            count = build.contract([], indices, conds)
            (op, form), *guards = conds
            if count.coef and (guards or op != ">=" or has_lookup(form)):
                counts.append((count, message))
            elif count.coef:
                worst = {i: last(i.dim) if a > 0 else Affine(0) for i, a in form.terms if isinstance(i, Index)}
                dims, excess = [index.dim for index in indices if not index.dim.fixed], as_affine(rename(form, worst))
                if not excess.const and [a for _, a in excess.terms] == [-1]:
                    dims = []  # an entry of an empty axis is refused even if nothing would be made of it
                key = frozenset(dims), excess.terms
                if key not in limits or excess.const > limits[key][1].const:
                    limits[key] = dims, excess, message
        return counts, list(limits.values())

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
        for name in dict.fromkeys([*program.inputs, *program.dims]):
            for dim, letter in zip(program.dims[name], program.index_names.get(name, ())):
                self._name_size(dim, letter, name if len(program.dims[name]) == 1 else letter)
        for rule in self.sizes.rules:
            self._name_size(rule.dim, rule.index.name, rule.index.name)
        self.kept, results = set(emitter.names.values()), {name for name, _ in self.plan.outputs}
        named = [value for step in plan.every_step(self.plan.steps) for value in step.writes if value.kind != "number"]
        self.kept |= {emitter.name(value) for value in named if value.name and value.name not in results}
        return variables

    def _name_size(self, dim: Dim, letter: str, owner: str) -> None:
        if dim not in self.emitter.names and dim.fixed is None:
            capital = letter not in "io" and self.program.names.fresh(letter.upper()) == letter.upper()
            self.emitter.names[dim] = self.emitter.fresh(letter.upper() if capital else f"n_{owner}")

    def _temporaries(self) -> dict[str, str]:
        """The variables that stand for nothing that the user named, each with a name that would suit it."""
        writers = {step.out.value: step for step in plan.every_step(self.plan.steps)}
        return {
            name: wish(writers[item], writers) if item in writers else ""
            for item, name in self.emitter.names.items()
            if not isinstance(item, str | Dim) and name.isidentifier() and name not in self.kept
        }

    def _body(self) -> list[str]:
        emitter, count = self.emitter, len(self.planner.names)
        tests = {self._within(dims, excess): message for dims, excess, message in self.limits}
        tests |= self.small.tests(emitter.size, self.sizes)
        for test, message in tests.items():
            emitter.line(f"require({test}, {message!r})")
        faults = self._deferred([self._lookup(name) for name in self.plan.inputs if name in self.program.integers])
        results = emitter.body()
        faults += self._deferred(
            [(f"({text} != 0)", message) for text, (_, message) in zip(results[count:], self.checks)]
        )
        returned = self._checked(results[:count], faults) if faults else ", ".join(results[:count])
        return [*emitter.lines, f"    return {returned}"]

    def _checked(self, results: list[str], faults: list[tuple[str, str]]) -> str:
        """Pass each fault on to the results, in a line of its own. Returns the expression for them then."""
        emitter, several = self.emitter, len(results) > 1
        one = emitter.fresh("result")
        target, value = (emitter.fresh("results"), f"({', '.join(results)})") if several else (one, results[0])
        for wrong, message in faults:
            call = emitter.spell("checked", one if several else value, wrong, repr(message))
            emitter.line(f"{target} = [{call} for {one} in {value}]" if several else f"{target} = {call}")
            value = target
        return f"tuple({target})" if several else target

    def _deferred(self, faults: list[tuple[str, str]]) -> list[tuple[str, str]]:
        """The faults that must be passed on to the results, since the code may be traced. NumPy raises at once."""
        if self.emitter.library.name != "numpy":
            return faults
        for wrong, message in faults:
            self.emitter.line(f"require(not {wrong}, {message!r})")
        return []

    def _within(self, dims: Sequence[Dim], excess: Affine) -> str:
        above = Affine(max(excess.const, 0), tuple((dim, a) for dim, a in excess.terms if a > 0))
        sides = map(self.emitter.form, (above, combine([(above, 1), (excess, -1)])))
        return " or ".join([" < ".join(sides), *dict.fromkeys(f"not {self.emitter.size(dim)}" for dim in dims)])

    def _lookup(self, name: str) -> tuple[str, str]:
        """Write the line that makes an integer input safe to index with. Returns its fault."""
        emitter, variable = self.emitter, self.variables[name]
        wrong = emitter.fresh(f"{name}_wrong")
        axes = self.program.ranges.within.get(name, ())
        sizes = [emitter.size(dim) for dim in axes if dim in self.typical]
        arguments = [emitter.spell("array", variable)]
        if axes:
            arguments.append("0")
        if sizes:
            arguments.append((f"min({', '.join(sizes)})" if len(sizes) > 1 else sizes[0]) + " - 1")
        emitter.line(f"{variable}, {wrong} = {emitter.spell('positions', ', '.join(arguments))}")
        return wrong, f"{name} is used as a subscript, so it must hold whole numbers that are in range"

    def _head(self) -> list[str]:
        emitter, program, variables = self.emitter, self.program, self.variables
        required = {*self.required, *emitter.functions}
        keywords = sorted(variables, key=lambda name: name not in required)
        plain = [name if name in required else f"{name}=None" for name in keywords if variables[name] == name]
        awkward = [name for name in keywords if variables[name] != name]
        others = emitter.fresh("inputs")
        lines = [
            line
            for name in awkward
            if name not in program.functions or name in required
            for line in _popped(others, name, variables[name], name in required)
        ]
        lines += [
            f"{others}.pop({name!r}, None)" for name in awkward if name in program.functions and name not in required
        ]
        lines += [f'require(not {others}, f"no such inputs: {{[*{others}]}}")'] * bool(awkward)
        reals = ", ".join(variables[n] for n in self.required if n in self.plan.inputs and n not in program.integers)
        context = ", ".join(name if name in self.words else "_" for name in emitter.context)
        lines += [
            f"{context}, [{reals}] = {emitter.spell('reals', reals)}",
            *SizeLines(self.sizes, emitter, variables).lines(self.words),
        ]
        parameters = ["*"] * bool(plain) + plain + [f"**{others}"] * bool(awkward)
        quiet = emitter.library.name == "numpy" and _may_warn(list(plan.every_step(self.plan.steps)))
        decorator = ['@np.errstate(all="ignore")  # excluded entries may be undefined'] * quiet
        return decorator + laid_out([f"def evaluate({', '.join(parameters)}):", *("    " + line for line in lines)])


def passed(name: str) -> str:
    """How a call gives a value for this name."""
    return f'**{{"{name}": ...}}' if keyword.iskeyword(name) else f"{name}=..."


def _is_root(expr: Expr) -> bool:
    return expr.coef == 1 and isinstance(expr.node, Product) and expr.node.op == (0.5,) and not expr.node.bound


def _popped(others: str, name: str, variable: str, required: bool) -> list[str]:
    """Python passes a keyword that is typed out in its normal form, and one that comes through ** as it is."""
    normal = unicodedata.normalize("NFKC", name)
    key = repr(name) if normal == name else f"{name!r} if {name!r} in {others} else {normal!r}"
    missing = f"{name} is missing: pass {passed(name)}"
    check = f"require({variable} is not None, {missing!r})"
    return [f"{variable} = {others}.pop({key}, None)", *[check] * required]


def _may_warn(steps: Sequence[plan.Step]) -> bool:
    """Whether some entries may be computed and then left out, and some operation has no value at finite numbers."""
    called = {step.op for step in steps if isinstance(step, plan.Call) and not step.op.is_user}
    drops = any(isinstance(step, plan.Pad | plan.Fallback | plan.View | plan.Loop) for step in steps)
    excludes = drops or not called.isdisjoint([ops.where, ops.clip])
    return any(op.overflows or not op.is_total for op in called) and (excludes or ops.absorb in called)

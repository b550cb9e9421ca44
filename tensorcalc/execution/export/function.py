"""The exported `evaluate`: its parameters, how it learns and checks the sizes, and its steps."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from ... import ops
from ...algebra import build
from ...algebra.conditions import compare
from ...algebra.indices import Affine, Dim, Index, affine_sum, as_affine, combine, last, rename
from ...algebra.nodes import Expr, Named, Product
from ...planning import plan
from ...planning.extents import ZERO
from ...planning.planner import Planner
from ...planning.subscripts import has_lookup
from ..arguments import Arguments
from .dialects import Dialect
from .naming import SQUARED, suggested_name
from .sizes import ExportedSizes, SizeLines
from .small import SmallSizes
from .tidy import laid_out, tidied


class _Fault(NamedTuple):
    """A check on values: the code of a flag that is set if it fails, and the refusal."""

    flag: str
    message: str


class _SizeLimit(NamedTuple):
    """A range check that the sizes alone decide, such as 2 < N for a read of x[2].

    It holds if `excess` is negative, or if one of `dims` is empty, since then nothing is read.
    """

    dims: list[Dim]
    excess: Affine
    message: str


class ExportedFunction:
    """The lines of `evaluate`. `head` has its signature, and the lines that take the inputs and learn the sizes.

    `body` is the rest. `quoted` has the names that the formulas in the comments define.
    """

    def __init__(self, planner: Planner, dialect: Dialect, examples: Arguments, quoted: Container[str]) -> None:
        shapes = {name: np.shape(example) for name, example in examples.tensors.items()}
        given = planner.program.shapes.resolve(shapes, examples.sizes)
        self.small = SmallSizes(planner, given)
        self.planner = planner = planner.without(self.small.empty)
        self.program = program = planner.program
        needs = planner.needs
        self.required = sorted(needs.inputs, key={name: n for n, name in enumerate(program.inputs)}.__getitem__)
        self.sizes = ExportedSizes(program, self.required, needs.dims)
        self.typical = self.sizes.typical(given)
        self.counts, self.limits = self._range_checks()
        checked_slack = [affine_sum((limit.excess, -1), const=-1) for limit in self.limits if not limit.dims]
        counts, known = [count for count, _ in self.counts], self._named_tensors(examples, quoted)
        self.plan = planner.plan(
            self.typical, counts, general=True, known=known, assumed=[*checked_slack, *self.sizes.premises()]
        )
        self.emitter = dialect.emitter(self.plan, dialect.guarded if plan.is_guarded(self.plan) else dialect.library)
        self.variables = self._variables()
        self.body = tidied(self._body(), self._temporaries(), self.emitter.fresh)
        self.words = set(re.findall(r"\w+", "\n".join(self.body)))
        self.head = self._head()

    def _named_tensors(self, examples: Arguments, quoted: Container[str]) -> list[tuple[str, Expr]]:
        """The expressions that should give their name to a variable, if the plan computes them.

        They are the user's tensors, whose bodies a derivative may hold in place of their names, and their adjoints.
        """
        program = self.program
        names = [name for name in program.reached(self.planner.names) if name not in program.derivatives]
        nodes = [expr.node for expr in Planner(program, names, examples.formulas, self.small.empty).exprs]
        tensors = [(node.name, node.body) for node in nodes if isinstance(node, Named)]
        with self.planner.algebra.lock:
            squares = [(name + SQUARED, build.power(body, 2)) for name, body in tensors if _is_root(body)]
            adjoints = [
                (self._adjoint_name(name, quoted), n.whole)
                for n, name in self.planner.algebra.derivation.hints.items()
                if name
            ]
        return [*tensors, *squares, *adjoints]

    def _adjoint_name(self, name: str, quoted: Container[str]) -> str:
        """dz for z, unless a formula in the comments has its own dz, which may differ from this in sign or scale."""
        short = f"d{name}"
        is_free = short not in quoted and short not in self.program.names.taken and not name.startswith("d")
        return short if is_free else self.program.names.fresh(f"{name}_signal")

    def _range_checks(self) -> tuple[list[tuple[Expr, str]], list[_SizeLimit]]:
        """How to see that every subscript is in range, whatever the sizes.

        Where the sizes alone decide, that is a limit on them. Otherwise the plan counts the reads that are out of
        range: those counts come first, each with its refusal.
        """
        program, counts = self.program, []
        limits: dict[object, _SizeLimit] = {}
        ruled_out = {frozenset([compare(bound.room, "<", ZERO), *bound.conds]) for bound in self.sizes.enforced}
        reached = program.reached(self.planner.names)
        for indices, conds, message in program.ranges.general_checks(reached, self.typical, self.required):
            if frozenset(conds) in ruled_out:  # the index gets its size from this very subscript
                continue
            count = build.contract([], indices, conds)
            if not count.coef:
                continue
            (op, form), *guards = conds
            if guards or op != ">=" or has_lookup(form):
                counts.append((count, message))
                continue
            limit = _size_limit(indices, form, message)
            key = frozenset(limit.dims), limit.excess.terms  # of the limits for x[1] and x[2], keep the stricter
            if key not in limits or limit.excess.const > limits[key].excess.const:
                limits[key] = limit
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
            if isinstance(step, plan.Loop):
                self._name_loop_variables(step)
        for name in dict.fromkeys([*program.inputs, *program.dims]):
            for dim, letter in zip(program.dims[name], program.index_names.get(name, ())):
                self._name_size(dim, letter, name if len(program.dims[name]) == 1 else letter)
        for rule in self.sizes.rules:
            self._name_size(rule.dim, rule.index.name, rule.index.name)
        self.meaningful, results = set(emitter.names.values()), {name for name, _ in self.plan.outputs}
        named = [value for step in plan.every_step(self.plan.steps) for value in step.writes if value.kind != "number"]
        self.meaningful |= {emitter.name(value) for value in named if value.name and value.name not in results}
        return variables

    def _name_loop_variables(self, loop: plan.Loop) -> None:
        emitter = self.emitter
        for inner, outer, _ in [*loop.stacks, *loop.slices]:
            if outer.name and inner not in emitter.names:
                emitter.names[inner] = emitter.fresh(f"{outer.name}_t")
        for carry in loop.carries:
            emitter.names[carry.inner] = emitter.fresh(f"{carry.next.name or 'state'}_before")

    def _name_size(self, dim: Dim, letter: str, owner: str) -> None:
        """N for the index n, unless that is taken or would be I or O. Otherwise n_x, after its `owner`."""
        if dim not in self.emitter.names and dim.fixed is None:
            capital = letter not in "io" and self.program.names.fresh(letter.upper()) == letter.upper()
            self.emitter.names[dim] = self.emitter.fresh(letter.upper() if capital else f"n_{owner}")

    def _temporaries(self) -> dict[str, str]:
        """The variables that stand for nothing that the user named, each with a name that would suit it."""
        writers = {step.out.value: step for step in plan.every_step(self.plan.steps)}
        return {
            name: suggested_name(writers[item], writers) if item in writers else ""
            for item, name in self.emitter.names.items()
            if not isinstance(item, str | Dim) and name.isidentifier() and name not in self.meaningful
        }

    def _body(self) -> list[str]:
        emitter, count = self.emitter, len(self.planner.names)
        tests = {self._test_of(limit): limit.message for limit in self.limits}
        tests |= self.small.tests(emitter.size, self.sizes)
        for test, message in tests.items():
            emitter.line(f"require({test}, {message!r})")
        faults = self._deferred([self._lookup(name) for name in self.plan.inputs if name in self.program.integers])
        results = emitter.body()
        faults += self._deferred(
            [_Fault(f"({text} != 0)", message) for text, (_, message) in zip(results[count:], self.counts)]
        )
        returned = self._checked(results[:count], faults) if faults else ", ".join(results[:count])
        return [*emitter.lines, f"    return {returned}"]

    def _checked(self, results: list[str], faults: list[_Fault]) -> str:
        """Pass each fault on to the results, in a line of its own. Returns the expression for them then."""
        emitter, several = self.emitter, len(results) > 1
        one = emitter.fresh("result")
        target, value = (emitter.fresh("results"), f"({', '.join(results)})") if several else (one, results[0])
        for wrong, message in faults:
            call = emitter.spell("checked", one if several else value, wrong, repr(message))
            emitter.line(f"{target} = [{call} for {one} in {value}]" if several else f"{target} = {call}")
            value = target
        return f"tuple({target})" if several else target

    def _deferred(self, faults: list[_Fault]) -> list[_Fault]:
        """The faults that must be passed on to the results, since the code may be traced. NumPy raises at once."""
        if self.emitter.library.name != "numpy":
            return faults
        for wrong, message in faults:
            self.emitter.line(f"require(not {wrong}, {message!r})")
        return []

    def _test_of(self, limit: _SizeLimit) -> str:
        """The code for a limit, with each term on the side where it is positive: `K < N + 1 or not M`."""
        dims, excess, _ = limit
        above = Affine(max(excess.const, 0), tuple((dim, a) for dim, a in excess.terms if a > 0))
        sides = map(self.emitter.form, (above, combine([(above, 1), (excess, -1)])))
        return " or ".join([" < ".join(sides), *dict.fromkeys(f"not {self.emitter.size(dim)}" for dim in dims)])

    def _lookup(self, name: str) -> _Fault:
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
        return _Fault(wrong, f"{name} is used as a subscript, so it must hold whole numbers that are in range")

    def _head(self) -> list[str]:
        emitter, program, variables = self.emitter, self.program, self.variables
        required = {*self.required, *emitter.functions}
        keywords = sorted(variables, key=lambda name: name not in required)
        plain = [name if name in required else f"{name}=None" for name in keywords if variables[name] == name]
        # A name that cannot be a parameter, such as lambda or np, arrives through **inputs.
        indirect = [name for name in keywords if variables[name] != name]
        others = emitter.fresh("inputs")
        unused = [name for name in indirect if name in program.functions and name not in required]
        lines = []
        for name in indirect:
            if name not in unused:
                lines += _popped(others, name, variables[name], name in required)
        lines += [f"{others}.pop({name!r}, None)" for name in unused]
        lines += [f'require(not {others}, f"no such inputs: {{[*{others}]}}")'] * bool(indirect)
        reals = ", ".join(variables[n] for n in self.required if n in self.plan.inputs and n not in program.integers)
        context = ", ".join(name if name in self.words else "_" for name in emitter.context)
        lines += [
            f"{context}, [{reals}] = {emitter.spell('reals', reals)}",
            *SizeLines(self.sizes, emitter, variables).lines(self.words),
        ]
        parameters = ["*"] * bool(plain) + plain + [f"**{others}"] * bool(indirect)
        quiet = emitter.library.name == "numpy" and _may_warn(list(plan.every_step(self.plan.steps)))
        decorator = ['@np.errstate(all="ignore")  # excluded entries may be undefined'] * quiet
        return decorator + laid_out([f"def evaluate({', '.join(parameters)}):", *("    " + line for line in lines)])


def how_to_pass(name: str) -> str:
    """How a call gives a value for this name."""
    return f'**{{"{name}": ...}}' if keyword.iskeyword(name) else f"{name}=..."


def _size_limit(indices: Sequence[Index], overrun: Affine, message: str) -> _SizeLimit:
    """The limit under which `overrun` is negative at every value of the indices."""
    worst = {index: last(index.dim) if a > 0 else Affine(0) for index, a in overrun.terms if isinstance(index, Index)}
    excess = as_affine(rename(overrun, worst))
    only_needs_an_entry = not excess.const and [a for _, a in excess.terms] == [-1]
    # An entry of an empty axis is refused even if nothing would be made of it.
    dims = [] if only_needs_an_entry else [index.dim for index in indices if not index.dim.fixed]
    return _SizeLimit(dims, excess, message)


def _is_root(expr: Expr) -> bool:
    return expr.coef == 1 and isinstance(expr.node, Product) and expr.node.op == (0.5,) and not expr.node.bound


def _popped(others: str, name: str, variable: str, required: bool) -> list[str]:
    """The lines that take an input out of **inputs.

    Python normalises a keyword that is typed out, as ϕ to φ, but not one that comes through **, so both are tried.
    """
    normal = unicodedata.normalize("NFKC", name)
    key = repr(name) if normal == name else f"{name!r} if {name!r} in {others} else {normal!r}"
    missing = f"{name} is missing: pass {how_to_pass(name)}"
    check = f"require({variable} is not None, {missing!r})"
    return [f"{variable} = {others}.pop({key}, None)", *[check] * required]


def _may_warn(steps: Sequence[plan.Step]) -> bool:
    """Whether NumPy may warn of an entry that is then left out, as of log(0) in sum[i: i>0](log(x[i]))."""
    called = {step.op for step in steps if isinstance(step, plan.Call) and not step.op.is_user}
    drops = any(isinstance(step, plan.Pad | plan.Fallback | plan.View | plan.Loop) for step in steps)
    excludes = drops or not called.isdisjoint([ops.where, ops.clip])
    return any(op.overflows or not op.is_total for op in called) and (excludes or ops.absorb in called)

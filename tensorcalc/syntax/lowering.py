"""Lowers the syntax to the algebra: each definition, with its sums made explicit, becomes a node of the graph."""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import product
from typing import NamedTuple

from .. import ops
from ..algebra import build
from ..algebra.conditions import Cond, compare, decide, in_range
from ..algebra.indices import Affine, Dim, Index, Lookup, Sub, as_affine, atoms_in, combine, last, shifted
from ..algebra.nodes import ARGUMENT, ONE, ZERO, Expr, Input, Named, State
from ..algebra.powers import Factor
from ..algebra.terms import with_sums_apart
from ..derivative import instantiate
from . import limits, numerical
from . import tree as s
from .analysis import Analysis
from .recurrences import Recurrence
from .sites import StatementReads, levi_civita_name
from .starts import Starts
from .subscripts import Scope, condition, extended, offset, subscript


class Location(NamedTuple):
    """Where an expression stands: among which indices, in which statement, and in which cycle if any."""

    scope: Scope
    line: StatementReads
    cycle: Recurrence | None = None


class Lowering:
    """The tensors of a program as it is written, with their diffs.

    `for_computing` keeps the order of sums and other things that matter in floating point, at the price of formulas
    that are harder to read. `empty` has the ids of the sums, conditions and statements whose range has no entries.
    """

    def __init__(self, program: Analysis, for_computing: bool = False, empty: Container[int] = ()) -> None:
        self.for_computing, self.empty = for_computing, empty
        self.program, self.within = program, program.ranges.within
        self.tensors: dict[str, Named | Input] = {}
        self.formulas: dict[str, Expr] = {}
        self._states: dict[str, State] = {}
        self._starts: dict[tuple[str, int], Named] = {}
        self._shifted: dict[tuple[Named | Input | State, int, Dim], Named] = {}

    def tensor(self, name: str) -> Named | Input:
        if name not in self.tensors:
            self.tensors[name] = build.tensor(name, self.program.dims[name], name in self.program.symmetric)
        return self.tensors[name]

    def add(self, group: Sequence[str]) -> None:
        """Lower one definition, one function, or all the definitions of a recurrence. What they read comes first."""
        program = self.program
        if group[0] in program.functions:
            [line] = program.reads[group[0]]
            self.formulas[group[0]] = self._value(line.statement.body, Location({}, line))
            return
        cycle = program.recurrences.get(group[0])
        for name in group:
            self._add_outside_starts(name)
        for name in group:
            general, *starts = program.reads[name]
            assert isinstance(general.statement, s.Define)
            axes = [general.free[sub.name] for sub in general.statement.target.subs if isinstance(sub, s.Index)]
            parts = [
                self._statement(line, axes, cycle) for line in [*starts, general] if line.region or line is general
            ]
            self.tensors[name] = build.named(name, axes, build.add(*parts), name in program.symmetric)
        for name in group:
            if name in self._states:
                self._states[name].set_body(self.tensors[name].whole)

    def _add_outside_starts(self, name: str) -> None:
        """Make a tensor of each start, such as h[-1], that lies outside the axis and so is no entry of h."""
        for line in self.program.reads[name][1:]:
            if not line.region:
                assert isinstance(line.statement, s.Define)
                starts, subs = self.program.starts[name], line.statement.target.subs
                position = starts.at(subs[starts.axis]) or 0
                label = f"{name}[{position}]" if starts.forward else f"{name}[last+{position}]"
                symmetric = name in self.program.symmetric and starts.axis < len(subs) - 2
                body = self._value(line.statement.body, Location(line.free, line))
                self._starts[name, position] = build.named(label, list(line.free.values()), body, symmetric)

    def _statement(self, line: StatementReads, axes: list[Index], cycle: Recurrence | None) -> Expr:
        """One statement of a definition, which is zero at the positions that the others cover."""
        assert isinstance(line.statement, s.Define)
        if id(line.statement) in self.empty:
            return ZERO
        scope = {
            sub.name if isinstance(sub, s.Index) else "": axis for sub, axis in zip(line.statement.target.subs, axes)
        }
        location = Location(scope, line, cycle)
        if line.region:
            return self._product(line.statement.body, location, self._conds([line.region.compare], location))
        return self._value(line.statement.body, location)

    def _value(self, node: s.Node, location: Location) -> Expr:
        if id(node) in self.empty:
            return numerical.over_nothing(node)
        match node:
            case s.Read(name, subs):
                statement = location.line.statement
                if isinstance(statement, s.Formula) and name == statement.parameter:
                    return ARGUMENT
                return self._read(name, subs, self._subs(subs, location), location)
            case s.Number(value):
                return build.scale(ONE, value)
            case s.Add(terms):
                values = [self._value(term, location) for term in terms]
                return numerical.sum_in_order(values) if self.for_computing else build.add(*values)
            case s.Neg(body):
                return build.scale(self._value(body, location), -1)
            case s.Mul() | s.Pow():
                return self._product(node, location)
            case s.Where(conds, body):
                return self._product(body, location, self._conds(conds, location))
            case s.Call() if not s.is_array_call(node):
                return self._call(node, location)
            case s.Reduce() | s.Softmax():
                return self._reduction(node, location)
            case s.Diff(body, variables):
                return self._diff(self._value(body, location), variables, location)
            case s.Pad(body):
                return self._entry(body, location, padded=True)
            case s.Size(_, Dim() as dim):
                return build.size(dim)
            case s.Pi():
                return build.apply(ops.pi)
        return self._entry(node, location, padded=False)

    def _diff(self, of: Expr, variables: Sequence[s.Read], location: Location) -> Expr:
        """A derivative. By h[t-1], it is a sum of two: by h where t is past the start, and by h[-1] where it is not."""
        choices = [self._variables(self.tensor(v.name), v.subs, self._subs(v.subs, location)) for v in variables]
        terms = []
        for choice in product(*choices):
            conds = [cond for own, _ in choice for cond in own]
            terms.append(build.where(conds, build.diff(of, *[read for _, read in choice])))
        return build.add(*terms)

    def _subs(self, subs: Sequence[s.Node], location: Location) -> list[Sub]:
        return [subscript(sub, location.scope, self.within) for sub in subs]

    def _conds(self, conds: Sequence[s.Compare], location: Location) -> list[Cond]:
        return [condition(cond, location.scope, self.within) for cond in conds]

    def _product(
        self, node: s.Node, location: Location, conds: Sequence[Cond] = (), bound: Sequence[Index] = ()
    ) -> Expr:
        """All the factors of a written product, with its sum, go to one constructor."""
        if isinstance(node, s.Neg):
            return build.scale(self._product(node.body, location, conds, bound), -1)
        parts = numerical.in_written_order(node) if isinstance(node, s.Mul) else [(node, 1)]
        factors = [factor for part, sign in parts for factor in self._factors(part, sign, location)]
        if self.for_computing:
            factors = with_sums_apart(numerical.product_in_order(factors), bound)
        result = build.product(factors, conds, bound)
        limits.check_constant(result.coef, node.span)
        return result

    def _factors(self, node: s.Node, sign: int, location: Location) -> list[Factor]:
        """What a factor, or with a `sign` of -1 a divisor, adds to a product."""
        if not self.for_computing:
            return [self._power(node, sign, location)]
        if sign < 0 and isinstance(node, s.Mul) and not node.divisors:  # in 1 / (c * (a - b)), a - b divides too
            return [factor for part in node.factors for factor in self._factors(part, sign, location)]
        return [numerical.factor_as_written(self._power(node, sign, location))]

    def _power(self, node: s.Node, sign: int, location: Location) -> Factor:
        """A factor as a base and a constant exponent."""
        if not isinstance(node, s.Pow):
            return self._value(node, location), sign
        base, exponent = self._value(node.base, location), self._value(node.exponent, location)
        if exponent.node is not ONE.node:
            return build.apply(ops.power, base, exponent), sign
        limits.check_power(base.coef, exponent.coef, node.span)
        return base, sign * exponent.coef

    def _call(self, node: s.Call, location: Location) -> Expr:
        name = node.name
        if name in self.program.functions:
            argument = self._value(node.args[0], location)
            if self.program.uses.get(name):
                return instantiate(self.formulas[name], argument, node.primes)
            return build.apply(ops.user_function(name, node.primes, self.formulas.get(name)), argument)
        args = [self._value(arg, location) for arg in node.operands]
        if node.primes:
            return instantiate(build.apply(node.builtin, ARGUMENT), args[0], node.primes)
        return build.apply(node.builtin, *args)

    def _reduction(self, node: s.Reduce | s.Softmax, location: Location) -> Expr:
        bound = [Index(index.dim) for index in node.indices if index.dim]
        inner = location._replace(
            scope=extended(location.scope, {own.name: index for own, index in zip(node.indices, bound)})
        )
        conds = self._conds(node.conds, inner)
        if node.op == "sum":
            return self._product(node.body, inner, conds, bound)
        if node.op == "mean":
            return build.divide(self._product(node.body, inner, conds, bound), build.contract([], bound, conds))
        body = self._value(node.body, inner)
        if isinstance(node, s.Softmax):
            return build.softmax(body, bound, self._subs(node.indices, location), conds, node.op)
        return build.reduce(node.op, body, bound, conds)

    def _entry(self, node: s.Node, location: Location, padded: bool) -> Expr:
        """An entry of a delta, levi_civita, matrix function or tensor; if `padded`, zero out of range."""
        assert isinstance(node, s.Read | s.Delta | s.LeviCivita | s.Call)
        subs = self._subs(node.subs, location)
        dims: Sequence[Dim] = ()
        conds: list[Cond] = []
        if isinstance(node, s.Delta):
            value = build.delta(*subs)
        elif isinstance(node, s.LeviCivita):
            dims = self.program.dims[levi_civita_name(len(subs))]
            value = build.levi_civita(dims, subs)
        elif isinstance(node, s.Read):
            dims = self.program.dims[node.name]
            value = self._read(node.name, node.subs, subs, location, padded)
        else:
            written, dims = node.array.subs, self.program.dims[node.array.name]
            whole = {axis: Index(dims[axis]) for axis, sub in enumerate(written) if isinstance(sub, s.Colon)}
            inner = [whole.get(axis) or subscript(sub, location.scope, self.within) for axis, sub in enumerate(written)]
            entries = self._read(node.array.name, written, inner, location, padded)
            value = build.apply_to_array(node.builtin, entries, list(whole.values()), subs)
            result_dims = [list(whole.values())[axis].dim for axis in node.builtin.result_from]
            subs, dims = [*subs, *inner], [*result_dims, *dims]
        if not padded:
            return value
        axes = list(zip(subs, dims))
        for atom in atoms_in(subs):
            axes += zip(atom.subs, self.program.dims[atom.name]) if isinstance(atom, Lookup) else ()
        conds = [cond for sub, dim in axes for cond in in_range(sub, dim)]
        return build.where(conds, value)

    def _read(
        self, name: str, written: Sequence[s.Node], subs: list[Sub], location: Location, padded: bool = False
    ) -> Expr:
        """A read of a tensor, whose subscripts are `written` in the syntax and are `subs` in the algebra."""
        state, is_in_cycle = None, False
        if location.cycle and name in location.cycle.time:
            is_in_cycle = True
            state, subs = self._within_recurrence(name, written, subs, location, location.cycle)
        node = state or self.tensor(name)
        starts = None if padded else self._seen_starts(name, written, subs)
        if starts is None:
            return build.read(node, subs)

        # The subscript is taken as an anchor plus a shift. Every read h[t-1] shares one shifted copy of h.
        time, dim = subs[starts.axis], self.program.dims[name][starts.axis]
        anchor = combine(as_affine(time).terms)
        if isinstance(anchor, Index) and (starts.forward or anchor.dim is dim):
            dim = anchor.dim
        else:
            anchor = last(dim) if starts.forward else Affine(0)
        shift, rest = as_affine(combine([(time, 1), (anchor, -1)]))
        if rest or not (starts.is_outside(shift) and shift in starts.given):
            return build.add(*[build.where(*case) for case in self._with_starts(node, starts, subs)])
        if not is_in_cycle:
            node = self._states.get(name, node)
        return build.read(self._shift(node, starts, shift, dim), _replaced(subs, starts.axis, anchor))

    def _within_recurrence(
        self, name: str, written: Sequence[s.Node], subs: list[Sub], location: Location, cycle: Recurrence
    ) -> tuple[State | None, list[Sub]]:
        """The state that a read at another step goes through, and the subscripts in the statement's own time index."""
        assert isinstance(location.line.statement, s.Define)
        target, axis = location.line.statement.target, cycle.time[name]
        now = target.subs[cycle.time[target.name]]
        shift = offset(written[axis], now) or 0
        subs = _replaced(subs, axis, shifted(location.scope[now.name if isinstance(now, s.Index) else ""], shift))
        if not shift:
            return None, subs
        if name not in self._states:
            self._states[name] = State(name, self.program.dims[name], axis, cycle.forward)
        return self._states[name], subs

    def _seen_starts(self, name: str, written: Sequence[s.Node], subs: Sequence[Sub]) -> Starts | None:
        """The starts of a tensor, if the read may fall on one that lies outside its axis, as h[t-1] does on h[-1]."""
        starts = self.program.starts.get(name)
        if starts and not isinstance(written[starts.axis], s.Colon) and starts.visible(written[starts.axis]):
            return None if decide(_inside(starts, subs, self.program.dims[name])) else starts
        return None

    def _variables(
        self, node: Named | Input, written: Sequence[s.Node], subs: list[Sub]
    ) -> list[tuple[list[Cond], Expr]]:
        """The tensors that the variable of a diff may be, each with the conditions under which it is."""
        starts = self._seen_starts(node.name, written, subs)
        return self._with_starts(node, starts, subs) if starts else [([], build.read(node, subs))]

    def _with_starts(
        self, node: Named | Input | State, starts: Starts, subs: Sequence[Sub]
    ) -> list[tuple[list[Cond], Expr]]:
        """What a read may see, each with its conditions: the tensor itself, or one of the starts outside it."""
        axis = starts.axis
        origin = Affine(0) if starts.forward else last(node.dims[axis])
        cases = [([_inside(starts, subs, node.dims)], build.read(node, subs))]
        for position in filter(starts.is_outside, starts.given):
            start = build.read(self._starts[node.name, position], [*subs[:axis], *subs[axis + 1 :]])
            cases.append(([compare(subs[axis], "==", shifted(origin, position))], start))
        return [case for case in cases if decide(case[0][0]) is not False]

    def _shift(self, node: Named | Input | State, starts: Starts, by: int, length: Dim) -> Named:
        """The tensor moved along its time axis, with its starts filled in, over an axis of this length."""
        if (node, by, length) not in self._shifted:
            axes = [Index(length if axis == starts.axis else dim) for axis, dim in enumerate(node.dims)]
            subs = [shifted(index, by * (axis == starts.axis)) for axis, index in enumerate(axes)]
            body = build.add(*[build.where(*case) for case in self._with_starts(node, starts, subs)])
            self._shifted[node, by, length] = build.named(node.name, axes, body, shift=by)
        return self._shifted[node, by, length]


def _replaced(subs: Sequence[Sub], axis: int, sub: Sub) -> list[Sub]:
    return [*subs[:axis], sub, *subs[axis + 1 :]]


def _inside(starts: Starts, subs: Sequence[Sub], dims: Sequence[Dim]) -> Cond:
    """The condition for a read not to lie beyond the end at which its tensor starts."""
    sub = subs[starts.axis]
    return compare(sub, ">=", Affine(0)) if starts.forward else compare(sub, "<=", last(dims[starts.axis]))

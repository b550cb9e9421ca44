"""From explicit statements to the algebra."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from .. import ops
from ..algebra import build
from ..algebra.conditions import Cond, compare, decide, in_range
from ..algebra.indices import Affine, Dim, Index, Lookup, Sub, as_affine, atoms_in, combine, last, shifted
from ..algebra.nodes import ARGUMENT, ONE, Expr, Input, Named, State
from ..algebra.powers import Factor
from ..derivative import instantiate
from . import limits
from . import tree as s
from .analysis import Analysis
from .recurrences import Recurrence
from .sites import Survey, levi_civita_name
from .starts import Starts
from .subscripts import Scope, condition, extended, offset, subscript


class Place(NamedTuple):
    """Where an expression stands: among which indices, in which statement, and in which cycle if any."""

    scope: Scope
    survey: Survey
    cycle: Recurrence | None = None


class Lowering:
    """The tensors of a program as written. `add` takes the groups of definitions, dependencies first."""

    def __init__(self, program: Analysis) -> None:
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
        program = self.program
        if group[0] in program.functions:
            [survey] = program.surveys[group[0]]
            self.formulas[group[0]] = self.value(survey.statement.body, Place({}, survey))
            return
        cycle = program.recurrences.get(group[0])
        for name in group:
            self._add_outside_starts(name)
        for name in group:
            general, *starts = program.surveys[name]
            assert isinstance(general.statement, s.Define)
            axes = [general.free[sub.name] for sub in general.statement.target.subs if isinstance(sub, s.Index)]
            parts = [
                self.part(survey, axes, cycle) for survey in [*starts, general] if survey.coverage or survey is general
            ]
            self.tensors[name] = build.named(name, axes, build.add(*parts), name in program.symmetric)
        for name in group:
            if name in self._states:
                self._states[name].tie(self.tensors[name].whole)

    def _add_outside_starts(self, name: str) -> None:
        for survey in self.program.surveys[name][1:]:
            if not survey.coverage:
                assert isinstance(survey.statement, s.Define)
                starts, subs = self.program.starts[name], survey.statement.target.subs
                at = starts.at(subs[starts.axis]) or 0
                label = f"{name}[{at}]" if starts.forward else f"{name}[last+{at}]"
                symmetric = name in self.program.symmetric and starts.axis < len(subs) - 2
                body = self.value(survey.statement.body, Place(survey.free, survey))
                self._starts[name, at] = build.named(label, list(survey.free.values()), body, symmetric)

    def part(self, survey: Survey, axes: list[Index], cycle: Recurrence | None) -> Expr:
        """One statement of a definition, which is zero at the positions that the others cover."""
        assert isinstance(survey.statement, s.Define)
        scope = {
            sub.name if isinstance(sub, s.Index) else "": axis for sub, axis in zip(survey.statement.target.subs, axes)
        }
        place = Place(scope, survey, cycle)
        if survey.coverage:
            return self._product(survey.statement.body, place, self._conds([survey.coverage.compare], place))
        return self.value(survey.statement.body, place)

    def value(self, node: s.Node, place: Place) -> Expr:
        match node:
            case s.Read(name, subs):
                statement = place.survey.statement
                if isinstance(statement, s.Formula) and name == statement.parameter:
                    return ARGUMENT
                return self._read(name, subs, self._subs(subs, place), place)
            case s.Number(value):
                return build.scale(ONE, value)
            case s.Add(terms):
                return self.added([self.value(term, place) for term in terms])
            case s.Neg(body):
                return build.scale(self.value(body, place), -1)
            case s.Mul() | s.Pow():
                return self._product(node, place)
            case s.Where(conds, body):
                return self._product(body, place, self._conds(conds, place))
            case s.Call() if not s.is_array_call(node):
                return self._call(node, place)
            case s.Reduce() | s.Softmax():
                return self._reduction(node, place)
            case s.Diff(body, variables):
                of = self.value(body, place)
                choices = [self._pieces(self.tensor(v.name), v.subs, self._subs(v.subs, place)) for v in variables]
                return build.add(
                    *[
                        build.where(
                            [c for conds, _ in pieces for c in conds], build.diff(of, *[read for _, read in pieces])
                        )
                        for pieces in product(*choices)
                    ]
                )
            case s.Pad(body):
                return self._entry(body, place, padded=True)
            case s.Size(_, Dim() as dim):
                return build.size(dim)
            case s.Pi():
                return build.apply(ops.pi)
        return self._entry(node, place, padded=False)

    def added(self, terms: Sequence[Expr]) -> Expr:
        return build.add(*terms)

    def _subs(self, subs: Sequence[s.Node], place: Place) -> list[Sub]:
        return [subscript(sub, place.scope, self.within) for sub in subs]

    def _conds(self, conds: Sequence[s.Compare], place: Place) -> list[Cond]:
        return [condition(cond, place.scope, self.within) for cond in conds]

    def _product(self, node: s.Node, place: Place, conds: Sequence[Cond] = (), bound: Sequence[Index] = ()) -> Expr:
        """All the factors of a written product, with its sum, go to one constructor."""
        if isinstance(node, s.Neg):
            return build.scale(self._product(node.body, place, conds, bound), -1)
        above, below = (node.factors, node.divisors) if isinstance(node, s.Mul) else ((node,), ())
        sides = ((1, above), (-1, below))
        factors = [factor for sign, parts in sides for part in parts for factor in self.factors(part, sign, place)]
        result = build.product(factors, conds, bound)
        limits.check_constant(result.coef, node.span)
        return result

    def factors(self, node: s.Node, sign: int, place: Place) -> list[Factor]:
        """What a factor, or with a `sign` of -1 a divisor, adds to a product."""
        if not isinstance(node, s.Pow):
            return [(self.value(node, place), sign)]
        base, exponent = self.value(node.base, place), self.value(node.exponent, place)
        if exponent.node is not ONE.node:
            return [(build.apply(ops.power, base, exponent), sign)]
        limits.check_power(base.coef, exponent.coef, node.span)
        return [(base, sign * exponent.coef)]

    def _call(self, node: s.Call, place: Place) -> Expr:
        name = node.name
        if name in self.program.functions:
            argument = self.value(node.args[0], place)
            if self.program.uses.get(name):
                return instantiate(self.formulas[name], argument, node.primes)
            return build.apply(ops.user_function(name, node.primes, self.formulas.get(name)), argument)
        args = [self.value(arg, place) for arg in node.operands]
        if node.primes:
            return instantiate(build.apply(node.builtin, ARGUMENT), args[0], node.primes)
        return build.apply(node.builtin, *args)

    def _reduction(self, node: s.Reduce | s.Softmax, place: Place) -> Expr:
        bound = [Index(index.dim) for index in node.indices if index.dim]
        inner = place._replace(
            scope=extended(place.scope, {own.name: index for own, index in zip(node.indices, bound)})
        )
        conds = self._conds(node.conds, inner)
        if node.op == "sum":
            return self._product(node.body, inner, conds, bound)
        if node.op == "mean":
            return build.divide(self._product(node.body, inner, conds, bound), build.contract([], bound, conds))
        body = self.value(node.body, inner)
        if isinstance(node, s.Softmax):
            return build.softmax(body, bound, self._subs(node.indices, place), conds, node.op)
        return build.reduce(node.op, body, bound, conds)

    def _entry(self, node: s.Node, place: Place, padded: bool) -> Expr:
        """An entry of a delta, levi_civita, matrix function or tensor; if `padded`, zero out of range."""
        assert isinstance(node, s.Read | s.Delta | s.LeviCivita | s.Call)
        subs = self._subs(node.subs, place)
        dims: Sequence[Dim] = ()
        conds: list[Cond] = []
        if isinstance(node, s.Delta):
            value = build.delta(*subs)
        elif isinstance(node, s.LeviCivita):
            dims = self.program.dims[levi_civita_name(len(subs))]
            value = build.levi_civita(dims, subs)
        elif isinstance(node, s.Read):
            dims = self.program.dims[node.name]
            value = self._read(node.name, node.subs, subs, place, padded)
        else:
            written, dims = node.array.subs, self.program.dims[node.array.name]
            whole = {axis: Index(dims[axis]) for axis, sub in enumerate(written) if isinstance(sub, s.Colon)}
            inner = [whole.get(axis) or subscript(sub, place.scope, self.within) for axis, sub in enumerate(written)]
            entries = self._read(node.array.name, written, inner, place, padded)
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

    def _read(self, name: str, written: Sequence[s.Node], subs: list[Sub], place: Place, padded: bool = False) -> Expr:
        """A read that goes through the state at another step of its own cycle, and sees a start where it has one."""
        node: Named | Input | State | None = None
        if place.cycle and name in place.cycle.time:
            assert isinstance(place.survey.statement, s.Define)
            target, axis = place.survey.statement.target, place.cycle.time[name]
            here = target.subs[place.cycle.time[target.name]]
            shift = offset(written[axis], here) or 0
            subs = [
                *subs[:axis],
                shifted(place.scope[here.name if isinstance(here, s.Index) else ""], shift),
                *subs[axis + 1 :],
            ]
            if shift:
                node = self._states.get(name) or State(name, self.program.dims[name], axis, place.cycle.forward)
                self._states[name] = node
        starts = None if padded else self._seen_starts(name, written, subs)
        if starts is None:
            return build.read(node or self.tensor(name), subs)
        node, dim = node or self.tensor(name), self.program.dims[name][starts.axis]
        const, terms = as_affine(subs[starts.axis])
        anchor = combine(terms)
        if isinstance(anchor, Index) and (starts.forward or anchor.dim is dim):
            dim = anchor.dim
        else:
            anchor = last(dim) if starts.forward else Affine(0)
        shift, rest = as_affine(combine([(subs[starts.axis], 1), (anchor, -1)]))
        if rest or not (starts.is_outside(shift) and shift in starts.given):
            return build.add(*[build.where(*piece) for piece in self._with_starts(node, starts, subs)])
        if not (place.cycle and name in place.cycle.time):
            node = self._states.get(name, node)
        return build.read(
            self._shift(node, starts, shift, dim), [*subs[: starts.axis], anchor, *subs[starts.axis + 1 :]]
        )

    def _seen_starts(self, name: str, written: Sequence[s.Node], subs: Sequence[Sub]) -> Starts | None:
        starts = self.program.starts.get(name)
        if starts and not isinstance(written[starts.axis], s.Colon) and starts.reach(written[starts.axis]):
            return None if decide(_inside(starts, subs, self.program.dims[name])) else starts
        return None

    def _pieces(self, node: Named | Input, written: Sequence[s.Node], subs: list[Sub]) -> list[tuple[list[Cond], Expr]]:
        """The tensors that the variable of a diff may be, each with the conditions under which it is."""
        starts = self._seen_starts(node.name, written, subs)
        return self._with_starts(node, starts, subs) if starts else [([], build.read(node, subs))]

    def _with_starts(
        self, node: Named | Input | State, starts: Starts, subs: Sequence[Sub]
    ) -> list[tuple[list[Cond], Expr]]:
        axis = starts.axis
        origin = Affine(0) if starts.forward else last(node.dims[axis])
        pieces = [([_inside(starts, subs, node.dims)], build.read(node, subs))]
        for at in filter(starts.is_outside, starts.given):
            start = build.read(self._starts[node.name, at], [*subs[:axis], *subs[axis + 1 :]])
            pieces.append(([compare(subs[axis], "==", shifted(origin, at))], start))
        return [piece for piece in pieces if decide(piece[0][0]) is not False]

    def _shift(self, node: Named | Input | State, starts: Starts, by: int, length: Dim) -> Named:
        """The tensor moved along its time axis, with its starts filled in, over an axis of this length."""
        if (node, by, length) not in self._shifted:
            axes = [Index(length if axis == starts.axis else dim) for axis, dim in enumerate(node.dims)]
            subs = [shifted(index, by * (axis == starts.axis)) for axis, index in enumerate(axes)]
            body = build.add(*[build.where(*piece) for piece in self._with_starts(node, starts, subs)])
            self._shifted[node, by, length] = build.named(node.name, axes, body, shift=by)
        return self._shifted[node, by, length]


def _inside(starts: Starts, subs: Sequence[Sub], dims: Sequence[Dim]) -> Cond:
    """The condition for a read not to lie beyond the end at which its tensor starts."""
    sub = subs[starts.axis]
    return compare(sub, ">=", Affine(0)) if starts.forward else compare(sub, "<=", last(dims[starts.axis]))

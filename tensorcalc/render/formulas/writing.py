"""From the algebra to syntax in which every sum is explicit, and stands where the summation rule would put it."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from ...algebra import build
from ...algebra.conditions import Cond, in_range
from ...algebra.indices import Dim, Index, Lookup, Sub, atoms_in, shifted
from ...algebra.nodes import (
    ONE,
    Apply,
    Expr,
    Label,
    LeviCivita,
    Matrix,
    Rational,
    Reduce,
    Size,
    Softmax,
    Sum,
    Tensor,
)
from ...notation import syntax as s
from . import guards
from .scope import Given, Scope
from .terms import Term, body_of, is_bracket, is_helper, length


class Signed(NamedTuple):
    negative: bool
    body: s.Node


class Writer:
    """Writes the right side of one statement."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.sheet, self.habits = scope, scope.sheet, scope.sheet.habits
        self._open: list[Index] = list(scope.letters)

    def expression(self, expr: Expr, given: Given = ()) -> s.Node:
        expr = self._unwrapped(expr)
        if isinstance(expr.node, Sum) and abs(expr.coef) == 1:
            return _added(self._terms(expr, given))
        return _added([self._term(expr, given, alone=True)])

    def _unwrapped(self, expr: Expr) -> Expr:
        while (inner := self._inside(expr)) is not None:
            expr = inner
        return expr

    def _inside(self, base: Expr) -> Expr | None:
        """The body of a bracket, or of a shifted tensor at a position where no subscript would see its start."""
        node = base.node
        if isinstance(node, Tensor) and node.op.shift:
            axis = self.sheet.program.start_axis[node.name][0]
            is_plain = build.is_plain(node, base.subs) or not self.scope.would_tie("", self.scope.axes(base), None)
            if not isinstance(base.subs[axis], Index) or not is_plain or self.scope.missing(self.scope.axes(base), ()):
                return body_of(base)
        return body_of(base) if is_bracket(node) else None

    def _terms(self, expr: Expr, given: Given) -> list[Signed]:
        """The terms of a sum, which may use the same letters for their own indices."""
        before, after, terms = self.scope.taken, set(self.scope.taken), []
        for term in self.habits.terms(self._summands(expr), self._open):
            self.scope.taken = set(before)
            terms.append(self._term(term, given, alone=False))
            after |= self.scope.taken
        self.scope.taken = after
        return terms

    def _summands(self, expr: Expr) -> list[Expr]:
        terms = [self._unwrapped(term) for term in build.summands(expr)]
        return [t for term in terms for t in (self._summands(term) if _is_sum(term) else [term])]

    # Products

    def _term(self, expr: Expr, given: Given, alone: bool) -> Signed:
        """A product. One that stands `alone` gives its minus sign to a bracket that has both signs."""
        term = Term.of(expr, self._inside)
        if not term.coef:
            return Signed(False, s.Number(0))
        term = term._replace(conds=tuple(guards.needed(self.scope, term, given)))
        bases = self.habits.factors(term.factors, self._open)
        bound = [
            index
            for index in dict.fromkeys([*(i for b in bases for i in b.indices), *term.bound])
            if index in term.bound
        ]
        self.scope.bind(bound, bases)
        self._open += bound
        product = _Product(self, term, bases, given)
        outer = [cond for cond in product.conds if not build.touches(cond, bound)]
        product.write(outer, alone)
        body = product.summed(bound)
        del self._open[len(self._open) - len(bound) :]
        if outer:
            body = s.Where(self.scope.conditions(outer, given), body)
        return Signed(product.negative, body)

    def delta(self, cond: Cond, given: Given) -> s.Node | None:
        """An equation as a Kronecker delta, unless that would check a range which the equation does not."""
        scope = self.scope
        if cond.op != "==" or not self.sheet.delta or scope.missing(scope.lookups([cond.form]), given):
            return None
        direct = [index for index in self._open if dict(cond.form.terms).get(index)]
        solutions = [(index, value) for index in direct if (value := cond.solve(index)) is not None]
        for index, value in sorted(solutions, key=lambda found: _has_minus(found[1])):
            looks_up = any(isinstance(atom, Lookup) for atom in atoms_in([value]))
            if (looks_up and in_range(value, index.dim)) or scope.would_tie("", [(value, index.dim)], None):
                continue
            scope.note(scope.lookups([value]), None, given)
            scope.twins += [(index, value)] if isinstance(value, Index) else []
            subs = (scope.index(index), scope.subscript(value, index.dim))
            return s.Delta(subs) if self.sheet.delta == "delta" else s.Read(self.sheet.delta, subs)
        return None

    def bracket(self, base: Expr, given: Given) -> tuple[bool, list[Signed]]:
        """The terms of a sum with the first made positive, and whether that changed its sign."""
        terms = self._terms(base, given)
        return terms[0].negative, _negated(terms) if terms[0].negative else terms

    def power(self, body: s.Node, exponent: Rational) -> s.Node:
        if exponent == Fraction(1, 2) and "sqrt" not in self.sheet.program.functions:
            return s.Call("sqrt", (body,))
        return body if exponent == 1 else s.Pow(body, _multiplied(*_coefficient(exponent)))

    # Factors

    def factor(self, base: Expr, given: Given) -> s.Node:
        """A factor with no sign or coefficient of its own."""
        node = base.node
        match node:
            case Tensor():
                return self._read(base, given)
            case Size():
                return self.sheet.size(node.op)
            case Apply():
                return self.sheet.call(node.op, [self.expression(arg, given) for arg in build.opened(base).children])
            case LeviCivita():
                axes = self.scope.axes(base)
                return self._padded(s.LeviCivita(self.scope.subscripts(axes)), "", axes, given)
            case Matrix():
                return self._matrix(base, given)
            case Reduce() | Softmax():
                return self._reduction(base, given)
        return self.expression(base, given)

    def _read(self, base: Expr, given: Given) -> s.Node:
        node, scope = base.node, self.scope
        assert isinstance(node, Tensor)
        name, order = self.sheet.heading(node)
        axes = scope.axes(base)
        started = self.sheet.started_axis(node)
        unchecked = node.op.shift or self.sheet.sees_start(base)
        if node.op.shift and started is not None:
            axes[started] = (shifted(axes[started][0], node.op.shift), axes[started][1])
        read = s.Read(name, scope.subscripts(axes[axis] for axis in order))
        checked = [pair for axis, pair in enumerate(axes) if not (unchecked and axis == started)]
        if scope.missing(checked, given) or scope.would_tie(name, axes, started):
            return s.Pad(read)
        if self.sheet.is_sized(node):
            scope.note(axes, started, given)
        return read

    def _padded(self, entry: s.Node, name: str, axes: list[tuple[Sub, Dim]], given: Given) -> s.Node:
        if self.scope.missing(axes, given) or self.scope.would_tie(name, axes, None):
            return s.Pad(entry)
        self.scope.note(axes, None, given)
        return entry

    def _matrix(self, base: Expr, given: Given) -> s.Node:
        """A matrix function takes a name, so anything but a whole tensor gets one."""
        [body], _, bound, at = build.opened(base)
        if base.node.op == "adjugate":
            parts = [build.matrix("det", body, bound), build.matrix("inv", body, bound, at)]
            return s.Mul(tuple(self._matrix(part, given) for part in parts))
        node = body.node
        is_whole = isinstance(node, Tensor) and not is_bracket(node) and not node.op.shift and body.coef == 1
        places = [(sub, dim) for sub, dim in self.scope.axes(body) if build.touches(Expr(1, node, (sub,)), bound)]
        if (
            not is_whole
            or self.sheet.sign(node) < 0
            or sorted(places, key=str) != sorted([(i, i.dim) for i in bound], key=str)
        ):
            indices = [*(index for index in body.indices if index not in bound), *bound]
            body = Expr(1, self.sheet.unsigned(build.labelled(Label("", free=True), indices, body)), tuple(indices))
        assert isinstance(body.node, Tensor)
        name, order = self.sheet.heading(body.node)
        axes = [self.scope.axes(body)[axis] for axis in order]
        entry = [(at[bound.index(sub)], dim) for sub, dim in axes if isinstance(sub, Index) and sub in bound and at]
        stack = tuple(s.Colon() if sub in bound else self.scope.subscript(sub, dim) for sub, dim in axes)
        written = s.Matrix(base.node.op, s.Read(name, stack), self.scope.subscripts(entry))
        return self._padded(written, "", [*entry, *(pair for pair in axes if pair[0] not in bound)], given)

    def _reduction(self, base: Expr, given: Given) -> s.Node:
        node, scope = base.node, self.scope
        [body], conds, bound, at = build.opened(base)
        if at:  # a softmax is written along indices of the result; to read it anywhere else, it needs a name
            outside = Expr(1, node, base.subs[: -len(at)])
            along = [sub for sub, own in zip(at, bound) if isinstance(sub, Index) and sub.dim is own.dim]
            if len(set(along)) < len(at) or build.touches(outside, along):
                return self._read(build.read(self.sheet.unsigned(build.share(node.whole).node), base.subs), given)
            scope.letters |= {index: scope.letters[outer] for index, outer in zip(bound, along)}
            scope.twins += zip(bound, along)
        scope.bind(bound, [body])
        conds = [cond for cond in conds if not scope.holds(cond, given)]
        self._open += bound
        inner = self.expression(body, (*given, *conds))
        del self._open[-len(bound) :]
        used = [index for index in bound if build.touches(body, [index]) or any(index in c.indices for c in conds)]
        caps = [index for index in bound if index not in used or not (at or scope.is_sized(index))]
        kind = s.Softmax if at else s.Reduce
        return kind(node.op, tuple(map(scope.index, bound)), inner, scope.conditions(conds, given, caps))


class _Part(NamedTuple):
    """A factor as written, with the indices that it uses."""

    body: s.Node
    indices: frozenset[Index]
    below: bool = False
    traced: tuple[Sub, ...] = ()


class _Product:
    """One product while it is written: its factors first, and then the sums round them."""

    def __init__(self, writer: Writer, term: Term, bases: list[Expr], given: Given) -> None:
        self.writer, self.term, self.bases, self.given = writer, term, bases, given
        self.negative = term.coef < 0
        deltas = {cond: writer.delta(cond, given) for cond in term.conds}
        self.conds = [cond for cond, delta in deltas.items() if delta is None]
        self.deltas = [_Part(delta, frozenset(cond.indices)) for cond, delta in deltas.items() if delta]
        self.deltas.sort(key=lambda part: sorted(map(list(writer.scope.letters).index, part.indices)))
        self.parts: list[_Part] = []

    def _under(self, indices: frozenset[Index]) -> list[Cond]:
        """The conditions of sums that a factor with these indices stands under: those that may exclude it."""
        inner = [cond for cond in self.conds if build.touches(cond, self.term.bound)]
        return [cond for cond in inner if not indices.isdisjoint(set(cond.indices) & set(self.term.bound))]

    def write(self, outer: list[Cond], alone: bool) -> None:
        writer = self.writer
        written: dict[Expr, s.Node] = {}
        brackets: dict[Expr, list[Signed]] = {}
        for base in self.bases:
            exponent, given = self.term.factors[base], (*self.given, *outer, *self._under(frozenset(base.indices)))
            if exponent.denominator > 1 or base.coef != 1:
                written[base] = (
                    writer.expression(base, given) if base.coef != 1 or _is_signed(base) else writer.factor(base, given)
                )
                continue
            if isinstance(base.node, Sum):
                flipped, brackets[base] = writer.bracket(base, given)
            else:
                flipped, written[base] = writer.sheet.sign(base.node) < 0, writer.factor(base, given)
            self.negative ^= flipped and exponent % 2 == 1
        turnable = [base for base, terms in brackets.items() if self.term.factors[base] % 2 and _may_turn(terms)]
        if self.negative and alone and turnable:
            last = max(turnable[::-1], key=lambda base: self.term.factors[base] > 0)
            self.negative, brackets[last] = False, _negated(brackets[last])
        for base in self.bases:
            exponent = self.term.factors[base]
            body = writer.power(written.get(base) or _added(brackets[base]), abs(exponent))
            is_read = exponent == 1 and isinstance(body, s.Read | s.Matrix | s.Pad)
            traced = tuple(sub for sub in base.subs if is_read and base.subs.count(sub) > 1)
            self.parts.append(_Part(body, frozenset(base.indices), exponent < 0, traced))
        scalars = next((at for at, part in enumerate(self.parts) if part.indices), len(self.parts))
        scalars = min(scalars, next((at for at, base in enumerate(self.bases) if length(base.node) > 1), scalars))
        self.parts[scalars:scalars] = self.deltas

    def summed(self, bound: list[Index]) -> s.Node:
        """The product with a sum of its own round the factors of each index that is unpaired or has a condition."""
        conds = [cond for cond in self.conds if build.touches(cond, bound)]
        parts, paired = list(self.parts), list(bound)
        loose = [i for i in bound if not _is_paired(i, parts) or any(i in cond.indices for cond in conds)]
        while loose:
            own = loose[:1]
            for index in own:
                links = [*(part.indices for part in parts), *(frozenset(cond.indices) for cond in conds)]
                own += [i for i in loose if i not in own and any(index in link and i in link for link in links)]
            inside = [part for part in parts if not part.indices.isdisjoint(own)]
            parts = [part for part in parts if part.indices.isdisjoint(own)]
            loose, paired = [i for i in loose if i not in own], [i for i in paired if i not in own]
            nested = [i for i in paired if not any(i in part.indices for part in parts) and i not in loose]
            paired = [index for index in paired if index not in nested]
            under = [cond for cond in conds if build.touches(cond, own)]
            body = self._sum(own, under, self._sum(nested, [], _product(1, inside)))
            indices = frozenset().union(*(part.indices for part in inside), *(cond.indices for cond in under))
            parts.append(_Part(body, indices.difference(own, nested)))
        return self._sum(paired, [], _product(abs(self.term.coef), parts))

    def _sum(self, indices: list[Index], conds: list[Cond], body: s.Node) -> s.Node:
        if not indices:
            return body
        scope = self.writer.scope
        compares = scope.conditions(conds, self.given, [index for index in indices if not scope.is_sized(index)])
        return s.Reduce("sum", tuple(map(scope.index, indices)), body, compares)


def _is_paired(index: Index, parts: Sequence[_Part]) -> bool:
    return sum((index in part.indices) + (index in part.traced) for part in parts if not part.below) > 1


def _is_sum(expr: Expr) -> bool:
    return isinstance(expr.node, Sum) and abs(expr.coef) == 1


def _is_signed(base: Expr) -> bool:
    return is_helper(base.node) or base.node is ONE.node


def _has_minus(sub: Sub) -> bool:
    return not isinstance(sub, Index) and (sub.const < 0 or any(a < 0 for _, a in sub.terms))


def _negated(terms: list[Signed]) -> list[Signed]:
    return [Signed(not negative, body) for negative, body in terms]


def _may_turn(terms: list[Signed]) -> bool:
    """Whether a bracket reads as well with its signs changed: (y - t) does, and (1 - h**2) does not."""
    is_complement = isinstance(terms[0].body, s.Number) and isinstance(terms[-1].body, s.Pow)
    return any(term.negative for term in terms) and not is_complement


def _added(terms: list[Signed]) -> s.Node:
    """The sum, led by a positive term if it has one."""
    first = next((at for at, term in enumerate(terms) if not term.negative), 0)
    ordered = [terms[first], *terms[:first], *terms[first + 1 :]]
    if isinstance(ordered[1:] and ordered[1].body, s.Number) and ordered[1].negative:
        ordered.append(ordered.pop(1))
    parts = tuple(s.Neg(body) if negative else body for negative, body in ordered)
    return s.Add(parts) if len(parts) > 1 else parts[0]


def _coefficient(value: Rational) -> tuple[list[s.Node], list[s.Node]]:
    """The numerator and denominator of a positive number; one decimal, if the user can only have written that."""
    is_decimal = value.denominator > 20 and value.numerator > 1 and not pow(10, 400, value.denominator)
    if is_decimal and value.denominator % 5 == 0:
        return [s.Number(value)], []
    return [s.Number(value.numerator)] * (value.numerator != 1), [s.Number(value.denominator)] * (
        value.denominator != 1
    )


def _product(coef: Rational, parts: Sequence[_Part]) -> s.Node:
    above, below = _coefficient(coef)
    above += [part.body for part in parts if not part.below]
    return _multiplied(above, below + [part.body for part in parts if part.below])


def _multiplied(above: list[s.Node], below: list[s.Node]) -> s.Node:
    above = above or [s.Number(1)]
    if len(above) == 1 and not below:
        return above[0]
    return s.Mul(tuple(above), (s.Mul(tuple(below)),) if len(below) > 1 else tuple(below))

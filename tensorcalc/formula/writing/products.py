"""Writing one product: its factors, its conditions, and each sum where the summation rule would put it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...algebra import build
from ...algebra.conditions import Cond, compare, in_range, may_leave_nothing
from ...algebra.graph import below, walk
from ...algebra.indices import Index, Lookup
from ...algebra.nodes import Apply, Expr, Node, Product, Rational, Sum, Tensor
from ...syntax import tree as s
from ..lengths import length
from ..pieces import reads_in
from ..subscripts import looked_up
from ..terms import Term, magnitude
from . import calls
from .arithmetic import Signed, added, multiplied, negated
from .scope import Given, Scope

if TYPE_CHECKING:
    from .expressions import Writer


class _Part(NamedTuple):
    """A factor as written, the indices that it uses, whether it divides, and whether it may be infinite."""

    body: s.Node
    indices: frozenset[Index]
    below: bool = False
    has_pole: bool = False


class ProductWriter:
    """Writes a term whose conditions are all needed. One that stands `alone` would rather not start with a minus."""

    def __init__(self, writer: Writer, term: Term, given: Given, alone: bool) -> None:
        self.writer, self.scope, self.given, self.alone = writer, writer.scope, given, alone
        self.term, self.positions = _with_positions(term, writer.scope)
        self.negative = term.coef < 0

    def write(self) -> Signed:
        scope, term = self.scope, self.term
        bases = scope.sheet.habits.factors(term.factors, scope.open)
        appearing = dict.fromkeys([*(index for base in bases for index in base.indices), *term.bound])
        bound = [index for index in appearing if index in term.bound]
        with scope.reading(self.positions), scope.binding(bound, bases, term.conds):
            deltas = {cond: scope.delta(cond, self.given) for cond in term.conds}
            conds = [cond for cond, delta in deltas.items() if delta is None]
            outer = [cond for cond in conds if not build.touches(cond, bound)]
            inner = [cond for cond in conds if cond not in outer]
            parts = self._factors(bases, scope.under(self.given, outer), inner)
            scalars = next((at for at, b in enumerate(bases) if b.indices or length(b.node) > 1), len(bases))
            parts[scalars:scalars] = sorted(
                (_Part(delta, frozenset(cond.indices)) for cond, delta in deltas.items() if delta),
                key=lambda part: sorted(map(scope.open.index, part.indices)),
            )
            parts, paired = self._with_sums(parts, bound, inner)
            if not outer:
                return Signed(self.negative, self._sum(paired, [], _product(magnitude(term.coef), parts)))
            body = self._sum(paired, [], _product(1 if parts else magnitude(term.coef), parts))
            body = s.Where(scope.conditions(outer, self.given), body)
            return Signed(self.negative, multiplied(magnitude(term.coef), [body]) if parts else body)

    def _factors(self, bases: list[Expr], given: Given, inner: list[Cond]) -> list[_Part]:
        """The factors, each under the conditions of the sums that it will stand in."""
        writer, exponents = self.writer, self.term.factors
        written: dict[Expr, s.Node] = {}
        brackets: dict[Expr, list[Signed]] = {}
        for position, base in enumerate(bases):
            summed = [index for index in base.indices if index in self.term.bound]
            under = self.scope.under(given, [cond for cond in inner if build.touches(cond, summed)])
            read = self.scope.sheet.habits.facing(base, bases[:position], self.scope.open, self.term.bound)
            if exponents[base].denominator > 1 or base.coef != 1:
                written[base] = writer.expression(read, under)
            elif isinstance(base.node, Sum | Product):
                brackets[base] = writer.terms(base, under)
                self._turn(base, brackets, brackets[base][0].negative)
                self._turn(base, brackets, self._is_written(negated(brackets[base])))
            else:
                written[base] = writer.factor(read, under)
                self.negative ^= self.scope.sheet.headings.sign(base.node) < 0 and exponents[base] % 2 == 1
        odd = sorted((base for base in brackets if exponents[base] % 2), key=lambda base: exponents[base] > 0)
        for base in reversed(odd):
            is_fixed = exponents[base] < 0 and self._is_written(brackets[base])
            self._turn(base, brackets, self.negative and not is_fixed and _may_turn(brackets[base], self.alone))
        parts = []
        for base in bases:
            exponent = exponents[base]
            body = calls.power(
                self.scope.sheet.program, written.get(base) or added(brackets[base]), magnitude(exponent)
            )
            parts.append(_Part(body, frozenset(base.indices), exponent < 0, exponent < 0 or _has_pole(base.node)))
        return parts

    def _is_written(self, terms: list[Signed]) -> bool:
        """Whether a bracket is a difference that faces as it does in the spec."""
        plus, minus = ([term.body for term in terms if term.negative == side] for side in (False, True))
        return len(plus) == len(minus) == 1 and self.scope.sheet.habits.writes(*plus, *minus)

    def _turn(self, base: Expr, brackets: dict[Expr, list[Signed]], wanted: bool) -> None:
        if wanted:
            brackets[base] = negated(brackets[base])
            self.negative ^= self.term.factors[base] % 2 == 1

    def _with_sums(self, parts: list[_Part], bound: list[Index], conds: list[Cond]) -> tuple[list[_Part], list[Index]]:
        """The factors, with a sum for each index that is unpaired or has a condition; and the other indices."""
        loose = [i for i in bound if not _is_paired(i, parts) or any(i in cond.indices for cond in conds)]
        paired = [index for index in bound if index not in loose]
        while loose:
            own = loose[:1]
            links = [*(part.indices for part in parts), *(frozenset(cond.indices) for cond in conds)]
            for index in own:
                own += [i for i in loose if i not in own and any(index in link and i in link for link in links)]
            under = [cond for cond in conds if build.touches(cond, own)]
            emptied = {index for cond in under if may_leave_nothing(cond, own) for index in cond.indices}
            goes_in = [
                not part.indices.isdisjoint(own)
                or (part.has_pole and part.indices.isdisjoint(loose) and not part.indices.isdisjoint(emptied))
                for part in parts
            ]
            inside, parts = ([part for part, way in zip(parts, goes_in) if way == side] for side in (True, False))
            nested = [index for index in paired if not any(index in part.indices for part in parts)]
            loose, paired = [i for i in loose if i not in own], [i for i in paired if i not in nested]
            body = self._sum(own, under, self._sum(nested, [], _product(1, inside)))
            indices = frozenset().union(*(part.indices for part in inside), *(cond.indices for cond in under))
            parts.append(_Part(body, indices.difference(own, nested)))
        return parts, paired

    def _sum(self, indices: list[Index], conds: list[Cond], body: s.Node) -> s.Node:
        if not indices:
            return body
        scope = self.scope
        compares = scope.conditions(conds, self.given, [index for index in indices if not scope.is_sized(index)])
        return s.Reduce("sum", scope.listed(indices), body, compares)


def _with_positions(term: Term, scope: Scope) -> tuple[Term, dict[Lookup, Index]]:
    """sum[e: dst[e]>=0, dst[e]<N](m[dst[e]]) as sum[v,e: dst[e]==v](m[v]), and the index that each lookup becomes."""
    positions: dict[Lookup, Index] = {}
    reads = (read for base in term.factors for read in reads_in(base)) if term.conds else ()
    for sub, dim in dict.fromkeys(axis for read in reads for axis in scope.axes(read)):
        lookup, ends = looked_up(sub), in_range(sub, dim)
        if lookup and len(ends) == 2 and set(ends) <= set(term.conds) and build.touches(ends[0], term.bound):
            positions[lookup] = index = Index(dim)
            conds = (compare(sub, "==", index), *(cond for cond in term.conds if cond not in ends))
            term = term._replace(conds=conds, bound=(*term.bound, index))
    return term, positions


def _has_pole(node: Node) -> bool:
    """Whether the node, as it is written out, divides, inverts or takes a function that is not defined everywhere."""
    for part in walk([node], lambda outer: [] if isinstance(outer, Tensor) else below(outer)):
        is_partial = isinstance(part, Apply) and (bool(part.op.domain) or not part.op.is_elementwise)
        if is_partial or (isinstance(part, Product) and min(part.op, default=0) < 0):
            return True
    return False


def _is_paired(index: Index, parts: Sequence[_Part]) -> bool:
    return sum(index in part.indices for part in parts if not part.below) > 1


def _may_turn(terms: list[Signed], alone: bool) -> bool:
    """Whether a bracket should take the minus sign before it: (y - t) may, but (1 - h**2) stays as it is."""
    negatives = sum(term.negative for term in terms)
    is_complement = isinstance(terms[0].body, s.Number) and isinstance(terms[-1].body, s.Pow | s.Call)
    return 2 * negatives > len(terms) or (alone and 2 * negatives == len(terms) and not is_complement)


def _product(coef: Rational, parts: Sequence[_Part]) -> s.Node:
    return multiplied(coef, *([part.body for part in parts if part.below == side] for side in (False, True)))

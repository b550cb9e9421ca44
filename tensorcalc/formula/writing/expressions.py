"""The right side of a statement: from a draft's expression to syntax in which every sum is explicit.

`ExpressionWriter` writes sums of terms and single factors, and `_ProductWriter` the term that lies between the two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ... import ops
from ...algebra import build
from ...algebra.conditions import Cond, compare, in_range
from ...algebra.graph import below, walk
from ...algebra.indices import Index, Lookup, shifted
from ...algebra.nodes import Apply, Expr, LeviCivita, Node, Product, Reduce, Size, Softmax, Sum, Tensor
from ...algebra.terms import Term
from ...syntax import tree as s
from ...syntax.arithmetic import quotient
from ..lengths import length
from ..pieces import body_of, is_bracket, reads_in, unwrapped
from ..subscripts import looked_up
from ..terms import magnitude
from . import calls
from .conditions import ConditionPruner, ConditionWriter
from .headings import Headings
from .recurrences import DerivedStarts
from .scope import Access, Given, StatementScope
from .sums import Signed, WrittenFactor, added, flipped, product_of, with_differences, with_inner_sums


class ExpressionWriter:
    """`define(indices, body)` writes a helper and returns a read of it, for what the notation takes only by name."""

    def __init__(
        self,
        scope: StatementScope,
        headings: Headings,
        starts: DerivedStarts,
        define: Callable[[Sequence[Index], Expr], Expr],
    ) -> None:
        self.scope, self.headings, self.starts, self.define = scope, headings, starts, define
        self.program, self.style = scope.program, scope.style
        self.conditions = ConditionWriter(scope)
        self._pruner = ConditionPruner(scope, starts)

    def expression(self, expr: Expr, given: Given = ()) -> s.Node:
        return added(self.terms(expr, given))

    def terms(self, expr: Expr, given: Given) -> list[Signed]:
        """The terms of a sum, which may use the same letters for their own indices."""
        scope, terms = self.scope, list(self._summands(expr, given))
        taken_before, taken_after, written = scope.taken, set(scope.taken), []
        for _, term in sorted(terms, key=lambda pair: self.style.term_order(pair[0], scope.open)):
            scope.taken = set(taken_before)
            written.append(_ProductWriter(self, term, given, alone=len(terms) == 1).write())
            taken_after |= scope.taken
        scope.taken = taken_after
        return with_differences(written, self.style.subtracts) or [Signed(False, s.Number(0))]

    def _summands(self, expr: Expr, given: Given) -> Iterator[tuple[Expr, Term]]:
        """Each term with the conditions that it needs. A bracket that is left with nothing before it is opened."""
        term = self._flattened(expr)
        term = term._replace(conds=tuple(self._pruner.needed(term, given)))
        [(base, exponent), *others] = term.factors.items() or [(expr, 0)]
        is_alone = abs(term.coef) == 1 and exponent == 1 and not (others or term.conds or term.bound)
        if is_alone and isinstance(base.node, Sum):
            for summand in build.summands(build.scale(base, term.coef)):
                yield from self._summands(summand, given)
        elif term.coef:
            yield expr, term

    def _flattened(self, expr: Expr) -> Term:
        """The expression as one product, with brackets opened, and shifted tensors too where they must be.

        Which indices take their size from an input is known only once the product is flat. So first assume that all
        do, and flatten again if that turns out wrong.
        """
        term = Term.of(expr, lambda base: self._opened(base, assume_sized=True))
        lagged = [base for base in term.factors if isinstance(base.node, Tensor) and base.node.op.shift]
        if lagged:
            self.scope.note_inputs((read for base in term.factors for read in reads_in(base)), term.bound)
            if any(map(self._opened, lagged)):
                return Term.of(expr, self._opened)
        return term

    def _opened(self, base: Expr, assume_sized: bool = False) -> Expr | None:
        """The body of a bracket, or of a shifted tensor that cannot be written as `h[t-1]`; else None.

        `h[t-1]` alone gives t the size of h. If t has another size, an input must show that, as in `w[t] * h[t-1]`.
        """
        node = base.node
        if not (isinstance(node, Tensor) and node.op.shift):
            return unwrapped(base)
        axis = self.program.starts[node.name].axis
        time = base.subs[axis]
        has_size_of_tensor = node.dims[axis] is self.program.dims[node.name][axis]
        keeps_size = has_size_of_tensor or assume_sized or time in self.scope.sized_by_input
        if isinstance(time, Index) and keeps_size and not self.scope.needs_pad(Access(self.scope.axes(base)), ()):
            return None
        return body_of(base)

    def factor(self, base: Expr, given: Given) -> s.Node:
        """A factor with no sign or coefficient of its own."""
        node, scope = base.node, self.scope
        match node:
            case Tensor():
                return self._read(base, given)
            case Size():
                return scope.subscript(scope.sizes.value(node.op), None)
            case Apply() if node.bound:
                return self._matrix_function(base, given)
            case Apply():
                children = build.opened(base).children
                if node.op is ops.logaddexp:
                    children.sort(key=self.style.term_order)
                return calls.call(self.program, node.op, *[self.expression(arg, given) for arg in children])
            case LeviCivita():
                axes = scope.axes(base)
                return scope.padded_if_needed(s.LeviCivita(scope.subscripts(axes)), Access(axes), given)
            case Reduce() | Softmax():
                return self._reduction(base, given)
        return self.expression(base, given)

    def _read(self, base: Expr, given: Given) -> s.Node:
        node, scope = base.node, self.scope
        assert isinstance(node, Tensor)
        name, order, *_ = self.headings[node]
        axes, lagged_axis = scope.axes(base), self.starts.lagged_axis(base)
        if node.op.shift and lagged_axis is not None:
            sub, dim = axes[lagged_axis]
            axes[lagged_axis] = shifted(sub, node.op.shift), dim
        access = Access(axes, node, lagged_axis, bool(node.op.shift) or self.starts.is_seen_by(base))
        return scope.padded_if_needed(s.Read(name, scope.subscripts(axes[axis] for axis in order)), access, given)

    def _matrix_function(self, base: Expr, given: Given) -> s.Node:
        """A call such as `inv(A[k,:,:])[i,j]`. It takes a name, so anything but a whole tensor gets one."""
        [body], _, bound, at = build.opened(base)
        op: ops.Op = base.node.op
        if op is ops.adjugate:
            parts = [build.apply_to_array(ops.det, body, bound), build.apply_to_array(ops.inv, body, bound, at)]
            return s.Mul(tuple(self._matrix_function(part, given) for part in parts))
        if not self._is_whole_matrix(body, bound):
            body = self.define([*(index for index in body.indices if index not in bound), *bound], body)
        assert isinstance(body.node, Tensor)
        name, order, *_ = self.headings[body.node]
        axes = self.scope.axes(body)
        subs = tuple(s.Colon() if axes[axis][0] in bound else self.scope.subscript(*axes[axis]) for axis in order)
        row_and_column = [axes[axis][0] for axis in order if axes[axis][0] in bound]
        is_transposed = row_and_column != bound and not (op.requires_symmetric or build.is_symmetric(body, bound))
        assert op.commutes_with_transpose or not is_transposed, f"{op} of a transpose has no spelling"
        entry = [(sub, bound[0].dim) for sub in (at[::-1] if is_transposed else at)]
        written = calls.call(self.program, op, s.Read(name, subs)).replace(subs=self.scope.subscripts(entry))
        batch = [pair for pair in axes if pair[0] not in bound]
        return self.scope.padded_if_needed(written, Access([*entry, *batch]), given)

    def _is_whole_matrix(self, body: Expr, bound: list[Index]) -> bool:
        node = body.node
        if not isinstance(node, Tensor) or is_bracket(node) or node.op.shift:
            return False
        if body.coef != self.headings.sign(node):
            return False
        across = [(sub, dim) for sub, dim in self.scope.axes(body) if build.touches(Expr(1, node, (sub,)), bound)]
        return len(across) == 2 and set(across) == {(index, index.dim) for index in bound}

    def _reduction(self, base: Expr, given: Given) -> s.Node:
        """A reduction other than a sum, or a softmax, which is read `at` some positions."""
        node, scope = base.node, self.scope
        [body], conds, bound, at = build.opened(base)
        along = [sub for sub, own in zip(at, bound) if isinstance(sub, Index) and sub.dim is own.dim]
        if at and (len(set(along)) < len(at) or build.touches(Expr(1, node, base.subs[: -len(at)]), along)):
            # A softmax is written along indices of the result. To be read anywhere else, it needs a name.
            return self._read(Expr(1, self.define(node.axes, node.whole).node, base.subs), given)
        scope.share_letters(zip(bound, along))
        conds = [cond for cond in conds if not scope.holds(cond, given)]
        with scope.binding(bound, [body], conds):
            inner = self.expression(body, scope.under(given, conds))
            unused = [index for index in bound if not Term(1, {body: 1}, tuple(conds)).uses([index])]
            unsized = [index for index in bound if index in unused or not (at or scope.is_sized(index))]
            compares = self.conditions.compares(conds, given, unsized)
            return (s.Softmax if at else s.Reduce)(node.op, scope.listed(bound), inner, compares)


class _ProductWriter:
    """Writes a term whose conditions are all needed. One that stands `alone` should not start with a minus."""

    def __init__(self, writer: ExpressionWriter, term: Term, given: Given, alone: bool) -> None:
        self.writer, self.scope, self.style, self.given, self.alone = writer, writer.scope, writer.style, given, alone
        self.term, self.positions = _with_lookups_as_indices(term, writer.scope)
        self.negative = term.coef < 0
        self._brackets: dict[Expr, list[Signed]] = {}  # the terms of each factor that is a bracket

    def write(self) -> Signed:
        scope, term, conditions = self.scope, self.term, self.writer.conditions
        bases = self.style.factor_order(term.factors, scope.open)
        appearing = dict.fromkeys([*(index for base in bases for index in base.indices), *term.bound])
        summed = [index for index in appearing if index in term.bound]
        with scope.reading(self.positions), scope.binding(summed, bases, term.conds):
            deltas = {cond: conditions.delta(cond, self.given) for cond in term.conds}
            conds = [cond for cond, delta in deltas.items() if delta is None]
            outer = [cond for cond in conds if not build.touches(cond, summed)]
            inner = [cond for cond in conds if cond not in outer]
            factors = self._factors(bases, scope.under(self.given, outer), inner)
            after_scalars = next((at for at, b in enumerate(bases) if b.indices or length(b.node) > 1), len(bases))
            factors[after_scalars:after_scalars] = sorted(
                (WrittenFactor(delta, frozenset(cond.indices)) for cond, delta in deltas.items() if delta),
                key=lambda factor: sorted(map(scope.open.index, factor.indices)),
            )
            factors, paired = with_inner_sums(factors, summed, inner, self._sum)
            coef = magnitude(term.coef)
            coef_stays_outside = bool(outer and factors)  # 2 * where[i>0](x[i]), but where[i>0](2)
            body = self._sum(paired, [], product_of(1 if coef_stays_outside else coef, factors))
            if outer:
                body = s.Where(conditions.compares(outer, self.given), body)
            return Signed(self.negative, quotient(coef, [body]) if coef_stays_outside else body)

    def _factors(self, bases: list[Expr], given: Given, inner: list[Cond]) -> list[WrittenFactor]:
        """The factors, each under the conditions of the sums that it will stand in."""
        writer, exponents, brackets = self.writer, self.term.factors, self._brackets
        written: dict[Expr, s.Node] = {}
        for position, base in enumerate(bases):
            summed = [index for index in base.indices if index in self.term.bound]
            under = self.scope.under(given, [cond for cond in inner if build.touches(cond, summed)])
            read = self.style.oriented(base, bases[:position], self.scope.open, self.term.bound)
            if exponents[base].denominator > 1 or base.coef != 1:
                written[base] = writer.expression(read, under)
            elif isinstance(base.node, Sum | Product):
                brackets[base] = writer.terms(base, under)
                if brackets[base][0].negative:
                    self._flip(base)
                if self._is_users_difference(flipped(brackets[base])):
                    self._flip(base)
            else:
                written[base] = writer.factor(read, under)
                self.negative ^= writer.headings.sign(base.node) < 0 and exponents[base] % 2 == 1
        self._move_minus_into_bracket()
        factors = []
        for base in bases:
            exponent = exponents[base]
            body = calls.power(writer.program, written.get(base) or added(brackets[base]), magnitude(exponent))
            has_pole = exponent < 0 or _has_pole(base.node)
            factors.append(WrittenFactor(body, frozenset(base.indices), exponent < 0, has_pole))
        return factors

    def _move_minus_into_bracket(self) -> None:
        """Write `-a * (y - t)` as `a * (t - y)`. The last bracket of the numerator is tried first."""
        exponents = self.term.factors
        odd = sorted((base for base in self._brackets if exponents[base] % 2), key=lambda base: exponents[base] > 0)
        for base in reversed(odd):
            terms = self._brackets[base]
            is_users_divisor = exponents[base] < 0 and self._is_users_difference(terms)
            if self.negative and not is_users_divisor and _can_take_minus(terms, self.alone):
                self._flip(base)

    def _is_users_difference(self, terms: list[Signed]) -> bool:
        """Whether a bracket is a difference that the spec has, the same way round."""
        plus = [term.body for term in terms if not term.negative]
        minus = [term.body for term in terms if term.negative]
        return len(plus) == len(minus) == 1 and self.style.subtracts(plus[0], minus[0])

    def _flip(self, base: Expr) -> None:
        """Negate a bracket, and keep the value of the product."""
        self._brackets[base] = flipped(self._brackets[base])
        self.negative ^= self.term.factors[base] % 2 == 1

    def _sum(self, indices: list[Index], conds: list[Cond], body: s.Node) -> s.Node:
        if not indices:
            return body
        unsized = [index for index in indices if not self.scope.is_sized(index)]
        compares = self.writer.conditions.compares(conds, self.given, unsized)
        return s.Reduce("sum", self.scope.listed(indices), body, compares)


def _with_lookups_as_indices(term: Term, scope: StatementScope) -> tuple[Term, dict[Lookup, Index]]:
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


def _can_take_minus(terms: list[Signed], alone: bool) -> bool:
    """Whether a bracket should take the minus sign before it: (y - t) may, but (1 - h**2) stays as it is."""
    negatives = sum(term.negative for term in terms)
    is_complement = isinstance(terms[0].body, s.Number) and isinstance(terms[-1].body, s.Pow | s.Call)
    return 2 * negatives > len(terms) or (alone and 2 * negatives == len(terms) and not is_complement)

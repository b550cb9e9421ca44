"""From a short form to syntax in which every sum is explicit."""

from __future__ import annotations

from collections.abc import Iterator

from ... import ops
from ...algebra import build
from ...algebra.indices import Index, shifted
from ...algebra.nodes import Apply, Expr, LeviCivita, Reduce, Size, Softmax, Sum, Tensor
from ...syntax import tree as s
from ..pieces import body_of, is_bracket, reads_in, unwrapped
from ..terms import Term
from . import calls, guards
from .arithmetic import Signed, added, with_differences
from .products import ProductWriter
from .scope import Given, Scope, Site


class Writer:
    """Writes the right side of one statement."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.sheet = scope, scope.sheet

    def expression(self, expr: Expr, given: Given = ()) -> s.Node:
        return added(self.terms(expr, given))

    def terms(self, expr: Expr, given: Given) -> list[Signed]:
        """The terms of a sum, which may use the same letters for their own indices."""
        scope, terms = self.scope, list(self._summands(expr, given))
        before, after, written = scope.taken, set(scope.taken), []
        for _, term in sorted(terms, key=lambda pair: self.sheet.habits.precedence(pair[0], scope.open)):
            scope.taken = set(before)
            written.append(ProductWriter(self, term, given, alone=len(terms) == 1).write())
            after |= scope.taken
        scope.taken = after
        return with_differences(written, self.sheet.habits.writes) or [Signed(False, s.Number(0))]

    def _summands(self, expr: Expr, given: Given) -> Iterator[tuple[Expr, Term]]:
        """Each term with the conditions that it needs. A bracket that is left with nothing before it is opened."""
        term = Term.of(expr, lambda base: self._inside(base, hopeful=True))
        if shifts := [base for base in term.factors if isinstance(base.node, Tensor) and base.node.op.shift]:
            reads = (read for base in term.factors for read in reads_in(base))
            self.scope.firm |= self.scope.bare_in_inputs(reads).intersection(term.bound)
            term = Term.of(expr, self._inside) if any(map(self._inside, shifts)) else term
        term = term._replace(conds=tuple(guards.needed(self.scope, term, given)))
        [(base, exponent), *others] = term.factors.items() or [(expr, 0)]
        is_alone = abs(term.coef) == 1 and exponent == 1 and not (others or term.conds or term.bound)
        if is_alone and isinstance(base.node, Sum):
            for summand in build.summands(build.scale(base, term.coef)):
                yield from self._summands(summand, given)
        elif term.coef:
            yield expr, term

    def _inside(self, base: Expr, hopeful: bool = False) -> Expr | None:
        """The body of a bracket, or of a shifted tensor at a position where no subscript would see its start.

        Over another length than the tensor's own, its index must be firm, or be hoped to turn out so.
        """
        node = base.node
        if isinstance(node, Tensor) and node.op.shift:
            site, axis = Site(self.scope.axes(base)), self.sheet.program.starts[node.name].axis
            time, is_as_long = base.subs[axis], node.dims[axis] is self.sheet.program.dims[node.name][axis]
            runs = isinstance(time, Index) and (is_as_long or hopeful or time in self.scope.firm)
            return None if runs and not self.scope.needs_pad(site, ()) else body_of(base)
        return unwrapped(base)

    def factor(self, base: Expr, given: Given) -> s.Node:
        """A factor with no sign or coefficient of its own."""
        node, scope = base.node, self.scope
        match node:
            case Tensor():
                return self._read(base, given)
            case Size():
                return scope.subscript(self.sheet.sizes.value(node.op), None)
            case Apply() if node.bound:
                return self._matrix(base, given)
            case Apply():
                children = build.opened(base).children
                if node.op is ops.logaddexp:
                    children.sort(key=self.sheet.habits.precedence)
                args = [self.expression(arg, given) for arg in children]
                return calls.call(self.sheet.program, node.op, *args)
            case LeviCivita():
                return scope.placed(s.LeviCivita(scope.subscripts(scope.axes(base))), Site(scope.axes(base)), given)
            case Reduce() | Softmax():
                return self._reduction(base, given)
        return self.expression(base, given)

    def _read(self, base: Expr, given: Given) -> s.Node:
        node, scope = base.node, self.scope
        assert isinstance(node, Tensor)
        name, order, *_ = self.sheet.headings[node]
        axes, started = scope.axes(base), self.sheet.towards_start(base)
        if node.op.shift and started is not None:
            axes[started] = (shifted(axes[started][0], node.op.shift), axes[started][1])
        site = Site(axes, node, started, bool(node.op.shift) or self.sheet.sees_start(base))
        return scope.placed(s.Read(name, scope.subscripts(axes[axis] for axis in order)), site, given)

    def _matrix(self, base: Expr, given: Given) -> s.Node:
        """A matrix function takes a name, so anything but a whole tensor gets one."""
        [body], _, bound, at = build.opened(base)
        op: ops.Op = base.node.op
        if op is ops.adjugate:
            parts = [build.apply_to_array(ops.det, body, bound), build.apply_to_array(ops.inv, body, bound, at)]
            return s.Mul(tuple(self._matrix(part, given) for part in parts))
        if not self._is_matrix(body, bound):
            body = self.sheet.defined([*(index for index in body.indices if index not in bound), *bound], body)
        assert isinstance(body.node, Tensor)
        name, order, *_ = self.sheet.headings[body.node]
        axes = self.scope.axes(body)
        stack = tuple(s.Colon() if axes[axis][0] in bound else self.scope.subscript(*axes[axis]) for axis in order)
        across = [axes[axis][0] for axis in order if axes[axis][0] in bound]
        is_transposed = across != bound and not (op.requires_symmetric or build.is_symmetric(body, bound))
        assert op.commutes_with_transpose or not is_transposed, f"{op} of a transpose has no spelling"
        entry = [(sub, bound[0].dim) for sub in (at[::-1] if is_transposed else at)]
        written = calls.call(self.sheet.program, op, s.Read(name, stack)).replace(subs=self.scope.subscripts(entry))
        return self.scope.placed(written, Site([*entry, *(pair for pair in axes if pair[0] not in bound)]), given)

    def _is_matrix(self, body: Expr, bound: list[Index]) -> bool:
        node = body.node
        if not isinstance(node, Tensor) or is_bracket(node) or node.op.shift:
            return False
        if body.coef != self.sheet.headings.sign(node):
            return False
        across = [(sub, dim) for sub, dim in self.scope.axes(body) if build.touches(Expr(1, node, (sub,)), bound)]
        return len(across) == 2 and set(across) == {(index, index.dim) for index in bound}

    def _reduction(self, base: Expr, given: Given) -> s.Node:
        node, scope = base.node, self.scope
        [body], conds, bound, at = build.opened(base)
        along = [sub for sub, own in zip(at, bound) if isinstance(sub, Index) and sub.dim is own.dim]
        if at and (len(set(along)) < len(at) or build.touches(Expr(1, node, base.subs[: -len(at)]), along)):
            # A softmax is written along indices of the result. To be read anywhere else, it needs a name.
            return self._read(Expr(1, self.sheet.defined(node.axes, node.whole).node, base.subs), given)
        scope.share_letters(zip(bound, along))
        conds = [cond for cond in conds if not scope.holds(cond, given)]
        with scope.binding(bound, [body], conds):
            inner = self.expression(body, scope.under(given, conds))
            unused = [index for index in bound if not Term(1, {body: 1}, tuple(conds)).uses([index])]
            caps = [index for index in bound if index in unused or not (at or scope.is_sized(index))]
            compares = scope.conditions(conds, given, caps)
            return (s.Softmax if at else s.Reduce)(node.op, scope.listed(bound), inner, compares)

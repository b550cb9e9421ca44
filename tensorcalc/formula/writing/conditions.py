"""The conditions of a product: which of them must be written, and how they are spelt."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ...algebra import build
from ...algebra.conditions import Cond, compare, conjunction, implied, in_range
from ...algebra.indices import Dim, Index, Lookup, Sub, as_affine, atoms_in, combine, last, shifted
from ...algebra.nodes import Apply, Expr, Named, Node, Product, Rational, Softmax, Tensor
from ...algebra.terms import Term
from ...syntax import tree as s
from ..pieces import body_of, is_bracket, is_constant, is_sum, parts_of
from .recurrences import DerivedStarts
from .scope import Access, Given, StatementScope

_DEEPEST = 4  # definitions within definitions that are searched for a condition
_MIRRORED = {">=": "<=", "==": "==", "!=": "!="}


class ConditionWriter:
    """Writes conditions in the indices of one statement."""

    def __init__(self, scope: StatementScope) -> None:
        self.scope = scope

    def delta(self, cond: Cond, given: Given) -> s.Node | None:
        """An equation as a Kronecker delta, unless that would check a range or equate sizes that it should not."""
        scope = self.scope
        if cond.op != "==" or not scope.style.has_delta:
            return None
        if scope.needs_pad(Access(scope.lookup_axes([cond.form])), given):
            return None
        solutions = [(index, value) for index in scope.open if (value := cond.solve(index)) is not None]
        for index, value in sorted(solutions, key=lambda found: _has_minus(found[1])):
            has_lookup = any(isinstance(atom, Lookup) for atom in atoms_in([value]))
            would_be_refused = has_lookup and bool(in_range(value, index.dim))
            would_equate_sizes = isinstance(value, Index) and value.dim is not index.dim
            if would_be_refused or would_equate_sizes:
                continue
            scope.note_sizes(Access(scope.lookup_axes([value])), given)
            if isinstance(value, Index):
                scope.same_sizes.append((index, value))
            else:
                for other in cond.indices:
                    scope.bounds.setdefault(other, set())
            return s.Delta((scope.index(index), scope.subscript(value, index.dim)))
        return None

    def compares(self, conds: Sequence[Cond], given: Given, unsized: Sequence[Index] = ()) -> tuple[s.Compare, ...]:
        """The conditions, those that keep their lookups in range, and an upper bound for each `unsized` index."""
        scope = self.scope
        stated = self._restated(conds)
        lookups = scope.lookup_axes(cond.form for cond in stated)
        scope.note_sizes(Access(lookups), (*given, *conds))
        plain = [cond for cond in stated if not scope.lookup_axes([cond.form])]  # no lookup vouches for its own range
        needed = [*self._restated(scope.unmet(lookups, (*given, *plain))), *stated]
        needed += [cond for cond in self._lookup_limits(stated) if cond not in given]
        capped = [index for index in unsized if (index, index.dim) not in lookups]
        caps = [cond for index in capped for cond in scope.sizes.before_end(index.dim, index)]
        compares = [self._compare(cond, may_use_last=cond not in caps) for cond in dict.fromkeys([*needed, *caps])]
        return tuple(sorted(compares, key=_place_in_list))

    def _lookup_limits(self, conds: Iterable[Cond]) -> Iterator[Cond]:
        """In `label[k]>0`, k would take the size of label. If it has another, write `k<N` and `shape label[N]`."""
        for lookup in (atom for atom in atoms_in(cond.form for cond in conds) if isinstance(atom, Lookup)):
            for axis, (sub, dim) in enumerate(self.scope.axes(lookup)):
                if isinstance(sub, Index) and sub.dim is not dim:
                    self.scope.shape_line.required[lookup.name, axis] = dim
                    yield compare(sub, "<=", last(dim))

    def _restated(self, conds: Iterable[Cond]) -> list[Cond]:
        """The conditions in sizes that have names, without those that follow from another."""
        parts = [part for cond in conds for part in self.scope.sizes.restated(cond)]
        return conjunction(parts) or parts

    def _compare(self, cond: Cond, may_use_last: bool) -> s.Compare:
        """With the innermost index on the left, and the smaller constant of the two that < and <= would need."""
        scope, (op, (_, terms)) = self.scope, cond
        if not terms:
            return s.Compare(op, scope.subscript(cond.form, None), s.Number(0))
        coefficients, indices = dict(terms), [atom for atom, _ in terms if isinstance(atom, Index)]
        subject = max(indices, key=scope.open.index) if indices else terms[0][0]
        sign = 1 if coefficients[subject] > 0 else -1
        end = None  # the dim whose size is written with `last`
        if may_use_last and len(indices) == 1 and scope.can_use_last(indices[0]):
            end = indices[0].dim if coefficients.get(indices[0].dim) == -coefficients[subject] else None
        has_size = any(isinstance(atom, Dim) for atom, _ in terms)
        left = combine(
            (atom, sign * a)
            for atom, a in terms
            if atom is subject or (not isinstance(atom, Dim) and (sign * a > 0 or has_size))  # j<i, but j-i<N
        )
        right = combine([(left, 1), (cond.form, -sign)])
        word: str = op if sign > 0 else _MIRRORED[op]
        offset, rest = as_affine(right)
        offset += end is not None
        is_below_number = sign < 0 and not rest  # k<3, and not k<=2
        if op == ">=" and (abs(offset - sign) < abs(offset) or is_below_number):
            word, right = word[0], shifted(right, -sign)
        return s.Compare(word, scope.subscript(left, None), scope.subscript(right, end))


def _place_in_list(compare: s.Compare) -> tuple[str, bool]:
    """By the name on the left, with lower bounds first, and sums of indices last."""
    return getattr(compare.left, "name", "~"), not compare.op.startswith(">")


def _has_minus(sub: Sub) -> bool:
    const, terms = as_affine(sub)
    return const < 0 or any(a < 0 for _, a in terms)


class ConditionPruner:
    """Drops the conditions that go without saying, because a factor is zero wherever they fail.

    `where[i>0](pad(x[i-1]))` needs no `where`.
    """

    def __init__(self, scope: StatementScope, starts: DerivedStarts) -> None:
        self.scope, self.starts = scope, starts

    def needed(self, term: Term, given: Given) -> list[Cond]:
        """The conditions of a term that must be written."""
        conds = [cond for cond in term.conds if not self.scope.holds(cond, given)]
        return [cond for cond in conds if cond.op == "==" or not self._is_redundant(term, cond)]

    def _is_redundant(self, term: Term, cond: Cond) -> bool:
        """A pad excludes entries exactly, as a condition does. Any other zero must not meet an infinity."""
        numerator = [base for base, exponent in term.factors.items() if exponent > 0 and exponent.denominator == 1]
        zeros = [base for base in numerator if self._vanishes(base, cond)]
        out_of_range = [base for base in zeros if _is_read(base.node) and self._is_outside(base, cond)]
        if any(not self.starts.is_seen_by(base) for base in out_of_range):  # it will get a pad
            limits_one_sum = len(cond.indices) == 1 and cond.indices[0] in term.bound
            is_plainer = limits_one_sum and any(cond.indices[0] in base.subs for base in term.factors)
            return not is_plainer  # sum[t: t>0](e[t] * h[t-1]) reads better than a pad
        others = [(base, exponent) for base, exponent in term.factors.items() if base not in zeros]
        return bool(zeros) and all(self._is_finite(base, cond, exponent) for base, exponent in others)

    def _is_outside(self, read: Expr, cond: Cond) -> bool:
        """Whether the read is out of range wherever the condition fails."""
        return implied(cond, self.scope.range_conds(self.scope.axes(read)))

    def _vanishes(self, base: Expr, cond: Cond, depth: int = 0) -> bool:
        """Whether a factor is zero wherever the condition fails. `depth` counts the definitions that were opened."""
        node, is_written_here = base.node, depth == 0
        if is_written_here and _is_read(node) and self._is_outside(base, cond):
            return True
        if isinstance(node, Apply):
            return node.op.at_zero == 0 and self._vanishes(build.opened(base).children[0], cond, depth)
        if is_written_here and is_sum(node):
            return all(self._vanishes_at_start(Term.of(part), cond) for part in parts_of(base))
        if isinstance(node, Softmax):
            _, conds, bound, at = build.opened(base)
            return implied(cond, [own.renamed(dict(zip(bound, at))) for own in conds])
        if isinstance(node, Named) and depth < _DEEPEST and cond.indices and build.is_plain(node, base.subs):
            term = Term.of(body_of(base))
            if implied(cond, term.conds):
                return True
            return list(term.factors.values()) == [1] and self._vanishes(next(iter(term.factors)), cond, depth + 1)
        return False

    def _vanishes_at_start(self, term: Term, cond: Cond) -> bool:
        """Whether a term in a bracket vanishes through the zeros that start a recurrence, with no pad to be written."""
        plain = [base for base, exponent in term.factors.items() if exponent == 1]
        zeros = [base for base in plain if self.starts.is_seen_by(base) and self._is_outside(base, cond)]
        others = [base for base in term.factors if base not in zeros]
        return bool(zeros) and not any(build.touches(base, cond.indices) for base in others)

    def _is_finite(self, base: Expr, cond: Cond, exponent: Rational = 1) -> bool:
        """Whether a factor is as finite where the condition fails as elsewhere."""
        node = base.node
        if is_constant(node) or not self._has_excluded_entries(base, cond):
            return True
        if exponent.denominator > 1 or exponent < 0:
            return False
        if _is_read(node):
            return self._vanishes(base, cond)
        if isinstance(node, Product):
            return all(self._is_finite(inner, cond, p) for inner, p in zip(build.opened(base).children, node.op))
        if isinstance(node, Apply):
            is_total = node.op.is_total and node.op.is_elementwise
            return is_total and all(self._is_finite(arg, cond) for arg in build.opened(base).children)
        return is_sum(node) and all(self._is_finite(part, cond) for part in parts_of(base))

    def _has_excluded_entries(self, base: Expr, cond: Cond) -> bool:
        """Whether the condition may be all that keeps some entry of a factor, or a position outside it, unread."""
        if set(base.indices).issuperset(cond.indices):
            return True
        return build.touches(base, cond.indices) and bool(self.scope.unmet(self.scope.axes(base), ()))


def _is_read(node: Node) -> bool:
    return isinstance(node, Tensor) and not is_bracket(node) and not node.op.shift

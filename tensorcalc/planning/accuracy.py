"""Which parts of a graph must be computed as they stand, since an equal form would lose digits.

- A bracket whose terms may cancel: (x - mean) * (y - mean), multiplied out, loses every digit at a large mean.
- Two sums in one contraction, such as the gradients in a kernel. Each alone may be opened, since the error then grows
  with its cancellation, as it did before. With both open, it grows with the product of the two.
- A contraction that meets one of its own matrices again: with Y = X W, taking Xᵀ Y as (Xᵀ X) W squares the condition
  number.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from ..algebra import build, graph
from ..algebra.nodes import ONE, Apply, Expr, Named, Node, Product, Sum, Tensor
from ..algebra.powers import Powers
from ..algebra.sums import shifts_diagonal, summed_nodes
from ..algebra.terms import Term

DEEPEST_FACTOR = 3  # how many definitions deep to look for the factors of an elementwise product


class AccuracyRules:
    """`written` has the parts of the graph that the user wrote. The others were made by differentiating."""

    def __init__(self, written: Sequence[Expr]) -> None:
        self._sums_with: dict[Hashable, set[Node]] = {}  # for the outline of a term, the user's sums that have it
        self._has_delta: dict[Node, bool] = {}
        for node in graph.walk(expr.node for expr in written):
            self._add_sum(node)

    def note_rewrite(self, old: Node, new: Node) -> None:
        """A sum of the user's is still theirs once its terms have been rewritten."""
        if new is not old and self._is_users_sum(old):
            self._add_sum(new)

    def squares_error(self, read: Expr, rest: Term, may_open: Callable[[Expr], bool]) -> bool:
        """Whether opening a sum would square a cancellation or a condition number. `rest` is what multiplies it."""
        if not (self._is_dense_sum(read.node) and build.touches(read, rest.bound)):
            return False
        others = [base for base in rest.factors if build.touches(base, rest.bound)]
        partners = [
            factor
            for base in filter(may_open, others)
            for factor in _elementwise_factors(base)
            if self._is_dense_sum(factor.node) and build.touches(factor, rest.bound)
        ]
        return bool(partners and not _ends_chain(read, partners, rest)) or _meets_own_matrix(read, others, rest)

    def _is_dense_sum(self, node: Node) -> bool:
        """Whether the node is a contraction or a bracket, and would not write out an identity matrix."""
        while isinstance(node, Named) and can_open(node):
            node = node.body.node
        return (isinstance(node, Sum) or (isinstance(node, Product) and bool(node.bound))) and not self.has_delta(node)

    def may_cancel(self, bracket: Sum, is_affordable: bool) -> bool:
        """Whether two terms of the bracket may have a small difference that is exact as it stands.

        F - I keeps the digits of a small strain, but it is multiplied out after all if it is too large to form.
        """
        terms = [term.node for term in bracket.children]
        if not self._is_users_sum(bracket):
            return sum(not _is_rounded(term) for term in terms) > 1 or self._centres(bracket)
        dense_terms = sum(not self.has_delta(term) for term in terms)
        return dense_terms > 1 or (is_affordable and shifts_diagonal(bracket))

    def has_delta(self, node: Node) -> bool:
        """Whether forming the node would write out an identity matrix."""
        for [inner] in graph.components([node], _addends, self._has_delta):
            own = isinstance(inner, Product) and any(cond.pair for cond in inner.conds)
            self._has_delta[inner] = own or any(self._has_delta[other] for other in _addends(inner))
        return self._has_delta[node]

    def _centres(self, bracket: Sum) -> bool:
        """Whether the bracket takes a term's own mean from it, as X[n,d] - sum[m](p[m] * X[m,d]) does.

        Its sum over n measures the rounding of that mean, which a second centring removes. Multiplied out, it is 0.
        """
        for term in bracket.children:
            summed = summed_nodes(other for other in bracket.children if not set(term.indices) <= set(other.indices))
            if summed and not self.has_delta(term.node):
                arrays = {factor.node for factor in _factors(Term.of(_body(term))) if factor.subs}
                if term.node in summed or (arrays and arrays <= summed):
                    return True
        return False

    def _add_sum(self, node: Node) -> None:
        if isinstance(node, Sum):
            for term in node.children:
                self._sums_with.setdefault(_outline(term.node), set()).add(node)

    def _is_users_sum(self, node: Node) -> bool:
        """Whether two of the node's terms stand together in a sum that the user wrote.

        The nodes cannot just be compared. Read at d = 0, or as part of a longer sum, x[n,d] - m[d] is another node.
        """
        if not isinstance(node, Sum):
            return False
        *others, commonest = sorted((self._sums_with.get(_outline(t.node), set()) for t in node.children), key=len)
        seen: set[Node] = set()
        for sums in others:
            if not (sums.isdisjoint(seen) and sums.isdisjoint(commonest)):
                return True
            seen |= sums
        return False


def can_open(node: Node) -> bool:
    """Whether the node is a sum, a product, or a definition that is no more than a name for its body."""
    return isinstance(node, Sum | Product) or (isinstance(node, Named) and not node.op.shift and not node.op.symmetric)


def _body(read: Expr) -> Expr:
    """What is read, seen through the definitions that only name it."""
    while isinstance(read.node, Named) and can_open(read.node):
        read = build.opened(read).children[0]
    return read


def _elementwise_factors(read: Expr, depth: int = DEEPEST_FACTOR) -> list[Expr]:
    """The factors of X[n,d] * p[n], also behind a name. Anything else is its own only factor."""
    body = _body(read)
    if not depth or not isinstance(body.node, Product) or body.node.bound:
        return [read]
    return [factor for base in Powers([(body, 1)]).exponents for factor in _elementwise_factors(base, depth - 1)]


def _factors(term: Term) -> list[Expr]:
    return [factor for base in term.factors for factor in _elementwise_factors(base)]


def _ends_chain(read: Expr, partners: list[Expr], rest: Term) -> bool:
    """Whether the read is B in A[i,j] * B[j,k] * v[k]. That is cheapest from the vector, one matrix at a time."""
    shared = {index for partner in partners for index in partner.indices if index in read.indices}
    own = [index for index in read.indices if index not in shared]
    return len(shared) < 2 and len(own) == 1 and own[0] in rest.bound and any(v.indices == own for v in rest.factors)


def _meets_own_matrix(read: Expr, others: list[Expr], rest: Term) -> bool:
    """Whether the read is X W, and is summed with X again. A Gram matrix X Xᵀ has squared the condition already."""
    inner = Term.of(_body(read))
    matrices = [factor for factor in _factors(inner) if build.touches(factor, inner.bound)]
    outer = [factor for base in others for factor in _elementwise_factors(base)]
    for matrix in matrices:
        summed = [index for index in matrix.indices if index in rest.bound]
        is_gram = sum(other.node is matrix.node for other in matrices) > 1
        if not is_gram and any(other.node is matrix.node and build.touches(other, summed) for other in outer):
            return True
    return False


def _addends(node: Node) -> list[Node]:
    return graph.below(node) if can_open(node) and not isinstance(node, Product) else []


def _is_rounded(term: Node) -> bool:
    """Whether the term is a product or a helper. Its rounding error is as large as any that regrouping adds."""
    if isinstance(term, Named):
        return not term.name or isinstance(term.body.node, Product)
    return isinstance(term, Product) and term is not ONE.node


def _outline(term: Node) -> Hashable:
    """What a term is a product of, whatever the subscripts."""
    factors = graph.walk([term], lambda node: graph.below(node) if isinstance(node, Product) else [])
    return frozenset(
        (node.op.name or node) if isinstance(node, Tensor | Apply) and not node.bound else type(node)
        for node in factors
        if not isinstance(node, Product)
    )

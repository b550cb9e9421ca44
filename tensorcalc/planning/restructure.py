"""Opening the definitions and brackets that are too big to form, now that the sizes are known.

The diagonal of a Hessian, or its trace, reads a signal that has more axes than anything in the spec. Put in place
and multiplied out, that signal becomes a few ordinary contractions. Each such opening is kept only if it costs less.

Three openings would change the numbers. A bracket of the user's is not multiplied out: (x - mean) * (y - mean) would
lose every digit. Nor is a contraction of theirs that a product reads twice, as in Y[n,k] * Y[n,l]. And entries of a
tensor that is formed anyway are not computed again, since G[i,i] - G[i,j] must be exactly 0 where i is j.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..algebra import build, graph
from ..algebra.indices import Dim, Index
from ..algebra.nodes import ONE, Expr, Named, Node, Product, Rational, Sum
from ..algebra.powers import Powers
from ..algebra.products import open_contraction
from ..algebra.sums import shifts_diagonal
from .brackets import Brackets
from .cost import elementwise_time, product_time
from .settings import Settings

MOST_PASSES = 3
MOST_STAGES = 24
MOST_TERMS = 16
MOST_FACTORS = 14
EFFORT, SPARE_EFFORT = 100, 30_000  # nodes that the search may visit: for each in the graph, and besides
TERM_EFFORT = 20  # building a term takes as long as this many visits
SPARSE = 4  # a read of fewer than one entry in this many may be cheaper than the tensor


def restructure(
    outputs: Sequence[Expr], written: Sequence[Expr], sizes: Mapping[Dim, int], settings: Settings
) -> list[Expr]:
    """The same values, with what is not worth forming opened up. `written` has the parts that are the user's own."""
    planner, exprs = _Planner(outputs, written, sizes, settings), list(outputs)
    for _ in range(MOST_PASSES):  # what one pass opens may show more
        exprs, before = graph.rewrite(exprs, planner.rule), exprs
        if exprs == before:
            break
    return exprs


class _Planner:
    def __init__(
        self, outputs: Sequence[Expr], written: Sequence[Expr], sizes: Mapping[Dim, int], settings: Settings
    ) -> None:
        self.sizes, self.always_open = sizes, settings.always_open
        self.brackets = Brackets(expr.node for expr in written)
        nodes = graph.walk(output.node for output in outputs)
        self.unavoidable = max([self.volume(n.axes) for n in nodes if not _can_open(n)], default=0)
        self.diagonal: dict[Node, bool] = {}
        self.costs: dict[Node, int] = {}
        self.effort = SPARE_EFFORT + EFFORT * len(nodes)
        tensors = (expr.node for expr in written if isinstance(expr.node, Named) and expr.node.name)
        self.contractions = {node.name for node in tensors if node.body.node.bound}
        self.formed = {output.node for output in outputs}
        for node in reversed(nodes):
            if node in self.formed or not _can_open(node):
                self.formed.update(child.node for child in self.whole_reads(node))

    def volume(self, indices: Iterable[Index]) -> int:
        return math.prod([self.sizes.get(index.dim, index.dim.fixed or 2) for index in indices])

    def limit(self, node: Node) -> int:
        """The most entries that a tensor which the node reads may have without being wasteful."""
        return 0 if self.always_open else max(self.unavoidable, self.volume(node.axes))

    def whole_reads(self, node: Node) -> list[Expr]:
        """The children that must be formed if the node is."""
        if not isinstance(node, Product):
            return [child for child in node.children if not self.is_thin(child)]
        factors = [(child, p) for child, p in node.factors if not self.is_thin(child)]
        return [child for child, p in factors if not self.may_open(child, p, self.limit(node))]

    def rule(self, node: Node, children: list[Expr]) -> Expr:
        limit = self.limit(node)
        if not isinstance(node, Product):
            new = graph.rebuild(node, [self.cheapest(c, limit) if self.is_sparse(c) else c for c in children])
        else:
            new = graph.rebuild(node, children)
            new = self.cheapest(new, limit) if any(self.is_wasteful(child, limit) for child in children) else new
        if new.node is not node and node in self.brackets:
            self.brackets.add(new.node)
        if node in self.formed:
            self.formed.add(new.node)
        return new

    def is_thin(self, read: Expr) -> bool:
        return SPARSE * self.volume(read.indices) <= self.volume(read.node.axes) > 0

    def is_sparse(self, read: Expr) -> bool:
        return _can_open(read.node) and self.is_thin(read) and read.node not in self.formed

    def is_wasteful(self, read: Expr, limit: int) -> bool:
        node = read.node
        if not _can_open(node) or self.is_thin(read):
            return self.is_sparse(read)
        return self.volume(node.axes) > limit or self.has_delta(node)

    def may_open(self, base: Expr, exponent: Rational, limit: int) -> bool:
        return self.is_wasteful(base, limit) and self.parts(base, exponent) != [base]

    def candidates(self, powers: Powers, limit: int) -> Iterator[Expr]:
        """The factors that may be opened, but for a contraction of the user's that the product reads twice."""
        dense = Counter(base.node for base in powers.exponents if not self.is_thin(base))
        for base, exponent in powers.factors:
            is_squared = dense[base.node] > 1 and isinstance(base.node, Named) and base.node.name in self.contractions
            if not is_squared and self.may_open(base, exponent, limit):
                yield base

    def has_delta(self, node: Node) -> bool:
        """Whether forming the node would write out an identity."""
        for [inner] in graph.components([node], _addends, self.diagonal):
            own = isinstance(inner, Product) and any(cond.pair for cond in inner.conds)
            self.diagonal[inner] = own or any(self.diagonal[other] for other in _addends(inner))
        return self.diagonal[node]

    def cheapest(self, expr: Expr, limit: int) -> Expr:
        """Open the largest wasteful factor again and again, and keep the stage that costs least."""
        if self.effort < 0:
            return expr
        existing = set(graph.walk([expr.node], lambda node: graph.below(node) if _can_open(node) else []))
        existing.discard(expr.node)
        self.effort -= len(existing)
        best, least = [expr], self.cost([expr], existing, limit)
        terms = best
        for _ in range(MOST_STAGES):
            flat = [_flattened(term) for term in terms]
            reads = [base for powers, _ in flat for base in self.candidates(powers, limit)]
            if not reads or self.effort < 0:
                break
            target = max(reads, key=lambda read: self.volume(read.node.axes)).node
            terms = [new for old, part in zip(terms, flat) for new in self.opened(*part, target) or [old] if new.coef]
            if len(terms) > MOST_TERMS or any(len(powers.exponents) > MOST_FACTORS for powers, _ in flat):
                break
            for stage in (terms, [_folded(term) for term in terms]):
                if (cost := self.cost(stage, existing, limit)) < least or self.always_open:
                    best, least = stage, cost
        return build.add(*best)

    def parts(self, base: Expr, exponent: Rational) -> list[Expr]:
        """What may be put for a factor, one after another, without losing accuracy."""
        node = base.node
        if isinstance(node, Named):
            body = build.scale(build.opened(base).children[0], base.coef)
            if not isinstance(body.node, Sum):
                return [body]
            return [base] if (parts := self.parts(body, exponent)) == [body] else parts  # bare, it might be opened
        if not isinstance(node, Sum):
            return [base]
        if exponent == 1 and not self.may_cancel(node):
            return build.summands(base)
        if self.is_sparse(base):  # the same bracket, of only the entries that are read
            return [build.scale(build.share(build.add(*build.summands(base.unit))), base.coef)]
        return [base]

    def may_cancel(self, bracket: Node) -> bool:
        """Whether two of its terms may have a difference that is exact as it stands."""
        terms = [term.node for term in bracket.children]
        if bracket not in self.brackets:
            return sum(not _is_rounded(term) for term in terms) > 1
        is_ordinary = self.volume(bracket.axes) <= self.unavoidable
        return sum(not self.has_delta(term) for term in terms) > 1 or (is_ordinary and shifts_diagonal(bracket))

    def opened(self, powers: Powers, summed: list[Index], target: Node) -> list[Expr]:
        """The terms that a product becomes when its reads of the target are opened; none if it has no such read."""
        choices = [
            [(part, exponent) for part in (self.parts(base, exponent) if base.node is target else [base])]
            for base, exponent in powers.factors
        ]
        if all(choice == [factor] for choice, factor in zip(choices, powers.factors)):
            return []
        products = itertools.product(*choices)
        return [build.scale(build.product(factors, powers.conds, summed), powers.coef) for factors in products]

    def cost(self, terms: list[Expr], existing: set[Node], limit: int) -> int:
        """What the terms take to compute, given every ordinary tensor that was there before."""
        needed: dict[Node, None] = dict.fromkeys(term.node for term in terms if _can_open(term.node))
        for node in (pending := list(needed)):
            for child in node.children:
                fresh = child.node not in existing and _can_open(child.node)
                if child.node not in needed and (fresh or self.is_wasteful(child, limit) or self.is_body(node, child)):
                    needed[child.node] = None
                    pending.append(child.node)
        self.effort -= len(needed) + TERM_EFFORT * len(terms)
        return sum(map(self.own_cost, needed))

    def is_body(self, node: Node, child: Expr) -> bool:
        return isinstance(node, Named) and _can_open(child.node)

    def own_cost(self, node: Node) -> int:
        if node not in self.costs:
            written = elementwise_time(self.volume(node.axes))
            shapes = [frozenset(child.indices) for child in node.children]
            if isinstance(node, Product):
                self.costs[node] = product_time(shapes, frozenset(node.axes), self.volume) + written * bool(node.conds)
            else:
                self.costs[node] = written * (len(shapes) - 1)
        return self.costs[node]


def _can_open(node: Node) -> bool:
    return isinstance(node, Sum | Product) or (isinstance(node, Named) and not node.op.shift and not node.op.symmetric)


def _addends(node: Node) -> list[Node]:
    return graph.below(node) if _can_open(node) and not isinstance(node, Product) else []


def _is_rounded(node: Node) -> bool:
    return (isinstance(node, Product) and node is not ONE.node) or (
        isinstance(node, Named) and (not node.name or isinstance(node.body.node, Product))
    )


def _flattened(term: Expr) -> tuple[Powers, list[Index]]:
    """The term as one product, and its summed indices."""
    powers, summed = Powers([(term, 1)]), list[Index]()
    for base, exponent in powers.factors:
        if exponent == 1 and isinstance(base.node, Product) and base.node.bound:
            open_contraction(powers, base, summed)
    return powers, summed


def _folded(term: Expr) -> Expr:
    """The term with a sum over one index replaced by a helper, if another of its factors is that helper."""
    powers, summed = _flattened(term)
    for index in [] if powers.conds else summed:
        inner = [factor for factor in powers.factors if index in factor[0].indices]
        outer = [factor for factor in powers.factors if factor not in inner]
        if len(inner) > 1 and any(isinstance(base.node, Named) and base.node.body.node.bound for base, _ in outer):
            twin = build.share(build.product(inner, (), [index]))
            if any(base.node is twin.node for base, _ in outer):
                rest = [other for other in summed if other is not index]
                return build.scale(build.product([(twin, 1), *outer], (), rest), powers.coef)
    return term

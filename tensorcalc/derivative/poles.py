"""The infinite slope of a root at 0, where it meets a slope of 0.

The chain rule gives 0 * inf for `sqrt(relu(x))` below 0, and for `sqrt(v[d] * v[d])` at v = 0. Such a base rests at 0:
it has no slope of its own there. The root's slope is then taken to be 0 too, by `off_zero`.

But first the pole is cancelled if it can be. With r = sqrt(s), the slope of (1 + r) * exp(-r) by s is -exp(-r) / 2, and
second derivatives at r = 0 need that value.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from .. import ops
from ..algebra import build, graph, identities
from ..algebra.nodes import ONE, Apply, Expr, Input, Named, Node, Product, Rational, Reduce, Sum
from ..algebra.powers import Factor, Powers
from ..algebra.sums import collected
from ..algebra.terms import Term
from ..ops.arithmetic import off_pole, off_zero
from ..ops.piecewise import relu
from .accumulation import accumulate
from .kinks import Rewrite
from .model import is_elementwise

MOST_TERMS = 64
DEEPEST_BRACKET = 8
DEEPEST_CLAMP = 4


class Poles:
    """The poles that differentiating makes of the roots among these `nodes` of a function."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        # Where the function itself divides by a base, as x / sqrt(s) does, it is undefined at 0.
        products = [node for node in nodes if isinstance(node, Product)]
        self._divisors = {base.node for node in products for base, exponent in node.factors if exponent < 0}
        has_roots = any(p.denominator > 1 for node in products for p in node.op)
        self._is_needed = has_roots or any(_is_power(node) or _clamp_bound(node) for node in nodes)
        self._resting: set[Node] = set()
        self._floors: set[Node] = set()
        for node in nodes if self._is_needed else ():
            if self._rests(node):
                self._resting.add(node)
        self._values: dict[Node | None, dict[Node, Expr]] = {}
        self._roots: dict[Node, frozenset[Node]] = {}

    def mended(self, terms: list[Expr], variable: Node, rewrite: Rewrite) -> list[Expr]:
        """The terms of the derivative by the variable, with the poles of resting bases cancelled or made 0."""
        if not self._is_needed:
            return terms
        # s = v[d] * v[d] does not rest in diff(sqrt(s), s).
        moved = variable if variable in self._resting or variable in self._floors else None
        if moved not in self._values:
            self._values[moved] = {node: node.whole for node in self.nodes}
        return rewrite(terms, functools.partial(self._rule, moved), self._values[moved])

    def _rule(self, moved: Node | None, node: Node, children: list[Expr]) -> Expr | None:
        def rests(base: Expr) -> bool:
            is_moved = moved is not None and moved in graph.walk([base.node])
            return not is_moved and (base.node in self._resting or _is_zero_where_clamped(base))

        if _is_power(node) and node.op.orders and node.op.orders[0] and rests(children[0]):
            base, p = children
            return build.apply(node.op, build.apply(off_pole, base, build.add(p, build.number(-node.op.orders[0]))), p)
        if isinstance(node, Product):
            factors = list(zip(children, node.op))
            poles = [base for base, p in factors if -1 < p < 0 and base.node not in self._divisors and rests(base)]
            poles += [argument for base in children if (argument := identities.argument(base, off_zero))]
            if poles:
                factors = _guarded(factors, poles)
                return build.product(self._cancelled(factors), node.conds, node.bound)
        if isinstance(node, Sum):
            factors = [(graph.rebuild(node, children), 1)]
            if (cancelled := self._cancelled(factors)) != factors:
                return build.product(cancelled)
        return None

    # Bases that rest at 0

    def _rests(self, node: Node) -> bool:
        """Whether the node has no slope wherever it is 0, as a sum of squares has none. Its children are known."""
        resting = [child.node in self._resting for child in node.children]
        if isinstance(node, Product):
            summed = [base.node for base, p in node.factors if p == 1 and build.touches(base, node.bound)]
            is_quadratic_form = len(set(summed)) < len(summed)
            return is_quadratic_form or any(p > 1 or (p > 0 and rests) for p, rests in zip(node.op, resting))
        if isinstance(node, Sum):
            return all(resting) and all(child.coef > 0 for child in node.children)
        if isinstance(node, Named | Reduce) or _is_power(node) or node.op in (off_pole, off_zero, ops.held):
            return resting[0]
        if node.op is ops.maximum and node.axes and (floors := list(filter(_is_scalar_input, node.children))):
            self._floors.add(floors[0].node)  # the eps of maximum(x[i], eps) may be 0
            return True
        return node.op in (ops.absolute, ops.step) or _clamp_bound(node) == build.number(0)

    # Cancelling

    def _cancelled(self, factors: list[Factor]) -> list[Factor]:
        """The factors of a product, with the brackets that hold a root multiplied out if its pole then goes."""
        for root in sorted({root for base, _ in factors for root in self._roots_in(base.node)}, key=lambda n: n.key):
            if root.op is not off_zero:
                continue
            base = root.body.node
            own = [f for f in factors if f[0].node is base or not self._roots_in(f[0].node).isdisjoint([root, base])]
            terms = self._multiplied_out(Term(1, {}).times(own), root, DEEPEST_BRACKET)
            if terms is None:
                continue
            terms = collected(terms)
            if not any(b.node is base and p < 0 for term in terms for b, p in Powers([(term, 1)]).factors):
                total = build.add(*accumulate(terms, keep_conds=False))
                if root not in self._roots_in(total.node):
                    factors = [*(factor for factor in factors if factor not in own), (total, 1)]
        return factors

    def _roots_in(self, node: Node) -> frozenset[Node]:
        """The bases of roots and poles that multiplying out the node would show."""
        for [inner] in graph.components([node], _bracketed, self._roots):
            own = [inner] if inner.op is off_zero else []
            if isinstance(inner, Product) and not inner.bound:
                own = [base.node for base, p in inner.factors if p.denominator > 1]
            self._roots[inner] = frozenset(own).union(*(self._roots[other] for other in _bracketed(inner)))
        return self._roots[node]

    def _multiplied_out(self, term: Term, root: Node, depth: int) -> list[Expr] | None:
        """The term as products in which all powers of the root's base have merged; None if they are too many."""
        brackets: dict[Expr, Sequence[Expr]] = {}
        for base, exponent in term.factors.items():
            holds_root = not self._roots_in(base.node).isdisjoint([root, root.body.node])
            if base.node is root or (holds_root and exponent in (1, 2) and isinstance(base.node, Sum | Named)):
                children = build.opened(base).children
                brackets[base] = [build.scale(c, base.coef) for c in (children[:1] if base.node is root else children)]
        if not brackets:
            return [term.expr()]
        if not depth or term.count_multiplied_out(brackets) > MOST_TERMS:
            return None
        found: list[Expr] = []
        for part in term.multiplied_out(brackets):
            inner = self._multiplied_out(part, root, depth - 1)
            if inner is None or len(found) + len(inner) > MOST_TERMS:
                return None
            found += inner
        return found


def _guarded(factors: list[Factor], poles: list[Expr]) -> list[Factor]:
    """The factors with the powers of each of these bases merged, and made 0 at 0 if they are still negative."""
    merged: dict[Expr, Rational] = {}
    for base, exponent in factors:
        base = identities.argument(base, off_zero) or base
        merged[base] = merged.get(base, 0) + exponent
    return [(build.apply(off_zero, base) if p < 0 and base in poles else base, p) for base, p in merged.items()]


def _bracketed(node: Node) -> Iterable[Node]:
    """The children that multiplying out may open. A bracket has no cycle, since a recurrence's state is none."""
    if isinstance(node, Product):
        return [] if node.bound else [base.node for base, p in node.factors if p in (1, 2)]
    return graph.below(node) if isinstance(node, Sum | Named) else []


def _is_scalar_input(expr: Expr) -> bool:
    return isinstance(expr.node, Input) and not expr.subs


def _is_power(node: Node) -> bool:
    """Whether the node is x ** p, where p is no constant, or one of its derivatives."""
    return isinstance(node, Apply) and node.op.name == ops.power.name and not node.op.is_user


def _clamp_bound(node: Node) -> Expr | None:
    """The number c of maximum(u, c) or minimum(u, c), which is 0 for relu(u)."""
    if node.op in (ops.maximum, ops.minimum):
        return next((child for child in node.children if child.node is ONE.node), None)
    return build.number(0) if node.op is relu else None


def _is_zero_where_clamped(base: Expr) -> bool:
    """Whether a base is 0 where a clamp in it holds, as 1 - minimum(c, 1)**2 is in the slope of acos(minimum(c, 1))."""

    def clamped(expr: Expr, depth: int) -> Expr:
        node = expr.node
        value = _clamp_bound(node)
        if value is None and depth and is_elementwise(node):
            children = [clamped(child, depth - 1) for child in node.children]
            if any(
                not child.coef and p < 0 for child, p in zip(children, node.op if isinstance(node, Product) else ())
            ):
                return expr
            value = children[0] if isinstance(node, Named) else graph.rebuild(node, children)
        return expr if value is None else graph.replaced(expr, {node: value})

    return not clamped(base, DEEPEST_CLAMP).coef

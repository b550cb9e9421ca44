"""Subtracts a softmax from 1 before a sum over examples, and not after it.

The Hessian of a softmax regression is derived as δ[k,l] Σ_n x[n] p[n,k] - Σ_n x[n] p[n,k] p[n,l]. Where the softmax is
saturated, the two sums agree on the diagonal to their last digit, and their difference is noise of either sign. So the
diagonal is computed as Σ_n x[n] p[n,k] (1 - p[n,k]), and the second sum gives only the other entries.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

from ..algebra import build, graph
from ..algebra.conditions import compare
from ..algebra.nodes import ONE, Expr, Named, Node, Product, Softmax, Sum
from ..algebra.terms import Term, with_sums_in_helpers

MOST_TERMS = 24  # sums over a softmax, in one sum; each pair of them is compared


def with_complements(exprs: Sequence[Expr]) -> list[Expr]:
    """The same values, with each such pair of sums taken together."""
    has_softmax = any(map(_is_softmax, graph.walk(expr.node for expr in exprs)))
    return graph.rewrite(exprs, _rule) if has_softmax else list(exprs)


def _rule(node: Node, children: list[Expr]) -> Expr | None:
    if not isinstance(node, Sum):
        return None
    flat = {position: Term.of(child, _inside) for position, child in enumerate(children)}
    sums = [k for k, term in flat.items() if term.bound and any(_is_softmax(base.node) for base in term.factors)]
    changed: dict[int, Expr] = {}
    for a, b in permutations(sums[:MOST_TERMS], 2):
        if a not in changed and b not in changed and (diagonal := _diagonal(flat[a], flat[b])):
            unequal = [compare(cond.pair[0], "!=", cond.pair[1]) for cond in flat[a].conds if cond.pair]
            changed[a] = diagonal
            changed[b] = build.where(unequal, build.share(children[b])) if unequal else build.number(0)
    return build.add(*[changed.get(k, child) for k, child in enumerate(children)]) if changed else None


def _diagonal(first: Term, second: Term) -> Expr | None:
    """The sum of two terms where the first one's delta holds, if there the second is -p times the first."""
    deltas = [cond for cond in first.conds if cond.pair]
    pairs = [pair for cond in deltas if (pair := cond.pair)]
    is_plain = all(index not in first.bound and not index.dim.time for pair in pairs for index in pair)
    if first.coef != -second.coef or len(pairs) > 1 or not is_plain:
        return None
    first = first._replace(conds=tuple(cond for cond in first.conds if cond not in deltas))
    first, second = (term.renamed({later: earlier for earlier, later in pairs}) for term in (first, second))
    for p, exponent in second.factors.items():
        if _is_softmax(p.node) and exponent > 1 and (rest := second.over([(p, 1)], -1)).expr() == first.expr():
            return build.where(deltas, rest.times([(build.share(build.subtract(ONE, p)), 1)]).expr())
    return None


def _inside(base: Expr) -> Expr | None:
    """The body of a helper that only scales a softmax."""
    node = base.node
    if not (isinstance(node, Named) and not node.name and isinstance(body := node.body.node, Product)):
        return None
    if body.bound or not any(_is_softmax(child.node) for child in body.children):
        return None
    return with_sums_in_helpers(build.scale(build.opened(base).children[0], base.coef), lambda inner: True)


def _is_softmax(node: Node) -> bool:
    return isinstance(node, Softmax) and node.op == "softmax"

"""The logarithm of a sum of weighted exponentials, taken without overflow.

log(Σ w exp(a)) is m + log(Σ w exp(a - m)) for any constant m. Here m is the logarithm of the largest term, and is
constant to the rules of differentiation. So derivatives of every order see only the shifted terms, none above 1.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from .. import ops
from ..algebra import build
from ..algebra.indices import Lookup, atoms_in
from ..algebra.nodes import ONE, Expr, Named, Node, Reduce
from ..algebra.terms import Term
from ..ops import stable


def as_term(expr: Expr) -> Term:
    """The expression as a term with no sum of its own."""
    return Term(1, {}).times([(expr, 1)])


def exponent_of(term: Term) -> Expr:
    """a + b, of w * exp(a) * exp(b)."""
    exponentials = [(base, p) for base, p in term.factors.items() if _is_exp(base)]
    return build.add(*[build.scale(build.opened(base).children[0], p) for base, p in exponentials])


def _is_exp(base: Expr) -> bool:
    return base.coef == 1 and base.node.op is ops.exp


def _weights(term: Term) -> list[Expr]:
    """The factors that are no exponentials, without the term's sign."""
    weights = [build.power(base, p) for base, p in term.factors.items() if not _is_exp(base)]
    return weights if term.coef in (1, -1) else [build.number(max(term.coef, -term.coef)), *weights]


def shiftable(term: Term) -> list[Term]:
    """A sum over indices, as terms that can be shifted.

    To be shifted, its entries must be formed one by one. So it stays as it is if it is a chain of products, or if the
    user has shifted it, as in exp(a[n,i] - max[k](a[n,k])) * A[i,j], to keep a matrix product.
    """
    exponent, summed = exponent_of(term), set(term.bound)
    is_one_sum = summed <= set(exponent.indices) and any(summed <= set(base.indices) for base in term.factors)
    is_shifted = any(part.coef < 0 and _is_maximum(part.node) for part in build.summands(exponent))
    if is_shifted or not is_one_sum:
        return [as_term(term.expr())]
    return _running(term, exponent) if _is_running(term) else [term]


def _is_maximum(node: Node) -> bool:
    while isinstance(node, Named) or node.op is ops.stop_gradient:
        node = node.body.node
    return isinstance(node, Reduce) and node.op == "max"


def _is_running(term: Term) -> bool:
    """Whether the term is a sum over j <= i or the like, of factors that lack i."""
    if len(term.bound) != 1 or len(term.conds) != 1:
        return False
    [cond], used = term.conds, {index for base in term.factors for index in base.indices}
    has_lookup = any(isinstance(atom, Lookup) for atom in atoms_in([cond.form]))
    return cond.op != "==" and not has_lookup and set(cond.indices) & used == set(term.bound) != set(cond.indices)


def _running(term: Term, exponent: Expr) -> list[Term]:
    """A running sum as a constant logsumexp times a sum over a constant softmax, which plans take in linear time.

    The entries whose weight is 0 make a second term. It adds nothing but the derivatives by those weights.
    """
    exponent = build.share(exponent)
    constant = build.apply(ops.stop_gradient, exponent)
    weight = build.mul(*_weights(term))
    entry = build.mul(weight, build.apply(ops.exp, build.apply(stable.log_odds, exponent, constant)))
    parts = [(constant, entry)]
    if weight.node is not ONE.node:
        is_zero = build.apply(stable.is_minus_infinity, build.apply(stable.log_weight, weight))
        others = build.add(constant, build.apply(ops.log, build.subtract(ONE, is_zero)))
        parts = [(others, entry), (constant, build.mul(is_zero, entry))]
    terms = []
    for logits, values in parts:
        total = build.apply(ops.exp, build.reduce("logsumexp", logits, term.bound, term.conds))
        shares = build.softmax(logits, term.bound, term.bound, term.conds)
        mean = build.contract([shares, build.share(values)], term.bound, term.conds)
        terms.append(Term(1 if term.coef > 0 else -1, {total: 1, mean: 1}))
    return terms


def shifted(terms: Sequence[Term]) -> tuple[Expr, Expr]:
    """m and s, where the terms add up to exp(m) * s. If every term is 0, m is -inf and s is a constant 1."""
    largest = _largest(terms)
    shift = build.apply(stable.shift, largest)
    return largest, build.add(
        *[_over_exp(term, shift) for term in terms], build.apply(stable.is_minus_infinity, largest)
    )


def log1p(terms: Sequence[Term]) -> Expr:
    """The logarithm of 1 plus the terms, which keeps their digits where they are small."""
    largest = _largest([as_term(ONE), *terms])
    shift = build.apply(stable.shift, largest)
    rest = build.add(*[_over_exp(term, shift) for term in terms], build.apply(ops.expm1, build.scale(shift, -1)))
    return build.add(largest, build.apply(ops.log1p, rest))


def _largest(terms: Sequence[Term]) -> Expr:
    logs = map(_log_of_largest_entry, terms)
    return build.apply(ops.stop_gradient, functools.reduce(functools.partial(build.apply, ops.maximum), logs))


def _log_of_largest_entry(term: Term) -> Expr:
    """It is -inf where the weights are 0, or the conditions leave nothing."""
    log, weights = build.share(exponent_of(term)), _weights(term)
    if weights:
        log = build.add(log, build.apply(stable.log_weight, build.mul(*weights)))
    inner = [cond for cond in term.conds if build.touches(cond, term.bound)]
    if term.bound:
        log = build.reduce("max", log, term.bound, inner)
    if outer := [cond for cond in term.conds if cond not in inner]:
        log = build.add(build.where(outer, log), build.apply(stable.log_weight, build.where(outer)))
    return log


def _over_exp(term: Term, shift: Expr) -> Expr:
    """term / exp(shift)."""
    weights = _weights(term)
    entry = build.apply(
        stable.weighted_exp(len(weights)), build.subtract(build.share(exponent_of(term)), shift), *weights
    )
    return build.scale(build.contract([entry], term.bound, term.conds), 1 if term.coef > 0 else -1)

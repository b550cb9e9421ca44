"""The value that a sweep holds at one node: a short sum of products.

Its indices are the node's axes and the sweep's open indices. Deltas, and factors that carry an open index, are left
unmultiplied, so that a diagonal, a trace or a square of the result is only a substitution. Conditions stay in sight
too, so that an excluded entry is never multiplied by an infinite slope.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations

from ..algebra import build
from ..algebra.conditions import Cond, compare, decide, in_range
from ..algebra.indices import Affine, Dim, Index
from ..algebra.nodes import Expr, Named, Product, Sum
from ..algebra.powers import Factor, Powers

FIRST_OPEN = 1 << 12  # above the positions that a node's own indices take
MOST_TERMS = 8
MOST_FACTORS = 6


def open_index(position: int, dim: Dim) -> Index:
    return dim.slot(FIRST_OPEN + position)


def is_open(index: Index) -> bool:
    return index.key >= FIRST_OPEN


def _carries_open(item: Expr | Cond) -> bool:
    return any(map(is_open, item.indices))


def collect(terms: Sequence[Expr], apart: bool) -> list[Expr]:
    """Merge terms of the same structure. With `apart`, terms that each exclude different entries are not merged."""
    if len(terms) < 2:
        return list(terms)
    groups: dict[frozenset[Cond], list[Powers]] = {}
    for powers in map(build.factors_of, terms):
        groups.setdefault(frozenset(filter(_carries_open, powers.conds)), []).append(powers)
    parts = []
    for structure, members in groups.items():
        exclusions: dict[frozenset[Cond], list[Powers]] = {}
        for powers in members:
            exclusions.setdefault(frozenset(powers.conds), []).append(powers)
        parts += list(exclusions.values()) if apart and structure not in exclusions else [members]
    if len(parts) > MOST_TERMS:
        parts = list(groups.values()) if len(groups) <= MOST_TERMS else [[p for part in parts for p in part]]
    return [merged for part in parts if (merged := _merge(part)).coef]


def _merge(terms: list[Powers]) -> Expr:
    """The sum of the terms, with the factors and conditions that all have taken out."""
    common: list[Factor] = []
    for base, exponent in terms[0].factors:
        exponents = [term.exponents.get(base, 0) for term in terms]
        if all(other * exponent > 0 for other in exponents):
            common.append((base, min(exponents) if exponent > 0 else max(exponents)))
    conds = [cond for cond in _weakenings(terms) if all(_implies(term.conds, cond) for term in terms)]
    # A divisor is taken out only where it is in range, which each term's conditions may just imply.
    divisors = [base for base, exponent in common if exponent < 0 and all(term.conds for term in terms)]
    conds += [cond for base in divisors for axis in zip(base.subs, base.node.dims) for cond in in_range(*axis)]
    inverse = [(base, -exponent) for base, exponent in common]
    rests = [
        build.scale(build.product([*term.factors, *inverse], [c for c in term.conds if c not in conds]), term.coef)
        for term in terms
    ]
    return build.product([*common, (build.add(*rests), 1)], conds)


def _weakenings(terms: list[Powers]) -> Iterable[Cond]:
    """The terms' conditions, the a != b in each a < b, and a != b for any two indices that they mention."""
    if not all(term.conds for term in terms):
        return []
    conds = dict.fromkeys(cond for term in terms for cond in term.conds)
    strict = [compare(cond.form, "!=", Affine(-1)) for cond in conds if cond.op == ">="]
    indices = dict.fromkeys(index for cond in conds for index in cond.indices if not is_open(index))
    apart = [compare(a, "!=", b) for a, b in combinations(indices, 2) if a.dim is b.dim]
    return conds | dict.fromkeys([*strict, *apart])


def _implies(conds: list[Cond], cond: Cond) -> bool:
    """Whether the condition follows from one of the others, once their equations are substituted."""
    pending = list(conds)
    while cond not in pending and not any(decide(cond, given) for given in pending):
        solved = ({i: value} for given in pending for i in given.indices if (value := given.solve(i)) is not None)
        if (renaming := next(solved, None)) is None:
            return bool(decide(cond))
        cond, pending = cond.renamed(renaming), [given.renamed(renaming) for given in pending]
    return True


def shared(term: Expr) -> Expr:
    """The term with its work behind helpers, so that what is derived from it does not repeat that work."""
    powers = build.factors_of(term)
    scalars = [factor for factor in powers.factors if not factor[0].subs]
    carriers = [factor for factor in powers.factors if _carries_open(factor[0])]
    core = [factor for factor in powers.factors if factor[0].subs and factor not in carriers]
    bundles = [core] + ([carriers] if len(carriers) > MOST_FACTORS else [[factor] for factor in carriers])
    bundles += [scalars] if len(scalars) > MOST_FACTORS else [[factor] for factor in scalars]
    factors = [factor for bundle in bundles for factor in _behind_helper(bundle)]
    return term if set(factors) == set(powers.factors) else _joined(powers, factors)


def _joined(powers: Powers, factors: list[Factor]) -> Expr:
    return build.scale(build.product(factors, powers.conds), powers.coef)


def _behind_helper(factors: list[Factor]) -> list[Factor]:
    if len(factors) > 1:
        return [(build.share(build.product(factors)), 1)]
    return [(build.share(b), p) if p == 1 and isinstance(b.node, Sum | Product) else (b, p) for b, p in factors]


def times_within(term: Expr, weights: Sequence[Factor]) -> list[Expr]:
    """term * Π weights, with the weights inside the term's sums if each of those may exclude an entry altogether.

    Such a sum is the signal of `u[token[n]]`, or of `u[a]` under `sum[a,b: a>b]`.
    """
    pieces = _conditional_sums(term, MOST_FACTORS) or [([(term, 1)], [], [])]
    return [build.product([*factors, *weights], conds, bound) for factors, conds, bound in pieces]


def _conditional_sums(expr: Expr, depth: int) -> list[tuple[list[Factor], list[Cond], list[Index]]]:
    """The expression as sums under conditions on its free indices, seen through helpers; none if it is not so."""
    node = expr.node
    if not depth or not (isinstance(node, Sum | Product) or (isinstance(node, Named) and not node.name)):
        return []
    children, conds, bound, _ = build.opened(expr)
    sign: Factor = (build.number(expr.coef), 1)
    if not isinstance(node, Product):
        found = [_conditional_sums(child, depth - 1) for child in children]
        return [([sign, *factors], c, b) for sums in found for factors, c, b in sums] if all(found) else []
    factors = list(zip(children, node.op))
    if bound:
        return [([sign, *factors], conds, bound)] if any(build.touches(cond, expr.indices) for cond in conds) else []
    for factor in factors:
        if factor[1] == 1 and (sums := _conditional_sums(factor[0], depth - 1)):
            others = [other for other in factors if other is not factor]
            return [([sign, *others, *inner], [*conds, *c], b) for inner, c, b in sums]
    return []


def is_long(term: Expr) -> bool:
    return isinstance(term.node, Product) and len(term.node.children) > MOST_FACTORS

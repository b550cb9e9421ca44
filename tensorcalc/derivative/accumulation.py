"""The form in which a sweep holds the adjoint or the tangent of a node: a short list of products, to be added.

Their indices are the node's axes and the sweep's open indices. An open index is a free index of the side that the sweep
starts from: the reverse sweep for diff(y[k], x[i]) carries k to every node.

Deltas, and factors that have an open index, are left unmultiplied, so that a diagonal, a trace or a square of the
result is only a substitution. Conditions stay outermost too, so that an excluded entry is never multiplied by an
infinite slope.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import combinations

from ..algebra import build
from ..algebra.conditions import Cond, compare, decide, in_range
from ..algebra.indices import Affine, Dim, Index
from ..algebra.nodes import Expr, Named, Node, Product, Sum
from ..algebra.powers import Factor, Powers
from ..algebra.sums import summed_nodes
from ..algebra.terms import Term

FIRST_OPEN = 1 << 12  # above the positions that a node's own indices take
MOST_TERMS = 8
MOST_FACTORS = 6
DEEPEST_SUM = 6  # how many nodes deep `times_inside_sums` looks for a sum


def open_index(position: int, dim: Dim) -> Index:
    """The index that every sweep uses for its open index at this position, so that equal sweeps are shared."""
    return dim.slot(FIRST_OPEN + position)


def is_open(index: Index) -> bool:
    return index.key >= FIRST_OPEN


def _has_open_index(item: Expr | Cond) -> bool:
    return any(map(is_open, item.indices))


def accumulate(terms: Sequence[Expr], keep_conds: bool) -> list[Expr]:
    """Add up the terms that have the same conditions on the open indices, such as the same deltas.

    With `keep_conds`, terms that differ in their other conditions stay apart too, unless one of them has none:
    in one bracket, [a < b] x + [a > b] y would no longer show that the entries at a == b are excluded.
    """
    if len(terms) < 2:
        return list(terms)
    by_open_conds: dict[frozenset[Cond], list[Powers]] = {}
    for term in map(build.factors_of, terms):
        by_open_conds.setdefault(frozenset(filter(_has_open_index, term.conds)), []).append(term)
    groups = []
    for open_conds, members in by_open_conds.items():
        by_all_conds: dict[frozenset[Cond], list[Powers]] = {}
        for term in members:
            by_all_conds.setdefault(frozenset(term.conds), []).append(term)
        stay_apart = keep_conds and open_conds not in by_all_conds
        groups += list(by_all_conds.values()) if stay_apart else [members]
    if len(by_open_conds) > MOST_TERMS:
        groups = [[term for group in groups for term in group]]
    elif len(groups) > MOST_TERMS:
        groups = list(by_open_conds.values())
    return [total for group in groups if (total := _factored_sum(group)).coef]


def _factored_sum(terms: list[Powers]) -> Expr:
    """The sum of the terms, with the factors and conditions that all have taken out."""
    _share_brackets(terms)
    common: list[Factor] = []
    for base, exponent in terms[0].factors:
        exponents = [term.exponents.get(base, 0) for term in terms]
        if all(other * exponent > 0 for other in exponents):
            common.append((base, min(exponents) if exponent > 0 else max(exponents)))
    conds = []
    if all(term.conds for term in terms):
        conds = [cond for cond in _candidate_conds(terms) if all(_implies(term.conds, cond) for term in terms)]
        # A divisor is taken out only where it is in range, which each term's conditions may just imply.
        divisors = [base for base, exponent in common if exponent < 0]
        conds += [cond for base in divisors for axis in zip(base.subs, base.node.dims) for cond in in_range(*axis)]
    inverse = [(base, -exponent) for base, exponent in common]
    rests = []
    for term in terms:
        own_conds = [cond for cond in term.conds if cond not in conds]
        rests.append(build.scale(build.product([*term.factors, *inverse], own_conds), term.coef))
    return build.product([*common, (build.add(*_with_brackets_kept(rests)), 1)], conds)


def _share_brackets(terms: list[Powers]) -> None:
    """Where one term reads a bracket through its helper, make all do so. It can then be seen to be a common factor."""
    bases = [base.node for term in terms for base in term.exponents]
    shared = {node.body.node for node in bases if isinstance(node, Named) and not node.name}
    for term in terms:
        for base, exponent in term.factors:
            if isinstance(base.node, Sum) and base.node in shared and exponent == 1:
                del term.exponents[base]
                term.multiply(build.share(base))


def _with_brackets_kept(terms: list[Expr]) -> list[Expr]:
    """The terms, with a helper round each bracket that another of them sums over.

    With c = z - m, the gradient of a variance has c - mean(c). Written as z - m - mean(c), it would no longer read c
    twice, and the Hessian would centre X once where it must do so twice.
    """
    if not any(isinstance(term.node, Sum) for term in terms):
        return terms
    summed = summed_nodes(terms)
    return [build.share(term) if isinstance(term.node, Sum) and term.node in summed else term for term in terms]


def _candidate_conds(terms: list[Powers]) -> Iterable[Cond]:
    """What all the terms might imply: their conditions, the a != b in each a < b, and a != b for any two indices."""
    conds = dict.fromkeys(cond for term in terms for cond in term.conds)
    from_inequalities = [compare(cond.form, "!=", Affine(-1)) for cond in conds if cond.op == ">="]
    indices = dict.fromkeys(index for cond in conds for index in cond.indices if not is_open(index))
    unequal = [compare(a, "!=", b) for a, b in combinations(indices, 2) if a.dim is b.dim]
    return conds | dict.fromkeys([*from_inequalities, *unequal])


def _implies(conds: list[Cond], cond: Cond) -> bool:
    """Whether the condition follows from one of the others, once their equations are substituted."""
    pending = list(conds)
    while cond not in pending and not any(decide(cond, given) for given in pending):
        solved = ({i: value} for given in pending for i in given.indices if (value := given.solve(i)) is not None)
        if (renaming := next(solved, None)) is None:
            return bool(decide(cond))
        cond, pending = cond.renamed(renaming), [given.renamed(renaming) for given in pending]
    return True


def is_long(term: Expr) -> bool:
    return isinstance(term.node, Product) and len(term.node.children) > MOST_FACTORS


def with_helpers(term: Expr) -> Expr:
    """The term with its work in helpers, so that what is derived from it does not repeat that work.

    The arrays with no open index become one helper. Scalars and the other arrays stay apart, unless they are many.
    """
    powers = build.factors_of(term)
    scalars = [factor for factor in powers.factors if not factor[0].subs]
    open_arrays = [factor for factor in powers.factors if _has_open_index(factor[0])]
    other_arrays = [factor for factor in powers.factors if factor[0].subs and factor not in open_arrays]
    bundles = [other_arrays]
    for kind in (open_arrays, scalars):
        bundles += [kind] if len(kind) > MOST_FACTORS else [[factor] for factor in kind]
    factors = [_as_helper(bundle) for bundle in bundles if bundle]
    if set(factors) == set(powers.factors):
        return term
    return build.scale(build.product(factors, powers.conds), powers.coef)


def _as_helper(factors: list[Factor]) -> Factor:
    if len(factors) > 1:
        return build.share(build.product(factors)), 1
    [(base, exponent)] = factors
    could_be_opened = exponent == 1 and isinstance(base.node, Sum | Product)
    return build.share(base) if could_be_opened else base, exponent


def as_differences(adjoint: list[Expr], node: Node) -> list[Expr]:
    """The adjoint u[i] of a node that sums an antisymmetric B[i,j] over j, as (u[i] - u[j]) / 2. Any other stays.

    The gradient of sum[i,j]((z[i] - z[j])**2) has such a node, in which the sums over rows and columns have merged.
    Apart, they would hand B this difference, which is exact however large the mean of u is.
    """
    bound = node.bound if isinstance(node, Product) else ()
    for i, j in [(i, j) for i in node.axes for j in bound if i.dim is j.dim and not i.dim.time]:
        body = build.product(zip(node.children, node.op), node.conds)
        if build.substitute(body, {i: j, j: i}) == build.scale(body, -1):
            return [_difference(term, i, j) for term in adjoint]
    return adjoint


def _difference(term: Expr, i: Index, j: Index) -> Expr:
    powers = build.factors_of(term)
    if i not in term.indices or any(i in cond.indices for cond in powers.conds):
        return term
    varying = build.product([(base, p) for base, p in powers.factors if i in base.indices])
    others = [(base, p) for base, p in powers.factors if i not in base.indices]
    difference = build.share(build.subtract(varying, build.substitute(varying, {i: j})))
    return build.scale(build.product([(difference, 1), *others], powers.conds), Fraction(powers.coef, 2))


def times_inside_sums(term: Expr, weights: Sequence[Factor]) -> list[Expr]:
    """term * Π weights, with the weights inside the term's sums if each of those may have no terms at some entry.

    After `u[v] = log(p[v])` and `L = sum[n](u[token[n]])`, the adjoint of u is Σ_n δ[v, token[n]]. The slope 1 / p[v]
    goes inside that sum, so that the gradient is 0, and not NaN, where p[v] is 0 and no token is v.
    """
    sums = _conditional_sums(term, DEEPEST_SUM)
    return [inner.times(weights).expr() for inner in sums] or [build.product([(term, 1), *weights])]


def _conditional_sums(expr: Expr, depth: int) -> list[Term]:
    """The expression as sums under conditions on its free indices, seen through helpers; none if it is not so."""
    node = expr.node
    is_helper = isinstance(node, Named) and not node.name
    if not depth or not (is_helper or isinstance(node, Sum | Product)):
        return []
    children, conds, bound, _ = build.opened(expr)
    if not isinstance(node, Product):
        found = [_conditional_sums(child, depth - 1) for child in children]
        return [inner.times((), expr.coef) for sums in found for inner in sums] if all(found) else []
    factors = list(zip(children, node.op))
    if bound:
        is_conditional = any(build.touches(cond, expr.indices) for cond in conds)
        return [Term(expr.coef, {}, tuple(conds), tuple(bound)).times(factors)] if is_conditional else []
    for position, (base, exponent) in enumerate(factors):
        if exponent == 1 and (sums := _conditional_sums(base, depth - 1)):
            others = factors[:position] + factors[position + 1 :]
            return [inner._replace(conds=(*conds, *inner.conds)).times(others, expr.coef) for inner in sums]
    return []

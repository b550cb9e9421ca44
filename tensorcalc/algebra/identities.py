"""Identities between particular operations. Each goes one way only.

Most turn a schoolbook spelling into the node that is numerically stable, as 1 / (1 + exp(-u)) into sigmoid(u). The
rest contract special tensors, as A · inv(A) into a delta. They are looked up by operation, in `_OF_CALL` and
`_OF_FACTOR`, so an operation that is not listed there matches none.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from fractions import Fraction

from .. import ops
from .builder import Builder
from .conditions import Cond, compare
from .indices import Index, Sub, indices_in
from .nodes import ONE, ZERO, Apply, Expr, LeviCivita, Node, Product, Rational, Softmax, Sum, Tensor
from .operations import apply_to_array, call_node, reduce, softmax
from .powers import Powers
from .reads import number, scale

HIGHEST_EPSILON_RANK = 4  # two Levi-Civita symbols of rank n make n! terms


def apply(op: ops.Op, *args: Expr) -> Expr:
    """An elementwise operation."""
    assert op.is_elementwise and len(args) == op.arity, f"{op} is not a function of {len(args)} scalars"
    return of_function(op, args) or call_node(op, args)


def argument(expr: Expr, op: ops.Op) -> Expr | None:
    """u, if the expression is exactly op(u)."""
    return builder.opened(expr).children[0] if expr.coef == 1 and expr.node.op is op else None


def is_exponential_sum(node: Node) -> bool:
    """Whether the node is 1 + exp(u), exp(a) + exp(b) or Σ exp(u)."""
    if isinstance(node, Product):
        return bool(node.bound) and node.op == (1,) and node.body.node.op is ops.exp
    is_pair = isinstance(node, Sum) and len(node.children) == 2
    return is_pair and all(term == ONE or (term.coef == 1 and term.node.op is ops.exp) for term in node.children)


def _exponents(expr: Expr) -> list[Expr]:
    """a and b of exp(a) + exp(b), where 1 is exp(0) and comes first."""
    return sorted((argument(term, ops.exp) or ZERO for term in builder.summands(expr)), key=lambda u: u != ZERO)


def _logsumexp(expr: Expr) -> Expr:
    """The logarithm of an exponential sum."""
    if isinstance(expr.node, Sum):
        a, b = _exponents(expr)
        return apply(ops.softplus, b) if a == ZERO else apply(ops.logaddexp, a, b)
    [term], conds, bound, _ = builder.opened(expr)
    return reduce("logsumexp", builder.opened(term).children[0], bound, conds)


# Sums


def of_sum(terms: list[Expr]) -> Expr | None:
    """1 - sigmoid(u) is sigmoid(-u), and 1 - δ[i,j] is the condition i != j. Neither then loses digits."""
    if len(terms) != 2 or terms[0].coef != -terms[1].coef:
        return None
    one, other = terms if terms[0].node is ONE.node else terms[::-1]
    if one.node is not ONE.node:
        return None
    if u := argument(other.unit, ops.sigmoid):
        return scale(apply(ops.sigmoid, scale(u, -1)), one.coef)
    node = other.node
    if isinstance(node, Product) and not node.children and not node.bound and [c.op for c in node.conds] == ["=="]:
        return builder.where([Cond("!=", builder.opened(other).conds[0].form)], one)
    return None


# Calls


def of_function(op: ops.Op, args: Sequence[Expr]) -> Expr | None:
    """A call in a simpler or more stable form, if it has one."""
    if op.at_zero is not None and tuple(args) == (ZERO,):
        return number(op.at_zero)
    identity = _OF_CALL.get(op)
    return identity(*args) if identity else None


def _of_exp(u: Expr) -> Expr | None:
    """exp(log_softmax(z)) is softmax(z)."""
    if u.coef != 1 or u.node.op != "log_softmax" or u.node.conds:
        return None
    [body], _, bound, at = builder.opened(u)
    return softmax(body, bound, at)


def _of_log(u: Expr) -> Expr | None:
    """Take out each factor that has a stable logarithm of its own: log(a * exp(b)) is b + log(a)."""
    if u == ONE:
        return ZERO
    powers = Powers([(u, 1)])
    alone = len(powers.exponents) == 1
    logs = {base: log for base, exponent in powers.factors if (log := _stable_log(base, exponent, alone))}
    is_never_positive = powers.coef <= 0 and len(logs) == len(powers.exponents)
    if not logs or powers.conds or is_never_positive:
        return None
    rest = scale(builder.product([factor for factor in powers.factors if factor[0] not in logs]), powers.coef)
    return builder.add(*[scale(logs[base], powers.exponents[base]) for base in logs], apply(ops.log, rest))


def _stable_log(base: Expr, exponent: Rational, alone: bool) -> Expr | None:
    """The logarithm of one factor's base.

    A determinant whose sign counts must stand `alone`, since it and another factor may both be negative.
    """
    node = base.node
    if base.coef != 1:
        return None
    if u := argument(base, ops.sigmoid):
        return scale(apply(ops.softplus, scale(u, -1)), -1)
    if is_exponential_sum(node):
        return _logsumexp(base)
    if node.op == "softmax":
        [body], conds, bound, at = builder.opened(base)
        included = builder.where(cond.renamed(dict(zip(bound, at))) for cond in conds)
        return builder.add(softmax(body, bound, at, conds, "log_softmax"), apply(ops.log, included))
    inside_abs = argument(base, ops.absolute)
    det, is_signed = inside_abs or base, not inside_abs and exponent % 2 != 0
    if det.node.op is ops.det and abs(det.coef) == 1 and (alone or not is_signed):
        [body], _, bound, _ = builder.opened(det)
        return apply_to_array(ops.log_of_det if is_signed else ops.logdet, body, bound)
    return argument(base, ops.exp)


_OF_CALL: dict[ops.Op, Callable[..., Expr | None]] = {
    ops.exp: _of_exp,
    ops.log: _of_log,
    ops.log1p: lambda u: apply(ops.softplus, v) if (v := argument(u, ops.exp)) else None,
    ops.sqrt: lambda u: builder.power(u, Fraction(1, 2)),
    ops.power: lambda u, p: builder.power(u, p.coef) if p.node is ONE.node else None,
    ops.absorb: lambda a, b: builder.mul(a, b) if ONE.node in (a.node, b.node) else None,
    ops.stop_gradient: lambda u: u if u.node is ONE.node else None,
    ops.held: lambda u: u if u.node is ONE.node else None,
}


# Products. Each identity is given the product and one of its factors, changes the product in place if it applies,
# and tells whether it did.


def of_product(powers: Powers) -> bool:
    """Apply one identity in place, and tell whether there was one."""
    for base, exponent in powers.factors:
        node = base.node
        identity = _OF_FACTOR.get(node.op if isinstance(node, Apply) else type(node))
        if identity and base.coef == 1 and identity(powers, base, exponent):
            return True
    return False


def _exchange(powers: Powers, removed: Sequence[tuple[Expr, int]], added: Expr) -> bool:
    """Replace as high a power as there is of Π base ** sign by that power of `added`."""
    count = min(sign * powers.exponents.get(base, 0) for base, sign in removed)
    if count <= 0:
        return False
    for base, sign in removed:
        powers.multiply(base, -sign * count)
    powers.multiply(added, count)
    return True


def _to_sigmoid(powers: Powers, total: Expr, exponent: Rational) -> bool:
    """exp(a) / (exp(a) + exp(b)) is sigmoid(a - b)."""
    if exponent > 0 or not is_exponential_sum(total.node):
        return False
    for a, b in itertools.permutations(_exponents(total)):
        numerator = [] if a == ZERO else [(apply(ops.exp, a), 1)]
        if _exchange(powers, [(total, -1), *numerator], apply(ops.sigmoid, builder.subtract(a, b))):
            return True
    return False


def _absorb_exp(powers: Powers, sigmoid: Expr, exponent: Rational) -> bool:
    """exp(-u) * sigmoid(u) is sigmoid(-u)."""
    if exponent < 0:
        return False
    for base in [base for base in powers.exponents if base.node.op is ops.exp]:
        [u], [v] = builder.opened(sigmoid).children, builder.opened(base).children
        if v.unit == u.unit and abs(v.coef) == abs(u.coef):
            other = apply(ops.sigmoid, scale(u, -1))
            if _exchange(powers, [(sigmoid, 1), (base, -1 if v == u else 1)], other):
                return True
    return False


def _to_tanh(powers: Powers, cosh: Expr, exponent: Rational) -> bool:
    """sinh(u) / cosh(u), the slope of log(cosh(u)), is tanh(u). A root of cosh stays, since sinh may have none."""
    if exponent > 0 or exponent.denominator > 1:
        return False
    [u] = builder.opened(cosh).children
    return _exchange(powers, [(cosh, -1), (apply(ops.sinh, u), 1)], apply(ops.tanh, u))


def _to_softmax(powers: Powers, total: Expr, exponent: Rational) -> bool:
    """exp(a) / Σ exp(b) is an entry of a softmax, or else exp(a - logsumexp(b))."""
    if exponent > 0 or not is_exponential_sum(total.node):
        return False
    [term], conds, bound, _ = builder.opened(total)
    [b] = builder.opened(term).children

    def is_numerator(base: Expr, power: Rational) -> bool:
        return power > 0 and base.node.op is ops.exp and _share_tensor(base.node.body, b)

    numerators = [base for base, power in powers.factors if is_numerator(base, power)]
    for base in numerators:
        [a] = builder.opened(base).children
        at = {index: sub for index, sub in zip(b.subs, a.subs) if isinstance(index, Index) and index in bound}
        is_entry = len(at) == len(bound) and builder.substitute(b, at) == a
        if is_entry and all(cond.renamed(at) in powers.conds for cond in conds):
            entry = softmax(b, bound, [at[index] for index in bound], conds)
            return _exchange(powers, [(total, -1), (base, 1)], entry)
    if numerators:
        shifted = builder.subtract(builder.opened(numerators[0]).children[0], _logsumexp(total))
        return _exchange(powers, [(total, -1), (numerators[0], 1)], apply(ops.exp, shifted))
    for base, power in powers.factors:  # in Σ exp(a) v / Σ exp(b), bring the numerator into sight
        node = base.node
        if power == 1 and isinstance(node, Product) and node.bound and any(is_numerator(*f) for f in node.factors):
            powers.open_contraction(base)
            return True
    return False


def _share_tensor(left: Expr, right: Expr) -> bool:
    """Whether both are made, by sums and products, from one array."""

    def arrays(nodes: list[Node]) -> set[Node]:
        for node in nodes:
            if isinstance(node, Sum | Product):
                nodes += [child.node for child in node.children if child.node not in nodes]
        return {node for node in nodes if node.dims and not node.bound and isinstance(node, Tensor | Apply)}

    return not arrays([left.node]).isdisjoint(arrays([right.node]))


def _is_summed_whole(powers: Powers, sub: Sub, axis: Index, uses: int) -> bool:
    """Whether the subscript is an index that is summed over the whole axis, and is used just so many times."""
    if not (isinstance(sub, Index) and sub in powers.bound and sub.dim is axis.dim):
        return False
    subs = [other for base in powers.exponents for other in base.subs] + [cond.form for cond in powers.conds]
    return indices_in(subs).count(sub) == uses


def _sum_softmax(powers: Powers, base: Expr, exponent: Rational) -> bool:
    """The entries of a softmax sum to 1."""
    node = base.node
    if exponent != 1 or node.op != "softmax" or node.conds:
        return False
    at = base.subs[-len(node.bound) :]
    if not all(_is_summed_whole(powers, sub, axis, uses=1) for sub, axis in zip(at, node.bound)):
        return False
    # Over an empty axis the sum is 0. Another index of that size makes the product, or its result, empty too.
    others = {index.dim for other in powers.exponents for index in other.indices if index not in at}
    others |= {index.dim for other in powers.exponents if isinstance(other.node, Product) for index in other.node.bound}
    if not all(index.dim.fixed or index.dim in others for index in node.bound):
        return False
    powers.multiply(base, -1)
    powers.bound = [index for index in powers.bound if index not in at]
    return True


def _use_inverse(powers: Powers, base: Expr, exponent: Rational) -> bool:
    return exponent == 1 and (_cancel_inverse(powers, base) or _absorb_det(powers, base))


def _cancel_inverse(powers: Powers, base: Expr) -> bool:
    """A · inv(A) is a delta, and A · adjugate(A) is det(A) times a delta."""
    [body], _, bound, at = builder.opened(base)
    matrices = [other for other, exponent in powers.factors if exponent == 1 and other.node is body.node]
    for side in (0, 1):
        inner = at[side]
        if not _is_summed_whole(powers, inner, bound[side], uses=2):
            continue
        for matrix in matrices:
            for outer in matrix.subs:
                entry = builder.substitute(body, {bound[1 - side]: inner, bound[side]: outer})
                if outer != inner and entry == matrix:
                    powers.bound = [index for index in powers.bound if index is not inner]
                    powers.conds.append(compare(outer, "==", at[1 - side]))
                    rest = ONE if base.node.op is ops.inv else apply_to_array(ops.det, body, bound)
                    return _exchange(powers, [(base, 1), (matrix, 1)], rest)
    return False


def _absorb_det(powers: Powers, base: Expr) -> bool:
    """det(A) * inv(A) is the adjugate, which is finite at a singular A; and adjugate(A) / det(A) is the inverse."""
    if not any(other.node.op is ops.det for other in powers.exponents):
        return False
    [body], _, bound, at = builder.opened(base)
    det = apply_to_array(ops.det, body, bound)
    exponent = powers.exponents.get(det, 0)
    if base.node.op is ops.inv and exponent >= 1:
        powers.multiply(det, -1)
        return _exchange(powers, [(base, 1)], apply_to_array(ops.adjugate, body, bound, at))
    if base.node.op is ops.adjugate and exponent < 0:
        powers.multiply(det, 1)
        return _exchange(powers, [(base, 1)], apply_to_array(ops.inv, body, bound, at))
    return False


def _contract_epsilons(powers: Powers, base: Expr, exponent: Rational) -> bool:
    """Two Levi-Civita symbols that share a summed index are a determinant of deltas."""
    rank = len(base.subs)
    if exponent not in (1, 2) or rank > HIGHEST_EPSILON_RANK:
        return False
    for other, power in powers.factors:
        is_partner = isinstance(other.node, LeviCivita) and len(other.subs) == rank and power == 1 + (other == base)
        if is_partner and any(sub in powers.bound and sub in other.subs for sub in base.subs):
            terms = []
            for permutation in itertools.permutations(range(rank)):
                sign = (-1) ** sum(a > b for a, b in itertools.combinations(permutation, 2))
                deltas = [compare(sub, "==", other.subs[p]) for sub, p in zip(base.subs, permutation)]
                terms.append(builder.where(deltas, number(sign)))
            powers.multiply(base, -1)
            powers.multiply(other, -1)
            powers.multiply(builder.add(*terms))
            return True
    return False


_OF_FACTOR: dict[ops.Op | type[Node], Callable[[Powers, Expr, Rational], bool]] = {
    ops.sigmoid: _absorb_exp,
    ops.cosh: _to_tanh,
    ops.inv: _use_inverse,
    ops.adjugate: _use_inverse,
    Sum: _to_sigmoid,
    Product: _to_softmax,
    Softmax: _sum_softmax,
    LeviCivita: _contract_epsilons,
}
"""By the operation of a factor that is a call, and else by its kind of node."""

builder: Builder = Builder(of_sum, of_product)
"""The constructors that apply these identities."""

"""One-way rules that turn schoolbook spellings into the nodes that are stable, and contract the special tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from fractions import Fraction

from .. import ops
from . import operations, products, reads, sums
from .conditions import Cond, compare
from .indices import Index, Sub, indices_in
from .nodes import ONE, ZERO, Apply, Expr, LeviCivita, Node, Product, Softmax, Sum, Tensor
from .powers import Powers


def argument(expr: Expr, op: ops.Op) -> Expr | None:
    """u, if the expression is exactly op(u)."""
    return reads.opened(expr).children[0] if expr.coef == 1 and expr.node.op is op else None


def is_exponential_sum(node: Node) -> bool:
    """Whether the node is 1 + exp(u), exp(a) + exp(b) or Σ exp(u)."""
    if isinstance(node, Product):
        return bool(node.bound) and node.op == (1,) and node.body.node.op is ops.exp
    pair = isinstance(node, Sum) and len(node.children) == 2
    return pair and all(term == ONE or (term.coef == 1 and term.node.op is ops.exp) for term in node.children)


def _exponents(expr: Expr) -> list[Expr]:
    """a and b of exp(a) + exp(b), where 1 is exp(0) and comes first."""
    return sorted((argument(term, ops.exp) or ZERO for term in reads.summands(expr)), key=lambda u: u != ZERO)


def _logsumexp(expr: Expr) -> Expr:
    if isinstance(expr.node, Sum):
        a, b = _exponents(expr)
        return operations.apply(ops.softplus, b) if a == ZERO else operations.apply(ops.logaddexp, a, b)
    [term], conds, bound, _ = reads.opened(expr)
    return operations.reduce("logsumexp", reads.opened(term).children[0], bound, conds)


def of_sum(terms: list[Expr]) -> Expr | None:
    """1 - sigmoid(u) is sigmoid(-u), and 1 - δ is a condition; neither then cancels."""
    if len(terms) != 2 or terms[0].coef != -terms[1].coef:
        return None
    one, other = terms if terms[0].node is ONE.node else terms[::-1]
    if one.node is not ONE.node:
        return None
    if u := argument(other.unit, ops.sigmoid):
        return reads.scale(operations.apply(ops.sigmoid, reads.scale(u, -1)), one.coef)
    node = other.node
    if isinstance(node, Product) and not node.children and not node.bound and [c.op for c in node.conds] == ["=="]:
        return products.where([Cond("!=", reads.opened(other).conds[0].form)], one)
    return None


def of_function(op: ops.Op, args: Sequence[Expr]) -> Expr | None:
    """A call in a simpler or more stable form, if it has one."""
    if op is ops.power and args[1].node is ONE.node:
        return products.power(args[0], args[1].coef)
    if op is ops.absorb and any(arg.node is ONE.node for arg in args):
        return products.mul(*args)
    if len(args) != 1:
        return None
    [u] = args
    if op is ops.sqrt:
        return products.power(u, Fraction(1, 2))
    if op is ops.log:
        return ZERO if u == ONE else _split_log(u)
    if op is ops.log1p and (inner := argument(u, ops.exp)):
        return operations.apply(ops.softplus, inner)
    if op is ops.exp and u.coef == 1 and u.node.op == "log_softmax" and not u.node.conds:
        [body], _, bound, at = reads.opened(u)
        return operations.softmax(body, bound, at)
    if u == ZERO and op.at_zero is not None:
        return reads.number(op.at_zero)
    return u if u.node is ONE.node and op in (ops.stop_gradient, ops.held) else None


def _split_log(arg: Expr) -> Expr | None:
    """Take out of a logarithm each factor that has a stable logarithm of its own."""
    powers = Powers([(arg, 1)])
    logs = {base: log for base in powers.exponents if (log := _stable_log(base, alone=len(powers.exponents) == 1))}
    if not logs or powers.conds or (powers.coef <= 0 and len(logs) == len(powers.exponents)):
        return None
    rest = reads.scale(products.product([f for f in powers.factors if f[0] not in logs]), powers.coef)
    return sums.add(
        *[reads.scale(logs[base], powers.exponents[base]) for base in logs], operations.apply(ops.log, rest)
    )


def _stable_log(base: Expr, alone: bool) -> Expr | None:
    node = base.node
    if base.coef != 1:
        return None
    if u := argument(base, ops.sigmoid):
        return reads.scale(operations.apply(ops.softplus, reads.scale(u, -1)), -1)
    if is_exponential_sum(node):
        return _logsumexp(base)
    if node.op == "softmax":
        [body], conds, bound, at = reads.opened(base)
        included = products.where(cond.renamed(dict(zip(bound, at))) for cond in conds)
        return sums.add(operations.softmax(body, bound, at, conds, "log_softmax"), operations.apply(ops.log, included))
    if node.op is ops.det and alone:
        [body], _, bound, _ = reads.opened(base)
        return operations.apply_to_array(ops.logdet, body, bound)
    return argument(base, ops.exp)


def of_product(powers: Powers, summed: list[Index]) -> bool:
    """Apply one rule in place, and tell whether there was one."""
    for base, exponent in powers.factors:
        node = base.node
        rule: Callable[[Powers, list[Index], Expr], bool]
        if base.coef != 1:
            continue
        if exponent < 0 and is_exponential_sum(node):
            rule = _to_sigmoid if isinstance(node, Sum) else _to_softmax
        elif exponent > 0 and node.op is ops.sigmoid:
            rule = _absorb_exp
        elif exponent == 1 and isinstance(node, Softmax):
            rule = _sum_softmax
        elif exponent == 1 and node.op in (ops.inv, ops.adjugate):
            rule = _use_inverse
        elif exponent in (1, 2) and isinstance(node, LeviCivita):
            rule = _contract_epsilons
        else:
            continue
        if rule(powers, summed, base):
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


def _to_sigmoid(powers: Powers, summed: list[Index], total: Expr) -> bool:
    for a, b in itertools.permutations(_exponents(total)):
        numerator = [] if a == ZERO else [(operations.apply(ops.exp, a), 1)]
        if _exchange(powers, [(total, -1), *numerator], operations.apply(ops.sigmoid, sums.subtract(a, b))):
            return True
    return False


def _absorb_exp(powers: Powers, summed: list[Index], sigmoid: Expr) -> bool:
    """exp(-u) * sigmoid(u) is sigmoid(-u)."""
    for base in [base for base in powers.exponents if base.node.op is ops.exp]:
        [u], [v] = reads.opened(sigmoid).children, reads.opened(base).children
        if v.unit == u.unit and abs(v.coef) == abs(u.coef):
            other = operations.apply(ops.sigmoid, reads.scale(u, -1))
            if _exchange(powers, [(sigmoid, 1), (base, -1 if v == u else 1)], other):
                return True
    return False


def _to_softmax(powers: Powers, summed: list[Index], total: Expr) -> bool:
    """exp(a) / Σ exp(b) is an entry of a softmax, or else exp(a - logsumexp(b))."""
    [term], conds, bound, _ = reads.opened(total)
    [b] = reads.opened(term).children
    related = [base for base, p in powers.factors if p > 0 and base.node.op is ops.exp and _share_tensor(base, b)]
    for base in related:
        [a] = reads.opened(base).children
        at = {index: sub for index, sub in zip(b.subs, a.subs) if isinstance(index, Index) and index in bound}
        if len(at) == len(bound) and reads.substitute(b, at) == a:
            softmax = operations.softmax(b, bound, [at[index] for index in bound], conds)
            if all(cond.renamed(at) in powers.conds for cond in conds):
                return _exchange(powers, [(total, -1), (base, 1)], softmax)
    for base in related:
        shifted = sums.subtract(reads.opened(base).children[0], _logsumexp(total))
        return _exchange(powers, [(total, -1), (base, 1)], operations.apply(ops.exp, shifted))
    for base, exponent in powers.factors:
        numerator = exponent == 1 and isinstance(base.node, Product) and base.node.bound
        if numerator and any(f.node.op is ops.exp and p > 0 and _share_tensor(f, b) for f, p in base.node.factors):  # type: ignore[attr-defined]
            products.open_contraction(powers, base, summed)
            return True
    return False


def _share_tensor(left: Expr, right: Expr) -> bool:
    """Whether both are made, by sums and products, from one array; `left` may be under a function."""

    def leaves(nodes: list[Node]) -> set[Node]:
        for node in nodes:
            if isinstance(node, Sum | Product):
                nodes += [child.node for child in node.children if child.node not in nodes]
        return {node for node in nodes if node.dims and not node.bound and isinstance(node, Tensor | Apply)}

    return not leaves([left.node.body.node]).isdisjoint(leaves([right.node]))


def _uses(powers: Powers, index: Sub) -> int:
    subs = [sub for base in powers.exponents for sub in base.subs] + [cond.form for cond in powers.conds]
    return sum(used is index for used in indices_in(subs))


def _runs_alone(powers: Powers, summed: list[Index], sub: Sub, axis: Index, uses: int) -> bool:
    """Whether the subscript is summed over the whole of the axis, and has no further uses."""
    return isinstance(sub, Index) and sub in summed and sub.dim is axis.dim and _uses(powers, sub) == uses


def _sum_softmax(powers: Powers, summed: list[Index], base: Expr) -> bool:
    node = base.node
    at = base.subs[-len(node.bound) :]
    if node.op != "softmax" or node.conds or not all(_runs_alone(powers, summed, *p, 1) for p in zip(at, node.bound)):
        return False
    # Over an empty axis the sum is 0. Another index of that size makes the product, or its result, empty too.
    others = {index.dim for other in powers.exponents for index in other.indices if index not in at}
    others |= {index.dim for other in powers.exponents if isinstance(other.node, Product) for index in other.node.bound}
    if not all(index.dim.fixed or index.dim in others for index in node.bound):
        return False
    powers.multiply(base, -1)
    summed[:] = [index for index in summed if index not in at]
    return True


def _use_inverse(powers: Powers, summed: list[Index], base: Expr) -> bool:
    """A · inv(A) is a delta, and det(A) * inv(A) is the adjugate, which is finite at a singular A."""
    [body], _, bound, at = reads.opened(base)
    is_inverse = base.node.op is ops.inv
    for side in (0, 1):
        if not _runs_alone(powers, summed, at[side], bound[side], 2):
            continue
        for other in [other for other, exponent in powers.factors if exponent == 1 and other.node is body.node]:
            for outer in other.subs:
                entry = reads.substitute(body, {bound[1 - side]: at[side], bound[side]: outer})
                if outer != at[side] and entry == other:
                    summed[:] = [index for index in summed if index is not at[side]]
                    powers.conds.append(compare(outer, "==", at[1 - side]))
                    rest = ONE if is_inverse else operations.apply_to_array(ops.det, body, bound)
                    return _exchange(powers, [(base, 1), (other, 1)], rest)
    if not any(other.node.op is ops.det for other in powers.exponents):
        return False
    det = operations.apply_to_array(ops.det, body, bound)
    exponent = powers.exponents.get(det, 0)
    if not (exponent >= 1 if is_inverse else exponent < 0):
        return False
    powers.multiply(det, -1 if is_inverse else 1)
    return _exchange(
        powers, [(base, 1)], operations.apply_to_array(ops.adjugate if is_inverse else ops.inv, body, bound, at)
    )


def _contract_epsilons(powers: Powers, summed: list[Index], base: Expr) -> bool:
    """Two Levi-Civita symbols that share a summed index are a determinant of deltas."""
    rank = len(base.subs)
    for other, exponent in powers.factors:
        partner = isinstance(other.node, LeviCivita) and len(other.subs) == rank <= 4
        if partner and exponent == 1 + (other == base) and any(s in summed and s in other.subs for s in base.subs):
            terms = []
            for permutation in itertools.permutations(range(rank)):
                sign = (-1) ** sum(a > b for a, b in itertools.combinations(permutation, 2))
                deltas = [compare(sub, "==", other.subs[p]) for sub, p in zip(base.subs, permutation)]
                terms.append(products.where(deltas, reads.number(sign)))
            powers.multiply(base, -1)
            powers.multiply(other, -1)
            powers.multiply(sums.add(*terms))
            return True
    return False

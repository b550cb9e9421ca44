"""The normal form of a product: which deltas contract, and how a sum over indices falls into parts.

In normal form a product either has no summed index, or is one connected contraction.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .canonical import close
from .conditions import Cond, compare, in_range, may_leave_nothing
from .indices import Affine, Dim, Index, Lookup, Sub, atoms_in, combine
from .nodes import Expr, Input, Product, Size
from .powers import Factor, Powers
from .reads import number, touches


def size(dim: Dim) -> Expr:
    """The size of an axis, as a number."""
    return Expr(1, Size.intern(dim, ())) if dim.fixed is None else number(dim.fixed)


def product_node(factors: list[Factor], conds: list[Cond], bound: Sequence[Index] = ()) -> Expr:
    """The node for these factors as they stand."""
    if len(factors) == 1 and factors[0][1] == 1 and not conds and not bound:
        return factors[0][0]
    exponents = [exponent for _, exponent in factors]

    def arrange(bases: list[Expr]) -> tuple[int, Any, tuple[Expr, ...]]:
        sign, signless = 1, []
        for base, exponent in zip(bases, exponents):
            if base.coef == -1 and exponent.denominator == 1:
                sign, base = sign * (-1) ** (exponent.numerator % 2), base.unit
            signless.append((base, exponent))
        signless.sort(key=lambda factor: factor[0].order)
        return sign, tuple([exponent for _, exponent in signless]), tuple([base for base, _ in signless])

    swaps = [pair for cond in conds if (pair := cond.pair) and not pair[0].dim.time]
    tags = [hash(2 * exponent) for exponent in exponents]
    return close(Product, arrange, [base for base, _ in factors], tags, conds, bound, swaps=swaps)


def solve_for_summed(cond: Cond, summed: list[Index]) -> tuple[Index, Sub] | None:
    """A summed index that an equation eliminates, and its value: Σ_j δ[i,j] x[j] is x[i].

    In Σ δ[m, i+k] w[k] e[i] there is none: whether to keep i or k depends on the sizes.
    """
    has_plus_sign = {atom: a > 0 for atom, a in cond.form.terms if isinstance(atom, Index)}
    unknowns = [index for index in has_plus_sign if index in summed]
    solutions = [(index, value) for index in unknowns if (value := cond.solve(index)) is not None]
    for index, value in solutions:
        is_always_in_range = not in_range(value, index.dim)  # no conditions are needed to keep it in range
        if len(unknowns) == 1 or is_always_in_range:
            return index, value
    # If every index is summed, eliminate one that is alone on its side of the equation: m in m == i + k.
    if len(unknowns) == len(has_plus_sign):
        signs = list(has_plus_sign.values())
        return next(((index, value) for index, value in solutions if signs.count(has_plus_sign[index]) == 1), None)
    return None


def solve_for_free(cond: Cond) -> tuple[Index, Sub] | None:
    """A free index that other factors should not use, and its value: δ[i,j] x[j] is written δ[i,j] x[i].

    It is the later of a delta's two, or one equal to a lookup.
    Time indices are left alone, so that each tensor in a recurrence keeps its own.
    """
    if pair := cond.pair:
        return None if pair[1].dim.time else (pair[1], pair[0])
    direct = [atom for atom, _ in cond.form.terms if isinstance(atom, Index)]
    if len(direct) == 1 and not direct[0].dim.time and any(isinstance(a, Lookup) for a in atoms_in([cond.form])):
        value = cond.solve(direct[0])
        return None if value is None else (direct[0], value)
    return None


def has_delta(term: Expr, summed: list[Index]) -> bool:
    """Whether the term has a delta on one of the summed indices."""
    node = term.node
    if not isinstance(node, Product) or node.bound:
        return False
    renaming = dict(zip(node.axes, term.subs))
    return any(cond.op == "==" and touches(cond.renamed(renaming), summed) for cond in node.conds)


def split_contractions(powers: Powers) -> tuple[list[Factor], list[Cond]]:
    """A sum over indices as factors and conditions with no summed index: one factor for each connected contraction.

    Σ_ijk c a[i] b[j] is (Σ_i a[i]) (Σ_j b[j]) K c, where K is the size of the index that nothing uses.
    """
    summed = powers.bound
    factors, conds = powers.factors, _in_free_indices(powers.conds, summed)
    items: list[Expr | Cond] = [*powers.exponents, *conds]
    uses = {item: set(item.indices) for item in items}
    contractions: list[Factor] = []
    while summed:
        own, reach = _connected(summed, list(uses.values()))
        summed = [index for index in summed if index not in own]
        inner_conds = [cond for cond in conds if not uses[cond].isdisjoint(own)]
        # In Σ_j [j < i] x[j] / y[i], y stays under the condition: at i = 0 there are no terms, and y[0] may be 0.
        guarded = {index for cond in inner_conds for index in uses[cond]}.union(own)
        maybe_empty = {index for cond in inner_conds if may_leave_nothing(cond, own) for index in uses[cond]}
        # So does a scalar in Σ_n [mask[n] != 0] x[n] / count, where a lookup may exclude every term.
        is_masked = any(_is_mask(cond, own) for cond in inner_conds)
        inner = []
        # A factor goes inside if it shares an index with this sum or its conditions. One that would give the sum
        # a new axis goes inside only if it shares an index with a condition that may leave the sum empty.
        for base, exponent in factors:
            adds_no_axis = uses[base] <= reach
            belongs_here = not uses[base].isdisjoint(guarded if adds_no_axis else maybe_empty)
            is_masked_scalar = is_masked and not uses[base] and holds_data(base)
            if is_masked_scalar or (belongs_here and uses[base].isdisjoint(summed)):
                inner.append((base, exponent))
        factors = [factor for factor in factors if factor not in inner]
        conds = [cond for cond in conds if cond not in inner_conds]
        contractions.append((product_node(inner, inner_conds, own) if inner or inner_conds else size(own[0].dim), 1))
    return contractions + factors, conds


def _is_mask(cond: Cond, summed: list[Index]) -> bool:
    """Whether the condition tests a lookup, and does not just say where a term is added, as δ[v, token[n]] does."""
    is_scatter = cond.op == "==" and any(index not in summed for index in cond.indices)
    return not is_scatter and any(isinstance(atom, Lookup) for atom in atoms_in([cond.form]))


def holds_data(base: Expr) -> bool:
    """Whether the factor is more than a constant, a size or a count of the entries that a condition keeps."""
    return isinstance(base.node, Input) or bool(base.node.children)


def _in_free_indices(conds: Sequence[Cond], summed: list[Index]) -> list[Cond]:
    """The conds, in free indices where an equation allows: Σ_n δ[i, k[n]] δ[j, k[n]] is δ[i,j] Σ_n δ[i, k[n]].

    Outside the sum, such a delta can contract, and a condition i != j can exclude the entries at which an infinite
    factor, such as 1 / (x[i] - x[j]), would multiply an empty sum and give NaN.
    """
    conds = list(conds)
    for position, (op, form) in enumerate(conds):
        if op != ">=" and touches(conds[position], summed):
            equations = [other.form for k, other in enumerate(conds) if other.op == "==" and k != position]
            forms = (combine([(form, 1), (equation, sign)]) for equation in equations for sign in (1, -1))
            moved = (compare(difference, op, Affine(0)) for difference in forms)
            conds[position] = next((cond for cond in moved if not touches(cond, summed)), conds[position])
    return conds


def _connected(summed: list[Index], uses: list[set[Index]]) -> tuple[list[Index], set[Index]]:
    """The summed indices that factors join to the first, and all the indices of those factors."""
    own, reach = [summed[0]], {summed[0]}
    for index in own:
        for used in uses:
            if index in used:
                reach |= used
        own += [other for other in summed if other in reach and other not in own]
    return own, reach

"""Products and sums over indices. Deltas contract here.

In normal form a product either has no summed index, or is one connected contraction.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from . import identities, reads, sums
from .canonical import close
from .conditions import Cond, compare, conjunction, in_range, may_leave_nothing
from .indices import Affine, Dim, Index, Lookup, Renaming, Sub, atoms_in, combine, indices_in
from .nodes import ZERO, Expr, Product, Rational, Size, Sum
from .powers import Factor, Powers

MOST_OPENED_SUMS = 6  # each bracket that is opened for its delta doubles the terms


def product(factors: Iterable[Factor], conds: Iterable[Cond] = (), bound: Iterable[Index] = ()) -> Expr:
    """Σ over `bound`, where all `conds` hold, of Π base ** exponent."""
    powers, summed = Powers(factors, conds), list(bound)
    while powers.coef:
        if summed:
            _open_contractions(powers, summed)
        if not (powers.conds and _use_conds(powers, summed)) and not identities.of_product(powers, summed):
            break
    if not powers.coef:
        return ZERO
    return reads.scale(_contract(powers, summed) if summed else _closed(powers.factors, powers.conds), powers.coef)


def mul(*factors: Expr) -> Expr:
    return product([(factor, 1) for factor in factors])


def divide(numerator: Expr, denominator: Expr) -> Expr:
    return product([(numerator, 1), (denominator, -1)])


def power(base: Expr, exponent: Rational) -> Expr:
    return product([(base, reads.rational(exponent))])


def contract(factors: Iterable[Expr], bound: Iterable[Index] = (), conds: Iterable[Cond] = ()) -> Expr:
    return product([(factor, 1) for factor in factors], conds, bound)


def where(conds: Iterable[Cond], *factors: Expr) -> Expr:
    return contract(factors, (), conds)


def delta(left: Sub, right: Sub) -> Expr:
    return where([compare(left, "==", right)])


def size(dim: Dim) -> Expr:
    return Expr(1, Size.intern(dim, ())) if dim.fixed is None else reads.number(dim.fixed)


def factored(expr: Expr) -> Powers:
    """The expression as a coefficient, factors and conds. Of indices that a delta joins, factors use the first."""
    powers = Powers([(expr, 1)])
    while powers.conds and _use_conds(powers, []):
        pass
    return powers


def touches(item: Expr | Cond, indices: Sequence[Index] | set[Index]) -> bool:
    return any(index in indices for index in indices_in([item.form] if isinstance(item, Cond) else item.subs))


def open_contraction(powers: Powers, base: Expr, summed: list[Index]) -> None:
    """Make a factor's own sum part of the whole product's."""
    children, conds, bound, _ = reads.opened(base)
    powers.multiply(base, -1)
    powers.conds += conds
    summed += bound
    for child, exponent in zip(children, base.node.op):
        powers.multiply(child, exponent)


def _open_contractions(powers: Powers, summed: list[Index]) -> None:
    for base in list(powers.exponents):
        nested = isinstance(base.node, Product) and base.node.bound and powers.exponents.get(base) == 1
        if nested and touches(base, summed):
            open_contraction(powers, base, summed)


def _use_conds(powers: Powers, summed: list[Index]) -> bool:
    """Tidy the conds and substitute what one equation says. Tells whether anything was substituted."""
    conds = conjunction(powers.conds)
    if conds is None:
        powers.coef = 0
        return False
    powers.conds = conds
    equations = sorted((cond for cond in conds if cond.op == "=="), key=lambda cond: cond.pair is None)
    for cond in equations:
        if solved := _solve_for_summed(cond, summed):
            index, value = solved
            summed.remove(index)
            _substitute(powers, {index: value}, cond, in_range(value, index.dim))
            return True
    for cond in equations:
        if solved := _solve_for_free(cond):
            index, value = solved
            others: list[Expr | Cond] = [*powers.exponents, *(other for other in conds if other is not cond)]
            if any(touches(other, [index]) for other in others):
                _substitute(powers, {index: value}, cond, [cond])
                return True
    return False


def _solve_for_summed(cond: Cond, summed: list[Index]) -> tuple[Index, Sub] | None:
    """A summed index to eliminate. In Σ δ[m, i+k] w[k] e[i] there is none: which to keep depends on the sizes."""
    signs = {atom: a > 0 for atom, a in cond.form.terms if isinstance(atom, Index)}
    unknowns = [index for index in signs if index in summed]
    solutions = [(index, value) for index in unknowns if (value := cond.solve(index)) is not None]
    for index, value in solutions:
        if len(unknowns) == 1 or not in_range(value, index.dim):
            return index, value
    if len(unknowns) == len(signs):
        return next((found for found in solutions if list(signs.values()).count(signs[found[0]]) == 1), None)
    return None


def _solve_for_free(cond: Cond) -> tuple[Index, Sub] | None:
    """An index that other factors should not use: the later of a delta's two, or one equal to a lookup.

    Time indices are left alone, so that each tensor in a recurrence keeps its own.
    """
    if pair := cond.pair:
        return None if pair[1].dim.time else (pair[1], pair[0])
    direct = [atom for atom, _ in cond.form.terms if isinstance(atom, Index)]
    if len(direct) == 1 and not direct[0].dim.time and any(isinstance(a, Lookup) for a in atoms_in([cond.form])):
        value = cond.solve(direct[0])
        return None if value is None else (direct[0], value)
    return None


def _substitute(powers: Powers, renaming: Renaming, used: Cond, replacement: list[Cond]) -> None:
    factors, powers.exponents = powers.factors, {}
    powers.conds = [cond.renamed(renaming) for cond in powers.conds if cond is not used] + replacement
    for base, exponent in factors:
        powers.multiply(reads.substitute(base, renaming), exponent)


def _contract(powers: Powers, summed: list[Index]) -> Expr:
    """Split a sum over indices into its connected parts; an index that nothing uses leaves its size."""
    brackets = [base for base, exponent in powers.factors if exponent == 1 and _hides_delta(base, summed)]
    if 0 < len(brackets) <= MOST_OPENED_SUMS:
        others = [factor for factor in powers.factors if factor[0] != brackets[0]]
        terms = reads.summands(brackets[0])
        plain = sums.add(*[term for term in terms if not _has_delta(term, summed)])
        pieces = [term for term in terms if _has_delta(term, summed)] + [plain]
        return sums.add(*[product([(piece, 1), *others], powers.conds, summed) for piece in pieces])

    factors, conds = powers.factors, _freed(powers.conds, summed)
    items: list[Expr | Cond] = [*powers.exponents, *conds]
    uses = {item: set(item.indices) for item in items}
    parts: list[Factor] = []
    while summed:
        own, reach = _connected(summed, list(uses.values()))
        summed = [index for index in summed if index not in own]
        inner_conds = [cond for cond in conds if not uses[cond].isdisjoint(own)]
        # A factor that the conds may exclude altogether stays under them: it could be infinite there.
        guarded = {index for cond in inner_conds for index in uses[cond]}.union(own)
        emptied = {index for cond in inner_conds if may_leave_nothing(cond, own) for index in uses[cond]}
        inner = [
            (base, exponent)
            for base, exponent in factors
            if not uses[base].isdisjoint(guarded if uses[base] <= reach else emptied) and uses[base].isdisjoint(summed)
        ]
        factors = [factor for factor in factors if factor not in inner]
        conds = [cond for cond in conds if cond not in inner_conds]
        parts.append((_closed(inner, inner_conds, own) if inner or inner_conds else size(own[0].dim), 1))
    return parts[0][0] if len(parts) == 1 and not factors and not conds else product(parts + factors, conds)


def _freed(conds: Sequence[Cond], summed: list[Index]) -> list[Cond]:
    """The conds, in free indices where an equation allows: Σ_n δ[i, k[n]] δ[j, k[n]] is δ[i,j] Σ_n δ[i, k[n]].

    In sight of the whole product, such a delta contracts, and an exclusion keeps a pole from meeting the sum's zero.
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


def _has_delta(term: Expr, summed: list[Index]) -> bool:
    node = term.node
    if not isinstance(node, Product) or node.bound:
        return False
    renaming = dict(zip(node.axes, term.subs))
    return any(cond.op == "==" and touches(cond.renamed(renaming), summed) for cond in node.conds)


def _hides_delta(base: Expr, summed: list[Index]) -> bool:
    if not isinstance(base.node, Sum) or not any(term.node.conds for term in base.node.children):
        return False
    return any(_has_delta(term, summed) for term in reads.summands(base))


def _closed(factors: list[Factor], conds: list[Cond], bound: Sequence[Index] = ()) -> Expr:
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

"""The two kinds of sum in a formula: terms that are added, and `sum[...]` round the factors of a product."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...algebra import build
from ...algebra.conditions import Cond, may_leave_nothing
from ...algebra.indices import Index
from ...algebra.nodes import Rational
from ...syntax import tree as s
from ...syntax.arithmetic import quotient


class Signed(NamedTuple):
    """A written term, with its sign kept apart until it is known where the term will stand."""

    negative: bool
    body: s.Node


def flipped(terms: Sequence[Signed]) -> list[Signed]:
    return [Signed(not negative, body) for negative, body in terms]


def with_differences(terms: Sequence[Signed], subtracts: Callable[[s.Node, s.Node], bool]) -> list[Signed]:
    """The terms with `2 * a - 2 * b` as `2 * (a - b)`, where the user subtracts a and b either way round."""
    done: list[Signed] = []
    for term in terms:
        match [*done[-1:], term]:
            case [(negative, s.Mul((s.Number() as c, s.Read() as a), ())), (other, s.Mul((d, s.Read() as b), ()))] if (
                c == d and negative != other and (subtracts(a, b) or subtracts(b, a))
            ):
                plus, minus = (b, a) if negative else (a, b)
                done[-1] = Signed(False, s.Mul((c, s.Add((plus, s.Neg(minus))))))
            case _:
                done.append(term)
    return done


def added(terms: Sequence[Signed]) -> s.Node:
    """The sum, led by a positive term if it has one. Any other number comes last: `1 - x`, but `x - 1`."""
    first = min(range(len(terms)), key=lambda at: (terms[at].negative, terms[at].negative and _is_number(terms[at])))
    rest = sorted([*terms[:first], *terms[first + 1 :]], key=_is_number)
    parts = tuple(s.Neg(body) if negative else body for negative, body in [terms[first], *rest])
    return s.Add(parts) if len(parts) > 1 else parts[0]


def _is_number(term: Signed) -> bool:
    return all(isinstance(node, s.Number | s.Mul) for node in term.body.walk())


class WrittenFactor(NamedTuple):
    """A factor as syntax, the indices that it uses, whether it divides, and whether it may be infinite."""

    body: s.Node
    indices: frozenset[Index]
    divides: bool = False
    has_pole: bool = False


def product_of(coef: Rational, factors: Sequence[WrittenFactor]) -> s.Node:
    return quotient(coef, [f.body for f in factors if not f.divides], [f.body for f in factors if f.divides])


def with_inner_sums(
    factors: list[WrittenFactor],
    summed: list[Index],
    conds: list[Cond],
    write_sum: Callable[[list[Index], list[Cond], s.Node], s.Node],
) -> tuple[list[WrittenFactor], list[Index]]:
    """Put a sum round the factors of each index that the summation rule would not sum, or that has a condition.

    In `a * W[i,j] * x[j] * sum[k](z[k]**2)`, k gets such a sum. Returns the new factors, and the paired indices such
    as j, which are left to be summed over the whole product.
    """
    explicit = [i for i in summed if not _is_paired(i, factors) or any(i in cond.indices for cond in conds)]
    paired = [index for index in summed if index not in explicit]
    while explicit:
        links = [*(factor.indices for factor in factors), *(frozenset(cond.indices) for cond in conds)]
        group = explicit[:1]  # grows to the indices that must share one sum
        for index in group:
            group += [i for i in explicit if i not in group and any(index in link and i in link for link in links)]
        own_conds = [cond for cond in conds if build.touches(cond, group)]
        emptying = {index for cond in own_conds if may_leave_nothing(cond, group) for index in cond.indices}
        inside, outside = list[WrittenFactor](), list[WrittenFactor]()
        for factor in factors:
            is_summed = not factor.indices.isdisjoint(group)
            # sum[j: j<i](x[j] / d[i]) is 0 at i = 0 even if d[0] is 0, so d[i] stays inside.
            must_vanish_too = factor.has_pole and not factor.indices.isdisjoint(emptying)
            goes_inside = is_summed or (must_vanish_too and factor.indices.isdisjoint(explicit))
            (inside if goes_inside else outside).append(factor)
        nested = [index for index in paired if not any(index in factor.indices for factor in outside)]
        explicit = [index for index in explicit if index not in group]
        paired = [index for index in paired if index not in nested]
        body = write_sum(group, own_conds, write_sum(nested, [], product_of(1, inside)))
        indices = frozenset().union(*(factor.indices for factor in inside), *(cond.indices for cond in own_conds))
        factors = [*outside, WrittenFactor(body, indices.difference(group, nested))]
    return factors, paired


def _is_paired(index: Index, factors: Sequence[WrittenFactor]) -> bool:
    return sum(index in factor.indices for factor in factors if not factor.divides) > 1

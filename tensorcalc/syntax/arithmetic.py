"""Arithmetic on syntax trees: numbers, sums, products, free indices and renaming.

Whatever builds or edits a formula as syntax does it here. Nothing is simplified beyond signs and whole numbers, so the
result still looks like what the user wrote.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeGuard

from .tree import Add, Compare, Index, Mul, Neg, Node, Number, Read, Reduce, spare_letters

_ONE = Number(1)


# Numbers, signs and sums


def number(value: int | Fraction) -> Node:
    """The syntax of a number of either sign."""
    return Neg(Number(-value)) if value < 0 else Number(value)


def negated(node: Node) -> Node:
    """`-x` for `x`, and `x` for `-x`."""
    return node.body if isinstance(node, Neg) else Neg(node)


def plus(terms: Iterable[Node]) -> Node:
    """The terms added in order, without brackets round those that are sums themselves. No terms give 0."""
    flat = [part for term in terms for part in (term.terms if isinstance(term, Add) else [term])]
    if len(flat) > 1:
        return Add(tuple(flat))
    return flat[0] if flat else Number(0)


def summed(indices: Iterable[Index], body: Node, conds: tuple[Compare, ...] = ()) -> Node:
    """`sum[indices: conds](body)`, or the body itself if there are no indices."""
    indices = tuple(indices)
    return Reduce("sum", indices, body, conds) if indices else body


def is_sum(node: Node) -> bool:
    """Whether the node is a `sum[...]` over indices."""
    return isinstance(node, Reduce) and node.op == "sum"


def is_contraction(node: Node) -> TypeGuard[Reduce]:
    """Whether the node is a sum of a product, which is usually written without `sum`: `W[i,j] * x[j]`."""
    return isinstance(node, Reduce) and node.op == "sum" and isinstance(node.body, Mul) and not node.conds


# Products


class Monomial(NamedTuple):
    """coef * factors / divisors, where no factor or divisor is itself a product, a negation or a whole number."""

    coef: Fraction
    factors: list[Node]
    divisors: list[Node]


def split(node: Node) -> Monomial:
    """A product taken apart: `-2 * x / (3 * y)` has the coefficient -2/3, the factor x and the divisor y."""
    coef, factors, divisors = Fraction(1), list[Node](), list[Node]()
    pending = [(node, False)]
    while pending:
        part, divides = pending.pop()
        if isinstance(part, Neg):
            coef = -coef
            pending.append((part.body, divides))
        elif isinstance(part, Mul):
            parts = [(f, divides) for f in part.factors] + [(d, not divides) for d in part.divisors]
            pending += parts[::-1]
        elif isinstance(part, Number) and part.value.denominator == 1 and (part.value or not divides):
            coef = coef / part.value if divides else coef * part.value
        else:
            (divisors if divides else factors).append(part)
    return Monomial(coef, factors, divisors)


def product(factors: Iterable[Node], divisors: Iterable[Node] = ()) -> Node:
    """The factors over the divisors, in the order given. Factors of 1 are left out."""
    above = tuple(factor for factor in factors if factor != _ONE) or (_ONE,)
    below = tuple(divisors)
    return Mul(above, below) if len(above) > 1 or below else above[0]


def join(coef: Fraction | int, factors: Iterable[Node] = (), divisors: Iterable[Node] = ()) -> Node:
    """The inverse of `split`: a product with its sign outside and its numbers first, as `-2 * x / 3 / y`."""
    below = [Number(coef.denominator), *divisors] if coef.denominator != 1 else divisors
    magnitude = product([Number(abs(coef.numerator)), *factors], below)
    return Neg(magnitude) if coef < 0 else magnitude


def quotient(coef: Fraction | int, factors: Sequence[Node] = (), divisors: Sequence[Node] = ()) -> Node:
    """`join` as a printed formula has it: with one denominator, `2 * x / (3 * y)`, and `0.37 * x` for 37/100."""
    if coef < 0:
        return Neg(quotient(-coef, factors, divisors))
    if _was_decimal(coef):
        coef, factors = 1, [Number(coef), *factors]
    whole = join(coef, factors, divisors)
    if isinstance(whole, Mul) and (len(divisors) + (coef.denominator != 1)) > 1:
        return Mul(whole.factors, (Mul(whole.divisors),))
    return whole


def _was_decimal(value: Fraction | int) -> bool:
    """Whether the number can only have come from a decimal: nobody writes 37/100, but many write 1/100 or 3/4."""
    top, bottom = value.numerator, value.denominator
    has_finite_decimal = pow(10, bottom.bit_length(), bottom) == 0
    return top > 1 and bottom > 20 and bottom % 5 == 0 and has_finite_decimal


def times(*factors: Node) -> Node:
    """The flat product, with its signs and whole numbers multiplied out: `2 * x` times `-3 * y` is `-6 * x * y`."""
    return join(*split(Mul(factors)))


def multiplied(node: Node, factors: Sequence[Node] = (), divisors: Sequence[Node] = ()) -> Node:
    """The node with more factors in front and more divisors behind, and otherwise as it was written.

    They go inside a sign, and inside a contraction unless it would capture one of their indices.
    """
    if isinstance(node, Neg):
        return Neg(multiplied(node.body, factors, divisors))
    if is_contraction(node) and set(node.indices).isdisjoint(free_index_nodes(*factors, *divisors)):
        return node.replace(body=multiplied(node.body, factors, divisors))
    own = node if isinstance(node, Mul) else Mul((node,))
    return product([*factors, *own.factors], [*own.divisors, *divisors])


# Indices


def free_indices(*nodes: Node) -> list[str]:
    """The names of the indices that no reduction inside the nodes binds, in order of first use."""
    return list(_first_free_uses(nodes))


def free_index_nodes(*nodes: Node) -> list[Index]:
    """The `free_indices` as nodes, which know their sizes."""
    return list(_first_free_uses(nodes).values())


def _first_free_uses(nodes: Sequence[Node]) -> dict[str, Index]:
    found: dict[str, Index] = {}
    pending = [(node, frozenset[str]()) for node in reversed(nodes)]
    while pending:
        node, bound = pending.pop()
        if isinstance(node, Index):
            if node.name not in bound:
                found.setdefault(node.name, node)
            continue
        if isinstance(node, Reduce):
            bound |= {index.name for index in node.indices}
        pending += [(child, bound) for child in node.children()][::-1]
    return found


def renamed(node: Node, names: Mapping[Index, Index]) -> Node:
    """The node with its free indices replaced, all at once.

    A reduction over one of the new indices takes another letter: j for i in `sum[j](A[i,j])` gives `sum[k](A[j,k])`.
    """
    if isinstance(node, Index):
        return names.get(node, node)
    if isinstance(node, Reduce):
        clashing = [index for index in node.indices if index in names.values()]
        inner = {old: new for old, new in names.items() if old not in node.indices}
        if clashing:
            taken = {part.name for part in (*node.walk(), *names.values()) if isinstance(part, Index)}
            usual = [letter for letter in "kmlnjabcrs" if letter not in taken]
            letters = itertools.chain(usual, spare_letters({*taken, *usual}))
            inner |= {index: Index(letter, index.dim) for index, letter in zip(clashing, letters)}
        names = inner
    return node.map(lambda child: renamed(child, names))


# Moving factors across sums


def hoisted(node: Node) -> Node:
    """The same value with flat products, and in each sum only the factors that it sums.

    `sum[j](2 * a[i] * x[j])` becomes `2 * a[i] * sum[j](x[j])`.
    """
    node = node.map(hoisted)
    if isinstance(node, Reduce) and is_sum(node):
        return _hoist(node)
    return times(node) if isinstance(node, Mul | Neg) else node


def _hoist(total: Reduce) -> Node:
    summed_over = {index.name for index in total.indices}
    in_conditions = set(free_indices(*total.conds)) - summed_over

    def can_leave(factor: Node) -> bool:
        used = set(free_indices(factor))
        is_plain_read = isinstance(factor, Read) and all(isinstance(sub, Index) for sub in factor.subs)
        needs_conditions = not is_plain_read and not used.isdisjoint(in_conditions)  # x[t-1] in sum[j: j<t](...)
        return used.isdisjoint(summed_over) and not needs_conditions

    coef, factors, divisors = split(total.body)
    inside = product([f for f in factors if not can_leave(f)], [d for d in divisors if not can_leave(d)])
    if isinstance(inside, Reduce) and not total.conds and _can_extend(inside, total.indices):
        total, inside = total.replace(indices=total.indices + inside.indices), inside.body
    return join(coef, [*filter(can_leave, factors), total.replace(body=inside)], filter(can_leave, divisors))


def gathered(node: Node) -> Node:
    """The same value with flat products, and with nested sums merged.

    `sum[i](a[i] * sum[j](W[i,j]))` becomes `sum[i,j](a[i] * W[i,j])`.
    """
    node = node.map(gathered)
    if not (isinstance(node, Reduce) and is_sum(node)):
        return times(node) if isinstance(node, Mul | Neg) else node
    coef, factors, divisors = split(node.body)
    for at, inner in enumerate(factors):
        others = [*node.indices, *node.conds, *factors[:at], *factors[at + 1 :], *divisors]
        if isinstance(inner, Reduce) and _can_extend(inner, others):
            body = join(coef, [*factors[:at], inner.body, *factors[at + 1 :]], divisors)
            return gathered(node.replace(indices=node.indices + inner.indices, body=body))
    total = node.replace(body=join(abs(coef), factors, divisors))
    return Neg(total) if coef < 0 else total


def _can_extend(inner: Reduce, others: Iterable[Node]) -> bool:
    """Whether a sum without conditions can extend over the other nodes without capturing an index of theirs."""
    return is_sum(inner) and not inner.conds and set(inner.indices).isdisjoint(free_index_nodes(*others))

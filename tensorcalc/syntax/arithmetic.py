"""Products and sums of syntax nodes, taken apart and put together in the order that print prefers."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from .tree import Add, Compare, Index, Mul, Neg, Node, Number, Read, Reduce


class Term(NamedTuple):
    """coef * factors / divisors, where no factor or divisor is itself a product, a negation or a whole number."""

    coef: Fraction
    factors: list[Node]
    divisors: list[Node]


def split(node: Node) -> Term:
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
    return Term(coef, factors, divisors)


def join(coef: Fraction | int, factors: Iterable[Node], divisors: Iterable[Node] = ()) -> Node:
    """The product, with its sign outside and its numbers first."""
    above, below = [*factors], [*divisors]
    if abs(coef.numerator) != 1 or not above:
        above.insert(0, Number(abs(coef.numerator)))
    if coef.denominator != 1:
        below.insert(0, Number(coef.denominator))
    product = above[0] if len(above) == 1 and not below else Mul(tuple(above), tuple(below))
    return Neg(product) if coef < 0 else product


def times(*factors: Node) -> Node:
    return join(*split(Mul(factors)))


def plus(terms: Iterable[Node]) -> Node:
    flat = [part for term in terms for part in (term.terms if isinstance(term, Add) else [term])]
    return Add(tuple(flat)) if len(flat) > 1 else flat[0] if flat else Number(0)


def summed(indices: Iterable[Index], body: Node, conds: tuple[Compare, ...] = ()) -> Node:
    indices = tuple(indices)
    return Reduce("sum", indices, body, conds) if indices else body


def is_sum(node: Node) -> bool:
    return isinstance(node, Reduce) and node.op == "sum"


def free_indices(*nodes: Node) -> list[str]:
    """The indices that no reduction inside the nodes binds, in order of first use."""
    found: dict[str, None] = {}
    pending = [(node, frozenset[str]()) for node in reversed(nodes)]
    while pending:
        node, bound = pending.pop()
        if isinstance(node, Index) and node.name not in bound:
            found[node.name] = None
        elif isinstance(node, Reduce):
            bound |= {index.name for index in node.indices}
        pending += [(child, bound) for child in node.children()][::-1]
    return list(found)


def hoisted(node: Node) -> Node:
    """The same value with products flattened, signs outside, and each sum holding only the factors that it sums."""
    node = node.map(hoisted)
    if isinstance(node, Reduce) and is_sum(node):
        return _hoist(node)
    return join(*split(node)) if isinstance(node, Mul | Neg) else node


def gathered(node: Node) -> Node:
    """The same value with products flattened, and a sum among the factors of a sum merged with it."""
    node = node.map(gathered)
    if not (isinstance(node, Reduce) and is_sum(node)):
        return join(*split(node)) if isinstance(node, Mul | Neg) else node
    coef, factors, divisors = split(node.body)
    for at, inner in enumerate(factors):
        others = [*node.indices, *node.conds, *factors[:at], *factors[at + 1 :], *divisors]
        if isinstance(inner, Reduce) and _merges(inner, others):
            body = join(coef, [*factors[:at], inner.body, *factors[at + 1 :]], divisors)
            return gathered(node.replace(indices=node.indices + inner.indices, body=body))
    total = node.replace(body=join(abs(coef), factors, divisors))
    return Neg(total) if coef < 0 else total


def _merges(inner: Reduce, others: Iterable[Node]) -> bool:
    """Whether a plain sum can reach over the other nodes without capturing an index of theirs."""
    return is_sum(inner) and not inner.conds and set(free_indices(*inner.indices)).isdisjoint(free_indices(*others))


def _hoist(total: Reduce) -> Node:
    bound = {index.name for index in total.indices}
    guarded = set(free_indices(*total.conds)) - bound

    def leaves(factor: Node) -> bool:
        used = set(free_indices(factor))
        plain = isinstance(factor, Read) and all(isinstance(sub, Index) for sub in factor.subs)
        return not used & bound and (plain or not used & guarded)

    coef, factors, divisors = split(total.body)
    inside = join(1, [f for f in factors if not leaves(f)], [d for d in divisors if not leaves(d)])
    if isinstance(inside, Reduce) and not total.conds and _merges(inside, total.indices):
        total, inside = total.replace(indices=total.indices + inside.indices), inside.body
    return join(coef, [*filter(leaves, factors), total.replace(body=inside)], filter(leaves, divisors))

"""Small changes to a formula, each of which undoes a common mistake.

Each kind of edit is a function of one `Subexpression`. It yields the mistake, in words, and what to put in that place.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from ...ops import BUILTINS
from ...syntax import tree as s
from ...syntax import unparse
from ...syntax.arithmetic import free_index_nodes, multiplied, negated, number, plus, product, renamed

Changes: TypeAlias = Iterable[tuple[str, s.Node]]

_UNARY_FUNCTIONS = [name for name, op in BUILTINS.items() if op.signature == "()->()" and not op.family]


class Subexpression(NamedTuple):
    """A part of a formula, and where it stands."""

    node: Any
    indices: tuple[s.Index, ...]  # those that may be used here
    replaced_by: Callable[[s.Node], s.Node]  # gives the whole formula, with another node in this place
    parent: Any = None
    in_subscript: bool = False

    @property
    def is_term(self) -> bool:
        """Whether it is a whole product, which one more factor could join."""
        return not isinstance(self.parent, s.Mul | s.Neg | s.Pad) and not self.in_subscript


class Edit(NamedTuple):
    mistake: str
    part: Subexpression
    new: s.Node

    def applied(self) -> s.Node:
        """The whole formula after the edit."""
        return self.part.replaced_by(self.new)


def subexpressions(formula: s.Node, indices: tuple[s.Index, ...]) -> Iterator[Subexpression]:
    """Every part of a formula whose free indices are these, the outermost first."""
    queue = [Subexpression(formula, indices, lambda node: node)]
    for part in queue:
        yield part
        node, indices = part.node, part.indices
        if isinstance(node, s.Reduce):
            indices = (*(index for index in indices if index not in node.indices), *node.indices)
        holds_subscripts = part.in_subscript or _holds_only_subscripts(node)
        skipped = len(node.indices) if isinstance(node, s.Reduce | s.Softmax) else 0  # the k of sum[k](…)
        for position, child in list(enumerate(node.children()))[skipped:]:
            is_variable = isinstance(node, s.Diff) and position > 0
            in_subscript = holds_subscripts or is_variable or isinstance(child, s.Compare)
            replaced_by = functools.partial(_with_child, part, position)
            queue.append(Subexpression(child, indices, replaced_by, node, in_subscript))


def _holds_only_subscripts(node: s.Node) -> bool:
    return isinstance(node, s.Read | s.Delta | s.LeviCivita | s.Compare) or s.is_array_call(node)


def _with_child(part: Subexpression, position: int, new: s.Node) -> s.Node:
    """The whole formula, with one child of the part replaced."""
    positions = itertools.count()
    return part.replaced_by(part.node.map(lambda child: new if next(positions) == position else child))


def without(items: Sequence[Any], position: int) -> tuple[Any, ...]:
    return (*items[:position], *items[position + 1 :])


def _is_sum_or_mean(node: s.Node) -> bool:
    return isinstance(node, s.Reduce) and node.op in ("sum", "mean")


def _with_two_indices_exchanged(node: s.Node) -> Iterator[tuple[str, s.Node]]:
    for a, b in itertools.combinations(free_index_nodes(node), 2):
        yield f"{a.name} and {b.name}", renamed(node, {a: b, b: a})


def _transposes(part: Subexpression) -> Changes:
    node = part.node
    if isinstance(node, s.Read | s.Call | s.LeviCivita):
        name = node.name if isinstance(node, s.Read) else unparse(node).rpartition("[")[0]
        for a, b in itertools.combinations(range(len(node.subs)), 2):
            subs = list(node.subs)
            subs[a], subs[b] = subs[b], subs[a]
            mistake = f"a missing transpose of {name}" if len(subs) == 2 else f"swapped indices of {name}"
            yield mistake, node.replace(subs=tuple(subs))


def _transposes_throughout(part: Subexpression) -> Changes:
    def matrix_name(node: s.Node) -> str | None:
        if isinstance(node, s.Read | s.Call) and len(node.subs) == 2 and s.Colon() not in node.subs:
            return node.name if isinstance(node, s.Read) else f"{node.name}({node.array.name})"
        return None

    def transposed(name: str, node: Any) -> Any:
        if matrix_name(node) == name:
            return node.replace(subs=node.subs[::-1])
        return node.map(functools.partial(transposed, name))

    if part.parent is None:
        for name in dict.fromkeys(filter(None, map(matrix_name, part.node.walk()))):
            yield f"a missing transpose of {name}, throughout", transposed(name, part.node)


def _signs(part: Subexpression) -> Changes:
    if part.is_term or (isinstance(part.parent, s.Add) and part.in_subscript):
        yield "a wrong sign", negated(part.node)


def _functions(part: Subexpression) -> Changes:
    node = part.node
    if isinstance(node, s.Call) and len(node.args) == 1 and not s.is_array_call(node):
        written = node.name + "'" * node.primes
        for primes in (node.primes + 1, node.primes - 1):
            if primes >= 0:
                yield f"{written} for {node.name}" + "'" * primes, node.replace(primes=primes)
        for name in _UNARY_FUNCTIONS:
            yield f"{written} for {name}", s.Call(name, node.args)
        yield f"an extra {written}", node.args[0]


def _wrong_indices(part: Subexpression) -> Changes:
    if _holds_only_subscripts(part.node):
        for inner in subexpressions(part.node, part.indices):
            if isinstance(inner.node, s.Index):
                yield from (("a wrong index", inner.replaced_by(other)) for other in part.indices)


def _swapped_indices(part: Subexpression) -> Changes:
    if part.is_term or isinstance(part.node, s.Add):
        yield from ((f"swapped indices {pair}", new) for pair, new in _with_two_indices_exchanged(part.node))


def _sums(part: Subexpression) -> Changes:
    node = part.node
    if _is_sum_or_mean(node):
        other = "mean" if node.op == "sum" else "sum"
        yield f"a {node.op} for a {other}", node.replace(op=other)
        for position, index in enumerate(node.indices):
            rest = node.replace(indices=without(node.indices, position)) if len(node.indices) > 1 else node.body
            for free in part.indices:
                yield f"an extra {node.op} over {index.name}", renamed(rest, {index: free})
    if not part.in_subscript and not isinstance(part.parent, s.Pad):
        outer = {index: index for index in part.indices}  # renaming these gives the new sum a letter of its own
        for index, op in itertools.product(free_index_nodes(node), ("sum", "mean")):
            yield f"a missing {op} over {index.name}", renamed(s.Reduce(op, (index,), node), outer)


def _factors_out_of_sums(part: Subexpression) -> Changes:
    """`w[i] * sum[j](x[j])` for `sum[j](w[j] * x[j])`."""
    total = part.node
    if _is_sum_or_mean(total) and isinstance(total.body, s.Mul):
        factors, divisors = total.body.factors, total.body.divisors
        for (position, factor), index, free in itertools.product(enumerate(factors), total.indices, part.indices):
            outside = renamed(factor, {index: free})
            if set(total.indices).isdisjoint(free_index_nodes(outside)):
                rest = total.replace(body=product(without(factors, position), divisors))
                yield f"{unparse(factor)} belongs outside the {total.op}", s.Mul((outside, rest))


def _factors_into_sums(part: Subexpression) -> Changes:
    """`sum[j](w[j] * x[j])` for `w[i] * sum[j](x[j])`."""
    node = part.node
    for (position, factor), (_, total) in itertools.permutations(enumerate(getattr(node, "factors", ())), 2):
        if _is_sum_or_mean(total):
            for free, index in itertools.product(free_index_nodes(factor), total.indices):
                grown = total.replace(body=multiplied(total.body, [renamed(factor, {free: index})]))
                factors = [grown if other is total else other for other in without(node.factors, position)]
                yield f"{unparse(factor)} belongs inside the {total.op}", product(factors, node.divisors)


def _misplaced_factors(part: Subexpression) -> Changes:
    return itertools.chain(_factors_out_of_sums(part), _factors_into_sums(part))


def _extra_terms_and_factors(part: Subexpression) -> Changes:
    node = part.node
    if isinstance(node, s.Add) and not part.in_subscript:
        for position, term in enumerate(node.terms):
            rest = without(node.terms, position)
            yield f"an extra term {unparse(term)}", s.Add(rest) if len(rest) > 1 else rest[0]
    if isinstance(node, s.Mul) and not part.in_subscript:
        for position, factor in enumerate(node.factors):
            rest = without(node.factors, position)
            yield f"an extra factor of {unparse(factor)}", product(rest, node.divisors)
            yield f"a factor of {unparse(factor)} for a divisor", product(rest, [*node.divisors, factor])
        for position, divisor in enumerate(node.divisors):
            rest = without(node.divisors, position)
            yield f"an extra division by {unparse(divisor)}", product(node.factors, rest)
            yield f"a division by {unparse(divisor)} for a factor", product([*node.factors, divisor], rest)


def _symmetrisations(part: Subexpression) -> Changes:
    is_read = isinstance(part.node, s.Read | s.Pad) or s.is_array_call(part.node)
    if part.is_term or (is_read and not part.in_subscript):
        for pair, exchanged in _with_two_indices_exchanged(part.node):
            both = plus([part.node, exchanged])
            yield f"a missing symmetrisation in {pair}", multiplied(both, divisors=[s.Number(2)])
            yield f"a missing term, with {pair} exchanged", both


def _numbers_and_powers(part: Subexpression) -> Changes:
    node = part.node
    if isinstance(node, s.Pow):
        yield "an extra power", node.base
    if isinstance(node, s.Number):
        what = "subscript" if part.in_subscript else "exponent" if isinstance(part.parent, s.Pow) else "constant"
        for value in (node.value + 1, node.value - 1, node.value * 2, Fraction(node.value, 2), node.value + 2):
            if not part.in_subscript or value.denominator == 1:
                yield f"a wrong {what}", number(value)
    elif isinstance(part.parent, s.Mul) and not part.in_subscript:
        yield from (("a missing power", s.Pow(node, s.Number(exponent))) for exponent in (2, 3))
        yield "a missing square root", s.Call("sqrt", (node,))


def _offsets(part: Subexpression) -> Changes:
    """`h[t-1]` or `h[t+1]` for `h[t]`, and `h[t]` for `h[t-1]`."""
    node = part.node
    if isinstance(node, s.Read) and not s.is_array_call(part.parent):
        for position, sub in enumerate(node.subs):
            options = [plus([sub, number(by)]) for by in (-1, 1)] if isinstance(sub, s.Index) else free_index_nodes(sub)
            for new in options:
                yield "a wrong offset", node.replace(subs=(*node.subs[:position], new, *node.subs[position + 1 :]))


def _conditions(part: Subexpression) -> Changes:
    node = part.node
    if isinstance(node, s.Compare):
        yield from (("a wrong condition", node.replace(op=op)) for op in ("!=", "<", "<=", ">", ">=", "=="))
    if isinstance(node, s.Reduce | s.Softmax | s.Where):
        for position in range(len(node.conds)):
            yield "an extra condition", node.replace(conds=without(node.conds, position))
    if isinstance(node, s.Reduce | s.Softmax):
        for index, other, op in itertools.product(node.indices, [*part.indices, s.Number(0)], ("!=", "<=", ">=")):
            yield "a missing condition", node.replace(conds=(*node.conds, s.Compare(op, index, other)))


LIKELY = (
    _transposes, _transposes_throughout, _signs, _functions, _wrong_indices, _swapped_indices, _extra_terms_and_factors,
    _sums, _symmetrisations,
)  # fmt: skip
UNLIKELY = (_misplaced_factors, _numbers_and_powers, _offsets, _conditions)


def edits(kinds: Iterable[Callable[[Subexpression], Changes]], parts: Sequence[Subexpression]) -> Iterator[Edit]:
    """Each kind of edit in turn, at every part where it changes something. What is padded must stay one entry."""
    for kind, part in itertools.product(kinds, parts):
        for mistake, new in kind(part):
            if new != part.node and (type(new) is type(part.node) or not isinstance(part.parent, s.Pad)):
                yield Edit(mistake, part, new)

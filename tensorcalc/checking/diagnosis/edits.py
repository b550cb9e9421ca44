"""Small changes to a formula, each of which undoes a common mistake, the likeliest first."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias, TypeGuard

from ...ops import BUILTINS
from ...syntax import tree as s
from ...syntax import unparse

Scope: TypeAlias = tuple[s.Index, ...]

_SIMILAR = [name for name, op in BUILTINS.items() if op.signature == "()->()" and not op.family]


class Site(NamedTuple):
    """A part of a formula, the indices that may be used there, and how to put something else in its place."""

    node: Any
    scope: Scope
    put: Callable[[s.Node], s.Node]
    parent: Any = None
    in_subscript: bool = False

    @property
    def is_term(self) -> bool:
        """Whether it is a whole product, which one more factor could join."""
        return not isinstance(self.parent, s.Mul | s.Neg | s.Pad) and not self.in_subscript


class Edit(NamedTuple):
    mistake: str
    site: Site
    new: s.Node


def sites(node: s.Node, scope: Scope, put: Callable[[s.Node], s.Node] = lambda node: node) -> Iterator[Site]:
    """Every part of a formula, the outermost first."""
    queue = [Site(node, scope, put)]
    for site in queue:
        yield site
        node, scope = site.node, site.scope
        if isinstance(node, s.Reduce):
            scope = (*(index for index in scope if index not in node.indices), *node.indices)
        inside = site.in_subscript or _has_subscripts(node)
        binders = len(node.indices) if isinstance(node, s.Reduce | s.Softmax) else 0
        for place, child in list(enumerate(node.children()))[binders:]:
            subscript = inside or isinstance(child, s.Compare) or (isinstance(node, s.Diff) and place > 0)
            queue.append(Site(child, scope, functools.partial(_put_child, site, place), node, subscript))


def _has_subscripts(node: s.Node) -> bool:
    """Whether all that is inside the node is subscripts."""
    return isinstance(node, s.Read | s.Delta | s.LeviCivita | s.Compare) or s.is_array_call(node)


def _put_child(site: Site, place: int, new: s.Node) -> s.Node:
    places = itertools.count()
    return site.put(site.node.map(lambda child: new if next(places) == place else child))


def free_indices(node: s.Node) -> list[s.Index]:
    if isinstance(node, s.Index):
        return [node]
    bound = node.indices if isinstance(node, s.Reduce) else ()
    return list(dict.fromkeys(i for child in node.children() for i in free_indices(child) if i not in bound))


def renamed(node: s.Node, names: dict[s.Index, s.Index]) -> s.Node:
    """The formula with its free indices replaced, all at once."""
    if isinstance(node, s.Index):
        return names.get(node, node)
    if isinstance(node, s.Reduce):
        taken = {part.name for part in (*node.walk(), *names.values()) if isinstance(part, s.Index)}
        spare = (s.Index(name) for name in [*"kmlnjabcrs", *(f"k{n}" for n in range(99))] if name not in taken)
        captors = [index for index in node.indices if index in names.values()]
        names = {old: new for old, new in names.items() if old not in node.indices}
        names |= {index: next(spare).replace(dim=index.dim) for index in captors}
    return node.map(lambda child: renamed(child, names))


def negated(node: s.Node) -> s.Node:
    return node.body if isinstance(node, s.Neg) else s.Neg(node)


def number(value: int | Fraction) -> s.Node:
    return s.Neg(s.Number(-value)) if value < 0 else s.Number(value)


def is_contraction(node: s.Node) -> TypeGuard[s.Reduce]:
    """Whether the node is a sum of a product, which is usually written without `sum`."""
    return isinstance(node, s.Reduce) and node.op == "sum" and isinstance(node.body, s.Mul) and not node.conds


def times(node: s.Node, factors: Sequence[s.Node] = (), divisors: Sequence[s.Node] = ()) -> s.Node:
    if isinstance(node, s.Neg):
        return s.Neg(times(node.body, factors, divisors))
    if is_contraction(node) and set(node.indices).isdisjoint(free_indices(s.Mul((*factors, *divisors)))):
        return node.replace(body=times(node.body, factors, divisors))
    own = node if isinstance(node, s.Mul) else s.Mul((node,))
    return _product([*factors, *own.factors], [*own.divisors, *divisors])


def plus(node: s.Node, other: s.Node) -> s.Node:
    return s.Add(tuple(term for part in (node, other) for term in (part.terms if isinstance(part, s.Add) else [part])))


def _product(factors: Sequence[s.Node], divisors: Sequence[s.Node]) -> s.Node:
    factors = [factor for factor in factors if factor != s.Number(1)] or [s.Number(1)]
    return s.Mul(tuple(factors), tuple(divisors)) if len(factors) + len(divisors) > 1 else factors[0]


def _less(parts: Sequence[Any], place: int) -> tuple[Any, ...]:
    return (*parts[:place], *parts[place + 1 :])


def _exchanges(site: Site) -> Iterator[tuple[str, s.Node]]:
    for a, b in itertools.combinations(free_indices(site.node), 2):
        yield f"{a.name} and {b.name}", renamed(site.node, {a: b, b: a})


Changes: TypeAlias = Iterable[tuple[str, s.Node]]


def _transposes(site: Site) -> Changes:
    node = site.node
    if isinstance(node, s.Read | s.Call | s.LeviCivita):
        name = node.name if isinstance(node, s.Read) else unparse(node).rpartition("[")[0]
        for a, b in itertools.combinations(range(len(node.subs)), 2):
            subs = list(node.subs)
            subs[a], subs[b] = subs[b], subs[a]
            mistake = f"a missing transpose of {name}" if len(subs) == 2 else f"swapped indices of {name}"
            yield mistake, node.replace(subs=tuple(subs))


def _transposes_throughout(site: Site) -> Changes:
    def matrix(node: s.Node) -> str | None:
        if isinstance(node, s.Read | s.Call) and len(node.subs) == 2 and s.Colon() not in node.subs:
            return node.name if isinstance(node, s.Read) else f"{node.name}({node.array.name})"
        return None

    def transposed(name: str, node: Any) -> Any:
        return (
            node.replace(subs=node.subs[::-1])
            if matrix(node) == name
            else node.map(functools.partial(transposed, name))
        )

    for name in dict.fromkeys(filter(None, map(matrix, site.node.walk()))) if site.parent is None else ():
        yield f"a missing transpose of {name}, throughout", transposed(name, site.node)


def _signs(site: Site) -> Changes:
    if site.is_term or (isinstance(site.parent, s.Add) and site.in_subscript):
        yield "a wrong sign", negated(site.node)


def _functions(site: Site) -> Changes:
    if isinstance(node := site.node, s.Call) and len(node.args) == 1 and not s.is_array_call(node):
        written = node.name + "'" * node.primes
        for primes in (node.primes + 1, node.primes - 1)[: 1 + bool(node.primes)]:
            yield f"{written} for {node.name}" + "'" * primes, node.replace(primes=primes)
        for name in _SIMILAR:
            yield f"{written} for {name}", s.Call(name, node.args)
        yield f"an extra {written}", node.args[0]


def _wrong_indices(site: Site) -> Changes:
    node = site.node
    if _has_subscripts(node):
        for inner in sites(node, site.scope):
            if isinstance(inner.node, s.Index):
                yield from (("a wrong index", inner.put(other)) for other in site.scope)


def _swapped_indices(site: Site) -> Changes:
    if site.is_term or isinstance(site.node, s.Add):
        yield from ((f"swapped indices {pair}", new) for pair, new in _exchanges(site))


def _sums(site: Site) -> Changes:
    node = site.node
    if isinstance(node, s.Reduce) and node.op in ("sum", "mean"):
        other = "mean" if node.op == "sum" else "sum"
        yield f"a {node.op} for a {other}", node.replace(op=other)
        for place, index in enumerate(node.indices):
            rest = node.replace(indices=_less(node.indices, place)) if len(node.indices) > 1 else node.body
            for free in site.scope:
                yield f"an extra {node.op} over {index.name}", renamed(rest, {index: free})
    if not site.in_subscript and not isinstance(site.parent, s.Pad):
        for index, op in itertools.product(free_indices(node), ("sum", "mean")):
            reduction = s.Reduce(op, (index,), node)
            yield f"a missing {op} over {index.name}", renamed(reduction, dict(zip(site.scope, site.scope)))


def _misplaced_factors(site: Site) -> Changes:
    """A factor on the wrong side of a sum, where it has the wrong index."""
    node = site.node
    total = node if isinstance(node, s.Reduce) and node.op in ("sum", "mean") else None
    if total and isinstance(total.body, s.Mul):
        for (place, factor), index, free in itertools.product(enumerate(total.body.factors), total.indices, site.scope):
            outside = renamed(factor, {index: free})
            if set(total.indices).isdisjoint(free_indices(outside)):
                rest = total.replace(body=_product(_less(total.body.factors, place), total.body.divisors))
                yield f"{unparse(factor)} belongs outside the {total.op}", s.Mul((outside, rest))
    for (place, factor), (_, total) in itertools.permutations(enumerate(getattr(node, "factors", ())), 2):
        if isinstance(total, s.Reduce) and total.op in ("sum", "mean"):
            for free, index in itertools.product(free_indices(factor), total.indices):
                grown = total.replace(body=times(total.body, [renamed(factor, {free: index})]))
                factors = [grown if other is total else other for other in _less(node.factors, place)]
                yield f"{unparse(factor)} belongs inside the {total.op}", _product(factors, node.divisors)


def _extras(site: Site) -> Changes:
    node = site.node
    if isinstance(node, s.Add) and not site.in_subscript:
        for place, term in enumerate(node.terms):
            rest = _less(node.terms, place)
            yield f"an extra term {unparse(term)}", s.Add(rest) if len(rest) > 1 else rest[0]
    if isinstance(node, s.Mul) and not site.in_subscript:
        for place, factor in enumerate(node.factors):
            rest = _less(node.factors, place)
            yield f"an extra factor of {unparse(factor)}", _product(rest, node.divisors)
            yield f"a factor of {unparse(factor)} for a divisor", _product(rest, [*node.divisors, factor])
        for place, divisor in enumerate(node.divisors):
            rest = _less(node.divisors, place)
            yield f"an extra division by {unparse(divisor)}", _product(node.factors, rest)
            yield f"a division by {unparse(divisor)} for a factor", _product([*node.factors, divisor], rest)


def _symmetrisations(site: Site) -> Changes:
    is_read = isinstance(site.node, s.Read) or s.is_array_call(site.node)
    if site.is_term or (is_read and not site.in_subscript):
        for pair, new in _exchanges(site):
            both = plus(site.node, new)
            yield f"a missing symmetrisation in {pair}", times(both, divisors=[s.Number(2)])
            yield f"a missing term, with {pair} exchanged", both


def _numbers(site: Site) -> Changes:
    node = site.node
    if isinstance(node, s.Pow):
        yield "an extra power", node.base
    if isinstance(node, s.Number):
        what = "subscript" if site.in_subscript else "exponent" if isinstance(site.parent, s.Pow) else "constant"
        for value in (node.value + 1, node.value - 1, node.value * 2, Fraction(node.value, 2), node.value + 2):
            if not site.in_subscript or value.denominator == 1:
                yield f"a wrong {what}", number(value)
    elif isinstance(site.parent, s.Mul) and not site.in_subscript:
        yield from (("a missing power", s.Pow(node, s.Number(exponent))) for exponent in (2, 3))
        yield "a missing square root", s.Call("sqrt", (node,))


def _offsets(site: Site) -> Changes:
    node = site.node
    if isinstance(node, s.Read) and not s.is_array_call(site.parent):
        for place, sub in enumerate(node.subs):
            options = [plus(sub, number(by)) for by in (-1, 1)] if isinstance(sub, s.Index) else free_indices(sub)
            for new in options:
                yield "a wrong offset", node.replace(subs=(*node.subs[:place], new, *node.subs[place + 1 :]))


def _conditions(site: Site) -> Changes:
    node = site.node
    if isinstance(node, s.Compare):
        yield from (("a wrong condition", node.replace(op=op)) for op in ("!=", "<", "<=", ">", ">=", "=="))
    if isinstance(node, s.Reduce | s.Softmax | s.Where):
        for place in range(len(node.conds)):
            yield "an extra condition", node.replace(conds=_less(node.conds, place))
    if isinstance(node, s.Reduce | s.Softmax):
        for index, other, op in itertools.product(node.indices, [*site.scope, s.Number(0)], ("!=", "<=", ">=")):
            yield "a missing condition", node.replace(conds=(*node.conds, s.Compare(op, index, other)))


LIKELY = (
    _transposes, _transposes_throughout, _signs, _functions, _wrong_indices, _swapped_indices, _extras, _sums,
    _symmetrisations,
)  # fmt: skip
UNLIKELY = (_misplaced_factors, _numbers, _offsets, _conditions)


def edits(kinds: Iterable[Callable[[Site], Changes]], places: Sequence[Site]) -> Iterator[Edit]:
    for kind, site in itertools.product(kinds, places):
        yield from (Edit(mistake, site, new) for mistake, new in kind(site) if new != site.node)

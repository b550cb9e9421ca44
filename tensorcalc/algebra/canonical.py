"""Closing an indexed expression into a node: number its indices so that equal expressions become one object.

Indices are told apart by colour refinement. An index's colour is a hash, at first of its dim, then also of where it is
used and of the colours beside it there. Where that leaves two alike, each way of ordering them is tried, and the ways
that give the same node are its symmetries.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .conditions import Cond
from .indices import Index, Lookup, Sub, fingerprint, order, rename
from .nodes import ZERO, Expr, Node, Rational, Symmetry

Arrange = Callable[[list[Expr]], tuple[int, Any, tuple[Expr, ...]]]
"""Puts renumbered children in their canonical order: gives a sign, the node's op and its children."""
Uses = list[tuple[int, Index]]
"""The indices of one child or cond, each with its role: a hash of where it stands, whatever its name."""

MOST_SYMMETRIES = 48  # beyond this, equal expressions may be distinct nodes, which costs only sharing


def oriented(coef: Rational, node: Node, subs: tuple[Sub, ...]) -> Expr:
    """coef * node[subs], in the first of the spellings that the node's symmetries allow."""
    if not node.symmetries:
        return Expr(coef, node, subs)
    keys = [order(sub) for sub in subs]
    best, best_key = Expr(coef, node, subs), keys
    for permutation, sign in node.symmetries:
        key = [keys[p] for p in permutation]
        if key < best_key:
            best, best_key = Expr(sign * coef, node, tuple([subs[p] for p in permutation])), key
        elif sign < 0 and all(subs[p] == sub for p, sub in zip(permutation, subs)):
            return ZERO
    return best


def swap(rank: int, a: int, b: int, sign: int = 1) -> Symmetry:
    return tuple(b if p == a else a if p == b else p for p in range(rank)), sign


def group(generators: Sequence[Symmetry]) -> tuple[Symmetry, ...]:
    """The symmetries that follow from the given ones, without the identity."""
    found = list(dict.fromkeys(generators))
    for first, sign in found:
        for second, other_sign in generators:
            both = (tuple(first[p] for p in second), sign * other_sign)
            if both not in found and len(found) < MOST_SYMMETRIES:
                found.append(both)
    return tuple((p, sign) for p, sign in found if sign < 0 or p != tuple(range(len(p))))


def close(
    kind: type[Node],
    arrange: Arrange,
    children: Sequence[Expr],
    tags: Sequence[int],
    conds: Sequence[Cond] = (),
    bound: Sequence[Index] = (),
    at: Sequence[Sub] = (),
    swaps: Sequence[tuple[Index, Index]] = (),
    ordered: bool = False,
    along: Sequence[Index] = (),
) -> Expr:
    """Intern a node and read it at the free indices of its children and conds.

    Children with equal `tags` may change places, and so may `bound` indices unless they are `ordered`. A node has
    one more axis for each bound index in `along`, and is read there `at`.
    `swaps` are pairs of axes known to be interchangeable.
    """
    items = [_uses(child, tag) for child, tag in zip(children, tags)]
    items += [_roles(cond.form, ord(cond.op[0]), cond.op == ">=") for cond in conds]
    colours = {index: index.dim.key for item in items for _, index in item}
    for position, index in enumerate(bound):
        colours[index] = hash((index.dim.key, position if ordered else -1))
    # With at most one free index, and no bound ones to reorder, there is only one numbering.
    simple = len(colours) - len(bound) < 2 and (ordered or len(bound) < 2)
    candidates = []
    for labelling in [colours] if simple else itertools.islice(_labellings(colours, items), MOST_SYMMETRIES):
        ranked = sorted(labelling, key=labelling.__getitem__)
        free = [index for index in ranked if index not in bound]
        summed = bound if ordered else [index for index in ranked if index in bound]
        slots = {index: index.dim.slot(p) for p, index in enumerate(free)}
        slots |= {index: index.dim.slot(p) for p, index in enumerate(summed, len(free) + len(at))}
        renamed = [oriented(c.coef, c.node, tuple([rename(sub, slots) for sub in c.subs])) for c in children]
        sign, op, arranged = arrange(renamed)
        relations = tuple(sorted([cond.renamed(slots) for cond in conds], key=lambda cond: cond.order))
        candidates.append((sign, free, op, arranged, relations, tuple([slots[index] for index in summed])))
    if len(candidates) > 1:
        candidates.sort(key=lambda c: ([child.order for child in c[3]], [cond.order for cond in c[4]]))
    sign, free, op, arranged, relations, summed = best = candidates[0]
    axes = [*free, *along]
    symmetries = [swap(len(axes), axes.index(i), axes.index(j)) for i, j in swaps]
    # Another numbering with the same op, children, conds and summed indices is a symmetry of the node.
    for other in candidates[1:]:
        if other[2:] == best[2:]:
            symmetries.append(((*map(free.index, other[1]), *range(len(free), len(axes))), sign * other[0]))
    node = kind.intern(op, tuple([index.dim for index in axes]), arranged, relations, summed, group(symmetries))
    return oriented(sign, node, (*free, *at))


def _uses(child: Expr, tag: int) -> Uses:
    """Each use of an index, with a role that does not depend on its name."""
    uses: Uses = []
    symmetries = child.node.symmetries
    for axis, sub in enumerate(child.subs):
        orbit = min(axis, *[p[axis] for p, _ in symmetries]) if symmetries else axis
        role = hash((tag, child.node.key, orbit))
        uses += [(role, sub)] if isinstance(sub, Index) else _roles(sub, role, True)
    return uses


def _roles(sub: Sub, role: int, signed: bool) -> Uses:
    if isinstance(sub, Index):
        return [(role, sub)]
    uses: Uses = []
    for atom, a in sub.terms:
        # Doubled, since hash(-1) == hash(-2) in CPython.
        inner = hash((role, 2 * a, 2 * sub.const) if signed else (role, abs(a), abs(sub.const)))
        if isinstance(atom, Index):
            uses.append((inner, atom))
        elif isinstance(atom, Lookup):
            for axis, nested in enumerate(atom.subs):
                uses += _roles(nested, hash((inner, fingerprint(atom.name), axis)), True)
    return uses


def _labellings(colours: dict[Index, int], items: list[Uses]) -> Iterator[dict[Index, int]]:
    """Each way to give all indices different colours that respects how they are used."""
    classes = len(set(colours.values()))
    while classes < len(colours):
        seen: dict[Index, list[int]] = {index: [] for index in colours}
        for item in items:
            colour = hash(tuple(sorted([hash((role, colours[index])) for role, index in item])))
            for role, index in item:
                seen[index].append(hash((colour, role)))
        colours = {index: hash((colour, *sorted(seen[index]))) for index, colour in colours.items()}
        before, classes = classes, len(set(colours.values()))
        if classes == before:
            values = list(colours.values())
            tie = min(colour for colour in values if values.count(colour) > 1)
            for index in [index for index, colour in colours.items() if colour == tie]:
                yield from _labellings(colours | {index: hash((tie, 1))}, items)
            return
    yield colours

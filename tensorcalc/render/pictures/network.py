"""The tensor network of a formula: a box for each factor, a wire for each index, and nothing but wire for a delta."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from ...errors import TensorCalcError
from ...formula import formula
from ...syntax import Program
from ...syntax import tree as s
from ...syntax.arithmetic import free_indices, is_sum, join, renamed, split, times
from .labels import Labels, wrapped
from .layout import Box, Line, Panel, alone, laid_out
from .svg import Picture, picture

_MOST_TERMS = 8  # that multiplying out the brackets of one product may make
_MOST_NETWORKS = 100
_WIDEST_ROW = 900


class _Product(NamedTuple):
    """coef times the factors, summed over every index that is not on the left."""

    coef: Fraction
    factors: list[s.Node]


def diagram(program: Program, name: str) -> Picture:
    """One row for each statement of the printed formula, and one network for each of its terms."""
    defines = [line for line in formula(program, name, explicit=True) if isinstance(line, s.Define)]
    sums = [_products(line.body, set(free_indices(line.target))) for line in defines]
    if sum(map(len, sums)) > _MOST_NETWORKS:
        cause = f"the formula of {name} has more than {_MOST_NETWORKS} terms, which is too many to draw"
        raise TensorCalcError(cause, program.span(name), "Define the adjoints in between, and draw one of those.")
    labels = Labels(defines)
    rows: list[list[Panel]] = []
    for line, terms in zip(defines, sums):
        rows.append([alone(Box("result", (labels.side(line.target),)))])
        for term in terms:
            signs = "−" if term.coef < 0 else "+"
            if term is terms[0]:
                signs = "=" + signs.strip("+")
            panels = [alone(Box("sign", (sign,))) for sign in signs]
            panels += _network(term, free_indices(line.target) if term.factors != [s.Number(0)] else [], labels)
            if term is not terms[0] and sum(panel.size[0] for panel in rows[-1] + panels) > _WIDEST_ROW:
                rows.append([])
            rows[-1] += panels
    return picture(f"the tensor network of {name}", rows)


def _products(node: s.Node, taken: set[str]) -> list[_Product]:
    """The node as a sum of products. Brackets are multiplied out where they hide a delta or a sum.

    Each summed index gets a name that is not in `taken`, by adding primes, and that name is added to `taken`.
    """
    if isinstance(node, s.Add):
        names = [set(taken) for _ in node.terms]
        products = [product for term, own in zip(node.terms, names) for product in _products(term, own)]
        taken.update(*names)
        return products
    if isinstance(node, s.Reduce) and is_sum(node):
        body: s.Node = s.Where(node.conds, node.body) if node.conds else node.body
        summed = []
        for index in node.indices:
            summed.append(next(name for n in itertools.count() if (name := index.name + "′" * n) not in taken))
            taken.add(summed[-1])
            if summed[-1] != index.name:
                body = renamed(body, {index: s.Index(summed[-1])})
        products = _products(body, taken)
        if all({*summed} <= {*free_indices(*product.factors)} for product in products):
            return products
    elif isinstance(node, s.Where):
        bracket = s.Where(node.conds, s.Number(1))
        return [_Product(coef, [bracket, *factors]) for coef, factors in _products(node.body, taken)]
    elif isinstance(node, s.Mul | s.Neg):
        coef, factors, divisors = split(node)
        choices = [_products(f, taken) if _hides_wires(f) else [_Product(Fraction(1), [f])] for f in factors]
        if math.prod(map(len, choices)) > _MOST_TERMS:
            choices = [[_Product(Fraction(1), [factor])] for factor in factors]
        below = [join(1, [], [divisor]) for divisor in divisors]
        return [
            _Product(coef * math.prod(p.coef for p in choice), [*(f for p in choice for f in p.factors), *below])
            for choice in itertools.product(*choices)
        ]
    return [_Product(Fraction(1), [node])]


def _hides_wires(node: s.Node) -> bool:
    return any(isinstance(part, s.Delta) or is_sum(part) for part in node.walk())


def _network(product: _Product, free: Sequence[str], labels: Labels) -> list[Panel]:
    """One product: a panel for its scalar factors, and one for its tensors with their wires."""
    wire_of = {name: name for name in [*free, *free_indices(*product.factors)]}
    numbers: list[s.Node] = []
    tensors: list[s.Node] = []
    for factor in product.factors:
        match factor:
            case s.Delta((s.Index(a), s.Index(b))) if wire_of[a] != wire_of[b]:
                wire_of = {name: wire_of[a] if wire == wire_of[b] else wire for name, wire in wire_of.items()}
            case _:
                (tensors if free_indices(factor) else numbers).append(factor)
    ends: dict[str, list[Box]] = defaultdict(list)
    for name in free:
        ends[wire_of[name]].append(Box("index", (labels.side(s.Index(name)),)))
    for factor in tensors:
        box = Box("tensor", wrapped(labels.side(factor)))
        subs = factor.subs if isinstance(factor, s.Read) else [factor]
        for name in (name for sub in subs for name in free_indices(sub)):
            ends[wire_of[name]].append(box)
    lines = []
    for name, boxes in ends.items():
        if len(boxes) != 2:  # a dot makes all its wires one index; at the end of one wire, it is a vector of ones
            joint = Box("dot")
        elif "index" in (boxes[0].style, boxes[1].style):
            joint = boxes.pop()
        else:
            joint = Box("index", (labels.side(s.Index(name)),))
        lines += [Line(box, joint) for box in boxes]
    scale = times(join(abs(product.coef)), *numbers)
    panels = [alone(Box("input", wrapped(labels.side(scale))))] if scale != s.Number(1) or not lines else []
    return [*panels, laid_out(_left_to_right(lines), lines, downward=False)] if lines else panels


def _left_to_right(lines: list[Line]) -> list[Box]:
    """The boxes, breadth first from the first open wire. Turns each line to lead away from it."""
    order: list[Box] = []
    for start in (line.tail for line in lines):
        reached = [start] if start not in order else []
        for box in reached:
            neighbours = (
                line.head if line.tail is box else line.tail for line in lines if box in (line.tail, line.head)
            )
            reached += [other for other in dict.fromkeys(neighbours) if other not in reached]
        order += reached
    for line in lines:
        line.tail, line.head = sorted((line.tail, line.head), key=order.index)
    return order

"""Writing out the functions that stay whole while derivatives are taken: the user's, and powers with any exponent."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from ..algebra import build, graph
from ..algebra.indices import Index
from ..algebra.nodes import ARGUMENT, ONE, Apply, Expr, Named, Node
from .sweeps import Forward


def expand_functions(exprs: Iterable[Expr], formulas: Mapping[str, Expr] | None = None) -> list[Expr]:
    """The expressions in built-in functions. `formulas` binds unknown functions; any others stay."""

    def rule(node: Node, args: list[Expr]) -> Expr | None:
        if not isinstance(node, Apply):
            return None
        function = node.op
        if not function.user:
            return expand_power(function.orders, args) if function.name == "pow" and function.orders else None
        formula = function.formula or (formulas or {}).get(function.name)
        if formula is None:
            return None
        return instantiate(expand_functions([_derivative(formula, sum(function.orders))], formulas)[0], args[0])

    return graph.rewrite(exprs, rule)


def _derivative(formula: Expr, order: int) -> Expr:
    for _ in range(order):
        terms = Forward(ARGUMENT.node, [ONE], {}).signal(formula.node)
        formula = graph.replaced(formula, {formula.node: build.add(*terms)})
    return formula


def instantiate(formula: Expr, arg: Expr, order: int = 0) -> Expr:
    """A derivative of a formula in `ARGUMENT`, at `arg`."""
    fresh = {index: Index(index.dim) for index in arg.indices}  # nothing inside the formula can capture these

    def rule(node: Node, children: list[Expr]) -> Expr | None:
        return children[0] if isinstance(node, Named) and children[0] != node.body else None

    [value] = graph.rewrite([_derivative(formula, order)], rule, {ARGUMENT.node: build.substitute(arg, fresh)})
    return build.substitute(value, {new: old for old, new in fresh.items()})


def expand_power(orders: Sequence[int], args: Sequence[Expr], limits: bool = True) -> Expr:
    """A derivative of x ** p, by Leibniz's rule on p (p - 1) ... (p - m + 1) * x ** (p - m).

    With `limits`, a factor that is 0 wins over an infinite one at x = 0.
    """
    (by_base, by_exponent), (x, p) = orders, args

    def times(a: Expr, b: Expr) -> Expr:
        return build.apply("absorb", a, b) if limits and ONE.node not in (a.node, b.node) else build.mul(a, b)

    falling = [build.subtract(p, build.number(k)) for k in range(by_base)]
    lowered = build.apply("pow", x, build.subtract(p, build.number(by_base)))
    terms = []
    for j in range(min(by_base, by_exponent) + 1):
        polynomial = build.add(*[build.mul(*kept) for kept in itertools.combinations(falling, by_base - j)])
        term = times(polynomial, times(lowered, build.power(build.apply("log", x), by_exponent - j)))
        terms.append(build.scale(term, math.perm(by_exponent, j)))
    return build.add(*terms)

"""Puts back inside a sum the squared divisors that the algebra took out of it.

The slope of Σ_t n[t] * (1 - n[t] / K) by K is (Σ_t n[t]**2) / K**2. In float32 that sum overflows at n = 1e20, though
each n[t] / K is near 1. Once the divisor is a factor of the terms, `ratios` can order the divisions.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..algebra import build
from ..algebra.graph import rewrite, walk
from ..algebra.nodes import Expr, Named, Node, Product, Sum
from ..algebra.powers import Factor, Powers
from ..algebra.products import holds_data, product_node

DEEPEST_SUM = 4  # how many brackets and helpers deep a divisor is taken


def with_divisors_inside(exprs: Sequence[Expr]) -> list[Expr]:
    def rule(node: Node, children: list[Expr]) -> Expr | None:
        if not _has_squared_divisor(node):
            return None
        return _moved_inside(list(zip(children, node.op)), DEEPEST_SUM)

    is_needed = any(map(_has_squared_divisor, walk(expr.node for expr in exprs)))
    return rewrite(exprs, rule) if is_needed else list(exprs)


def _has_squared_divisor(node: Node) -> bool:
    return isinstance(node, Product) and not node.bound and not node.conds and any(map(_is_squared, node.factors))


def _is_squared(factor: Factor) -> bool:
    """Whether the factor is a whole power of a divisor that depends on the inputs. That of a norm is not whole."""
    base, exponent = factor
    return exponent <= -2 and exponent.denominator == 1 and holds_data(base)


def _moved_inside(factors: Sequence[Factor], depth: int) -> Expr | None:
    """The product, with its squared divisors inside the first factor that can take them; or None."""
    for base, exponent in factors:
        divisors = [factor for factor in filter(_is_squared, factors) if set(factor[0].indices) <= set(base.indices)]
        if exponent == 1 and divisors and (quotient := _divided(base, divisors, depth)):
            others = [factor for factor in factors if factor not in divisors and factor[0] != base]
            return build.product([(quotient, 1), *others])
    return None


def _divided(expr: Expr, divisors: Sequence[Factor], depth: int) -> Expr | None:
    """The quotient, term by term, if the expression is a sum of products; or None.

    The user's definitions are computed in any case, and a matrix product is too dear to compute a second time.
    """
    node = expr.node
    is_helper = isinstance(node, Named) and not node.name
    if not depth or not (is_helper or isinstance(node, Sum | Product)):
        return None
    children, conds, bound, _ = build.opened(expr)
    if not isinstance(node, Product):
        terms = [_divided(child, divisors, depth - 1) for child in children]
        return build.scale(build.add(*filter(None, terms)), expr.coef) if all(terms) else None
    powers = Powers([*zip(children, node.op), *divisors], conds, bound)
    is_one_pass = any(len(child.indices) == len(node.axes) + len(bound) for child in children)
    if not is_one_pass or sum(exponent for exponent in node.op if exponent > 0) < 2:
        return None
    inner = None if bound or conds else _moved_inside(powers.factors, depth - 1)
    return build.scale(inner or product_node(powers.factors, powers.conds, bound), expr.coef * powers.coef)

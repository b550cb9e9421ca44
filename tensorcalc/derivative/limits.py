"""L'Hôpital's rule for a smooth function of a norm, such as cos(r) or a Huber loss, where r = sqrt(s) is 0.

Its gradient has the factor A(r) / r, which `poles` makes 0 at r = 0. That serves the gradient, whose other factor is 0
there. But if A(0) is 0, the limit is A'(0), and a second derivative needs it. So it is put in before one is taken.
"""

from __future__ import annotations

import contextlib
import functools
from fractions import Fraction

import numpy as np

from .. import ops
from ..algebra import build, graph, identities
from ..algebra.nodes import ARGUMENT, ONE, ZERO, Expr, Named, Node, Product
from ..ops.arithmetic import off_pole, off_zero
from .expansion import expand_functions, instantiate
from .kinks import unnamed_if_changed
from .model import ROUNDING, Model, TooManyIndices, is_elementwise

DEEPEST = 24
NEAR_ZERO = 2.0**-20 * np.arange(3)
_OVER_ROOT = Fraction(-1, 2)


def with_limits(node: Node, children: list[Expr]) -> Expr | None:
    """A rule for `graph.rewrite`. The pole of a quotient that has its limit is an `off_pole`, so none gets it twice."""
    factors = list(zip(children, node.op)) if isinstance(node, Product) else []
    for pole, exponent in factors:
        if exponent != _OVER_ROOT or not (square := identities.argument(pole, off_zero)):
            continue
        in_root = {factor: _in_root(factor[0], factor[1], square) for factor in factors if factor[0] != pole}
        own = [factor for factor, value in in_root.items() if ARGUMENT.node in graph.walk([value.node])]
        [numerator] = expand_functions([build.mul(*(in_root[factor] for factor in own))], {})
        if own and _has_simple_zero(numerator):
            quotient = build.product([*own, (build.apply(off_pole, square, build.number(-1)), exponent)])
            is_zero = build.share(build.subtract(ONE, build.apply(ops.step, square)))
            value = build.add(quotient, build.mul(is_zero, instantiate(numerator, ZERO, order=1)))
            others = [factor for factor in in_root if factor not in own]
            return build.product([*others, (build.share(value), 1)], node.conds, node.bound)
    return unnamed_if_changed(node, children)


def _in_root(base: Expr, exponent: Fraction | int, square: Expr) -> Expr:
    """A power, with `ARGUMENT` for the root of `square` wherever an elementwise step reads that entry of it."""

    @functools.cache
    def power(base: Expr, exponent: Fraction | int, depth: int) -> Expr:
        node = base.node
        if base == square:
            return build.power(ARGUMENT, 2 * exponent)
        if not (depth and is_elementwise(node)) or node.op in (off_zero, off_pole):
            return build.power(base, exponent)
        children, conds, _, _ = build.opened(base)
        exponents = node.op if isinstance(node, Product) else [1] * len(children)
        parts = [power(child, p, depth - 1) for child, p in zip(children, exponents)]
        if parts == [build.power(child, p) for child, p in zip(children, exponents)]:
            return build.power(base, exponent)
        is_product = isinstance(node, Product | Named)
        value = build.where(conds, *parts) if is_product else build.assemble(node, parts, (), (), ())
        return build.power(build.scale(value, base.coef), exponent)

    return power(base, exponent, DEEPEST)


def _has_simple_zero(function: Expr) -> bool:
    """Whether a function of `ARGUMENT` is 0 at 0, and then grows in proportion to it."""
    with contextlib.suppress(TooManyIndices, OverflowError):
        values = Model(ARGUMENT.node, (), NEAR_ZERO)(function, function.indices)
        if len(values) > 1 and (abs(values[0]) < ROUNDING).all() and (abs(values[1]) > ROUNDING).any():
            return bool(np.allclose(values[2], 2 * values[1], rtol=1e-2, atol=ROUNDING))
    return False

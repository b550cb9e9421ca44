"""Gathering the factors of a product into one table of bases and exponents."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction

from . import operations, reads
from .conditions import Cond
from .nodes import ONE, Apply, Expr, Label, Product, Rational, Size

Factor = tuple[Expr, Rational]

MOST_DIGITS = 16  # a coefficient whose power would be larger or smaller stays with its base, lest either overflow


class Powers:
    """coef * Π base ** exponent, where all conds hold. Products without a sum of their own are taken apart."""

    __slots__ = ("coef", "conds", "exponents")

    def __init__(self, factors: Iterable[Factor] = (), conds: Iterable[Cond] = ()) -> None:
        self.coef: Rational = 1
        self.exponents: dict[Expr, Rational] = {}
        self.conds = list(conds)
        for base, exponent in factors:
            self.multiply(base, exponent)

    @property
    def factors(self) -> list[Factor]:
        return list(self.exponents.items())

    def multiply(self, base: Expr, exponent: Rational = 1) -> None:
        if not exponent:
            return
        if base.coef != 1:
            base = self._take_coefficient(base, exponent)
        node = base.node
        cancels = bool(node.conds) and base in self.exponents  # as a divisor, it was not taken apart
        if isinstance(node, Product) and base.coef == 1 and not cancels and _distributes(node, exponent):
            if node.children or node.conds:
                children, conds, _, _ = reads.opened(base)
                self.conds += conds
                for child, inner in zip(children, node.op):
                    self.multiply(child, reads.rational(inner * exponent))
            return
        negative = Expr(-1, node, base.subs)
        if base.coef == 1 and exponent.denominator == 1 and negative in self.exponents:
            self.coef *= (-1) ** (exponent.numerator % 2)
            base = negative
        elif base.coef == -1 and self.exponents.get(base.unit, Fraction(1, 2)).denominator == 1:
            whole = self.exponents.pop(base.unit)
            self.coef *= (-1) ** (whole.numerator % 2)
            exponent += whole
        if base not in self.exponents:
            self.exponents[base] = exponent
        else:
            self.multiply(base, reads.rational(self.exponents.pop(base) + exponent))

    def _take_coefficient(self, base: Expr, exponent: Rational) -> Expr:
        """Move what is rational of the base's coefficient into ours. Under a root, the sign stays."""
        size = abs(Fraction(base.coef))
        if not size and exponent < 0:
            return base
        digits = abs(math.log10(size.numerator or 1) - math.log10(size.denominator))
        if not -2 <= exponent <= 2 and digits * math.fabs(exponent) > MOST_DIGITS and base.node is not ONE.node:
            indices = base.indices
            return reads.read(operations.labelled(Label(""), indices, base), indices)
        if exponent.denominator == 1 or not size:
            self.coef = reads.rational(self.coef * Fraction(base.coef) ** exponent.numerator)
            return base.unit
        root = _exact_root(size, exponent.denominator)
        if root is not None:
            self.coef = reads.rational(self.coef * root**exponent.numerator)
        elif base.node is ONE.node:
            return base
        else:
            self.multiply(reads.number(size), exponent)
        return Expr(1 if base.coef > 0 else -1, base.node, base.subs)


def _exact_root(value: Fraction, degree: int) -> Fraction | None:
    parts = (value.numerator, value.denominator)
    if max(parts) > 1 << 50 or degree > 50:
        return value if value == 1 else None
    root = Fraction(*(round(part ** (1 / degree)) for part in parts))
    return root if root**degree == value else None


def is_positive(base: Expr) -> bool:
    node = base.node
    if isinstance(node, Apply):
        return base.coef > 0 and node.op.positive
    return base.coef > 0 and (isinstance(node, Size) or node is ONE.node)


def _distributes(node: Product, exponent: Rational) -> bool:
    """Whether (a * b ** p) ** exponent is a ** exponent * b ** (p * exponent) wherever the first is real."""
    if node.bound or (node.conds and exponent < 0):
        return False
    if exponent.denominator == 1:
        return exponent in (1, -1) or not _stays_whole(node, exponent)
    signed = [inner for child, inner in node.factors if not is_positive(child)]
    return len(signed) < 2 and all(inner.denominator > 1 or inner.numerator % 2 for inner in signed)


def _stays_whole(node: Product, exponent: Rational) -> bool:
    """Whether a power stays on its base, as in (s / r) ** 12, which is finite where s ** 12 underflows.

    It does not where a root must be let cancel, or where a square would hide an outer product.
    """
    if len(node.children) < 2 or node.conds or any(inner > 0 and inner.denominator > 1 for inner in node.op):
        return False
    is_ratio = min(node.op) < 0 < max(node.op)
    is_outer = all(len(child.indices) < len(node.axes) for child in node.children)
    return exponent not in (2, -2) or (is_ratio and not is_outer)

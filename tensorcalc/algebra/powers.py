"""Gathering the factors of a product into one table of bases and exponents."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction

from . import operations, reads
from .canonical import oriented
from .conditions import Cond
from .indices import Index
from .nodes import ONE, Apply, Expr, Label, Product, Rational, Size

Factor = tuple[Expr, Rational]

MOST_DIGITS = 16  # a coefficient whose power would be larger or smaller stays with its base, lest either overflow


class Powers:
    """A product that is being built: coef * Σ over `bound`, where all `conds` hold, of Π base ** exponent.

    Equal bases merge, and a factor that is itself a product is taken apart, unless it has a sum of its own.
    Outside the constructors, use `Term`, which does not change.
    """

    __slots__ = ("bound", "coef", "conds", "exponents")

    def __init__(self, factors: Iterable[Factor] = (), conds: Iterable[Cond] = (), bound: Iterable[Index] = ()) -> None:
        self.coef: Rational = 1
        self.exponents: dict[Expr, Rational] = {}
        self.conds = list(conds)
        self.bound = list(bound)
        for base, exponent in factors:
            self.multiply(base, exponent)

    @property
    def factors(self) -> list[Factor]:
        return list(self.exponents.items())

    def multiply(self, base: Expr, exponent: Rational = 1) -> None:
        """Multiply by base ** exponent."""
        if not exponent:
            return
        if base.coef != 1:
            base = self._take_coefficient(base, exponent)
        node = base.node
        cancels = bool(node.conds) and base in self.exponents  # as a divisor, it was not taken apart
        if isinstance(node, Product) and base.coef == 1 and not cancels and _distributes(node, exponent):
            if node.children or node.conds:
                children, conds, _, _ = reads.contents(base)
                self.conds += conds
                for child, inner in zip(children, node.op):
                    self.multiply(child, reads.rational(inner * exponent))
            return
        # sqrt(-x) keeps its sign in its base. A whole power of x merges with it by taking that base.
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

    def open_contraction(self, base: Expr) -> None:
        """Make a factor's own sum part of the whole product's: (Σ_i a[i]) * b becomes Σ_i a[i] * b."""
        children, conds, bound, _ = reads.contents(base)
        self.multiply(base, -1)
        self.conds += conds
        self.bound += bound
        for child, exponent in zip(children, base.node.op):
            self.multiply(child, exponent)

    def open_joined_contractions(self) -> None:
        """Open each factor's own sum, if the factor has an index that the whole product sums."""
        for base in list(self.exponents):
            is_contraction = isinstance(base.node, Product) and base.node.bound and self.exponents.get(base) == 1
            if is_contraction and reads.touches(base, self.bound):
                self.open_contraction(base)

    def _take_coefficient(self, base: Expr, exponent: Rational) -> Expr:
        """Move what is rational of the base's coefficient into ours. Under a root, the sign stays."""
        size = abs(Fraction(base.coef))
        if not size and exponent < 0:
            return base
        digits = abs(math.log10(size.numerator or 1) - math.log10(size.denominator))
        may_overflow = not -2 <= exponent <= 2 and digits * math.fabs(exponent) > MOST_DIGITS
        if may_overflow and base.node is not ONE.node:  # (x / 1000) ** 200 keeps its base, as a helper
            indices = base.indices
            return oriented(1, operations.labelled(Label(""), indices, base), tuple(indices))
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


def _is_positive(base: Expr) -> bool:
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
    signed = [inner for child, inner in node.factors if not _is_positive(child)]
    return len(signed) < 2 and all(inner.denominator > 1 or inner.numerator % 2 for inner in signed)


def _stays_whole(node: Product, exponent: Rational) -> bool:
    """Whether a power stays on its base, as in (s / r) ** 12, which is finite where s ** 12 underflows.

    It does not where a root should cancel, as in (sqrt(a) * b) ** 4. A square stays only on a ratio, and not on one
    such as x[i] / y[j], whose factors are cheaper to square than it is.
    """
    if len(node.children) < 2 or node.conds or any(inner > 0 and inner.denominator > 1 for inner in node.op):
        return False
    is_ratio = min(node.op) < 0 < max(node.op)
    is_outer = all(len(child.indices) < len(node.axes) for child in node.children)
    return exponent not in (2, -2) or (is_ratio and not is_outer)

"""Arithmetic and choices. The algebra has its own nodes for sums and products, so most of these are only in plans."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .record import Arrays, Op, ufunc


def _arithmetic(name: str, sign: str, **facts: Any) -> Op:
    template = f"{{0}} {sign} {{1}}"
    arrays = Arrays(
        template,
        numpy_in_place=f"xp.{name}({{0}}, {{1}}, out={{out}})",
        torch_in_place=f"xp.{name[:3]}({{0}}, {{1}}, out={{out}})",
    )
    return Op(name, "(),()->()", public=False, infix=sign, arrays=arrays, kernel=template, **facts)


def _test(name: str, sign: str, **facts: Any) -> Op:
    template = f"{{0}} {sign} {{1}}"
    return Op(
        name, "(),()->()", public=False, infix=name, arrays=Arrays(template), kernel=template, gives_truth=True, **facts
    )


add = _arithmetic("add", "+", commutative=True)
subtract = _arithmetic("subtract", "-")
multiply = _arithmetic("multiply", "*", commutative=True)
divide = _arithmetic("divide", "/", has_poles=True, noun="ratio", cost=2)

equal = _test("==", "==", commutative=True)
not_equal = _test("!=", "!=", commutative=True)
at_least = _test(">=", ">=")
both = _test("and", "&", commutative=True)
COMPARISONS = {op.name: op for op in (equal, not_equal, at_least)}

negative = Op("negative", public=False, infix="-", arrays=ufunc("negative")._replace(default="-{0}"), kernel="-{0}")

square = Op(
    "square",
    public=False,
    noun="squared",
    arrays=ufunc("square", numpy="xp.square({0})", exported="{0} ** 2")._replace(default="{0} ** 2"),
    kernel="{0} * {0}",
)


def keep(xp: Any, mask: Any, x: Any, other: Any) -> Any:
    """where(mask, x, other), written over x."""
    xp.copyto(x, other, where=xp.logical_not(mask))
    return x


where = Op(
    "where",
    "(),(),()->()",
    public=False,
    noun="masked",
    arrays=Arrays(
        "xp.where({0}, {1}, {2})",
        numpy_in_place="keep(xp, {0}, {1}, {2})",
        torch_in_place="{1}.masked_fill_(~{0}, {2})",
        routines=(keep,),
    ),
    kernel="select({0}, {1}, {2})",
    cost=2,
)

# a * b, but 0 wherever a is 0, even where b is infinite or NaN.
absorb = Op(
    "absorb",
    "(),()->()",
    public=False,
    sympy=lambda sp, a, b: a * b,
    noun="product",
    arrays=Arrays("xp.where({0} != 0, {0} * {1}, 0)"),
    kernel="select({0} != 0, {0} * {1}, 0)",
    cost=4,
)

# x, but inf for 0, so that its negative powers are 0 there. It stands in the slope of a norm.
off_zero = Op(
    "off_zero",
    public=False,
    partials=lambda y, x: 1,
    definition=lambda x: x,
    reference=lambda x: np.where(x == 0, np.inf, x),
    noun="divisor",
    arrays=Arrays("xp.where({0} == 0, xp.inf, {0})"),
    kernel="select({0} == 0, inf, {0})",
    cost=2,
)

# The same for the base x of a power p whose sign is not known: it is x itself unless p < 0.
off_pole = Op(
    "off_pole",
    "(),()->()",
    public=False,
    partials=lambda y, x, p: (1, 0),
    definition=lambda x, p: x,
    reference=lambda x, p: np.where((x == 0) & (p < 0), np.inf, x),
    noun="base",
    arrays=Arrays("xp.where(({0} == 0) & ({1} < 0), xp.inf, {0})"),
    kernel="select(({0} == 0) & ({1} < 0), inf, {0})",
    cost=3,
)

# Keeps an integer between two others.
clip = Op(
    "clip",
    "(),(),()->()",
    public=False,
    noun="positions",
    arrays=Arrays("xp.clip({0}, {1}, {2})"),
    kernel="minimum(maximum({0}, {1}), {2})",
)

# An integer as a real number.
real = Op("real", public=False, arrays=Arrays("{0}.astype(dtype)", torch="{0}.to(dtype)"), kernel="real({0})")

# x if it is finite, else 0. It is the shift that keeps exp from overflowing, so autodiff must see a constant.
finite = Op(
    "finite",
    public=False,
    noun="shift",
    arrays=Arrays(
        "xp.where(xp.isfinite({0}), {0}, 0)",
        torch="xp.nan_to_num({0}.detach(), 0, 0, 0)",
        jax="jax.lax.stop_gradient(xp.where(xp.isfinite({0}), {0}, 0))",
    ),
    kernel="select(abs({0}) < inf, {0}, 0)",
)

pi = Op("pi", "->()", public=False, positive=True, reference=lambda: math.pi, sympy=lambda sp: sp.pi)

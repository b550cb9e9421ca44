"""Functions with a kink or a jump. Each that a spec can call gives NaN for NaN."""

from __future__ import annotations

import dataclasses
import operator

import numpy as np

from .record import Arrays, Layout, Op, Typeset, ufunc

sign = Op(
    "sign",
    aliases=("sgn",),
    kink=lambda x: x,
    flat=True,
    at_zero=0,
    odd=True,
    reference=lambda x, x0: np.sign(x0),
    piecewise=True,
    typeset=Typeset(also_of_matrices=True),
    sympy=lambda sp, x: sp.sign(x),
    # PyTorch's sign of NaN is 0, and so is CuPy's before 14.2.
    arrays=Arrays(
        "xp.where(xp.isnan({0}), {0}, xp.sign({0}))",
        numpy="xp.sign({0})",
        jax="xp.sign({0})",
        numpy_in_place="xp.sign({0}, out={out})",
    ),
    kernel="sign({0})",
)

step = Op(
    "step",
    kink=lambda x: x,
    flat=True,
    at_zero=0,
    reference=lambda x, x0: np.heaviside(x0, 0),
    piecewise=True,
    sympy=lambda sp, x: sp.Heaviside(x, 0),
    derivative_of=("relu", 1),
    # The ceiling of x, held between 0 and 1, keeps a NaN and takes NumPy two quick passes.
    arrays=Arrays(
        "xp.where(xp.isnan({0}), {0}, {0} > 0)",
        numpy="xp.ceil(xp.clip({0}, 0, 1))",
        numpy_in_place="xp.ceil(xp.clip({0}, 0, 1, out={out}), out={out})",
        jax="xp.maximum(xp.sign({0}), 0)",
    ),
    kernel="maximum(sign({0}), real(0))",
)

absolute = Op(
    "abs",
    aliases=("absolute",),
    partials=lambda y, x: sign(x),
    kink=lambda x: x,
    at_zero=0,
    reference=lambda x, x0: x * np.sign(x0),
    piecewise=True,
    typeset=Typeset(
        unicode=Layout("|$x|", "atom"), latex=Layout(r"$left\lvert $x $right\rvert", "atom"), also_of_matrices=True
    ),
    sympy=lambda sp, x: sp.Abs(x),
    arrays=ufunc("abs", jax="{0} * xp.sign({0})", exported="xp.abs({0})"),  # the derivative of jnp.abs is 1 at 0
    kernel="abs({0})",
)

relu = Op(
    "relu",
    aliases=("ReLU",),
    partials=lambda y, x: step(x),
    kink=lambda x: x,
    at_zero=0,
    reference=lambda x, x0: np.where(x0 <= 0, 0, x),
    piecewise=True,
    sympy=lambda sp, x: sp.Piecewise((x, x > 0), (0, True)),
    arrays=Arrays(
        "xp.maximum({0}, 0)",
        torch="xp.relu({0})",
        jax="jax.nn.relu({0})",
        numpy_in_place="xp.maximum({0}, 0, out={out})",
        torch_in_place="{0}.relu_()",
    ),
    kernel="maximum({0}, real(0))",
)

# The sign of a - b, given that and the greater or the lesser of the two. The difference is NaN in two cases, which the
# second argument tells apart: equal infinities give 0, and a NaN stays one.
comparison = Op(
    "comparison",
    "(),()->()",
    public=False,
    definition=lambda gap, extreme: sign(gap),
    kink=lambda gap, extreme: gap,
    flat=True,
    reference=lambda gap, extreme: np.sign(gap),
    arrays=Arrays(
        "xp.where(xp.isnan({0}), xp.where(xp.isnan({1}), {1}, 0), xp.sign({0}))",
        numpy="xp.where(xp.isnan({0}), xp.clip({1}, 0, 0), xp.sign({0}))",
    ),
    kernel="sign(select({0} == {0}, {0}, select({1} == {1}, 0, {1})))",
    cost=3,
)

# 0, but NaN for NaN. Added to the number of entries that tie for a maximum, it gives back the NaN that `exceeds` drops.
only_nan = Op(
    "only_nan",
    public=False,
    definition=lambda x: 0,
    flat=True,
    at_zero=0,
    reference=np.zeros_like,
    arrays=Arrays("xp.where(xp.isnan({0}), {0}, 0)"),
    kernel="select({0} == {0}, 0, {0})",
    cost=2,
)

# step(m - x), for a maximum m and one of its entries x. It too is 0 for equal infinities.
exceeds = Op(
    "exceeds",
    public=False,
    definition=step,
    kink=lambda x: x,
    flat=True,
    at_zero=0,
    arrays=Arrays(
        "({0} > 0).astype(dtype)",
        numpy="xp.greater({0}, 0).astype(dtype)",
        torch="({0} > 0).to(dtype)",
        numpy_in_place="xp.greater({0}, 0, out={out})",
    ),
    kernel="select({0} > 0, real(1), 0)",
)

# At a tie, each argument has half of the derivative.
maximum = Op(
    "maximum",
    "(),()->()",
    partials=lambda y, a, b: ((1 + comparison(a - b, y)) / 2, (1 + comparison(b - a, y)) / 2),
    kink=operator.sub,
    reference=lambda a, b, a0, b0: np.where(a0 > b0, a, np.where(a0 < b0, b, (a + b) / 2)),
    piecewise=True,
    typeset=Typeset(r"\max"),
    sympy=lambda sp, a, b: sp.Max(a, b),
    arrays=Arrays("xp.maximum({0}, {1})", numpy_in_place="xp.maximum({0}, {1}, out={out})"),
    kernel="maximum({0}, {1})",
)

minimum = Op(
    "minimum",
    "(),()->()",
    partials=lambda y, a, b: ((1 + comparison(b - a, y)) / 2, (1 + comparison(a - b, y)) / 2),
    kink=operator.sub,
    reference=lambda a, b, a0, b0: np.where(a0 < b0, a, np.where(a0 > b0, b, (a + b) / 2)),
    piecewise=True,
    typeset=Typeset(r"\min"),
    sympy=lambda sp, a, b: sp.Min(a, b),
    arrays=Arrays("xp.minimum({0}, {1})", numpy_in_place="xp.minimum({0}, {1}, out={out})"),
    kernel="minimum({0}, {1})",
)

stop_gradient = Op(
    "stop_gradient",
    latex_aliases=("stopgrad",),
    flat=True,
    at_zero=0,
    reference=lambda x, x0: x0,
    piecewise=True,
    sympy=lambda sp, x: x,
    arrays=Arrays("{0}.copy()", torch="{0}.detach().clone()", jax="jax.lax.stop_gradient({0})"),
    kernel="{0}",
)

# Keeps the v of diff(y, x) * v constant while y is differentiated. Unlike the user's stop_gradient, it is then removed.
held = dataclasses.replace(stop_gradient, public=False, orders=(0,))

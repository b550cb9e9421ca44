"""How PyTorch, JAX and CuPy spell each operation of a plan. In a template, `xp` stands for the library's name."""

import re
from collections.abc import Mapping

from ..source.numpy_library import FACTOR_METHODS
from ..source.spelling import Library
from . import portable

_SAME_NAME = "exp log log1p expm1 sqrt abs sign sin cos tan sinh cosh tanh".split()  # noqa: SIM905

_COMMON = {
    **{name: f"xp.{name}({{0}})" for name in _SAME_NAME},
    "atan": "xp.arctan({0})",
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "square": "{0} ** 2",
    "power": "{0} ** {1}",
    "maximum": "xp.maximum({0}, {1})",
    "minimum": "xp.minimum({0}, {1})",
    "relu": "xp.maximum({0}, 0)",
    "step": "xp.maximum(xp.sign({0}), 0)",
    "softplus": "xp.logaddexp({0}, 0)",
    "erf": "special.erf({0})",
    "lgamma": "special.gammaln({0})",
    "digamma": "special.digamma({0})",
    "polygamma": "special.polygamma({0}, {1})",
    "sigmoid": "special.expit({0})",
    "finite": "xp.where(xp.isfinite({0}), {0}, 0)",
    "where": "xp.where({0}, {1}, {2})",
    "==": "{0} == {1}",
    "!=": "{0} != {1}",
    ">=": "{0} >= {1}",
    "and": "{0} & {1}",
    "clip": "xp.clip({0}, {1}, {2})",
    "real": "{0}.astype(dtype)",
    "call": "call(xp, {0}, {1}, {2}, {3})",
    # Arrays
    "zeros": "xp.zeros({0}, dtype)",
    "full": "xp.full({0}, {1}, dtype)",
    "range": "xp.arange({0})",
    "constant": "xp.array({0}, dtype)",
    "copy": "{0}.copy()",
    "scalar": "{0}.copy()",
    "stack": "xp.stack({0})",
    "T": "{0}.T",
    "mT": "{0}.mT",
    "transpose": "{0}.transpose{1}",
    "reshape": "{0}.reshape({1})",
    "flip": "xp.flip({0}, {1})",
    "pad": "xp.pad({0}, {1})",
    "gather": "{0}[{1}]",
    "place": "added({0}, np.s_[{1}], {2})",
    "branch": "unless_nan(xp, {0}, {1})",
    # Sums
    "sum": "{0}.sum({1})",
    "prod": "{0}.prod({1})",
    "max": "extreme(xp, {0}, {1})",
    "min": "extreme(xp, {0}, {1}, -1)",
    "prefix_sum": "running(xp, {0}, {1})",
    "prefix_prod": "running(xp, {0}, {1}, multiply=True)",
    "matmul": "{0} @ {1}",
    "einsum": "xp.einsum({0}, {1})",
    # Matrices
    "symmetric": "symmetric(xp, {0}, {1})",
    "factor": "Factors(xp, {0}, {2}, {3}, linalg)",
    **FACTOR_METHODS,
}

_ON_DEVICE = "dtype=dtype, device=device"

_OVERWRITING = [name for name in (*_SAME_NAME, "negative", "square", "sigmoid", "relu") if name != "sign"]

_TORCH = {
    **{name: f"xp.{name}({{0}})" for name in ("erf", "lgamma", "digamma", "sigmoid", "relu")},
    "sign": "xp.where(xp.isnan({0}), {0}, xp.sign({0}))",  # torch.sign makes 0 of NaN
    "step": "xp.where(xp.isnan({0}), {0}, {0} > 0)",
    "softplus": "-xp.nn.functional.logsigmoid(-{0})",
    "polygamma": "xp.polygamma({0}, {1})",
    "stop_gradient": "{0}.detach().clone()",
    "finite": "xp.nan_to_num({0}.detach(), 0, 0, 0)",
    "real": "{0}.to(dtype)",
    "zeros": f"xp.zeros({{0}}, {_ON_DEVICE})",
    "full": f"xp.full({{0}}, {{1}}, {_ON_DEVICE})",
    "range": "xp.arange({0}, device=device)",
    "constant": f"xp.tensor({{0}}, {_ON_DEVICE})",
    "broadcast": "{0}.expand({1}).clone()",
    "copy": "{0}.clone()",
    "scalar": "{0}.clone()",
    "transpose": "{0}.permute{1}",
    "pad": "xp.nn.functional.pad({0}, {1})",
    "scatter": "{0}.index_put({1}, {2}, accumulate=True)",
    "factor": "Factors(xp, {0}, {2}, {3})",
    # Written over a temporary
    **{f"{name}_into": f"{{0}}.{name}_()" for name in _OVERWRITING},
    **{
        f"{name}_into": f"xp.{name[:3]}({{0}}, {{1}}, out={{out}})"
        for name in ("add", "subtract", "multiply", "divide")
    },
    "where_into": "{1}.masked_fill_(~{0}, {2})",
}

_JAX = {
    "relu": "jax.nn.relu({0})",
    "close": "xp.isclose({0}, {1}, rtol=1e-15, atol=0)",  # in float32, entries a few roundings apart are common
    "abs": "{0} * xp.sign({0})",  # the derivative of jnp.abs is 1 at 0
    "softplus": "jax.nn.softplus({0})",
    "sigmoid": "jax.nn.sigmoid({0})",
    "stop_gradient": "jax.lax.stop_gradient({0})",
    "finite": "jax.lax.stop_gradient(xp.where(xp.isfinite({0}), {0}, 0))",
    "broadcast": "xp.broadcast_to({0}, {1})",
    "max": "{0}.max({1}, initial=-xp.inf)",
    "min": "{0}.min({1}, initial=xp.inf)",
    "place": "{0}.at[{1}].add({2})",
    "scatter": "{0}.at[{1}].add({2})",
}

_CUPY = {
    "polygamma": "special.polygamma(xp.array({0}), {1}).astype(dtype)",
    "stop_gradient": "{0}.copy()",
    "broadcast": "xp.broadcast_to({0}, {1}).copy()",
    "mT": "{0}.swapaxes(-2, -1)",
    "scatter": "scattered(xp, {0}, {1}, {2})",
}


def _library(name: str, alias: str, imports: Mapping[str, str], own: Mapping[str, str]) -> Library:
    templates = {op: re.sub(r"\bxp\b", alias, text) for op, text in {**_COMMON, **own}.items()}
    return Library(name, {"np": "import numpy as np", **imports}, templates, portable)


TORCH = _library("torch", "torch", {"torch": "import torch"}, _TORCH)
JAX = _library(
    "jax",
    "jnp",
    {
        "jax": "import jax",
        "jnp": "import jax.numpy as jnp",
        "linalg": "from jax.scipy import linalg",
        "special": "from jax.scipy import special",
    },
    _JAX,
)
CUPY = _library(
    "cupy",
    "cp",
    {
        "cp": "import cupy as cp",
        "linalg": "from cupyx.scipy import linalg",
        "special": "from cupyx.scipy import special",
    },
    _CUPY,
)

"""How each array library spells the steps of a plan that are not calls. See `Library` for what a template may hold."""

from collections.abc import Mapping

from ...runtime import arrays, checks, linalg, numpy_only, sums
from .library import Library

_COMMON = {
    "callable": "call(xp, {0}, {1}, {2}, {3})",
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
    "prefix_sum": "prefix(xp, {0}, {1})",
    "prefix_prod": "prefix(xp, {0}, {1}, multiply=True)",
    "matmul": "{0} @ {1}",
    "einsum": "xp.einsum({0}, {1})",
    "long_matmul": "accurate_matmul(xp, {0}, {1})",
    "long_einsum": "accurate_einsum(xp, {0}, {1})",
    "long_scatter": "accurate_scatter(xp, {0}, {1}, {2})",
    # Matrices
    "symmetric": "symmetric(xp, {0}, {1})",
    "solve": "{0}.solve({1})",
    "solve_transposed": "{0}.solve({1}, transposed=True)",
}

_NUMPY = {
    # Arrays
    "empty": "np.empty({0}, dtype)",
    "table": "table({0}, {1}, dtype)",
    "broadcast": "np.full({1}, {0}, dtype)",
    "scalar": "{0}[()]",
    "strided": "strided({0}, {1}, {2}, {3})",
    "pad": "pad({0}, {1})",
    "take": "{0}.take({1}, axis=0)",
    "scatter_into": "scatter_add({0}, {1}, {2})",
    "add_overlapping": "add_overlapping({0}, {1}, {2}, {3})",
    "has_nan": "np.isnan({0}).any()",
    # Sums
    "sum": "{0}.sum(axis={1})",
    "long_sum": "accurate_sum(xp, {0}, {1})",
    "prod": "{0}.prod(axis={1})",
    "max": "{0}.max(axis={1}, initial=-np.inf)",
    "min": "{0}.min(axis={1}, initial=np.inf)",
    "few_max": "pairwise(np.maximum, {0}, {1})",
    "few_min": "pairwise(np.minimum, {0}, {1})",
    "small_matmul": "{0}.dot({1})",
    "vecdot": "np.vecdot({0}, {1})",
    "gram": "gram({0}, {1})",
    "gram_over": "gram({0}, {1}, overwrite=True)",
}

_ON_DEVICE = "dtype=dtype, device=device"

_TORCH = {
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
}

_JAX = {
    "close": "xp.isclose({0}, {1}, rtol=1e-15, atol=0)",  # in float32, entries a few roundings apart are common
    "broadcast": "xp.broadcast_to({0}, {1})",
    "max": "{0}.max({1}, initial=-xp.inf)",
    "min": "{0}.min({1}, initial=xp.inf)",
    "unless_wrapped": "unless_wrapped(xp, {0}, {1})",
    "place": "{0}.at[{1}].add({2})",
    "scatter": "{0}.at[{1}].add({2})",
}

_CUPY = {
    "broadcast": "xp.broadcast_to({0}, {1}).copy()",
    "mT": "{0}.swapaxes(-2, -1)",
    "scatter": "scattered(xp, {0}, {1}, {2})",
}


def _library(name: str, alias: str, imports: Mapping[str, str], own: Mapping[str, str]) -> Library:
    runtime = (checks, arrays, sums, linalg, *([numpy_only] if name == "numpy" else []))
    return Library(name, alias, {"np": "import numpy as np", **imports}, {**_COMMON, **own}, runtime)


NUMPY = _library("numpy", "np", {"special": "from scipy import special"}, _NUMPY)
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

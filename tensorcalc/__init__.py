"""Differentiate tensor expressions in index notation: readable formulas, checked, and fast.

>>> import tensorcalc as tc
>>> print(tc.parse("L = -t[k] * log(y[k])\\ng[k] = diff(L, y[k])")["g"])
g[k] = -t[k] / y[k]
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .errors import TensorCalcError
from .loading import einsum, load, parse, parse_latex
from .spec import Spec, Tensor

if TYPE_CHECKING:
    from . import strategies, testing
    from .adapters import as_jax, as_scipy, as_torch
    from .magic import load_ipython_extension

__all__ = [
    "Spec",
    "Tensor",
    "TensorCalcError",
    "as_jax",
    "as_scipy",
    "as_torch",
    "einsum",
    "load",
    "load_ipython_extension",
    "parse",
    "parse_latex",
    "strategies",
    "testing",
]

_MODULE_OF = {"as_jax": "adapters", "as_scipy": "adapters", "as_torch": "adapters", "load_ipython_extension": "magic"}


def __getattr__(name: str) -> Any:
    """Load on first use whatever needs Hypothesis or an optional library."""
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f".{_MODULE_OF[name]}", __name__), name)
    if name in __all__:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

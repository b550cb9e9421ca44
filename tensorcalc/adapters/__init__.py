"""A spec in the form that another library asks for: a PyTorch or JAX layer, or a problem for SciPy."""

from .layers import as_jax, as_torch
from .optimize import Problem, as_scipy

__all__ = ["Problem", "as_jax", "as_scipy", "as_torch"]

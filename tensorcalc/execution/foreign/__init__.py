"""Running a plan on the arrays of PyTorch, JAX, CuPy or Dask."""

from .calling import call
from .drivers import require
from .passes import Pass

__all__ = ["Pass", "call", "require"]

"""JAX. Each plan is jitted, with its checks."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...planning.plan import Plan
from ...syntax import Program
from ..codegen.emit import load
from ..codegen.jax_emitter import JaxEmitter
from ..codegen.tables import JAX
from ..job import Job
from .driver import AddChecks, Differentiable, Driver, PlanFunction


class JaxDriver(Driver):
    title, xp = "JAX", jnp
    jits = True

    def kind(self, array: Any) -> str:
        return "f" if jnp.issubdtype(array.dtype, jnp.floating) else getattr(array.dtype, "kind", "O")

    def type_of(self, value: Any) -> Hashable:
        return super().type_of(value), jax.config.jax_enable_x64

    def dtype_named(self, name: str) -> Any:
        """It has 32 bits unless JAX's 64-bit mode is on."""
        return jax.dtypes.canonicalize_dtype(name)

    def promoted(self, dtypes: Sequence[Any]) -> Any:
        return self.dtype_named(reduce(jnp.promote_types, dtypes))

    def convert(self, value: Any, dtype: Any, device: Any) -> Any:
        if self.owns(value):
            return value if dtype is None or (value.dtype == dtype and not value.weak_type) else value.astype(dtype)
        if dtype is None:
            dtype = self.dtype_named("int64")
            if not np.array_equal(value.astype(dtype), value):
                raise OverflowError
        return jnp.asarray(np.asarray(value, dtype))

    def context(self, device: Any) -> AbstractContextManager[Any]:
        """Unless the caller has chosen otherwise, products are not lowered to TF32 on a GPU or bfloat16 on a TPU."""
        precision = jax.config.jax_default_matmul_precision or "highest"
        return jax.default_matmul_precision(precision)  # type: ignore[no-any-return]

    def load(self, program: Program, plan: Plan, dtype: Any, device: Any) -> PlanFunction:
        function = load(JaxEmitter(plan, JAX))
        return lambda arguments: function(*arguments, dtype)

    def accelerated(
        self, function: PlanFunction, add_checks: AddChecks, job: Job, dtype: Any, device: Any
    ) -> PlanFunction:
        return jax.jit(function)  # type: ignore[no-any-return]

    def without_jit(self) -> AbstractContextManager[Any]:
        return jax.disable_jit()  # type: ignore[no-any-return]

    def has_nan(self, arrays: Sequence[Any]) -> bool:
        return not self.may_differentiate(arrays) and super().has_nan(arrays)

    def is_on_host(self, arrays: Sequence[Any]) -> bool:
        return not self.may_differentiate(arrays) and all(d.platform == "cpu" for x in arrays for d in x.devices())

    def may_differentiate(self, arrays: Sequence[Any]) -> bool:
        return any(isinstance(array, jax.core.Tracer) for array in arrays)

    def with_derived_gradients(self, function: Differentiable, arrays: Sequence[Any]) -> Sequence[Any]:
        from .jax_autodiff import with_derived_gradients

        return with_derived_gradients(function, *arrays)


DRIVER = JaxDriver()

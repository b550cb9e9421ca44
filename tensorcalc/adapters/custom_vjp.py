"""A compiled function as a `jax.custom_vjp`, whose backward pass is the derived one."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from ..execution.compiled import PositionalFunction

Arrays = tuple[Any, ...]


def _value(function: PositionalFunction, *arrays: Any) -> Arrays:
    return tuple(map(jnp.asarray, function(*arrays)))


def _forward(function: PositionalFunction, *primals: Any) -> tuple[Arrays, tuple[dict[int, None], Arrays]]:
    arrays = tuple(primal.value for primal in primals)
    wanted = [primal.perturbed and jnp.issubdtype(primal.value.dtype, jnp.floating) for primal in primals]
    # The variables travel as keys, which JAX keeps as structure and does not trace.
    return _value(function, *arrays), (dict.fromkeys(function.variables(wanted)), arrays)


def _backward(function: PositionalFunction, saved: tuple[dict[int, None], Arrays], cotangents: Arrays) -> Arrays:
    variables, arrays = saved
    zero = jax.custom_derivatives.SymbolicZero
    seeds = [jnp.zeros(c.shape, c.dtype) if isinstance(c, zero) else c for c in cotangents]
    gradients = dict(zip(variables, function.vjp(list(variables))(*arrays, *seeds))) if variables else {}
    return tuple(gradients[n].astype(x.dtype) if n in gradients else None for n, x in enumerate(arrays))


layer = jax.custom_vjp(_value, nondiff_argnums=(0,))
layer.defvjp(_forward, _backward, symbolic_zeros=True)

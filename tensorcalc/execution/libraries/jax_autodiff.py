"""A compiled function as one primitive of JAX, so that JAX takes its derivatives from the derived formulas.

That holds for every order and both modes. Neither `custom_vjp`, which has no forward mode, nor `custom_jvp`, whose
reverse mode is JAX's own, would do.

`levels` says, for each enclosing `vmap` from the outermost, which arrays have a leading axis for it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from .driver import Differentiable

Levels: TypeAlias = tuple[tuple[bool, ...], ...]


def with_derived_gradients(function: Differentiable, *arrays: Any) -> Sequence[Any]:
    # Under shard_map, this makes each array vary over the devices as the results do, so that JAX sums its gradient.
    nothing = reduce(or_, [jnp.zeros_like(array, bool, ()) for array in arrays])
    return _bind(function, *(array + nothing for array in arrays), levels=())


def _bind(function: Differentiable, *arrays: Any, levels: Levels) -> Sequence[Any]:
    jaxpr = jax.make_jaxpr(partial(_run, function=function, levels=levels))(*arrays)
    return tuple(_PRIMITIVE.bind(*arrays, function=function, levels=levels, jaxpr=jaxpr))


def _run(*arrays: Any, function: Differentiable, levels: Levels, **_: Any) -> Sequence[Any]:
    mapped: Callable[..., Sequence[Any]] = function.primal
    for level in reversed(levels):
        mapped = jax.vmap(mapped, [0 if batched else None for batched in level])
    return mapped(*arrays)


def _batched(
    arrays: Sequence[Any], axes: Sequence[int | None], function: Differentiable, levels: Levels, **_: Any
) -> Any:
    arrays = [array if axis is None else jnp.moveaxis(array, axis, 0) for array, axis in zip(arrays, axes)]
    results = _bind(function, *arrays, levels=(tuple(axis is not None for axis in axes), *levels))
    return results, [0] * len(results)


def _jvp(arrays: Sequence[Any], tangents: Sequence[Any], function: Differentiable, levels: Levels, **_: Any) -> Any:
    results = _bind(function, *arrays, levels=levels)
    variables = function.variables([not isinstance(tangent, ad.Zero) for tangent in tangents])
    if not variables:
        return results, list(map(jnp.zeros_like, results))
    levels = tuple((*level, *(level[n] for n in variables)) for level in levels)
    return results, _bind(function.jvp(variables), *arrays, *(tangents[n] for n in variables), levels=levels)


def _transposed(cotangents: Sequence[Any], *arrays: Any, function: Differentiable, levels: Levels, **_: Any) -> Any:
    """The function is linear in the undefined arrays, so its vector-Jacobian product is the same at any value."""
    variables = function.variables(list(map(ad.is_undefined_primal, arrays)))
    point = [jnp.zeros(x.aval.shape, x.aval.dtype) if ad.is_undefined_primal(x) else x for x in arrays]
    seeded = tuple((*level, *[True] * len(cotangents)) for level in levels)
    gradients = _bind(function.vjp(variables), *point, *map(ad.instantiate_zeros, cotangents), levels=seeded)
    shared = ([axis for axis, level in enumerate(levels) if not level[n]] for n in variables)
    found = {n: gradient.sum(axes) for n, gradient, axes in zip(variables, gradients, shared)}
    return list(map(found.get, range(len(arrays))))


_PRIMITIVE = Primitive("tensorcalc")
_PRIMITIVE.multiple_results = True
_PRIMITIVE.def_impl(_run)
_PRIMITIVE.def_abstract_eval(lambda *types, jaxpr, **_: jaxpr.out_avals)
mlir.register_lowering(_PRIMITIVE, mlir.lower_fun(lambda *arrays, jaxpr, **_: jaxpr_as_fun(jaxpr)(*arrays)))
batching.primitive_batchers[_PRIMITIVE] = _batched
ad.primitive_jvps[_PRIMITIVE] = _jvp
ad.primitive_transposes[_PRIMITIVE] = _transposed

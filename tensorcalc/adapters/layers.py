"""Layers for PyTorch and JAX whose backward pass is the derived one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from ..numeric import Compiled
from ..numeric.arrays import as_array
from ..numeric.foreign import require
from .derivatives import Additions, as_tuple

if TYPE_CHECKING:
    from ..spec import Spec

Arrays = tuple[Any, ...]


class Passes:
    """The value of some tensors and the products with their Jacobian, each compiled when it is first needed."""

    def __init__(self, value: Compiled) -> None:
        self.value, self.program, self.outputs = value, value.program, value.names
        self.vjp, self.jvp = cache(self._vjp), cache(self._jvp)

    def _vjp(self, variables: tuple[str, ...]) -> tuple[Passes, list[str]]:
        new = Additions(self.program)
        seeds = [new.fresh("d" + output) for output in self.outputs]
        for variable in variables:
            new.derivative(*(((output, variable), {0: seed}) for output, seed in zip(self.outputs, seeds)))
        return Passes(new.compiled()), seeds

    def _jvp(self, variables: tuple[str, ...]) -> tuple[Compiled, list[str]]:
        new = Additions(self.program)
        seeds = [new.fresh("d" + variable) for variable in variables]
        for output in self.outputs:
            new.derivative(*(((output, variable), {1: seed}) for variable, seed in zip(variables, seeds)))
        return new.compiled(), seeds

    def backward(self, inputs: Mapping[str, Any], variables: Sequence[str], cotangents: Arrays) -> dict[str, Any]:
        passes, seeds = self.vjp(tuple(variables))
        return dict(zip(variables, as_tuple(passes.value(**inputs, **dict(zip(seeds, cotangents))))))

    def tangents(self, inputs: Mapping[str, Any], directions: Mapping[str, Any]) -> Arrays:
        function, seeds = self.jvp(tuple(directions))
        return as_tuple(function(**inputs, **dict(zip(seeds, directions.values()))))

    def layer(self, fixed: Mapping[str, Any], kind: type, apply: Callable[..., Arrays]) -> Callable[..., Any]:
        """The function that the user calls. It gives `apply` the `Inputs`, then the library's arrays."""

        def layer(*unnamed: Any, **given: Any) -> Any:
            if unnamed:
                return self.value(*unnamed)  # which explains that inputs go by name
            inputs = {self.program.spelling(name): value for name, value in {**fixed, **given}.items()}
            for name in self.program.symmetric & inputs.keys():
                value = inputs[name]
                array: Any = value if isinstance(value, kind) else as_array(name, value, self.program.span(name))
                if array.ndim >= 2 and array.shape[-1] == array.shape[-2]:
                    inputs[name] = array / 2 + array.mT / 2
            arrays = {name: inputs.pop(name) for name in self.program.inputs if isinstance(inputs.get(name), kind)}
            results = apply(Inputs(self, arrays, inputs), *arrays.values())
            return results if len(results) > 1 else results[0]

        return layer


def as_torch(spec: Spec, /, *outputs: str, **fixed: Any) -> Callable[..., Any]:
    """A function of PyTorch tensors, by keyword, that autograd differentiates by the derived formulas.

    `fixed` holds inputs, sizes and unknown functions that every call shares.
    """
    torch = require("torch")

    class Layer(torch.autograd.Function):  # type: ignore[name-defined, misc]
        generate_vmap_rule = True

        @staticmethod
        def forward(inputs: Inputs, *arrays: Any) -> Arrays:
            return tuple(map(torch.as_tensor, as_tuple(inputs.passes.value(**inputs.with_arrays(arrays)))))

        @staticmethod
        def setup_context(ctx: Any, arguments: Arrays, _: Arrays) -> None:
            ctx.inputs, *arrays = arguments
            ctx.save_for_backward(*arrays)
            ctx.save_for_forward(*arrays)

        @staticmethod
        def backward(ctx: Any, *cotangents: Any) -> Arrays:
            variables = [name for name, needed in zip(ctx.inputs.names, ctx.needs_input_grad[1:]) if needed]
            # The backward pass is a layer too, so that derivatives of every order are the derived ones.
            passes, seeds = ctx.inputs.passes.vjp(tuple(variables))
            arrays = dict(zip((*ctx.inputs.names, *seeds), (*ctx.saved_tensors, *cotangents)))
            gradients = dict(zip(variables, apply(Inputs(passes, arrays, ctx.inputs.rest), *arrays.values())))
            return None, *map(gradients.get, ctx.inputs.names)

        @staticmethod
        def jvp(ctx: Any, _: None, *tangents: Any) -> Arrays:
            pairs = zip(ctx.inputs.names, tangents)
            directions = {name: t for name, t in pairs if t is not None and name not in spec.program.integers}
            return cast("Arrays", ctx.inputs.passes.tangents(ctx.inputs.with_arrays(ctx.saved_tensors), directions))

    apply = Layer.apply
    return Passes(spec.compile(*outputs)).layer(fixed, torch.Tensor, apply)


def as_jax(spec: Spec, /, *outputs: str, **fixed: Any) -> Callable[..., Any]:
    """A function of JAX arrays, by keyword, that `jax.grad` differentiates by the derived formulas.

    `fixed` holds inputs, sizes and unknown functions that every call shares.
    """
    jax = require("jax")
    passes = Passes(spec.compile(*outputs))

    def value(inputs: Inputs, *arrays: Any) -> Arrays:
        return tuple(map(jax.numpy.asarray, as_tuple(passes.value(**inputs.with_arrays(arrays)))))

    def forward(inputs: Inputs, *primals: Any) -> tuple[Arrays, tuple[dict[str, None], Arrays]]:
        arrays = tuple(primal.value for primal in primals)
        # The names travel as keys, which JAX keeps as structure and does not trace.
        variables = dict.fromkeys(name for name, primal in zip(inputs.names, primals) if primal.perturbed)
        return value(inputs, *arrays), (variables, arrays)

    def backward(inputs: Inputs, saved: tuple[dict[str, None], Arrays], cotangents: Arrays) -> Arrays:
        perturbed, arrays = saved
        real = [
            name for name, array in zip(inputs.names, arrays) if jax.numpy.issubdtype(array.dtype, jax.numpy.floating)
        ]
        variables = [name for name in real if name in perturbed and name not in spec.program.integers]
        zero = jax.custom_derivatives.SymbolicZero
        seeds = tuple(jax.numpy.zeros(c.shape, c.dtype) if isinstance(c, zero) else c for c in cotangents)
        gradients = passes.backward(inputs.with_arrays(arrays), variables, seeds) if variables else {}
        return tuple(gradients[n].astype(a.dtype) if n in gradients else None for n, a in zip(inputs.names, arrays))

    layer = jax.custom_vjp(value, nondiff_argnums=(0,))
    layer.defvjp(forward, backward, symbolic_zeros=True)
    return passes.layer(fixed, jax.Array, layer)


class Inputs:
    """The inputs of one call, but for the values of its arrays, which the library has to see as arguments."""

    def __init__(self, passes: Passes, arrays: Mapping[str, Any], rest: Mapping[str, Any]) -> None:
        self.passes, self.names, self.rest = passes, tuple(arrays), rest

    def with_arrays(self, arrays: Sequence[Any]) -> dict[str, Any]:
        return {**self.rest, **dict(zip(self.names, arrays))}

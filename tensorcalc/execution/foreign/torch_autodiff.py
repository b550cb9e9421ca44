"""A pass as one operation of autograd, whose derivatives of every order and in both modes are the derived ones."""

from __future__ import annotations

from typing import Any

import torch

from .passes import Pass


def derived(function: Pass, *arrays: Any) -> tuple[Any, ...]:
    return tuple(_Derived.apply(function, *arrays))


class _Derived(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(function: Pass, *arrays: Any) -> tuple[Any, ...]:
        run = function if torch.compiler.is_dynamo_compiling() else function.plainly  # Dynamo needs the public call
        return tuple(map(torch.as_tensor, run(*arrays)))

    @staticmethod
    def setup_context(ctx: Any, arguments: tuple[Any, ...], _: Any) -> None:
        ctx.function, *arrays = arguments
        ctx.save_for_backward(*arrays)
        ctx.save_for_forward(*arrays)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        wanted = ctx.needs_input_grad[1:]
        variables = ctx.function.variables(wanted)
        gradients = derived(ctx.function.vjp(variables), *ctx.saved_tensors, *cotangents) if variables else ()
        return None, *map(dict(zip(variables, gradients)).get, range(len(wanted)))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        variables = ctx.function.variables([tangent is not None for tangent in tangents])
        return derived(ctx.function.jvp(variables), *ctx.saved_tensors, *(tangents[n] for n in variables))

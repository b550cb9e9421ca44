"""PyTorch. Tensors that nothing is recording take a faster route than those under autograd, `vmap` or a tracer."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ...planning.plan import Fallback, Loop, Map, Plan, every_step
from ...syntax import Program
from ..codegen.emit import load
from ..codegen.tables import TORCH
from ..codegen.torch_emitter import TorchEmitter
from ..job import Job
from .driver import AddChecks, Differentiable, Driver, PlanFunction, one_device

FUSED_DEVICES = ("cuda",)
FUSED_ENTRIES = 2**22  # in the elementwise steps of a plan, from which it is worth seconds of compiling

_WITHOUT_FALLBACKS = replace(TORCH, templates={**TORCH.templates, "branch": "{0}"})
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


class TorchDriver(Driver):
    title, xp = "PyTorch", torch

    def owns(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def kind(self, array: Any) -> str:
        dtype = array.dtype
        return "f" if dtype.is_floating_point else "c" if dtype.is_complex else "b" if dtype is torch.bool else "i"

    def problem_with(self, name: str, array: Any) -> tuple[str, str] | None:
        if array.layout is not torch.strided:
            return f"{name} is a sparse tensor", f"Pass it dense: {name}.to_dense()."
        return None

    def type_of(self, value: Any) -> Hashable:
        if self.owns(value):
            return value.dtype, value.device
        return super().type_of(value)

    def dtype_named(self, name: str) -> Any:
        return getattr(torch, name)

    def promoted(self, dtypes: Sequence[Any]) -> Any:
        return dtypes[0] if len(set(dtypes)) == 1 else reduce(torch.promote_types, dtypes)

    def precisions(self, dtype: Any, device: Any) -> tuple[Any, Any]:
        """Apple's GPUs have no float64."""
        return super().precisions(torch.float32 if dtype.itemsize > 4 and device.type == "mps" else dtype, device)

    def cast(self, array: Any, dtype: Any) -> Any:
        return array.to(dtype)

    def device(self, arrays: Mapping[str, Any]) -> Any:
        """As in PyTorch itself, a scalar on the host goes with tensors anywhere."""
        devices = {name: array.device for name, array in arrays.items()}
        binding = {name: device for name, device in devices.items() if device.type != "cpu" or arrays[name].ndim}
        return one_device(binding or devices)

    def convert(self, value: Any, dtype: Any, device: Any) -> Any:
        """The dtype changes before the device, which may have no float64."""
        if not self.owns(value):  # copied, since PyTorch takes neither read-only nor byte-swapped memory
            value = torch.from_numpy(np.asarray(value).astype(np.float64 if dtype else np.int64, order="C"))
        return value.to(dtype=dtype).to(device)

    def context(self, device: Any) -> AbstractContextManager[Any]:
        """Autocast would lower a plan's products, though they may be the sum of squares that the user wrote."""
        is_autocast = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
        return torch.autocast(device.type, enabled=False) if is_autocast else nullcontext()

    def load(self, program: Program, plan: Plan, dtype: Any, device: Any) -> PlanFunction:
        function = load(TorchEmitter(plan, TORCH))
        return lambda arguments: function(*arguments, dtype, device)

    def accelerated(
        self, function: PlanFunction, add_checks: AddChecks, job: Job, dtype: Any, device: Any
    ) -> PlanFunction:
        """A large plan on a GPU is fused by `torch.compile`. Any other overwrites its temporaries."""
        plan = job.plan
        entries = sum(plan.volume(step.out.value) for step in plan.steps if isinstance(step, Map))
        kinds = {type(step) for step in every_step(plan.steps)}
        is_fused = device.type in FUSED_DEVICES and entries >= FUSED_ENTRIES and Loop not in kinds
        # Fused code tests no values, and its multiply-adds may round a maximum otherwise than the entries.
        reruns_on_nan = is_fused and (job.checks_values() or Fallback in kinds or job.locates_extremes())

        @cache
        def fast() -> PlanFunction:
            emitter = TorchEmitter(plan, _WITHOUT_FALLBACKS) if is_fused else TorchEmitter(plan, TORCH, overwrite=True)
            loaded = _Fused(load(emitter)) if is_fused else load(emitter)
            return add_checks(lambda arguments: loaded(*arguments, dtype, device))

        def run(tensors: Sequence[Any]) -> Sequence[Any]:
            if _are_traced(tensors) or self.may_differentiate(tensors):
                return function(tensors)
            results = fast()(tensors)
            return function(tensors) if reruns_on_nan and self.has_nan(results) else results

        return run

    def is_on_host(self, arrays: Sequence[Any]) -> bool:
        return all(array.device.type == "cpu" for array in arrays)

    def has_symbolic_sizes(self, arrays: Sequence[Any]) -> bool:
        """Not under `vmap`, whose wrappers have a plain type, nor for `torch.export`, which must stand alone."""
        if any(type(x) in _PLAIN_TYPES for x in arrays) or torch.compiler.is_exporting():
            return False
        return any(isinstance(size, torch.SymInt) for x in arrays for size in x.shape)

    def call_later(
        self, function: object, inputs: Mapping[str, Any], shapes: Sequence[Sequence[Any]], dtype: Any, device: Any
    ) -> Sequence[Any]:
        from .torch_dynamo import call_later

        return call_later(function, inputs, shapes, dtype, device)

    def may_differentiate(self, arrays: Sequence[Any]) -> bool:
        if any(_is_transformed(x) or forward_ad.unpack_dual(x).tangent is not None for x in arrays):
            return True
        return torch.is_grad_enabled() and any(x.requires_grad for x in arrays) and not torch.jit.is_tracing()

    def with_derived_gradients(self, function: Differentiable, arrays: Sequence[Any]) -> Sequence[Any]:
        return with_derived_gradients(function, *arrays)


def _is_transformed(tensor: Any) -> bool:
    """Whether `vmap`, `grad` or another transform has wrapped the tensor. Such a wrapper has no memory of its own."""
    if type(tensor) not in _PLAIN_TYPES:  # the fake tensors of a compiler have none either
        return False
    try:
        return not tensor.data_ptr() and not tensor.is_meta and 0 not in tensor.shape
    except RuntimeError:
        return True


def _are_traced(tensors: Sequence[Any]) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return True
    if any(x.is_cuda for x in tensors) and torch.cuda.is_current_stream_capturing():
        return True
    return any(type(x) not in _PLAIN_TYPES for x in tensors)


class _Fused:
    """A function under `torch.compile`. If that fails, say for want of a C compiler, it warns once and runs unfused."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.plain, self.function = function, torch.compile(function, dynamic=False)

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self.function(*arguments)
        except Exception as error:  # the compiler's errors have no public class
            if self.function is self.plain:
                raise
            results = self.plain(*arguments)  # which raises again if the fault is not the compiler's
            warnings.warn(f"tensorcalc runs unfused, as torch.compile failed: {error}", stacklevel=1)
            self.function = self.plain
            return results


def with_derived_gradients(function: Differentiable, *arrays: Any) -> tuple[Any, ...]:
    """The results, as one operation of autograd whose derivatives, of every order and in both modes, are derived."""
    return tuple(_Derived.apply(function, *arrays))


class _Derived(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(function: Differentiable, *arrays: Any) -> tuple[Any, ...]:
        run = function if torch.compiler.is_dynamo_compiling() else function.primal  # Dynamo needs the public call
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
        gradients: Sequence[Any] = ()
        if variables:
            gradients = with_derived_gradients(ctx.function.vjp(variables), *ctx.saved_tensors, *cotangents)
        return None, *map(dict(zip(variables, gradients)).get, range(len(wanted)))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        variables = ctx.function.variables([tangent is not None for tangent in tangents])
        seeds = [tangents[n] for n in variables]
        return with_derived_gradients(ctx.function.jvp(variables), *ctx.saved_tensors, *seeds)


DRIVER = TorchDriver()

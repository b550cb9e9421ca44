"""Faster ways to run a plan on tensors that nothing of PyTorch is watching."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch._C._functorch import is_legacy_batchedtensor

from ...planning import plan
from .drivers import Arrays, Function, loaded
from .tables import TORCH
from .torch_emitter import OverwritingEmitter, TorchEmitter

if TYPE_CHECKING:
    from .runner import Runner

FUSED_DEVICES = ("cuda",)
FUSED_ENTRIES = 2**22  # in the elementwise steps of a plan, from which it is worth seconds of compiling

_HASTY = replace(TORCH, templates={**TORCH.templates, "branch": "{0}"})


def accelerated(runner: Runner) -> Callable[[Arrays], Arrays]:
    """`runner.run`, fused or else overwriting its temporaries. Fused code tests no values, so a NaN is run again."""
    whole, context = runner.job.plan, (runner.dtype, runner.device)
    entries = sum(whole.volume(step.out.value) for step in whole.steps if isinstance(step, plan.Map))
    kinds = set(map(type, runner.steps))
    fused = runner.device.type in FUSED_DEVICES and entries >= FUSED_ENTRIES and plan.Loop not in kinds
    doubtful = fused and (runner.checks or plan.Fallback in kinds)

    @cache
    def fast() -> Function:
        if fused:
            return loaded(TorchEmitter(whole, _HASTY), *context, _Fused)
        return loaded(OverwritingEmitter(whole, TORCH), *context)

    def run(given: Arrays) -> Arrays:
        if runner.driver.may_differentiate(given) or _are_traced(given):
            return runner.run(given, {})
        results = runner.run(given, {}, fast())
        return runner.run(given, {}) if doubtful and runner.driver.has_nan(results) else results

    return run


def _are_traced(tensors: Arrays) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._is_any_autocast_enabled():
        return True
    if any(x.is_cuda for x in tensors) and torch.cuda.is_current_stream_capturing():
        return True
    return any(type(x) not in (torch.Tensor, torch.nn.Parameter) or is_legacy_batchedtensor(x) for x in tensors)


class _Fused:
    """By `torch.compile`. Where that cannot work, say without a C compiler, it warns once and runs unfused."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.plain, self.function = function, torch.compile(function, dynamic=False)

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self.function(*arguments)
        except torch._dynamo.exc.TorchDynamoException as error:
            warnings.warn(f"tensorcalc runs unfused, as torch.compile failed: {error}", stacklevel=1)
            self.function = self.plain
            return self.plain(*arguments)

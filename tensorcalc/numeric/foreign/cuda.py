"""Plans on CUDA tensors. Step by step they would spend their time on memory traffic."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from .. import plan
from .drivers import Function, can_refuse, loaded
from .emitters import TorchEmitter
from .tables import TORCH

if TYPE_CHECKING:
    from .calling import Runner

FUSED_ENTRIES = 2**22  # in the elementwise steps of a plan, from which it is worth seconds of compiling

_HASTY = replace(TORCH, templates={**TORCH.templates, "branch": "{0}"})


def accelerated(runner: Runner) -> Callable[[Sequence[Any]], Sequence[Any]] | None:
    """A faster `runner.run`, if the plan is large. It tests no values, so a NaN in a result is run again plainly."""
    whole = runner.job.plan
    steps = list(plan.every_step(whole.steps))
    entries = sum(math.prod(whole.shape(step.out.value)) for step in whole.steps if isinstance(step, plan.Map))
    if entries < FUSED_ENTRIES or any(isinstance(step, plan.Loop) for step in steps):
        return None
    fast: Function = loaded(TorchEmitter(whole, _HASTY), _Fused, dtype=runner.dtype, device=runner.device)
    doubtful = can_refuse(runner) or any(isinstance(step, plan.Fallback) for step in steps)

    def run(given: Sequence[Any]) -> Sequence[Any]:
        if not _are_plain(given):
            return runner.run(given, {})
        results = runner.run(given, {}, fast)
        return runner.run(given, {}) if doubtful and any(result.isnan().any() for result in results) else results

    return run


def _are_plain(tensors: Sequence[Any]) -> bool:
    """Whether nothing else of PyTorch is watching the operations on these tensors."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.cuda.is_current_stream_capturing():
        return False
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        return False
    recording = torch.is_grad_enabled()
    return all(type(x) in (torch.Tensor, torch.nn.Parameter) and not (recording and x.requires_grad) for x in tensors)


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

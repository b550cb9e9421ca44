"""One call of a planned function on another library: its casts, its checks, and its errors in the user's terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import TensorCalcError
from ...planning import plan
from ...planning.cost import memory_limit, size_in_bytes
from ...runtime.checks import Refused
from .. import arrays
from ..job import Job
from .drivers import Driver, Function

if TYPE_CHECKING:
    from ...syntax import Program

LARGEST_POSITION = 2**31 - 1


class Runner:
    """Runs one job with one dtype on one device."""

    def __init__(self, driver: Driver, program: Program, job: Job, dtype: Any, device: Any) -> None:
        self.driver, self.program, self.job, self.dtype, self.device = driver, program, job, dtype, device
        self.names = list(dict.fromkeys([*job.plan.inputs, *(check.name for check in job.lookup_checks)]))
        self.function = driver.function(program, job.plan, dtype, device)
        self.too_large = any(size_in_bytes(job.plan, x, dtype.itemsize) > memory_limit() for _, x in job.plan.outputs)
        self.steps = list(plan.every_step(job.plan.steps))
        self.checks = bool(job.lookup_checks or job.entry_checks)
        self.checks |= any(isinstance(step, plan.Symmetric | plan.Factor) for step in self.steps)
        compares = any(isinstance(step, plan.Map) and step.op.jumps for step in self.steps)
        self.searches = compares and any(isinstance(s, plan.Fold) and s.op in ("max", "min") for s in self.steps)
        self.guarded = plan.is_guarded(job.plan)
        self.fast = driver.accelerated(self)

    def __call__(self, tensors: Mapping[str, Any], callables: Mapping[str, Any]) -> Sequence[Any]:
        """A NaN may stand for a failed check, or for a singular matrix that no condition excluded: a rerun tells.

        It may also come from a compiler that rounded a maximum otherwise than its entries, which a rerun mends.
        """
        driver, given = self.driver, [self.converted(name, tensors[name]) for name in self.names]
        try:
            results = self.run(given, callables) if callables else self.fast(given)
            if (self.guarded or ((self.checks or self.searches) and driver.jits)) and driver.has_nan(results):
                with driver.stepwise():
                    results = self.run(given, callables, self._strict)
        except Refused as error:
            raise TensorCalcError(str(error), self.span(error)) from None
        return results

    @cached_property
    def _strict(self) -> Function:
        return self.driver.function(self.program, plan.unguarded(self.job.plan), self.dtype, self.device)

    def converted(self, name: str, value: Any) -> Any:
        if name not in self.program.integers:
            return self.driver.convert(value, self.dtype, self.device)
        if not self.driver.owns(value):
            positions = arrays.as_positions(name, np.asarray(value), self.program.span(name))
            value = np.clip(positions, -LARGEST_POSITION, LARGEST_POSITION)  # JAX would wrap them to 32 bits
        return self.driver.convert(value, None, self.device)

    def run(self, given: Sequence[Any], callables: Mapping[str, Any], function: Any = None) -> Sequence[Any]:
        """A pure function of the library's arrays. A lookup that is out of range never reaches the plan."""
        driver, inputs, faults = self.driver, dict(zip(self.names, given)), []
        for name, low, high, message, _ in self.job.lookup_checks:
            low, high = -LARGEST_POSITION if low is None else low, LARGEST_POSITION if high is None else high
            entries = inputs[name]
            entries = entries if driver.kind(entries) == "f" else driver.positions(entries)
            inputs[name] = driver.xp.clip(driver.positions(entries), low, max(low, high))
            faults.append((((inputs[name] != entries) | (entries > high)).any(), message, name))
        results = (function or self.function)(inputs, callables)
        count = len(results) - len(self.job.entry_checks)
        faults += [(n != 0, message, "") for n, (message, _) in zip(results[count:], self.job.entry_checks)]
        results = results[:count]
        for wrong, message, name in faults:
            results = driver.checked(results, wrong, Refused(message, name), self.span)
        return results

    def span(self, error: Refused) -> Any:
        """The place in the spec that a refusal points at."""
        spans = {check[-2]: check[-1] for check in [*self.job.lookup_checks, *self.job.entry_checks]}
        return spans.get(str(error)) or self.program.span(error.args[1])

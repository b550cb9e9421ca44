"""A call with another library's arrays: the choice of library, dtype and device, and the checks on lookups."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import TensorCalcError
from .. import arrays
from ..planner import Job
from ..runtime import Refused
from .drivers import Driver, driver_of

if TYPE_CHECKING:
    from ...notation import Program
    from ..compiled import Compiled

LARGEST_POSITION = 2**31 - 1


def call(compiled: Compiled, inputs: Mapping[str, Any]) -> Any:
    """The results, as arrays of the one library other than NumPy whose arrays are among the inputs."""
    if "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
        from .dynamo import call_in_graph

        return call_in_graph(compiled, inputs)
    program, arguments = compiled.program, compiled.arguments(inputs)
    driver = _only_driver(inputs)
    tensors = {name: _readable(driver, program, name, value) for name, value in arguments.tensors.items()}
    job = compiled.job({name: tuple(map(int, np.shape(x))) for name, x in tensors.items()}, arguments)
    own = {name: x for name, x in tensors.items() if driver.owns(x)}
    reals = [name for name in tensors if name not in program.integers]
    dtype = _dtype(driver, [tensors[name] for name in [n for n in reals if n in job.plan.inputs] or reals])
    device = driver.device(own)
    key = (id(job), driver, dtype, device)
    runner = compiled.cached(compiled.foreign, key, lambda: Runner(driver, program, job, dtype, device))
    try:
        results = runner(tensors, arguments.callables)
    except Refused as error:
        raise TensorCalcError(str(error), runner.span(error)) from None
    return results[0] if len(results) == 1 else tuple(results)


def _only_driver(inputs: Mapping[str, Any]) -> Driver:
    found = {driver: name for name, value in reversed(list(inputs.items())) if (driver := driver_of(value))}
    if not found:
        name = next(name for name, value in inputs.items() if arrays.is_foreign(value))
        raise TensorCalcError(f"{name} is a {type(inputs[name]).__name__}, not an array", fix="Pass an array.")
    if len(found) > 1:
        (first, a), (second, b), *_ = reversed(found.items())
        cause = f"{a} is an array of {first.title}, but {b} is one of {second.title}"
        raise TensorCalcError(cause, fix="Convert one of them. NumPy arrays and numbers mix with any one library.")
    return next(iter(found))


def _readable(driver: Driver, program: Program, name: str, value: Any) -> Any:
    """The library's own array, a NumPy array or a Python number."""
    if not driver.owns(value):
        return value if type(value) in (int, float) else arrays.as_array(name, value, program.span(name))
    if driver.kind(value) not in "biuf":
        raise TensorCalcError(f"{name} holds {value.dtype}", program.span(name), "Pass an array of real numbers.")
    if flaw := driver.flaw(value):
        raise TensorCalcError(f"{name} {flaw[0]}", program.span(name), flaw[1].format(name))
    return value


def _dtype(driver: Driver, reals: Sequence[Any]) -> Any:
    """The widest floating type of the library's own arrays. If they have none, NumPy's rule decides."""
    floating = [x.dtype for x in reals if driver.owns(x) and driver.kind(x) == "f"]
    if floating:
        return driver.promoted(floating)
    integers = [np.dtype(int) for x in reals if driver.owns(x) and driver.kind(x) != "b"]
    return driver.named(arrays.common_dtype(integers + [x.dtype for x in reals if isinstance(x, np.ndarray)]).name)


class Runner:
    """Runs one job with one dtype on one device."""

    def __init__(self, driver: Driver, program: Program, job: Job, dtype: Any, device: Any) -> None:
        self.driver, self.program, self.job, self.dtype, self.device = driver, program, job, dtype, device
        self.names = list(dict.fromkeys([*job.plan.inputs, *(check.name for check in job.lookup_checks)]))
        self.function = driver.function(program, job.plan, dtype, device)
        self.fast = driver.accelerated(self)

    def __call__(self, tensors: Mapping[str, Any], callables: Mapping[str, Any]) -> Sequence[Any]:
        given = [self._converted(name, tensors[name]) for name in self.names]
        return self.run(given, callables) if callables else self.fast(given)

    def _converted(self, name: str, value: Any) -> Any:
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

"""A call with another library's arrays: the choice of library, dtype and device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import TensorCalcError
from .. import arrays
from .drivers import Driver, driver_of
from .passes import Pass
from .runner import Runner

if TYPE_CHECKING:
    from ...syntax import Program
    from ..compiled import Compiled


def call(compiled: Compiled, inputs: Mapping[str, Any], derive: bool = True) -> Any:
    """The results, as arrays of the one library other than NumPy whose arrays are among the inputs.

    Autodiff would multiply the zero signal of an excluded entry by that entry's derivative, which may be infinite.
    So where there are conditions, the library is given the derived formulas instead, unless `derive` is off.
    """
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
    if runner.too_large and driver.on_host(list(own.values())):
        compiled.refuse_large_results(job.plan, dtype.itemsize)
    followed = derive and not arguments.callables and driver.may_differentiate(list(own.values()))
    if followed and compiled.planner(arguments.formulas).excludes:
        function = Pass(compiled, tuple(tensors), arguments.sizes | arguments.formulas)
        results = driver.derived(function, [runner.converted(name, x) for name, x in tensors.items()])
    else:
        results = runner(tensors, arguments.callables)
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

"""What a call needs to know of an array library: how to recognise and convert its arrays, and how to run a plan."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np

from ...errors import TensorCalcError
from ...planning.plan import Plan
from ...runtime.checks import nan_where, truth
from ...syntax import Program
from ..arguments import as_array, common_dtype
from ..job import Job

PlanFunction = Callable[[Sequence[Any]], Sequence[Any]]
"""Runs a plan. It takes one list: the plan's inputs in order, then the callables of each unknown function."""

AddChecks = Callable[[PlanFunction], PlanFunction]
"""Puts a job's checks on lookups round a function of its plan."""

BY_ID: WeakValueDictionary[int, Callable[..., Any]] = WeakValueDictionary()
"""The compiled functions and layers that are alive, since a graph of `torch.compile` can hold only an id."""


class Differentiable(Protocol):
    """A function of arrays by position that knows its own derivatives, which are such functions too."""

    def __call__(self, *arrays: Any) -> tuple[Any, ...]: ...

    def primal(self, *arrays: Any) -> tuple[Any, ...]:
        """The results by the library's own operations, even if its autodiff is following the arrays."""

    def variables(self, wanted: Sequence[bool]) -> list[int]:
        """The positions of the arrays whose derivatives are wanted, but for those that hold integers."""

    def vjp(self, variables: Sequence[int]) -> Differentiable:
        """From the arrays and a cotangent for each result, to the gradient of each variable."""

    def jvp(self, variables: Sequence[int]) -> Differentiable:
        """From the arrays and a tangent for each variable, to the tangent of each result."""


class Driver:
    """The defaults suit a library that follows NumPy, runs each step at once, and has no autodiff."""

    title: str
    xp: Any
    jits = False
    """Whether `accelerated` compiles the checks on values too, so that they can only give NaN."""

    # Taking the inputs

    def owns(self, value: Any) -> bool:
        """Whether the value is one of the library's arrays."""
        return isinstance(value, self.xp.ndarray)

    def kind(self, array: Any) -> str:
        """NumPy's letter for the kind of the entries."""
        return str(array.dtype.kind)

    def accept(self, program: Program, name: str, value: Any) -> Any:
        """An input as the library's array, a NumPy array, or a Python number, which takes the arrays' precision."""
        if not self.owns(value):
            return value if type(value) in (int, float) else as_array(name, value, program.span(name))
        if self.kind(value) not in "biuf":
            raise TensorCalcError(f"{name} holds {value.dtype}", program.span(name), "Pass an array of real numbers.")
        if problem := self.problem_with(name, value):
            cause, fix = problem
            raise TensorCalcError(cause, program.span(name), fix)
        return value

    def problem_with(self, name: str, array: Any) -> tuple[str, str] | None:
        """What keeps one of the library's arrays from being used, and the fix."""
        return None

    def type_of(self, value: Any) -> Hashable:
        """All that the choice of dtype and device needs to know of an input that was accepted."""
        return self.owns(value), getattr(value, "dtype", None)

    # Choosing the dtype and device

    def affects_dtype(self, value: Any) -> bool:
        """Python's numbers and booleans have no say."""
        if self.owns(value):
            return self.kind(value) != "b"
        return isinstance(value, np.ndarray) and value.dtype.kind != "b"

    def dtype_for(self, arrays: Sequence[Any]) -> Any:
        """The widest floating type of the library's own arrays. If they have none, NumPy's rule decides."""
        if floating := [x.dtype for x in arrays if self.owns(x) and self.kind(x) == "f"]:
            return self.promoted(floating)
        return self.dtype_named(common_dtype(np.dtype(int) if self.owns(x) else x.dtype for x in arrays).name)

    def dtype_named(self, name: str) -> Any:
        return np.dtype(name)

    def promoted(self, dtypes: Sequence[Any]) -> Any:
        return reduce(np.promote_types, dtypes, np.dtype(np.float32))

    def precisions(self, dtype: Any, device: Any) -> tuple[Any, Any]:
        """The dtype to compute in, and that of the results. A half type is computed in float32."""
        return dtype if dtype.itemsize >= 4 else self.dtype_named("float32"), dtype

    def cast(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype)

    def device(self, arrays: Mapping[str, Any]) -> Any:
        """Where to compute, given the library's own arrays by name."""
        return None

    def convert(self, value: Any, dtype: Any, device: Any) -> Any:
        """An accepted input as the library's array. The dtype is None for one that is used as a subscript."""
        return self.xp.asarray(value, dtype=dtype)

    def is_ready(self, value: Any, dtype: Any) -> bool:
        """Whether `convert` can be skipped for every value of the same `type_of`."""
        return False

    # Running

    def context(self, device: Any) -> AbstractContextManager[Any]:
        """The library's settings for the whole of a call, its conversions and checks included."""
        return nullcontext()

    def load(self, program: Program, plan: Plan, dtype: Any, device: Any) -> PlanFunction:
        """A function for the plan that also works under the library's tracing and autodiff."""
        raise NotImplementedError

    def accelerated(
        self, function: PlanFunction, add_checks: AddChecks, job: Job, dtype: Any, device: Any
    ) -> PlanFunction:
        """The same as `function`, which runs the job with its checks, by the fastest means that the library has."""
        return function

    def without_jit(self) -> AbstractContextManager[Any]:
        """A context in which every step sees concrete values."""
        return nullcontext()

    def has_nan(self, arrays: Sequence[Any]) -> bool:
        """Whether the arrays are known to hold a NaN."""
        return any(truth(self.xp, self.xp.isnan(array).any()) for array in arrays)

    def failing_if(self, result: Any, wrong: Any, refusal: TensorCalcError) -> Any:
        """The result, made unusable if a flag that has no value yet turns out to be set."""
        return nan_where(self.xp, result, wrong)

    def is_on_host(self, arrays: Sequence[Any]) -> bool:
        """Whether a call with these arrays forms its results in this machine's main memory."""
        return False

    def has_symbolic_sizes(self, arrays: Sequence[Any]) -> bool:
        """Whether a compiler is tracing these arrays for code that is to serve any sizes."""
        return False

    def call_later(
        self, function: object, inputs: Mapping[str, Any], shapes: Sequence[Sequence[Any]], dtype: Any, device: Any
    ) -> Sequence[Any]:
        """Results of these shapes, as one operation that calls the compiled function once the sizes are known."""
        raise NotImplementedError

    # Autodiff

    def may_differentiate(self, arrays: Sequence[Any]) -> bool:
        """Whether the library's autodiff may be following these arrays."""
        return False

    def with_derived_gradients(self, function: Differentiable, arrays: Sequence[Any]) -> Sequence[Any]:
        """The function's results, as one operation whose derivatives the library takes from the function."""
        raise NotImplementedError


def one_device(devices: Mapping[str, Any]) -> Any:
    """The device that all the named arrays are on."""
    names = {str(device): name for name, device in devices.items()}
    if len(names) > 1:
        (here, a), (there, b), *_ = names.items()
        raise TensorCalcError(f"{a} is on {here}, but {b} is on {there}", fix="Move the arrays to one device.")
    return next(iter(devices.values()), None)

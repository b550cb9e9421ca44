"""A function of a spec's inputs. It plans once for each set of shapes, and then only runs."""

from __future__ import annotations

import numbers
import sys
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from ..errors import TensorCalcError, nearest
from ..planning.cost import Estimate, in_units, memory_limit, size_in_bytes
from ..planning.plan import Plan
from ..planning.planner import Planner
from ..planning.settings import DEFAULTS, Settings
from . import arrays
from .fast.accelerate import Accelerated
from .job import Job, job_for, require
from .runner import SMALLER, Runner, keep_freed_memory

if TYPE_CHECKING:
    from ..syntax import Program

BACKENDS = ("numpy", "numba")
KEPT = 64  # entries in each cache of a compiled function

BY_ID: WeakValueDictionary[int, Compiled] = WeakValueDictionary()  # a graph of torch.compile holds only the id

Kept = TypeVar("Kept")


class Arguments(NamedTuple):
    """The keywords of a call, by what they are."""

    tensors: dict[str, Any]
    sizes: dict[str, int]
    formulas: dict[str, Any]
    callables: dict[str, Sequence[Callable[[Any], Any]]]


class Compiled:
    """Call it with the inputs by keyword, for one array, or a tuple of them in the order of `names`."""

    def __init__(
        self, program: Program, names: Sequence[str], backend: str = "numpy", settings: Settings = DEFAULTS
    ) -> None:
        if backend not in BACKENDS:
            fix = 'Use "numpy" or "numba". Arrays of PyTorch, JAX, CuPy and Dask choose their own library.'
            raise TensorCalcError(f"there is no back end {backend!r}", fix=fix)
        if backend == "numba":
            from .foreign import drivers

            drivers.require("numba")
        if not names:
            raise TensorCalcError("there is nothing to compute", fix="Name at least one definition.")
        self.program, self.names, self.backend = program, tuple(names), backend
        self.settings = settings
        self._tensors = frozenset(program.inputs)
        self._planners: dict[Hashable, Planner] = {}
        self._jobs: dict[Hashable, Job] = {}
        self._runners: dict[Hashable, Runner] = {}
        self.foreign: dict[Hashable, Any] = {}  # the runners for other libraries, and the passes of their autodiff
        self._lock = threading.RLock()
        BY_ID[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.program, self.names, self.backend, self.settings)

    def __repr__(self) -> str:
        return f"<compiled {', '.join(self.names)}>"

    def __call__(self, /, *unnamed: Any, **inputs: Any) -> Any:
        if unnamed:
            keywords = ", ".join(f"{name}=..." for name in self.program.needs(self.names)[:20])
            raise TensorCalcError("inputs are passed by name, not by position", fix=f"Pass {keywords or 'none'}.")
        key = []
        for name, value in inputs.items():
            kind = type(value)
            if kind is np.ndarray:
                key.append((name, value.shape, value.dtype))
            elif kind is float or kind is int or kind is str:
                key.append((name, kind, value if kind is str or name not in self._tensors else None))
            else:
                return self._call_with_any(inputs)
        runner = self._runners.get(tuple(key))
        if runner is None and list(self._spelt(inputs)) != list(inputs):
            return self._call_with_any(inputs)
        return (runner or self.cached(self._runners, tuple(key), lambda: self._runner(inputs)))(inputs)

    def _call_with_any(self, inputs: dict[str, Any]) -> Any:
        if "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            from .foreign.torch_dynamo import call_in_graph

            return call_in_graph(self, inputs)
        if any(arrays.is_foreign(value) for value in inputs.values()):
            from . import foreign

            return foreign.call(self, inputs)
        tensors, sizes, formulas, callables = self.arguments(inputs)
        tensors = {name: self._array(name, value) for name, value in tensors.items()}
        kinds = [(name, np.shape(value), getattr(value, "dtype", None)) for name, value in tensors.items()]
        key = (*kinds, *sizes.items(), *formulas.items(), *callables)
        inputs = tensors | sizes | formulas | callables
        return self.cached(self._runners, key, lambda: self._runner(inputs))(inputs)

    def plan(self, /, **inputs: Any) -> Estimate:
        """The steps for these inputs, with their operation counts and peak memory. Nothing is computed.

        A tuple of whole numbers stands for an array of that shape.
        """
        job, dtype = self._native(self.examples(inputs))
        return Estimate(Accelerated(job.plan, dtype, self.backend).plan, dtype.itemsize, job.plan.steps)

    def examples(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords, with each shape that is given for a tensor as an array that takes no memory."""
        found = self._spelt(inputs)
        for name, value in found.items():
            if name in self._tensors and isinstance(value, tuple) and all(type(n) is int and n >= 0 for n in value):
                found[name] = np.broadcast_to(False, value) if len(value) == len(self.program.dims[name]) else value
        return found

    def arguments(self, inputs: Mapping[str, Any]) -> Arguments:
        """Sort the keywords of a call, and refuse any that the spec has no use for. Tensors are left as they are."""
        program, found = self.program, Arguments({}, {}, {}, {})
        for name, value in self._spelt(inputs).items():
            if name in self._tensors:
                found.tensors[name] = value
            elif name in program.sizes:
                found.sizes[name] = self._size(name, value)
            elif name not in program.functions or program.functions[name] is not None:
                raise self._unknown(name)
            elif isinstance(value, list | tuple) and value and all(map(callable, value)):
                found.callables[name] = value
            elif isinstance(value, str) or type(value).__module__.startswith("sympy"):
                found.formulas[name] = value
            elif callable(value):
                found.callables[name] = [value]
            else:
                fix = "Give a built-in's name, a formula in one variable, a SymPy expression, or a list of callables."
                raise TensorCalcError(f"{name} is a function, but was given something else", program.span(name), fix)
        return found

    def _spelt(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return {self.program.names.spelling(name): value for name, value in inputs.items()}

    def _size(self, name: str, value: Any) -> int:
        try:
            number = value.item() if getattr(value, "shape", None) == () else value
        except TypeError:  # as JAX raises for a tracer
            fix = f'Bind it before tracing, or pass static_argnames="{name}" to jit.'
            raise TensorCalcError(f"{name} is a size, so it cannot be traced", self.program.span(name), fix) from None
        if isinstance(number, bool) or not isinstance(number, numbers.Real) or number % 1 != 0 or number < 0:
            fix = f"Pass a whole number that is not negative, such as {name}=3."
            raise TensorCalcError(f"{name} is a size, so it cannot be {value!r:.40}", self.program.span(name), fix)
        return int(number)  # type: ignore[call-overload, no-any-return]

    def _unknown(self, name: str) -> TensorCalcError:
        program = self.program
        known = [*program.inputs, *program.sizes, *(f for f, formula in program.functions.items() if formula is None)]
        if name in program.definitions or name in program.functions:
            return TensorCalcError(
                f"{name} is defined by the spec, so it is no input", program.span(name), "Leave it out."
            )
        listed = f"The inputs are {', '.join(known[:20])}{', ...' * (len(known) > 20)}." if known else "There are none."
        close = nearest(name, known)
        return program.names.constant_refusal(name) or TensorCalcError(
            f"{name} is not an input of this spec", fix=f"Did you mean {close}?" if close else listed
        )

    def planner(self, formulas: Mapping[str, Any]) -> Planner:
        key = frozenset(formulas.items())
        return self.cached(
            self._planners, key, lambda: Planner(self.program, self.names, formulas, settings=self.settings)
        )

    def job(self, shapes: Mapping[str, tuple[int, ...]], arguments: Arguments, native: bool = False) -> Job:
        """The plan for tensors of these shapes, and the sizes and functions among the arguments."""
        planner = self.planner(arguments.formulas)
        require(planner, {*shapes, *arguments.callables})
        key = (planner, frozenset(shapes.items()), frozenset(arguments.sizes.items()), native)
        return self.cached(self._jobs, key, lambda: job_for(planner, shapes, arguments.sizes, native))

    def cached(self, cache: dict[Hashable, Kept], key: Hashable, make: Callable[[], Kept]) -> Kept:
        with self._lock:
            if key not in cache:
                cache[key] = make()
                if len(cache) > KEPT:
                    del cache[next(iter(cache))]
            return cache[key]

    def _array(self, name: str, value: Any) -> Any:
        """The value as an array, unless it is a Python number, which takes the precision of the arrays."""
        return value if type(value) in (float, int) else arrays.as_array(name, value, self.program.span(name))

    def _native(self, inputs: Mapping[str, Any]) -> tuple[Job, np.dtype[Any]]:
        arguments = self.arguments(inputs)
        tensors = {name: x if arrays.is_foreign(x) else self._array(name, x) for name, x in arguments.tensors.items()}
        job = self.job({name: tuple(np.shape(x)) for name, x in tensors.items()}, arguments, native=True)
        reals = {
            name: x.dtype
            for name, x in tensors.items()
            if isinstance(x, np.ndarray) and name not in self.program.integers
        }
        read = [dtype for name, dtype in reals.items() if name in job.plan.inputs and dtype.kind != "b"]
        return job, arrays.common_dtype(read or reals.values())

    def _runner(self, inputs: Mapping[str, Any]) -> Runner:
        job, dtype = self._native(inputs)
        self.refuse_large_results(job.plan, dtype.itemsize)
        fast = Accelerated(job.plan, dtype, self.backend)
        peak = Estimate(fast.plan, dtype.itemsize).peak_memory
        self._refuse_beyond_memory(self.names[0], peak, None)
        keep_freed_memory(peak)
        return Runner(self.program, job, fast.load(), fast.functions, dtype, inputs)

    def refuse_large_results(self, plan: Plan, itemsize: int) -> None:
        for name, value in plan.outputs:
            self._refuse_beyond_memory(name, size_in_bytes(plan, value, itemsize), plan.shape(value))

    def _refuse_beyond_memory(self, name: str, size: int, shape: tuple[int, ...] | None) -> None:
        if size <= memory_limit():
            return
        room = f"{in_units(size)}, and this machine has {in_units(memory_limit())} of memory"
        if shape is None:
            raise TensorCalcError(f"computing {name} would take {room}", self.program.span(name), SMALLER)
        fix = "Contract it with a vector, or ask for its diagonal: both are computed without forming it."
        raise TensorCalcError(f"{name} has shape {shape}, so it would take {room}", self.program.span(name), fix)

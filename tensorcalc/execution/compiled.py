"""A function of a spec's inputs. It plans once for each set of shapes, and then only runs."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..algebra.indices import Dim
from ..errors import TensorCalcError
from ..planning.cost import Estimate
from ..planning.planner import Planner
from ..planning.settings import DEFAULTS, Settings
from ..syntax import Program
from .additions import AddedDerivatives, add_jvp, add_vjp, as_tuple
from .arguments import Arguments, as_spelt_in, sort_arguments
from .job import Job, job_for, require_inputs
from .libraries import driver_for, is_foreign, require
from .libraries.driver import BY_ID, Driver
from .libraries.numpy import NumpyDriver
from .memory import refuse_large_results
from .runner import Runner, converted

BACKENDS = ("numpy", "numba")
KEPT = 64  # entries in each cache of a compiled function

Kept = TypeVar("Kept")
AddProduct = Callable[[Program, Sequence[str], Sequence[str]], tuple[AddedDerivatives, list[str]]]


class Compiled:
    """Call it with the inputs by keyword, for one array, or a tuple of them in the order of `names`."""

    def __init__(
        self, program: Program, names: Sequence[str], backend: str = "numpy", settings: Settings = DEFAULTS
    ) -> None:
        if backend not in BACKENDS:
            fix = 'Use "numpy" or "numba". Arrays of PyTorch, JAX, CuPy and Dask choose their own library.'
            raise TensorCalcError(f"there is no back end {backend!r}", fix=fix)
        if backend == "numba":
            require("numba")
        if not names:
            raise TensorCalcError("there is nothing to compute", fix="Name at least one definition.")
        self.program, self.names, self.backend, self.settings = program, tuple(names), backend, settings
        self._tensors = frozenset(program.inputs)
        self._numpy = NumpyDriver(backend)
        self._planners: dict[Hashable, Planner] = {}  # by the formulas of the unknown functions
        self._jobs: dict[Hashable, Job] = {}  # by planner and shapes
        self._runners: dict[Hashable, Runner] = {}  # by job, library, dtype and device
        self._by_signature: dict[Hashable, Runner] = {}  # the same runners, by what is quick to read off a call
        self._products: dict[Hashable, tuple[Compiled, list[str]]] = {}  # with the Jacobian, for a library's autodiff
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
        # A repeated call with plain NumPy arrays and numbers goes straight to its runner.
        signature = []
        for name, value in inputs.items():
            kind = type(value)
            if kind is np.ndarray and name in self._tensors:
                signature.append((name, value.shape, value.dtype))
            elif kind is float or kind is int or kind is str:
                signature.append((name, kind, value if kind is str or name not in self._tensors else None))
            else:
                return self._call_with_any(inputs)
        runner = self._by_signature.get(tuple(signature))
        if runner is None:
            arguments = self._accepted(self._numpy, inputs)
            is_respelt = list(as_spelt_in(self.program, inputs)) != list(inputs)
            if is_respelt or any(value is not inputs[name] for name, value in arguments.tensors.items()):
                return self.run(inputs)
            runner = self._cached(self._by_signature, tuple(signature), lambda: self._runner(self._numpy, arguments))
        return runner(inputs)

    def _call_with_any(self, inputs: Mapping[str, Any]) -> Any:
        if "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            from .libraries.torch_dynamo import call_in_graph

            return call_in_graph(self, inputs)
        return self.run(inputs)

    def run(self, inputs: Mapping[str, Any], derive: bool = True) -> Any:
        """A call with the arrays of any library. The results are that library's too.

        A library's autodiff would multiply the zero adjoint of an excluded entry by that entry's derivative, which may
        be infinite. So where there are conditions it is given the derived formulas instead, unless `derive` is off.
        The same goes for a determinant.
        """
        driver = driver_for(inputs) or self._numpy
        tensors, sizes, formulas, callables = arguments = self._accepted(driver, inputs)
        own = [value for value in tensors.values() if driver.owns(value)]
        derive = derive and not callables and driver.may_differentiate(own)
        if driver.has_symbolic_sizes(own) and not callables and all(type(f) is str for f in formulas.values()):
            return _one_or_all(self._run_later(driver, arguments, derive))
        types = [(name, _shape(value), driver.type_of(value)) for name, value in tensors.items()]
        signature = (driver, *types, *sizes.items(), *formulas.items(), *callables)
        runner = self._cached(self._by_signature, signature, lambda: self._runner(driver, arguments))
        if runner.has_large_result and driver.is_on_host(own):
            refuse_large_results(self.program, runner.job.plan, runner.dtype.itemsize)
        with driver.context(runner.device):
            if derive and (runner.takes_determinant or self.planner(formulas).excludes):
                arrays = self._converted(driver, tensors, runner.dtype, runner.device)
                results = self._with_derived_gradients(driver, arrays, sizes | formulas)
            else:
                results = as_tuple(runner(tensors | callables))
        if runner.result_dtype != runner.dtype:
            results = [driver.cast(result, runner.result_dtype) for result in results]
        return _one_or_all(results)

    def _run_later(self, driver: Driver, arguments: Arguments, derive: bool) -> Sequence[Any]:
        """A call whose sizes are a compiler's symbols. Only the shapes of its results are worked out now."""
        tensors, sizes, formulas, _ = arguments
        planner = self.planner(formulas)
        require_inputs(planner, tensors)
        device = driver.device({name: value for name, value in tensors.items() if driver.owns(value)})
        dtype, result_dtype = driver.precisions(self._dtype(driver, tensors, planner.needs.inputs), device)
        arrays = self._converted(driver, tensors, dtype, device)
        if derive:
            results = self._with_derived_gradients(driver, arrays, sizes | formulas)
        else:
            shapes = {name: tuple(array.shape) for name, array in arrays.items()}
            size = self.program.shapes.resolve(shapes, sizes, planner.needs.dims)
            wanted = [[size[dim] for dim in self.program.dims[name]] for name in self.names]
            results = driver.call_later(self, arrays | sizes | formulas, wanted, dtype, device)
        return [driver.cast(result, result_dtype) for result in results]

    def _converted(self, driver: Driver, tensors: Mapping[str, Any], dtype: Any, device: Any) -> dict[str, Any]:
        return {name: converted(driver, self.program, name, value, dtype, device) for name, value in tensors.items()}

    def _with_derived_gradients(
        self, driver: Driver, arrays: Mapping[str, Any], rest: Mapping[str, Any]
    ) -> Sequence[Any]:
        return driver.with_derived_gradients(PositionalFunction(self, tuple(arrays), rest), list(arrays.values()))

    def plan(self, /, **inputs: Any) -> Estimate:
        """The steps for these inputs, with their operation counts and peak memory. Nothing is computed.

        A tuple of whole numbers stands for an array of that shape.
        """
        examples = self.examples(inputs)
        for name in self._tensors & examples.keys():
            if is_foreign(examples[name]):
                examples[name] = _stand_in(examples[name].shape)
        job, dtype = self._job_and_dtype(self._numpy, self._accepted(self._numpy, examples))
        return Estimate(self._numpy.optimised(job.plan, dtype).plan, dtype.itemsize, job.plan.steps)

    def examples(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords, with each shape that is given for a tensor as an array that takes no memory."""
        found = as_spelt_in(self.program, inputs)
        for name, value in found.items():
            is_shape = isinstance(value, tuple) and all(type(n) is int and n >= 0 for n in value)
            if is_shape and name in self._tensors and len(value) == len(self.program.dims[name]):
                found[name] = _stand_in(value)
        return found

    def arguments(self, inputs: Mapping[str, Any]) -> Arguments:
        """Sort the keywords of a call, and refuse any that the spec has no use for. Tensors are left as they are."""
        return sort_arguments(self.program, inputs)

    def planner(self, formulas: Mapping[str, Any]) -> Planner:
        """The planner for calls that bind the unknown functions to these formulas."""
        key = frozenset(formulas.items())
        return self._cached(
            self._planners, key, lambda: Planner(self.program, self.names, formulas, settings=self.settings)
        )

    def jacobian_product(self, add: AddProduct, variables: tuple[str, ...]) -> tuple[Compiled, list[str]]:
        """The function that `add_vjp` or `add_jvp` defines, and the names of its further inputs."""

        def make() -> tuple[Compiled, list[str]]:
            new, seeds = add(self.program, self.names, variables)
            return Compiled(new.extended(), new.names), seeds

        return self._cached(self._products, (add, variables), make)

    def _accepted(self, driver: Driver, inputs: Mapping[str, Any]) -> Arguments:
        """The sorted keywords, with each tensor as the library's array, a NumPy array or a Python number."""
        arguments = self.arguments(inputs)
        for name, value in arguments.tensors.items():
            arguments.tensors[name] = driver.accept(self.program, name, value)
        return arguments

    def _job_and_dtype(self, driver: Driver, arguments: Arguments) -> tuple[Job, Any]:
        planner, sizes, native = self.planner(arguments.formulas), arguments.sizes, driver is self._numpy
        shapes = {name: _shape(value) for name, value in arguments.tensors.items()}
        require_inputs(planner, {*shapes, *arguments.callables})
        key = (planner, frozenset(shapes.items()), frozenset(sizes.items()), native)
        job = self._cached(self._jobs, key, lambda: job_for(planner, shapes, sizes, native))
        return job, self._dtype(driver, arguments.tensors, job.plan.inputs)

    def _dtype(self, driver: Driver, tensors: Mapping[str, Any], read: Collection[str]) -> Any:
        """The dtype follows the real arrays that are read; or if none is, all that were passed."""
        integers = self.program.integers
        reals = {name: x for name, x in tensors.items() if name not in integers and driver.affects_dtype(x)}
        return driver.dtype_for([x for name, x in reals.items() if name in read] or list(reals.values()))

    def _runner(self, driver: Driver, arguments: Arguments) -> Runner:
        program, tensors = self.program, arguments.tensors
        job, dtype = self._job_and_dtype(driver, arguments)
        device = driver.device({name: value for name, value in tensors.items() if driver.owns(value)})
        ready = frozenset(
            name
            for name, value in tensors.items()
            if driver.is_ready(value, None if name in program.integers else dtype)
        )
        key = (id(job), driver, dtype, device, ready)  # the runner keeps the job alive, so its id is not reused
        return self._cached(self._runners, key, lambda: Runner(driver, program, job, dtype, device, ready))

    def _cached(self, cache: dict[Hashable, Kept], key: Hashable, make: Callable[[], Kept]) -> Kept:
        with self._lock:
            if key not in cache:
                cache[key] = make()
                if len(cache) > KEPT:
                    del cache[next(iter(cache))]
            return cache[key]


def _one_or_all(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _shape(value: Any) -> tuple[int, ...]:
    """In plain integers, also where a compiler has made the sizes symbolic."""
    return value.shape if type(value) is np.ndarray else tuple(map(int, np.shape(value)))


def _stand_in(shape: Iterable[int]) -> np.ndarray[Any, Any]:
    """An array that takes no memory, and has no say in the dtype."""
    return np.broadcast_to(False, tuple(shape))


@dataclass(frozen=True, eq=False)
class PositionalFunction:
    """A compiled function as a library's autodiff wants it: of arrays by position. See `Differentiable`.

    `names` are the inputs that the arrays stand for, and `rest` has the other keywords of the call.
    """

    compiled: Compiled
    names: tuple[str, ...]
    rest: Mapping[str, Any]

    def __call__(self, *arrays: Any) -> tuple[Any, ...]:
        return as_tuple(self.compiled(**self._inputs(arrays)))

    def primal(self, *arrays: Any) -> tuple[Any, ...]:
        return as_tuple(self.compiled.run(self._inputs(arrays), derive=False)) if arrays else self()

    def variables(self, wanted: Sequence[bool]) -> list[int]:
        return [n for n, name in enumerate(self.names) if wanted[n] and name not in self.compiled.program.integers]

    def vjp(self, variables: Sequence[int]) -> PositionalFunction:
        return self._product(add_vjp, variables)

    def jvp(self, variables: Sequence[int]) -> PositionalFunction:
        return self._product(add_jvp, variables)

    def _inputs(self, arrays: Sequence[Any]) -> dict[str, Any]:
        return {**self.rest, **dict(zip(self.names, arrays))}

    def _product(self, add: AddProduct, variables: Sequence[int]) -> PositionalFunction:
        product, seeds = self.compiled.jacobian_product(add, tuple(self.names[n] for n in variables))
        return PositionalFunction(product, (*self.names, *seeds), self.rest)


def lookup_checker(
    program: Program, names: Iterable[str], sizes: Mapping[Dim, int], given: Collection[str]
) -> Callable[[Mapping[str, Any]], object]:
    """A function of the integer inputs that are `given`, which refuses them just as a call for these tensors would.

    It computes nothing else. Lookups that need another input, or a size that is not listed, go unchecked.
    """
    names = list(names)
    lookups = [check for check in program.ranges.lookup_checks(names, sizes) if check.name in given]
    entries = program.ranges.entry_checks(names, sizes, given)
    counts = Planner(program, (), {}).plan(sizes, [check.reads_outside for check in entries])
    runner = Runner(NumpyDriver(), program, Job(counts, lookups, entries), np.dtype(float), None)
    return lambda inputs: runner({name: np.asarray(inputs[name]) for name in given})

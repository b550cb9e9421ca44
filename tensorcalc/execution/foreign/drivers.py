"""What a call needs to know of each array library, apart from how it spells a plan."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import TensorCalcError
from ...planning.plan import Plan
from ...runtime import checks
from ...runtime.checks import Refused
from ..source.emit import Emitter, load
from ..source.spelling import Library
from .emitters import CupyEmitter
from .jax_emitter import JaxEmitter
from .tables import CUPY, JAX, TORCH
from .torch_emitter import TorchEmitter

if TYPE_CHECKING:
    from ...syntax import Program
    from .passes import Pass
    from .runner import Runner

Arrays = Sequence[Any]
Function = Callable[[Mapping[str, Any], Mapping[str, Any]], Arrays]
"""Runs a plan, given its inputs and the callables for its unknown functions."""


def require(name: str) -> Any:
    """An optional library, or a refusal that says how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        fix = f'Install it: pip install "tensorcalc[{name.partition(".")[0]}]".'
        raise TensorCalcError(f"this needs {name}, which could not be imported ({error})", fix=fix) from None


class Driver:
    """The defaults suit a library that follows NumPy."""

    title: str
    module: str
    emitter: type[Emitter]
    library: Library
    jits = False  # so that a check on values can only give NaN

    def __init__(self) -> None:
        self.xp = require(self.module)

    def owns(self, value: Any) -> bool:
        return isinstance(value, self.xp.ndarray)

    def kind(self, array: Any) -> str:
        """NumPy's letter for the kind of the entries."""
        return str(array.dtype.kind)

    def flaw(self, array: Any) -> tuple[str, str] | None:
        """What keeps one of the library's arrays from being used, and the fix, in which {} is its name."""
        return None

    def named(self, dtype: str) -> Any:
        return np.dtype(dtype)

    def promoted(self, dtypes: Sequence[Any]) -> Any:
        return reduce(np.promote_types, dtypes, np.dtype(np.float32))

    def device(self, arrays: Mapping[str, Any]) -> Any:
        return None

    def convert(self, value: Any, dtype: Any, device: Any) -> Any:
        return self.xp.asarray(value, dtype=dtype)

    def positions(self, array: Any) -> Any:
        return array.astype(self.named("int64"))

    def function(self, program: Program, whole: Plan, dtype: Any, device: Any) -> Function:
        return loaded(self.emitter(whole, self.library), dtype, device)

    def accelerated(self, runner: Runner) -> Callable[[Arrays], Arrays]:
        """`runner.run` for calls without callables, by the fastest means that the library has."""
        return partial(runner.run, callables={})

    def stepwise(self) -> AbstractContextManager[Any]:
        """A context in which every step sees concrete values."""
        return nullcontext()

    def has_nan(self, arrays: Arrays) -> bool:
        """Whether the arrays are known to hold a NaN."""
        return any(checks.truth(self.xp, self.xp.isnan(array).any()) for array in arrays)

    def on_host(self, arrays: Arrays) -> bool:
        """Whether a call with these arrays forms its results in this machine's main memory."""
        return False

    def may_differentiate(self, arrays: Arrays) -> bool:
        """Whether the library's autodiff may be following these arrays."""
        return False

    def derived(self, function: Pass, arrays: Arrays) -> Arrays:
        """The function's results, with derivatives that the library takes from the derived formulas."""
        raise NotImplementedError

    def checked(self, results: Arrays, wrong: Any, refusal: Refused, span: Callable[[Refused], Any]) -> Arrays:
        return [checks.checked(self.xp, result, wrong, *refusal.args) for result in results]


def loaded(
    emitter: Emitter, dtype: Any, device: Any, wrap: Callable[[Any], Any] = lambda function: function
) -> Function:
    function, inputs, functions = wrap(load(emitter)), list(emitter.plan.inputs), emitter.functions
    last = (dtype, device)[: len(emitter.context)]
    return lambda given, callables: function(*[given[n] for n in inputs], *[callables[f] for f in functions], *last)


def one_device(devices: Mapping[str, Any]) -> Any:
    names = {str(device): name for name, device in devices.items()}
    if len(names) > 1:
        (here, a), (there, b), *_ = names.items()
        raise TensorCalcError(f"{a} is on {here}, but {b} is on {there}", fix="Move the arrays to one device.")
    return next(iter(devices.values()))


class Torch(Driver):
    title, module, emitter, library = "PyTorch", "torch", TorchEmitter, TORCH

    def owns(self, value: Any) -> bool:
        return isinstance(value, self.xp.Tensor)

    def kind(self, array: Any) -> str:
        dtype = array.dtype
        return "f" if dtype.is_floating_point else "c" if dtype.is_complex else "b" if dtype is self.xp.bool else "i"

    def flaw(self, array: Any) -> tuple[str, str] | None:
        return None if array.layout is self.xp.strided else ("is a sparse tensor", "Pass it dense: {}.to_dense().")

    def named(self, dtype: str) -> Any:
        return getattr(self.xp, dtype)

    def promoted(self, dtypes: Sequence[Any]) -> Any:
        return dtypes[0] if len(set(dtypes)) == 1 else reduce(self.xp.promote_types, dtypes)

    def device(self, arrays: Mapping[str, Any]) -> Any:
        """As in PyTorch itself, a scalar on the host goes with tensors anywhere."""
        devices = {name: array.device for name, array in arrays.items()}
        return one_device({name: d for name, d in devices.items() if d.type != "cpu" or arrays[name].ndim} or devices)

    def convert(self, value: Any, dtype: Any, device: Any) -> Any:
        if self.owns(value):
            return value.to(device, dtype)
        array = np.asarray(value)  # copied, since PyTorch takes neither read-only nor byte-swapped memory
        return self.xp.from_numpy(array.astype(np.float64 if dtype else np.int64, order="C")).to(device, dtype)

    def positions(self, array: Any) -> Any:
        return array.long()

    def accelerated(self, runner: Runner) -> Callable[[Arrays], Arrays]:
        from .torch_speed import accelerated

        return accelerated(runner)

    def on_host(self, arrays: Arrays) -> bool:
        return all(array.device.type == "cpu" for array in arrays)

    def may_differentiate(self, arrays: Arrays) -> bool:
        torch = self.xp
        if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
            return True
        return torch.is_grad_enabled() and not torch.jit.is_tracing() and any(array.requires_grad for array in arrays)

    def derived(self, function: Pass, arrays: Arrays) -> Arrays:
        from .torch_autodiff import derived

        return derived(function, *arrays)


class Jax(Driver):
    title, module, emitter, library = "JAX", "jax.numpy", JaxEmitter, JAX
    jits = True

    def __init__(self) -> None:
        super().__init__()
        self.jax = require("jax")

    def kind(self, array: Any) -> str:
        return "f" if self.xp.issubdtype(array.dtype, self.xp.floating) else getattr(array.dtype, "kind", "O")

    def named(self, dtype: str) -> Any:
        return self.jax.dtypes.canonicalize_dtype(dtype)

    def promoted(self, dtypes: Sequence[Any]) -> Any:
        return self.named(reduce(self.xp.promote_types, dtypes))

    def convert(self, value: Any, dtype: Any, device: Any) -> Any:
        if self.owns(value):
            return value if dtype is None or (value.dtype == dtype and not value.weak_type) else value.astype(dtype)
        return self.xp.asarray(np.asarray(value, dtype or self.named("int64")))

    def accelerated(self, runner: Runner) -> Callable[[Arrays], Arrays]:
        return self.jax.jit(super().accelerated(runner))  # type: ignore[no-any-return]

    def stepwise(self) -> AbstractContextManager[Any]:
        return self.jax.disable_jit()  # type: ignore[no-any-return]

    def has_nan(self, arrays: Arrays) -> bool:
        return not self.may_differentiate(arrays) and super().has_nan(arrays)

    def on_host(self, arrays: Arrays) -> bool:
        return not self.may_differentiate(arrays) and all(d.platform == "cpu" for x in arrays for d in x.devices())

    def may_differentiate(self, arrays: Arrays) -> bool:
        return any(isinstance(array, self.jax.core.Tracer) for array in arrays)

    def derived(self, function: Pass, arrays: Arrays) -> Arrays:
        from .jax_autodiff import derived

        return derived(function, *arrays)


class Cupy(Driver):
    title, module, emitter, library = "CuPy", "cupy", CupyEmitter, CUPY

    def device(self, arrays: Mapping[str, Any]) -> Any:
        return one_device({name: f"cuda:{array.device.id}" for name, array in arrays.items()})

    def convert(self, value: Any, dtype: Any, device: Any) -> Any:
        with self._on(device):
            return super().convert(value, dtype, device)

    def function(self, program: Program, whole: Plan, dtype: Any, device: Any) -> Function:
        function = super().function(program, whole, dtype, device)

        def on_device(given: Mapping[str, Any], callables: Mapping[str, Any]) -> Arrays:
            with self._on(device):
                return function(given, callables)

        return on_device

    def _on(self, device: str) -> Any:
        return self.xp.cuda.Device(int(device.removeprefix("cuda:")))


class Dask(Driver):
    title, module = "Dask", "dask.array"

    def owns(self, value: Any) -> bool:
        return isinstance(value, self.xp.Array)

    def flaw(self, array: Any) -> tuple[str, str] | None:
        if type(array._meta) is not np.ndarray and not isinstance(array._meta, np.generic | np.memmap):
            return f"has chunks of type {type(array._meta).__name__}", "Make the chunks of {} plain NumPy arrays."
        if np.isnan(array.shape).any():
            return "has chunks of unknown size", "Call {}.compute_chunk_sizes() first."
        return None

    def convert(self, value: Any, dtype: Any, device: Any) -> Any:
        array = value if self.owns(value) else self.xp.from_array(np.array(value), chunks=-1)
        return array if dtype is None else array.astype(dtype)

    def function(self, program: Program, whole: Plan, dtype: Any, device: Any) -> Function:
        from .dask_graph import Graph

        return lambda given, callables: Graph(program, whole, dtype, given, callables).results()

    def has_nan(self, arrays: Arrays) -> bool:
        return False

    def checked(self, results: Arrays, wrong: Any, refusal: Refused, span: Callable[[Refused], Any]) -> Arrays:
        from .dask_graph import guarded

        return [guarded(result, wrong, TensorCalcError(str(refusal), span(refusal))) for result in results]


_DRIVERS = {"torch": Torch, "jax": Jax, "jaxlib": Jax, "cupy": Cupy, "dask": Dask}


def driver_of(value: Any) -> Driver | None:
    """The driver of the library that the value is an array of, if that is not NumPy."""
    driver = _driver_for(type(value))  # type: ignore[arg-type]
    return driver if driver and driver.owns(value) else None


@cache
def _driver_for(kind: type) -> Driver | None:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((_only(_DRIVERS[package]) for package in packages if package in _DRIVERS), None)


@cache
def _only(kind: type[Driver]) -> Driver:
    return kind()

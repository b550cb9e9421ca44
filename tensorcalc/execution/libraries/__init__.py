"""The array libraries. Each has a `Driver` in a module of its own, which is imported when its arrays are first seen."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from ...errors import TensorCalcError
from .driver import Driver

_MODULES = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "cupy": "cupy", "dask": "dask"}
"""For each package that defines a type of array, the module here that has its `DRIVER`."""


def require(name: str) -> Any:
    """An optional library, or a refusal that says how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        fix = f'Install it: pip install "tensorcalc[{name}]".'
        raise TensorCalcError(f"this needs {name}, which could not be imported ({error})", fix=fix) from None


def is_foreign(value: Any) -> bool:
    """Whether the value is an array of another library than NumPy."""
    driver = _driver_of_type(type(value))
    return driver is not None and driver.owns(value)


def driver_for(inputs: Mapping[str, Any]) -> Driver | None:
    """The driver of the one library other than NumPy whose arrays are among the inputs, if there is one."""
    first_array: dict[Driver, str] = {}
    other_objects = []
    for name, value in inputs.items():
        if driver := _driver_of_type(type(value)):
            if driver.owns(value):
                first_array.setdefault(driver, name)
            else:
                other_objects.append(name)
    if len(first_array) > 1:
        (first, a), (second, b), *_ = first_array.items()
        cause = f"{a} is an array of {first.title}, but {b} is one of {second.title}"
        raise TensorCalcError(cause, fix="Convert one of them. NumPy arrays and numbers mix with any one library.")
    if other_objects and not first_array:
        name = other_objects[0]
        raise TensorCalcError(f"{name} is a {type(inputs[name]).__name__}, not an array", fix="Pass an array.")
    return next(iter(first_array), None)


def _driver_of_type(kind: type) -> Driver | None:
    if issubclass(kind, np.ndarray | float | int):  # JAX has subclasses of these
        return None
    for base in kind.__mro__:
        if module := _MODULES.get(base.__module__.partition(".")[0]):
            return _driver_in(module)
    return None


@cache
def _driver_in(module: str) -> Driver:
    driver: Driver = importlib.import_module(f".{module}", __name__).DRIVER
    return driver

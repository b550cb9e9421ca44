"""CuPy, which runs a plan step by step on the device of its arrays."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import cupy

from ...planning.plan import Plan
from ...syntax import Program
from ..codegen.emit import Emitter, load
from ..codegen.tables import CUPY
from .driver import Driver, PlanFunction, one_device


class CupyDriver(Driver):
    title, xp = "CuPy", cupy

    def type_of(self, value: Any) -> Hashable:
        return (value.dtype, value.device.id) if self.owns(value) else super().type_of(value)

    def device(self, arrays: Mapping[str, Any]) -> Any:
        return one_device({name: f"cuda:{array.device.id}" for name, array in arrays.items()})

    def context(self, device: Any) -> AbstractContextManager[Any]:
        """CuPy runs on the current device, and not on that of the arrays."""
        return cupy.cuda.Device(int(device.removeprefix("cuda:")))  # type: ignore[no-any-return]

    def load(self, program: Program, plan: Plan, dtype: Any, device: Any) -> PlanFunction:
        function = load(Emitter(plan, CUPY))
        return lambda arguments: function(*arguments, dtype)


DRIVER = CupyDriver()

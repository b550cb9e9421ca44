"""Dask. A call builds a lazy graph, whose tasks run NumPy code on chunks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from ...errors import TensorCalcError
from ...planning.plan import Plan
from ...syntax import Program
from ..codegen.emit import user_functions
from .dask_graph import DaskGraph, failing_if
from .driver import Driver, PlanFunction


class DaskDriver(Driver):
    title, xp = "Dask", da

    def owns(self, value: Any) -> bool:
        return isinstance(value, da.Array)

    def problem_with(self, name: str, array: Any) -> tuple[str, str] | None:
        chunk = meta_from_array(array)
        if type(chunk) is not np.ndarray and not isinstance(chunk, np.memmap):
            return f"{name} has chunks of type {type(chunk).__name__}", f"Make the chunks of {name} plain NumPy arrays."
        if np.isnan(array.shape).any():
            return f"{name} has chunks of unknown size", f"Call {name}.compute_chunk_sizes() first."
        return None

    def convert(self, value: Any, dtype: Any, device: Any) -> Any:
        array = value if self.owns(value) else da.from_array(np.array(value), chunks=-1)
        return array if dtype is None else array.astype(dtype)

    def load(self, program: Program, plan: Plan, dtype: Any, device: Any) -> PlanFunction:
        functions = user_functions(plan)

        def graph(arguments: Sequence[Any]) -> Sequence[Any]:
            arrays = dict(zip(plan.inputs, arguments))
            callables = dict(zip(functions, arguments[len(arrays) :]))
            return DaskGraph(program, plan, dtype, arrays, callables).results()

        return graph

    def has_nan(self, arrays: Sequence[Any]) -> bool:
        return False

    def failing_if(self, result: Any, wrong: Any, refusal: TensorCalcError) -> Any:
        """Computing the result raises the refusal."""
        return failing_if(result, wrong, refusal)


DRIVER = DaskDriver()

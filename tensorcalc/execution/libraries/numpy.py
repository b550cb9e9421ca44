"""NumPy. Its plans are first made fast by `fast/`: in blocks on threads, and with Numba's loops if asked."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ...planning.cost import Estimate
from ...planning.plan import Plan
from ...syntax import Program
from ..arguments import as_array, common_dtype
from ..fast.accelerate import Accelerated
from ..memory import refuse_large_peak, refuse_large_results
from .driver import Driver, PlanFunction

_LARGEST_KEPT = 31 << 20


class NumpyDriver(Driver):
    title, xp = "NumPy", np

    def __init__(self, backend: str = "numpy") -> None:
        self.backend = backend

    def accept(self, program: Program, name: str, value: Any) -> Any:
        return value if type(value) in (int, float) else as_array(name, value, program.span(name))

    def type_of(self, value: Any) -> Hashable:
        return getattr(value, "dtype", None)

    def dtype_for(self, arrays: Sequence[Any]) -> Any:
        return common_dtype(array.dtype for array in arrays)

    def is_ready(self, value: Any, dtype: Any) -> bool:
        return self.owns(value) and value.dtype == (np.intp if dtype is None else dtype)

    def optimised(self, plan: Plan, dtype: Any) -> Accelerated:
        return Accelerated(plan, dtype, self.backend)

    def load(self, program: Program, plan: Plan, dtype: Any, device: Any) -> PlanFunction:
        refuse_large_results(program, plan, dtype.itemsize)
        fast = self.optimised(plan, dtype)
        peak = Estimate(fast.plan, dtype.itemsize).peak_memory
        refuse_large_peak(program, plan, peak)
        _keep_freed_memory(peak)
        function = np.errstate(all="ignore")(fast.load())  # entries that a condition excludes may be undefined
        return lambda arguments: function(*arguments, dtype)


def _keep_freed_memory(size: int) -> None:
    """Have the C library keep about this many freed bytes for the next call, rather than fault in new pages.

    glibc hands back to the system all but twice the largest block, of up to 32 MB, that was ever freed: see
    M_MMAP_THRESHOLD in mallopt(3). No page of this block is touched.
    """
    np.empty(min(size, _LARGEST_KEPT), np.uint8)

"""One call of a planned function on NumPy: its casts, its checks, and its errors in the user's terms."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import TensorCalcError
from ..planning import plan
from ..runtime.checks import Refused
from . import arrays
from .job import Job
from .source.emit import load
from .source.inplace import InPlaceEmitter
from .source.numpy_library import NUMPY

if TYPE_CHECKING:
    from ..syntax import Program

SMALLER = "Pass the data in smaller batches. fn.plan(...) shows the size of each step."
_LARGEST_KEPT = 31 << 20


def keep_freed_memory(size: int) -> None:
    """Have the C library keep about this many freed bytes for the next call, rather than fault in new pages.

    glibc hands back to the system all but twice the largest block, of up to 32 MB, that was ever freed: see
    M_MMAP_THRESHOLD in mallopt(3). No page of this block is touched.
    """
    np.empty(min(size, _LARGEST_KEPT), np.uint8)


class Runner:
    """Runs one plan on inputs of the types that it first saw."""

    def __init__(
        self,
        program: Program,
        job: Job,
        function: Callable[..., Any],
        functions: Sequence[str],
        dtype: np.dtype[Any],
        example: Mapping[str, Any],
    ) -> None:
        self.program, self.job, self.dtype = program, job, dtype
        self.function = np.errstate(all="ignore")(function)
        self.parameters = [*job.plan.inputs, *functions]
        self.count = len(job.plan.outputs) - len(job.entry_checks)
        self.lookups = [name for name in example if name in program.integers]
        reals = [name for name in job.plan.inputs if name not in program.integers]
        self.casts = [name for name in reals if getattr(example[name], "dtype", None) is not dtype]
        self.guarded = plan.is_guarded(job.plan)

    def __call__(self, inputs: dict[str, Any]) -> Any:
        try:
            for name in self.casts:
                inputs[name] = arrays.cast(name, inputs[name], self.dtype)
            if self.lookups:
                self._check_lookups(inputs)
            arguments = [inputs[name] for name in self.parameters]
            results = self.function(*arguments, self.dtype)
            if self.guarded and any(np.isnan(result).any() for result in results):
                self._refuse_singular(arguments)
        except Refused as error:
            raise TensorCalcError(str(error), self.program.span(error.args[1])) from None
        except MemoryError:
            name = self.job.plan.outputs[0][0]
            raise TensorCalcError(f"memory ran out while computing {name}", self.program.span(name), SMALLER) from None
        for count, (message, span) in zip(results[self.count :], self.job.entry_checks):
            if count:
                raise TensorCalcError(message, span)
        return results[0] if self.count == 1 else results[: self.count]

    def _refuse_singular(self, arguments: Sequence[Any]) -> None:
        """A NaN may be the inverse of a singular matrix that no condition excluded: run again, refusing them all."""
        with np.errstate(all="ignore"):
            load(InPlaceEmitter(plan.unguarded(self.job.plan), NUMPY))(*arguments, self.dtype)

    def _check_lookups(self, inputs: dict[str, Any]) -> None:
        for name in self.lookups:
            if getattr(inputs[name], "dtype", None) != np.intp:
                span = self.program.span(name)
                inputs[name] = arrays.as_positions(name, arrays.as_array(name, inputs[name], span), span)
        for name, low, high, message, span in self.job.lookup_checks:
            entries = inputs[name]
            if entries.size and (
                (low is not None and entries.min() < low) or (high is not None and entries.max() > high)
            ):
                raise TensorCalcError(message, span)

"""One call of a planned function, on any array library: its casts, its checks, and its errors in the user's terms."""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..errors import TensorCalcError
from ..planning import plan
from ..runtime.checks import Refused, truth, valid_positions
from ..syntax import Program
from ..syntax.sizes.ranges import LOOKUP_FIX, EntryCheck, LookupCheck
from .arguments import as_positions
from .codegen.emit import user_functions
from .job import Job
from .libraries.driver import Driver, PlanFunction
from .memory import SMALLER, has_large_result

_WIDER = 'Subtract an offset, or turn on JAX\'s 64-bit mode: jax.config.update("jax_enable_x64", True).'


def converted(driver: Driver, program: Program, name: str, value: Any, dtype: Any, device: Any) -> Any:
    """An input as the library's array, on the device, and in the dtype unless it is used as a subscript."""
    is_subscript = name in program.integers
    if is_subscript and isinstance(value, np.ndarray | int | float):
        value = as_positions(name, np.asarray(value), program.span(name))
    try:
        return driver.convert(value, None if is_subscript else dtype, device)
    except OverflowError:
        if is_subscript:
            raise TensorCalcError(f"{name} holds integers beyond 32 bits", program.span(name), _WIDER) from None
        raise TensorCalcError(f"{name} is too large for {dtype}", fix="Rescale it.") from None


class Runner:
    """Runs one job with one library, dtype and device. The inputs that are `ready` need no conversion."""

    def __init__(
        self, driver: Driver, program: Program, job: Job, dtype: Any, device: Any, ready: Container[str] = ()
    ) -> None:
        dtype, self.result_dtype = driver.precisions(dtype, device)
        self.driver, self.program, self.job, self.dtype, self.device = driver, program, job, dtype, device
        self.takes_determinant = job.takes_determinant()
        self.has_large_result = has_large_result(job.plan, dtype.itemsize)

        functions = user_functions(job.plan)
        only_checked = [check.name for check in job.lookup_checks if check.name not in job.plan.inputs]
        self._parameters = [*job.plan.inputs, *functions, *only_checked]
        self._arity = len(job.plan.inputs) + len(functions)
        self._lookups = [(self._parameters.index(check.name), check) for check in job.lookup_checks]
        self._to_convert = [name for name in [*job.plan.inputs, *only_checked] if name not in ready]

        self._function = self._loaded(job.plan)
        if not functions:  # the caller's callables may do what no compiler can follow
            self._function = driver.accelerated(self._function, self._with_checks, job, dtype, device)
        compiler_may_give_nan = driver.jits and (job.checks_values() or job.locates_extremes())
        self._reruns_on_nan = plan.is_guarded(job.plan) or compiler_may_give_nan

    def __call__(self, inputs: dict[str, Any]) -> Any:
        """The result, or a tuple of several. This overwrites the entries of `inputs`."""
        try:
            for name in self._to_convert:
                inputs[name] = converted(self.driver, self.program, name, inputs[name], self.dtype, self.device)
            arguments = [inputs[name] for name in self._parameters]
            results = self._function(arguments)
            if self._reruns_on_nan and self.driver.has_nan(results):
                with self.driver.without_jit():
                    results = self._strict(arguments)
        except Refused as error:
            raise TensorCalcError(str(error), self.program.span(error.args[1])) from None
        except OverflowError:
            raise TensorCalcError(f"a number in the spec is too large for {self.driver.title}", fix=_WIDER) from None
        except MemoryError:
            name = self.job.plan.outputs[0][0]
            raise TensorCalcError(f"memory ran out while computing {name}", self.program.span(name), SMALLER) from None
        return results[0] if len(results) == 1 else tuple(results)

    @cached_property
    def _strict(self) -> PlanFunction:
        """The plan in which every check raises, to find out why a result holds a NaN.

        It may stand for a check that failed under jit, or for a singular matrix that no condition excluded. Or a
        compiler may have rounded a maximum otherwise than its entries, and then this gives the right result.
        """
        return self._loaded(plan.unguarded(self.job.plan))

    def _loaded(self, steps: plan.Plan) -> PlanFunction:
        return self._with_checks(self.driver.load(self.program, steps, self.dtype, self.device))

    def _with_checks(self, function: PlanFunction) -> PlanFunction:
        has_lookups = self.job.lookup_checks or self.job.entry_checks
        return partial(self._run_checked, function) if has_lookups else function

    def _run_checked(self, function: PlanFunction, arguments: Sequence[Any]) -> Sequence[Any]:
        """Run the plan, and check its lookups. A check whose outcome is not yet known is attached to the results."""
        xp, arguments = self.driver.xp, list(arguments)
        pending = []
        for position, lookup in self._lookups:
            arguments[position], wrong = valid_positions(xp, arguments[position], lookup.low, lookup.high)
            if wrong is not False:
                pending += self._refuse_or_defer(wrong, lookup)
        results = function(arguments[: self._arity])
        if entry_checks := self.job.entry_checks:
            results, counts = results[: -len(entry_checks)], results[-len(entry_checks) :]
            for count, check in zip(counts, entry_checks):
                pending += self._refuse_or_defer(count != 0, check)
        for wrong, refusal in pending:
            results = [self.driver.failing_if(result, wrong, refusal) for result in results]
        return results

    def _refuse_or_defer(self, wrong: Any, check: LookupCheck | EntryCheck) -> list[tuple[Any, TensorCalcError]]:
        """Raise if the check has failed. If that cannot be known yet, return its flag and its refusal."""
        failed = truth(self.driver.xp, wrong)
        if failed is False:
            return []
        refusal = TensorCalcError(check.message, check.span, LOOKUP_FIX)
        if failed:
            raise refusal
        return [(wrong, refusal)]

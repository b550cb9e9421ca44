"""Refusing a call that would not fit in this machine's memory, before anything is allocated."""

from __future__ import annotations

from ..errors import TensorCalcError
from ..planning.cost import in_units, memory_limit, size_in_bytes
from ..planning.plan import Plan
from ..syntax import Program

SMALLER = "Pass the data in smaller batches. fn.plan(...) shows the size of each step."


def has_large_result(plan: Plan, itemsize: int) -> bool:
    return any(size_in_bytes(plan, value, itemsize) > memory_limit() for _, value in plan.outputs)


def refuse_large_results(program: Program, plan: Plan, itemsize: int) -> None:
    for name, value in plan.outputs:
        if (size := size_in_bytes(plan, value, itemsize)) > memory_limit():
            cause = f"{name} has shape {plan.shape(value)}, so it would take {_beside_limit(size)}"
            fix = "Contract it with a vector, or ask for its diagonal: both are computed without forming it."
            raise TensorCalcError(cause, program.span(name), fix)


def refuse_large_peak(program: Program, plan: Plan, peak: int) -> None:
    if peak > memory_limit():
        name = plan.outputs[0][0]
        raise TensorCalcError(f"computing {name} would take {_beside_limit(peak)}", program.span(name), SMALLER)


def _beside_limit(size: int) -> str:
    return f"{in_units(size)}, and this machine has {in_units(memory_limit())} of memory"

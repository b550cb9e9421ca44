"""The cost model: the operations, time and memory that steps take. Every choice between two plans is made with it.

Times are rough, and for one core. Their unit is one arithmetic operation inside BLAS, about 0.015 ns.
"""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from ..algebra.indices import Index, indices_in
from . import listing, plan
from .lifetimes import Lifetimes
from .plan import Plan, Step, Value

MULTIPLY_ADD = 2  # one term of a product of matrices
ENTRY = 20  # one entry of an elementwise step, in cache
UNCACHED_ENTRY = 2 * ENTRY  # the same, through main memory
ROW = 64 * ENTRY  # starting a row of an array
MATRIX = 26_667  # starting LAPACK on one matrix of a stack
CALL = 100_000  # one call from Python to the array library
HANDOVER = 2_666_667  # giving work to other threads, or waiting for them to end

MULTIPLY_ADDS_PER_ENTRY = UNCACHED_ENTRY // MULTIPLY_ADD
"""An array is worth forming if each of its entries saves this many terms of a product."""


def operations(whole: Plan, step: Step) -> int:
    """How many arithmetic operations a step takes. A function of one entry counts as one."""
    if isinstance(step, plan.Loop):
        return whole.sizes[step.dim] * sum(operations(whole, part) for part in step.steps)
    if isinstance(step, plan.Routine):
        return sum(operations(whole, part) for part in step.steps)
    if isinstance(step, plan.View | plan.Fallback | plan.Fill | plan.Pad) or step.out.value.kind == "number":
        return 0
    if isinstance(step, plan.Solve):
        return 2 * whole.shape(step.args[0].value)[-1] * whole.volume(step.out.value)
    if isinstance(step, plan.Call) and not step.op.is_elementwise:
        shape = whole.shape(step.args[0].value)
        return round(math.prod(shape) * shape[-1] * step.op.cost)
    operands = (step.out,) if isinstance(step, plan.Gather) else (*step.args, step.out)
    labels = {label for operand in operands for label in operand.labels}
    if isinstance(step, plan.Place):
        labels = set(indices_in(step.subs))
    elif isinstance(step, plan.Scatter | plan.Prefix):
        labels -= set(step.axes if isinstance(step, plan.Scatter) else [step.out.labels[step.axis]])
    entries = math.prod(whole.sizes[label.dim] for label in labels)
    return entries * (MULTIPLY_ADD if isinstance(step, plan.Contract) else 1)


class Time(NamedTuple):
    """The time that some work spends in BLAS, which has threads of its own, and elsewhere."""

    blas: float = 0
    other: float = 0

    @property
    def total(self) -> float:
        return self.blas + self.other


def time_of(whole: Plan, *steps: Step) -> Time:
    """The time that some steps take if their arrays are in cache, apart from the calls that start them."""
    times = [_step_time(whole, step) for step in steps]
    return Time(sum(time.blas for time in times), sum(time.other for time in times))


def _step_time(whole: Plan, step: Step) -> Time:
    if isinstance(step, plan.Loop):
        passes, each = whole.sizes[step.dim], time_of(whole, *step.steps)
        return Time(passes * each.blas, passes * each.other)
    if isinstance(step, plan.View | plan.Fill | plan.Fallback):
        return Time()
    count = operations(whole, step)
    if isinstance(step, plan.Contract | plan.Gram):
        entries = sum(whole.volume(operand.value) for operand in (step.out, *step.args))
        return Time(blas=count, other=entries * ENTRY / 2)
    if isinstance(step, plan.Solve) or (type(step) is plan.Call and not step.op.is_elementwise):
        matrices = math.prod(whole.shape(step.args[0].value)[:-2])
        return Time(other=matrices * MATRIX + count * ENTRY)
    return Time(other=count * ENTRY * (step.op.cost if isinstance(step, plan.Map) else 1))


def elementwise_time(entries: int) -> int:
    """The time of an elementwise step that has not been planned yet, with its call."""
    return CALL + UNCACHED_ENTRY * entries


def product_time(
    factors: Sequence[frozenset[Index]], kept: frozenset[Index], volume: Callable[[Iterable[Index]], int]
) -> int:
    """The time of a product that has not been planned yet, given the indices of its factors and of its result.

    This is asked of many candidates, so the order is greedy. Best is a pair of factors that share an index, then one
    whose product is no larger than they are, then the quickest.
    """
    if len(factors) == 1:
        return UNCACHED_ENTRY * volume(factors[0])
    total = 0
    while len(factors) > 1:
        options = []
        for (i, a), (j, b) in itertools.combinations(enumerate(factors), 2):
            rest = [factor for k, factor in enumerate(factors) if k not in (i, j)]
            result = (a | b) & kept.union(*rest)
            written, read = volume(result), max(volume(a), volume(b))
            time = MULTIPLY_ADD * volume(a | b) + elementwise_time(max(written, read))
            options.append((a.isdisjoint(b), written > read, time, [*rest, result]))
        *_, time, factors = min(options, key=lambda option: option[:3])
        total += time
    return total


def size_in_bytes(whole: Plan, value: Value, itemsize: int) -> int:
    return whole.volume(value) * {"real": itemsize, "integer": 8, "boolean": 1}.get(value.kind, 0)


def peak_memory(whole: Plan, itemsize: int, steps: Sequence[Step] | None = None, results: Sequence[Value] = ()) -> int:
    """The most bytes that temporaries and results take at once, apart from the libraries' own work space."""
    if steps is None:
        steps, results = whole.steps, whole.results
    lifetimes, held, peak = Lifetimes(steps, results), 0, 0
    for step in steps:
        held += sum(size_in_bytes(whole, v, itemsize) for v in step.writes if lifetimes.bases(v) == (v,))
        if isinstance(step, plan.Loop):
            donors, inner = list(lifetimes.stack_donors(step).values()), step.steps
            extra = peak_memory(whole, itemsize, inner, step.results)
        else:
            donors = [donor] if (donor := lifetimes.donor(step)) else []
            extra = step.workspace if isinstance(step, plan.Routine) else 0
        peak = max(peak, held + extra - sum(size_in_bytes(whole, value, itemsize) for value in donors))
        held -= sum(size_in_bytes(whole, value, itemsize) for value in lifetimes.deaths.get(step, ()))
    return peak


def in_units(count: float) -> str:
    """A number of bytes as people write it."""
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):
        if count < 999.5 or unit == "PB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"


@cache
def memory_limit() -> float:
    """The bytes that this process could hold at best: the machine's memory, or its container's."""
    limits = [math.inf]
    if "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ()):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    try:
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return min(limits)
    return min(limits)


@dataclass(frozen=True, repr=False)
class Estimate:
    """A plan with its costs. Printed, it lists the steps."""

    plan: Plan
    itemsize: int = 8
    constants: Sequence[Step] = ()  # steps among which are the numbers that fusing has folded in

    @property
    def operations(self) -> int:
        return sum(operations(self.plan, step) for step in self.plan.steps)

    @property
    def peak_memory(self) -> int:
        """In bytes, the inputs aside."""
        return peak_memory(self.plan, self.itemsize)

    def __repr__(self) -> str:
        numbers = [step for step in self.constants if isinstance(step, plan.Number | plan.Count)]
        lines = listing.table(self.plan, [*numbers, *self.plan.steps], partial(operations, self.plan))
        return "\n".join([*lines, f"{self.operations:,} operations, peak memory {in_units(self.peak_memory)}"])

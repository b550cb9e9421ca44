"""A long loop with tiny steps, run as many short segments side by side, so that each call to NumPy does many steps.

Every segment starts from a guess, and then again from where the segment before it ended. Most recurrences forget their
start, so soon each segment begins with the very bits on which the one before ends: that is the whole loop. Otherwise
the loop is run in order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...algebra.indices import Dim, Index
from ...planning import plan
from ...planning.cost import size_in_bytes
from ...planning.plan import NOTHING, Operand, Plan, Step, Value

_CALL = 1000  # entries that take as long as one call to NumPy
_LARGEST_VALUE = 32  # entries in a pass; with more, rounding keeps the segments from joining


@dataclass(eq=False, slots=True)
class Relay(plan.Routine):
    """`segments` takes the loop's slices, starts and invariants, and gives its stacks, then a stack for each carry.

    Its slices, starts and stacks have a last axis for the segments. `in_order` is the loop as it was, which takes
    as long as that many `rounds` of the segments.
    """

    loop: plan.Loop
    segments: Plan
    in_order: Plan
    rounds: float


def relayed(whole: Plan, itemsize: int) -> list[Step]:
    steps = [(isinstance(step, plan.Loop) and _relay(whole, step, itemsize)) or step for step in whole.steps]
    return whole.steps if steps == whole.steps else steps


def _relay(whole: Plan, loop: plan.Loop, itemsize: int) -> Relay | None:
    length = whole.settings.segment_passes
    count = -(-whole.sizes[loop.dim] // length)
    volumes = [whole.volume(step.out.value) for step in loop.steps] or [0]
    rounds = count / (1.5 + count * max(volumes) / _CALL)
    if rounds < whole.settings.least_segment_rounds or not 0 < min(volumes) <= max(volumes) <= _LARGEST_VALUE:
        return None
    time, segment = Dim("pass"), Index(Dim("segment"))

    def widened(value: Value, *first: Dim) -> Value:
        return replace(value, dims=(*first, *value.dims, segment.dim))

    wide = {inner: widened(inner) for inner, _, _ in (*loop.slices, *loop.carries)}
    steps: list[Step] = []
    for step in loop.steps:
        if not isinstance(step, plan.Map | plan.Contract | plan.Fold | plan.Fill | plan.View | plan.Place):
            return None
        varied = step.reads[:1] if isinstance(step, plan.Place) else step.reads
        if not isinstance(step, plan.Fill) and wide.keys().isdisjoint(varied):
            return None
        wide[step.out.value] = widened(step.out.value)
        out, *args = (
            Operand(wide[x.value], (*x.labels, segment)) if x.value in wide else x for x in (step.out, *step.args)
        )
        step = replace(step, subs=(*step.subs, segment)) if isinstance(step, plan.View | plan.Place) else step
        steps.append(replace(step, out=out, args=tuple(args)))
    if not all(value in wide for value in loop.results):
        return None
    slices = [plan.Slice(wide[part.inner], widened(part.inner, time), 0) for part in loop.slices]
    carries = [plan.Carry(wide[carry.inner], widened(carry.inner), wide[carry.next]) for carry in loop.carries]
    stacks = {value: plan.Slice(wide[value], widened(value, time), 0) for value in loop.results}
    side_by_side = plan.Loop(NOTHING, (), time, True, slices, carries, steps, list(stacks.values()))
    constants = [step for step in whole.steps if step.out.value.kind == "number" and step.out.value in loop.invariants]

    def alone(step: plan.Loop) -> Plan:
        return whole.part(_arrays(step), [*constants, step], step.writes, {time: length, segment.dim: count})

    copies = sum(size_in_bytes(whole, part.outer, itemsize) for part in (*loop.slices, *loop.stacks))
    title = f"in {count} segments side by side, until they join"
    return Relay(
        NOTHING, (), title, _arrays(loop), loop.writes, [loop], copies, loop, alone(side_by_side), alone(loop), rounds
    )


def _arrays(loop: plan.Loop) -> list[Value]:
    return [value for value in dict.fromkeys(loop.reads) if value.kind != "number"]


class RelayRunner:
    """Runs a `Relay`, given its two plans as functions."""

    def __init__(self, step: Relay, segments: Callable[..., Any], in_order: Callable[..., Any], dtype: Any) -> None:
        self.step, self.segments, self.in_order, self.dtype = step, segments, in_order, dtype
        self.length = step.in_order.sizes[step.loop.dim]
        each = step.in_order.settings.segment_passes
        self.count = -(-self.length // each)
        passes = np.minimum(np.arange(self.count * each), self.length - 1).reshape(-1, each).T  # the last overruns
        self.times = passes if step.loop.forward else self.length - 1 - passes
        self.pace = np.finfo(dtype).eps ** (1 / step.rounds)  # gaps that close more slowly cost more than the loop
        self.stacked = list(dict.fromkeys(step.loop.results))
        self.invariants = [value for value in step.loop.invariants if value.kind != "number"]

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        loop, given = self.step.loop, dict(zip(self.step.inputs, inputs))
        slices = [
            _axis_1_last(np.moveaxis(given[outer], axis, 0).take(self.times, 0)) for _, outer, axis in loop.slices
        ]
        starts = [np.repeat(given[carry.initial][..., None], self.count, -1) for carry in loop.carries]
        invariants, before = [given[value] for value in self.invariants], (math.inf, math.inf)
        while True:
            stacks = dict(zip(self.stacked, self.segments(*slices, *starts, *invariants, self.dtype)))
            ends = [stacks[carry.next][-1, ..., :-1].copy() for carry in loop.carries]
            gaps = np.abs(np.concatenate([[0], *[(end - x[..., 1:]).ravel() for end, x in zip(ends, starts)]]))
            widest, apart = gaps.max(), int(np.count_nonzero(gaps))
            if not apart:
                del slices
                return [self._joined(stacks[stack.inner]) for stack in loop.stacks]
            del stacks
            if not (widest < before[0] * self.pace or (widest <= before[0] and apart < before[1] / 2)):
                return self.in_order(*inputs, self.dtype)  # type: ignore[no-any-return]
            before = widest, apart
            for end, start in zip(ends, starts):
                start[..., 1:] = end

    def _joined(self, stack: Any) -> Any:
        whole = np.moveaxis(stack, -1, 0).reshape(-1, *stack.shape[1:-1])[: self.length]
        return whole if self.step.loop.forward else whole[::-1].copy()


def _axis_1_last(array: Any) -> Any:
    return np.ascontiguousarray(np.moveaxis(array, 1, -1))

"""Chooses the groups of steps over large arrays that run a block at a time, by the time and memory that it saves."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from ...algebra.indices import Dim
from ...planning import plan
from ...planning.cost import CALL, ENTRY, HANDOVER, ROW, UNCACHED_ENTRY, peak_memory, size_in_bytes, time_of
from ...planning.plan import NOTHING, Plan, Step, Value
from . import threads
from .blocks import Block, Blocks, divided
from .cuts import Restriction, combination, cuts_of, loop_cuts
from .grouping import Cut, Flow, grouped, recomputed

_WORK_PER_OVERHEAD = 12  # a block is made no smaller for the cache's sake than this many times what it costs to start
_BLAS_THREADS_LOSS = 1.2  # BLAS's own threads take this much longer than a perfect division of the work

_Grouping = tuple[Flow, list[list[Step]], dict[Step, Cut]]


def blocked(
    whole: Plan, itemsize: int, improve: Callable[[Plan], Plan], is_compiled: Callable[[Step], bool]
) -> list[Step]:
    """The plan's steps, with `Blocks` where they save time or memory. The plan of each block goes through `improve`.

    Blocks with a large product must run one after another. Unless memory needs them, the product is left whole on
    BLAS's threads instead, so that ours can share the steps around it.
    """
    settings = whole.settings

    def group(steps: Sequence[Step], uncut: Collection[Step] = ()) -> _Grouping:
        flow = Flow(steps, whole.results, whole.volume)
        options = {step: [] if step in uncut else _useful_cuts(whole, flow, step, is_compiled) for step in steps}
        return flow, *grouped(flow, options)

    def parts_of(flow: Flow, groups: list[list[Step]], cuts: dict[Step, Cut]) -> list[Step | _Candidate]:
        parts: list[Step | _Candidate] = []
        for members in groups:
            before, core, after = _without_free_views(flow, members) if members[0] in cuts else (members, [], [])
            candidate = _Candidate(whole, flow, core, cuts, itemsize, improve) if core else None
            parts += [*before, *([candidate] if candidate and candidate.pays() else core), *after]
        return parts

    if not settings.always_block and all(time_of(whole, step).total < HANDOVER / 4 for step in whole.steps):
        return whole.steps
    flow, groups, cuts = group(whole.steps)
    if with_copies := recomputed(flow, groups, settings.largest_kept_entries):
        flow, groups, cuts = group(with_copies)
    parts = parts_of(flow, groups, cuts)
    optional = [part for part in parts if isinstance(part, _Candidate) and not part.is_too_large]
    held_up = [step for part in optional if part.is_serial for step in part.steps]
    if products := {step for step in held_up if threads.wakes_blas(whole, step)}:
        parts = parts_of(*group(flow.steps, products))
    steps = [part.blocks if isinstance(part, _Candidate) else part for part in parts]
    return steps if any(isinstance(step, Blocks) for step in steps) else whole.steps


def _repeated_time(flow: Flow, step: Step, cut: Cut) -> float:
    """The time that a step spends again in each block, on what it reads whole or accumulates."""
    if isinstance(step, plan.Loop):  # a pass takes nearly as long for a few rows as for a dozen
        passes = flow.size(step.stacks[0].outer) // flow.size(step.stacks[0].inner)
        return passes * ENTRY * sum(map(flow.size, step.invariants)) / 8
    if isinstance(step, plan.Gram):  # NumPy mirrors the triangle an entry at a time
        return 8 * ENTRY * flow.size(step.out.value)
    read = () if isinstance(step, plan.Gather) else step.reads
    return ENTRY * sum(flow.size(value) for value in [*read, *step.writes, *step.writes] if value not in cut.axes)


def _useful_cuts(whole: Plan, flow: Flow, step: Step, is_compiled: Callable[[Step], bool]) -> list[Cut]:
    """The cuts of a step that may save time."""
    if not all(map(flow.size, (*step.reads, *step.writes))):
        return []
    cuts = cuts_of(flow, step)
    if isinstance(step, plan.Loop):
        # Threads that make short calls from Python spend their time waiting for its lock.
        calls = whole.sizes[step.dim] * len(step.steps)
        has_long_calls = time_of(whole, step).total > calls * 2 * HANDOVER
        cuts = loop_cuts(flow, step) if has_long_calls or is_compiled(step) else []
    cuts = [cut for cut in cuts if whole.sizes[cut.labels[0].dim] > 1]
    if isinstance(step, plan.Contract | plan.Gram) and not whole.settings.always_block:
        affordable = time_of(whole, step).total / 4 + HANDOVER
        return [cut for cut in cuts if threads.cores(whole.settings) * _repeated_time(flow, step, cut) < affordable]
    return cuts


def _without_free_views(flow: Flow, group: Sequence[Step]) -> tuple[list[Step], list[Step], list[Step]]:
    """The views that can be taken before a group, the rest of it, and the views that can be taken after it."""
    core = dict.fromkeys(group)
    before: list[Step] = []
    after: list[Step] = []
    for step in group:
        if isinstance(step, plan.View) and flow.writer.get(step.reads[0]) not in core:
            before.append(step)
            del core[step]
    for step in list(core)[::-1]:
        if isinstance(step, plan.View) and not any(reader in core for reader in flow.readers[step.out.value]):
            after.insert(0, step)
            del core[step]
    return before, list(core), after


class _Candidate:
    """A group of steps that could run in blocks along an axis of `length`, with the `count` of blocks that suits it."""

    def __init__(
        self,
        whole: Plan,
        flow: Flow,
        steps: list[Step],
        cuts: Mapping[Step, Cut],
        itemsize: int,
        improve: Callable[[Plan], Plan],
    ) -> None:
        self.improve = improve
        self.whole, self.flow, self.steps, self.cuts, self.itemsize = whole, flow, steps, cuts, itemsize
        self.settings, self.cores = whole.settings, threads.cores(whole.settings)
        self.outputs = flow.escaping(steps)
        self.length = whole.sizes[cuts[steps[0]].labels[0].dim]
        self.time = time_of(whole, *steps)
        self.overhead = sum(CALL + _repeated_time(flow, step, cuts[step]) for step in steps)  # of each block
        cut_bytes = {value: size_in_bytes(whole, value, itemsize) for step in steps for value in cuts[step].axes}
        temporaries = [value for step in steps for value in flow.sources(step) if self._is_temporary(value)]
        self.temporary_bytes = max((cut_bytes.get(value, 0) for value in temporaries), default=0)
        self.is_too_large = self.temporary_bytes > self.settings.largest_block_bytes

        to_fit_cache = max(cut_bytes.values(), default=0) / self.settings.cached_block_bytes
        to_fit_memory = self.temporary_bytes / self.settings.largest_block_bytes
        affordable = self.time.total / self.overhead / _WORK_PER_OVERHEAD
        count = max(min(to_fit_cache, affordable), to_fit_memory, 1)
        self.count = min(self.cores * math.ceil(count / self.cores), self.length)

    def _is_temporary(self, value: Value) -> bool:
        """Whether the value, or the copy that BLAS needs of a view, would exist only a block at a time."""
        writer = self.flow.writer[value]
        if isinstance(writer, plan.View):
            return self.flow.size(value) > self.flow.size(writer.reads[0])
        return writer in self.cuts and value not in self.outputs and writer in self.steps

    def pays(self) -> bool:
        crossing = [*plan.free_values(self.steps), *self.outputs]
        if self.count < 2 or any(value.kind == "factors" for value in crossing):
            return False
        return self.is_too_large or self.settings.always_block or self._time_in_blocks() < self._time_at_once()

    @property
    def is_serial(self) -> bool:
        return self.blocks.cores < self.cores

    def _time_at_once(self) -> float:
        is_looped = any(isinstance(step, plan.Loop) for step in self.steps)  # whose products are too small for threads
        in_blas = _BLAS_THREADS_LOSS * self.time.blas / (1 if is_looped else self.cores)
        is_cached = self.temporary_bytes <= 2 * self.settings.cached_block_bytes
        return in_blas + self.time.other * (1 if is_cached else UNCACHED_ENTRY / ENTRY)

    def _time_in_blocks(self) -> float:
        copied = [value for value in self.outputs if not isinstance(self.flow.writer[value], plan.Map)]
        extra_rows = sum(self.cuts[step].strided_entries for step in self.steps) / self.length * self.count
        extra = ENTRY * sum(map(self.flow.size, copied)) + self.count * self.overhead + ROW * extra_rows
        return (self.time.total + extra) / min(self.cores, self.count) + 2 * HANDOVER

    def _one_block(self, length: Dim) -> tuple[list[Step], dict[tuple[Value, int | None], Value], list[Value]]:
        """The steps of a block, its input for each (array, axis along which it is cut), and its outputs."""
        block = Restriction()
        steps = [new for step in self.steps for new in block.along(step, self.cuts[step], length)]
        parts = {(value, axes[0][0] if axes else None): part for (value, axes), part in block.parts.items()}
        outside = plan.free_values(self.steps)
        numbers = [self.flow.writer[value] for value in outside if value.kind == "number"]
        arrays = {value for value in outside if value.kind != "number"}
        inputs = {(value, axis): part for (value, axis), part in parts.items() if value in arrays}
        return [*numbers, *steps], inputs, [parts[value, self._output_axis(value)] for value in self.outputs]

    def _output_axis(self, value: Value) -> int | None:
        return self.cuts[self.flow.writer[value]].axes.get(value)

    @cached_property
    def blocks(self) -> Blocks:
        whole, length, stretches = self.whole, Dim("block"), divided(self.length, self.count)
        steps, inputs, outputs = self._one_block(length)
        bodies = {
            rows: self.improve(whole.part(list(inputs.values()), steps, outputs, {length: rows}))
            for rows in set(map(len, stretches))
        }
        cores = 1 if threads.any_wakes_blas(bodies.values()) else self.cores
        reduced = [value for value in self.outputs if self._output_axis(value) is None]
        partial_bytes = sum(size_in_bytes(whole, value, self.itemsize) for value in reduced)
        # Spare shares let a thread that is free relieve one that is held up, but each has its own partial results.
        shares = min(self.count, cores * (4 if partial_bytes < self.settings.cached_block_bytes // 8 else 1))
        running_bytes = min(shares, cores) * peak_memory(bodies[max(bodies)], self.itemsize)
        arguments = len(inputs) + len(outputs) - len(reduced)
        return Blocks(
            NOTHING,
            (),
            title=f"in {self.count} blocks of at most {max(bodies)} along an axis of {self.length}",
            inputs=[value for value, _ in inputs],
            outputs=self.outputs,
            steps=self.steps,
            workspace=running_bytes + partial_bytes * (shares * (self.count > shares) - 1),
            axes=[*(axis for _, axis in inputs), *map(self._output_axis, self.outputs)],
            combiners=[combination(self.flow.writer[value]) for value in reduced],
            shapes=list(map(whole.shape, self.outputs)),
            blocks=[Block(bodies[len(stretch)], [stretch] * arguments) for stretch in stretches],
            shares=shares,
            cores=cores,
        )

"""Chooses the sweeps over large arrays that run a block at a time, by the time and memory that it saves."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence

from ...planning import plan
from ...planning.cost import operations, peak_memory, size_in_bytes
from ...planning.plan import NOTHING, Plan, Step, Value
from . import threads
from .blocks import CACHED_BYTES, Block, Blocks, divided
from .cuts import Piece, combination, cuts_of, loop_cuts
from .grouping import Cut, Flow, recomputed, sweeps

LARGEST_BYTES = 1 << 24  # no array of a block is larger, whatever that costs

# Rough times on one core, in nanoseconds. Only their ratios matter.
_ENTRY, _BLAS_OPERATION, _MATRIX, _STEP, _HANDOVER = 0.3, 0.015, 400, 1500, 40_000
_LONG_STEP = 80_000  # the steps of a loop in Python are this long on average before threads help
_SHORT_ROW = 64  # starting a row takes as long as this many entries


def blocked(whole: Plan, itemsize: int, then: Callable[[Plan], Plan], compiled: Callable[[Step], bool]) -> list[Step]:
    """The plan's steps, with `Blocks` where they save time or memory.

    `then` improves the plan of a block. A loop is cut only if it will be `compiled`, or if its steps are large: short
    calls from Python spend their time waiting for its lock.
    """
    results = [value for _, value in whole.outputs]

    def grouped(steps: Sequence[Step]) -> tuple[Flow, list[list[Step]], dict[Step, Cut]]:
        flow = Flow(steps, results, whole.volume)
        return flow, *sweeps(flow, {step: _useful_cuts(whole, flow, step, compiled) for step in steps})

    if all(sum(_time(whole, step)) < _HANDOVER / 4 for step in whole.steps):
        return whole.steps
    flow, groups, cuts = grouped(whole.steps)
    if again := recomputed(flow, groups):
        flow, groups, cuts = grouped(again)
    parts: list[Step | _Sweep] = []
    for group in groups:
        before, core, after = _without_free_views(flow, group) if group[0] in cuts else (group, [], [])
        sweep = _Sweep(whole, flow, core, cuts, itemsize) if core else None
        parts += [*before, *([sweep] if sweep and sweep.pays() else core), *after]
    # BLAS's threads and ours cannot take turns, since BLAS's keep their cores busy long after each product.
    forgone = sum(_time(whole, part)[0] for part in parts if isinstance(part, Step) and not compiled(part))
    worthwhile = sum(part.saving for part in parts if isinstance(part, _Sweep)) > forgone * (1 - 1 / threads.cores())
    steps: list[Step] = []
    for part in parts:
        if isinstance(part, Step):
            steps.append(part)
        else:
            steps += [part.blocks(then)] if worthwhile or part.hidden > LARGEST_BYTES else part.steps
    return steps if any(isinstance(step, Blocks) for step in steps) else whole.steps


def _time(whole: Plan, step: Step) -> tuple[float, float]:
    """The time that a step spends in BLAS, which has threads of its own, and elsewhere."""
    if isinstance(step, plan.Loop):
        times = [_time(whole, part) for part in step.steps]
        return whole.sizes[step.dim] * sum(t for t, _ in times), whole.sizes[step.dim] * sum(t for _, t in times)
    if isinstance(step, plan.View | plan.Fill | plan.Fallback):
        return 0, 0
    sizes = [whole.volume(operand.value) for operand in (step.out, *step.args)]
    if isinstance(step, plan.Contract | plan.Gram):
        return operations(whole, step) * _BLAS_OPERATION, sum(sizes) * _ENTRY / 2
    if isinstance(step, plan.Solve) or (type(step) is plan.Call and not step.op.is_elementwise):
        return 0, _MATRIX * math.prod(whole.shape(step.args[0].value)[:-2]) + operations(whole, step) * _ENTRY
    return 0, operations(whole, step) * _ENTRY * (step.op.cost if isinstance(step, plan.Map) else 1)


def _repeated(flow: Flow, step: Step, cut: Cut) -> float:
    """The time that a step spends again in each block, on what it reads whole or accumulates."""
    if isinstance(step, plan.Loop):  # a pass takes nearly as long for a few rows as for a dozen
        passes = flow.size(step.stacks[0].outer) // flow.size(step.stacks[0].inner)
        return passes * _ENTRY * sum(map(flow.size, step.invariants)) / 8
    if isinstance(step, plan.Gram):  # NumPy mirrors the triangle an entry at a time
        return 8 * _ENTRY * flow.size(step.out.value)
    read = () if isinstance(step, plan.Gather) else step.reads
    return _ENTRY * sum(flow.size(value) for value in [*read, *step.writes, *step.writes] if value not in cut.axes)


def _useful_cuts(whole: Plan, flow: Flow, step: Step, compiled: Callable[[Step], bool]) -> list[Cut]:
    if not all(map(flow.size, (*step.reads, *step.writes))):
        return []
    cuts = cuts_of(flow, step)
    if isinstance(step, plan.Loop):
        large = sum(_time(whole, step)) > whole.sizes[step.dim] * len(step.steps) * _LONG_STEP
        cuts = loop_cuts(flow, step) if large or compiled(step) else []
    cuts = [cut for cut in cuts if whole.sizes[cut.labels[0].dim] > 1]
    if isinstance(step, plan.Contract | plan.Gram):
        spare = sum(_time(whole, step)) / 4 + _HANDOVER
        return [cut for cut in cuts if threads.cores() * _repeated(flow, step, cut) < spare]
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


class _Sweep:
    """A group of steps, with the number of blocks that suits it."""

    def __init__(self, whole: Plan, flow: Flow, steps: list[Step], cuts: Mapping[Step, Cut], itemsize: int) -> None:
        self.whole, self.flow, self.steps, self.cuts, self.itemsize = whole, flow, steps, cuts, itemsize
        self.outputs = flow.escaping(steps)
        self.length = whole.sizes[cuts[steps[0]].labels[0].dim]
        self.blas, self.other = map(sum, zip(*(_time(whole, step) for step in steps)))
        self.overhead = sum(_STEP + _repeated(flow, step, cuts[step]) for step in steps)
        pieces = {value: size_in_bytes(whole, value, itemsize) for step in steps for value in cuts[step].axes}
        self.hidden = max(
            (pieces.get(v, 0) for step in steps for v in step.reads if v in flow.writer and self._is_temporary(v)),
            default=0,
        )
        affordable = (self.blas + self.other) / self.overhead / 12
        count = max(min(max(pieces.values(), default=0) / CACHED_BYTES, affordable), self.hidden / LARGEST_BYTES, 1)
        self.count = min(threads.cores() * math.ceil(count / threads.cores()), self.length)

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
        return self.hidden > LARGEST_BYTES or self.saving > 0

    @property
    def saving(self) -> float:
        """The time that blocks save."""
        cores, copied = threads.cores(), [v for v in self.outputs if not isinstance(self.flow.writer[v], plan.Map)]
        extra = _ENTRY * sum(map(self.flow.size, copied)) + self.count * self.overhead
        strain = sum(self.cuts[step].strain for step in self.steps)
        extra += strain * _ENTRY * _SHORT_ROW * self.count / self.length
        in_blocks = (self.blas + self.other + extra) / min(cores, self.count) + _HANDOVER * 2
        looped = any(isinstance(step, plan.Loop) for step in self.steps)  # whose products are too small for threads
        uncached = self.hidden > 2 * CACHED_BYTES
        at_once = 1.2 * self.blas / (1 if looped else cores) + self.other * (2 if uncached else 1)
        return at_once - in_blocks

    def blocks(self, then: Callable[[Plan], Plan]) -> Blocks:
        whole, piece, writer = self.whole, Piece(self.flow, self.steps, self.cuts), self.flow.writer
        inputs = {str(k): value for k, value in enumerate(piece.given.values())}
        outputs = [("", piece.written[value]) for value in self.outputs]
        bodies = {}
        for rows in dict.fromkeys([-(-self.length // self.count), self.length // self.count]):
            sizes = ChainMap({piece.dim: rows}, whole.sizes)  # type: ignore[arg-type]
            bodies[rows] = then(Plan(inputs, piece.steps, outputs, sizes, {}, False))
        axes = [self.cuts[writer[value]].axes.get(value) for value in self.outputs]
        partials = sum(size_in_bytes(whole, v, self.itemsize) for v, axis in zip(self.outputs, axes) if axis is None)
        # Spare shares let a thread that is free relieve one that is held up, but each has its own partial results.
        shares = min(self.count, threads.cores() * (4 if partials < CACHED_BYTES // 8 else 1))
        busy = min(shares, threads.cores()) * peak_memory(bodies[max(bodies)], self.itemsize)
        cut = len(inputs) + len(axes) - axes.count(None)
        return Blocks(
            NOTHING,
            (),
            title=f"in {self.count} blocks of at most {max(bodies)} along an axis of {self.length}",
            inputs=[value for value, _ in piece.given],
            outputs=self.outputs,
            steps=self.steps,
            workspace=busy + partials * (shares * (self.count > shares) - 1),
            axes=[*(axis for _, axis in piece.given), *axes],
            combiners=[combination(writer[value]) for value, axis in zip(self.outputs, axes) if axis is None],
            shapes=list(map(whole.shape, self.outputs)),
            blocks=[Block(bodies[len(stretch)], [stretch] * cut) for stretch in divided(self.length, self.count)],
            shares=shares,
        )

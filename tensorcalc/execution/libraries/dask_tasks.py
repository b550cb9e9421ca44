"""What runs on each chunk of some Dask arrays.

Each step of a plan becomes NumPy source for one chunk. Its grid is the chunked axes that it is cut along. Steps that
follow each other on the same grid form a stage, which is one task for each chunk.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ...algebra.indices import Dim, Index
from ...errors import Span, TensorCalcError
from ...planning import plan
from ...planning.plan import Operand, Plan, Step, Value
from ...runtime.checks import Refused
from ..codegen.library import define
from ..codegen.numpy_emitter import NumpyEmitter
from ..codegen.tables import NUMPY
from ..fast.cuts import Restriction, combination, cuts_of
from ..fast.grouping import Flow


@dataclass(frozen=True)
class ChunkedValue:
    """A value, with the axis of the grid that each of its axes is cut along, or None if it is taken whole."""

    value: Value
    axes: tuple[int | None, ...]


@dataclass(frozen=True)
class ChunkStep:
    """A step for one chunk.

    `source` defines a function of the chunks that it reads, the unknown functions, the dtype and the chunk's length
    along each axis of the grid. A result that lacks an axis of the grid is partial, and `combination` names the NumPy
    function that puts its parts together. If the step gives NaN for a singular matrix, `strict` is source that
    refuses it instead.
    """

    source: str
    strict: str
    functions: list[str]
    grid: list[Dim]
    reads: list[ChunkedValue]
    writes: list[ChunkedValue]
    combination: str


@lru_cache(maxsize=1024)
def function_of(source: str) -> Callable[..., Any]:
    """Tasks carry source, which can be sent to a worker, and each worker compiles it once."""
    return define(source, NUMPY)


def chunk_step(whole: Plan, flow: Flow, step: Step, chunked_dims: Collection[Dim]) -> ChunkStep:
    """The step, cut along every chunked axis that it does not need whole."""
    steps, origins = [step], dict[Value, Value]()
    if isinstance(step, plan.Loop | plan.Fallback):
        grid = lengths = [dim for dim in _batch_dims(flow, step) if dim in chunked_dims]
    else:
        ways = [labels for labels in _cuttable_labels(flow, step) if labels[0].dim in chunked_dims]
        grid, lengths = [labels[0].dim for labels in ways], [Dim("chunk") for _ in ways]
        chunk = Restriction()
        steps = chunk.step(step, dict(zip(ways, lengths)))
        origins = {part: value for (value, _), part in chunk.parts.items()}
    steps = [*_local_steps(flow, steps, origins), *steps]

    def chunked(value: Value) -> ChunkedValue:
        return ChunkedValue(
            origins.get(value, value), tuple(lengths.index(d) if d in lengths else None for d in value.dims)
        )

    reads, writes = plan.free_values(steps), steps[-1].writes
    part = whole.part(reads, steps, writes, {length: whole.sizes[dim] for length, dim in zip(lengths, grid)})
    emitter = _ChunkEmitter(part, lengths)
    strict = _ChunkEmitter(plan.unguarded(part), lengths).function() if plan.is_guarded(part) else ""
    sides = [*map(chunked, reads)], [*map(chunked, writes)]
    return ChunkStep(emitter.function(), strict, emitter.functions, grid, *sides, combination(step))


def _cuttable_labels(flow: Flow, step: Step) -> list[tuple[Index, ...]]:
    """The labels along which a step can be cut, in groups that move together.

    These are more than blocks use, since the alternative here is to gather an array that may not fit in memory.
    """
    if isinstance(step, plan.Contract) or (isinstance(step, plan.Call) and step.op.is_elementwise):
        return [(i,) for i in dict.fromkeys(label for operand in (step.out, *step.args) for label in operand.labels)]
    ways = [cut.labels for cut in cuts_of(flow, step)]
    if isinstance(step, plan.Scatter) and is_zeros(flow, step.args[0].value):
        taken = {label for labels in ways for label in labels}
        ways += [(i,) for i in dict.fromkeys(label for arg in step.args[2:] for label in arg.labels) if i not in taken]
    return ways


def is_zeros(flow: Flow, value: Value) -> bool:
    fill = flow.writer.get(value)
    number = flow.writer.get(fill.args[0].value) if isinstance(fill, plan.Fill) else None
    return isinstance(number, plan.Number) and number.coef == 0


def _batch_dims(flow: Flow, step: plan.Loop | plan.Fallback) -> list[Dim]:
    """The dims along which a loop or a fallback can be cut: every step in it treats them as a batch."""
    inside = Flow([*step.steps], (), flow.size)
    inside.writer |= {value: flow.writer[value] for value in step.reads if value in flow.writer}
    dims = [dim for dim in step.writes[0].dims if all(value.dims.count(dim) == 1 for value in step.writes)]
    dims = [dim for dim in dims if dim is not getattr(step, "dim", None)]
    for part in [*_local_steps(flow, [step], {}), *plan.every_step(step.steps)]:
        cuttable = [labels[0] for labels in _cuttable_labels(inside, part) if len(labels) == 1]
        batch = [label for label in cuttable if label in part.out.labels]
        labels = {label for operand in (part.out, *part.args) for label in operand.labels}
        counts = Counter(label.dim for label in labels)
        mixed = {label.dim for label in labels if label not in batch or counts[label.dim] > 1}
        dims = [dim for dim in dims if dim not in mixed]
    return dims


def is_local(flow: Flow, value: Value) -> bool:
    """Whether each task that reads the value makes it for itself, as it does a number, a factorisation or zeros."""
    return value.kind in ("number", "factors") or is_zeros(flow, value)


def _local_steps(flow: Flow, steps: Sequence[Step], origins: dict[Value, Value]) -> Iterator[Step]:
    """The steps that write the local values which these steps read.

    `origins` gives the whole value that each part stands for, and receives the parts that are made here.
    """
    made: set[Value] = set()

    def making(value: Value) -> Iterator[Step]:
        if value in made or not is_local(flow, origins.get(value, value)):
            return
        made.add(value)
        writer = flow.writer[origins.get(value, value)]
        labels, args = tuple(map(Index, value.dims)), writer.args
        if isinstance(writer, plan.Factorise):
            args = (Operand(Value(value.dims), labels),)
            origins[args[0].value] = writer.args[0].value
        for arg in args:
            yield from making(arg.value)
        yield replace(writer, out=Operand(value, labels), args=args)

    for value in plan.free_values(steps):
        yield from making(value)


class _ChunkEmitter(NumpyEmitter):
    """The length of a chunk is a parameter, as chunks differ."""

    def __init__(self, part: Plan, lengths: Sequence[Dim]) -> None:
        super().__init__(part, NUMPY)
        self.lengths: Mapping[Dim, str] = {length: self.fresh("length") for length in lengths}
        self.context = ("dtype", *self.lengths.values())
        self.has_exact_sizes = False

    def size(self, dim: Dim) -> str:
        return self.lengths.get(dim) or super().size(dim)

    def results(self) -> list[str]:
        """Never copied: nothing writes to a chunk."""
        return [self.name(value) for _, value in self.plan.outputs]


@dataclass(frozen=True)
class ChunkCall:
    """One step in a task. `reads` and `writes` are slots for the task's values, and `lengths` axes of its grid."""

    source: str
    strict: str
    reads: list[int]
    writes: list[int]
    callables: list[Any]
    lengths: list[int]


@dataclass(frozen=True)
class Refusal:
    """An error that is raised only if a NaN reaches a result, since a condition may yet exclude the matrix."""

    cause: str
    span: Span | None


@dataclass(frozen=True)
class Task:
    """What runs on each chunk of a stage.

    Its arguments are, for each of the `rank` axes of the grid, an array as long as the chunk; then the chunks, which
    go in the `given` slots. It returns the values in the `kept` slots, and last the refusal of a singular matrix for
    which it gave NaN, or None.
    """

    calls: list[ChunkCall]
    rank: int
    given: list[int]
    kept: list[int]
    dtype: Any
    spans: Mapping[str, Span | None]

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        values = dict(zip(self.given, map(np.asarray, arguments[self.rank :])))
        last_reader = {slot: call for call in self.calls for slot in call.reads if slot not in self.kept}
        refusal = None
        for call in self.calls:
            lengths = [len(arguments[axis]) for axis in call.lengths]
            given = [*[values[slot] for slot in call.reads], *call.callables, self.dtype, *lengths]
            results = self._run(call.source, given)
            if call.strict and not refusal and any(np.isnan(result).any() for result in results):
                try:
                    self._run(call.strict, given)
                except TensorCalcError as error:
                    refusal = Refusal(error.cause, error.span)
            values.update(zip(call.writes, map(np.asarray, results)))
            for slot in call.reads:
                if last_reader.get(slot) is call:
                    values.pop(slot, None)
        return *(values[slot] for slot in self.kept), refusal

    def _run(self, source: str, arguments: Sequence[Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return function_of(source)(*arguments)
        except Refused as error:
            raise TensorCalcError(str(error), self.spans.get(error.args[1])) from None


@dataclass(eq=False)
class Stage:
    """Steps that share one task for each chunk. The axes of the values here refer to the stage's own grid."""

    grid: list[Dim]
    calls: list[ChunkCall] = field(default_factory=list)
    slots: dict[ChunkedValue, int] = field(default_factory=dict)
    given: list[ChunkedValue] = field(default_factory=list)
    written: dict[Value, tuple[ChunkedValue, str]] = field(default_factory=dict)

    def placement(self, new: ChunkStep) -> list[int] | None:
        """For each axis of a step's grid, the matching axis of this one; or None if the step cannot join the stage.

        It can if it reads what the stage writes in the very chunks in which that is written.
        """
        onto: dict[int, int] = {}
        for part in new.reads:
            if part.value not in self.written:
                continue
            written = self.written[part.value][0].axes
            is_partial = sum(axis is not None for axis in written) < len(self.grid)
            if is_partial:
                return None
            for theirs, ours in zip(part.axes, written):
                if theirs is None and ours is None:
                    continue
                if theirs is None or ours is None or onto.setdefault(theirs, ours) != ours:
                    return None
        is_one_to_one = len(onto) == len({*onto.values()}) == len(self.grid) == len(new.grid)
        return [onto[axis] for axis in range(len(onto))] if is_one_to_one else None

    def add(self, new: ChunkStep, placement: Sequence[int], callables: Mapping[str, Any]) -> None:
        def placed(part: ChunkedValue) -> ChunkedValue:
            return ChunkedValue(part.value, tuple(None if axis is None else placement[axis] for axis in part.axes))

        reads, writes = list(map(placed, new.reads)), list(map(placed, new.writes))
        self.given += [part for part in dict.fromkeys(reads) if part not in self.slots]
        slots = [[self.slots.setdefault(part, len(self.slots)) for part in side] for side in (reads, writes)]
        self.written |= {part.value: (part, new.combination) for part in writes}
        functions = [callables[name] for name in new.functions]
        self.calls.append(ChunkCall(new.source, new.strict, slots[0], slots[1], functions, list(placement)))

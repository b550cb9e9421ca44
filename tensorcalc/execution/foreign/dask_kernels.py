"""One step of a plan as a function of chunks, for Dask."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ...algebra.indices import Dim, Index
from ...planning import plan
from ...planning.plan import Operand, Plan, Step, Value
from ..fast.cuts import Restriction, combination, cuts_of
from ..fast.grouping import Flow
from ..source.emit import define
from ..source.inplace import InPlaceEmitter
from ..source.numpy_library import NUMPY


@dataclass(frozen=True)
class Port:
    """A value that a kernel reads or writes. Each axis is cut along one of the kernel's `grid`, or is whole."""

    value: Value
    axes: tuple[int | None, ...]


@dataclass(frozen=True)
class Kernel:
    """`source` is a function of the chunks read, the unknown functions, the dtype and each length along the grid.

    If a result lacks an axis of the grid, it is partial, and the parts are put together by `combination`.
    """

    source: str
    functions: list[str]
    grid: list[Dim]
    reads: list[Port]
    writes: list[Port]
    combination: str


@lru_cache(maxsize=1024)
def function_of(source: str) -> Callable[..., Any]:
    return define(source, NUMPY)


def kernel(whole: Plan, flow: Flow, step: Step, chunked: Collection[Dim]) -> Kernel:
    """The step, cut along every axis of a `chunked` dim that it does not need whole."""
    steps, origins = [step], dict[Value, Value]()
    if isinstance(step, plan.Loop | plan.Fallback):
        grid = pieces = [dim for dim in _batch_dims(flow, step) if dim in chunked]
    else:
        ways = [labels for labels in _ways(flow, step) if labels[0].dim in chunked]
        grid, pieces = [labels[0].dim for labels in ways], [Dim("chunk") for _ in ways]
        chunk = Restriction()
        steps = chunk.step(step, dict(zip(ways, pieces)))
        origins = {part: value for (value, _), part in chunk.parts.items()}
    steps = [*_prelude(flow, steps, origins), *steps]

    def port(value: Value) -> Port:
        return Port(origins.get(value, value), tuple(pieces.index(d) if d in pieces else None for d in value.dims))

    reads, writes = plan.free_values(steps), steps[-1].writes
    part = whole.part(reads, steps, writes, {piece: whole.sizes[dim] for piece, dim in zip(pieces, grid)})
    emitter = _ChunkEmitter(part, pieces)
    return Kernel(
        emitter.function(), emitter.functions, grid, [*map(port, reads)], [*map(port, writes)], combination(step)
    )


def _ways(flow: Flow, step: Step) -> list[tuple[Index, ...]]:
    """The labels along which a step can be cut, in groups that move together."""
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
    """The dims that every step inside passes through untouched, on one axis."""
    inside = Flow([*step.steps], (), flow.size)
    inside.writer |= {value: flow.writer[value] for value in step.reads if value in flow.writer}
    dims = [dim for dim in step.writes[0].dims if all(value.dims.count(dim) == 1 for value in step.writes)]
    dims = [dim for dim in dims if dim is not getattr(step, "dim", None)]
    for part in [*_prelude(flow, [step], {}), *plan.every_step(step.steps)]:
        passed = [labels[0] for labels in _ways(inside, part) if len(labels) == 1 and labels[0] in part.out.labels]
        labels = {label for operand in (part.out, *part.args) for label in operand.labels}
        dims = [d for d in dims if [i for i in labels if i.dim is d] in ([], *([i] for i in passed))]
    return dims


def is_local(flow: Flow, value: Value) -> bool:
    """Whether each kernel that reads the value makes it for itself: it is no array, or it is zeros."""
    return value.kind in ("number", "factors") or is_zeros(flow, value)


def _prelude(flow: Flow, steps: Sequence[Step], origins: dict[Value, Value]) -> Iterator[Step]:
    """The steps that write the local values which these steps read."""
    made: set[Value] = set()

    def making(value: Value) -> Iterator[Step]:
        if value in made or not is_local(flow, origins.get(value, value)):
            return
        made.add(value)
        writer = flow.writer[origins.get(value, value)]
        labels, args = tuple(map(Index, value.dims)), writer.args
        if isinstance(writer, plan.Factor):
            args = (Operand(Value(value.dims), labels),)
            origins[args[0].value] = writer.args[0].value
        for arg in args:
            yield from making(arg.value)
        yield replace(writer, out=Operand(value, labels), args=args)

    for value in plan.free_values(steps):
        yield from making(value)


class _ChunkEmitter(InPlaceEmitter):
    """The length of a chunk is a parameter, as chunks differ."""

    def __init__(self, part: Plan, pieces: Sequence[Dim]) -> None:
        super().__init__(part, NUMPY)
        self.lengths: Mapping[Dim, str] = {piece: self.fresh("length") for piece in pieces}
        self.context = ("dtype", *self.lengths.values())

    def size(self, dim: Dim) -> str:
        return self.lengths.get(dim) or super().size(dim)

    def results(self) -> list[str]:
        """Never copied: nothing writes to a chunk."""
        return [self.name(value) for _, value in self.plan.outputs]

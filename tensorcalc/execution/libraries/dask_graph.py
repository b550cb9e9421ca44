"""A plan as a lazy Dask graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.core import flatten

from ... import ops
from ...algebra.indices import Dim, as_affine, indices_in
from ...errors import Span, TensorCalcError
from ...planning import plan
from ...planning.plan import Operand, Plan, Step, Value
from ..fast.grouping import Flow
from .dask_tasks import ChunkedValue, ChunkStep, Refusal, Stage, Task, chunk_step, is_local, is_zeros

if TYPE_CHECKING:
    from ...syntax import Program


def _quietly(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    with np.errstate(all="ignore"):  # entries that a condition excludes later may be undefined
        return function(*args, **options)


def _combined(chunk: Any, axis: tuple[int, ...], keepdims: bool, combination: str) -> Any:
    return _quietly(getattr(np, combination).reduce, chunk, axis, keepdims=keepdims)


def _pick(results: tuple[Any, ...], position: int, extra: int) -> Any:
    return results[position][(..., *[None] * extra)]


def _raising_if(chunk: Any, wrong: Any, cause: str, span: Span | None) -> Any:
    if wrong:
        raise TensorCalcError(cause, span)
    return chunk


def _first_refusal(refusals: Any) -> Refusal | None:
    return next(filter(None, flatten([refusals])), None)


def _raising_at_nan(chunk: Any, *refusals: Refusal | None) -> Any:
    refusal = _first_refusal(list(refusals))
    if refusal and np.isnan(chunk).any():
        raise TensorCalcError(refusal.cause, refusal.span)
    return chunk


@lru_cache(maxsize=64)
def _chunk_lengths(lengths: tuple[int, ...]) -> Any:
    """An array that tells a task how long its chunk is. It is cached, since Dask is slow to name an array."""
    return da.zeros(sum(lengths), dtype=bool, chunks=(lengths,))


def failing_if(array: Any, wrong: Any, refusal: TensorCalcError) -> Any:
    """The array, but computing it raises if the scalar `wrong` is true."""
    axes = tuple(range(array.ndim))
    return da.blockwise(
        _raising_if, axes, array, axes, wrong, (), refusal.cause, None, refusal.span, None, meta=meta_from_array(array)
    )


class DaskGraph:
    """Builds the Dask arrays for the results of a plan.

    All the axes of one dim are chunked alike: as the largest input with such an axis has it. `open` has the stage of
    each value that is not a Dask array yet, since more steps may join that stage.
    """

    def __init__(
        self, program: Program, whole: Plan, dtype: Any, given: Mapping[str, Any], callables: Mapping[str, Any]
    ) -> None:
        self.plan, self.dtype, self.callables = whole, dtype, callables
        self.arrays = {value: given[name] for name, value in whole.inputs.items()}
        self.chunks: dict[Dim, tuple[int, ...]] = {}
        for name in sorted(given, key=lambda name: given[name].size):
            self.chunks |= {d: c for d, c in zip(program.dims[name], given[name].chunks) if len(c) > 1}
        self.chunks = {dim: tuple(filter(None, chunks)) for dim, chunks in self.chunks.items() if sum(chunks)}
        self.flow = self._flow(whole.steps)
        self.flow = self._flow([part for step in whole.steps for part in self._summable(step)])
        checks = [s.name for s in plan.every_step(whole.steps) if isinstance(s, plan.Factorise | plan.Symmetric)]
        self.spans = {name: program.span(name) for name in checks}
        self.open: dict[Value, Stage] = {}
        self.refusals: list[Any] = []  # for each stage that may meet a singular matrix, a scalar: a Refusal or None

    def _flow(self, steps: Sequence[Step]) -> Flow:
        return Flow(steps, [value for _, value in self.plan.outputs], self.plan.volume)

    def _summable(self, step: Step) -> Iterator[Step]:
        """Steps that do the work of this one, and whose sums can be taken a chunk at a time.

        A fallback that sums over chunks always takes its exact steps. A scatter adds into zeros, so that its base is
        not added once for each chunk.
        """
        if isinstance(step, plan.Fallback) and any(
            dim in self.chunks and dim not in step.out.value.dims for value in step.reads for dim in value.dims
        ):
            yield from (part for inner in step.steps for part in self._summable(inner))
            yield plan.Fill(step.out, (Operand(step.result, step.out.labels),))
        elif isinstance(step, plan.Scatter) and not is_zeros(self.flow, step.args[0].value):
            zero = Operand(Value((), "number"))
            zeros, terms = (Operand(Value(step.out.value.dims), step.out.labels) for _ in range(2))
            yield from (plan.Number(zero, (), 0.0), plan.Fill(zeros, (zero,)))
            yield replace(step, out=terms, args=(zeros, *step.args[1:]))
            yield plan.Map(step.out, (step.args[0], terms), ops.add)
        else:
            yield step

    def results(self) -> list[Any]:
        for step in self.flow.steps:
            if isinstance(step, plan.Range):
                (dim,) = step.out.value.dims
                self.arrays[step.out.value] = da.arange(self.plan.sizes[dim], chunks=(self._chunks(dim),))
            elif self._moves_chunks(step):
                self._move(step)
            elif not is_local(self.flow, step.out.value):
                self._add(chunk_step(self.plan, self.flow, step, self.chunks))
        results = [self._array(value) for _, value in self.plan.outputs]
        return list(map(self._refusing, results)) if self.refusals else results

    def _refusing(self, array: Any) -> Any:
        """The array, but computing it raises if it holds a NaN and some matrix was singular."""
        axes, refusals = tuple(range(array.ndim)), [item for refusal in self.refusals for item in (refusal, ())]
        return da.blockwise(_raising_at_nan, axes, array, axes, *refusals, meta=meta_from_array(array))

    def _chunks(self, dim: Dim) -> tuple[int, ...]:
        return self.chunks.get(dim) or (self.plan.sizes[dim],)

    def _moves_chunks(self, step: Step) -> bool:
        """Whether the step only shifts a chunked axis, which Dask can do without gathering it."""
        if not isinstance(step, plan.Pad | plan.View | plan.Place) or not all(self.plan.shape(step.args[0].value)):
            return False
        source = step.args[0]
        if isinstance(step, plan.Pad):
            return any(i.dim in self.chunks and i not in step.out.labels for i in source.labels)
        used, moves = indices_in(step.subs), [as_affine(sub).terms for sub in step.subs]
        is_diagonal, is_window = len(set(used)) < len(used), any(len(terms) > 1 for terms in moves)
        if is_diagonal or is_window or not all(self.plan.sizes[i.dim] for i in used):
            return False
        if isinstance(step, plan.Place):  # which is done by padding the term
            is_broadcast = {*step.args[1].labels} != {*used}
            has_stride = any(a != 1 for terms in moves for _, a in terms)
            if is_broadcast or has_stride or not used:
                return False
        return any(i.dim in self.chunks and sub is not i for i, sub in zip(source.labels, step.subs))

    def _move(self, step: Any) -> None:
        """A step that shifts a chunked axis, by Dask's own slicing and concatenation."""
        array = self._array(step.args[0].value)
        if isinstance(step, plan.Pad):
            array = _padded(array, [(before.const, after.const) for before, after in step.widths])
        else:
            used = indices_in(step.subs)
            forms = list(map(as_affine, step.subs))
            if isinstance(step, plan.View):
                at = tuple(self._slice(const, *terms[0]) if terms else const for const, terms in forms)
                array = array[at].transpose([used.index(label) for label in step.out.labels])
            else:
                value, labels = step.args[1]
                term = self._array(value).transpose([labels.index(label) for label in used])
                term = term[tuple(slice(None) if terms else None for _, terms in forms)]
                term = _padded(term, [(c, n - c - m) for (c, _), n, m in zip(forms, array.shape, term.shape)])
                array = da.core.elemwise(partial(_quietly, np.add if step.sign > 0 else np.subtract), array, term)
        for dim, chunks in zip(step.out.value.dims, array.chunks):
            if len(chunks) > 1 and all(chunks):
                self.chunks.setdefault(dim, chunks)
        self.arrays[step.out.value] = array

    def _slice(self, start: int, index: Any, stride: int) -> slice:
        stop = start + stride * self.plan.sizes[index.dim]
        return slice(start, stop if stop >= 0 else None, stride)

    def _add(self, new: ChunkStep) -> None:
        """Put a step in the longest stage that feeds it and that it fits, or in a new one. The others are closed."""
        feeding = list(dict.fromkeys(self.open[chunked.value] for chunked in new.reads if chunked.value in self.open))
        fitting = {stage: placement for stage in feeding if (placement := stage.placement(new)) is not None}
        stage = max(fitting, key=lambda stage: len(stage.calls), default=Stage(new.grid))
        for other in feeding:
            if other is not stage:
                self._close(other)
        stage.add(new, fitting.get(stage, range(len(new.grid))), self.callables)
        self.open |= {chunked.value: stage for chunked in new.writes}

    def _array(self, value: Value) -> Any:
        if value in self.open:
            self._close(self.open[value])
        if value not in self.arrays:
            return da.zeros(self.plan.shape(value), dtype=self.dtype, chunks=tuple(map(self._chunks, value.dims)))
        return self.arrays[value]

    def _close(self, stage: Stage) -> None:
        """Make a Dask array of each value that is needed outside the stage."""
        grid, chunks = tuple(range(len(stage.grid))), list(map(self._chunks, stage.grid))
        arguments, serial = list[Any](), count()
        for axis, lengths in zip(grid, chunks):
            arguments += [_chunk_lengths(lengths), (axis,)]
        for chunked in stage.given:
            array = self._array(chunked.value).rechunk(
                tuple(-1 if axis is None else chunks[axis] for axis in chunked.axes)
            )
            arguments += [array, tuple(-1 - next(serial) if axis is None else axis for axis in chunked.axes)]
        escaping = [
            (chunked, combination)
            for chunked, combination in stage.written.values()
            if self._escapes(chunked.value, stage)
        ]
        given, kept = (
            [stage.slots[chunked] for chunked in stage.given],
            [stage.slots[chunked] for chunked, _ in escaping],
        )
        task = Task(stage.calls, len(grid), given, kept, self.dtype, self.spans)
        meta = np.empty((0,) * len(grid), object)
        together = da.blockwise(task, grid, *arguments, concatenate=True, align_arrays=False, meta=meta, token="plan")
        if any(call.strict for call in stage.calls):
            each = da.blockwise(itemgetter(-1), grid, together, grid, meta=meta)
            self.refusals.append(da.blockwise(_first_refusal, (), each, grid, meta=np.empty((), object)))
        for value in stage.written:
            del self.open[value]
        for position, (chunked, combination) in enumerate(escaping):
            self.arrays[chunked.value] = self._picked(together, position, chunked, combination)

    def _escapes(self, value: Value, stage: Stage) -> bool:
        readers = self.flow.readers[value]
        return value in self.flow.results or any(step.writes[0] not in stage.written for step in readers)

    def _picked(self, together: Any, position: int, chunked: ChunkedValue, combination: str) -> Any:
        """One result of a stage as a Dask array, with its parts combined along the axes of the grid that it lacks."""
        shape, grid = self.plan.shape(chunked.value), tuple(range(together.ndim))
        axes = [-1 - k if axis is None else axis for k, axis in enumerate(chunked.axes)]
        summed = [axis for axis in grid if axis not in axes]
        dtype = {"integer": np.intp, "boolean": bool}.get(chunked.value.kind, self.dtype)
        parts = da.blockwise(
            _pick, (*axes, *summed), together, grid, position, None, len(summed), None,
            new_axes={axis: size for axis, size in zip(axes, shape) if axis not in grid},
            adjust_chunks=dict.fromkeys(summed, 1),
            meta=np.empty((0,) * (len(axes) + len(summed)), dtype),
        )  # fmt: skip
        combine, over = partial(_combined, combination=combination), tuple(range(len(axes), parts.ndim))
        return da.reduction(parts, combine, combine, over, dtype=dtype) if summed else parts


def _padded(array: Any, widths: Sequence[tuple[int, int]]) -> Any:
    """With zeros before and after each axis, in chunks no larger than the array's own."""
    for axis, (before, after) in enumerate(widths):
        zeros = [
            da.zeros(
                (*array.shape[:axis], n, *array.shape[axis + 1 :]),
                dtype=array.dtype,
                chunks=(
                    *array.chunks[:axis],
                    max(array.chunks[axis]) if array.numblocks[axis] > 1 else -1,
                    *array.chunks[axis + 1 :],
                ),
            )
            for n in (before, after)
        ]
        array = da.concatenate([part for part in (zeros[0], array, zeros[1]) if part.shape[axis]], axis)
    return array

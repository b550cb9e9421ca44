"""Runs some steps a block at a time, on several threads: in cache, and in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...planning import plan
from ...planning.plan import Plan, Value
from . import threads

CACHED_BYTES = 1 << 20  # the best size for the largest array of a block
_BUFFER = 512  # NumPy copies the rows of a broadcast into a buffer, unless they are as long as this


class Block(NamedTuple):
    """A plan, and the stretch that it is given of each input, and then of each output that is cut."""

    body: Plan
    stretches: list[range]


@dataclass(eq=False, slots=True)
class Blocks(plan.Routine):
    """Each input and output is cut along its entry in `axes`. An output with none is put together by `combiners`."""

    axes: list[int | None]
    combiners: list[str]
    shapes: list[tuple[int, ...]]
    blocks: list[Block]
    shares: int


class BlockRunner:
    """Runs `Blocks`. A body takes a block of each input and cut output, and returns the block's partial results.

    The blocks are dealt into fixed shares, so the order of additions does not depend on the threads that are free.
    """

    def __init__(self, step: Blocks, bodies: Mapping[Plan, Callable[..., Any]], dtype: np.dtype[Any]) -> None:
        self.dtype, self.combiners = dtype, [getattr(np, name) for name in step.combiners]
        given, made = step.axes[: len(step.inputs)], step.axes[len(step.inputs) :]
        self.layouts = [
            None if axis is None else (shape, dtype_of(value, dtype))
            for value, shape, axis in zip(step.outputs, step.shapes, made)
        ]
        axes = [*given, *(axis for axis in made if axis is not None)]
        blocks = [
            (
                bodies[body],
                [... if a is None else (*[slice(None)] * a, slice(s.start, s.stop)) for a, s in zip(axes, stretches)],
            )
            for body, stretches in step.blocks
        ]
        self.shares = [blocks[share.start : share.stop] for share in divided(len(blocks), step.shares)]

    def __call__(self, *inputs: Any) -> list[Any]:
        np.setbufsize(_BUFFER)  # until the caller's np.errstate ends
        outputs = [layout and np.empty(*layout) for layout in self.layouts]
        arrays = [*inputs, *(output for output in outputs if output is not None)]
        parts = threads.run_all([partial(self._share, blocks, arrays) for blocks in self.shares])
        totals = iter(self._combined(iter(parts)))
        return [next(totals) if output is None else output for output in outputs]

    def _share(self, blocks: Sequence[tuple[Callable[..., Any], list[Any]]], arrays: Sequence[Any]) -> list[Any]:
        return self._combined(body(*[x[at] for x, at in zip(arrays, parts)], self.dtype) for body, parts in blocks)

    def _combined(self, parts: Iterator[Sequence[Any]]) -> list[Any]:
        totals = list(next(parts))
        for part in parts:
            totals = [op(a, b, out=a if a.ndim else None) for op, a, b in zip(self.combiners, totals, part)]
            del part
        return totals


def dtype_of(value: Value, real: np.dtype[Any]) -> np.dtype[Any]:
    return {"integer": np.dtype(np.intp), "boolean": np.dtype(bool), "double": np.dtype(float)}.get(value.kind, real)


def divided(length: int, count: int) -> list[range]:
    return [range(length * k // count, length * (k + 1) // count) for k in range(count)]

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

_BUFFER = 512  # NumPy copies the rows of a broadcast into a buffer, unless they are as long as this


class Block(NamedTuple):
    """A plan, and the stretch that it is given of each input, and then of each output that is cut."""

    body: Plan
    stretches: list[range]


@dataclass(eq=False, slots=True)
class Blocks(plan.Routine):
    """Steps that run a block at a time.

    `axes` has the axis along which each input, and then each output, is cut. An input with None is read whole. An
    output with None is a reduction over the blocks, and `combiners` has the NumPy function for each of those.
    The blocks are dealt into `shares`, each of which one thread runs in order.
    """

    axes: list[int | None]
    combiners: list[str]
    shapes: list[tuple[int, ...]]
    blocks: list[Block]
    shares: int
    cores: int


class BlockRunner:
    """Runs `Blocks`. A body takes a block of each input and cut output, and returns the block's partial results.

    The blocks are dealt into fixed shares, so the order of additions does not depend on the threads that are free.
    """

    def __init__(self, step: Blocks, bodies: Mapping[Plan, Callable[..., Any]], dtype: np.dtype[Any]) -> None:
        self.dtype, self.combiners = dtype, [getattr(np, name) for name in step.combiners]
        self.cores = step.cores
        given, made = step.axes[: len(step.inputs)], step.axes[len(step.inputs) :]
        self.layouts = [
            None if axis is None else (shape, dtype_of(value, dtype))
            for value, shape, axis in zip(step.outputs, step.shapes, made)
        ]
        axes = [*given, *(axis for axis in made if axis is not None)]
        blocks = [(bodies[body], list(map(_subscript, axes, stretches))) for body, stretches in step.blocks]
        self.shares = [blocks[share.start : share.stop] for share in divided(len(blocks), step.shares)]

    def __call__(self, *inputs: Any) -> list[Any]:
        np.setbufsize(_BUFFER)  # until the caller's np.errstate ends
        outputs = [layout and np.empty(*layout) for layout in self.layouts]
        arrays = [*inputs, *(output for output in outputs if output is not None)]
        parts = threads.run_all([partial(self._share, blocks, arrays) for blocks in self.shares], self.cores)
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


def _subscript(axis: int | None, stretch: range) -> Any:
    """What indexes a stretch of one axis of an array, or all of the array."""
    return ... if axis is None else (*[slice(None)] * axis, slice(stretch.start, stretch.stop))


def dtype_of(value: Value, real: np.dtype[Any]) -> np.dtype[Any]:
    return {"integer": np.dtype(np.intp), "boolean": np.dtype(bool), "double": np.dtype(float)}.get(value.kind, real)


def divided(length: int, count: int) -> list[range]:
    """0 … length-1 in `count` stretches, whose lengths differ by at most 1."""
    return [range(length * k // count, length * (k + 1) // count) for k in range(count)]

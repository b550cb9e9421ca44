"""The Numba back end: runs of steps become loop nests. A large product outside any block stays on BLAS."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numba
import numpy as np

from ....planning import plan
from ....planning.plan import NOTHING, Plan, Step, Value
from ..blocks import dtype_of
from ..grouping import Flow, needed, schedule
from . import compiler
from .nests import Nest
from .tiles import rivals_blas
from .translation import PASSIVE, THIN, StatementWriter, matrix_sides, packs, tile_axes

_TINY_PRODUCT = 4096  # multiplications that are done before BLAS has been called
_SMALL_PRODUCT = 1 << 21  # outside a block, a larger product gains from BLAS's threads
_LOOPED_PRODUCT = 1 << 23  # the same in a loop, where BLAS would copy the weights again in each pass
_CACHED_BYTES = 1 << 19  # a second operand of this size stays in cache without being packed
_LONG_PLAN = 400  # beyond this many steps, products stay outside, so that the layers of a network share kernels
_LONGEST_KERNEL = 600  # unrolled statements; the time to compile grows faster than their number


@dataclass(eq=False, slots=True)
class Kernel(plan.Routine):
    """Steps that run as one compiled loop nest."""

    nest: Nest

    def compiled(self, real: np.dtype[Any]) -> Callable[..., None]:
        given = [(dtype_of(v, real), None if v.kind == "number" else max(len(v.dims), 1)) for v in self.inputs]
        made = [(dtype_of(v, real), len(self.nest.shape(v))) for v in (*self.outputs, *self.nest.scratch)]
        return compiler.compiled(
            self.nest.source, real, (*given, *made, *[(np.dtype(np.intp), None)] * len(self.nest.lengths))
        )


class Fuser:
    """Puts kernels in place of the steps of a plan."""

    def __init__(self, whole: Plan, itemsize: int, in_block: bool) -> None:
        self.in_block = in_block
        self.plan, self.itemsize, self.writer = whole, itemsize, StatementWriter(whole, itemsize)
        self.fuses_products = len(whole.steps) < _LONG_PLAN

    def fusable(self, step: Step, looped: bool = False) -> bool:
        """Whether the step can be part of a kernel. It is `looped` if it is inside a recurrence."""
        if numba.config.DISABLE_JIT or any(self.plan.volume(value) == 0 for value in (*step.reads, *step.writes)):
            return False
        if isinstance(step, plan.Loop):
            return all(isinstance(part, PASSIVE) or self.fusable(part, looped=True) for part in step.steps)
        if isinstance(step, plan.Map):
            return bool(step.op.kernel) and (step.op.vectorises or looped)
        if isinstance(step, plan.Contract):
            return self._suits_loops(step, looped)
        return isinstance(step, plan.Fill | plan.Fold | plan.Pad | plan.Gather | plan.Place | plan.Scatter)

    def _suits_loops(self, step: plan.Contract, looped: bool) -> bool:
        """Whether the product is of vectors, or of matrices for which tiles are as fast as BLAS."""
        rows, columns, depth = (math.prod(self.plan.sizes[i.dim] for i in side) for side in matrix_sides(step))
        if min(rows, columns, depth) < THIN or rows * columns * depth <= _TINY_PRODUCT:
            return min(rows, columns, depth) < THIN or self.fuses_products
        if not (self.fuses_products and (axes := tile_axes(step, self.plan.sizes))):
            return False
        is_cached = columns * depth * self.itemsize <= _CACHED_BYTES
        needs_no_threads = self.in_block or rows * columns * depth <= (_LOOPED_PRODUCT if looped else _SMALL_PRODUCT)
        return needs_no_threads and (is_cached or (rivals_blas() and packs(axes, self.plan.sizes)))

    def fused(self, steps: Sequence[Step], results: Sequence[Value]) -> list[Step]:
        """The steps, with kernels in place of those that can be fused."""
        origins: dict[Step, Step] = {}
        parts: list[Step] = []
        for step in steps:
            self.writer.see(step)
            if self.fusable(step):
                statements = self.writer.statements(step)
                origins |= dict.fromkeys(statements, step)
                parts += statements
            else:
                parts.append(
                    replace(step, steps=self.fused(step.steps, step.results)) if isinstance(step, plan.Loop) else step
                )
        flow = Flow(needed(parts, results), results, self.plan.volume)
        done: list[Step] = []
        for group in schedule(flow, dict.fromkeys(origins, True), lambda *_: True):
            if group[0] not in origins:
                done += group
                continue
            for run in self._runs(group):
                done.append(self._kernel(run, flow.escaping(run), list(dict.fromkeys(origins[part] for part in run))))
        return done

    def _runs(self, statements: Sequence[Step]) -> list[list[Step]]:
        """The statements in runs that are quick to compile. LLVM unrolls short loops, so those count many times."""
        runs: list[list[Step]] = [[]]
        length = 0
        for statement in statements:
            if length > _LONGEST_KERNEL and not getattr(statement, "base", None):
                length = 0
                runs.append([])
            runs[-1].append(statement)
            sizes = [self.plan.sizes[label.dim] for label in getattr(statement, "labels", ())]
            length += min(math.prod(size for size in sizes if size <= 16), 32)
        return runs

    def _kernel(self, statements: Sequence[Step], outputs: list[Value], steps: list[Step]) -> Kernel:
        inputs = plan.free_values(statements)
        nest = Nest(statements, inputs, outputs, self.plan.sizes)
        workspace = self.itemsize * sum(math.prod(nest.shape(value)) for value in nest.scratch)
        return Kernel(NOTHING, (), "fused", inputs, outputs, steps, workspace, nest)

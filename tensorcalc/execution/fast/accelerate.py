"""A plan made fast on NumPy arrays: in blocks on threads, and with fused loops on the Numba back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ...planning import plan
from ...planning.cost import size_in_bytes
from ...planning.lifetimes import is_choice
from ...planning.plan import LONG_SINGLE_SUM, Operand, Plan, Step, Value
from ..codegen.emit import load
from ..codegen.numpy_emitter import NumpyEmitter
from ..codegen.spelling import parenthesised
from ..codegen.tables import NUMPY
from . import threads
from .bands import banded
from .blocking import blocked
from .blocks import BlockRunner, Blocks, dtype_of
from .relay import Relay, RelayRunner, relayed
from .sinking import sunk

if TYPE_CHECKING:
    from .fused import Kernel


class Accelerated:
    """`plan` is what will run, and `load` makes it a function like that of `Emitter.function`."""

    def __init__(self, whole: Plan, dtype: np.dtype[Any], backend: str) -> None:
        self.dtype, self.backend, self._given = dtype, backend, whole
        self.functions = _RoutineEmitter(whole, dtype).functions
        unchecked = _without_fallbacks(whole)
        self.plan = self._improved(unchecked)
        if self.plan.steps is unchecked.steps:
            self.plan = whole

    def _improved(self, whole: Plan, in_block: bool = False) -> Plan:
        """The plan after each pass in turn. The plan of one block goes through them again, with `in_block`."""
        itemsize, fuser = self.dtype.itemsize, None
        if self.backend == "numba":
            from .fused import Fuser

            fuser = Fuser(whole, itemsize, in_block=in_block)

        def is_compiled(step: Step) -> bool:
            return fuser is not None and fuser.fusable(step)

        def improve_block(body: Plan) -> Plan:
            return self._improved(body, in_block=True)

        if not in_block:
            whole = replace(whole, steps=sunk(whole, is_compiled))
            whole = replace(whole, steps=banded(whole, itemsize, improve_block))
        sizes = (size_in_bytes(whole, value, itemsize) for step in whole.steps for value in step.writes)
        if not in_block or max(sizes, default=0) > 2 * whole.settings.largest_block_bytes:
            whole = replace(whole, steps=blocked(whole, itemsize, improve_block, is_compiled))
        if fuser:
            whole = replace(whole, steps=fuser.fused(whole.steps, whole.results))
        return replace(whole, steps=relayed(whole, itemsize))

    def load(self) -> Callable[..., Any]:
        function, count = load_plan(self.plan, self.dtype), len(self._given.outputs)
        if len(self.plan.outputs) == count:
            return function
        exact = cache(lambda: load_plan(self._improved(_with_fallbacks_taken(self._given)), self.dtype))

        def checked(*args: Any) -> Any:
            results = function(*args)
            return exact()(*args) if any(total != total for total in results[count:]) else results[:count]

        return checked


def _without_fallbacks(whole: Plan) -> Plan:
    """The plan on the assumption that no fallback is needed, since one would keep large arrays whole.

    For each there is one more output: a total that is NaN if the assumption fails.
    """
    steps: list[Step] = []
    totals = []
    for step in whole.steps:
        if isinstance(step, plan.Fallback):
            totals.append(("has_nan", Value(())))
            total, (fast,) = Operand(totals[-1][1]), step.args
            steps.append(_alias(step, fast.value))
            steps.append(plan.Fold(total, (fast,), "sum") if fast.labels else plan.View(total, (fast,), ()))
        else:
            steps.append(step)
    return replace(whole, steps=steps, outputs=whole.outputs + totals)


def _with_fallbacks_taken(whole: Plan) -> Plan:
    """The plan with each fallback taken."""
    parts = ([*s.steps, _alias(s, s.result)] if isinstance(s, plan.Fallback) else [s] for s in whole.steps)
    return replace(whole, steps=[step for part in parts for step in part])


def _alias(step: Step, value: Value) -> Step:
    return plan.View(step.out, (Operand(value, step.out.labels),), step.out.labels)


def load_plan(whole: Plan, dtype: np.dtype[Any], cut: Sequence[int | None] = ()) -> Callable[..., Any]:
    """A plan that may hold routines, as a function of its inputs, the unknown functions and the dtype."""
    return _RoutineEmitter(whole, dtype, cut).load()


class _RoutineEmitter(NumpyEmitter):
    """The source of a plan that has routines: blocks, segments and kernels.

    For the plan of a block, `cut` gives the axis along which each output is cut, if it is. Those outputs are written
    straight into the block's part of the whole array, which is passed in.
    """

    def __init__(self, whole: Plan, dtype: np.dtype[Any], cut: Sequence[int | None] = ()) -> None:
        super().__init__(whole, NUMPY)
        self.dtype, self.in_block = dtype, bool(cut)
        self.routines: dict[str, Callable[..., Any]] = {}
        self.targets = {value: axis for (_, value), axis in zip(whole.outputs, cut) if axis is not None}
        self._given = {value: self.fresh("out") for value in self.targets}
        self._unwritten = dict(self._given)
        # An output that is made by additions in place starts in its given array.
        self._starts = {value: value for value in self.targets}
        for step in reversed(whole.steps):
            if (
                isinstance(step, plan.Place | plan.Scatter)
                and step.out.value in self._starts
                and self.lifetimes.donor(step)
            ):
                self._starts[step.args[0].value] = self._starts.pop(step.out.value)

    def load(self) -> Callable[..., Any]:
        return load(self, self.routines)

    def parameters(self) -> list[str]:
        *given, dtype = super().parameters()
        return [*given, *self._given.values(), dtype]

    def results(self) -> list[str]:
        for value, target in self._unwritten.items():
            self.line(f"{target}[...] = {self.name(value)}")
        return [text for text, (_, value) in zip(super().results(), self.plan.outputs) if value not in self.targets]

    def map(self, step: plan.Map) -> str | None:
        template = self.library.in_place(step.op)
        if step.out.value not in self._starts or "out={out}" not in template or is_choice(step):
            return super().map(step)
        args = (self.aligned(arg, step.out.labels) for arg in step.args)
        return template.format(*args, out=self._unwritten.pop(self._starts[step.out.value]))

    def fill(self, step: plan.Fill) -> str:
        new = super().fill(step)
        if step.out.value not in self._starts:
            return new
        target = self._unwritten.pop(self._starts[step.out.value])
        self.line(f"{target}[...] = {self.aligned(step.args[0], step.out.labels)}")
        return target

    def contract(self, step: plan.Contract) -> str:
        """Two products that NumPy does badly.

        A long dot product in float32 loses digits, and one in a block would wake BLAS's threads, so those are taken in
        parts. For Z @ Z.T, NumPy computes a triangle on one thread and mirrors it slowly, which is a loss if Z has few
        columns; a copy of Z hides the symmetry.
        """
        a, b = step.args
        depth = self.volume(label for label in a.labels if label not in step.out.labels)
        loses_digits = self.dtype.itemsize < 8 and depth > 8 * LONG_SINGLE_SUM
        if not step.out.labels and (loses_digits or (self.in_block and depth > threads.UNTHREADED_DOT)):
            return f"dot_in_parts({self.name(a.value)}, {self.aligned(b, a.labels)}, {LONG_SINGLE_SUM})"
        mirrored = a.value is b.value and {*a.labels} != {*b.labels}
        is_shallow, is_large = 32 <= depth <= 256, self.volume(step.out.labels) >= 1 << 14
        if not (mirrored and is_shallow and is_large):
            return super().contract(step)
        copy = Operand(replace(b.value), b.labels)
        self.names[copy.value] = self.spell("copy", self.name(b.value))
        return super().contract(replace(step, args=(a, copy)))

    def _routine(self, function: Callable[..., Any], args: Sequence[str]) -> str:
        name = self.fresh("routine")
        self.routines[name] = function
        return f"{name}({', '.join(args)})"

    def kernel(self, step: Kernel) -> None:
        def kind(value: Value) -> str:
            return "dtype" if value.kind == "real" else repr(dtype_of(value, self.dtype).str)

        def given(value: Value) -> str:
            name = self.name(value)
            return name if value.kind == "number" else f"np.ascontiguousarray({name}, {kind(value)})"

        def empty(value: Value) -> str:
            return f"np.empty({step.nest.shape(value)}, {kind(value)})"

        for value in step.outputs:
            self.line(
                f"{self.name(value)} = {self._unwritten.pop(value) if self.targets.get(value) == 0 else empty(value)}"
            )
        args = [*map(given, step.inputs), *map(self.name, step.outputs), *map(empty, step.nest.scratch)]
        self.line(
            self._routine(step.compiled(self.dtype), [parenthesised([*args, *map(self.size, step.nest.lengths)])])
        )

    def blocks(self, step: Blocks) -> None:
        cut = step.axes[len(step.inputs) :]
        bodies = {body: load_plan(body, self.dtype, cut) for body in dict.fromkeys(b.body for b in step.blocks)}
        self._run(step, BlockRunner(step, bodies, self.dtype))

    def relay(self, step: Relay) -> None:
        segments, in_order = (load_plan(part, self.dtype) for part in (step.segments, step.in_order))
        self._run(step, RelayRunner(step, segments, in_order, self.dtype))

    def _run(self, step: plan.Routine, runner: Callable[..., Any]) -> None:
        call = self._routine(runner, list(map(self.name, step.inputs)))
        self.line(f"{parenthesised(map(self.name, step.outputs))} = {call}")

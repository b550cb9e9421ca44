"""Moves elementwise work into the loop that alone needs it, where it runs in cache and keeps no array over time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from ...algebra.indices import Index
from ...planning import plan
from ...planning.plan import Operand, Plan, Step, Value
from .grouping import needed


def sunk(whole: Plan, least: Callable[[plan.Loop], int]) -> list[Step]:
    """The plan's steps. A step is moved if it has, in each pass, at least as many entries as its loop asks for."""
    results = [value for _, value in whole.outputs]
    if not any(isinstance(step, plan.Loop) for step in whole.steps):
        return whole.steps
    uses = Counter([*results, *(value for step in whole.steps for value in step.reads)])
    maps = [step for step in whole.steps if isinstance(step, plan.Map)]
    order = {step.out.value: position for position, step in enumerate(maps)}

    def deepened(loop: plan.Loop) -> plan.Loop:
        slices = {(part.outer, part.axis): part.inner for part in loop.slices}
        steps, inner_uses, enough = list(loop.steps), Counter(loop.reads), least(loop)

        def in_a_pass(operand: Operand, time: Index) -> Operand:
            inner_uses[operand.value] += 1
            if time not in operand.labels:
                return operand
            axis = operand.labels.index(time)
            labels = operand.labels[:axis] + operand.labels[axis + 1 :]
            inner = replace(operand.value, dims=tuple(label.dim for label in labels))
            return Operand(slices.setdefault((operand.value, axis), inner), labels)

        def is_movable(value: Value, axis: int) -> bool:
            alone = value in order and inner_uses[value] == uses[value]
            return alone and whole.volume(slices[value, axis]) >= enough

        while movable := [key for key in slices if is_movable(*key)]:
            value, axis = max(movable, key=lambda key: order[key[0]])
            step = maps[order[value]]
            time = step.out.labels[axis]
            out = Operand(slices.pop((value, axis)), tuple(label for label in step.out.labels if label is not time))
            steps.insert(0, replace(step, out=out, args=tuple(in_a_pass(arg, time) for arg in step.args)))
        return replace(loop, steps=steps, slices=[plan.Slice(inner, *key) for key, inner in slices.items()])

    return needed([deepened(step) if isinstance(step, plan.Loop) else step for step in whole.steps], results)

"""Moves elementwise steps into the loop that alone reads their results.

In h[t] = tanh(h[t-1] + a[t] * b[t]), the product is then made one slice at a time: in cache, and never for all t.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from ...planning import plan
from ...planning.plan import Plan, Step, Value
from .cuts import Restriction
from .grouping import needed


def sunk(whole: Plan, is_compiled: Callable[[Step], bool]) -> list[Step]:
    """The plan's steps, with those moved whose slices are large enough to be worth a step in each pass."""
    if not any(isinstance(step, plan.Loop) for step in whole.steps):
        return whole.steps
    uses = Counter([*whole.results, *(value for step in whole.steps for value in step.reads)])
    maps = [step for step in whole.steps if isinstance(step, plan.Map)]
    position = {step.out.value: k for k, step in enumerate(maps)}

    def with_moved_steps(loop: plan.Loop) -> plan.Loop:
        least = whole.settings.least_sunk_entries_fused if is_compiled(loop) else whole.settings.least_sunk_entries
        steps, uses_in_loop, one_pass = list(loop.steps), Counter(loop.reads), Restriction()
        one_pass.parts |= {(outer, ((axis, None),)): inner for inner, outer, axis in loop.slices}
        computed_in_loop: set[Value] = set()

        def slices() -> list[plan.Slice]:
            """What the loop still reads from arrays outside it."""
            cut = [plan.Slice(inner, outer, axes[0][0]) for (outer, axes), inner in one_pass.parts.items() if axes]
            return [part for part in cut if part.inner not in computed_in_loop]

        def is_movable(part: plan.Slice) -> bool:
            has_no_other_reader = uses_in_loop[part.outer] == uses[part.outer]
            return part.outer in position and has_no_other_reader and whole.volume(part.inner) >= least

        while movable := list(filter(is_movable, slices())):
            inner, outer, axis = max(movable, key=lambda part: position[part.outer])
            step = maps[position[outer]]
            steps[:0] = one_pass.step(step, {(step.out.labels[axis],): None})
            uses_in_loop.update(step.reads)
            computed_in_loop.add(inner)
        return replace(loop, steps=steps, slices=slices())

    steps = [with_moved_steps(step) if isinstance(step, plan.Loop) else step for step in whole.steps]
    return needed(steps, whole.results)

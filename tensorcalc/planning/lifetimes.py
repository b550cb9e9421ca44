"""When each array of a plan is dead, so that it may be freed or written over."""

from __future__ import annotations

from collections.abc import Sequence

from .. import ops
from . import plan
from .plan import Step, Value


def is_choice(step: Step) -> bool:
    """Whether the step only picks one of two whole arrays."""
    if not isinstance(step, plan.Map) or step.op is not ops.where or step.args[0].labels:
        return False
    return all(len(arg.labels) == len(step.out.labels) and arg.value.kind == "real" for arg in step.args[1:])


def _viewed(step: Step) -> list[Value]:
    """The values whose memory the step's result may share."""
    if isinstance(step, plan.View | plan.Symmetric | plan.Factor):
        return step.reads[:1]
    if isinstance(step, plan.Gather) and not any(arg.labels for arg in step.args[1:]):
        return step.reads[:1]
    if isinstance(step, plan.Fallback):
        inner = {value for part in step.steps for value in part.writes}
        return step.reads[:1] if step.result in inner and not _viewed(step.steps[-1]) else step.reads
    return step.reads[1:] if is_choice(step) else []


class Lifetimes:
    """Which of a block's own arrays each value lies in, and the step after which each of those is dead."""

    def __init__(self, steps: Sequence[Step], results: Sequence[Value]) -> None:
        self.homes: dict[Value, tuple[Value, ...]] = {}
        self.tenants: dict[Value, list[Value]] = {}
        last: dict[Value, Step | None] = {}
        for step in steps:
            viewed = _viewed(step)
            for value in step.writes:
                homes = [home for source in viewed for home in self.home(source)] if viewed else [value]
                self.homes[value] = tuple(dict.fromkeys(homes))
                for home in self.homes[value]:
                    self.tenants.setdefault(home, []).append(value)
            last |= {home: step for value in step.reads for home in self.home(value)}
        last |= {home: None for value in results for home in self.home(value)}
        self.deaths: dict[Step | None, list[Value]] = {}
        for home, killer in last.items():
            if home in self.homes:
                self.deaths.setdefault(killer, []).append(home)
        self._whole = {step.out.value for step in steps if isinstance(step, plan.Fallback)}
        self._whole |= {step.out.value for step in steps if _is_transpose(step) and self.is_whole(step.reads[0])}

    def home(self, value: Value) -> tuple[Value, ...]:
        return self.homes.get(value, (value,))

    def is_whole(self, value: Value) -> bool:
        """Whether the value is all of one of the block's own arrays."""
        (home, *others) = self.home(value)
        return not others and home in self.homes and (home is value or value in self._whole)

    def spare(self, step: Step, value: Value) -> bool:
        """Whether the step may overwrite a value that it reads."""
        if value.kind != "real" or not value.dims or not self.is_whole(value):
            return False
        (home,) = self.home(value)
        sharing = [other for other in step.reads if other is not value and home in self.home(other)]
        return home in self.deaths.get(step, ()) and not sharing

    def donor(self, step: Step) -> Value | None:
        """A value that the step's result can take the place of."""
        if isinstance(step, plan.Place | plan.Scatter):
            candidates = [step.args[0]]
        elif isinstance(step, plan.Map) and step.out.value.kind == "real" and not is_choice(step):
            candidates = [arg for arg in step.args if arg.labels == step.out.labels]
        else:
            return None
        for arg in candidates:
            if self.spare(step, arg.value) and all(x == arg or x.value is not arg.value for x in step.args):
                return arg.value
        return None

    def stack_donors(self, loop: plan.Loop) -> dict[Value, Value]:
        """For some stacks, an array that the loop has no more use for once it has read the current slice."""
        inner = Lifetimes(loop.steps, loop.results)
        kept = {home for value in loop.results for home in inner.home(value)}
        spare = [
            part.outer
            for part in loop.slices
            if not part.axis and part.inner not in kept and self.spare(loop, part.outer)
            if loop.reads.count(part.outer) == 1
        ]
        donors = {}
        for stack in loop.stacks:
            if fitting := [value for value in spare if value.dims == stack.outer.dims]:
                donors[stack.outer] = fitting[0]
                spare.remove(fitting[0])
        return donors


def _is_transpose(step: Step) -> bool:
    return isinstance(step, plan.View) and step.subs == step.args[0].labels

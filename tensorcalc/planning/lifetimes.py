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
    if isinstance(step, plan.View | plan.Symmetric | plan.Factorise):
        return step.reads[:1]
    if isinstance(step, plan.Gather) and not any(arg.labels for arg in step.args[1:]):
        return step.reads[:1]
    if isinstance(step, plan.Fallback):
        inner = {value for part in step.steps for value in part.writes}
        return step.reads[:1] if step.result in inner and not _viewed(step.steps[-1]) else step.reads
    return step.reads[1:] if is_choice(step) else []


class Lifetimes:
    """Which memory each value of some steps lies in, and when it is last read.

    As in NumPy, the base of a view is the array that owns its memory. `sharers` has the values that lie in each base,
    and `deaths` the bases that each step is the last to read. Those under None hold results.
    """

    def __init__(self, steps: Sequence[Step], results: Sequence[Value]) -> None:
        self._bases: dict[Value, tuple[Value, ...]] = {}
        self.sharers: dict[Value, list[Value]] = {}
        last: dict[Value, Step | None] = {}
        for step in steps:
            viewed = _viewed(step)
            for value in step.writes:
                bases = [base for source in viewed for base in self.bases(source)] if viewed else [value]
                self._bases[value] = tuple(dict.fromkeys(bases))
                for base in self._bases[value]:
                    self.sharers.setdefault(base, []).append(value)
            last |= {base: step for value in step.reads for base in self.bases(value)}
        last |= {base: None for value in results for base in self.bases(value)}
        self.deaths: dict[Step | None, list[Value]] = {}
        for base, last_reader in last.items():
            if base in self._bases:
                self.deaths.setdefault(last_reader, []).append(base)
        self._whole = {step.out.value for step in steps if isinstance(step, plan.Fallback)}
        self._whole |= {step.out.value for step in steps if _is_transpose(step) and self.is_whole(step.reads[0])}

    def bases(self, value: Value) -> tuple[Value, ...]:
        """The arrays that a value may lie in. There are several if a choice is made at run time."""
        return self._bases.get(value, (value,))

    def is_whole(self, value: Value) -> bool:
        """Whether the value is all of an array that these steps made."""
        (base, *others) = self.bases(value)
        return not others and base in self._bases and (base is value or value in self._whole)

    def may_overwrite(self, step: Step, value: Value) -> bool:
        """Whether the step may overwrite a value that it reads."""
        if value.kind != "real" or not value.dims or not self.is_whole(value):
            return False
        (base,) = self.bases(value)
        sharing = [other for other in step.reads if other is not value and base in self.bases(other)]
        return base in self.deaths.get(step, ()) and not sharing

    def donor(self, step: Step) -> Value | None:
        """An argument that is dead after the step, and whose memory the step's result can take."""
        if isinstance(step, plan.Place | plan.Scatter):
            candidates = [step.args[0]]
        elif isinstance(step, plan.Map) and step.out.value.kind == "real" and not is_choice(step):
            candidates = [arg for arg in step.args if arg.labels == step.out.labels]
        else:
            return None
        for arg in candidates:
            if self.may_overwrite(step, arg.value) and all(x == arg or x.value is not arg.value for x in step.args):
                return arg.value
        return None

    def stack_donors(self, loop: plan.Loop) -> dict[Value, Value]:
        """For some stacks of a loop, an array whose memory each can take: a pass reads a slice, then overwrites it."""
        inner = Lifetimes(loop.steps, loop.results)
        kept = {base for value in loop.results for base in inner.bases(value)}
        spare = [
            part.outer
            for part in loop.slices
            if not part.axis and part.inner not in kept and self.may_overwrite(loop, part.outer)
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

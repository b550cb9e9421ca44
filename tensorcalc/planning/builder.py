"""Collects the steps of a plan. Equal steps are made once, and loop invariants stay outside their loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from .. import ops
from ..algebra.indices import Affine, Dim, Index, Sub
from ..algebra.nodes import Rational
from . import plan
from .degrees import Degrees
from .extents import Extents
from .plan import LONG_ROW, SHORT_ROW, Kind, Operand, Step, Value
from .settings import Settings

MOST_STEPS_FROM_PAD = 24  # a slice is traced back to its padding through at most this many steps


class Scaled(NamedTuple):
    """scale * operand, with the multiplication still to do."""

    scale: Rational
    operand: Operand


def is_exact(scale: Rational) -> bool:
    """Whether multiplying by this never rounds, so that it makes no difference when it is done."""
    top, bottom = abs(scale.numerator), scale.denominator
    return top.bit_count() == bottom.bit_count() == 1 and top * bottom <= 256


def magnitude(number: Rational) -> Rational:
    return -number if number < 0 else number


def to_float(number: Rational | float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def union(operands: Iterable[Operand]) -> list[Index]:
    """The labels of some operands, each once, in order."""
    return list(dict.fromkeys([label for operand in operands for label in operand.labels]))


class PlanBuilder:
    """Its methods add steps to `steps`, and return their results. `source` gives the step that wrote a value.

    While a `loop` is open, `time` is its label. The values in `per_pass` are computed in each pass, so they have no
    time axis.

    `steps_from_pad` has the values that come elementwise from a padded array. A slice of one is often better computed
    from slices, which need no padding; `crops` has those that were.
    """

    def __init__(
        self,
        extents: Extents,
        integers: Mapping[str, tuple[Dim, ...]],
        settings: Settings,
        may_merge_divisors: bool = False,
    ) -> None:
        self.extents, self.integers, self.settings = extents, integers, settings
        self.inputs: dict[str, Value] = {}
        self.steps: list[Step] = []
        self.source: dict[Value, Step] = {}
        self.may_merge_divisors = may_merge_divisors  # whether a compiler may make a / b / c into a / (b * c)
        self.degrees = Degrees(self.source)
        self.loop: plan.Loop | None = None
        self.time: Index | None = None
        self.per_pass: set[Value] = set()
        self.steps_from_pad: dict[Value, int] = {}
        self.crops: dict[tuple[Value, tuple[Sub, ...]], Operand] = {}
        self._serials: dict[Value, int] = {}
        self._made: dict[tuple[Any, ...], tuple[Value, tuple[int, ...]]] = {}
        self._slices: dict[tuple[Step, Value, int], Value] = {}

    def serial(self, operand: Operand) -> int:
        """A number that orders values the same way in every process."""
        return self._serials.setdefault(operand.value, len(self._serials))

    def input(self, name: str, dims: tuple[Dim, ...]) -> Value:
        if name not in self.inputs:
            self.inputs[name] = Value(dims, "integer" if name in self.integers else "real", name)
        return self.inputs[name]

    def emit(
        self,
        kind_of_step: Callable[..., Step],
        labels: Sequence[Index],
        args: Sequence[Operand],
        *details: Any,
        kind: Kind = "real",
        inside: bool = False,
        shared: bool = True,
    ) -> Operand:
        """Add a step, and return its result, which has these labels. `details` are the step's further fields.

        An equal step that was made before is used instead, if it may be `shared`. The step goes in the open loop if it
        reads something from there, or is wanted `inside`.
        """
        steps = self.steps
        if self.loop and (inside or self.in_loop(args)):
            steps, args = self.loop.steps, [self._enter(self.loop, arg) for arg in args]
            labels = [label for label in labels if label is not self.time]
        key, numbers = self._key(kind_of_step, labels, args, details)
        if shared and key in self._made:
            value, positions = self._made[key]
            indices = list(numbers)
            return Operand(value, tuple([indices[position] for position in positions]))
        out = Operand(Value(tuple([label.dim for label in labels]), kind), tuple(labels))
        if shared:
            self._made[key] = out.value, tuple([numbers[label] for label in labels])
        self.source[out.value] = step = kind_of_step(out, tuple(args), *details)
        self.serial(out)
        steps.append(step)
        if steps is not self.steps:
            self.per_pass.add(out.value)
        elif isinstance(step, plan.Pad):
            self.steps_from_pad[out.value] = 0
        elif self.steps_from_pad and isinstance(step, plan.Map | plan.View):
            depths = [self.steps_from_pad[arg.value] for arg in args if arg.value in self.steps_from_pad]
            if depths and max(depths) < MOST_STEPS_FROM_PAD:
                self.steps_from_pad[out.value] = max(depths) + 1
        return out

    def _key(
        self, kind_of_step: Any, labels: Sequence[Index], args: Sequence[Operand], details: tuple[Any, ...]
    ) -> tuple[tuple[Any, ...], dict[Index, int]]:
        """What equal steps share, whatever their labels are called; and the number it gives each label."""
        numbers: dict[Index, int] = {}

        def numbered(item: Any) -> Any:
            if isinstance(item, Index):
                return numbers.setdefault(item, len(numbers)), item.dim
            if isinstance(item, Affine):
                return item.const, frozenset(map(numbered, item.terms))
            return tuple(map(numbered, item)) if isinstance(item, tuple) else item

        if kind_of_step is plan.Contract or (kind_of_step is plan.Map and details[0].commutative):
            args = sorted(args, key=self.serial)
        read = tuple([(arg.value, *[numbers.setdefault(i, len(numbers)) for i in arg.labels]) for arg in args])
        written, extra = [numbered(label) for label in labels], numbered(details)
        ordered = kind_of_step in (plan.View, plan.Fill, plan.Factorise)
        return (kind_of_step, read, extra, tuple(written) if ordered else frozenset(written)), numbers

    def has_product(self, a: Operand, b: Operand) -> bool:
        """Whether a * b has been computed already."""
        return self._key(plan.Map, union([a, b]), (a, b), (ops.multiply,))[0] in self._made

    def _enter(self, loop: plan.Loop, operand: Operand) -> Operand:
        """The slice of an operand at the loop's current position."""
        if self.time not in operand.labels:
            return operand
        axis = operand.labels.index(self.time)
        labels = operand.labels[:axis] + operand.labels[axis + 1 :]
        if (loop, operand.value, axis) not in self._slices:
            inner = Value(tuple([label.dim for label in labels]), operand.value.kind)
            self._slices[loop, operand.value, axis] = inner
            self.per_pass.add(inner)
            loop.slices.append(plan.Slice(inner, operand.value, axis))
        return Operand(self._slices[loop, operand.value, axis], labels)

    def in_loop(self, operands: Iterable[Operand]) -> bool:
        """Whether a step on these operands would run in each pass of the open loop."""
        return any(operand.value in self.per_pass for operand in operands)

    def varies(self, operand: Operand) -> bool:
        """Whether the operand differs from one pass of the open loop to the next."""
        return operand.value in self.per_pass or self.time in operand.labels

    def fallback(self, fast: Operand, exactly: Callable[[], Operand]) -> Operand:
        """`fast`, or if that holds a NaN, the result of the steps that `exactly` makes."""
        fast = self.spread(fast, ())
        outer, known, self.steps = self.steps, len(self._made), []
        result = self.arranged(exactly(), fast.labels)
        inner, self.steps = self.steps, outer
        while len(self._made) > known:  # these steps may never run, so no later one can share them
            self._made.popitem()
        self.crops.clear()
        out = Operand(Value(fast.value.dims), fast.labels)
        self.steps.append(plan.Fallback(out, (fast,), inner, result.value))
        return out

    def number(self, coef: Rational | float, powers: Iterable[tuple[Dim, Rational]] = ()) -> Operand:
        """coef * Π size ** exponent."""
        value, symbolic = to_float(coef), []
        for dim, exponent in powers:
            if self.extents.size(dim).terms:
                symbolic.append((dim, exponent))
            else:
                value *= real_power(self.extents[dim], exponent)
        return self.emit(plan.Number, (), (), value, tuple(symbolic), kind="number")

    def count(self, size: Affine) -> Operand:
        return self.emit(plan.Count, (), (), size, kind="number")

    def range(self, label: Index) -> Operand:
        return self.emit(plan.Range, (label,), (), kind="integer")

    def map(self, op: ops.Op, *args: Operand, kind: Kind = "real", inside: bool = False) -> Operand:
        """An elementwise step, laid out like its largest argument."""
        assert op.arrays, f"no array library has {op}"
        numeric = args[1:] if op is ops.where else args
        if kind == "real" and not op.gives_truth and all(arg.value.kind == "number" for arg in numeric):
            args = (*args[:-1], self.filled(args[-1], ()))
        labels = self.layout(args)
        if all(len(arg.labels) < len(labels) for arg in args):
            args = tuple([self._ordered(arg, labels) for arg in args])
        return self.emit(plan.Map, labels, args, op, kind="boolean" if op.gives_truth else kind, inside=inside)

    def divide(self, top: Operand, bottom: Operand) -> Operand:
        """top / bottom, in a form that no compiler merges with the division that made `top`, as XLA would."""
        step = self.source.get(top.value)
        if self.may_merge_divisors and isinstance(step, plan.Map) and step.op is ops.divide:
            return self.map(ops.multiply, top, self.map(ops.divide, self.number(1), bottom))
        return self.map(ops.divide, top, bottom)

    def layout(self, args: Sequence[Operand]) -> list[Index]:
        """An order in memory for all the labels of an elementwise step.

        It is that of the largest argument, if that has them all. Otherwise a long axis goes last, since array libraries
        are slow on short rows.
        """
        size = self.extents.__getitem__
        first, *others = sorted(args, key=lambda arg: (arg.value.kind == "boolean", -self.extents.volume(arg.labels)))
        labels = list(first.labels)
        for other in others:
            for position, label in enumerate(other.labels):
                if label not in labels:
                    later = [labels.index(next_) for next_ in other.labels[position + 1 :] if next_ in labels]
                    shorter = bool(labels) and size(label.dim) < min(size(labels[-1].dim), LONG_ROW)
                    labels.insert(min(later, default=len(labels) - shorter), label)
        is_large_broadcast = len(first.labels) < len(labels) and self.extents.volume(labels) > LONG_ROW**2
        if is_large_broadcast and not self.extents.general:
            while size(labels[-1].dim) <= SHORT_ROW and any(size(label.dim) >= LONG_ROW for label in labels):
                labels.insert(0, labels.pop())
        if self.time in labels:
            labels.sort(key=lambda label: label is not self.time)
        return labels

    def _ordered(self, operand: Operand, labels: Sequence[Index]) -> Operand:
        """The operand with its axes in the order of the labels, if it is so small that a copy costs little.

        The result of a broadcast lies in memory as its arguments do.
        """
        order = tuple([label for label in labels if label in operand.labels])
        small = self.extents.volume(order) * SHORT_ROW <= self.extents.volume(labels)
        if order == operand.labels or operand.value.kind != "real" or not small:
            return operand
        return self.emit(plan.Fill, order, (operand,))

    def arguments(self, operand: Operand, maker: ops.Op | type[Step]) -> list[Operand]:
        """The arguments of the step that wrote the operand, in the operand's labels.

        The list is empty unless that step is a `maker`: an elementwise operation, or a kind of step.
        """
        step = self.source.get(operand.value)
        made_by = step.op if isinstance(step, plan.Map) else type(step)
        if step is None or made_by is not maker or self.in_loop([operand]):
            return []
        renaming = {label: Index(label.dim) for label in union(step.args)} | dict(zip(step.out.labels, operand.labels))
        return [Operand(arg.value, tuple([renaming[label] for label in arg.labels])) for arg in step.args]

    def inversion(self, operand: Operand) -> plan.Call | None:
        """The step that makes the operand, if it is the inverse of a matrix."""
        step = self.source.get(operand.value)
        return step if isinstance(step, plan.Call) and step.op is ops.inv else None

    def factors(self, operand: Operand) -> list[tuple[Operand, bool]]:
        """The two factors of an elementwise product or quotient, each with whether it divides; else none."""
        if quotient := self.arguments(operand, ops.divide):
            return list(zip(quotient, (False, True)))
        return [(factor, False) for factor in self.arguments(operand, ops.multiply)]

    def fold(self, op: str, operand: Operand, over: Sequence[Index]) -> Operand:
        """The reduction over some labels, along which the operand is broadcast if it lacks them."""
        if not over:
            return operand
        operand = self.spread(operand, over)
        return self.emit(plan.Fold, [label for label in operand.labels if label not in over], (operand,), op)

    def filled(self, operand: Operand, labels: Sequence[Index]) -> Operand:
        """A new array with these labels that holds the operand."""
        return self.emit(plan.Fill, labels, (operand,), inside=self.time in operand.labels and self.time not in labels)

    def zeros(self, labels: Sequence[Index]) -> Operand:
        return self.filled(self.number(0), labels)

    def spread(self, operand: Operand, labels: Sequence[Index]) -> Operand:
        """The operand as an array that has at least these labels."""
        missing = [label for label in labels if label not in operand.labels]
        if not missing and operand.value.kind != "number":
            return operand
        has_no_others = all(label in labels for label in operand.labels)
        return self.filled(operand, labels if has_no_others else [*operand.labels, *missing])

    def arranged(self, operand: Operand, labels: Sequence[Index]) -> Operand:
        """The operand as an array whose last axes are these labels, in this order."""
        operand = self.spread(operand, labels)
        wanted = (*(label for label in operand.labels if label not in labels), *labels)
        if operand.labels == wanted:
            return operand
        return self.emit(plan.View, wanted, (operand,), operand.labels, kind=operand.value.kind)

    def times(self, scale: Rational, operand: Operand) -> Operand:
        """scale * operand, with a constant folded."""
        if scale == 1:
            return operand
        constant = self.source.get(operand.value)
        if isinstance(constant, plan.Number):
            finite = math.isfinite(constant.coef)
            return self.number(scale * Fraction(constant.coef) if finite else scale * constant.coef, constant.powers)
        return self.map(ops.negative, operand) if scale == -1 else self.map(ops.multiply, self.number(scale), operand)


def real_power(base: float, exponent: Rational) -> float:
    """base ** exponent as floating point has it: inf or NaN, never an exception or a complex number."""
    if base < 0 and exponent.denominator != 1:
        return math.nan
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        return -math.inf if base < 0 and exponent % 2 else math.inf


def pruned(steps: Sequence[Step], results: Iterable[Value]) -> list[Step]:
    """The steps that the results depend on. Loops and fallbacks lose their unneeded parts."""
    needed, kept = set(results), []
    for step in reversed(steps):
        if needed.isdisjoint(step.writes):
            continue
        if isinstance(step, plan.Fallback):
            step.steps = pruned(step.steps, [step.result])
        elif isinstance(step, plan.Loop):
            _prune_loop(step, needed)
        needed.update(step.reads)
        kept.append(step)
    return kept[::-1]


def _prune_loop(loop: plan.Loop, wanted: set[Value]) -> None:
    loop.stacks = [stack for stack in loop.stacks if stack.outer in wanted]
    feeds = {step.out.value: step.reads for step in loop.steps} | {carry.inner: [carry.next] for carry in loop.carries}
    needed: set[Value] = set()
    pending = [stack.inner for stack in loop.stacks]
    while pending:
        value = pending.pop()
        if value not in needed:
            needed.add(value)
            pending += feeds.get(value, ())
    loop.steps = [step for step in loop.steps if step.out.value in needed]
    loop.carries = [carry for carry in loop.carries if carry.inner in needed]
    loop.slices = [part for part in loop.slices if part.inner in needed]

"""Steps as assignments to single entries, with views and lookups folded into their subscripts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...algebra.indices import Affine, Dim, Index, Sub, as_affine, combine, indices_in, rename
from .. import plan
from ..builder import NOTHING
from ..plan import Labels, Operand, Plan, Step, Value

_OWN = ("exp", "expm1", "log", "log1p", "tanh", "sigmoid", "softplus")
VECTORISED = {
    **{op: op + "({0})" for op in (*_OWN, "abs", "real")},
    **{op: "{0} " + op + " {1}" for op in ("==", "!=", ">=")},
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "and": "{0} & {1}",
    "negative": "-{0}",
    "square": "{0} * {0}",
    "sqrt": '{0}.call("llvm.sqrt")',
    "maximum": "maximum({0}, {1})",
    "minimum": "minimum({0}, {1})",
    "relu": "maximum({0}, real(0))",
    "sign": "sign({0})",
    "step": "maximum(sign({0}), real(0))",
    "finite": "select(abs({0}) < inf, {0}, 0)",
    "where": "select({0}, {1}, {2})",
    "clip": "minimum(maximum({0}, {1}), {2})",
    "stop_gradient": "{0}",
}
SCALAR = {op: f'{{0}}.call("{op}")' for op in ("sin", "cos", "tan", "sinh", "cosh", "atan", "erf")}
SCALAR["power"] = '{0}.call("pow", {1})'
"""Calls to the C library. NumPy is as fast or faster at these, so they are fused only to keep a loop whole."""

THIN = 4  # a matrix with a shorter side is a few vectors
_UNROLLED_PRODUCT = 256  # multiplications; LLVM does as well with the plain loops of a smaller product
_FOLDS = {
    "sum": (0, "add_up({out}, {0})"),
    "prod": (1, "multiply_up({out}, {0})"),
    "max": (-math.inf, "maximum({out}, {0})"),
    "min": (math.inf, "minimum({out}, {0})"),
}


class Entry(NamedTuple):
    """value[subs]. A subscript may itself be an entry, of an integer array."""

    value: Value
    subs: tuple[Sub | Entry, ...] = ()

    def entries(self) -> Iterator[Entry]:
        """This one, and those in its subscripts."""
        yield self
        for sub in self.subs:
            if isinstance(sub, Entry):
                yield from sub.entries()


@dataclass(eq=False, slots=True)
class Statement(Step):
    """For all values of `labels`, the target is set to the template of the operands: entries, positions or numbers.

    If it has a `base`, the target starts as that value, in its memory, and the template may read it as {out}.
    """

    labels: Labels
    target: Entry
    template: str
    operands: tuple[Entry | Sub | float, ...]
    base: Value | None = None

    def entries(self) -> list[Entry]:
        """All that it reads or writes."""
        start = [self.target._replace(value=self.base)] if self.base else []
        every = [self.target, *start, *(operand for operand in self.operands if isinstance(operand, Entry))]
        return [inner for entry in every for inner in entry.entries()]

    @property
    def reads(self) -> list[Value]:
        return [entry.value for entry in self.entries()[1:]]

    @property
    def writes(self) -> list[Value]:
        return [self.target.value]


@dataclass(eq=False, slots=True)
class Tiled(Statement):
    """A product of matrices for each value of `labels`. The second operand is contiguous along the `column`."""

    axes: Labels = ()  # the row, the column, and then those that are summed


@dataclass(eq=False, slots=True)
class Scan(Step):
    """A loop over `time`. The statements of `start` come before it; each pass runs `body`, then `advance`."""

    time: Index
    forward: bool
    start: list[Step]
    body: list[Step]
    advance: list[Step]
    outputs: list[Value]

    @property
    def reads(self) -> list[Value]:
        return plan.free_values([*self.start, *self.body, *self.advance])

    @property
    def writes(self) -> list[Value]:
        return self.outputs


def assign(target: Entry, template: str, *operands: Entry | Sub | float, base: Value | None = None) -> Statement:
    """The statement that runs over every index of its target and operands."""
    statement = Statement(NOTHING, (), (), target, template, operands, base)
    subs = [sub for entry in statement.entries() for sub in entry.subs if not isinstance(sub, Entry)]
    statement.labels = tuple(dict.fromkeys(indices_in(subs)))
    return statement


def whole_of(value: Value) -> Entry:
    return Entry(value, tuple(map(Index, value.dims)))


def matrix_sides(step: plan.Contract) -> tuple[list[Index], list[Index], list[Index]]:
    """The labels of a product's rows, of its columns, which are last in the result, and those that are summed."""
    a, b = (
        [i for i in step.out.labels if i in x.labels and i not in y.labels] for x, y in (step.args, step.args[::-1])
    )
    summed = [label for label in step.args[0].labels if label not in step.out.labels]
    return (b, a, summed) if a[-1:] == list(step.out.labels[-1:]) else (a, b, summed)


def tile_axes(step: plan.Contract, sizes: Mapping[Dim, int]) -> Labels:
    """The `axes` of the product as a `Tiled` statement, or none if it has no matrices worth cutting into tiles."""
    rows, columns, summed = matrix_sides(step)
    if not rows or columns[-1:] != [step.out.labels[-1]]:
        return ()
    axes = (max(rows, key=lambda label: sizes[label.dim]), columns[-1], *summed)
    height, width, depth = (math.prod(sizes[label.dim] for label in part) for part in (axes[:1], axes[1:2], summed))
    return axes if min(height, width, depth) >= THIN and height * width * depth >= _UNROLLED_PRODUCT else ()


class Translator:
    """Turns steps into statements. It must `see` every view and constant among them, in order."""

    def __init__(self, whole: Plan) -> None:
        self.plan = whole
        self._views: dict[Value, tuple[Labels, Entry]] = {}
        self._constants: dict[Value, Step] = {}

    def see(self, step: Step) -> None:
        if isinstance(step, plan.View):
            self._views[step.out.value] = step.out.labels, self._at(step.args[0].value, step.subs)
        elif isinstance(step, plan.Range | plan.Count | plan.Number):
            self._constants[step.out.value] = step

    def _at(self, value: Value, subs: Sequence[Sub]) -> Entry:
        if value not in self._views:
            return Entry(value, tuple(subs))
        labels, (source, places) = self._views[value]
        renaming = dict(zip(labels, subs))
        return Entry(source, tuple([rename(place, renaming) for place in places]))  # type: ignore[arg-type]

    def _read(self, operand: Operand, real: bool = False) -> Entry | Sub | float:
        """A number stays an argument of the kernel, so that other sizes can use it too, unless it is a plain one."""
        constant = self._constants.get(operand.value)
        if isinstance(constant, plan.Range):
            return operand.labels[0]
        if isinstance(constant, plan.Count):
            return float(constant.size.const) if real else constant.size
        if isinstance(constant, plan.Number) and not constant.powers and abs(constant.coef) in (0, 0.5, 1, 2, math.inf):
            return constant.coef
        return self._at(*operand)

    def statements(self, step: Step) -> list[Step]:
        out = Entry(*step.out)
        if isinstance(step, plan.Loop):
            return [self._scan(step)]
        args = [self._read(arg, step.out.value.kind == "real") for arg in step.args]
        if isinstance(step, plan.Map):
            return [replace(assign(out, (VECTORISED | SCALAR)[step.op], *args), labels=step.out.labels)]
        if isinstance(step, plan.Fill):
            return [assign(out, "{0}", *args)]
        if isinstance(step, plan.Contract) and (axes := tile_axes(step, self.plan.sizes)):
            return self._tiled(step, axes)
        start = replace(step.out.value)
        if isinstance(step, plan.Fold | plan.Contract):
            identity, template = _FOLDS[step.op] if isinstance(step, plan.Fold) else (0, "fma_up({0}, {1}, {out})")
            update = assign(out, template, *args, base=start)
            update.labels = tuple(dict.fromkeys(label for arg in step.args for label in arg.labels))
            return [assign(whole_of(start), "{0}", float(identity)), update]
        if isinstance(step, plan.Pad):
            inside = [combine([(i, 1), (before, 1)]) for i, (before, _) in zip(step.args[0].labels, step.widths)]
            zero = 0.0 if start.kind == "real" else Affine(0)
            return [
                assign(whole_of(start), "{0}", zero),
                assign(Entry(out.value, tuple(inside)), "{0}", *args, base=start),
            ]
        if isinstance(step, plan.Gather):
            return self._gather(step)
        assert isinstance(step, plan.Place | plan.Scatter)
        subs = step.subs if isinstance(step, plan.Place) else self._looked_up(step)
        template = "{out} + {0}" if step.sign > 0 else "{out} - {0}"
        if step.args[0].value not in self._views:
            return [assign(Entry(out.value, subs), template, args[1], base=step.args[0].value)]
        copy = assign(Entry(start, step.args[0].labels), "{0}", args[0])
        return [copy, assign(Entry(out.value, subs), template, args[1], base=start)]

    def _tiled(self, step: plan.Contract, axes: Labels) -> list[Step]:
        """The product in tiles, after a copy of an operand that lies the wrong way."""
        row, column, *_ = axes
        first, second = step.args if column in step.args[1].labels else step.args[::-1]
        a, b, copies = self._at(*first), self._at(*second), []
        if indices_in(b.subs).count(column) > 1 or dict(as_affine(b.subs[-1]).terms).get(column) != 1:  # type: ignore[arg-type]
            labels = (*(label for label in second.labels if label is not column), column)
            copy = Entry(Value(tuple(label.dim for label in labels)), labels)
            copies, b = [assign(copy, "{0}", b)], copy
        others = tuple(label for label in step.out.labels if label not in (row, column))
        return [*copies, Tiled(NOTHING, (), others, Entry(*step.out), "", (a, b), None, axes)]

    def _looked_up(self, step: plan.Gather | plan.Scatter) -> tuple[Sub | Entry, ...]:
        places: Mapping[Index, Sub | Entry] = dict(zip(step.axes, map(self._read, step.args[-len(step.axes) :])))  # type: ignore[arg-type]
        return tuple([places.get(label, label) for label in step.args[0].labels])

    def _gather(self, step: plan.Gather) -> list[Step]:
        source, out = step.args[0], Entry(*step.out)
        if source.value not in self._views:
            return [assign(out, "{0}", Entry(source.value, self._looked_up(step)))]
        copy = replace(source.value)
        return [
            assign(Entry(copy, source.labels), "{0}", self._read(source)),
            assign(out, "{0}", Entry(copy, self._looked_up(step))),
        ]

    def _enter(self, loop: plan.Loop, time: Index) -> None:
        """Read the loop's slices from the whole arrays."""
        for inner, outer, axis in loop.slices:
            labels = tuple(map(Index, inner.dims))
            self._views[inner] = labels, self._at(outer, (*labels[:axis], time, *labels[axis:]))

    def _scan(self, loop: plan.Loop) -> Scan:
        time = Index(loop.dim)
        self._enter(loop, time)
        start: list[Step] = []
        body: list[Step] = []
        advance: list[Step] = []
        for step in loop.steps:
            self.see(step)
            body += [] if isinstance(step, plan.View | plan.Range | plan.Count | plan.Number) else self.statements(step)

        changing = {value for part in body for value in part.writes} | {carry.inner for carry in loop.carries}
        changing_bases = {part.base for part in body if isinstance(part, Statement)}
        for part in list(body):
            steady = changing.isdisjoint(part.reads) and changing_bases.isdisjoint(part.writes)
            if (
                steady
                and isinstance(part, Statement)
                and not part.base
                and time not in assign(part.target, "", *part.operands).labels
            ):
                body.remove(part)
                start.append(part)

        def copy(target: Value, source: Value, *first: Index) -> Statement:
            labels = tuple(map(Index, source.dims))
            return assign(Entry(target, (*first, *labels)), "{0}", self._read(Operand(source, labels), real=True))

        for inner, initial, following in loop.carries:
            held = replace(inner)
            start.append(copy(inner, initial))
            body.append(copy(held, following))
            advance.append(copy(inner, held))
        body += [copy(outer, inner, time) for inner, outer, _ in loop.stacks]
        return Scan(NOTHING, (), time, loop.forward, start, body, advance, loop.writes)

"""Translates steps into the statements of a kernel. Views and lookups become subscripts, and need no array."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....algebra.indices import Affine, Dim, Index, Sub, combine, rename
from ....planning import plan
from ....planning.plan import LONG_SINGLE_SUM, NOTHING, Labels, Operand, Plan, Step, Value
from .statements import Entry, Scan, Statement, Tiled, assign, labels_of, whole_of
from .tiles import is_packed

PASSIVE = plan.View | plan.Range | plan.Count | plan.Number
"""The steps that need no statement: they become subscripts and constants of others."""

THIN = 4  # a matrix with a shorter side is a few vectors
_UNROLLED_PRODUCT = 256  # multiplications; LLVM does as well with the plain loops of a smaller product
_FOLDS = {
    "sum": (0, "add_up({out}, {0})"),
    "prod": (1, "multiply_up({out}, {0})"),
    "max": (-math.inf, "maximum({out}, {0})"),
    "min": (math.inf, "minimum({out}, {0})"),
}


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


def packs(axes: Labels, sizes: Mapping[Dim, int]) -> bool:
    """Whether a tiled product with these axes copies its second operand a panel at a time."""
    return is_packed(sizes[axes[0].dim], [sizes[label.dim] for label in axes[2:]])


class StatementWriter:
    """Turns steps into statements. It must `see` every view and constant among them, in order."""

    def __init__(self, whole: Plan, itemsize: int) -> None:
        self.plan, self.itemsize = whole, itemsize
        self._views: dict[Value, tuple[Labels, Value, tuple[Sub, ...]]] = {}
        self._constants: dict[Value, Step] = {}

    def see(self, step: Step) -> None:
        """Note a view or a constant, for the statements that read it."""
        if isinstance(step, plan.View):
            self._views[step.out.value] = step.out.labels, *self._resolved(step.args[0].value, step.subs)
        elif isinstance(step, PASSIVE):
            self._constants[step.out.value] = step

    def _resolved(self, value: Value, subs: Sequence[Sub]) -> tuple[Value, tuple[Sub, ...]]:
        """The array that value[subs] lies in, and where."""
        if value not in self._views:
            return value, tuple(subs)
        labels, source, places = self._views[value]
        return source, tuple([rename(place, dict(zip(labels, subs))) for place in places])

    def _at(self, value: Value, subs: Sequence[Sub]) -> Entry:
        return Entry(*self._resolved(value, subs))

    def _position(self, operand: Operand) -> Entry | Sub:
        """An integer operand as a subscript if it is a range or a size, else as an entry."""
        constant = self._constants.get(operand.value)
        if isinstance(constant, plan.Range):
            return operand.labels[0]
        return constant.size if isinstance(constant, plan.Count) else self._at(*operand)

    def _read(self, operand: Operand, real: bool = True) -> Entry | Sub | float:
        """An operand as a statement reads it.

        Only a few common numbers become literals. The others stay arguments, so that other sizes can share the kernel.
        """
        constant = self._constants.get(operand.value)
        if isinstance(constant, plan.Count) and real:
            return float(constant.size.const)
        if isinstance(constant, plan.Number) and not constant.powers and abs(constant.coef) in (0, 0.5, 1, 2, math.inf):
            return constant.coef
        return self._position(operand)

    def statements(self, step: Step) -> list[Step]:
        out = Entry(*step.out)
        if isinstance(step, plan.Loop):
            return [self._scan(step)]
        args = [self._read(arg, step.out.value.kind == "real") for arg in step.args]
        if isinstance(step, plan.Map):
            return [assign(out, step.op.kernel, *args)]
        if isinstance(step, plan.Fill):
            return [assign(out, "{0}", *args)]
        if isinstance(step, plan.Contract) and (axes := tile_axes(step, self.plan.sizes)):
            return self._tiled(step, axes)
        if isinstance(step, plan.Fold | plan.Contract):
            return self._reduction(step, args)
        if isinstance(step, plan.Pad):
            inside = [combine([(i, 1), (before, 1)]) for i, (before, _) in zip(step.args[0].labels, step.widths)]
            start = replace(step.out.value)
            zero = 0.0 if start.kind == "real" else Affine(0)
            return [
                assign(whole_of(start), "{0}", zero),
                assign(Entry(out.value, tuple(inside)), "{0}", *args, base=start),
            ]
        assert isinstance(step, plan.Gather | plan.Scatter | plan.Place)
        return self._subscripted(step)

    def _reduction(self, step: plan.Fold | plan.Contract, args: Sequence[Entry | Sub | float]) -> list[Step]:
        """Start a total at the identity, and update it for every entry. A long sum in float32 is kept in float64."""
        identity, template = _FOLDS[step.op] if isinstance(step, plan.Fold) else (0, "fma_up({0}, {1}, {out})")
        labels = labels_of(*(label for arg in step.args for label in arg.labels))
        length = math.prod(self.plan.sizes[label.dim] for label in labels if label not in step.out.labels)
        out, start = Entry(*step.out), replace(step.out.value)
        total, rounding = out, []
        if identity == 0 and self.itemsize < 8 and length > LONG_SINGLE_SUM:
            start, total = replace(start, kind="double"), out._replace(value=replace(start, kind="double"))
            rounding = [assign(out, "{0}", total)]
        update = replace(assign(total, template, *args, base=start), labels=labels)
        return [assign(whole_of(start), "{0}", float(identity)), update, *rounding]

    def _tiled(self, step: plan.Contract, axes: Labels) -> list[Step]:
        """The product in tiles, after a copy of an operand that lies the wrong way."""
        row, column, *_ = axes
        first, second = step.args if column in step.args[1].labels else step.args[::-1]
        a, b, copies = self._at(*first), self._at(*second), []
        if not b.is_contiguous(column) and not packs(axes, self.plan.sizes):
            labels = (*(label for label in second.labels if label is not column), column)
            copy = Entry(Value(tuple(label.dim for label in labels)), labels)
            copies, b = [assign(copy, "{0}", b)], copy
        others = tuple(label for label in step.out.labels if label not in (row, column))
        return [*copies, Tiled(NOTHING, (), others, Entry(*step.out), "", (a, b), None, axes)]

    def _subscripted(self, step: plan.Gather | plan.Scatter | plan.Place) -> list[Step]:
        """A read or an addition at subscripts. It needs an array of its own there, so a view is copied first."""
        (array, labels), copies = step.args[0], []
        if array in self._views:
            array = replace(array)
            copies = [assign(Entry(array, labels), "{0}", self._at(*step.args[0]))]
        if isinstance(step, plan.Place):
            subs: tuple[Sub | Entry, ...] = step.subs
        else:
            places = dict(zip(step.axes, step.args[-len(step.axes) :]))
            subs = tuple([self._position(places[label]) if label in places else label for label in labels])
        if isinstance(step, plan.Gather):
            return [*copies, assign(Entry(*step.out), "{0}", Entry(array, subs))]
        template = "{out} + {0}" if step.sign > 0 else "{out} - {0}"
        return [*copies, assign(Entry(step.out.value, subs), template, self._read(step.args[1]), base=array)]

    def _scan(self, loop: plan.Loop) -> Scan:
        time = Index(loop.dim)
        for inner, outer, axis in loop.slices:
            labels = tuple(map(Index, inner.dims))
            self._views[inner] = labels, *self._resolved(outer, (*labels[:axis], time, *labels[axis:]))
        start: list[Step] = []
        body: list[Step] = []
        advance: list[Step] = []
        changing = {carry.inner for carry in loop.carries}
        for step in loop.steps:
            self.see(step)
            parts = [] if isinstance(step, PASSIVE) else self.statements(step)
            if parts[1:] and isinstance(parts[1], Tiled) and isinstance(transposing := parts[0], Statement):
                is_invariant = time not in transposing.labels and changing.isdisjoint(transposing.reads)
                start += [parts.pop(0)] if is_invariant else []  # weights are transposed just once
            body += parts
            changing.update(step.writes)

        def copy(target: Value, source: Value, *first: Index) -> Statement:
            labels = tuple(map(Index, source.dims))
            return assign(Entry(target, (*first, *labels)), "{0}", self._read(Operand(source, labels)))

        for inner, initial, following in loop.carries:
            held = replace(inner)
            start.append(copy(inner, initial))
            body.append(copy(held, following))
            advance.append(copy(inner, held))
        body += [copy(outer, inner, time) for inner, outer, _ in loop.stacks]
        return Scan(NOTHING, (), time, loop.forward, start, body, advance, loop.writes)

"""The source of a kernel: statements arranged in loops, with each temporary no larger than its loop needs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from ....algebra.indices import Affine, Dim, Index, Sub
from ....planning.plan import Step, Value
from ..grouping import Cut, Flow, agreed, grouped
from .statements import Entry, Scan, Statement, Tiled, assign, labels_of, whole_of

_STACK_ENTRIES = 1 << 14  # the temporaries of a kernel that live on the stack, in all
_SHORT = 16  # a longer outermost loop has its length as an argument, so that other batch sizes share the kernel


class _For(NamedTuple):
    variable: str
    dim: Dim
    forward: bool
    body: list[_For | _Assignment]


class _Assignment(NamedTuple):
    statement: Statement
    variables: Mapping[Index, str]


class Nest:
    """`source` defines kernel(*inputs, *outputs, *scratch, *lengths). Arrays are contiguous, and none overlap."""

    def __init__(
        self, steps: Sequence[Step], inputs: Sequence[Value], outputs: Sequence[Value], sizes: Mapping[Dim, int]
    ) -> None:
        self.sizes, self.inputs, self.outputs = sizes, inputs, outputs
        self._updated_to: dict[Value, Value] = {}
        self._uses: list[tuple[Entry, Mapping[Index, str]]] = []
        self._loops = 0
        tree = self._arranged(self._in_place(steps, outputs), outputs, {})
        outermost = [part.dim for part in tree if isinstance(part, _For) and sizes[part.dim] > _SHORT]
        inner = set(_inner_dims(tree))
        self.lengths = [dim for dim in dict.fromkeys(outermost) if dim not in inner]
        self._axes = self._stored_axes()
        self._names = {value: f"v{k}" for k, value in enumerate(dict.fromkeys([*inputs, *outputs, *self._axes]))}
        self.scratch: list[Value] = []
        lines = self._declarations()
        self._write(tree, 1, lines)
        arrays = [self._names[value] for value in (*inputs, *outputs, *self.scratch)]
        self.source = "\n".join([f"def kernel({', '.join([*arrays, *map(self._size, self.lengths)])}):", *lines])

    def shape(self, value: Value) -> tuple[int, ...]:
        return tuple([self.sizes[value.dims[axis]] for axis in self._axes[value]])

    def _in_place(self, steps: Sequence[Step], results: Collection[Value]) -> list[Step]:
        """Give each update the memory of its base, or of a copy if the base is needed again."""
        own = {value for step in steps for value in step.writes}.difference(results)
        reads = Counter(value for step in steps for value in step.reads)
        done: list[Step] = []
        for step in steps:
            if isinstance(step, Statement) and step.base:
                base = step.base
                if base not in own or reads[base] > 1:
                    source, base = whole_of(base), replace(base)
                    done.append(assign(Entry(base, source.subs), "{0}", source))
                self._updated_to[base], step = step.target.value, replace(step, base=base)
            done.append(step)
        return done

    def _storage(self, value: Value) -> Value:
        """The value whose array holds this one: the last of a chain of updates in place."""
        while value in self._updated_to:
            value = self._updated_to[value]
        return value

    def _arranged(
        self, steps: Sequence[Step], results: Collection[Value], bound: Mapping[Step, Mapping[Index, str]]
    ) -> list[_For | _Assignment]:
        """The steps as loops over the labels that are not yet bound to the variable of an enclosing loop."""
        left: dict[Value, int] = {}
        for step in steps:
            for entry in step.entries() if isinstance(step, Statement) else ():
                left[entry.value] = max(left.get(entry.value, 1), self._entries_left(entry, bound.get(step, {})))
        flow = Flow(steps, results, lambda value: left.get(value, 1))
        groups, cuts = grouped(flow, {step: self._cuts(step, bound.get(step, {})) for step in steps})
        parts: list[_For | _Assignment] = []
        for group in groups:
            first = group[0]
            if isinstance(first, Scan):
                parts += self._scan(first)
            elif first in cuts:
                variable = self._variable()
                inside = {step: {**bound.get(step, {}), cuts[step].labels[0]: variable} for step in group}
                body = self._arranged(group, flow.escaping(group), inside)
                parts.append(_For(variable, cuts[first].labels[0].dim, True, body))
            else:
                assert isinstance(first, Statement)
                parts.append(_Assignment(first, bound.get(first, {})))
                self._uses += [(entry, bound.get(first, {})) for entry in first.entries()]
        return parts

    def _variable(self) -> str:
        self._loops += 1
        return f"i{self._loops}"

    def _scan(self, scan: Scan) -> list[_For | _Assignment]:
        variable, results = self._variable(), [*scan.outputs, *(v for step in scan.advance for v in step.reads)]
        start = self._arranged(scan.start, (), {})
        body = [
            part
            for steps in (self._in_place(scan.body, results), scan.advance)
            for part in self._arranged(steps, results, {step: {scan.time: variable} for step in steps})
        ]
        return [*start, _For(variable, scan.time.dim, scan.forward, body)]

    def _entries_left(self, entry: Entry, bound: Collection[Index]) -> int:
        """How many entries are visited by the loops that are still to be opened."""
        return math.prod(self.sizes[label.dim] for label in labels_of(entry) if label not in bound)

    def _cuts(self, step: Step, bound: Collection[Index]) -> list[Cut]:
        """A cut for each label of a statement that could have the next loop."""
        if not isinstance(step, Statement):
            return []
        labels, entries = [label for label in step.labels if label not in bound], step.entries()
        cuts = []
        for label in labels:
            axes = agreed([(entry.value, _axis(entry, label)) for entry in entries])
            across = [entry for entry in entries if _fastest_label(entry, labels, self.sizes) is label]
            strided_entries = sum(self._entries_left(entry, bound) for entry in across)
            if not step.reads and label is not labels[0]:  # a constant is written as one run of memory
                strided_entries += self._entries_left(step.target, bound)
            cuts.append(Cut((label,), axes, strided_entries))
        return cuts

    def _stored_axes(self) -> dict[Value, list[int]]:
        """For each array, the axes that take memory.

        A temporary that is written and read within one pass of the loop over an axis needs no room along that axis.
        """
        given = {*self.inputs, *self.outputs}
        transient: dict[Value, set[tuple[int, str]]] = {}
        for entry, variables in self._uses:
            now = {
                (axis, variables[sub])
                for axis, sub in enumerate(entry.subs)
                if isinstance(sub, Index) and sub in variables
            }
            storage = self._storage(entry.value)
            transient[storage] = set() if storage in given else transient.get(storage, now) & now
        return {v: [k for k in range(len(v.dims)) if k not in dict(found)] for v, found in transient.items()}

    def _declarations(self) -> list[str]:
        """Put the temporaries on the stack, as far as it has room. The others are `scratch`."""
        lines, room, given = [], _STACK_ENTRIES, {*self.inputs, *self.outputs}
        for value in (value for value in self._names if value not in given):
            count = math.prod(self.shape(value))
            if count > max(room, 64) or any(value.dims[axis] in self.lengths for axis in self._axes[value]):
                self.scratch.append(value)
            else:
                room -= count
                lines.append(f"    {self._names[value]} = stack({count}, {value.kind!r})")
        return lines

    def _size(self, dim: Dim) -> str:
        return f"n{self.lengths.index(dim)}" if dim in self.lengths else str(self.sizes[dim])

    def _write(self, parts: Sequence[_For | _Assignment], depth: int, lines: list[str]) -> None:
        indent = "    " * depth
        for part in parts:
            if isinstance(part, _For):
                lines.append(f"{indent}for {part.variable} in loop({self._size(part.dim)}, {part.forward}):")
                self._write(part.body, depth + 1, lines)
            elif isinstance(part.statement, Tiled):
                lines.append(indent + self._product(part.statement, part.variables))
            else:
                statement, variables = part
                out, *args = (self._text(item, variables) for item in (statement.target, *statement.operands))
                lines.append(f"{indent}{out} = {statement.template.format(*args, out=out)}")

    def _product(self, statement: Tiled, variables: Mapping[Index, str]) -> str:
        """The call that writes a tiled product. Each operand is an array, its offsets, and its contiguity."""
        i, j, *ks = names = ["i", "j", *(f"k{n}" for n in range(len(statement.axes) - 2))]
        variables = {**variables, **dict(zip(statement.axes, names))}
        places = [
            f"({self._names[self._storage(entry.value)]}, lambda {', '.join(own)}: {self._offset(entry, variables)}, "
            f"{entry.is_contiguous(statement.axes[1])})"
            for entry, own in zip(statement.entries(), [(i, j), (i, *ks), (j, *ks)])
        ]
        rows, columns, *depths = (self._size(label.dim) for label in statement.axes)
        return f"product({rows}, {columns}, [{', '.join(depths)}], {', '.join(places)})"

    def _text(self, item: Entry | Sub | float, variables: Mapping[Index, str]) -> str:
        if isinstance(item, Index):
            return variables[item]
        if isinstance(item, Affine):
            terms = [
                f"{a} * {variables[x] if isinstance(x, Index) else self.sizes[cast(Dim, x)]}" for x, a in item.terms
            ]
            return f"({' + '.join([*terms, str(item.const)])})"
        if not isinstance(item, Entry):
            return f"real({item!r})"
        name = self._names[self._storage(item.value)]
        return name if item.value.kind == "number" else f"{name}[{self._offset(item, variables)}]"

    def _offset(self, entry: Entry, variables: Mapping[Index, str]) -> str:
        storage, offset = self._storage(entry.value), ""
        for axis in self._axes[storage]:
            position = self._text(entry.subs[axis], variables)
            offset = f"({offset}) * {self._size(storage.dims[axis])} + {position}" if offset else position
        return offset or "0"


def _inner_dims(parts: Sequence[_For | _Assignment], outermost: bool = True) -> Iterator[Dim]:
    """The sizes that the code needs as literals: all but those of the outermost loops."""
    for part in parts:
        if isinstance(part, _For):
            yield from () if outermost else (part.dim,)
            yield from _inner_dims(part.body, False)
        elif isinstance(part.statement, Tiled):
            yield from (label.dim for label in part.statement.axes)


def _axis(entry: Entry, label: Index) -> int | None:
    """The axis that the label runs over, from end to end."""
    return next((k for k, sub in enumerate(entry.subs) if sub is label and entry.value.dims[k] is label.dim), None)


def _fastest_label(entry: Entry, labels: Collection[Index], sizes: Mapping[Dim, int]) -> Index | None:
    """Of several labels that move the entry, the one that moves it least far in memory."""
    by_axis = (
        sorted(labels_of(sub), key=lambda i: 0 if isinstance(sub, Entry) else sizes[i.dim]) for sub in entry.subs
    )
    moving = [label for found in by_axis for label in found if label in labels]
    return moving[-1] if len(set(moving)) > 1 else None

"""The statements of some formulas, in order: their shape line, their helpers, and the starts of their recurrences."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from ...algebra import build, graph
from ...algebra.indices import Dim, Index, indices_in, rename
from ...algebra.nodes import ZERO, Expr, Label, Node, Tensor
from ...syntax import tree as s
from ...syntax.arithmetic import plus
from ...syntax.sizes import Bound
from ...syntax.subscripts import spelt
from ..drafting import Draft
from ..pieces import is_helper, reads_in
from .conditions import ConditionWriter
from .expressions import ExpressionWriter
from .headings import Headings
from .recurrences import DerivedStarts, FirstSteps, Key, assuming, key_of, time_shifts
from .scope import Given, StatementScope
from .sizes import KNOWN, AxisSize, ShapeLine, SpecSizes, declaration
from .style import UserStyle, letters_in, name_of


class _Written(NamedTuple):
    """A statement, the sizes that its text equates, and the axes of its tensor that its text would size wrongly."""

    define: s.Define
    same_sizes: list[tuple[Hashable, Hashable]]
    missized: list[int]


class FormulaWriter:
    """Writes drafts out, each helper once."""

    def __init__(self, style: UserStyle, sizes: SpecSizes, drafts: Sequence[Draft]) -> None:
        self.program, self.style, self.sizes = style.program, style, sizes
        self.bodies: dict[Key, Expr] = {root: body for draft in drafts for root, body in draft.roots.items()}
        self.bodies |= {helper: draft.body(helper) for draft in drafts for helper in draft.helpers()}
        self.headings = Headings(style, {node: hint for draft in drafts for node, hint in draft.hints.items()})
        self.shape_line = ShapeLine(sizes, style, self.headings.fresh)
        self._begun: set[Key] = set()
        self._lines: list[tuple[Tensor, _Written]] = []
        self.starts = DerivedStarts(self.program, self._begun)
        for group in graph.strongly_connected(self.bodies, self._reads):
            self.starts.add_cycle({key: self.bodies[key] for key in group})

    def statements(self, root: str) -> list[s.Statement]:
        """The root's statements, after those of the helpers that no earlier root needed."""
        self._write(root)
        lines, self._lines = self._lines, []
        shape_line, defines = self.shape_line, [line.define for _, line in lines]
        entries = [*self._helper_sizes(lines), *shape_line.pop_required()]
        pending = shape_line.undeclared([*defines, *(entry.size for entry in entries)])
        for dim in pending:
            if dim in self.sizes.first_axis:
                entries.append(shape_line.entry(*self.sizes.first_axis[dim], dim))
            else:
                defines.insert(0, self._tensor_of_size(dim))
                entries.append(AxisSize(defines[0].target.name, 1, 0, shape_line.size(dim)))
                pending += shape_line.undeclared(defines[:1])
        return [*declaration(reversed(entries)), *defines]

    # Sizes

    def _helper_sizes(self, lines: list[tuple[Tensor, _Written]]) -> list[AxisSize]:
        """Entries of the shape line for the axes of helpers that the statements leave open, or size wrongly."""
        for _, line in lines:
            for first, second in line.same_sizes:
                self.shape_line.equate(first, second)
        entries = []
        for node, line in lines:
            name, order, *_ = self.headings[node]
            for position, axis in enumerate(order if is_helper(node) else ()):
                if axis in line.missized or not self.shape_line.is_known((node, axis)):
                    entries.append(AxisSize(name, len(order), position, self.shape_line.size(node.dims[axis])))
                    self.shape_line.equate((node, axis), KNOWN)
        return entries

    def _tensor_of_size(self, dim: Dim) -> s.Define:
        """A tensor that is defined only so that a shape line can name its size: `extent1[i] = where[i<N-2](1)`."""
        name, index = self.headings.fresh(f"extent{n}" for n in itertools.count(1)), Index(dim)
        scope, bounds = StatementScope(self.style, self.shape_line, self.style.taken), self.sizes.bounds(dim)
        with scope.binding([index], []):
            if any(bound.conds for bound in bounds):
                body = plus([_read_with_bound(scope, bound, index) for bound in bounds])
            else:
                body = s.Where(ConditionWriter(scope).compares([], (), [index]), s.Number(1))
        return s.Define(s.Read(name, (scope.index(index),)), body)

    # Order

    def _reads(self, key: Key) -> list[Key]:
        keys = [key_of(read.node) for read in reads_in(self.bodies[key]) if isinstance(read, Expr)]
        return [other for other in keys if other in self.bodies]

    def _write(self, top: Key) -> None:
        """Add the lines of a tensor, after those of the helpers that it needs."""

        def helpers(key: Key) -> list[Key]:
            return [other for other in self._reads(key) if isinstance(other, Node)]

        for group in list(graph.strongly_connected([top], helpers, self._begun)):
            self._begun.update(group)
            keys = self._in_order_of_work(group)
            tensors = [self.program.algebra.derived(key) if isinstance(key, str) else key for key in keys]
            for helper in filter(is_helper, tensors):
                self.headings.add(helper, self.bodies[helper])
            for node in tensors:
                assert isinstance(node, Tensor)
                lines = self._definition(node)  # which may first add the lines of new helpers
                self._lines += [(node, line) for line in lines]

    def _in_order_of_work(self, group: list[Key]) -> list[Key]:
        """The members of a cycle, each after those that it reads at the same step."""

        def same_step(key: Key) -> list[Key]:
            reads = [read for read in reads_in(self.bodies[key]) if isinstance(read, Expr) and not time_shifts(read)]
            return [read.node for read in reads if read.node in group]

        return [key for part in graph.strongly_connected(reversed(group), same_step) for key in part]

    def _new_helper(self, indices: Sequence[Index], body: Expr) -> Expr:
        """Write a helper that no draft has, and return a read of it."""
        helper = build.labelled(Label("", free=True), indices, body)
        self.bodies[helper] = helper.body
        self._write(helper)
        return Expr(1, helper, tuple(indices))

    # One tensor

    def _definition(self, node: Tensor) -> list[_Written]:
        """The statements of one tensor. A recurrence starts from zeros outside its range, or else from an element."""
        key, zeros = key_of(node), self.starts.zeros
        body = build.scale(self.bodies[key], self.headings.sign(node))
        if users := self.program.starts.get(node.name):
            return self._from_elements(node, body, FirstSteps(users.axis, users.forward, users.elements))
        if key not in zeros:
            return [self._line(node, body)]
        first = zeros[key]
        lines = [*(self._line(node, ZERO, first, step) for step in range(-first.steps, 0)), self._line(node, body)]
        if key in self.starts.single and first.steps == 1:
            del zeros[key]
            elements = self._from_elements(node, body, first)
            is_no_longer = _count_symbols(elements) <= _count_symbols(lines)
            has_shorter_step = _count_symbols(elements[1:]) < _count_symbols(lines[1:])
            if is_no_longer and has_shorter_step:
                return elements
            zeros[key] = first
        return lines

    def _from_elements(self, node: Tensor, body: Expr, first: FirstSteps) -> list[_Written]:
        """A statement for each of the first steps, such as `e[last] = …`, and one for the rest."""
        time = node.axes[first.axis]
        lines = []
        for step in range(first.steps):
            element = build.substitute(body, {time: first.position(time.dim, step)})
            lines.append(self._line(node, assuming(element, ()), first, step))
        given = (first.beyond(time),) if first.steps else ()
        return [*lines, self._line(node, assuming(body, given), given=given)]

    def _line(
        self, node: Tensor, body: Expr, first: FirstSteps | None = None, step: int = 0, given: Given = ()
    ) -> _Written:
        """The general statement of a tensor, or that for one `step` of the `first`."""
        name, order, _, letters = self.headings[node]
        indices = [Index(dim) for dim in node.dims]
        renaming = dict(zip(node.axes, indices))
        general = build.substitute(self.bodies[key_of(node)], renaming)
        source = self.program.definitions.get(name)
        own_letters = [pair for part in source.walk() for pair in letters_in(part)] if source else []
        taken = [name, *map(name_of, reads_in(general)), *self.program.sizes, *self.program.integers]
        scope = StatementScope(self.style, self.shape_line, taken, own_letters)
        writer = ExpressionWriter(scope, self.headings, self.starts, self._new_helper)
        with scope.binding([indices[axis] for axis in order], [general], letters=letters):
            given = tuple(cond.renamed(renaming) for cond in given)
            right = writer.expression(build.substitute(body, renaming), given)
        left: list[s.Node] = [scope.index(indices[axis]) for axis in order]
        if first:
            position = spelt(step, {}) if first.forward else spelt(-step, {s.Last(node.dims[first.axis]): 1})
            left[order.index(first.axis)] = position
        return _with_sizes(s.Define(s.Read(name, tuple(left)), right), node, indices, scope)


def _with_sizes(define: s.Define, node: Tensor, indices: list[Index], scope: StatementScope) -> _Written:
    """A statement with what its text says of the sizes of its tensor, whose axes have these indices."""
    same_sizes: list[tuple[Hashable, Hashable]] = [*scope.same_sizes]
    missized = []
    for axis, index in enumerate(indices):
        same_sizes.append((index, (node, axis) if is_helper(node) else KNOWN))
        is_time = index.dim.time and node.dims.count(index.dim) == 1  # no subscript shortens a recurrence
        if not scope.is_sized(index):
            if index in scope.bounds and not is_time:
                missized.append(axis)
        elif index not in scope.on_whole_axis:
            same_sizes.append((index, KNOWN))
    return _Written(define, same_sizes, missized)


def _read_with_bound(scope: StatementScope, bound: Bound, index: Index) -> s.Node:
    """A term that puts this bound on the index: a delta whose subscript is the room, under the bound's conditions."""
    renaming = {bound.index: index}
    room, conds = rename(bound.room, renaming), [cond.renamed(renaming) for cond in bound.conds]
    others = [i for i in dict.fromkeys(indices_in([room, *(cond.form for cond in conds)])) if i is not index]
    others.append(Index(Dim("", 1)))  # for the delta's other axis
    with scope.binding(others, []):
        delta = s.Delta((scope.index(others[-1]), scope.subscript(room, None)))
        return s.Reduce("sum", scope.listed(others), delta, ConditionWriter(scope).compares(conds, (), others))


def _count_symbols(lines: Iterable[_Written]) -> int:
    named = s.Read | s.Call | s.Delta | s.Where | s.Pad | s.Size
    nodes = (node for line in lines for node in line.define.walk())
    return sum(isinstance(node, named) and not s.is_array_call(node) for node in nodes)

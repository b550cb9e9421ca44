"""The statements of some formulas, in order: their shape line, their helpers, and the starts of their recurrences."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from ...algebra import build, graph
from ...algebra.indices import Dim, Index, as_affine, indices_in, rename
from ...algebra.nodes import ZERO, Expr, Label, Node, Tensor
from ...syntax import tree as s
from ...syntax.subscripts import spelt
from ..drafting import Draft
from ..pieces import is_helper, reads_in
from ..subscripts import shifted_index
from .arithmetic import Signed, added
from .expressions import Writer
from .habits import Habits, letters_in, name_of
from .headings import Headings
from .recurrences import Key, Start, assuming, key_of, needed_starts, shifts
from .scope import Given, Scope
from .sizes import KNOWN, Shapes, Sizes, shape_line


class _Line(NamedTuple):
    """A statement, the sizes that it `ties` together, and the axes of its helper that it would size `wrongly`."""

    define: s.Define
    ties: list[tuple[Hashable, Hashable]]
    wrongly: list[int]


class Sheet:
    """Writes drafts out, each helper once."""

    def __init__(self, habits: Habits, sizes: Sizes, drafts: Sequence[Draft]) -> None:
        self.program, self.habits, self.sizes = habits.program, habits, sizes
        self.bodies: dict[Key, Expr] = {root: body for draft in drafts for root, body in draft.roots.items()}
        self.bodies |= {helper: draft.body(helper) for draft in drafts for helper in draft.helpers()}
        self.headings = Headings(habits, {node: hint for draft in drafts for node, hint in draft.hints.items()})
        self.shapes = Shapes(sizes, self.headings.fresh)
        self.has_delta = not habits.taken.issuperset(("delta", "δ"))
        self.fenced: dict[tuple[str, int], Dim] = {}  # the axes of lookups whose sizes the shape line must name
        self._starts: dict[Key, Start] = {}  # the zeros just outside each derived recurrence
        self._lone: set[Key] = set()  # the recurrences of one statement
        self._done: set[Key] = set()
        self._lines: list[tuple[Tensor, _Line]] = []
        for group in graph.strongly_connected(self.bodies, self._reads):
            starts = needed_starts({key: self.bodies[key] for key in group})
            own = [key for key in starts if key not in self.program.starts and key not in self.program.recurrences]
            self._starts |= {key: starts[key] for key in own}
            self._lone.update(own if len(group) == 1 else ())

    def statements(self, root: str) -> list[s.Statement]:
        """The root's statements, after those of the helpers that no earlier root needed."""
        self._write(root)
        lines, self._lines = self._lines, []
        defines = [line.define for _, line in lines]
        entries = self._helper_sizes(lines)
        fenced, self.fenced = self.fenced, {}
        entries += [(name, len(self.program.dims[name]), axis, self.size(dim)) for (name, axis), dim in fenced.items()]
        pending = self.shapes.undeclared([*defines, *(size for *_, size in entries)])
        for dim in pending:
            if dim in self.sizes.carriers:
                name, axis = self.sizes.carriers[dim]
                entries.append((name, len(self.program.dims[name]), axis, self.size(dim)))
            else:
                defines.insert(0, self._measure(dim))
                entries.append((defines[0].target.name, 1, 0, self.size(dim)))
                pending += self.shapes.undeclared(defines[:1])
        return [*shape_line(reversed(entries)), *defines]

    def _helper_sizes(self, lines: list[tuple[Tensor, _Line]]) -> list[tuple[str, int, int, s.Node]]:
        """Entries of the shape line for the axes of helpers that the statements leave open."""
        for tie in (tie for _, line in lines for tie in line.ties):
            self.shapes.tie(*tie)
        entries = []
        for node, line in lines:
            name, order, *_ = self.headings[node]
            for position, axis in enumerate(order if is_helper(node) else ()):
                if axis in line.wrongly or not self.shapes.is_known((node, axis)):
                    entries.append((name, len(order), position, self.size(node.dims[axis])))
                    self.shapes.tie((node, axis))
        return entries

    def _measure(self, dim: Dim) -> s.Define:
        """A tensor that is defined only so that its size can have a name: it runs as far as the dim's bounds allow."""
        name, index = self.headings.fresh(f"extent{n}" for n in itertools.count(1)), Index(dim)
        scope, bounds = Scope(self, self.habits.taken), self.sizes.bounds(dim)
        terms: list[s.Node] = []
        with scope.binding([index], []):
            for bound in bounds if any(bound.conds for bound in bounds) else ():
                room, *forms = (
                    rename(form, {bound.index: index}) for form in [bound.room, *(c.form for c in bound.conds)]
                )
                others = [i for i in dict.fromkeys([*indices_in([room, *forms]), Index(Dim("", 1))]) if i is not index]
                with scope.binding(others, []):
                    delta = s.Delta((scope.index(others[-1]), scope.subscript(room, None)))
                    conds = [cond.renamed({bound.index: index}) for cond in bound.conds]
                    terms.append(s.Reduce("sum", scope.listed(others), delta, scope.conditions(conds, (), others)))
            terms = terms or [s.Where(scope.conditions([], (), [index]), s.Number(1))]
        return s.Define(s.Read(name, (scope.index(index),)), added([Signed(False, term) for term in terms]))

    def _reads(self, key: Key) -> list[Key]:
        keys = [key_of(read.node) for read in reads_in(self.bodies[key]) if isinstance(read, Expr)]
        return [other for other in keys if other in self.bodies]

    def _write(self, top: Key) -> None:
        def helpers(key: Key) -> list[Key]:
            return [other for other in self._reads(key) if isinstance(other, Node)]

        for group in list(graph.strongly_connected([top], helpers, self._done)):
            self._done.update(group)
            keys = self._in_order_of_work(group)
            tensors = [self.program.algebra.derived(key) if isinstance(key, str) else key for key in keys]
            for helper in filter(is_helper, tensors):
                self.headings.add(helper, self.bodies[helper])
            for node in tensors:
                assert isinstance(node, Tensor)
                lines = self._definition(node)
                self._lines += [(node, line) for line in lines]

    def _in_order_of_work(self, group: list[Key]) -> list[Key]:
        """The members of a cycle, each after those that it reads at the same step."""

        def same_step(key: Key) -> list[Key]:
            reads = [read for read in reads_in(self.bodies[key]) if isinstance(read, Expr) and not shifts(read)]
            return [read.node for read in reads if read.node in group]

        return [key for part in graph.strongly_connected(reversed(group), same_step) for key in part]

    def _definition(self, node: Tensor) -> list[_Line]:
        """The statements of one tensor. A recurrence starts from zeros outside its range, or else from an element."""
        key = key_of(node)
        body = build.scale(self.bodies[key], self.headings.sign(node))
        if group := self.program.starts.get(node.name):
            return self._from_elements(node, body, Start(group.axis, group.forward, group.elements))
        if key not in self._starts:
            return [self._line(node, body)]
        start = self._starts[key]
        lines = [*(self._line(node, ZERO, start, step) for step in range(-start.steps, 0)), self._line(node, body)]
        if key in self._lone and start.steps == 1:
            del self._starts[key]
            elements = self._from_elements(node, body, start)
            if _symbols(elements) <= _symbols(lines) and _symbols(elements[1:]) < _symbols(lines[1:]):
                return elements
            self._starts[key] = start
        return lines

    def _from_elements(self, node: Tensor, body: Expr, start: Start) -> list[_Line]:
        time = node.axes[start.axis]
        lines = []
        for step in range(start.steps):
            element = build.substitute(body, {time: start.position(time.dim, step)})
            lines.append(self._line(node, assuming(element, ()), start, step))
        given = (start.beyond(time),) if start.steps else ()
        return [*lines, self._line(node, assuming(body, given), given=given)]

    def _line(self, node: Tensor, body: Expr, start: Start | None = None, step: int = 0, given: Given = ()) -> _Line:
        name, order, _, letters = self.headings[node]
        indices = [Index(dim) for dim in node.dims]
        renaming = dict(zip(node.axes, indices))
        general = build.substitute(self.bodies[key_of(node)], renaming)
        source = self.program.definitions.get(name)
        own = [pair for part in source.walk() for pair in letters_in(part)] if source else []
        scope = Scope(self, [name, *map(name_of, reads_in(general)), *self.program.sizes, *self.program.integers], own)
        with scope.binding([indices[axis] for axis in order], [general], letters=letters):
            given = tuple(cond.renamed(renaming) for cond in given)
            right = Writer(scope).expression(build.substitute(body, renaming), given)
        left: list[s.Node] = [scope.index(indices[axis]) for axis in order]
        if start:
            end: dict[s.Node, int] = {} if start.forward else {s.Last(node.dims[start.axis]): 1}
            left[order.index(start.axis)] = spelt(step if start.forward else -step, end)
        ties: list[tuple[Hashable, Hashable]] = [*scope.ties]
        ties += [(index, (node, axis) if is_helper(node) else KNOWN) for axis, index in enumerate(indices)]
        ties += [(index, KNOWN) for index in indices if index not in scope.sized and scope.is_sized(index)]
        timed = [i for i in indices if i.dim.time and node.dims.count(i.dim) == 1]  # no subscript shortens time
        wrongly = [
            axis for axis, i in enumerate(indices) if i in scope.limited and not (i in timed or scope.is_sized(i))
        ]
        return _Line(s.Define(s.Read(name, tuple(left)), right), ties, wrongly)

    # What the writer asks

    def defined(self, indices: Sequence[Index], body: Expr) -> Expr:
        """A read of a new helper, for what the notation takes only by name."""
        helper = build.labelled(Label("", free=True), indices, body)
        self.bodies[helper] = helper.body
        self._write(helper)
        return Expr(1, helper, tuple(indices))

    def _zeros(self, read: Expr) -> Start | None:
        """The zeros that start a derived recurrence. One that is not yet written may still start from an element."""
        key = key_of(read.node)
        return None if key in self._lone and key not in self._done else self._starts.get(key)

    def towards_start(self, read: Expr) -> int | None:
        """The axis along which a read is shifted towards the start of its tensor, if any."""
        node = read.node
        assert isinstance(node, Tensor)
        if not (start := self._zeros(read) or self.program.starts.get(node.name)):
            return None
        sub = read.subs[start.axis]
        shift = node.op.shift or (as_affine(sub).const if shifted_index(sub) else 0)
        return start.axis if shift and (shift < 0) == start.forward else None

    def sees_start(self, read: Expr) -> bool:
        """Whether a read is shifted no further than onto the zeros that start a derived recurrence."""
        start = self._zeros(read)
        if start is None or self.towards_start(read) is None:
            return False
        const, [(index, _)] = as_affine(read.subs[start.axis])
        return abs(const) <= start.steps and isinstance(index, Index) and index.dim is read.node.dims[start.axis]

    def size(self, dim: Dim) -> s.Node:
        return self.shapes.size(dim, next(iter(self.habits.by_dim.get(dim, "n"))))


def _symbols(lines: Iterable[_Line]) -> int:
    named = s.Read | s.Call | s.Delta | s.Where | s.Pad | s.Size
    nodes = (node for line in lines for node in line.define.walk())
    return sum(isinstance(node, named) and not s.is_array_call(node) for node in nodes)

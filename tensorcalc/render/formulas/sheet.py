"""The statements of some formulas: the names and signs of their helpers, their starts, and their order."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from ...algebra import build, graph
from ...algebra.indices import Dim, Index, as_affine
from ...algebra.nodes import ONE, ZERO, Expr, Function, Node, Sum, Tensor
from ...errors import TensorCalcError
from ...notation import Program
from ...notation import syntax as s
from ...notation.subscripts import spelt
from .habits import Habits, letters_in, name_of
from .helpers import Draft
from .recurrences import Key, Start, assuming, key_of, needed_starts
from .scope import Given, Scope, running
from .sizes import Shapes, Sizes
from .terms import Term, body_of, is_bracket, is_helper, reads_in
from .writing import Writer

OTHER_SPELLINGS = {
    **{"log": ("ln", 0), "sigmoid": ("expit", 0), "sign": ("sgn", 0), "atan": ("arctan", 0), "exp": ("expm1", 1)},
    **{"step": ("relu", 1), "cos": ("sin", 1), "sin": ("cos", 3), "cosh": ("sinh", 1), "sinh": ("cosh", 1)},
    "digamma": ("lgamma", 1),
}
"""A name and a number of primes for each built-in that differentiating brings in, should the user have taken its own."""


class Sheet:
    """Writes drafts out, each helper once."""

    def __init__(self, program: Program, habits: Habits, sizes: Sizes, drafts: Sequence[Draft]) -> None:
        self.program, self.habits, self.sizes = program, habits, sizes
        self.bodies: dict[Key, Expr] = {root: body for draft in drafts for root, body in draft.roots.items()}
        self.bodies |= {helper: draft.body(helper) for draft in drafts for helper in draft.helpers()}
        self.hints = {node: hint for draft in drafts for node, hint in draft.hints.items()}
        self.shapes = Shapes(sizes, self._fresh)
        self.delta = next((name for name in ("delta", "δ") if name not in habits.taken), "")
        self._names: set[str] = set()
        self._numbers = itertools.count(1)
        self._headings: dict[Node, tuple[str, list[int]]] = {}
        self._signs: dict[Node, int] = {}
        self._starts: dict[Key, Start] = {}
        self._done: dict[Key, None] = {}
        self._unsized: set[Key] = set()
        self._lone: set[Key] = set()  # recurrences of one statement that reach one step back
        self._lines: list[s.Statement] = []
        self._find_cycles()

    def statements(self, root: str) -> list[s.Statement]:
        """The root's statements, after those of the helpers that no earlier root needed."""
        self._write(root)
        while self.shapes.unmeasured:
            self._measure(self.shapes.unmeasured.pop())
        lines, self._lines = self._lines, []
        return [*self.shapes.line(), *lines]

    def _find_cycles(self) -> None:
        for group in graph.strongly_connected(self.bodies, self._reads):
            starts = needed_starts({key: self.bodies[key] for key in group})
            self._starts |= {key: start for key, start in starts.items() if not self._is_users_recurrence(key)}
            if len(group) == 1 and group[0] in self._starts and self._starts[group[0]].count == 1:
                self._lone.add(group[0])

    def _is_users_recurrence(self, key: Key) -> bool:
        return key in self.program.starts or key in self.program.recurrences

    def _reads(self, key: Key) -> list[Key]:
        keys = [key_of(read.node) for read in reads_in(self.bodies[key]) if isinstance(read, Expr)]
        return [other for other in keys if other in self.bodies]

    def _write(self, top: Key) -> None:
        def helpers(key: Key) -> list[Key]:
            return [other for other in self._reads(key) if isinstance(other, Node)]

        for group in list(graph.strongly_connected([top], helpers, self._done)):
            self._done |= dict.fromkeys(group)
            self._unsized.update(group)
            for key in group:
                if isinstance(key, Node):
                    self._signs.setdefault(key, self._leading_sign(self.bodies[key]))
            for key in group:
                lines = self._definition(key)
                self._lines += lines
                self._unsized.discard(key)

    # One tensor

    def _definition(self, key: Key) -> list[s.Statement]:
        node = self.program.derived(key) if isinstance(key, str) else key
        assert isinstance(node, Tensor)
        body = build.scale(self.bodies[key], self.sign(node))
        if isinstance(key, str) and key in self.program.starts:
            group = self.program.start_groups[key]
            return self._from_elements(node, body, Start(group.axis, group.forward, group.elements))
        start = self._starts.get(key)
        if start is None:
            return [self._statement(node, body)]
        steps = range(-start.count, 0)
        lines = [*(self._statement(node, ZERO, start, step) for step in steps), self._statement(node, body)]
        if key in self._lone and any(isinstance(n, s.Where | s.Pad | s.Delta) for n in lines[-1].walk()):
            del self._starts[key]
            elements = self._from_elements(node, body, start)
            if _symbols(elements) <= _symbols(lines):
                return elements
            self._starts[key] = start
        return lines

    def _from_elements(self, node: Tensor, body: Expr, start: Start) -> list[s.Statement]:
        time = node.axes[start.axis]
        lines = []
        for step in range(start.count):
            element = build.substitute(body, {time: start.position(time.dim, step)})
            lines.append(self._statement(node, assuming(element, ()), start, step))
        given = (start.beyond(time),) if start.count else ()
        return [*lines, self._statement(node, assuming(body, given), given=given)]

    def _statement(
        self, node: Tensor, body: Expr, start: Start | None = None, step: int = 0, given: Given = ()
    ) -> s.Statement:
        name, order = self.heading(node)
        indices = [Index(dim) for dim in node.dims]
        renaming = dict(zip(node.axes, indices))
        body, given = build.substitute(body, renaming), tuple(cond.renamed(renaming) for cond in given)
        whole = build.substitute(self.bodies[key_of(node)], renaming)
        tensors = [name_of(read) for read in reads_in(whole)]
        source = self.program.definitions.get(name)
        own = [pair for part in source.walk() for pair in letters_in(part)] if source else []
        scope = Scope(self, [name, *tensors, *self.program.sizes, *self.program.integers], own)
        letters = self.program.index_names.get(name) or self._hinted_letters(node)
        scope.bind([indices[axis] for axis in order], [whole], letters)
        right = Writer(scope).expression(body, given)
        left: list[s.Node] = [scope.index(indices[axis]) for axis in order]
        if start:
            dim = node.dims[start.axis]
            left[order.index(start.axis)] = _position(start, dim, step)
        elif is_helper(node):
            for position, axis in enumerate(order):
                if not scope.is_sized(indices[axis]):
                    self.shapes.declare(name, len(order), position, node.dims[axis])
        return s.Define(s.Read(name, tuple(left)), right)

    def _measure(self, dim: Dim) -> None:
        """Define a tensor only to give a name to its size."""
        name, index, scope = (
            self._fresh(f"ones{n}" for n in itertools.count(1)),
            Index(dim),
            Scope(self, self.habits.taken),
        )
        scope.bind([index], [])
        body = s.Where(scope.conditions([], (), [index]), s.Number(1))
        self._lines.insert(0, s.Define(s.Read(name, (scope.index(index),)), body))
        self.shapes.declare(name, 1, 0, dim)

    # Helpers

    def _fresh(self, candidates: Iterable[str]) -> str:
        habits = self.habits
        name = next(n for n in candidates if n not in habits.taken and n not in habits.used and n not in self._names)
        self._names.add(name)
        return name

    def heading(self, node: Tensor) -> tuple[str, list[int]]:
        """A tensor's name, and the order in which its axes are written."""
        if not is_helper(node):
            return node.name, list(range(len(node.dims)))
        if node not in self._headings:
            hint = self.hints.get(node, "")
            if hint.isidentifier():
                name = self._fresh(f"d{hint}_{n}" if n > 1 else f"d{hint}" for n in itertools.count(1))
            else:
                name = self._fresh(f"u{n}" for n in self._numbers)
            self._headings[node] = name, self._axis_order(node, self.program.dims.get(hint, ()))
        return self._headings[node]

    def _axis_order(self, node: Tensor, like: Sequence[Dim]) -> list[int]:
        """As in the tensor whose signal it is, and otherwise as the indices first appear in its largest read."""
        if node.op.free:
            return list(range(len(node.dims)))
        reads = sorted(reads_in(self.bodies[node]), key=lambda read: (-len(read.subs), not name_of(read)))
        seen = [index for read in reads for sub in read.subs if (index := running(sub))] + list(node.axes)
        order = sorted(range(len(node.dims)), key=lambda axis: seen.index(node.axes[axis]))
        return sorted(order, key=lambda axis: like.index(node.dims[axis]) if node.dims[axis] in like else len(like))

    def _hinted_letters(self, node: Tensor) -> Sequence[str]:
        hint = self.hints.get(node, "")
        dims = tuple(node.dims[axis] for axis in self.heading(node)[1])
        return self.program.index_names[hint] if dims and self.program.dims.get(hint) == dims else ()

    def unsigned(self, helper: Node) -> Node:
        """A helper that the notation itself calls for, defined now, just as it is."""
        if helper not in self._done:
            self.bodies[helper], self._signs[helper] = helper.body, 1
            self._write(helper)
        return helper

    def sign(self, node: Node) -> int:
        """-1 if the name of a helper stands for its negative, which saves its formula a minus sign."""
        return self._signs.get(node, 1)

    def _leading_sign(self, expr: Expr) -> int:
        term = Term.of(expr, lambda base: body_of(base) if is_bracket(base.node) else None)
        sign = -1 if term.coef < 0 else 1
        for base in (
            base for base, exponent in term.factors.items() if exponent % 2 == 1 and base.node is not ONE.node
        ):
            is_sum = isinstance(base.node, Sum)
            sign *= self._leading_sign(self.habits.terms(build.summands(base))[0]) if is_sum else self.sign(base.node)
        return sign

    # What the writer asks

    def is_sized(self, node: Node) -> bool:
        """Whether a read of it can size an index: a helper's sizes are settled by its own statement."""
        return not (is_helper(node) and node in self._unsized)

    def started_axis(self, node: Node) -> int | None:
        key = key_of(node)
        if key in self._starts:
            return self._starts[key].axis
        return self.program.start_axis[key][0] if isinstance(key, str) and key in self.program.starts else None

    def sees_start(self, read: Expr) -> bool:
        """Whether the read is shifted no further than onto the zeros that start a derived recurrence."""
        start = self._starts.get(key_of(read.node))
        if (
            start is None
            or not (index := running(read.subs[start.axis]))
            or index.dim is not read.node.dims[start.axis]
        ):
            return False
        shift = as_affine(read.subs[start.axis]).const
        return 0 < (-shift if start.forward else shift) <= start.count

    def size(self, dim: Dim) -> s.Node:
        return self.shapes.size(dim, next(iter(self.habits.by_dim.get(dim, "n"))))

    def call(self, function: Function, args: list[s.Node]) -> s.Node:
        name, primes = function.name, sum(function.orders)
        if function.user:
            return s.Call(name, tuple(args), primes)
        if name == "pow":
            return s.Pow(*args)
        if name == "pi":
            is_taken = (
                "pi" in self.program.sizes or self.program.dims.get("pi") == () or "pi" in self.program.definitions
            )
            return s.Mul((s.Number(4), self.call(Function("atan"), [s.Number(1)]))) if is_taken else s.Pi()
        if name not in self.program.functions:
            return s.Call(name, (s.Number(primes), *args) if primes else tuple(args))
        if name == "softplus":
            return self.call(Function("log1p"), [self.call(Function("exp"), args)])
        other, primes = ("lgamma", primes + 1) if primes else OTHER_SPELLINGS.get(name, (name, 0))
        if other in self.program.functions:
            cause = f"this formula needs the built-in {name}, but the spec has a function of that name"
            raise TensorCalcError(cause, fix="Give your function another name.")
        return s.Call(other, tuple(args), primes)


def _position(start: Start, dim: Dim, step: int) -> s.Node:
    return spelt(step, {}) if start.forward else spelt(-step, {s.Last(dim): 1})


def _symbols(statements: Iterable[s.Statement]) -> int:
    named = s.Read | s.Call | s.Delta | s.Where | s.Pad | s.Size
    return sum(isinstance(node, named) for statement in statements for node in statement.walk())

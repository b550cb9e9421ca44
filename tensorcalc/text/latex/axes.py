"""What the sums of a document show of each axis: where it starts, and its size.

An axis counts from where its full sums start. So axes are grouped twice: loosely, by the indices that read them, for
where they start; and strictly, leaving out shifted reads, for their size.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ...errors import Span
from ...syntax import tree as s
from ...syntax.partition import Partition
from ...syntax.subscripts import spelt
from .subscripts import Bound

Scope: TypeAlias = dict[str, Hashable]


@dataclass(frozen=True)
class Ranged(s.Node):
    """A statement, and the conditions that are written beside it."""

    body: s.Node
    conds: tuple[s.Compare, ...] = ()


class Form(NamedTuple):
    """const + Σ coefficient * atom."""

    terms: dict[s.Node, int]
    const: int

    def of(self, *kinds: type[s.Node]) -> dict[s.Node, int]:
        return {atom: scale for atom, scale in self.terms.items() if isinstance(atom, kinds)}

    def node(self) -> s.Node:
        return spelt(self.const, {atom: scale for atom, scale in self.terms.items() if scale})


def form_of(node: s.Node, scale: int = 1) -> Form:
    match node:
        case s.Number(int(value)):
            return Form({}, scale * value)
        case s.Neg(body):
            return form_of(body, -scale)
        case s.Mul((s.Number(int(value)), other) | (other, s.Number(int(value))), ()):
            return form_of(other, scale * value)
        case s.Add(parts):
            terms: dict[s.Node, int] = defaultdict(int)
            forms = [form_of(part, scale) for part in parts]
            for atom, coefficient in (term for form in forms for term in form.terms.items()):
                terms[atom] += coefficient
            return Form(dict(terms), sum(form.const for form in forms))
    return Form({node: scale}, 0)


class _Run(NamedTuple):
    """An index that runs from `first`, if that is a number, to `size + offset`; `size` is "" for a plain number."""

    key: Hashable
    first: int | None
    size: str
    offset: int
    span: Span | None

    @property
    def is_full(self) -> bool:
        return self.first in (0, 1) and (not self.size or self.offset >= self.first - 1)


def axes_of(node: s.Node) -> Iterator[tuple[tuple[str, int], s.Node]]:
    """Each subscript of a tensor, with its axis. All the axes of a Kronecker delta are one."""
    if isinstance(node, s.Call) and node.subs:
        yield from (((node.array.name, place - 2), sub) for place, sub in enumerate(node.subs))
    elif isinstance(node, s.Read):
        yield from (((node.name, place - len(node.subs)), sub) for place, sub in enumerate(node.subs))


class Axes:
    """`shapes` name the sizes that the sums show. `sizes` has each letter's name, and by how much that exceeds it.

    `ends` has how far beyond its letter the sums over an axis run, and `limits` the letters that they run to.
    """

    def __init__(self, statements: list[Ranged], origin: int | None, declared: set[str], symbols: set[str]) -> None:
        self.declared_origin, self.symbols = origin, symbols
        self.loose, self.strict = Partition[Hashable](), Partition[Hashable]()
        self._runs: list[_Run] = []
        self._reads: dict[Hashable, dict[tuple[str, int], bool]] = defaultdict(dict)
        self._ranks: dict[str, int] = {}
        for number, statement in enumerate(statements):
            self._gather(statement, {"": number})
        targets = [st.body.target for st in statements if isinstance(st.body, s.Define)]
        self.started = {target.name for target in targets if not all(isinstance(sub, s.Index) for sub in target.subs)}
        for index, axes in self._reads.items():
            for axis in list(axes):
                if axes[axis] or axis[0] in self.started:
                    self.strict.join(index, axis)
                else:
                    del axes[axis]
        self._origins: dict[Hashable, int] = {}
        self._find_origins()
        self.limits = {(self.loose[run.key], run.size) for run in self._runs}
        self.sizes = {name: (name, 0) for name in declared}
        self.ends: dict[tuple[Hashable, str], int] = {}
        self.shapes = self._find_sizes()

    def key(self, index: s.Index, scope: Scope) -> Hashable:
        return scope.get(index.name) or (scope[""], index.name, None)

    def enter(self, node: s.Node, scope: Scope) -> Scope:
        if not isinstance(node, s.Reduce):
            return scope
        return scope | {index.name: (scope[""], index.name, id(node)) for index in node.indices}

    def axis(self, node: s.Node, axis: tuple[str, int]) -> Hashable:
        return id(node) if axis[0] in self.symbols else axis

    def _gather(self, node: s.Node, scope: Scope) -> None:
        scope = self.enter(node, scope)
        for axis, sub in axes_of(node):
            form = form_of(sub)
            match list(form.terms.items()):
                case [(s.Index() as index, 1)]:
                    key = self.key(index, scope)
                    self.loose.join(key, self.axis(node, axis))
                    if isinstance(node, s.Read) and node.name not in self.symbols:
                        self._ranks[node.name] = len(node.subs)
                        self._reads[key][axis] = self._reads[key].get(axis, True) and not form.const
        bounds = [cond for cond in getattr(node, "conds", ()) if isinstance(cond, Bound)]
        firsts = {cond.left: form_of(cond.right) for cond in bounds if cond.op == ">="}
        for cond in bounds:
            if cond.op == "<=" and (end := end_of(cond)) and isinstance(cond.left, s.Index):
                first = firsts[cond.left]
                self._runs.append(
                    _Run(self.key(cond.left, scope), None if first.terms else first.const, *end, cond.span)
                )
        for child in node.children():
            self._gather(child, scope)

    def _find_origins(self) -> None:
        full = [run for run in self._runs if run.is_full]
        for run in full:
            group = self.loose[run.key]
            self._origins[group] = min(self._origins.get(group, 1), run.first or 0)
        by_size = {run.size: self._origins[self.loose[run.key]] for run in full if run.size}
        for run in self._runs:
            if run.size in by_size:
                self._origins.setdefault(self.loose[run.key], by_size[run.size])

    def origin(self, item: Hashable) -> int | None:
        return self._origins.get(self.loose[item]) if self.declared_origin is None else self.declared_origin

    def _find_sizes(self) -> list[s.Declare]:
        """Names the size of each axis that a sum runs to the end of."""
        lettered = {self.strict[run.key] for run in self._runs if run.size}
        reaching = []
        for run in self._runs:
            origin, group = self.origin(run.key), self.strict[run.key]
            is_whole = origin is not None and (run.offset >= origin - 1 if run.size else run.first == origin)
            if is_whole and self._reads.get(run.key) and (run.size or group not in lettered):
                self.ends[group, run.size] = max(self.ends.get((group, run.size), run.offset), run.offset)
                reaching.append(run)
        shapes: dict[str, list[dict[int, s.Node]]] = defaultdict(list)
        for run in reaching:
            excess = self._excess(run.key, run.size)
            name = f"{run.size}_plus_{excess}" if excess else run.size
            size = (s.Size(name) if run.size else s.Number(excess)).replace(span=run.span)
            if run.size and excess <= self.sizes.get(run.size, ("", excess))[1]:
                self.sizes[run.size] = (name, excess)
            axes = list(self._reads[run.key])
            if not any(line.get(place) == size for tensor, place in axes for line in shapes.get(tensor, ())):
                tensor, place = axes[0]
                if all(place in line for line in shapes[tensor]):
                    shapes[tensor].append({})
                shapes[tensor][-1][place] = size
        return [self._shape(tensor, line) for tensor, lines in shapes.items() for line in lines]

    def _shape(self, tensor: str, line: dict[int, s.Node]) -> s.Declare:
        sizes = tuple(line.get(place, s.Size("_")) for place in range(-self._ranks[tensor], 0))
        return s.Declare("shape", (s.Read(tensor, sizes),), span=next(iter(line.values())).span)

    def _excess(self, item: Hashable, size: str) -> int:
        """By how much an axis is longer than the letter of its sums says: 1 for a sum from 0 to N."""
        return self.ends[self.strict[item], size] + 1 - (self.origin(item) or 0)


def end_of(bound: s.Compare) -> tuple[str, int] | None:
    """The size and the offset of a limit such as `N-1` or `3`."""
    form = form_of(bound.right)
    match list(form.terms.items()):
        case []:
            return "", form.const
        case [(s.Size(name), 1)]:
            return name, form.const
    return None

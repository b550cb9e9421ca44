"""Counts positions from 0, and turns the limits of sums into sizes and conditions.

An axis counts from where its full sums start. So axes are grouped twice: loosely, by the indices that read them, for
where they start; and strictly, leaving out shifted reads, for their size.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ...errors import Span, TensorCalcError
from .. import syntax as s
from ..partition import Partition
from ..subscripts import spelt
from .subscripts import Bound

Scope: TypeAlias = dict[str, Hashable]
_ASK = r"Write one sum over the whole axis as \sum_{t=1}^{T}, or add the line '% positions count from 1' (or 0)."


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


def _form(node: s.Node, scale: int = 1) -> Form:
    match node:
        case s.Number(int(value)):
            return Form({}, scale * value)
        case s.Neg(body):
            return _form(body, -scale)
        case s.Mul((s.Number(int(value)), other) | (other, s.Number(int(value))), ()):
            return _form(other, scale * value)
        case s.Add(parts):
            terms: dict[s.Node, int] = defaultdict(int)
            forms = [_form(part, scale) for part in parts]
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


def _axes(node: s.Node) -> Iterator[tuple[tuple[str, int], s.Node]]:
    """Each subscript of a tensor, with its axis. All the axes of a Kronecker delta are one."""
    if isinstance(node, s.Matrix):
        yield from (((node.matrix.name, place - 2), sub) for place, sub in enumerate(node.subs))
    elif isinstance(node, s.Read):
        yield from (((node.name, place - len(node.subs)), sub) for place, sub in enumerate(node.subs))


class Positions:
    """`statements` are those given, counted from 0, and `shapes` name the sizes that their sums show."""

    def __init__(self, statements: list[Ranged], origin: int | None, declared: set[str], symbols: set[str]) -> None:
        self._declared_origin, self._symbols = origin, symbols
        self._loose, self._strict = Partition[Hashable](), Partition[Hashable]()
        self._runs: list[_Run] = []
        self._reads: dict[Hashable, dict[tuple[str, int], bool]] = defaultdict(dict)
        self._ranks: dict[str, int] = {}
        for number, statement in enumerate(statements):
            self._gather(statement, {"": number})
        targets = [st.body.target for st in statements if isinstance(st.body, s.Define)]
        self._started = {target.name for target in targets if not all(isinstance(sub, s.Index) for sub in target.subs)}
        for index, axes in self._reads.items():
            for axis in list(axes):
                if axes[axis] or axis[0] in self._started:
                    self._strict.join(index, axis)
                else:
                    del axes[axis]
        self._origins: dict[Hashable, int] = {}
        self._find_origins()
        self._limits = {(self._loose[run.key], run.size) for run in self._runs}
        self._sizes = {name: (name, 0) for name in declared}
        self._ends: dict[tuple[Hashable, str], int] = {}
        self.shapes = self._find_sizes()
        self.statements = [self._count(statement, {"": number}) for number, statement in enumerate(statements)]

    # What the sums show

    def _key(self, index: s.Index, scope: Scope) -> Hashable:
        return scope.get(index.name) or (scope[""], index.name, None)

    def _enter(self, node: s.Node, scope: Scope) -> Scope:
        if not isinstance(node, s.Reduce):
            return scope
        return scope | {index.name: (scope[""], index.name, id(node)) for index in node.indices}

    def _axis(self, node: s.Node, axis: tuple[str, int]) -> Hashable:
        return id(node) if axis[0] in self._symbols else axis

    def _gather(self, node: s.Node, scope: Scope) -> None:
        scope = self._enter(node, scope)
        for axis, sub in _axes(node):
            form = _form(sub)
            match list(form.terms.items()):
                case [(s.Index() as index, 1)]:
                    key = self._key(index, scope)
                    self._loose.join(key, self._axis(node, axis))
                    if isinstance(node, s.Read) and node.name not in self._symbols:
                        self._ranks[node.name] = len(node.subs)
                        self._reads[key][axis] = self._reads[key].get(axis, True) and not form.const
        bounds = [cond for cond in getattr(node, "conds", ()) if isinstance(cond, Bound)]
        firsts = {cond.left: _form(cond.right) for cond in bounds if cond.op == ">="}
        for cond in bounds:
            if cond.op == "<=" and (end := _end(cond)) and isinstance(cond.left, s.Index):
                first = firsts[cond.left]
                self._runs.append(
                    _Run(self._key(cond.left, scope), None if first.terms else first.const, *end, cond.span)
                )
        for child in node.children():
            self._gather(child, scope)

    def _find_origins(self) -> None:
        full = [run for run in self._runs if run.is_full]
        for run in full:
            group = self._loose[run.key]
            self._origins[group] = min(self._origins.get(group, 1), run.first or 0)
        by_size = {run.size: self._origins[self._loose[run.key]] for run in full if run.size}
        for run in self._runs:
            if run.size in by_size:
                self._origins.setdefault(self._loose[run.key], by_size[run.size])

    def _origin(self, item: Hashable) -> int | None:
        return self._origins.get(self._loose[item]) if self._declared_origin is None else self._declared_origin

    def _find_sizes(self) -> list[s.Declare]:
        """Names the size of each axis that a sum runs to the end of."""
        lettered = {self._strict[run.key] for run in self._runs if run.size}
        reaching = []
        for run in self._runs:
            origin, group = self._origin(run.key), self._strict[run.key]
            is_whole = origin is not None and (run.offset >= origin - 1 if run.size else run.first == origin)
            if is_whole and self._reads.get(run.key) and (run.size or group not in lettered):
                self._ends[group, run.size] = max(self._ends.get((group, run.size), run.offset), run.offset)
                reaching.append(run)
        shapes: dict[str, list[dict[int, s.Node]]] = defaultdict(list)
        for run in reaching:
            excess = self._excess(run.key, run.size)
            name = f"{run.size}_plus_{excess}" if excess else run.size
            size = (s.Size(name) if run.size else s.Number(excess)).replace(span=run.span)
            if run.size and excess <= self._sizes.get(run.size, ("", excess))[1]:
                self._sizes[run.size] = (name, excess)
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
        return self._ends[self._strict[item], size] + 1 - (self._origin(item) or 0)

    # Counting from 0

    def _count(self, node: s.Node, scope: Scope, is_target: bool = False) -> s.Node:
        scope = self._enter(node, scope)
        if isinstance(node, s.Define):
            return node.replace(target=self._count(node.target, scope, True), body=self._count(node.body, scope))
        if isinstance(node, s.Read) and self._sizes.get(node.name, ("", 0))[1] and not node.subs:
            name, excess = self._sizes[node.name]
            return Form({s.Read(name, span=node.span): 1}, -excess).node()
        if isinstance(node, s.Read) and node.name not in self._started and node.name not in self._symbols:
            # β_0 beside a sum of β_j from 1 is a name
            kept = tuple(sub for axis, sub in _axes(node) if sub != s.Number(0) or self._origin(axis) != 1)
            if len(kept) == len(node.subs) - 1:
                counted = (self._subscript(sub, axis, scope, False) for axis, sub in _axes(node) if sub in kept)
                return s.Read(f"{node.name}{'_' * node.name[-1].isdigit()}0", tuple(counted), span=node.span)
        if isinstance(node, s.Read | s.Matrix):
            subs = tuple(self._subscript(sub, self._axis(node, axis), scope, is_target) for axis, sub in _axes(node))
            node = node.replace(subs=subs)
            return node.replace(matrix=self._count(node.matrix, scope)) if isinstance(node, s.Matrix) else node
        if isinstance(node, s.Reduce | s.Softmax | s.Where | Ranged):
            conds = tuple(new for cond in node.conds if (new := self._condition(cond, scope)))
            return node.replace(conds=conds, body=self._count(node.body, scope))
        return node.map(lambda child: self._count(child, scope))

    def _shift(self, form: Form, scope: Scope, default: int) -> int:
        """What counting its indices from 0 takes from a form's value."""
        origins = (
            (self._origin(self._key(i, scope)), scale) for i, scale in form.terms.items() if isinstance(i, s.Index)
        )
        return sum(scale * (default if origin is None else origin) for origin, scale in origins)

    def _known_origin(self, form: Form, scope: Scope) -> int | None:
        origins = (self._origin(self._key(atom, scope)) for atom in form.terms if isinstance(atom, s.Index))
        return next((origin for origin in origins if origin is not None), self._declared_origin)

    def _subscript(self, sub: s.Node, axis: Hashable, scope: Scope, is_target: bool) -> s.Node:
        form, origin = _form(sub), self._origin(axis)
        if form.terms.keys() - form.of(s.Index, s.Size).keys():  # lookups and `last` count from 0 already
            return self._rebuilt(sub, form, 0, scope)
        if form.of(s.Index):
            default = origin if origin is not None else self._known_origin(form, scope) or 0
            return self._rebuilt(sub, form, self._shift(form, scope, default) - default, scope)
        if origin is None:
            raise TensorCalcError("no sum shows whether this axis counts from 0 or from 1", sub.span, _ASK)
        match list(form.terms.items()):
            case [(s.Size(size), 1)] if (self._strict[axis], size) in self._ends:
                return (
                    Form({s.Last(): 1}, form.const - self._ends[self._strict[axis], size]).node().replace(span=sub.span)
                )
            case [(s.Size(size), 1)] if is_target:
                excess = self._sizes.get(size, ("", 0))[1]
                return Form({s.Last(): 1}, form.const + 1 - origin - excess).node().replace(span=sub.span)
            case [(s.Size(size), 1)] if self._is_foreign(size, axis) and isinstance(sub, s.Size):
                fix = "Rename it if it is an index here. For the last position, end a sum over this axis at it."
                raise TensorCalcError(f"{size} is the size of another axis", sub.span, fix)
            case [] if form.const < origin and not is_target and not isinstance(sub, s.Neg):
                fix = "Give this value a name of its own, or start the sums over this axis at it."
                raise TensorCalcError(
                    f"this axis counts from {origin}, so it has no position {form.const}", sub.span, fix
                )
        return self._rebuilt(sub, form, -origin, scope)

    def _is_foreign(self, size: str, axis: Hashable) -> bool:
        return self._declared_origin is None and (self._loose[axis], size) not in self._limits

    def _rebuilt(self, sub: s.Node, form: Form, shift: int, scope: Scope) -> s.Node:
        """The subscript, moved by `shift`, with its sizes named and its lookups counted."""
        if not shift and not form.of(s.Size, s.Read):
            return sub
        terms: dict[s.Node, int] = {}
        for atom, scale in form.terms.items():
            if isinstance(atom, s.Size):
                if atom.name not in self._sizes:
                    raise TensorCalcError(f"no sum shows which axis has the size {atom.name}", atom.span, _ASK)
                name, excess = self._sizes[atom.name]
                atom, shift = s.Index(name, span=atom.span), shift - scale * excess
            terms[self._count(atom, scope)] = scale
        return Form(terms, form.const + shift).node().replace(span=sub.span)

    def _condition(self, cond: s.Compare, scope: Scope) -> s.Compare | None:
        """The condition counted from 0, or None if it is an end of the axis."""
        left, right, both = _form(cond.left), _form(cond.right), _form(s.Add((cond.left, s.Neg(cond.right))))
        origin = self._known_origin(both, scope)
        counts_from_0 = bool(both.terms.keys() - both.of(s.Index, s.Size).keys())
        if origin is None and not counts_from_0 and sum(both.of(s.Index).values()) != 0:
            raise TensorCalcError("no sum shows whether this axis counts from 0 or from 1", cond.span, _ASK)
        shift = 0 if counts_from_0 else -self._shift(both, scope, origin or 0)
        if isinstance(cond, Bound) and isinstance(cond.left, s.Index):
            if cond.op == ">=" and not right.terms and right.const + shift == 0:
                return None
            key, end = self._key(cond.left, scope), _end(cond)
            if cond.op == "<=" and end and self._ends.get((self._strict[key], end[0])) == end[1]:
                return None
            if cond.op == "<=" and not right.of(s.Index):
                cond, shift = cond.replace(op="<"), shift + 1
        sides = self._rebuilt(cond.left, left, 0, scope), self._rebuilt(cond.right, right, shift, scope)
        return s.Compare(cond.op, *sides, span=cond.span)


def _end(bound: s.Compare) -> tuple[str, int] | None:
    """The size and the offset of a limit such as `N-1` or `3`."""
    form = _form(bound.right)
    match list(form.terms.items()):
        case []:
            return "", form.const
        case [(s.Size(name), 1)]:
            return name, form.const
    return None

"""Counts positions from 0, and turns the limits of sums into conditions."""

from __future__ import annotations

from collections.abc import Hashable

from ...errors import TensorCalcError
from ...syntax import tree as s
from .axes import Axes, Form, Ranged, Scope, axes_of, end_of, form_of
from .subscripts import Bound

_ASK = r"Write one sum over the whole axis as \sum_{t=1}^{T}, or add the line '% positions count from 1' (or 0)."


class Positions:
    def __init__(self, axes: Axes) -> None:
        self._axes = axes

    def counted(self, statements: list[Ranged]) -> list[Ranged]:
        """The statements from which the axes were found, counted from 0."""
        counted = [self._count(statement, {"": number}) for number, statement in enumerate(statements)]
        return [statement for statement in counted if isinstance(statement, Ranged)]

    def _count(self, node: s.Node, scope: Scope, is_target: bool = False) -> s.Node:
        scope = self._axes.enter(node, scope)
        if isinstance(node, s.Define):
            return node.replace(target=self._count(node.target, scope, True), body=self._count(node.body, scope))
        if isinstance(node, s.Read) and self._axes.sizes.get(node.name, ("", 0))[1] and not node.subs:
            name, excess = self._axes.sizes[node.name]
            return Form({s.Read(name, span=node.span): 1}, -excess).node()
        if isinstance(node, s.Read) and node.name not in self._axes.started and node.name not in self._axes.symbols:
            # β_0 beside a sum of β_j from 1 is a name
            kept = tuple(sub for axis, sub in axes_of(node) if sub != s.Number(0) or self._axes.origin(axis) != 1)
            if len(kept) == len(node.subs) - 1:
                counted = (self._subscript(sub, axis, scope, False) for axis, sub in axes_of(node) if sub in kept)
                return s.Read(f"{node.name}{'_' * node.name[-1].isdigit()}0", tuple(counted), span=node.span)
        if isinstance(node, s.Read) or (isinstance(node, s.Call) and node.subs):
            subs = tuple(
                self._subscript(sub, self._axes.axis(node, axis), scope, is_target) for axis, sub in axes_of(node)
            )
            node = node.replace(subs=subs)
            return node.replace(args=(self._count(node.array, scope),)) if isinstance(node, s.Call) else node
        if isinstance(node, s.Reduce | s.Softmax | s.Where | Ranged):
            conds = tuple(new for cond in node.conds if (new := self._condition(cond, scope)))
            return node.replace(conds=conds, body=self._count(node.body, scope))
        return node.map(lambda child: self._count(child, scope))

    def _shift(self, form: Form, scope: Scope, default: int) -> int:
        """What counting its indices from 0 takes from a form's value."""
        origins = (
            (self._axes.origin(self._axes.key(i, scope)), scale)
            for i, scale in form.terms.items()
            if isinstance(i, s.Index)
        )
        return sum(scale * (default if origin is None else origin) for origin, scale in origins)

    def _known_origin(self, form: Form, scope: Scope) -> int | None:
        origins = (self._axes.origin(self._axes.key(atom, scope)) for atom in form.terms if isinstance(atom, s.Index))
        return next((origin for origin in origins if origin is not None), self._axes.declared_origin)

    def _subscript(self, sub: s.Node, axis: Hashable, scope: Scope, is_target: bool) -> s.Node:
        form, origin = form_of(sub), self._axes.origin(axis)
        if form.terms.keys() - form.of(s.Index, s.Size).keys():  # lookups and `last` count from 0 already
            return self._rebuilt(sub, form, 0, scope)
        if form.of(s.Index):
            default = origin if origin is not None else self._known_origin(form, scope) or 0
            return self._rebuilt(sub, form, self._shift(form, scope, default) - default, scope)
        if origin is None:
            raise TensorCalcError("no sum shows whether this axis counts from 0 or from 1", sub.span, _ASK)
        match list(form.terms.items()):
            case [(s.Size(size), 1)] if (self._axes.strict[axis], size) in self._axes.ends:
                return (
                    Form({s.Last(): 1}, form.const - self._axes.ends[self._axes.strict[axis], size])
                    .node()
                    .replace(span=sub.span)
                )
            case [(s.Size(size), 1)] if is_target:
                excess = self._axes.sizes.get(size, ("", 0))[1]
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
        return self._axes.declared_origin is None and (self._axes.loose[axis], size) not in self._axes.limits

    def _rebuilt(self, sub: s.Node, form: Form, shift: int, scope: Scope) -> s.Node:
        """The subscript, moved by `shift`, with its sizes named and its lookups counted."""
        if not shift and not form.of(s.Size, s.Read):
            return sub
        terms: dict[s.Node, int] = {}
        for atom, scale in form.terms.items():
            if isinstance(atom, s.Size):
                if atom.name not in self._axes.sizes:
                    raise TensorCalcError(f"no sum shows which axis has the size {atom.name}", atom.span, _ASK)
                name, excess = self._axes.sizes[atom.name]
                atom, shift = s.Index(name, span=atom.span), shift - scale * excess
            terms[self._count(atom, scope)] = scale
        return Form(terms, form.const + shift).node().replace(span=sub.span)

    def _condition(self, cond: s.Compare, scope: Scope) -> s.Compare | None:
        """The condition counted from 0, or None if it is an end of the axis."""
        left, right, both = form_of(cond.left), form_of(cond.right), form_of(s.Add((cond.left, s.Neg(cond.right))))
        origin = self._known_origin(both, scope)
        counts_from_0 = bool(both.terms.keys() - both.of(s.Index, s.Size).keys())
        if origin is None and not counts_from_0 and sum(both.of(s.Index).values()) != 0:
            raise TensorCalcError("no sum shows whether this axis counts from 0 or from 1", cond.span, _ASK)
        shift = 0 if counts_from_0 else -self._shift(both, scope, origin or 0)
        if isinstance(cond, Bound) and isinstance(cond.left, s.Index):
            if cond.op == ">=" and not right.terms and right.const + shift == 0:
                return None
            key, end = self._axes.key(cond.left, scope), end_of(cond)
            if cond.op == "<=" and end and self._axes.ends.get((self._axes.strict[key], end[0])) == end[1]:
                return None
            if cond.op == "<=" and not right.of(s.Index):
                cond, shift = cond.replace(op="<"), shift + 1
        sides = self._rebuilt(cond.left, left, 0, scope), self._rebuilt(cond.right, right, shift, scope)
        return s.Compare(cond.op, *sides, span=cond.span)

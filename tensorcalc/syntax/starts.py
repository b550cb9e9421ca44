"""Sorting a spec's definitions into general statements and the starts of recurrences."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..errors import TensorCalcError
from . import tree as s
from .printer import unparse
from .subscripts import has_lookup, linear, offset, spelt


@dataclass
class Starts:
    """The starts of one tensor along `axis`, by their offset from position 0 if `forward`, else from `last`.

    A start lies just outside the range, as `h[-1] = 0` does, or is an element of the tensor, as `h[0] = 1` is.
    """

    axis: int
    forward: bool
    given: dict[int, s.Define] = field(default_factory=dict)
    outside: int = 0  # how many of them lie just outside the range

    def is_outside(self, at: int) -> bool:
        return at < 0 if self.forward else at > 0

    @property
    def elements(self) -> int:
        """How many of the starts are part of the tensor."""
        return len(self.given) - self.outside

    def position(self, at: int) -> s.Node:
        """The subscript of an offset."""
        return spelt(at, {} if self.forward else {s.Last(): 1})

    def at(self, sub: s.Node) -> int | None:
        """The offset that a constant subscript stands for."""
        return offset(sub, self.position(0))

    def visible(self, sub: s.Node) -> int:
        """How many positions outside the range a subscript of this axis may read: none for `h[t]`, all for `h[t-1]`."""
        plain = type(sub) is s.Index or has_lookup(sub) or sub in (s.Number(0), s.Last())
        return 0 if plain else self.outside

    def line(self, target: s.Read, at: int) -> str:
        """The left side of the start at an offset."""
        return unparse(
            target.replace(subs=(*target.subs[: self.axis], self.position(at), *target.subs[self.axis + 1 :]))
        )


def sort_definitions(defines: Iterable[s.Define]) -> tuple[dict[str, s.Define], dict[str, Starts]]:
    """The general statement of each tensor, and the starts of those that have any."""
    general: dict[str, s.Define] = {}
    starts: dict[str, Starts] = {}
    for define in defines:
        name = define.target.name
        _check_repeats(define)
        axes = [axis for axis, sub in enumerate(define.target.subs) if type(sub) is not s.Index]
        if axes:
            _add_start(starts, define, axes)
        elif general.setdefault(name, define) is not define:
            raise _defined_twice(name, general[name], define)
    for name, group in starts.items():
        _check_complete(name, group, general.get(name))
    return general, starts


def _check_repeats(define: s.Define) -> None:
    """Refuse `D[i,i] = x[i]`."""
    for axis, sub in enumerate(define.target.subs):
        if isinstance(sub, s.Index) and sub in define.target.subs[:axis]:
            names = {node.name for node in define.walk() if isinstance(node, s.Index | s.Read)}
            other = s.Index(next(s.spare_letters(names)))
            subs = (*define.target.subs[:axis], other, *define.target.subs[axis + 1 :])
            rest = (
                define.body.factors if isinstance(define.body, s.Mul) and not define.body.divisors else (define.body,)
            )
            line = s.Define(define.target.replace(subs=subs), s.Mul((s.Delta((sub, other)), *rest)))
            fix = f"For a diagonal, use two indices and a delta:\n    {unparse(line)}"
            raise TensorCalcError(f"index {sub.name} stands twice on the left", sub.span, fix)


def _defined_twice(name: str, first: s.Define, second: s.Define) -> TensorCalcError:
    where = f", first on line {first.span.line}" if first.span else ""
    fix = "Remove one of the two, or give it another name: statements are equations, in any order."
    return TensorCalcError(f"{name} is defined twice{where}", second.target.span, fix)


def _add_start(starts: dict[str, Starts], define: s.Define, axes: list[int]) -> None:
    target, sub = define.target, define.target.subs[axes[0]]
    at, terms = linear(sub)
    if terms not in ({}, {s.Last(): 1}):
        raise _arithmetic_on_left(define, sub)
    if len(axes) > 1:
        fix = "A start has one constant subscript. To set single entries, add terms like delta[i,0] * delta[j,1] * a."
        raise TensorCalcError("the left side may have only one subscript that is no index", target.span, fix)
    group = starts.setdefault(target.name, Starts(axes[0], not terms))
    if (group.axis, group.forward) != (axes[0], not terms):
        raise _two_ends(target, axes[0])
    if group.given.setdefault(at, define) is not define:
        raise _defined_twice(f"the start {unparse(target)}", group.given[at], define)
    group.outside += group.is_outside(at)


def _two_ends(target: s.Read, axis: int) -> TensorCalcError:
    i = next(s.spare_letters({node.name for node in target.walk() if isinstance(node, s.Index | s.Read)}))
    whole = target.replace(subs=tuple(s.Index(i) if at == axis else sub for at, sub in enumerate(target.subs)))
    shape = target.replace(subs=tuple(s.Size("N" if at == axis else "_") for at in range(len(target.subs))))
    other = "u" if target.name == "x" else "x"
    fix = (
        f"Only one end of one axis can have starts. Write the cases in one statement, sized like an input {other}:"
        f"\n    shape {other}[N], {unparse(shape)}"
        f"\n    {unparse(whole)} = where[{i}==0](…) + where[{i}>0, {i}<N-1](…) + where[{i}==N-1](…)"
    )
    return TensorCalcError(f"{target.name} has starts at two different ends", target.span, fix)


def _arithmetic_on_left(define: s.Define, sub: s.Node) -> TensorCalcError:
    """The refusal of `h[t+1] = a * h[t]`, which suggests `h[t] = a * h[t-1]`."""
    shift, terms = linear(sub)
    index = next(iter(terms))
    fix = "Put plain indices on the left, and the arithmetic on the right, in a subscript or a delta."

    def moved(node: s.Node) -> s.Node:
        if isinstance(node, s.Reduce) and index in node.indices:
            return node
        if isinstance(node, s.Read | s.Delta | s.Compare):
            return node.map(moved_subscript)
        return node.map(moved)

    def moved_subscript(node: s.Node) -> s.Node:
        if isinstance(node, s.Colon):
            return node
        const, parts = linear(node)
        return spelt(const - shift * parts.get(index, 0), {moved(atom): a for atom, a in parts.items()})

    if isinstance(index, s.Index) and terms == {index: 1}:
        fix = f"Shift the right side instead:\n    {unparse(moved(define))}"
    return TensorCalcError("there is no arithmetic on the left of a definition", sub.span, fix)


def _check_complete(name: str, group: Starts, general: s.Define | None) -> None:
    """Refuse starts that have no general statement, or that skip a position."""
    first = next(iter(group.given.values())).target
    if general is None:
        index = next(index for index in map(s.Index, ["t", "s", "n", "time"]) if index not in first.subs)
        whole = first.replace(subs=tuple(sub if type(sub) is s.Index else index for sub in first.subs))
        fix = (
            f"Add {unparse(whole)} = … for the other positions. To set single entries, write terms like delta[i,0] * a."
        )
        raise TensorCalcError(f"{name} has a start but no general statement", first.span, fix)
    step = 1 if group.forward else -1
    for at in range(-step * group.outside, step * group.elements, step):
        if at not in group.given:
            fix = f"Positions count from 0 to last. Add the line\n    {group.line(first, at)} = …"
            raise TensorCalcError(f"the starts of {name} leave a gap", first.span, fix)

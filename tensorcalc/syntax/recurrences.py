"""The time axis and direction of a cycle of definitions, and the order of one step.

`p[t] = w * h[t-1]` and `h[t] = f(p[t])` form a cycle. It is a recurrence because each has an axis along which all the
reads of the cycle are shifted by constants, none of them later in time. Within one step, p comes before h.
"""

from __future__ import annotations

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from ..errors import TensorCalcError
from . import tree as s
from .printer import unparse
from .sites import Site, StatementReads
from .starts import Starts
from .subscripts import linear, offset


class MissingStart(TensorCalcError):
    """The span is a read that has nothing to see at the first step."""


class Recurrence(NamedTuple):
    """Definitions that form a cycle, in the order in which one step computes them, and the `time` axis of each."""

    members: tuple[str, ...]
    time: dict[str, int]
    forward: bool


class _CycleRead(NamedTuple):
    """A read of one member of a cycle in a statement of another."""

    target: s.Read
    line: StatementReads
    site: Site

    def shift(self, own_axis: int, axis: int) -> int | None:
        """How far along `axis` the read lies from the position that is being defined along `own_axis`."""
        here = self.target.subs[own_axis]
        if isinstance(self.site.subs[axis], s.Colon):
            return None
        if isinstance(here, s.Index) and self.site.context.scope[here.name] is not self.line.free[here.name]:
            return None
        return offset(self.site.subs[axis], here)


def analyse(
    members: Sequence[str], reads: Mapping[str, list[StatementReads]], starts: Mapping[str, Starts]
) -> Recurrence:
    """The recurrence that a cycle of definitions is, or the reason why it is none."""
    inner_reads: dict[str, list[_CycleRead]] = {name: [] for name in members}
    for name in members:
        for line in reads[name]:
            if not isinstance(line.statement, s.Define):
                fix = "Pass what the function needs through its argument, or write it out in place."
                raise TensorCalcError(
                    f"function {name} is part of a cycle: {_listed(members)}", line.statement.span, fix
                )
            inner_reads[name] += [
                _CycleRead(line.statement.target, line, site) for site in line.sites if site.name in inner_reads
            ]
    for read in _all(inner_reads):
        _check_read(read, members, starts.get(read.target.name))
    first = next((name for name in members if name in starts), members[0])
    axes = {name: list(range(len(inner_reads[name][0].target.subs))) for name in members}
    for name in members:
        if name in starts:  # try the axis of its starts first
            axes[name].insert(0, axes[name].pop(starts[name].axis))
    errors = []
    for axis in axes[first]:
        try:
            recurrence = _ordered(inner_reads, _time_axes(inner_reads, axes | {first: [axis]}))
        except TensorCalcError as error:
            errors.append(error)
            continue
        for read in _all(inner_reads):
            _check_start(read, recurrence, starts)
        return recurrence
    raise errors[0] if errors else _no_shift(inner_reads[first][0], members)


def _all(inner_reads: Mapping[str, list[_CycleRead]]) -> Iterator[_CycleRead]:
    return (read for group in inner_reads.values() for read in group)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + ", …" * (len(names) > 8)


def _check_read(read: _CycleRead, members: Sequence[str], starts: Starts | None) -> None:
    name, span = read.target.name, read.site.node.span
    if read.site.context.in_diff:
        fix = "Write that derivative's formula in its place, or take the diff outside the recurrence."
        raise TensorCalcError(f"a diff may not be part of a cycle, here that of {_listed(members)}", span, fix)
    if starts and starts.is_outside(starts.at(read.target.subs[starts.axis]) or 0):
        fix = "Give the start in terms of inputs, or of definitions outside the recurrence."
        raise TensorCalcError(f"the start of {name} depends on {name} itself", span, fix)


def _no_shift(read: _CycleRead, members: Sequence[str]) -> TensorCalcError:
    cause = f"{members[0]} is defined in terms of itself"
    if len(members) > 1:
        cause = f"{_listed(members)} are defined in terms of each other"
    return TensorCalcError(
        cause,
        read.site.node.span,
        "Give the new value another name. Definitions may form a cycle only through subscripts that are all shifted "
        "the same way along one axis, by a constant, as in h[t] = a * h[t-1] + x[t].",
    )


def _time_axes(inner_reads: Mapping[str, list[_CycleRead]], candidates: dict[str, list[int]]) -> dict[str, int]:
    """One axis of each member, along which every read in the cycle is shifted by a constant."""
    touching: dict[str, list[_CycleRead]] = {name: list(group) for name, group in inner_reads.items()}
    for read in _all(inner_reads):
        touching[read.site.name].append(read)
    _narrow(list(_all(inner_reads)), candidates, touching)
    for name in inner_reads:
        if len(candidates[name]) > 1:
            candidates[name] = candidates[name][:1]
            _narrow(list(touching[name]), candidates, touching)
    return {name: candidates[name][0] for name in inner_reads}


def _narrow(
    pending: list[_CycleRead], candidates: dict[str, list[int]], touching: Mapping[str, list[_CycleRead]]
) -> None:
    """Drop the candidates that these reads rule out, and then those that this in turn does."""
    for read in pending:
        ends = read.target.name, read.site.name
        pairs = [pair for pair in product(*map(candidates.__getitem__, ends)) if read.shift(*pair) is not None]
        pairs = [(own, other) for own, other in pairs if ends[0] != ends[1] or own == other]
        if not pairs:
            raise _no_shift(read, list(candidates))
        for name, possible in zip(ends, zip(*pairs)):
            if len(set(possible)) < len(candidates[name]):
                candidates[name] = [axis for axis in candidates[name] if axis in possible]
                pending += touching[name]


def _ordered(inner_reads: Mapping[str, list[_CycleRead]], time: dict[str, int]) -> Recurrence:
    """The recurrence along these axes: its direction, and each member after those that it reads unshifted."""
    same_step: dict[str, dict[str, _CycleRead]] = {name: {} for name in inner_reads}
    directions: dict[bool, _CycleRead] = {}
    for read in _all(inner_reads):
        if shift := read.shift(time[read.target.name], time[read.site.name]):
            directions.setdefault(shift < 0, read)
        else:
            same_step[read.target.name].setdefault(read.site.name, read)
    if len(directions) == 2:
        earlier, later = (unparse(directions[way].site.node) for way in (True, False))
        fix = "Shift all reads of the cycle the same way. For a linear system, name its matrix and use inv."
        raise TensorCalcError(
            f"this cycle reads both ways, {earlier} and {later}", directions[False].site.node.span, fix
        )
    try:
        members = tuple(graphlib.TopologicalSorter(same_step).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise _no_shift(same_step[cycle[1]][cycle[0]], cycle[:-1]) from None
    return Recurrence(members, time, True in directions)


def _check_start(read: _CycleRead, recurrence: Recurrence, starts: Mapping[str, Starts]) -> None:
    """See that the first step of a read finds a start. Under a condition, that is left to the range checks."""
    reader, name, context = read.target.name, read.site.name, read.site.context
    time, forward = recurrence.time, recurrence.forward
    here = read.target.subs[time[reader]]
    guards = [guard for guard in context.guards if guard is not read.line.region]
    if context.pad or not isinstance(here, s.Index) or any(here in guard.compare.walk() for guard in guards):
        return

    def starts_of(member: str) -> Starts:
        """Its starts, if they are at the end where the recurrence begins."""
        group = starts.get(member)
        if group and (group.axis, group.forward) == (time[member], forward):
            return group
        return Starts(time[member], forward)

    distance = abs(linear(read.site.subs[time[name]])[0])
    if distance > starts_of(reader).elements + starts_of(name).outside:
        way = 1 if forward else -1
        lines = [starts_of(name).line(_plain(read.site), -way * (starts_of(name).outside + 1)) + " = 0"]
        lines.append(starts_of(reader).line(read.target, way * starts_of(reader).elements) + " = …")
        raise MissingStart(
            f"{unparse(read.site.node)} needs a start: at the first step it lies outside {name}",
            read.site.node.span,
            "Add a start just outside the range, such as\n    {}\nor give an element itself:\n    {}".format(*lines),
        )


def _plain(site: Site) -> s.Read:
    """A read of the site's tensor at different bare indices, its own where it has them."""
    spare = map(s.Index, s.spare_letters({sub.name for sub in site.subs if isinstance(sub, s.Index)}))
    subs = [
        sub if type(sub) is s.Index and sub not in site.subs[:at] else next(spare) for at, sub in enumerate(site.subs)
    ]
    return s.Read(site.name, tuple(subs))

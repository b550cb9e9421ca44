"""The time axis and direction of a cycle of definitions, and the order of one step."""

from __future__ import annotations

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from ..errors import TensorCalcError
from . import tree as s
from .printer import unparse
from .sites import Site, Survey
from .starts import Starts
from .subscripts import linear, offset


class MissingStart(TensorCalcError):
    """The span is a read that has nothing to see at the first step."""


class Recurrence(NamedTuple):
    """Definitions that form a cycle, in the order in which one step computes them, and the `time` axis of each."""

    members: tuple[str, ...]
    time: dict[str, int]
    forward: bool


class _Step(NamedTuple):
    """A read of one member of a cycle in a statement of another."""

    target: s.Read
    survey: Survey
    site: Site

    def shift(self, own_axis: int, axis: int) -> int | None:
        """How far along `axis` the read lies from the position that is being defined along `own_axis`."""
        here = self.target.subs[own_axis]
        if isinstance(self.site.subs[axis], s.Colon):
            return None
        if isinstance(here, s.Index) and self.site.context.scope[here.name] is not self.survey.free[here.name]:
            return None
        return offset(self.site.subs[axis], here)


def analyse(members: Sequence[str], surveys: Mapping[str, list[Survey]], starts: Mapping[str, Starts]) -> Recurrence:
    """The recurrence that a cycle of definitions is, or the reason why it is none."""
    steps: dict[str, list[_Step]] = {name: [] for name in members}
    for name in members:
        for survey in surveys[name]:
            if not isinstance(survey.statement, s.Define):
                fix = "Pass what the function needs through its argument, or write it out in place."
                raise TensorCalcError(
                    f"function {name} is part of a cycle: {_listed(members)}", survey.statement.span, fix
                )
            steps[name] += [_Step(survey.statement.target, survey, site) for site in survey.sites if site.name in steps]
    for step in _all(steps):
        _check_step(step, members, starts.get(step.target.name))
    first = next((name for name in members if name in starts), members[0])
    axes = {name: list(range(len(steps[name][0].target.subs))) for name in members}
    for name in filter(starts.__contains__, members):
        axes[name].sort(key=starts[name].axis.__ne__)
    errors = []
    for axis in axes[first]:
        try:
            recurrence = _ordered(steps, _time_axes(steps, axes | {first: [axis]}))
        except TensorCalcError as error:
            errors.append(error)
            continue
        for step in _all(steps):
            _check_start(step, recurrence, starts)
        return recurrence
    raise errors[0] if errors else _no_shift(steps[first][0], members)


def _all(steps: Mapping[str, list[_Step]]) -> Iterator[_Step]:
    return (step for group in steps.values() for step in group)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + ", …" * (len(names) > 8)


def _check_step(step: _Step, members: Sequence[str], starts: Starts | None) -> None:
    name, span = step.target.name, step.site.node.span
    if step.site.context.in_diff:
        fix = "Write that derivative's formula in its place, or take the diff outside the recurrence."
        raise TensorCalcError(f"a diff may not be part of a cycle, here that of {_listed(members)}", span, fix)
    if starts and starts.is_outside(starts.at(step.target.subs[starts.axis]) or 0):
        fix = "Give the start in terms of inputs, or of definitions outside the recurrence."
        raise TensorCalcError(f"the start of {name} depends on {name} itself", span, fix)


def _no_shift(step: _Step, members: Sequence[str]) -> TensorCalcError:
    cause = f"{members[0]} is defined in terms of itself"
    if len(members) > 1:
        cause = f"{_listed(members)} are defined in terms of each other"
    return TensorCalcError(
        cause,
        step.site.node.span,
        "Give the new value another name. Definitions may form a cycle only through subscripts that are all shifted "
        "the same way along one axis, by a constant, as in h[t] = a * h[t-1] + x[t].",
    )


def _time_axes(steps: Mapping[str, list[_Step]], candidates: dict[str, list[int]]) -> dict[str, int]:
    """One axis of each member, along which every read in the cycle is shifted by a constant."""
    touching: dict[str, list[_Step]] = {name: list(group) for name, group in steps.items()}
    for step in _all(steps):
        touching[step.site.name].append(step)
    _narrow(list(_all(steps)), candidates, touching)
    for name in steps:
        if len(candidates[name]) > 1:
            candidates[name] = candidates[name][:1]
            _narrow(list(touching[name]), candidates, touching)
    return {name: candidates[name][0] for name in steps}


def _narrow(pending: list[_Step], candidates: dict[str, list[int]], touching: Mapping[str, list[_Step]]) -> None:
    """Drop the candidates that these reads rule out, and then those that this in turn does."""
    for step in pending:
        ends = step.target.name, step.site.name
        pairs = [pair for pair in product(*map(candidates.__getitem__, ends)) if step.shift(*pair) is not None]
        pairs = [(own, other) for own, other in pairs if ends[0] != ends[1] or own == other]
        if not pairs:
            raise _no_shift(step, list(candidates))
        for name, possible in zip(ends, zip(*pairs)):
            if len(set(possible)) < len(candidates[name]):
                candidates[name] = [axis for axis in candidates[name] if axis in possible]
                pending += touching[name]


def _ordered(steps: Mapping[str, list[_Step]], time: dict[str, int]) -> Recurrence:
    same_step: dict[str, dict[str, _Step]] = {name: {} for name in steps}
    ways: dict[bool, _Step] = {}
    for step in _all(steps):
        if shift := step.shift(time[step.target.name], time[step.site.name]):
            ways.setdefault(shift < 0, step)
        else:
            same_step[step.target.name].setdefault(step.site.name, step)
    if len(ways) == 2:
        earlier, later = (unparse(ways[way].site.node) for way in (True, False))
        fix = "Shift all reads of the cycle the same way. For a linear system, name its matrix and use inv."
        raise TensorCalcError(f"this cycle reads both ways, {earlier} and {later}", ways[False].site.node.span, fix)
    try:
        members = tuple(graphlib.TopologicalSorter(same_step).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise _no_shift(same_step[cycle[1]][cycle[0]], cycle[:-1]) from None
    return Recurrence(members, time, True in ways)


def _check_start(step: _Step, recurrence: Recurrence, starts: Mapping[str, Starts]) -> None:
    """See that the first step of a read finds a start. Under a condition, that is left to the range checks."""
    reader, name, context = step.target.name, step.site.name, step.site.context
    time, forward = recurrence.time, recurrence.forward
    here = step.target.subs[time[reader]]
    guards = [guard for guard in context.guards if guard is not step.survey.coverage]
    if context.pad or not isinstance(here, s.Index) or any(here in guard.compare.walk() for guard in guards):
        return

    def own(member: str) -> Starts:
        group = starts.get(member)
        return (
            group if group and (group.axis, group.forward) == (time[member], forward) else Starts(time[member], forward)
        )

    distance = abs(linear(step.site.subs[time[name]])[0])
    if distance > own(reader).elements + own(name).outside:
        way = 1 if forward else -1
        lines = [own(name).line(_plain(step.site), -way * (own(name).outside + 1)) + " = 0"]
        lines.append(own(reader).line(step.target, way * own(reader).elements) + " = …")
        raise MissingStart(
            f"{unparse(step.site.node)} needs a start: at the first step it lies outside {name}",
            step.site.node.span,
            "Add a start just outside the range, such as\n    {}\nor give an element itself:\n    {}".format(*lines),
        )


def _plain(site: Site) -> s.Read:
    """A read of the site's tensor at different bare indices, its own where it has them."""
    spare = map(s.Index, s.spare_letters({sub.name for sub in site.subs if isinstance(sub, s.Index)}))
    subs = [
        sub if type(sub) is s.Index and sub not in site.subs[:at] else next(spare) for at, sub in enumerate(site.subs)
    ]
    return s.Read(site.name, tuple(subs))

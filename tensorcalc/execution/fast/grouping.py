"""Which steps can share one sweep along an axis, so that what passes between them never exists whole.

Blocks of a batch and the loops of a fused kernel are both such sweeps.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter
from itertools import count
from typing import NamedTuple

from ...algebra.indices import Index
from ...planning.plan import Fallback, Loop, Map, Operand, Step, Value, View, free_values

_WORTH_RECOMPUTING = 1 << 16


class Cut(NamedTuple):
    """A way to run a step a piece at a time, along `labels`, which move together.

    `axes` has the values that it then reads or writes a piece at a time. It reads the others whole, or accumulates
    into them. `strain` counts the entries that it would visit out of their order in memory.
    """

    labels: tuple[Index, ...]
    axes: Mapping[Value, int]
    strain: int
    inner: Mapping[Step, Cut] = {}  # of a loop, the cuts of its steps


def agreed(uses: Sequence[tuple[Value, int | None]]) -> dict[Value, int]:
    """The axis of each value that is cut along the same one wherever it is used."""
    return {v: axis for v, axis in uses if axis is not None and all(a == axis for w, a in uses if w is v)}


class Flow:
    """Steps in a valid order, with who writes and reads each value. `results` are also read afterwards."""

    def __init__(self, steps: Sequence[Step], results: Collection[Value], size: Callable[[Value], int]) -> None:
        self.steps, self.results, self.size = steps, set(results), size
        self.position = {step: position for position, step in enumerate(steps)}
        self.writer = {value: step for step in steps for value in step.writes}
        self.reads = {step: list(dict.fromkeys(step.reads)) for step in steps}
        self.readers: dict[Value, list[Step]] = {value: [] for value in self.writer}
        for step in steps:
            for value in self.sources(step):
                self.readers[value].append(step)

    def sources(self, step: Step) -> list[Value]:
        """What the step reads from the others."""
        return [value for value in self.reads[step] if value in self.writer]

    def weight(self, step: Step) -> int:
        return max(map(self.size, [*self.reads[step], *step.writes]))

    def escaping(self, group: Sequence[Step]) -> list[Value]:
        """What the group writes for others to read."""
        inside = set(group)
        written = (value for step in group for value in step.writes)
        return [value for value in written if value in self.results or not inside.issuperset(self.readers[value])]


def needed(steps: Sequence[Step], results: Collection[Value]) -> list[Step]:
    """The steps that the results depend on."""
    wanted, kept = set(results), []
    for step in reversed(steps):
        if not wanted.isdisjoint(step.writes):
            wanted.update(step.reads)
            kept.append(step)
    return kept[::-1]


def sweeps(flow: Flow, cuts: Mapping[Step, Sequence[Cut]]) -> tuple[list[list[Step]], dict[Step, Cut]]:
    """The steps as groups in a valid order, and the cut that each takes in its group. One without cuts is alone."""
    chosen: dict[Step, Cut] = {}
    teams: dict[Step, Hashable] = {}
    for seed in sorted(flow.steps, key=lambda step: -flow.weight(step)):
        if seed not in chosen and cuts[seed]:
            floods = [_flood(flow, cuts, chosen, seed, cut) for cut in cuts[seed]]
            best = max(floods, key=lambda flood: _merit(flow, flood)) if floods[1:] else floods[0]
            chosen |= best
            teams |= dict.fromkeys(best, seed)
    return schedule(flow, teams, _streaming(flow, chosen)), chosen


def _streaming(flow: Flow, cuts: Mapping[Step, Cut]) -> Callable[[Value, Step], bool]:
    return lambda value, reader: cuts[reader].axes.get(value, -1) == cuts[flow.writer[value]].axes.get(value)


def _flood(
    flow: Flow, cuts: Mapping[Step, Sequence[Cut]], taken: Collection[Step], seed: Step, first: Cut
) -> dict[Step, Cut]:
    """The steps that can follow a cut of the seed. Where two ways lead to a step, that of the larger value wins."""
    found: dict[Step, Cut] = {}
    seen: set[tuple[Value, int]] = set()
    serial = count()
    pending = [(0, next(serial), seed, first)]
    while pending:
        *_, step, cut = heapq.heappop(pending)
        if found.setdefault(step, cut) is not cut:
            continue
        for value, axis in cut.axes.items():
            if value not in flow.writer or (value, axis) in seen:
                continue
            seen.add((value, axis))
            size = flow.size(value)
            for other in (flow.writer[value], *flow.readers[value]):
                for way in () if other in found or other in taken else cuts[other]:
                    if way.axes.get(value) == axis and way.strain <= 2 * size + min(c.strain for c in cuts[other]):
                        heapq.heappush(pending, (-size, next(serial), other, way))
    return found


def _merit(flow: Flow, flood: Mapping[Step, Cut]) -> int:
    """The work that a flood covers, and the entries that it keeps from existing whole, less its strain."""
    streams = _streaming(flow, flood)
    stage: dict[Step, int] = {}
    for step in sorted(flood, key=flow.position.__getitem__):
        fed = [value for value in flow.sources(step) if flow.writer[value] in flood]
        stage[step] = max([0, *(stage[flow.writer[value]] + (not streams(value, step)) for value in fed)])
    merit = 0
    for step, cut in flood.items():
        kept = [v for v in step.writes if all(stage.get(r) == stage[step] for r in flow.readers[v])]
        merit += flow.weight(step) + 2 * sum(map(flow.size, kept)) - 2 * cut.strain
    return merit


def schedule(flow: Flow, teams: Mapping[Step, Hashable], streams: Callable[[Value, Step], bool]) -> list[list[Step]]:
    """Groups of steps of one team, inside which every value `streams` to its readers, in a valid order.

    A step runs with the steps that feed it if that spares keeping what they write, and otherwise as late as it can.
    """

    def gap(value: Value, reader: Step) -> int:
        writer = flow.writer[value]
        return writer in teams and not (teams.get(reader) is teams[writer] and streams(value, reader))

    def soonest(step: Step, stages: Mapping[Step, int]) -> int:
        return max([0, *(stages[flow.writer[value]] + gap(value, step) for value in flow.sources(step))])

    early: dict[Step, int] = {}
    late: dict[Step, int] = {}
    for step in flow.steps:
        early[step] = soonest(step, early)
    for step in reversed(flow.steps):
        limits = (late[reader] - gap(value, reader) for value in step.writes for reader in flow.readers[value])
        late[step] = min(limits, default=early[step])
    wanted = {
        value: max([0, *(early[r] + gap(value, r) * len(early) for r in rs)]) for value, rs in flow.readers.items()
    }

    stage: dict[Step, int] = {}
    groups: dict[Hashable, list[Step]] = {}
    for step in flow.steps:
        now, size = soonest(step, stage), sum(map(flow.size, step.writes))
        near = [v for v in flow.sources(step) if flow.writer[v] in teams and stage[flow.writer[v]] == now]
        frees = any(flow.size(v) > size or (flow.size(v) == size and wanted[v] <= now) for v in near)
        stage[step] = now if frees or step not in teams else late[step]
        groups.setdefault((teams[step], stage[step]) if step in teams else step, []).append(step)
    return _in_order(flow, list(groups.values()))


def _in_order(flow: Flow, groups: Sequence[list[Step]]) -> list[list[Step]]:
    """The groups as near to the steps' own order as they can be, since that frees arrays early."""
    by_end = {flow.position[group[-1]]: group for group in groups}
    end = {step: position for position, group in by_end.items() for step in group}
    sorter = TopologicalSorter(
        {k: {end[flow.writer[v]] for step in group for v in flow.sources(step)} - {k} for k, group in by_end.items()}
    )
    sorter.prepare()
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        ordered.append(by_end[ready[0]])
        sorter.done(heapq.heappop(ready))
    return ordered


def recomputed(flow: Flow, groups: Sequence[Sequence[Step]]) -> list[Step] | None:
    """The steps, with each group making its own copy of a value that is far larger than what it is cheaply made of.

    Differences between all pairs of points are the model: they cost less to make twice than to keep. None if no
    such value passes between groups.
    """
    recipes: dict[Value, list[Step]] = {}
    for step in flow.steps:
        if isinstance(step, View) or (isinstance(step, Map) and step.op.cost <= 1):
            recipe = list(dict.fromkeys([*(part for value in step.reads for part in recipes.get(value, ())), step]))
            if len(recipe) <= 3 and 8 * sum(map(flow.size, free_values(recipe))) <= flow.size(step.out.value):
                recipes[step.out.value] = recipe
    steps: list[Step] = []
    for group in groups:
        own = {value: value for step in group for value in step.writes}
        for step in group:
            if len(group) > 1 and not isinstance(step, Loop | Fallback):
                wanted = [v for v in step.reads if v in recipes and v not in own and flow.size(v) > _WORTH_RECOMPUTING]
                for part in (part for value in wanted for part in recipes[value] if part.out.value not in own):
                    own[part.out.value] = replace(part.out.value)
                    steps.append(_renamed(part, own))
            steps.append(_renamed(step, own) if any(own.get(v, v) is not v for v in step.reads) else step)
    return needed(steps, flow.results) if len(steps) > len(flow.steps) else None


def _renamed(step: Step, values: Mapping[Value, Value]) -> Step:
    out, *args = (Operand(values.get(value, value), labels) for value, labels in (step.out, *step.args))
    return replace(step, out=out, args=tuple(args))

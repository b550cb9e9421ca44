"""Groups the steps that can share one pass along an axis, so that what flows between them never exists whole.

In y[n] = sum[i](exp(x[n,i])), both steps can be cut along n, and only a piece of exp(x) need exist at a time.
The blocks of a batch and the loops of a fused kernel are both made from such groups.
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


class Cut(NamedTuple):
    """A way to run a step a piece at a time, along `labels`, which move together.

    `axes` has the values that it then reads or writes a piece at a time. It reads the others whole, or accumulates
    into them. `strided_entries` counts the entries that it would visit out of their order in memory.
    """

    labels: tuple[Index, ...]
    axes: Mapping[Value, int]
    strided_entries: int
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
        """The entries of the largest array that the step reads or writes."""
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


def grouped(flow: Flow, cuts: Mapping[Step, Sequence[Cut]]) -> tuple[list[list[Step]], dict[Step, Cut]]:
    """The steps as groups in a valid order, and the cut that each takes in its group. A step without cuts is alone.

    Starting from the largest step, a cut spreads to every step that can follow it: that is a family. `schedule` then
    splits a family wherever a step needs all of what another writes.
    """
    chosen: dict[Step, Cut] = {}
    families: dict[Step, Hashable] = {}
    for seed in sorted(flow.steps, key=lambda step: -flow.weight(step)):
        if seed not in chosen and cuts[seed]:
            options = [_spread(flow, cuts, chosen, seed, cut) for cut in cuts[seed]]
            best = max(options, key=lambda family: _score(flow, family)) if options[1:] else options[0]
            chosen |= best
            families |= dict.fromkeys(best, seed)
    return schedule(flow, families, _streaming(flow, chosen)), chosen


def _streaming(flow: Flow, cuts: Mapping[Step, Cut]) -> Callable[[Value, Step], bool]:
    """A test of whether a reader takes a value in the very pieces in which it is written."""
    return lambda value, reader: cuts[reader].axes.get(value, -1) == cuts[flow.writer[value]].axes.get(value)


def _spread(
    flow: Flow, cuts: Mapping[Step, Sequence[Cut]], taken: Collection[Step], seed: Step, first: Cut
) -> dict[Step, Cut]:
    """The steps that can follow one cut of the seed, each with its cut.

    Where two values lead to a step, the larger decides how it is cut.
    """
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
                    # Going against the order in memory is worth it only to keep a large value from existing.
                    avoidable = way.strided_entries - min(c.strided_entries for c in cuts[other])
                    if way.axes.get(value) == axis and avoidable <= 2 * size:
                        heapq.heappush(pending, (-size, next(serial), other, way))
    return found


def _score(flow: Flow, family: Mapping[Step, Cut]) -> int:
    """How good a family is: more for its work and for arrays that never exist whole, less for strided entries."""
    streams = _streaming(flow, family)
    stage: dict[Step, int] = {}
    for step in sorted(family, key=flow.position.__getitem__):
        fed = [value for value in flow.sources(step) if flow.writer[value] in family]
        stage[step] = max([0, *(stage[flow.writer[value]] + (not streams(value, step)) for value in fed)])
    score = 0
    for step, cut in family.items():
        in_pieces = [v for v in step.writes if all(stage.get(r) == stage[step] for r in flow.readers[v])]
        score += flow.weight(step) + 2 * sum(map(flow.size, in_pieces)) - 2 * cut.strided_entries
    return score


def schedule(flow: Flow, families: Mapping[Step, Hashable], streams: Callable[[Value, Step], bool]) -> list[list[Step]]:
    """Splits each family into groups, inside which every value `streams` to its readers, and orders the groups.

    Each step gets a stage, and a group is the steps of one family at one stage. A step joins the steps that feed it if
    that spares keeping what they write, and otherwise runs as late as it can.
    """

    def gap(value: Value, reader: Step) -> int:
        """1 if the reader must be at a later stage than the writer of the value, else 0."""
        writer = flow.writer[value]
        return writer in families and not (families.get(reader) is families[writer] and streams(value, reader))

    def soonest(step: Step, stages: Mapping[Step, int]) -> int:
        return max([0, *(stages[flow.writer[value]] + gap(value, step) for value in flow.sources(step))])

    early: dict[Step, int] = {}
    late: dict[Step, int] = {}
    for step in flow.steps:
        early[step] = soonest(step, early)
    for step in reversed(flow.steps):
        limits = (late[reader] - gap(value, reader) for value in step.writes for reader in flow.readers[value])
        late[step] = min(limits, default=early[step])
    # The stage until which each value is needed. One that some reader needs whole is kept to the end.
    needed_until = {
        value: max([0, *(early[r] + gap(value, r) * len(early) for r in rs)]) for value, rs in flow.readers.items()
    }

    stage: dict[Step, int] = {}
    groups: dict[Hashable, list[Step]] = {}
    for step in flow.steps:
        now, size = soonest(step, stage), sum(map(flow.size, step.writes))
        near = [v for v in flow.sources(step) if flow.writer[v] in families and stage[flow.writer[v]] == now]
        frees = any(flow.size(v) > size or (flow.size(v) == size and needed_until[v] <= now) for v in near)
        stage[step] = now if frees or step not in families else late[step]
        groups.setdefault((families[step], stage[step]) if step in families else step, []).append(step)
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


def recomputed(flow: Flow, groups: Sequence[Sequence[Step]], largest_kept: int) -> list[Step] | None:
    """The steps, with each group making its own copy of any large array that is cheaply made from far smaller ones.

    The differences x[a,d] - x[b,d] between all pairs of points cost less to make twice than to keep.
    None if no such array passes between groups.
    """
    recipes: dict[Value, list[Step]] = {}  # the few steps that make each such array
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
                wanted = [v for v in step.reads if v in recipes and v not in own and flow.size(v) > largest_kept]
                for part in (part for value in wanted for part in recipes[value] if part.out.value not in own):
                    own[part.out.value] = replace(part.out.value)
                    steps.append(_renamed(part, own))
            steps.append(_renamed(step, own) if any(own.get(v, v) is not v for v in step.reads) else step)
    return needed(steps, flow.results) if len(steps) > len(flow.steps) else None


def _renamed(step: Step, values: Mapping[Value, Value]) -> Step:
    out, *args = (Operand(values.get(value, value), labels) for value, labels in (step.out, *step.args))
    return replace(step, out=out, args=tuple(args))

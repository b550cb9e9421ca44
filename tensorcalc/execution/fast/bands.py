"""Stencils in blocks: a result that is added up at shifted positions is computed a band at a time.

Each band works out all that it needs, so neighbours repeat a margin. No entry is written twice, and every sum keeps
its order.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from ...algebra.indices import Affine, Dim, Index, Sub, as_affine, combine, indices_in, rename
from ...planning import plan
from ...planning.cost import operations, peak_memory
from ...planning.plan import NOTHING, Operand, Plan, Step, Value
from . import threads
from .blocks import Block, Blocks
from .cuts import cuts_of
from .grouping import Flow

_REREAD_ENTRIES = 1 << 12  # the most that a step may read whole in every band

Source = tuple[Value, int | None]
"""A value, and the axis along which a band reads a stretch of it, if any."""


class Link(NamedTuple):
    """For positions a:b of its result's `label`, a step needs a+low:b+high of `inner`, as far as that has them."""

    label: Index
    inner: Index
    low: int = 0
    high: int = 0

    def source(self, operand: Operand) -> Source:
        return operand.value, next((k for k, i in enumerate(operand.labels) if i in (self.label, self.inner)), None)


def banded(whole: Plan, itemsize: int, then: Callable[[Plan], Plan]) -> list[Step]:
    """The plan's steps, with `Blocks` for the large stencils that have no batch to cut. `then` improves a band."""
    flow, settings = Flow(whole.steps, whole.results, whole.volume), whole.settings
    shortest = settings.shortest_banded_axis
    taken: set[Step] = set()
    made: dict[Step, Blocks] = {}
    for step in reversed(whole.steps):
        if (
            not isinstance(step, plan.Place)
            or step in taken
            or flow.size(step.out.value) * itemsize < settings.band_bytes
        ):
            continue
        axis = next((k for k, n in enumerate(whole.shape(step.out.value)) if n >= shortest), None)
        if axis is None or any(whole.sizes[cut.labels[0].dim] >= shortest for cut in cuts_of(flow, step)):
            continue
        band = _Band(whole, flow, _last_of_chain(whole, flow, step, axis, taken), axis, taken)
        work = sum(operations(whole, part) for part in band.links)
        if step in band.links and work > settings.least_band_passes * flow.size(step.out.value):
            taken.update(band.links)
            made[band.root] = band.blocks(itemsize, then)
    return [made.get(step, step) for step in whole.steps if step in made or step not in taken] if made else whole.steps


def _last_of_chain(whole: Plan, flow: Flow, step: Step, axis: int, taken: Collection[Step]) -> Step:
    """Follow a result for as long as one step turns it into another of its shape."""
    while step.out.value not in flow.results and len(readers := flow.readers[step.out.value]) == 1:
        (reader,) = readers
        alike = any(arg == (step.out.value, reader.out.labels) for arg in reader.args)
        if reader in taken or not (isinstance(reader, plan.Map | plan.Place) and alike and _link(whole, reader, axis)):
            break
        step = reader
    return step


def _link(whole: Plan, step: Step, axis: int) -> Link | None:
    label = step.out.labels[axis]

    def spread(sub: Sub, moving: Index) -> tuple[int, int]:
        """The least and greatest values of sub - moving."""
        const, terms = as_affine(sub)
        ends = [a * (whole.sizes[i.dim] - 1) for i, a in terms if isinstance(i, Index) and i is not moving]
        return const + sum(min(end, 0) for end in ends), const + sum(max(end, 0) for end in ends)

    def moves_alone(index: Index, sub: Sub, subs: Collection[Sub]) -> bool:
        return dict(as_affine(sub).terms).get(index) == 1 and indices_in(subs).count(index) == 1

    if isinstance(step, plan.View):
        found = [(i, sub) for i, sub in zip(step.args[0].labels, step.subs) if moves_alone(label, sub, step.subs)]
        return Link(label, found[0][0], *spread(found[0][1], label)) if found else None
    if isinstance(step, plan.Place):
        sub = step.subs[axis]
        moving = max(indices_in([sub]), key=lambda i: whole.sizes[i.dim], default=Index(Dim("one", 1)))
        least, greatest = spread(sub, moving)
        fits = not indices_in([sub]) or moves_alone(moving, sub, step.subs)
        return Link(label, moving, -greatest, -least) if fits else None
    if isinstance(step, plan.Pad) and step.out.value.kind == "real":
        return Link(label, step.args[0].labels[axis], *[-step.widths[axis][0].const] * 2)
    return Link(label, label) if isinstance(step, plan.Map | plan.Fill | plan.Fold | plan.Contract) else None


class _Band:
    """The steps that serve only `root`, with their `links`, last first. `margin` is the most that a band repeats."""

    def __init__(self, whole: Plan, flow: Flow, root: Step, axis: int, taken: Collection[Step]) -> None:
        self.whole, self.flow, self.root, self.axis = whole, flow, root, axis
        self.length = whole.shape(root.out.value)[axis]
        self.links: dict[Step, Link] = {}
        self.margin = 0
        wanted: dict[Value, dict[int | None, tuple[int, int]]] = {root.out.value: {axis: (0, 0)}}
        pending = [-flow.position[root]]
        while pending:
            step = flow.steps[-heapq.heappop(pending)]
            value = step.out.value
            private = step is root or (
                value not in flow.results and all(r in self.links for r in flow.readers.get(value, ()))
            )
            if step in taken or not private or len(ways := wanted.get(value, {})) != 1:
                continue
            ((along, (low, high)),) = ways.items()
            link = None if along is None else _link(whole, step, along)
            if not link or not self._is_cheap(step, link, margin := high + link.high - low - link.low):
                continue
            self.links[step], self.margin = link, max(self.margin, margin)
            for arg in step.args:
                shift = (link.low, link.high) if link.inner in arg.labels else (0, 0)
                if arg.value in flow.writer and arg.value not in wanted:
                    heapq.heappush(pending, -flow.position[flow.writer[arg.value]])
                reach = low + shift[0], high + shift[1]
                ways, along = wanted.setdefault(arg.value, {}), link.source(arg)[1]
                before = ways.get(along, reach)
                ways[along] = min(before[0], reach[0]), max(before[1], reach[1])
        inner = {step.out.value for step in self.links}
        sources = (link.source(arg) for step, link in self.links.items() for arg in step.args)
        self.sources = [s for s in dict.fromkeys(sources) if s[0] not in inner and s[0].kind != "number"]

    def _is_cheap(self, step: Step, link: Link, margin: int) -> bool:
        whole = [value for value, axis in map(link.source, step.args) if axis is None]
        reread = isinstance(step, plan.Contract) and sum(map(self.flow.size, whole)) > _REREAD_ENTRIES
        return (
            not reread
            and self.whole.settings.least_axis_per_margin * margin <= self.length
            and all(map(self.flow.size, (*step.reads, *step.writes)))
        )

    def blocks(self, itemsize: int, then: Callable[[Plan], Plan]) -> Blocks:
        cores, result = threads.cores(self.whole.settings), self.root.out.value
        largest = itemsize * max(self.flow.size(s.out.value) for s in self.links if not isinstance(s, plan.View))
        count = min(-(-largest // self.whole.settings.band_bytes), self.length // (4 * self.margin + 1) + 1)
        rows = -(-self.length // (cores * -(-count // cores)))
        bodies: dict[Hashable, Plan] = {}
        blocks = []
        for start in range(0, self.length, rows):
            piece = _Piece(self, range(start, min(start + rows, self.length)))
            if piece.geometry not in bodies:
                bodies[piece.geometry] = then(piece.plan())
            stretches = [piece.held.get(source, range(0)) for source in self.sources]
            blocks.append(Block(bodies[piece.geometry], [*stretches, piece.stretch]))
        cores = 1 if threads.any_wakes_blas(bodies.values()) else cores
        return Blocks(
            NOTHING,
            (),
            title=f"in {len(blocks)} overlapping blocks of at most {rows} along an axis of {self.length}",
            inputs=[value for value, _ in self.sources],
            outputs=[result],
            steps=list(self.links)[::-1],
            workspace=cores * max(peak_memory(body, itemsize) for body in bodies.values()),
            axes=[*(axis for _, axis in self.sources), self.axis],
            combiners=[],
            shapes=[self.whole.shape(result)],
            blocks=blocks,
            shares=min(len(blocks), 4 * cores),
            cores=cores,
        )


class _Piece:
    """One band: the stretch of each value that is `held` for it, and of the labels that each step `runs` over."""

    def __init__(self, band: _Band, stretch: range) -> None:
        self.band, self.stretch = band, stretch
        self.held: dict[Source, range] = {(band.root.out.value, band.axis): stretch}
        self.runs: dict[Step, dict[Index, range]] = {}
        for step, link in band.links.items():
            if not (outer := self.held.get(link.source(step.out))):
                continue
            size = link.inner.dim.fixed or band.whole.sizes[link.inner.dim]
            inner = range(max(outer.start + link.low, 0), min(outer.stop + link.high, size))
            if inner and isinstance(step, plan.Place):  # a window's additions spill over; nothing reads them there
                outer = _hull(outer, range(inner.start - link.high, inner.stop - link.low))
            self.held[link.source(step.out)] = outer
            runs = self.runs[step] = {link.label: outer, link.inner: inner}
            for arg in step.args:
                if needed := next((runs[label] for label in arg.labels if label in runs), None):
                    self.held[link.source(arg)] = _hull(self.held.get(link.source(arg), needed), needed)
        self.geometry = (
            len(stretch),
            *(
                (step, *[(run.start - stretch.start, len(run)) if run else None for run in runs.values()])
                for step, runs in self.runs.items()
            ),
        )
        self._dims: dict[int, Dim] = {}
        self._values: dict[Source, Value] = {}
        self._steps: list[Step] = []

    def plan(self) -> Plan:
        band = self.band
        inputs = [self._value(source) for source in band.sources]
        for step, runs in reversed(self.runs.items()):
            self._step(step, band.links[step], runs)
        label = band.root.out.labels[band.axis]
        result = self._read(band.root.out, {label: self.stretch}, {label: Index(self._dim(self.stretch))})
        return band.whole.part(inputs, self._steps, [result.value], {dim: length for length, dim in self._dims.items()})

    def _dim(self, stretch: range) -> Dim:
        return self._dims.setdefault(len(stretch), Dim("band"))

    def _value(self, source: Source) -> Value:
        value, axis = source
        if source not in self._values and value.kind == "number":
            self._steps.append(self.band.flow.writer[value])
            self._values[source] = value
        elif source not in self._values:
            held = self.held.get(source, range(0))
            dims = tuple([self._dim(held) if k == axis else dim for k, dim in enumerate(value.dims)])
            self._values[source] = replace(value, dims=dims)
        return self._values[source]

    def _read(self, operand: Operand, runs: Mapping[Index, range], local: Mapping[Index, Index]) -> Operand:
        """The stretch of an operand that a step runs over."""
        axis = next((k for k, label in enumerate(operand.labels) if label in runs), None)
        value, labels = self._value((operand.value, axis)), tuple([local.get(i, i) for i in operand.labels])
        if axis is None or (run := runs[operand.labels[axis]]) == (held := self.held[operand.value, axis]):
            return Operand(value, labels)
        part = Operand(replace(value, dims=tuple([label.dim for label in labels]), name=""), labels)
        source = Operand(value, (*labels[:axis], Index(value.dims[axis]), *labels[axis + 1 :]))
        subs = (*labels[:axis], combine([(labels[axis], 1)], run.start - held.start), *labels[axis + 1 :])
        self._steps.append(plan.View(part, (source,), subs))
        return part

    def _step(self, step: Step, link: Link, runs: Mapping[Index, range]) -> None:
        local = {label: Index(self._dim(run)) for label, run in runs.items()}
        outer, inner, axis = runs[link.label], runs[link.inner], step.out.labels.index(link.label)
        if not inner and isinstance(step, plan.Place):
            self._values[step.out.value, axis] = self._read(step.args[0], runs, local).value
            return
        out = self._read(step.out, runs, local)
        if not inner:  # all padding
            zero = Operand(Value((), "number"))
            self._steps += [plan.Number(zero, (), 0.0), plan.Fill(out, (zero,))]
            return
        if isinstance(step, plan.Pad):
            before = inner.start - link.low - outer.start
            width = Affine(before), Affine(len(outer) - before - len(inner))
            step = replace(step, widths=(*step.widths[:axis], width, *step.widths[axis + 1 :]))
        elif isinstance(step, plan.View | plan.Place):
            offset = (outer.start - inner.start) * (1 if isinstance(step, plan.View) else -1)
            shifts = [offset * (label in runs) for label in step.args[0].labels]
            step = replace(step, subs=tuple([combine([(rename(s, local), 1)], n) for s, n in zip(step.subs, shifts)]))
        self._steps.append(replace(step, out=out, args=tuple([self._read(arg, runs, local) for arg in step.args])))


def _hull(a: range, b: range) -> range:
    return range(min(a.start, b.start), max(a.stop, b.stop))

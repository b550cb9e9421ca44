"""Which axes must have one size, and where each size comes from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from ...algebra.conditions import compare
from ...algebra.indices import Dim, Index, last
from ...errors import Span, TensorCalcError
from .. import tree as s
from ..names import Names
from ..partition import Partition
from ..sites import Survey, dim_of, set_dim
from ..starts import Starts
from .extents import Bound, Rule
from .windows import Reading, Tie, Window


class _Source(NamedTuple):
    """What may size an index: its window, or an axis that it reads padded. The lowest `rank` wins."""

    rank: int
    index: s.Index  # type: ignore[assignment]
    limit: Window | Dim


class Inference:
    """Union-find over a dim for every axis, index and size name. `settled` then maps each to the Dim of its class."""

    def __init__(self, names: Names, starts: Mapping[str, Starts]) -> None:
        self.names, self.starts = names, starts
        self.axes = {
            name: tuple([Dim(f"{name}.{axis}") for axis in range(len(read.subs))])
            for name, read in names.tensors.items()
        }
        self.named: dict[str, Dim] = {}
        self.indices: dict[Dim, s.Index] = {}
        self.ties: list[Tie] = []
        self.compares: list[s.Compare] = []
        self.settled: dict[Dim, Dim] = {}
        self.rules: list[Rule] = []
        self._classes = Partition[Dim]()
        self._fixed: dict[Dim, int] = {}
        self._shaped: dict[Dim, set[s.Node]] = {}
        self._cycles: dict[str, Mapping[str, int]] = {}
        self._times: list[Dim] = []
        for read in names.declared["shape"]:
            for axis, size in zip(self.axes[read.name], read.subs):
                if isinstance(size, s.Number) or (isinstance(size, s.Size) and size.name != "_"):
                    other = self.size(size.name) if isinstance(size, s.Size) else self._constant(int(size.value))
                    self._tie(Tie(axis, other, size.span, "a shape line says so"))
                    self._shaped.setdefault(axis, set()).add(size)
        for read in names.declared["symmetric"]:
            *_, row, column = self.axes[read.name]
            self._tie(Tie(row, column, read.span, f"{read.name} is symmetric"))

    def size(self, name: str) -> Dim:
        return self.named.get(name) or self.named.setdefault(name, Dim(name))

    def join_shapes(self, names: Sequence[str], span: Span | None) -> None:
        """Give tensors one shape, as shape lines would."""
        for first, *others in zip(*(self.axes[name] for name in names)):
            self._shaped.update({axis: set() for axis in (first, *others)})
            for other in others:
                self._tie(Tie(first, other, span, "the two sides of a claim have one shape"))

    def join_times(self, time: Mapping[str, int], span: Span | None) -> None:
        first, *others = (self.axes[name][axis] for name, axis in time.items())
        self._times.append(first)
        self._cycles.update(dict.fromkeys(time, time))
        for other in others:
            self._tie(Tie(first, other, span, "a recurrence has one length"))

    def infer(self, surveys: Sequence[Survey], inputs: Iterable[str]) -> None:
        """Make one Dim of each class, put it in the surveys in place of its members, and state the rules."""
        readings = [self._read(survey) for survey in surveys]
        carried = [dim for name in inputs for dim in self.axes[name]]
        self._tie_lags(readings, carried)
        self._tie_channels(readings)
        sources = self._sources(surveys, readings, carried)
        timed, taken = self._roots(self._times), Counter[str]()
        for dim in [*self.named.values(), *carried, *(d for axes in self.axes.values() for d in axes), *self.indices]:
            root = self._classes[dim]
            if root not in self.settled:
                taken[dim.name] += 1
                name = f"{dim.name}#{taken[dim.name]}" if dim in self.indices else dim.name
                self.settled[root] = Dim(name, self._fixed.get(root), root in timed)
            self.settled[dim] = self.settled[root]
        for survey in surveys:
            for node in survey.sized:
                set_dim(node, self.settled[dim_of(node)])
            for _, index in survey.binders:
                index.dim = self.settled[index.dim]
        self._state_rules(sources, {self.settled[dim] for dim in carried})

    def _read(self, survey: Survey) -> Reading:
        for site in survey.sites:
            if isinstance(site.node, s.LeviCivita) and site.name not in self.axes:
                self.axes[site.name] = (self._constant(len(site.subs)),) * len(site.subs)
        for node, index in survey.binders:
            self.indices.setdefault(index.dim, node)
        self.compares += [guard.compare for guard in survey.guards]
        reading = Reading(survey, self.axes, self.starts, self._shaped)
        for tie in reading.ties:
            self._tie(tie)
        return reading

    def _constant(self, size: int) -> Dim:
        dim = Dim(str(size))
        self._fixed[dim] = size
        return dim

    def _roots(self, dims: Iterable[Dim]) -> set[Dim]:
        return {self._classes[dim] for dim in dims}

    def _tie(self, tie: Tie) -> None:
        a, b = self._classes[tie.first], self._classes[tie.second]
        if a is b:
            return
        self.ties.append(tie)
        self._classes.join(a, b)
        if a in self._fixed and self._fixed.setdefault(b, self._fixed[a]) != self._fixed[a]:
            cause = f"the sizes {self._fixed[a]} and {self._fixed[b]} must agree" + tie.because
            note = self.names.constant_note(t.span for t in self.ties if self._classes[t.first] is self._classes[b])
            raise TensorCalcError(cause, tie.span, "Correct a shape line, or look for swapped subscripts." + note)

    def _tie_lags(self, readings: list[Reading], carried: list[Dim]) -> None:
        """In h[t-1] * x[t], tie t to the axis of h unless both are sure of a size without that."""
        timed = self._roots(self._times)
        firm = [*carried, *self._fixed]
        for window in (window for reading in readings for window in reading.windows):
            is_guarded = any(reach.site.context.guards for reach in window.reaches)
            if self._binds(window) and not is_guarded and self._classes[dim_of(window.index)] not in timed:
                firm.append(dim_of(window.index))
        lagged = [tie for reading in readings for tie in reading.lagged]
        for end in map(attrgetter, ["first", "second"]):  # indices first, since one that gains a size can pass it on
            roots = self._roots(firm)
            for tie in [tie for tie in lagged if self._classes[end(tie)] not in roots]:
                self._tie(tie)

    def _binds(self, window: Window) -> bool:
        """Whether the statement says nothing of the index's size but for its subscripts."""
        return not (window.tied or window.caps or window.left in self._shaped)

    def _tie_channels(self, readings: list[Reading]) -> None:
        """In pad(x[c,i-1]), tie c to its axis if neither is ever shifted: it is a channel, not a position."""
        padded = [entry for reading in readings for entry in reading.padded]
        shifted = {self._classes[dim] for reading in readings for dim in reading.shifted}
        shifted.update(self._classes[dim] for tie, mixed in padded if not mixed for dim in (tie.first, tie.second))
        for tie, _ in padded:
            ends = {self._classes[tie.first], self._classes[tie.second]}
            if shifted.isdisjoint(ends) and len({self._fixed[end] for end in ends if end in self._fixed}) < 2:
                self._tie(tie)

    def _sources(self, surveys: Sequence[Survey], readings: list[Reading], carried: list[Dim]) -> list[_Source]:
        """What may size each index that no input or number does, best first.

        The subscripts of a statement that makes a tensor come first, then caps, then padded axes, and last the
        subscripts of a statement that only uses one. A plain cap or a padded axis becomes a tie where it can.
        """
        own, capped, uses = list[Window](), list[Window](), list[Window]()
        for survey, reading in zip(surveys, readings):
            cycle = self._cycles.get(survey.statement.target.name, {}) if isinstance(survey.statement, s.Define) else {}
            for window in reading.windows:
                kind = capped if window.caps else own if all(name in cycle for name in window.tied) else uses
                kind.append(window)
        sized = self._roots([*carried, *self._fixed, *(dim_of(window.index) for window in own)])
        named = self._roots(self.named.values())
        sources = [_Source(0, window.index, window) for window in own]
        for window in capped:
            root = self._classes[dim_of(window.index)]
            if root not in sized and (root in named or not self._tie_to_cap(window)):
                sources.append(_Source(1, window.index, window))
            sized.add(self._classes[root])
        for tie in (tie for reading in readings for tie, _ in reading.padded):
            root = self._classes[tie.first]
            if root not in sized and root in named:
                sources.append(_Source(2, self.indices[tie.first], tie.second))
                sized.add(root)
            elif root not in sized:
                self._tie(tie)
        return sources + [_Source(3, window.index, window) for window in uses]

    def _tie_to_cap(self, window: Window) -> bool:
        """Give an index the very size that k<3 or k<N names, if that is its one cap."""
        (cap, *others), dim = window.capped(), dim_of(window.index)
        const, sizes = cap.corner()
        names = [other for other in sizes if other is not dim]
        if others or (names and (const, list(sizes.values())) != (0, [-1, 1])):
            return False
        size = names[0] if names else self._constant(cap.extent({}))
        self._tie(Tie(dim, size, window.caps[0].compare.span, "this bound is the index's size"))
        return True

    def _state_rules(self, sources: list[_Source], carried: set[Dim]) -> None:
        """A definition's own unconditional subscripts bind everyone. Other limits size only what nothing else does."""
        soft: dict[Dim, tuple[_Source, list[Bound]]] = {}
        for source in sources:
            dim, window = dim_of(source.index), source.limit
            if isinstance(window, Dim):
                index = Index(dim)
                bounds, binds = [Bound(index, compare(index, "<=", last(self.settled[window])).form)], False
            else:
                bounds = window.capped() or window.bounds(self.settled, self.starts)
                binds = self._binds(window) and not dim.time
            bounds = [bound for bound in bounds if bound.limits]
            if bounds and binds and not any(bound.conds for bound in bounds):
                self.rules.append(Rule(dim, tuple(bounds), True, source.index))
            elif bounds and dim not in carried and dim.fixed is None:
                best, kept = soft.setdefault(dim, (source, []))
                kept += bounds if source.rank == best.rank else []
        strict, named = {rule.dim for rule in self.rules}, {self.settled[dim] for dim in self.named.values()}
        self.rules += [
            Rule(dim, tuple(kept), False, best.index) for dim, (best, kept) in soft.items() if dim not in strict
        ]
        for rule in self.rules:
            if rule.strict or rule.dim not in named:
                facts = [bound.fact for bound in rule.bounds if not bound.conds]
                rule.dim.facts = tuple(dict.fromkeys([*rule.dim.facts, *facts]))

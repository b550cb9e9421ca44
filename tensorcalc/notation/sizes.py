"""Which axes must have one size, and where each size comes from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ..algebra.indices import Dim
from ..errors import Span, TensorCalcError
from . import syntax as s
from .extents import Bound, Rule
from .names import Names
from .sites import Survey, dim_of, set_dim
from .starts import Starts
from .windows import Reading, Tie, Window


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
        self.settled: dict[Dim, Dim] = {}
        self.rules: list[Rule] = []
        self._parent: dict[Dim, Dim] = {}
        self._fixed: dict[Dim, int] = {}
        self._shaped: set[Dim] = set()
        self._times: list[Dim] = []
        for read in names.declared["shape"]:
            for axis, size in zip(self.axes[read.name], read.subs):
                if isinstance(size, s.Number) or (isinstance(size, s.Size) and size.name != "_"):
                    other = self.size(size.name) if isinstance(size, s.Size) else self._constant(int(size.value))
                    self._tie(Tie(axis, other, size.span, "a shape line says so"))
                    self._shaped.add(axis)
        for read in names.declared["symmetric"]:
            *_, row, column = self.axes[read.name]
            self._tie(Tie(row, column, read.span, f"{read.name} is symmetric"))

    def size(self, name: str) -> Dim:
        return self.named.get(name) or self.named.setdefault(name, Dim(name))

    def join_shapes(self, names: Sequence[str], span: Span | None) -> None:
        """Give tensors one shape, as shape lines would."""
        for first, *others in zip(*(self.axes[name] for name in names)):
            self._shaped.update([first, *others])
            for other in others:
                self._tie(Tie(first, other, span, "the two sides of a claim have one shape"))

    def join_times(self, time: Mapping[str, int], span: Span | None) -> None:
        first, *others = (self.axes[name][axis] for name, axis in time.items())
        self._times.append(first)
        for other in others:
            self._tie(Tie(first, other, span, "a recurrence has one length"))

    def infer(self, surveys: Sequence[Survey], inputs: Iterable[str]) -> None:
        """Make one Dim of each class, put it in the surveys in place of its members, and state the rules."""
        readings = [self._read(survey) for survey in surveys]
        carried = [dim for name in inputs for dim in self.axes[name]]
        windows = self._size_loose_indices(readings, carried)
        timed, taken = set(map(self._find, self._times)), Counter[str]()
        for dim in [*self.named.values(), *carried, *(d for axes in self.axes.values() for d in axes), *self.indices]:
            root = self._find(dim)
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
        self._state_rules(windows, {self.settled[dim] for dim in carried})

    def _read(self, survey: Survey) -> Reading:
        for site in survey.sites:
            if isinstance(site.node, s.LeviCivita) and site.name not in self.axes:
                self.axes[site.name] = (self._constant(len(site.subs)),) * len(site.subs)
        for node, index in survey.binders:
            self.indices.setdefault(index.dim, node)
        reading = Reading(survey, self.axes, self.starts)
        for tie in reading.ties:
            self._tie(tie)
        return reading

    def _constant(self, size: int) -> Dim:
        dim = Dim(str(size))
        self._fixed[dim] = size
        return dim

    def _find(self, dim: Dim) -> Dim:
        parent = self._parent
        while (above := parent.get(dim)) is not None:
            parent[dim] = dim = parent.get(above, above)
        return dim

    def _tie(self, tie: Tie) -> None:
        a, b = self._find(tie.first), self._find(tie.second)
        if a is b:
            return
        self.ties.append(tie)
        self._parent[a] = b
        if a in self._fixed and self._fixed.setdefault(b, self._fixed[a]) != self._fixed[a]:
            cause = f"the sizes {self._fixed[a]} and {self._fixed[b]} must agree" + tie.because
            raise TensorCalcError(cause, tie.span, "Correct a shape line, or look for swapped subscripts.")

    def _size_loose_indices(self, readings: list[Reading], carried: list[Dim]) -> list[Window]:
        """Make the ties that pads and caps call for, and return the windows with just the caps that still count.

        In pad(x[c,i-1]), c is tied to its axis if neither is ever shifted: it is a channel, not a position.
        """
        padded = [entry for reading in readings for entry in reading.padded]
        shifted = {self._find(dim) for reading in readings for dim in reading.shifted}
        shifted.update(self._find(dim) for tie, mixed in padded if not mixed for dim in (tie.first, tie.second))
        for tie, _ in padded:
            ends = {self._find(tie.first), self._find(tie.second)}
            if shifted.isdisjoint(ends) and len({self._fixed[end] for end in ends if end in self._fixed}) < 2:
                self._tie(tie)
        windows = [window for reading in readings for window in reading.windows]
        limited = [dim_of(window.index) for window in windows if window.reaches and not window.caps]
        sized = set(map(self._find, [*carried, *self._fixed, *self.named.values(), *limited]))
        for at, window in enumerate(windows):
            dim = dim_of(window.index)
            if window.caps and (self._find(dim) in sized or self._tie_to_cap(window)):
                windows[at] = window._replace(caps=[], tied=True)
            sized.add(self._find(dim))
        for tie, _ in padded:
            if self._find(tie.first) not in sized:
                self._tie(tie)
        return windows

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

    def _state_rules(self, windows: list[Window], carried: set[Dim]) -> None:
        """A definition's own subscripts bind everyone. Other limits only size a class that nothing else does."""
        soft: dict[Dim, dict[bool, tuple[s.Index, list[Bound]]]] = {}
        for window in windows:
            dim = dim_of(window.index)
            bounds = window.capped() or window.bounds(self.settled, self.starts)
            yields = window.tied or window.caps or dim.time or window.left in self._shaped
            if bounds and not yields and not any(bound.conds for bound in bounds):
                self.rules.append(Rule(dim, tuple(bounds), True, window.index))
            elif bounds and dim not in carried and dim.fixed is None:
                is_use = window.tied and window.left is None
                soft.setdefault(dim, {}).setdefault(is_use, (window.index, []))[1].extend(bounds)
        strict, named = {rule.dim for rule in self.rules}, {self.settled[dim] for dim in self.named.values()}
        for dim, kinds in soft.items():
            if dim not in strict:
                index, bounds = kinds[min(kinds)]
                self.rules.append(Rule(dim, tuple(bounds), False, index))
        for rule in self.rules:
            if rule.strict or rule.dim not in named:
                facts = [bound.fact for bound in rule.bounds if not bound.conds]
                rule.dim.facts = tuple(dict.fromkeys([*rule.dim.facts, *facts]))

"""Which axes must have one size, and where each size comes from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..algebra.conditions import Cond, decide
from ..algebra.indices import Affine, Dim, Index, Sub, as_affine, combine, last
from ..errors import Span, TensorCalcError
from . import syntax as s
from .extents import Bound, Rule
from .inequalities import related
from .names import Names
from .recurrences import Recurrence
from .sites import Guard, Site, Survey, set_dim
from .starts import Starts
from .subscripts import has_lookup, linear, offset


class Tie(NamedTuple):
    """Two dims that must agree, the place that says so, and the reason as it reads after "because"."""

    first: Dim
    second: Dim
    span: Span | None
    reason: str


class _Reach(NamedTuple):
    """A subscript that does not give its indices a size, but may limit it; `dim` is that of its axis."""

    site: Site
    axis: int
    dim: Dim


class _Window(NamedTuple):
    """An index of one statement, with what may limit it."""

    node: s.Index
    reaches: list[_Reach]
    guards: list[Guard]
    strict: bool


class Inference:
    """Union-find over a dim for every axis, index and size name, and then one `Dim` for each class."""

    def __init__(self, names: Names, starts: Mapping[str, Starts]) -> None:
        self.names, self.starts = names, starts
        self.ties: list[Tie] = []
        self.axes = {name: tuple(Dim(f"{name}.{axis}") for axis in range(len(read.subs))) for name, read in names.tensors.items()}  # fmt: skip
        self.named: dict[str, Dim] = {}
        self.rules: list[Rule] = []
        self.origins: dict[Dim, s.Index] = {}  # an index of each size, for messages
        self.settled: dict[Dim, Dim] = {}
        self._parent: dict[Dim, Dim] = {}
        self._fixed: dict[Dim, int] = {}
        self._shaped: set[Dim] = set()
        self._shifted: list[Dim] = []  # of the indices and axes that meet in arithmetic or in a condition
        self._padded: list[tuple[Tie, bool]] = []
        self._windows: dict[Dim, _Window] = {}
        for read in names.declared["shape"]:
            for axis, size in zip(self.axes[read.name], read.subs):
                if size != s.Size("_"):
                    self._shaped.add(axis)
                    other = self.size(size.name) if isinstance(size, s.Size) else self._constant(linear(size)[0])
                    self.tie(axis, other, size.span, "a shape line says so")
        for read in names.declared["symmetric"]:
            self.tie(*self.axes[read.name][-2:], read.span, f"{read.name} is symmetric")  # type: ignore[call-arg]

    def size(self, name: str) -> Dim:
        return self.named.get(name) or self.named.setdefault(name, Dim(name))

    def _constant(self, size: int) -> Dim:
        dim = Dim(str(size))
        self._fixed[dim] = size
        return dim

    def find(self, dim: Dim) -> Dim:
        parent = self._parent
        while (above := parent.get(dim)) is not None:
            parent[dim] = dim = parent.get(above, above)
        return dim

    def tie(self, first: Dim, second: Dim, span: Span | None, reason: str) -> None:
        a, b = self.find(first), self.find(second)
        if a is b:
            return
        self.ties.append(Tie(first, second, span, reason))
        self._parent[a] = b
        if a in self._fixed and self._fixed.setdefault(b, self._fixed[a]) != self._fixed[a]:
            cause = f"the sizes {self._fixed[a]} and {self._fixed[b]} must agree, because {reason}"
            raise TensorCalcError(cause, span, "Correct a shape line, or look for swapped subscripts.")

    def join(self, names: Sequence[str]) -> None:
        """Give tensors the same shape, as a shape line would."""
        for axes in zip(*(self.axes[name] for name in names)):
            self._shaped.update(axes)
            for axis in axes[1:]:
                self.tie(axes[0], axis, self.names.tensors[names[0]].span, "the two sides of a claim have one shape")

    def add(self, survey: Survey) -> None:
        """Learn what one statement says of sizes."""
        left: dict[Dim, Dim] = {}
        if isinstance(survey.statement, s.Define):
            target = survey.statement.target
            for sub, axis in zip(target.subs, self.axes[target.name]):
                index = survey.free.get(sub.name if isinstance(sub, s.Index) else "")
                _set_last([sub], axis)
                if index:
                    self.tie(index.dim, axis, sub.span, f"{target.name} is defined so")
                    left[index.dim] = axis
            if survey.coverage:
                _set_last([survey.coverage.compare], self.axes[target.name][self.starts[target.name].axis])
        whole, reaches = self._sort_subscripts(survey)
        for guard in survey.guards:
            self._shifted += _index_dims(guard.compare)
            self._resolve_last(guard.compare, whole, reaches)
        limited: dict[Dim, list[_Reach]] = {}
        shortened = set()
        for reach in reaches:
            self._shifted.append(reach.dim)
            for index, a in _indices(reach.site.form(reach.axis, {})):
                self._shifted.append(index.dim)
                limited.setdefault(index.dim, []).append(reach)
                if reach.site.name and _shortens(reach, index, a):
                    shortened.add((index.dim, reach.dim))
        tied = set()
        for node, reach in whole:
            assert node.dim
            if (node.dim, reach.dim) in shortened:
                limited[node.dim].append(reach)
            else:
                self.tie(node.dim, reach.dim, node.span, f"index {node.name} stands in both")
                tied.update((node.dim, reach.dim))
        for node, index in survey.binders:
            dim = index.dim
            self.origins.setdefault(dim, node)
            guards = survey.bounding.get(dim, [])
            if dim not in limited and dim not in tied and not guards:
                guards = [guard for guard in survey.guards if dim in _index_dims(guard.compare)]
            if dim in limited or guards:
                strict = dim not in tied and left.get(dim) not in self._shaped and dim in limited
                self._windows[dim] = _Window(node, limited.get(dim, []), guards, strict)

    def _sort_subscripts(self, survey: Survey) -> tuple[list[tuple[s.Index, _Reach]], list[_Reach]]:
        """The subscripts in which an index runs over a whole axis, and those that hold arithmetic."""
        whole, reaches = [], []
        self._looked_up: list[tuple[s.Node, Dim]] = []
        for site in survey.sites:
            pad = site.context.pad
            for axis, (sub, dim) in enumerate(zip(site.subs, self._site_dims(site))):
                if type(sub) is not s.Index:
                    _set_last([sub], dim)
                if dim is None or isinstance(sub, s.Colon):
                    continue
                index = sub if isinstance(sub, s.Index) else None if pad else self._started(site, axis)
                if index and pad:
                    assert index.dim
                    mixed = any(type(other) is not s.Index for other in pad.body.subs)  # type: ignore[attr-defined]
                    self._padded.append((Tie(index.dim, dim, sub.span, f"index {index.name} stands in both"), mixed))
                elif index:
                    whole.append((index, _Reach(site, axis, dim)))
                elif pad or has_lookup(sub):
                    self._looked_up.append((sub, dim))
                    self._shifted += [
                        dim,
                        *(atom.dim for atom in linear(sub)[1] if isinstance(atom, s.Index) and atom.dim),
                    ]
                else:
                    reaches.append(_Reach(site, axis, dim))
        return whole, reaches

    def _site_dims(self, site: Site) -> Sequence[Dim | None]:
        """The dims of the axes that a site reads. Each of a delta's is that of the bare index in the other, if any."""
        node = site.node
        if isinstance(node, s.Delta):
            return [sub.dim if isinstance(sub, s.Index) else None for sub in reversed(site.subs)]
        if isinstance(node, s.LeviCivita) and site.name not in self.axes:
            self.axes[site.name] = (self._constant(len(site.subs)),) * len(site.subs)
        if isinstance(node, s.Matrix):
            row, column = (dim for dim, sub in zip(self.axes[site.name], node.matrix.subs) if isinstance(sub, s.Colon))
            self.tie(row, column, node.span, f"{node.op} takes a square matrix")
        return self.axes[site.name]

    def _started(self, site: Site, axis: int) -> s.Index | None:
        """The index of a read that is shifted towards its tensor's start, which sizes it as a bare one would."""
        starts, (shift, terms) = self.starts.get(site.name), linear(site.subs[axis])
        index = next(iter(terms), None)
        if starts and starts.axis == axis and isinstance(index, s.Index) and terms == {index: 1}:
            return index if (shift < 0) == starts.forward else None
        return None

    def _resolve_last(self, compare: s.Compare, whole: list[tuple[s.Index, _Reach]], reaches: list[_Reach]) -> None:
        """In a condition, `last` is the last position of the axis that its index reads."""
        atoms = [atom for side in (compare.left, compare.right) for atom in linear(side)[1]]
        if s.Last() not in atoms:
            return
        own = [atom.dim for atom in atoms if isinstance(atom, s.Index) and atom.dim]
        together = [
            reach.dim for reach in reaches if len(own) > 1 and set(_index_dims(reach.site.subs[reach.axis])) == set(own)
        ]
        axes = together or [
            axis
            for dim in own
            for axis in [reach.dim for node, reach in whole if node.dim is dim][:1]
            or [reach.dim for reach in reaches if reach.site.name and dim in _index_dims(reach.site.subs[reach.axis])]
            or [dim]
        ]
        axes = axes or [
            dim
            for sub, dim in self._looked_up
            if any(atom in atoms for atom in linear(sub)[1] if isinstance(atom, s.Read))
        ]
        for axis in axes[1:]:
            self.tie(axes[0], axis, compare.span, "last in this condition stands for the end of both")
        _set_last([compare], axes[0] if axes else None)

    def settle(self, surveys: Iterable[Survey], recurrences: Iterable[Recurrence], inputs: Sequence[str]) -> None:
        """Make one Dim of each class, put it everywhere in place of its members, and state the rules."""
        times = []
        for recurrence in recurrences:
            first, *others = (self.axes[name][axis] for name, axis in recurrence.time.items())
            times.append(first)
            for other in others:
                self.tie(first, other, self.names.tensors[recurrence.members[0]].span, "a recurrence has one length")
        carried = [dim for name in inputs for dim in self.axes[name]]
        self._tie_loose_ends([*carried, *self._fixed])
        timed = set(map(self.find, times))
        taken: dict[str, int] = {}
        for dim in [
            *self.named.values(),
            *carried,
            *(dim for axes in self.axes.values() for dim in axes),
            *self.origins,
        ]:
            root = self.find(dim)
            if root not in self.settled:
                taken[dim.name] = taken.get(dim.name, 0) + 1
                name = f"{dim.name}#{taken[dim.name]}" if dim in self.origins else dim.name
                self.settled[root] = Dim(name, self._fixed.get(root), root in timed)
            self.settled[dim] = self.settled[root]
        for survey in surveys:
            for node in survey.sized:
                set_dim(node, self.settled[node.dim])  # type: ignore[attr-defined]
            for _, index in survey.binders:
                index.dim = self.settled.get(index.dim, index.dim)
        self._state_rules({self.settled[dim] for dim in carried})

    def _tie_loose_ends(self, sources: list[Dim]) -> None:
        """Size by a constant bound, or by a padded axis, the indices that nothing else sizes."""
        shifted = {self.find(dim) for dim in self._shifted}
        shifted.update(self.find(dim) for tie, mixed in self._padded if not mixed for dim in tie[:2])  # type: ignore[arg-type]
        for tie, mixed in self._padded:
            a, b = self.find(tie.first), self.find(tie.second)
            agree = a not in self._fixed or self._fixed.get(b, self._fixed[a]) == self._fixed[a]
            if mixed and agree and a not in shifted and b not in shifted:
                self.tie(*tie)
        sized = {self.find(dim) for dim in [*sources, *self.named.values()]}
        sized.update(self.find(dim) for dim, window in self._windows.items() if window.reaches and not _caps(window))
        for dim, window in self._windows.items():
            caps = _caps(window)
            if len(caps) == 1 and self.find(dim) not in sized and (cap := self._plain_cap(caps[0])):
                self.tie(dim, cap, caps[0].compare.span, "this bound is the index's size")
            if caps:
                sized.add(self.find(dim))
        for tie, _ in self._padded:
            if self.find(tie.first) not in sized:
                self.tie(*tie)

    def _plain_cap(self, guard: Guard) -> Dim | None:
        """The size that k<3 or k<N gives k."""
        const, terms = guard.cond({}).form
        sizes = [(atom, a) for atom, a in terms if isinstance(atom, Dim)]
        if not sizes:
            return self._constant(max(const + 1, 0))
        return sizes[0][0] if (const, [a for _, a in terms]) == (-1, [-1, 1]) else None

    def _state_rules(self, carried: set[Dim]) -> None:
        soft: dict[Dim, Rule] = {}
        for provisional, window in self._windows.items():
            dim, caps = self.settled[provisional], _caps(window)
            bounds = [Bound(cond.indices[0], cond.form) for cond in (guard.cond({}) for guard in caps) if cond.indices]
            bounds = [
                bound for bound in bounds or [self._bound(reach, window) for reach in window.reaches] if bound.limits
            ]
            if not bounds:
                continue
            if window.strict and not dim.time and not caps and not any(bound.conds for bound in bounds):
                self.rules.append(Rule(dim, tuple(bounds), True, window.node))
            elif dim not in carried and dim.fixed is None:
                soft[dim] = Rule(dim, (*(soft[dim].bounds if dim in soft else ()), *bounds), False, window.node)
        strict, named = {rule.dim for rule in self.rules}, {self.settled[dim] for dim in self.named.values()}
        self.rules += [rule for dim, rule in soft.items() if dim not in strict]
        for rule in self.rules:
            if rule.strict or rule.dim not in named:
                facts = [bound.fact for bound in rule.bounds if not bound.conds]
                rule.dim.facts = tuple(dict.fromkeys([*rule.dim.facts, *facts]))

    def _bound(self, reach: _Reach, window: _Window) -> Bound:
        site, form = reach.site, reach.site.form(reach.axis, {})
        index = site.context.scope[window.node.name]
        starts = self.starts.get(site.name)
        grows = dict(as_affine(form).terms).get(index, 0) > 0
        seen = (
            starts.reach(site.subs[reach.axis])
            if starts and (starts.axis, starts.forward) == (reach.axis, not grows)
            else 0
        )
        room = combine([(last(self.settled[reach.dim]), 1), (form, -1)] if grows else [(form, 1)], seen)
        conds = [guard.cond({}) for guard in site.context.guards if not has_lookup(guard.compare)]
        conds = related([cond for cond in conds if not decide(cond)], [index for index, _ in _indices(form)])
        return Bound(index, as_affine(room), tuple(conds))


def _indices(form: Sub) -> list[tuple[Index, int]]:
    return [(atom, a) for atom, a in as_affine(form).terms if isinstance(atom, Index)]


def _index_dims(node: s.Node) -> list[Dim]:
    """The dims of the indices in a subscript or a condition, outside its lookups."""
    sides = node.children() if isinstance(node, s.Compare) else [node]
    return [atom.dim for side in sides for atom in linear(side)[1] if isinstance(atom, s.Index) and atom.dim]


def _set_last(nodes: Iterable[s.Node], dim: Dim | None) -> None:
    """Say which axis `last` is the end of, in subscripts but not in their lookups."""
    for node in nodes:
        if isinstance(node, s.Last):
            if dim is None:
                fix = "Name the size with a shape line, such as shape x[N], and write N-1."
                raise TensorCalcError("nothing here says which axis last is the end of", node.span, fix)
            set_dim(node, dim)
        elif not isinstance(node, s.Read):
            _set_last(node.children(), dim)


def _caps(window: _Window) -> list[Guard]:
    """The conditions that bound an index from above by constants and sizes alone."""

    def is_cap(guard: Guard) -> bool:
        op, form = guard.cond({})
        [(index, a), *others] = _indices(form) or [(None, 0)]
        own = Dim not in (type(atom) for atom, _ in form.terms) or s.Last() not in guard.compare.walk()
        return op == ">=" and a < 0 and not others and own and index is guard.scope.get(window.node.name)

    return [guard for guard in window.guards if not has_lookup(guard.compare) and is_cap(guard)]


def _shortens(reach: _Reach, index: Index, coefficient: int) -> bool:
    """Whether a shifted read could leave its axis before the index has run over all of that axis."""
    form = reach.site.form(reach.axis, {})
    room = as_affine(combine([(last(reach.dim), 1), (form, -1)] if coefficient > 0 else [(form, 1)]))
    const, sizes = Bound(index, room).corner()
    if const >= 0 and not sizes.total() and all(a > 0 or i is index for i, a in _indices(room)):
        return False
    for cond in (guard.cond({}) for guard in reach.site.context.guards):
        for sign, gap in ((1, 0),) if cond.op == ">=" else ((1, 1), (-1, 1)) if cond.op == "!=" else ():
            spare = as_affine(combine([(room, 1), (cond.form, -sign)], gap))
            if (
                spare.const >= 0
                and all(isinstance(atom, Dim) for atom, _ in spare.terms)
                and not sum(a for _, a in spare.terms)
            ):
                return False
    return True

"""What one statement says of sizes: the axes that each index runs over whole, and what limits the other indices."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ...algebra.conditions import decide
from ...algebra.indices import Affine, Dim, Index, Sub, as_affine, combine, last
from ...errors import Span, TensorCalcError
from .. import tree as s
from ..printer import unparse
from ..sites import Guard, Site, Survey, dim_of, set_dim
from ..starts import Starts
from ..subscripts import has_lookup, linear
from .extents import Bound
from .inequalities import related


class Tie(NamedTuple):
    """Two dims that must agree, the place that says so, and the reason if it is worth giving."""

    first: Dim
    second: Dim
    span: Span | None
    reason: str = ""

    @property
    def because(self) -> str:
        return self.reason and f", because {self.reason}"


class Reach(NamedTuple):
    """One subscript of a site, and the dim of the axis that it reads."""

    site: Site
    axis: int
    dim: Dim

    @property
    def sub(self) -> s.Node:
        return self.site.subs[self.axis]

    def room(self, index: Index, dim: Dim, starts: Starts | None = None) -> Affine:
        """How far the subscript is from the end of an axis of size `dim` that it nears as the index grows."""
        form = self.site.form(self.axis, {})
        grows = _coefficients(form).get(index, 0) > 0
        seen = starts.reach(self.sub) if starts and (starts.axis, starts.forward) == (self.axis, not grows) else 0
        return as_affine(combine([(last(dim), 1), (form, -1)] if grows else [(form, 1)], seen))

    def shortens(self, dim: Dim) -> bool:
        """Whether the subscript could leave its axis before its index of this dim has run over all of that axis."""
        index = next(index for index in _coefficients(self.site.form(self.axis, {})) if index.dim is dim)
        room = self.room(index, self.dim)
        const, sizes = Bound(index, room).corner()
        if const >= 0 and not sizes.total() and all(a > 0 or i is index for i, a in _coefficients(room).items()):
            return False
        if any(_capped_dim(guard) is dim and dim in guard.owners for guard in self.site.context.guards):
            return False
        for op, form in (guard.cond({}) for guard in self.site.context.guards):
            for sign in {">=": [1], "!=": [1, -1], "==": []}[op]:
                spare, terms = as_affine(combine([(room, 1), (form, -sign)], op == "!="))
                if spare >= 0 and all(isinstance(atom, Dim) for atom, _ in terms) and not sum(a for _, a in terms):
                    return False
        return True


class Window(NamedTuple):
    """An index, the subscripts that may limit it, and its `caps`: upper bounds made of constants and size names.

    `tied` names the tensors of which it also runs over a whole axis; `left` is its axis of the defined tensor.
    """

    index: s.Index  # type: ignore[assignment]
    reaches: list[Reach]
    caps: list[Guard]
    tied: list[str]
    left: Dim | None

    def capped(self) -> list[Bound]:
        return [Bound(guard.scope[self.index.name], guard.cond({}).form) for guard in self.caps]

    def bounds(self, settled: Mapping[Dim, Dim], starts: Mapping[str, Starts]) -> list[Bound]:
        bounds = []
        for reach in self.reaches:
            context = reach.site.context
            index = context.scope[self.index.name]
            room = reach.room(index, settled[reach.dim], starts.get(reach.site.name))
            conds = [guard.cond({}) for guard in context.guards if not has_lookup(guard.compare)]
            bounds.append(Bound(index, room, tuple(related([c for c in conds if not decide(c)], _coefficients(room)))))
        return bounds


class Reading:
    """The ties and windows of one statement. It also says which axis each `last` is the end of.

    `sizes` has what shape lines say of each axis. `padded` has a tie that may be made for each bare index in a pad,
    and whether that pad has arithmetic on another axis. `shifted` has the dims of the indices and axes that meet in
    arithmetic or in a condition. `lagged` has a tie that may be made for each read shifted towards a start, if its
    index also stands bare in an axis.
    """

    def __init__(
        self,
        survey: Survey,
        axes: Mapping[str, tuple[Dim, ...]],
        starts: Mapping[str, Starts],
        sizes: Mapping[Dim, set[s.Node]],
    ) -> None:
        self._survey, self._axes, self._starts, self._sizes = survey, axes, starts, sizes
        self.ties: list[Tie] = []
        self.padded: list[tuple[Tie, bool]] = []
        self.lagged: list[Tie] = []
        self.shifted: list[Dim] = []
        self.windows: list[Window] = []
        self._left: dict[Dim, Dim] = {}
        self._whole: list[tuple[s.Index, Reach]] = []
        self._first_bare: dict[Dim, Dim] = {}  # for each index, the first axis in which it stands alone
        self._first_lagged: dict[Dim, Dim] = {}
        self._limits: dict[Dim, list[Reach]] = {}  # for each index, the subscripts that hold it in arithmetic
        self._looked_up: dict[s.Node, dict[Dim, None]] = {}  # for each lookup, the axes that it reads
        if isinstance(survey.statement, s.Define):
            self._read_target(survey.statement.target)
        for site in survey.sites:
            self._read_site(site)
        for guard in survey.guards:
            self.shifted += _index_dims(guard.compare)
            self._resolve_last(guard.compare)
        self._tie_or_limit()

    def _read_target(self, target: s.Read) -> None:
        survey = self._survey
        for sub, axis in zip(target.subs, self._axes[target.name]):
            _set_last([sub], axis)
            if index := survey.free.get(sub.name if isinstance(sub, s.Index) else ""):
                self.ties.append(Tie(index.dim, axis, sub.span))
                self._left[index.dim] = axis
        if survey.coverage:
            _set_last([survey.coverage.compare], self._axes[target.name][self._starts[target.name].axis])

    def _read_site(self, site: Site) -> None:
        pad = site.context.pad
        for axis, (sub, dim) in enumerate(zip(site.subs, self._axis_dims(site))):
            _set_last([sub], dim)
            if dim is None or isinstance(sub, s.Colon):
                continue
            reach = Reach(site, axis, dim)
            if isinstance(sub, s.Index) and site.is_lookup and self._is_fenced(reach):
                self.padded.append((_stands_in_both(sub, dim), False))
            elif isinstance(sub, s.Index) and pad:
                mixed = any(isinstance(other, s.Add | s.Mul | s.Read) for other in pad.body.children())
                self.padded.append((_stands_in_both(sub, dim), mixed))
            elif index := sub if isinstance(sub, s.Index) else None if pad else self._towards_start(reach):
                self._whole.append((index, reach))
                (self._first_bare if index is sub else self._first_lagged).setdefault(dim_of(index), dim)
            else:
                self.shifted += [dim, *_index_dims(sub)]
                lookups = [atom for atom in linear(sub)[1] if isinstance(atom, s.Read)]
                for lookup in lookups:
                    self._looked_up.setdefault(lookup, {})[dim] = None
                if not pad and not has_lookup(sub):
                    for own in _index_dims(sub):
                        self._limits.setdefault(own, []).append(reach)

    def _is_fenced(self, reach: Reach) -> bool:
        """Whether a condition keeps the index below the named size of this very axis: a lookup's way to be padded."""
        sizes, compares = self._sizes.get(reach.dim, ()), [guard.compare for guard in reach.site.context.guards]
        return any((compare.op, compare.left) == ("<", reach.sub) and compare.right in sizes for compare in compares)

    def _axis_dims(self, site: Site) -> Sequence[Dim | None]:
        """Each axis of a delta has the size of the bare index in the other, if there is one."""
        node = site.node
        if isinstance(node, s.Delta):
            return [sub.dim if isinstance(sub, s.Index) else None for sub in reversed(site.subs)]
        dims = self._axes[site.name]
        if isinstance(node, s.Call):
            whole = [dim for dim, sub in zip(dims, node.array.subs) if isinstance(sub, s.Colon)]
            by_letter: dict[str, Dim] = {}
            for letter, dim in zip(node.builtin.argument_axes[0], whole):
                if letter in by_letter:
                    self.ties.append(Tie(by_letter[letter], dim, node.span, f"{node.name} takes a square matrix"))
                by_letter[letter] = dim
        return dims

    def _towards_start(self, reach: Reach) -> s.Index | None:
        """The index of a read that is shifted towards its tensor's start, which sizes it if no bare one does."""
        starts, (shift, terms) = self._starts.get(reach.site.name), linear(reach.sub)
        index = next(iter(terms), None)
        shifts = starts and (starts.axis, starts.forward) == (reach.axis, shift < 0)
        return index if isinstance(index, s.Index) and terms == {index: 1} and (shifts or not shift) else None

    def _resolve_last(self, compare: s.Compare) -> None:
        """In a condition, `last` is the last position of the axis that its indices, or else its lookups, read."""
        atoms = [atom for side in compare.children() for atom in linear(side)[1]]
        if s.Last() not in atoms:
            return
        own = _index_dims(compare)
        shared = self._limits.get(own[0], []) if len(own) > 1 else []
        axes = [reach.dim for reach in shared if set(_index_dims(reach.sub)) == set(own)]
        axes = axes or [axis for dim in own for axis in self._axes_read_by(dim)]
        axes = list(dict.fromkeys(axes or [axis for atom in atoms for axis in self._looked_up.get(atom, ())]))
        self.ties += [Tie(axes[0], axis, compare.span, "last stands for the end of both") for axis in axes[1:]]
        _set_last([compare], axes[0] if axes else None)

    def _axes_read_by(self, dim: Dim) -> list[Dim]:
        if whole := self._first_bare.get(dim) or self._first_lagged.get(dim):
            return [whole]
        return [reach.dim for reach in self._limits.get(dim, ()) if reach.site.name] or [dim]

    def _tie_or_limit(self) -> None:
        """An index takes the size of each axis that it runs over, unless it also reads that axis further on."""
        survey, limits = self._survey, self._limits
        tied: dict[Dim, list[str]] = {}
        shortened = {
            (dim, reach.dim)
            for dim, reaches in limits.items()
            for reach in reaches
            if reach.site.name and reach.shortens(dim)
        }
        bare = {node.dim for node, reach in self._whole if node is reach.sub and (node.dim, reach.dim) not in shortened}
        bare.update(dim for dim, axis in self._left.items() if axis in self._sizes)
        for node, reach in self._whole:
            if (node.dim, reach.dim) in shortened:
                limits[dim_of(node)].append(reach)
            else:
                lags = node.dim in bare and linear(reach.sub)[0]
                (self.lagged if lags else self.ties).append(_stands_in_both(node, reach.dim))
                tied.setdefault(dim_of(node), []).append(reach.site.name)
        caps: dict[Dim, list[Guard]] = {}
        for guard in survey.guards:
            dim = _capped_dim(guard)
            if dim and not any(tied.get(dim, ())) and (dim in guard.owners or dim not in limits):
                caps.setdefault(dim, []).append(guard)
        caps = {dim: kept for dim, found in caps.items() if (kept := _sizing(dim, found))}
        for dim, node in {index.dim: node for node, index in reversed(survey.binders)}.items():
            if dim in limits or dim in caps:
                self.windows.append(
                    Window(node, limits.get(dim, []), caps.get(dim, []), tied.get(dim, []), self._left.get(dim))
                )


def _stands_in_both(index: s.Index, dim: Dim) -> Tie:
    return Tie(dim_of(index), dim, index.span, f"index {index.name} stands in both")


def _coefficients(form: Sub) -> dict[Index, int]:
    return {atom: a for atom, a in as_affine(form).terms if isinstance(atom, Index)}


def _index_dims(node: s.Node) -> list[Dim]:
    """The dims of the indices in a subscript or a condition, outside its lookups."""
    sides = node.children() if isinstance(node, s.Compare) else [node]
    return [dim_of(atom) for side in sides for atom in linear(side)[1] if isinstance(atom, s.Index)]


def _sizing(dim: Dim, caps: list[Guard]) -> list[Guard]:
    """The caps that size an index: its reduction's own, or else those on parts of the body, if they all agree."""
    own = [guard for guard in caps if dim in guard.owners]
    return own or (caps if len({unparse(guard.compare) for guard in caps}) == 1 else [])


def _capped_dim(guard: Guard) -> Dim | None:
    """The dim of the index that a condition bounds from above by constants and size names alone."""
    if any(isinstance(node, s.Read | s.Last) for node in guard.compare.walk()):
        return None
    op, form = guard.cond({})
    indices = list(_coefficients(form).items())
    return indices[0][0].dim if op == ">=" and len(indices) == 1 and indices[0][1] < 0 else None


def _set_last(nodes: Iterable[s.Node], dim: Dim | None) -> None:
    """Say which axis `last` is the end of, in subscripts but not in their lookups."""
    for node in nodes:
        if isinstance(node, s.Last):
            if dim is None:
                fix = "Name the size with a shape line, such as shape x[N], and write N-1."
                raise TensorCalcError("nothing here says which axis last is the end of", node.span, fix)
            set_dim(node, dim)
        elif not isinstance(node, s.Index | s.Read):
            _set_last(node.children(), dim)

"""What one statement says of sizes.

An index that stands bare in an axis has the size of that axis: a `SameSize`. An index that stands in arithmetic, as in
`x[i+1]`, or under an upper bound, as in `sum[k: k<3]`, is only limited: it has `IndexLimits`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...algebra.conditions import decide
from ...algebra.indices import Affine, Dim, affine_sum, index_coefficients, last
from ...algebra.prover import ANY_SIZES
from ...errors import Span, TensorCalcError
from .. import tree as s
from ..printer import unparse
from ..sites import Guard, Site, StatementReads, dim_of, set_dim
from ..starts import Starts
from ..subscripts import has_lookup, linear
from .inequalities import related
from .rules import Bound


class SameSize(NamedTuple):
    """Two dims that must agree, the place that says so, and the reason if it is worth giving."""

    first: Dim
    second: Dim
    span: Span | None
    reason: str = ""

    @property
    def because(self) -> str:
        return self.reason and f", because {self.reason}"


class PaddedIndex(NamedTuple):
    """A bare index in a pad, which takes the size of its axis only in some cases.

    `beside_arithmetic` tells the c of `pad(x[c,i-1])`, which may be a channel, from the i of `pad(x[i])`.
    """

    equality: SameSize
    beside_arithmetic: bool


class AxisRead(NamedTuple):
    """One subscript of a site, and the dim of the axis that it reads."""

    site: Site
    axis: int
    dim: Dim

    @property
    def sub(self) -> s.Node:
        return self.site.subs[self.axis]

    def bound(self, name: str, dim: Dim, starts: Starts | None) -> Bound:
        """What the read asks of the index `name`, once its axis has the size `dim`. It may run onto the `starts`."""
        context, form = self.site.context, self.site.form(self.axis, {})
        index = context.scope[name]
        rises = index_coefficients(form).get(index, 0) > 0
        nears_start = starts is not None and starts.axis == self.axis and starts.forward != rises
        room = Bound.of_subscript(index, form, dim, starts.visible(self.sub) if starts and nears_start else 0).room
        conds = [guard.cond({}) for guard in context.guards if not has_lookup(guard.compare)]
        undecided = [cond for cond in conds if not decide(cond)]
        return Bound(index, room, tuple(related(undecided, index_coefficients(room))))

    def shortens(self, dim: Dim) -> bool:
        """Whether the subscript could leave its axis before its index, of this dim, has run over all of that axis.

        `x[i+1]` does. `x[last-i]` does not, and nor does `x[i+1]` under the condition `i<last`.
        """
        form, guards = self.site.form(self.axis, {}), self.site.context.guards
        if any(_capped_dim(guard) is dim and dim in guard.owners for guard in guards):
            return False
        index = next(index for index in index_coefficients(form) if index.dim is dim)
        premises = [affine_sum((last(self.dim), 1), (index, -1))]
        for op, tested in (guard.cond({}) for guard in guards):
            if op == ">=":
                premises.append(tested)
            elif op == "!=":  # i!=last acts as i<last
                premises += [affine_sum((tested, sign), const=-1) for sign in (1, -1)]
        room = Bound.of_subscript(index, form, self.dim).room
        return not any(_nonnegative_at_equal_sizes(affine_sum((room, 1), (premise, -1))) for premise in premises)


def _nonnegative_at_equal_sizes(form: Affine) -> bool:
    """It is not yet known which sizes agree, so those that would cancel, as in `last - N`, are assumed to."""
    sizes = [a for atom, a in form.terms if isinstance(atom, Dim)]
    others = tuple((atom, a) for atom, a in form.terms if not isinstance(atom, Dim))
    return sum(sizes) == 0 and ANY_SIZES.nonnegative(Affine(form.const, others))


@dataclass
class IndexLimits:
    """What limits how far one index runs.

    - `reads`: the subscripts that it must keep in range.
    - `caps`: its upper bounds made of constants and size names, such as `k<3`.
    - `whole_tensors`: the tensors of which it also runs over a whole axis.
    - `target_axis`: its axis of the tensor that the statement defines, if it has one.
    """

    index: s.Index
    reads: list[AxisRead]
    caps: list[Guard]
    whole_tensors: list[str]
    target_axis: Dim | None

    def cap_bounds(self) -> list[Bound]:
        return [Bound(guard.scope[self.index.name], guard.cond({}).form) for guard in self.caps]

    def read_bounds(self, settled: Mapping[Dim, Dim], starts: Mapping[str, Starts]) -> list[Bound]:
        return [read.bound(self.index.name, settled[read.dim], starts.get(read.site.name)) for read in self.reads]


class SizeConstraints:
    """The `equalities` and `limits` of one statement. Making them also decides which axis each `last` is the end of.

    Two kinds of equality depend on the other statements, and are left for the inference to decide:

    - `padded`: of each bare index in a pad, with its axis.
    - `lagged`: of t with the axis of h in `w[t] * h[t-1]`, where h has a start and t also stands bare in an axis.

    `shifted` has the dims of the indices and axes that take part in arithmetic or in a condition.
    `declared` has what the shape lines say of each axis.
    """

    def __init__(
        self,
        line: StatementReads,
        axes: Mapping[str, tuple[Dim, ...]],
        starts: Mapping[str, Starts],
        declared: Mapping[Dim, set[s.Node]],
    ) -> None:
        self._line, self._axes, self._starts, self._declared = line, axes, starts, declared
        self.equalities: list[SameSize] = []
        self.padded: list[PaddedIndex] = []
        self.lagged: list[SameSize] = []
        self.shifted: list[Dim] = []
        self._whole_reads: list[tuple[s.Index, AxisRead]] = []  # x[i], and h[t-1] towards a start
        self._looked_up: dict[s.Node, dict[Dim, None]] = {}  # for each lookup, the axes that it reads
        # The keys of these are the dims of indices.
        self._target_axis: dict[Dim, Dim] = {}
        self._first_bare_axis: dict[Dim, Dim] = {}
        self._first_lagged_axis: dict[Dim, Dim] = {}
        self._limiting_reads: dict[Dim, list[AxisRead]] = {}
        self._whole_tensors: dict[Dim, list[str]] = {}

        if isinstance(line.statement, s.Define):
            self._add_target(line.statement.target)
        for site in line.sites:
            self._add_site(site)
        for guard in line.guards:
            self.shifted += _index_dims(guard.compare)
            self._resolve_last(guard.compare)
        self._equate_whole_reads()
        self.limits = self._index_limits()

    def _add_target(self, target: s.Read) -> None:
        line = self._line
        for sub, axis in zip(target.subs, self._axes[target.name]):
            _set_last([sub], axis)
            if index := line.free.get(sub.name if isinstance(sub, s.Index) else ""):
                self.equalities.append(SameSize(index.dim, axis, sub.span))
                self._target_axis[index.dim] = axis
        if line.region:
            _set_last([line.region.compare], self._axes[target.name][self._starts[target.name].axis])

    def _add_site(self, site: Site) -> None:
        pad = site.context.pad
        for axis, (sub, dim) in enumerate(zip(site.subs, self._axis_dims(site))):
            _set_last([sub], dim)
            if dim is None or isinstance(sub, s.Colon):
                continue
            read = AxisRead(site, axis, dim)
            if isinstance(sub, s.Index):
                self._add_bare(sub, read)
            elif not pad and (index := self._lagging_index(read)):
                self._whole_reads.append((index, read))
                self._first_lagged_axis.setdefault(dim_of(index), dim)
            else:
                self._add_arithmetic(read)

    def _add_bare(self, index: s.Index, read: AxisRead) -> None:
        if read.site.is_lookup and self._is_kept_below_size(read):
            self.padded.append(PaddedIndex(_stands_in_both(index, read.dim), False))
        elif pad := read.site.context.pad:
            has_arithmetic = any(isinstance(other, s.Add | s.Mul | s.Read) for other in pad.body.children())
            self.padded.append(PaddedIndex(_stands_in_both(index, read.dim), has_arithmetic))
        else:
            self._whole_reads.append((index, read))
            self._first_bare_axis.setdefault(dim_of(index), read.dim)

    def _add_arithmetic(self, read: AxisRead) -> None:
        indices = _index_dims(read.sub)
        self.shifted += [read.dim, *indices]
        for atom in linear(read.sub)[1]:
            if isinstance(atom, s.Read):
                self._looked_up.setdefault(atom, {})[read.dim] = None
        if not read.site.context.pad and not has_lookup(read.sub):
            for dim in indices:
                self._limiting_reads.setdefault(dim, []).append(read)

    def _is_kept_below_size(self, read: AxisRead) -> bool:
        """Whether this is like `label[k]` under `k<N`, with `shape label[N]`. That stands for a pad in a condition."""
        sizes = self._declared.get(read.dim, ())
        compares = (guard.compare for guard in read.site.context.guards)
        return any(compare.op == "<" and compare.left == read.sub and compare.right in sizes for compare in compares)

    def _axis_dims(self, site: Site) -> Sequence[Dim | None]:
        """The dim of each axis of a site. One of a delta has that of the bare index in the other, if there is one."""
        node = site.node
        if isinstance(node, s.Delta):
            return [sub.dim if isinstance(sub, s.Index) else None for sub in reversed(site.subs)]
        dims = self._axes[site.name]
        if isinstance(node, s.Call):
            whole = [dim for dim, sub in zip(dims, node.array.subs) if isinstance(sub, s.Colon)]
            by_letter: dict[str, Dim] = {}
            for letter, dim in zip(node.builtin.argument_axes[0], whole):
                if letter in by_letter:
                    reason = f"{node.name} takes a square matrix"
                    self.equalities.append(SameSize(by_letter[letter], dim, node.span, reason))
                by_letter[letter] = dim
        return dims

    def _lagging_index(self, read: AxisRead) -> s.Index | None:
        """The t of `h[t-1]`, if that is shifted towards a start of h, or of `x[t+0]`. These count as whole reads."""
        starts, (shift, terms) = self._starts.get(read.site.name), linear(read.sub)
        index = next(iter(terms), None)
        if not isinstance(index, s.Index) or terms != {index: 1}:
            return None
        is_towards_start = starts is not None and starts.axis == read.axis and starts.forward == (shift < 0)
        return index if is_towards_start or not shift else None

    def _resolve_last(self, compare: s.Compare) -> None:
        """In a condition, `last` is the last position of the axis that its indices, or else its lookups, read."""
        atoms = [atom for side in compare.children() for atom in linear(side)[1]]
        if s.Last() not in atoms:
            return
        indices = _index_dims(compare)
        reads = self._limiting_reads.get(indices[0], []) if len(indices) > 1 else []
        read_together = [read.dim for read in reads if set(_index_dims(read.sub)) == set(indices)]  # i+k<last, x[i+k]
        read_apart = [axis for dim in indices for axis in self._axes_read_by(dim)]
        looked_up = [axis for atom in atoms for axis in self._looked_up.get(atom, ())]
        axes = list(dict.fromkeys(read_together or read_apart or looked_up))
        reason = "last stands for the end of both"
        self.equalities += [SameSize(axes[0], axis, compare.span, reason) for axis in axes[1:]]
        _set_last([compare], axes[0] if axes else None)

    def _axes_read_by(self, dim: Dim) -> list[Dim]:
        if whole := self._first_bare_axis.get(dim) or self._first_lagged_axis.get(dim):
            return [whole]
        return [read.dim for read in self._limiting_reads.get(dim, ()) if read.site.name] or [dim]

    def _equate_whole_reads(self) -> None:
        """An index takes the size of each axis that it runs over, unless it also reads that axis further on.

        In `x[i+1] - x[i]`, i is shorter than x, and `x[i]` only limits it.
        """
        shortened = {
            (dim, read.dim)
            for dim, reads in self._limiting_reads.items()
            for read in reads
            if read.site.name and read.shortens(dim)
        }
        sized_without_lags = {dim for dim, axis in self._target_axis.items() if axis in self._declared}
        for index, read in self._whole_reads:
            if index is read.sub and (index.dim, read.dim) not in shortened:
                sized_without_lags.add(dim_of(index))
        for index, read in self._whole_reads:
            dim = dim_of(index)
            if (dim, read.dim) in shortened:
                self._limiting_reads[dim].append(read)
                continue
            is_optional = dim in sized_without_lags and linear(read.sub)[0] != 0
            (self.lagged if is_optional else self.equalities).append(_stands_in_both(index, read.dim))
            self._whole_tensors.setdefault(dim, []).append(read.site.name)

    def _index_limits(self) -> list[IndexLimits]:
        reads, whole = self._limiting_reads, self._whole_tensors
        possible_caps: dict[Dim, list[Guard]] = {}
        for guard in self._line.guards:
            dim = _capped_dim(guard)
            if dim is None or any(whole.get(dim, ())):  # a tensor's axis sizes the index; a delta has no name
                continue
            if dim in guard.owners or dim not in reads:
                possible_caps.setdefault(dim, []).append(guard)
        limits = []
        for dim, node in {index.dim: node for node, index in reversed(self._line.binders)}.items():
            caps = _sizing_caps(dim, possible_caps.get(dim, []))
            if dim in reads or caps:
                target_axis = self._target_axis.get(dim)
                limits.append(IndexLimits(node, reads.get(dim, []), caps, whole.get(dim, []), target_axis))
        return limits


def _stands_in_both(index: s.Index, dim: Dim) -> SameSize:
    return SameSize(dim_of(index), dim, index.span, f"index {index.name} stands in both")


def _index_dims(node: s.Node) -> list[Dim]:
    """The dims of the indices in a subscript or a condition, outside its lookups."""
    sides = node.children() if isinstance(node, s.Compare) else [node]
    return [dim_of(atom) for side in sides for atom in linear(side)[1] if isinstance(atom, s.Index)]


def _sizing_caps(dim: Dim, caps: list[Guard]) -> list[Guard]:
    """The caps that size an index: its reduction's own, or else those on parts of the body, if they all agree."""
    own = [guard for guard in caps if dim in guard.owners]
    return own or (caps if len({unparse(guard.compare) for guard in caps}) == 1 else [])


def _capped_dim(guard: Guard) -> Dim | None:
    """The dim of the index that a condition bounds from above by constants and size names alone."""
    if any(isinstance(node, s.Read | s.Last) for node in guard.compare.walk()):
        return None
    op, form = guard.cond({})
    indices = list(index_coefficients(form).items())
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

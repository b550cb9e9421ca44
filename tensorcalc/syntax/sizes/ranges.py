"""Which checks show that the spec, as written, reads nothing out of range. There are three kinds.

- x[i+1] depends on the sizes alone, so `Ranges.check` decides it before anything runs.
- E[k[n]] reads every entry of the input k, so a `LookupCheck` gives bounds for all of k.
- E[k[n]+1], or E[k[n]] under a condition, needs an `EntryCheck`: the plan counts the reads that are out of range.

The last two are only described here. The runner, or an exported module, carries them out.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from ...algebra import build
from ...algebra.conditions import Cond, compare
from ...algebra.indices import Affine, Dim, Index, Lookup, Sub, as_affine, atoms_in, indices_in, last, shifted
from ...algebra.nodes import Expr
from ...errors import Span, TensorCalcError
from .. import tree as s
from ..dependencies import Dependencies
from ..printer import unparse
from ..sites import Site, StatementReads
from ..starts import Starts
from ..subscripts import has_lookup
from .inequalities import first_solution


class LookupCheck(NamedTuple):
    """Every entry of the input `name` must be a whole number from `low` to `high`; None is no bound."""

    name: str
    low: int | None
    high: int | None
    message: str
    span: Span | None


class EntryCheck(NamedTuple):
    """For a subscript such as k[n]+1: a scalar that counts its reads out of range, and the refusal if there are any."""

    reads_outside: Expr
    message: str
    span: Span | None


class _Subscript(NamedTuple):
    """A subscript that could leave its axis."""

    site: Site
    axis: int
    dim: Dim
    line: StatementReads

    @property
    def sub(self) -> s.Node:
        return self.site.subs[self.axis]

    @property
    def place(self) -> str:
        node = self.site.node
        name = self.site.name if isinstance(node, s.Read | s.Call) else unparse(node)
        return f"axis {self.axis} of {name}"

    def is_never_read(self, sizes: Mapping[Dim, int]) -> bool:
        """Whether it stands inside an index of size 0."""
        return any(sizes.get(index.dim) == 0 for index in self.site.context.scope.values())


class Ranges:
    """The range checks of each definition. Each method covers the named tensors and all that they read."""

    def __init__(
        self,
        reads: Mapping[str, list[StatementReads]],
        dims: Mapping[str, tuple[Dim, ...]],
        starts: Mapping[str, Starts],
        dependencies: Dependencies,
    ) -> None:
        self._reached = dependencies.reached
        self._reads, self._dims, self._starts = reads, dims, starts
        self._static: dict[str, list[_Subscript]] = {}  # by definition: those that the sizes decide
        self._dynamic: dict[str, list[_Subscript]] = {}  # by definition: those that need an EntryCheck
        self._whole: dict[str, dict[Dim, _Subscript]] = {}  # by integer input: the axes that all its entries index
        for name, group in reads.items():
            uses = [use for line in group for use in self._uses(line)]
            in_starts: dict[tuple[str, Dim], list[_Subscript]] = {}
            for use in uses:
                if isinstance(use.sub, s.Read) and use.line is not group[0]:
                    in_starts.setdefault((use.sub.name, use.dim), []).append(use)
            for use in uses:
                if isinstance(use.sub, s.Read) and self._reads_whole_input(
                    use, in_starts.get((use.sub.name, use.dim), [])
                ):
                    self._whole.setdefault(use.sub.name, {}).setdefault(use.dim, use)
                elif any(map(has_lookup, [use.sub, *(guard.compare for guard in use.site.context.guards)])):
                    self._dynamic.setdefault(name, []).append(use)
                else:
                    self._static.setdefault(name, []).append(use)
        self.within = {name: tuple(uses) for name, uses in self._whole.items()}
        """For each integer input, the sizes that all its entries are checked to be below."""

    def _uses(self, line: StatementReads) -> Iterator[_Subscript]:
        """The subscripts of a statement that could leave their axis: all but plain indices, and those under pad."""
        for site in line.sites:
            for axis, sub in enumerate(() if site.context.pad else site.subs):
                if site.name:
                    dim = self._dims[site.name][axis]
                    if not isinstance(sub, s.Colon) and not (isinstance(sub, s.Index) and sub.dim is dim):
                        yield _Subscript(site, axis, dim, line)
                elif isinstance(other := site.subs[1 - axis], s.Index) and other.dim and has_lookup(sub):
                    # In delta[i, k[n]], the lookup must be a value that i can take.
                    yield _Subscript(site, axis, other.dim, line)

    def _reads_whole_input(self, use: _Subscript, in_starts: list[_Subscript]) -> bool:
        """Whether a lookup reads every entry of its input.

        In a recurrence, the same lookup `in_starts` may read the rest: y[0] = E[k[0]] beside y[t] = y[t-1] * E[k[t]].
        """
        lookup, region = use.sub, use.line.region
        assert isinstance(lookup, s.Read)
        if not self._reads_all(use, lookup):
            return False
        if region is None or region.compare.left not in lookup.subs:
            return True
        assert isinstance(use.line.statement, s.Define)
        starts, time = self._starts[use.line.statement.target.name], lookup.subs.index(region.compare.left)
        positions = {
            starts.at(other.sub.subs[time])
            for other in in_starts
            if isinstance(other.sub, s.Read) and self._reads_all(other, other.sub, time)
        }
        return all(at in positions for at in starts.given if not starts.is_outside(at))

    def _reads_all(self, use: _Subscript, lookup: s.Read, but: int | None = None) -> bool:
        """Whether each axis of the lookup, `but` one, has its own index, and no condition can exclude an entry.

        j != k[n] excludes none, since some j meets it. n > 0 does.
        """
        subs = [(sub, dim) for axis, (sub, dim) in enumerate(zip(lookup.subs, self._dims[lookup.name])) if axis != but]
        if len(set(subs)) < len(subs) or not all(isinstance(sub, s.Index) and sub.dim is dim for sub, dim in subs):
            return False
        own = {use.site.context.scope[sub.name] for sub, _ in subs if isinstance(sub, s.Index)}
        conds = [guard.cond({}) for guard in use.site.context.guards if guard is not use.line.region]
        return all(cond.op == "!=" and not own.issuperset(cond.indices) for cond in conds)

    def _outside(self, use: _Subscript) -> list[list[Cond]]:
        """The conditions for the subscript to be read before its axis, and those for after it."""
        form, starts = use.site.form(use.axis, self.within), self._starts.get(use.site.name)
        before = after = 0
        if starts and starts.axis == use.axis:
            before, after = (starts.visible(use.sub), 0) if starts.forward else (0, starts.visible(use.sub))
        guards = [guard.cond(self.within) for guard in use.site.context.guards]
        ends = [compare(form, "<", Affine(-before)), compare(form, ">", shifted(last(use.dim), after))]
        return [[end, *guards] for end in ends]

    def check(self, names: Iterable[str], sizes: Mapping[Dim, int]) -> None:
        """Refuse sizes at which a subscript is out of range."""
        for use in (use for name in self._reached(names) for use in self._static.get(name, ())):
            if use.is_never_read(sizes):
                continue
            form = use.site.form(use.axis, {})
            for conds in self._outside(use):
                if use.dim not in sizes or not _is_known([form, *(cond.form for cond in conds)], sizes, ()):
                    continue
                try:
                    point = first_solution(conds, sizes)
                except TensorCalcError as error:
                    raise TensorCalcError(error.cause, use.site.node.span, error.fix) from None
                if point is not None:
                    raise _out_of_range(use, _position(form, point, sizes), sizes)

    def lookup_checks(self, names: Iterable[str], sizes: Mapping[Dim, int]) -> list[LookupCheck]:
        """What each integer input must satisfy as a whole."""
        found = {
            site.name: site
            for name in self._reached(names)
            for line in self._reads.get(name, ())
            for site in line.lookups
        }
        checks = []
        for name, site in found.items():
            cause = f"{name} is used in a subscript or a condition, so it must hold whole numbers"
            whole = self._whole.get(name, {})
            known = [use for dim, use in whole.items() if dim in sizes]
            if known:
                use = min(known, key=lambda use: sizes[use.dim])
                message = f"{cause} from 0 to {sizes[use.dim] - 1}: {use.place} has size {sizes[use.dim]}"
                checks.append(LookupCheck(name, 0, sizes[use.dim] - 1, message, use.sub.span))
            else:
                checks.append(
                    LookupCheck(name, 0 if whole else None, None, cause + " from 0" * bool(whole), site.node.span)
                )
        return checks

    def _entry_conditions(
        self, names: Iterable[str], sizes: Mapping[Dim, int] | None, given: Container[str] | None
    ) -> Iterator[tuple[list[list[Cond]], str, Span | None]]:
        """For each subscript that needs an `EntryCheck`: its `_outside` conditions, the refusal, and its place."""
        for use in (use for name in self._reached(names) for use in self._dynamic.get(name, ())):
            ends = self._outside(use)
            if sizes is not None and use.is_never_read(sizes):
                continue
            if _is_known([cond.form for conds in ends for cond in conds], sizes, given):
                size = f", which has size {sizes[use.dim]}" if sizes and use.dim in sizes else ""
                yield ends, f"the subscript {unparse(use.sub)} falls outside {use.place}{size}", use.sub.span

    def entry_checks(
        self, names: Iterable[str], sizes: Mapping[Dim, int] | None = None, given: Container[str] | None = None
    ) -> list[EntryCheck]:
        """For each other use of a lookup, a scalar that counts its reads out of range, and what to say if any are.

        Those that need a size outside `sizes`, or an input outside `given`, are left out.
        """
        checks = [
            EntryCheck(build.add(*[build.contract([], _all_indices(conds), conds) for conds in ends]), message, span)
            for ends, message, span in self._entry_conditions(names, sizes, given)
        ]
        return [check for check in checks if check.reads_outside.coef]

    def general_checks(
        self, names: Iterable[str], sizes: Container[Dim], given: Container[str]
    ) -> Iterator[tuple[list[Index], list[Cond], str]]:
        """For exported code, which learns the sizes later: each way to be out of range, but for a `LookupCheck`.

        Each is some indices, conditions that no values of them may meet, and the refusal.
        """
        for use in (use for name in names for uses in (self._static, self._dynamic) for use in uses.get(name, ())):
            for conds in self._outside(use):
                indices = list(dict.fromkeys([*use.site.context.scope.values(), *_all_indices(conds)]))
                if _is_known([*indices, *(cond.form for cond in conds)], sizes, given):
                    yield indices, conds, f"the subscript {unparse(use.sub)} falls outside {use.place}"


LOOKUP_FIX = "Positions count from 0 and never wrap around. To skip an entry, use a condition or pad(…)."


def _all_indices(conds: Iterable[Cond]) -> list[Index]:
    return list(dict.fromkeys(index for cond in conds for index in cond.indices))


def _is_known(forms: Iterable[Sub], sizes: Container[Dim] | None, given: Container[str] | None) -> bool:
    """Whether all the sizes and integer inputs in the forms are at hand; None stands for all."""
    return all(
        given is None or atom.name in given
        if isinstance(atom, Lookup)
        else sizes is None or (atom.dim if isinstance(atom, Index) else atom) in sizes
        for atom in atoms_in(forms)
    )


def _position(form: Sub, point: Mapping[Index, int], sizes: Mapping[Dim, int]) -> int:
    """The value of a subscript with no lookup. An index that the point lacks is 0."""
    const, terms = as_affine(form)
    values: dict[object, int] = dict([*sizes.items(), *point.items()])
    return const + sum(a * values.get(atom, 0) for atom, a in terms)


def _out_of_range(use: _Subscript, position: int, sizes: Mapping[Dim, int]) -> TensorCalcError:
    read = unparse(use.site.node)
    sub = unparse(s.Compare(">=", use.sub, s.Number(0)) if position < 0 else s.Compare("<=", use.sub, s.Last()))
    fix = f"Pass a longer array, or write pad({read}) to read zero there."
    if indices_in([use.site.form(use.axis, {})]):
        fix = f"Nothing wraps around. Exclude it with the condition {sub}, or write pad({read}) to read zero there."
    cause = f"{read} reads position {position} of {use.place}, which has size {sizes[use.dim]}"
    return TensorCalcError(cause, use.site.node.span, fix)

"""Which axes must have one size, and where each size comes from.

Every axis, index and size name has an initial dim of its own. Union-find joins those that must agree, and each group
becomes one Dim. A group gets a `Rule` if shifted subscripts or upper bounds limit its indices.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from ...algebra.indices import Affine, Dim, Index
from ...errors import Span, TensorCalcError
from .. import tree as s
from ..names import Names
from ..partition import Partition
from ..sites import StatementReads, dim_of, set_dim
from ..starts import Starts
from .constraints import IndexLimits, SameSize, SizeConstraints
from .rules import Bound, Rule


class _Priority(IntEnum):
    """What may size an index, best first."""

    OWN_READS = 0  # y[i] = x[i+1]: the shifted reads of an index that runs over no whole axis, outside its own cycle
    CAP = 1  # sum[k: k<3]
    PADDED_AXIS = 2  # pad(x[i])
    OTHER_READS = 3  # y[i] * x[i+1]: the shifted reads of an index that also runs over a whole axis


@dataclass
class _SizeCandidate:
    """Something that may size an index: its limits, or an axis that it reads padded."""

    priority: _Priority
    index: s.Index
    source: IndexLimits | Dim


class Inference:
    """After `infer`, `settled` maps each initial dim to the Dim of its group, and `rules` has the sizes that follow.

    `axes`, `named` and `indices` hold the initial dims. With `equalities` and `compares`, they serve error messages.
    """

    def __init__(self, names: Names, starts: Mapping[str, Starts]) -> None:
        self.names, self.starts = names, starts
        self.axes = {
            name: tuple([Dim(f"{name}.{axis}") for axis in range(len(read.subs))])
            for name, read in names.tensors.items()
        }
        self.named: dict[str, Dim] = {}
        self.indices: dict[Dim, s.Index] = {}
        self.equalities: list[SameSize] = []
        self.compares: list[s.Compare] = []
        self.settled: dict[Dim, Dim] = {}
        self.rules: list[Rule] = []
        self._classes = Partition[Dim]()
        self._fixed: dict[Dim, int] = {}
        self._declared: dict[Dim, set[s.Node]] = {}
        self._cycles: dict[str, Mapping[str, int]] = {}
        self._times: list[Dim] = []
        for read in names.declared["shape"]:
            for axis, size in zip(self.axes[read.name], read.subs):
                if isinstance(size, s.Number) or (isinstance(size, s.Size) and size.name != "_"):
                    other = self.size(size.name) if isinstance(size, s.Size) else self._constant(int(size.value))
                    self._equate(SameSize(axis, other, size.span, "a shape line says so"))
                    self._declared.setdefault(axis, set()).add(size)
        for read in names.declared["symmetric"]:
            *_, row, column = self.axes[read.name]
            self._equate(SameSize(row, column, read.span, f"{read.name} is symmetric"))

    def size(self, name: str) -> Dim:
        """The initial dim of a size name."""
        return self.named.get(name) or self.named.setdefault(name, Dim(name))

    def join_shapes(self, names: Sequence[str], span: Span | None) -> None:
        """Give tensors one shape, as shape lines would."""
        for first, *others in zip(*(self.axes[name] for name in names)):
            self._declared.update({axis: set() for axis in (first, *others)})
            for other in others:
                self._equate(SameSize(first, other, span, "the two sides of a claim have one shape"))

    def join_times(self, time: Mapping[str, int], span: Span | None) -> None:
        """Give one length to the members of a recurrence. `time` has the time axis of each."""
        first, *others = (self.axes[name][axis] for name, axis in time.items())
        self._times.append(first)
        self._cycles.update(dict.fromkeys(time, time))
        for other in others:
            self._equate(SameSize(first, other, span, "a recurrence has one length"))

    def infer(self, lines: Sequence[StatementReads], inputs: Iterable[str]) -> None:
        """Make one Dim of each group, put it in the statements in place of its members, and state the rules."""
        statements = [self._add_statement(line) for line in lines]
        input_axes = [dim for name in inputs for dim in self.axes[name]]
        self._equate_lagged(statements, input_axes)
        self._equate_channels(statements)
        candidates = self._candidates(lines, statements, input_axes)
        self._settle(input_axes)
        for line in lines:
            for node in line.sized:
                set_dim(node, self.settled[dim_of(node)])
            for _, index in line.binders:
                index.dim = self.settled[index.dim]
        self._state_rules(candidates, {self.settled[dim] for dim in input_axes})
        self._state_facts()

    def _settle(self, input_axes: list[Dim]) -> None:
        """Name each group after its first member: a size name, an input's axis, another axis, or else an index."""
        timed, uses = self._roots(self._times), Counter[str]()
        all_axes = [dim for axes in self.axes.values() for dim in axes]
        for dim in [*self.named.values(), *input_axes, *all_axes, *self.indices]:
            root = self._classes[dim]
            if root not in self.settled:
                uses[dim.name] += 1
                name = f"{dim.name}#{uses[dim.name]}" if dim in self.indices else dim.name
                self.settled[root] = Dim(name, self._fixed.get(root), root in timed)
            self.settled[dim] = self.settled[root]

    def _add_statement(self, line: StatementReads) -> SizeConstraints:
        for site in line.sites:
            if isinstance(site.node, s.LeviCivita) and site.name not in self.axes:
                self.axes[site.name] = (self._constant(len(site.subs)),) * len(site.subs)
        for node, index in line.binders:
            self.indices.setdefault(index.dim, node)
        self.compares += [guard.compare for guard in line.guards]
        constraints = SizeConstraints(line, self.axes, self.starts, self._declared)
        for equality in constraints.equalities:
            self._equate(equality)
        return constraints

    def _constant(self, size: int) -> Dim:
        dim = Dim(str(size))
        self._fixed[dim] = size
        return dim

    def _roots(self, dims: Iterable[Dim]) -> set[Dim]:
        return {self._classes[dim] for dim in dims}

    def _equate(self, equality: SameSize) -> None:
        a, b = self._classes[equality.first], self._classes[equality.second]
        if a is b:
            return
        self.equalities.append(equality)
        self._classes.join(a, b)
        if a in self._fixed and self._fixed.setdefault(b, self._fixed[a]) != self._fixed[a]:
            cause = f"the sizes {self._fixed[a]} and {self._fixed[b]} must agree" + equality.because
            note = self.names.constant_note(
                t.span for t in self.equalities if self._classes[t.first] is self._classes[b]
            )
            raise TensorCalcError(cause, equality.span, "Correct a shape line, or look for swapped subscripts." + note)

    def _equate_lagged(self, statements: list[SizeConstraints], input_axes: list[Dim]) -> None:
        """In `w[t] * h[t-1]`, t runs over all of h, unless both t and h have a known size without that."""
        timed = self._roots(self._times)
        known = [*input_axes, *self._fixed]
        for limits in (limits for statement in statements for limits in statement.limits):
            dim = dim_of(limits.index)
            is_guarded = any(read.site.context.guards for read in limits.reads)
            if self._has_only_shifted_reads(limits) and not is_guarded and self._classes[dim] not in timed:
                known.append(dim)  # it will get a strict rule
        lagged = [equality for statement in statements for equality in statement.lagged]
        indices, axes = [equality.first for equality in lagged], [equality.second for equality in lagged]
        for dims in (indices, axes):  # an index that gains a size can pass it on to an axis
            roots = self._roots(known)
            needed = [equality for equality, dim in zip(lagged, dims) if self._classes[dim] not in roots]
            for equality in needed:
                self._equate(equality)

    def _has_only_shifted_reads(self, limits: IndexLimits) -> bool:
        """Whether nothing else in its statement, or in a shape line for its target, speaks of the index's size."""
        return not (limits.whole_tensors or limits.caps or limits.target_axis in self._declared)

    def _equate_channels(self, statements: list[SizeConstraints]) -> None:
        """In `pad(x[c,i-1])`, c has the size of its axis if neither is ever shifted: it is then a channel."""
        padded = [index for statement in statements for index in statement.padded]
        positional = self._roots(dim for statement in statements for dim in statement.shifted)
        for equality, beside_arithmetic in padded:
            if not beside_arithmetic:  # the pad can only be there for this index
                positional |= self._roots([equality.first, equality.second])
        for equality, _ in padded:
            roots = self._roots([equality.first, equality.second])
            numbers = {self._fixed[root] for root in roots if root in self._fixed}
            if positional.isdisjoint(roots) and len(numbers) < 2:
                self._equate(equality)

    def _candidates(
        self, lines: Sequence[StatementReads], statements: list[SizeConstraints], input_axes: list[Dim]
    ) -> list[_SizeCandidate]:
        """What may size each index, best first.

        A plain cap or a padded axis becomes an equality at once, unless a size name could still overrule it.
        """
        own, capped, others = list[IndexLimits](), list[IndexLimits](), list[IndexLimits]()
        for line, statement in zip(lines, statements):
            cycle = self._cycles.get(line.statement.target.name, {}) if isinstance(line.statement, s.Define) else {}
            for limits in statement.limits:
                if limits.caps:
                    capped.append(limits)
                elif all(name in cycle for name in limits.whole_tensors):
                    own.append(limits)
                else:
                    others.append(limits)
        sized = self._roots([*input_axes, *self._fixed, *(dim_of(limits.index) for limits in own)])
        named = self._roots(self.named.values())
        candidates = [_SizeCandidate(_Priority.OWN_READS, limits.index, limits) for limits in own]
        for limits in capped:
            root = self._classes[dim_of(limits.index)]
            if root not in sized:
                if root not in named and (size := self._capped_size(limits)):
                    span = limits.caps[0].compare.span
                    self._equate(SameSize(dim_of(limits.index), size, span, "this bound is the index's size"))
                else:
                    candidates.append(_SizeCandidate(_Priority.CAP, limits.index, limits))
            sized.add(self._classes[root])
        for equality, _ in (index for statement in statements for index in statement.padded):
            root = self._classes[equality.first]
            if root not in sized and root in named:
                candidates.append(_SizeCandidate(_Priority.PADDED_AXIS, self.indices[equality.first], equality.second))
                sized.add(root)
            elif root not in sized:
                self._equate(equality)
        return candidates + [_SizeCandidate(_Priority.OTHER_READS, limits.index, limits) for limits in others]

    def _capped_size(self, limits: IndexLimits) -> Dim | None:
        """The size that `k<3` or `k<N` names, if that is the index's one cap."""
        match [cap.end() for cap in limits.cap_bounds()]:
            case [(Affine(const, ()), divisor)]:
                return self._constant(max(const // divisor, 0))
            case [(Affine(0, ((Dim() as size, 1),)), 1)]:
                return size
        return None

    def _state_rules(self, candidates: list[_SizeCandidate], input_dims: set[Dim]) -> None:
        """After `y[i] = x[i+1]`, every use of y must agree with the size found here: the rule is strict.

        Any other candidate sizes only what nothing else does, together with those of the same priority.
        """
        fallbacks: dict[Dim, tuple[_SizeCandidate, list[Bound]]] = {}
        for candidate in candidates:
            dim, source = dim_of(candidate.index), candidate.source
            if isinstance(source, Dim):
                index = Index(dim)
                bounds, may_be_strict = [Bound.of_subscript(index, index, self.settled[source])], False
            else:
                bounds = source.cap_bounds() or source.read_bounds(self.settled, self.starts)
                may_be_strict = self._has_only_shifted_reads(source) and not dim.time
            bounds = [bound for bound in bounds if bound.gives_size]
            if not bounds:
                continue
            if may_be_strict and not any(bound.conds for bound in bounds):
                self.rules.append(Rule(dim, tuple(bounds), True, candidate.index))
            elif dim not in input_dims and dim.fixed is None:
                best, kept = fallbacks.setdefault(dim, (candidate, []))
                if candidate.priority == best.priority:
                    kept += bounds
        strict = {rule.dim for rule in self.rules}
        for dim, (best, kept) in fallbacks.items():
            if dim not in strict:
                self.rules.append(Rule(dim, tuple(kept), False, best.index))

    def _state_facts(self) -> None:
        """Record the bounds that hold in every call. A size given by name overrules a rule that is not strict."""
        named = {self.settled[dim] for dim in self.named.values()}
        for rule in self.rules:
            if rule.strict or rule.dim not in named:
                facts = [bound.fact for bound in rule.bounds if not bound.conds]
                rule.dim.facts = tuple(dict.fromkeys([*rule.dim.facts, *facts]))

"""From the shapes of a call's inputs to the value of every size."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...algebra.indices import Dim
from ...errors import TensorCalcError
from .. import tree as s
from ..advice import underscored
from ..printer import unparse
from ..sites import dim_of
from ..subscripts import linear
from .constraints import SameSize
from .inference import Inference
from .rules import Rule


class _Source(NamedTuple):
    """What gave a size its value: in words, and as the dim that the axis or size name had before inference.

    Inference merges the dims that must be equal into one. Each of those it merged is a `member`.
    """

    words: str
    member: Dim | None = None


class Shapes:
    """The sizes of a spec, and what determines each.

    `dims` has the axes of each tensor, and `named` the size names. A size gets its value from being fixed, from the
    inputs' axes that are its `carriers`, from being passed by name, or from its `rules`.
    """

    def __init__(self, inference: Inference, inputs: Sequence[str]) -> None:
        self._inference = inference
        settled = inference.settled
        self.dims = {name: tuple([settled[dim] for dim in axes]) for name, axes in inference.axes.items()}
        self.named = {name: settled[dim] for name, dim in inference.named.items()}
        self.names = {dim: name for name, dim in reversed(self.named.items())}
        self.all = tuple(dict.fromkeys(settled.values()))
        self._fixed = {dim: dim.fixed for dim in self.all if dim.fixed is not None}
        self.rules: dict[Dim, list[Rule]] = {}
        self._rules_needing: dict[Dim, list[Rule]] = {}
        for rule in inference.rules:
            self.rules.setdefault(rule.dim, []).append(rule)
            for dim in rule.needs:
                self._rules_needing.setdefault(dim, []).append(rule)
        self.carriers: dict[Dim, list[tuple[str, int]]] = {}
        for name in inputs:
            for axis, dim in enumerate(self.dims[name]):
                self.carriers.setdefault(dim, []).append((name, axis))

    def can_be_given(self, dim: Dim) -> bool:
        """Whether a call can give this size, by an input's shape or by name."""
        return dim in self.carriers or dim in self.names

    def rules_from(self, dims: Iterable[Dim]) -> Iterator[Rule]:
        """The rules that can be applied once these sizes are known, each after those whose results it needs."""
        known, applied = {*self._fixed, *dims}, set[Rule]()
        pending = list(self._inference.rules)
        for rule in pending:
            if rule not in applied and known.issuperset(rule.needs):
                applied.add(rule)
                yield rule
                if rule.dim not in known:
                    known.add(rule.dim)
                    pending += self._rules_needing.get(rule.dim, ())

    @functools.cached_property
    def free(self) -> tuple[Dim, ...]:
        """Sizes that a caller can choose, and from which all others follow."""
        choosable = [dim for dim in self.all if dim.fixed is None and self.can_be_given(dim)]
        free = [dim for dim in choosable if dim not in self.rules]
        known = {*free, *(rule.dim for rule in self.rules_from(free))}
        for dim in choosable:
            if dim not in known:  # its rules need a size that they themselves lead to
                free.append(dim)
                known = {*free, *(rule.dim for rule in self.rules_from(free))}
        return tuple(free)

    def resolve(
        self, shapes: Mapping[str, Sequence[int]], given: Mapping[str, int], needed: Iterable[Dim] = ()
    ) -> dict[Dim, int]:
        """Every size that follows from the inputs' shapes and the sizes given by name, `needed` ones included."""
        known = dict(self._fixed)
        sources: dict[Dim, _Source] = {}
        inference = self._inference

        def learn(member: Dim, size: int, words: str) -> None:
            dim = inference.settled[member]
            if dim not in known:
                known[dim], sources[dim] = size, _Source(words, member)
            elif known[dim] != size:
                raise self._clash(sources.get(dim), known[dim], _Source(words, member))

        for name, shape in shapes.items():
            if len(shape) != len(self.dims[name]):
                raise self._wrong_rank(name, tuple(shape))
            for axis, (member, size) in enumerate(zip(inference.axes[name], shape)):
                learn(member, size, f"axis {axis} of {name} has size {size}")
        for name, size in given.items():
            learn(inference.named[name], size, f"{name} is given as {size}")
        return self._completed(known, needed, sources)

    def complete(self, chosen: Mapping[Dim, int], needed: Iterable[Dim] = ()) -> dict[Dim, int]:
        """Every size that follows from a choice of the `free` ones, `needed` ones included."""
        return self._completed(self._fixed | dict(chosen), needed, {})

    def _completed(
        self, known: dict[Dim, int], needed: Iterable[Dim], sources: Mapping[Dim, _Source]
    ) -> dict[Dim, int]:
        for rule in self.rules_from(known):
            if rule.dim not in known:
                known[rule.dim] = rule.size(known)
            elif rule.strict and (size := rule.size(known)) != known[rule.dim]:
                raise self._broken_rule(rule, size, known, sources)
        self._require(known, needed)
        return known

    # Refusals

    def _wrong_rank(self, name: str, shape: tuple[int, ...]) -> TensorCalcError:
        use, rank = self._inference.names.tensors[name], len(self.dims[name])
        wanted = {0: "a single number", 1: "an array with 1 axis"}.get(rank, f"an array with {rank} axes")
        cause = f"{name} has shape {shape}, but the spec reads it as {unparse(use)}"
        fix = f"Pass {wanted}, or write one subscript for each of its axes."
        if len(shape) - shape.count(1) == rank < len(shape):
            fix = f"Drop the axes of size 1 with {name}.squeeze(), or write one subscript for each axis."
        return TensorCalcError(cause, use.span, self._underscore_advice(use) + fix)

    def _underscore_advice(self, node: s.Node, indices: Iterable[str] | None = None) -> str:
        """The fix for W_ij, if the statement that holds the node may have that mistake."""
        if indices is None and not underscored(node):
            return ""
        holders = (line for line in self._inference.names.source if any(part.span is node.span for part in line.walk()))
        return underscored(next(holders, node), indices)

    def _clash(self, first: _Source | None, size: int, second: _Source) -> TensorCalcError:
        """The error for two sources that disagree on a size. `first` is None if the spec itself fixes it."""
        fix = "Pass arrays that agree, or look for swapped subscripts. A size of 1 does not broadcast."
        assert second.member
        path = self._path(second.member, first.member if first else None)
        fix += self._inference.names.constant_note(equality.span for equality in path)
        equality = next((equality for equality in path if equality.reason), path[0] if path else None)
        if first is None:
            span = path[-1].span if path else None
            return TensorCalcError(f"{second.words}, but the spec fixes it at {size}", span, fix)
        because = equality.because if equality and len(path) <= 2 else ""
        return TensorCalcError(
            f"{first.words} and {second.words}, but they must agree{because}", equality and equality.span, fix
        )

    def _path(self, start: Dim, goal: Dim | None) -> list[SameSize]:
        """The shortest chain of equalities from `start` to `goal`, or to a literal size if `goal` is None."""
        neighbours: dict[Dim, list[tuple[Dim, SameSize]]] = {}
        for equality in self._inference.equalities:
            neighbours.setdefault(equality.first, []).append((equality.second, equality))
            neighbours.setdefault(equality.second, []).append((equality.first, equality))
        back: dict[Dim, tuple[Dim, SameSize]] = {}
        reached = [start]
        for dim in reached:
            if dim is goal or (goal is None and dim.name.isdigit()):
                path = []
                while dim is not start:
                    dim, equality = back[dim]
                    path.append(equality)
                return path[::-1]
            for other, equality in neighbours.get(dim, ()):
                if other is not start and other not in back:
                    back[other] = dim, equality
                    reached.append(other)
        return []

    def _broken_rule(
        self, rule: Rule, size: int, known: Mapping[Dim, int], sources: Mapping[Dim, _Source]
    ) -> TensorCalcError:
        other = sources[rule.dim].words if rule.dim in sources else f"elsewhere its axis has size {known[rule.dim]}"
        basis = " and ".join(sources[dim].words for dim in rule.needs if dim in sources)
        return TensorCalcError(
            f"index {rule.index.name} has size {size}, which is as far as keeps its subscripts in range, but {other}",
            rule.index.span,
            (f"Here {basis}. " if basis else "")
            + "Pass arrays that agree. To run over less, give the tensor a shape line; to run over more, use pad(…).",
        )

    def _require(self, known: Mapping[Dim, int], needed: Iterable[Dim]) -> None:
        """Refuse if a needed size is unknown, and say what would determine it."""
        missing = [dim for dim in needed if dim not in known][:1]
        seen = set(missing)
        # The list grows: the first unknown size, then the unknown sizes that its rules need.
        for dim in missing:
            more = [other for rule in self.rules.get(dim, ()) for other in rule.needs if other not in known]
            missing += [other for other in dict.fromkeys(more) if other not in seen]
            seen.update(more)
        carried = [dim for dim in missing if dim in self.carriers]
        for dim in sorted(carried, key=lambda dim: dim in self.rules):
            names = list(dict.fromkeys(name for name, _ in self.carriers[dim]))
            ways = [*names[1:4], *(f"the size {name}" for name, other in self.named.items() if other is dim)]
            fix = f"Pass {names[0]}=…" + (f", or else {' or '.join(ways)}." if ways else "")
            span = self._inference.names.tensors[names[0]].span
            raise TensorCalcError(f"input {names[0]} is missing, and a size depends on it", span, fix)
        for name, dim in self.named.items():
            if dim in seen:
                raise TensorCalcError(f"no input carries the size {name}", fix=f"Pass it by name, as in {name}=3.")
        if missing:
            raise self._undetermined(missing[0])

    def _undetermined(self, dim: Dim) -> TensorCalcError:
        inference = self._inference
        index = next(node for member, node in inference.indices.items() if inference.settled[member] is dim)
        owner = next((name for name, dims in self.dims.items() if dim in dims), None)
        fix = f"Bound it, as in sum[{index.name}: {index.name}<3](…), or by a size that a shape line names."
        if owner and (other := self._compared(dim)):
            size, name = self._size_name(other), self.carriers[other][0][0]
            line = f"shape {self._shape(name, other, size)}, {self._shape(owner, dim, size)}"
            fix = f"A condition gives it none. To make it as long as the index it is compared with, add\n    {line}"
        elif owner:
            line = f"shape {self._shape(owner, dim, s.Number(3))}"
            fix = f"Add a line such as\n    {line}\nwith its size, or with a name to pass the size by."
        return TensorCalcError(
            f"nothing determines the size of index {index.name}",
            index.span,
            self._underscore_advice(index, [index.name]) + fix,
        )

    def _compared(self, dim: Dim) -> Dim | None:
        """The size of an input's axis whose index a condition compares with an index of this size."""
        for compare in self._inference.compares:
            dims = [dim_of(atom) for side in compare.children() for atom in linear(side)[1] if type(atom) is s.Index]
            if dim in dims and (carried := [other for other in dims if other in self.carriers]):
                return carried[0]
        return None

    def _size_name(self, dim: Dim) -> s.Size:
        """The name that the spec has for a size, or else one that it does not use."""
        inference = self._inference
        taken = {*self.named, *self.dims, *inference.names.functions, *(i.name for i in inference.indices.values())}
        spare = (name for name in itertools.chain("NM", map("N{}".format, itertools.count(1))) if name not in taken)
        return s.Size(self.names.get(dim) or next(spare))

    def _shape(self, name: str, dim: Dim, size: s.Node) -> str:
        return unparse(s.Read(name, tuple(size if other is dim else s.Size("_") for other in self.dims[name])))

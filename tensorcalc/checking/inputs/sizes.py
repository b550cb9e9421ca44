"""Sizes to check at: all different, so that a transpose cannot hide, and also 1.

A *proposal* gives a number to each size that the spec leaves free. To *fit* one is to work out the sizes that follow
from it, and to lengthen axes until every subscript is in range.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...algebra.indices import Dim
from ...errors import TensorCalcError
from ...syntax import Program
from ...syntax import tree as s
from . import kinds
from .constraints import Constraints

DimSizes: TypeAlias = dict[Dim, int]

HIGHEST_THRESHOLD = 128
_MOST_DISTINCT = 10
_GROWTH = (0, 2, 4, 7, 11, 16, 24, 36, 64, 128, 512, 2048)


class SizeChooser:
    """Chooses sizes at which every subscript of the definitions `names` is in range. `nodes` is all their syntax."""

    def __init__(
        self, program: Program, names: Sequence[str], nodes: Sequence[s.Node], constraints: Constraints
    ) -> None:
        self.program, self.names, self.constraints = program, names, constraints
        self.problem, self.advice = "no sizes fit", ""  # why the latest sizes were refused, and the fix
        self._refusals: dict[Any, TensorCalcError] = {}
        reads = [node for node in nodes if isinstance(node, s.Read) and node.name in program.dims]
        self.used = dict.fromkeys([*(dim for read in reads for dim in program.dims[read.name]), *_dims(nodes)])
        self.free = sorted(program.shapes.free, key=lambda dim: dim not in self.used)
        self._may_need_room = {  # the axes that are read at an offset or by a lookup, as in x[i+k]
            dim
            for read in reads
            for sub, dim in zip(read.subs, program.dims[read.name])
            if not isinstance(sub, s.Index | s.Colon)
        }
        self.thresholds = self._thresholds(nodes)

    def _thresholds(self, nodes: Sequence[s.Node]) -> DimSizes:
        """What each free size must exceed for every condition and pad to matter: 100 for `sum[i: i<100](…)`."""
        thresholds = dict.fromkeys(self.free, 0)
        for node in (node for node in nodes if isinstance(node, s.Compare | s.Delta | s.Pad)):
            number = max((int(part.value) for part in node.walk() if isinstance(part, s.Number)), default=0)
            dims = set(_dims(node.walk()))
            follows_from_others = dims & self.program.shapes.rules.keys()
            for dim in self.free if follows_from_others else dims & thresholds.keys():
                thresholds[dim] = max(thresholds[dim], number)
        return thresholds

    def proposals(self, rng: np.random.Generator) -> Iterator[DimSizes]:
        """Without end: rising sizes, all 1, falling, then shuffled, in turn past every threshold and with some at 1."""
        taken = {dim.fixed for dim in self.used}
        count = max(1, min(sum(dim in self.used for dim in self.free), _MOST_DISTINCT))

        def distinct(least: int) -> list[int]:
            return list(itertools.islice((n for n in itertools.count(least) if n not in taken), count))

        def proposal(sizes: Sequence[int]) -> DimSizes:
            return dict(zip(self.free, itertools.cycle(map(int, sizes))))

        # Where there are few sizes, they can afford to be larger.
        yield proposal(distinct(3 if count < 3 else 2))
        yield proposal([1])
        yield proposal(distinct(4 if count < 2 else 2)[::-1])
        while True:
            shuffled = proposal(rng.permutation(distinct(5 if count < 3 else 2)).tolist())
            yield {dim: size + min(self.thresholds[dim], HIGHEST_THRESHOLD) for dim, size in shuffled.items()}
            yield proposal([1 if rng.random() < 0.3 else size for size in rng.permutation(distinct(2))])

    def all_equal(self, size: int) -> DimSizes:
        """The proposal of one number for every free size."""
        return dict.fromkeys(self.free, size)

    def fitted(self, proposals: Iterable[DimSizes], rng: np.random.Generator) -> Iterator[DimSizes]:
        """All the sizes, for each of the proposals that can be made to fit."""
        for proposal in proposals:
            if (sizes := self._fit(proposal, rng)) is not None:
                yield sizes

    def _fit(self, proposal: DimSizes, rng: np.random.Generator) -> DimSizes | None:
        shapes = {name: options[rng.integers(len(options))] for name, options in self.constraints.shapes.items()}
        for least in dict.fromkeys([min(2, max(proposal.values(), default=1)), 1, 0]):
            for variant in self._with_more_room(proposal, rng):
                if (sizes := self.completed(variant, shapes, least)) is not None:
                    return sizes
        return None

    def _with_more_room(self, proposal: DimSizes, rng: np.random.Generator) -> Iterator[DimSizes]:
        """The proposal, then variants whose axes that may need room grow all alike, then ones that grow at random."""

        def grown(growth: int) -> DimSizes:
            return {dim: size + growth * (dim in self._may_need_room) for dim, size in proposal.items()}

        yield proposal
        if self._may_need_room:
            yield from map(grown, _GROWTH[1:7])
            for growth, _ in itertools.product(_GROWTH, range(6)):
                yield {dim: int(rng.integers(1, size + 1)) for dim, size in grown(growth).items()}

    def completed(self, proposal: DimSizes, shapes: Mapping[str, kinds.Shape], least: int = 1) -> DimSizes | None:
        """All the sizes that follow from a proposal as it stands and from the `shapes` of given arrays.

        None if a subscript is then out of range, or if a size that follows from others, like the length of a
        convolution, is below `least`.
        """
        program = self.program
        try:
            given = program.shapes.resolve(shapes, self.constraints.sizes, ())
            sizes = program.shapes.complete(proposal | given, self.used)
            program.ranges.check(self.names, sizes)
            self._check_given_lookups(sizes, shapes)
        except TensorCalcError as error:
            first = self._refusals.setdefault(error.span or error.cause, error)  # as it was worded at small sizes
            self.problem, self.advice = first.cause, first.fix
            return None
        following = [sizes[dim] for dim in program.shapes.rules if dim in self.used and dim not in given]
        return sizes if min(following, default=least) >= least else None

    def _check_given_lookups(self, sizes: DimSizes, shapes: Mapping[str, kinds.Shape]) -> None:
        """Refuse sizes too small for the user's integer arrays: in `E[label[n]]`, E must reach the largest label."""
        rng = np.random.default_rng(0)
        lookups = {name: shape for name, shape in shapes.items() if name in self.program.integers}
        arrays = {name: self.constraints.kinds[name].random(rng, shape) for name, shape in lookups.items()}
        for check in self.program.ranges.lookup_checks(self.names, sizes):
            if check.high is not None and np.any(arrays.get(check.name, -1) > check.high):
                raise TensorCalcError(check.message, check.span)


def _dims(nodes: Iterable[s.Node]) -> list[Dim]:
    return [node.dim for node in nodes if isinstance(node, s.Index | s.Size | s.Last) and node.dim]


def with_free_sizes(program: Program, above: int = 0) -> Program:
    """The program with a name in place of each number above a bound in its `shape` lines."""

    def freed(node: Any) -> Any:
        if isinstance(node, s.Number) and node.value > above:
            return s.Size(program.names.fresh(f"size_{node.value}"))
        return node.map(freed)

    return Program([freed(each) if isinstance(each, s.Declare) else each for each in program.source])

"""Sizes to check at: all different, so that a transpose cannot hide, and also 1."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...algebra.indices import Dim
from ...errors import TensorCalcError
from ...syntax import Program
from ...syntax import tree as s
from .narrowing import Narrowing

Sizes: TypeAlias = dict[Dim, int]

LONGEST_BOUND = 128
_MOST_DISTINCT = 10
_GROWTH = (0, 2, 4, 7, 11, 16, 24, 36, 64, 128, 512, 2048)


class Sizing:
    """Chooses the sizes for some statements, such that every subscript of theirs is in range."""

    def __init__(self, program: Program, names: Sequence[str], nodes: Sequence[s.Node], narrowing: Narrowing) -> None:
        self.program, self.names, self.narrowing = program, names, narrowing
        self.problem, self.advice = "no sizes fit", ""
        self._refusals: dict[Any, TensorCalcError] = {}
        reads = [node for node in nodes if isinstance(node, s.Read) and node.name in program.dims]
        dims = [node.dim for node in nodes if isinstance(node, s.Index | s.Size | s.Last) and node.dim]
        self.used = dict.fromkeys([*(dim for read in reads for dim in program.dims[read.name]), *dims])
        self.stretchy = {
            dim
            for read in reads
            for sub, dim in zip(read.subs, program.dims[read.name])
            if not isinstance(sub, s.Index | s.Colon)
        }
        self.free = sorted(program.shapes.free, key=lambda dim: dim not in self.used)
        self.bounds = dict.fromkeys(self.free, 0)  # what each size must pass for a condition or a pad to matter
        for node in (node for node in nodes if isinstance(node, s.Compare | s.Delta | s.Pad)):
            bound = max((int(part.value) for part in node.walk() if isinstance(part, s.Number)), default=0)
            own = {part.dim for part in node.walk() if isinstance(part, s.Index | s.Size | s.Last) and part.dim}
            for dim in self.free if own & program.shapes.rules.keys() else own & self.bounds.keys():
                self.bounds[dim] = max(self.bounds[dim], bound)

    def layouts(self, rng: np.random.Generator) -> Iterator[Sizes]:
        """Sizes to start from: rising, all 1, falling, then shuffled, past every bound or with some at 1."""
        taken = {dim.fixed for dim in self.used}
        count = max(1, min(sum(dim in self.used for dim in self.free), _MOST_DISTINCT))

        def distinct(least: int) -> list[int]:
            return list(itertools.islice((n for n in itertools.count(least) if n not in taken), count))

        def layout(sizes: Sequence[int]) -> Sizes:
            return dict(zip(self.free, itertools.cycle(map(int, sizes))))

        yield layout(distinct(2 + (count < 3)))
        yield layout([1])
        yield layout(distinct(2 + 2 * (count < 2))[::-1])
        while True:
            shuffled = layout(rng.permutation(distinct(2 + 3 * (count < 3))).tolist())
            yield {dim: size + min(self.bounds[dim], LONGEST_BOUND) for dim, size in shuffled.items()}
            yield layout([1 if rng.random() < 0.3 else size for size in rng.permutation(distinct(2))])

    def fitted(self, wanted: Sizes, rng: np.random.Generator) -> Sizes | None:
        """All the sizes, with room made on the axes that are read at an offset or by a lookup."""
        shapes = {name: options[rng.integers(len(options))] for name, options in self.narrowing.shapes.items()}
        for least in dict.fromkeys([min(2, max(wanted.values(), default=1)), 1, 0]):
            for sizes in self._stretched(wanted, rng):
                if found := self.completed(sizes, shapes, least):
                    return found[0]
        return None

    def _stretched(self, wanted: Sizes, rng: np.random.Generator) -> Iterator[Sizes]:
        yield wanted
        if self.stretchy:
            for growth in _GROWTH[1:7]:
                yield {dim: size + growth * (dim in self.stretchy) for dim, size in wanted.items()}
            for growth in (growth for growth in _GROWTH for _ in range(6)):
                highest = {dim: size + growth * (dim in self.stretchy) for dim, size in wanted.items()}
                yield {dim: int(rng.integers(1, size + 1)) for dim, size in highest.items()}

    def completed(self, wanted: Sizes, shapes: Mapping[str, tuple[int, ...]], least: int = 1) -> list[Sizes]:
        """All the sizes that follow from the free ones, in a list that is empty if they do not fit."""
        program = self.program
        try:
            given = program.shapes.resolve(shapes, self.narrowing.sizes, ())
            sizes = program.shapes.complete(wanted | given, self.used)
            program.ranges.check(self.names, sizes)
            rng = np.random.default_rng(0)
            lookups = {name: shape for name, shape in shapes.items() if name in program.integers}
            arrays = {name: self.narrowing.kinds[name].random(rng, shape) for name, shape in lookups.items()}
            for check in program.ranges.lookup_checks(self.names, sizes):
                if check.high is not None and np.any(arrays.get(check.name, -1) > check.high):
                    raise TensorCalcError(check.message, check.span)
        except TensorCalcError as error:
            first = self._refusals.setdefault(error.span or error.cause, error)  # as it was worded at small sizes
            self.problem, self.advice = first.cause, first.fix
            return []
        following = [sizes[dim] for dim in program.shapes.rules if dim in self.used and dim not in given]
        return [sizes] if min(following, default=least) >= least else []


def at_any_size(program: Program, above: int = 0) -> Program:
    """The program with a name in place of each number above a bound in its `shape` lines."""

    def freed(node: Any) -> Any:
        if isinstance(node, s.Number) and node.value > above:
            return s.Size(program.names.fresh(f"size_{node.value}"))
        return node.map(freed)

    return Program([freed(each) if isinstance(each, s.Declare) else each for each in program.source])

"""From a mismatch to the simplest one that Hypothesis can find: first small sizes, then simple numbers."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ..comparison import Judge, Mismatch, judged
from ..inputs.kinds import Choose, Kind, Shape
from ..inputs.sizes import Sizes
from ..inputs.space import Sample, Space
from ..reference import Point
from ..report import Counterexample

_MOST_CHOSEN = 60


def counterexample(space: Space, mismatch: Mismatch, name: str, sides: tuple[str, str]) -> Counterexample:
    """The mismatch in the user's terms. It has the axes of the tensor `name`."""
    program, point = space.program, mismatch.sample.point
    indices = tuple(program.index_names[name])
    sizes = {index: point.sizes[dim] for index, dim in zip(indices, program.dims[name])}
    sizes |= {size: point.sizes[dim] for size, dim in program.sizes.items() if dim in space.sizing.used}
    return Counterexample(space.arguments(point), sizes, mismatch.entry, mismatch.left, mismatch.right, indices, sides)


def shrunk(space: Space, judge: Judge, mismatch: Mismatch) -> Mismatch:
    from ..inputs.search import simplest  # Hypothesis is slow to import

    def mismatch_at(sample: Sample) -> Mismatch | None:
        outcome = judged(judge, sample)
        return outcome if isinstance(outcome, Mismatch) else None

    program, found = space.program, mismatch.sample.point
    shapes = {name: np.shape(found.values[name]) for name in space.narrowing.shapes if name in found.values}
    given = program.shapes.resolve(shapes, space.narrowing.sizes, ())
    free = [dim for dim in space.sizing.free if dim in space.sizing.used and dim not in given][:20]

    def choose_sizes(choose: Choose) -> Sizes:
        return {dim: choose([*range(1, min(found.sizes[dim], 6)), found.sizes[dim]]) for dim in free}

    def at_sizes(chosen: Sizes) -> Mismatch | None:
        wanted = {dim: chosen.get(dim, found.sizes[dim]) for dim in space.sizing.free}
        samples = [
            itertools.islice(space.at(sizes, space.rng("shrinking")), 4)
            for sizes in space.sizing.completed(wanted, shapes)
        ]
        return next(filter(None, map(mismatch_at, itertools.chain(*samples))), None)

    mismatch = simplest(choose_sizes, at_sizes, tries=60, calls=40) or mismatch
    sample = mismatch.sample
    few = sum(np.size(sample.point.values[name]) for name in space.inputs) <= _MOST_CHOSEN

    def choose_values(choose: Choose) -> Point:
        def draw(name: str, kind: Kind, shape: Shape) -> Any:
            return kind.chosen(choose, shape) if kind.simple else sample.point.values[name]

        return space.point(dict(sample.point.sizes), space.domain, draw)

    def at_point(point: Point) -> Mismatch | None:
        simpler = space.sample(point)
        return mismatch_at(simpler) if simpler.trouble <= sample.trouble else None

    if few and (simple := simplest(choose_values, at_point, tries=40, calls=80)):
        return simple
    for digits in (0, 1, 2):
        rounded = {name: np.round(sample.point.values[name], digits) for name in space.open.tensors}
        if simple := at_point(sample.point._replace(values={**sample.point.values, **rounded})):
            return simple
    return mismatch

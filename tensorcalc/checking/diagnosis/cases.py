"""Samples at which a mistake shows, and the special cases in which it does not."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..comparison import Agreement, Judge, Mismatch, judged
from ..inputs import kinds
from ..inputs.domains import Domain
from ..inputs.space import Sample, Space
from .factors import axis_of, size_of

_MOST_TRIED = 24


def witnesses(space: Space, judge: Judge, found: Mismatch) -> list[Sample]:
    """A few samples at different sizes: those where the mistake shows, then those that a mend must leave right."""
    rng = space.rng("witnesses")
    layouts = list(itertools.islice(space.sizing.layouts(rng), 6))
    fitted = [space.sizing.fitted(layouts[n], rng) for n in (0, 2, 3, 5)]
    samples = [next(space.at(sizes, rng)) for sizes in fitted if sizes is not None]
    outcomes = [(sample, judged(judge, sample)) for sample in samples]
    wrong, right = (
        [sample for sample, outcome in outcomes if isinstance(outcome, kind)] for kind in (Mismatch, Agreement)
    )
    return [*wrong, found.sample, *right]


def special_cases(space: Space, judge: Judge, samples: Sequence[Sample]) -> list[str]:
    """The circumstances in which a mistake makes no difference."""
    rng = space.rng("cases")

    def holds(layouts: Sequence[Any], change: Domain) -> bool:
        agreed = 0
        for sizes in [*layouts] * 4:
            sample = space.random(sizes, space.domain | change, rng)
            if isinstance(outcome := judged(judge, sample), Mismatch):
                return False
            agreed += isinstance(outcome, Agreement) and sample.trouble.strain <= samples[0].trouble.strain
        return agreed >= 3

    layouts = [sample.point.sizes for sample in samples]
    if holds(layouts, {}):
        return []
    found = []
    for cases in _restrictions(space):
        found += [text for text, change in itertools.islice(cases, _MOST_TRIED) if holds(layouts, change)]
        if found:
            return [f"it holds only if {', or if '.join(found)}"]
    wanted = {dim: layouts[0][dim] for dim in space.sizing.free}
    shapes = {name: options[0] for name, options in space.narrowing.shapes.items()}
    free = [dim for dim in wanted if dim in space.sizing.used]
    for dims in [*([dim] for dim in free[:8] if len(free) > 1), free]:
        ones = space.sizing.completed(wanted | dict.fromkeys(dims, 1), shapes)
        if dims and ones and all(ones[0][dim] == 1 for dim in dims) and holds(ones, {}):
            size, legend = size_of(space, dims[0])
            which = f", where {axis_of(space, dims[0]) if legend else size.name} is 1" if dims is not free else ""
            return [f"it holds only at size 1{which}"]
    return []


def _restrictions(space: Space) -> Iterator[Iterator[tuple[str, Domain]]]:
    """Groups of ways to restrict the inputs. A later group matters only if no earlier one explains anything."""
    program = space.program
    tensors, squares = space.open.tensors, [name for name in space.open.squares if name not in program.symmetric]
    mirrored = {name: space.domain[name].then("symmetric", kinds.mirrored) for name in squares}
    yield ((f"{name} is positive", {name: space.domain[name].then("positive", np.abs)}) for name in tensors)
    yield itertools.chain(
        ((f"{name} is symmetric", {name: mirrored[name]}) for name in squares),
        (
            (f"{name} sums to 1 over {index}", {name: kinds.summing_to_one(axis)})
            for name in tensors
            for axis, index in enumerate(program.index_names[name])
        ),
    )
    pairs = itertools.combinations(squares, 2)
    yield ((f"{a} and {b} are symmetric", {a: mirrored[a], b: mirrored[b]}) for a, b in pairs)

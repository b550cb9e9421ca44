"""Where a mismatch shows and where it does not: its simplest counterexample, and the special cases that hide it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..comparison import Agreement, Comparison, Mismatch
from ..inputs import kinds
from ..inputs.kinds import Choose, Kind, Shape
from ..inputs.sampler import Domain, Sample, Sampler
from ..inputs.sizes import DimSizes
from ..reference import Point
from ..report import Counterexample
from .factors import describe_size, size_node
from .shrinking import simplest

_MOST_ENTRIES_SHRUNK = 60
_MOST_RESTRICTIONS = 24


def as_counterexample(sampler: Sampler, mismatch: Mismatch, name: str, sides: tuple[str, str]) -> Counterexample:
    """The mismatch in the user's terms. It has the axes of the tensor `name`, and `sides` names the two values."""
    program, point = sampler.program, mismatch.sample.point
    indices = tuple(program.index_names[name])
    sizes = {index: point.sizes[dim] for index, dim in zip(indices, program.dims[name])}
    sizes |= {size: point.sizes[dim] for size, dim in program.sizes.items() if dim in sampler.sizes.used}
    inputs = sampler.arguments(point)
    return Counterexample(inputs, sizes, mismatch.entry, mismatch.left, mismatch.right, indices, sides)


def shrunk(comparison: Comparison, mismatch: Mismatch) -> Mismatch:
    """The simplest mismatch that can be found: first the smallest sizes, then the plainest numbers."""
    return _with_plain_numbers(comparison, _at_small_sizes(comparison, mismatch))


def _at_small_sizes(comparison: Comparison, mismatch: Mismatch) -> Mismatch:
    sampler, point = comparison.sampler, mismatch.sample.point
    shapes = {name: np.shape(point.values[name]) for name in sampler.constraints.shapes if name in point.values}
    given = sampler.program.shapes.resolve(shapes, sampler.constraints.sizes, ())
    free = [dim for dim in sampler.sizes.free if dim in sampler.sizes.used and dim not in given][:20]

    def choose_sizes(choose: Choose) -> DimSizes:
        return {dim: choose([*range(1, min(point.sizes[dim], 6)), point.sizes[dim]]) for dim in free}

    def mismatch_at(chosen: DimSizes) -> Mismatch | None:
        proposal = {dim: chosen.get(dim, point.sizes[dim]) for dim in sampler.sizes.free}
        if (sizes := sampler.sizes.completed(proposal, shapes)) is None:
            return None
        rng, far = sampler.rng("shrinking"), mismatch.sample.far_domain
        if far is not None:
            return comparison.first_mismatch(sampler.random_sample(sizes, far, rng, far=True) for _ in range(8))
        return comparison.first_mismatch(itertools.islice(sampler.samples_of_size(sizes, rng), 4))

    return simplest(choose_sizes, mismatch_at, tries=28, calls=40) or mismatch


def _with_plain_numbers(comparison: Comparison, mismatch: Mismatch) -> Mismatch:
    """A mismatch at the same sizes, at numbers such as 1, 2 and -1 if the inputs are few, or else at rounded ones."""
    sampler, point, far = comparison.sampler, mismatch.sample.point, mismatch.sample.far_domain

    def choose_values(choose: Choose) -> Point:
        def draw(name: str, kind: Kind, shape: Shape) -> Any:
            return kind.chosen(choose, shape) if kind.simple else point.values[name]

        return sampler.point(dict(point.sizes), far or sampler.domain, draw)

    def mismatch_at(simpler: Point) -> Mismatch | None:
        sample, before = sampler.sample_at(simpler, far), mismatch.sample.penalty
        is_as_good = sample.penalty <= before if far is None else sample.penalty.kinks <= before.kinks
        return comparison.first_mismatch([sample]) if is_as_good else None

    are_few = sum(np.size(point.values[name]) for name in sampler.inputs) <= _MOST_ENTRIES_SHRUNK
    if are_few and (found := simplest(choose_values, mismatch_at, tries=40, calls=80)):
        return found
    for digits in (0, 1, 2):
        rounded = {name: np.round(point.values[name], digits) for name in sampler.free.tensors}
        if found := mismatch_at(point._replace(values={**point.values, **rounded})):
            return found
    return mismatch


def samples_for_diagnosis(comparison: Comparison, mismatch: Mismatch) -> list[Sample]:
    """A few samples at different sizes: those where the mistake shows, then those that a repair must leave right."""
    sampler = comparison.sampler
    rng = sampler.rng("witnesses")
    proposals = list(itertools.islice(sampler.sizes.proposals(rng), 6))
    without_ones = [proposals[n] for n in (0, 2, 3, 5)]
    outcomes = [(sample, comparison.at(sample)) for sample in sampler.one_sample_each(without_ones, rng)]
    wrong = [sample for sample, outcome in outcomes if isinstance(outcome, Mismatch)]
    right = [sample for sample, outcome in outcomes if isinstance(outcome, Agreement)]
    return [*wrong, mismatch.sample, *right]


def negative_labels(comparison: Comparison, mismatch: Mismatch) -> list[str]:
    """A line on an integer input whose negative entries, such as the label -100, cause the mismatch; or no line."""
    sampler, point = comparison.sampler, mismatch.sample.point
    for name in (name for name in sampler.lookups if np.any(point.values[name] < 0)):
        without = point._replace(values={**point.values, name: np.maximum(point.values[name], 0)})
        if isinstance(comparison.at(sampler.sample_at(without)), Agreement):
            return [f"it overlooks negative values of {name}, such as {int(np.min(point.values[name]))}"]
    return []


def special_cases(comparison: Comparison, samples: Sequence[Sample]) -> list[str]:
    """A line on when the mistake makes no difference, such as "it holds only if W is symmetric"; or no line."""
    sampler = comparison.sampler
    rng, all_sizes = sampler.rng("cases"), [sample.point.sizes for sample in samples]

    def holds(at_sizes: Sequence[Any], restriction: Domain) -> bool:
        agreed = 0
        for sizes in [*at_sizes] * (16 if sampler.lookups else 4):  # a label that matters may be rare
            sample = sampler.random_sample(sizes, sampler.domain | restriction, rng)
            if isinstance(outcome := comparison.at(sample), Mismatch):
                return False
            is_telling = sample.penalty.ill_conditioning <= samples[0].penalty.ill_conditioning
            agreed += isinstance(outcome, Agreement) and is_telling
        return agreed >= 3

    if holds(all_sizes, {}):  # the mistake shows so rarely that any restriction would seem to hide it
        return []
    for group in _restrictions(sampler):
        tried = itertools.islice(group, _MOST_RESTRICTIONS)
        if found := [text for text, restriction in tried if holds(all_sizes, restriction)]:
            return [f"it holds only if {', or if '.join(found)}"]

    proposal = {dim: all_sizes[0][dim] for dim in sampler.sizes.free}
    free = [dim for dim in proposal if dim in sampler.sizes.used]

    def holds_at_size_1(dims: Sequence[Any]) -> bool:
        sizes = sampler.sizes.completed(proposal | dict.fromkeys(dims, 1), sampler.constraints.first_shapes)
        return sizes is not None and all(sizes[dim] == 1 for dim in dims) and holds([sizes], {})

    for dim in free[:8] if len(free) > 1 else ():
        if holds_at_size_1([dim]):
            size, explanation = size_node(sampler.program, dim)
            which = describe_size(sampler.program, dim) if explanation else size.name
            return [f"it holds only at size 1, where {which} is 1"]
    return ["it holds only at size 1"] if free and holds_at_size_1(free) else []


def _restrictions(sampler: Sampler) -> Iterator[Iterator[tuple[str, Domain]]]:
    """Groups of ways to restrict the inputs. A later group matters only if no earlier one explains anything."""
    program, domain, tensors = sampler.program, sampler.domain, sampler.free.tensors
    squares = [name for name in sampler.free.squares if name not in program.symmetric]
    symmetric = {name: domain[name].then("symmetric", kinds.mirrored) for name in squares}
    yield ((f"{name} is positive", {name: domain[name].then("positive", np.abs)}) for name in tensors)
    yield itertools.chain(
        ((f"{name} is symmetric", {name: symmetric[name]}) for name in squares),
        (
            (f"{name} sums to 1 over {index}", {name: kinds.summing_to_one(axis)})
            for name in tensors
            for axis, index in enumerate(program.index_names[name])
        ),
    )
    pairs = itertools.combinations(squares, 2)
    yield ((f"{a} and {b} are symmetric", {a: symmetric[a], b: symmetric[b]}) for a, b in pairs)

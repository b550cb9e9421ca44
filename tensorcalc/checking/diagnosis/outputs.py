"""What is wrong with the array that a user's own function returns. Its code is unknown, so only arrays are changed."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from ..comparison import is_close
from ..inputs.kinds import is_square
from ..inputs.sampler import Sample, Sampler
from ..reference import Evaluation
from ..reference.arrays import Array
from .factors import ratio, recognised_factor

Outputs: TypeAlias = Callable[[Evaluation], tuple[Array, Array | str]]
"""Gives the spec's result, and the function's or else what goes wrong with it."""


def mistakes_in_output(
    sampler: Sampler, outputs: Outputs, passed: Sequence[str], samples: Sequence[Sample]
) -> Iterator[str]:
    """Each mistake that would explain the function's result, the simplest first. It takes the names `passed`."""
    program, name = sampler.program, sampler.names[0]

    def array_pairs() -> list[tuple[Array, Array]]:
        pairs = [outputs(Evaluation(program, sample.point, sample.derived)) for sample in samples]
        return [(expected, found) for expected, found in pairs if not isinstance(found, str)]

    if len(array_pairs()) < len(samples):  # where all sizes are equal, a wrong transpose gives numbers and not an error
        equal = sampler.one_sample_each(map(sampler.sizes.all_equal, (3, 4)), sampler.rng("squares"))
        samples = [sample for sample in equal if not sample.problem]
    pairs = array_pairs()
    if not pairs or len(pairs) < len(samples):
        return
    if not all(is_close(first, second) for (_, first), (_, second) in zip(pairs, array_pairs())):
        yield "it gives different results for the same inputs"
    if all(is_close(expected, found) for expected, found in pairs):
        yield "it is right only where different axes have one size, so it may use the wrong size"
    rank = pairs[0][1].ndim
    for change, mistake in _rearrangements(program.index_names[name], rank):
        changed = [(expected, change(found)) for expected, found in pairs if found.ndim == rank]
        ratios = [c for expected, found in changed if expected.shape == found.shape and (c := ratio(expected, found))]
        if len(ratios) == len(samples) and (factor := recognised_factor(sampler, samples, ratios)):
            yield ", and ".join(filter(None, [mistake, factor.mistake]))
    for each in passed:
        if each in sampler.inputs and all(_is_right_if_transposed(sampler, outputs, at, each) for at in samples):
            yield f"a missing transpose of {each}"


def _rearrangements(indices: Sequence[str], rank: int) -> Iterator[tuple[Callable[[Array], Array], str]]:
    """Ways to turn a result of this rank into one with these indices, each with the mistake that it undoes."""
    correct = ",".join(indices)
    yield np.asarray, ""
    if rank == len(indices):
        for order in itertools.islice(itertools.permutations(range(rank)), 1, 120):
            written = ",".join(indices[axis] for axis in np.argsort(order))
            mistake = f"the result is transposed: its axes are [{written}], not [{correct}]"
            yield functools.partial(np.transpose, axes=order), mistake
        yield _symmetrised, "a missing symmetrisation of the result"
    if len(indices) < rank < 8:
        for spare in itertools.combinations(range(rank), rank - len(indices)):
            names = iter(indices)
            written = ",".join("1" if axis in spare else next(names) for axis in range(rank))
            mistake = f"the result has a spare axis of length 1: its axes are [{written}], not [{correct}]"
            yield functools.partial(_squeezed, spare), mistake
    if rank == len(indices) + 1:
        for axis in range(rank):
            yield functools.partial(np.sum, axis=axis), f"a missing sum over axis {axis} of the result"


def _symmetrised(array: Array) -> Array:
    return (array + array.swapaxes(-1, -2)) / 2 if is_square(array.shape) else array


def _squeezed(axes: tuple[int, ...], array: Array) -> Array:
    return array.squeeze(axes) if all(array.shape[axis] == 1 for axis in axes) else array


def _is_right_if_transposed(sampler: Sampler, outputs: Outputs, sample: Sample, name: str) -> bool:
    """Whether the function is right when it is passed the transpose of this input, and everything else as it was."""
    value = sample.point.values[name]
    if not is_square(np.shape(value)):
        return False
    unchanged = Evaluation(sampler.program, sample.point, sample.derived)
    known = {each: unchanged.array(each) for each in sampler.names} | {name: value.swapaxes(-1, -2)}
    expected, found = outputs(Evaluation(sampler.program, sample.point, known))
    return not isinstance(found, str) and is_close(expected, found)

"""What is wrong with the array that someone's own function returns."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from ..inputs.kinds import is_square
from ..inputs.space import Sample, Space
from ..reference import Evaluation
from ..reference.fields import Array
from .factors import close, factor, ratio

Both: TypeAlias = Callable[[Evaluation], tuple[Array, Array | str]]
"""The spec's result, and the function's or else what goes wrong with it."""


def mistakes(space: Space, both: Both, taken: Sequence[str], samples: Sequence[Sample]) -> Iterator[str]:
    """What turns the function's result into the right one, the simplest first. It is passed the names `taken`."""
    program, name = space.program, space.names[0]

    def results() -> list[tuple[Array, Array]]:
        pairs = [both(Evaluation(program, sample.point, sample.derived)) for sample in samples]
        return [(wanted, got) for wanted, got in pairs if not isinstance(got, str)]

    if len(results()) < len(samples):
        rng = space.rng("squares")  # where all sizes are equal, a wrong transpose gives numbers and not an error
        layouts = (space.sizing.fitted(dict.fromkeys(space.sizing.free, size), rng) for size in (3, 4))
        samples = [next(space.at(sizes, rng)) for sizes in layouts if sizes is not None]
        samples = [sample for sample in samples if not sample.problem]
    if not 0 < len(pairs := results()) == len(samples):
        return
    if not all(close(first, second) for (_, first), (_, second) in zip(pairs, results())):
        yield "it gives different results for the same inputs"
    if all(close(wanted, got) for wanted, got in pairs):
        yield "it is right only where different axes have one size, so it may use the wrong size"
    rank = pairs[0][1].ndim
    for change, mistake in _rearrangements(program.index_names[name], rank):
        changed = [(wanted, change(got)) for wanted, got in pairs if got.ndim == rank]
        ratios = [r for wanted, got in changed if wanted.shape == got.shape and (r := ratio(wanted, got))]
        if len(ratios) == len(samples) and (c := factor(space, samples, ratios)):
            yield ", and ".join(filter(None, [mistake, c.mistake]))
    for each in taken:
        if each in space.inputs and all(_mended_by_transposing(space, both, sample, each) for sample in samples):
            yield f"a missing transpose of {each}"


def _rearrangements(indices: Sequence[str], rank: int) -> Iterator[tuple[Callable[[Array], Array], str]]:
    right = ",".join(indices)
    yield np.asarray, ""
    if rank == len(indices):
        for order in itertools.islice(itertools.permutations(range(rank)), 1, 120):
            written = ",".join(indices[axis] for axis in np.argsort(order))
            mistake = f"the result is transposed: its axes are [{written}], not [{right}]"
            yield functools.partial(np.transpose, axes=order), mistake
        yield _symmetrised, "a missing symmetrisation of the result"
    for spare in itertools.combinations(range(rank), rank - len(indices)) if len(indices) < rank < 8 else ():
        names = iter(indices)
        shape = ",".join("1" if axis in spare else next(names) for axis in range(rank))
        mistake = f"the result has a spare axis of length 1: its axes are [{shape}], not [{right}]"
        yield functools.partial(_squeezed, spare), mistake
    for axis in range(rank) if rank == len(indices) + 1 else ():
        yield functools.partial(np.sum, axis=axis), f"a missing sum over axis {axis} of the result"


def _symmetrised(array: Array) -> Array:
    return (array + array.swapaxes(-1, -2)) / 2 if is_square(array.shape) else array


def _squeezed(axes: tuple[int, ...], array: Array) -> Array:
    return array.squeeze(axes) if all(array.shape[axis] == 1 for axis in axes) else array


def _mended_by_transposing(space: Space, both: Both, sample: Sample, name: str) -> bool:
    value = sample.point.values[name]
    if not is_square(np.shape(value)):
        return False
    unchanged = Evaluation(space.program, sample.point, sample.derived)
    known = {each: unchanged.array(each) for each in space.names} | {name: value.swapaxes(-1, -2)}
    wanted, got = both(Evaluation(space.program, sample.point, known))
    return not isinstance(got, str) and close(wanted, got)

"""The search for the simplest failure. It has its own generator: Hypothesis's search would reseed the global ones."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..inputs.kinds import Choose

T = TypeVar("T")
Picks: TypeAlias = tuple[int, ...]
"""The position of the option that is taken at each choice."""

_MOST_SINGLE_CHANGES = 16


def simplest(build: Callable[[Choose], Any], test: Callable[[Any], T | None], tries: int, calls: int) -> T | None:
    """Search for the simplest thing to `build` at which `test` finds a failure, and return that failure.

    `build` must make the same choices each time, and `test` returns None where it finds no failure. It is called
    at most `tries` times to find one, and `calls` times in all.
    """
    counts = _option_counts(build)
    found: dict[Picks, T | None] = {}

    def fails(picks: Picks) -> bool:
        if picks not in found and len(found) < calls:
            remaining = iter(picks)
            found[picks] = test(build(lambda options: options[next(remaining)]))
        return found.get(picks) is not None

    best = next(filter(fails, itertools.islice(_first_guesses(counts), tries)), None)
    if best is None:
        return None
    while (simpler := next(filter(fails, _simpler_than(best)), None)) is not None:
        best = simpler
    return found[best]


def _option_counts(build: Callable[[Choose], Any]) -> list[int]:
    counts = []

    def choose(options: Sequence[Any]) -> Any:
        counts.append(len(options))
        return options[0]

    build(choose)
    return counts


def _first_guesses(counts: Sequence[int]) -> Iterator[Picks]:
    """Without end: the first option throughout, then with one change, then ever less simple ones at random."""
    rng, first = np.random.default_rng(0), (0,) * len(counts)
    yield first
    for n in reversed(range(len(counts)) if len(counts) <= _MOST_SINGLE_CHANGES else ()):
        yield (*first[:n], min(1, counts[n] - 1), *first[n + 1 :])
    for highest in itertools.count(2):
        yield tuple(int(rng.integers(min(count, highest))) for count in counts)


def _simpler_than(picks: Picks) -> Iterator[Picks]:
    """The same with the first option over ever shorter runs of choices, then with one choice made earlier."""
    length = len(picks)
    while (length := length // 2) > 1:
        for start in range(0, len(picks), length):
            if any(run := picks[start : start + length]):
                yield (*picks[:start], *[0] * len(run), *picks[start + length :])
    for option, n in itertools.product(range(max(picks, default=0)), range(len(picks))):
        if option < picks[n]:
            yield (*picks[:n], option, *picks[n + 1 :])

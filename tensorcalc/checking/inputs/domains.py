"""The kind of values to draw for each input.

No rule says which values suit which function. The spec is evaluated at trial inputs, and the kind of each input is
changed until nothing is undefined, saturated or ill-conditioned.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from ...syntax import Program
from . import kinds

Domain: TypeAlias = dict[str, kinds.Kind]

_MOST_TRIALS = 120


class OpenInputs:
    """The inputs and unknown functions that nothing fixes. The spec's `numbers` suggest scales for them."""

    def __init__(self, program: Program, names: Sequence[str], numbers: Iterable[int | Fraction]) -> None:
        self.functions = [name for name in names if name in program.functions]
        self.tensors = [name for name in names if name not in program.functions]
        self.squares = [name for name in self.tensors if kinds.is_square(program.dims[name])]
        self.widest = dict.fromkeys(self.tensors, kinds.real) | dict.fromkeys(self.functions, kinds.FUNCTIONS[0])
        sizes = {float(min(number, 10**100)) for number in numbers}
        self.numbers = sorted(size for size in sizes if size > 3 or 1e-100 < size < 0.1)[:12]

    def best(self, score: Callable[[Domain], tuple[float, ...]]) -> Domain:
        """The widest domain with the least score, whose first part counts what is undefined."""
        best, least = self.widest, score(self.widest)
        for trials, change in enumerate(itertools.islice(self._changes(), _MOST_TRIALS)):
            if not any(least) or (trials > 30 and not least[0]):
                break
            if (trouble := score(best | change)) < least:
                best, least = best | change, trouble
        for name in self._narrowed(best)[:20]:
            if (trouble := score(wider := best | {name: self.widest[name]})) <= least:
                best, least = wider, trouble
        return best

    def freed(self, share: float, rng: np.random.Generator, far: bool = False) -> Domain:
        """Any real values for a share of the tensors, scaled to reach both sides of the spec's thresholds."""
        scales = [0.01, 10, 30, 100] if far else [1, 1, 0.25, 3]
        scales += [scale for number in self.numbers for scale in (1 / number, 2 * number)]
        common = rng.choice(scales)
        return {
            name: kinds.real.scaled(rng.choice([1, common, rng.choice(scales)]))
            for name in self.tensors
            if rng.random() < share
        }

    def restrictions(self, domain: Domain) -> list[str]:
        """A note on the inputs that could not be drawn freely."""
        narrow = "; ".join(f"{name} {domain[name].description}" for name in self._narrowed(domain))
        return [f"to keep it defined and well-conditioned, most draws had {narrow}"] if narrow else []

    def _narrowed(self, domain: Domain) -> list[str]:
        return [name for name, kind in domain.items() if kind is not self.widest[name]]

    def _changes(self) -> Iterator[Domain]:
        """Each narrower kind for every input at once, then for one input at a time."""
        scales = [scale for number in self.numbers for scale in (1 / number, 3 * number)]
        options = [*kinds.NARROWER, *(kind.scaled(x) for x in scales for kind in (kinds.real, kinds.between(1, 2)))]

        def suited(kind: kinds.Kind) -> list[str]:
            return self.squares if kind in (kinds.dominant, kinds.positive_definite) else self.tensors

        yield from (dict.fromkeys(suited(kind), kind) for kind in options if suited(kind))
        yield from ({name: kind} for kind in kinds.FUNCTIONS[1:] for name in self.functions)
        yield from ({name: kind} for kind in [*options, kinds.real] for name in suited(kind))

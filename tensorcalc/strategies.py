"""Inputs for property tests: `inputs(spec)` for `@given`, and the kinds of values that narrow an input.

A kind fits any shape, as in `spec.check(t=simplex)`. Called with a shape, it is a Hypothesis strategy of its own.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from .checking.inputs.kinds import (
    Kind,
    between,
    negative,
    one_hot,
    positive,
    positive_definite,
    probability,
    real,
    simplex,
    symmetric,
)
from .checking.inputs.narrowing import Narrowing
from .checking.inputs.space import Space
from .errors import TensorCalcError

if TYPE_CHECKING:
    from .spec import Spec

__all__ = [
    "Kind",
    "between",
    "inputs",
    "negative",
    "one_hot",
    "positive",
    "positive_definite",
    "probability",
    "real",
    "simplex",
    "symmetric",
]

_LAYOUTS = 12
_MOST_PICKS = 64


def inputs(spec: Spec, /, **narrowed: Any) -> st.SearchStrategy[dict[str, Any]]:
    """Keywords that any tensor of the spec can be called with, drawn as `spec.check` draws them.

    They shrink towards small sizes and simple numbers. An unknown function is a tuple of callables (f, f′, …).
    """
    program = spec.program
    narrowing = Narrowing.of(program, narrowed, seed=0)
    space = Space(program, [*program.inputs, *program.definitions], narrowing, seed=0, derive=False)
    with np.errstate(all="ignore"):
        rng = space.rng("layouts")
        wanted = [dict.fromkeys(space.sizing.free, 2), *itertools.islice(space.sizing.layouts(rng), _LAYOUTS)]
        fitted = [sizes for layout in wanted if (sizes := space.sizing.fitted(layout, rng)) is not None]
        firsts = [next(space.at(sizes, rng)) for sizes in fitted]
    usable = [sample for sample in firsts if not sample.problem and sample.trouble.undefined < 1]
    if not usable:
        reason = firsts[0].problem or "a definition is undefined there" if firsts else space.sizing.problem
        raise TensorCalcError(f"no inputs could be drawn, because {reason}", fix="Narrow them: inputs(spec, x=...).")
    usable.sort(key=lambda sample: sum(sample.point.sizes.values()))

    @st.composite
    def drawn(draw: st.DrawFn) -> dict[str, Any]:
        first = draw(st.sampled_from(usable))
        sizes, rng = dict(first.point.sizes), np.random.default_rng(draw(st.integers(0, 2**32)))
        entries = sum(np.size(first.point.values[name]) for name in space.inputs)
        # Drawn even where they go unused, since Hypothesis takes fewer draws to be simpler.
        picks = itertools.cycle([draw(st.integers(0, 5)) for _ in range(min(entries + 1, _MOST_PICKS))])

        def simple(name: str, kind: Kind, shape: tuple[int, ...]) -> Any:
            if kind.simple:
                return kind.chosen(lambda options: options[next(picks) % len(options)], shape)
            return kind.random(rng, shape)

        with np.errstate(all="ignore"):
            sample = None if draw(st.integers(0, 3)) else space.sample(space.point(sizes, space.domain, simple))
            if sample is None or sample.trouble > first.trouble:
                sample = next(itertools.islice(space.at(sizes, rng), int(rng.integers(2)), None))
        assume(not sample.problem and sample.trouble.undefined <= first.trouble.undefined)
        arguments = space.arguments(sample.point)
        return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}

    return drawn()

"""Inputs for property tests: `inputs(spec)` for Hypothesis's `@given`, and kinds of values to restrict an input to.

    real                  numbers of either sign, about 1 in size and never very near 0
    positive, negative    numbers of one sign
    probability           numbers strictly between 0 and 1
    between(low, high)    numbers strictly between two bounds
    simplex               positive numbers that sum to 1 along the last axis
    one_hot               zeros, with one 1 along the last axis
    symmetric             symmetric in the last two axes, if those have one size
    positive_definite     symmetric, with a large positive diagonal

Each is a `Kind`, which fits any shape. Called with a shape, it is a Hypothesis strategy of its own.

>>> import tensorcalc as tc
>>> tc.parse("total = sum[k](t[k]); claim total == 1").check(t=tc.strategies.simplex).ok
True
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from .checking.inputs.constraints import Constraints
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
from .checking.inputs.sampler import Sample, Sampler
from .errors import TensorCalcError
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

_SIZE_PROPOSALS = 12
_MOST_PICKS = 64


def inputs(spec: Spec, /, **constraints: Any) -> st.SearchStrategy[dict[str, Any]]:
    """Make a Hypothesis strategy of the keywords that any tensor of a spec can be called with.

    They are drawn as `Spec.check` draws them: at sizes that fit, and where the spec is defined and well-conditioned.

    Args:
        spec: The spec.
        constraints: Fix or restrict inputs, sizes and functions, as for `Spec.check`.

    Returns:
        A strategy of dictionaries, which shrink towards small sizes and simple numbers. An unknown function is a tuple
        of callables (f, f′, …).

    Raises:
        TensorCalcError: If a keyword does not fit the spec, or no inputs are found at which the spec is defined.

    >>> import tensorcalc as tc
    >>> from hypothesis import given, settings
    >>> spec = tc.parse("L = sum[i](sqrt(x[i]))")
    >>> @settings(deadline=None, database=None, max_examples=5)
    ... @given(tc.strategies.inputs(spec))
    ... def test_the_loss_is_positive(inputs):
    ...     assert spec["L"](**inputs) > 0
    >>> test_the_loss_is_positive()
    """
    program = spec.program
    names = [*program.inputs, *program.definitions]
    sampler = Sampler(program, names, Constraints.from_keywords(program, constraints, seed=0), seed=0, derive=False)
    baselines = _usable_samples(sampler)

    @st.composite
    def drawn(draw: st.DrawFn) -> dict[str, Any]:
        baseline = draw(st.sampled_from(baselines))  # gives the sizes, and the penalty to compare with
        sizes, rng = dict(baseline.point.sizes), np.random.default_rng(draw(st.integers(0, 2**32)))
        entries = sum(np.size(baseline.point.values[name]) for name in sampler.inputs)
        # Drawn even where they go unused, since Hypothesis takes fewer draws to be simpler.
        # Each pick chooses one of a kind's simple values for one entry.
        picks = itertools.cycle([draw(st.integers(0, 5)) for _ in range(min(entries + 1, _MOST_PICKS))])

        def simple_value(name: str, kind: Kind, shape: tuple[int, ...]) -> Any:
            if kind.simple:
                return kind.chosen(lambda options: options[next(picks) % len(options)], shape)
            return kind.random(rng, shape)

        with np.errstate(all="ignore"):
            is_simple = draw(st.integers(0, 3)) == 0
            sample = sampler.sample_at(sampler.point(sizes, sampler.domain, simple_value)) if is_simple else None
            if sample is None or sample.penalty > baseline.penalty:
                skipped = int(rng.integers(2))  # the second sample is the one that tries other scales
                sample = next(itertools.islice(sampler.samples_of_size(sizes, rng), skipped, None))
        assume(not sample.problem and sample.penalty.undefined <= baseline.penalty.undefined)
        arguments = sampler.arguments(sample.point)
        return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}

    return drawn()


def _usable_samples(sampler: Sampler) -> list[Sample]:
    """A sample for each of several choices of sizes at which the spec is defined, the smallest first."""
    rng = sampler.rng("layouts")
    with np.errstate(all="ignore"):
        proposals = [sampler.sizes.all_equal(2), *itertools.islice(sampler.sizes.proposals(rng), _SIZE_PROPOSALS)]
        samples = sampler.one_sample_each(proposals, rng)
    usable = [sample for sample in samples if not sample.problem and sample.penalty.undefined < 1]
    if not usable:
        reason = (samples[0].problem or "a definition is undefined there") if samples else sampler.sizes.problem
        raise TensorCalcError(f"no inputs could be drawn, because {reason}", fix="Narrow them: inputs(spec, x=...).")
    return sorted(usable, key=lambda sample: sum(sample.point.sizes.values()))

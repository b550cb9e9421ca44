"""The check of a user's own Python function against a definition of the spec."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import itertools
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import TensorCalcError, nearest
from ..syntax import Program, unparse
from .comparison import DEFAULT_EXAMPLES, UNDEFINED, Comparison, Mismatch, Outcome, checked_options, is_close
from .diagnosis.examples import as_counterexample, negative_labels, samples_for_diagnosis, shrunk, special_cases
from .diagnosis.outputs import mistakes_in_output
from .inputs.constraints import Constraints
from .inputs.sampler import Sample, Sampler
from .reference import Evaluation, Point
from .reference.arrays import Array, magnitude
from .report import Result

_FLOAT32_EPS, _FLOAT64_EPS = 2.0**-23, 2.0**-52


def check_function(
    program: Program,
    name: str,
    function: Callable[..., Any],
    keywords: Mapping[str, Any],
    seed: int | None,
    examples: int | None,
    rtol: float,
) -> Result:
    """The verdict on whether the function computes the tensor `name`, at inputs that the `keywords` constrain."""
    from ..formula import formula

    seed, examples = checked_options(seed, examples)
    examples = examples or DEFAULT_EXAMPLES
    if not isinstance(rtol, numbers.Real) or not 0 <= rtol < 1:
        raise TensorCalcError(f"rtol must be a number, at least 0 and below 1, not {rtol!r:.40}")
    positional, named = _parameters(program, function)
    passed = [program.names.spelling(parameter) for parameter in (*positional, *named)]
    tensors = list(dict.fromkeys([name, *(each for each in passed if each in program.dims)]))
    label = f"{getattr(function, '__name__', 'the function')} against {name}"
    with np.errstate(all="ignore"):
        sampler = Sampler(program, tensors, Constraints.from_keywords(program, keywords, seed), seed)
        comparison = FunctionComparison(sampler, function, positional, named, rtol)
        tally = comparison.tally(sampler.samples(examples), examples)
        if tally.mismatch is None:
            return tally.result(label, "they agree")
        comparison = dataclasses.replace(comparison, careful=False)
        samples = samples_for_diagnosis(comparison, tally.mismatch)
        simplest = itertools.islice(mistakes_in_output(sampler, comparison.outputs, passed, samples), 1)
        diagnosis = [*simplest, *(negative_labels(comparison, tally.mismatch) or special_cases(comparison, samples))]
        example = as_counterexample(sampler, shrunk(comparison, tally.mismatch), name, (name, "the result"))
    correct = unparse(formula(program, name))
    return Result(label, "refuted", "they differ", tally.agreed + 1, example, diagnosis, correct)


def _parameters(program: Program, function: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """The parameters to fill by position, and by name. `**kwargs` stands for every input and unknown function."""
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise TensorCalcError(f"{function!r:.60} is not a function with named parameters") from None
    unknown_functions = [name for name, formula in program.functions.items() if formula is None]
    known = [*program.dims, *program.sizes, *unknown_functions]
    positional, named = list[str](), list[str]()
    for parameter in declared:
        if parameter.kind is parameter.VAR_KEYWORD:
            named += [name for name in (*program.inputs, *unknown_functions) if name not in positional + named]
        elif program.names.spelling(parameter.name) in known:
            (positional if parameter.kind is parameter.POSITIONAL_ONLY else named).append(parameter.name)
        elif parameter.default is parameter.empty:
            guess = nearest(parameter.name, known)
            fix = f"Did you mean {guess}?" if guess else f"Name its parameters after the spec's: {', '.join(known)}."
            raise TensorCalcError(f"the function takes {parameter.name}, which the spec does not have", fix=fix)
    return positional, named


@dataclasses.dataclass
class FunctionComparison(Comparison):
    """Compares the first of the sampler's `names` with what the function returns."""

    function: Callable[..., Any]
    positional: list[str]
    named: list[str]
    rtol: float
    takes_limits = False

    def outputs(self, evaluation: Evaluation) -> tuple[Array, Array | str]:
        """What the spec gives, and what the function gives or else what goes wrong with it."""
        program, point = self.sampler.program, evaluation.point

        def argument(parameter: str) -> Any:
            name = program.names.spelling(parameter)
            if name in program.sizes:
                return point.sizes[program.sizes[name]]
            if name in program.functions:
                return point.values[name]
            return evaluation.array(name).astype(int if name in program.integers else float)[()]

        expected = evaluation.array(self.sampler.names[0])
        positional, named = list(map(argument, self.positional)), {name: argument(name) for name in self.named}
        try:
            result = self.function(*positional, **named)
        except Exception as error:
            return expected, f"an error, {type(error).__name__}: {error}"
        with contextlib.suppress(ValueError, TypeError):
            array = np.asarray(result.detach() if hasattr(result, "detach") else result)
            if array.dtype.kind in "biuf":
                return expected, array.copy()  # the function may write to it again
        return expected, f"a {type(result).__name__}, not an array of real numbers"

    def _compare(self, sample: Sample) -> Outcome:
        sampler, program = self.sampler, self.sampler.program
        expected, found = self.outputs(Evaluation(program, sample.point, sample.derived))
        if expected.size and not np.isfinite(expected).any():
            return UNDEFINED
        if sample.far_domain is not None and (isinstance(found, str) or not np.isfinite(found).all()):
            return UNDEFINED  # a right function may overflow sooner than the spec does, as exp(z) / sum(exp(z)) will
        if isinstance(found, str) or found.shape != expected.shape:
            described = found if isinstance(found, str) else f"of shape {found.shape}"
            return Mismatch(sample, None, f"of shape {expected.shape}", described)

        def recompute(point: Point, noise: np.random.Generator) -> Array:
            of_spec, of_function = self.outputs(Evaluation(program, point, sampler.derive(point), noise=noise))
            usable = is_repeatable() and not isinstance(of_function, str) and of_function.shape == expected.shape
            return np.array([of_spec, of_function if usable else found])

        @functools.cache
        def is_repeatable() -> bool:
            """A function that is random, or keeps state, must not pass its spread off as rounding."""
            _, again = self.outputs(Evaluation(program, sample.point, sample.derived))
            return not isinstance(again, str) and is_close(found.astype(float), again.astype(float), 1e-3)

        eps = float(np.finfo(found.dtype if found.dtype.kind == "f" else float).eps)
        allowed = self.rtol * np.abs(expected) + min(100 * eps, 0.01) * magnitude(expected)
        coarseness = min(eps, _FLOAT32_EPS) / _FLOAT64_EPS
        sides = np.array([expected, found], float)
        return self._compare_arrays(sample, sampler.names[:1], sides, recompute, allowed, coarseness)

"""Someone's own function against a definition of the spec."""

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
from .comparison import UNDEFINED, Mismatch, Outcome, compare
from .diagnosis.cases import special_cases, witnesses
from .diagnosis.factors import close
from .diagnosis.results import mistakes
from .diagnosis.shrinking import counterexample, shrunk
from .inputs.narrowing import Narrowing
from .inputs.space import Sample, Space
from .reference import Evaluation, Point
from .reference.fields import Array, largest
from .report import Result
from .runner import whole_number
from .sweep import EXAMPLES, Sweep

_SINGLE, _DOUBLE = 2.0**-23, 2.0**-52


def check_function(
    program: Program,
    name: str,
    function: Callable[..., Any],
    narrowed: Mapping[str, Any],
    seed: int | None,
    examples: int | None,
    rtol: float,
) -> Result:
    from ..formula import formula

    seed, examples = whole_number("seed", seed, 0) or 0, whole_number("examples", examples, 1) or EXAMPLES
    if not isinstance(rtol, numbers.Real) or not 0 <= rtol < 1:
        raise TensorCalcError(f"rtol must be a number, at least 0 and below 1, not {rtol!r:.40}")
    placed, named = _parameters(program, function)
    taken = [program.names.spelling(parameter) for parameter in (*placed, *named)]
    tensors = list(dict.fromkeys([name, *(each for each in taken if each in program.dims)]))
    label = f"{getattr(function, '__name__', 'the function')} against {name}"
    with np.errstate(all="ignore"):
        space = Space(program, tensors, Narrowing.of(program, narrowed, seed), seed)
        judge = _Judge(space, function, placed, named, rtol)
        sweep = Sweep.of(space, judge, space.samples(examples), examples)
        if sweep.mismatch is None:
            return sweep.result(label, "they agree")
        judge = dataclasses.replace(judge, careful=False)
        samples = witnesses(space, judge, sweep.mismatch)
        found = itertools.islice(mistakes(space, judge.both, taken, samples), 1)
        diagnosis = [*found, *special_cases(space, judge, samples)]
        example = counterexample(space, shrunk(space, judge, sweep.mismatch), name, (name, "the result"))
    return Result(
        label, "refuted", "they differ", sweep.agreed + 1, example, diagnosis, unparse(formula(program, name))
    )


def _parameters(program: Program, function: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """The parameters to fill by position, and by name. `**kwargs` stands for every input and unknown function."""
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise TensorCalcError(f"{function!r:.60} is not a function with named parameters") from None
    unknown = [name for name, formula in program.functions.items() if formula is None]
    known, placed, named = [*program.dims, *program.sizes, *unknown], list[str](), list[str]()
    for parameter in declared:
        if parameter.kind is parameter.VAR_KEYWORD:
            named += [name for name in (*program.inputs, *unknown) if name not in placed + named]
        elif program.names.spelling(parameter.name) in known:
            (placed if parameter.kind is parameter.POSITIONAL_ONLY else named).append(parameter.name)
        elif parameter.default is parameter.empty:
            guess = nearest(parameter.name, known)
            fix = f"Did you mean {guess}?" if guess else f"Name its parameters after the spec's: {', '.join(known)}."
            raise TensorCalcError(f"the function takes {parameter.name}, which the spec does not have", fix=fix)
    return placed, named


@dataclasses.dataclass(frozen=True)
class _Judge:
    space: Space
    function: Callable[..., Any]
    placed: list[str]
    named: list[str]
    rtol: float
    careful: bool = True

    def both(self, evaluation: Evaluation) -> tuple[Array, Array | str]:
        """What the spec gives, and what the function gives or else what goes wrong with it."""
        program, point = self.space.program, evaluation.point

        def argument(parameter: str) -> Any:
            name = program.names.spelling(parameter)
            if name in program.sizes:
                return point.sizes[program.sizes[name]]
            if name in program.functions:
                return point.values[name]
            return evaluation.array(name).astype(int if name in program.integers else float)[()]

        wanted = evaluation.array(self.space.names[0])
        placed, named = list(map(argument, self.placed)), {name: argument(name) for name in self.named}
        try:
            result = self.function(*placed, **named)
        except Exception as error:
            return wanted, f"an error, {type(error).__name__}: {error}"
        with contextlib.suppress(ValueError, TypeError):
            array = np.asarray(result.detach() if hasattr(result, "detach") else result)
            if array.dtype.kind in "biuf":
                return wanted, array.copy()  # the function may write to it again
        return wanted, f"a {type(result).__name__}, not an array of real numbers"

    def __call__(self, sample: Sample) -> Outcome:
        space = self.space
        wanted, got = self.both(Evaluation(space.program, sample.point, sample.derived))
        if wanted.size and not np.isfinite(wanted).any():
            return UNDEFINED
        if isinstance(got, str) or got.shape != wanted.shape:
            right = got if isinstance(got, str) else f"of shape {got.shape}"
            return Mismatch(sample, None, f"of shape {wanted.shape}", right)

        def again(point: Point, noise: np.random.Generator) -> Array:
            first, second = self.both(Evaluation(space.program, point, space.derive(point), noise=noise))
            usable = repeats() and not isinstance(second, str) and second.shape == wanted.shape
            return np.array([first, second if usable else got])

        @functools.cache
        def repeats() -> bool:
            """A function that is random, or keeps state, must not pass its spread off as rounding."""
            second = self.both(Evaluation(space.program, sample.point, sample.derived))[1]
            return not isinstance(second, str) and close(got.astype(float), second.astype(float), 1e-3)

        precision = float(np.finfo(got.dtype if got.dtype.kind == "f" else float).eps)
        allowed = self.rtol * np.abs(wanted) + min(100 * precision, 0.01) * largest(wanted)
        coarseness = min(precision, _SINGLE) / _DOUBLE
        sides = np.array([wanted, got], float)
        return compare(space, sample, space.names[:1], sides, again, allowed, self.careful, coarseness)

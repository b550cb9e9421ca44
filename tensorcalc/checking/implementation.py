"""Someone's own function against a definition of the spec."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import TensorCalcError, nearest
from ..notation import Program, unparse
from .comparison import (
    SWAMPED,
    UNDEFINED,
    Agreement,
    Mismatch,
    Outcome,
    Sweep,
    counterexample,
    lost_in_rounding,
    rounding,
    worst,
)
from .diagnosis import close, factor, ratio, special_cases, witnesses
from .fields import Array, largest
from .literal import Evaluation, Point
from .narrowing import Bound, Narrowing
from .report import Result
from .runner import CLAIM_EXAMPLES, whole_number
from .space import Sample, Space


def check_function(
    program: Program,
    name: str,
    function: Callable[..., Any],
    narrowed: Mapping[str, Any],
    seed: int | None,
    examples: int | None,
    rtol: float,
) -> Result:
    from ..render.formulas import formula

    seed, examples = whole_number("seed", seed, 0) or 0, whole_number("examples", examples, 1) or CLAIM_EXAMPLES
    parameters = _parameters(program, function)
    named = [program.spelling(parameter.name) for parameter in parameters]
    tensors = list(dict.fromkeys([name, *(each for each in named if each in program.dims)]))
    label = f"{getattr(function, '__name__', 'the function')} against {name}"
    with np.errstate(all="ignore"):
        space = Space(program, tensors, Narrowing.of(program, narrowed, seed), seed)
        judge = _Judge(space, function, parameters, rtol)
        sweep = Sweep.of(space, judge, space.samples(examples), examples)
        if sweep.mismatch is None:
            return sweep.result(label, "they agree")
        from .shrinking import shrunk

        judge.careful = False
        samples = witnesses(space, judge, sweep.mismatch)
        diagnosis = [*itertools.islice(_mistakes(judge, samples), 1), *special_cases(space, judge, samples)]
        example = counterexample(space, shrunk(space, judge, sweep.mismatch), name, (name, "the result"))
    return Result(
        label, "refuted", "they differ", sweep.agreed + 1, example, diagnosis, unparse(formula(program, name))
    )


def _parameters(program: Program, function: Callable[..., Any]) -> list[inspect.Parameter]:
    """The parameters to fill. `**kwargs` stands for every input and unknown function."""
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise TensorCalcError(f"{function!r:.60} is not a function with named parameters") from None
    unknown = [name for name, formula in program.functions.items() if formula is None]
    known, found = [*program.dims, *program.sizes, *unknown], dict[str, inspect.Parameter]()
    for parameter in declared:
        if parameter.kind is parameter.VAR_KEYWORD:
            rest = [name for name in (*program.inputs, *unknown) if name not in found]
            found |= {name: _Keyword(name) for name in rest}  # type: ignore[misc]
        elif program.spelling(parameter.name) in known:
            found[parameter.name] = parameter
        elif parameter.default is parameter.empty:
            close = nearest(parameter.name, known)
            fix = f"Did you mean {close}?" if close else f"Name its parameters after the spec's: {', '.join(known)}."
            raise TensorCalcError(f"the function takes {parameter.name}, which the spec does not have", fix=fix)
    return list(found.values())


class _Keyword:
    """A parameter of `**kwargs`, whose name may be one that Python reserves."""

    kind = inspect.Parameter.KEYWORD_ONLY

    def __init__(self, name: str) -> None:
        self.name = name


class _Judge:
    def __init__(
        self, space: Space, function: Callable[..., Any], parameters: list[inspect.Parameter], rtol: float
    ) -> None:
        self.space, self.function, self.parameters, self.rtol = space, function, parameters, rtol
        self.careful = True  # about false alarms, until the function is known to be wrong

    def both(self, point: Point, derived: Mapping[str, Array]) -> tuple[Array, Array | str]:
        """What the spec gives, and what the function gives or else what goes wrong with it."""
        program = self.space.program
        evaluation = Evaluation(program, point, derived)

        def argument(name: str) -> Any:
            if name in program.sizes:
                return point.sizes[program.sizes[name]]
            if name in program.functions:
                return point.values[name]
            array = evaluation.array(name).astype(int if name in program.integers else float)
            return array if array.ndim else array[()]

        given = {p.name: argument(program.spelling(p.name)) for p in self.parameters}
        placed = [given.pop(p.name) for p in self.parameters if p.kind is inspect.Parameter.POSITIONAL_ONLY]
        wanted = evaluation.array(self.space.names[0])
        try:
            result = self.function(*placed, **given)
        except Exception as error:
            return wanted, f"an error, {type(error).__name__}: {error}"
        try:
            array = np.asarray(result.detach() if hasattr(result, "detach") else result)
        except (ValueError, TypeError):
            array = np.asarray(None)
        return (
            wanted,
            array if array.dtype.kind in "biuf" else f"a {type(result).__name__}, not an array of real numbers",
        )

    def __call__(self, sample: Sample) -> Outcome:
        wanted, got = self.both(sample.point, sample.derived)
        defined = np.isfinite(wanted)
        if defined.size and not defined.any():
            return UNDEFINED
        if isinstance(got, str) or got.shape != wanted.shape:
            right = got if isinstance(got, str) else f"of shape {got.shape}"
            return Mismatch(sample, None, f"of shape {wanted.shape}", right)
        scale = largest(wanted)
        precision = np.finfo(got.dtype if got.dtype.kind == "f" else float).eps
        gap, allowed = np.abs(wanted - got), self.rtol * np.abs(wanted) + 100 * precision * scale
        wrong = defined & ~(gap <= allowed)
        if wrong.any():

            def recompute(point: Point, _: Any) -> Array:
                again, result = self.both(point, self.space.derive(point))
                return np.array(
                    [again, result if np.shape(result) == again.shape and not isinstance(result, str) else got]
                )

            wrong &= ~(gap <= rounding(self.space, sample.point, [wanted, got], recompute).sum(axis=0))
        if wrong.any() and self.careful:
            wrong &= ~lost_in_rounding(self.space, self.space.names[:1], sample, gap)
            if not wrong.any():
                return SWAMPED
        return worst(sample, wrong, wanted, got) if wrong.any() else Agreement()


def _mistakes(judge: _Judge, samples: Sequence[Sample]) -> Iterator[str]:
    """Descriptions of what turns the function's result into the right one, the simplest first."""
    space = judge.space
    program, name = space.program, space.names[0]
    if any(isinstance(judge.both(sample.point, sample.derived)[1], str) for sample in samples):
        rng = space.rng(8)  # where all sizes are equal, a wrong transpose gives numbers and not an error
        layouts = (space.sizing.fitted(dict.fromkeys(space.sizing.free, size), rng) for size in (3, 4))
        samples = [next(space.at(sizes, rng)) for sizes in layouts if sizes is not None]
        samples = [sample for sample in samples if not sample.problem]
    results = [judge.both(sample.point, sample.derived) for sample in samples]
    pairs = [(wanted, got) for wanted, got in results if not isinstance(got, str)]
    if not pairs or len(pairs) < len(results):
        return
    if all(close(wanted, got) for wanted, got in pairs):
        yield "it is right only where different axes have one size, so it may use the wrong size"
    for change, mistake in _rearrangements(program.index_names[name], pairs[0][1].ndim):
        changed = [(wanted, change(got) if got.ndim == pairs[0][1].ndim else got) for wanted, got in pairs]
        ratios = [ratio(wanted, got) if wanted.shape == got.shape else None for wanted, got in changed]
        if None not in ratios and (c := factor(space, samples, ratios)):  # type: ignore[arg-type]
            yield ", and ".join(filter(None, [mistake, c.mistake]))
    for each in (program.spelling(parameter.name) for parameter in judge.parameters):
        if each in space.inputs and all(_mended_by_transposing(judge, sample, each) for sample in samples):
            yield f"a missing transpose of {each}"


def _rearrangements(indices: Sequence[str], rank: int) -> Iterator[tuple[Callable[[Array], Array], str]]:
    yield (lambda got: got), ""
    if rank == len(indices):
        for order in itertools.islice(itertools.permutations(range(rank)), 1, 120):
            written = ",".join(indices[axis] for axis in np.argsort(order))
            mistake = f"the result is transposed: its axes are [{written}], not [{','.join(indices)}]"
            yield (lambda got, order=order: got.transpose(order)), mistake  # type: ignore[misc]
        if rank > 1:
            mistake = "a missing symmetrisation of the result"
            yield (lambda got: (got + got.swapaxes(-1, -2)) / 2 if got.shape[-1] == got.shape[-2] else got), mistake
    for spare in itertools.combinations(range(rank), rank - len(indices)) if len(indices) < rank < 8 else ():
        names = iter(indices)
        shape = ",".join("1" if axis in spare else next(names) for axis in range(rank))
        mistake = f"the result has a spare axis of length 1: its axes are [{shape}], not [{','.join(indices)}]"
        yield functools.partial(_squeezed, spare), mistake
    if rank == len(indices) + 1:
        for axis in range(rank):
            yield (lambda got, axis=axis: got.sum(axis)), f"a missing sum over axis {axis} of the result"  # type: ignore[misc]


def _squeezed(axes: tuple[int, ...], array: Array) -> Array:
    return array.squeeze(axes) if all(array.shape[axis] == 1 for axis in axes) else array


def _mended_by_transposing(judge: _Judge, sample: Sample, name: str) -> bool:
    value = sample.point.values[name]
    if isinstance(value, Bound) or np.ndim(value) < 2 or value.shape[-1] != value.shape[-2]:
        return False
    wanted = judge.both(sample.point, sample.derived)[0]
    point = sample.point._replace(values={**sample.point.values, name: value.swapaxes(-1, -2)})
    unchanged = Evaluation(judge.space.program, sample.point, sample.derived)
    defined = {each: unchanged.array(each) for each in judge.space.names if each != name}
    got = judge.both(point, defined)[1]
    return not isinstance(got, str) and close(wanted, got)

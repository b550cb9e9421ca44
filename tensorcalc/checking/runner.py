"""Checking a whole spec: every derivative, then every claim."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from ..errors import TensorCalcError
from ..notation import Program
from ..notation import syntax as s
from .claims import ClaimCheck
from .comparison import TOO_LARGE, Sweep, counterexample
from .differences import Differences
from .narrowing import Narrowing
from .progress import ProgressLine
from .report import Report, Result
from .sizes import at_any_size
from .slips import Slips
from .space import Sample, Space, statements

Progress: TypeAlias = Callable[[int, int, str], None]
"""Is told how many checks are done, out of how many, and what is next."""

DERIVATIVE_EXAMPLES = 12
CLAIM_EXAMPLES = 40


def check(program: Program, /, seed: int | None = None, examples: int | None = None, **narrowed: Any) -> Report:
    """Check every derivative against finite differences, and every claim."""
    return run(program, narrowed, seed=seed, examples=examples)


def run(
    program: Program,
    narrowed: Mapping[str, Any],
    *,
    names: Iterable[str] | None = None,
    claims: bool | Iterable[int] = True,
    seed: int | None = None,
    examples: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Check the derivatives among `names`, or all of them, and all claims, none, or those with these numbers."""
    seed, examples = whole_number("seed", seed, 0) or 0, whole_number("examples", examples, 1)
    narrowing = Narrowing.of(program, narrowed, seed)
    chosen = program.derivatives if names is None else set(names)
    wanted = [name for name in program.derivatives if name in chosen]
    numbered = list(range(len(program.claims) * claims) if isinstance(claims, bool) else claims)
    total = len(wanted) + len(numbered)
    line, done = ProgressLine(), itertools.count()
    progress = progress or line
    results: dict[str, Result] = {}

    def verify(space: Space, name: str) -> Result | None:
        result = results.get(name)
        if result is None:
            count = examples or DERIVATIVE_EXAMPLES
            result = _check_derivative(space, name, space.samples(count), count)
        return None if result.holds else result

    with np.errstate(all="ignore"), line:
        for group in _by_function(program, wanted):
            space, count = Space(program, group, narrowing, seed), examples or DERIVATIVE_EXAMPLES
            for name, samples in zip(group, itertools.tee(space.samples(count), len(group))):
                progress(next(done), total, name)
                results[name] = _check_derivative(space, name, samples, count)
        verdicts = []
        for number in numbered:
            progress(next(done), total, f"claim {number + 1}")
            verdicts.append(ClaimCheck(program, number, narrowing, seed, examples or CLAIM_EXAMPLES, verify).result())
    progress(total, total, "")
    slips = Slips(program)
    for at, claim in enumerate(program.claims[number] for number in numbered):
        readings = slips.behind(claim) if verdicts[at].verdict == "refuted" else ()
        verdicts[at] = verdicts[at].noting(*slips.in_diffs([claim]), *readings)
    noted = {name: results[name].noting(*slips.in_diffs(statements(program, name))) for name in wanted}
    return Report(noted, verdicts, seed)


def whole_number(name: str, value: Any, least: int) -> int | None:
    if value is not None and (not isinstance(value, numbers.Integral) or int(value) < least):
        raise TensorCalcError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return None if value is None else int(value)


def _by_function(program: Program, names: Iterable[str]) -> Iterable[list[str]]:
    """The derivatives grouped by what they differentiate: each group has one domain, and is compiled once."""
    groups: dict[frozenset[str], list[str]] = {}
    for name in names:
        diffs = [node for each in statements(program, name) for node in each.walk() if isinstance(node, s.Diff)]
        read = frozenset(node.name for diff in diffs for node in diff.body.walk() if isinstance(node, s.Read))
        groups.setdefault(read, []).append(name)
    return groups.values()


def _check_derivative(space: Space, name: str, samples: Iterator[Sample], examples: int) -> Result:
    """The verdict at the samples given, or at smaller sizes if those take too much memory."""
    result = _compared(space, name, samples, examples)
    for cap in (3, 2):
        if result.reason.endswith(TOO_LARGE.reason):
            small = Space(at_any_size(space.program, above=12), [name], space.narrowing.at_any_size(), space.seed)
            note = f"it was checked at sizes of about {cap}: finite differences need too much memory at larger ones"
            result = _compared(small, name, small.samples(examples, cap), examples).noting(note)
    return result


def _compared(space: Space, name: str, samples: Iterator[Sample], examples: int) -> Result:
    judge = Differences(space, name)
    sweep = Sweep.of(space, judge, samples, examples)
    if sweep.mismatch is None:
        return sweep.result(name, "agrees with finite differences")
    from .shrinking import shrunk

    example = counterexample(
        space, shrunk(space, judge, sweep.mismatch), name, ("the formula", "the finite difference")
    )
    note = "this is a fault in tensorcalc, not in the spec: please report it"
    if given := [
        name
        for name in space.functions
        if isinstance(example.inputs[name], list | tuple) and name in space.narrowing.constant
    ]:
        note = f"check that each callable given for {' and '.join(given)} is the derivative of the one before it"
    return Result(name, "refuted", "differs from finite differences", sweep.agreed + 1, example, notes=[note])

"""The verdicts on derivatives."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from ..syntax import Program
from ..syntax import tree as s
from .comparison import TOO_LARGE
from .dependence import statements
from .diagnosis.shrinking import counterexample, shrunk
from .extrapolation import Differences
from .inputs.sizes import at_any_size
from .inputs.space import Sample, Space
from .report import Result
from .sweep import Sweep

_EXAMPLES = 12


def by_function(program: Program, names: Iterable[str]) -> Iterable[list[str]]:
    """The derivatives grouped by what they differentiate: each group has one domain, and is compiled once."""
    groups: dict[frozenset[str], list[str]] = {}
    for name in names:
        diffs = [node for each in statements(program, name) for node in each.walk() if isinstance(node, s.Diff)]
        read = frozenset(node.name for diff in diffs for node in diff.body.walk() if isinstance(node, s.Read))
        groups.setdefault(read, []).append(name)
    return groups.values()


def check_derivatives(space: Space, names: list[str], examples: int | None) -> Iterator[Result]:
    """The verdict on each at the same samples, or at smaller sizes if those take too much memory."""
    count = examples or _EXAMPLES
    for name, samples in zip(names, itertools.tee(space.samples(count), len(names))):
        result = _compared(space, name, samples, count)
        for cap in (3, 2):
            if result.reason.endswith(TOO_LARGE.reason):
                small = Space(at_any_size(space.program, above=12), [name], space.narrowing.at_any_size(), space.seed)
                note = f"it was checked at sizes of about {cap}: finite differences need too much memory at larger ones"
                result = _compared(small, name, small.samples(count, cap), count).noting(note)
        yield result


def _compared(space: Space, name: str, samples: Iterator[Sample], examples: int) -> Result:
    judge = Differences(space, name)
    sweep = Sweep.of(space, judge, samples, examples, corners=False)  # differences are unreliable so far out
    if sweep.mismatch is None:
        return sweep.result(name, "agrees with finite differences")
    sides = ("the formula", "the finite difference")
    example = counterexample(space, shrunk(space, judge, sweep.mismatch), name, sides)
    note = "this is a fault in tensorcalc, not in the spec: please report it"
    bound = [function for function in space.functions if function in space.narrowing.constant]
    if given := [function for function in bound if isinstance(example.inputs[function], list | tuple)]:
        note = f"check that each callable given for {' and '.join(given)} is the derivative of the one before it"
    return Result(name, "refuted", "differs from finite differences", sweep.agreed + 1, example, notes=[note])

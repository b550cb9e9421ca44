"""Checking a whole spec: every derivative, then every claim."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..errors import TensorCalcError
from ..syntax import Program
from .claims import ClaimCheck
from .dependence import statements
from .derivatives import by_function, check_derivatives
from .diagnosis.slips import Slips
from .inputs.narrowing import Narrowing
from .inputs.space import Space
from .progress import ProgressLine
from .report import Report, Result
from .sweep import EXAMPLES


def check(program: Program, /, seed: int | None = None, examples: int | None = None, **narrowed: Any) -> Report:
    """Check every derivative against finite differences, and every claim."""
    return run(program, narrowed, seed=seed, examples=examples)


def run(
    program: Program,
    narrowed: Mapping[str, Any],
    *,
    names: Iterable[str] | None = None,
    claims: Iterable[int] | None = None,
    seed: int | None = None,
    examples: int | None = None,
) -> Report:
    """Check the derivatives among `names`, and the claims with these numbers; by default, all of them."""
    seed, examples = whole_number("seed", seed, 0) or 0, whole_number("examples", examples, 1)
    narrowing, slips = Narrowing.of(program, narrowed, seed), Slips(program)
    chosen = set(program.derivatives if names is None else names)
    wanted = [name for name in program.derivatives if name in chosen]
    numbered = list(range(len(program.claims)) if claims is None else claims)
    derivatives: dict[str, Result] = {}
    verdicts = []

    def verify(space: Space, name: str) -> Result:
        return derivatives[name] if name in derivatives else next(check_derivatives(space, [name], examples))

    with np.errstate(all="ignore"), ProgressLine(len(wanted) + len(numbered)) as progress:
        for group in by_function(program, wanted):
            results = check_derivatives(Space(program, group, narrowing, seed), group, examples)
            for name in group:
                progress.start(name)
                derivatives[name] = next(results)
        for number in numbered:
            progress.start(f"claim {number + 1}")
            claim = program.claims[number]
            result = ClaimCheck(program, number, narrowing, seed, examples or EXAMPLES, verify).result()
            readings = slips.behind(claim) if result.verdict == "refuted" else ()
            verdicts.append(result.noting(*slips.in_diffs([claim]), *readings))
    noted = {name: derivatives[name].noting(*slips.in_diffs(statements(program, name))) for name in wanted}
    return Report(noted, verdicts, seed)


def whole_number(name: str, value: Any, least: int) -> int | None:
    if value is not None and (not isinstance(value, numbers.Integral) or int(value) < least):
        raise TensorCalcError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return None if value is None else int(value)

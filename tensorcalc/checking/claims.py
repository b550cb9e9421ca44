"""The verdict on one claim."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import TensorCalcError
from ..notation import Program, unparse
from ..notation import syntax as s
from ..notation.summation import implicit
from .comparison import (
    UNDEFINED,
    Agreement,
    Judge,
    Mismatch,
    Outcome,
    Sweep,
    Unusable,
    counterexample,
    rounding,
    worst,
)
from .diagnosis import special_cases, witnesses
from .literal import Evaluation, Point
from .mending import Mender
from .narrowing import Narrowing
from .proof import proves
from .report import Result
from .space import Sample, Space

_HOLES = Unusable("the right side is undefined there")


def check_claim(
    program: Program, number: int, narrowing: Narrowing, seed: int, examples: int, verify: Callable[..., Result | None]
) -> Result:
    """`verify(space, name)` gives the failure, if any, of a derivative that the claim relies on."""
    claim = [statement for statement in program.source if isinstance(statement, s.Claim)][number]
    label, notes = unparse(claim), []
    try:
        whole, left, right = program.claim(number)
        whole.resolve_sizes({name: shapes[0] for name, shapes in narrowing.shapes.items()}, narrowing.sizes, ())
    except TensorCalcError as error:
        notes.append(f"it does not fit the sizes given, so it was tried at others: {error.cause}")
        program, narrowing = _at_any_size(program), narrowing.at_any_size()
        try:
            whole, left, right = program.claim(number)
        except TensorCalcError:
            return Result(label, "undecided", f"its sizes do not fit: {error.cause}")
    fits = not notes
    space = Space(whole, [left, right], narrowing, seed)
    notes += _forced_sizes(program, whole)
    judge: Judge = functools.partial(compare_sides, space, False)
    sweep = Sweep.of(space, judge, space.samples(examples), examples)
    if not sweep.agreed and sweep.obstacle == _HOLES.reason:
        judge = functools.partial(compare_sides, space, True)
        sweep = Sweep.of(space, judge, space.samples(examples), examples)
    for name in space.derivatives:
        if (failure := verify(space, name)) is not None and (failure.verdict == "refuted" or not sweep.mismatch):
            shown = unparse(claim.left if name == left else claim.right) if name in (left, right) else name
            reason = f"it relies on {shown}, which is {failure.summary}"
            return dataclasses.replace(failure, label=label, verdict="undecided", reason=reason)
    if sweep.mismatch:
        return _refutation(label, program, claim, space, judge, sweep, notes)
    result = sweep.result(label, "the two sides agree", [*notes, *space.restrictions()])
    if not fits:
        return Result(label, "undecided", "it does not fit the sizes given", notes=notes)
    if result.holds and proves(whole, left, right):
        reason = "the two sides have one normal form" + (", where the sizes agree" if notes else ", for all sizes")
        return dataclasses.replace(result, verdict="proved", reason=reason)
    return result


def compare_sides(space: Space, strict: bool, sample: Sample) -> Outcome:
    """If `strict`, a right side that divides by zero where the left has a value is wrong, not merely undefined."""

    def sides(point: Point, derived: Any, noise: np.random.Generator | None = None) -> Any:
        evaluation = Evaluation(space.program, point, derived, noise=noise)
        return [evaluation.array(name) for name in space.names]

    left, right = sides(sample.point, sample.derived)
    defined = np.isfinite(left) & np.isfinite(right)
    gap = np.abs(left - right)
    wrong = defined & (gap > 1e-10 * (np.abs(left) + np.abs(right)))
    if wrong.any():
        slack = rounding(space, sample.point, [left, right], lambda p, rng: np.array(sides(p, space.derive(p), rng)))
        wrong &= gap > slack.sum(axis=0)
    if wrong.any():
        return worst(sample, wrong, left, right)
    if (holes := np.isfinite(left) & ~defined).any():
        return worst(sample, holes, left, right) if strict and not sample.hazards.outside else _HOLES
    return Agreement() if defined.any() or not defined.size else UNDEFINED


def _refutation(
    label: str, program: Program, claim: s.Claim, space: Space, judge: Judge, sweep: Sweep, notes: list[str]
) -> Result:
    from ..render.formulas import formula
    from .shrinking import shrunk

    assert sweep.mismatch
    left, right = space.names
    right_formula: Sequence[s.Statement] = []
    if not isinstance(claim.left, s.Read):
        *helpers, last = right_formula = formula(space.program, left)
        recurrent = any(isinstance(node, s.Read) and node.name == left for node in last.body.walk())
        text = unparse(right_formula if recurrent else [*helpers, s.Claim(claim.left, last.body)])
    elif claim.left.name in program.definitions:
        text = unparse(right_formula := formula(program, claim.left.name))
    else:
        text = None
    samples = witnesses(space, judge, sweep.mismatch)
    diagnosis = special_cases(space, judge, samples)
    if edit := Mender(space, left, right, samples).mend(right_formula):
        mended = implicit(s.Claim(claim.left, edit.site.put(edit.new)))
        diagnosis.insert(0, f"{edit.mistake}; write\n{unparse(mended)}")
    example = counterexample(space, shrunk(space, judge, sweep.mismatch), left, ("the left side", "the right side"))
    return Result(label, "refuted", "the two sides differ", sweep.agreed + 1, example, diagnosis, text, notes)


def _at_any_size(program: Program) -> Program:
    """The program without the sizes that its `shape` lines fix."""

    def freed(node: s.Node) -> s.Node:
        return s.Size("_") if isinstance(node, s.Number) else node.map(freed)

    return Program([freed(each) if isinstance(each, s.Declare) else each for each in program.source])  # type: ignore[misc]


def _forced_sizes(program: Program, whole: Program) -> list[str]:
    """A note on the axes that have one size only because the claim needs them to."""
    merged: dict[Any, dict[Any, tuple[str, int]]] = {}
    squares = []
    for name, dims in program.dims.items():
        for axis, dim in enumerate(dims):
            merged.setdefault(whole.dims[name][axis], {}).setdefault(dim, (name, axis))
        if len(dims) == 2 and dims[0] is not dims[1] and whole.dims[name][0] is whole.dims[name][1]:
            squares.append(name)
    needs = []
    for dim, axes in merged.items():
        if len(axes) > 1:
            square = [name for name in squares if whole.dims[name][0] is dim and len(axes) == 2]
            listed = [name if len(program.dims[name]) == 1 else f"axis {axis} of {name}" for name, axis in axes.values()]
            needs.append(f"{square[0]} is square" if square else f"{' and '.join(listed)} have one size")
    return [f"it makes sense only if {', and '.join(needs)}, so it was checked at such sizes"] if needs else []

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
    SWAMPED,
    TOO_LARGE,
    UNDEFINED,
    Agreement,
    Judge,
    Outcome,
    Sweep,
    Unusable,
    counterexample,
    lost_in_rounding,
    rounding,
    worst,
)
from .diagnosis import special_cases, witnesses
from .fields import largest
from .literal import Evaluation, Point
from .mending import Mender
from .narrowing import Narrowing
from .proof import proves
from .report import Result
from .sizes import at_any_size
from .space import Sample, Space

_HOLES = Unusable("the right side is undefined there")


def check_claim(
    program: Program,
    number: int,
    narrowing: Narrowing,
    seed: int,
    examples: int,
    verify: Callable[..., Result | None],
    resizable: bool = True,
) -> Result:
    """`verify(space, name)` gives the failure, if any, of a derivative that the claim relies on."""
    claim = [statement for statement in program.source if isinstance(statement, s.Claim)][number]
    label, notes = _as_written(claim), []
    try:
        whole, left, right = program.claim(number)
        whole.resolve_sizes({name: shapes[0] for name, shapes in narrowing.shapes.items()}, narrowing.sizes, ())
    except TensorCalcError as error:
        notes.append(f"it does not fit the sizes given, so it was tried at others: {error.cause}")
        program, narrowing = at_any_size(program), narrowing.at_any_size()
        try:
            whole, left, right = program.claim(number)
        except TensorCalcError:
            return Result(label, "undecided", f"its sizes do not fit: {error.cause}")
    fits = not notes
    space = Space(whole, [left, right], narrowing, seed)
    notes += _forced_sizes(program, whole)
    overruns = right not in space.derivatives and next(space.samples(1), None) is None
    if overruns:  # at every size: go by the left side's ranges, and let the right be undefined where it reads outside
        notes.append(space.sizing.problem)
        space = Space(whole, [left, right], narrowing, seed)
        space.sizing.names = [left]
    judge = functools.partial(compare_sides, space)
    sweep = Sweep.of(space, judge, space.samples(examples), examples)
    if sweep.obstacle == TOO_LARGE.reason and resizable:
        result = check_claim(at_any_size(program, 12), number, narrowing.at_any_size(), seed, examples, verify, False)
        return dataclasses.replace(result, notes=[*result.notes, "it was checked at smaller sizes than those given"])
    if not sweep.agreed and sweep.obstacle == _HOLES.reason:
        judge = functools.partial(compare_sides, space, strict=True)
        sweep = Sweep.of(space, judge, space.samples(examples), examples)
    for name in space.derivatives:
        if (failure := verify(space, name)) is not None and (failure.verdict == "refuted" or not sweep.mismatch):
            shown = unparse(claim.left if name == left else claim.right) if name in (left, right) else name
            reason = f"it relies on {shown}, which is {failure.summary}"
            return dataclasses.replace(failure, label=label, verdict="undecided", reason=reason)
    if sweep.mismatch:
        return _refutation(label, program, claim, space, functools.partial(judge, careful=False), sweep, notes)
    result = sweep.result(label, "the two sides agree", [*notes, *space.restrictions()])
    if not fits:
        return Result(label, "undecided", "it does not fit the sizes given", notes=notes)
    if result.holds and proves(whole, left, right):
        reason = f"the two sides have one normal form, for all {'such ' * bool(notes)}sizes"
        reason += ", wherever both are defined" * bool(space.restrictions())
        return dataclasses.replace(result, verdict="proved", reason=reason, notes=notes)
    return result


def compare_sides(space: Space, sample: Sample, strict: bool = False, careful: bool = True) -> Outcome:
    """If `strict`, a right side that divides by zero where the left has a value is wrong, not merely undefined.

    Once the claim is known to be false, there is no need to be `careful` about false alarms.
    """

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
    if wrong.any() and careful and space.derivatives:
        plain = wrong & (gap > 1e-6 * largest(left))
        wrong &= ~lost_in_rounding(space, space.names, sample, gap)
        if plain.any() and not wrong.any():
            return SWAMPED
    if wrong.any():
        return worst(sample, wrong, left, right)
    if (holes := np.isfinite(left) & ~defined).any():
        return worst(sample, holes, left, right) if strict and not sample.hazards.outside else _HOLES
    return Agreement() if defined.any() or not defined.size else UNDEFINED


def _refutation(
    label: str, program: Program, claim: s.Claim, space: Space, judge: Judge, sweep: Sweep, notes: list[str]
) -> Result:
    from .shrinking import shrunk

    assert sweep.mismatch
    left, right = space.names
    right_formula, text = _right_formula(program, claim, space)
    samples = witnesses(space, judge, sweep.mismatch)
    diagnosis = special_cases(space, judge, samples)
    if edit := Mender(space, left, right, samples).mend(right_formula):
        mended = implicit(s.Claim(claim.left, edit.site.put(edit.new)))
        diagnosis.insert(0, f"{edit.mistake}; write\n{unparse(mended)}")
    example = counterexample(space, shrunk(space, judge, sweep.mismatch), left, ("the left side", "the right side"))
    return Result(label, "refuted", "the two sides differ", sweep.agreed + 1, example, diagnosis, text, notes)


def _right_formula(program: Program, claim: s.Claim, space: Space) -> tuple[Sequence[s.Statement], str | None]:
    """What the left side is equal to, as statements and as text."""
    from ..render.formulas import formula

    if isinstance(claim.left, s.Read):
        statements = formula(program, claim.left.name) if claim.left.name in program.definitions else []
        return statements, unparse(statements) or None
    *helpers, last = statements = formula(space.program, space.names[0])
    assert isinstance(last, s.Define)
    reads = [node for each in statements for node in each.walk() if isinstance(node, s.Read)]
    recurrent = sum(read.name == last.target.name for read in reads) > 1
    return statements, unparse(
        [*statements, s.Claim(claim.left, last.target)] if recurrent else [*helpers, s.Claim(claim.left, last.body)]
    )


def _as_written(claim: s.Claim) -> str:
    """The user's own line, unless it was LaTeX or spans several."""
    text = claim.span.written if claim.span else ""
    return text if text.startswith("claim ") and text.isprintable() else unparse(claim)


def _forced_sizes(program: Program, whole: Program) -> list[str]:
    """A note on the axes that have one size only because the claim needs them to."""
    merged: dict[Any, dict[Any, tuple[str, int]]] = {}
    squares = []
    for name in (name for name in (*program.inputs, *program.definitions) if name in whole.dims):
        dims = program.dims[name]
        for axis, dim in enumerate(dims):
            merged.setdefault(whole.dims[name][axis], {}).setdefault(dim, (name, axis))
        if len(dims) == 2 and dims[0] is not dims[1] and whole.dims[name][0] is whole.dims[name][1]:
            squares.append(name)
    needs = []
    for dim, axes in merged.items():
        if len(axes) > 1:
            square = [name for name in squares if whole.dims[name][0] is dim and len(axes) == 2]
            listed = [
                name if len(program.dims[name]) == 1 else f"axis {axis} of {name}" for name, axis in axes.values()
            ]
            needs.append(f"{square[0]} is square" if square else f"{' and '.join(listed)} have one size")
    return [f"it makes sense only if {', and '.join(needs)}, so it was checked at such sizes"] if needs else []

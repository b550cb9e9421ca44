"""The verdict on one claim."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import TensorCalcError
from ..syntax import Program, unparse
from ..syntax import tree as s
from ..syntax.summation import free_indices, implicit
from .comparison import UNDEFINED, Agreement, Judge, Mismatch, Outcome, Unusable, compare, worst
from .dependence import upstream
from .diagnosis.cases import special_cases, witnesses
from .diagnosis.mending import Mender
from .diagnosis.shrinking import counterexample, shrunk
from .inputs.narrowing import Narrowing
from .inputs.sizes import at_any_size
from .inputs.space import Sample, Space
from .proof import proves
from .reference import Evaluation, Point
from .reference.fields import Array, TooLarge
from .report import Result
from .sweep import Sweep

_HOLES = Unusable("the right side is undefined there")
_SIDES = ("the left side", "the right side")


class Misfit(Exception):
    """The claim asks of the sizes what the spec, or the user's arrays, do not allow."""


@dataclasses.dataclass(frozen=True)
class ClaimCheck:
    """The check of one claim. `verify(space, name)` gives the verdict on a derivative that it relies on."""

    program: Program
    number: int
    narrowing: Narrowing
    seed: int
    examples: int
    verify: Callable[[Space, str], Result]

    @functools.cached_property
    def claim(self) -> s.Claim:
        return [statement for statement in self.program.source if isinstance(statement, s.Claim)][self.number]

    def result(self) -> Result:
        try:
            result = self._tested(self._space())
        except Misfit as misfit:
            with contextlib.suppress(Misfit):  # at sizes that do fit, it may be possible to say what is wrong
                freed = self._at_any_size(above=0)
                if (result := freed._tested(freed._space())).verdict == "refuted":
                    return result.noting(f"it does not fit the sizes given, so it was tried at others: {misfit}")
            return self._misfit(str(misfit))
        if result.reason.endswith(TooLarge.reason):
            freed = self._at_any_size(above=12)
            return freed._tested(freed._space()).noting("it was checked at smaller sizes than those given")
        return result

    def _at_any_size(self, above: int) -> ClaimCheck:
        program, narrowing = at_any_size(self.program, above), self.narrowing.at_any_size()
        return dataclasses.replace(self, program=program, narrowing=narrowing)

    def _space(self) -> Space:
        """Where the two sides can be compared."""
        try:
            whole, left, right = self.program.claim(self.number)
            narrowing = self.narrowing.within(whole)
            whole.shapes.resolve({name: shapes[0] for name, shapes in narrowing.shapes.items()}, narrowing.sizes)
        except TensorCalcError as error:
            raise Misfit(error.cause) from None
        return Space(whole, [left, right], narrowing, self.seed)

    def _left_alone(self) -> Space:
        """Where the left side is defined, whatever the right side asks of the sizes."""
        name, claim = self.program.names.fresh("derivative"), self.program.claims[self.number]
        left = s.Define(s.Read(name, tuple(free_indices(claim).values())), claim.left)
        return Space(self.program.extended([left]), [name], self.narrowing, self.seed)

    def _tested(self, space: Space) -> Result:
        (left, right), label = space.names, _as_written(self.claim)
        notes = _forced_sizes(self.program, space.program)
        if (widths := _widths(space)) is None and right not in space.derivatives:
            sizing = space.sizing  # the right side reads out of range at every size
            notes.append(f"{sizing.problem}\n{sizing.advice}".strip())
            space = self._space()
            space.sizing.names = [left]
        elif widths and 1 in widths.values():
            roomy = _widths(self._left_alone()) or {}
            if stuck := [axis for axis, width in widths.items() if width == 1 < roomy.get(axis, 0)]:
                raise Misfit("it makes sense only at size 1, along axis {1} of {0}".format(*stuck[0]))
        judge = functools.partial(compare_sides, space)
        sweep = Sweep.of(space, judge, space.samples(self.examples), self.examples)
        if not sweep.enough and sweep.obstacle == _HOLES.reason:
            judge = functools.partial(judge, strict=True)
            sweep = Sweep.of(space, judge, space.samples(self.examples), self.examples)
        for name in space.derivatives:
            basis = self.verify(space, name)
            if basis.verdict == "refuted" or not (basis.holds or sweep.mismatch):
                shown = {left: "its left side", right: "its right side"}.get(name, name)
                reason = f"it relies on {shown}, which is {basis.summary}"
                return dataclasses.replace(basis, label=label, verdict="undecided", reason=reason)
        if sweep.mismatch:
            return self._refuted(space, functools.partial(judge, careful=False), sweep).noting(*notes)
        result = sweep.result(label, "the two sides agree").noting(*notes)
        restrictions = space.open.restrictions(space.domain)
        if result.holds and proves(space.program, left, right):
            reason = f"the two sides have one normal form, for all {'such ' * bool(notes)}sizes"
            reason += ", wherever both are defined" * bool(restrictions)
            return dataclasses.replace(result, verdict="proved", reason=reason, notes=notes)
        return result.noting(*restrictions)

    def _refuted(self, space: Space, judge: Judge, sweep: Sweep) -> Result:
        assert sweep.mismatch
        left, right = space.names
        statements, formula = self._right_formula()
        samples = witnesses(space, judge, sweep.mismatch)
        diagnosis = special_cases(space, judge, samples)
        if edit := Mender(space, left, right, samples).mend(statements):
            mended = implicit(s.Claim(self.claim.left, edit.site.put(edit.new)))
            diagnosis.insert(0, f"{edit.mistake}; write\n{unparse(mended)}")
        example = counterexample(space, shrunk(space, judge, sweep.mismatch), left, _SIDES)
        example = dataclasses.replace(example, idle=_idle(space, statements))
        label = _as_written(self.claim)
        return Result(label, "refuted", "the two sides differ", sweep.agreed + 1, example, diagnosis, formula)

    def _misfit(self, cause: str) -> Result:
        """The refutation of a claim whose right side has no value at sizes that the spec allows."""
        space, label = self._left_alone(), _as_written(self.claim)
        if (sample := next(space.samples(1), None)) is None:
            return Sweep.of(space, functools.partial(compare_sides, space), [], 1).result(label, "")
        shape = tuple(sample.point.sizes[dim] for dim in space.program.dims[space.names[0]])
        mismatch = Mismatch(sample, None, f"of shape {shape}", "undefined at these sizes")
        example = counterexample(space, mismatch, space.names[0], _SIDES)
        return Result(
            label, "refuted", "its sizes do not fit the spec's", 1, example, [cause], self._right_formula()[1]
        )

    def _right_formula(self) -> tuple[Sequence[s.Statement], str | None]:
        """What the left side is equal to, as statements and as text."""
        from ..formula import formula

        left = self.claim.left
        if isinstance(left, s.Read):
            statements = formula(self.program, left.name) if left.name in self.program.definitions else []
            return statements, unparse(statements) or None
        space = self._left_alone()
        *helpers, last = statements = formula(space.program, space.names[0])
        assert isinstance(last, s.Define)
        reads = [node.name for each in statements for node in each.walk() if isinstance(node, s.Read)]
        if reads.count(last.target.name) > 1:  # a recurrence needs its name
            return statements, unparse([*statements, s.Claim(left, last.target)])
        return statements, unparse([*helpers, s.Claim(left, last.body)])


def compare_sides(space: Space, sample: Sample, strict: bool = False, careful: bool = True) -> Outcome:
    """If `strict`, a right side that divides by zero where the left has a value is wrong, not merely undefined."""

    def sides(point: Point, noise: np.random.Generator | None = None) -> Array:
        derived = sample.derived if noise is None else space.derive(point)
        evaluation = Evaluation(space.program, point, derived, noise=noise)
        return np.array([evaluation.array(name) for name in space.names])

    left, right = both = sides(sample.point)
    defined = np.isfinite(both).all(axis=0)
    allowed = 1e-10 * (np.abs(left) + np.abs(right))
    outcome = compare(space, sample, space.names, np.where(defined, both, np.nan), sides, allowed, careful)
    if not isinstance(outcome, Agreement):
        return outcome
    if (holes := np.isfinite(left) & ~defined).any():
        return worst(sample, holes, left, right) if strict and not sample.hazards.outside else _HOLES
    return outcome if defined.any() or not defined.size else UNDEFINED


def _widths(space: Space) -> dict[tuple[str, int], int] | None:
    """The greatest size that is drawn for each axis of each input, or None if no sizes fit."""
    rng, dims = space.rng("sweep"), space.program.dims
    layouts = [space.sizing.fitted(wanted, rng) for wanted in itertools.islice(space.sizing.layouts(rng), 4)]
    if not (fitting := [sizes for sizes in layouts if sizes is not None]):
        return None
    axes = [(name, axis, dim) for name in space.inputs for axis, dim in enumerate(dims[name])]
    return {(name, axis): max(sizes[dim] for sizes in fitting) for name, axis, dim in axes}


def _idle(space: Space, formula: Sequence[s.Statement]) -> tuple[str, ...]:
    """The inputs that neither the right side nor the formula of the left needs, for their values or their sizes."""
    program, (left, right) = space.program, space.names
    nodes = [node for each in formula for node in each.walk()]
    own = {each.target.name for each in formula if isinstance(each, s.Define)}
    read = [node.name for node in nodes if isinstance(node, s.Read) and node.name not in own]
    needed = upstream(program, [right, *(read if formula else [left])])
    sizes = [node.name for node in (*nodes, *program.definitions[right].walk()) if isinstance(node, s.Size)]
    for dim in (*program.dims[left], *(program.sizes[name] for name in sizes if name in program.sizes)):
        carriers = [name for name, _ in program.shapes.carriers.get(dim, ())]
        needed |= dict.fromkeys(carriers[:1] if needed.keys().isdisjoint(carriers) else ())
    return tuple(name for name in space.inputs if name not in needed)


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

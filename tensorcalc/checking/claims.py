"""The check of a claim: its two sides compared at samples, then proved equal or diagnosed."""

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
from ..syntax.summation import claim_indices, implicit
from .comparison import (
    UNDEFINED,
    Agreement,
    Comparison,
    Mismatch,
    Outcome,
    Tally,
    Unusable,
    ran_out_of_memory,
    worst_entry,
)
from .diagnosis.examples import as_counterexample, negative_labels, samples_for_diagnosis, shrunk, special_cases
from .diagnosis.repair import RepairSearch
from .inputs.constraints import Constraints
from .inputs.sampler import Sample, Sampler
from .inputs.sizes import with_free_sizes
from .proof import proves
from .reference import Evaluation, Point
from .reference.arrays import Array
from .regions import exceptional_points, is_excluded_region, right_side_as_written, with_lookups_of_left_side
from .report import Result

_RIGHT_UNDEFINED = Unusable("the right side is undefined there")
_SIDES = ("the left side", "the right side")


class SizeConflict(Exception):
    """The claim asks of the sizes what the spec, or the user's arrays, do not allow."""


@dataclasses.dataclass
class SidesComparison(Comparison):
    """Compares the two sides of a claim, which are the sampler's two `names`.

    Where the left side has a value and the right has none, a far sample is a mismatch if that is so in a whole region.
    Any other is of no use, unless the comparison is `strict`: then it is a mismatch if the user gave the inputs, or if
    the cause is a division by zero, and not a function outside its domain as in log(-1).
    """

    strict: bool = False

    def _compare(self, sample: Sample) -> Outcome:
        sampler = self.sampler

        def sides(point: Point, noise: np.random.Generator | None = None) -> Array:
            derived = sample.derived if noise is None else sampler.derive(point)
            evaluation = Evaluation(sampler.program, point, derived, noise=noise)
            return np.array([evaluation.array(name) for name in sampler.names])

        left, right = both = sides(sample.point)
        defined = np.isfinite(both).all(axis=0)
        allowed = 1e-10 * (np.abs(left) + np.abs(right))
        outcome = self._compare_arrays(sample, sampler.names, np.where(defined, both, np.nan), sides, allowed)
        if not isinstance(outcome, Agreement):
            return outcome
        if (only_left_defined := np.isfinite(left) & ~defined).any():
            if sample.far_domain is not None:
                is_mismatch = is_excluded_region(sampler, sample, only_left_defined, sides)
            else:
                is_mismatch = self.strict and (
                    bool(sampler.constraints.kinds) or not sample.observations.outside_domain
                )
            if is_mismatch:
                return worst_entry(sample, only_left_defined, left, right)
            return _RIGHT_UNDEFINED
        return outcome if defined.any() or not defined.size else UNDEFINED


@dataclasses.dataclass(frozen=True)
class ClaimCheck:
    """The check of one claim. `check_derivative(sampler, name)` gives the verdict on a derivative that it relies on."""

    program: Program
    number: int
    constraints: Constraints
    seed: int
    examples: int
    check_derivative: Callable[[Sampler, str], Result]

    @functools.cached_property
    def claim(self) -> s.Claim:
        """The claim as the user wrote it."""
        return [statement for statement in self.program.source if isinstance(statement, s.Claim)][self.number]

    @property
    def label(self) -> str:
        """The user's own line, unless it was LaTeX or spans several."""
        text = self.claim.span.written if self.claim.span else ""
        return text if text.startswith("claim ") and text.isprintable() else unparse(self.claim)

    def result(self) -> Result:
        """The verdict at the sizes given, or at others if those do not fit the claim or are too large."""
        try:
            result = self._verdict()
        except SizeConflict as conflict:
            with contextlib.suppress(SizeConflict):  # at sizes that do fit, it may be possible to say what is wrong
                if (result := self._with_free_sizes(above=0)._verdict()).verdict == "refuted":
                    return result.with_notes(f"it does not fit the sizes given, so it was tried at others: {conflict}")
            return self._refuted_by_sizes(str(conflict))
        if ran_out_of_memory(result):
            result = self._with_free_sizes(above=12)._verdict()
            return result.with_notes("it was checked at smaller sizes than those given")
        return result

    def about_undefined(self, derivatives: Sequence[tuple[str, str]]) -> Result:
        """The verdict on a claim with derivatives of undefined names: as inputs they would make it 0 == 0."""
        names = " or ".join(dict.fromkeys(name for name, _ in derivatives))
        name, variable = derivatives[0]
        advice = (
            f"define {name} in terms of {variable}, if need be by an unknown function, as in {name} = f({variable})"
        )
        return Result(self.label, "undecided", f"nothing defines {names}, which it differentiates", notes=[advice])

    def _with_free_sizes(self, above: int) -> ClaimCheck:
        program, constraints = with_free_sizes(self.program, above), self.constraints.at_any_size()
        return dataclasses.replace(self, program=program, constraints=constraints)

    def _sampler_for_both_sides(self) -> Sampler:
        try:
            program, left, right = self.program.claim(self.number)
            program = with_lookups_of_left_side(program, left, right)
            constraints = self.constraints.within(program)
            program.shapes.resolve(constraints.first_shapes, constraints.sizes)
        except TensorCalcError as error:
            raise SizeConflict(error.cause) from None
        return Sampler(program, [left, right], constraints, self.seed, scope=[left])

    def _sampler_for_left_side(self) -> Sampler:
        """Samples where the left side is defined, whatever the right side asks of the sizes."""
        name, claim = self.program.names.fresh("derivative"), self.program.claims[self.number]
        left = s.Define(s.Read(name, tuple(claim_indices(claim).values())), claim.left)
        return Sampler(self.program.extended([left]), [name], self.constraints, self.seed)

    def _sampler_with_notes(self) -> tuple[Sampler, list[str]]:
        """The sampler to compare the sides with, and notes on what the claim needs of the sizes."""
        sampler = self._sampler_for_both_sides()
        left, right = sampler.names
        notes = _notes_on_equal_sizes(self.program, sampler.program)
        longest = _longest_axes(sampler)
        if longest is None and right not in sampler.derivatives:
            # The right side reads out of range at every size. Fit the left alone, and the right is NaN where it does.
            notes.append(f"{sampler.sizes.problem}\n{sampler.sizes.advice}".strip())
            sampler = self._sampler_for_both_sides()
            sampler.sizes.names = [left]
        elif longest and 1 in longest.values():
            for_left_alone = _longest_axes(self._sampler_for_left_side()) or {}
            for (name, axis), size in longest.items():
                if size == 1 and for_left_alone.get((name, axis), 0) > 1:
                    raise SizeConflict(f"it makes sense only at size 1, along axis {axis} of {name}")
        return sampler, notes

    def _verdict(self) -> Result:
        sampler, notes = self._sampler_with_notes()
        left, right = sampler.names
        comparison = SidesComparison(sampler)
        tally = comparison.tally(sampler.samples(self.examples), self.examples)
        if not tally.enough and tally.obstacle == _RIGHT_UNDEFINED.reason:
            comparison = SidesComparison(sampler, strict=True)
            tally = comparison.tally(sampler.samples(self.examples), self.examples)
        for name in sampler.derivatives:
            basis = self.check_derivative(sampler, name)
            if basis.verdict == "refuted" or (basis.verdict == "undecided" and not tally.mismatch):
                shown = {left: "its left side", right: "its right side"}.get(name, name)
                reason = f"it relies on {shown}, which is {basis.summary}"
                return dataclasses.replace(basis, label=self.label, verdict="undecided", reason=reason)
        if tally.mismatch:
            return self._refuted(dataclasses.replace(comparison, careful=False), tally).with_notes(*notes)
        result = tally.result(self.label, "the two sides agree").with_notes(*notes)
        restrictions = sampler.free.notes_on(sampler.domain)
        exceptions = exceptional_points(sampler) if result.holds else []
        if result.holds and proves(sampler.program, left, right):
            reason = f"the two sides have one normal form, for all {'such sizes' if notes else 'sizes'}"
            reason += ", wherever both are defined" if restrictions else ""
            return dataclasses.replace(result, verdict="proved", reason=reason, notes=[*notes, *exceptions])
        return result.with_notes(*restrictions, *exceptions)

    def _refuted(self, comparison: SidesComparison, tally: Tally) -> Result:
        assert tally.mismatch
        sampler = comparison.sampler
        left, _ = sampler.names
        statements, formula = self._correct_formula()
        samples = samples_for_diagnosis(comparison, tally.mismatch)
        diagnosis = negative_labels(comparison, tally.mismatch) or special_cases(comparison, samples)
        if tally.mismatch.sample.far_domain is not None and not np.isfinite(tally.mismatch.right):
            narrowed = sampler.free.described(sampler.domain)
            agrees = f"; it agrees with {narrowed}, which you can ask for by keyword" if narrowed else ""
            diagnosis.insert(0, f"the right side is undefined in a region where the left side is defined{agrees}")
        if edit := RepairSearch(sampler, right_side_as_written(sampler), samples).first_repair(statements):
            corrected = implicit(s.Claim(self.claim.left, edit.applied()))
            diagnosis.insert(0, f"{edit.mistake}; write\n{unparse(corrected)}")
        example = as_counterexample(sampler, shrunk(comparison, tally.mismatch), left, _SIDES)
        example = dataclasses.replace(example, irrelevant=_irrelevant_inputs(sampler, statements))
        return Result(self.label, "refuted", "the two sides differ", tally.agreed + 1, example, diagnosis, formula)

    def _refuted_by_sizes(self, cause: str) -> Result:
        """The refutation of a claim whose right side has no value at sizes that the spec allows."""
        sampler = self._sampler_for_left_side()
        [left] = sampler.names
        if (sample := next(sampler.samples(1), None)) is None:  # nor has the left side
            return Tally(0, obstacle=sampler.sizes.problem, advice=sampler.sizes.advice).result(self.label, "")
        shape = tuple(sample.point.sizes[dim] for dim in sampler.program.dims[left])
        mismatch = Mismatch(sample, None, f"of shape {shape}", "undefined at these sizes")
        example = as_counterexample(sampler, mismatch, left, _SIDES)
        _, formula = self._correct_formula()
        return Result(self.label, "refuted", "its sizes do not fit the spec's", 1, example, [cause], formula)

    def _correct_formula(self) -> tuple[Sequence[s.Statement], str | None]:
        """What the left side is equal to, as statements and as text."""
        from ..formula import formula

        left = self.claim.left
        if isinstance(left, s.Read):
            statements = formula(self.program, left.name) if left.name in self.program.definitions else []
            return statements, unparse(statements) or None
        sampler = self._sampler_for_left_side()
        *helpers, last = statements = formula(sampler.program, sampler.names[0])
        assert isinstance(last, s.Define)
        reads = [node.name for each in statements for node in each.walk() if isinstance(node, s.Read)]
        if reads.count(last.target.name) > 1:  # a recurrence needs its name
            return statements, unparse([*statements, s.Claim(left, last.target)])
        return statements, unparse([*helpers, s.Claim(left, last.body)])


def _longest_axes(sampler: Sampler) -> dict[tuple[str, int], int] | None:
    """The greatest size that is drawn for each axis of each input, or None if no sizes fit."""
    rng, dims = sampler.rng("sweep"), sampler.program.dims  # the stream that `Sampler.samples` draws from
    if not (fitted := list(sampler.sizes.fitted(itertools.islice(sampler.sizes.proposals(rng), 4), rng))):
        return None
    axes = [(name, axis, dim) for name in sampler.inputs for axis, dim in enumerate(dims[name])]
    return {(name, axis): max(sizes[dim] for sizes in fitted) for name, axis, dim in axes}


def _irrelevant_inputs(sampler: Sampler, formula: Sequence[s.Statement]) -> tuple[str, ...]:
    """The inputs that neither the right side nor the formula of the left needs, for their values or their sizes.

    In a claim about the derivative of `W[k,l] * p[l] + b[k]` by p, b is one.
    """
    program, (left, right) = sampler.program, sampler.names
    nodes = [node for statement in formula for node in statement.walk()]
    helpers = {statement.target.name for statement in formula if isinstance(statement, s.Define)}
    read = [node.name for node in nodes if isinstance(node, s.Read) and node.name not in helpers]
    needed = set(program.dependencies.reached([right, *(read if formula else [left])]))
    sizes = [node.name for node in (*nodes, *program.definitions[right].walk()) if isinstance(node, s.Size)]
    for dim in (*program.dims[left], *(program.sizes[name] for name in sizes if name in program.sizes)):
        showing_it = [name for name, _ in program.shapes.carriers.get(dim, ())]
        if needed.isdisjoint(showing_it):
            needed.update(showing_it[:1])
    return tuple(name for name in sampler.inputs if name not in needed)


def _notes_on_equal_sizes(program: Program, with_claim: Program) -> list[str]:
    """A note on the axes that have one size only because the claim needs them to, as W[i,k] for W[k,i] does."""
    merged: dict[Any, dict[Any, tuple[str, int]]] = {}  # for each size with the claim, an axis of each size without it
    made_square = []
    for name in (name for name in (*program.inputs, *program.definitions) if name in with_claim.dims):
        before, after = program.dims[name], with_claim.dims[name]
        for axis, dim in enumerate(before):
            merged.setdefault(after[axis], {}).setdefault(dim, (name, axis))
        if len(before) == 2 and before[0] is not before[1] and after[0] is after[1]:
            made_square.append(name)

    def need(dim: Any, axes: list[tuple[str, int]]) -> str:
        squares = [name for name in made_square if with_claim.dims[name][0] is dim]
        if squares and len(axes) == 2:
            return f"{squares[0]} is square"
        listed = [name if len(program.dims[name]) == 1 else f"axis {axis} of {name}" for name, axis in axes]
        return f"{' and '.join(listed)} have one size"

    needs = [need(dim, list(axes.values())) for dim, axes in merged.items() if len(axes) > 1]
    return [f"it makes sense only if {', and '.join(needs)}, so it was checked at such sizes"] if needs else []

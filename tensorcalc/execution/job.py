"""What one call must run and check, given the shapes of its inputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from .. import ops
from ..errors import TensorCalcError
from ..planning.plan import Call, Factorise, Fold, Map, Plan, Symmetric, every_step
from ..planning.planner import Planner
from ..syntax.sizes.ranges import EntryCheck, LookupCheck


class Job(NamedTuple):
    """A plan, and the checks on lookups that go with it.

    The plan has one more output for each of `entry_checks`: a count, which must be 0.
    """

    plan: Plan
    lookup_checks: list[LookupCheck]
    entry_checks: list[EntryCheck]

    def checks_values(self) -> bool:
        """Whether a call can be refused for its values: a lookup out of range, or a matrix of the wrong kind."""
        checks_matrices = any(isinstance(step, Symmetric | Factorise) for step in every_step(self.plan.steps))
        return bool(self.lookup_checks or self.entry_checks or checks_matrices)

    def locates_extremes(self) -> bool:
        """Whether the plan may compare entries with their maximum or minimum, as the gradient of max does."""
        steps = list(every_step(self.plan.steps))
        compares = any(isinstance(step, Map) and step.op.jumps for step in steps)
        return compares and any(isinstance(step, Fold) and step.op in ("max", "min") for step in steps)

    def takes_determinant(self) -> bool:
        """Whether the plan has det, logdet or their kin, whose derivatives by a library's autodiff may be wrong.

        PyTorch gives det no slope at a singular matrix, and logdet no curvature under nested forward mode.
        """
        called = (step.op for step in every_step(self.plan.steps) if isinstance(step, Call))
        return any(op.factorisation is ops.det.factorisation and op is not ops.inv for op in called)


def require_inputs(planner: Planner, given: Collection[str]) -> None:
    """Refuse a call that lacks an input or a function that the results depend on."""
    wanted = " and ".join(planner.names)
    if missing := planner.missing(given):
        cause = f"{wanted} cannot be computed without the input{'s' * (len(missing) > 1)} {', '.join(missing)}"
        fix = f"Pass {', '.join(f'{name}=...' for name in missing)}."
        raise TensorCalcError(cause, planner.program.span(missing[0]), fix)
    for name in planner.needs.functions:
        if name not in given:
            fix = f'Pass a built-in ({name}="tanh"), a formula, or a list of callables: {name} and its derivatives.'
            raise TensorCalcError(
                f"{wanted} cannot be computed without the function {name}", planner.program.span(name), fix
            )


def job_for(
    planner: Planner, shapes: Mapping[str, tuple[int, ...]], given: Mapping[str, int], native: bool = False
) -> Job:
    """The job for inputs of these shapes, and sizes given by name. A `native` plan is for NumPy alone."""
    program = planner.program
    sizes = program.shapes.resolve(shapes, given, planner.needs.dims)
    program.ranges.check(planner.names, sizes)
    counts = program.ranges.entry_checks(planner.names, sizes, shapes)
    lookups = [check for check in program.ranges.lookup_checks(planner.names, sizes) if check.name in shapes]
    sized = planner.without([each for each in planner.summation_ranges if each.is_empty(sizes)])
    plan = sized.plan(sizes, [check.reads_outside for check in counts], native=native)
    return Job(plan, lookups, counts)

"""What the right side of a claim leaves out of the inputs at which its left side is defined.

To leave out a *region*, such as a sign of x or a label, refutes the claim. To leave out *exceptional points*, such as
singular matrices, only gets a note.
"""

from __future__ import annotations

import numpy as np

from ..syntax import Program
from ..syntax import tree as s
from .comparison import Recompute
from .inputs.sampler import Sample, Sampler
from .reference import Evaluation
from .reference.arrays import Array

_ALWAYS = (s.Compare("<=", s.Number(0), s.Number(0)),)
_JITTERS = 30
_MOST_INPUTS_PROBED = 12


def with_lookups_of_left_side(program: Program, left: str, right: str) -> Program:
    """The program of a claim, in which the right side does not narrow the range of the left side's integer inputs.

    A lookup under no condition, as in `delta[k,y[n]]`, confines y for the whole program. The algebra would then drop
    `y[n]!=-100` from the left side too. Under a condition, even one that always holds, it confines nothing else.
    """
    on_left, on_right = (set(program.dependencies.reached([side])) for side in (left, right))
    shared = on_left & on_right & program.integers
    if not shared:
        return program

    def guarded(written: s.Statement, statement: s.Statement) -> s.Statement:
        if isinstance(statement, s.Define) and statement.target.name in on_right - on_left:
            return statement.replace(body=s.Where(_ALWAYS, statement.body))
        return written

    wider = Program(list(map(guarded, program.source, program.statements)), program.alike)
    before, after = program.ranges.within, wider.ranges.within
    return wider if any(len(after.get(name, ())) < len(before.get(name, ())) for name in shared) else program


def right_side_as_written(sampler: Sampler) -> s.Node:
    """The right side without the condition that `with_lookups_of_left_side` may have put round it."""
    body = sampler.program.definitions[sampler.names[1]].body
    return body.body if isinstance(body, s.Where) and body.conds == _ALWAYS else body


def is_excluded_region(sampler: Sampler, sample: Sample, only_left_defined: Array, sides: Recompute) -> bool:
    """Whether the right side, which lacks some entries at a random sample, lacks them all round it.

    A smooth divisor is zero only at exceptional points, but `relu(x)` is zero in a region. And rounding may be the
    whole cause, as in `sqrt(1 - tanh(x)**2)`, in which case the last digits change the outcome.
    """
    seen = sample.observations
    if sampler.reads_out_of_range(sample.point):
        return True
    may_be_flat = seen.branches and not seen.ill_conditioning
    if seen.met_singular_matrix or not (seen.left_domain or may_be_flat):
        return False
    rng = sampler.rng("jitter")
    for _ in range(_JITTERS):
        left, right = sides(sampler.jittered(sample.point, rng), rng)
        only_left_defined = only_left_defined & np.isfinite(left) & ~np.isfinite(right)
        if not only_left_defined.any():
            return False
    return True


def exceptional_points(sampler: Sampler) -> list[str]:
    """A note if an input of zeros leaves only the left side defined, as it does with `det(A) * inv(A)[j,i]`."""
    model = next(sampler.samples(1))
    for name in sampler.free.tensors[:_MOST_INPUTS_PROBED]:
        point = model.point._replace(values={**model.point.values, name: 0 * model.point.values[name]})
        sample = sampler.sample_at(point, sampler.domain)
        if not sample.problem and sample.penalty.undefined > model.penalty.undefined:
            evaluation = Evaluation(sampler.program, point, sample.derived)
            left, right = map(evaluation.array, sampler.names)
            if np.any(np.isfinite(left) & ~np.isfinite(right)):
                where = f"{name} is {'singular' if sample.observations.met_singular_matrix else '0'}"
                return [f"the right side is undefined at exceptional points where the left is not, as where {where}"]
    return []

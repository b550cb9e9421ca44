"""Names for the variables of exported code that the user did not name."""

from __future__ import annotations

from collections.abc import Mapping

from ... import ops
from ...algebra.indices import Affine
from ...planning import plan
from ...planning.plan import Step, Value

SQUARED = "_squared"
"""With r = sqrt(x[i] * x[i]), the value under the root is called r_squared."""

_FOLDS = {"sum": "total", "prod": "product", "max": "largest", "min": "smallest"}
_OTHERS: Mapping[type[Step], str] = {
    plan.Gram: "gram_matrix",
    plan.Gather: "picked",
    plan.Pad: "padded",
    plan.Prefix: "cumulative",
    plan.Solve: "solution",
    plan.Range: "positions",
}


def suggested_name(step: Step, writers: Mapping[Value, Step]) -> str:
    """What a step's result is, in a word or two. It is empty if no word says more than the code."""
    source = step.args[0].value.name if step.args else ""
    if step.out.value.kind == "boolean":
        return "mask"
    match step:
        case plan.Map(op=ops.divide) if _is_softmax(step, writers):
            return "softmax"
        case plan.Map(op=ops.subtract) if all(len(arg.labels) < len(step.out.labels) for arg in step.args):
            return "differences"
        case plan.Map(op=ops.sqrt) if source.endswith(SQUARED):
            return source.removesuffix(SQUARED)
        case plan.Call(op=op) if op.noun:
            return _joined(source if op.is_elementwise and len(step.args) == 1 else "", op.noun)
        case plan.Map(op=op, args=[_]) if not op.infix:
            return _joined(op.name, source)
        case plan.Call(op=op) if op.factorisation:
            return _joined(op.name, writers[step.args[0].value].args[0].value.name)
        case plan.Fold(op=op):
            return _joined(source, _FOLDS[op])
        case plan.View(subs=subs) if source:
            fixed = all(isinstance(sub, Affine) and not sub.terms for sub in subs)
            return _joined(source, "_".join(str(sub.const) for sub in subs) if fixed else "view")  # type: ignore[union-attr]
        case plan.Fill(args=[number]) if getattr(writers.get(number.value), "coef", 1) == 0:
            return "zeros"
    return _OTHERS.get(type(step), "")


def _joined(*words: str) -> str:
    return "_".join(filter(None, words))


def _is_softmax(division: Step, writers: Mapping[Value, Step]) -> bool:
    """Whether it divides an exponential by its own total."""
    top, bottom = division.reads
    total = writers.get(bottom)
    return isinstance(total, plan.Fold) and total.reads == [top] and getattr(writers.get(top), "op", None) is ops.exp

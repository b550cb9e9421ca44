"""Claims that are one small change away from true. The checker must not pass any that the oracle can refute.

A case's last statement `d[i] = body` gives the true claim `d[i] == body`. Many of the changes leave it true on part of
its domain, as dropping an `abs` or a condition does, so the oracle tries inputs of each sign and of several scales.
"""

from dataclasses import replace

import numpy as np
import tensorcalc as tc
from tensorcalc.checking import run

from .hard import only_compared, unusual_integers
from .oracle import Unsuitable, evaluate
from .reduction import is_valid, pruned, put
from .routes import Fault
from .text import brackets, expression, spec_text
from .tree import Block, Call, Diff, Literal, Operator, Read, Reduce, Tensor, Where, call, operate

_OTHER_FUNCTION = {"sin": "cos", "tanh": "sigmoid", "relu": "abs", "abs": "relu", "maximum": "minimum", "exp": "expm1"}
_OTHER_REDUCTION = {"sum": "mean", "mean": "sum", "max": "logsumexp", "min": "max"}
_OTHER_RELATION = {"<": "<=", "<=": "<", ">": ">=", ">=": "!=", "!=": ">", "==": ">="}


def changes(node):
    """Each expression that differs from this one in one place."""
    for n, arg in enumerate(node.args):
        yield from (replace(node, args=put(node.args, n, changed)) for changed in changes(arg))
    for n, condition in enumerate(node.conditions):
        others = node.conditions[:n] + node.conditions[n + 1 :]
        yield node.args[0] if isinstance(node, Where) and not others else replace(node, conditions=others)
        yield replace(node, conditions=(*others, replace(condition, op=_OTHER_RELATION[condition.op])))
    match node:
        case Read(tensor) if tensor.kind != "integer":
            yield from (call(name, node) for name in ("abs", "relu"))
            yield call("minimum", node, Literal("6"))
            yield operate("**", call("sqrt", node), Literal("2"))
            if len(node.subs) == 2 and tensor.dims[0] == tensor.dims[1]:
                yield replace(node, subs=node.subs[::-1])
        case Call(name):
            yield from node.args[-1:]
            yield from [replace(node, name=_OTHER_FUNCTION[name])] if name in _OTHER_FUNCTION else ()
        case Reduce(name) if name in _OTHER_REDUCTION:
            yield replace(node, name=_OTHER_REDUCTION[name], tacit=False)
        case Operator("+" | "-" as op, args=(_, _)):
            yield from (replace(node, op="-" if op == "+" else "+"), *node.args)
        case Diff():
            yield operate("*", Literal("1.001"), node)


def with_a_changed_copy(case, rng):
    """The case with one more statement: its last definition outside a recurrence, or an earlier one, changed."""
    plain = [block.statements[0] for block in case.blocks if not block.time]
    if not plain:
        raise Unsuitable
    statement = rng.choice([plain[-1], *plain])
    bodies = list(changes(statement.body))
    rng.shuffle(bodies)
    copy = Tensor("changed", statement.tensor.dims)
    for body in bodies[:10]:
        block = Block((replace(statement, tensor=copy, body=body),))
        changed = pruned(replace(case, blocks=(*case.blocks, block), outputs=(statement.tensor, copy)))
        if is_valid(changed):
            return changed
    raise Unsuitable


def is_false(case):
    """Whether the two outputs clearly differ at some inputs where the first is defined."""
    values = np.random.default_rng(case.style)
    for scale, flips in [(1, 0), (1, 0.5), (8, 0), (8, 0.5), (1, 1)]:
        data = dict(case.data)
        for tensor in case.inputs:
            x = case.data[tensor.name]
            if tensor in only_compared(case) and flips:
                data[tensor.name] = unusual_integers(x, values)
            elif tensor.kind == "real" and not tensor.symmetric:
                data[tensor.name] = np.asarray(x * scale * np.where(values.random(x.shape) < flips, -1, 1))
        try:
            found = evaluate(replace(case, data=data))
        except Unsuitable:
            continue
        left, right = (found[tensor.name] for tensor in case.outputs)
        if not np.allclose(left, right, rtol=5e-4, atol=1e-4 * abs(left).max(initial=0) + 1e-6):
            return True
    return False


def claim_text(case):
    """The spec, with a claim in place of the changed statement."""
    original, changed = case.outputs
    statement = case.blocks[-1].statements[0]
    lines = [line for line in spec_text(case).splitlines() if not line.startswith(changed.name)]
    return "\n".join([*lines, f"claim {original.name}{brackets(statement.subs)} == {expression(statement.body)}"])


def false_verdict(case):
    """The fault, if the checker passes the claim of a case that is known to be false."""
    try:
        spec = tc.parse(claim_text(case))
    except tc.TensorCalcError:  # the change left an index with two readings, or with no size
        raise Unsuitable from None
    try:
        [claim] = run(spec.program, {}, names=[]).claims
    except Exception as error:
        return Fault(type(error).__name__, str(error)[:800])
    return Fault(f"a false claim {claim.verdict}", str(claim)) if claim.holds else None

"""Make a failing case smaller, by edits of its tree that leave it valid."""

from dataclasses import replace

import numpy as np

from .hard import HardOracle
from .oracle import evaluate
from .tree import Diff, Index, Literal, Read, Reduce, anchored, free, walk


def reduced(case, fails):
    """The smallest case found for which `fails(case)` still holds."""
    while True:
        for smaller in map(pruned, edits(case)):
            if is_valid(smaller) and fails(smaller):
                case = smaller
                break
        else:
            return case


def edits(case):
    if len(case.outputs) > 1:
        yield from (replace(case, outputs=(tensor,)) for tensor in case.outputs)
        yield from (replace(case, outputs=tuple(t for t in case.outputs if t != gone)) for gone in case.outputs)
    for block in case.blocks:
        if not set(block.tensors) & set(case.outputs):
            yield replace(case, outputs=(block.tensors[-1],))
            yield as_inputs(case, block)
    for n, block in enumerate(case.blocks):
        for m, statement in enumerate(block.statements):
            for body in simpler(statement.body):
                statements = put(block.statements, m, replace(statement, body=body))
                yield replace(case, blocks=put(case.blocks, n, replace(block, statements=statements)))


def put(items, at, item):
    return (*items[:at], item, *items[at + 1 :])


def simpler(node):
    yield from node.args
    if not isinstance(node, Literal):
        yield Literal("2")
    if isinstance(node, Diff) and len(node.variables) > 1:
        yield from (
            replace(node, variables=node.variables[:n] + node.variables[n + 1 :]) for n in range(len(node.variables))
        )
    if isinstance(node, Reduce) and node.conditions:
        yield replace(node, conditions=node.conditions[1:])
    if isinstance(node, Reduce) and len(node.indices) > 1:
        yield from (replace(node, indices=tuple(i for i in node.indices if i != gone)) for gone in node.indices)
    for n, arg in enumerate(node.args):
        yield from (replace(node, args=put(node.args, n, smaller)) for smaller in simpler(arg))


def as_inputs(case, block):
    """The case with a block's values given as data."""
    values = evaluate(case, HardOracle)
    dtype = np.float32 if any(x.dtype == np.float32 for x in case.data.values()) else np.float64
    with np.errstate(over="ignore"):
        data = case.data | {tensor.name: np.asarray(values[tensor.name], dtype) for tensor in block.tensors}
    return replace(case, blocks=tuple(b for b in case.blocks if b != block), data=data)


def pruned(case):
    """Without the blocks that no output needs."""
    needed, blocks = set(case.outputs), []
    for block in reversed(case.blocks):
        if needed & set(block.tensors):
            blocks.insert(0, block)
            needed |= {node.tensor for s in block.statements for node in walk(s.body) if hasattr(node, "tensor")}
    return replace(case, blocks=tuple(blocks))


def is_valid(case):
    """Whether every index is bound and has a size, and every recurrence still reads itself."""
    for block in case.blocks:
        for statement in block.statements:
            indices = {sub for sub in statement.subs if isinstance(sub, Index)}
            is_start = len(indices) < len(statement.subs)
            binders = [(node.indices, node.args[0]) for node in walk(statement.body) if isinstance(node, Reduce)]
            binders += [] if is_start else [(indices, statement.body)]
            for bound, body in binders:
                sized = anchored(body, block.tensors) | (set(statement.unanchored) & free(body))
                if not sized >= set(bound):
                    return False
            if not free(statement.body) <= indices:
                return False
            reads = {node.tensor for node in walk(statement.body) if isinstance(node, Read)}
            if block.time and not is_start and not reads & set(block.tensors):
                return False
    return True

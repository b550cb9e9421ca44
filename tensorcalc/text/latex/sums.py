"""Reads what binds or selects indices: sums and other reductions, indicators, and cases."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

from ...errors import TensorCalcError
from ...syntax import limits
from ...syntax import tree as s
from ..advice import too_deep
from .context import EquationReader
from .subscripts import OPPOSITE, opposite
from .tree import Tex


def reduction(reader: EquationReader, op: str, head: Tex, pending: deque[Tex]) -> s.Node:
    """A softmax or a logsumexp ends with its bracket. The others reach to the end of the term."""
    below, outer = head.script("_"), len(reader.scope)
    indices, conds = _header(reader, op, below, head.script("^")) if below else ([], [])
    reader.scope += [index.name for index in indices]
    bracket = pending.popleft() if pending[0].is_bracket() and op in (*s.NORMALISATIONS, "logsumexp") else None
    if bracket and bracket.script("_") and bracket.body.kind == "symbol":  # softmax(z)_i
        bracket = replace(bracket.bare, parts=(bracket.body.with_scripts(bracket.scripts, bracket.span),))
    span = head.span.to(bracket.span if bracket else pending[-1].span)
    body = reader.expression(bracket.body) if bracket else reader.product(pending)
    del reader.scope[outer:]
    if not below and not head.scripts:
        every = dict.fromkeys(index for index in body.walk() if isinstance(index, s.Index))
        indices = list(every) if op in s.NORMALISATIONS else reader.unbound([body])
    if not indices or (not below and len(indices) > 1):
        example = r"\operatorname{softmax}_k(z_{nk})" if op in s.NORMALISATIONS else r"\sum_k or \sum_{k : k < i}"
        raise TensorCalcError(f"it is unclear which index this {op} runs over", head.span, f"Name it, as in {example}.")
    value = (s.Softmax if op in s.NORMALISATIONS else s.Reduce)(op, tuple(indices), body, tuple(conds), span=span)
    return reader.raised(value, bracket) if bracket else value


def _header(reader: EquationReader, op: str, below: Tex, above: Tex | None) -> tuple[list[s.Index], list[s.Compare]]:
    """Before a colon, a condition binds each index that is not yet free or bound."""
    listed, given = (below.body, below.parts[1].cells) if below.kind == "given" else (below, ())
    indices, conds = reader.limits(listed.cells, above)
    indices += [index for index in reader.unbound(conds) if index not in indices]
    if op in s.NORMALISATIONS and conds and not indices:
        indices = [index for index in conds[0].walk() if isinstance(index, s.Index)][:1]
    return indices, conds + [cond for cell in given for cond in reader.comparisons(cell)]


def indicator(pending: deque[Tex]) -> tuple[Tex, ...]:
    r"""Takes `[i<j]`, `\mathbb{1}[i<j]` or `1_{i<j}` if one of these comes next, and gives its relations."""
    first, below = pending[0], pending[0].script("_")
    if first.is_mark("indicator") or first.is_symbol("I") or (first.kind == "number" and first.text == "1"):
        if below and len(first.scripts) == 1 and (relations := _relations(below.body if below.is_bracket() else below)):
            pending.popleft()
            return relations
        if not first.scripts and len(pending) > 1 and _is_iverson(pending[1]):
            pending.popleft()
    return _relations(pending.popleft().body) if _is_iverson(pending[0]) else ()


def _is_iverson(node: Tex) -> bool:
    return node.is_bracket() and not node.scripts and bool(_relations(node.body))


def _relations(node: Tex) -> tuple[Tex, ...]:
    return node.cells if all(cell.kind == "relation" for cell in node.cells) else ()


def guarded(reader: EquationReader, relations: tuple[Tex, ...], body: s.Node, holds: bool = True) -> s.Node:
    """The body where all the relations hold, and 0 elsewhere; or where the one relation does not hold."""
    conds: list[s.Compare] = []
    for relation in relations:
        if _compares_values(reader, relation):
            body = s.Mul((_step(reader, relation, holds), body), span=relation.span)
        else:
            conds += reader.comparisons(relation)
    if len(conds) > 1 and not holds:
        fix = "Give each case but the last one comparison."
        raise TensorCalcError("this case has several conditions", relations[0].span, fix)
    return s.Where(tuple(conds if holds else map(opposite, conds)), body, span=relations[0].span) if conds else body


def _compares_values(reader: EquationReader, relation: Tex) -> bool:
    """Whether it is an inequality in which no index stands by itself, such as `x_i > 0`."""
    if relation.kind != "relation" or len(relation.parts) > 3 or relation.parts[1].text[0] not in "<>":
        return False
    indices = {*reader.equation.lower, *reader.equation.summed, *reader.scope, "last"}
    parts = [relation]
    for part in parts:
        parts += part.parts
    return not any(part.letter in indices for part in parts)


def _step(reader: EquationReader, relation: Tex, holds: bool) -> s.Node:
    left, op, right = relation.parts
    small, large = map(reader.expression, (left, right) if op.text in ("<", ">=") else (right, left))
    step = s.Call("step", (large if small == s.Number(0) else s.Add((large, s.Neg(small))),), span=relation.span)
    return step if (op.text in "<>") == holds else s.Add((s.Number(1), s.Neg(step)), span=relation.span)


def cases(reader: EquationReader, node: Tex) -> s.Node:
    """The first case whose condition holds, and 0 if none does."""
    if len(node.parts) > limits.BRACKETS // 2:
        raise too_deep(node.span)
    zero: s.Node = s.Number(0, span=node.span)
    rest = zero
    for before, case in reversed(list(zip((None, *node.parts), node.parts))):
        value, relations = reader.expression(case.body), case.parts[1:]
        if not relations and case is not node.parts[-1]:
            raise TensorCalcError("only the last case may lack a condition", case.span, "Add one, as in i = j.")
        if not relations or (before and _are_opposite(before.parts[-1], relations[0])):
            rest = value
            continue
        terms = [
            guarded(reader, relations, part, holds) for part, holds in ((value, True), (rest, False)) if part != zero
        ]
        rest = s.Add(tuple(terms), span=node.span) if len(terms) > 1 else terms[0] if terms else zero
    return rest


def _are_opposite(a: Tex, b: Tex) -> bool:
    if not (a.kind == b.kind == "relation" and len(a.parts) == 3 and a.parts[::2] == b.parts[::2]):
        return False
    return OPPOSITE.get(a.parts[1].text, "!=").replace("==", "=") == b.parts[1].text

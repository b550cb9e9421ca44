"""Reads each equation as definitions, claims and functions."""

from __future__ import annotations

from ...errors import TensorCalcError
from ...syntax import tree as s
from .axes import Ranged
from .expressions import Expressions
from .subscripts import opposite
from .tree import Tex


def read_equation(reader: Expressions) -> list[Ranged]:
    """The first two sides define a tensor, unless the left is a derivative. Every other side is a claim."""
    tree, found = reader.equation.tree, reader.equation.head
    left, *sides = tree.parts[::2]
    function = found and reader.names.reference(found.symbol, reader.equation)
    if found and function and function.name in reader.names.formulas:
        reader.parameter = found.arguments.body.letter if found.arguments else None
        if not function.marks:
            if reader.parameter is None or len(sides) > 1:
                raise TensorCalcError("a function has one argument and one formula", tree.span, "Write f(u) = …")
            body = reader.expression(sides[0])
            return [Ranged(s.Formula(function.name, reader.local(reader.parameter), body, span=tree.span))]
    for op in tree.parts[1::2]:
        if op.text != "=":
            raise TensorCalcError("only equations are read", op.span, "End the equation before this.")
    target = _left_side(reader, left)
    reader.scope += [node.name for node in _subscripts(target) if isinstance(node, s.Index)]
    conds = _conditions(reader)
    statements: list[s.Node] = []
    for side in sides:
        value, span = reader.expression(side), left.span.to(side.span) if not statements else side.span
        checked = target
        match target:
            case s.Call("log", (s.Read() as tensor,)):
                value, checked = s.Call("exp", (value,), span=side.span), tensor
            case s.Neg(s.Diff() as derivative):
                value, checked = s.Neg(value, span=side.span), derivative
        if isinstance(checked, s.Read) and found and not statements:
            statements.append(s.Define(checked, value, span=span))
        else:
            statements.append(s.Claim(checked, value, span=span))
    return [Ranged(statement, conds) for statement in statements]


def _subscripts(target: s.Node) -> list[s.Node]:
    """What a left side holds outside its own sums."""
    summed = {index for node in target.walk() if isinstance(node, s.Reduce) for index in node.indices}
    return [node for node in target.walk() if node not in summed] if summed else list(target.walk())


def _left_side(reader: Expressions, left: Tex) -> s.Node:
    reader.scope += [letter for letter in reader.equation.left if letter.isupper() and letter in reader.equation.lower]
    target = reader.expression(left)
    reader.scope.clear()
    match target:
        case s.Read() | s.Diff() | s.Neg(s.Diff()) | s.Call("log", (s.Read(),), 0):
            return target
        case s.Call(name, (s.Read(_, ()) as variable,), primes) if primes:
            return s.Diff(s.Call(name, (variable,), span=left.span), (variable,) * primes, span=left.span)
    fix = "Put one tensor on the left to define it, or one derivative to check it."
    if all(factor.kind == "symbol" for factor in left.factors):
        fix += rf" Each letter is a name: write a long one as \text{{{''.join(f.text for f in left.factors)}}}."
    raise TensorCalcError(f"{left.written} is neither one tensor nor one derivative", left.span, fix)


def _conditions(reader: Expressions) -> tuple[s.Compare, ...]:
    cells = tuple(
        cell for tree in reader.equation.conditions for cell in (tree.body if tree.is_bracket() else tree).cells
    )
    indices, conds = reader.limits(tuple(_as_condition(cell) for cell in cells), None)
    for index in [*indices, *reader.unbound(conds)]:
        if index.name not in {*reader.scope, *reader.equation.lower, *reader.equation.summed}:
            fix = "After an equation, write only the ranges of its indices, as in i = 1, \\dots, N."
            raise TensorCalcError(f"{index.name} is no index of this equation", index.span, fix)
    return tuple(conds)


def _as_condition(cell: Tex) -> Tex:
    """Beside an equation, `i = 1` names one position, and is not the start of a range."""
    if cell.kind == "relation" and cell.parts[-1].integer is not None:
        last = cell.parts[-1]
        return Tex("relation", cell.span, "", (*cell.parts[:-1], Tex("bracket", last.span, "(", (last,))))
    return cell


def restricted(ranged: Ranged, starts: dict[str, int]) -> s.Statement:
    """The statement, given the conditions beside it that do not just span an axis."""
    statement, conds = ranged.body, ranged.conds
    if isinstance(statement, s.Claim) and conds:
        elsewhere = (s.Where((*conds[:at], opposite(cond)), statement.left) for at, cond in enumerate(conds))
        return statement.replace(right=s.Add((s.Where(conds, statement.right), *elsewhere), span=statement.span))
    assert isinstance(statement, s.Define | s.Claim | s.Formula)
    if conds and not (isinstance(statement, s.Define) and starts.get(statement.target.name) and _after_start(conds)):
        fix = r"Define every entry at once, with \begin{cases} or a factor such as [i \neq j]."
        raise TensorCalcError("a definition must hold for every position", conds[0].span, fix)
    return statement


def _after_start(conds: tuple[s.Compare, ...]) -> bool:
    """Whether the conditions only leave out positions at the ends of one axis."""
    return all(c.left == conds[0].left and c.op != "==" and isinstance(c.left, s.Index) for c in conds)

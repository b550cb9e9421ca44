"""From one step a line to code as a person would write it."""

from __future__ import annotations

import ast
import copy
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from .wrapping import laid_out

_LONGEST_INLINED = 88  # characters of a statement that has had temporaries put into it


def tidied(lines: Sequence[str], temporaries: Mapping[str, str], fresh: Callable[[str], str]) -> list[str]:
    """The body of a function, with temporaries that are read once put where they are read.

    Each of the others gets the name that it wishes for, or else the next number.
    """
    [function] = ast.parse("\n".join(["def f():", *lines])).body
    assert isinstance(function, ast.FunctionDef)
    _merge_aliases(function, set(temporaries))
    _drop_unread(function)
    _Inliner(function, set(temporaries)).block(function.body)
    names = sorted((n for n in ast.walk(function) if isinstance(n, ast.Name)), key=lambda n: (n.lineno, n.col_offset))
    pool = iter(sorted(temporaries, key=lambda name: (not re.fullmatch(r"t\d+", name), len(name), name)))
    left = dict.fromkeys(n.id for n in names if n.id in temporaries and isinstance(n.ctx, ast.Store))
    renamed = {name: fresh(temporaries[name]) if temporaries[name] else next(pool) for name in left}
    for node in names:
        node.id = renamed.get(node.id, node.id)
    _Plainer().visit(function)
    rows = laid_out(ast.unparse(function).splitlines())[1:]
    return [f"    return {row[12:-1]}" if row.startswith("    return (") and _is_tuple(row) else row for row in rows]


def _is_tuple(row: str) -> bool:
    return (
        row.endswith(")")
        and row.count("(") == row.count(")")
        and isinstance(ast.parse(row[11:], mode="eval").body, ast.Tuple)
    )


def _uses(tree: ast.AST, kind: type[ast.expr_context]) -> Counter[str]:
    return Counter(node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, kind))


def _merge_aliases(function: ast.FunctionDef, temporaries: set[str]) -> None:
    """Where a = b and neither changes, give both one name: the user's, if one of them has that."""
    writes, renamed = _uses(function, ast.Store), dict[str, str]()

    def final(name: str) -> str:
        while name in renamed:
            name = renamed[name]
        return name

    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Name(new)], ast.Name(old)) if writes[new] == 1 and writes[old] <= 1:
                new, old = final(new), final(old)
                if new != old and temporaries & {new, old}:
                    renamed |= {new: old} if new in temporaries else {old: new}
    for node in ast.walk(function):
        if isinstance(node, ast.Name):
            node.id = final(node.id)
    for node in ast.walk(function):
        if isinstance(node, ast.For | ast.If | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_idle(statement)]


def _drop_unread(function: ast.FunctionDef) -> None:
    """The emitter defines some sizes that it turns out not to need."""
    reads = _uses(function, ast.Load)
    for statement in function.body[::-1]:
        match statement:
            case ast.Assign([ast.Name(name)], value) if not reads[name]:
                reads -= _uses(value, ast.Load)
                function.body.remove(statement)


def _is_idle(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([ast.Name(new)], ast.Name(old)):
            return new == old
    return isinstance(statement, ast.Delete)


class _Plainer(ast.NodeTransformer):
    """Shorter spellings of what the emitter writes for any case."""

    def visit(self, node: ast.AST) -> ast.AST:
        match self.generic_visit(node):
            case ast.BinOp(ast.UnaryOp(ast.USub(), ast.Constant(1.0)), ast.Mult(), x):
                return ast.UnaryOp(ast.USub(), x)
            case ast.BinOp(ast.IfExp(size, ast.BinOp(one, ast.Div(), divisor)), ast.Mult(), x) if ast.unparse(one) in (
                "1.0",
                "-1.0",
            ) and ast.dump(size) == ast.dump(divisor):  # an array can be divided by zero
                return ast.BinOp(x, ast.Div(), ast.UnaryOp(ast.USub(), size) if isinstance(one, ast.UnaryOp) else size)
            case ast.BinOp(ast.BinOp(_, ast.Mult() | ast.Div()) as left, ast.MatMult() as op, right):
                return ast.BinOp(ast.Name(f"({ast.unparse(left)})"), op, right)  # brackets that Python would not need
            case ast.BinOp(x, ast.Add() | ast.Sub() as op, y) if unsigned := _without_minus(y):
                return ast.BinOp(x, ast.Sub() if isinstance(op, ast.Add) else ast.Add(), unsigned)
            case ast.Compare(x, [ast.GtE()], [ast.BinOp(y, ast.Add(), ast.Constant(1))]):  # only integers are compared
                return ast.Compare(x, [ast.Gt()], [y])
            case ast.UnaryOp(ast.Not(), ast.Compare(x, [ast.NotEq()], others)):
                return ast.Compare(x, [ast.Eq()], others)
            case ast.Attribute(ast.Attribute(x, "T"), "T"):
                return x
            case ast.Call(ast.Attribute(_, "reshape") as method, [ast.Tuple([_, *_] as sizes)]):
                return ast.Call(method, sizes, [])
        return node


def _without_minus(term: ast.expr) -> ast.expr | None:
    """A product without the minus that it starts with, if it has one."""
    match term:
        case ast.UnaryOp(ast.USub(), x):
            return x
        case ast.BinOp(x, ast.Mult() | ast.Div() as op, y) if unsigned := _without_minus(x):
            return ast.BinOp(unsigned, op, y)
    return None


class _Inliner:
    def __init__(self, function: ast.FunctionDef, temporaries: set[str]) -> None:
        self.temporaries, self.reads, self.writes = temporaries, _uses(function, ast.Load), _uses(function, ast.Store)

    def block(self, statements: list[ast.stmt]) -> None:
        """Nothing is moved past a statement that changes an array or a variable, or into another block."""
        pending: dict[str, ast.Assign] = {}
        gone: set[ast.stmt] = set()
        for statement, following in zip(statements, [*statements[1:], None]):
            if isinstance(statement, ast.For | ast.If | ast.FunctionDef):
                self.block(statement.body)
                if following and (short := _as_lambda(statement)):
                    _Substitution(*short).visit(following)
                    gone.add(statement)
                    continue
            elif isinstance(statement, ast.Assign | ast.AugAssign | ast.Return) and statement.value:
                for name in [n.id for n in ast.walk(statement.value) if isinstance(n, ast.Name) and n.id in pending]:
                    assert statement.value
                    merged = _Substitution(name, pending[name].value).visit(copy.deepcopy(statement.value))
                    if len(ast.unparse(merged)) <= _LONGEST_INLINED:
                        statement.value = merged
                        gone.add(pending[name])
            target = statement.targets[0] if isinstance(statement, ast.Assign) else None
            if isinstance(statement, ast.Assign) and isinstance(target, ast.Name) and self.writes[target.id] == 1:
                if target.id in self.temporaries and self.reads[target.id] == 1:
                    pending[target.id] = statement
            else:
                pending.clear()
        statements[:] = [statement for statement in statements if statement not in gone]


def _as_lambda(statement: ast.stmt) -> tuple[str, ast.Lambda] | None:
    match statement:
        case ast.FunctionDef(name, arguments, [ast.Return(ast.expr() as value)]) if not arguments.args:
            return name, ast.Lambda(arguments, value)
    return None


class _Substitution(ast.NodeTransformer):
    def __init__(self, name: str, value: ast.expr) -> None:
        self.name, self.value = name, value

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.value if node.id == self.name else node

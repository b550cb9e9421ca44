"""From one step a line to code as a person would write it: fewer temporaries, shorter spellings, wrapped lines."""

from __future__ import annotations

import ast
import copy
import io
import re
import tokenize
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

WIDTH = 120
_LONGEST_INLINED = 88  # characters of a statement that has had temporaries put into it


def tidied(lines: Sequence[str], temporaries: Mapping[str, str], fresh: Callable[[str], str]) -> list[str]:
    """The body of a function, with temporaries that are read once put where they are read.

    `temporaries` has a suggested name for each. One that stays gets that name, or if it has none the next of t1, t2, …
    """
    [function] = ast.parse("\n".join(["def f():", *lines])).body
    assert isinstance(function, ast.FunctionDef)
    _merge_aliases(function, set(temporaries))
    _drop_unread(function)
    _Inliner(function, set(temporaries)).block(function.body)
    _rename(function, temporaries, fresh)
    _Plainer().visit(function)
    return [_without_return_brackets(row) for row in laid_out(ast.unparse(function).splitlines())[1:]]


def _rename(function: ast.FunctionDef, temporaries: Mapping[str, str], fresh: Callable[[str], str]) -> None:
    """Give the temporaries that are left their suggested names, and number the rest in order of appearance."""
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    names.sort(key=lambda node: (node.lineno, node.col_offset))
    numbered = iter(sorted(temporaries, key=lambda name: (not re.fullmatch(r"t\d+", name), len(name), name)))
    left = dict.fromkeys(node.id for node in names if node.id in temporaries and isinstance(node.ctx, ast.Store))
    renamed = {name: fresh(temporaries[name]) if temporaries[name] else next(numbered) for name in left}
    for node in names:
        node.id = renamed.get(node.id, node.id)


def _without_return_brackets(row: str) -> str:
    """`return a, b` for `return (a, b)`, if that is on one line."""
    value = row.removeprefix("    return ")
    is_bracketed = value.startswith("(") and value.endswith(")") and value.count("(") == value.count(")")
    if value != row and is_bracketed and isinstance(ast.parse(value, mode="eval").body, ast.Tuple):
        return f"    return {value[1:-1]}"
    return row


def _uses(tree: ast.AST, kind: type[ast.expr_context]) -> Counter[str]:
    """How often each variable is read (ast.Load) or assigned (ast.Store)."""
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
    """Remove assignments that nothing reads: the emitter defines some sizes that it turns out not to need."""
    reads = _uses(function, ast.Load)
    for statement in function.body[::-1]:
        match statement:
            case ast.Assign([ast.Name(name)], value) if not reads[name]:
                reads -= _uses(value, ast.Load)
                function.body.remove(statement)


def _is_idle(statement: ast.stmt) -> bool:
    """Whether it is `a = a`, or a `del`, which a reader does not need."""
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
            case ast.BinOp(factor, ast.Mult(), x) if divisor := _reciprocal_of(factor):
                return ast.BinOp(x, ast.Div(), divisor)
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


def _reciprocal_of(factor: ast.expr) -> ast.expr | None:
    """N, given `1.0 / N if N else inf`. Dividing an array by N needs no such guard against 0."""
    match factor:
        case ast.IfExp(size, ast.BinOp(one, ast.Div(), divisor)) if ast.dump(size) == ast.dump(divisor):
            return {"1.0": size, "-1.0": ast.UnaryOp(ast.USub(), size)}.get(ast.unparse(one))
    return None


def _without_minus(term: ast.expr) -> ast.expr | None:
    """A product without the minus that it starts with, if it has one."""
    match term:
        case ast.UnaryOp(ast.USub(), x):
            return x
        case ast.BinOp(x, ast.Mult() | ast.Div() as op, y) if unsigned := _without_minus(x):
            return ast.BinOp(unsigned, op, y)
    return None


class _Inliner:
    """Puts each temporary that is read once in the place where it is read, while the statement stays short."""

    def __init__(self, function: ast.FunctionDef, temporaries: set[str]) -> None:
        self.temporaries, self.reads, self.writes = temporaries, _uses(function, ast.Load), _uses(function, ast.Store)

    def block(self, statements: list[ast.stmt]) -> None:
        """Nothing is moved past a statement that changes an array or a variable, or into another block."""
        pending: dict[str, ast.Assign] = {}  # the assignments that may still be moved
        gone: set[ast.stmt] = set()
        for statement, following in zip(statements, [*statements[1:], None]):
            if isinstance(statement, ast.For | ast.If | ast.FunctionDef):
                self.block(statement.body)
                if following and (short := _as_lambda(statement)):
                    _Substitution(*short).visit(following)
                    gone.add(statement)
                    continue
            elif isinstance(statement, ast.Assign | ast.AugAssign | ast.Return) and statement.value:
                read = [n.id for n in ast.walk(statement.value) if isinstance(n, ast.Name) and n.id in pending]
                for name in read:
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
    """The name and the lambda for a function that takes nothing and only returns."""
    match statement:
        case ast.FunctionDef(name, arguments, [ast.Return(ast.expr() as value)]) if not arguments.args:
            return name, ast.Lambda(arguments, value)
    return None


class _Substitution(ast.NodeTransformer):
    def __init__(self, name: str, value: ast.expr) -> None:
        self.name, self.value = name, value

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.value if node.id == self.name else node


def laid_out(lines: Sequence[str]) -> list[str]:
    """The lines with double quotes, and broken where too long: after the commas that are in the fewest brackets."""
    return [row for line in lines for row in _broken(line)]


def _broken(line: str) -> list[str]:
    code = line.lstrip()
    indent = line[: -len(code)] if code else ""
    pieces, depths = _cut_at_commas(code)
    rows = [indent]
    for piece in _joined(pieces, depths, WIDTH - len(indent) - 8):
        if rows[-1].strip() and len(rows[-1] + piece) > WIDTH:
            rows.append(indent + " " * 8 + piece.lstrip())
        else:
            rows[-1] += piece
    return rows


def _cut_at_commas(code: str) -> tuple[list[str], list[int]]:
    """The code with double quotes, cut after each comma that is in brackets; and how many brackets each is in."""
    pieces, depths = [""], []
    depth = done = 0
    for kind, text, (row, start), (_, end), _ in tokenize.generate_tokens(io.StringIO(code).readline):
        if row > 1 or not text:
            break
        can_requote = kind == tokenize.STRING and text[0] == "'" and '"' not in text and "\\" not in text
        pieces[-1] += code[done:start] + (f'"{text[1:-1]}"' if can_requote else code[start:end])
        done = end
        if kind == tokenize.OP:
            depth += (text in "([{") - (text in ")]}")
            if depth and text == ",":
                pieces.append("")
                depths.append(depth)
    return pieces, depths


def _joined(pieces: Sequence[str], depths: Sequence[int], room: int) -> list[str]:
    """The pieces, cut only at the least depth that makes each part fit."""
    if len("".join(pieces)) <= room or not depths:
        return ["".join(pieces)]
    least = min(depths)
    cuts = [0, *(at + 1 for at, depth in enumerate(depths) if depth == least), len(pieces)]
    return [part for a, b in pairwise(cuts) for part in _joined(pieces[a:b], depths[a : b - 1], room)]

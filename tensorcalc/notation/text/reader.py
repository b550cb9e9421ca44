"""From text to syntax, with the refusals that need no knowledge of other statements."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ...errors import Span, TensorCalcError, nearest
from .. import limits
from .. import syntax as s
from ..reading import parser
from ..syntax import ALIASES, ELEMENTWISE, HEADS
from .lacking import advice
from .mistakes import unexpected, unnamed_matrix
from .tokens import TRANSPOSE, Token, statements

_LINE_END = re.compile(r"[\s.,]*?(?:[\n#]|\Z)")
_NEARBY = 200  # characters after sum_i in which to look for its index


def read(text: str, file: str = "") -> list[s.Statement]:
    """The statements of a spec; `file` is its name in messages."""
    from lark import UnexpectedToken

    found = []
    for tokens in statements(text, file):
        try:
            found.append(parser(__file__, _Builder).parse(tokens))
        except UnexpectedToken as error:
            raise unexpected(tokens, error.token) from None
    return found


def _span(parts: Sequence[Any]) -> Span:
    first: Span = parts[0].span
    return first.to(parts[-1].span)


def _nodes(parts: Sequence[Any]) -> list[s.Node]:
    return [part for part in parts if not isinstance(part, Token)]


def _bracketed(node: Any) -> bool:
    return bool(node.span.text[node.span.start] == "(")


def _subscript(node: s.Node) -> s.Node:
    """An expression, read again as a subscript."""
    if isinstance(node, s.Read) and not node.subs:
        return s.Last(span=node.span) if node.name == "last" else s.Index(node.name, span=node.span)
    return node.map(_subscript) if isinstance(node, s.Add | s.Neg | s.Mul) else node


def _subscripts(parts: Sequence[Any]) -> tuple[s.Node, ...]:
    return tuple(
        [
            s.Colon(span=part.span) if isinstance(part, Token) else _subscript(part)
            for part in parts
            if not isinstance(part, Token) or part.type == "COLON"
        ]
    )


def _check_space(left: Any, right: Any, divides: bool) -> None:
    """Refuse the products written with a space that a reader could take for something else."""
    span, a, b = _span([left, right]), left.span.written, right.span.written
    if divides:
        fix = f"Write / ({a} * {b}) to divide by both, or / {a} * {b} to divide by the first."
        raise TensorCalcError("a space after / has two readings", span, fix)
    if isinstance(left, s.Pow) and not _bracketed(left):
        base, exponent = left.base, left.exponent.span.written  # type: ignore[union-attr]
        if isinstance(base, s.Read) and not base.subs and base.name in (*ELEMENTWISE, *ALIASES):
            fix = f"Write {base.name}({b.removeprefix('(').removesuffix(')')})**{exponent}."
            raise TensorCalcError(f"a power of {base.name} goes after its argument", span, fix)
        if left.span and left.span.end == right.span.start and exponent[-1] not in ")]":
            fix = f"Write **({exponent} * {b}), or **{exponent} * {b}."
            raise TensorCalcError("it is unclear where this exponent ends", span, fix)
    if b[0] in "0123456789." and (a[-1] in "0123456789."):
        fix = f"Write {a + b + ' for one number, or ' if b.isdigit() else ''}{a} * {b} for a product."
        raise TensorCalcError("two numbers stand side by side", span, fix)
    is_apart = left.span.end < right.span.start
    if is_apart and isinstance(right, s.Number) and _bracketed(right) and _LINE_END.match(span.text, span.end):
        fix = f"Remove it if it is the number of the equation, or write * {b} for a product."
        raise TensorCalcError(f"{b} at the end of a line has two readings", right.span, fix)
    if not isinstance(left, s.Read) or _bracketed(left):
        return
    if not left.subs and left.name in (*ELEMENTWISE, *s.MATRIX_FUNCTIONS, *ALIASES):
        fix = f"Write {a}({b}), or {a} * {b} if {a} is a number."
        raise TensorCalcError(f"the argument of {a} needs brackets", span, fix)
    if left.subs and left.name in HEADS and left.name not in ("mean", "max", "min"):
        fix = f"Write {a}({b}), with the bracket closed where it ends; or {a} * {b} if {left.name} is a tensor."
        raise TensorCalcError(f"the body of {left.name} needs brackets", span, fix)


def _check_not_reduction(left: Any, right: Any, last: Any) -> None:
    """Refuse sum_i x[i], which would be a product with a scalar called sum_i."""
    head, _, letters = left.name.rpartition("_") if isinstance(left, s.Read) and not left.subs else ("", "", "")
    head = {"Σ": "sum", "Π": "prod"}.get(head, head)
    if head in HEADS and letters.isalpha() and len(letters) < 4:
        text, start, end = right.span.text, right.span.start, last.span.end
        subscripts = re.findall(r"\[[^\]]*|_[a-z]{1,4}\b", text[start : min(end, start + _NEARBY)])
        if set(letters) <= set("".join(subscripts)):
            before, after = text[: left.span.start].rpartition("\n")[2].lstrip(), text[end:].partition("\n")[0]
            line = f"{before}{head}[{','.join(letters)}]({text[start:end]}){after}"
            fix = f"Write\n    {line}\nor {left.name} * … if it is a number."
            raise TensorCalcError("the index of a reduction goes in square brackets", left.span, fix)


class _Builder:
    """One method for each rule of the grammar, which gets the rule's tokens and finished nodes."""

    def define(self, parts: list[Any]) -> s.Define:
        target, _, body = parts
        if isinstance(target, s.Call):
            fix = f"For a tensor, write {target.name}[i] = …; for a function, function {_span(parts).written}"
            raise TensorCalcError("round brackets on the left define nothing", target.span, fix)
        if not isinstance(target, s.Read):
            fix = "Write name[indices] = …, or state an equation to check as claim … == …"
            raise TensorCalcError("the left side of a definition must be one tensor", target.span, fix)
        return s.Define(target, body, span=_span(parts))

    def claim(self, parts: list[Any]) -> s.Claim:
        _, left, relation, right = parts
        if relation.value not in ("==", "="):
            raise TensorCalcError("a claim must be an equation", relation.span, "Write claim … == …")
        return s.Claim(left, right, span=_span(parts))

    def declare(self, parts: list[Any]) -> s.Declare:
        keyword, names = parts[0].value, []
        for node in _nodes(parts):
            if not isinstance(node, s.Read) or (node.subs and keyword != "shape"):
                example = {"shape": "X[N,3]", "function": "f, or function f(u) = …"}.get(keyword, "a, b")
                raise TensorCalcError(f"{keyword} takes a list of names", node.span, f"Write {keyword} {example}")
            names.append(node.map(lambda size: s.Size(size.name, span=size.span) if type(size) is s.Index else size))
        return s.Declare(keyword, tuple(names), span=_span(parts))

    def formula(self, parts: list[Any]) -> s.Formula:
        keyword, head, _, body = parts
        if keyword.value != "function":
            fix = "Put the definition on a line of its own."
            raise TensorCalcError(f"{keyword.value} takes a list of names", _span(parts), fix)
        match head:
            case s.Call(name, (s.Read(parameter, ()),), 0):
                return s.Formula(name, parameter, body, span=_span(parts))
        raise TensorCalcError("a function takes one argument, a plain name", head.span, "Write function f(u) = …")

    def sum(self, parts: list[Any]) -> s.Add:
        terms = [parts[0], *(self.signed(parts[at : at + 2]) for at in range(1, len(parts), 2))]
        return s.Add(tuple(terms), span=_span(parts))

    def signed(self, parts: list[Any]) -> s.Node:
        body: s.Node = parts[1]
        if parts[0].value == "+":
            return body
        if isinstance(body, s.Neg) and not _bracketed(body):
            return body.body.replace(span=_span(parts))
        return s.Neg(body, span=_span(parts))

    def product(self, parts: list[Any]) -> s.Mul:
        factors: list[s.Node] = []
        divisors: list[s.Node] = []
        divides = False
        for previous, part in zip([None, *parts], parts):
            if isinstance(part, Token):
                divides = part.type == "OVER"
                continue
            if isinstance(previous, s.Node):
                _check_not_reduction(previous, part, parts[-1])
                _check_space(previous, part, divides)
            (divisors if divides else factors).append(part)
        return s.Mul(tuple(factors), tuple(divisors), span=_span(parts))

    def power(self, parts: list[Any]) -> s.Pow:
        base, sign, exponent = parts
        span = _span(parts)
        if isinstance(base, s.Reduce) and not _bracketed(base):
            whole, power = parts[0].span.written, _span(parts[1:]).written
            head, body = whole[: whole.rindex("]", 0, base.body.span.start - span.start) + 1], base.body.span.written  # type: ignore[union-attr]
            raise TensorCalcError(
                f"a power after {base.op} has two readings: inside it on paper, outside it in code",
                span,
                f"Write {head}(({body}){power}) for inside, or ({whole}){power} for outside.",
            )
        if sign.value == "^" and isinstance(exponent, s.Read) and exponent.name == "T" and not _bracketed(exponent):
            rank = len(base.subs) if isinstance(base, s.Read | s.Matrix) else None
            if (rank and not exponent.subs) or (rank == 0 and len(exponent.subs) == 2):
                raise TensorCalcError("there is no transpose sign", span, f"{TRANSPOSE} For a power, write **T.")
        return s.Pow(base, exponent, span=span)

    def number(self, parts: list[Any]) -> s.Number:
        (token,) = parts
        return s.Number(limits.number(token.value.replace("_", ""), token.span), span=token.span)

    def scalar(self, parts: list[Any]) -> s.Read:
        return s.Read(parts[0].value, span=parts[0].span)

    def read(self, parts: list[Any]) -> s.Read:
        return s.Read(parts[0].value, _subscripts(parts[2:-1]), span=_span(parts))

    def group(self, parts: list[Any]) -> s.Node:
        inner: s.Node = parts[1]
        return inner.replace(span=_span(parts))

    def call(self, parts: list[Any]) -> s.Node:
        name, span = parts[0].value, _span(parts)
        close = next(at for at, part in enumerate(parts) if isinstance(part, Token) and part.type == "RPAR")
        args, subs = _nodes(parts[:close]), _subscripts(parts[close:])
        primes = len(parts[1].value.replace('"', "''")) if parts[1].type == "PRIMES" else 0
        if name in s.MATRIX_FUNCTIONS and not primes:
            if len(args) == 1 and isinstance(args[0], s.Read):
                return s.Matrix(name, args[0], subs, span=span)
            raise unnamed_matrix(name, args[0], span)
        if subs:
            if fix := advice(name):
                raise TensorCalcError(f"unknown function {name}", span, fix)
            fix = f"Put the subscripts on the tensors inside, as in {name}(x[i])."
            raise TensorCalcError(f"{name}(…) takes no subscripts", _span(parts[close + 1 :]), fix)
        if name == "diff" and not primes:
            variables = tuple(arg for arg in args[1:] if isinstance(arg, s.Read))
            if not variables or len(variables) < len(args) - 1:
                fix = "Write diff(y[k], x[i]), or diff(L, x[i], x[j]) for a second derivative."
                raise TensorCalcError("diff takes an expression, and then one tensor for each derivative", span, fix)
            return s.Diff(args[0], variables, span=span)
        if name == "pad" and len(args) == 1 and not primes:
            return s.Pad(args[0], span=span)
        return s.Call(name, tuple(args), primes, span=span)

    def item(self, parts: list[Any]) -> list[s.Compare]:
        links = [parts[at : at + 3] for at in range(0, len(parts) - 1, 2)]
        return [
            s.Compare("==" if op.type == "EQUALS" else op.value, _subscript(a), _subscript(b), span=_span([a, b]))
            for a, op, b in links
        ]

    def headed(self, parts: list[Any]) -> s.Node:
        name, body, span = parts[0].value, parts[-2], _span(parts)
        if name not in HEADS:
            head, guess = _span(parts[:-3]).written, nearest(name, HEADS)
            known = f"Did you mean {guess}?" if guess else f"There are {', '.join(HEADS)}."
            raise TensorCalcError(
                f"unknown reduction {name}", parts[0].span, f"{known} To multiply, write {head} * (…)."
            )
        colon = next((at for at, part in enumerate(parts) if getattr(part, "type", "") == "COLON"), -4)
        before, after = _nodes(parts[:colon]), _nodes(parts[colon:-4])
        indices, conds = ([], before + after) if name == "where" else (before, after)
        names = tuple(index for index in map(_subscript, indices) if isinstance(index, s.Index))
        if len(names) < len(indices) or not all(isinstance(chain, list) for chain in conds):
            example = "where[i<j](…)" if name == "where" else f"{name}[i,j](…), or with conditions {name}[i,j: i<j](…)"
            what = "conditions" if name == "where" else "indices, and then conditions after a colon"
            raise TensorCalcError(f"{name} takes {what}", _span(parts[1:-3]), f"Write {example}.")
        flat = tuple(cond for chain in conds for cond in chain)  # type: ignore[attr-defined]
        if name == "where":
            return s.Where(flat, body, span=span)
        return (s.Reduce if name in s.REDUCTIONS else s.Softmax)(name, names, body, flat, span=span)

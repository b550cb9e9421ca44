"""Reads the notation into syntax trees. It refuses what is wrong within one statement, and checks no names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ... import ops
from ...errors import Span, TensorCalcError, nearest
from ...syntax import limits
from ...syntax import tree as s
from ...syntax.tree import HEADS
from ..advice.notation import unexpected_token
from ..reading import Token, parser, span_of
from .ambiguities import (
    check_bare_functions,
    check_not_imaginary,
    check_not_reduction,
    check_power,
    check_space,
    is_bracketed,
)
from .tokens import statements

_TYPE_CODES = {"NAME": "n", "LSQB": "[", "COMMA": ",", "RSQB": "]"}
_PLAIN_ENTRY = re.compile(r"n\[n(?:,n)*+\](?!\[)")  # in a string with one of those codes for each token


def read(text: str, file: str = "") -> list[s.Statement]:
    """The statements of a spec; `file` is its name in messages."""
    from lark import UnexpectedToken

    found, suspects = [], []
    for tokens in statements(text, file):
        packed = _with_entries_packed(tokens)
        try:
            found.append(parser(__file__, _Builder).parse(packed))
        except UnexpectedToken as error:
            starts = [token.span.start for token in tokens]
            at = starts.index(error.token.span.start) if isinstance(error.token, Token) else None
            raise unexpected_token(tokens, at) from None
        if any(a.type == "NUMBER" and b.type == "NAME" for a, b in pairwise(packed)):
            check_not_imaginary(found[-1])
        if any(token.type == "NAME" and ops.builtin(token.value) for token in packed):
            suspects.append(found[-1])
    check_bare_functions(suspects, found)
    return found


class _Entry(Token):
    """A tensor at plain indices, such as W[i,j], as one token."""

    __slots__ = ("read",)

    def __init__(self, tokens: list[Token]) -> None:
        super().__init__("ENTRY", tokens[0].value, span_of(tokens))
        subs = tuple([_index(token.value, token.span) for token in tokens[2::2]])
        self.read = s.Read(self.value, subs, span=self.span)


def _with_entries_packed(tokens: list[Token]) -> list[Token]:
    """Most of a spec is such entries, and the parser would take each index through every rule for an expression."""
    codes = "".join([_TYPE_CODES.get(token.type, "?") for token in tokens])
    packed: list[Token] = []
    done = 0
    for match in _PLAIN_ENTRY.finditer(codes):
        packed += tokens[done : match.start()]
        packed.append(_Entry(tokens[match.start() : match.end()]))
        done = match.end()
    return packed + tokens[done:]


def _index(name: str, span: Span | None) -> s.Node:
    return s.Last(span=span) if name == "last" else s.Index(name, span=span)


def _nodes(parts: Sequence[Any]) -> list[s.Node]:
    return [part for part in parts if not isinstance(part, Token)]


def _subscript(node: s.Node) -> s.Node:
    """An expression as a subscript, where a bare name is an index."""
    if isinstance(node, s.Read) and not node.subs:
        return _index(node.name, node.span)
    return node.map(_subscript) if isinstance(node, s.Add | s.Neg | s.Mul) else node


def _subscripts(parts: Sequence[Any]) -> tuple[s.Node, ...]:
    return tuple(
        [
            s.Colon(span=part.span) if isinstance(part, Token) else _subscript(part)
            for part in parts
            if not isinstance(part, Token) or part.type == "COLON"
        ]
    )


class _Builder:
    """One method for each rule of the grammar, which gets the rule's tokens and finished nodes."""

    def define(self, parts: list[Any]) -> s.Define:
        target, _, body = parts
        if isinstance(target, s.Call):
            fix = f"For a tensor, write {target.name}[i] = …; for a function, function {span_of(parts).written}"
            raise TensorCalcError("round brackets on the left define nothing", target.span, fix)
        if not isinstance(target, s.Read):
            fix = "Write name[indices] = …, or state an equation to check as claim … == …"
            raise TensorCalcError("the left side of a definition must be one tensor", target.span, fix)
        return s.Define(target, body, span=span_of(parts))

    def claim(self, parts: list[Any]) -> s.Claim:
        _, left, relation, right = parts
        if relation.value not in ("==", "="):
            raise TensorCalcError("a claim must be an equation", relation.span, "Write claim … == …")
        return s.Claim(left, right, span=span_of(parts))

    def declare(self, parts: list[Any]) -> s.Declare:
        keyword, names = parts[0].value, []
        for node in _nodes(parts):
            if not isinstance(node, s.Read) or (node.subs and keyword != "shape"):
                example = {"shape": "X[N,3]", "function": "f, or function f(u) = …"}.get(keyword, "a, b")
                raise TensorCalcError(f"{keyword} takes a list of names", node.span, f"Write {keyword} {example}")
            names.append(node.map(lambda size: s.Size(size.name, span=size.span) if type(size) is s.Index else size))
        return s.Declare(keyword, tuple(names), span=span_of(parts))

    def formula(self, parts: list[Any]) -> s.Formula:
        keyword, head, _, body = parts
        if keyword.value != "function":
            fix = "Put the definition on a line of its own."
            raise TensorCalcError(f"{keyword.value} takes a list of names", span_of(parts), fix)
        match head:
            case s.Call(name, (s.Read(parameter, ()),), 0):
                return s.Formula(name, parameter, body, span=span_of(parts))
        raise TensorCalcError("a function takes one argument, a plain name", head.span, "Write function f(u) = …")

    def sum(self, parts: list[Any]) -> s.Add:
        terms = [parts[0], *(self.signed(parts[at : at + 2]) for at in range(1, len(parts), 2))]
        return s.Add(tuple(terms), span=span_of(parts))

    def signed(self, parts: list[Any]) -> s.Node:
        body: s.Node = parts[1]
        if parts[0].value == "+":
            return body
        if isinstance(body, s.Neg) and not is_bracketed(body):
            return body.body.replace(span=span_of(parts))
        return s.Neg(body, span=span_of(parts))

    def product(self, parts: list[Any]) -> s.Mul:
        factors: list[s.Node] = []
        divisors: list[s.Node] = []
        divides = False
        for previous, part in zip([None, *parts], parts):
            if isinstance(part, Token):
                divides = part.type == "OVER"
                continue
            if isinstance(previous, s.Node):
                check_not_reduction(previous, part, parts[-1])
                check_space(previous, part, divides)
            (divisors if divides else factors).append(part)
        return s.Mul(tuple(factors), tuple(divisors), span=span_of(parts))

    def power(self, parts: list[Any]) -> s.Pow:
        base, sign, exponent = parts
        check_power(base, sign, exponent)
        return s.Pow(base, exponent, span=span_of(parts))

    def number(self, parts: list[Any]) -> s.Number:
        (token,) = parts
        return s.Number(limits.number(token.value.replace("_", ""), token.span), span=token.span)

    def scalar(self, parts: list[Any]) -> s.Read:
        return s.Read(parts[0].value, span=parts[0].span)

    def entry(self, parts: list[_Entry]) -> s.Read:
        return parts[0].read

    def read(self, parts: list[Any]) -> s.Read:
        return s.Read(parts[0].value, _subscripts(parts[2:-1]), span=span_of(parts))

    def group(self, parts: list[Any]) -> s.Node:
        inner: s.Node = parts[1]
        return inner.replace(span=span_of(parts))

    def call(self, parts: list[Any]) -> s.Node:
        name, span = parts[0].value, span_of(parts)
        close = next(at for at, part in enumerate(parts) if isinstance(part, Token) and part.type == "RPAR")
        args, subs = _nodes(parts[:close]), _subscripts(parts[close:])
        primes = len(parts[1].value.replace('"', "''")) if parts[1].type == "PRIMES" else 0
        if subs and name in ("diff", "pad"):
            fix = f"Put the subscripts on the tensors inside, as in {name}(x[i])."
            raise TensorCalcError(f"{name}(…) takes no subscripts", span_of(parts[close + 1 :]), fix)
        if name == "diff" and not primes:
            variables = tuple(arg for arg in args[1:] if isinstance(arg, s.Read))
            if not variables or len(variables) < len(args) - 1:
                fix = "Write diff(y[k], x[i]), or diff(L, x[i], x[j]) for a second derivative."
                raise TensorCalcError("diff takes an expression, and then one tensor for each derivative", span, fix)
            return s.Diff(args[0], variables, span=span)
        if name == "pad" and len(args) == 1 and not primes:
            return s.Pad(args[0], span=span)
        return s.Call(name, tuple(args), primes, subs, span=span)

    def item(self, parts: list[Any]) -> list[s.Compare]:
        """A chain such as 0 < i <= j, as one comparison for each sign."""
        links = [parts[at : at + 3] for at in range(0, len(parts) - 1, 2)]
        return [
            s.Compare("==" if op.type == "EQUALS" else op.value, _subscript(a), _subscript(b), span=span_of([a, b]))
            for a, op, b in links
        ]

    def headed(self, parts: list[Any]) -> s.Node:
        """name[indices: conditions](body). The last four parts are ], (, the body and )."""
        name, body, span = parts[0].value, parts[-2], span_of(parts)
        if name not in HEADS:
            head, guess = span_of(parts[:-3]).written, nearest(name, HEADS)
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
            raise TensorCalcError(f"{name} takes {what}", span_of(parts[1:-3]), f"Write {example}.")
        flat = tuple(cond for chain in conds for cond in chain)  # type: ignore[attr-defined]
        if name == "where":
            return s.Where(flat, body, span=span)
        return (s.Reduce if name in s.REDUCTIONS else s.Softmax)(name, names, body, flat, span=span)

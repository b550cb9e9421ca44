"""From tokens to the shape of a formula."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import lark

from ...errors import TensorCalcError, nearest
from ...syntax import limits
from ..advice import too_deep, two_readings
from ..reading import parser
from . import derivatives, vocabulary
from .tokens import CLOSERS, OPENERS, OPERAND_ENDS, Token
from .tree import Tex, product

_HINTS = {
    "DOTS": r"Write the terms with a \sum or a \prod.",
    "FOREIGN": "Only equations are read. Write = if it is one.",
    r"\odot": "With indices, an elementwise product is a plain one: a_i b_i.",
    r"\circ": "With indices, an elementwise product is a plain one: a_i b_i.",
    r"\otimes": "With indices, an outer product is a plain one: a_i b_j.",
    r"\infty": r"A sum runs over a finite axis: write \sum_{k=1}^{K}.",
    "@": r"Write a product of matrices with indices: \sum_j A_{ij} x_j.",
    "!": r"Write \ln\Gamma(n+1) for the logarithm of a factorial.",
}
_KNOWN = sorted([*vocabulary.LETTERS, *vocabulary.PUNCTUATION, *vocabulary.ACCENTS])  # small letters last, to win ties
_RUN_ON_SCRIPT = re.compile(r"[_^]\s*(\d\.?\d+)")
_POWER_OF_TEN = re.compile(r"\de[-+]\d")
_WIDE_GAP = re.compile(r"(?:[ ~]|\\[ ,;:]){2}|\t|\\hfill|\\hspace")
_SKIP = "Rewrite this part, or put the line '% tensorcalc: skip' before the formula to leave it out."


def parse(tokens: list[Token]) -> Tex:
    _check_brackets(tokens)
    _check_numbers(tokens)
    try:
        tree: Tex = parser(__file__, _Builder).parse(lark.Token(token.kind, token) for token in tokens)
    except lark.UnexpectedToken as error:
        raise _unexpected(error.token.value or None, tokens[-1]) from None
    level = [tree]
    for _ in range(limits.DEPTH):
        level = [part for node in level for part in (*node.parts, *node.scripts)]
        if not level:
            return tree
    raise too_deep(level[0].span)


def _check_brackets(tokens: list[Token]) -> None:
    open_: list[Token] = []
    for token in tokens:
        if token.kind in ("UNKNOWN", "FOREIGN"):
            raise _unexpected(token, token)
        if token.kind in OPENERS:
            open_.append(token)
            if len(open_) > limits.BRACKETS:
                raise too_deep(token.span)
        elif token.kind in CLOSERS:
            opener = open_.pop() if open_ else None
            if not opener or CLOSERS[OPENERS.index(opener.kind)] != token.kind:
                raise _unclosed(opener or token, "is never closed" if opener else "closes nothing")
            if vocabulary.BRACKETS.get(opener.text, "") != token.text:
                raise _unclosed(token, f"does not match {opener.span.written}")
    if open_:
        raise _unclosed(open_[-1], "is never closed")


def _check_numbers(tokens: list[Token]) -> None:
    """Refuse the numbers that TeX would read as products, though that is seldom meant: x^10, 1e-5, a closing (3)."""
    for kind, text, span, *_ in tokens:
        if kind == "SCRIPT" and (found := _RUN_ON_SCRIPT.match(span.text, span.start)):
            fix = f"A script without braces is one character. Write {text}{{{found[1]}}}, or put a space after it."
            raise two_readings(found[0], span._replace(end=found.end()), fix)
        if kind == "DIGIT" and (found := _POWER_OF_TEN.match(span.text, span.start)):
            fix = r"Write a power of ten as 10^{-5}, or a product as 1 \cdot e - 5."
            raise two_readings(found[0], span._replace(start=span.start + 1, end=span.start + 2), fix)
    found = re.search(r"(?<=.)\((\d+(?:\.\d+)?)\)$", "".join(token.text[:1] or " " for token in tokens[-9:]))
    if found:
        before, opener, *_ = tokens[-len(found[0]) - 1 :]
        if before.kind in OPERAND_ENDS and _WIDE_GAP.search(opener.span.text, before.span.end, opener.span.start):
            fix = rf"Write \tag{{{found[1]}}} for the number of the equation, or \cdot {found[0]} for a product."
            raise two_readings(f"{found[0]} at the end of an equation", opener.span.to(tokens[-1].span), fix)


def _unclosed(bracket: Token, fault: str) -> TensorCalcError:
    return TensorCalcError(f"this {bracket.span.written} {fault}", bracket.span, "Give each bracket its partner.")


def _unexpected(token: Token | None, last: Token) -> TensorCalcError:
    if token is None:
        return TensorCalcError(f"the equation ends after {last.span.written}", last.span, "Add what follows it.")
    fix = _HINTS.get(token.kind) or _HINTS.get(token.text)
    if token.kind != "UNKNOWN":
        fix = fix or "Check that each sign, script and fraction before it has what it needs."
        return TensorCalcError(f"{token.span.written} cannot stand here", token.span, fix)
    if not fix and (guess := nearest(token.text, _KNOWN)):
        fix = rf"Did you mean {guess}? If it is a macro, paste its \newcommand too."
    elif not fix and token.text.startswith("\\"):
        fix = rf"If it is a macro, paste its \newcommand too. {_SKIP}"
    return TensorCalcError(f"{token.text} has no meaning in index notation", token.span, fix or _SKIP)


def _part(part: Any) -> Any:
    return part.value if isinstance(part, lark.Token) else part


def _node(kind: str, parts: list[Any], text: str = "") -> Tex:
    span = _part(parts[0]).span.to(_part(parts[-1]).span)
    return Tex(kind, span, text, tuple(part for part in parts if isinstance(part, Tex)))


class _Builder:
    """One method for each rule of the grammar that needs more than a node of the rule's name."""

    def __default__(self, rule: str, parts: list[Any], _: Any) -> Any:
        if rule.startswith("_"):
            return lark.Tree(rule, parts)
        return _node(str(rule), parts)

    def token(self, parts: list[Any]) -> Tex:
        token: Token = parts[0].value
        return Tex(
            "op" if token.kind == "RELATION" else token.kind.lower(),
            token.span,
            token.text,
            style=token.style,
            font=token.font,
        )

    def relation(self, parts: list[Any]) -> Tex:
        return _node("relation", [p if isinstance(p, Tex) else self.token([p]) for p in parts])

    def signed(self, parts: list[Any]) -> Tex:
        body: Tex = parts[1]
        return _node("minus", parts) if parts[0].value.text == "-" else body

    def product(self, parts: list[Any]) -> Tex:
        factors = [factor for part in parts for factor in (part if isinstance(part, list) else [part])]
        return product(derivatives.among(factors))

    def lead(self, parts: list[Any]) -> list[Tex]:
        head = parts[0] if isinstance(parts[0], Tex) else self.token(parts)
        return [head, *(_node("negate", [sign]) for sign in parts[1:] if sign.value.text == "-")]

    def operator(self, parts: list[Any]) -> Tex:
        return self.scripted([self.token(parts), *parts[1:]])

    def scripted(self, parts: list[Tex]) -> Tex:
        if len(parts[0].scripts) + len(parts) > limits.RANK:
            raise too_deep(parts[-1].span)
        return parts[0].with_scripts(tuple(parts[1:]), parts[-1].span)

    def script(self, parts: list[Any]) -> Tex:
        text = parts[0].value.text
        return _node("'", parts, text) if len(parts) == 1 else _node(text, parts)

    def number(self, parts: list[Any]) -> Tex:
        number = _node("number", parts, "".join(part.value.text for part in parts))
        if number.text.count(".") > 1:
            raise TensorCalcError(f"{number.text} is not a number", number.span, r"Write \cdot for a product.")
        limits.number(number.text, number.span)
        return number

    def group(self, parts: list[Any]) -> Tex:
        inner: Tex = parts[1]
        return replace(inner, span=_node("", parts).span)

    def fraction(self, parts: list[Any]) -> Tex:
        fraction = _node("fraction", parts)
        return derivatives.of_fraction(fraction) or fraction

    def bracket(self, parts: list[Any]) -> Tex:
        return _node("bracket", parts, parts[0].value.text)

    def root(self, parts: list[Any]) -> Tex:
        if len(parts) == 2 and parts[1].is_bracket("["):
            fix = "Write the root as a power: x^{1/3}."
            raise TensorCalcError("only square roots are read", parts[1].span, fix)
        return _node("root", parts)

    def accent(self, parts: list[Any]) -> Tex:
        accent, symbol = parts[0].value, parts[1]
        span = accent.span.to(symbol.span)
        if symbol.kind != "symbol":
            fix = r"Give it a name in an equation of its own, or write a mean as \frac{1}{N} \sum_{i=1}^{N}."
            raise TensorCalcError("an accent is part of a name, so it must stand on one letter", span, fix)
        named: Tex = replace(symbol, text=f"{symbol.text}_{accent.text}", span=span)
        return named

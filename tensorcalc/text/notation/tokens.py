"""From text as people paste it to one list of tokens a statement."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...errors import Span, TensorCalcError
from ...syntax import limits
from ...syntax.characters import PLAIN, TYPESET, cleaned, compatible, composed
from ...syntax.tree import HEADS, KEYWORDS

TRANSPOSE = "To transpose, swap the indices: A[j,i] is the transpose of A[i,j]."

_LOOKALIKES, _RELATIONS = str.maketrans(PLAIN), str.maketrans({"≤": "<=", "≥": ">=", "≠": "!="})
_SUPERSCRIPT = re.compile("[⁺⁻]?[⁰¹²³⁴-⁹]+")
_MODULE = "np|numpy|jnp|jax|nn|torch|functional|F|tf|math|scipy|special|linalg|sp|sympy"
_PREFIX = rf"(?:(?:{_MODULE})\.(?=[a-z])(?!(?:e|tau|inf|nan|euler_gamma)\b))*"  # a constant would become an input
_IDLE_POINT = r"\.(?=[-+*/^=(]|[^\S\n]*(?:[\n\#]|\Z))"  # as in .* and exp.(x), or the end of a sentence
_TOKEN = re.compile(
    rf"""[^\S\n]*(?:
      (?P<NUMBER>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | {_PREFIX}(?P<NAME>[^\s\x00-@\[-^`{{-\x7f][^\s\x00-/:-@\[-^`{{-\x7f]*)
    | (?P<COMMA>,) | (?P<LSQB>\[) | (?P<RSQB>\]) | (?P<LPAR>\() | (?P<RPAR>\))
    | (?P<POWER>\*\*|\^) | (?P<TIMES>\*) | (?P<OVER>/) | (?P<SIGN>[-+])
    | (?P<RELATION>[<>=!]=|[<>]) | (?P<EQUALS>:?=) | (?P<COLON>:) | (?P<PRIMES>['"]+)
    | (?P<BREAK>\n) | (?P<END>;) | (?P<SKIP>\#.*|{_IDLE_POINT}|\\[^\S\n]*\n|\Z) | (?P<OTHER>.))""",
    re.VERBOSE,
)
OPERAND_ENDS = {"NAME", "NUMBER", "RPAR", "RSQB"}
_AFTER_FACTOR = {"SIGN", "TIMES", "OVER", "NAME", "NUMBER", "LPAR"}
_HINTS = {
    "{}": "Subscripts go in square brackets, W[i,j], and groups in round ones. For LaTeX, use parse_latex.",
    "\\$": "For LaTeX, use parse_latex, or a .tex file.",
    "|‖": "Write abs(x), or sqrt(sum[i](x[i]**2)) for a norm.",
    "%": "A comment starts with #. There is no remainder: pass positions that wrap as an integer input, u[next[i]].",
    "√": "Write sqrt(x).",
    "∑∏": "Write sum[i](x[i]) or prod[i](x[i]).",
    "∂∇": "Write diff(L, x[i]).",
    "⊙∘⊗": "Write * and name the indices: a[i] * b[i] is elementwise, and a[i] * b[j] an outer product.",
    "½⅓¼¾": "Write a fraction as 1/2.",
    ".": "There are no methods or modules: write sum[i](x[i]) for x.sum().",
    "±∓": "Write one statement for each sign.",
    "⟨⟩": "Write a[i] * b[i] for an inner product.",
    "≈∝~": "Only equations are read: write = if it is one.",
    "∞": "A sum runs over a finite axis, and numbers are finite.",
    "&": "Put a comma between conditions.",
    "!": "Write exp(lgamma(n + 1)) for a factorial.",
    "₀₁₂₃₄₅₆₇₈₉": "Write x1 for a name, or x[1] for an entry.",
}


class Token:
    """What Lark needs of a token. The span holds its position."""

    __slots__ = ("span", "type", "value")
    start_pos = end_pos = line = end_line = column = end_column = None

    def __init__(self, type: str, value: str, span: Span) -> None:
        self.type, self.value, self.span = type, value, span


def span_of(parts: Sequence[Any]) -> Span:
    """From the first of some tokens or nodes to the last."""
    first: Span = parts[0].span
    return first.to(parts[-1].span)


def _plain(text: str) -> str:
    text = cleaned(text)
    if text.isascii():
        return text
    text = TYPESET.sub(lambda match: compatible(match[0]), text)
    text = _SUPERSCRIPT.sub(lambda match: f"**{compatible(match[0])} ", text)
    return composed(text.translate(_LOOKALIKES).translate(_RELATIONS))


def statements(text: str, file: str) -> Iterator[list[Token]]:
    """The tokens of each statement, whose brackets are known to match."""
    text = _plain(text)
    tokens: list[Token] = []
    opened: list[int] = []
    bracket = 0  # where the latest pair of brackets opened
    factor = 0  # where the latest factor began
    ended = False
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or ""
        if kind == "SKIP":
            continue
        token = Token(kind, match[kind], Span(text, match.start(kind), match.end(), file))
        if kind == "BREAK":
            ended = ended or bool(tokens and not opened and tokens[-1].type != "SIGN")
            continue
        if kind == "END" and opened:
            fix = f"Close the {tokens[opened[-1]].value} before it, or write a comma."
            raise TensorCalcError("a ; ends the statement, but a bracket is open", token.span, fix)
        if tokens and (kind == "END" or (ended and kind != "SIGN")):
            yield _without_comma(tokens)
            tokens, factor = [], 0
        ended = False
        if kind == "END":
            continue
        if kind in _AFTER_FACTOR and tokens and tokens[-1].type in OPERAND_ENDS:
            factor = len(tokens)
        elif len(tokens) - factor > limits.RUN:
            raise limits.too_long_a_run(token.span)
        if kind == "NAME":
            _classify(token)
        elif kind in ("LPAR", "LSQB"):
            if len(opened) == limits.BRACKETS:
                fix = "Give an inner part a name, in a statement of its own."
                raise TensorCalcError(f"brackets are nested more than {limits.BRACKETS} deep", token.span, fix)
            if kind == "LPAR" and tokens:
                _mark_callee(tokens, bracket)
            opened.append(len(tokens))
        elif kind in ("RPAR", "RSQB"):
            if not opened:
                raise TensorCalcError(f"this {token.value} closes nothing", token.span, "Remove it, or open it.")
            bracket = opened.pop()
            if tokens[bracket].type[1:] != kind[1:]:
                raise _never_closed(tokens[bracket])
        elif kind == "OTHER" and token.value != "@":
            raise _stray(token.span)
        tokens.append(token)
    if opened:
        raise _never_closed(tokens[opened[-1]])
    if tokens:
        yield _without_comma(tokens)


def _without_comma(tokens: list[Token]) -> list[Token]:
    """A comma at the end of a statement is punctuation."""
    return tokens[:-1] if len(tokens) > 1 and tokens[-1].type == "COMMA" else tokens


def _classify(token: Token) -> None:
    name, span = token.value, token.span
    limits.check_name(name, span)
    if name in KEYWORDS:
        token.type = "CLAIM" if name == "claim" else "KEYWORD"
    elif not name.isidentifier():
        at = span.start + next(n for n, char in enumerate(name) if not (name[:n][:1] + char).isidentifier())
        raise _stray(span._replace(start=at, end=at + 1))
    elif "ᵀ" in name:
        raise TensorCalcError("there is no transpose sign", span, TRANSPOSE)


def _mark_callee(tokens: list[Token], bracket: int) -> None:
    """Tell what an opening round bracket belongs to: a function, a reduction, or nothing."""
    at = {"PRIMES": len(tokens) - 2, "RSQB": bracket - 1}.get(tokens[-1].type, len(tokens) - 1)
    if at < 0 or tokens[at].type != "NAME":
        return
    if tokens[-1].type != "RSQB":
        tokens[at].type = "CALLEE"
    elif tokens[at].value in HEADS or tokens[-1].span.text.startswith("(", tokens[-1].span.end):
        tokens[at].type = "HEAD"


def _never_closed(bracket: Token) -> TensorCalcError:
    closing = ")" if bracket.value == "(" else "]"
    return TensorCalcError(f"this {bracket.value} is never closed", bracket.span, f"Add the {closing} that ends it.")


def _stray(span: Span) -> TensorCalcError:
    char = span.written
    if re.match(r"\.T\b|\.'|[⊤†]", span.text[span.start : span.start + 3]):
        return TensorCalcError("there is no transpose sign", span, TRANSPOSE)
    shown = char if char.isprintable() else f"the character U+{ord(char):04X}"
    fix = next((hint for chars, hint in _HINTS.items() if char in chars), "Remove it, or start a comment with #.")
    return TensorCalcError(f"{shown} has no meaning in a spec", span, fix)

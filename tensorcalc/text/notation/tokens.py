"""Cuts a text, as people paste it, into statements, and each statement into tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...errors import Span, TensorCalcError
from ...syntax import limits
from ...syntax.characters import PLAIN, TYPESET, cleaned, compatible, composed
from ...syntax.tree import HEADS, KEYWORDS
from ..advice.notation import no_transpose_sign, unknown_character
from ..reading import OPERAND_ENDS, Token

_LOOKALIKES, _RELATIONS = str.maketrans(PLAIN), str.maketrans({"≤": "<=", "≥": ">=", "≠": "!="})
_SUPERSCRIPT = re.compile("[⁺⁻]?[⁰¹²³⁴-⁹]+")
_MODULE = "np|numpy|jnp|jax|nn|torch|functional|F|tf|math|scipy|special|linalg|sp|sympy"
# np.exp is exp. But np.e is refused, since a bare e would silently become an input.
_MODULE_PREFIX = rf"(?:(?:{_MODULE})\.(?=[a-z])(?!(?:e|tau|inf|nan|euler_gamma)\b))*"
_IGNORED_POINT = r"\.(?=[-+*/^=(]|[^\S\n]*(?:[\n\#]|\Z))"  # as in .* and exp.(x), or the end of a sentence
_TOKEN = re.compile(
    rf"""[^\S\n]*(?:
      (?P<NUMBER>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | {_MODULE_PREFIX}(?P<NAME>[^\s\x00-@\[-^`{{-\x7f][^\s\x00-/:-@\[-^`{{-\x7f]*)
    | (?P<COMMA>,) | (?P<LSQB>\[) | (?P<RSQB>\]) | (?P<LPAR>\() | (?P<RPAR>\))
    | (?P<POWER>\*\*|\^) | (?P<TIMES>\*) | (?P<OVER>/) | (?P<SIGN>[-+])
    | (?P<RELATION>[<>=!]=|[<>]) | (?P<EQUALS>:?=) | (?P<COLON>:) | (?P<PRIMES>['"]+)
    | (?P<BREAK>\n) | (?P<END>;) | (?P<SKIP>\#.*|{_IGNORED_POINT}|\\[^\S\n]*\n|\Z) | (?P<OTHER>.))""",
    re.VERBOSE,
)
_CLOSING = {"(": ")", "[": "]"}
_STARTS_FACTOR = {"SIGN", "TIMES", "OVER", "NAME", "NUMBER", "LPAR"}


def _normalised(text: str) -> str:
    """The text with typeset characters made plain: `x² ≤ 1` becomes `x**2 <= 1`."""
    text = cleaned(text)
    if text.isascii():
        return text
    text = TYPESET.sub(lambda match: compatible(match[0]), text)
    text = _SUPERSCRIPT.sub(lambda match: f"**{compatible(match[0])} ", text)
    return composed(text.translate(_LOOKALIKES).translate(_RELATIONS))


def statements(text: str, file: str) -> Iterator[list[Token]]:
    """The tokens of each statement, whose brackets are known to match."""
    text = _normalised(text)
    tokens: list[Token] = []
    opened: list[int] = []  # the places in `tokens` of the brackets that are open
    last_pair = 0  # where the latest closed pair of brackets opened
    factor_start = 0  # where the latest factor began
    line_ended = False  # the statement ends here, unless the next line starts with a sign
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or ""
        if kind == "SKIP":
            continue
        token = Token(kind, match[kind], Span(text, match.start(kind), match.end(), file))
        if kind == "BREAK":
            if tokens and not opened and tokens[-1].type != "SIGN":
                line_ended = True
            continue
        if kind == "END" and opened:
            fix = f"Close the {tokens[opened[-1]].value} before it, or write a comma."
            raise TensorCalcError("a ; ends the statement, but a bracket is open", token.span, fix)
        if tokens and (kind == "END" or (line_ended and kind != "SIGN")):
            yield _without_comma(tokens)
            tokens, factor_start = [], 0
        line_ended = False
        if kind == "END":
            continue

        if kind in _STARTS_FACTOR and tokens and tokens[-1].type in OPERAND_ENDS:
            factor_start = len(tokens)
        elif len(tokens) - factor_start > limits.RUN:
            raise limits.too_long_a_run(token.span)

        if kind == "NAME":
            _check_name(token)
        elif kind in ("LPAR", "LSQB"):
            if len(opened) == limits.BRACKETS:
                fix = "Give an inner part a name, in a statement of its own."
                raise TensorCalcError(f"brackets are nested more than {limits.BRACKETS} deep", token.span, fix)
            if kind == "LPAR" and tokens:
                _mark_callee(tokens, last_pair)
            opened.append(len(tokens))
        elif kind in ("RPAR", "RSQB"):
            if not opened:
                raise TensorCalcError(f"this {token.value} closes nothing", token.span, "Remove it, or open it.")
            last_pair = opened.pop()
            if _CLOSING[tokens[last_pair].value] != token.value:
                raise _never_closed(tokens[last_pair])
        elif kind == "OTHER" and token.value != "@":  # the advice for an @ needs the whole statement
            raise unknown_character(token.span)
        tokens.append(token)
    if opened:
        raise _never_closed(tokens[opened[-1]])
    if tokens:
        yield _without_comma(tokens)


def _without_comma(tokens: list[Token]) -> list[Token]:
    """A comma at the end of a statement is punctuation."""
    return tokens[:-1] if len(tokens) > 1 and tokens[-1].type == "COMMA" else tokens


def _check_name(token: Token) -> None:
    """Refuse a name that is no identifier, and give a keyword its type."""
    name, span = token.value, token.span
    limits.check_name(name, span)
    if name in KEYWORDS:
        token.type = "CLAIM" if name == "claim" else "KEYWORD"
    elif not name.isidentifier():
        at = span.start + next(n for n, char in enumerate(name) if not (name[:n][:1] + char).isidentifier())
        raise unknown_character(span._replace(start=at, end=at + 1))
    elif "ᵀ" in name:
        raise no_transpose_sign(span)


def _mark_callee(tokens: list[Token], last_pair: int) -> None:
    """At an opening round bracket, mark the name before it: f in f'(x) is a CALLEE, sum in sum[i](x) a HEAD."""
    at = {"PRIMES": len(tokens) - 2, "RSQB": last_pair - 1}.get(tokens[-1].type, len(tokens) - 1)
    if at < 0 or tokens[at].type != "NAME":
        return
    if tokens[-1].type != "RSQB":
        tokens[at].type = "CALLEE"
    elif tokens[at].value in HEADS or tokens[-1].span.text.startswith("(", tokens[-1].span.end):
        tokens[at].type = "HEAD"


def _never_closed(bracket: Token) -> TensorCalcError:
    closing = _CLOSING[bracket.value]
    return TensorCalcError(f"this {bracket.value} is never closed", bracket.span, f"Add the {closing} that ends it.")

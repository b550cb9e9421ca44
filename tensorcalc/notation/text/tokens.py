"""From text as people paste it to one list of tokens a statement."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from ...algebra.functions import BUILTINS
from ...errors import Span, TensorCalcError
from .. import limits
from ..syntax import NORMALISATIONS, REDUCTIONS

KEYWORDS = ("claim", "function", "shape", "symmetric", "integer")
HEADS = (*REDUCTIONS, *NORMALISATIONS, "where")
ELEMENTWISE = {name: row.arity + (name == "polygamma") for name, row in BUILTINS.items() if row.public}
"""How many arguments each built-in function is written with."""
ALIASES = {
    "ln": "log",
    "arctan": "atan",
    "gammaln": "lgamma",
    "expit": "sigmoid",
    "sgn": "sign",
    "absolute": "abs",
    "ReLU": "relu",
}
TRANSPOSE = "To transpose, swap the indices: A[j,i] is the transpose of A[i,j]."

_PLAIN = {
    "-": "−–—‐‑‒",
    "*": "×·⋅∗∙•",
    "/": "÷∕⁄",
    "^": "ˆ",
    "'": "′’‘ʹʼ´",
    "''": "″”“",
    "'''": "‴",
    "<=": "≤⩽",
    ">=": "≥⩾",
    "!=": "≠",
    "=": "≔",
    "\n": "\x85\u2028\u2029",
    "": "\ufeff\u200b\u2060\xad\u200e\u200f",
}
_TRANSLATION = {ord(char): plain for plain, chars in _PLAIN.items() for char in chars}
_TYPESET = re.compile("[µℎ\ufb00-\ufb06\uff01-\uff5e\U0001d400-\U0001d7ff]+")  # ligatures, wide and italic letters
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")  # copied from a terminal
_SUPERSCRIPT = re.compile("[⁺⁻]?[⁰¹²³⁴-⁹]+")
_MODULES = r"(?:(?:np|numpy|jnp|jax|nn|torch|functional|F|tf|math|scipy|special|linalg|sp|sympy)\.(?=[a-z]))*"
_TOKEN = re.compile(
    rf"""[^\S\n]*(?:
      (?P<NUMBER>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | {_MODULES}(?P<NAME>[^\s\x00-@\[-^`{{-\x7f][^\s\x00-/:-@\[-^`{{-\x7f]*)
    | (?P<COMMA>,) | (?P<LSQB>\[) | (?P<RSQB>\]) | (?P<LPAR>\() | (?P<RPAR>\))
    | (?P<POWER>\*\*|\^) | (?P<TIMES>\*) | (?P<OVER>/) | (?P<SIGN>[-+])
    | (?P<RELATION>[<>=!]=|[<>]) | (?P<EQUALS>:?=) | (?P<COLON>:) | (?P<PRIMES>['"]+)
    | (?P<BREAK>\n|;) | (?P<SKIP>\#.*|\\[^\S\n]*\n|\Z) | (?P<OTHER>.))""",
    re.VERBOSE,
)
_HINTS = {
    "{}": "Subscripts go in square brackets, W[i,j], and groups in round ones. For LaTeX, use parse_latex.",
    "\\$": "For LaTeX, use parse_latex, or a .tex file.",
    "|‖": "Write abs(x), or sqrt(sum[i](x[i]**2)) for a norm.",
    "%": "A comment starts with #, and there is no remainder operator.",
    "√": "Write sqrt(x).",
    "∑∏": "Write sum[i](x[i]) or prod[i](x[i]).",
    "∂∇": "Write diff(L, x[i]).",
    "⊙∘⊗": "Write * and name the indices: a[i] * b[i] is elementwise, and a[i] * b[j] an outer product.",
    "½⅓¼¾": "Write a fraction as 1/2.",
    ".": "There are no methods or modules: write sum[i](x[i]) for x.sum(), and * for .*.",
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


def plain(text: str) -> str:
    """The text with the plain characters for what editors, PDFs and word processors put in their place."""
    text = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    if text.isascii():
        return text
    text = _TYPESET.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    text = _SUPERSCRIPT.sub(lambda match: f"**{unicodedata.normalize('NFKC', match[0])} ", text)
    return unicodedata.normalize("NFC", unicodedata.normalize("NFC", text).translate(_TRANSLATION))


def statements(text: str, file: str) -> Iterator[list[Token]]:
    """The tokens of each statement, whose brackets are known to match."""
    tokens: list[Token] = []
    opened: list[int] = []
    bracket = 0  # where the latest pair of brackets opened
    ended = False
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or ""
        if kind == "SKIP":
            continue
        token = Token(kind, match[kind], Span(text, match.start(kind), match.end(), file))
        if kind == "BREAK":
            ended = ended or bool(tokens and not opened and tokens[-1].type != "SIGN")
            continue
        if ended and kind != "SIGN":
            yield tokens
            tokens = []
        ended = False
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
        yield tokens


def _classify(token: Token) -> None:
    name, span = token.value, token.span
    if name in KEYWORDS:
        token.type = "CLAIM" if name == "claim" else "KEYWORD"
    elif len(name) > limits.NAME:
        raise TensorCalcError(f"this name has more than {limits.NAME} characters", span, "Shorten it.")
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
    if span.text.startswith((".T", "⊤", "†"), span.start):
        return TensorCalcError("there is no transpose sign", span, TRANSPOSE)
    shown = char if char.isprintable() else f"the character U+{ord(char):04X}"
    fix = next((hint for chars, hint in _HINTS.items() if char in chars), "Remove it, or start a comment with #.")
    return TensorCalcError(f"{shown} has no meaning in a spec", span, fix)

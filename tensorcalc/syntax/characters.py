"""The plain characters for what editors, PDFs and word processors put in their place."""

from __future__ import annotations

import re
import unicodedata

from . import limits

_LOOKALIKES = {
    "-": "−–—‐‑‒―﹣",
    "*": "×·⋅∗∙•⨯✕",
    "/": "÷∕⁄",
    "^": "ˆ",
    "'": "′’‘ʹʼ´",
    "''": "″”“",
    "'''": "‴",
    "=": "≔≜",
    "|": "∣",
    "≤": "⩽≦",
    "≥": "⩾≧",
    "Δ": "∆",
    "": "\ufeff\u200b\u2060\xad\u200e\u200f\u2061",
}
PLAIN = {char: plain for plain, chars in _LOOKALIKES.items() for char in chars}
TYPESET = re.compile("[µℎ\ufb00-\ufb06\uff01-\uff5e\U0001d400-\U0001d7ff]+")
"""Ligatures, and wide and italic letters, whose compatibility forms are plain."""

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")  # copied from a terminal
_LINE_END = re.compile("\r\n?|[\x85\u2028\u2029]")
_ACCENTED = re.compile(r"[\x00-\x7f]?[^\x00-\x7f]{1,600}")  # in pieces, since sorting a run of accents is quadratic


def cleaned(text: str) -> str:
    """A source within the limit of length, with one kind of line end and its accents composed."""
    limits.check_text(text)
    return composed(_LINE_END.sub("\n", _COLOUR.sub("", text)))


def composed(text: str) -> str:
    return text if text.isascii() else _ACCENTED.sub(lambda match: unicodedata.normalize("NFC", match[0]), text)


def compatible(text: str) -> str:
    """2 for ², and x for 𝑥."""
    return unicodedata.normalize("NFKC", text)


def script_sign(text: str) -> str:
    """^ for a raised character such as ², _ for a lowered one such as ᵢ, and "" for any other text."""
    kind = unicodedata.decomposition(text).partition(" ")[0] if len(text) == 1 else ""
    return {"<super>": "^", "<sub>": "_"}.get(kind, "")

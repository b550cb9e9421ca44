"""Breaks a long line of LaTeX where a typesetter would: before an operator, outside as many brackets as possible."""

from __future__ import annotations

import re

from .base import BREAK

LINE_WIDTH = 62
"""In italic letters: what fits beside a short left side on a page of an article."""

_TOKEN = re.compile(r"\\[A-Za-z]+\*?|\\.|\S")
_SILENT = re.compile(r"\\([Bb]igg?[lr]|math..|text|operatorname\*?|hat|bar|tilde|overset|,)")
_WIDTHS = {"+": 2.2, "-": 2.2, "=": 2.4, r"\odot": 2.2, r"\oslash": 2.2, r"\sum": 2.8, r"\prod": 2.6, BREAK: 0.0}
_WORDS = re.compile(r"\\(exp|log|a?r?c?(sin|cos|tan)h?|max|min|det)")
_SCRIPT = 0.7


def width(text: str) -> float:
    """Roughly how many letters wide the LaTeX is when it is set."""
    tokens = _TOKEN.findall(text)[::-1]

    def next_width() -> float:
        token = tokens.pop()
        if token == "{":
            total = 0.0
            while tokens[-1] != "}":
                total += next_width()
            tokens.pop()
            return total
        if token == r"\frac":
            return max(next_width(), next_width()) + 0.5
        if token in "_^":
            return _SCRIPT * next_width()
        if _WORDS.fullmatch(token):
            return len(token) - 1
        return 0 if _SILENT.fullmatch(token) else _WIDTHS.get(token, 1)

    tokens = ["}", *tokens, "{"]
    return next_width()


def rows(text: str) -> list[str]:
    """The text cut at some of its BREAK marks, so that each row fits if it can."""
    pieces = text.split(BREAK)
    widths = [width(piece) for piece in pieces]
    penalties = _penalties(pieces)
    result, start = [], 0
    while start < len(pieces):
        stop, filled = start + 1, widths[start]
        choices = []
        while stop < len(pieces) and filled + widths[stop] <= LINE_WIDTH:
            if filled > LINE_WIDTH / 5:
                choices.append(stop)
            filled, stop = filled + widths[stop], stop + 1
        if stop < len(pieces):
            stop = min([stop, *choices[::-1]], key=penalties.__getitem__)
        row = "".join(pieces[start:stop]).strip()
        continues = not start or row.startswith(("+", "-", r"\cdot", r"\odot", r"\oslash"))
        result.append(row if continues else r"\cdot " + row.removeprefix(r"\, "))
        start = stop
    return result


def _penalties(pieces: list[str]) -> list[int]:
    """How bad a break before each piece is: worse inside brackets, and worse inside a product than before a sign."""
    penalties, depth = [], 0
    for piece in pieces:
        penalties.append(2 * depth + (not piece.startswith(("+", "-"))))
        depth += piece.count("(") + piece.count(r"\lvert") - piece.count(")") - piece.count(r"\rvert")
    return penalties

"""The one error that tensorcalc raises for bad input, and the place in the user's text that it points at."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

_CONTEXT = 60  # characters shown on each side of the mistake in a long line
_LONGEST = 2000  # characters in one line of a message


class Span(NamedTuple):
    """The characters text[start:end] of a whole source text, read from `file` if that is not empty.

    If the text is not in the notation, `reword` puts a message about it in the text's own terms.
    """

    text: str
    start: int
    end: int
    file: str = ""
    reword: Callable[[str], str] | None = None

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.text.rfind("\n", 0, self.start)

    @property
    def written(self) -> str:
        return self.text[self.start : self.end]

    def to(self, other: Span) -> Span:
        """From the start of this span to the end of the other."""
        return Span(self.text, self.start, other.end, self.file, self.reword)

    def lines(self) -> tuple[str, str, str]:
        """The text before the line where the span starts, that line, and the text after it."""
        begin = self.text.rfind("\n", 0, self.start) + 1
        line, end, after = self.text[begin:].partition("\n")
        return self.text[:begin], line, end + after

    def excerpt(self) -> tuple[str, str]:
        """The line where the span starts, and the carets that go under it."""
        line, start = self.lines()[1], self.column - 1
        end = start + min(self.end - self.start, 2 * _CONTEXT)
        before, marked, after = line[:start].lstrip(), line[start:end], line[end:].rstrip()
        if len(before) > _CONTEXT + 3:
            before = "..." + before[-_CONTEXT:]
        if len(after) > _CONTEXT + 3:
            after = after[:_CONTEXT] + "..."
        before, marked, after = map(_printable, (before, marked, after))
        return before + marked + after, " " * _width(before) + "^" * max(_width(marked), 1)

    def __repr__(self) -> str:
        return f"Span({self.start}:{self.end})"


class TensorCalcError(ValueError):
    """What tensorcalc raises for any bad input. Printed, it shows the line at fault, the cause and the fix.

    It also has those as `cause`, `span` (or None, if no text is at fault) and `fix`.
    """

    def __init__(self, cause: str, span: Span | None = None, fix: str = "") -> None:
        if span and span.reword:
            cause, fix = span.reword(cause), span.reword(fix)
        super().__init__(cause, span, fix)
        self.cause, self.span, self.fix = cause, span, fix

    def __str__(self) -> str:
        lines = [self.cause]
        if self.span is not None:
            place = f"{self.span.file}, line" if self.span.file else "line"
            lines = [f"{place} {self.span.line}: {self.cause}", *("    " + row for row in self.span.excerpt())]
        rows = [*lines, *self.fix.splitlines()]
        return "\n".join(row if len(row) <= _LONGEST else row[:_LONGEST] + "..." for row in rows)

    def __repr__(self) -> str:
        return f"TensorCalcError({self.cause!r})"

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback."""
        return f"TensorCalcError: {self}".split("\n")


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a typo for, if any is close."""
    import difflib

    by_case = {other.lower(): other for other in known}
    close = difflib.get_close_matches(name.lower(), by_case, n=5)
    close.sort(key=lambda other: sorted(other) != sorted(name.lower()))  # swapped letters are the likeliest typo
    return by_case[close[0]] if close else None


def _printable(text: str) -> str:
    """The text with control characters, which a terminal would obey, made harmless."""
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in text)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)

"""What the two readers share: a parser for tokens that are already made, and advice from a table of habits."""

from __future__ import annotations

import functools
import gc
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from ..errors import Span, TensorCalcError

T = TypeVar("T")
Habit: TypeAlias = tuple[str, str | Callable[[re.Match[str]], str]]
"""A pattern for how something is written elsewhere, and what to put in its place."""

_LONGEST_LINE, _LONGEST_TEXT = 400, 20_000  # within which a mended line is worth a second reading


@functools.cache
def parser(module_file: str, builder: type) -> Any:
    """The parser of the grammar beside a module, whose rules call the methods of a `builder`."""
    import lark

    class Tokenised(lark.lexer.Lexer):
        def __init__(self, _: Any) -> None:
            pass

        def lex(self, tokens: Iterable[Any]) -> Iterator[Any]:  # type: ignore[override]
            return iter(tokens)

    grammar = Path(module_file).with_name("grammar.lark").read_text(encoding="utf-8")
    return lark.Lark(grammar, parser="lalr", lexer=Tokenised, transformer=builder(), maybe_placeholders=False)


def advised(build: Callable[[str], T], text: str, habits: Sequence[Habit]) -> T:
    """What is built from a text. If habits are all that is wrong with a line, the refusal shows it without them."""
    if collects := gc.isenabled():
        gc.disable()  # nearly all that is made here is kept, and searching it for garbage would double the time
    try:
        return build(text)
    except TensorCalcError as error:
        if line := error.span and _mended(error.span, habits, build):
            raise TensorCalcError(error.cause, error.span, f"Write the line as\n    {line}") from None
        raise
    finally:
        if collects:
            gc.enable()


def _mended(span: Span, habits: Sequence[Habit], build: Callable[[str], object]) -> str | None:
    before, written, after = span.lines()
    if len(written) > _LONGEST_LINE or len(span.text) > _LONGEST_TEXT or not written.expandtabs().isprintable():
        return None
    line = written.strip()
    for pattern, replacement in habits:
        line = re.sub(pattern, replacement, line)
    if line == written.strip():
        return None
    try:
        build(before + line + after)
    except TensorCalcError as error:
        if error.span is None or error.span.line == span.line:
            return None
    return line


def bracketed(opener: str, closer: str) -> str:
    """A pattern for a pair of brackets, nested up to three deep, with what they hold as its group."""
    opener, closer = re.escape(opener), re.escape(closer)
    inside = other = f"[^{opener}{closer}]"
    for _ in range(2):
        inside = f"(?:{other}|{opener}{inside}*+{closer})"
    return f"{opener}({inside}*+){closer}"

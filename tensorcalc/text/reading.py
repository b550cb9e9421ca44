"""What the two readers share: a Lark parser for tokens that the reader has made itself."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..errors import Span

OPERAND_ENDS = {"NAME", "NUMBER", "RPAR", "RSQB"}
"""The types of `Token` that can end a factor."""


class Token:
    """A token of the notation. Lark asks for the position fields, but only the span is used."""

    __slots__ = ("span", "type", "value")
    start_pos = end_pos = line = end_line = column = end_column = None

    def __init__(self, type: str, value: str, span: Span) -> None:
        self.type, self.value, self.span = type, value, span


def span_of(parts: Sequence[Any]) -> Span:
    """From the first of some tokens or nodes to the last."""
    first: Span = parts[0].span
    return first.to(parts[-1].span)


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

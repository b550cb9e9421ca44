r"""Finds the letters that a document calls matrices or vectors, in words or as in `A \in \mathbb{R}^{n \times n}`.

Without subscripts they would be read as numbers, which commute, and d(M²) = 2 M dM would be proved.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile, takewhile

from ...errors import Span, TensorCalcError
from .document import Formula
from .parser import parse
from .tokens import BREAKS, Token, tokenize
from .tree import Tex

# In these patterns, $3$ stands for the document's formula number 3. A capital may also stand in the prose itself.
_ITEM = r"(?:\$\d+\$|\b(?-i:[A-HJ-Z])\b)"
_LIST = rf"(?P<list>{_ITEM}(?:(?:,|,? and|,? or) ?{_ITEM}){{0,20}})"
_ABOUT_ONE = "norm|dimension|size|length|rank|index|indices|entry|entries|element|component|determinant|trace|space"
_NOUN = rf"(?:matrix|matrices|vectors?|tensors?)\b(?! (?:{_ABOUT_ONE}))"
_ADJECTIVES = r"(?:(?!(?:of|in|for|to|by|and|the|with|if|when|that) )[\w$-]+,? ){0,6}"
_OF_MATRICES = r"(?:invertible|non-?singular|orthogonal|positive[ -](?:semi-?)?definite|diagonali[sz]able)\b"
_PATTERNS = (
    rf"\b(?:matrix|vector|tensor)(?: of \w+)? (?P<list>{_ITEM}(?: (?:and|or) {_ITEM})?)",
    rf"\b(?:matrices|vectors|tensors) {_LIST}",
    rf"{_LIST}(?: (?:be|is|are|denotes?|as|an?)|:) (?:the )?{_ADJECTIVES}{_NOUN}",
    rf"{_LIST} (?:be|is|are) (?:\w+,? ){{0,2}}{_OF_MATRICES}(?! (?:function|map))",
)
_MARKUP = re.compile(r"\\[a-zA-Z]+|[{}~*_]")
_SPACE = re.compile(r"(\\mathbb|\\R[a-zA-Z]*|[RS])[RSC_+]*\^(?!1(?![\d·]))|(M|Mat|GL|SO)(_\w)?\(")  # in tokens' texts


def called_arrays(formulas: list[Formula], prose: list[str]) -> list[Tex]:
    """The symbols that the text says are no numbers. `prose` is what stands before each formula, and after the last."""
    parts = (_MARKUP.sub(" ", words.replace("$", "")) for words in prose)
    text = " ".join("".join(f"{words}${at}$" for at, words in enumerate(parts)).split())
    lists = [match["list"] for pattern in _PATTERNS for match in re.finditer(pattern, text, re.IGNORECASE)]
    named = {int(at) for found in lists for at in re.findall(r"\d+", found)}
    capitals = {letter for found in lists for letter in re.findall("[A-Z]", found)}
    symbols = [Tex("symbol", Span(letter, 0, 1), letter) for letter in capitals]
    for at, formula in enumerate(formulas):
        if at in named and formula.inline:  # A and B in `A, B`, and M in `M(t) = …`
            symbols += _symbols(takewhile(lambda token: token.kind not in ("RELATION", "OPEN"), tokenize(formula)))
        if any(lexeme.text in (r"\in", "∈") for lexeme in formula.lexemes):
            symbols += _members_of_spaces(tokenize(formula))
    return symbols


def _members_of_spaces(tokens: list[Token]) -> Iterator[Tex]:
    r"""A and B in `y = …, \quad A, B \in \mathbb{R}^{n \times n}`."""
    start = 0
    for at, token in enumerate(tokens):
        if token.kind == "RELATION":
            if token.text == "in" and _SPACE.match("".join(after.text for after in tokens[at + 1 : at + 12])):
                before = tokens[start:at]
                yield from _symbols(dropwhile(lambda token: token.kind not in BREAKS, before) if start else before)
            start = at + 1


def _symbols(tokens: Iterable[Token]) -> Iterator[Tex]:
    """The items of a list that are one symbol each."""
    item: list[Token] = []
    depth = 0
    for token in [*tokens, None]:
        if token and (depth or token.kind not in BREAKS):
            depth += (token.kind == "BEGIN") - (token.kind == "END")
            item.append(token)
        elif item:
            with suppress(TensorCalcError):  # it is prose, which need not be an expression
                if (tree := parse(item)).kind == "symbol":
                    yield tree
            item = []

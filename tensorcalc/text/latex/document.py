"""Finds the formulas and the comments of a LaTeX document, after expanding its macros."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...errors import Span, TensorCalcError
from ...syntax import limits
from ..advice import too_deep

_LEXEME = re.compile(
    r"""(?P<hidden> \\begin\{(?P<env>verbatim|comment|lstlisting|minted|tikzpicture)\} (?:.*?\\end\{(?P=env)\}|.*)
                  | \\verb\*?(?P<mark>[^a-zA-Z\s]) [^\n]{0,200}? (?P=mark) | \\end\{document\}.* )
      | (?P<comment> %[^\n]* )
      | \\(?:begin|end) [ ]* \{[a-zA-Z]+\*?\} | \\(?:operatorname|tag|hspace|vspace|newcommand|DeclareMathOperator)\*
      | \\[a-zA-Z]+ | \\. | \#\d | [ \t]+ | [^\W\d_][\u0300-\u036f]+ | .""",
    re.DOTALL | re.VERBOSE,
)
ENVIRONMENTS = (
    *("equation", "align", "aligned", "alignat", "alignedat", "flalign", "gather", "gathered"),
    *("eqnarray", "multline", "split", "displaymath", "math", "dmath"),
)
_CLOSERS = {"$": "$", r"\(": r"\)", r"\[": r"\]"} | {rf"\begin{{{e}}}": rf"\end{{{e}}}" for e in ENVIRONMENTS}
_PAUSES = {*"+-−=$.。\n", "\\\\"}
_DEFINERS = (r"\newcommand", r"\renewcommand", r"\providecommand", r"\DeclareMathOperator", r"\def")

# Commands of LaTeX and of common packages that are other spellings of what the grammar knows.
_PRELUDE = r"""
\def\label#1{} \def\tag#1{} \def\vspace#1{} \def\phantom#1{} \def\vphantom#1{} \def\hphantom#1{}
\def\color#1{} \def\textcolor#1#2{{#2}} \def\boxed#1{#1} \def\ensuremath#1{#1} \def\mathop#1{#1} \def\mathclap#1{#1}
\def\smash#1{#1} \def\intertext#1{\\} \def\shortintertext#1{\\} \def\lefteqn#1{#1} \def\substack#1{#1}
\def\underset#1#2{#2_{#1}} \def\abs#1{\lvert#1\rvert}
\def\norm#1{\|#1\|} \def\pdv#1#2{\frac{\partial#1}{\partial#2}} \def\dv#1#2{\frac{d#1}{d#2}} \def\dd{d}
"""


class Lexeme(NamedTuple):
    """A command or one character. What a macro expands to has the span of its call."""

    text: str
    span: Span


class Stream:
    """Lexemes that can be put back, and read as the arguments of a command."""

    def __init__(self, lexemes: list[Lexeme]) -> None:
        self.pending = lexemes[::-1]
        self.argument_end = 0

    def __iter__(self) -> Iterator[Lexeme]:
        while self.pending:
            yield self.pending.pop()

    def put_back(self, lexemes: list[Lexeme]) -> None:
        self.pending += lexemes[::-1]

    def peek(self) -> str:
        """The next text that is not blank."""
        while self.pending and self.pending[-1].text.isspace():
            self.pending.pop()
        return self.pending[-1].text if self.pending else ""

    def until(self, closer: str, opener: Lexeme) -> list[Lexeme]:
        """All up to the closer that stands outside any braces, which is dropped."""
        inside, depth = list[Lexeme](), 0
        for lexeme in self:
            if lexeme.text == closer and depth == 0:
                self.argument_end = lexeme.span.end
                return inside
            depth += (lexeme.text == "{") - (lexeme.text == "}")
            if depth > limits.BRACES:
                raise too_deep(lexeme.span)
            inside.append(lexeme)
        fix = "Its braces do not match: check each { and }." if depth else f"Add the {closer} that ends it."
        raise TensorCalcError(f"this {opener.text} is never closed", opener.span, fix)

    def argument(self, command: Lexeme) -> list[Lexeme]:
        """The contents of the next braces, or else the next lexeme."""
        if self.peek() in ("", "}"):
            raise TensorCalcError(f"{command.text} lacks an argument", command.span, "Give it one, in braces.")
        first = self.pending.pop()
        self.argument_end = first.span.end
        return self.until("}", first) if first.text == "{" else [first]

    def option(self) -> list[Lexeme] | None:
        """The contents of the square brackets that come next, if any do."""
        return self.until("]", self.pending.pop()) if self.peek() == "[" else None


def joined(lexemes: Iterable[Lexeme]) -> str:
    return "".join(lexeme.text for lexeme in lexemes)


class Macro(NamedTuple):
    """`default` is the value of the first of its `arity` arguments, if that one is optional."""

    arity: int
    body: list[Lexeme]
    default: list[Lexeme] | None = None


class Formula(NamedTuple):
    """What stands between one pair of delimiters. A text with no delimiters is one `bare` formula."""

    lexemes: list[Lexeme]
    inline: bool = False
    bare: bool = False


def split_document(text: str, file: str) -> tuple[list[Formula], list[str], list[Span]]:
    """The formulas of a text, the prose before and after each, and its comments without their % signs."""
    lexemes, comments = _lex(text, file)
    expanded = _expand(lexemes, dict(_prelude()))
    if not any(lexeme.text in _CLOSERS for lexeme in expanded):
        return [Formula(expanded, bare=True)], [], comments
    formulas, prose, stream = [], [list[Lexeme]()], Stream(expanded)
    for opener in stream:
        if opener.text in _CLOSERS:
            doubled = opener.text == "$" and joined(stream.pending[-1:]) == "$" and stream.pending.pop()
            inside = stream.until(_CLOSERS[opener.text], opener)
            if doubled and joined(stream.argument(opener) if stream.peek() else []) != "$":
                raise TensorCalcError("this $$ is never closed", opener.span, "Add the $$ that ends it.")
            inline = not doubled and opener.text in ("$", r"\(")
            formulas.append(Formula([opener, *inside] if "begin" in opener.text else inside, inline))
            prose.append([])
        else:
            prose[-1].append(opener)
    return formulas, [joined(words) for words in prose], comments


def _lex(text: str, file: str) -> tuple[list[Lexeme], list[Span]]:
    lexemes, comments, depth, run = [], [], 0, 0
    for match in _LEXEME.finditer(text):
        written, span = match[0], Span(text, *match.span(), file)
        if match["comment"]:
            comments.append(span._replace(start=span.end - len(written.lstrip("% \t"))))
        elif not match["hidden"]:
            is_command = len(written) > 2 and written[0] == "\\"
            lexemes.append(Lexeme(written.replace(" ", "").replace("*", "") if is_command else written, span))
            if (depth := depth + (written == "{") - (written == "}")) > limits.BRACES:
                raise too_deep(span)
            if (run := 0 if written in _PAUSES else run + 1) > limits.RUN:
                raise limits.too_long_a_run(span)
    return lexemes, comments


@functools.cache
def _prelude() -> dict[str, Macro]:
    macros: dict[str, Macro] = {}
    _expand(_lex(_PRELUDE, "")[0], macros)
    return macros


def _expand(lexemes: list[Lexeme], macros: dict[str, Macro]) -> list[Lexeme]:
    """The lexemes with definitions taken out into `macros`, and each call replaced."""
    expanded, stream = [], Stream(lexemes)
    reached = -1  # where the latest call in the text itself starts
    in_call = in_all = 0  # the lexemes made since then, and since the beginning
    for lexeme in stream:
        if lexeme.text in _DEFINERS:
            name = joined(stream.argument(lexeme)).strip()
            macro = _definition(lexeme, stream)
            if name.startswith("\\") and (lexeme.text != r"\providecommand" or name not in macros):
                macros[name] = macro
        elif lexeme.text in macros:
            if lexeme.span.start > reached:
                reached, in_call = lexeme.span.start, 0
            budget = min(limits.MACRO - in_call, limits.CHARACTERS - in_all)
            replacement = _call(macros[lexeme.text], lexeme, stream, budget)
            in_call, in_all = in_call + len(replacement) + 1, in_all + len(replacement) + 1
            stream.put_back(replacement)
        else:
            expanded.append(lexeme)
    return expanded


def _definition(definer: Lexeme, stream: Stream) -> Macro:
    if definer.text == r"\DeclareMathOperator":
        command, opener, closer = (Lexeme(text, definer.span) for text in (r"\operatorname", "{", "}"))
        return Macro(0, [command, opener, *stream.argument(definer), closer])
    arity = 0
    while definer.text == r"\def" and stream.peek() not in ("{", ""):
        arity += stream.pending.pop().text.startswith("#")
    count, default = joined(stream.option() or []).strip(), stream.option()
    return Macro(int(count) if re.fullmatch("[0-9]", count) else arity, stream.argument(definer), default)


def _call(macro: Macro, call: Lexeme, stream: Stream, budget: int) -> list[Lexeme]:
    arguments = [] if macro.default is None else [stream.option() or macro.default]
    arguments += [stream.argument(call) for _ in range(macro.arity - len(arguments))]
    given = {f"#{number}": argument for number, argument in enumerate(arguments, 1)}
    parts = [given.get(text, [Lexeme(text, call.span)]) for text, _ in macro.body]
    if sum(map(len, parts)) >= budget:
        fix = "Check that it is not defined by itself, or write it out."
        raise TensorCalcError(f"the macro {call.text} expands without end, or to too much", call.span, fix)
    return [lexeme for part in parts for lexeme in part]

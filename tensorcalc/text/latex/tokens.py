"""Turns a formula into the grammar's tokens, dropping what only serves the layout."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...errors import Span
from ...syntax import limits
from ...syntax.characters import compatible, script_sign
from ..advice import too_deep, two_readings
from . import vocabulary as words
from .document import ENVIRONMENTS, Formula, Lexeme, Stream, joined

_LAYOUT = re.compile(rf"\\(begin|end)\{{({'|'.join(ENVIRONMENTS)}|array|subarray)\}}")
_HAS_COLUMNS = re.compile(r"\\begin\{(array|subarray|alignat|alignedat)\}")
_LENGTH = re.compile(r"\[[-+\d. ]+(pt|em|ex|mm|cm|in)\]")
_EMS = {"pt": 0.1, "em": 1.0, "ex": 0.43, "mm": 0.28, "cm": 2.8, "in": 7.2}  # in 10-point type
_WIDTH = re.compile(rf"\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*({'|'.join(_EMS)})")
_GAP = 0.6  # the ems of space that set two equations apart: two word spaces, or three of \;
OPENERS, CLOSERS = ("OPEN", "BEGIN", "CASES"), ("CLOSE", "END", "ENDCASES")
OPERAND_ENDS = ("SYMBOL", "DIGIT", "PRIME", *CLOSERS)
BREAKS = ("ROW", "LINE", "GAP", "PROSE", "COMMA")


class Token(NamedTuple):
    """A SYMBOL's `style` is "" for a letter, or one of "bold", "word", "command" and "mark"; an = may be "doubted"."""

    kind: str
    text: str
    span: Span
    style: str = ""
    font: str = ""


def tokenize(formula: Formula) -> list[Token]:
    """The tokens, with brackets told from bars and only the outermost breaks left."""
    tokens: list[Token] = []
    stream, bold = Stream(formula.lexemes), range(0)
    for lexeme in stream:
        text, span = words.canonical(lexeme.text), lexeme.span
        if sign := script_sign(lexeme.text):
            stream.put_back(_script(sign, lexeme, stream))
        elif text == "{" and (not tokens or tokens[-1].kind == "LINE") and stream.peek() == r"\displaystyle":
            inside = stream.until("}", lexeme)  # Wikipedia puts such braces round each formula
            stream.put_back(inside if "=" in joined(inside) else _braced(inside[1:], span))
        elif text in words.BOLD or text in words.FONTS:
            inside = stream.argument(lexeme)
            whole = span._replace(end=stream.argument_end)
            bold = range(whole.start, whole.end) if text in words.BOLD else bold
            stream.put_back([Lexeme(inside[0].text, whole)] if len(inside) == 1 else _braced(inside, whole))
        elif text in words.SPACES or text == r"\hspace":
            stream.put_back([lexeme])
            if _width(stream) >= _GAP:
                tokens.append(Token("GAP", "", span))
        elif text in words.SIZERS:
            if stream.peek() == ".":
                stream.pending.pop()
        elif text in (r"\underbrace", r"\overbrace"):
            inside = stream.argument(lexeme)
            if stream.peek() in ("_", "^"):
                stream.argument(stream.pending.pop())
            stream.put_back(inside)
        elif text in (r"\overset", r"\stackrel"):
            if joined(stream.argument(lexeme)).strip() == "?" and stream.argument(lexeme):
                tokens.append(Token("RELATION", "=", span, "doubted"))
        elif _LAYOUT.fullmatch(text):
            if _HAS_COLUMNS.fullmatch(text):
                stream.argument(lexeme)
            if "subarray" not in text:
                tokens.append(Token("GAP", "", span))
        elif text == "\n" and formula.bare:
            tokens.append(Token("LINE", "", span))
        elif text in words.WORDS or text == r"\rm":
            tokens += _word(lexeme, stream)
        elif not text.isspace() and text not in words.IGNORED:
            token = _token(Lexeme(text, span), stream)
            tokens.append(token._replace(style="bold") if span.start in bold and not token.style else token)
    return _nest(_fuse(tokens))


def _width(stream: Stream) -> float:
    r"""The ems in a run of spaces, which is taken from the stream. A length such as 0.1\textwidth counts as a gap."""
    width = 0.0
    while stream.pending:
        text = words.canonical(stream.pending[-1].text)
        if text == r"\hspace":
            length = _WIDTH.match(joined(stream.argument(stream.pending.pop())))
            width += float(length[1]) * _EMS[length[2]] if length else _GAP
        elif text in words.SPACES or (text.isspace() and text != "\n"):
            width += words.SPACES.get(text, 0)
            stream.pending.pop()
        else:
            break
    return width


def _braced(lexemes: list[Lexeme], span: Span) -> list[Lexeme]:
    return [Lexeme("{", span), *lexemes, Lexeme("}", span)]


def _script(sign: str, first: Lexeme, stream: Stream) -> list[Lexeme]:
    """The script that a run of raised or lowered characters stands for."""
    run = [first]
    while stream.pending and script_sign(stream.pending[-1].text) == sign:
        run.append(stream.pending.pop())
    span = first.span.to(run[-1].span)
    return [Lexeme(sign, span), *_braced([Lexeme(char, at) for text, at in run for char in compatible(text)], span)]


def _token(lexeme: Lexeme, stream: Stream) -> Token:
    text, span = lexeme
    if (
        text == "\\\\"
        and (name := re.match("[a-zA-Z]{3,}", joined(stream.pending[:-16:-1])))
        and words.is_command(name[0])
    ):
        fix = f"Write \\{name[0]} with one backslash, or put a space after a \\\\ that ends a row."
        raise two_readings(text + name[0], span._replace(end=span.end + name.end()), fix)
    if text == "\\\\" and (length := _LENGTH.match(joined(stream.pending[:-12:-1]))):
        stream.until("]", lexeme._replace(text=length[0]))
    if text in words.PUNCTUATION:
        return Token(*words.PUNCTUATION[text], span)
    if text in words.LETTERS or words.is_letter(text):
        return Token("SYMBOL", words.LETTERS.get(text, text), span)
    if text in words.COMMANDS:
        return Token("OPERATOR" if _reduces(text[1:], stream) else "SYMBOL", text[1:], span, "command")
    if text in words.MARKS:
        return Token("SYMBOL", words.MARKS[text], span, "mark")
    if text in words.ACCENTS:
        return Token("ACCENT", words.ACCENTS[text], span)
    if text in words.INDICATORS and joined(stream.argument(lexeme)).strip() in ("1", "I"):
        return Token("SYMBOL", "indicator", span, "mark")
    return Token("DIGIT" if text.isascii() and text.isdigit() else "UNKNOWN", text, span)


def _reduces(name: str, stream: Stream) -> bool:
    """Whether this is a reduction that reaches over what follows, as a sum does."""
    if name not in ("max", "min", "mean"):
        return False
    if stream.peek() == r"\limits":
        stream.pending.pop()
    return stream.peek() == "_"


def _word(command: Lexeme, stream: Stream) -> list[Token]:
    """A long name, or the break that a remark in words makes."""
    if command.text == r"\rm":
        inside = []
        while stream.peek().isalpha():
            inside.append(stream.pending.pop())
    else:
        inside = stream.argument(command)
    span = command.span._replace(end=max(stream.argument_end, command.span.end))
    is_text = command.text.startswith((r"\text", r"\mbox"))
    texts = (lexeme.text for lexeme in inside if is_text or not lexeme.text.isspace())
    spelt = "".join(" " if words.canonical(text) in words.IGNORED else words.LETTERS.get(text, text) for text in texts)
    name = "_".join(spelt.replace("\\_", "_").replace("-", " ").split())
    first = re.sub(r"^[\W_]+", "", name).split("_")[0].rstrip(",:.").lower()
    if (is_text or " " in spelt) and (first in words.CONNECTIVES or not name.isidentifier()):
        dollars = [at for at, lexeme in enumerate(inside) if lexeme.text == "$"]
        for start, end in reversed(list(zip(dollars[::2], dollars[1::2]))):
            stream.put_back([*inside[start + 1 : end], Lexeme(r"\quad", span)])
        return [Token("PROSE", first, span)] if name else []
    if not name.isidentifier() or "_" in (lexeme.text for lexeme in inside if not is_text):
        stream.put_back(_braced(inside, span))
        return []
    if command.text == r"\operatorname" and _reduces(name, stream):
        return [Token("OPERATOR", name, span)]
    return [Token("SYMBOL", name, span, "" if command.text == r"\mathit" else "word", command.text)]


def _fuse(tokens: list[Token]) -> list[Token]:
    """One token for each run that means one thing, such as `:=`, `, \\dots,` or a function typed as plain letters."""
    fused: list[Token] = []
    for token in tokens:
        fused.append(token)
        if token.kind in ("OPEN", "SCRIPT") or token.span.text[token.span.start - 1 : token.span.start] == " ":
            _fuse_function(fused)
        if _ends_with(fused, ("BEGIN", "END")) and fused[-3:-2] and fused[-3].kind in (*BREAKS, "RELATION", "SIGN"):
            del fused[-2:]
        while fused and not _FUSED.isdisjoint(fused[-1][:2]):
            if not (rule := next((rule for rule in _FUSIONS if _ends_with(fused, rule[0])), None)):
                break
            pattern, kind, text = rule
            span = fused[-len(pattern)].span.to(token.span)
            kept = "".join(part.text for part in fused[-len(pattern) :] if part.kind == kind)
            fused[-len(pattern) :] = [Token(kind, text or kept, span)]
    return fused


# The kinds or texts in a run, and the kind and text of its token. An empty text keeps those of that kind in the run.
_FUSIONS: tuple[tuple[tuple[str, ...], str, str], ...] = (
    (("COLON", "="), "RELATION", "="),
    (("=", "="), "RELATION", "="),
    ((r"\not", "="), "RELATION", "!="),
    (("POINT", "POINT", "POINT"), "DOTS", ""),
    (("COMMA", "DIGIT", "COMMA", "DOTS"), "DOTS", ""),
    (("COMMA", "DOTS"), "DOTS", ""),
    (("DOTS", "COMMA"), "DOTS", ""),
    (("BEGIN", "END", "SCRIPT"), "SCRIPT", ""),
    (("BEGIN", "END", "RELATION"), "RELATION", ""),
    (("BEGIN", "RELATION", "END"), "RELATION", ""),
    (("PRIME", "PRIME"), "PRIME", ""),
    (("^", "PRIME"), "PRIME", ""),
    (("^", "BEGIN", "PRIME", "END"), "PRIME", ""),
    (("^", "*"), "PRIME", "*"),
    (("^", "BEGIN", "*", "END"), "PRIME", "*"),
)
_FUSED = {pattern[-1] for pattern, *_ in _FUSIONS}


def _ends_with(tokens: list[Token], pattern: tuple[str, ...]) -> bool:
    return (
        len(tokens) >= len(pattern)
        and pattern[-1] in tokens[-1][:2]
        and all(wanted in token[:2] for wanted, token in zip(pattern, tokens[-len(pattern) :]))
    )


def _fuse_function(tokens: list[Token]) -> None:
    """Letters that spell a function are that function before its bracket or script, though the backslash is missing.

    Before a space they are too, if they are a whole word and LaTeX has that command.
    """
    start, after = len(tokens) - 1, tokens[-1]
    while start and tokens[start - 1].kind == "SYMBOL" and not tokens[start - 1].style and len(tokens) - start < 12:
        start -= 1
    for first in range(start, len(tokens) - 2):
        run = tokens[first:-1]
        name, span = "".join(token.text for token in run), run[0].span.to(run[-1].span)
        is_script = first and tokens[first - 1].kind == "SCRIPT"
        if name.lower() in words.FUNCTIONS and name == span.written and not is_script:
            if "\\" + name[1:] in words.COMMANDS and after.kind == "OPEN":
                fix = rf"Write {name[0]} \{name[1:]} for a product, or \operatorname{{{name}}} for the function."
                raise two_readings(name, span, fix)
            is_word = "\\" + name in words.COMMANDS and not span.text[span.start - 1 : span.start].isalpha()
            if name in ("sum", "prod") and after.text == "_":
                tokens[first:-1] = [Token("OPERATOR", name, span)]
            elif after.kind in ("OPEN", "SCRIPT") and (len(name) > 2 or (name == "ln" and after.text == "(")):
                tokens[first:-1] = [Token("SYMBOL", name, span, "word")]
            elif is_word and after.kind in ("SYMBOL", "FRAC", "SQRT", "ACCENT", "DIGIT"):
                tokens[first:-1] = [Token("SYMBOL", name, span, "command")]
            return


def _nest(tokens: list[Token]) -> list[Token]:
    nested: list[Token] = []
    open_: list[Token] = []
    for at, token in enumerate(tokens):
        after_operand = bool(nested) and nested[-1].kind in OPERAND_ENDS
        inside = open_[-1] if open_ else token._replace(kind="")
        if token.kind == "BAR":
            if inside.kind == "OPEN" and inside.text == token.text and after_operand:
                token = token._replace(kind="CLOSE")
            elif inside.text == "(" and not _closed_in_time(tokens, at):
                token = token._replace(kind="COMMA")  # as in p(y | x)
            else:
                token = token._replace(kind="OPEN")
        elif token.kind == "POINT" and [t.kind for t in tokens[at + 1 : at + 2]] != ["DIGIT"]:
            token = token._replace(kind="COMMA")
        elif token.kind == "ROW" and inside.kind == "BEGIN" and nested[-1].kind in OPERAND_ENDS:
            token = token._replace(kind="COMMA")  # as in \substack
        if inside.kind == "CASES" and (token.kind == "ROW" or token.text == "&" or token.kind == "PROSE"):
            _break_case(nested, token)
        elif not open_ or token.kind not in BREAKS or (token.kind == "COMMA" and inside.kind != "CASES"):
            nested.append(token)
        if token.kind in OPENERS:
            open_.append(token)
            if len(open_) > limits.BRACES:
                raise too_deep(token.span)
        elif token.kind in CLOSERS and open_:
            open_.pop()
    return nested


def _closed_in_time(tokens: list[Token], bar: int) -> bool:
    """Whether another bar follows before the enclosing bracket closes."""
    depth = 0
    for at in range(bar + 1, len(tokens)):
        depth += (tokens[at].kind in OPENERS) - (tokens[at].kind in CLOSERS)
        if depth < 0 or (depth == 0 and tokens[at].kind == "BAR"):
            return depth == 0
    return False


def _break_case(tokens: list[Token], token: Token) -> None:
    """Between a case's value and its condition stands one IF, and between two cases one ROW."""
    if token.kind == "ROW":
        tokens.append(token)
    elif tokens[-1].kind not in ("IF", "ROW", "CASES"):
        tokens.append(token._replace(kind="IF"))

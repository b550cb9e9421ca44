r"""Puts a refusal into LaTeX, for someone who wrote LaTeX.

Every stage writes its messages in the notation. Each formula in one is read here, and printed by the LaTeX printer:
"write pad(x[i-1])" becomes "write \operatorname{pad}(x_{i-1})". A formula with a fixed position, such as x[0],
stays in the notation, since a paper may count from 1.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...errors import Span, TensorCalcError
from ...syntax import tree as s
from ...syntax.names import Names
from ...syntax.printer.latex import fragment, latex
from ...syntax.recurrences import MissingStart
from ...syntax.summation import UnpairedIndex
from ...syntax.tree import KEYWORDS
from ..notation.reader import read
from .spellings import bracketed

_DECLARATION = rf"(?:{'|'.join(keyword for keyword in KEYWORDS if keyword != 'claim')}) "
_BRACKETS = f"(?:{bracketed('(', ')')}|{bracketed('[', ']')})"
_OPERATOR = r"(?:\*\*|[-+*/]| [-+*/] )"
_FORMULA = re.compile(rf"(?<![\w\\{{^.])\w++{_BRACKETS}*+(?:{_OPERATOR}(?=[\w(…])[\w…]*+{_BRACKETS}*+)*+")
"""Finds where a formula stands in a sentence. Any word matches, so most matches are no formula."""
_LONGEST_SENTENCE = 1000
_DOTS, _PRINTED_DOTS = "(Ξ + Ξ)", r"\Xi + \Xi"  # … is read as some sum, so that it gets the brackets of any formula


def in_latex(message: str) -> str:
    """A message with the formulas in its sentences as LaTeX, and each declaration that it offers as a comment."""
    message = re.sub(rf"(?m)(^    |')(?={_DECLARATION})", r"\1% ", message).replace("a shape line", "a % shape line")
    return "\n".join(_FORMULA.sub(_formula, line) if _is_sentence(line) else line for line in message.split("\n"))


def _is_sentence(line: str) -> bool:
    """An indented line is a whole statement, and a declaration is written in the notation even in LaTeX."""
    shows_declaration = re.search(rf"\b{_DECLARATION}\w+[\[(]", line)
    return not (line.startswith("    ") or len(line) > _LONGEST_SENTENCE or shows_declaration)


def _formula(match: re.Match[str]) -> str:
    """The LaTeX for a part of a sentence, if that is a formula. Otherwise that part as it is."""
    text = match[0]
    if not re.search(r"[\[*]|\((?!…)", text) or "Ξ" in text:
        return text
    try:
        [line] = read("_ = " + text.replace("…", _DOTS).replace("[:,:]", "[i,j]"))
        [line] = _resolved([line], ())
    except ValueError:  # it is refused, or is several statements
        return text
    assert isinstance(line, s.Define)
    return text if _has_fixed_position(line) else fragment(line.body).replace(_PRINTED_DOTS, "…")


def _statement(line: str, spec: Sequence[s.Statement]) -> str:
    """The LaTeX for an indented line of a fix, if that is a statement. Otherwise the line as it is."""
    try:
        statements = _resolved(read(line), spec) if line.startswith("    ") else []
    except TensorCalcError:
        return line
    if not statements or any(map(_has_fixed_position, statements)):
        return line
    return "    " + latex(statements).replace("\n", "\n    ")


def _resolved(statements: list[s.Statement], spec: Sequence[s.Statement]) -> list[s.Statement]:
    """The statements with their names resolved, under the declarations of the spec."""
    names = Names([*(each for each in spec if isinstance(each, s.Declare | s.Formula)), *statements])
    return list(map(names.resolved, statements))


def _has_fixed_position(statement: s.Node) -> bool:
    subs = (sub for node in statement.walk() if isinstance(node, s.Read | s.Delta | s.Call) for sub in node.subs)
    return any({s.Index, s.Colon}.isdisjoint(map(type, sub.walk())) for sub in subs)


def reworded(error: TensorCalcError, statements: Sequence[s.Statement]) -> TensorCalcError:
    """The refusal of these statements, with the equations that it offers in LaTeX."""
    fix = None
    if error.span and isinstance(error, MissingStart):
        fix = _start(error.span)
    elif error.span and isinstance(error, UnpairedIndex):
        fix = _wider_sum(error.span, statements)
    fix = fix or "\n".join(_statement(line, statements) for line in error.fix.splitlines())
    return TensorCalcError(error.cause, error.span, fix)


def _start(read_at: Span) -> str | None:
    """The fix for a recurrence without a start, in the user's own symbols: h_0 = 0 for h_{t-1}."""
    step = re.search(r"(\\?[A-Za-z]+)\s*([-+])\s*\d+", read_at.written)
    if step is None:
        return None
    start = read_at.written.replace(step[0], "0" if step[2] == "-" else "T+1", 1)
    return (
        f"Add an equation for each position that it reads outside the range, such as\n    {start} = 0\n"
        rf"If no sum shows the range, end this equation with \quad {step[1]} = 1, \dots, T."
    )


def _wider_sum(index: Span, statements: Sequence[s.Statement]) -> str | None:
    """The fix where an index is used in a term after the one that a sum over it reaches."""
    for terms in (node.terms for each in statements for node in each.walk() if isinstance(node, s.Add)):
        uses = [(at, node) for at, term in enumerate(terms) for node in term.walk() if isinstance(node, s.Index)]
        for at, unpaired in ((at, node) for at, node in uses if node.span == index):
            sums = [node for term in terms[:at] for node in term.walk() if isinstance(node, s.Reduce)]
            head = next((node for node in reversed(sums) if unpaired in node.indices), None)
            end = terms[max(at for at, node in uses if node == unpaired)].span
            if head and head.span and head.body.span and end:
                sign = index.text[head.span.start : head.body.span.start].strip()
                wider = rf"{sign} \left( {' '.join(head.body.span.to(end).written.split())} \right)"
                return f"A sum reaches only to the next + or −. Put brackets round all that it covers:\n    {wider}"
    return None

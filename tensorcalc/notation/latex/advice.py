"""Rewords the fix of a refusal, which is in the notation, for someone who wrote LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from ...errors import Span, TensorCalcError
from .. import syntax as s
from ..names import Names
from ..recurrences import MissingStart
from ..summation import UnpairedIndex
from ..text.reader import read
from ..text.tokens import KEYWORDS

_KEYWORD = rf"(?:{'|'.join(keyword for keyword in KEYWORDS if keyword != 'claim')}) "


def reworded(
    error: TensorCalcError, statements: Sequence[s.Statement], latex: Callable[[Sequence[s.Node]], str]
) -> TensorCalcError:
    """The refusal of these statements, with its fix in LaTeX; `latex` prints statements."""
    fix = None
    if error.span and isinstance(error, MissingStart):
        fix = _start(error.span)
    elif error.span and isinstance(error, UnpairedIndex):
        fix = _wider_sum(error.span, statements)
    fix = fix or "\n".join(_line(line, statements, latex) for line in error.fix.splitlines())
    return TensorCalcError(error.cause, error.span, fix)


def _start(read_at: Span) -> str | None:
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
        for at, stray in ((at, node) for at, node in uses if node.span == index):
            sums = [node for term in terms[:at] for node in term.walk() if isinstance(node, s.Reduce)]
            head = next((node for node in reversed(sums) if stray in node.indices), None)
            end = terms[max(at for at, node in uses if node == stray)].span
            if head and head.span and head.body.span and end:
                sign = index.text[head.span.start : head.body.span.start].strip()
                wider = rf"{sign} \left( {' '.join(head.body.span.to(end).written.split())} \right)"
                return f"A sum reaches only to the next + or −. Put brackets round all that it covers:\n    {wider}"
    return None


def _line(line: str, spec: Sequence[s.Statement], latex: Callable[[Sequence[s.Node]], str]) -> str:
    """A declaration becomes a comment, and an equation LaTeX, unless it has positions, which a paper counts its way."""
    line = re.sub(rf"(^    |')(?={_KEYWORD})", r"\1% ", line)
    try:
        statements = read(line) if line.startswith("    ") else []
        names = Names([*(each for each in spec if isinstance(each, s.Declare | s.Formula)), *statements])
        statements = list(map(names.resolved, statements))
    except TensorCalcError:
        return line
    subs = [sub for each in statements for node in each.walk() if isinstance(node, s.Read) for sub in node.subs]
    if not statements or any(s.Index not in map(type, sub.walk()) for sub in subs):
        return line
    return "    " + latex(statements).replace("\n", "\n    ")

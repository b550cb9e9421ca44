"""Rewords a refusal, which is in the notation, for someone who wrote LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from ...errors import Span, TensorCalcError
from ...syntax import tree as s
from ...syntax.names import Names
from ...syntax.recurrences import MissingStart
from ...syntax.summation import UnpairedIndex
from ...syntax.tree import HEADS, KEYWORDS
from ..notation.reader import read
from ..reading import Habit, bracketed
from .vocabulary import COMMANDS, LETTERS

_KEYWORD = rf"(?:{'|'.join(keyword for keyword in KEYWORDS if keyword != 'claim')}) "
_NAME = r"(?<![\w\\{])([^\W\d]\w*)"
_ROUND = bracketed("(", ")")
_PHRASES: list[Habit] = [
    (r"\[:,:\]", "[i,j]"),
    (r"\binv\((\w+)\)\[([^\[\]]*)\]", lambda match: f"{_name(match[1])}^{{-1}}_{{{match[2]}}}"),
    (r"\bwhere\[([^\[\]]*)\]", r"\\mathbb{1}_{\1}"),
    *[(rf"{_NAME}\[([^\[\]]*)\]", lambda match: _entry(match[1], match[2]) or match[0])] * 2,
    (r"\bdiff\((\S+), (\S+?)\)", r"\\frac{\\partial \1}{\\partial \2}"),
    (rf"(?<!\\)\bsqrt{_ROUND}", r"\\sqrt{\1}"),
    (
        r"(?<![\w\\{])(exp|log|sin|cos|tanh|det|logdet|pad|step)(?=\([^…])",
        lambda match: _name(match[1], "operatorname"),
    ),
    (r"\*\*(\w+)", r"^{\1}"),
    (r"(?<=\d)\*(?=[a-z])", ""),
    (r"(?<=\S) \* (?=\S)", r" \\cdot "),
    (r"\ba shape line\b", "a % shape line"),
]


def in_latex(message: str) -> str:
    """A message with the notation in its sentences as LaTeX, and each declaration that it offers as a comment."""
    lines = re.sub(rf"(?m)(^    |')(?={_KEYWORD})", r"\1% ", message).split("\n")
    for pattern, replacement in _PHRASES:
        lines = [line if _is_kept(line) else re.sub(pattern, replacement, line) for line in lines]
    return "\n".join(lines)


def _is_kept(line: str) -> bool:
    """Whether it is a whole statement, or shows a declaration, or is too long to be worth reading."""
    return line.startswith("    ") or len(line) > 1000 or bool(re.search(rf"\b{_KEYWORD}\w+[\[(]", line))


def _name(name: str, font: str = "text") -> str:
    if "\\" + name in (*LETTERS, *COMMANDS, r"\sum", r"\prod"):
        return "\\" + name
    return name if len(name) == 1 else "\\{}{{{}}}".format(font, name.replace("_", r"\_"))


def _entry(name: str, subs: str) -> str | None:
    """None for a constant position, which a paper counts its own way."""
    is_constant = any(re.fullmatch(r"-?\d+|last\S*", sub) for sub in subs.split(","))
    return None if is_constant else f"{_name(name, 'operatorname' if name in HEADS else 'text')}_{{{subs}}}"


def reworded(
    error: TensorCalcError, statements: Sequence[s.Statement], latex: Callable[[Sequence[s.Node]], str]
) -> TensorCalcError:
    """The refusal of these statements, with the equations that it offers in LaTeX; `latex` prints statements."""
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
    """An equation becomes LaTeX, unless it has positions, which a paper counts its own way."""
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

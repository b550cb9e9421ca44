"""From a LaTeX text to statements."""

from __future__ import annotations

import re
from bisect import bisect
from collections import Counter
from dataclasses import replace
from typing import TypeVar

from ...errors import Span, TensorCalcError
from ...syntax import limits
from ...syntax import tree as s
from ...syntax.characters import cleaned
from ...syntax.tree import KEYWORDS
from ..advice.latex import in_latex
from ..notation.reader import read
from .axes import Axes
from .document import Formula, split_document
from .equations import Clause, find_clauses
from .expressions import Expressions
from .names import Names
from .parser import parse
from .positions import Positions
from .prose import called_arrays
from .samples import read_samples
from .statements import read_equation, restricted
from .survey import Equation, Survey
from .tree import Tex
from .vocabulary import spelt_out

AnyNode = TypeVar("AnyNode", bound=s.Node)

_STATEMENT = re.compile(rf"({'|'.join(KEYWORDS)})\s")
_ORIGIN = re.compile(r"positions count from ([01])\W*")
_SYMBOLS = {"delta": "δ", "pi": "π", "epsilon": "varepsilon"}  # what \delta is called beside a \text{delta}
_SKIP = re.compile(r"tensorcalc:\s*skip\s*")


def read_latex(text: str, file: str = "") -> list[s.Statement]:
    """The statements that the equations of a LaTeX text make; `file` is its name in messages."""
    text = cleaned(text)
    formulas, prose, comments = split_document(text, file)
    declarations = [
        found for comment in comments if _STATEMENT.match(comment.written) for found in _read_comment(comment)
    ]
    origins = [int(match[1]) for comment in comments if (match := _ORIGIN.fullmatch(comment.written))]
    equations = _equations(find_clauses(_without_skipped(formulas, comments)))
    if not equations and not declarations:
        fix = r"Paste equations such as $y_i = \sum_j W_{ij} x_j$."
        raise TensorCalcError("there is no equation in this LaTeX", Span(text, 0, 1, file) if text else None, fix)
    read_samples(equations)
    survey = Survey(equations, declarations)
    names = Names(equations, survey, called_arrays(formulas, prose))
    readers = [Expressions(names, equation) for equation in equations]
    written = [ranged for reader in readers for ranged in read_equation(reader)]
    sizes = {size.name for found in declarations for size in found.walk() if isinstance(size, s.Size)}
    symbols = {name for name in ("delta", "δ", "levi_civita") if name not in names.defined_names}
    axes = Axes(written, origins[0] if origins else None, sizes, symbols)
    counted = Positions(axes).counted(written)
    targets = Counter(ranged.body.target.name for ranged in counted if isinstance(ranged.body, s.Define))
    starts = {name: count - 1 for name, count in targets.items()}
    statements = declarations + [_with_spans(restricted(ranged, starts), None) for ranged in counted]
    statements.sort(key=lambda statement: statement.span.start if statement.span else 0)
    unknown = {
        name: s.Read(name, span=span)
        for reader in readers
        for name, span in reader.functions.items()
        if name not in names.formulas and ("function", name) not in survey.declared
    }
    functions = [s.Declare("function", (name,), span=name.span) for name in unknown.values()]
    return [*(_with_spans(statement, None) for statement in (*functions, *axes.shapes)), *statements]


def _with_spans(node: AnyNode, outer: Span | None) -> AnyNode:
    """The node, with each part that nothing on the page stands for pointing at what holds it, and messages in LaTeX."""
    span = node.span._replace(reword=in_latex) if node.span else outer
    return node.map(lambda child: _with_spans(child, span)).replace(span=span)


def _read_comment(comment: Span) -> list[s.Statement]:
    r"""A statement of the notation, in which `Σ` and `\Sigma` are both `Sigma`."""

    def moved(span: Span) -> Span:
        return comment._replace(start=comment.start + span.start, end=comment.start + span.end)

    def move(node: s.Node) -> s.Node:
        if (name := getattr(node, "name", "")) and rf"\text{{{name}}}" not in comment.text:
            node = node.replace(name=spelt_out(name))
        return node.map(move).replace(span=node.span and moved(node.span))

    try:
        statements = read(comment.written.replace("\\", " "))
        for statement in statements:
            limits.check_statement(statement)
    except TensorCalcError as error:
        keyword = comment.written.split()[0]
        fix = f"{error.fix} A comment that starts with {keyword} is a statement: reword it if it is none."
        raise TensorCalcError(error.cause, moved(error.span) if error.span else comment, fix.strip()) from None
    return [statement.map(move).replace(span=comment) for statement in statements]


def _without_skipped(formulas: list[Formula], comments: list[Span]) -> list[Formula]:
    """The formulas, without each that holds or follows the comment `tensorcalc: skip`."""
    formulas = [formula for formula in formulas if formula.lexemes]
    ends = [formula.lexemes[-1].span.end for formula in formulas]
    skipped = {bisect(ends, comment.start) for comment in comments if _SKIP.fullmatch(comment.written)}
    return [formula for at, formula in enumerate(formulas) if at not in skipped]


def _equations(clauses: list[Clause]) -> list[Equation]:
    """The equations with their conditions. Inline, `$i = j$` and `$N = 100$` are part of the prose."""
    spelt = {token.text for clause in clauses for token in clause.tokens if token.style == "word"}
    symbols = {name: other for name, other in _SYMBOLS.items() if name in spelt}
    for clause in clauses if symbols else ():
        clause.tokens = [t if t.style else t._replace(text=symbols.get(t.text, t.text)) for t in clause.tokens]
    trees = [_parse(clause) for clause in clauses]
    nodes = [node for tree in trees for node in tree.walk()]
    scripts = [node.body for node in nodes if node.kind == "_"]
    scripts += [above for node in nodes if node.kind == "operator" and (above := node.script("^"))]
    letters = {letter for script in scripts for letter in script.letters()}
    equations: list[Equation] = []
    latest: Equation | None = None
    for clause, tree in zip(clauses, trees):
        latest = None if clause.starts_formula or not clause.follows("GAP", "COMMA", "PROSE") else latest
        is_beside = clause.inline or (latest is not None and not clause.follows("ROW", "LINE"))
        if (
            clause.is_equation
            and tree.parts[-1].kind != "range"
            and not (is_beside and _is_about_indices(tree, letters))
        ):
            equations.append(latest := Equation(tree))
        elif latest:
            latest.conditions.append(tree)
    return equations


def _parse(clause: Clause) -> Tex:
    r"""The tree of a clause, with `f \colon u \mapsto …` made `f(u) \mapsto …`."""
    tokens = clause.tokens
    if clause.holds("mapsto") and (colon := next((at for at, t in enumerate(tokens) if t.kind == "COLON"), 0)):
        name, rest = parse(tokens[:colon]), parse(tokens[colon + 1 :] or tokens[colon:])
        if rest.kind == "relation":
            left = Tex("product", name.span, "", (name, Tex("bracket", rest.body.span, "(", (rest.body,))))
            return replace(rest, parts=(left, *rest.parts[1:]))
    return parse(tokens)


def _is_about_indices(tree: Tex, letters: set[str]) -> bool:
    left, *sides = tree.parts[::2]
    return left.letter in letters and all(side.step or side.integer is not None for side in sides)

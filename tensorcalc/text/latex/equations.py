"""Cuts the tokens of a document into equations, and leaves out what is no equation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from ...errors import TensorCalcError
from ..advice import two_readings
from .document import Formula
from .tokens import BREAKS, CLOSERS, OPENERS, Token, tokenize

_JOINERS = ("SIGN", "TIMES", "SLASH", "RELATION", "FOREIGN")


@dataclass
class Clause:
    """Tokens that belong together, the `breaks` before them, and those of them that stand in no bracket."""

    breaks: list[Token]
    tokens: list[Token] = field(default_factory=list)
    outer: list[Token] = field(default_factory=list)
    inline: bool = False
    aligned: bool = False  # whether an & stands beside its relation

    def holds(self, *wanted: str) -> bool:
        return any(token.kind in wanted or token.text in wanted for token in self.outer if token.kind != "SYMBOL")

    def follows(self, *kinds: str) -> bool:
        return any(token.kind in kinds for token in self.breaks)

    @property
    def is_equation(self) -> bool:
        return self.holds("=", "mapsto")

    @property
    def starts_formula(self) -> bool:
        return not self.breaks


def find_clauses(formulas: list[Formula]) -> list[Clause]:
    """The equations in order, each followed by what may be its conditions, such as `i = 1, \\dots, N`."""
    clauses: list[Clause] = []
    last_row: list[Clause] = []
    for formula in formulas:
        found, row = _join(list(_pieces(tokenize(formula), formula.inline)))
        if found and found[0].tokens[0].text == "=" and last_row:
            first = found.pop(0)
            _extend(continued := _continued_by(first, last_row), first)
            row = [continued if clause is first else clause for clause in row]
        last_row = row if any(clause.is_equation for clause in row) else last_row
        after_equation = False
        for clause in found:
            if _matters(clause, after_equation):
                clauses.append(clause)
                after_equation = True
    return clauses


def _pieces(tokens: list[Token], inline: bool) -> Iterator[Clause]:
    piece, depth = Clause([], inline=inline), 0
    for token in tokens:
        if depth == 0 and token.kind in BREAKS:
            if piece.tokens:
                yield piece
                piece = Clause([token], inline=inline)
            elif piece.breaks:
                piece.breaks.append(token)
            continue
        depth = max(0, depth - (token.kind in CLOSERS))
        piece.tokens.append(token)
        if depth == 0:
            piece.outer.append(token)
        depth += token.kind in OPENERS
    if piece.tokens:
        yield piece


def _join(pieces: list[Clause]) -> tuple[list[Clause], list[Clause]]:
    """Joins the pieces between which a break only serves the layout. Gives all the clauses, and the last row's."""
    clauses: list[Clause] = []
    row: list[Clause] = []
    for piece, following in zip(pieces, [*pieces[1:], None]):
        continued = following and following.tokens[0].kind in ("RELATION", "FOREIGN") and not following.follows("ROW")
        starts_row = piece.follows("ROW", "LINE")
        if row and _continues(row[-1], piece, bool(continued) or piece.holds("RELATION", "FOREIGN")):
            if starts_row:
                row = [_continued_by(piece, row)]
            _extend(row[-1], piece)
        else:
            clauses.append(piece)
            row = [piece] if starts_row else [*row, piece]
    return clauses, row


def _continued_by(piece: Clause, row: list[Clause]) -> Clause:
    r"""The clause of a row that the next row goes on with: not a remark, a range, or the u of \text{where} u = …"""
    if row[-1].tokens[-1].kind in (*_JOINERS, "OPERATOR"):
        return row[-1]
    equations = [clause for clause in row if clause.holds("=", "FOREIGN")]
    aligned = [clause for clause in equations if clause.aligned]
    if len(aligned) > 1:
        fix = "Give each derivation rows of its own, or repeat the left side."
        raise two_readings("a row that goes on after two equations side by side", piece.tokens[0].span, fix)
    if not equations and row[0].follows("ROW") and _is_remark(row[0]):
        fix = "If it is a remark, put it at the end of a row; if it is a left side, put the = on its row."
        raise two_readings("a row of words before an =", row[0].tokens[0].span, fix)
    main = [clause for clause in equations if clause is equations[0] or not clause.follows("PROSE")]
    return (aligned or main or row)[-1]


def _continues(clause: Clause, piece: Clause, relates: bool) -> bool:
    first = piece.tokens[0]
    if clause.tokens[-1].kind in (*_JOINERS, "OPERATOR"):
        return True
    if first.kind in _JOINERS:  # but a row that starts with a sign at its very left may be an equation of its own
        return not (first.kind == "SIGN" and relates and piece.breaks[-1].kind in ("ROW", "LINE", "COMMA", "PROSE"))
    if piece.follows("ROW", "COMMA", "PROSE") or _is_remark(piece) or _is_range(piece):
        return False
    return not (relates and clause.holds("RELATION", "FOREIGN"))


def _extend(clause: Clause, piece: Clause) -> None:
    is_at_relation = "RELATION" in (clause.tokens[-1].kind, piece.tokens[0].kind)
    clause.aligned |= is_at_relation and any(token.text == "&" for token in piece.breaks)
    repeated = clause.tokens[-1].kind in ("TIMES", "RELATION") and clause.tokens[-1][:2] == piece.tokens[0][:2]
    if clause.tokens[-1].kind == piece.tokens[0].kind == "SIGN":  # print repeats the sign at which a line breaks
        repeated = clause.tokens.pop().text == "-" and piece.tokens[0].text == "+"
        if repeated:
            clause.tokens.append(piece.tokens[0]._replace(text="-"))
    clause.tokens += piece.tokens[repeated:]
    clause.outer += piece.outer[repeated:]


def _is_remark(clause: Clause) -> bool:
    """Whether it is only words, or the number of an equation, set apart from the formula."""
    texts = [t for t in clause.tokens if t.kind not in ("OPEN", "CLOSE")]
    if len(texts) < len(clause.tokens) and all(t.kind in ("DIGIT", "POINT") for t in texts):
        return True
    if clause.follows("LINE"):
        return False
    first = texts[0] if texts else None
    is_phrase = first and first.font.startswith(r"\text") and " " in first.span.written.partition("{")[2]
    if is_phrase and not clause.follows("ROW") and not clause.holds("RELATION"):  # as in \text{definition of } f
        return True
    fonts = (r"\text", r"\mbox", r"\mathrm") if any(t.text == "&" for t in clause.breaks) else (r"\text",)
    return all(t.font.startswith(fonts) for t in texts)


def _is_range(clause: Clause) -> bool:
    """Whether it is a bracket round a relation, as in `(i = 1, \\dots, N)`."""
    return [t.text for t in clause.outer] == ["(", ")"] and any(t.kind == "RELATION" for t in clause.tokens)


def _matters(clause: Clause, after_equation: bool) -> bool:
    if clause.is_equation:
        return True
    if not after_equation:
        if clause.starts_formula and not clause.inline and clause.tokens[0].text == "+":
            raise _fragment(clause)
        return False
    if clause.holds("FOREIGN") or _is_remark(clause):
        return False
    if clause.holds("in"):
        return any(token.kind == "DOTS" for token in clause.tokens)
    if clause.holds("RELATION") or _is_range(clause):
        return not clause.follows("ROW", "LINE") or clause.follows("PROSE")
    if len(clause.tokens) == 1 and clause.tokens[0].kind == "SYMBOL" and not clause.follows("ROW"):
        return True  # perhaps an index, as in \forall i
    raise _fragment(clause)


def _fragment(clause: Clause) -> TensorCalcError:
    span = clause.tokens[0].span.to(clause.tokens[-1].span)
    fix = r"To go on with the equation before it, keep it in the same formula and start it with +, - or \cdot."
    return TensorCalcError("this is not an equation", span, fix)

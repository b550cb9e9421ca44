"""The messages for a character that the notation does not have, and for a token that its grammar does not expect."""

from __future__ import annotations

import itertools
import re

from ...errors import Span, TensorCalcError
from ...syntax import tree as s
from ...syntax.advice import CHOOSE_BY_VALUE, decimal_comma
from ...syntax.tree import HEADS, KEYWORDS
from ..reading import OPERAND_ENDS, Token, span_of

_TRANSPOSE = "To transpose, swap the indices: A[j,i] is the transpose of A[i,j]."
_CHARACTER_HINTS = {
    "{}": "Subscripts go in square brackets, W[i,j], and groups in round ones. For LaTeX, use parse_latex.",
    "\\$": "For LaTeX, use parse_latex, or a .tex file.",
    "|‖": "Write abs(x), or sqrt(sum[i](x[i]**2)) for a norm.",
    "%": "A comment starts with #. There is no remainder: pass positions that wrap as an integer input, u[next[i]].",
    "√": "Write sqrt(x).",
    "∑∏": "Write sum[i](x[i]) or prod[i](x[i]).",
    "∂∇": "Write diff(L, x[i]).",
    "⊙∘⊗": "Write * and name the indices: a[i] * b[i] is elementwise, and a[i] * b[j] an outer product.",
    "½⅓¼¾": "Write a fraction as 1/2.",
    ".": "There are no methods or modules: write sum[i](x[i]) for x.sum().",
    "±∓": "Write one statement for each sign.",
    "⟨⟩": "Write a[i] * b[i] for an inner product.",
    "≈∝~": "Only equations are read: write = if it is one.",
    "∞": "A sum runs over a finite axis, and numbers are finite.",
    "&": "Put a comma between conditions.",
    "!": "Write exp(lgamma(n + 1)) for a factorial.",
    "₀₁₂₃₄₅₆₇₈₉": "Write x1 for a name, or x[1] for an entry.",
}
_MATMUL = re.compile(r"(\w+)\s*=\s*(\w+(?:\s*@\s*\w+){1,6})((?:\s*[-+]\s*\w+)*)")
_AXIS = re.compile(r"(?<![\w.])(?:\w+\.)*(\w+)\((\w+)(?:\[([\w, ]+)\])?,\s*(?:axis|dim)\s*=\s*(-?[0-5])\s*\)")


def no_transpose_sign(span: Span, more: str = "") -> TensorCalcError:
    return TensorCalcError("there is no transpose sign", span, _TRANSPOSE + more)


def unknown_character(span: Span) -> TensorCalcError:
    char = span.written
    if re.match(r"\.T\b|\.'|[⊤†]", span.text[span.start : span.start + 3]):
        return no_transpose_sign(span)
    shown = char if char.isprintable() else f"the character U+{ord(char):04X}"
    hints = (hint for chars, hint in _CHARACTER_HINTS.items() if char in chars)
    fix = next(hints, "Remove it, or start a comment with #.")
    return TensorCalcError(f"{shown} has no meaning in a spec", span, fix)


def unexpected_token(tokens: list[Token], at: int | None) -> TensorCalcError:
    """The error for a statement that the grammar cannot continue at `tokens[at]`, or at its end if `at` is None."""
    kinds = [token.type for token in tokens]
    if "OTHER" in kinds:
        sign = tokens[kinds.index("OTHER")]
        return TensorCalcError("there is no @: indices say what is summed", sign.span, _without_matmul(span_of(tokens)))
    if tokens[0].value in KEYWORDS and kinds[1:2] in (["EQUALS"], ["LSQB"]):  # as in shape = 1
        at = 0
    return _unfinished(tokens) if at is None else _misplaced(tokens, at)


def _unfinished(tokens: list[Token]) -> TensorCalcError:
    if tokens[-1].type in OPERAND_ENDS:
        fix = "Write claim … == …" if tokens[0].type == "CLAIM" else "Write name = …, or start a comment with #."
        return TensorCalcError("this line has no =", span_of(tokens), fix)
    fix = "Complete it. A statement goes on to the next line only inside brackets, or next to a + or -."
    return TensorCalcError(f"the statement ends after {tokens[-1].value}", tokens[-1].span, fix)


def _misplaced(tokens: list[Token], at: int) -> TensorCalcError:
    token, whole, kinds = tokens[at], span_of(tokens), [other.type for other in tokens]
    before = "".join(other.value for other in tokens[max(at - 3, 0) : at])
    cause, fix = f"{token.value} cannot stand here", "Look for a missing or a spare operator or bracket."
    if token.value in KEYWORDS:
        cause, fix = f"{token.value} is a keyword, which starts a statement", f"For a name, write {token.value}_."
    elif token.type == "PRIMES" and before.endswith("einsum("):
        cause = "a spec holds no strings"
        fix = 'Write a product such as W[i,j] * x[j], or call tc.einsum("ij,j->i", "W", "x").'
    elif token.type == "PRIMES":
        cause, fix = "only a function takes a prime, as in f'(x)", _TRANSPOSE
    elif token.type == "COMMA" and decimal_comma(whole):
        fix = decimal_comma(whole)
    elif token.value == "==" and kinds[0] != "CLAIM" and "EQUALS" not in kinds:
        fix = f"Define a tensor with a single =, or check an equation with claim {whole.written}"
    elif token.type == "EQUALS" and kinds[at - 2 : at] == ["COMMA", "NAME"] and "CALLEE" in kinds[:at]:
        cause, fix = "a function takes no keyword arguments", _without_axis(whole)
    elif token.type == "EQUALS" and at:
        fix = "A statement has one =. A name is defined once, and never updated."
    elif token.type == "RELATION":
        fix = f"Compare indices in a condition, as in where[i<j](…). {CHOOSE_BY_VALUE}"
    elif token.type == "LSQB" and before in ("^-1", "**-1"):
        fix = "Write inv(A)[i,j] for the inverse of a matrix, or 1 / A[i,j] for those of its entries."
    elif token.type == "LSQB" and kinds[at - 1] == "EQUALS" and "COMMA" in kinds[at:]:
        cause = "there are no lists of entries"
        fix = "Put each in place with deltas: for [a, b], write v[i] = delta[i,0] * a + delta[i,1] * b and shape v[2]."
    elif token.type == "LSQB":
        fix = "Subscripts go directly after a tensor's name, as in x[i]**2. Group with round brackets."
    elif token.type == "COLON" and any(other.type == "NAME" and other.value in HEADS for other in tokens[:at]):
        fix = "The body of a reduction goes in round brackets, as in sum[i: i>0](x[i])."
    elif "COLON" in kinds[max(at - 1, 0) : at + 1]:
        fix = "There are no slices. Shift an index, as in x[i+1], or restrict it, as in sum[i: i>0](x[i])."
    return TensorCalcError(cause, token.span, fix)


def _spare_indices(line: str) -> list[str]:
    return list(itertools.islice(s.spare_letters(set(re.findall(r"\w+", line))), 8))


def spare_index(line: str) -> str:
    """A letter that the line does not use."""
    return _spare_indices(line)[0]


def _without_axis(span: Span) -> str:
    """The fix for a statement that holds softmax(z, axis=1) or the like."""
    general = "Give its arguments in order. For an axis, name the index, as in sum[j](x[i,j]) or softmax[j](z[i,j])."
    match = _AXIS.search(span.written)
    if not match or match[1] not in HEADS:
        return general
    head, name, axis = match[1], match[2], int(match[4])
    keeps_axis = head in s.NORMALISATIONS
    before, after, spare = span.written[: match.start()], span.written[match.end() :], _spare_indices(span.written)
    subs = re.findall(r"\w+", match[3] or "")
    if not subs and (left := re.match(r"\w+\[([\w, ]+)\]", before)):  # take the indices from the left side
        subs = re.findall(r"\w+", left[1])
        if not keeps_axis:
            subs.insert(axis % (len(subs) + 1), spare[0])
    subs = subs or spare[: max(2, axis + 1, -axis)]
    if not -len(subs) <= axis < len(subs):
        return general
    free = ",".join(sub for sub in subs if keeps_axis or sub != subs[axis])
    if free and not after and (bare := re.fullmatch(r"(\w+)\s*=\s*", before)):
        before = f"{bare[1]}[{free}] = "
    return f"Name the index in place of the axis:\n    {before}{head}[{subs[axis]}]({name}[{','.join(subs)}]){after}"


def _without_matmul(span: Span) -> str:
    """The fix for a statement that holds an @: `y = W @ x + b` with its indices."""
    match = _MATMUL.fullmatch(span.written)
    if not match:
        return "Write A[i,j] * x[j] for a matrix times a vector, and A[i,j] * B[j,k] for two matrices."
    target, names, rest = match[1], re.findall(r"\w+", match[2]), match[3]
    letters = _spare_indices(span.written)
    axes = [letters[at : at + 2] for at in range(len(names))]
    if names[-1].islower():  # vectors are usually lower case, and matrices capitals
        axes[-1].pop()
    if names[0].islower():
        axes[0].pop(0)
    free = ",".join(letter for letter in letters if sum(letter in pair for pair in axes) == 1)
    free = free and f"[{free}]"
    product = " * ".join(f"{name}[{','.join(pair)}]" for name, pair in zip(names, axes))
    rest = re.sub(r"(?<![\w.])[^\W\d]\w*", lambda name: name[0] + free, rest)
    return f"If capitals are matrices and the rest vectors, write\n    {target}{free} = {product}{rest}"

"""The refusal of matrix algebra without indices, which shows the same term with them."""

from __future__ import annotations

import re

from ...errors import TensorCalcError
from .names import Names
from .survey import Equation
from .tree import Tex

_LETTERS = "ijklmnpq"
_MATRIX_SCRIPT = re.compile(r"\^\s*\{?\s*(\\top|\\intercal|T|\\math\w+\s*\{?\s*T\s*\}?|⊤)\s*\}?")
_EXAMPLES = r"Write every index: W^\top x is \sum_j W_{ji} x_j, and \operatorname{tr} A is \sum_i A_{ii}."


def index_free(names: Names, equation: Equation, culprit: Tex, term: Tex) -> TensorCalcError:
    indexed = _indexed(names, equation, term)
    at_fault = term if indexed else culprit
    fix = f"Write every index, on both sides: {indexed}" if indexed else _EXAMPLES
    return TensorCalcError(f"{at_fault.written} is matrix algebra without indices", at_fault.span, fix)


def _indexed(names: Names, equation: Equation, term: Tex) -> str | None:
    """A chain of matrices and vectors with its indices, taking a capital for a matrix where nothing else tells."""
    factors = [factor for factor in term.factors if factor.kind != "times"]
    letters = [letter for letter in _LETTERS if letter not in equation.lower]
    if len(factors) >= len(letters) or any(f.kind != "symbol" or f.style in ("mark", "command") for f in factors):
        return None
    written, used, at, is_row = [], list[str](), 0, False
    for factor in factors:
        reference = names.reference(factor, equation)
        guess = 2 if factor.text[0].isupper() else 1
        missing = (names.rank(reference.tensor) or guess) - len(reference.subs)
        missing = missing or int(is_row)
        is_row = missing == 1 and reference.transposed
        at += is_row and bool(used)
        own = letters[at : at + max(missing, 0)][:: -1 if reference.transposed else 1]
        at += max(missing - 1, 0)
        used += own
        text = _MATRIX_SCRIPT.sub("", factor.written)
        text = f"({text})" if own and "_" in text else text
        written.append(f"{text}_{{{''.join(own)}}}" if own else text)
    summed = [letter for letter in letters if used.count(letter) > 1]
    return " ".join([rf"\sum_{{{','.join(summed)}}}"] * bool(summed) + written) if used else None

"""What `calls`, `sums` and `tensors` need from the reader of an equation, which calls them in turn."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import deque

from ...errors import Span, TensorCalcError
from ...syntax import tree as s
from .names import Names
from .subscripts import Subscripts
from .survey import Equation
from .tree import Tex

_LETTERS = "ijklmnpq"
_MATRIX_SCRIPT = re.compile(r"\^\s*\{?\s*(\\top|\\intercal|T|\\math\w+\s*\{?\s*T\s*\}?|⊤)\s*\}?")
_EXAMPLES = r"Write every index: W^\top x is \sum_j W_{ji} x_j, and \operatorname{tr} A is \sum_i A_{ii}."


class EquationReader(Subscripts, ABC):
    """`functions` gathers the unknown functions that the equation calls."""

    def __init__(self, names: Names, equation: Equation) -> None:
        super().__init__(names, equation)
        self.functions: dict[str, Span] = {}
        self.parameter: str | None = None
        self.term = equation.tree

    def local(self, parameter: str) -> str:
        """A name for a function's parameter that no tensor has."""
        return parameter + "_" if self.names.rank(parameter) or parameter in self.names.defined_names else parameter

    @abstractmethod
    def expression(self, node: Tex) -> s.Node: ...

    @abstractmethod
    def product(self, pending: deque[Tex]) -> s.Node: ...

    @abstractmethod
    def factor(self, pending: deque[Tex], whole: bool = False) -> s.Node: ...

    def raised(self, value: s.Node, node: Tex) -> s.Node:
        """The value with the node's scripts, which must all be powers."""
        for script in node.scripts:
            if script.kind != "^" or self.names.transposes(node, script.body, self.equation):
                raise self.index_free(node, node)
        return self.powers(value, [script.body for script in node.scripts], node.span)

    def powers(self, value: s.Node, exponents: list[Tex], span: Span) -> s.Node:
        for exponent in exponents:
            value = s.Pow(value, self.expression(exponent), span=span)
        return value

    def index_free(self, culprit: Tex, term: Tex) -> TensorCalcError:
        """The refusal of matrix algebra without indices, which shows the same term with them."""
        indexed = _indexed(self.names, self.equation, term)
        at_fault = term if indexed else culprit
        fix = f"Write every index, on both sides: {indexed}" if indexed else _EXAMPLES
        if culprit.kind == "bracket" and (above := culprit.script("^")) and above.is_symbol("T") and not above.style:
            fix += "\nIf T is a number, write ^{(T)}."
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

"""Prints matrix algebra, in Unicode and in LaTeX."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from ... import ops
from ...syntax.printer.base import BREAK, Precedence, Printed
from ...syntax.printer.latex import LatexPrinter
from ...syntax.printer.unicode import UnicodePrinter
from ...syntax.tree import NORMALISATIONS, REDUCTIONS, Colon, Node, Number
from .tree import MATRIX, SCALAR, Array, Chain, Entrywise, EntrywisePower, Operator, Transposed, shape


def operator_name(node: Operator) -> str:
    """The printed name: a softmax along each row of a matrix is rowsoftmax, and likewise for a reduction."""
    by_rows = node.name in (*REDUCTIONS, *NORMALISATIONS) and shape(node.body) == MATRIX
    return "row" + node.name if by_rows else node.name


class MatrixPrinter(UnicodePrinter):
    ONES, IDENTITY, OTHER_IDENTITY, TIMES, OVER = "𝟙", "I", "𝕀", "⊙", "⊘"
    TRANSPOSED, INVERSE_TRANSPOSED, CROSS, NORM = "ᵀ", "⁻ᵀ", "[{}]ₓ", "‖{}‖"

    def entrywise_power(self, exponent: Node) -> str:
        return f"^{self.TIMES}{self.operand(exponent, Precedence.ATOM)}"

    def factor(self, node: Node, last: bool) -> Printed:
        if isinstance(node, Chain) and shape(node) == SCALAR and not last:
            return Printed(self.brackets(self.print(node).text))
        return super().factor(node, last)

    def ordered(self, factors: Iterable[Node]) -> list[Node]:
        return sorted(super().ordered(factors), key=lambda factor: shape(factor) != SCALAR)

    def _array(self, node: Array) -> Printed:
        head = self.name(node.read.name)
        subs = [sub for sub in node.read.subs if node.colons or not isinstance(sub, Colon)]
        return Printed(self.subscripted(head.text, subs), head.precedence) if subs else head

    def _ones(self, node: Node) -> Printed:
        return Printed(self.ONES)

    def _identity(self, node: Node) -> Printed:
        return Printed(self.OTHER_IDENTITY if self.uses["I"] else self.IDENTITY)

    def _transposed(self, node: Transposed) -> Printed:
        if isinstance(node.body, Operator) and node.body.name == ops.inv.name:
            return Printed(self.operand(node.body.body, Precedence.ATOM) + self.INVERSE_TRANSPOSED, Precedence.POWER)
        return Printed(self.operand(node.body, Precedence.ATOM) + self.TRANSPOSED, Precedence.POWER)

    def _chain(self, node: Chain) -> Printed:
        texts = []
        for factor, run in itertools.groupby(node.factors):
            count = len([*run])
            power = self.power(self.operand(factor, Precedence.ATOM), Number(count)) if count > 2 else None
            texts += [power] if power else [self.operand(factor, Precedence.POWER)] * count
        return self.product([Printed(text) for text in texts])

    def _entrywise(self, node: Entrywise) -> Printed:
        """A matrix product among the factors gets brackets, except in a ⊙ M b, which has only one reading."""
        *first, last = node.factors
        bare = shape(node) != MATRIX and not node.divisors
        texts = [
            *(self.operand(f, Precedence.POWER) for f in first),
            self.operand(last, Precedence.PRODUCT if bare else Precedence.POWER),
        ]
        text = f" {BREAK}{self.TIMES} ".join(texts)
        if node.divisors:
            divisor = node.divisors[0] if len(node.divisors) == 1 else Entrywise(node.divisors)
            text += f" {BREAK}{self.OVER} {self.operand(divisor, Precedence.POWER)}"
        return Printed(text, Precedence.ENTRYWISE)

    def _entrywisepower(self, node: EntrywisePower) -> Printed:
        return Printed(self.operand(node.base, Precedence.ATOM) + self.entrywise_power(node.exponent), Precedence.POWER)

    def _operator(self, node: Operator) -> Printed:
        if node.name in ops.BUILTINS:
            return self.laid_out(ops.BUILTINS[node.name], self.print(node.body))
        if node.name == "sqnorm":
            return Printed(self.power(self.NORM.format(self.print(node.body).text), Number(2)), Precedence.POWER)
        if node.name == "cross":
            return Printed(self.CROSS.format(self.print(node.body).text))
        return self.applied(self.function(operator_name(node)), node.body)


class MatrixLatexPrinter(MatrixPrinter, LatexPrinter):
    ONES, OTHER_IDENTITY, TIMES, OVER = r"\mathbf{1}", r"\mathbb{I}", r"\odot", r"\oslash"
    TRANSPOSED, INVERSE_TRANSPOSED, CROSS, NORM = r"^{\top}", r"^{-\top}", r"[{}]_{{\times}}", r"\lVert {} \rVert"
    IS_READ_BACK = False

    def entrywise_power(self, exponent: Node) -> str:
        text = self.script(exponent).replace(BREAK, "")
        return rf"^{{{self.TIMES} {text if isinstance(exponent, Number) or len(text) == 1 else f'({text})'}}}"

    def fits_numerator(self, factor: Node) -> bool:
        return shape(factor) == SCALAR and super().fits_numerator(factor)

    def looks_applied(self, left: str) -> bool:
        return False

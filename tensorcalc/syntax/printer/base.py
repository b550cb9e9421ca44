"""What all printers share: the walk over the tree, and the rule for brackets.

Each node prints as text with a precedence. Its parent asks for some precedence, and gets brackets if it has less.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Context, Decimal
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

from .. import tree as s

BREAK = "\x00"
"""Marks the places where a line of mathematics may be broken."""


class Precedence(IntEnum):
    """How tightly a piece of text binds."""

    SUM = 0  # a + b
    SIGNED = 1  # -a
    ENTRYWISE = 2  # a ⊙ b
    OPEN = 3  # Σᵢ aᵢ, which would swallow any factor on its right
    QUOTIENT = 4  # a/b
    PRODUCT = 5  # a b
    POWER = 6  # a²
    ATOM = 7  # a, f(a)


class Printed(NamedTuple):
    text: str
    precedence: Precedence = Precedence.ATOM


@dataclass(frozen=True)
class Direct(s.Diff):
    """A derivative with every other name held fixed, shown as ∂⁺."""


class Printer:
    """A node of class `Foo` is printed by the method `_foo`."""

    MINUS = "-"
    RELATIONS: dict[str, str] = {}  # those that are not spelt as in the notation
    BREAK_MARK = BREAK
    FIRST_TERM = Precedence.SUM  # what the first term of a sum needs: (a + b) + c loses its brackets

    in_script = False  # inside a subscript or an exponent, where operators have no spaces round them

    def print(self, node: s.Node) -> Printed:
        printed: Printed = getattr(self, "_" + type(node).__name__.lower())(node)
        return printed

    def operand(self, node: s.Node, needed: Precedence) -> str:
        """The text of a node, in brackets unless it binds as tightly as needed."""
        return self.wrap(self.print(node), needed)

    def wrap(self, printed: Printed, needed: Precedence) -> str:
        return printed.text if printed.precedence >= needed else self.brackets(printed.text)

    def brackets(self, text: str) -> str:
        return f"({text})"

    def script(self, node: s.Node) -> str:
        """The text of a subscript or an exponent."""
        outer, self.in_script = self.in_script, True
        text = self.print(node).text
        self.in_script = outer
        return text

    def with_commas(self, nodes: Iterable[s.Node]) -> str:
        return ", ".join([printed.text for printed in map(self.print, nodes)])

    def applied(self, head: str, *args: s.Node) -> Printed:
        """head(args)"""
        return Printed(head + self.brackets(self.with_commas(args)))

    def _colon(self, node: s.Colon) -> Printed:
        return Printed(":")

    def _compare(self, node: s.Compare) -> Printed:
        relation = self.RELATIONS.get(node.op, node.op)
        return Printed(self.script(node.left) + relation + self.script(node.right), Precedence.SUM)

    def _neg(self, node: s.Neg) -> Printed:
        return Printed(self.MINUS + self.operand(node.body, Precedence.ENTRYWISE), Precedence.SIGNED)

    def _add(self, node: s.Add) -> Printed:
        first, *rest = node.terms
        texts = [self.operand(first, self.FIRST_TERM)]
        for term in rest:
            sign, body = (self.MINUS, term.body) if isinstance(term, s.Neg) else ("+", term)
            texts.append(sign if self.in_script else f" {self.BREAK_MARK}{sign} ")
            texts.append(self.operand(body, Precedence.ENTRYWISE))
        return Printed("".join(texts), Precedence.SUM)


def exact_decimal(value: int | Fraction) -> Decimal | None:
    """The number as a decimal without trailing zeros, or None if its decimal never ends."""
    bits = value.numerator.bit_length() + value.denominator.bit_length()
    if pow(10, bits, value.denominator):
        return None
    exact = Context(prec=bits)
    return exact.divide(value.numerator, value.denominator).normalize(exact)

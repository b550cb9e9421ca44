"""Prints syntax in the notation. The text reads back as the same tree, and has no more brackets than that takes."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal

from .. import tree as s
from .base import Precedence, Printed, Printer, exact_decimal


def unparse(item: s.Node | Iterable[s.Node]) -> str:
    """The text of a node, or of statements, one a line."""
    printer = NotationPrinter()
    return "\n".join([printer.print(node).text for node in ([item] if isinstance(item, s.Node) else item)])


class NotationPrinter(Printer):
    BREAK_MARK = ""
    FIRST_TERM = Precedence.SIGNED  # (a + b) + c is another tree than a + b + c

    def subscripted(self, head: str, subs: Iterable[s.Node]) -> Printed:
        return Printed(f"{head}[{','.join(map(self.script, subs))}]" if subs else head)

    # Values

    def _index(self, node: s.Index | s.Size) -> Printed:
        return Printed(node.name)

    _size = _index

    def _last(self, node: s.Last) -> Printed:
        return Printed("last")

    def _pi(self, node: s.Pi) -> Printed:
        return Printed("pi")

    def _number(self, node: s.Number) -> Printed:
        value, decimal = node.value, exact_decimal(node.value)
        if decimal is None:
            text = f"{Decimal(value.numerator)}/{Decimal(value.denominator)}"  # str() refuses a very long int
        elif -5 < decimal.adjusted() < 16:
            text = f"{decimal:f}"
        else:
            text = f"{decimal:e}".replace("+", "")
        if value < 0:
            return Printed(text, Precedence.SIGNED)
        return Printed(text, Precedence.PRODUCT if decimal is None else Precedence.ATOM)

    def _read(self, node: s.Read) -> Printed:
        return self.subscripted(node.name, node.subs)

    def _delta(self, node: s.Delta) -> Printed:
        return self.subscripted("delta", node.subs)

    def _levicivita(self, node: s.LeviCivita) -> Printed:
        return self.subscripted("levi_civita", node.subs)

    # Operations

    def _mul(self, node: s.Mul) -> Printed:
        times, over = ("*", "/") if self.in_script else (" * ", " / ")
        texts = []
        for part in (*node.factors, *node.divisors):
            texts.append(self.operand(part, Precedence.POWER))
        above, below = texts[: len(node.factors)], texts[len(node.factors) :]
        reciprocals = []
        while len(above) > 1 and below and above[0] == "1":  # 1/2 * x, and not 1 * x / 2
            reciprocals.append(f"{above.pop(0)}/{below.pop(0)}")
        return Printed(over.join([times.join(reciprocals + above), *below]), Precedence.PRODUCT)

    def _pow(self, node: s.Pow) -> Printed:
        base = self.operand(node.base, Precedence.ATOM)
        if isinstance(node.base, s.Reduce):  # the reader refuses sum[i](x[i])**2 as ambiguous
            base = self.brackets(base)
        if _is_ratio(node.exponent):
            return Printed(f"{base}**({self.script(node.exponent)})", Precedence.POWER)
        return Printed(f"{base}**{self.operand(node.exponent, Precedence.POWER)}", Precedence.POWER)

    def _call(self, node: s.Call) -> Printed:
        arguments = self.with_commas(map(_argument, node.args))
        return self.subscripted(node.name + "'" * node.primes + f"({arguments})", node.subs)

    def _reduce(self, node: s.Reduce | s.Softmax) -> Printed:
        indices = ",".join(map(self.script, node.indices))
        conditions = f": {self.with_commas(node.conds)}" if node.conds else ""
        return Printed(f"{node.op}[{indices}{conditions}]({self.print(node.body).text})")

    _softmax = _reduce

    def _where(self, node: s.Where) -> Printed:
        return Printed(f"where[{self.with_commas(node.conds)}]({self.print(node.body).text})")

    def _pad(self, node: s.Pad) -> Printed:
        return self.applied("pad", node.body)

    def _diff(self, node: s.Diff) -> Printed:
        return self.applied("diff", node.body, *node.variables)

    _direct = _diff

    # Statements

    def _define(self, node: s.Define) -> Printed:
        return Printed(f"{self.print(node.target).text} = {self.print(node.body).text}")

    def _claim(self, node: s.Claim) -> Printed:
        return Printed(f"claim {self.print(node.left).text} == {self.print(node.right).text}")

    def _declare(self, node: s.Declare) -> Printed:
        return Printed(f"{node.keyword} {self.with_commas(node.names)}")

    def _formula(self, node: s.Formula) -> Printed:
        return Printed(f"function {node.name}({node.parameter}) = {self.print(node.body).text}")


def _argument(node: s.Node) -> s.Node:
    """A whole array is passed by its name alone: inv(A), and not inv(A[:,:])."""
    is_whole = isinstance(node, s.Read) and all(isinstance(sub, s.Colon) for sub in node.subs)
    return node.replace(subs=()) if is_whole else node


def _is_ratio(node: s.Node) -> bool:
    """Whether it is made of numbers alone, as 1/3 and -2/3 are."""
    node = node.body if isinstance(node, s.Neg) else node
    return isinstance(node, s.Mul) and all(isinstance(part, s.Number) for part in node.children())

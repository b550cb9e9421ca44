"""Where brackets go in printed mathematics, and its spelling in Unicode. `latex.Latex` respells it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum
from fractions import Fraction
from string import Template, digits
from typing import NamedTuple

from ..ops import BUILTINS, Layout, Op
from ..syntax import tree as s
from ..syntax.arithmetic import free_indices, hoisted
from ..syntax.tree import Add, Call, Compare, Diff, Index, Mul, Neg, Node, Number, Read, Reduce
from .naming import GREEK, Names, lowered, raised

BREAK = "\x00"
"""Marks the places where a line may be broken."""

_SYMBOLS = {
    (name, rank): kind
    for names, rank, kind in (("delta δ", 2, s.Delta), ("epsilon ε", 3, s.LeviCivita), ("pi π", 0, s.Pi))
    for name in names.split()
}


class Level(IntEnum):
    """How tightly a piece of text holds together. An OPEN one, such as a Σ, swallows the factors on its right."""

    SUM = 0
    ENTRYWISE = 1
    OPEN = 2
    QUOTIENT = 3
    PRODUCT = 4
    POWER = 5
    ATOM = 6


class Printed(NamedTuple):
    text: str
    level: Level = Level.ATOM


@dataclass(frozen=True)
class Direct(Diff):
    """A derivative with every other name held fixed, shown as ∂⁺."""


class Printer:
    """Prints the nodes of one document. A node of class `Foo` goes to the method `_foo`."""

    MINUS, PARTIAL, DOT = "−", "∂", "·"
    RELATIONS = {"<": "<", "<=": "≤", ">": ">", ">=": "≥", "==": "=", "!=": "≠"}
    OPERATORS = {"sum": ("Σ", "Sigma", "∑"), "prod": ("Π", "Pi", "∏")}

    IS_READ_BACK = False

    def __init__(self, document: Iterable[Node]) -> None:
        nodes = [node for root in document for node in root.walk()]
        reads = [node for node in nodes if isinstance(node, Read)]
        self.uses = Counter(read.name for read in reads)
        self.names = Names(
            (read.name for read in reads if read.subs), (read.name for read in reads), self._reserved(nodes, reads)
        )
        self.can_lower = all(lowered(node.name) for node in nodes if isinstance(node, Index))
        self.bound: frozenset[str] = frozenset()
        self.in_script = False

    def _reserved(self, nodes: Sequence[Node], reads: Sequence[Read]) -> list[str]:
        """The user's names that would be taken for Kronecker's delta, Levi-Civita's epsilon or the number π."""
        kinds = {type(node) for node in nodes}
        defined = {node.target.name for node in nodes if isinstance(node, s.Define)}
        alike = [(read.name, kind) for read in reads if (kind := _SYMBOLS.get((read.name, len(read.subs))))]
        return [name for name, kind in alike if kind in kinds or (self.IS_READ_BACK and name not in defined)]

    def side(self, node: Node, left: Node | None = None, hoist: bool = True) -> str:
        """One side of an equation, whose `left` side names the free indices. To `hoist` needs every sum explicit."""
        self.bound = frozenset(free_indices(left or node))
        return self.print(hoisted(node) if hoist else node).text

    def print(self, node: Node) -> Printed:
        printed: Printed = getattr(self, "_" + type(node).__name__.lower())(node)
        return printed

    def at(self, node: Node, level: Level) -> str:
        return self.wrap(self.print(node), level)

    def wrap(self, printed: Printed, level: Level) -> str:
        return printed.text if printed.level >= level else self.brackets(printed.text)

    def script(self, node: Node) -> str:
        """A subscript or an exponent, set tight."""
        outer, self.in_script = self.in_script, True
        text = self.print(node).text
        self.in_script = outer
        return text

    # Spelling

    def brackets(self, text: str) -> str:
        return f"({text})"

    def name(self, name: str, scalar: bool = False) -> Printed:
        return Printed(self.names.unicode(name))

    def function(self, name: str) -> str:
        return self.letter_for(name) or self.names.unicode(name)

    def letter_for(self, function: str) -> str:
        """The Greek letter that stands for a built-in, if it has one and no tensor is called that."""
        letter = BUILTINS[function].typeset.letter if function in BUILTINS else ""
        is_taken = any(self.uses[name] for name, other in GREEK.items() if other == letter) or self.uses[letter]
        return "" if is_taken else letter

    def layout(self, op: Op) -> Layout | None:
        return op.typeset.unicode

    def delimiter_sizes(self, text: str) -> dict[str, str]:
        """What stands for $left and $right in a layout round this text."""
        return {}

    def laid_out(self, op: Op, argument: Printed) -> Printed:
        """A built-in of one argument, as its record has it."""
        layout = self.layout(op)
        if layout is None:
            return Printed(self.function(op.name) + self.brackets(argument.text))
        parts = {"x": argument.text, "atom": self.wrap(argument, Level.ATOM), "group": argument.text.replace(BREAK, "")}
        text = Template(layout.template).substitute(parts, **self.delimiter_sizes(argument.text))
        return Printed(text, Level[layout.binds.upper()])

    def subscripted(self, head: str, subs: Sequence[Node]) -> str:
        low = None if "_" in head else lowered(self.run_together(subs))  # dh_2ₜ would seem to have two subscripts
        return head + (low if low is not None and self.can_lower else f"[{','.join(map(self.script, subs))}]")

    def run_together(self, subs: Sequence[Node]) -> str:
        """Subscripts, with commas only if one is longer than a letter."""
        texts = [self.script(sub) for sub in subs]
        return ("" if all(len(text) == 1 for text in texts) else ",").join(texts)

    def operator(self, node: Reduce | s.Softmax) -> str:
        letter, spelt, symbol = self.OPERATORS.get(node.op, (node.op, "", node.op))
        head = symbol if self.uses[letter] or self.uses[spelt] else letter
        if not node.conds:
            return self.subscripted(head, node.indices)
        return f"{head}[{','.join(map(self.script, node.indices))}: {', '.join(map(self.script, node.conds))}]"

    def times(self, left: Printed, right: Printed) -> str:
        """What stands between two factors."""
        if right.text[0] in digits or Level.QUOTIENT in (left.level, right.level):
            return f" {self.DOT} "
        return "" if self.in_script and left.text.isdigit() else " "

    def applied(self, head: str, *args: Node) -> Printed:
        return Printed(head + self.brackets(", ".join(self.print(arg).text for arg in args)))

    def factor(self, node: Node, last: bool) -> Printed:
        printed = self.print(node)
        bare = printed.level >= (Level.OPEN if last else Level.QUOTIENT) and not isinstance(node, Mul)
        return printed if bare else Printed(self.brackets(printed.text))

    def product(self, factors: Sequence[Printed]) -> Printed:
        if len(factors) == 1:
            return factors[0]
        text = factors[0].text + "".join(self.times(a, b) + b.text for a, b in zip(factors, factors[1:]))
        return Printed(text, min(Level.PRODUCT, *(factor.level for factor in factors)))

    def factors(self, nodes: Sequence[Node]) -> Printed:
        if len(nodes) == 1:
            return self.print(nodes[0])
        return self.product([self.factor(node, at == len(nodes)) for at, node in enumerate(nodes, 1)])

    def quotient(self, factors: list[Node], divisors: Sequence[Node]) -> Printed:
        rest = [factors.pop()] if _is_open(factors[-1]) else []
        above, below = self.factors(factors or [Number(1)]), self.factors(divisors)
        slash = "/" if self.in_script or " " not in above.text + below.text else " / "
        text = self.wrap(above, Level.PRODUCT) + slash + self.wrap(below, Level.POWER)
        if rest:
            return self.product([Printed(self.brackets(text)), self.factor(rest[0], True)])
        return Printed(text, Level.QUOTIENT)

    def power(self, base: str, exponent: Node) -> str:
        if isinstance(exponent, Number) and exponent.value.denominator == 1:
            return base + raised(int(exponent.value))
        return f"{base}^{self.at(exponent, Level.ATOM)}"

    def derivative(self, order: int, direct: bool, body: Node, variables: str) -> Printed:
        head = self.PARTIAL + (raised(order) if order > 1 else "⁺" * direct)
        return Printed(f"{head}{self.at(body, Level.ATOM)}/{variables}", Level.QUOTIENT)

    # Nodes

    def _index(self, node: Index | s.Size) -> Printed:
        return self.name(node.name, scalar=True)

    _size = _index

    def _last(self, node: Node) -> Printed:
        return self.name("last")

    def _colon(self, node: Node) -> Printed:
        return Printed(":")

    def _pi(self, node: Node) -> Printed:
        return Printed("π")

    def _number(self, node: Number) -> Printed:
        value = Fraction(node.value)
        places = value.denominator.bit_length()
        if 10**places % value.denominator:
            return self.quotient([Number(value.numerator)], [Number(value.denominator)])
        whole = str(Decimal(int(value * 10**places)))
        significant = whole.rstrip("0") or "0"
        decimal = Decimal(f"{significant}e{len(whole) - len(significant) - places if value else 0}")
        if -5 < decimal.adjusted() < 7:
            return Printed(f"{decimal:f}")
        scale = Printed(self.power("10", _integer(decimal.adjusted())), Level.POWER)
        mantissa = f"{significant[0]}.{significant[1:]}".rstrip(".")
        return scale if mantissa == "1" else self.product([Printed(mantissa), scale])

    def _read(self, node: Read) -> Printed:
        head = self.name(node.name, scalar=not node.subs)
        return Printed(self.subscripted(head.text, node.subs), head.level) if node.subs else head

    def _delta(self, node: s.Delta) -> Printed:
        return Printed(self.subscripted("δ", node.subs))

    def _levicivita(self, node: s.LeviCivita) -> Printed:
        return Printed(self.subscripted("ε", node.subs))

    def _compare(self, node: Compare) -> Printed:
        return Printed(self.script(node.left) + self.RELATIONS[node.op] + self.script(node.right), Level.SUM)

    def _neg(self, node: Neg) -> Printed:
        return Printed(self.MINUS + self.at(node.body, Level.ENTRYWISE), Level.SUM)

    def _add(self, node: Add) -> Printed:
        first, *rest = node.terms
        texts = [self.print(first).text]
        for term in rest:
            sign, body = (self.MINUS, term.body) if isinstance(term, Neg) else ("+", term)
            texts += [sign if self.in_script else f" {BREAK}{sign} ", self.at(body, Level.ENTRYWISE)]
        return Printed("".join(texts), Level.SUM)

    def _mul(self, node: Mul) -> Printed:
        factors = self.ordered(node.factors)
        return self.quotient(factors, node.divisors) if node.divisors else self.factors(factors)

    def ordered(self, factors: Iterable[Node]) -> list[Node]:
        """Numbers come first, and sums last, where they need no brackets."""
        return sorted(factors, key=lambda factor: _is_open(factor) - isinstance(factor, Number))

    def _pow(self, node: s.Pow) -> Printed:
        return Printed(self.power(self.at(node.base, Level.ATOM), node.exponent), Level.POWER)

    def _call(self, node: Call) -> Printed:
        if s.is_array_call(node):
            return self._array_call(node)
        op = BUILTINS.get(node.name)
        if op and op.is_elementwise and self.layout(op) and not node.primes:
            return self.laid_out(op, self.print(node.args[0]))
        return self.named_call(node)

    def named_call(self, node: Call) -> Printed:
        primes = ["", "′", "″", "‴"][node.primes] if node.primes < 4 else "′" * node.primes
        return self.applied(self.function(node.name) + primes, *node.args)

    def _array_call(self, node: Call) -> Printed:
        is_whole = all(isinstance(sub, s.Colon) for sub in node.array.subs)
        value = self.laid_out(node.builtin, self.name(node.array.name) if is_whole else self.print(node.array))
        return Printed(self.subscripted(self.wrap(value, Level.ATOM), node.subs), Level.POWER) if node.subs else value

    def _reduce(self, node: Reduce) -> Printed:
        head, outer = self.operator(node), self.bound
        self.bound |= {index.name for index in node.indices}
        if node.op == "logsumexp":
            printed = self.applied(head, node.body)
        else:
            printed = Printed(f"{head} {self.at(node.body, Level.ENTRYWISE)}", Level.OPEN)
        self.bound = outer
        return printed

    def _softmax(self, node: s.Softmax) -> Printed:
        return self.applied(self.operator(node), node.body)

    def _where(self, node: s.Where) -> Printed:
        bracket = Printed(f"[{', '.join(self.print(cond).text for cond in node.conds)}]")
        if node.body == Number(1):
            return Printed(bracket.text, Level.OPEN)
        return Printed(self.product([bracket, Printed(self.at(node.body, Level.OPEN))]).text, Level.OPEN)

    def _pad(self, node: s.Pad) -> Printed:
        return self.applied(self.function("pad"), node.body)

    def _diff(self, node: Diff) -> Printed:
        counts = Counter(node.variables)
        variables = [
            self.PARTIAL + (self.print(read if count == 1 else s.Pow(read, Number(count))).text)
            for read, count in counts.items()
        ]
        return self.derivative(len(node.variables), isinstance(node, Direct), node.body, " ".join(variables))

    _direct = _diff


def _is_open(node: Node) -> bool:
    return isinstance(node, s.Where) or (isinstance(node, Reduce) and node.op != "logsumexp")


def _integer(value: int) -> Node:
    return Number(value) if value >= 0 else Neg(Number(-value))

"""Prints syntax as mathematics, in Unicode. The LaTeX printer keeps this layout, and changes the spelling."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from string import Template, digits

from ...ops import BUILTINS, Layout, Op
from .. import tree as s
from ..arithmetic import free_indices, hoisted, number
from ..tree import Call, Diff, Index, Mul, Node, Number, Read, Reduce
from .base import BREAK, Direct, Precedence, Printed, Printer, exact_decimal
from .naming import GREEK, NameStyle, lowered, raised

# The name and rank of a tensor that looks like a built-in symbol, and the node of that symbol.
_SYMBOLS = {
    (name, rank): kind
    for names, rank, kind in (("delta δ", 2, s.Delta), ("epsilon ε", 3, s.LeviCivita), ("pi π", 0, s.Pi))
    for name in names.split()
}


class UnicodePrinter(Printer):
    """Prints the nodes of one document, all of which it must see first: two names must never look alike."""

    MINUS, PARTIAL, DOT = "−", "∂", "·"
    RELATIONS = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}
    OPERATORS = {"sum": ("Σ", "Sigma", "∑"), "prod": ("Π", "Pi", "∏")}  # the last, if a tensor has that letter

    IS_READ_BACK = False  # whether a reader must be able to give the same tree back

    def __init__(self, document: Iterable[Node]) -> None:
        nodes = [node for root in document for node in root.walk()]
        reads = [node for node in nodes if isinstance(node, Read)]
        self.uses = Counter(read.name for read in reads)
        self.names = NameStyle(
            (read.name for read in reads if read.subs), (read.name for read in reads), self._reserved(nodes, reads)
        )
        self.can_lower = all(lowered(node.name) for node in nodes if isinstance(node, Index))
        self.in_scope: frozenset[str] = frozenset()  # the indices of the left side, and of the sums round this place

    def _reserved(self, nodes: Sequence[Node], reads: Sequence[Read]) -> list[str]:
        """The user's names that would be taken for Kronecker's delta, Levi-Civita's epsilon or the number π."""
        kinds = {type(node) for node in nodes}
        defined = {node.target.name for node in nodes if isinstance(node, s.Define)}
        alike = [(read.name, kind) for read in reads if (kind := _SYMBOLS.get((read.name, len(read.subs))))]
        return [name for name, kind in alike if kind in kinds or (self.IS_READ_BACK and name not in defined)]

    def side(self, node: Node, left: Node | None = None, hoist: bool = True) -> str:
        """One side of an equation, whose `left` side names the free indices.

        With `hoist`, factors move out of the sums that do not run over them. Every sum must then be explicit.
        """
        self.in_scope = frozenset(free_indices(left or node))
        return self.print(hoisted(node) if hoist else node).text

    # Spelling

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
        """A built-in of one argument, in the layout that its record gives: |x| or √x, or else name(x)."""
        layout = self.layout(op)
        if layout is None:
            return Printed(self.function(op.name) + self.brackets(argument.text))
        parts = {
            "x": argument.text,
            "atom": self.wrap(argument, Precedence.ATOM),
            "group": argument.text.replace(BREAK, ""),
        }
        text = Template(layout.template).substitute(parts, **self.delimiter_sizes(argument.text))
        return Printed(text, Precedence[layout.binds.upper()])

    def subscripted(self, head: str, subs: Sequence[Node]) -> str:
        low = None if "_" in head else lowered(self.run_together(subs))  # dh_2ₜ would seem to have two subscripts
        return head + (low if low is not None and self.can_lower else f"[{','.join(map(self.script, subs))}]")

    def run_together(self, subs: Sequence[Node]) -> str:
        """Subscripts, with commas only if one is longer than a letter."""
        texts = [self.script(sub) for sub in subs]
        return ("" if all(len(text) == 1 for text in texts) else ",").join(texts)

    def operator(self, node: Reduce | s.Softmax) -> str:
        """The sign of a reduction, with its indices and conditions."""
        letter, spelt, symbol = self.OPERATORS.get(node.op, (node.op, "", node.op))
        head = symbol if self.uses[letter] or self.uses[spelt] else letter
        if not node.conds:
            return self.subscripted(head, node.indices)
        return f"{head}[{','.join(map(self.script, node.indices))}: {', '.join(map(self.script, node.conds))}]"

    def times(self, left: Printed, right: Printed) -> str:
        """What stands between two factors."""
        if right.text[0] in digits or Precedence.QUOTIENT in (left.precedence, right.precedence):
            return f" {self.DOT} "
        return "" if self.in_script and left.text.isdigit() else " "

    def factor(self, node: Node, last: bool) -> Printed:
        """One of several factors. Only the last can be a Σ without brackets."""
        printed = self.print(node)
        bare = printed.precedence >= (Precedence.OPEN if last else Precedence.QUOTIENT) and not isinstance(node, Mul)
        return printed if bare else Printed(self.brackets(printed.text))

    def product(self, factors: Sequence[Printed]) -> Printed:
        if len(factors) == 1:
            return factors[0]
        text = factors[0].text + "".join(self.times(a, b) + b.text for a, b in zip(factors, factors[1:]))
        return Printed(text, min(Precedence.PRODUCT, *(factor.precedence for factor in factors)))

    def factors(self, nodes: Sequence[Node]) -> Printed:
        if len(nodes) == 1:
            return self.print(nodes[0])
        return self.product([self.factor(node, at == len(nodes)) for at, node in enumerate(nodes, 1)])

    def quotient(self, factors: list[Node], divisors: Sequence[Node]) -> Printed:
        """A Σ stands after the quotient, and not in its numerator: (1/N) Σᵢ xᵢ."""
        rest = [factors.pop()] if _is_open(factors[-1]) else []
        above, below = self.factors(factors or [Number(1)]), self.factors(divisors)
        slash = "/" if self.in_script or " " not in above.text + below.text else " / "
        text = self.wrap(above, Precedence.PRODUCT) + slash + self.wrap(below, Precedence.POWER)
        if rest:
            return self.product([Printed(self.brackets(text)), self.factor(rest[0], True)])
        return Printed(text, Precedence.QUOTIENT)

    def power(self, base: str, exponent: Node) -> str:
        if isinstance(exponent, Number) and exponent.value.denominator == 1:
            return base + raised(int(exponent.value))
        return f"{base}^{self.operand(exponent, Precedence.ATOM)}"

    def derivative(self, order: int, direct: bool, body: Node, variables: str) -> Printed:
        head = self.PARTIAL + (raised(order) if order > 1 else "⁺" * direct)
        return Printed(f"{head}{self.operand(body, Precedence.ATOM)}/{variables}", Precedence.QUOTIENT)

    # Nodes

    def _index(self, node: Index | s.Size) -> Printed:
        return self.name(node.name, scalar=True)

    _size = _index

    def _last(self, node: Node) -> Printed:
        return self.name("last")

    def _pi(self, node: Node) -> Printed:
        return Printed("π")

    def _number(self, node: Number) -> Printed:
        decimal = exact_decimal(node.value)
        if decimal is None:
            return self.quotient([Number(node.value.numerator)], [Number(node.value.denominator)])
        if -5 < decimal.adjusted() < 7:
            return Printed(f"{decimal:f}")
        scale = Printed(self.power("10", number(decimal.adjusted())), Precedence.POWER)
        mantissa = f"{decimal:e}".partition("e")[0]
        return scale if mantissa == "1" else self.product([Printed(mantissa), scale])

    def _read(self, node: Read) -> Printed:
        head = self.name(node.name, scalar=not node.subs)
        return Printed(self.subscripted(head.text, node.subs), head.precedence) if node.subs else head

    def _delta(self, node: s.Delta) -> Printed:
        return Printed(self.subscripted("δ", node.subs))

    def _levicivita(self, node: s.LeviCivita) -> Printed:
        return Printed(self.subscripted("ε", node.subs))

    def _mul(self, node: Mul) -> Printed:
        factors = self.ordered(node.factors)
        return self.quotient(factors, node.divisors) if node.divisors else self.factors(factors)

    def ordered(self, factors: Iterable[Node]) -> list[Node]:
        """Numbers come first, and sums last, where they need no brackets."""
        return sorted(factors, key=lambda factor: _is_open(factor) - isinstance(factor, Number))

    def _pow(self, node: s.Pow) -> Printed:
        return Printed(self.power(self.operand(node.base, Precedence.ATOM), node.exponent), Precedence.POWER)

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
        return (
            Printed(self.subscripted(self.wrap(value, Precedence.ATOM), node.subs), Precedence.POWER)
            if node.subs
            else value
        )

    def _reduce(self, node: Reduce) -> Printed:
        head, outer = self.operator(node), self.in_scope
        self.in_scope |= {index.name for index in node.indices}
        if node.op == "logsumexp":
            printed = self.applied(head, node.body)
        else:
            printed = Printed(f"{head} {self.operand(node.body, Precedence.ENTRYWISE)}", Precedence.OPEN)
        self.in_scope = outer
        return printed

    def _softmax(self, node: s.Softmax) -> Printed:
        return self.applied(self.operator(node), node.body)

    def _where(self, node: s.Where) -> Printed:
        bracket = Printed(f"[{self.with_commas(node.conds)}]")
        if node.body == Number(1):
            return Printed(bracket.text, Precedence.OPEN)
        return Printed(self.product([bracket, Printed(self.operand(node.body, Precedence.OPEN))]).text, Precedence.OPEN)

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
    """Whether it prints without a closing bracket, and so reaches to the end of its term."""
    return isinstance(node, s.Where) or (isinstance(node, Reduce) and node.op != "logsumexp")

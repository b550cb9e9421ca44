"""Reads the shape of one side of an equation as an expression of the notation."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

from ...errors import Span, TensorCalcError
from ...syntax import limits
from ...syntax import tree as s
from ..advice import too_deep, two_readings
from . import calls, sums, tensors
from .context import EquationReader
from .tree import Tex


class Expressions(EquationReader):
    """The reader of one equation."""

    _depth = 0

    def expression(self, node: Tex) -> s.Node:
        outer, self.term = self.term, node
        value = self.product(deque(node.factors))
        self.term = outer
        return value

    def product(self, pending: deque[Tex]) -> s.Node:
        """All the pending factors, multiplied."""
        factors: list[s.Node] = []
        divisors: list[s.Node] = []
        span, slash = pending[0].span.to(pending[-1].span), None
        while pending:
            sign = pending.popleft() if pending[0].kind in ("times", "slash") else None
            if sign and not (factors and pending):
                raise TensorCalcError(f"{sign.written} needs a factor on each side", sign.span, "Add the missing one.")
            if slash and not sign:
                fix = r"Write \frac{a}{b c} to divide by both, or \frac{a}{b} c to divide by the first."
                raise two_readings("a product after /", slash.span.to(pending[0].span), fix)
            slash = sign if sign and sign.kind == "slash" else None
            if not slash and (relations := sums.indicator(pending)):
                while pending and pending[0].kind == "times":
                    pending.popleft()
                if pending and pending[0].kind != "slash":  # it guards what follows it, or else what went before
                    factors.append(sums.guarded(self, relations, self.factor(pending, whole=True)))
                else:
                    factors, divisors = [sums.guarded(self, relations, _multiplied(factors, divisors, span))], []
            else:
                (divisors if slash else factors).append(self.factor(pending))
        return _multiplied(factors, divisors, span)

    def factor(self, pending: deque[Tex], whole: bool = False) -> s.Node:
        """The next factor, with all that it takes from those after it; or the `whole` rest of the term."""
        self._depth += 1
        if self._depth > limits.BRACKETS:
            raise too_deep(pending[0].span)
        value = self.product(pending) if whole else self._factor(pending.popleft(), pending)
        self._depth -= 1
        return value

    def _factor(self, node: Tex, pending: deque[Tex]) -> s.Node:
        if node.kind in ("negate", "operator", "d") and not pending:
            raise TensorCalcError(f"nothing follows {node.written}", node.span, "Add what it applies to.")
        if node.is_bracket() and node.script("_") and node.body.kind == "symbol":
            node = replace(node.body, scripts=node.body.scripts + node.scripts, span=node.span)
        if _may_be_a_row(node, pending) and not self.names.transposes(node, node.scripts[0].body, self.equation):
            fix = rf"Write every index for a transpose, or {node.written} \cdot {pending[0].written} for a power."
            raise two_readings(f"{node.written} before a factor", node.span, fix)
        match node.kind:
            case "negate":
                return s.Neg(self.factor(pending), span=node.span)
            case "operator":
                return sums.reduction(self, node.text, node, pending)
            case "d" if not node.scripts:
                return self._derivative(self.factor(pending, whole=not pending[0].is_bracket()), node.parts, node)
            case "symbol":
                return calls.call(self, node, pending) or tensors.tensor(self, node)
        return self.raised(self._group(node), node)

    def _group(self, node: Tex) -> s.Node:
        span = node.span
        match node.kind:
            case "number":
                return s.Number(limits.number(node.text, span), span=span)
            case "sum":
                return s.Add(tuple(map(self.expression, node.parts)), span=span)
            case "minus":
                return s.Neg(self.expression(node.body), span=span)
            case "product":
                return self.expression(node.bare)
            case "root":
                return s.Call("sqrt", (self.expression(node.body),), span=span)
            case "fraction":
                above, below = map(self.expression, node.parts)
                if isinstance(above, s.Mul) and node.body.kind == "product":
                    return s.Mul(above.factors, (*above.divisors, below), span=span)
                return s.Mul((above,), (below,), span=span)
            case "diff":
                return self._derivative(self.expression(node.body), node.parts[1:], node)
            case "cases":
                return sums.cases(self, node)
            case "bracket" if node.is_bracket():
                return self.expression(node.body)
            case "bracket" if node.text == "|":
                if tensors.is_whole_matrix(self, node.body):
                    return s.Call("det", (tensors.matrix(self, node.body),), span=span)
                return s.Call("abs", (self.expression(node.body),), span=span)
            case "bracket":
                fix = r"Write a squared norm as \sum_i x_i^2, and an inner product as \sum_i x_i y_i."
                raise TensorCalcError(f"{node.written} is matrix algebra without indices", span, fix)
        raise TensorCalcError(f"{node.written} is not one value", span, "Write one expression here.")

    def _derivative(self, body: s.Node, variables: tuple[Tex, ...], node: Tex) -> s.Diff:
        reads = []
        for variable in variables:
            read = tensors.tensor(self, variable) if variable.kind == "symbol" else None
            if not isinstance(read, s.Read):
                fix = "Give it a name in an equation of its own, and differentiate by that."
                raise TensorCalcError(f"{variable.written} is not one tensor", variable.span, fix)
            reads.append(read)
        return s.Diff(body, tuple(reads), span=node.span)


def _may_be_a_row(node: Tex, pending: deque[Tex]) -> bool:
    """Whether it is like the `(Xw - y)^T` that starts an inner product, or the `x^t` or `x^H` of `x^t A x`."""
    if not pending or len(node.scripts) != 1 or not (above := node.script("^")):
        return False
    is_latin = node.kind == "symbol" and len(node.text) == 1 and node.text != "e"
    return (
        (above.letter == "T" or (above.letter in ("t", "H") and node.bare in pending))
        and (is_latin or node.is_bracket("(", "["))
        and pending[0].kind in ("symbol", "bracket")
        and not any(part.kind == "_" for factor in (node, pending[0]) for part in factor.walk())
    )


def _multiplied(factors: list[s.Node], divisors: list[s.Node], span: Span) -> s.Node:
    if len(factors) > 1 or divisors:
        return s.Mul(tuple(factors), tuple(divisors), span=span)
    return factors[0] if factors else s.Number(1, span=span)

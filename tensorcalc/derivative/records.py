"""Turning the formulas in an operation's record, its `partials` and its `definition`, into nodes of the graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import ops
from ..algebra import build
from ..algebra.conditions import Cond, compare
from ..algebra.indices import Dim, Index, Sub
from ..algebra.nodes import ZERO, Apply, Expr, Node, Rational
from ..algebra.powers import Factor
from ..algebra.terms import Term
from ..ops import Op, Symbolic


def partial(node: Apply, position: int) -> Expr:
    """The derivative of an elementwise call by one of its arguments."""
    op = node.op
    if op.flat:
        return ZERO
    assert op.partials, f"{op} has no derivative"
    found = op.partials(*map(_given, (node.whole, *node.children)))
    return _FormulaReader().value(found[position] if op.arity > 1 else found)


def kink(node: Apply) -> Expr:
    """What is 0 where a call is not smooth: a - b for maximum(a, b)."""
    assert node.op.kink, f"{node.op} has no kink"
    return _FormulaReader().value(node.op.kink(*map(_given, node.children)))


def definition(op: Op, args: Sequence[Expr], expand: bool = False, limits: bool = True) -> Expr:
    """A call in terms of other operations.

    With `expand`, those of them that array libraries lack are written out too.
    Without `limits`, `absorb`, the product in which 0 * inf is 0, becomes a plain product.
    """
    assert op.definition, f"{op} has no definition"
    return _FormulaReader(expand, limits).value(op.definition(*map(_given, args)))


def array_partials(node: Apply) -> list[Term]:
    """The terms of the derivative of a function of an array by the array's entry at `node.bound`."""
    assert node.op.partials, f"{node.op} has no derivative"
    [body], _, bound, at = build.opened(node.whole)
    terms = []
    for formula in node.op.partials(Symbolic("given", (body, bound)), *map(_given, (*at, *node.bound))):
        reader = _FormulaReader()
        factors, conds = reader.factors(formula)
        terms.append(Term(1, {}, tuple(conds), tuple(reader.summed.values())).times(factors))
    return terms


def in_print(node: Node, children: list[Expr]) -> Expr | None:
    """A rule for `graph.rewrite`, which replaces the operations that are only for computing."""
    if not (isinstance(node, Apply) and node.op.in_print):
        return None
    entry = node.axes[-len(node.op.result_from) :]
    formula = node.op.in_print(Symbolic("given", (children[0], node.bound)), *map(_given, entry))
    return _FormulaReader().value(formula)


def _given(item: Expr | Sub) -> Symbolic:
    """A piece of the graph as a leaf of a formula."""
    return Symbolic("given", (item,))


class _FormulaReader:
    """Reads a `Symbolic` formula. `summed` collects the indices that it sums over."""

    def __init__(self, expand: bool = False, limits: bool = True) -> None:
        self.expand, self.limits = expand, limits
        self.summed: dict[Symbolic, Index] = {}

    def value(self, formula: Symbolic | Rational) -> Expr:
        if not isinstance(formula, Symbolic):
            return build.number(formula)
        match formula.head, formula.args:
            case "given", [Expr() as expr]:
                return expr
            case "+" | "-", _:
                return build.add(*self._summands(formula))
            case "*" | "/" | "**", _:
                return build.product(*self.factors(formula))
            case "[]", [array, *indices]:
                return self._entry(array, [self._index(index) for index in indices])
            case Op() as op, _ if not op.is_elementwise:
                return self._entry(formula, [])
            case Op() as op, args:
                return self._call(op, [self.value(arg) for arg in args])
        raise TypeError(f"{formula} is not a number")

    def _call(self, op: Op, args: list[Expr]) -> Expr:
        if op is ops.absorb and not self.limits:
            return build.mul(*args)
        if self.expand and op.definition and not op.arrays:
            return definition(op, args, self.expand, self.limits)
        return build.apply(op, *args)

    def _summands(self, formula: Any) -> list[Expr]:
        """The terms of a + b - c, so that they make one sum."""
        if not (isinstance(formula, Symbolic) and formula.head in ("+", "-")):
            return [self.value(formula)]
        left, right = formula.args
        return [*self._summands(left), build.scale(self.value(right), 1 if formula.head == "+" else -1)]

    def factors(self, formula: Any) -> tuple[list[Factor], list[Cond]]:
        """The factors and conditions of a product, not yet multiplied."""
        factors: list[Factor] = []
        conds: list[Cond] = []
        pending = [(formula, 1)]
        while pending:
            part, sign = pending.pop()
            head, args = (part.head, part.args) if isinstance(part, Symbolic) else (None, ())
            if head in ("*", "/"):
                pending += [(args[1], sign if head == "*" else -sign), (args[0], sign)]
            elif head == "**":
                factors.append((self.value(args[0]), sign * args[1]))
            elif head in (">", "!="):
                conds.append(compare(self._index(args[0]), head, self._index(args[1])))
            else:
                factors.append((self.value(part), sign))
        return factors, conds

    def _index(self, formula: Symbolic) -> Index:
        if formula.head == "summed":
            return self.summed.setdefault(formula, Index(self._index(formula.args[0]).dim))
        index: Index = formula.args[0]
        return index

    def _entry(self, array: Symbolic, at: Sequence[Index]) -> Expr:
        """An entry of the given array, or of a function of it such as inv(chol(A))."""
        if array.head == "given":
            body, bound = array.args
            return build.substitute(body, dict(zip(bound, at)))
        [argument] = array.args
        bound = [Index(dim) for dim in self._dims(argument)]
        return build.apply_to_array(array.head, self._entry(argument, bound), bound, at)

    def _dims(self, array: Symbolic) -> list[Dim]:
        if array.head == "given":
            return [index.dim for index in array.args[1]]
        dims = self._dims(array.args[0])
        return [dims[axis] for axis in array.head.result_from]

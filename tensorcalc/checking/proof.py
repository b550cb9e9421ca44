"""Proofs for all sizes: the difference of two tensors, multiplied out, is zero.

The algebra makes equal products one node, so expanding every bracket gives a normal form of the index structure.
What is left, if anything, may vanish by an identity of scalars, which SymPy settles.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from ..algebra import build, graph
from ..algebra.indices import Dim, Index
from ..algebra.nodes import Apply, Expr, Named, Node, Product, State, Sum
from ..algebra.terms import Term
from ..derivative import expand_functions
from ..ops import Op
from ..syntax import Program

StaysWhole: TypeAlias = Callable[[Node, bool], bool]
"""Whether a node stays whole, given whether it is in a recurrence. The fewer are opened, the shorter the proof."""

_MOST_PRODUCTS = 1500
_HIGHEST_POWER = 20
_MOST_OPERATIONS = 160
_MOST_SCALAR_TERMS = 4000


class _TooLong(Exception):
    pass


def proves(program: Program, left: str, right: str) -> bool:
    """Whether two definitions with the same axes are equal wherever both are defined. False means not known."""
    with program.algebra.lock:
        [difference] = expand_functions(
            [build.subtract(*(program.algebra.derived(name).body for name in (left, right)))]
        )
    derivatives = {"", left, right, *program.derivatives}

    def is_forward_definition(node: Node) -> bool:
        return isinstance(node, Named) and node.name not in derivatives

    policies: list[StaysWhole] = [
        lambda node, cyclic: cyclic or is_forward_definition(node),
        lambda node, cyclic: isinstance(node, State) or is_forward_definition(node),
        lambda node, cyclic: cyclic,
    ]
    remainders = []
    for stays_whole in policies:
        with contextlib.suppress(_TooLong):
            remainders.append(_expanded(difference, stays_whole))
            if not remainders[-1].coef:
                return True
    return any(map(_vanishes_as_scalars, dict.fromkeys(remainders)))


def _expanded(expr: Expr, stays_whole: StaysWhole) -> Expr:
    """The expression as a sorted sum of products, with its definitions written out but for those that stay whole."""
    budget = _MOST_PRODUCTS

    def rule(node: Node, children: list[Expr]) -> Expr | None:
        nonlocal budget
        if isinstance(node, Named):
            return children[0]
        if isinstance(node, Sum):
            return _sorted_sum(children)
        if not isinstance(node, Product):
            return None
        term = Term(1, {}, node.conds, node.bound).times(zip(children, node.op))
        sums = [base for base, p in term.factors.items() if isinstance(base.node, Sum) and p >= 1]
        if any(term.factors[base] > _HIGHEST_POWER for base in sums):
            raise _TooLong
        brackets = {base: build.summands(base) for base in sums}
        budget -= term.count_multiplied_out(brackets)
        if budget < 0:
            raise _TooLong
        return _sorted_sum([product.expr() for product in term.multiplied_out(brackets)])

    for _ in range(4):  # merging powers can uncover another bracket
        whole = {
            node: node.whole
            for component in graph.components([expr.node])
            for node in component
            if stays_whole(node, len(component) > 1)
        }
        before, [expr] = expr, graph.rewrite([expr], rule, whole)
        if expr == before:
            break
    return expr


def _sorted_sum(exprs: list[Expr]) -> Expr:
    terms = [term for expr in exprs for term in build.summands(expr)]
    return build.add(*sorted(terms, key=lambda term: term.order))


def _vanishes_as_scalars(expr: Expr) -> bool:
    """Whether the terms that are summed over the same sizes cancel entry by entry."""
    import sympy

    @functools.cache
    def symbol(key: Any) -> Any:
        return sympy.Dummy(real=True)

    @functools.cache
    def summed_index(dim: Dim, number: int) -> Index:
        """What every term calls its first, second, … summed index of this size."""
        return Index(dim)

    visits = itertools.count()

    def scalar(expr: Expr) -> Any:
        """One entry in SymPy. A read, a sum over indices or an unknown function becomes a symbol."""
        if next(visits) > 3 * _MOST_OPERATIONS:
            raise _TooLong
        node, coef = expr.node, sympy.Rational(expr.coef)
        if node.bound or not isinstance(node, Sum | Product | Apply):
            return coef * symbol(expr.unit)
        children, conds, _, _ = build.opened(expr)
        args = [scalar(child) for child in children]
        if isinstance(node, Sum):
            return coef * sympy.Add(*args)
        if isinstance(node, Product):
            return coef * sympy.Mul(*map(symbol, conds), *(a ** sympy.Rational(p) for a, p in zip(args, node.op)))
        known = _in_exponentials(node.op)
        return coef * (known(*args) if known else symbol((node.op, *map(sympy.expand, args))))

    groups: dict[frozenset[Index], Any] = {}
    try:
        for term in map(Term.of, build.summands(expr)):
            dims = [index.dim for index in term.bound]
            renaming = {i: summed_index(i.dim, dims[:at].count(i.dim)) for at, i in enumerate(term.bound)}
            factors = [
                scalar(build.substitute(base, renaming)) ** sympy.Rational(p) for base, p in term.factors.items()
            ]
            conds = [symbol(cond.renamed(renaming)) for cond in term.conds]
            key = frozenset(renaming.values())
            groups[key] = groups.get(key, 0) + sympy.Mul(sympy.Rational(term.coef), *factors, *conds)
        return all(_is_zero(sympy, total) for total in groups.values())
    except _TooLong:
        return False


def _is_zero(sympy: Any, expr: Any) -> bool:
    if sympy.count_ops(expr) > _MOST_OPERATIONS:
        return False
    expr = expr.replace(sympy.log, lambda arg: _logs_of_factors(sympy, arg))
    numerator = sympy.together(sympy.expand_power_exp(expr)).as_numer_denom()[0]
    return _most_terms(numerator) <= _MOST_SCALAR_TERMS and sympy.expand(numerator) == 0


def _logs_of_factors(sympy: Any, arg: Any) -> Any:
    """The logarithm of a positive product, whose factors need not be positive: log(x**2) is 2 log|x|, not 2 log(x)."""
    log_abs = sympy.Function("log_abs", real=True)

    def log_of(factor: Any) -> Any:
        base, exponent = factor.as_base_exp()
        if not exponent.is_real:
            return log_abs(factor)
        base = abs(base) if base.is_number else base
        return exponent * (sympy.expand_log(sympy.log(base)) if base.is_positive else log_abs(base))

    return sympy.Add(*map(log_of, sympy.Mul.make_args(sympy.factor(arg))))


def _most_terms(expr: Any) -> int:
    """A bound on the number of terms that expanding makes."""
    counts = [_most_terms(arg) for arg in expr.args]
    if expr.is_Pow and expr.exp.is_Rational:
        return math.comb(counts[0] + int(abs(expr.exp)), counts[0] - 1)
    return sum(counts) if expr.is_Add else math.prod(counts)


def _in_exponentials(op: Op) -> Callable[..., Any] | None:
    """An operation in SymPy, in as few functions as can be; or None if it is defined by cases, and so stays opaque."""
    import sympy

    if op.sympy is None:
        return None
    args = [sympy.Dummy(real=True) for _ in range(op.arity)]
    value = op.sympy(sympy, *args)
    if value.has(sympy.Piecewise, sympy.Heaviside, sympy.Max, sympy.Min):
        return None
    circular = [sympy.sin, sympy.cos, sympy.tan, sympy.sinh, sympy.cosh, sympy.tanh]
    value = value.rewrite(circular, sympy.exp).rewrite(sympy.erfc, sympy.erf)
    value = value.replace(sympy.Abs, lambda x: x * sympy.sign(x))
    return lambda *given: value.xreplace(dict(zip(args, given)))

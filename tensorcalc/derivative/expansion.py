"""Writing out the calls that stay whole while derivatives are taken: the user's functions, and defined operations."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

from ..algebra import build, graph, identities
from ..algebra.indices import Index
from ..algebra.nodes import ARGUMENT, ONE, Apply, Expr, Named, Node, Product
from ..ops import UserFunction
from ..ops.arithmetic import off_pole, off_zero
from ..ops.piecewise import only_nan
from .kinks import is_kink, source, unnamed_if_changed
from .records import definition, kink
from .singularities import Singularities
from .sweeps import Forward


def expand_functions(exprs: Iterable[Expr], formulas: Mapping[str, Expr] | None = None) -> list[Expr]:
    """The expressions in operations that array libraries have. `formulas` binds unknown functions; others stay.

    If it is None, the result is for a proof, and so loses the guards that act only at a pole or a NaN.
    """

    def rule(node: Node, args: list[Expr]) -> Expr | None:
        if isinstance(node, Product):
            return _with_shared_roots(node, args)
        if not isinstance(node, Apply):
            return None
        op = node.op
        if formulas is None and op in (off_zero, off_pole, only_nan):
            return definition(op, args)
        if not isinstance(op, UserFunction):
            return definition(op, args, expand=True) if op.definition and not op.arrays else None
        formula = op.formula or (formulas or {}).get(op.name)
        if formula is None:
            return None
        return instantiate(expand_functions([_derivative(formula, op.primes)], formulas)[0], args[0])

    return graph.rewrite(exprs, rule)


def _with_shared_roots(node: Product, bases: list[Expr]) -> Expr | None:
    """1 / sqrt(off_zero(s)) as 1 / off_zero(sqrt(s)), since the function itself has taken that root already."""
    factors = given = list(zip(bases, node.op))
    for base, p in given:
        if 2 * p == -1 and (square := identities.argument(base, off_zero)):
            divisor = build.apply(off_zero, build.power(square, -p))
            factors = [(divisor, -1) if factor == (base, p) else factor for factor in factors]
    return None if factors is given else build.product(factors, node.conds, node.bound)


def with_kinks_in_sight(expr: Expr) -> Expr:
    """The expression with each call of the user's written out whose kinks may cancel those of another call.

    After `function tail(u) = log1p(exp(-abs(u)))`, that is so in `relu(x) + tail(x)`.
    """
    calls = [node for node in graph.walk([expr.node]) if isinstance(node, Apply)]
    hiding = [node for node in calls if isinstance(node.op, UserFunction) and _has_kink(node.op)]
    if not hiding:
        return expr
    by_source: dict[Node, set[Hashable]] = {}  # f(x) and f'(x) count as one
    for node in hiding:
        by_source.setdefault(source(node.body), set()).add((node.op.name, node.body))
    for node in filter(is_kink, calls):
        by_source.setdefault(source(kink(node)), set()).add(node)
    opened = {node for node in hiding if len(by_source[source(node.body)]) > 1}

    def rule(node: Node, children: list[Expr]) -> Expr | None:
        if node in opened:
            return instantiate(expand_functions([build.apply(node.op, ARGUMENT)], {})[0], children[0])
        return unnamed_if_changed(node, children)

    return graph.rewrite([expr], rule)[0] if opened else expr


def _has_kink(function: UserFunction) -> bool:
    nodes = graph.walk([function.formula.node]) if function.formula else []
    return any(is_kink(node) or (isinstance(node.op, UserFunction) and _has_kink(node.op)) for node in nodes)


def _derivative(formula: Expr, order: int) -> Expr:
    """A derivative of a formula by its `ARGUMENT`."""
    for _ in range(order):
        terms = Forward(ARGUMENT.node, [ONE], {}).derivative(formula.node)
        terms = Singularities([formula.node], {}).mended(terms, ARGUMENT.node)
        formula = graph.replaced(formula, {formula.node: build.add(*terms)})
    return formula


def instantiate(formula: Expr, arg: Expr, order: int = 0) -> Expr:
    """A formula in `ARGUMENT`, or its derivative of some order, at `arg`."""
    fresh = {index: Index(index.dim) for index in arg.indices}  # nothing inside the formula can capture these

    def rule(node: Node, children: list[Expr]) -> Expr | None:
        # A helper that depends on the argument is written out, since it has no axes for the argument's indices.
        return children[0] if isinstance(node, Named) and children[0] != node.body else None

    [value] = graph.rewrite([_derivative(formula, order)], rule, {ARGUMENT.node: build.substitute(arg, fresh)})
    return build.substitute(value, {new: old for old, new in fresh.items()})

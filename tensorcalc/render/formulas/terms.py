"""Products laid out flat, and the length of an expression in print."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeGuard

from ...algebra import build, graph
from ...algebra.conditions import Cond, decide
from ...algebra.indices import Affine, Dim, Index, Lookup, Renaming, Sub, as_affine, atoms_in, rename
from ...algebra.nodes import ONE, Apply, Expr, Label, Named, Node, Product, Rational, Size, State, Sum, Tensor
from ...algebra.powers import Factor, Powers
from ...algebra.products import open_contraction

BRACKET = Label("()")
REMEMBERED = 4096  # the forms that are tried for one formula have most of their products in common

_product = functools.lru_cache(REMEMBERED)(build.product)


class Term(NamedTuple):
    """coef * Σ over `bound`, where all `conds` hold, of Π base ** exponent."""

    coef: Rational
    factors: dict[Expr, Rational]
    conds: tuple[Cond, ...] = ()
    bound: tuple[Index, ...] = ()

    @classmethod
    def of(cls, expr: Expr, inside: Callable[[Expr], Expr | None] = lambda base: None) -> Term:
        """The expression with nested products and sums over indices opened. `inside` may replace a base."""
        powers, bound = Powers([(expr, 1)]), list[Index]()
        while True:
            for base, exponent in powers.factors:
                if exponent == 1 and base.coef == 1 and isinstance(base.node, Product) and base.node.bound:
                    open_contraction(powers, base, bound)
                    break
                if (body := inside(base)) is not None:
                    del powers.exponents[base]
                    powers.multiply(body, exponent)
                    break
            else:
                return cls(powers.coef, powers.exponents, tuple(dict.fromkeys(powers.conds)), tuple(bound))

    def expr(self) -> Expr:
        return build.scale(_product(tuple(self.factors.items()), self.conds, self.bound), self.coef)

    def times(self, factors: Iterable[Factor], coef: Rational = 1) -> Term:
        powers = Powers(conds=self.conds)
        powers.exponents = dict(self.factors)
        for base, exponent in factors:
            powers.multiply(base, exponent)
        return Term(self.coef * coef * powers.coef, powers.exponents, tuple(dict.fromkeys(powers.conds)), self.bound)

    def renamed(self, renaming: Renaming) -> Term:
        """The term at other indices. A summed index that is renamed becomes free."""
        conds = tuple(cond.renamed(renaming) for cond in self.conds)
        empty = Term(self.coef, {}, conds, tuple(index for index in self.bound if index not in renaming))
        return empty.times((build.substitute(base, renaming), p) for base, p in self.factors.items())

    def uses(self, indices: Sequence[Index]) -> bool:
        items: list[Expr | Cond] = [*self.factors, *self.conds]
        return any(build.touches(item, indices) for item in items)

    def unpaired(self) -> list[Index]:
        """The summed indices that the summation rule would not sum."""
        above = [base for base, exponent in self.factors.items() if exponent > 0]
        uses = [index for base in above for index in base.indices]
        uses += [index for cond in self.conds if cond.op == "==" for index in cond.indices]
        traces = [base.subs for base in above if self.factors[base] == 1 and not isinstance(base.node, Apply | Sum)]
        return [i for i in self.bound if uses.count(i) < 2 and not any(subs.count(i) > 1 for subs in traces)]


@functools.lru_cache(REMEMBERED)
def flat(expr: Expr) -> Term:
    """`Term.of`, remembered. Equal expressions then share summed indices, so the two must not be multiplied."""
    return Term.of(expr)


def bulk(terms: Iterable[Expr]) -> int:
    """The number of factors and conditions in some terms, which is what it costs to work on them."""
    return sum(len(term.factors) + len(term.conds) for term in map(flat, terms))


def magnitude(value: Rational) -> Rational:
    return -value if value < 0 else value


def inverse(factors: Iterable[Factor]) -> list[Factor]:
    return [(base, -exponent) for base, exponent in factors]


def collected(terms: Iterable[Expr]) -> list[Expr]:
    """The terms with like ones merged."""
    total: dict[Expr, Rational] = {}
    for term in terms:
        total[term.unit] = total.get(term.unit, 0) + term.coef
    return [build.scale(unit, coef) for unit, coef in total.items() if coef]


def implied(cond: Cond, given: Iterable[Cond]) -> bool:
    return bool(decide(cond)) or any(cond == other or decide(cond, other) for other in given)


def least_size(cond: Cond) -> int | None:
    """n, if the condition says no more than that a size is at least n."""
    is_least = cond.op == ">=" and [(type(atom), a) for atom, a in cond.form.terms] == [(Dim, 1)]
    return -cond.form.const if is_least else None


def running(sub: Sub) -> Index | None:
    """The index of a subscript that is one index and a constant."""
    [(atom, a), *others] = as_affine(sub).terms or [(None, 0)]
    return atom if isinstance(atom, Index) and a == 1 and not others else None


def looked_up(sub: Sub) -> Lookup | None:
    """The lookup that is all of a subscript."""
    match sub:
        case Affine(0, ((Lookup() as lookup, 1),)):
            return lookup
    return None


def is_helper(node: Node) -> TypeGuard[Tensor]:
    return isinstance(node, Named | State) and not node.name


def is_bracket(node: Node) -> bool:
    """Whether the node only wraps its body: a `bracket`, or the start of a recurrence, which has no name to read."""
    return isinstance(node, Named) and node.name.endswith((")", "]"))


def is_constant(node: Node) -> bool:
    return isinstance(node, Size) or node is ONE.node


def bracket(expr: Expr) -> Expr:
    """The same value as one factor, which products will not take apart."""
    return build.read(build.labelled(BRACKET, expr.node.axes, expr.node.whole), expr.subs, expr.coef)


def body_of(expr: Expr) -> Expr:
    """What a read of a definition stands for."""
    return graph.replaced(expr, {expr.node: expr.node.body})


def printed_inside(node: Node) -> list[Node]:
    """The nodes that are written out where this one is."""
    return [] if isinstance(node, Tensor) and not is_bracket(node) else graph.below(node)


def reads_in(expr: Expr) -> Iterator[Expr | Lookup]:
    """Every read of a tensor that is written out with the expression, in the expression's own indices."""
    node = expr.node
    yield from (atom for atom in atoms_in(expr.subs) if isinstance(atom, Lookup))
    if isinstance(node, Tensor) and not is_bracket(node):
        yield expr
        return
    renaming = dict(zip(node.axes, expr.subs)) | {index: Index(index.dim) for index in node.bound}
    renaming |= zip(node.bound, expr.subs[len(expr.subs) - build.trailing(node) :])
    for cond in node.conds:
        yield from (atom for atom in atoms_in([rename(cond.form, renaming)]) if isinstance(atom, Lookup))
    for child in node.children:
        yield from reads_in(Expr(1, child.node, tuple([rename(sub, renaming) for sub in child.subs])))


_lengths: weakref.WeakKeyDictionary[Node, int] = weakref.WeakKeyDictionary()


def length(node: Node) -> int:
    """About how many names a reader meets in the node's formula."""
    if node not in _lengths:
        _lengths[node] = own_length(node) + sum(map(length, printed_inside(node)))
    return _lengths[node]


def nesting(node: Node) -> int:
    """How many sums stand within each other in the node's formula, outside functions."""
    inside = printed_inside(node) if isinstance(node, Sum | Product | Tensor) else []
    return isinstance(node, Sum) + max(map(nesting, inside), default=0)


def own_length(node: Node) -> int:
    if isinstance(node, Sum) or is_bracket(node) or (isinstance(node, Apply) and node.op.name == "pow"):
        return 0
    if not isinstance(node, Product):
        return 1
    deltas = sum(cond.op == "==" for cond in node.conds)
    term = Term(1, dict(node.factors), node.conds, node.bound)
    roots = sum(abs(exponent) == Fraction(1, 2) for exponent in node.op)
    return deltas + roots + bool(len(node.conds) > deltas or (node.bound and term.unpaired()))

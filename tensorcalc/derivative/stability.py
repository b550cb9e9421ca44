"""The derivation for computing, which mends schoolbook spellings before it differentiates them.

The `identities` change a formula, so they are few. These rewrites change only how it is computed:

- A logarithm meets the exponentials, the cosh or the normal tail inside it, also through definitions.
- 1 + erf(u), which cancels, is erfc(-u).
- In p * log(q), where q is p or a softmax, an entry with p = 0 adds nothing, even if its logit is -inf.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import cached_property

from .. import ops
from ..algebra import build, graph
from ..algebra.identities import argument, is_exponential_sum
from ..algebra.nodes import ONE, ZERO, Diff, Expr, Named, Node, Product, Rational, Reduce, Softmax, Sum
from ..algebra.powers import Factor, Powers
from ..algebra.terms import Term
from ..ops import stable
from . import exponentials
from .derivation import Derivation
from .expansion import instantiate

DEEPEST = 4  # how many definitions deep a rewrite looks
MOST_TERMS = 32  # that a product of sums of exponentials is multiplied out to

Split = tuple[Expr, Expr]
"""a and r, of a value exp(a) * r."""

_SPLITS: dict[ops.Op, Callable[[Expr], Split]] = {
    ops.exp: lambda u: (u, ONE),
    ops.cosh: lambda u: (build.apply(stable.log_cosh, u), ONE),
    ops.ndtr: lambda u: (build.apply(ops.log_ndtr, u), ONE),
    ops.erfc: lambda u: (
        build.apply(ops.log_ndtr, build.product([(build.scale(u, -1), 1), (build.number(2), Fraction(1, 2))])),
        build.number(2),
    ),
}

_COMPLEMENTS: dict[tuple[ops.Op, Rational], tuple[ops.Op, int]] = {
    (ops.erf, 1): (ops.erfc, -1),
    (ops.erf, -1): (ops.erfc, 1),
    (ops.erfc, Fraction(-1, 2)): (ops.erfc, -1),
    (ops.ndtr, -1): (ops.ndtr, -1),
}
"""(f, c): (g, sign) states that 1 + c * f(u) is |c| * g(sign * u)."""


class StableDerivation(Derivation):
    """The tensors of a spec with every diff worked out, in forms that are safe in floating point."""

    @cached_property
    def _bypassed(self) -> set[Node]:
        """The definitions whose bodies a rewrite reads in their place. A derivative by one of them must pin it."""
        return set()

    @cached_property
    def _written_with_erf(self) -> dict[Node, Expr]:
        """The spelling of each erfc that was made of 1 ± erf."""
        return {}

    def _can_perturb(self, node: Node) -> bool:
        return super()._can_perturb(node) and self.value(node).node not in self._bypassed

    def _rule(self, node: Node, children: list[Expr]) -> Expr | None:
        if isinstance(node, Diff) or any(isinstance(child.node, Diff) for child in children):
            return super()._rule(node, children)
        found = None
        if isinstance(node, Sum):
            found = self._normal_tail(children)
        elif isinstance(node, Product):
            found = self._product(Powers(zip(children, node.op), node.conds, node.bound))
        elif node.op is ops.log and (split := self._split(children[0], DEEPEST)):
            found = build.add(split[0], build.apply(ops.log, split[1]))
        elif node.op is ops.logaddexp:
            found = build.apply(stable.masked_logaddexp, *children)
        elif node.op is ops.log1p and (terms := self._terms(children[0], DEEPEST)):
            is_plain = children[0].node.op is ops.exp and children[0].coef in (1, -1)
            found = None if is_plain else exponentials.log1p(terms)
        elif node.op is ops.xlogy and children[1].node.op == "softmax":
            found = self._product(Powers([(children[0], 1), (build.apply(ops.log, children[1]), 1)]))
        elif isinstance(node.op, ops.UserFunction) and node.op.formula:
            found = build.apply(
                ops.user_function(node.op.name, node.op.primes, self.derive(node.op.formula)), *children
            )
        return found or super()._rule(node, children)

    def _body(self, expr: Expr, depth: int) -> Expr | None:
        """What a definition or a function of the spec stands for, if a rewrite may look inside it."""
        node = expr.node
        if not depth:
            return None
        if isinstance(node.op, ops.UserFunction) and node.op.formula:
            return build.scale(instantiate(node.op.formula, build.opened(expr).children[0], node.op.primes), expr.coef)
        if not isinstance(node, Named) or node.op.shift or node.op.symmetric:
            return None
        if any(pinned.op.name == node.name for pinned in self._pinned):
            return None
        return graph.replaced(expr, {node: node.body})

    # Logarithms

    def _split(self, expr: Expr, depth: int) -> Split | None:
        """The argument of a logarithm, with all that could overflow or underflow taken into an exponent."""
        node = expr.node
        if expr.coef != 1:
            found = self._split(expr.unit, depth)
            return found and (found[0], build.scale(found[1], expr.coef))
        if node.op in _SPLITS:
            return _SPLITS[node.op](*build.opened(expr).children)
        if is_exponential_sum(node):
            log = build.apply(ops.log, expr)
            is_pair = log.node.op is ops.logaddexp
            return build.apply(stable.masked_logaddexp, *build.opened(log).children) if is_pair else log, ONE
        if body := self._body(expr, depth):
            if found := self._split(body, depth - 1):
                self._bypassed.add(node)
            return found
        if isinstance(node, Product) and not node.bound and not node.conds:
            bases = build.opened(expr).children
            splits = [(self._split(base, depth) or (ZERO, base), p) for base, p in zip(bases, node.op)]
            exponent = build.add(*[build.scale(a, p) for (a, _), p in splits])
            return (exponent, build.product([(rest, p) for (_, rest), p in splits])) if exponent.coef else None
        terms = self._terms(expr, depth)
        return exponentials.shifted(terms) if terms else None

    def _terms(self, expr: Expr, depth: int) -> list[Term]:
        """The expression multiplied out as far as that brings exponentials into sight; nothing if it has none."""
        node, terms = expr.node, []
        if node.op is ops.exp:
            terms = [exponentials.as_term(expr)]
        elif body := self._body(expr, depth):
            if terms := self._terms(body, depth - 1):
                self._bypassed.add(node)
        elif isinstance(node, Sum):
            terms = [term for part in build.summands(expr) for term in self._terms(part, depth) or _plain(part)]
        elif isinstance(node, Product):
            terms = self._multiplied_out(expr, depth)
        return terms if any(exponentials.exponent_of(term).coef for term in terms) else []

    def _multiplied_out(self, product: Expr, depth: int) -> list[Term]:
        bases, conds, bound, _ = build.opened(product)
        factors = [(base, p, self._terms(base, depth)) for base, p in zip(bases, product.node.op)]
        if not any(parts for _, _, parts in factors):
            return []
        terms = [Term(product.coef, {}, tuple(conds), tuple(bound))]
        for base, p, parts in factors:
            if p == 1 and 0 < len(parts) * len(terms) <= MOST_TERMS:
                terms = [_times(term, part) for term in terms for part in parts]
            else:
                terms = [term.times([(parts[0].expr() if len(parts) == 1 else base, p)]) for term in terms]
        return [piece for term in terms for piece in exponentials.shiftable(term)] if bound else terms

    # Sums and products

    def _normal_tail(self, terms: list[Expr]) -> Expr | None:
        """A constant and a function that tends to its negative, as one of the `_COMPLEMENTS`."""
        constants = [term for term in terms if term.node is ONE.node and term.coef]
        if len(terms) != 2 or len(constants) != 1:
            return None
        [one], reads = constants, [term for term in terms if term not in constants]
        while body := self._body(reads[-1], DEEPEST + 1 - len(reads)):
            reads.append(body)
        call = reads.pop()
        op, ratio = call.node.op, Fraction(call.coef) / one.coef
        if (op, ratio) not in _COMPLEMENTS:
            return None
        self._bypassed.update(read.node for read in reads)
        [u] = build.opened(call).children
        complement, sign = _COMPLEMENTS[op, ratio]
        tail = build.apply(complement, build.scale(u, sign))
        if op is ops.erf:
            self._written_with_erf[tail.node] = build.subtract(ONE, build.apply(ops.erf, tail.node.body))
        return build.scale(tail, one.coef * abs(ratio))

    def _product(self, powers: Powers) -> Expr | None:
        factors = _with_zeros_absorbing([self._as_in_gelu(factor, powers) for factor in powers.factors])
        if factors == powers.factors:
            return None
        return build.scale(build.product(factors, powers.conds, powers.bound), powers.coef)

    def _as_in_gelu(self, factor: Factor, powers: Powers) -> Factor:
        """x * (1 + erf(x / sqrt(2))) keeps its erf, which compiled loops take several times faster than erfc."""
        base, p = factor
        if base.node not in self._written_with_erf or p != 1:
            return factor
        arrays = [part for part in Powers([(build.opened(base).children[0], 1)]).exponents if part.subs]
        is_gelu = len(arrays) == 1 and powers.exponents.get(arrays[0]) == 1
        return (graph.replaced(base, self._written_with_erf), p) if is_gelu else factor


def _plain(expr: Expr) -> list[Term]:
    return [exponentials.as_term(expr)] if expr.coef else []


def _times(left: Term, right: Term) -> Term:
    joined = left._replace(conds=(*left.conds, *right.conds), bound=(*left.bound, *right.bound))
    return joined.times(right.factors.items(), right.coef)


def _with_zeros_absorbing(factors: list[Factor]) -> list[Factor]:
    """The factors, such that a log-probability of -inf gives 0 where the probability or the target beside it is 0."""
    logits = {base.node.body.node for base, _ in factors if base.node.op == "softmax"}
    for log, power in factors:
        is_entropy = argument(log, ops.log) in dict(factors)
        if power < 0 or not (is_entropy or log.node in logits or _is_log_probability(log.node, DEEPEST)):
            continue
        others = [factor for factor in factors if factor[0] != log]
        weights = [(base, p) for base, p in others if p > 0 and base.subs and set(base.indices) <= set(log.indices)]
        # At a masked logit, the slope of a softmax is 0 as well. That by a target is truly infinite.
        if vanishing := [base for base, _ in weights if base.node.op in ("softmax", ops.exp)]:
            return [*others, (build.apply(stable.unless_zero, vanishing[0], log), power)]
        if weights and log.node not in logits:
            term = build.apply(stable.weighted, build.product(weights), build.power(log, power))
            return [*(factor for factor in others if factor not in weights), (term, 1)]
    return factors


def _is_log_probability(node: Node, depth: int) -> bool:
    """Whether the node is a log-softmax, or a sum such as log(t) - log_softmax(z) or z - logsumexp(z)."""
    if isinstance(node, Sum):
        parts = graph.below(node)
        normalises = any(_logits_of(part) in parts for part in parts)
        return normalises or any(_is_log_probability(part, depth) for part in parts)
    if isinstance(node, Named):
        return depth > 0 and _is_log_probability(node.body.node, depth - 1)
    return isinstance(node, Softmax) and node.op == "log_softmax"


def _logits_of(node: Node) -> Node | None:
    """z, if the node is logsumexp(z) or a name for it."""
    node = node.body.node if isinstance(node, Named) else node
    return node.body.node if isinstance(node, Reduce) and node.op == "logsumexp" else None

"""Working out every `diff` in a spec.

The spec as written keeps each definition behind its name. Here, those that could take part in a stabilising rule are
put in place, so that `log(y)` of a softmax `y` is a log-softmax. To differentiate by such a tensor it must keep its
name, so that derivative is taken in another `Derivation`, which pins it, and is then translated back.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .. import ops
from ..algebra import build, graph
from ..algebra.identities import is_exponential_sum
from ..algebra.indices import Index, rename
from ..algebra.nodes import ONE, Diff, Expr, Named, Node, Product, Size, Softmax, State, Tensor
from . import rules, signals
from .rules import Partial
from .seeding import Context, goes_forward, indices_of
from .sweeps import Forward, Reverse, Sweep, pull


class Derivation:
    """The derived values of a spec's tensors. `hints` names the tensor whose signal a helper is."""

    def __init__(self, pinned: frozenset[Node] = frozenset(), hints: dict[Node, str] | None = None) -> None:
        self.hints: dict[Node, str] = {} if hints is None else hints
        self._pinned = pinned
        self._values: dict[Node, Expr] = {}
        self._released: dict[Node, Expr] = {}
        self._sweeps: dict[tuple[type[Sweep], Node, Expr], Sweep] = {}
        self._others: dict[frozenset[Node], tuple[Derivation, dict[Node, Expr]]] = {}

    def derive(self, expr: Expr) -> Expr:
        """An expression of the spec as written, with every diff worked out."""
        return self._without_diff(graph.rewrite([expr], self._rule, self._values)[0])

    def value(self, node: Node) -> Expr:
        """What stands for a tensor in derived expressions, in its own axes: its name, or its body."""
        return self.derive(node.whole)

    def tensor(self, node: Node) -> Named:
        """A tensor as a definition of its own, whether or not others read it by name."""
        assert isinstance(node, Tensor)
        value = self.value(node)
        if isinstance(value.node, Named) and value.node.name == node.name:
            return value.node
        return build.labelled(node.op, node.axes, value)

    def plain_values(self, roots: Iterable[Node]) -> list[Expr]:
        """The value of each node below the roots that has no diff below it."""
        plain: dict[Node, None] = {}
        for group in graph.components(roots):
            reads = {child.node for node in group for child in node.children}.difference(group)
            if all(node in plain for node in reads) and not any(isinstance(node, Diff) for node in group):
                plain |= dict.fromkeys(group)
        return graph.rewrite([node.whole for node in plain], self._rule, self._values)

    def _rule(self, node: Node, children: list[Expr]) -> Expr | None:
        if isinstance(node, Diff):  # left for its parent, which may hold a seed
            return node.whole
        if any(isinstance(child.node, Diff) for child in children):
            if isinstance(node, Product):
                return self._product(node, children)
            children = [self._without_diff(child) for child in children]
        if isinstance(node, Named) and node not in self._pinned:
            if _is_revealing(children[0].node) and not node.op.symmetric:
                return children[0]
            return build.labelled(node.op._replace(free=node.op.free and not node.name), node.axes, children[0]).whole
        return graph.rebuild(node, children)

    def _without_diff(self, expr: Expr) -> Expr:
        return build.add(*self._differentiate(expr, Context(), set())) if isinstance(expr.node, Diff) else expr

    def _product(self, node: Product, children: list[Expr]) -> Expr:
        """Work out derivatives that something seeds first, since each may then seed another."""
        factors = list(zip(children, node.op))
        diffs = [base for base, exponent in factors if isinstance(base.node, Diff) and exponent == 1]
        plain = [
            (self._without_diff(base), exponent) for base, exponent in factors if exponent != 1 or base not in diffs
        ]
        context = Context(plain, list(node.conds), list(node.bound))
        while len(diffs) > 1:
            seeded = [d for d in diffs if _is_seeded(d, context, indices_of([o for o in diffs if o is not d]))]
            if not seeded:
                return context.around(*map(self._without_diff, diffs))
            diffs.remove(seeded[0])
            result = build.add(*self._differentiate(seeded[0], context, indices_of(diffs)))
            context.factors.append((result, 1))
        terms = self._differentiate(diffs[0], context, set()) if diffs else [ONE]
        return build.add(*map(context.around, terms))

    def _differentiate(self, diff: Expr, context: Context, elsewhere: set[Index]) -> list[Expr]:
        """The terms of a derivative. What it takes in as seeds is removed from the context."""
        of, *variables = sides = build.opened(diff).children
        if not all(variable.coef for variable in variables):
            return []
        view, translation = self._pinning([variable.node for variable in variables])
        variables = [view.derive(variable) for variable in variables]
        nodes = {variable.node for variable in variables}

        def seed_for(position: int) -> Context:
            others = elsewhere | indices_of([side for p, side in enumerate(sides) if p != position])
            return context.seed(sides[position], others)

        held = False

        def take(seed: Context) -> Context:
            nonlocal held
            context.remove(seed)
            elsewhere.update(seed.open_indices(ONE))
            if nodes.isdisjoint(graph.walk(base.node for base, _ in seed.factors)):
                return seed
            held = True
            return Context([(build.apply(ops.held, base), p) for base, p in seed.factors], seed.conds, seed.bound)

        terms = [take(seed_for(0)).around(view.derive(of))]
        for position in sorted(range(1, len(sides)), key=lambda p: -len(seed_for(p).open_indices(sides[p]))):
            variable, seed, total = variables[position - 1], seed_for(position), build.add(*terms)
            if goes_forward(total.indices, seed.open_indices(variable), bool(seed.bound)):
                terms = view._swept(Forward, variable, take(seed), total)
            else:
                terms = view._swept(Reverse, total, Context(), variable)
        if held:
            terms = graph.rewrite(
                terms, lambda node, children: children[0] if node.op is ops.held else None, self._released
            )
        if view is not self:
            terms = self._translate(terms, view, translation)
        return [build.scale(term, diff.coef) for term in terms]

    def _swept(self, direction: type[Sweep], start: Expr, seed: Context, end: Expr) -> list[Expr]:
        """Sweep from one side of a derivative, times its seed, and read the signal at the other."""
        opens = {index: signals.open_index(p, index.dim) for p, index in enumerate(seed.open_indices(start))}
        weights = [(build.substitute(base, opens), exponent) for base, exponent in seed.factors]
        source = Expr(1, start.node, tuple(rename(sub, opens) for sub in start.subs))
        first = pull(ONE, Partial(source, weights, [cond.renamed(opens) for cond in seed.conds], seed.bound))
        key = (direction, start.node, first)
        if key not in self._sweeps:
            terms = _symmetrised(start.node, [first]) if direction is Forward else [first]
            self._sweeps[key] = direction(start.node, terms, self.hints)
        terms = self._sweeps[key].signal(end.node)
        if direction is Reverse:
            terms = _symmetrised(end.node, terms)
        renaming = dict(zip(end.node.axes, end.subs)) | {slot: index for index, slot in opens.items()}
        return [build.scale(build.substitute(term, renaming), start.coef * end.coef) for term in terms]

    def _pinning(self, variables: Sequence[Node]) -> tuple[Derivation, dict[Node, Expr]]:
        """A derivation in which each variable is a tensor that can be nudged entry by entry, and the way back."""
        missing = frozenset(node for node in variables if not self._can_nudge(node))
        if not missing:
            return self, {}
        if missing not in self._others:
            self._others[missing] = Derivation(self._pinned | missing, self.hints), {}
        view, translation = self._others[missing]
        if all(map(view._can_nudge, variables)):
            return view, translation
        everything = frozenset(node for node in variables if isinstance(node, Named))
        return self._others.setdefault(everything, (Derivation(self._pinned | everything, self.hints), {}))

    def _can_nudge(self, node: Node) -> bool:
        assert isinstance(node, Tensor)
        value = self.value(node).node
        return isinstance(value, Tensor) and value.name == node.name and value.symmetries == node.symmetries

    def _translate(self, terms: list[Expr], view: Derivation, translation: dict[Node, Expr]) -> list[Expr]:
        for written, value in list(view._values.items()):
            if isinstance(written, Named | State) and value.node not in translation:
                own = isinstance(value.node, type(written)) and value.node.op[:3] == written.op[:3]
                if own and value == value.node.whole:
                    translation[value.node] = self.value(written)
        terms = graph.rewrite(terms, None, translation)
        for node, hint in list(self.hints.items()):
            if node in translation:
                self.hints.setdefault(translation[node].node, hint)
        return terms


def _is_seeded(diff: Expr, context: Context, elsewhere: set[Index]) -> bool:
    sides = build.opened(diff).children
    return any(context.seed(side, elsewhere | indices_of([s for s in sides if s is not side])).bound for side in sides)


def _symmetrised(variable: Node, terms: list[Expr]) -> list[Expr]:
    if not (isinstance(variable, Tensor) and variable.op.symmetric):
        return terms
    return [half for term in terms for half in rules.symmetrised(term, variable.axes)]


def _is_exponential(node: Node) -> bool:
    return node.op in (ops.exp, ops.sigmoid) or isinstance(node, Softmax) or is_exponential_sum(node)


def _is_revealing(node: Node) -> bool:
    """Whether a rule of `identities`, or the merging of powers, may need to see this body."""
    if _is_exponential(node) or node.op in (ops.det, ops.inv):
        return True
    if not isinstance(node, Product) or len(node.children) > signals.MOST_FACTORS:
        return False
    varying = [(base, p) for base, p in node.factors if not isinstance(base.node, Size) and base.node is not ONE.node]
    if node.bound:  # the numerator of a weighted softmax
        return len(varying) == 2 and any(base.node.op is ops.exp for base, _ in varying)
    arrays = [base.node for base, _ in varying if base.subs] or [base.node for base, _ in varying]
    has_root = any(p > 0 and p.denominator > 1 for _, p in varying)
    return has_root or (bool(arrays) and all(map(_is_exponential, arrays)))

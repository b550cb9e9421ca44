"""Working out every `diff` in a spec.

The spec as written keeps each definition behind its name. Here, those that an identity may need to see are inlined:
after `y[i] = softmax[i](z[i])`, `log(y[i])` becomes a log-softmax. But diff(L, y[i]) needs y as a node of its own. Such
a derivative is taken in a second `Derivation` that pins y, which keeps it behind its name, and is then translated back.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .. import ops
from ..algebra import build, graph
from ..algebra.identities import is_exponential_sum
from ..algebra.indices import Index, rename
from ..algebra.nodes import ONE, Diff, Expr, Named, Node, Product, Size, Softmax, State, Tensor
from . import records, rules
from .accumulation import MOST_FACTORS, open_index
from .expansion import with_kinks_in_sight
from .limits import with_limits
from .rules import Partial
from .seeding import Context, goes_forward, indices_of, is_seeded
from .singularities import Singularities
from .sweeps import Forward, Reverse, Sweep, pull_back


class Derivation:
    """The tensors of a spec with every diff worked out.

    For each helper that a sweep makes, `hints` has the name of the tensor whose adjoint or tangent it is.
    """

    def __init__(self, pinned: frozenset[Node] = frozenset(), hints: dict[Node, str] | None = None) -> None:
        self.hints: dict[Node, str] = {} if hints is None else hints
        self._pinned = pinned
        self._values: dict[Node, Expr] = {}
        self._without_held: dict[Node, Expr] = {}
        self._limits: dict[Node, Expr] = {}
        self._ready: dict[Node, Expr] = {}
        self._in_print: dict[Node, Expr] = {}
        self._sweeps: dict[tuple[type[Sweep], Node, Expr], Sweep] = {}
        self._singularities: dict[tuple[Node, ...], Singularities] = {}
        # The derivations that pin further tensors, each with its nodes' values in this one.
        self._pinning: dict[frozenset[Node], tuple[Derivation, dict[Node, Expr]]] = {}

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

    def in_print(self, tensor: Named) -> Named:
        """A result of `tensor` without the operations that are only for computing."""
        [body] = graph.rewrite([tensor.body], records.in_print, self._in_print)
        if body == tensor.body:
            return tensor
        self._pass_hints(self._in_print)
        return build.labelled(tensor.op, tensor.axes, body)

    def plain_values(self, roots: Iterable[Node]) -> list[Expr]:
        """The value of each node below the roots that has no diff below it."""
        plain: dict[Node, None] = {}
        for group in graph.components(roots):
            reads = {child.node for node in group for child in node.children}.difference(group)
            if all(node in plain for node in reads) and not any(isinstance(node, Diff) for node in group):
                plain |= dict.fromkeys(group)
        return graph.rewrite([node.whole for node in plain], self._rule, self._values)

    def _rule(self, node: Node, children: list[Expr]) -> Expr | None:
        """A node's value, given those of its children."""
        if isinstance(node, Diff):  # left for its parent, which may hold a seed
            return node.whole
        if any(isinstance(child.node, Diff) for child in children):
            if isinstance(node, Product):
                return self._product_with_diffs(node, children)
            children = [self._without_diff(child) for child in children]
        if isinstance(node, Named) and node not in self._pinned:
            if _is_worth_inlining(children[0].node) and not node.op.symmetric:
                return children[0]
            label = node.op._replace(free=False) if node.name else node.op  # it may now have its body's symmetries
            return build.labelled(label, node.axes, children[0]).whole
        return graph.rebuild(node, children)

    def _without_diff(self, expr: Expr) -> Expr:
        return build.add(*self._differentiate(expr, Context(), set())) if isinstance(expr.node, Diff) else expr

    def _product_with_diffs(self, node: Product, children: list[Expr]) -> Expr:
        """Work out the diffs that have a seed first, since each result may then seed another.

        In `v[k] * diff(y[k], h[j]) * diff(h[j], x[i])`, v seeds the first, and their product seeds the second.
        """
        factors = list(zip(children, node.op))
        diffs = [base for base, exponent in factors if isinstance(base.node, Diff) and exponent == 1]
        others = [(self._without_diff(base), p) for base, p in factors if p != 1 or base not in diffs]
        context = Context(others, list(node.conds), list(node.bound))
        while len(diffs) > 1:
            seeded = [d for d in diffs if is_seeded(d, context, indices_of([o for o in diffs if o is not d]))]
            if not seeded:
                return context.around(*map(self._without_diff, diffs))
            diffs.remove(seeded[0])
            result = build.add(*self._differentiate(seeded[0], context, indices_of(diffs)))
            context.factors.append((result, 1))
        terms = self._differentiate(diffs[0], context, set()) if diffs else [ONE]
        return build.add(*map(context.around, terms))

    def _differentiate(self, diff: Expr, context: Context, elsewhere: set[Index]) -> list[Expr]:
        """The terms of a derivative, by one sweep for each variable. Its seeds are removed from the context.

        `elsewhere` has the indices that other diffs in the same product use.
        """
        of, *variables = sides = build.opened(diff).children
        if not all(variable.coef for variable in variables):
            return []
        pinning, translation = self._for_variables([variable.node for variable in variables])
        variables = [pinning.derive(variable) for variable in variables]
        variable_nodes = {variable.node for variable in variables}
        holds_a_seed = False

        def seed_for(position: int) -> Context:
            others = elsewhere | indices_of([side for p, side in enumerate(sides) if p != position])
            return context.seed(sides[position], others)

        def take(seed: Context) -> Context:
            """A seed is constant even if it depends on a variable, as x[k] does in x[k] * diff(y[k], x[i])."""
            nonlocal holds_a_seed
            context.remove(seed)
            elsewhere.update(seed.open_indices(ONE))
            if variable_nodes.isdisjoint(graph.walk(base.node for base, _ in seed.factors)):
                return seed
            holds_a_seed = True
            return Context([(build.apply(ops.held, base), p) for base, p in seed.factors], seed.conds, seed.bound)

        terms = [take(seed_for(0)).around(pinning.derive(of))]
        most_open_first = sorted(range(1, len(sides)), key=lambda p: -len(seed_for(p).open_indices(sides[p])))
        for position in most_open_first:
            variable, seed, total = variables[position - 1], seed_for(position), build.add(*terms)
            total = pinning._ready_to_differentiate(total, variable.node)
            if goes_forward(total.indices, seed.open_indices(variable), bool(seed.bound)):
                terms = pinning._sweep(Forward, variable, take(seed), total)
            else:
                terms = pinning._sweep(Reverse, total, Context(), variable)
        if holds_a_seed:
            terms = graph.rewrite(terms, _release_held, self._without_held)
        if pinning is not self:
            terms = self._translated(terms, pinning, translation)
        return [build.scale(term, diff.coef) for term in terms]

    def _ready_to_differentiate(self, expr: Expr, variable: Node) -> Expr:
        """The expression with its limits put in and its kinks in sight, unless the variable would be lost in that."""
        if expr.node not in self._ready:
            self._ready[expr.node] = with_kinks_in_sight(graph.rewrite([expr.node.whole], with_limits, self._limits)[0])
        ready = graph.replaced(expr, self._ready)
        return ready if ready == expr or variable in graph.walk([ready.node]) else expr

    def _sweep(self, direction: type[Sweep], start: Expr, seed: Context, end: Expr) -> list[Expr]:
        """Sweep from one side of a derivative, times its seed, and read the adjoint or the tangent at the other."""
        to_open = {index: open_index(p, index.dim) for p, index in enumerate(seed.open_indices(start))}
        weights = [(build.substitute(base, to_open), exponent) for base, exponent in seed.factors]
        source = Expr(1, start.node, tuple(rename(sub, to_open) for sub in start.subs))
        first = pull_back(ONE, Partial(source, weights, [cond.renamed(to_open) for cond in seed.conds], seed.bound))
        key = (direction, start.node, first)
        if key not in self._sweeps:
            terms = _symmetrised(start.node, [first]) if direction is Forward else [first]
            self._sweeps[key] = direction(start.node, terms, self.hints)
        terms = self._sweeps[key].derivative(end.node)
        of, variable = (start.node, end.node) if direction is Reverse else (end.node, start.node)
        given = (of, *(base.node for base, _ in seed.factors))
        if given not in self._singularities:
            self._singularities[given] = Singularities(given, self.hints)
        terms = self._singularities[given].mended(terms, variable)
        if direction is Reverse:
            terms = _symmetrised(end.node, terms)
        renaming = dict(zip(end.node.axes, end.subs)) | {slot: index for index, slot in to_open.items()}
        return [build.scale(build.substitute(term, renaming), start.coef * end.coef) for term in terms]

    def _for_variables(self, variables: Sequence[Node]) -> tuple[Derivation, dict[Node, Expr]]:
        """A derivation in which each variable can be perturbed, and the table that translates its nodes into ours."""
        missing = frozenset(node for node in variables if not self._can_perturb(node))
        if not missing:
            return self, {}
        pinning, translation = self._also_pinning(missing)
        if all(map(pinning._can_perturb, variables)):
            return pinning, translation
        # Pinning one variable has changed the body of another, so that it is now inlined.
        return self._also_pinning(frozenset(node for node in variables if isinstance(node, Named)))

    def _also_pinning(self, nodes: frozenset[Node]) -> tuple[Derivation, dict[Node, Expr]]:
        if nodes not in self._pinning:
            self._pinning[nodes] = type(self)(self._pinned | nodes, self.hints), {}
        return self._pinning[nodes]

    def _can_perturb(self, node: Node) -> bool:
        """Whether a tensor is still a node of its own here, with no symmetry but those that it was declared with."""
        assert isinstance(node, Tensor)
        value = self.value(node).node
        return isinstance(value, Tensor) and value.name == node.name and value.symmetries == node.symmetries

    def _translated(self, terms: list[Expr], pinning: Derivation, translation: dict[Node, Expr]) -> list[Expr]:
        """Terms of another derivation, with each of the spec's tensors replaced by its value in this one."""
        for written, value in list(pinning._values.items()):
            if isinstance(written, Named | State) and value.node not in translation and _is_same_tensor(written, value):
                translation[value.node] = self.value(written)
        terms = graph.rewrite(terms, None, translation)
        self._pass_hints(translation)
        return terms

    def _pass_hints(self, translation: dict[Node, Expr]) -> None:
        for node, hint in list(self.hints.items()):
            if node in translation:
                self.hints.setdefault(translation[node].node, hint)


def _is_same_tensor(written: Tensor, value: Expr) -> bool:
    """Whether a tensor's value is still that tensor, and not its inlined body."""
    node = value.node
    same_label = isinstance(node, type(written)) and node.op._replace(free=written.op.free) == written.op
    return same_label and value == node.whole


def _release_held(node: Node, children: list[Expr]) -> Expr | None:
    return children[0] if node.op is ops.held else None


def _symmetrised(variable: Node, terms: list[Expr]) -> list[Expr]:
    """The symmetric part of the terms, if the variable is declared symmetric."""
    if not (isinstance(variable, Tensor) and variable.op.symmetric):
        return terms
    return [half for term in terms for half in rules.symmetrised(term, variable.axes)]


def _is_exponential(node: Node) -> bool:
    return node.op in (ops.exp, ops.sigmoid) or isinstance(node, Softmax) or is_exponential_sum(node)


def _is_worth_inlining(body: Node) -> bool:
    """Whether one of the `identities`, or the merging of powers, may need to see a definition's body.

    After `r = sqrt(s)`, r**2 must become s, whose derivative is finite at 0.
    """
    if _is_exponential(body) or body.op in (ops.det, ops.inv):
        return True
    if not isinstance(body, Product) or len(body.children) > MOST_FACTORS:
        return False
    varying = [(base, p) for base, p in body.factors if not isinstance(base.node, Size) and base.node is not ONE.node]
    if body.bound:  # the numerator of a weighted softmax
        return len(varying) == 2 and any(base.node.op is ops.exp for base, _ in varying)
    arrays = [base.node for base, _ in varying if base.subs] or [base.node for base, _ in varying]
    has_root = any(p > 0 and p.denominator > 1 for _, p in varying)
    return has_root or (bool(arrays) and all(map(_is_exponential, arrays)))

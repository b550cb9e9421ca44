"""Plans the graph a node at a time, with one method for each kind of node."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from .. import ops
from ..algebra import nodes
from ..algebra.build import is_plain, is_symmetric
from ..algebra.conditions import Cond
from ..algebra.graph import below, components, walk
from ..algebra.indices import Affine, Dim, Index, Renaming, rename
from ..algebra.nodes import Expr, Node
from . import plan
from .builder import PlanBuilder, Scaled, is_exact, magnitude, pruned
from .extents import Extents
from .layouts import preferred_orders
from .loops import ScanBuilder
from .plan import Operand, Plan
from .products import PlannedFactor, PlannedTerm, product
from .regions import Region
from .running import is_running_cond, running, running_exponentials
from .settings import Settings
from .sharing import Sharing
from .subscripts import has_lookup, mask, read
from .sums import added

Output = tuple[str, Expr, Sequence[Index]]
"""A name, an expression, and the indices of the result's axes."""

Read = tuple[Expr, nodes.Rational]
"""A factor of a product, and its exponent."""


def plan_graph(
    outputs: Sequence[Output],
    sizes: Mapping[Dim, int],
    integers: Mapping[str, tuple[Dim, ...]],
    settings: Settings,
    general: bool = False,
    native: bool = False,
    known: Sequence[tuple[str, Expr]] = (),
    assumed: Sequence[Affine] = (),
) -> Plan:
    """The plan for the outputs. `integers` gives the dims of the inputs that lookups read.

    A `general` plan is right for any sizes at which no `assumed` form is negative.
    A `native` one is for NumPy, so it may use forms that another library could not differentiate.
    A value that happens to be one of the `known` tensors gets its name.
    """
    extents = Extents(sizes, general, assumed)
    builder = PlanBuilder(extents, integers, settings, may_merge_divisors=not native and not general)
    groups = list(components([expr.node for _, expr, _ in outputs]))
    planner = _NodePlanner(builder, [node for group in groups for node in group], outputs, native)
    for group in groups:
        if len(group) > 1 or group[0] in below(group[0]):
            planner.cycle(group)
        else:
            planner.node(group[0])
    for name, expr in known:
        planner.recognise(name, expr)
    results = [(name, builder.arranged(planner.operand(expr), axes).value) for name, expr, axes in outputs]
    steps = pruned(builder.steps, [value for _, value in results])
    needed = set(plan.free_values(steps, [value for _, value in results]))
    inputs = {name: value for name, value in builder.inputs.items() if value in needed}
    for value in [*inputs.values(), *(value for step in plan.every_step(steps) for value in step.writes)]:
        extents.sizes |= {dim: extents[dim] for dim in value.dims}
    return Plan(inputs, steps, results, extents.sizes, extents.bounds, general, settings)


class _NodePlanner:
    """`done` has the value of each node that is planned. The method for a node is named after its class."""

    def __init__(self, builder: PlanBuilder, order: Sequence[Node], outputs: Sequence[Output], native: bool) -> None:
        self.builder, self.native = builder, native
        self.done: dict[Node, Scaled] = {}
        self.scan: ScanBuilder | None = None
        self.orders = preferred_orders(order)
        sharing = Sharing(order, [expr for _, expr, _ in outputs])
        self.private, self.deferred = sharing.private, sharing.deferred
        excluding = [node for node in order if not all(cond.pair for cond in node.conds)]
        calls: list[ops.Op] = [node.op for node in order if isinstance(node, nodes.Apply)]
        # A matrix that a condition may exclude can be singular without that being an error.
        self.excludable = set() if all(op.is_elementwise for op in calls) else set(walk(excluding))
        # The derivative of a maximum finds its position by comparing it with the entries.
        compares = any(op.jumps for op in calls)
        self.compared = {
            n.body.node for n in order if compares and isinstance(n, nodes.Reduce) and n.op in ("max", "min")
        }

    def node(self, node: Node) -> None:
        if node not in self.deferred and not self._is_running(node):
            scale, operand = getattr(self, type(node).__name__.lower())(node)
            self.done[node] = Scaled(scale, self._symmetrised(node, operand) if node in self.compared else operand)

    def _symmetrised(self, node: Node, operand: Operand) -> Operand:
        """The operand with the node's symmetries made exact.

        The maximum of G[i,j] may be looked for among the entries G[j,i], and must be found there despite rounding.
        """
        builder, time = self.builder, self.builder.time

        def image(of: Operand, order: Sequence[int]) -> Operand:
            return Operand(of.value, tuple(node.axes[order[label.key]] for label in of.labels))

        kept = [(order, sign) for order, sign in node.symmetries if not time or order[time.key] == time.key]
        for other in [image(operand, order) for order, sign in kept if sign > 0]:
            operand = builder.map(ops.maximum, operand, other)
        for order in [order for order, sign in kept if sign < 0][:1]:
            operand = builder.times(Fraction(1, 2), builder.map(ops.subtract, operand, image(operand, order)))
        return operand

    def cycle(self, group: Sequence[Node]) -> None:
        self.scan = scan = ScanBuilder(self.builder, group, self.orders)
        for node in scan.order():
            self.builder.time = scan.time[node]
            self.node(node)
        self.scan = None
        self.done |= scan.close({node: self.done[node] for node in group if node in self.done})

    def recognise(self, name: str, expr: Expr) -> None:
        """Give this name to the value of the expression, if the plan has that value and it has none."""
        if expr.node in self.done:
            scale, value, subs, *_ = self.factor(expr)
            if scale == 1 and not value.name and list(subs) == sorted(expr.indices, key=lambda index: index.key):
                value.name = name

    def axes(self, node: Node) -> list[Index]:
        return [axis for axis in node.axes if axis is not self.builder.time]

    def factor(self, expr: Expr, exponent: nodes.Rational = 1) -> PlannedFactor:
        """The value that an expression reads, and its subscripts."""
        earlier = self.scan.earlier(expr) if self.scan else None
        scale, operand = Scaled(1, earlier) if earlier else self.done.get(expr.node) or self._formed(expr.node)
        subs = dict(zip(expr.node.axes, expr.subs))
        at = [subs[label] for label in operand.labels]
        return PlannedFactor(expr.coef * scale, operand.value, at, exponent, expr.node in self.private)

    def scaled(self, expr: Expr) -> Scaled:
        """The value of an expression. A deferred node is planned now."""
        if expr.node not in self.deferred:
            scale, value, subs, _, _ = self.factor(expr)
            return Scaled(scale, read(self.builder, value, subs))
        axes = [index for index in expr.indices if index is not self.builder.time]
        if isinstance(expr.node, nodes.Product):
            return self.total([expr], axes, self._preferred(expr))
        renaming, sign = dict(zip(expr.node.axes, expr.subs)), 1 if expr.coef > 0 else -1
        terms = [_renamed(term, renaming)._replace(coef=sign * term.coef) for term in expr.node.children]
        scale, operand = self.total(terms, axes, self._preferred(expr))
        return Scaled(sign * expr.coef * scale, operand)

    def operand(self, expr: Expr) -> Operand:
        return self.builder.times(*self.scaled(expr))

    def input(self, node: nodes.Input) -> Scaled:
        operand = Operand(self.builder.input(node.name, node.dims), node.axes)
        if operand.value.kind == "integer":
            operand = self.builder.map(ops.real, operand)
        return Scaled(1, self._checked(node, operand))

    def named(self, node: nodes.Tensor) -> Scaled:
        scale, operand = self.scaled(node.body)
        if not is_exact(scale) or (node.op.symmetric or operand.value.kind == "number"):
            scale, operand = 1, self.builder.times(scale, operand)
        if scale == 1 and not operand.value.name and not node.op.shift:
            operand.value.name = node.name
        return Scaled(scale, self._checked(node, operand))

    state = named

    def _checked(self, node: nodes.Tensor, operand: Operand) -> Operand:
        """The value of a tensor, after a check of its symmetry if that was declared."""
        if not node.op.symmetric or self.builder.time in node.axes[-2:]:
            return operand
        operand = self.builder.arranged(operand, node.axes[-2:])
        return self.builder.emit(plan.Symmetric, operand.labels, (operand,), node.name)

    def size(self, node: nodes.Size) -> Scaled:
        return Scaled(1, self.builder.number(1, [(node.op, 1)]))

    def levicivita(self, node: nodes.LeviCivita) -> Scaled:
        orders = itertools.permutations(range(len(node.axes)))
        entries = tuple((p, (-1) ** sum(a > b for a, b in itertools.combinations(p, 2))) for p in orders)
        return Scaled(1, self.builder.emit(plan.Table, node.axes, (), entries))

    def sum(self, node: nodes.Sum) -> Scaled:
        return self.total(node.children, self.axes(node), self.orders.get(node, ()))

    def product(self, node: nodes.Product) -> Scaled:
        axes = self.axes(node)
        return added(self.builder, self.scan, [self._product(node.whole, axes)], axes, self.orders.get(node, ()))

    def total(self, terms: Sequence[Expr], axes: Sequence[Index], preferred: Sequence[Index]) -> Scaled:
        return added(self.builder, self.scan, (self._term(expr, axes) for expr in terms), axes, preferred)

    def _term(self, expr: Expr, axes: Sequence[Index]) -> PlannedTerm:
        """One term of a sum. A product under conditions is added only where they hold, even if it is shared."""
        node = expr.node
        if node in self.deferred:
            return self._product(expr, axes)._replace(private=True)
        if isinstance(node, nodes.Product) and node.conds and is_plain(node, expr.subs):
            (scale, operand), subs, pass_conds, _ = self._product(expr.unit, axes)
            return PlannedTerm(Scaled(scale * expr.coef, operand), subs, pass_conds)
        return PlannedTerm(self.scaled(expr), private=node in self.private)

    def _product(self, expr: Expr, axes: Sequence[Index]) -> PlannedTerm:
        """A product as a term of a sum over `axes`."""
        scale, reads, conds, bound = self._with_deferred(expr)

        def term(reads: Sequence[Read], *more: PlannedFactor, also: Sequence[Cond] = ()) -> PlannedTerm:
            factors = [*(self.factor(*read) for read in reads), *more]
            return product(self.builder, scale, factors, [*conds, *also], axes, bound, self._preferred(expr))

        # A sum over a running softmax is a running sum of exponentials, divided by their running total.
        softmaxes = [(x, p) for x, p in reads if self._is_running(x.node) and is_plain(x.node, x.subs) and x.coef == 1]
        if not (bound and [p for _, p in softmaxes] in ([1], [2], [1, 1])):
            return term(reads)
        parts = [self._running_softmax(*read) for read in softmaxes]
        others, factors = [read for read in reads if read not in softmaxes], [f for _, *pair in parts for f in pair]
        fast = term(others, *factors, also=[cond for cond, _, _ in parts])
        if fast.subs is not None:
            return term(reads)
        times = self.builder.times
        return PlannedTerm(Scaled(1, self.builder.fallback(times(*fast.scaled), lambda: times(*term(reads).scaled))))

    def _with_deferred(self, expr: Expr) -> tuple[nodes.Rational, list[Read], list[Cond], list[Index]]:
        """The scale, factors, conditions and summed indices of a product and of the contractions deferred to it.

        Nothing is simplified here, as it would be by `Term.of`: each factor must stay a node that has been planned.
        """
        scale: nodes.Rational = 1
        pending = [expr]
        reads: list[Read] = []
        conds: list[Cond] = []
        bound: list[Index] = []
        for coef, node, subs in pending:
            fresh = [Index(index.dim) for index in node.bound]
            renaming = dict(zip((*node.axes, *node.bound), (*subs, *fresh)))
            scale, bound = scale * coef, bound + fresh
            conds += [cond.renamed(renaming) for cond in node.conds]
            for child, exponent in node.factors if isinstance(node, nodes.Product) else [(node.body, 1)]:
                if child.node in self.deferred:
                    pending.append(_renamed(child, renaming))
                else:
                    reads.append((_renamed(child, renaming), exponent))
        return scale, reads, conds, bound

    def _is_running(self, node: Node) -> bool:
        """Whether the node is a running softmax: a large one over j <= i or the like, of a body that lacks i.

        As a matrix it is quadratic, but its readers can often do with running sums, which are linear.
        """
        if not (isinstance(node, nodes.Softmax) and node.op == "softmax" and self.native and not self.scan):
            return False
        if len(node.bound) != 1 or len(node.conds) != 1:
            return False
        [j], [cond] = node.bound, node.conds
        if len(cond.indices) != 2 or has_lookup(cond.form) or not is_running_cond(cond, j, node.body.indices):
            return False
        shorter = min(self.builder.extents[index.dim] for index in cond.indices)
        return shorter**2 > self.builder.settings.largest_plain_mask

    def _formed(self, node: Node) -> Scaled:
        """A running softmax as a whole matrix, for a reader that cannot take it apart."""
        assert isinstance(node, nodes.Softmax)
        time, self.builder.time = self.builder.time, None
        whole, self.builder.time = self.softmax(node), time
        return whole

    def _running_softmax(self, expr: Expr, power: nodes.Rational) -> tuple[Cond, PlannedFactor, PlannedFactor]:
        """A running softmax, to a power, as a condition and two factors: its exponentials, over their totals."""
        node = expr.node
        renaming = dict(zip((*node.axes, *node.bound), (*expr.subs, expr.subs[-1])))
        j, cond = expr.indices[-1], self.builder.extents.cond(node.conds[0].renamed(renaming))
        _, weights, totals = running_exponentials(self.builder, self.operand(_renamed(node.body, renaming)), j, cond, 1)
        return cond, PlannedFactor(1, *weights, power, False), PlannedFactor(1, *totals, -power, False)

    def _preferred(self, expr: Expr) -> list[Index]:
        subs = dict(zip(expr.node.axes, expr.subs))
        return [sub for axis in self.orders.get(expr.node, ()) if isinstance(sub := subs[axis], Index)]

    def apply(self, node: nodes.Apply) -> Scaled:
        builder, op = self.builder, node.op
        if not op.is_elementwise:
            return Scaled(1, self._of_array(node))
        if op.reference and not op.arity:
            return Scaled(1, builder.number(op.reference()))
        if op is ops.sigmoid and self.native:
            return Scaled(1, self._sigmoid(self.scaled(node.body)))
        args = [self.operand(child) for child in node.children]
        if op.is_user:
            argument = builder.spread(args[0], ())
            return Scaled(1, builder.emit(plan.Call, argument.labels, (argument,), op))
        return Scaled(1, builder.map(op, *args))

    def _sigmoid(self, argument: Scaled) -> Operand:
        """1 / (1 + exp(-u)). Those of u and -u share the exponential, and both are accurate in both tails."""
        builder, one = self.builder, self.builder.number(1)
        size = builder.times(magnitude(argument.scale), argument.operand)
        falling = builder.map(ops.exp, builder.times(-1, size))
        odds = falling if argument.scale > 0 else builder.map(ops.divide, one, falling)
        return builder.map(ops.divide, one, builder.map(ops.add, odds, one))

    def reduce(self, node: nodes.Reduce) -> Scaled:
        builder = self.builder
        region = Region(builder, node.bound, node.conds)
        region.use_band_offsets(node.bound)
        region.narrow()
        neutral = builder.number({"prod": 1, "min": math.inf}.get(node.op, -math.inf))
        if region.empty:
            return Scaled(1, neutral)
        body = self.operand(_renamed(node.body, region.moved))

        def masked(conds: Sequence[Cond]) -> Operand:
            return builder.map(ops.where, mask(builder, conds), body, neutral) if conds else body

        def entry_by_entry() -> Operand:
            if node.op != "logsumexp":
                return builder.fold(node.op, masked(region.conds), region.indices)
            shift, _, _, total = self._exponentials(masked(region.conds), region.indices)
            return builder.map(ops.add, builder.map(ops.log, total), shift)

        # Over j <= i and the like, a product or a logsumexp can be a running one.
        for cond, j in itertools.product(region.conds, region.indices):
            others = [other for other in region.conds if other is not cond]
            if not is_running_cond(
                cond, j, [*body.labels, *region.indices, *(i for other in others for i in other.indices)]
            ):
                continue
            if node.op == "prod":
                terms = builder.fold("prod", masked(others), [index for index in region.indices if index is not j])
                return Scaled(1, running(builder, "prod", terms, j, cond))
            is_large = builder.extents.volume(cond.indices) > builder.settings.largest_plain_mask
            if node.op == "logsumexp" and region.indices == [j] and is_large and self.native and not self.scan:
                shift, _, total = running_exponentials(builder, masked(others), j, cond, 0)
                return Scaled(
                    1, builder.fallback(builder.map(ops.add, builder.map(ops.log, total), shift), entry_by_entry)
                )
        return Scaled(1, entry_by_entry())

    def _exponentials(self, body: Operand, over: Sequence[Index]) -> tuple[Operand, Operand, Operand, Operand]:
        """A shift that keeps exp from overflowing, the shifted body, its exponential, and their sum."""
        builder = self.builder
        body = builder.spread(body, over)
        shift = builder.map(ops.finite, builder.fold("max", body, over))
        shifted = builder.map(ops.subtract, body, shift)
        weights = builder.map(ops.exp, shifted)
        return shift, shifted, weights, builder.fold("sum", weights, over)

    def softmax(self, node: nodes.Softmax) -> Scaled:
        builder = self.builder
        over = node.axes[-len(node.bound) :]
        renaming = dict(zip(node.bound, over))
        body = self.operand(_renamed(node.body, renaming))
        region = Region(builder, over, [cond.renamed(renaming) for cond in node.conds])
        if region.empty:
            return Scaled(1, builder.number(0))
        if region.conds:
            body = builder.map(ops.where, mask(builder, region.conds), body, builder.number(-math.inf))
        _, shifted, weights, total = self._exponentials(body, over)
        # The total is at least 1, unless every entry is -inf. Then all have the weight 0, and not 0 / 0.
        total = builder.map(ops.maximum, total, builder.number(Fraction(1, 2)))
        if node.op == "softmax":
            result = builder.map(ops.divide, weights, total)
        else:
            result = builder.map(ops.subtract, shifted, builder.map(ops.log, total))
        if region.conds:
            result = builder.map(ops.where, mask(builder, region.conds), result, builder.number(0))
        return Scaled(1, result)

    def _of_array(self, node: nodes.Apply) -> Operand:
        """Two steps: the factorisation, which other functions of this array share, and this function of it."""
        builder, body, op = self.builder, node.body, node.op
        assert op.factorisation and op.arrays, f"the record of {op} needs a `factorisation` and `arrays`"
        array = builder.spread(self.operand(body), node.bound)
        axes = list(node.bound)
        if op.commutes_with_transpose:  # so the matrix may be taken as it lies in memory
            axes = [label for label in array.labels if label in node.bound]
        array = builder.arranged(array, axes)
        name = body.node.name if isinstance(body.node, nodes.Tensor) else ""
        guarded = node in self.excludable and any(index not in node.bound for index in body.indices)
        details = op.factorisation, is_symmetric(body, node.bound), name, guarded
        factors = builder.emit(plan.Factorise, array.labels, (array,), *details, kind="factors")
        batch = factors.labels[: -len(axes)]
        result = builder.emit(plan.Call, [*batch, *(axes[axis] for axis in op.result_from)], (factors,), op)
        own = {node.bound[axis]: label for axis, label in zip(op.result_from[::-1], node.axes[::-1])}
        return Operand(result.value, tuple(own.get(label, label) for label in result.labels))


def _renamed(expr: Expr, renaming: Renaming) -> Expr:
    return Expr(expr.coef, expr.node, tuple([rename(sub, renaming) for sub in expr.subs]))

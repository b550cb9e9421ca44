"""Which of the user's names a formula may use, and what each stands for.

A forward definition has no diff behind it, and any formula may use it. An adjoint is a first derivative by a defined
tensor, such as `e[i] = diff(L, p[i])`, and the other derivatives of L may use it.
"""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from ... import ops
from ...algebra import build, graph
from ...algebra.nodes import ONE, Expr, Node, Tensor
from ...algebra.terms import Term
from ...syntax import Program, unparse
from ...syntax import tree as s
from ..pieces import body_of, is_helper
from ..terms import TermCache
from .patterns import Pattern

NEAREST_ADJOINTS = 12


class NamedValue(NamedTuple):
    """`value`, an expression that reads the tensor `name`, equals `body`."""

    name: str
    value: Expr
    body: Expr


class Catalogue:
    """Named values, filed by node so that a formula can look them up.

    `whole` has the nodes that equal a name as they stand. `patterns` has the sums and products, which may also be
    part of a larger one; each is filed under its rarest node.
    """

    def __init__(self, entries: Iterable[NamedValue], cache: TermCache) -> None:
        self.whole: dict[Node, tuple[str, Expr]] = {}
        self.patterns: dict[Node, list[Pattern]] = {}
        patterns = []
        for name, value, body in entries:
            if (whole := solved(value, body)) is not None:
                self.whole.setdefault(body.node, (name, whole))
            terms = build.summands(body)
            is_one_factor = len(terms) < 2 and Term.of(body.unit).factors == {body.unit: 1}
            if (whole is None or not is_one_factor) and (pattern := Pattern.of(name, value, terms, cache)):
                patterns.append(pattern)
        counts = Counter(node for pattern in patterns for node in pattern.nodes)
        for pattern in patterns:
            rarest = min(pattern.nodes, key=lambda node: (not is_helper(node), counts[node]))
            self.patterns.setdefault(rarest, []).append(pattern)


def solved(value: Expr, body: Expr) -> Expr | None:
    """The body's node in terms of the value that equals the body, if the two have the same axes.

    From y[i] = 2 * tanh(x[i]), the node tanh(x) is y / 2.
    """
    node = body.node
    if not node.children or (isinstance(node, Tensor) and not is_helper(node)):
        return None
    if not build.is_plain(node, body.subs) or len(body.subs) != len(value.indices):
        return None
    renaming = dict(zip(body.indices, node.axes))
    return build.scale(build.substitute(value, renaming), 1 / Fraction(body.coef))


class WrittenDiff(NamedTuple):
    """One diff in a statement: what it is `of`, what it is `by`, and the other tensors there, which seed it."""

    of: str
    by: tuple[str, ...]
    seeds: frozenset[str]


class Definitions:
    """What all the formulas of one program need to know of its definitions."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.cache = TermCache()
        self.position = {name: at for at, group in enumerate(program.order) for name in group}
        self.diffs = {name: _diffs_in(program.definitions[name]) for name in program.derivatives}
        self.level: dict[str, int] = {}
        """How many diffs deep a definition is. Nothing depends on a derivative whose level is as high as its own."""
        for group in program.order:
            below = [self.level.get(used, 0) for name in group for used in self._uses(name)]
            self.level |= dict.fromkeys(group, max(below, default=0) + any(name in self.diffs for name in group))

        forward = [self.entry(name) for name in program.definitions if not self.level[name]]
        hidden = [form for entry in forward for form in self._hidden_forms(entry)]
        self.forward = Catalogue([*forward, *hidden], self.cache)
        self.bodies = {entry.body.node for entry in forward}
        self.forward_nodes = set(graph.walk(self.bodies))

        self._derivatives_of: dict[str, list[str]] = {}  # in the order of their variables
        for name in sorted(self.diffs, key=self._variable_position):
            if len(self.diffs[name]) == 1:
                self._derivatives_of.setdefault(self.diffs[name][0].of, []).append(name)
        self._adjoints: dict[str, Catalogue] = {}

    def _uses(self, name: str) -> list[str]:
        """The tensors that a definition reads, also through the formulas of functions."""
        used = list(self.program.uses[name])
        for other in used:
            if other in self.program.functions:
                used += [more for more in self.program.uses.get(other, ()) if more not in used]
        return used

    def entry(self, name: str) -> NamedValue:
        node = self.program.algebra.derived(name)
        return NamedValue(name, node.whole, node.body)

    @cached_property
    def _called(self) -> set[str]:
        """The functions that the user has written."""
        nodes = [node for statement in self.program.definitions.values() for node in statement.walk()]
        return {node.name for node in nodes if isinstance(node, s.Call)}

    def _hidden_forms(self, entry: NamedValue) -> list[NamedValue]:
        """1 - p, log(p) and log(1 - p), where the identities turn them into nodes that do not show p.

        After p = sigmoid(z), 1 - p is held as sigmoid(-z).
        """
        name, value, body = entry
        op = body.node.op
        if body.coef != 1 or op not in (ops.sigmoid, "softmax", ops.det):
            return []
        forms = [NamedValue(name, build.subtract(ONE, value), build.subtract(ONE, body))] if op is ops.sigmoid else []
        if ops.log.name in self._called:
            forms += [NamedValue(name, build.apply(ops.log, a), build.apply(ops.log, b)) for _, a, b in [entry, *forms]]
        return forms

    def _variable_position(self, name: str) -> int:
        """Where the earliest variable of a derivative stands among the definitions; -1 for an input."""
        return min((self.position.get(by, -1) for diff in self.diffs[name] for by in diff.by), default=-1)

    def is_adjoint(self, name: str) -> bool:
        [diff] = self.diffs[name]
        return len(diff.by) == 1 and diff.by[0] in self.position

    def may_reuse(self, root: str, name: str) -> bool:
        """Whether the formula of `root` may read `name`: an adjoint or a lower derivative of the same result."""
        [other] = self.diffs[name]
        if name == root or self.level[name] > self.level[root]:
            return False
        for own in self.diffs[root]:
            is_lower = Counter(other.by) < Counter(own.by)
            is_first_order = len(own.by) == len(self.diffs[root]) == 1
            seeds_agree = other.seeds == own.seeds or not (other.seeds or is_first_order)
            if own.of == other.of and seeds_agree and (is_lower or self.is_adjoint(name)):
                return True
        return False

    def adjoints(self, of: str) -> Catalogue:
        """The named adjoints of one result, if a helper of the reverse sweep holds them."""
        if of not in self._adjoints:
            entries = [self.entry(name) for name in self._derivatives_of.get(of, ()) if self.is_adjoint(name)]
            self._adjoints[of] = Catalogue((entry for entry in entries if main_helper(entry.body)), self.cache)
        return self._adjoints[of]

    def related(self, root: str) -> list[str]:
        """The derivatives to look for, written out, in a formula: those it reads, lower ones and the next adjoints."""
        found = [name for name in self._uses(root) if self.level.get(name) and name != root]
        for diff in self.diffs[root]:
            names = self._derivatives_of.get(diff.of, [])
            after = bisect.bisect_right(names, self._variable_position(root), key=self._variable_position)
            lower = [name for name in names[:after] if not self.is_adjoint(name)] if len(diff.by) > 1 else []
            found += [name for name in [*lower, *names[after : after + NEAREST_ADJOINTS]] if self.may_reuse(root, name)]
        return list(dict.fromkeys(found))


def main_helper(body: Expr) -> Expr | None:
    """The helper u, if a derivative is u[i,j] times only scalars and conditions. A sweep leaves most adjoints so."""
    term = Term.of(body)
    arrays = [base for base in term.factors if base.subs or is_helper(base.node)]
    if len(arrays) != 1 or term.bound:
        return None
    [array] = arrays
    return (
        array if term.factors[array] == 1 and is_helper(array.node) and build.is_plain(array.node, array.subs) else None
    )


def with_main_helper_opened(body: Expr) -> Expr:
    inner = main_helper(body)
    return Term.of(body).times([(inner, -1), (body_of(inner), 1)]).expr() if inner else body


def _diffs_in(define: s.Define) -> list[WrittenDiff]:
    diffs, seeds, stack = [], set(), [define.body]
    while stack:
        node = stack.pop()
        if isinstance(node, s.Diff):
            diffs.append(node)
        elif isinstance(node, s.Read):
            seeds.add(node.name)
        else:
            stack += node.children()
    found = []
    for diff in diffs:
        of = diff.body.name if isinstance(diff.body, s.Read) else unparse(diff.body)
        found.append(WrittenDiff(of, tuple(variable.name for variable in diff.variables), frozenset(seeds)))
    return found


class UsableNames:
    """The names that the formulas of some `roots`, the derivatives being printed, may use."""

    def __init__(self, definitions: Definitions, roots: Sequence[str]) -> None:
        self.definitions, self.roots = definitions, roots
        # Roots that differ only in their variables may use the same adjoints, so one of each kind is asked.
        self._roots_by_result: dict[str, dict[tuple[int, tuple[WrittenDiff, ...]], str]] = {}
        for root in roots:
            diffs = definitions.diffs[root]
            kind = (definitions.level[root], tuple(diff._replace(by=("",) * len(diff.by)) for diff in diffs))
            for diff in diffs:
                self._roots_by_result.setdefault(diff.of, {}).setdefault(kind, root)
        self._adjoints = [definitions.adjoints(of) for of in self._roots_by_result]
        self._lowest_level = min(definitions.level[root] for root in roots)

    def _may_use(self, adjoint: str) -> bool:
        definitions = self.definitions
        roots = self._roots_by_result[definitions.diffs[adjoint][0].of].values()
        is_fellow_root = adjoint in roots and len(self.roots) > 1
        is_wanted = is_fellow_root or any(definitions.may_reuse(root, adjoint) for root in roots)
        return is_wanted and definitions.level[adjoint] <= self._lowest_level

    def whole(self, node: Node) -> Expr | None:
        """The node in terms of a name, if it has one."""
        if node in self.definitions.forward.whole:
            return self.definitions.forward.whole[node][1]
        found = [known.whole[node] for known in self._adjoints if node in known.whole] if is_helper(node) else []
        return next((value for name, value in found if self._may_use(name)), None)

    def patterns(self, nodes: Iterable[Node]) -> list[Pattern]:
        """The patterns that are filed under these nodes."""
        nodes = list(dict.fromkeys(nodes))
        forward = [pattern for node in nodes for pattern in self.definitions.forward.patterns.get(node, ())]
        adjoints = [pattern for known in self._adjoints for node in nodes for pattern in known.patterns.get(node, ())]
        return forward + [pattern for pattern in adjoints if self._may_use(pattern.name)]

    @cached_property
    def _upstream(self) -> set[str]:
        uses = self.definitions.program.uses
        return {name for group in graph.strongly_connected(self.roots, lambda n: uses.get(n, ())) for name in group}

    def is_upstream(self, name: str) -> bool:
        """Whether the roots depend on this tensor."""
        return name in self._upstream

"""Which of the user's names a formula may use, and what each stands for."""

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
from ...syntax import Program, unparse
from ...syntax import tree as s
from ..pieces import body_of, is_helper
from ..terms import Term
from .patterns import Pattern

NEAREST_SIGNALS = 12


class Catalogue:
    """Values of names: `whole` nodes, in their own axes, and patterns, each filed under its rarest node."""

    def __init__(self, entries: Iterable[tuple[str, Expr, Expr]]) -> None:
        """Each entry is a name, an expression that reads it, and what that expression equals."""
        self.whole: dict[Node, tuple[str, Expr]] = {}
        self.patterns: dict[Node, list[Pattern]] = {}
        patterns = []
        for name, value, body in entries:
            if (whole := solved(value, body)) is not None:
                self.whole.setdefault(body.node, (name, whole))
            if whole is None or Term.of(body.unit).factors != {body.unit: 1} or len(build.summands(body)) > 1:
                patterns.append(Pattern.of(name, value, build.summands(body)))
        counts = Counter(node for pattern in patterns if pattern for node in pattern.nodes)
        for pattern in filter(None, patterns):
            rarest = min(pattern.nodes, key=lambda node: (not is_helper(node), counts[node]))
            self.patterns.setdefault(rarest, []).append(pattern)


def solved(value: Expr, body: Expr) -> Expr | None:
    """The body's node in terms of the value that equals the body, if the two have the same axes."""
    node = body.node
    if not node.children or (isinstance(node, Tensor) and not is_helper(node)):
        return None
    if not build.is_plain(node, body.subs) or len(body.subs) != len(value.indices):
        return None
    renaming = dict(zip(body.indices, node.axes))
    return build.scale(build.substitute(value, renaming), 1 / Fraction(body.coef))


class Derivative(NamedTuple):
    """One diff in a statement: what it is `of`, what it is `by`, and the other tensors there, which seed it."""

    of: str
    by: tuple[str, ...]
    seeds: frozenset[str]


class Definitions:
    """What the formulas of one program have in common."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.position = {name: at for at, group in enumerate(program.order) for name in group}
        self.diffs = {name: _derivatives(program.definitions[name]) for name in program.derivatives}
        self.level: dict[str, int] = {}
        """How many diffs deep a definition is. Nothing depends on a derivative whose level is as high as its own."""
        for group in program.order:
            below = [self.level.get(used, 0) for name in group for used in self._uses(name)]
            self.level |= dict.fromkeys(group, max(below, default=0) + any(name in self.diffs for name in group))
        forward = [name for name in program.definitions if not self.level[name]]
        self.forward = Catalogue([*map(self.entry, forward), *(e for name in forward for e in self._spellings(name))])
        self.bodies = {program.algebra.derived(name).body.node for name in forward}
        self.forward_nodes = set(graph.walk(self.bodies))
        self._passes: dict[str, list[str]] = {}
        for name in sorted(self.diffs, key=self._depth):
            if len(self.diffs[name]) == 1:
                self._passes.setdefault(self.diffs[name][0].of, []).append(name)
        self._cores: dict[str, Catalogue] = {}

    def _uses(self, name: str) -> list[str]:
        """The tensors that a definition reads, also through the formulas of functions."""
        used = list(self.program.uses[name])
        for other in used:
            if other in self.program.functions:
                used += [more for more in self.program.uses.get(other, ()) if more not in used]
        return used

    def entry(self, name: str) -> tuple[str, Expr, Expr]:
        node = self.program.algebra.derived(name)
        return name, node.whole, node.body

    @cached_property
    def _calls(self) -> set[str]:
        nodes = [node for statement in self.program.definitions.values() for node in statement.walk()]
        return {node.name for node in nodes if isinstance(node, s.Call)}

    def _spellings(self, name: str) -> list[tuple[str, Expr, Expr]]:
        """1 - p, log(p) and log(1 - p), which the algebra holds as nodes that do not show p."""
        _, value, body = self.entry(name)
        is_det = body.node.op is ops.det and ops.logdet.name not in self._calls
        if body.coef != 1 or not (body.node.op is ops.sigmoid or body.node.op == "softmax" or is_det):
            return []
        pairs = [(value, body)]
        if body.node.op is ops.sigmoid:
            pairs.append((build.subtract(ONE, value), build.subtract(ONE, body)))
        logs = [(build.apply(ops.log, a), build.apply(ops.log, b)) for a, b in pairs if ops.log.name in self._calls]
        return [(name, *pair) for pair in [*pairs[1:], *logs]]

    def _depth(self, name: str) -> int:
        """Where the earliest variable of a derivative stands among the definitions; -1 for an input."""
        return min((self.position.get(by, -1) for diff in self.diffs[name] for by in diff.by), default=-1)

    def is_signal(self, name: str) -> bool:
        [diff] = self.diffs[name]
        return len(diff.by) == 1 and diff.by[0] in self.position

    def may_reuse(self, root: str, name: str) -> bool:
        """Whether `name`, a derivative of something that `root` differentiates too, is a signal or a lower one."""
        [other] = self.diffs[name]
        if name == root or self.level[name] > self.level[root]:
            return False
        for own in self.diffs[root]:
            lower = Counter(other.by) < Counter(own.by)
            seeded = other.seeds == own.seeds or (not other.seeds and len(own.by) + len(self.diffs[root]) > 2)
            if own.of == other.of and seeded and (lower or self.is_signal(name)):
                return True
        return False

    def cores(self, of: str) -> Catalogue:
        """The signals of one result that are held in a helper of the backward pass."""
        if of not in self._cores:
            entries = [self.entry(name) for name in self._passes.get(of, ()) if self.is_signal(name)]
            self._cores[of] = Catalogue(entry for entry in entries if core(entry[2]))
        return self._cores[of]

    def nearby(self, root: str) -> list[str]:
        """The derivatives to look for, written out, in a formula: those it reads, lower ones and the next signals."""
        found = [name for name in self._uses(root) if self.level.get(name) and name != root]
        for diff in self.diffs[root]:
            names = self._passes.get(diff.of, [])
            after = bisect.bisect_right(names, self._depth(root), key=self._depth)
            lower = [name for name in names[:after] if not self.is_signal(name)] if len(diff.by) > 1 else []
            found += [name for name in [*lower, *names[after : after + NEAREST_SIGNALS]] if self.may_reuse(root, name)]
        return list(dict.fromkeys(found))


def core(body: Expr) -> Expr | None:
    """The one helper that a signal is made of, apart from scalars and conditions."""
    term = Term.of(body)
    arrays = [base for base in term.factors if base.subs or is_helper(base.node)]
    if len(arrays) != 1 or term.bound or term.factors[arrays[0]] != 1 or not is_helper(arrays[0].node):
        return None
    return arrays[0] if build.is_plain(arrays[0].node, arrays[0].subs) else None


def opened_core(body: Expr) -> Expr:
    inner = core(body)
    return Term.of(body).times([(inner, -1), (body_of(inner), 1)]).expr() if inner else body


def _derivatives(define: s.Define) -> list[Derivative]:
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
        found.append(Derivative(of, tuple(variable.name for variable in diff.variables), frozenset(seeds)))
    return found


class Names:
    """The names open to the formulas of some roots."""

    def __init__(self, definitions: Definitions, roots: Sequence[str]) -> None:
        self.definitions, self.roots = definitions, roots
        self._readers: dict[str, dict[tuple[int, tuple[Derivative, ...]], str]] = {}
        for root in roots:
            diffs = definitions.diffs[root]
            kind = (definitions.level[root], tuple(diff._replace(by=("",) * len(diff.by)) for diff in diffs))
            for diff in diffs:
                self._readers.setdefault(diff.of, {}).setdefault(kind, root)
        self._cores = [definitions.cores(of) for of in self._readers]
        self._lowest = min(definitions.level[root] for root in roots)

    def _is_open(self, name: str) -> bool:
        readers = self._readers[self.definitions.diffs[name][0].of].values()
        usable = any(
            self.definitions.may_reuse(root, name) or (root == name and len(self.roots) > 1) for root in readers
        )
        return usable and self.definitions.level[name] <= self._lowest

    def whole(self, node: Node) -> Expr | None:
        """The node in terms of a name."""
        if node in self.definitions.forward.whole:
            return self.definitions.forward.whole[node][1]
        found = [cores.whole[node] for cores in self._cores if node in cores.whole] if is_helper(node) else []
        return next((value for name, value in found if self._is_open(name)), None)

    def patterns(self, nodes: Iterable[Node]) -> list[Pattern]:
        nodes = list(dict.fromkeys(nodes))
        forward = [pattern for node in nodes for pattern in self.definitions.forward.patterns.get(node, ())]
        signals = [pattern for cores in self._cores for node in nodes for pattern in cores.patterns.get(node, ())]
        return forward + [pattern for pattern in signals if self._is_open(pattern.name)]

    @cached_property
    def _upstream(self) -> set[str]:
        uses = self.definitions.program.uses
        return {name for group in graph.strongly_connected(self.roots, lambda n: uses.get(n, ())) for name in group}

    def is_upstream(self, name: str) -> bool:
        return name in self._upstream

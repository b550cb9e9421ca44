"""Einstein's summation convention: finds where each repeated index is summed, and refuses what is unclear.

An index that is not on the left must be *paired*: it stands in two factors of a product, or twice in one tensor. It is
summed round the smallest such product or tensor. So `y[i] = W[i,j] * x[j] + b[i]` becomes
`y[i] = sum[j](W[i,j] * x[j]) + b[i]`, and `y = x[j]` is refused.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable
from typing import TypeVar

from .. import ops
from ..errors import TensorCalcError
from . import limits
from . import tree as s
from .advice import underscored
from .arithmetic import renamed
from .printer import unparse

S = TypeVar("S", bound=s.Node)


class UnpairedIndex(TensorCalcError):
    """The span is an index that is neither free nor summed."""


def explicit(statement: S) -> S:
    """The statement with a sum[…] for every paired index. All its bare subscripts must be indices."""
    summation = _Summation(statement)
    if isinstance(statement, s.Claim):
        free = claim_indices(statement)
        return statement.map(lambda side: summation.with_sums(side, free))
    if isinstance(statement, s.Define | s.Formula):
        free = summation.uses(statement.target) if isinstance(statement, s.Define) else {}
        return statement.replace(body=summation.with_sums(statement.body, free))  # type: ignore[return-value]
    return statement


def implicit(statement: S) -> S:
    """The inverse of `explicit`: the statement without each sum[…] that the convention would put back."""
    if not isinstance(statement, s.Define | s.Claim | s.Formula):
        return statement
    if isinstance(statement, s.Define) and isinstance(statement.body, s.Add):  # no sum reaches across these terms
        body = statement.body.map(lambda term: implicit(statement.replace(body=term)).body)
        return statement.replace(body=body)
    wanted = _with_sorted_indices(statement)
    sums = [node for node in statement.walk() if _may_be_implicit(node)]
    dropped: set[int] = set()

    def without(node: s.Node) -> s.Node:
        inner = node.map(without)
        return inner.body if isinstance(inner, s.Reduce) and id(node) in dropped else inner

    trials = [sums] if sums else []
    while trials:  # drop them all if the meaning stays the same; otherwise try each half
        trial = trials.pop()
        dropped.update(map(id, trial))
        with contextlib.suppress(TensorCalcError):
            if _with_sorted_indices(explicit(statement.map(without))) == wanted:
                continue
        dropped.difference_update(map(id, trial))
        if half := len(trial) // 2:
            trials += trial[half:], trial[:half]
    return statement.map(without)  # type: ignore[return-value]


def _may_be_implicit(node: s.Node) -> bool:
    """Whether it is a plain sum of a product or a tensor, in which each of its indices stands twice."""
    if not isinstance(node, s.Reduce) or node.op != "sum" or node.conds or not _may_pair(node.body):
        return False
    counts = Counter(part.name for part in node.body.walk() if isinstance(part, s.Index))
    return all(counts[index.name] > 1 for index in node.indices)


def _has_subscripts(node: s.Node) -> bool:
    return s.is_entry(node) or isinstance(node, s.Diff)


def _may_pair(node: s.Node) -> bool:
    return isinstance(node, s.Mul) or _has_subscripts(node)


def _with_sorted_indices(node: s.Node) -> s.Node:
    """The node with the indices of each reduction in one order."""
    node = node.map(_with_sorted_indices)
    return node.replace(indices=tuple(sorted(node.indices, key=unparse))) if isinstance(node, s.Reduce) else node


def claim_indices(claim: s.Claim) -> dict[str, s.Index]:
    """The free indices of a claim. In `claim diff(x[j] * x[j], x[i]) == …`, that is i alone: j is summed."""
    left, summation = claim.left, _Summation(claim)
    if not _has_subscripts(left):
        fix = "Define it on a line of its own, name[i] = …, and claim name[i] == …"
        raise TensorCalcError("the left side of a claim must be one tensor or one diff(…)", left.span, fix)
    inner = left.body if isinstance(left, s.Diff) and not _has_subscripts(left.body) else None
    paired = [name for name in summation.uses(inner) if summation.pairs(inner, name)] if inner else []
    return {name: index for name, index in summation.uses(left).items() if name not in paired}


def _subscripts(node: s.Node) -> list[s.Node]:
    """The subscripts of one tensor or diff."""
    match node:
        case s.Read(_, subs) | s.Delta(subs) | s.LeviCivita(subs):
            return list(subs)
        case s.Call() if s.is_array_call(node):
            return [*node.array.subs, *node.subs]
        case s.Pad() | s.Diff():
            return [sub for child in node.children() for sub in _subscripts(child)]
    return []


class _Summation:
    """Applies the convention to one statement. `unpaired` collects the indices that it cannot sum."""

    def __init__(self, statement: s.Node) -> None:
        self.statement = statement
        self._uses: dict[int, dict[str, s.Index]] = {}
        self.unpaired: dict[str, s.Index] = {}

    def uses(self, node: s.Node) -> dict[str, s.Index]:
        """The first use of each index that the node does not bind itself."""
        if type(node) is s.Index:
            return {node.name: node}
        found = self._uses.get(id(node))
        if found is not None:
            return found
        if isinstance(node, s.Reduce | s.Softmax):
            found = self._merged([*node.conds, node.body])
            _check_bound(node, found)
            for index in node.indices if isinstance(node, s.Reduce) else ():  # those of a softmax stay free
                del found[index.name]
        else:
            found = self._merged(node.subs if type(node) is s.Read else node.children())
            if isinstance(node, s.Diff) and not s.is_entry(node.body):
                _check_variables(node, self.uses(node.body), self._merged(node.variables))
        self._uses[id(node)] = found
        return found

    def _merged(self, nodes: Iterable[s.Node]) -> dict[str, s.Index]:
        found: dict[str, s.Index] = {}
        for node in nodes:
            if type(node) is s.Index:
                found.setdefault(node.name, node)
                continue
            for name, index in self.uses(node).items():
                found.setdefault(name, index)
        return found

    def with_sums(self, node: s.Node, free: Collection[str]) -> s.Node:
        """One side of the statement, with a sum for each index that is not `free`."""
        result = self.place(node, self.uses(node).keys() - free)
        if self.unpaired:
            raise self._unpaired_error()
        return result

    def place(self, node: s.Node, unsummed: set[str]) -> s.Node:
        """The node with a sum for each of these indices that it uses."""
        uses = self.uses(node)
        pending = [name for name in uses if name in unsummed]
        if not pending:
            return node
        here = self._summed_at(node, pending)
        deeper = set(pending).difference(here)
        unpaired = []
        if deeper and (s.is_entry(node) or isinstance(node, s.Compare)):  # there is no product further in
            unpaired = [name for name in pending if name in deeper]
        elif isinstance(node, s.Softmax):  # its own indices are those of its result, and cannot be summed inside it
            unpaired = [index.name for index in node.indices if index.name in deeper]
        self.unpaired.update((name, uses[name]) for name in unpaired)
        deeper.difference_update(unpaired)
        inner = node.map(lambda child: self.place(child, deeper)) if deeper else node
        indices = tuple([s.Index(name, uses[name].dim, span=uses[name].span) for name in here])
        return s.Reduce("sum", indices, inner, span=node.span) if here else inner

    def _summed_at(self, node: s.Node, pending: list[str]) -> list[str]:
        """Which of the pending indices are summed round this very node."""
        if not isinstance(node, s.Mul):
            subscripts = [sub.name for sub in _subscripts(node) if isinstance(sub, s.Index)]
            return [name for name in pending if subscripts.count(name) > 1]
        users: dict[str, tuple[list[s.Node], list[s.Node]]] = {name: ([], []) for name in pending}
        for side, parts in enumerate((node.factors, node.divisors)):
            for part in parts:
                for name in self.uses(part):
                    if name in users:
                        users[name][side].append(part)
        here = [name for name, (above, below) in users.items() if len(above) + len(below) > 1]
        for name in here:
            above, below = users[name]
            if self._has_two_readings(name, above, below):
                raise self._two_readings_error(node, name)
            is_paired = len(above) > 1 or (above and self._is_pair(above[0], name))  # a divisor makes no pair
            if not is_paired:
                self.unpaired[name] = self.uses(node)[name]
        return here

    def _has_two_readings(self, name: str, above: list[s.Node], below: list[s.Node]) -> bool:
        """Whether it could be one sum or two, as in `(a[i] * b[i]) * (c[i] * d[i])`."""
        self_paired = [at for at, part in enumerate([*above, *below]) if self.pairs(part, name)]
        others_pair_it = any(len(above) - (at < len(above)) > 1 for at in self_paired)
        return len(self_paired) > 1 or others_pair_it

    def _is_pair(self, node: s.Node, name: str) -> bool:
        """Whether the node is itself a product, or a tensor, in which the index stands twice."""
        if isinstance(node, s.Neg):
            return self._is_pair(node.body, name)
        if isinstance(node, s.Mul):
            above = [part for part in node.factors if name in self.uses(part)]
            return len(above) > 1 or any(self._is_pair(part, name) for part in above)
        return _subscripts(node).count(s.Index(name)) > 1

    def pairs(self, node: s.Node, name: str) -> bool:
        """Whether the node pairs all its uses of an index, with no help from outside."""
        if self._is_pair(node, name):
            return True
        if s.is_entry(node) or isinstance(node, s.Index | s.Compare):
            return False
        users = [child for child in node.children() if name in self.uses(child)]
        if isinstance(node, s.Mul) and len(users) > 1:
            return False
        return all(self.pairs(child, name) for child in users)

    def _two_readings_error(self, product: s.Mul, name: str) -> TensorCalcError:
        taken = {node.name for node in self.statement.walk() if isinstance(node, s.Index | s.Read | s.Size)}
        other = s.Index(next(s.spare_letters(taken)))
        factor = [part for part in product.children() if name in self.uses(part) and self.pairs(part, name)][-1]
        index = s.Index(name)
        apart = _replaced(self.statement, factor, renamed(factor, {index: other}))
        together = _replaced(self.statement, product, s.Reduce("sum", (index,), product))
        return TensorCalcError(
            f"index {name} has two readings: {unparse(factor)} pairs it alone, and so does the rest of the product",
            self.uses(factor)[name].span,
            f"For two sums, rename one pair:\n    {unparse(apart)}\nFor one sum:\n    {unparse(together)}",
        )

    def _unpaired_error(self) -> TensorCalcError:
        names = list(self.unpaired)[: limits.RANK]
        *_, side = self.statement.children()
        offer = self.statement.map(lambda child: self._with_likely_sum(child, names) if child is side else child)
        listed = ", ".join(names)
        fix = underscored(self.statement, names) + (
            f"Correct it if it is a typo, or put it on the left. To sum over it, write\n    {unparse(offer)}"
        )
        if len(names) == 1 and isinstance(self.statement, s.Define) and len(self.uses(side)) == 1:
            fix += f"\nIf {listed} is one position, given as an input, add the line 'integer {listed}'."
        cause = f"index {listed} is" if len(names) == 1 else f"indices {listed} are"
        return UnpairedIndex(f"{cause} not on the left, and not paired in a product", self.unpaired[names[0]].span, fix)

    def _with_likely_sum(self, node: s.Node, names: list[str]) -> s.Node:
        """The node with a sum over these indices where one was most likely meant."""
        names = [name for name in names if name in self.uses(node)]
        if not names:
            return node
        # sqrt(x[i]**2) and log(exp(z[i])) are a norm and a log-sum-exp that lack their sum.
        is_root_or_log = isinstance(node, s.Call) and node.name in (ops.sqrt.name, ops.log.name)
        wraps_a_sum = is_root_or_log and not any(map(s.is_entry, node.children()))
        enters = wraps_a_sum or isinstance(node, s.Neg | s.Add | s.Mul | s.Reduce)
        users = [child for child in node.children() if any(name in self.uses(child) for name in names)]
        if enters and len(users) == 1 and not isinstance(users[0], s.Compare):
            return node.map(lambda child: self._with_likely_sum(child, names))
        return s.Reduce("sum", tuple(map(s.Index, names)), node)


def _replaced(node: s.Node, old: s.Node, new: s.Node) -> s.Node:
    return new if node is old else node.map(lambda child: _replaced(child, old, new))


def _check_bound(node: s.Reduce | s.Softmax, used: Collection[str]) -> None:
    seen = set()
    for index in node.indices:
        if index.name in seen:
            raise TensorCalcError(f"{node.op} names index {index.name} twice", index.span, "Remove one of the two.")
        if index.name not in used:
            fix = "Correct the name, or remove it. To count an axis, name its size with a shape line."
            raise TensorCalcError(f"index {index.name} is not used inside its {node.op}", index.span, fix)
        seen.add(index.name)


def _check_variables(node: s.Diff, in_body: dict[str, s.Index], in_variables: dict[str, s.Index]) -> None:
    for name, index in in_variables.items():
        if name in in_body:
            raise TensorCalcError(
                f"index {name} stands both in the expression of this diff and in its variable",
                index.span,
                "Rename one of the two. For a diagonal, define the expression as a tensor first: diff(y[i], x[i]).",
            )

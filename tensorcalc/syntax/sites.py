"""Every place where a statement reads a tensor, with the indices and conditions that hold there."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..algebra.conditions import Cond
from ..algebra.indices import Dim, Index, Sub
from ..errors import TensorCalcError
from . import limits
from . import tree as s
from .starts import Starts
from .subscripts import Scope, Within, condition, extended, lookup_depth, spelt, subscript

TIME = s.Index("")
"""Stands for the position along the time axis in the statement of an element start."""


class Guard(NamedTuple):
    """A condition, the indices that it may speak of, and the dims of those that its own reduction binds."""

    compare: s.Compare
    scope: Scope
    owners: tuple[Dim, ...] = ()

    def cond(self, within: Within) -> Cond:
        return condition(self.compare, self.scope, within)


class SiteContext(NamedTuple):
    """What surrounds a place in a statement: its indices, its conditions, and any pad or diff."""

    scope: Scope
    guards: tuple[Guard, ...] = ()
    pad: s.Pad | None = None
    in_diff: bool = False


class Site(NamedTuple):
    """A read of the tensor `name`, which is empty for a delta. A whole axis has a Colon."""

    name: str
    subs: tuple[s.Node, ...]
    node: s.Node
    context: SiteContext
    is_lookup: bool = False

    def form(self, axis: int, within: Within) -> Sub:
        """One subscript, as the algebra has it."""
        return subscript(self.subs[axis], self.context.scope, within)


def _defined_region(define: s.Define, starts: Starts | None) -> s.Compare | None:
    """The condition for a position to be one that this statement defines, if there are element starts.

    Beside `a[0] = 1`, the statement `a[t] = 2 * a[t-1]` holds only for t >= 1.
    """
    if starts is None or not starts.elements:
        return None
    sub = define.target.subs[starts.axis]
    if type(sub) is not s.Index:
        return None if starts.is_outside(starts.at(sub) or 0) else s.Compare("==", TIME, sub)
    if starts.forward:
        return s.Compare(">=", sub, s.Number(starts.elements))
    return s.Compare("<=", sub, spelt(-starts.elements, {s.Last(): 1}))


def levi_civita_name(rank: int) -> str:
    return f"levi_civita of rank {rank}"


def dim_of(node: s.Node) -> Dim:
    """The dim of an Index, Last or Size that has been given one."""
    dim: Dim = node.__dict__["dim"]
    return dim


def set_dim(node: s.Node, dim: Dim) -> None:
    """Fill in the dim of an Index, Last or Size of a resolved statement, which no one else holds yet."""
    node.__dict__["dim"] = dim


class StatementReads:
    """The `sites` of one statement whose sums are explicit, and the other parts that later passes look for.

    `binders` pairs each index that the left side or a reduction introduces with the algebra's Index for it. Each has
    a dim of its own until sizes are inferred. `free` is the scope of the left side, and `region` the condition on the
    positions that the statement defines. `may_be_empty` has the parts that are a constant if they have no entry.
    """

    def __init__(self, statement: s.Define | s.Formula, starts: Starts | None, size: Callable[[str], Dim]) -> None:
        self.statement, self._size = statement, size
        self.sites: list[Site] = []
        self.guards: list[Guard] = []
        self.binders: list[tuple[s.Index, Index]] = []
        self.sized: list[s.Node] = []  # every Index, Last and Size
        self.calls: list[s.Call] = []
        self.diffs: list[s.Diff] = []
        self.may_be_empty: list[tuple[s.Reduce | s.Where | s.Define, SiteContext]] = []
        self.region: Guard | None = None
        context = SiteContext({})
        if isinstance(statement, s.Define):
            region = _defined_region(statement, starts)
            indices = [sub for sub in statement.target.subs if isinstance(sub, s.Index)]
            context = self._bind([*indices, *([TIME.replace()] if region and region.op == "==" else [])], context)
            ends = [*statement.target.subs, *([region.right] if region and region.op != "==" else [])]
            self.sized += [part for sub in ends for part in sub.walk() if isinstance(part, s.Last)]
            if region:
                self.region = Guard(region, context.scope)
                context = context._replace(guards=(self.region,))
                self.may_be_empty.append((statement, context))
        self.free = context.scope
        self._visit(statement.body, context)

    @property
    def lookups(self) -> list[Site]:
        return [site for site in self.sites if site.is_lookup]

    def _bind(self, indices: Iterable[s.Index], context: SiteContext, shared: bool = False) -> SiteContext:
        """New indices; `shared` ones have the sizes of those that they hide."""
        bound = {}
        for node in indices:
            index = bound[node.name] = Index(context.scope[node.name].dim if shared else Dim(node.name))
            set_dim(node, index.dim)
            self.sized.append(node)
            self.binders.append((node, index))
        return context._replace(scope=extended(context.scope, bound))

    def _visit(self, node: s.Node, context: SiteContext) -> None:
        match node:
            case s.Read(name, subs):
                if not (isinstance(self.statement, s.Formula) and name == self.statement.parameter):
                    self._site(name, subs, node, context)
                return
            case s.Delta(subs):
                self._site("", subs, node, context)
                return
            case s.LeviCivita(subs):
                self._site(levi_civita_name(len(subs)), subs, node, context)
                return
            case s.Call() if s.is_array_call(node):
                self._site(node.array.name, node.array_subs, node, context)
                return
            case s.Size():
                self._subscript(node, context)
                return
            case s.Reduce(_, indices, body, conds) | s.Softmax(_, indices, body, conds):
                context = self._bind(indices, context, shared=isinstance(node, s.Softmax))
                context = self._guarded(conds, context, tuple(map(dim_of, indices)))
                if isinstance(node, s.Reduce) and node.op in ("sum", "mean"):
                    self.may_be_empty.append((node, context))
                self._visit(body, context)
                return
            case s.Where(conds, body):
                context = self._guarded(conds, context)
                self.may_be_empty.append((node, context))
                self._visit(body, context)
                return
            case s.Pad():
                context = context._replace(pad=node)
            case s.Diff():
                self.diffs.append(node)
                context = context._replace(in_diff=True)
            case s.Call():
                self.calls.append(node)
        for child in node.children():
            self._visit(child, context)

    def _guarded(self, conds: tuple[s.Compare, ...], context: SiteContext, owners: tuple[Dim, ...] = ()) -> SiteContext:
        """The context under these conditions. A lookup in one is read only where the simpler ones hold."""
        if len(context.guards) + len(conds) > limits.CONDITIONS:
            cause = f"more than {limits.CONDITIONS} conditions hold here"
            raise TensorCalcError(
                cause, conds[-1].span, "Pass a mask as an integer input, and write where[mask[i]!=0](…)."
            )
        for compare in sorted(conds, key=lookup_depth):
            self._subscript(compare, context)
            self.guards.append(Guard(compare, context.scope, owners))
            context = context._replace(guards=(*context.guards, self.guards[-1]))
        return context

    def _site(
        self, name: str, subs: tuple[s.Node, ...], node: s.Node, context: SiteContext, is_lookup: bool = False
    ) -> None:
        self.sites.append(Site(name, subs, node, context, is_lookup))
        for sub in subs:
            self._subscript(sub, context)

    def _subscript(self, node: s.Node, context: SiteContext) -> None:
        if isinstance(node, s.Index | s.Last | s.Size):
            self.sized.append(node)
            if not isinstance(node, s.Last):
                set_dim(node, context.scope[node.name].dim if isinstance(node, s.Index) else self._size(node.name))
        elif isinstance(node, s.Read):
            self._site(node.name, node.subs, node, context, is_lookup=True)
        else:
            for child in node.children():
                self._subscript(child, context)

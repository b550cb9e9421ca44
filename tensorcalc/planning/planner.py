"""From a spec's definitions, and the sizes and functions that a call gives, to a plan."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from ..algebra import graph
from ..algebra.indices import Affine, Dim, Index, Lookup, atoms_in
from ..algebra.nodes import Apply, Expr, Input, Size
from ..derivative import expand_functions
from ..syntax.sizes import SummationRange
from ..text.bindings import binding
from .complements import with_complements
from .divisors import with_divisors_inside
from .loops import without_shifted_copies
from .nodes import plan_graph
from .plan import Plan
from .restructure import restructure
from .settings import DEFAULTS, Settings

if TYPE_CHECKING:
    from ..syntax import Program


class Needs(NamedTuple):
    """What some expressions depend on, each in the order of first use."""

    inputs: list[str]
    functions: list[str]
    dims: list[Dim]


def needs_of(program: Program, exprs: Sequence[Expr]) -> Needs:
    inputs: dict[str, None] = {}
    functions: dict[str, None] = {}
    dims: dict[Dim, None] = {}
    for node in graph.walk([expr.node for expr in exprs]):
        dims |= dict.fromkeys([*node.dims, *(index.dim for index in node.bound)])
        if isinstance(node, Input):
            inputs[node.name] = None
        elif isinstance(node, Size):
            dims[node.op] = None
        elif isinstance(node, Apply) and node.op.is_user:
            functions[node.op.name] = None
        subs = [sub for child in node.children for sub in child.subs if not isinstance(sub, Index)]
        for atom in atoms_in([*subs, *(cond.form for cond in node.conds)]):
            if isinstance(atom, Lookup):
                inputs[atom.name] = None
                dims |= dict.fromkeys(program.dims[atom.name])
            elif isinstance(atom, Dim):
                dims[atom] = None
    return Needs(list(inputs), list(functions), list(dims))


class Planner:
    """Plans some definitions of a spec, with some unknown functions bound to `formulas`.

    Its plans are for sizes at which the `empty` summation ranges have no entries, and the others have some.
    """

    def __init__(
        self,
        program: Program,
        names: Sequence[str],
        formulas: Mapping[str, Any],
        empty: Sequence[SummationRange] = (),
        settings: Settings = DEFAULTS,
    ) -> None:
        self.program, self.algebra = program, program.algebra.for_computing(empty)
        self.names, self.formulas, self.settings = tuple(names), formulas, settings
        self.tensors = [self.algebra.derived(name) for name in names]
        bound = {name: binding(name, formula) for name, formula in formulas.items()}
        exprs = expand_functions([*(tensor.whole for tensor in self.tensors), *self.algebra.plain_values(names)], bound)
        self.exprs, self._written = exprs[: len(names)], exprs[len(names) :]
        self.needs = needs_of(program, self.exprs)

    @cached_property
    def excludes(self) -> bool:
        """Whether any condition, apart from a plain delta, leaves entries out."""
        return any(not cond.pair for node in graph.walk([expr.node for expr in self.exprs]) for cond in node.conds)

    @cached_property
    def summation_ranges(self) -> list[SummationRange]:
        return self.program.summation_ranges(self.names)

    def without(self, empty: Sequence[SummationRange]) -> Planner:
        """The planner for sizes at which these summation ranges have no entries."""
        return Planner(self.program, self.names, self.formulas, empty, self.settings) if empty else self

    def missing(self, given: Collection[str]) -> list[str]:
        """The inputs that the results depend on and a call lacks, in the spec's order."""
        return sorted((name for name in self.needs.inputs if name not in given), key=self.program.inputs.index)

    def plan(
        self,
        sizes: Mapping[Dim, int],
        counts: Sequence[Expr] = (),
        general: bool = False,
        native: bool = False,
        known: Sequence[tuple[str, Expr]] = (),
        assumed: Sequence[Affine] = (),
    ) -> Plan:
        """The plan for the definitions, and then for the `counts` of lookups that are out of range.

        The other arguments are those of `plan_graph`.
        """
        exprs = with_complements(restructure(self.exprs, self._written, sizes, self.settings))
        exprs = with_divisors_inside(without_shifted_copies(exprs))
        outputs = [(name, expr, tensor.axes) for name, expr, tensor in zip(self.names, exprs, self.tensors)]
        outputs += [("out_of_range", count, ()) for count in counts]
        integers = {name: self.program.dims[name] for name in self.program.integers}
        return plan_graph(outputs, sizes, integers, self.settings, general, native, known, assumed)

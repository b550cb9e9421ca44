"""A spec, analysed: its names, sums, order and sizes, and on demand its algebra."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from ..algebra.canonical import swap
from ..algebra.indices import Dim
from ..algebra.nodes import Expr, Input, Named
from ..calculus import Derivation
from ..errors import Span, TensorCalcError, nearest
from . import syntax as s
from .characters import compatible
from .dependencies import Dependencies
from .lowering import Lowering
from .names import Names, mistaken_constant
from .numerical import NumericalLowering
from .sites import Survey, set_dim
from .sizes import Cover, Inference, LookupCheck, Ranges, Shapes
from .starts import sort_definitions
from .summation import explicit, free_indices


class Program:
    """Statements that have been checked against each other. The tensors named in `alike` have one shape.

    `statements` are those of `source` with every name resolved, every sum explicit and every dim filled in, but for
    the dims of claims. `definitions` holds the general statement of each defined tensor.
    """

    def __init__(self, statements: Iterable[s.Statement], alike: tuple[str, ...] = ()) -> None:
        self.source, self._alike = tuple(statements), alike
        names = self._names = Names(self.source)
        resolved = [names.resolved(statement) for statement in self.source]
        names.check_declarations()
        self.statements = tuple(map(explicit, resolved))
        self.definitions, self.start_groups = sort_definitions(d for d in self.statements if isinstance(d, s.Define))
        self.starts = {name: group.given for name, group in self.start_groups.items()}
        self.start_axis = {name: (group.axis, group.forward) for name, group in self.start_groups.items()}
        self.claims = tuple(statement for statement in self.statements if isinstance(statement, s.Claim))
        formulas = {statement.name: statement for statement in self.statements if isinstance(statement, s.Formula)}
        self.functions = {name: formulas.get(name) for name in names.functions}
        self.inputs = tuple(name for name in names.tensors if name not in self.definitions)
        self.taken = dict.fromkeys([*sorted(names.sizes), *names.functions, *names.tensors])
        self.symmetric = frozenset(read.name for read in names.declared["symmetric"])

        inference = Inference(names, self.start_groups)
        self.surveys = {name: [Survey(formula, None, inference.size)] for name, formula in formulas.items()}
        for name, general in self.definitions.items():
            parts = [general, *self.starts.get(name, {}).values()]
            self.surveys[name] = [Survey(part, self.start_groups.get(name), inference.size) for part in parts]
        surveys = [survey for group in self.surveys.values() for survey in group]
        self.integers = frozenset(names.integers.union(site.name for survey in surveys for site in survey.lookups))
        self._dependencies = Dependencies(self.surveys, self.start_groups, self.integers)
        self.recurrences, self.uses = self._dependencies.recurrences, self._dependencies.uses
        self.order = [group for group in self._dependencies.order if group[0] in self.definitions]
        self.derivatives = tuple(name for name in self.definitions if any(v.diffs for v in self.surveys[name]))

        inference.join_shapes(alike, self.span(alike[0]) if alike else None)
        for first, *_ in self.order:
            if first in self.recurrences:
                inference.join_times(self.recurrences[first].time, self.span(first))
        inference.infer(surveys, self.inputs)
        self._shapes = Shapes(inference, self.inputs)
        self.dims, self.sizes, self.derived_sizes = self._shapes.dims, self._shapes.named, self._shapes.rules
        for statement in self.statements:
            for node in statement.walk() if isinstance(statement, s.Declare) else ():
                if isinstance(node, s.Size) and node.name != "_":
                    set_dim(node, self.sizes[node.name])
        self.ranges = Ranges(self.surveys, self.dims, self.start_groups)

        self.lock = threading.RLock()
        """Held while the algebra of this program grows, here or in `derivation`."""
        self.derivation = Derivation()
        self._lowering = Lowering(self)
        self._lowered: set[str] = set()
        self._check_symmetric_arguments()

    def _check_symmetric_arguments(self) -> None:
        """Refuse chol(A) unless A is declared symmetric, or the algebra finds that it is, as it does of FᵀF."""
        sites = (site for group in self.surveys.values() for survey in group for site in survey.sites)
        in_claims = (node for claim in self.claims for node in claim.walk())
        for call in (*(site.node for site in sites), *in_claims):
            if not (s.is_array_call(call) and call.builtin.requires_symmetric):
                continue
            name = call.array.name
            axes = [axis for axis, sub in enumerate(call.array.subs) if isinstance(sub, s.Colon)]
            if swap(len(call.array.subs), *axes) not in self.derived(name).symmetries:
                is_last = axes[0] == len(call.array.subs) - 2
                fix = f"If it is, add the line\n    symmetric {name}"
                raise TensorCalcError(
                    f"{call.name} takes a symmetric matrix, and {name} is not known to be one",
                    call.span,
                    fix if is_last else f"Make the matrix the last two axes of {name}, and declare it symmetric.",
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.source, self._alike)

    # Names

    @functools.cached_property
    def index_names(self) -> dict[str, tuple[str, ...]]:
        """A different letter for each axis of each tensor: the user's own, where the spec shows one."""
        found: dict[str, dict[int, str]] = {name: {} for name in self._names.tensors}
        reads: list[s.Read | Any] = [define.target for define in self.definitions.values()]
        for read in [*reads, *(site for group in self.surveys.values() for survey in group for site in survey.sites)]:
            letters = found.get(read.name, {})
            for axis, sub in enumerate(read.subs):
                if isinstance(sub, s.Index) and sub.name not in letters.values():
                    letters.setdefault(axis, sub.name)
        names = {}
        for name, letters in found.items():
            spare = (letter for letter in s.spare_letters(self.taken) if letter not in letters.values())
            names[name] = tuple(letters.get(axis) or next(spare) for axis in range(len(self.dims[name])))
        return names

    def fresh(self, name: str) -> str:
        """The name, or one like it, that the spec does not use."""
        candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        return next(candidate for candidate in candidates if candidate not in self.taken)

    def spelling(self, name: str) -> str:
        """The spec's own spelling of a name, which Python normalises when it is a keyword argument."""
        return name if name in self.taken else self._spellings.get(compatible(name), name)

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        return {compatible(name): name for name in self.taken}

    def tensor_name(self, name: str) -> str:
        """The spelling of an input or a definition, or the refusal of any other name."""
        if isinstance(name, str) and self.spelling(name) in self._names.tensors:
            return self.spelling(name)
        guess, defined = nearest(str(name), self._names.tensors), list(self.definitions)
        known = (
            f"It defines {', '.join(defined[:12])}{', …' * (len(defined) > 12)}." if defined else "It defines nothing."
        )
        raise TensorCalcError(f"the spec has no tensor {name}", fix=f"Did you mean {guess}?" if guess else known)

    def constant_refusal(self, name: str) -> TensorCalcError | None:
        """The refusal of a value for this name, if the spec reads it as a built-in constant."""
        for read in self._names.constants:
            if read.name == name:
                meaning, fix = mistaken_constant(read)
                return TensorCalcError(f"{meaning} here, so it is no input", read.span, fix)
        return None

    def span(self, name: str) -> Span | None:
        """Where a tensor is defined, or an input first used."""
        first = self.definitions[name].target if name in self.definitions else self._names.tensors.get(name)
        return first.span if first else None

    def needs(self, names: Iterable[str]) -> tuple[str, ...]:
        """The inputs that these tensors read as written, directly or through others."""
        reached = self._dependencies.reached(names)
        return tuple(name for name in self.inputs if name in reached)

    # Algebra

    def written(self, name: str) -> Named | Input:
        """A tensor as the spec has it, with its diffs."""
        name = self.tensor_name(name)
        with self.lock:
            self._lower(name)
            return self._lowering.tensor(name)

    def derived(self, name: str) -> Named | Input:
        """A tensor with every diff worked out."""
        with self.lock:
            node = self.written(name)
            return node if isinstance(node, Input) else self.derivation.tensor(node)

    def plain_values(self, names: Iterable[str]) -> list[Expr]:
        """What stands in these tensors for each part of the spec that no diff goes into."""
        with self.lock:
            return self.derivation.plain_values(map(self.written, names))

    def formula(self, name: str) -> Expr:
        """The formula of a function, in `ARGUMENT`."""
        with self.lock:
            self._lower(name)
            return self._lowering.formulas[name]

    def _lower(self, name: str) -> None:
        for group in self._dependencies.groups_for(name, self._lowered):
            self._lowering.add(group)
            self._lowered.update(group)

    def binding(self, name: str, value: Any) -> Expr:
        """The formula, in `ARGUMENT`, of a built-in's name, a formula in one variable, or a SymPy expression."""
        from .bindings import binding

        return binding(name, value)

    # Other programs

    def numerical(self, void: Iterable[Cover] = ()) -> Program:
        """The program whose algebra is for computing, at sizes where the `void` covers have no entries."""
        nodes = frozenset(id(cover.node) for cover in void)
        return _with_void(self._numerical, nodes) if nodes else self._numerical

    @functools.cached_property
    def _numerical(self) -> Program:
        """It shares the derivation, since most specs give the same nodes."""
        return self._relowered(frozenset(), self.derivation)

    def _relowered(self, void: frozenset[int], derivation: Derivation) -> Program:
        other = object.__new__(Program)
        vars(other).update(vars(self), derivation=derivation, _lowering=NumericalLowering(self, void), _lowered=set())
        vars(other).setdefault("_numerical", other)  # the first such program is its own
        return other

    def extended(self, statements: Iterable[s.Statement]) -> Program:
        return Program([*self.source, *statements], self._alike)

    def claim(self, number: int) -> tuple[Program, str, str]:
        """The spec with the two sides of one claim as definitions of one shape, and their names."""
        claim, left, right = self.claims[number], self.fresh("left_side"), self.fresh("right_side")
        subs = tuple(free_indices(claim).values())
        rest = [statement for statement in self.source if not isinstance(statement, s.Claim)]
        sides = [
            s.Define(s.Read(name, subs, span=side.span), side, span=claim.span)
            for name, side in ((left, claim.left), (right, claim.right))
        ]
        ranks = {name: len(self.dims[name]) for name in self.inputs if name in self.symmetric}
        kept = [s.Declare("shape", (s.Read(name, (s.Size("_"),) * rank),)) for name, rank in ranks.items()]
        return Program([*rest, *sides, *kept], (left, right)), left, right

    # Sizes and ranges

    @functools.cached_property
    def free_dims(self) -> tuple[Dim, ...]:
        """The sizes that a caller chooses; the others are fixed, or follow from these."""
        return self._shapes.free()

    def carriers(self, dim: Dim) -> tuple[tuple[str, int], ...]:
        """The inputs that have an axis of this size, each with that axis."""
        return tuple(self._shapes.carriers.get(dim, ()))

    def resolve_sizes(
        self, shapes: Mapping[str, Sequence[int]], given: Mapping[str, int], needed: Iterable[Dim] = ()
    ) -> dict[Dim, int]:
        """Every size that follows from the inputs' shapes and the sizes given by name, `needed` ones included."""
        known = self._shapes.resolve(shapes, given)
        self._shapes.require(known, needed)
        return known

    def complete_sizes(self, chosen: Mapping[Dim, int], needed: Iterable[Dim] = ()) -> dict[Dim, int]:
        """Every size that follows from a choice of `free_dims`, `needed` ones included."""
        known = self._shapes.complete(chosen)
        self._shapes.require(known, needed)
        return known

    def check_ranges(self, names: Iterable[str], sizes: Mapping[Dim, int]) -> None:
        """Refuse sizes at which these tensors, or those they read, have a subscript out of range."""
        self.ranges.check(self._dependencies.reached(names), sizes)

    def lookup_checks(self, names: Iterable[str], sizes: Mapping[Dim, int]) -> list[LookupCheck]:
        """What each integer input that these tensors read must satisfy as a whole."""
        return self.ranges.lookup_checks(self._dependencies.reached(names), sizes)

    def entry_checks(
        self, names: Iterable[str], sizes: Mapping[Dim, int] | None = None, given: Container[str] | None = None
    ) -> list[tuple[Expr, str, Span | None]]:
        """For each other use of a lookup, a scalar that counts its reads out of range, and what to say if any are.

        Those that need a size outside `sizes`, or an input outside `given`, are left out.
        """
        return self.ranges.entry_checks(self._dependencies.reached(names), sizes, given)

    def reached(self, names: Iterable[str]) -> list[str]:
        """These definitions and all that they read, each after those that it reads."""
        reached = self._dependencies.reached(names)
        return [name for group in self.order for name in group if name in reached]

    def check_lookups(self, names: Iterable[str], sizes: Mapping[Dim, int], inputs: Mapping[str, Any]) -> None:
        """Run both kinds of check on NumPy arrays."""
        self.ranges.check_lookups(self._dependencies.reached(names), sizes, inputs)


@functools.lru_cache(maxsize=8)
def _with_void(program: Program, void: frozenset[int]) -> Program:
    return program._relowered(void, Derivation())

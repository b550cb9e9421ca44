"""A spec that has been analysed, with its algebra. All later stages start from this."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..algebra.canonical import swap
from ..errors import TensorCalcError
from . import tree as s
from .analysis import Analysis
from .summation import claim_indices
from .tensors import Algebra


class Program(Analysis):
    """`algebra` gives each tensor as an expression graph, when it is first asked for."""

    def __init__(self, statements: Iterable[s.Statement], alike: tuple[str, ...] = ()) -> None:
        super().__init__(statements, alike)
        self.algebra = Algebra(self)
        self._check_symmetric_arguments()

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.source, self.alike)

    def extended(self, statements: Iterable[s.Statement]) -> Program:
        return Program([*self.source, *statements], self.alike)

    def claim(self, number: int) -> tuple[Program, str, str]:
        """The spec with the two sides of one claim as definitions of one shape, and their names."""
        claim, left, right = self.claims[number], self.names.fresh("left_side"), self.names.fresh("right_side")
        subs = tuple(claim_indices(claim).values())
        rest = [statement for statement in self.source if not isinstance(statement, s.Claim)]
        sides = [
            s.Define(s.Read(name, subs, span=side.span), side, span=claim.span)
            for name, side in ((left, claim.left), (right, claim.right))
        ]
        ranks = {name: len(self.dims[name]) for name in self.inputs if name in self.symmetric}
        kept = [s.Declare("shape", (s.Read(name, (s.Size("_"),) * rank),)) for name, rank in ranks.items()]
        return Program([*rest, *sides, *kept], (left, right)), left, right

    def _check_symmetric_arguments(self) -> None:
        """Refuse chol(A) unless A is declared symmetric, or the algebra finds that it is, as it does of FᵀF."""
        sites = (site for group in self.reads.values() for line in group for site in line.sites)
        in_claims = (node for claim in self.claims for node in claim.walk())
        for call in (*(site.node for site in sites), *in_claims):
            if not (s.is_array_call(call) and call.builtin.requires_symmetric):
                continue
            name = call.array.name
            axes = [axis for axis, sub in enumerate(call.array.subs) if isinstance(sub, s.Colon)]
            if swap(len(call.array.subs), *axes) not in self.algebra.derived(name).symmetries:
                is_last = axes[0] == len(call.array.subs) - 2
                fix = f"If it is, add the line\n    symmetric {name}"
                raise TensorCalcError(
                    f"{call.name} takes a symmetric matrix, and {name} is not known to be one",
                    call.span,
                    fix if is_last else f"Make the matrix the last two axes of {name}, and declare it symmetric.",
                )

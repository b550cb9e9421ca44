"""Sums, conditions and steps of a recurrence that have no entry at some sizes.

`sum[i](x[i] / N)` is 0 when N is 0. But the algebra knows no sizes, and makes it `sum[i](x[i]) / N`, which is NaN.
So whatever is empty at the sizes of a call is replaced by its value before any algebra.
"""

from __future__ import annotations

import bisect
from collections.abc import Mapping

from ...algebra.conditions import Cond
from ...algebra.indices import Affine, Dim, Index, atoms_in
from ...errors import TensorCalcError
from .. import tree as s
from ..sites import SiteContext, dim_of
from ..subscripts import has_lookup
from .inequalities import first_solution

_LARGEST_MINIMUM = 2**16  # the largest size that a constant in a condition is taken to ask for
_AMPLE = 2**30  # stands for a size that is large enough for anything


class SummationRange:
    """The entries that a sum or a mean runs over, that a `where` keeps, or that a statement beside starts defines.

    `conds` are the conditions on them, and `dims` the sizes that decide whether there are any.
    """

    def __init__(self, node: s.Reduce | s.Where | s.Define, context: SiteContext) -> None:
        self.node = node
        self.conds = [guard.cond({}) for guard in context.guards if not has_lookup(guard.compare)]
        self._summed = tuple(map(dim_of, node.indices)) if isinstance(node, s.Reduce) else ()
        atoms = atoms_in([cond.form for cond in self.conds])
        tested = (atom.dim if isinstance(atom, Index) else atom for atom in atoms if isinstance(atom, Index | Dim))
        self.dims = tuple(dict.fromkeys([*self._summed, *tested]))

    def is_empty(self, sizes: Mapping[Dim, int]) -> bool:
        if any(sizes.get(dim) == 0 for dim in self._summed):
            return True
        if not self.conds or not all(dim in sizes for dim in self.dims):
            return False
        try:
            return first_solution([Cond(">=", Affine(0)), *self.conds], sizes) is None
        except TensorCalcError:  # too intricate to tell
            return False

    def least_sizes(self) -> dict[Dim, int]:
        """The size that each dim must have for there to be an entry, if the others are large: 2 for `sum[i: i>0]`."""
        ample = {dim: _AMPLE if dim.fixed is None else dim.fixed for dim in self.dims}

        def least(dim: Dim) -> int:
            size = bisect.bisect(range(_LARGEST_MINIMUM), False, key=lambda n: not self.is_empty(ample | {dim: n}))
            if size < _LARGEST_MINIMUM:
                return size
            return int(self.is_empty(ample | {dim: 0}))  # it only has to keep up with another size, as under i==M-1

        return {} if self.is_empty(ample) else {dim: least(dim) for dim in self.dims if dim.fixed is None}

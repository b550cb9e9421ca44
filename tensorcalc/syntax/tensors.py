"""The tensors of a spec as expression graphs, made when they are first asked for."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from ..algebra.nodes import Expr, Input, Named
from ..derivative import Derivation, StableDerivation
from .analysis import Analysis
from .lowering import Lowering
from .sizes import SummationRange

_KEPT_VARIANTS = 8  # each is for one set of empty ranges


class Algebra:
    """The graphs of a spec's tensors. Hold `lock` while making them grow.

    A program's own algebra is for printing and proving. `for_computing` gives the variants from which plans are made.
    """

    def __init__(self, spec: Analysis, base: Algebra | None = None, empty: frozenset[int] = frozenset()) -> None:
        self._spec = spec
        self._lowering = Lowering(spec, for_computing=base is not None, empty=empty)
        self._lowered: set[str] = set()
        self._variants: dict[frozenset[int], Algebra] = {}
        self.lock: threading.RLock = base.lock if base else threading.RLock()
        self.derivation: Derivation = StableDerivation() if base else Derivation()

    def for_computing(self, empty: Iterable[SummationRange] = ()) -> Algebra:
        """The variant that respects floating point, for sizes at which these summation ranges are `empty`."""
        key = frozenset(id(summed.node) for summed in empty)
        with self.lock:
            if key not in self._variants:
                if len(self._variants) >= _KEPT_VARIANTS:
                    self._variants.popitem()
                self._variants[key] = Algebra(self._spec, self, key)
            return self._variants[key]

    def written(self, name: str) -> Named | Input:
        """A tensor as the spec has it, with its diffs."""
        name = self._spec.names.tensor_spelling(name)
        with self.lock:
            self._lower(name)
            return self._lowering.tensor(name)

    def derived(self, name: str) -> Named | Input:
        """A tensor with every diff worked out."""
        with self.lock:
            node = self.written(name)
            if isinstance(node, Input):
                return node
            tensor = self.derivation.tensor(node)
            return tensor if self._lowering.for_computing else self.derivation.in_print(tensor)

    def plain_values(self, names: Iterable[str]) -> list[Expr]:
        """The parts of these tensors that the user wrote and that hold no diff, as they stand in the derived graph."""
        with self.lock:
            return self.derivation.plain_values(map(self.written, names))

    def formula(self, name: str) -> Expr:
        """The formula of a function, in `ARGUMENT`."""
        with self.lock:
            self._lower(name)
            return self._lowering.formulas[name]

    def _lower(self, name: str) -> None:
        for group in self._spec.dependencies.groups_for(name, self._lowered):
            self._lowering.add(group)
            self._lowered.update(group)

"""The tensors of a spec as expression graphs, made when they are first asked for."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from ..algebra.nodes import Expr, Input, Named
from ..derivative import Derivation
from .analysis import Analysis
from .lowering import Lowering
from .numerical import NumericalLowering
from .sizes import Cover

_KEPT_VARIANTS = 8


class Algebra:
    """The algebra for printing and proving, or one that `for_computing` gives. Hold `lock` while making it grow."""

    def __init__(self, spec: Analysis, base: Algebra | None = None, void: frozenset[int] = frozenset()) -> None:
        self._spec = spec
        self._lowering = NumericalLowering(spec, void) if base else Lowering(spec)
        self._lowered: set[str] = set()
        self._variants: dict[frozenset[int], Algebra] = {}
        self.lock: threading.RLock = base.lock if base else threading.RLock()
        # Most specs give the same nodes for computing as for printing, so the derivatives are taken once for both.
        self.derivation: Derivation = base.derivation if base and not void else Derivation()

    def for_computing(self, void: Iterable[Cover] = ()) -> Algebra:
        """The algebra that keeps what floating point sets apart, at sizes where the `void` covers have no entries."""
        key = frozenset(id(cover.node) for cover in void)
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
        for group in self._spec.dependencies.groups_for(name, self._lowered):
            self._lowering.add(group)
            self._lowered.update(group)

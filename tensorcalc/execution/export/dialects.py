"""The code templates for exported modules: each library's usual ones, with plainer spellings put in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ...ops import RECORDS
from ...runtime import inputs
from ..codegen.emit import Emitter
from ..codegen.jax_emitter import JaxEmitter
from ..codegen.library import Library
from ..codegen.numpy_emitter import NumpyEmitter
from ..codegen.tables import JAX, NUMPY, TORCH
from ..codegen.torch_emitter import TorchEmitter

_CHECKS = {"checked": "checked(xp, {0}, {1}, {2})", "positions": "valid_positions(xp, {0})"}
_PLAIN_SOLVES = {
    "solve": "checked_solve(xp, {0}, {1})",
    "solve_transposed": "checked_solve(xp, {0}, {1}, transposed=True)",
}


class Dialect(NamedTuple):
    """How one library's modules are written. Its tables also have templates that take and check the inputs."""

    emitter: type[Emitter]
    library: Library
    """Calls the library's own `inv`, `det` and `solve`, as a person would."""
    guarded: Library
    """Keeps the runtime's `Factors`, for a plan in which a condition may exclude a singular matrix."""


def _dialect(emitter: type[Emitter], library: Library, templates: Mapping[str, str]) -> Dialect:
    plain = {op: op.arrays.exported for op in RECORDS if op.arrays and op.arrays.exported}
    guarded = replace(
        library,
        imports=dict(sorted(library.imports.items(), key=lambda item: (item[1].startswith("from"), item[1]))),
        templates={**library.templates, **_CHECKS, **templates},
        runtime=(*library.runtime, inputs),
        exported=True,
        overrides={op: template for op, template in plain.items() if op.is_elementwise},
    )
    unguarded = replace(guarded, templates={**guarded.templates, **_PLAIN_SOLVES}, overrides=plain)
    return Dialect(emitter, unguarded, guarded)


_NUMPY = {"reals": "numpy_reals({0})", "array": "np.asarray({0})"}
_TORCH = {
    "reals": "torch_reals({0})",
    "wrapped": "torch_precision({0})",
    "array": "torch_integers({0}, device)",
    "scalar": "{0}",
}
_JAX = {"reals": "jax_reals({0})", "wrapped": "jax_precision(jax, {0})", "array": "jax_integers({0})"}

DIALECTS = {
    "numpy": _dialect(NumpyEmitter, NUMPY, _NUMPY),
    "torch": _dialect(TorchEmitter, TORCH, _TORCH),
    "jax": _dialect(JaxEmitter, JAX, _JAX),
}

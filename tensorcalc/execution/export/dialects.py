"""How each library's exported code differs from what runs inside tensorcalc: it is plainer."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType
from typing import NamedTuple

from ...ops import RECORDS
from ...runtime import checks
from ..foreign import portable
from ..foreign.jax_emitter import JaxEmitter
from ..foreign.tables import JAX, TORCH
from ..foreign.torch_emitter import TorchEmitter
from ..source.emit import Emitter
from ..source.inplace import InPlaceEmitter
from ..source.numpy_library import NUMPY
from ..source.spelling import Library
from . import helpers


class Dialect(NamedTuple):
    """Besides a plan's, the library has templates that take the inputs: "reals", "array", "positions", "checked"."""

    emitter: type[Emitter]
    library: Library
    guarded: Library  # for a plan in which a condition may exclude a singular matrix


def _dialect(emitter: type[Emitter], library: Library, templates: Mapping[str, str]) -> Dialect:
    runtime = ModuleType("runtime")
    for source in (checks, portable, library.runtime, helpers):
        members = inspect.getmembers(source, lambda member: inspect.isfunction(member) or inspect.isclass(member))
        vars(runtime).update({name: member for name, member in members if member.__module__.startswith("tensorcalc")})
    imports = {**library.imports, "np": "import numpy as np"}
    ordered = dict(sorted(imports.items(), key=lambda item: (item[1].startswith("from"), item[1])))
    steps = {**library.templates, "checked": "checked({0}, {1}, {2})", **templates}
    plain = {op: op.arrays.exported for op in RECORDS if op.arrays and op.arrays.exported}
    elementwise = {op: template for op, template in plain.items() if op.is_elementwise}
    guarded = Library(library.name, library.xp, ordered, steps, runtime, exported=True, overrides=elementwise)
    solves = {"solve": "xp.linalg.solve({0}, {1})", "solve_transposed": "xp.linalg.solve({0}.T, {1})"}
    return Dialect(emitter, replace(guarded, templates=steps | solves, overrides=plain), guarded)


_NUMPY = {
    "reals": "numpy_reals({0})",
    "array": "np.asarray({0})",
    "positions": "{0}.astype(np.intp)",
    "small_matmul": "{0} @ {1}",
}
_TORCH = {
    "reals": "torch_reals({0})",
    "array": "torch.as_tensor({0}, device=device)",
    "positions": "{0}.long()",
    "scalar": "{0}",
}
_JAX = {
    "reals": "jax_reals({0})",
    "array": "jnp.asarray({0})",
    "positions": "{0}.astype(int)",
}

DIALECTS = {
    "numpy": _dialect(InPlaceEmitter, NUMPY, _NUMPY),
    "torch": _dialect(TorchEmitter, TORCH, _TORCH),
    "jax": _dialect(JaxEmitter, JAX, _JAX),
}

"""How each library's exported code differs from what runs inside tensorcalc: it is plainer."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from types import ModuleType
from typing import NamedTuple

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
    xp: str  # the library's name in the module


def _dialect(emitter: type[Emitter], library: Library, xp: str, templates: Mapping[str, str]) -> Dialect:
    runtime = ModuleType("runtime")
    for source in (portable, library.runtime, helpers):
        members = inspect.getmembers(source, lambda member: inspect.isfunction(member) or inspect.isclass(member))
        vars(runtime).update({name: member for name, member in members if member.__module__.startswith("tensorcalc")})
    plain = {op: text for op, text in library.templates.items() if not op.endswith("_into") or op == "scatter_into"}
    plain |= {"square": "{0} ** 2", "checked": "checked({0}, {1}, {2})", **templates}
    plain = {op: re.sub(rf"(?<=\(){xp}, ", "", text) for op, text in plain.items()}
    matrices = {
        "factor": "{0}",
        "det": xp + ".linalg.det({0})",
        "logdet": xp + ".linalg.slogdet({0})[1]",
        "inv": xp + ".linalg.inv({0})",
        "solve": xp + ".linalg.solve({0}, {1})",
        "solve_transposed": xp + ".linalg.solve({0}.T, {1})",
        "adjugate": "adjugate({0})",
    }
    imports = {**library.imports, "np": "import numpy as np"}
    ordered = dict(sorted(imports.items(), key=lambda item: (item[1].startswith("from"), item[1])))
    usual, guarded = (Library(library.name, ordered, table, runtime) for table in (plain | matrices, plain))
    return Dialect(emitter, usual, guarded, xp)


_NUMPY = {
    "reals": "numpy_reals({0})",
    "array": "np.asarray({0})",
    "positions": "{0}.astype(np.intp)",
    "power": "{0} ** {1}",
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
    "abs": "jnp.abs({0})",
}

DIALECTS = {
    "numpy": _dialect(InPlaceEmitter, NUMPY, "np", _NUMPY),
    "torch": _dialect(TorchEmitter, TORCH, "torch", _TORCH),
    "jax": _dialect(JaxEmitter, JAX, "jnp", _JAX),
}

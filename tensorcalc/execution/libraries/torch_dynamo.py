"""A call inside `torch.compile`. Dynamo cannot follow the planner, so it records the call as one node.

The next stage of the compiler runs that node on fake tensors, and sees the plan's own operations.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from .driver import BY_ID


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call(number: int, names: tuple[str, ...], from_host: tuple[str, ...], *values: Any) -> Any:
    """Call the function whose id is `number`.

    The inputs `from_host` were NumPy arrays or numbers, so they take the dtype and device of the tensors.
    """
    inputs: dict[str, Any] = {name: int(x) if isinstance(x, torch.SymInt) else x for name, x in zip(names, values)}
    own = [x for name, x in inputs.items() if isinstance(x, torch.Tensor) and name not in from_host]
    dtype = next((x.dtype for x in own if x.is_floating_point()), None)
    for name in from_host if own else ():
        inputs[name] = inputs[name].to(own[0].device, dtype if inputs[name].is_floating_point() else None)
    return BY_ID[number](**inputs)


def call_in_graph(compiled: Callable[..., Any], inputs: Mapping[str, Any]) -> Any:
    if not all(isinstance(x, (torch.Tensor, np.ndarray, int, float, str)) for x in inputs.values()):
        return torch.compiler.disable(compiled.__call__)(**inputs)  # type: ignore[operator]
    arrays = {name: torch.as_tensor(x) for name, x in inputs.items() if isinstance(x, np.ndarray)}
    numbers = {name: x * torch.ones((), dtype=torch.float64) for name, x in inputs.items() if isinstance(x, float)}
    # Taking the id here makes Dynamo compile anew for another function.
    return _call(id(compiled), tuple(inputs), (*arrays, *numbers), *{**inputs, **arrays, **numbers}.values())

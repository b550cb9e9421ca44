"""A call inside `torch.compile`. Dynamo cannot follow the planner, so it records the call as one node.

The next stage of the compiler runs that node on fake tensors, and sees the plan's own operations.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import torch

if TYPE_CHECKING:
    from ..compiled import Compiled

_KNOWN: WeakValueDictionary[int, Compiled] = WeakValueDictionary()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _number_of(compiled: Compiled) -> int:
    _KNOWN[id(compiled)] = compiled
    return id(compiled)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call(number: int, names: tuple[str, ...], *values: Any) -> Any:
    return _KNOWN[number](**dict(zip(names, values)))


def call_in_graph(compiled: Compiled, inputs: Mapping[str, Any]) -> Any:
    values = [torch.as_tensor(value) if hasattr(value, "__array__") else value for value in inputs.values()]
    return _call(_number_of(compiled), tuple(inputs), *values)

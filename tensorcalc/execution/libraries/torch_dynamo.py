"""A call inside `torch.compile`. Dynamo cannot follow the planner, so it records the call as one node.

The next stage of the compiler runs that node on fake tensors, and sees the plan's own operations. But a plan is for one
set of sizes. So where the compiler has made sizes symbolic, it sees one custom operator, which plans when it runs.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import islice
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
    floating = {x.dtype for x in own if x.is_floating_point()}
    dtype = reduce(torch.promote_types, floating, torch.float32) if floating else None
    for name in from_host if own else ():
        inputs[name] = inputs[name].to(dtype=dtype if inputs[name].is_floating_point() else None).to(own[0].device)
    results = BY_ID[number](**inputs)
    if len(floating) != 1 or dtype in floating:
        return results
    (half,) = floating
    return tuple(x.to(half) for x in results) if isinstance(results, tuple) else results.to(half)


def call_in_graph(compiled: Callable[..., Any], inputs: Mapping[str, Any]) -> Any:
    if not all(isinstance(x, (torch.Tensor, np.ndarray, int, float, str)) for x in inputs.values()):
        return torch.compiler.disable(compiled.__call__)(**inputs)  # type: ignore[operator]
    arrays = {name: torch.as_tensor(x) for name, x in inputs.items() if isinstance(x, np.ndarray)}
    numbers = {name: x * torch.ones((), dtype=torch.float64) for name, x in inputs.items() if isinstance(x, float)}
    # Taking the id here makes Dynamo compile anew for another function.
    return _call(id(compiled), tuple(inputs), (*arrays, *numbers), *{**inputs, **arrays, **numbers}.values())


def call_later(
    function: object, inputs: Mapping[str, Any], shapes: Sequence[Sequence[Any]], dtype: Any, device: Any
) -> Sequence[Any]:
    """The results of a compiled function, as one operator. The inputs are tensors, sizes and formulas as text."""
    tensors = {name: x for name, x in inputs.items() if isinstance(x, torch.Tensor)}
    keywords = repr((list(tensors), {name: x for name, x in inputs.items() if name not in tensors}))
    sizes, ranks = [size for shape in shapes for size in shape], list(map(len, shapes))
    return tuple(_operator(id(function), keywords, list(tensors.values()), sizes, ranks, dtype, device))


@torch.library.custom_op("tensorcalc::call", mutates_args=())  # type: ignore[untyped-decorator]
def _operator(
    number: int,
    keywords: str,
    tensors: list[torch.Tensor],
    sizes: list[int],
    ranks: list[int],
    dtype: torch.dtype,
    device: torch.device,
) -> list[torch.Tensor]:
    """`keywords` spells the names of the tensors, and the other inputs. The rest describes the results."""
    names, others = ast.literal_eval(keywords)
    results = BY_ID[number](**{name: x.detach() for name, x in zip(names, tensors)}, **others)
    return [x.to(dtype).contiguous() for x in (results if isinstance(results, tuple) else [results])]


@_operator.register_fake  # type: ignore[untyped-decorator]
def _empty_results(
    number: int, keywords: str, tensors: Any, sizes: list[int], ranks: list[int], dtype: Any, device: Any
) -> list[Any]:
    remaining = iter(sizes)
    return [torch.empty(list(islice(remaining, rank)), dtype=dtype, device=device) for rank in ranks]

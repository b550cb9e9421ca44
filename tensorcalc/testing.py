"""Test your own code against a spec."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .checking import Result
from .checking.implementation import check_function

if TYPE_CHECKING:
    from .spec import Spec

__all__ = ["assert_matches"]


def assert_matches(
    spec: Spec,
    name: str,
    function: Callable[..., Any],
    /,
    *,
    seed: int | None = None,
    examples: int | None = None,
    rtol: float = 1e-7,
    **narrowed: Any,
) -> Result:
    """Raise AssertionError, with a shrunk counterexample and a diagnosis, unless the function computes `spec[name]`.

    The function is passed whatever its parameters name: inputs, defined tensors, sizes and unknown functions.
    """
    __tracebackhide__ = True
    result = check_function(spec.program, spec[name].name, function, narrowed, seed, examples, rtol)
    if not result.holds:
        raise AssertionError(str(result))
    return result

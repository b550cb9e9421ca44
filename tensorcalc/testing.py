"""Test your own code against a spec."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .checking import Result
from .checking.implementation import check_function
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
    **constraints: Any,
) -> Result:
    """Assert that your own function, such as a hand-written gradient, computes a tensor of a spec.

    The two are compared at sizes and inputs that are drawn as `Spec.check` draws them.

    Args:
        spec: The spec.
        name: The definition that the function should compute.
        function: It is passed whatever its parameters name: inputs, defined tensors, sizes and unknown functions.
            An unknown function is called as `f(x)`, and its derivative as `f[1](x)`. `**kwargs` takes every input.
        seed: Draws other inputs.
        examples: How many inputs to draw; 40 by default.
        rtol: The relative error allowed. A float32 or float16 result may also differ by its own rounding.
        constraints: Fix or restrict inputs, sizes and functions, as for `Spec.check`.

    Returns:
        The `Result`, whose `examples` says how many inputs were compared.

    Raises:
        AssertionError: If they differ, with a simple counterexample and a diagnosis; or if too few inputs were of use.
        TensorCalcError: If the spec lacks the name, one of the function's parameters, or a keyword.

    >>> import tensorcalc as tc
    >>> spec = tc.parse("L = e[i] * W[i,j] * x[j]; g[j] = diff(L, x[j])")
    >>> tc.testing.assert_matches(spec, "g", lambda W, e: W.T @ e).verdict
    'holds'
    >>> tc.testing.assert_matches(spec, "g", lambda W, e: W @ e)
    Traceback (most recent call last):
    AssertionError: ... diagnosis: a missing transpose of W ...
    """
    __tracebackhide__ = True
    result = check_function(spec.program, spec[name].name, function, constraints, seed, examples, rtol)
    if not result.holds:
        raise AssertionError(str(result))
    return result

"""Layers for PyTorch and JAX whose backward pass is the derived one."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..execution.arguments import as_array, as_spelt_in
from ..execution.compiled import Compiled, PositionalFunction
from ..execution.libraries import require
from ..execution.libraries.driver import BY_ID

if TYPE_CHECKING:
    from ..spec import Spec

Arrays = tuple[Any, ...]


def as_torch(spec: Spec, /, *outputs: str, **fixed: Any) -> Layer:
    """A function of PyTorch tensors, by keyword, that autograd differentiates by the derived formulas.

    `outputs` names the tensors that it returns: one array, or a tuple of several. `fixed` holds the inputs, sizes and
    unknown functions that every call shares. It raises `TensorCalcError` if the library is not installed.
    """
    return TorchLayer(spec.compile(*outputs), fixed)


def as_jax(spec: Spec, /, *outputs: str, **fixed: Any) -> Layer:
    """A function of JAX arrays, by keyword, that `jax.grad` differentiates by the derived formulas.

    `outputs` names the tensors that it returns: one array, or a tuple of several. `fixed` holds the inputs, sizes and
    unknown functions that every call shares. It raises `TensorCalcError` if the library is not installed.
    """
    return JaxLayer(spec.compile(*outputs), fixed)


class Layer(ABC):
    """Call it with the inputs by keyword. It can be pickled and copied."""

    library: str
    array_type: str

    def __init__(self, compiled: Compiled, fixed: Mapping[str, Any]) -> None:
        require(self.library)
        compiled.arguments(fixed)  # which refuses a name that is no input
        self._compiled, self._fixed = compiled, fixed
        BY_ID[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._compiled, self._fixed)

    def __repr__(self) -> str:
        return f"<{self.library} layer {', '.join(self._compiled.names)}>"

    def __call__(self, /, *unnamed: Any, **given: Any) -> Any:
        if unnamed:
            return self._compiled(*unnamed)  # which explains that inputs go by name
        program, kind = self._compiled.program, getattr(require(self.library), self.array_type)
        inputs = as_spelt_in(program, {**self._fixed, **given})
        # An optimiser's steps need not keep a parameter symmetric, so its symmetric part is used.
        for name in program.symmetric & inputs.keys():
            value = inputs[name]
            array: Any = value if isinstance(value, kind) else as_array(name, value, program.span(name))
            if array.ndim >= 2 and array.shape[-1] == array.shape[-2]:
                inputs[name] = array / 2 + array.mT / 2
        arrays = {name: inputs.pop(name) for name in program.inputs if isinstance(inputs.get(name), kind)}
        results = self._apply(PositionalFunction(self._compiled, tuple(arrays), inputs), list(arrays.values()))
        return results if len(results) > 1 else results[0]

    @abstractmethod
    def _apply(self, function: PositionalFunction, arrays: Sequence[Any]) -> Arrays: ...


class TorchLayer(Layer):
    library, array_type = "torch", "Tensor"

    def __call__(self, /, *unnamed: Any, **given: Any) -> Any:
        torch = sys.modules["torch"]
        if unnamed or not torch.compiler.is_dynamo_compiling():
            return super().__call__(*unnamed, **given)
        from ..execution.libraries.torch_dynamo import call_in_graph

        arrays = {name: x for name, x in self._fixed.items() if isinstance(x, (torch.Tensor, np.ndarray))}
        return call_in_graph(self, {**arrays, **given})

    def _apply(self, function: PositionalFunction, arrays: Sequence[Any]) -> Arrays:
        from ..execution.libraries.torch import with_derived_gradients

        return with_derived_gradients(function, *arrays)


class JaxLayer(Layer):
    library, array_type = "jax", "Array"

    def _apply(self, function: PositionalFunction, arrays: Sequence[Any]) -> Arrays:
        from .custom_vjp import layer

        return tuple(layer(function, *arrays))

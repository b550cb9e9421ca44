"""The keywords of a call: what each one is, and NumPy arrays from whatever was passed for the tensors."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ..errors import Span, TensorCalcError, nearest
from ..runtime.checks import valid_positions
from ..syntax import Program

_LARGEST_POSITION = 2**62 - 1
_REFUSED_DTYPE_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "durations"}


class Arguments(NamedTuple):
    """The keywords of a call, by what they are. An unknown function is given as a formula, or as callables."""

    tensors: dict[str, Any]
    sizes: dict[str, int]
    formulas: dict[str, Any]
    callables: dict[str, Sequence[Callable[[Any], Any]]]


def as_spelt_in(program: Program, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords as the spec spells them, since Python normalises some letters in a keyword: ϕ arrives as φ."""
    return {program.names.spelling(name): value for name, value in inputs.items()}


def sort_arguments(program: Program, inputs: Mapping[str, Any]) -> Arguments:
    """Classify the keywords of a call, and refuse any that the spec has no use for. Tensors are left as they are."""
    found = Arguments({}, {}, {}, {})
    for name, value in as_spelt_in(program, inputs).items():
        if name in program.dims and name not in program.definitions:
            found.tensors[name] = value
        elif name in program.sizes:
            found.sizes[name] = _as_size(program, name, value)
        elif name not in program.functions or program.functions[name] is not None:
            raise _not_an_input(program, name)  # only a function declared without a formula can be passed
        elif isinstance(value, list | tuple) and value and all(map(callable, value)):
            found.callables[name] = value
        elif isinstance(value, str) or type(value).__module__.startswith("sympy"):
            found.formulas[name] = value
        elif callable(value):
            found.callables[name] = [value]
        else:
            fix = "Give a built-in's name, a formula in one variable, a SymPy expression, or a list of callables."
            raise TensorCalcError(f"{name} is a function, but was given something else", program.span(name), fix)
    return found


def _as_size(program: Program, name: str, value: Any) -> int:
    try:
        number = value.item() if getattr(value, "shape", None) == () else value
    except TypeError:  # as JAX raises for a tracer
        fix = f'Bind it before tracing, or pass static_argnames="{name}" to jit.'
        raise TensorCalcError(f"{name} is a size, so it cannot be traced", program.span(name), fix) from None
    if isinstance(number, bool) or not isinstance(number, numbers.Real) or number % 1 != 0 or number < 0:
        fix = f"Pass a whole number that is not negative, such as {name}=3."
        raise TensorCalcError(f"{name} is a size, so it cannot be {value!r:.40}", program.span(name), fix)
    return int(number)  # type: ignore[call-overload, no-any-return]


def _not_an_input(program: Program, name: str) -> TensorCalcError:
    if name in program.definitions or name in program.functions:
        return TensorCalcError(f"{name} is defined by the spec, so it is no input", program.span(name), "Leave it out.")
    known = [*program.inputs, *program.sizes, *(f for f, formula in program.functions.items() if formula is None)]
    listed = f"The inputs are {', '.join(known[:20])}{', ...' * (len(known) > 20)}." if known else "There are none."
    close = nearest(name, known)
    return program.names.constant_refusal(name) or TensorCalcError(
        f"{name} is not an input of this spec", fix=f"Did you mean {close}?" if close else listed
    )


def as_array(name: str, value: Any, span: Span | None) -> np.ndarray[Any, Any]:
    """A plain array of real numbers or booleans. It is a view of the value wherever it can be."""
    if isinstance(value, np.ma.MaskedArray):
        raise TensorCalcError(
            f"{name} is a masked array", span, f"Choose what the masked entries are: {name}.filled(0)."
        )
    if hasattr(value, "toarray"):
        raise TensorCalcError(f"{name} is a sparse matrix", span, f"Pass it dense: {name}.toarray().")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and all(isinstance(x, numbers.Real | Decimal | np.bool_) for x in array.flat):
            array = array.astype(np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        fix = "Pass an array of real numbers, or nested lists whose rows have one length."
        raise TensorCalcError(f"{name} is not an array of numbers", span, fix) from error
    if array.dtype.kind not in "biuf":
        holds = _REFUSED_DTYPE_KINDS.get(array.dtype.kind, "values that are not real numbers")
        unit = f', such as {name} / numpy.timedelta64(1, "h")' if array.dtype.kind == "m" else ""
        raise TensorCalcError(f"{name} holds {holds}", span, f"Pass an array of real numbers{unit}.")
    return array


def common_dtype(dtypes: Iterable[np.dtype[Any]]) -> np.dtype[Any]:
    """float32 if all the arrays are that or narrower, else float64. Booleans are ignored; integers give float64."""
    single = [dtype.kind == "f" and dtype.itemsize <= 4 for dtype in dtypes if dtype.kind != "b"]
    return np.dtype(np.float32 if single and all(single) else np.float64)


def as_positions(name: str, array: np.ndarray[Any, Any], span: Span | None) -> np.ndarray[Any, Any]:
    """The array in the type of NumPy's indices, if it holds whole numbers."""
    if array.dtype.kind in "bi":
        return array.astype(np.intp, copy=False)
    with np.errstate(invalid="ignore"):  # of casting a NaN
        positions, wrong = valid_positions(np, array, -_LARGEST_POSITION, _LARGEST_POSITION)
    if wrong:
        fix = "Pass whole numbers that are positions, counted from 0."
        raise TensorCalcError(f"{name} is used as a subscript, but not all its entries are integers", span, fix)
    return np.asarray(positions)

"""Compiles the source of a kernel with Numba. Kernels with the same source are compiled once."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from . import elementary, tracing
from .tiles import TiledProduct


@lru_cache(maxsize=512)
def compiled(
    source: str, real: np.dtype[Any], parameters: tuple[tuple[np.dtype[Any], int | None], ...]
) -> Callable[[tuple[Any, ...]], None]:
    """Each parameter is a dtype, with the rank of a contiguous array or None for a number. Calls are not checked."""
    kinds = [(numba.from_dtype(dtype), rank) for dtype, rank in parameters]
    types = numba.types.Tuple([kind if rank is None else numba.types.Array(kind, rank, "C") for kind, rank in kinds])

    def write(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def traced(position: int, kind: Any) -> Any:
            value = builder.extract_value(args[0], position)
            if not isinstance(kind, numba.types.Array):
                return tracing.Traced(builder, value)
            address = context.make_array(kind)(context, builder, value).data
            return tracing.TracedArray(builder, address, context.get_data_type(kind.dtype))

        for argument in builder.function.args:  # no array that is written overlaps another
            if isinstance(argument.type, ir.PointerType):
                argument.add_attribute("noalias")
        scope = tracing.KernelBuilder(builder, context.get_value_type(numba.from_dtype(real)))
        namespace: dict[str, Any] = (
            vars(tracing) | vars(elementary) | {"inf": math.inf, "product": partial(TiledProduct, scope)}
        )
        namespace |= {"real": scope.real, "stack": scope.stack, "loop": scope.loop}
        exec(compile(source, "<tensorcalc kernel>", "exec"), namespace)
        namespace["kernel"](*(traced(position, kind) for position, kind in enumerate(types)))
        return context.get_dummy_value()

    body = intrinsic(lambda _, args: (numba.types.none(args), write))
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, _nrt=False)(lambda args: body(args))
    function: Callable[[tuple[Any, ...]], None] = dispatcher.compile((types,))
    return function

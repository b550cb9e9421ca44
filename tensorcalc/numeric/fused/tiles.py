"""Products of matrices that fit in cache, a tile of the result at a time, in vector registers.

BLAS copies both operands at every call, which costs as much as the product when that is small.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

from numba.core import codegen, config

from .tracing import Array, Number, Scope, fma, minimum

Place: TypeAlias = tuple[Array, Callable[..., Any]]
"""An array, and where an entry lies in it."""


@cache
def registers() -> tuple[int, int]:
    """The width of this processor's vector registers in bytes, and how many of them can hold a tile."""
    features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return (64, 24) if "+avx512f" in features else (32, 12) if "+avx" in features else (16, 12)


def product(scope: Scope, rows: int, columns: int, depths: Sequence[Any], out: Place, a: Place, b: Place) -> None:
    """out(i, j) = Σ a(i, *k) * b(j, *k), where `out` and `b` are contiguous along j."""
    width, count = registers()
    lanes = width * 8 // scope.real(0).width
    panel = lanes * count // 6

    def tiles(first: Any, length: int) -> None:
        parts = [(first + start, min(lanes, length - start)) for start in range(0, length, lanes)]
        passes = -(-rows // min(count // len(parts), 8))
        height = -(-rows // passes)
        totals = scope.stack(height * length)
        for position in scope.loop(passes):
            top = minimum(position * height, rows - height)  # the last tile may repeat rows of the one before
            cells = [(top + r, j, (r * length + k * lanes, n)) for r in range(height) for k, (j, n) in enumerate(parts)]
            for _, _, cell in cells:
                totals[cell] = 0
            for k in _nested(scope, depths):
                for i, j, cell in cells:
                    totals[cell] = fma(a[0][a[1](i, *k)].repeated(cell[1]), b[0][b[1](j, *k), cell[1]], totals[cell])
            for i, j, cell in cells:
                out[0][out[1](i, j), cell[1]] = totals[cell]

    whole, rest = divmod(columns, panel)
    for position in scope.loop(whole) if whole else ():
        tiles(position * panel, panel)
    if rest:
        tiles(whole * panel, rest)


def _nested(scope: Scope, lengths: Sequence[Any]) -> Iterator[tuple[Number, ...]]:
    for position in scope.loop(lengths[0]):
        for rest in _nested(scope, lengths[1:]) if lengths[1:] else [()]:
            yield position, *rest

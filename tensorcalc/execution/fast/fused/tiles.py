"""Products of matrices, a tile of the result at a time, in vector registers.

BLAS copies both operands at every call, which costs as much as the product when that is small. Here the first is never
copied, and the second only a panel at a time, when many rows will read it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from numba.core import codegen, config

from .tracing import KernelBuilder, Traced, TracedArray, fma, minimum, select, vector

_PACKED_ROWS = 64
_PACKED_DEPTH = 512  # a panel of this depth stays in cache


class Matrix(NamedTuple):
    """An array, where an entry lies in it, and whether its columns are neighbours there."""

    array: TracedArray
    at: Callable[..., Any]
    contiguous: bool


@cache
def registers() -> tuple[int, int]:
    """The width of this processor's vector registers in bytes, and how many of them can hold a tile."""
    features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return (64, 24) if "+avx512f" in features else (32, 12) if "+avx" in features else (16, 12)


def is_packed(rows: int, depths: Sequence[int]) -> bool:
    """Whether each panel of the second operand is first copied into one run of memory."""
    return rows >= _PACKED_ROWS and math.prod(depths[1:]) <= _PACKED_DEPTH


def rivals_blas() -> bool:
    """Whether a product of any size may be tiled. That is measured only for AVX2 and AVX-512."""
    return registers()[0] >= 32


class TiledProduct:
    """Writes out(i, j) = Σ a(i, *k) * b(j, *k). `out` is contiguous, and so is `b` unless it `is_packed`."""

    def __init__(self, scope: KernelBuilder, rows: int, columns: int, depths: Sequence[int], *operands: Any) -> None:
        self.scope, self.rows, self.depths = scope, rows, depths
        self.out, self.a, self.b = (Matrix(*operand) for operand in operands)
        width, self.registers = registers()
        self.lanes = width * 8 // scope.real(0).width
        panel = self.lanes * self.registers // 6
        self.buffer = scope.buffer(_PACKED_DEPTH * panel) if is_packed(rows, depths) else None
        # The first summed index is taken a span at a time, so that a panel fits the buffer.
        longest = _PACKED_DEPTH // math.prod(depths[1:]) if self.buffer else depths[0]
        self.span = _even_part(depths[0], longest)
        whole, rest = divmod(columns, panel)
        for chunk in scope.loop(-(-depths[0] // self.span)):
            for position in scope.loop(whole) if whole else ():
                self._panel(chunk * self.span, position * panel, panel)
            if rest:
                self._panel(chunk * self.span, whole * panel, rest)

    def _summed(self, start: Traced) -> Iterator[tuple[Traced, tuple[Traced, ...]]]:
        """The summed indices in a span, and a running number for them."""
        total, *others = self.depths
        length = minimum(total - start, self.span) if total % self.span else self.span
        for number, first, *rest in _nested(self.scope, [length, *others]):
            yield number, (start + first, *rest)

    def _pack(
        self, buffer: TracedArray, start: Traced, left: Any, width: int, parts: Sequence[tuple[int, int]]
    ) -> None:
        """Copy one panel of the second operand into the buffer, in the order in which the tiles read it."""
        array, at, contiguous = self.b
        # Strided rows are read a few at a time, or they would evict each other from the cache.
        for group in [parts] if contiguous else [[part] for part in parts]:
            for number, k in self._summed(start):
                for j, n in group:
                    entries = (array[at(left + j + lane, *k)] for lane in range(n))
                    buffer[number * width + j, n] = array[at(left + j, *k), n] if contiguous else vector([*entries])

    def _panel(self, start: Traced, left: Any, width: int) -> None:
        """The tiles for `width` columns from `left`, over the span of the summed index that begins at `start`."""
        out, a, b, buffer = self.out, self.a, self.b, self.buffer
        parts = [(j, min(self.lanes, width - j)) for j in range(0, width, self.lanes)]
        if buffer:
            self._pack(buffer, start, left, width, parts)
        height = _even_part(self.rows, min(self.registers // len(parts), 8))
        totals = self.scope.stack(height * width)
        for position in self.scope.loop(-(-self.rows // height)):
            top = minimum(position * height, self.rows - height)  # the last tile may repeat rows of the one before
            cells = [(top + r, j, n, (r * width + j, n)) for r in range(height) for j, n in parts]
            for *_, cell in cells:
                totals[cell] = 0
            for number, k in self._summed(start):
                for i, j, n, cell in cells:
                    row = buffer[number * width + j, n] if buffer else b.array[b.at(left + j, *k), n]
                    totals[cell] = fma(a.array[a.at(i, *k)].repeated(n), row, totals[cell])
            for i, j, n, cell in cells:
                place, total = (out.at(i, left + j), n), totals[cell]
                if self.span < self.depths[0]:
                    so_far = out.array[place]
                    total = select(start == 0, total, select(i < position * height, so_far, so_far + total))
                out.array[place] = total


def _even_part(total: int, longest: int) -> int:
    """The length of the fewest equal parts that cover the total."""
    return -(-total // -(-total // longest))


def _nested(scope: KernelBuilder, lengths: Sequence[Any], outer: Any = 0) -> Iterator[tuple[Traced, ...]]:
    """A running number, and the position in each of some nested loops."""
    for position in scope.loop(lengths[0]):
        number = position + outer * lengths[0]
        for innermost, *rest in _nested(scope, lengths[1:], number) if lengths[1:] else [(number,)]:
            yield innermost, position, *rest

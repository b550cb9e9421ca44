"""Numbers and arrays that write LLVM instructions when Python operates on them.

Running a kernel's source on these compiles it several times sooner than Numba's own reading of Python does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import cgutils

INTEGER, BYTE = ir.IntType(64), ir.IntType(8)
_REORDER = ("reassoc", "contract", "nsz")


def _arithmetic(on_reals: str, on_integers: str, swapped: bool = False) -> Callable[[Traced, Any], Traced]:
    def method(self: Traced, other: Any) -> Traced:
        operands = (self.value, self.like(other).value)
        operation = getattr(self.builder, on_reals if self.is_real else on_integers)
        return Traced(self.builder, operation(*(operands[::-1] if swapped else operands)))

    return method


def _comparison(op: str) -> Callable[[Traced, Any], Any]:
    def method(self: Traced, other: Any) -> Traced:
        builder = self.builder
        on_reals = builder.fcmp_unordered if op == "!=" else builder.fcmp_ordered
        return Traced(
            builder, (on_reals if self.is_real else builder.icmp_signed)(op, self.value, self.like(other).value)
        )

    return method


class Traced:
    """A number in the kernel that is being written: a real, an integer, a truth value, or a vector of reals."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.is_real = not isinstance(value.type, ir.IntType)

    @property
    def width(self) -> int:
        """In bits."""
        return int(self.value.type.width) if not self.is_real else 64 if self.value.type == ir.DoubleType() else 32

    def like(self, other: Any) -> Traced:
        """The other as a traced number: a Python number takes this one's type."""
        return other if isinstance(other, Traced) else Traced(self.builder, ir.Constant(self.value.type, other))

    def to(self, kind: Any) -> Traced:
        """A truth value as a byte, or a real in another precision."""
        if kind == self.value.type:
            return self
        return self.apply({BYTE: "zext", ir.DoubleType(): "fpext"}.get(kind, "fptrunc"), kind)

    def apply(self, instruction: str, *args: Any, **options: Any) -> Traced:
        return Traced(self.builder, getattr(self.builder, instruction)(self.value, *args, **options))

    def call(self, function: str, *others: Any, flags: tuple[str, ...] = ()) -> Traced:
        """One of LLVM's functions, or of the C library's, with arguments and a result of this type."""
        kind, args = self.value.type, [self.value, *(self.like(other).value for other in others)]
        if not function.startswith("llvm."):
            function += "f" * (self.width == 32)
        elif isinstance(kind, ir.VectorType):
            function += f".v{kind.count}{kind.element.intrinsic_name}"
        else:
            function += f".{kind.intrinsic_name}"
        declared = cgutils.get_or_insert_function(
            self.builder.module, ir.FunctionType(kind, [kind] * len(args)), function
        )
        return Traced(self.builder, self.builder.call(declared, args, fastmath=flags))

    def reinterpreted(self) -> Traced:
        """The integer with the bits of a real, or the other way round."""
        real = ir.DoubleType() if self.width == 64 else ir.FloatType()
        return self.apply("bitcast", ir.IntType(self.width) if self.is_real else real)

    def repeated(self, lanes: int) -> Traced:
        """A vector with this number in each of its `lanes` (SIMD entries)."""
        vector = ir.Constant(ir.VectorType(self.value.type, lanes), ir.Undefined)
        first = Traced(self.builder, self.builder.insert_element(vector, self.value, ir.IntType(32)(0)))
        return first.apply("shuffle_vector", vector, ir.Constant(ir.VectorType(ir.IntType(32), lanes), None))

    def __neg__(self) -> Traced:
        return self.apply("fneg" if self.is_real else "neg")

    def __abs__(self) -> Traced:
        return self.call("llvm.fabs")

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", swapped=True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swapped=True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swapped=True)
    __and__, __lshift__, __rshift__ = _arithmetic("", "and_"), _arithmetic("", "shl"), _arithmetic("", "ashr")
    __lt__, __gt__, __le__, __ge__ = _comparison("<"), _comparison(">"), _comparison("<="), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")


class TracedArray:
    """Entries at an address. `x[at]` is one of them, and `x[at, lanes]` is a vector of neighbours."""

    def __init__(self, builder: Any, address: Any, kind: Any) -> None:
        self.builder, self.address, self.kind = builder, address, kind

    def _locate(self, key: Any) -> tuple[Any, Any]:
        at, lanes = key if isinstance(key, tuple) else (key, None)
        kind = ir.VectorType(self.kind, lanes) if lanes else self.kind
        address = self.builder.gep(self.address, [at.value if isinstance(at, Traced) else INTEGER(at)], inbounds=True)
        return self.builder.bitcast(address, kind.as_pointer()), kind

    def __getitem__(self, key: Any) -> Traced:
        number = Traced(self.builder, self.builder.load(self._locate(key)[0], align=1))
        return number != 0 if self.kind == BYTE else number

    def __setitem__(self, key: Any, number: Any) -> None:
        address, kind = self._locate(key)
        if not isinstance(number, Traced):
            number = Traced(self.builder, ir.Constant(kind, number or None))
        self.builder.store(number.to(kind).value, address, align=1)


class KernelBuilder:
    """The function that is being written, whose reals are of the type `kind`."""

    def __init__(self, builder: Any, kind: Any) -> None:
        self.builder, self.kind = builder, kind
        self.buffer = cache(self.stack)  # one scratch array of each size, shared by the whole kernel

    def real(self, x: Traced | float) -> Traced:
        return x.apply("sitofp", self.kind) if isinstance(x, Traced) else Traced(self.builder, self.kind(float(x)))

    def stack(self, count: int, kind: str = "real") -> TracedArray:
        """A scratch array of `count` entries on the stack. LLVM may keep a small one in registers."""
        entry = {"integer": INTEGER, "boolean": BYTE, "double": ir.DoubleType()}.get(kind, self.kind)
        address = cgutils.alloca_once(self.builder, entry, count)
        address.align = 64
        return TracedArray(self.builder, address, entry)

    def loop(self, count: Traced | int, forward: bool = True) -> Iterator[Traced]:
        """Yields once: what is written meanwhile is the body of the loop."""
        with cgutils.for_range(self.builder, count.value if isinstance(count, Traced) else INTEGER(count)) as loop:
            position = Traced(self.builder, loop.index)
            yield position if forward else count - 1 - position


def select(test: Traced, a: Any, b: Any) -> Traced:
    model = a if isinstance(a, Traced) else b
    return test.apply("select", model.like(a).value, model.like(b).value)


def vector(numbers: Sequence[Traced]) -> Traced:
    builder, value = numbers[0].builder, ir.Constant(ir.VectorType(numbers[0].value.type, len(numbers)), ir.Undefined)
    for lane, number in enumerate(numbers):
        value = builder.insert_element(value, number.value, ir.IntType(32)(lane))
    return Traced(builder, value)


def fma(a: Traced, b: Any, c: Any) -> Traced:
    return a.call("llvm.fmuladd", b, c)


def maximum(a: Traced, b: Any) -> Traced:
    """NaN if either is."""
    return a.call("llvm.maximum" if a.is_real else "llvm.smax", b)


def minimum(a: Traced, b: Any) -> Traced:
    return a.call("llvm.minimum" if a.is_real else "llvm.smin", b)


# Each `*_up` folds one more term into the total of a sum or product. Only these may be regrouped by LLVM, which lets a
# loop keep a running total in each lane.


def add_up(total: Traced, x: Traced) -> Traced:
    return total.apply("fadd", x.to(total.value.type).value, flags=_REORDER)


def multiply_up(total: Traced, x: Traced) -> Traced:
    return total.apply("fmul", x.value, flags=_REORDER)


def fma_up(a: Traced, b: Traced, total: Traced) -> Traced:
    return a.to(total.value.type).call("llvm.fmuladd", b.to(total.value.type), total, flags=_REORDER)

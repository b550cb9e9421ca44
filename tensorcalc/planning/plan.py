"""A plan: the steps that compute some tensors, as plain data that names no array library.

Every step is pure and writes new values. Axes are matched by label, as in einsum, and a label means something only
within its step. An operand that lacks a label is broadcast along it.
"""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

from ..algebra.indices import Affine, Dim, Index, Sub
from ..algebra.nodes import Rational
from ..ops import Op
from .settings import DEFAULTS, Settings

Kind: TypeAlias = Literal["real", "double", "integer", "boolean", "number", "factors"]
"""A "number" is a Python scalar, which takes the dtype of the array it meets. "factors" is a factorised matrix.

A "double" is a total in float64, whatever the dtype of the reals.
"""

Labels: TypeAlias = tuple[Index, ...]

LONG_SINGLE_SUM = 1 << 13  # terms, beyond which one running total in float32 loses digits
SHORT_ROW, LONG_ROW = 8, 32  # array libraries pay for each row, so they are slow on short ones


@dataclass(eq=False, slots=True)
class Value:
    """An array that one step writes. `name` is the user's name for it, if it has one."""

    dims: tuple[Dim, ...]
    kind: Kind = "real"
    name: str = ""


class Operand(NamedTuple):
    """A value with a distinct label on each axis."""

    value: Value
    labels: Labels = ()


NOTHING = Operand(Value(()))
"""The `out` of a step that has none."""


@dataclass(eq=False, slots=True)
class Step:
    """Computes `out` from `args`."""

    out: Operand
    args: tuple[Operand, ...]

    @property
    def reads(self) -> list[Value]:
        return [arg.value for arg in self.args]

    @property
    def writes(self) -> list[Value]:
        return [self.out.value]


@dataclass(eq=False, slots=True)
class Number(Step):
    """coef * Π size ** exponent."""

    coef: float
    powers: tuple[tuple[Dim, Rational], ...] = ()


@dataclass(eq=False, slots=True)
class Count(Step):
    """An integer that depends on sizes alone."""

    size: Affine


@dataclass(eq=False, slots=True)
class Range(Step):
    """0, 1, 2, … along its one axis."""


@dataclass(eq=False, slots=True)
class Table(Step):
    """Zero, but for the listed (position, number) entries."""

    entries: tuple[tuple[tuple[int, ...], int], ...]


@dataclass(eq=False, slots=True)
class Fill(Step):
    """A new array that holds its argument, broadcast."""


@dataclass(eq=False, slots=True)
class Call(Step):
    """A call of the operation `op`. Any axes that it takes whole, or gives, are the last ones.

    A function of a matrix reads the result of a `Factorise`. A function of the user's is one of the caller's callables.
    """

    op: Op


@dataclass(eq=False, slots=True)
class Map(Call):
    """An elementwise call of a built-in, which may be cut, fused or done in place. Some argument is an array."""


@dataclass(eq=False, slots=True)
class Fold(Step):
    """The reduction over the labels that the result lacks. Over nothing, it is 0, 1, -inf or inf."""

    op: Literal["sum", "prod", "max", "min"]


@dataclass(eq=False, slots=True)
class Prefix(Step):
    """The sums or products of the first 0, 1, …, n entries along `axis`, which is one longer in the result."""

    op: Literal["sum", "prod"]
    axis: int


@dataclass(eq=False, slots=True)
class Contract(Step):
    """The product of two arguments, summed over the labels that the result lacks, which both have."""


@dataclass(eq=False, slots=True)
class Gram(Step):
    """Σ Z[k…, a…] * Z[k…, b…] * w[k…], where the first two arguments are one value, and w has only summed labels."""


@dataclass(eq=False, slots=True)
class View(Step):
    """out[labels] = argument[subs]: a transpose, slice, diagonal or window. The subs are affine, and in range."""

    subs: tuple[Sub, ...]


@dataclass(eq=False, slots=True)
class Place(Step):
    """The first argument, with sign * the second added at [subs], for every value of the indices in the subs.

    The subs are affine and in range, and may meet one entry many times. The second argument's labels are among them.
    """

    subs: tuple[Sub, ...]
    sign: int


@dataclass(eq=False, slots=True)
class Pad(Step):
    """The argument with (before, after) zeros on each axis."""

    widths: tuple[tuple[Affine, Affine], ...]


@dataclass(eq=False, slots=True)
class Gather(Step):
    """The first argument, with its `axes` read at the integer arguments that follow, which are in range.

    The result has the labels of the integer arguments, then the first argument's other labels.
    """

    axes: Labels


@dataclass(eq=False, slots=True)
class Scatter(Step):
    """The first argument, with sign * the second added where a Gather with the remaining arguments would read."""

    axes: Labels
    sign: int


@dataclass(eq=False, slots=True)
class Factorise(Call):
    """The factorisation of a matrix called `name`, which all the functions of that matrix share.

    A matrix that has none is an error; but it gives NaN if it is `guarded`, since a condition may then exclude it.
    """

    symmetric: bool
    name: str
    guarded: bool


@dataclass(eq=False, slots=True)
class Solve(Step):
    """inv(A) @ B, or inv(A).T @ B, where the first argument is the factorisation of a matrix A, or of a stack.

    The summed label of B is the one that the result lacks. The result has the stack's labels, which B has too, then
    one of A's, then the rest of B's.
    """

    transposed: bool


@dataclass(eq=False, slots=True)
class Symmetric(Step):
    """The argument, which is called `name`, once it is known to be symmetric in its last two axes."""

    name: str


@dataclass(eq=False, slots=True)
class Fallback(Step):
    """The argument, unless it holds a NaN: then `steps` are run, for `result`, whose axes are the same.

    A sum under a condition is fastest as a product with zeros in the excluded places, but 0 * inf is NaN. So the
    argument is that fast product, and the steps leave the excluded entries out exactly.
    """

    steps: list[Step]
    result: Value

    @property
    def reads(self) -> list[Value]:
        return [self.args[0].value, *free_values(self.steps, [self.result])]


class Slice(NamedTuple):
    """In a loop, `inner` is `outer` at the current position of its `axis`."""

    inner: Value
    outer: Value
    axis: int


class Carry(NamedTuple):
    """In a loop, `inner` is `initial` at first, and then what `next` was at the end of the previous pass."""

    inner: Value
    initial: Value
    next: Value


@dataclass(eq=False, slots=True)
class Loop(Step):
    """A scan along `dim`, whose steps may also read any earlier value. Its `out` and `args` are unused.

    Each of `stacks` collects an inner value along axis 0 of an outer one. All carries move on at once.
    """

    dim: Dim
    forward: bool
    slices: list[Slice]
    carries: list[Carry]
    steps: list[Step]
    stacks: list[Slice]

    @property
    def results(self) -> list[Value]:
        """The values that outlive a pass."""
        return [carry.next for carry in self.carries] + [stack.inner for stack in self.stacks]

    @property
    def invariants(self) -> list[Value]:
        """The earlier values that each pass reads whole."""
        own = {part.inner for part in self.slices} | {carry.inner for carry in self.carries}
        return [value for value in free_values(self.steps, self.results) if value not in own]

    @property
    def reads(self) -> list[Value]:
        return [part.outer for part in self.slices] + [carry.initial for carry in self.carries] + self.invariants

    @property
    def writes(self) -> list[Value]:
        return [stack.outer for stack in self.stacks]


@dataclass(eq=False, slots=True)
class Routine(Step):
    """One call that does the work of `steps`, with `workspace` bytes of its own. Its `out` and `args` are unused."""

    title: str
    inputs: list[Value]
    outputs: list[Value]
    steps: list[Step]
    workspace: int

    @property
    def reads(self) -> list[Value]:
        return self.inputs

    @property
    def writes(self) -> list[Value]:
        return self.outputs


class DerivedSize(NamedTuple):
    """A size of the plan's own, such as that of a slice: the largest or smallest of some `form // divisor`."""

    op: Literal["max", "min"]
    quotients: tuple[tuple[Affine, int], ...]


@dataclass(eq=False)
class Plan:
    """`steps` compute `outputs` from `inputs`, both by name and with their axes in the user's order.

    A `general` plan is right for any sizes: `sizes` only steered its choices, and `bounds` defines, in order, the sizes
    of its own. Any other plan is for `sizes` alone, and has them as plain numbers in its subscripts and `Number`s.
    """

    inputs: dict[str, Value]
    steps: list[Step]
    outputs: list[tuple[str, Value]]
    sizes: Mapping[Dim, int]
    bounds: Mapping[Dim, DerivedSize]
    general: bool
    settings: Settings = DEFAULTS

    @property
    def results(self) -> list[Value]:
        return [value for _, value in self.outputs]

    def part(
        self, inputs: Sequence[Value], steps: list[Step], results: Sequence[Value], new_sizes: dict[Dim, int]
    ) -> Plan:
        """The plan for a part of the work, such as one block, which has some dims of its own."""
        sizes = ChainMap(new_sizes, self.sizes)  # type: ignore[arg-type]
        named = {str(position): value for position, value in enumerate(inputs)}
        return Plan(named, steps, [("", value) for value in results], sizes, {}, False, self.settings)

    def shape(self, value: Value) -> tuple[int, ...]:
        return tuple([self.sizes[dim] for dim in value.dims])

    def volume(self, value: Value) -> int:
        return math.prod(self.shape(value))


def free_values(steps: Sequence[Step], results: Sequence[Value] = ()) -> list[Value]:
    """The values that the steps and results need from elsewhere, each once."""
    written = {value for step in steps for value in step.writes}
    needed = [*(value for step in steps for value in step.reads), *results]
    return [value for value in dict.fromkeys(needed) if value not in written]


def every_step(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, and those inside them."""
    for step in steps:
        yield step
        if isinstance(step, Loop | Fallback):
            yield from every_step(step.steps)


def is_guarded(whole: Plan) -> bool:
    """Whether a matrix that cannot be factorised may give NaN here, and not an error."""
    return any(isinstance(step, Factorise) and step.guarded for step in every_step(whole.steps))


def unguarded(whole: Plan) -> Plan:
    """The plan in which every matrix that has no factorisation is an error."""

    def strict(step: Step) -> Step:
        if isinstance(step, Loop | Fallback):
            return replace(step, steps=list(map(strict, step.steps)))
        return replace(step, guarded=False) if isinstance(step, Factorise) else step

    return replace(whole, steps=list(map(strict, whole.steps)))

"""The syntax tree that the readers give and the printers take.

Brackets leave no node: an `Add` or `Mul` directly inside another stands for a bracket. A reader knows nothing of the
other statements, so it gives every bare name as an `Index` in a subscript and as a `Read` elsewhere. A `Program` then
tells `Size`, `Pi`, `Delta`, `LeviCivita` and integer scalars from them, and fills in each `dim`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, Self, TypeAlias, TypeGuard

from ..algebra.indices import Dim
from ..errors import Span
from ..ops import BUILTINS, Op


@dataclass(frozen=True)
class Node:
    """Nodes are equal if they are written alike: their `span` in the text and their `dim` (size) are ignored."""

    span: Span | None = field(default=None, compare=False, repr=False, kw_only=True)

    def children(self) -> Iterator[Node]:
        """The nodes directly inside this one, in the order of its fields."""
        name: str
        for name in self.__match_args__:
            value = getattr(self, name)
            if isinstance(value, Node):
                yield value
            elif type(value) is tuple:
                yield from value

    def map(self, change: Callable[[Any], Node]) -> Self:
        """This node with `change` applied to each of its children."""
        fields: list[Any] = []
        has_children = False
        name: str
        for name in self.__match_args__:
            value = getattr(self, name)
            if isinstance(value, Node):
                value, has_children = change(value), True
            elif value and type(value) is tuple:
                value, has_children = tuple(map(change, value)), True
            fields.append(value)
        return type(self)(*fields, span=self.span) if has_children else self

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **changes)
        return copy

    def walk(self) -> Iterator[Node]:
        """This node and all below it, parents first."""
        stack: list[Node] = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += [*node.children()][::-1]


# Subscripts are made of Index, Last, Size, whole Numbers, Add, Neg, Mul and lookups (Read).


@dataclass(frozen=True)
class Index(Node):
    name: str
    dim: Dim | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Last(Node):
    """`last`: the last position of an axis, which is the size of `dim` less one."""

    dim: Dim | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Colon(Node):
    """The row or the column of the matrix in `logdet(C[k,:,:])`."""


@dataclass(frozen=True)
class Compare(Node):
    """A condition between two subscripts; `op` is one of < <= > >= == !=."""

    op: str
    left: Node
    right: Node


@dataclass(frozen=True)
class Number(Node):
    """Never negative: -2 is Neg(Number(2))."""

    value: int | Fraction


@dataclass(frozen=True)
class Pi(Node):
    pass


@dataclass(frozen=True)
class Size(Node):
    """A name from a `shape` line."""

    name: str
    dim: Dim | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Read(Node):
    """A tensor at some subscripts, or a scalar."""

    name: str
    subs: tuple[Node, ...] = ()


@dataclass(frozen=True)
class Delta(Node):
    subs: tuple[Node, ...]


@dataclass(frozen=True)
class LeviCivita(Node):
    subs: tuple[Node, ...]


@dataclass(frozen=True)
class Neg(Node):
    body: Node


@dataclass(frozen=True)
class Add(Node):
    """a - b is Add((a, Neg(b)))."""

    terms: tuple[Node, ...]


@dataclass(frozen=True)
class Mul(Node):
    """a / b * c is Mul((a, c), (b,)), and -a * b is Neg(Mul((a, b))). There is at least one factor."""

    factors: tuple[Node, ...]
    divisors: tuple[Node, ...] = ()


@dataclass(frozen=True)
class Pow(Node):
    base: Node
    exponent: Node


@dataclass(frozen=True)
class Call(Node):
    """name(args)[subs], a call of a built-in or of the spec's own function. f''(x) has two primes.

    A function of an array takes one `Read`, with a Colon on each axis that it takes whole: inv(C[k,:,:])[i,j].
    A reader may leave out the Colons of inv(A), and a `Program` fills them in.
    """

    name: str
    args: tuple[Node, ...]
    primes: int = 0
    subs: tuple[Node, ...] = ()

    @property
    def builtin(self) -> Op:
        """The record of a call that is known to be no function of the spec's own."""
        op = BUILTINS[self.name]
        if op.family and isinstance(order := self.args[0], Number):
            return op.family(int(order.value))
        return op

    @property
    def operands(self) -> tuple[Node, ...]:
        """What the `builtin` is applied to: polygamma(2, x) has only x."""
        return self.args[1:] if BUILTINS[self.name].family else self.args

    @property
    def array(self) -> Read:
        """The argument of a function of an array."""
        assert isinstance(self.args[0], Read)
        return self.args[0]

    @property
    def array_subs(self) -> tuple[Node, ...]:
        """The argument's subscripts, with the result's in place of its colons: k,i,j for inv(C[k,:,:])[i,j]."""
        subs = list(self.array.subs)
        whole = [axis for axis, sub in enumerate(subs) if isinstance(sub, Colon)]
        for axis, sub in zip(self.builtin.result_from, self.subs):
            subs[whole[axis]] = sub
        return tuple(subs)


@dataclass(frozen=True)
class Reduce(Node):
    """op[indices: conds](body), for op among REDUCTIONS."""

    op: str
    indices: tuple[Index, ...]
    body: Node
    conds: tuple[Compare, ...] = ()


@dataclass(frozen=True)
class Softmax(Node):
    """op[indices: conds](body), for op among NORMALISATIONS. The indices stay indices of the result."""

    op: str
    indices: tuple[Index, ...]
    body: Node
    conds: tuple[Compare, ...] = ()


@dataclass(frozen=True)
class Where(Node):
    conds: tuple[Compare, ...]
    body: Node


@dataclass(frozen=True)
class Pad(Node):
    """The body (one entry of a tensor), or zero where a subscript is out of range, even one inside a lookup."""

    body: Node


@dataclass(frozen=True)
class Diff(Node):
    body: Node
    variables: tuple[Read, ...]


@dataclass(frozen=True)
class Define(Node):
    """target = body. It is the start of a recurrence if a subscript of the target is not an Index."""

    target: Read
    body: Node


@dataclass(frozen=True)
class Claim(Node):
    left: Node
    right: Node


@dataclass(frozen=True)
class Declare(Node):
    """A keyword and its names. Only those of a `shape` line have subscripts: Sizes and Numbers."""

    keyword: Literal["function", "shape", "symmetric", "integer"]
    names: tuple[Read, ...]


@dataclass(frozen=True)
class Formula(Node):
    """function name(parameter) = body, where the parameter is read as a scalar."""

    name: str
    parameter: str
    body: Node


Statement: TypeAlias = Define | Claim | Declare | Formula

REDUCTIONS = ("sum", "mean", "prod", "max", "min", "logsumexp")
NORMALISATIONS = ("softmax", "log_softmax")
HEADS = (*REDUCTIONS, *NORMALISATIONS, "where")  # what is written name[…](body)
KEYWORDS = ("claim", "function", "shape", "symmetric", "integer")


def is_array_call(node: Node | None) -> TypeGuard[Call]:
    """Whether the node is a call such as det(A[:,:]), which takes axes whole and is read as a tensor is."""
    if not isinstance(node, Call):
        return False
    return any(isinstance(arg, Read) and Colon() in arg.subs for arg in node.args)


def is_entry(node: Node | None) -> bool:
    """Whether the node is one entry of a tensor: an input, a definition, a symbol, or a function of an array."""
    return isinstance(node, Read | Delta | LeviCivita | Pad) or is_array_call(node)


def spare_letters(taken: Container[str]) -> Iterator[str]:
    """Names for indices that are not taken, without end."""
    letters = itertools.chain("ijklmnpqrsabcd", (f"i{number}" for number in itertools.count(1)))
    return (letter for letter in letters if letter not in taken)

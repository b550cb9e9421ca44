"""The kinds of node, and the indexed expressions that read them. Make them with `build`, never directly.

A node is a tensor, closed over positional indices: its children are written in `axes` and `bound`. Equal nodes are
one object, so renaming an expression touches only its subscripts, and a summed index can never be captured.
"""

from __future__ import annotations

import threading
import weakref
from fractions import Fraction
from typing import Any, Literal, NamedTuple, Self, TypeAlias, cast

from ..ops import Op
from .conditions import Cond
from .indices import Dim, Index, Sub, fingerprint, indices_in, order

Rational: TypeAlias = int | Fraction
Symmetry: TypeAlias = tuple[tuple[int, ...], int]
"""(p, sign) states that node[s] == sign * node[s[p[0]], s[p[1]], ...]."""


class Expr(NamedTuple):
    """coef * node[subs]: a number for each value of the indices in `subs`."""

    coef: Rational
    node: Node
    subs: tuple[Sub, ...] = ()

    @property
    def indices(self) -> list[Index]:
        """The free indices, each once."""
        return list(dict.fromkeys(indices_in(self.subs)))

    @property
    def unit(self) -> Expr:
        """The expression without its coefficient."""
        return self if self.coef == 1 else Expr(1, self.node, self.subs)

    @property
    def order(self) -> tuple[Any, ...]:
        """A sort key that is the same in every process."""
        return (self.node.key, tuple(map(order, self.subs)), 2 * self.coef)


def _stable(op: Any) -> int:
    """A hash that is the same in every process."""
    if isinstance(op, str):
        return fingerprint(op)
    if isinstance(op, Node | Dim):
        return op.key
    if isinstance(op, Index):
        return hash(order(op))
    if isinstance(op, Op):
        return _stable(op.identity)
    return hash(tuple(map(_stable, op))) if isinstance(op, tuple) else hash(2 * (op or 0))


_interned: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()
_interning = threading.Lock()


class Node:
    """A tensor with axes of sizes `dims`, made from `children` by the operation that its class and `op` name."""

    __slots__ = ("__weakref__", "axes", "bound", "children", "conds", "dims", "key", "op", "symmetries")

    def __init__(
        self,
        op: Any,
        dims: tuple[Dim, ...],
        children: tuple[Expr, ...] = (),
        conds: tuple[Cond, ...] = (),
        bound: tuple[Index, ...] = (),
        symmetries: tuple[Symmetry, ...] = (),
    ) -> None:
        self.op, self.dims, self.children, self.conds, self.bound = op, dims, children, conds, bound
        self.symmetries = symmetries
        self.axes = tuple([dim.slot(position) for position, dim in enumerate(dims)])
        self.key: int = hash(
            (_stable((type(self).__name__, op, dims, bound)), *[c.order for c in children], *[c.order for c in conds])
        )

    @classmethod
    def intern(
        cls,
        op: Any,
        dims: tuple[Dim, ...],
        children: tuple[Expr, ...] = (),
        conds: tuple[Cond, ...] = (),
        bound: tuple[Index, ...] = (),
        symmetries: tuple[Symmetry, ...] = (),
    ) -> Self:
        """The one node with these parts."""
        # The table must not hold the children: in a recurrence they lead back to the node, which could then never die.
        identity = (cls, op, dims, conds, bound, *[(child.coef, id(child.node), child.subs) for child in children])
        node = _interned.get(identity)
        if node is None:
            with _interning:
                node = _interned.setdefault(identity, cls(op, dims, children, conds, bound, symmetries))
        return cast("Self", node)

    @property
    def whole(self) -> Expr:
        """The node read at its own axes."""
        return Expr(1, self, self.axes)

    @property
    def body(self) -> Expr:
        """The child of a node that has one."""
        return self.children[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.op!r})#{self.key % 1000}"


class Label(NamedTuple):
    """What the user calls a tensor, and declares of it.

    A `shift` marks `h[t+shift]`, with h's start filled in. A `free` definition may be perturbed entry by entry, as
    diff(L, S[i,j]) perturbs S[i,j] = x[i] * x[j], so it does not have its body's symmetries. All are free as written.
    """

    name: str
    symmetric: bool = False
    shift: int = 0
    free: bool = False


class Tensor(Node):
    """A node with a name."""

    __slots__ = ()
    op: Label

    @property
    def name(self) -> str:
        return self.op.name


class Input(Tensor):
    """An array that the caller supplies."""

    __slots__ = ()


class Named(Tensor):
    """A definition, or a shared helper if its name is empty. Its body need not use every axis.

    Constructors never look through it, so it keeps the user's names, and work that should be done once.
    """

    __slots__ = ()


class State(Tensor):
    """A recurrent state, such as h in h[t] = a * h[t-1] + x[t].

    It is the only node that is not interned, and the only one whose body, given by `set_body`, may lead back to it.
    Along axis `time`, each position depends only on earlier ones if `forward`, else only on later ones.
    The `salt` gives states that have no name different sort keys.
    """

    __slots__ = ("forward", "salt", "time")

    def __init__(self, name: str, dims: tuple[Dim, ...], time: int, forward: bool, salt: int = 0) -> None:
        super().__init__(Label(name), dims)
        self.time, self.forward, self.salt = time, forward, salt
        self.key = hash((self.key, time, forward, salt))

    def set_body(self, body: Expr) -> None:
        """Give the state its body, written in `self.axes`."""
        self.children = (body,)


class Size(Node):
    """The size of the dim `op`, as a number."""

    __slots__ = ()
    op: Dim


class LeviCivita(Node):
    """The sign of the permutation that its subscripts spell."""

    __slots__ = ()


class Sum(Node):
    """The children added from left to right, each broadcast along the axes that it lacks."""

    __slots__ = ()


class Product(Node):
    """Σ over `bound`, where all `conds` hold, of Π child ** exponent; `op` holds the exponents.

    A child's coefficient is 1 unless its exponent is fractional. With no children, it is 1 where the conds hold.
    """

    __slots__ = ()
    op: tuple[Rational, ...]

    @property
    def factors(self) -> list[tuple[Expr, Rational]]:
        return list(zip(self.children, self.op))


class Apply(Node):
    """A call of the operation `op` on the children.

    If it takes an array, `bound` runs over that array's axes, and those of the result are the node's last axes.
    """

    __slots__ = ()
    op: Op


class Reduce(Node):
    """The reduction `op` of the body over `bound`, where all `conds` hold."""

    __slots__ = ()
    op: Literal["prod", "max", "min", "logsumexp"]


class Softmax(Node):
    """The body normalised over `bound`, whose positions are the node's last axes; 0 where a cond fails."""

    __slots__ = ()
    op: Literal["softmax", "log_softmax"]


class Diff(Node):
    """The body differentiated by each tensor in the other children, at the subscripts that they are read with."""

    __slots__ = ()


ONE = Expr(1, Product.intern((), ()))
ZERO = Expr(0, ONE.node)
ARGUMENT = Expr(1, Input.intern(Label("·"), ()))
"""The variable of a function's formula."""

"""The little language in which a record states its derivatives: `1 - y**2`, or `-inv(A)[i,p] * inv(A)[q,j]`.

Python's operators only build a tree here. `derivative/rules.py` turns it into algebra, so a record imports none.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


def _operator(head: str, reflected: bool = False) -> Callable[[Symbolic, Any], Any]:
    return lambda self, other: Symbolic(head, (other, self) if reflected else (self, other))


@dataclass(frozen=True, eq=False)
class Symbolic:
    """`head` applied to `args`, which are numbers or further trees.

    The head is an operation's record or one of Python's operators. A leaf is "given", and holds a piece of the
    algebra; or it is "summed".
    """

    head: Any
    args: tuple[Any, ...]

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __pow__ = _operator("**")

    # A comparison of two indices is a factor that excludes the entries where it fails.
    __gt__, __ne__ = _operator(">"), _operator("!=")
    __hash__ = object.__hash__

    def __neg__(self) -> Symbolic:
        return Symbolic("*", (-1, self))

    def __getitem__(self, indices: Symbolic | tuple[Symbolic, ...]) -> Symbolic:
        return Symbolic("[]", (self, *(indices if isinstance(indices, tuple) else (indices,))))


def summed_like(index: Symbolic) -> Symbolic:
    """A new index with the size of this one. A term that uses it is summed over it."""
    return Symbolic("summed", (index,))

"""The left sides of helpers: a name that nothing else has, an order of axes, and a sign."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ...algebra import build
from ...algebra.indices import Dim
from ...algebra.nodes import Expr, Node, Product, Sum, Tensor
from ...algebra.terms import Term
from ..pieces import is_helper, reads_in, unwrapped
from ..subscripts import shifted_index
from .style import UserStyle, name_of


class Heading(NamedTuple):
    """The name stands for `sign` times the node. `order` lists the node's axes as they are written."""

    name: str
    order: Sequence[int]
    sign: int = 1
    letters: Sequence[str] = ()


class Headings:
    """`hints` names the tensor whose derivative a helper is, so that the adjoint of p is called dp."""

    def __init__(self, style: UserStyle, hints: Mapping[Node, str]) -> None:
        self.style, self.program, self.hints = style, style.program, hints
        self._names: set[str] = set()
        self._numbers = itertools.count(1)
        self._headings: dict[Node, Heading] = {}

    def __getitem__(self, node: Tensor) -> Heading:
        if is_helper(node):
            return self._headings[node]
        return Heading(node.name, range(len(node.dims)), 1, self.program.index_names[node.name])

    def sign(self, node: Node) -> int:
        return self._headings[node].sign if node in self._headings else 1

    def fresh(self, candidates: Iterable[str]) -> str:
        """The first of these names that nothing uses. It is taken from now on."""
        style = self.style
        name = next(n for n in candidates if n not in style.taken and n not in style.used and n not in self._names)
        self._names.add(name)
        return name

    def add(self, helper: Tensor, body: Expr) -> None:
        """Choose a helper's heading. One with a `free` label, as the argument of `inv` has, keeps its axes and sign."""
        hint = self.hints.get(helper, "")
        if hint in self.program.dims and not hint.startswith("d"):  # dd1 would read as a second derivative
            name = self.fresh(f"d{hint}_{n}" if n > 1 else f"d{hint}" for n in itertools.count(1))
        else:
            name = self.fresh(f"u{n}" for n in self._numbers)
        if helper.op.free:
            self._headings[helper] = Heading(name, range(len(helper.dims)))
            return
        like = hint if hint in self.program.dims else self.style.like(helper.dims)
        order = self._order(helper, body, self.program.dims.get(like, ()))
        is_alike = self.program.dims.get(like) == tuple(helper.dims[axis] for axis in order)
        letters = self.program.index_names.get(like, ()) if is_alike else ()
        self._headings[helper] = Heading(name, order, self._leading_sign(body), letters)

    def _order(self, helper: Tensor, body: Expr, like: Sequence[Dim]) -> list[int]:
        """As in the tensor that it is `like`, and otherwise as in the read that has the most of the axes."""
        reads = [(read, [i for i in map(shifted_index, read.subs) if i in helper.axes]) for read in reads_in(body)]
        reads.sort(key=lambda pair: (-len(pair[1]), not name_of(pair[0])))
        seen = [*(index for _, indices in reads for index in indices), *helper.axes]

        is_square = len(set(helper.dims)) < len(helper.dims)
        settled = [dim for dim in like[:1] if dim.time] if is_square else like  # equal sizes tell no axes apart

        def key(axis: int) -> tuple[int, int]:
            dim = helper.dims[axis]
            return settled.index(dim) if dim in settled else len(settled), seen.index(helper.axes[axis])

        return sorted(range(len(helper.dims)), key=key)

    def _leading_sign(self, expr: Expr) -> int:
        """The sign with which a formula would start."""
        term = Term.of(expr, unwrapped)
        sign = -1 if term.coef < 0 else 1
        for base in (base for base, exponent in term.factors.items() if exponent % 2 == 1):
            if isinstance(base.node, Sum):
                sign *= self._leading_sign(min(build.summands(base), key=self.style.term_order))
            elif isinstance(base.node, Product) and base.node.bound and term.factors[base] == -1:
                sign *= self._leading_sign(base)
            else:
                sign *= self.sign(base.node)
        return sign

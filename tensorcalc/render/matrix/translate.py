"""From index notation to matrix algebra, with as few indices as possible kept as subscripts."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from ...syntax import Program, unparse
from ...syntax import tree as s
from ...syntax.arithmetic import Monomial, free_indices, is_sum, join, plus, split, summed
from ...syntax.tree import Add, Call, Colon, Compare, Define, Index, Node, Number, Pow, Read, Reduce, Where
from .network import Network, NoForm, Piece
from .tree import ALL_ONES, Array, EntrywisePower, Identity, Ones, Operator, diag, scaled, transpose

_MASK_OF = {">=": "tril", "<=": "triu", ">": "stril", "<": "striu", "!=": "offdiag"}
_CHEAP_TO_REPEAT = Read | s.Size | s.Delta
_MOST_ATTEMPTS = 100
_MOST_TERMS = 16


class Equation(NamedTuple):
    """`axes` are the indices of the definition that became the rows and the columns."""

    left: Node
    right: Node
    axes: tuple[str, ...]

    @property
    def has_arrays(self) -> bool:
        return any(isinstance(node, Array) for side in self[:2] for node in side.walk())


class Setting(NamedTuple):
    """What the statements of one formula share. `time_axes` has a (tensor, axis) for each axis of a recurrence."""

    program: Program
    time_axes: frozenset[tuple[str, int]]
    hadamard: bool

    @classmethod
    def of(cls, program: Program, statements: Sequence[Define], hadamard: bool) -> Setting:
        axes = set()
        for read in (node for statement in statements for node in statement.walk() if isinstance(node, Read)):
            dims = program.dims.get(read.name) or [getattr(sub, "dim", None) for sub in read.subs]
            axes |= {(read.name, axis) for axis, dim in enumerate(dims) if dim is not None and dim.time}
        return cls(program, frozenset(axes), hadamard)

    def time_indices(self, statement: Define) -> frozenset[str]:
        reads = [node for node in statement.walk() if isinstance(node, Read)]
        subs = [sub for read in reads for axis, sub in enumerate(read.subs) if (read.name, axis) in self.time_axes]
        return frozenset(free_indices(*subs))


def equation(setting: Setting, statement: Define, kept: frozenset[str], turn: bool = False) -> Equation:
    """The statement, or with `turn` its transpose. If `kept` leaves no form, the best with a few more indices kept."""
    queue, seen = deque([(kept, 0)]), {kept}
    found: list[tuple[int, Equation]] = []
    failures: list[NoForm] = []
    deepest = _MOST_ATTEMPTS
    while queue and queue[0][1] <= deepest and len(failures) < _MOST_ATTEMPTS:
        attempt, depth = queue.popleft()
        try:
            result = Translator(setting, attempt).equation(statement, turn)
        except NoForm as failure:
            failures.append(failure)
            wider = [indices for indices in dict.fromkeys(map(attempt.union, failure.remedies)) if indices not in seen]
            seen.update(wider)
            queue += [(indices, depth + 1) for indices in wider]
            continue
        if not depth or result.has_arrays:
            found.append((len(attempt) + _clutter(result), result))
            deepest = min(deepest, depth + 1)
    if not found:
        raise failures[0]
    return min(found, key=lambda entry: entry[0])[1]


def _clutter(result: Equation) -> int:
    """The slices that need colons and the 𝟙s: signs that other indices should have been kept."""
    nodes = [node for side in (result.left, result.right) for node in side.walk()]
    return sum(2 * node.colons if isinstance(node, Array) else isinstance(node, Ones) for node in nodes)


class Translator:
    """Every index that is not `kept` becomes an axis of a vector or a matrix."""

    def __init__(self, setting: Setting, kept: frozenset[str]) -> None:
        self.program, self.time_axes, self.hadamard = setting
        self.kept = kept
        self.terms_left = _MOST_TERMS

    def equation(self, statement: Define, turn: bool) -> Equation:
        left, axes, _ = self._read(statement.target)
        if split(statement.body).coef == 0:
            right: Node = Number(0)
        elif turn and len(axes) == 1:
            right = transpose(self.tree(statement.body, axes))
        else:
            right = self.tree(statement.body, axes[::-1] if turn else axes)
        return Equation(transpose(left) if turn else left, right, axes)

    def axes(self, *nodes: Node) -> tuple[str, ...]:
        return tuple(name for name in free_indices(*nodes) if name not in self.kept)

    def tree(self, node: Node, axes: tuple[str, ...]) -> Node:
        """The node's values along these axes, repeated along those that it does not have."""
        if isinstance(node, Add) and set(self.axes(node)) == set(axes):
            return plus(self.tree(term, axes) for term in node.terms)
        return self._product(node, (), axes)

    def _product(self, node: Node, bound: Sequence[Index], axes: tuple[str, ...]) -> Node:
        """The sum over `bound` of a product, with the sums among its factors opened."""
        (coef, factors, divisors), bound = self._opened(node, bound, axes)
        for at, factor in enumerate(factors):
            if len(self.axes(factor)) <= 2:
                continue
            others = [*factors[:at], *factors[at + 1 :], *divisors]
            if isinstance(factor, Reduce) and is_sum(factor) and self._can_enclose(factor, [*others, *bound], axes):
                body = join(coef, [*factors[:at], factor.body, *factors[at + 1 :]], divisors)
                return self._sum(factor.replace(indices=(*factor.indices, *bound), body=body), axes)
            cheap = all(isinstance(other, _CHEAP_TO_REPEAT) or s.is_array_call(other) for other in others)
            if isinstance(factor, Add) and cheap and self.terms_left >= len(factor.terms):
                self.terms_left -= len(factor.terms)
                terms = [join(coef, [*factors[:at], term, *factors[at + 1 :]], divisors) for term in factor.terms]
                return plus(self._product(term, bound, axes) for term in terms)
        used = self.axes(*factors, *divisors)
        pieces = [Piece(self._size(index), ()) for index in bound if index.name not in used]
        pieces += [self._symbol(factor) or self._piece(factor) for factor in factors]
        pieces += [self._piece(divisor)._replace(divides=True) for divisor in divisors]
        names = [index.name for index in bound if index.name in used]
        return scaled(join(coef, []), Network(pieces, self.hadamard).contract(names, axes))

    def _opened(self, node: Node, bound: Sequence[Index], axes: tuple[str, ...]) -> tuple[Monomial, list[Index]]:
        """The factors of a product and of the sums in it, each condition on axes as a factor; and what is summed."""
        coef, pending, divisors = split(node)
        factors, bound = list[Node](), list(bound)
        while pending:
            factor, taken = pending.pop(0), {*axes, *self.kept, *(index.name for index in bound)}
            if isinstance(factor, Reduce) and is_sum(factor) and taken.isdisjoint(free_indices(*factor.indices)):
                bound += factor.indices
                inner = split(Where(factor.conds, factor.body) if factor.conds else factor.body)
            elif isinstance(factor, Where) and self.axes(*factor.conds):
                factors += [Where((cond,), Number(1)) for cond in factor.conds]
                inner = split(factor.body)
            else:
                factors.append(factor)
                continue
            coef, pending, divisors = coef * inner.coef, inner.factors + pending, divisors + inner.divisors
        return Monomial(coef, factors, divisors), bound

    def _can_enclose(self, total: Reduce, others: Sequence[Node], axes: tuple[str, ...]) -> bool:
        """Whether a sum over kept indices can be moved to the front of the product."""
        names = {index.name for index in total.indices}
        return bool(names & self.kept) and not names & {*axes, *free_indices(*others)}

    def _size(self, index: Index) -> Node:
        for name, dim in self.program.sizes.items():
            if dim is index.dim:
                return s.Size(name)
        raise NoForm(f"it needs the size of {index.name}, which has no name", [index.name])

    def _symbol(self, node: Node) -> Piece | None:
        """Levi-Civita's, the only piece with three axes: contracted with a vector, it is a cross product."""
        if isinstance(node, s.LeviCivita) and len(axes := self.axes(node)) == len(node.subs) == 3:
            self._positions(node, node.subs)
            return Piece(node, axes)
        return None

    def _piece(self, node: Node) -> Piece:
        """One factor, along its own axes."""
        axes = self.axes(node)
        if len(axes) > 2:
            why = f"{unparse(node)} has the {len(axes)} indices {', '.join(axes)}, and a matrix has two"
            raise NoForm(why, *([name] for name in axes), *itertools.combinations(axes, 2))
        match node:
            case Read():
                return self._read(node)
            case s.Pad(body=Read() as read):
                if axes and all(isinstance(sub, Index) for sub in read.subs):
                    raise NoForm(f"{unparse(node)} changes the length of an axis", *([name] for name in axes))
                piece = self._read(read)
                return piece._replace(tree=s.Pad(piece.tree))
            case s.Delta() if axes:
                return self._delta(node, *node.subs)
            case Where(conds=(cond,), body=Number(value=1)) if axes:
                return self._mask(cond)
            case Call() if s.is_array_call(node):
                return self._matrix_function(node)
            case s.Softmax():
                return self._along(node, axes)
            case Reduce():
                return Piece(self._sum(node, axes), axes) if is_sum(node) else self._along(node, axes)
            case Where():
                self._require_kept(node, *node.conds)
                return Piece(node.replace(body=self.tree(node.body, axes)), axes)
            case Add():
                return Piece(self.tree(node, axes), axes)
            case Call() | Pow():
                mapped = node.map(lambda part: self.tree(part, axes if self.axes(part) else ()))
                return Piece(EntrywisePower(*mapped.children()) if axes and isinstance(node, Pow) else mapped, axes)
        self._require_kept(node, node)
        return Piece(node, ())

    def _require_kept(self, whole: Node, *parts: Node) -> None:
        if axes := self.axes(*parts):
            raise NoForm(f"{unparse(whole)} depends on positions, which matrix notation does not show", axes)

    def _positions(self, whole: Node, subs: Sequence[Node]) -> list[int]:
        """Where the subscripts are axes. Any other subscript may hold only kept indices."""
        self._require_kept(whole, *(sub for sub in subs if not isinstance(sub, Index)))
        return [at for at, sub in enumerate(subs) if isinstance(sub, Colon) or self.axes(sub)]

    def _read(self, read: Read) -> Piece:
        positions, axes = self._positions(read, read.subs), self.axes(read)
        if not positions:
            return Piece(read, ())
        if len(positions) > 2:
            raise NoForm(f"{unparse(read)} has more than two axes", *([name] for name in axes))
        rank = len(read.subs)
        inner = [at for at in range(positions[0], rank) if at not in positions]
        array = Array(
            Read(read.name, tuple(Colon() if at in positions else sub for at, sub in enumerate(read.subs))),
            symmetric=read.name in self.program.symmetric and positions == [rank - 2, rank - 1],
            colons=not all((read.name, at) in self.time_axes for at in inner),
        )
        return Piece(diag(array) if len(axes) == 1 < len(positions) else array, axes)

    def _delta(self, whole: Node, first: Node, second: Node) -> Piece:
        if not (isinstance(first, Index) and self.axes(first)):
            first, second = second, first
        if not isinstance(first, Index) or first.name in self.kept:
            self._require_kept(whole, whole)
        if isinstance(second, Index) and self.axes(second):
            return Piece(Ones() if first == second else Identity(), self.axes(whole))
        if isinstance(second, Read) and len(axes := self.axes(second, first)) == 2 > len(self.axes(second)):
            return Piece(Operator("onehot", self._read(second).tree, 2), axes)
        self._require_kept(whole, second)
        return Piece(Operator("onehot", second, 1), self.axes(first))

    def _mask(self, cond: Compare) -> Piece:
        left, right, axes = cond.left, cond.right, self.axes(cond)
        if not (isinstance(left, Index) and isinstance(right, Index) and len(axes) == 2):
            self._require_kept(cond, cond)
        return Piece(Identity() if cond.op == "==" else Operator(_MASK_OF[cond.op], ALL_ONES, 2), axes)

    def _matrix_function(self, node: Call) -> Piece:
        self._require_kept(node, node.array)
        whole = Operator(node.name, self._read(node.array).tree, len(node.subs))
        positions, axes = self._positions(node, node.subs), self.axes(node)
        if len(positions) == len(node.subs):
            return Piece(whole if len(axes) == len(positions) else diag(whole), axes)
        if positions:
            raise NoForm(f"{unparse(node)} is part of a matrix", axes)
        return Piece(node, ())

    def _sum(self, node: Reduce, axes: tuple[str, ...]) -> Node:
        kept = [index for index in node.indices if index.name in self.kept]
        inner = [index for index in node.indices if index.name not in self.kept]
        if not kept:
            return self._product(node, (), axes)
        self._require_kept(node, *node.conds)
        return summed(kept, self._product(node.body, inner, axes), node.conds)

    def _along(self, node: Reduce | s.Softmax, axes: tuple[str, ...]) -> Piece:
        """A reduction or a softmax: over kept indices, or along the last axis of a vector or a matrix."""
        along = self.axes(*node.indices)
        if not along:
            if axes and node.op != "mean" and isinstance(node, Reduce):
                raise NoForm(f"{node.op}[{unparse(node.indices[0])}] works entry by entry", axes)
            self._require_kept(node, *node.conds)
            return Piece(node.replace(body=self.tree(node.body, axes)), axes)
        rows = tuple(name for name in axes if name not in along)
        if node.conds or len(node.indices) > 1 or len(rows) > 1:
            remedies = [along] if node.conds or len(node.indices) > 1 else [[name] for name in rows]
            raise NoForm(f"{unparse(node)} does not run along the rows of a matrix", *remedies)
        axes = rows if isinstance(node, Reduce) else rows + along
        return Piece(Operator(node.op, self.tree(node.body, rows + along), len(axes)), axes)

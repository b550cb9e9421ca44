"""Translates index notation into matrix algebra.

Most indices become the rows or columns of a matrix, and vanish: these are the *axes*. The others are *kept* as
subscripts, as t is in `hₜ = tanh(W hₜ₋₁)`. As few as possible are kept.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from ...syntax import Program, unparse
from ...syntax import tree as s
from ...syntax.arithmetic import Monomial, free_indices, is_sum, join, plus, split, summed
from ...syntax.tree import Add, Call, Colon, Compare, Define, Index, Node, Number, Pow, Read, Reduce, Where
from .network import Network, NoMatrixForm, Operand
from .tree import ALL_ONES, Array, EntrywisePower, Identity, Ones, Operator, diag, scaled, transpose

_MASK_OF = {">=": "tril", "<=": "triu", ">": "stril", "<": "striu", "!=": "offdiag"}
_CHEAP_TO_REPEAT = Read | s.Size | s.Delta
_MOST_ATTEMPTS = 100
_MOST_TERMS = 16


class MatrixEquation(NamedTuple):
    """`axes` are the indices of the definition that became the rows and the columns."""

    left: Node
    right: Node
    axes: tuple[str, ...]

    @property
    def has_arrays(self) -> bool:
        return any(isinstance(node, Array) for side in self[:2] for node in side.walk())


class MatrixContext(NamedTuple):
    """What the statements of one formula share. `time_axes` has a (tensor, axis) for each axis of a recurrence."""

    program: Program
    time_axes: frozenset[tuple[str, int]]
    hadamard: bool

    @classmethod
    def of(cls, program: Program, statements: Sequence[Define], hadamard: bool) -> MatrixContext:
        axes = set()
        for read in (node for statement in statements for node in statement.walk() if isinstance(node, Read)):
            dims = program.dims.get(read.name) or [getattr(sub, "dim", None) for sub in read.subs]
            axes |= {(read.name, axis) for axis, dim in enumerate(dims) if dim is not None and dim.time}
        return cls(program, frozenset(axes), hadamard)

    def time_indices(self, statement: Define) -> frozenset[str]:
        reads = [node for node in statement.walk() if isinstance(node, Read)]
        subs = [sub for read in reads for axis, sub in enumerate(read.subs) if (read.name, axis) in self.time_axes]
        return frozenset(free_indices(*subs))


def equation(
    context: MatrixContext, statement: Define, kept: frozenset[str], transposed: bool = False
) -> MatrixEquation:
    """The statement in matrix notation, or its transpose.

    If it has no form with the indices `kept`, each failure names more indices to keep. These are tried breadth first,
    up to one step beyond the first success, and the least cluttered result wins.
    """
    queue, seen = deque([(kept, 0)]), {kept}
    found: list[tuple[int, MatrixEquation]] = []
    failures: list[NoMatrixForm] = []
    deepest = _MOST_ATTEMPTS
    while queue and queue[0][1] <= deepest and len(failures) < _MOST_ATTEMPTS:
        attempt, depth = queue.popleft()
        try:
            result = _MatrixTranslator(context, attempt).equation(statement, transposed)
        except NoMatrixForm as failure:
            failures.append(failure)
            wider = [
                indices for indices in dict.fromkeys(map(attempt.union, failure.alternatives)) if indices not in seen
            ]
            seen.update(wider)
            queue += [(indices, depth + 1) for indices in wider]
            continue
        if not depth or result.has_arrays:
            found.append((len(attempt) + _clutter(result), result))
            deepest = min(deepest, depth + 1)
    if not found:
        raise failures[0]
    return min(found, key=lambda entry: entry[0])[1]


def _clutter(result: MatrixEquation) -> int:
    """Counts slices such as C[k,:,:], and 𝟙s. Many of them suggest that other indices should have been kept."""
    nodes = [node for side in (result.left, result.right) for node in side.walk()]
    return sum(2 * node.colons if isinstance(node, Array) else isinstance(node, Ones) for node in nodes)


class _MatrixTranslator:
    """Every index that is not `kept` becomes an axis of a vector or a matrix."""

    def __init__(self, context: MatrixContext, kept: frozenset[str]) -> None:
        self.program, self.time_axes, self.hadamard = context
        self.kept = kept
        self.terms_left = _MOST_TERMS  # that multiplying out brackets may still make

    def equation(self, statement: Define, transposed: bool) -> MatrixEquation:
        left, axes, _ = self._read(statement.target)
        if split(statement.body).coef == 0:
            right: Node = Number(0)
        elif transposed and len(axes) == 1:
            right = transpose(self.tree(statement.body, axes))
        else:
            right = self.tree(statement.body, axes[::-1] if transposed else axes)
        return MatrixEquation(transpose(left) if transposed else left, right, axes)

    def axes(self, *nodes: Node) -> tuple[str, ...]:
        return tuple(name for name in free_indices(*nodes) if name not in self.kept)

    def tree(self, node: Node, axes: tuple[str, ...]) -> Node:
        """The node's values along these axes, repeated along those that it does not have."""
        if isinstance(node, Add) and set(self.axes(node)) == set(axes):
            return plus(self.tree(term, axes) for term in node.terms)
        return self._product(node, (), axes)

    def _product(self, node: Node, bound: Sequence[Index], axes: tuple[str, ...]) -> Node:
        """The sum over `bound` of a product.

        A factor with three axes is no matrix. If it is a sum over kept indices, the sum moves to the front; if it is a
        bracket, as in `x[k] * (A[i,k] + B[j,k])`, it is multiplied out.
        """
        (coef, factors, divisors), bound = self._flattened(node, bound, axes)
        for at, factor in enumerate(factors):
            if len(self.axes(factor)) <= 2:
                continue
            others = [*factors[:at], *factors[at + 1 :], *divisors]
            if (
                isinstance(factor, Reduce)
                and is_sum(factor)
                and self._can_move_to_front(factor, [*others, *bound], axes)
            ):
                body = join(coef, [*factors[:at], factor.body, *factors[at + 1 :]], divisors)
                return self._sum(factor.replace(indices=(*factor.indices, *bound), body=body), axes)
            cheap = all(isinstance(other, _CHEAP_TO_REPEAT) or s.is_array_call(other) for other in others)
            if isinstance(factor, Add) and cheap and self.terms_left >= len(factor.terms):
                self.terms_left -= len(factor.terms)
                terms = [join(coef, [*factors[:at], term, *factors[at + 1 :]], divisors) for term in factor.terms]
                return plus(self._product(term, bound, axes) for term in terms)
        used = self.axes(*factors, *divisors)
        operands = [Operand(self._size(index), ()) for index in bound if index.name not in used]
        operands += [self._levi_civita(factor) or self._operand(factor) for factor in factors]
        operands += [self._operand(divisor)._replace(divides=True) for divisor in divisors]
        names = [index.name for index in bound if index.name in used]
        return scaled(join(coef, []), Network(operands, self.hadamard).contract(names, axes))

    def _flattened(self, node: Node, bound: Sequence[Index], axes: tuple[str, ...]) -> tuple[Monomial, list[Index]]:
        """The product with its inner sums flattened into it, and all the indices that it is then summed over.

        A condition on axes, such as i<j, becomes a factor of its own, which will be a triangular mask.
        """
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

    def _can_move_to_front(self, total: Reduce, others: Sequence[Node], axes: tuple[str, ...]) -> bool:
        """Whether a sum over kept indices can be moved to the front of the product."""
        names = {index.name for index in total.indices}
        return bool(names & self.kept) and not names & {*axes, *free_indices(*others)}

    def _size(self, index: Index) -> Node:
        for name, dim in self.program.sizes.items():
            if dim is index.dim:
                return s.Size(name)
        raise NoMatrixForm(f"it needs the size of {index.name}, which has no name", [index.name])

    def _levi_civita(self, node: Node) -> Operand | None:
        """The Levi-Civita symbol, the only operand with three axes: contracted with a vector, it is a cross product."""
        if isinstance(node, s.LeviCivita) and len(axes := self.axes(node)) == len(node.subs) == 3:
            self._positions(node, node.subs)
            return Operand(node, axes)
        return None

    def _operand(self, node: Node) -> Operand:
        """One factor, along its own axes."""
        axes = self.axes(node)
        if len(axes) > 2:
            why = f"{unparse(node)} has the {len(axes)} indices {', '.join(axes)}, and a matrix has two"
            raise NoMatrixForm(why, *([name] for name in axes), *itertools.combinations(axes, 2))
        match node:
            case Read():
                return self._read(node)
            case s.Pad(body=Read() as read):
                if axes and all(isinstance(sub, Index) for sub in read.subs):
                    raise NoMatrixForm(f"{unparse(node)} changes the length of an axis", *([name] for name in axes))
                operand = self._read(read)
                return operand._replace(tree=s.Pad(operand.tree))
            case s.Delta() if axes:
                return self._delta(node, *node.subs)
            case Where(conds=(cond,), body=Number(value=1)) if axes:
                return self._mask(cond)
            case Call() if s.is_array_call(node):
                return self._matrix_function(node)
            case s.Softmax():
                return self._reduction(node, axes)
            case Reduce():
                return Operand(self._sum(node, axes), axes) if is_sum(node) else self._reduction(node, axes)
            case Where():
                self._require_kept(node, *node.conds)
                return Operand(node.replace(body=self.tree(node.body, axes)), axes)
            case Add():
                return Operand(self.tree(node, axes), axes)
            case Call() | Pow():
                mapped = node.map(lambda part: self.tree(part, axes if self.axes(part) else ()))
                return Operand(EntrywisePower(*mapped.children()) if axes and isinstance(node, Pow) else mapped, axes)
        self._require_kept(node, node)
        return Operand(node, ())

    def _require_kept(self, whole: Node, *parts: Node) -> None:
        """Give up unless every index in the parts is kept. Matrix notation cannot show x[i+1] if i is an axis."""
        if axes := self.axes(*parts):
            raise NoMatrixForm(f"{unparse(whole)} depends on positions, which matrix notation does not show", axes)

    def _positions(self, whole: Node, subs: Sequence[Node]) -> list[int]:
        """The places of the subscripts that are axes. Any other subscript may hold only kept indices."""
        self._require_kept(whole, *(sub for sub in subs if not isinstance(sub, Index)))
        return [at for at, sub in enumerate(subs) if isinstance(sub, Colon) or self.axes(sub)]

    def _read(self, read: Read) -> Operand:
        positions, axes = self._positions(read, read.subs), self.axes(read)
        if not positions:
            return Operand(read, ())
        if len(positions) > 2:
            raise NoMatrixForm(f"{unparse(read)} has more than two axes", *([name] for name in axes))
        rank = len(read.subs)
        after_an_axis = [at for at in range(positions[0], rank) if at not in positions]
        array = Array(
            Read(read.name, tuple(Colon() if at in positions else sub for at, sub in enumerate(read.subs))),
            symmetric=read.name in self.program.symmetric and positions == [rank - 2, rank - 1],
            colons=not all((read.name, at) in self.time_axes for at in after_an_axis),
        )
        is_diagonal = len(axes) == 1 and len(positions) == 2  # A[i,i]
        return Operand(diag(array) if is_diagonal else array, axes)

    def _delta(self, whole: Node, first: Node, second: Node) -> Operand:
        """delta[i,j] is the identity, and delta[i,c] or delta[i,c[n]] is a one-hot vector or matrix."""
        if not (isinstance(first, Index) and self.axes(first)):
            first, second = second, first
        if not isinstance(first, Index) or first.name in self.kept:
            self._require_kept(whole, whole)
        if isinstance(second, Index) and self.axes(second):
            return Operand(Ones() if first == second else Identity(), self.axes(whole))
        axes = self.axes(second, first)
        if isinstance(second, Read) and len(axes) == 2 and len(self.axes(second)) == 1:
            return Operand(Operator("onehot", self._read(second).tree, 2), axes)
        self._require_kept(whole, second)
        return Operand(Operator("onehot", second, 1), self.axes(first))

    def _mask(self, cond: Compare) -> Operand:
        """A condition such as i<=j, as a triangular matrix of ones."""
        left, right, axes = cond.left, cond.right, self.axes(cond)
        if not (isinstance(left, Index) and isinstance(right, Index) and len(axes) == 2):
            self._require_kept(cond, cond)
        return Operand(Identity() if cond.op == "==" else Operator(_MASK_OF[cond.op], ALL_ONES, 2), axes)

    def _matrix_function(self, node: Call) -> Operand:
        self._require_kept(node, node.array)
        whole = Operator(node.name, self._read(node.array).tree, len(node.subs))
        positions, axes = self._positions(node, node.subs), self.axes(node)
        if len(positions) == len(node.subs):
            return Operand(whole if len(axes) == len(positions) else diag(whole), axes)
        if positions:
            raise NoMatrixForm(f"{unparse(node)} is part of a matrix", axes)
        return Operand(node, ())

    def _sum(self, node: Reduce, axes: tuple[str, ...]) -> Node:
        kept = [index for index in node.indices if index.name in self.kept]
        inner = [index for index in node.indices if index.name not in self.kept]
        if not kept:
            return self._product(node, (), axes)
        self._require_kept(node, *node.conds)
        return summed(kept, self._product(node.body, inner, axes), node.conds)

    def _reduction(self, node: Reduce | s.Softmax, axes: tuple[str, ...]) -> Operand:
        """A reduction or a softmax: over kept indices, or along the last axis of a vector or a matrix."""
        along = self.axes(*node.indices)
        if not along:
            if axes and node.op != "mean" and isinstance(node, Reduce):
                raise NoMatrixForm(f"{node.op}[{unparse(node.indices[0])}] works entry by entry", axes)
            self._require_kept(node, *node.conds)
            return Operand(node.replace(body=self.tree(node.body, axes)), axes)
        rows = tuple(name for name in axes if name not in along)
        if node.conds or len(node.indices) > 1 or len(rows) > 1:
            alternatives = [along] if node.conds or len(node.indices) > 1 else [[name] for name in rows]
            raise NoMatrixForm(f"{unparse(node)} does not run along the rows of a matrix", *alternatives)
        axes = rows if isinstance(node, Reduce) else rows + along
        return Operand(Operator(node.op, self.tree(node.body, rows + along), len(axes)), axes)

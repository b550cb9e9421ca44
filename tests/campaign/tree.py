"""The campaign's own syntax tree. Every sum is explicit, and every index knows its size."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod


@dataclass(frozen=True)
class Dim:
    name: str
    size: int


@dataclass(frozen=True)
class Index:
    name: str
    dim: Dim


@dataclass(frozen=True)
class Tensor:
    name: str
    dims: tuple[Dim, ...]
    kind: str = "real"  # or "positive", "invertible", "integer"
    symmetric: bool = False

    @property
    def shape(self):
        return tuple(dim.size for dim in self.dims)


@dataclass(frozen=True)
class Affine:
    """A subscript: a constant plus multiples of indices and lookups, counted from `last` if that is given."""

    terms: tuple[tuple[int, "Index | Read"], ...] = ()
    constant: int = 0
    last: Dim | None = None

    @property
    def offset(self):
        return self.constant + (self.last.size - 1 if self.last else 0)


@dataclass(frozen=True)
class Condition:
    left: Index | Affine
    op: str
    right: Index | Affine


@dataclass(frozen=True)
class Node:
    args: tuple["Node", ...] = field(default=(), kw_only=True)
    subs: tuple[Index | Affine, ...] = field(default=(), kw_only=True)
    conditions: tuple[Condition, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class Literal(Node):
    text: str  # a number, `pi`, or `u`, the argument of a function


@dataclass(frozen=True)
class Size(Node):
    tensor: Tensor
    axis: int


@dataclass(frozen=True)
class Read(Node):
    tensor: Tensor
    pad: bool = False


@dataclass(frozen=True)
class Symbol(Node):
    name: str  # delta or levi_civita


@dataclass(frozen=True)
class Matrix(Node):
    """A matrix function. The subscripts choose from the stack, and for `inv` the last two choose the entry."""

    name: str
    tensor: Tensor


@dataclass(frozen=True)
class Operator(Node):
    op: str


@dataclass(frozen=True)
class Call(Node):
    name: str  # with a prime for each derivative of a declared function


@dataclass(frozen=True)
class Reduce(Node):
    """A reduction or a softmax. A `tacit` sum is left to the summation rule wherever that is sure to find it."""

    name: str
    indices: tuple[Index, ...]
    tacit: bool = False


@dataclass(frozen=True)
class Where(Node):
    pass


@dataclass(frozen=True)
class Diff(Node):
    variables: tuple[Read, ...]


@dataclass(frozen=True)
class Statement:
    """`tensor[subs] = body`. A subscript that is no index makes it the start of a recurrence."""

    tensor: Tensor
    subs: tuple[Index | Affine, ...]
    body: Node
    unanchored: tuple[Index, ...] = ()  # indices that take their size from a shifted read or a bound


@dataclass(frozen=True)
class Block:
    """One definition, or the statements of a recurrence along `time` in the order in which a step runs them."""

    statements: tuple[Statement, ...]
    time: Index | None = None
    backwards: bool = False

    @property
    def tensors(self):
        return list(dict.fromkeys(statement.tensor for statement in self.statements))


@dataclass(frozen=True)
class Function:
    name: str
    body: Node
    bound: bool  # left unknown in the spec, and bound at the call


@dataclass(frozen=True)
class Case:
    blocks: tuple[Block, ...]
    outputs: tuple[Tensor, ...]
    functions: tuple[Function, ...]
    data: dict = field(compare=False)  # input name -> array
    style: int = 0  # seeds the choices of spelling

    @property
    def statements(self):
        return [statement for block in self.blocks for statement in block.statements]

    @property
    def nodes(self):
        return [node for statement in self.statements for node in walk(statement.body)]

    @property
    def inputs(self):
        read = dict.fromkeys(node.tensor for node in self.nodes if hasattr(node, "tensor"))
        return [tensor for tensor in read if tensor.name in self.data]

    @property
    def called(self):
        names = {node.name.rstrip("'") for node in self.nodes if isinstance(node, Call)}
        return [function for function in self.functions if function.name in names]


SOFTMAXES = ("softmax", "log_softmax")


def operate(op, *args):
    """Join the operands from the left."""
    result, *rest = args
    for arg in rest:
        result = Operator(op, args=(result, arg))
    return result


def call(name, *args):
    return Call(name, args=args)


def entries(indices):
    return prod(index.dim.size for index in indices)


def atoms(subs):
    """The indices and lookups that stand directly in these subscripts."""
    return [atom for sub in subs for atom in ([sub] if isinstance(sub, Index) else [a for _, a in sub.terms])]


def sides(conditions):
    return [side for condition in conditions for side in (condition.left, condition.right)]


def parts(node):
    """The nodes directly inside a node: its arguments, variables and lookups."""
    lookups = [atom for atom in atoms([*node.subs, *sides(node.conditions)]) if isinstance(atom, Read)]
    return [*node.args, *getattr(node, "variables", ()), *lookups]


def walk(node) -> Iterator[Node]:
    yield node
    for part in parts(node):
        yield from walk(part)


def free(node, conditions=True):
    """The indices that a node's value depends on; those that stand only in a condition may be left out."""
    subs = [*node.subs, *(sides(node.conditions) if conditions else ())]
    found = {atom for atom in atoms(subs) if isinstance(atom, Index)}
    inside = [*node.args, *getattr(node, "variables", ()), *(a for a in atoms(subs) if isinstance(a, Read))]
    found = found.union(*(free(part, conditions) for part in inside))
    return found - set(node.indices) if isinstance(node, Reduce) and node.name not in SOFTMAXES else found


def anchored(node, unsized=()):
    """The free indices that stand alone in an axis of a tensor, and so have its size."""
    if isinstance(node, Read) and (node.pad or node.tensor in unsized):
        return set()
    found = {sub for sub in node.subs if isinstance(sub, Index) and not isinstance(node, Symbol)}
    found = found.union(*(anchored(part, unsized) for part in parts(node)))
    return found - set(node.indices) if isinstance(node, Reduce) and node.name not in SOFTMAXES else found


def entangled(node):
    """The indices that could take their size only from each other, as k and l in x[k+l] * x[k] * x[l]."""
    reads = [part for part in walk(node) if isinstance(part, Read) and not part.pad]
    places = [(read.tensor, atoms([sub]), sub) for read in reads for sub in read.subs]
    found = set()
    for tensor, indices, _ in places:
        homes = [{other for other, _, sub in places if sub == index} for index in indices]
        if len(indices) > 1 and all(home == {tensor} for home in homes):
            found.update(indices)
    return found

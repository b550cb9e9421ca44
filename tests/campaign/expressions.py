"""Random expressions that are valid in a scope. The first of any list of choices is the simplest."""

import itertools
from dataclasses import replace

import numpy as np

from .scope import Scope, arithmetic, leaves_an_entry, shifted
from .tree import (
    Affine,
    Condition,
    Dim,
    Function,
    Index,
    Literal,
    Matrix,
    Operator,
    Read,
    Reduce,
    Size,
    Symbol,
    Tensor,
    Where,
    anchored,
    call,
    entangled,
    entries,
    free,
    operate,
)

ANYWHERE = "tanh sigmoid exp sin cos softplus atan erf sinh cosh expm1 relu abs sign step stop_gradient".split()
ON_POSITIVES = ["log", "sqrt", "log", "log1p", "lgamma", "digamma"]
NUMBERS = ["2", "1", "3", "0.5", "-1", "0.1", "1.5", "-2", "pi", "2.5e-1", "0"]
INDEX_NAMES = list("ijklmnabcdpqrst") + [f"i{n}" for n in range(1000)]
AWKWARD_NAMES = [
    "lambda",
    "β",
    "np",
    "torch",
    "jnp",
    "jax",
    "E",
    "I",
    "S",
    "gamma",
    "in",
    "self",
    "evaluate",
    "x_1",
    "σ2",
    "len",
    "range",
    "dtype",
    "t0",
    "xp",
    "math",
    "inputs",
]
MAX_ENTRIES = 150  # of a scope, beyond which no index is added to it

U, ONE, TWO = Literal("u"), Literal("1"), Literal("2")
FORMULAS = [
    call("tanh", U),
    call("softplus", U),
    operate("*", U, call("sigmoid", U)),
    operate("/", U, operate("+", ONE, operate("**", U, TWO))),
    call("log", operate("+", ONE, call("exp", U))),
    operate("+", call("sin", operate("*", TWO, U)), operate("**", U, Literal("3"))),
]


class Expressions:
    """Holds what the statements of one spec share: its sizes, tensors, data and functions."""

    def __init__(self, rng):
        self.rng = rng
        self.values = np.random.default_rng(rng.randrange(2**32))
        sizes = rng.choice([(2, 3, 3, 4), (3,), (2,), (1, 2, 3), (2, 3, 4), (1, 2, 3, 5), (2, 3)])
        self.dims = [Dim(name, rng.choice(sizes)) for name in ("N", "M", "K")[: rng.randint(1, 3)]]
        if self.chance(0.03):
            self.dims.append(Dim("Z", 0))
        self.coarse = self.chance(0.12)  # data on a grid, to meet zeros, ties and kinks exactly
        self.inputs, self.defined, self.data, self.functions = [], [], {}, []
        self.lookups = {}  # dim -> integer tensors with values in its range
        self.histories = {}  # tensor with a start outside its range -> (time axis, the shift that reaches it)
        self.awkward = list(AWKWARD_NAMES)
        self.counter = itertools.count(1)
        self.start_statement()

    def chance(self, probability):
        return self.rng.random() > 1 - probability

    def pick(self, *options):
        """Run one of the (weight, action) pairs."""
        at = self.rng.random() * sum(weight for weight, _ in options)
        for weight, action in options:
            at -= weight
            if weight and at <= 1e-12:
                return action()
        raise AssertionError("no option has a weight")

    def some(self, items, most):
        items = list(items)
        return [items.pop(self.rng.randrange(len(items))) for _ in range(min(len(items), most))]

    # Names

    def start_statement(self):
        self.index_dims, self.taken = {}, set()

    def index(self, dim):
        name = next(n for n in INDEX_NAMES if n not in self.taken and self.index_dims.setdefault(n, dim) == dim)
        self.taken.add(name)
        return Index(name, dim)

    def name(self, stem):
        if self.awkward and self.chance(0.05):
            return self.awkward.pop(self.rng.randrange(len(self.awkward)))
        return f"{stem}{next(self.counter)}"

    def input(self, dims, kind="real"):
        dims = tuple(dims)
        alike = [tensor for tensor in self.inputs if (tensor.dims, tensor.kind) == (dims, kind)]
        if alike and self.chance(0.6):
            return self.rng.choice(alike)
        symmetric = len(dims) >= 2 and dims[-1] == dims[-2] and self.chance(0.3)
        tensor = Tensor(self.name("zxWT"[min(len(dims), 3)]), dims, kind, symmetric)
        data = self.values.uniform(*((0.5, 1.5) if kind == "positive" else (-1.2, 1.2)), tensor.shape)
        if self.coarse:
            data = np.round(2 * data) / 2
        if symmetric:
            data = (data + data.swapaxes(-1, -2)) / 2
        if kind == "invertible":
            data = data / 2 + np.diag(self.values.choice([2.5, 2.5, -2.5], dims[-1].size))
        self.inputs.append(tensor)
        self.data[tensor.name] = np.asarray(data)
        return tensor

    def function(self):
        if not self.functions or (len(self.functions) < 2 and self.chance(0.3)):
            self.functions.append(Function("fg"[len(self.functions)], self.rng.choice(FORMULAS), self.chance(0.5)))
        return self.rng.choice(self.functions).name + self.rng.choice(["", "", "", "'", "''"])

    # Subscripts and conditions

    def subscript(self, scope, dim, avoid=()):
        """A subscript within an axis of `dim`, or None if there is none."""
        bare = scope.of(dim)
        shift = [
            sub
            for sub in (arithmetic(self.rng, scope, dim) for _ in range(2 * bool(scope.indices)))
            if scope.fits(sub, dim)
        ]
        if not (bare or dim.size):
            return None
        return self.pick(
            (20 * bool(bare), lambda: self.rng.choice([index for index in bare if index not in avoid] * 4 + bare)),
            (bool(dim.size), lambda: self.rng.choice([Affine(), Affine(last=dim), Affine((), dim.size // 2)])),
            (bool(shift and dim.size) * (20 if scope.conditions else 2), lambda: shift[0]),
            (1.5 * bool(dim.size), lambda: self.lookup(scope, dim)),
        )

    def lookup(self, scope, dim):
        known = [t for t in self.lookups.setdefault(dim, []) if all(scope.of(d) for d in t.dims)]
        if known and self.chance(0.6):
            table = self.rng.choice(known)
        else:
            dims = tuple(index.dim for index in self.some(scope.indices, self.rng.choice([1, 1, 1, 0, 2])))
            table = Tensor(self.name("label"), dims, "integer")
            self.data[table.name] = self.values.integers(dim.size, size=table.shape)
            self.lookups[dim].append(table)
        read = Read(
            table,
            subs=self.subscripts(scope, table.dims)
            if self.chance(0.3)
            else tuple(self.rng.choice(scope.of(d)) for d in table.dims),
        )
        return Affine(((-1, read),), dim.size - 1) if dim.size > 1 and self.chance(0.1) else Affine(((1, read),))

    def subscripts(self, scope, dims):
        subs = []
        for dim in dims:
            subs.append(self.subscript(scope, dim, subs))
        return tuple(subs)

    def conditions(self, scope, indices):
        """One or two conditions on `indices`."""

        def condition():
            index, op = self.rng.choice(indices), self.rng.choice(["<", "<=", ">", ">=", "!=", "=="])
            others = [other for other in scope.indices if other != index]
            return self.pick(
                (2, lambda: Condition(index, ">", Affine())),
                (2, lambda: Condition(index, self.rng.choice(["<", "<", "!=", "=="]), Affine(last=index.dim))),
                (1, lambda: Condition(index, op, Affine((), self.rng.randint(0, 2)))),
                (6 * bool(others), lambda: Condition(index, op, self.rng.choice(others))),
                (
                    2 * bool(others),
                    lambda: Condition(shifted(index, self.rng.choice([1, -1])), op, self.rng.choice(others)),
                ),
                (
                    bool(others),
                    lambda: Condition(Affine(((1, index), (1, self.rng.choice(others)))), op, Affine((), 2)),
                ),
                (bool(index.dim.size), lambda: Condition(index, op, self.lookup(Scope(tuple(others)), index.dim))),
            )

        return tuple(condition() for _ in range(self.rng.choice([1, 1, 1, 2])))

    # Reads

    def plain(self, indices, kind="real"):
        return Read(self.input([index.dim for index in indices], kind), subs=tuple(indices))

    def anchor(self, body, indices, scope, kind="real"):
        """`body`, joined with an input if that is needed to give each of `indices` its size."""
        sized = anchored(body, [tensor for tensor, _, _ in scope.timed]) - entangled(body)
        missing = [index for index in indices if index not in sized]
        if not missing:
            return body
        joined = operate(self.rng.choice("**+"), body, self.plain(missing, kind))
        return self.anchor(joined, indices, scope, kind)  # the input may be the one that entangles them

    def use(self, scope, tensor, fixed=None, make=Read, axes=None):
        """Read a tensor, contracting with an input any axes that no index in scope suits."""
        fixed, dims = fixed or {}, tensor.dims if axes is None else axes
        subs, summed = [], []
        for axis, dim in enumerate(dims):
            unused = [index for index in scope.of(dim) if index not in subs]
            room = entries(scope.indices) * entries(summed) < MAX_ENTRIES
            if axis in fixed:
                subs.append(fixed[axis])
            elif not (dim.size or unused) or (room and self.chance(0.2 if unused else 0.85)):
                summed.append(self.index(dim))
                subs.append(summed[-1])
            else:
                subs.append(self.subscript(scope.binding(*summed), dim, subs))
        read = make(tensor, subs=tuple(subs))
        if not summed:
            return read
        partner = self.plain(
            self.some(scope.indices, self.rng.randint(0, 1)) + summed,
            "positive" if tensor.kind == "positive" else "real",
        )
        body = operate("*", partner, read) if self.chance(0.85) or scope.timed else read
        return Reduce("sum", tuple(summed), self.chance(0.8), args=(body,))

    def fresh(self, scope, kind="real"):
        dims = [index.dim for index in self.some(scope.indices, self.rng.choice([1, 1, 2, 2, 2, 3, 0]))]
        return Read(self.input(dims, kind), subs=self.subscripts(scope, dims))

    def timed(self, scope):
        tensor, axis, sub = self.rng.choice(scope.timed)
        return self.use(scope, tensor, {axis: sub})

    def history(self, scope, tensors):
        tensor = self.rng.choice(tensors)
        axis, shift = self.histories[tensor]
        return self.use(scope, tensor, {axis: shifted(self.rng.choice(scope.of(tensor.dims[axis])), shift)})

    def padded(self, scope):
        tensor = self.rng.choice(
            [t for t in self.defined if t.dims and t not in self.histories and all(t.shape)]
            + [self.input([self.dims[0]] * self.rng.randint(1, 2))]
        )
        subs = list(self.subscripts(scope, tensor.dims))
        axis = self.rng.randrange(len(subs))
        subs[axis] = arithmetic(self.rng, scope, tensor.dims[axis])
        return Read(tensor, pad=True, subs=tuple(subs))

    def matrix(self, scope):
        dim = self.rng.choice([dim for dim in self.dims if 0 < dim.size <= 4] or [Dim("Q", 2)])
        stack = [index.dim for index in self.some(scope.indices, self.chance(0.3))]
        named = [tensor for tensor in self.defined if tensor.kind == "invertible"]
        tensor = self.rng.choice(named) if named else self.input([*stack, dim, dim], "invertible")
        return self.matrix_of(scope, tensor)

    def matrix_of(self, scope, tensor):
        name = self.rng.choice(["inv", "logdet", "det", "inv"])
        axes = tensor.dims if name == "inv" else tensor.dims[:-2]
        return self.use(scope, tensor, make=lambda t, subs: Matrix(name, t, subs=subs), axes=axes)

    def symbol(self, scope):
        index = self.rng.choice(scope.indices)
        if index.dim.size in (2, 3) and self.chance(0.35):
            rest = [self.index(index.dim) for _ in range(index.dim.size - 1)]
            body = operate("*", Symbol("levi_civita", subs=(index, *rest)), *(self.plain([other]) for other in rest))
            return Reduce("sum", tuple(rest), self.chance(0.8), args=(body,))
        return Symbol("delta", subs=(index, self.subscript(scope, index.dim, [index])))

    def scaled(self, scope):
        read = self.plain([self.rng.choice(scope.indices)])
        size = Size(read.tensor, 0)
        return operate("*", size, read) if self.chance(0.4) else operate("/", read, call("sqrt", size))

    def leaf(self, scope):
        indexed = bool(scope.indices)
        histories = [t for t, (axis, _) in self.histories.items() if scope.of(t.dims[axis])]
        return self.pick(
            (10, lambda: self.fresh(scope)),
            (8 * bool(self.defined), lambda: self.use(scope, self.rng.choice(self.defined))),
            (4 * bool(self.inputs), lambda: self.use(scope, self.rng.choice(self.inputs))),
            (1.5, lambda: Literal(self.rng.choice(NUMBERS))),
            (6 * bool(scope.timed), lambda: self.timed(scope)),
            (4 * bool(histories), lambda: self.history(scope, histories)),
            (indexed, lambda: self.padded(scope)),
            (1.5 * indexed, lambda: self.symbol(scope)),
            (0.4 * indexed, lambda: self.scaled(scope)),
            (0.8, lambda: self.matrix(scope)),
        )

    # Compound expressions

    def expression(self, scope, depth, core=None):
        """Any expression. `core`, if given, makes one of its leaves."""
        if depth <= 0:
            return (core or self.leaf)(scope)
        main = lambda inner=scope: self.expression(inner, depth - 1, core)
        other = lambda: self.expression(scope, self.rng.randint(0, depth - 1))
        pair = lambda: self.some([main(), other()], 2)
        positive = lambda: self.positive(scope, depth - 1, core)
        room = entries(scope.indices) < MAX_ENTRIES and len(scope.indices) < 5
        return self.pick(
            (6, lambda: operate("*", *pair())),
            (5, lambda: operate(self.rng.choice("+-"), *pair())),
            (6, lambda: call(self.rng.choice(ANYWHERE[:3] + ANYWHERE), main())),
            (2, lambda: operate("**", main(), Literal(self.rng.choice("2223310")))),
            (4 * room, lambda: self.contraction(scope, depth, core)),
            (3 * room, lambda: self.reduction(scope, main)),
            (2 * bool(scope.indices), lambda: self.softmax(scope, main)),
            (1.5 * bool(scope.indices), lambda: self.where(scope, main)),
            (1, lambda: operate("/", main(), self.positive(scope, self.rng.randint(0, depth - 1)))),
            (0.5, lambda: operate("/", other(), positive())),
            (2, lambda: call(self.rng.choice(ON_POSITIVES), positive())),
            (1, lambda: self.positive(scope, depth, core)),
            (0.7, lambda: call(self.rng.choice(["maximum", "minimum"]), *pair())),
            (0.7, lambda: Operator("-", args=(main(),))),
            (1.2, lambda: call(self.function(), main())),
            (0.7, lambda: self.repeated(main(), other)),
            (0.2, lambda: call("tan", call("sin", main()))),
            (0.2, lambda: call("polygamma", Literal(self.rng.choice("102")), operate("+", positive(), ONE))),
        )

    def repeated(self, node, other):
        """Shapes in which an expression meets itself, and which invite simplification."""
        node = explicit(node)
        return self.pick(
            (2, lambda: operate("*", node, node)),
            (2, lambda: operate("*", node, operate("-", ONE, node))),
            (1, lambda: operate("-", operate("+", node, other()), node)),
            (1, lambda: operate("/", call("exp", node), operate("+", ONE, call("exp", node)))),
            (1, lambda: call("sqrt", operate("**", operate("-", node, Literal("0.3")), TWO))),
            (1, lambda: operate("*", call("exp", node), call("exp", Operator("-", args=(node,))))),
        )

    def positive(self, scope, depth, core=None):
        named = [tensor for tensor in self.defined if tensor.kind == "positive" and all(tensor.shape)]
        if depth <= 0 and not core:
            return (
                self.use(scope, self.rng.choice(named)) if named and self.chance(0.7) else self.fresh(scope, "positive")
            )
        real = lambda inner=scope: self.expression(inner, depth - 1, core)
        main = lambda: self.positive(scope, depth - 1, core)
        other = lambda: self.positive(scope, 0)
        deep = depth > 0
        return self.pick(
            (3, lambda: call(self.rng.choice(["exp", "sigmoid", "softplus", "cosh"]), real())),
            (2, lambda: operate("+", operate("**", real(), TWO), Literal(self.rng.choice(["1", "0.5"])))),
            (1, lambda: operate("+", ONE, call("exp", real()))),
            (1, lambda: operate("/", ONE, operate("+", ONE, call("exp", Operator("-", args=(real(),)))))),
            (2 * deep, lambda: operate(self.rng.choice("*+/"), *self.some([main(), other()], 2))),
            (2 * deep, lambda: operate("**", main(), Literal(self.rng.choice(["-1", "0.5", "1.5", "-0.5", "-2"])))),
            (deep, lambda: operate("**", main(), self.fresh(scope))),
            (0.5, lambda: operate("**", self.rng.choice([TWO, other()]), real())),
            (bool(scope.indices), lambda: self.softmax(scope, real, "softmax")),
            (1, lambda: self.reduction(scope, lambda inner: call("exp", real(inner)), "sum")),
        )

    def contraction(self, scope, depth, core):
        indices = [self.index(self.rng.choice(self.dims)) for _ in range(self.rng.choice([1, 1, 1, 2]))]
        inner = scope.binding(*indices)
        factors = [self.expression(inner, depth - 1, core), self.leaf(inner)]
        for index in indices:
            if sum(index in free(factor) for factor in factors) < 2:
                factors.append(self.plain([*self.some(scope.indices, self.rng.randint(0, 1)), index]))
        body = self.anchor(operate("*", *self.some(factors, len(factors))), indices, inner)
        return Reduce("sum", tuple(indices), self.chance(0.85), args=(body,))

    def reduction(self, scope, make, name=None):
        """A reduction of `make(inner scope)`. One of a given name has no conditions, and keeps positives positive."""
        if scope.indices and not scope.timed and self.chance(0.1):
            indices = [self.rng.choice(scope.indices)]
        else:
            indices = [self.index(self.rng.choice(self.dims)) for _ in range(self.rng.choice([1, 1, 1, 2]))]
        inner = scope.binding(*indices)
        conditions = self.conditions(inner, indices) if not name and self.chance(0.4) else ()
        names = ["sum", "sum", "prod"]
        if leaves_an_entry(conditions, indices):
            names += ["mean", "max", "logsumexp", "min", "mean", "logsumexp"]
        body = self.anchor(make(inner.under(conditions)), indices, inner, "positive" if name else "real")
        return Reduce(name or self.rng.choice(names), tuple(indices), args=(body,), conditions=conditions)

    def softmax(self, scope, make, name=None):
        times = [index for _, _, sub in scope.timed for index in free(Read(None, subs=(sub,)))]
        candidates = [index for index in scope.indices if index not in times]
        if not candidates:
            return call("sigmoid", make(scope))
        indices = self.some(candidates, 1)
        inner = scope.binding(*indices)
        conditions = self.conditions(inner, indices) if not name and self.chance(0.35) else ()
        body = self.anchor(make(inner.under(conditions)), indices, inner)
        name = name or self.rng.choice(["softmax"] if conditions else ["softmax", "log_softmax"])
        return Reduce(name, tuple(indices), args=(body,), conditions=conditions)

    def where(self, scope, make):
        conditions = self.conditions(scope, scope.indices)
        return Where(args=(make(scope.under(conditions)),), conditions=conditions)


def explicit(node):
    """A node with every sum written out, so that it can stand twice in one product."""
    changes = {"tacit": False} if isinstance(node, Reduce) else {}
    return replace(node, args=tuple(map(explicit, node.args)), **changes)

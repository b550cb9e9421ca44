"""Random specs with their inputs: a few definitions, then derivatives of them."""

from functools import partial
from math import prod

from .expressions import ONE, TWO, Expressions
from .scope import Scope, shifted
from .tree import (
    Affine,
    Block,
    Case,
    Condition,
    Diff,
    Dim,
    Literal,
    Matrix,
    Operator,
    Read,
    Reduce,
    Statement,
    Symbol,
    Tensor,
    call,
    entries,
    free,
    operate,
    walk,
)

MAX_ORDER = 3
MAX_WORK = 3000  # the product of the numbers of rows of nested Jacobians, which the oracle's time follows


def generate(rng) -> Case:
    """A valid spec with inputs, decided by a `random.Random`."""
    return Generator(rng).case()


class Generator(Expressions):
    def __init__(self, rng):
        super().__init__(rng)
        self.blocks = []
        self.sources = {}  # defined tensor -> the tensors that it depends on
        self.order, self.work = {}, {}

    def case(self):
        for _ in range(self.rng.choice([1, 1, 2, 2, 3])):
            self.start_statement()
            self.pick(
                (14, self.definition),
                (4, self.recurrence),
                (1.5, self.schoolbook),
                (1.5, self.invertible),
                (1.5, self.window),
                (0.5, self.distances),
            )
        if self.chance(0.5):
            self.start_statement()
            self.definition(rank=0)
        outputs = [self.defined[-1]]
        for _ in range(self.rng.choice([1, 1, 2, 2, 3])):
            self.start_statement()
            self.derivative()
            outputs.append(self.defined[-1])
            if self.chance(0.15):
                self.start_statement()
                self.definition()
        outputs = dict.fromkeys([*outputs, self.defined[-1]])
        return Case(tuple(self.blocks), tuple(outputs), tuple(self.functions), self.data, self.rng.randrange(1000))

    def add(self, block, order=0, work=1):
        read = [node.tensor for s in block.statements for node in walk(s.body) if isinstance(node, Read | Matrix)]
        sources = list(dict.fromkeys(source for tensor in read for source in [tensor, *self.sources.get(tensor, ())]))
        for tensor in block.tensors:
            self.sources[tensor] = sources
            self.order[tensor] = max([order, *(self.order.get(source, 0) for source in read)])
            self.work[tensor] = max([work, *(self.work.get(source, 1) for source in read)])
        self.blocks.append(block)
        self.defined += block.tensors

    def define(self, indices, body, kind="real", symmetric=False, unanchored=(), stem="y", **cost):
        tensor = Tensor(self.name(stem), tuple(index.dim for index in indices), kind, symmetric)
        self.add(Block((Statement(tensor, tuple(indices), body, unanchored),)), **cost)
        return Read(tensor, subs=tuple(indices))

    def left_side(self, rank=None, least=0):
        """Indices for a new definition, most often those of the one before."""
        if rank is None and self.defined and least <= len(self.defined[-1].dims) <= 3 and self.chance(0.5):
            return [self.index(dim) for dim in self.defined[-1].dims]
        rank = max(least, self.rng.choice([1, 1, 2, 2, 0, 3])) if rank is None else rank
        return [self.index(self.rng.choice(self.dims)) for _ in range(rank)]

    def latest(self, scope):
        tensor = self.defined[-1]
        return self.matrix_of(scope, tensor) if tensor.kind == "invertible" else self.use(scope, tensor)

    def body(self, indices, depth):
        scope = Scope(tuple(indices))
        return self.anchor(self.expression(scope, depth, self.latest if self.defined else None), indices, scope)

    def definition(self, rank=None):
        indices = self.left_side(rank)
        scope, depth = Scope(tuple(indices)), self.rng.choice([1, 2, 2, 3])
        if self.chance(0.15):
            body = self.positive(scope, depth, self.latest if self.defined else None)
            return self.define(indices, self.anchor(body, indices, scope, "positive"), "positive")
        body = self.body(indices, depth)
        if self.chance(0.2):
            self.taken = {index.name for index in indices}  # a new term may use the same names again
            body = operate("+", body, self.expression(scope, 1))
        return self.define(indices, body)

    def schoolbook(self):
        """Softmax, sigmoid or softplus spelt out across several names."""
        indices = self.left_side(least=1)
        logits = self.define(indices, self.body(indices, 1)) if self.chance(0.7) else self.plain(indices)
        named = lambda axes, body: self.define(axes, body, "positive") if self.chance(0.6) else body
        along = self.rng.choice(indices)
        if along.dim.size and self.chance(0.6):
            power = named(indices, call("exp", logits))
            total = named([index for index in indices if index != along], Reduce("sum", (along,), args=(power,)))
        else:
            power = named(indices, call("exp", Operator("-", args=(logits,))))
            power, total = self.rng.choice([ONE, power]), named(indices, operate("+", ONE, power))
        share = self.define(indices, operate("/", power, total), "positive")
        if self.chance(0.6):
            logarithm = call("log", self.rng.choice([share, share, total]))
            self.define([], Reduce("sum", tuple(indices), args=(operate("*", self.plain(indices), logarithm),)))

    def invertible(self):
        """A defined matrix, or a stack of them, that is far from singular."""
        dim = self.rng.choice([dim for dim in self.dims if 0 < dim.size <= 4] or [Dim("Q", 2)])
        stack, i, j = self.left_side(int(self.chance(0.3))), self.index(dim), self.index(dim)
        diagonal = operate("*", Literal(str(dim.size + 1)), Symbol("delta", subs=(i, j)))
        if self.chance(0.5):
            k = self.index(self.rng.choice(self.dims))
            factor = self.define([*stack, i, k], self.body([*stack, i, k], 1))
            gram = operate("*", factor, Read(factor.tensor, subs=(*stack, j, k)))
            body = operate("+", Reduce("sum", (k,), True, args=(gram,)), diagonal)
            self.define([*stack, i, j], body, "invertible", symmetric=self.chance(0.5))
        else:
            self.define(
                [*stack, i, j], operate("+", call("tanh", self.body([*stack, i, j], 1)), diagonal), "invertible"
            )
        self.start_statement()
        self.definition()

    def window(self):
        """A convolution, a pooling or a difference: the index takes its size from a shifted read."""
        stride, width, count = self.rng.choice([1, 1, 2]), self.rng.randint(1, 3), self.rng.randint(1, 3)
        number = next(self.counter)
        length = stride * (count - 1) + width + self.rng.randrange(stride)
        batch = self.left_side(int(self.chance(0.3)))
        source, i, k = (self.index(Dim(f"{n}{number}", size)) for n, size in zip("PQR", (length, count, width)))
        signal = (
            self.plain([*batch, source])
            if self.chance(0.5)
            else self.define([*batch, source], self.body([*batch, source], 1))
        )
        at = lambda sub: Read(signal.tensor, subs=(*batch, sub))
        tap = lambda n: at(Affine(((stride, i),), n))
        read = at(Affine(((stride, i), (1, k))))
        bound = (Condition(k, "<", Affine((), width)),)
        body = self.pick(
            (3, lambda: Reduce("sum", (k,), True, args=(operate("*", self.plain([k]), read),))),
            (2, lambda: Reduce(self.rng.choice(["max", "mean", "sum", "prod"]), (k,), args=(read,), conditions=bound)),
            (2 * (width > 1), lambda: operate("-", tap(width - 1), tap(0))),
        )
        self.define([*batch, i], body, unanchored=(i, k))

    def distances(self):
        """A pair potential, which is infinite on the diagonal that its condition excludes."""
        points = self.rng.choice(self.dims)
        a, b, d = self.index(points), self.index(points), self.index(self.dims[0])
        position = self.plain([a, d])
        gap = operate("-", position, Read(position.tensor, subs=(b, d)))
        distance = call("sqrt", Reduce("sum", (d,), args=(operate("**", gap, TWO),)))
        if self.chance(0.7):
            distance = self.define([a, b], distance)
        energy = self.rng.choice(
            [operate("/", ONE, distance), call("log", distance), operate("**", distance, Literal("-2"))]
        )
        kept = [a] if self.chance(0.3) else []
        condition = Condition(a, self.rng.choice(["<", "!="]), b)
        total = Reduce("sum", (b,) if kept else (a, b), args=(energy,), conditions=(condition,))
        self.defined = [tensor for tensor in self.defined if tensor != getattr(distance, "tensor", None)]
        self.define(kept, total)

    def recurrence(self):
        time = self.index(self.rng.choice([dim for dim in self.dims if dim.size]))
        backwards, inside = self.chance(0.3), self.chance(0.35)
        lag = 2 if self.chance(0.2) and (time.dim.size >= 2 or not inside) else 1
        step = 1 if backwards else -1
        members = []
        for _ in range(self.rng.choice([1, 1, 2, 2, 3])):
            indices = self.left_side(self.rng.choice([1, 1, 0, 2]))
            axis = self.rng.choice([0, 0, len(indices)])
            indices.insert(axis, time)
            members.append((Tensor(self.name("h"), tuple(index.dim for index in indices)), axis, indices))
        states = members if inside or self.chance(0.3) else members[-1:]
        earlier = tuple((t, axis, shifted(time, step * n)) for t, axis, _ in states for n in range(1, lag + 1))

        starts = []
        for tensor, _, indices in states:
            others = [index for index in indices if index != time]
            for n in range(lag):
                at = Affine((), -step * n if inside else step * (n + 1), time.dim if backwards else None)
                value = (
                    self.rng.choice([Literal("0"), ONE])
                    if self.chance(0.25)
                    else self.body(others, self.rng.randint(0, 1))
                )
                starts.append(Statement(tensor, tuple(at if index == time else index for index in indices), value))

        statements = []
        for n, (tensor, _, indices) in enumerate(members):
            current = tuple((t, axis, time) for t, axis, _ in members[:n])
            scope = Scope(tuple(indices), timed=earlier + current)
            previous, axis, sub = current[-1] if n else earlier[-1]
            body = self.expression(scope, self.rng.randint(1, 2), partial(self.use, tensor=previous, fixed={axis: sub}))
            body = self.anchor(body, indices, Scope(timed=tuple((t, axis, time) for t, axis, _ in members)))
            statements.append(Statement(tensor, tuple(indices), call("tanh", body) if self.chance(0.5) else body))
        self.add(Block((*starts, *statements), time, backwards))
        if not inside:
            self.histories |= {tensor: (axis, step) for tensor, axis, _ in states}

    def derivative(self):
        """One `diff` with each axis left free, seeded, repeated or fixed; perhaps squared or times another."""
        indices = []
        first, order, work = self.diff(indices)
        factors = [first]
        if self.chance(0.15):
            second, *cost = self.diff(indices, first.variables[-1])
            factors.append(second)
            order, work = max(order, cost[0]), max(work, cost[1])
        elif self.chance(0.15):
            factors = [operate("**", first, TWO) if self.chance(0.7) else call("tanh", first)]
        uses = [sub for node in factors for part in walk(node) for sub in part.subs]
        summed = [index for index in indices if self.chance(0.55 if uses.count(index) > 1 else 0.3)]
        while entries(kept := [index for index in indices if index not in summed]) > 200 or len(kept) > 4:
            summed.append(kept[0])
        seeded = [index for index in summed if uses.count(index) == 1 and self.chance(0.85)]
        while seeded:
            count = self.rng.randint(1, 3)
            factors.append(self.plain(seeded[:count] + self.some(kept, self.chance(0.15))))
            seeded = seeded[count:]
        body = operate("*", *self.some(factors, len(factors)))
        if summed:
            conditions = self.conditions(Scope(tuple(indices)), summed) if self.chance(0.07) else ()
            body = Reduce("sum", tuple(summed), True, args=(body,), conditions=conditions)
        self.define(self.some(kept, len(kept)), body, stem="d", order=order, work=work)

    def diff(self, indices, variable=None):
        """A `diff` with its order and work. Its new indices are added to `indices`."""

        def read(tensor, forbidden=()):
            subs = []
            for dim in tensor.dims:
                known = [index for index in indices if index.dim == dim and index not in forbidden]
                if known and (self.chance(0.25) or entries(indices) > 300):
                    subs.append(self.rng.choice(known))
                elif dim.size and self.chance(0.06):
                    subs.append(self.subscript(Scope(tuple(i for i in indices if i not in forbidden)), dim))
                else:
                    indices.append(self.index(dim))
                    subs.append(indices[-1])
            return Read(tensor, subs=tuple(subs))

        cost = lambda tensor: self.work[tensor] * max(1, prod(tensor.shape))
        candidates = [t for t in self.defined if self.order[t] < MAX_ORDER and cost(t) <= MAX_WORK] or self.defined[:1]
        tensor = candidates[-1] if self.chance(0.6) else self.rng.choice(candidates)
        target, forbidden = read(tensor), set()
        if self.chance(0.12):
            target = (
                call("tanh", target) if self.chance(0.5) else operate("*", target, self.plain(self.some(indices, 1)))
            )
            forbidden = free(target)
        sources = [t for t in self.sources[tensor] if t.kind != "integer" and t in self.inputs + self.defined]
        choose = lambda: self.rng.choice(sources if sources and self.chance(0.95) else self.defined)
        variables = [variable if variable and not free(variable) & forbidden else read(choose(), forbidden)]
        work = cost(tensor)
        while self.order[tensor] + len(variables) < MAX_ORDER and self.chance(0.4):
            rows = entries(free(Diff(tuple(variables), args=(target,))))
            if work * rows > MAX_WORK:
                break
            work *= max(1, rows)
            variables.append(read(variables[-1].tensor if self.chance(0.6) else choose(), forbidden))
        return Diff(tuple(variables), args=(target,)), self.order[tensor] + len(variables), work

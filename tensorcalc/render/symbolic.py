"""A formula in SymPy: with `Sum` and `KroneckerDelta` for any sizes, or entry by entry for given ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import sympy

from ..algebra.indices import Dim
from ..errors import TensorCalcError, nearest
from ..notation import Program
from ..notation import syntax as s
from ..notation.starts import sort_definitions
from .formulas import formula, formulas

Scope: TypeAlias = Mapping[str, Any]
"""The value of each index, and of a formula's parameter."""

_MOST_TERMS = 100_000


class _Held(sympy.Function):  # type: ignore[misc]
    """`stop_gradient`, for as long as a formula may still be differentiated."""

    def fdiff(self, argindex: int = 1) -> Any:
        return sympy.S.Zero


# Every other built-in has the same name in SymPy.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": sympy.Abs,
    "expm1": lambda x: sympy.exp(x) - 1,
    "lgamma": sympy.loggamma,
    "log1p": lambda x: sympy.log(1 + x),
    "maximum": sympy.Max,
    "minimum": sympy.Min,
    "relu": lambda x: sympy.Piecewise((x, x > 0), (0, True)),
    "sigmoid": lambda x: 1 / (1 + sympy.exp(-x)),
    "softplus": lambda x: sympy.log(1 + sympy.exp(x)),
    "step": lambda x: sympy.Heaviside(x, 0),
}
_FOLDS = {"sum": (sympy.Add, 0), "prod": (sympy.Mul, 1), "max": (sympy.Max, -sympy.oo), "min": (sympy.Min, sympy.oo)}


def to_sympy(program: Program, name: str, /, **sizes: int | Sequence[int]) -> Any:
    """The printed formula as one expression, or as a list of equations if it holds a recurrence.

    With `sizes`, by size name, by index name or as an input's shape: its entries, written in the inputs alone.
    """
    name = program.tensor_name(name)
    return _Entries(program, name, sizes).array() if sizes else _Formula(program, name).result()


def _indexed(name: str, at: Sequence[Any]) -> Any:
    return sympy.IndexedBase(sympy.Symbol(name))[tuple(at)] if at else sympy.Symbol(name)


def _only_if(holds: Any, value: Callable[[], Any], otherwise: Any = 0) -> Any:
    """The value is not even formed where it is excluded."""
    return sympy.Piecewise((value(), holds), (otherwise, True)) if holds != sympy.false else sympy.S(otherwise)


class _Translation:
    """What both forms share. They differ in their sizes, their reductions, and what a read of a definition gives."""

    def __init__(self, program: Program, statements: Sequence[s.Statement]) -> None:
        self.program, self._differentiating = program, 0
        self.defines = [statement for statement in statements if isinstance(statement, s.Define)]
        self.general, self.starts = sort_definitions(self.defines)
        self.indices = [node for define in self.defines for node in define.walk() if isinstance(node, s.Index)]
        declared = [node for line in statements if isinstance(line, s.Declare) for node in line.walk()]
        self.named = {node.name: node.dim for node in declared if isinstance(node, s.Size) and node.dim}

    def size(self, dim: Dim | None) -> Any:
        raise NotImplementedError

    def read(self, name: str, at: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    def fold(self, op: str, indices: Sequence[s.Index], term: Callable[[Scope], Any], scope: Scope) -> Any:
        raise NotImplementedError

    def matrix(self, op: str, size: Any, entry: Callable[[Any, Any], Any], at: Sequence[Any]) -> Any:
        """The determinant, or an entry of the inverse."""
        raise NotImplementedError

    def shape(self, name: str) -> list[Any]:
        if name in self.program.dims:
            return [self.size(dim) for dim in self.program.dims[name]]
        return [self.size(sub.dim) for sub in self.general[name].target.subs if isinstance(sub, s.Index)]

    def value(self, node: s.Node, scope: Scope) -> Any:
        def each(nodes: Sequence[s.Node]) -> tuple[Any, ...]:
            return tuple(self.value(part, scope) for part in nodes)

        match node:
            case s.Number(value):
                return sympy.Rational(value.numerator, value.denominator)
            case s.Pi():
                return sympy.pi
            case s.Index(name) | s.Read(name, ()) if name in scope:
                return scope[name]
            case s.Size(name, dim):
                return self.size(dim or self.named.get(name) or self.program.sizes[name])
            case s.Last(dim):
                return self.size(dim) - 1
            case s.Read(name, subs):
                return self.read(name, each(subs))
            case s.Delta(subs):
                return sympy.KroneckerDelta(*each(subs))
            case s.LeviCivita(subs):
                return sympy.LeviCivita(*each(subs))
            case s.Neg(body):
                return -self.value(body, scope)
            case s.Add(terms):
                return sympy.Add(*each(terms))
            case s.Mul(factors, divisors):
                return sympy.Mul(*each(factors)) / sympy.Mul(*each(divisors))
            case s.Pow(base, exponent):
                return sympy.Pow(*each((base, exponent)))
            case s.Call(name, args, primes):
                return self._call(name, each(args), primes)
            case s.Where(conds, body):
                return _only_if(self._holds(conds, scope), lambda: self.value(body, scope))
            case s.Pad(body):
                return _only_if(sympy.And(*self._in_range(body, scope)), lambda: self.value(body, scope))
            case s.Matrix():
                return self._matrix(node, scope)
        assert isinstance(node, s.Reduce | s.Softmax)
        return self._reduction(node, scope)

    def _call(self, name: str, args: tuple[Any, ...], primes: int) -> Any:
        if primes:
            variable = sympy.Dummy("u", real=True)
            self._differentiating += 1
            slope = self._call(name, (variable,), 0).diff(variable, primes)
            self._differentiating -= 1
            slope = slope if self._differentiating else slope.replace(_Held, lambda x: x)
            return slope.replace(sympy.DiracDelta, lambda *_: sympy.S.Zero).subs(variable, args[0])
        if name == "stop_gradient":
            return _Held(*args) if self._differentiating else args[0]
        if name not in self.program.functions:
            return (_FUNCTIONS.get(name) or getattr(sympy, name))(*args)
        given = self.program.functions[name]
        return self.value(given.body, {given.parameter: args[0]}) if given else sympy.Function(name)(*args)

    def _holds(self, conds: Sequence[s.Compare], scope: Scope) -> Any:
        return sympy.And(*(sympy.Rel(self.value(c.left, scope), self.value(c.right, scope), c.op) for c in conds))

    def _axes(self, node: s.Matrix | s.Read) -> list[tuple[s.Node, Any]]:
        """Each subscript with the size of its axis."""
        read = node.matrix if isinstance(node, s.Matrix) else node
        outer = iter(node.subs)
        subs = [next(outer, sub) if isinstance(sub, s.Colon) else sub for sub in read.subs]
        return list(zip(subs, self.shape(read.name)))

    def _in_range(self, node: s.Node, scope: Scope) -> Iterator[Any]:
        axes = self._axes(node) if isinstance(node, s.Matrix | s.Read) else []
        for sub, size in axes:
            if not isinstance(sub, s.Colon) and not (isinstance(sub, s.Index) and self.size(sub.dim) == size):
                position = self.value(sub, scope)
                yield (position >= 0) & (position < size)
        for child in node.subs + node.matrix.subs if isinstance(node, s.Matrix) else node.children():
            yield from self._in_range(child, scope)

    def _matrix(self, node: s.Matrix, scope: Scope) -> Any:
        name, subs = node.matrix.name, node.matrix.subs

        def entry(*row_and_column: Any) -> Any:
            own = iter(row_and_column)
            return self.read(name, tuple(next(own) if sub == s.Colon() else self.value(sub, scope) for sub in subs))

        at = [self.value(sub, scope) for sub in node.subs]
        value = self.matrix(node.op, self.shape(name)[subs.index(s.Colon())], entry, at)
        return sympy.log(sympy.Abs(value, evaluate=False)) if node.op == "logdet" else value

    def _reduction(self, node: s.Reduce | s.Softmax, scope: Scope) -> Any:
        def over(op: str, term: Callable[[Scope], Any]) -> Any:
            def guarded(inner: Scope) -> Any:
                return _only_if(self._holds(node.conds, inner), lambda: term(inner), _FOLDS[op][1])

            return self.fold(op, node.indices, guarded, scope)

        def body(inner: Scope) -> Any:
            return self.value(node.body, inner)

        if node.op in _FOLDS:
            return over(node.op, body)
        if node.op == "mean":
            return over("sum", body) / over("sum", lambda _: sympy.S.One).doit()
        total = over("sum", lambda inner: sympy.exp(body(inner)))
        if node.op == "logsumexp":
            return sympy.log(total)
        if node.op == "softmax":
            return _only_if(self._holds(node.conds, scope), lambda: sympy.exp(body(scope)) / total)
        return _only_if(self._holds(node.conds, scope), lambda: body(scope) - sympy.log(total))


class _Formula(_Translation):
    """For any sizes, in the names that the printed formula uses. Helpers are written out where they can be."""

    def __init__(self, program: Program, name: str) -> None:
        super().__init__(program, formula(program, name, explicit=True))
        self.name = name
        self._sizes = {dim.name: sympy.Symbol(size, integer=True) for size, dim in program.sizes.items()}
        self._helpers: dict[str, Any] = {}
        self._taken = {*program.dims, *program.sizes, *self.general, *(index.name for index in self.indices)}
        self._in_helper = False

    def result(self) -> Any:
        waiting, loops = set(self.general), bool(self.starts)
        for define in self.defines:
            loops |= any(isinstance(node, s.Read) and node.name in waiting for node in define.body.walk())
            waiting.discard(define.target.name)
        if loops:
            return [sympy.Eq(*self._sides(define), evaluate=False) for define in self.defines]
        self._in_helper = True
        for define in self.defines[:-1]:
            left, right = self._sides(define)
            self._helpers[define.target.name] = sympy.Lambda(getattr(left, "indices", ()), right)
        self._in_helper = False
        return self._sides(self.defines[-1])[1]

    def _sides(self, define: s.Define) -> tuple[Any, Any]:
        scope = {sub.name: self._index(sub.name, {}) for sub in define.target.subs if isinstance(sub, s.Index)}
        left = _indexed(define.target.name, [self.value(sub, scope) for sub in define.target.subs])
        return left, self.value(define.body, scope)

    def _fresh(self, name: str) -> str:
        names = itertools.chain([name], (f"{name}{number}" for number in itertools.count(1)))
        self._taken.add(fresh := next(other for other in names if other not in self._taken))
        return fresh

    def _index(self, name: str, scope: Scope) -> Any:
        """An index of a helper has a name of its own, so that writing the helper out captures nothing."""
        is_new = self._in_helper or name in scope or name in self.program.dims
        return sympy.Symbol(self._fresh(name) if is_new else name, integer=True)

    def size(self, dim: Dim | None) -> Any:
        assert dim
        if dim.fixed is not None:
            return sympy.Integer(dim.fixed)
        if dim.name not in self._sizes:
            letter = next((index.name for index in self.indices if index.dim and index.dim.name == dim.name), "n")
            capital = letter.upper()
            self._sizes[dim.name] = sympy.Symbol(
                self._fresh(capital if capital not in self._taken else f"N_{letter}"), integer=True
            )
        return self._sizes[dim.name]

    def read(self, name: str, at: tuple[Any, ...]) -> Any:
        return self._helpers[name](*at) if name in self._helpers else _indexed(name, at)

    def fold(self, op: str, indices: Sequence[s.Index], term: Callable[[Scope], Any], scope: Scope) -> Any:
        if op not in ("sum", "prod"):
            fix = f"Pass sizes for explicit entries, as in to_sympy({indices[0].name}=3)."
            raise TensorCalcError(f"SymPy has no {op} over an index of any size", indices[0].span, fix)
        own = {index.name: self._index(index.name, scope) for index in indices}
        ranges = [(own[index.name], 0, self.size(index.dim) - 1) for index in indices]
        return (sympy.Sum if op == "sum" else sympy.Product)(term({**scope, **own}), *ranges)

    def matrix(self, op: str, size: Any, entry: Callable[[Any, Any], Any], at: Sequence[Any]) -> Any:
        row, column = (sympy.Symbol(name, integer=True) for name in ("row", "column"))
        whole = sympy.FunctionMatrix(size, size, sympy.Lambda((row, column), entry(row, column)))
        return sympy.Inverse(whole)[tuple(at)] if op == "inv" else sympy.Determinant(whole)


class _Entries(_Translation):
    """For given sizes, with every definition and every sum written out."""

    def __init__(self, program: Program, name: str, sizes: Mapping[str, Any]) -> None:
        super().__init__(program, _all_formulas(program, name))
        self.name, self._budget = name, _MOST_TERMS
        self._sizes = {dim.name: size for dim, size in self._resolve(sizes).items()}
        self._entries: dict[tuple[str, tuple[Any, ...]], Any] = {}
        self._missing: list[tuple[str, tuple[Any, ...]]] = []

    def _resolve(self, sizes: Mapping[str, Any]) -> dict[Dim, int]:
        """A size name or a shape comes first, then an index of the result, then any index of that name."""
        program = self.program
        written = [node for line in program.definitions.values() for node in line.walk() if isinstance(node, s.Index)]
        letters = [*zip(program.index_names[self.name], program.dims[self.name])]
        letters += [(index.name, index.dim) for index in written if index.dim]
        known = [*program.sizes, *(letter for letter, _ in letters)]
        shapes, numbers = dict[str, Any](), dict[str, int]()
        for key, size in ((program.spelling(key), size) for key, size in sizes.items()):
            is_shape = key in program.inputs and isinstance(size, tuple | list)
            if not is_shape and key not in known:
                fix = f"Did you mean {guess}?" if (guess := nearest(key, known)) else self._how()
                raise TensorCalcError(f"{key} is neither a size nor an index, nor an input with its shape", fix=fix)
            if not all(type(n) is int and n >= 0 for n in (size if is_shape else [size])):
                raise TensorCalcError(f"{key}={size!r} is not a size", fix=self._how())
            (shapes if is_shape else numbers)[key] = size
        chosen = program.resolve_sizes(shapes, {key: n for key, n in numbers.items() if key in program.sizes})
        for letter, dim in letters:
            if letter in numbers and dim in program.free_dims:
                chosen.setdefault(dim, numbers[letter])
        return program.complete_sizes(chosen)

    def _how(self) -> str:
        return (
            "Pass whole numbers by size or index name, as in to_sympy(N=4, i=3), or shapes, as in to_sympy(W=(3, 2))."
        )

    def array(self) -> Any:
        shape = self.shape(self.name)
        places = list(self._places(shape))
        stack = [(self.name, at) for at in places if self.name in self.general]
        while stack:  # an entry that meets missing ones is worked out again after them
            entry = stack[-1]
            value = self._entries[entry] if entry in self._entries else self._entry(*entry)
            if self._missing:
                stack += self._missing
                self._missing = []
            else:
                self._entries[stack.pop()] = value
        values = [self.read(self.name, at) for at in places]
        return sympy.ImmutableDenseNDimArray(values, shape) if shape else values[0]

    def _places(self, shape: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        self._budget -= math.prod(shape)
        if self._budget < 0:
            fix = "Pass smaller sizes, or none for the general formula."
            raise TensorCalcError(f"writing {self.name} out takes more than {_MOST_TERMS:,} terms", fix=fix)
        return itertools.product(*(map(sympy.Integer, range(size)) for size in shape))

    def _entry(self, name: str, at: tuple[Any, ...]) -> Any:
        define, shape = self.general[name], self.shape(name)
        if starts := self.starts.get(name):
            define = starts.given.get(int(at[starts.axis] - (0 if starts.forward else shape[starts.axis] - 1)), define)
        if any(isinstance(sub, s.Index) and not 0 <= n < size for sub, n, size in zip(define.target.subs, at, shape)):
            return sympy.nan  # which a condition on a lookup excludes
        return self.value(
            define.body, {sub.name: n for sub, n in zip(define.target.subs, at) if isinstance(sub, s.Index)}
        )

    def size(self, dim: Dim | None) -> Any:
        assert dim
        if dim.name not in self._sizes and dim.fixed is None:
            letters = [index.name for index in self.indices if index.dim and index.dim.name == dim.name]
            what = dim.name if dim.name in self.program.sizes or not letters else f"index {letters[0]}"
            raise TensorCalcError(f"the size of {what} is not given", fix=self._how())
        return sympy.Integer(self._sizes.get(dim.name, dim.fixed))

    def read(self, name: str, at: tuple[Any, ...]) -> Any:
        if name not in self.general:
            is_symmetric = name in self.program.symmetric and all(n.is_Integer for n in at[-2:])
            return _indexed(name, (*at[:-2], *sorted(at[-2:])) if is_symmetric else at)
        if not all(n.is_Integer for n in at):
            return self._chosen(lambda place: self.read(name, place), at, self.shape(name))
        if (name, at) not in self._entries:
            self._missing.append((name, at))
        return self._entries.get((name, at), sympy.Symbol("missing"))

    def _chosen(self, entry: Callable[[tuple[Any, ...]], Any], at: Sequence[Any], shape: Sequence[Any]) -> Any:
        """The entry that lookups choose."""
        free = self._places([1 if n.is_Integer else size for n, size in zip(at, shape)])
        places = (tuple(n if n.is_Integer else m for n, m in zip(at, place)) for place in free)
        return sympy.Add(*(sympy.Mul(*map(sympy.KroneckerDelta, at, place)) * entry(place) for place in places))

    def fold(self, op: str, indices: Sequence[s.Index], term: Callable[[Scope], Any], scope: Scope) -> Any:
        names, places = [index.name for index in indices], self._places([self.size(index.dim) for index in indices])
        combine, neutral = _FOLDS[op]
        return combine(neutral, *(term({**scope, **dict(zip(names, place))}) for place in places))

    def matrix(self, op: str, size: Any, entry: Callable[[Any, Any], Any], at: Sequence[Any]) -> Any:
        self._places([math.factorial(min(size, 10))])
        whole = sympy.Matrix(size, size, entry)
        determinant = _determinant(whole)
        if op != "inv":
            return determinant

        def cofactor(place: tuple[Any, ...]) -> Any:
            return (-1) ** sum(place) * _determinant(whole.minor_submatrix(*place[::-1]))

        return self._chosen(cofactor, at, (size, size)) / determinant


def _all_formulas(program: Program, name: str) -> list[s.Statement]:
    """The tensor's formula, and those of all the definitions that it reads as written or as printed."""
    read, needed = [name], list[str]()
    lines: list[s.Statement] = []
    while needed != (needed := program.reached([*needed, *read])):
        lines = [line for group in formulas(program, needed, explicit=True).values() for line in group]
        read = [
            n.name for line in lines for n in line.walk() if isinstance(n, s.Read) and n.name in program.definitions
        ]
    return lines


def _determinant(matrix: Any) -> Any:
    """By Leibniz's formula, since SymPy's own methods expand and simplify the entries."""
    rows = range(matrix.rows)
    terms = (sympy.LeviCivita(*p) * sympy.Mul(*(matrix[i, p[i]] for i in rows)) for p in itertools.permutations(rows))
    return sympy.Add(*terms)

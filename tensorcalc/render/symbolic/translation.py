"""From syntax to SymPy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import sympy

from ...algebra.indices import Dim
from ...notation import Program
from ...notation import syntax as s
from ...notation.starts import sort_definitions

Scope: TypeAlias = Mapping[str, Any]
"""The value of each index, and of a formula's parameter."""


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
FOLDS = {"sum": (sympy.Add, 0), "prod": (sympy.Mul, 1), "max": (sympy.Max, -sympy.oo), "min": (sympy.Min, sympy.oo)}


def indexed(name: str, at: Sequence[Any]) -> Any:
    return sympy.IndexedBase(sympy.Symbol(name))[tuple(at)] if at else sympy.Symbol(name)


def _only_if(holds: Any, value: Callable[[], Any], otherwise: Any = 0) -> Any:
    """The value is not even formed where it is excluded."""
    return sympy.Piecewise((value(), holds), (otherwise, True)) if holds != sympy.false else sympy.S(otherwise)


class Translation(ABC):
    """What both forms share. They differ in their sizes, their reductions, and what a read of a definition gives."""

    def __init__(self, program: Program, statements: Sequence[s.Statement]) -> None:
        self.program, self._differentiating = program, 0
        self.defines = [statement for statement in statements if isinstance(statement, s.Define)]
        self.general, self.starts = sort_definitions(self.defines)
        self.indices = [node for define in self.defines for node in define.walk() if isinstance(node, s.Index)]
        declared = [node for line in statements if isinstance(line, s.Declare) for node in line.walk()]
        self.named = {node.name: node.dim for node in declared if isinstance(node, s.Size) and node.dim}

    @abstractmethod
    def size(self, dim: Dim | None) -> Any: ...

    @abstractmethod
    def read(self, name: str, at: tuple[Any, ...]) -> Any: ...

    @abstractmethod
    def fold(self, op: str, indices: Sequence[s.Index], term: Callable[[Scope], Any], scope: Scope) -> Any: ...

    @abstractmethod
    def matrix(self, op: str, size: Any, entry: Callable[[Any, Any], Any], at: Sequence[Any]) -> Any:
        """The determinant, or an entry of the inverse."""

    def letter(self, dim: Dim) -> str | None:
        """The first index that runs over a size."""
        return next((index.name for index in self.indices if index.dim and index.dim.name == dim.name), None)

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
                return _only_if(self._holds(node.conds, inner), lambda: term(inner), FOLDS[op][1])

            return self.fold(op, node.indices, guarded, scope)

        def body(inner: Scope) -> Any:
            return self.value(node.body, inner)

        if node.op in FOLDS:
            return over(node.op, body)
        if node.op == "mean":
            return over("sum", body) / over("sum", lambda _: sympy.S.One).doit()
        total = over("sum", lambda inner: sympy.exp(body(inner)))
        if node.op == "logsumexp":
            return sympy.log(total)
        if node.op == "softmax":
            return _only_if(self._holds(node.conds, scope), lambda: sympy.exp(body(scope)) / total)
        return _only_if(self._holds(node.conds, scope), lambda: body(scope) - sympy.log(total))

"""Translates syntax into SymPy: the part that the general formula and the explicit entries share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import sympy

from ...algebra.indices import Dim
from ...errors import TensorCalcError
from ...syntax import Program
from ...syntax import tree as s
from ...syntax.starts import sort_definitions

Values: TypeAlias = Mapping[str, Any]
"""The value of each index, and of a formula's parameter."""


class _PiecewiseConstant(sympy.Function):  # type: ignore[misc]
    """Wraps step(x) or sign(x) while SymPy differentiates a formula, so that its derivative is 0, as ours is."""

    def fdiff(self, argindex: int = 1) -> Any:
        return sympy.S.Zero


FOLDS = {"sum": (sympy.Add, 0), "prod": (sympy.Mul, 1), "max": (sympy.Max, -sympy.oo), "min": (sympy.Min, sympy.oo)}


def indexed(name: str, at: Sequence[Any]) -> Any:
    return sympy.IndexedBase(sympy.Symbol(name))[tuple(at)] if at else sympy.Symbol(name)


def _only_if(holds: Any, value: Callable[[], Any], otherwise: Any = 0) -> Any:
    """The value where a condition holds. If it never does, the value is not computed, since it may be undefined."""
    return sympy.Piecewise((value(), holds), (otherwise, True)) if holds != sympy.false else sympy.S(otherwise)


def _builtin(call: s.Call, *args: Any) -> Any:
    spelling = call.builtin.sympy
    value = spelling(sympy, *args) if spelling else None
    if value is None:
        fix = (
            "Pass sizes for explicit entries, as in to_sympy(i=3)."
            if spelling
            else "Use the printed formula or its LaTeX."
        )
        raise TensorCalcError(f"SymPy has no formula for {call.name} here", call.span, fix)
    return value


class SympyTranslation(ABC):
    """A subclass says what a size is, how a reduction is written, and what a read of a definition gives."""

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
    def fold(self, op: str, indices: Sequence[s.Index], term: Callable[[Values], Any], scope: Values) -> Any: ...

    @abstractmethod
    def matrix(self, size: Any, entry: Callable[[Any, Any], Any]) -> Any:
        """The square matrix with these entries."""

    def looked_up(self, entry: Callable[[tuple[Any, ...]], Any], at: Sequence[Any], shape: Sequence[Any]) -> Any:
        """The entry at some subscripts, which may hold lookups."""
        return entry(tuple(at))

    def letter(self, dim: Dim) -> str | None:
        """The first index that runs over a size."""
        return next((index.name for index in self.indices if index.dim and index.dim.name == dim.name), None)

    def shape(self, name: str) -> list[Any]:
        if name in self.program.dims:
            return [self.size(dim) for dim in self.program.dims[name]]
        return [self.size(sub.dim) for sub in self.general[name].target.subs if isinstance(sub, s.Index)]

    def value(self, node: s.Node, scope: Values) -> Any:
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
            case s.Call() if s.is_array_call(node):
                return self._matrix(node, scope)
            case s.Call(name, args, primes):
                return self._call(node, each(args if name in self.program.functions else node.operands), primes)
            case s.Where(conds, body):
                return _only_if(self._holds(conds, scope), lambda: self.value(body, scope))
            case s.Pad(body):
                return _only_if(sympy.And(*self._in_range(body, scope)), lambda: self.value(body, scope))
        assert isinstance(node, s.Reduce | s.Softmax)
        return self._reduction(node, scope)

    def _call(self, node: s.Call, args: tuple[Any, ...], primes: int) -> Any:
        if primes:
            variable = sympy.Dummy("u", real=True)
            self._differentiating += 1
            slope = self._call(node, (variable,), 0).diff(variable, primes)
            self._differentiating -= 1
            slope = slope if self._differentiating else slope.replace(_PiecewiseConstant, lambda x: x)
            return slope.replace(sympy.DiracDelta, lambda *_: sympy.S.Zero).subs(variable, args[0])
        if node.name not in self.program.functions:
            value = _builtin(node, *args)
            return _PiecewiseConstant(value) if self._differentiating and node.builtin.flat else value
        given = self.program.functions[node.name]
        return self.value(given.body, {given.parameter: args[0]}) if given else sympy.Function(node.name)(*args)

    def _holds(self, conds: Sequence[s.Compare], scope: Values) -> Any:
        return sympy.And(*(sympy.Rel(self.value(c.left, scope), self.value(c.right, scope), c.op) for c in conds))

    def _in_range(self, node: s.Node, scope: Values) -> Iterator[Any]:
        if s.is_array_call(node):
            node = node.array.replace(subs=node.array_subs)
        axes = zip(node.subs, self.shape(node.name)) if isinstance(node, s.Read) else ()
        for sub, size in axes:
            if not isinstance(sub, s.Colon) and not (isinstance(sub, s.Index) and self.size(sub.dim) == size):
                position = self.value(sub, scope)
                yield (position >= 0) & (position < size)
        for child in node.children():
            yield from self._in_range(child, scope)

    def _matrix(self, node: s.Call, scope: Values) -> Any:
        name, subs = node.array.name, node.array.subs

        def entry(*row_and_column: Any) -> Any:
            own = iter(row_and_column)
            return self.read(name, tuple(next(own) if sub == s.Colon() else self.value(sub, scope) for sub in subs))

        size, at = self.shape(name)[subs.index(s.Colon())], [self.value(sub, scope) for sub in node.subs]
        matrix = self.matrix(size, entry)
        return self.looked_up(lambda place: _builtin(node, matrix, *place), at, [size] * len(at))

    def _reduction(self, node: s.Reduce | s.Softmax, scope: Values) -> Any:
        def over(op: str, term: Callable[[Values], Any]) -> Any:
            def guarded(inner: Values) -> Any:
                return _only_if(self._holds(node.conds, inner), lambda: term(inner), FOLDS[op][1])

            return self.fold(op, node.indices, guarded, scope)

        def body(inner: Values) -> Any:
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

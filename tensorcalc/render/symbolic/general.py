"""A formula for any sizes, with `Sum` and `KroneckerDelta`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sympy

from ...algebra.indices import Dim
from ...errors import TensorCalcError
from ...formula import formula
from ...syntax import Program
from ...syntax import tree as s
from ...syntax.printer.naming import unused
from .translation import SympyTranslation, Values, indexed


class GeneralFormula(SympyTranslation):
    """For any sizes, in the names that the printed formula uses. Helpers are written out where they can be."""

    def __init__(self, program: Program, name: str) -> None:
        super().__init__(program, formula(program, name, explicit=True))
        self._sizes = {dim.name: sympy.Symbol(size, integer=True) for size, dim in program.sizes.items()}
        self._helpers: dict[str, Any] = {}
        self._taken = {*program.dims, *program.sizes, *self.general, *(index.name for index in self.indices)}
        self._in_helper = False

    def result(self) -> Any:
        """One expression, or a list of equations if the formula holds a recurrence."""
        not_yet_defined, is_recurrent = set(self.general), bool(self.starts)
        for define in self.defines:
            is_recurrent |= any(
                isinstance(node, s.Read) and node.name in not_yet_defined for node in define.body.walk()
            )
            not_yet_defined.discard(define.target.name)
        if is_recurrent:
            return [sympy.Eq(*self._sides(define), evaluate=False) for define in self.defines]
        self._in_helper = True
        for define in self.defines[:-1]:
            left, right = self._sides(define)
            self._helpers[define.target.name] = sympy.Lambda(getattr(left, "indices", ()), right)
        self._in_helper = False
        return self._sides(self.defines[-1])[1]

    def _sides(self, define: s.Define) -> tuple[Any, Any]:
        scope = {sub.name: self._index(sub.name, {}) for sub in define.target.subs if isinstance(sub, s.Index)}
        left = indexed(define.target.name, [self.value(sub, scope) for sub in define.target.subs])
        return left, self.value(define.body, scope)

    def _fresh(self, name: str) -> str:
        self._taken.add(fresh := unused(name, self._taken))
        return fresh

    def _index(self, name: str, scope: Values) -> Any:
        """An index of a helper has a name of its own, so that writing the helper out captures nothing."""
        is_new = self._in_helper or name in scope or name in self.program.dims
        return sympy.Symbol(self._fresh(name) if is_new else name, integer=True)

    def size(self, dim: Dim | None) -> Any:
        assert dim
        if dim.fixed is not None:
            return sympy.Integer(dim.fixed)
        if dim.name not in self._sizes:
            letter = self.letter(dim) or "n"
            capital = letter.upper()
            self._sizes[dim.name] = sympy.Symbol(
                self._fresh(capital if capital not in self._taken else f"N_{letter}"), integer=True
            )
        return self._sizes[dim.name]

    def read(self, name: str, at: tuple[Any, ...]) -> Any:
        return self._helpers[name](*at) if name in self._helpers else indexed(name, at)

    def fold(self, op: str, indices: Sequence[s.Index], term: Callable[[Values], Any], scope: Values) -> Any:
        if op not in ("sum", "prod"):
            fix = f"Pass sizes for explicit entries, as in to_sympy({indices[0].name}=3)."
            raise TensorCalcError(f"SymPy has no {op} over an index of any size", indices[0].span, fix)
        own = {index.name: self._index(index.name, scope) for index in indices}
        ranges = [(own[index.name], 0, self.size(index.dim) - 1) for index in indices]
        return (sympy.Sum if op == "sum" else sympy.Product)(term({**scope, **own}), *ranges)

    def matrix(self, size: Any, entry: Callable[[Any, Any], Any]) -> Any:
        row, column = (sympy.Symbol(name, integer=True) for name in ("row", "column"))
        return sympy.FunctionMatrix(size, size, sympy.Lambda((row, column), entry(row, column)))

"""The entries of a tensor for given sizes, written in the inputs alone."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sympy

from ...algebra.indices import Dim
from ...errors import TensorCalcError, nearest
from ...formula import formulas
from ...syntax import Program
from ...syntax import tree as s
from .translation import FOLDS, SympyTranslation, Values, indexed

_MOST_TERMS = 100_000
_HOW = "Pass whole numbers by size or index name, as in to_sympy(N=4, i=3), or shapes, as in to_sympy(W=(3, 2))."


class ExplicitEntries(SympyTranslation):
    """For given sizes, with every definition and every sum written out."""

    def __init__(self, program: Program, name: str, sizes: Mapping[str, Any]) -> None:
        super().__init__(program, _all_formulas(program, name))
        self.name, self._budget = name, _MOST_TERMS
        self._sizes = {dim.name: size for dim, size in self._resolve(sizes).items()}
        self._entries: dict[tuple[str, tuple[Any, ...]], Any] = {}
        self._missing: list[tuple[str, tuple[Any, ...]]] = []

    def _resolve(self, sizes: Mapping[str, Any]) -> dict[Dim, int]:
        """Every size, from the keywords of `to_sympy`.

        Size names and shapes decide first. An index name then stands for the result's axis, or else for any other.
        """
        program = self.program
        written = [node for line in program.definitions.values() for node in line.walk() if isinstance(node, s.Index)]
        letters = [*zip(program.index_names[self.name], program.dims[self.name])]
        letters += [(index.name, index.dim) for index in written if index.dim]
        known = [*program.sizes, *(letter for letter, _ in letters)]
        shapes, numbers = dict[str, Any](), dict[str, int]()
        for key, size in ((program.names.spelling(key), size) for key, size in sizes.items()):
            is_shape = key in program.inputs and isinstance(size, tuple | list)
            if not is_shape and key not in known:
                fix = f"Did you mean {guess}?" if (guess := nearest(key, known)) else _HOW
                raise TensorCalcError(f"{key} is neither a size nor an index, nor an input with its shape", fix=fix)
            if not all(type(n) is int and n >= 0 for n in (size if is_shape else [size])):
                raise TensorCalcError(f"{key}={size!r} is not a size", fix=_HOW)
            (shapes if is_shape else numbers)[key] = size
        chosen = program.shapes.resolve(shapes, {key: n for key, n in numbers.items() if key in program.sizes})
        for letter, dim in letters:
            if letter in numbers and dim in program.shapes.free:
                chosen.setdefault(dim, numbers[letter])
        return program.shapes.complete(chosen)

    def array(self) -> Any:
        shape = self.shape(self.name)
        places = list(self._places(shape))
        stack = [(self.name, at) for at in places if self.name in self.general]
        while stack:  # without recursion: an entry that reads entries not yet known is worked out again after them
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
        """Every position in a shape. They count against the limit on terms."""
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
            return sympy.nan  # out of range: only a term that a condition on a lookup excludes reads it
        return self.value(
            define.body, {sub.name: n for sub, n in zip(define.target.subs, at) if isinstance(sub, s.Index)}
        )

    def size(self, dim: Dim | None) -> Any:
        assert dim
        if dim.name not in self._sizes and dim.fixed is None:
            letter = self.letter(dim)
            what = dim.name if dim.name in self.program.sizes or not letter else f"index {letter}"
            raise TensorCalcError(f"the size of {what} is not given", fix=_HOW)
        return sympy.Integer(self._sizes.get(dim.name, dim.fixed))

    def read(self, name: str, at: tuple[Any, ...]) -> Any:
        if name not in self.general:
            is_symmetric = name in self.program.symmetric and all(n.is_Integer for n in at[-2:])
            return indexed(name, (*at[:-2], *sorted(at[-2:])) if is_symmetric else at)
        if not all(n.is_Integer for n in at):
            return self.looked_up(lambda place: self.read(name, place), at, self.shape(name))
        if (name, at) not in self._entries:
            self._missing.append((name, at))
        return self._entries.get((name, at), sympy.Symbol("missing"))

    def looked_up(self, entry: Callable[[tuple[Any, ...]], Any], at: Sequence[Any], shape: Sequence[Any]) -> Any:
        """x[c] for an unknown position c, as the sum of KroneckerDelta(c, n) * x[n] over all n."""
        free = self._places([1 if n.is_Integer else size for n, size in zip(at, shape)])
        places = (tuple(n if n.is_Integer else m for n, m in zip(at, place)) for place in free)
        return sympy.Add(*(sympy.Mul(*map(sympy.KroneckerDelta, at, place)) * entry(place) for place in places))

    def fold(self, op: str, indices: Sequence[s.Index], term: Callable[[Values], Any], scope: Values) -> Any:
        names, places = [index.name for index in indices], self._places([self.size(index.dim) for index in indices])
        combine, neutral = FOLDS[op]
        return combine(neutral, *(term({**scope, **dict(zip(names, place))}) for place in places))

    def matrix(self, size: Any, entry: Callable[[Any, Any], Any]) -> Any:
        self._places([math.factorial(min(size, 10))])  # count the n! terms of its determinant against the limit
        return sympy.Matrix(size, size, entry)


def _all_formulas(program: Program, name: str) -> list[s.Statement]:
    """The tensor's formula, and those of all the definitions that it reads as written or as printed."""
    read, needed = [name], list[str]()
    lines: list[s.Statement] = []
    while (reached := program.reached([*needed, *read])) != needed:
        needed = reached
        lines = [line for group in formulas(program, needed, explicit=True).values() for line in group]
        read = [
            n.name for line in lines for n in line.walk() if isinstance(n, s.Read) and n.name in program.definitions
        ]
    return lines

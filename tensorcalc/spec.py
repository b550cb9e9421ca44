"""`Spec` and `Tensor`, the objects that users hold. They only delegate; what is slow to import loads on first use."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from . import text as readers
from .errors import TensorCalcError, nearest
from .execution import Compiled
from .syntax import Program, unparse

if TYPE_CHECKING:
    from .checking import Report
    from .render.matrix import MatrixForm
    from .render.pictures import Picture
    from .render.steps import Steps
    from .syntax.tree import Node


def parse(text: str) -> Spec:
    """Read a spec in the notation."""
    return Spec(readers.parse(text))


def parse_latex(text: str) -> Spec:
    """Read equations in index notation as they are pasted from a paper."""
    return _from_latex(text)


def load(source: str | os.PathLike[str] | BinaryIO) -> Spec:
    """Read a UTF-8 file, given by its path or open in binary mode. A name that ends in `.tex` is read as LaTeX."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    name = str(path) if path else str(getattr(source, "name", "the input"))
    try:
        data = path.read_bytes() if path else source.read()  # type: ignore[union-attr]
        text = data if isinstance(data, str) else data.decode("utf-8-sig")
    except OSError as error:
        raise TensorCalcError(f"cannot read {name}: {error.strerror}", fix="Check the path.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TensorCalcError(f"{name} is not UTF-8 text (line {line})", fix="Save it as UTF-8.") from None
    if "\0" in text:  # as in UTF-16 without a byte-order mark
        raise TensorCalcError(f"{name} is not UTF-8 text", fix="Save it as UTF-8.")
    if name.lower().endswith(".tex"):
        return _from_latex(text, name)
    return Spec(readers.parse(text, name))


def einsum(subscripts: str, *names: str, result: str = "result") -> Spec:
    """The spec of one einsum over named inputs: `einsum("ij,j->i", "W", "x")` is `result[i] = W[i,j] * x[j]`."""
    return Spec(Program(readers.einsum(subscripts, *names, result=result)))


def _from_latex(text: str, file: str = "") -> Spec:
    from .text import latex

    def printed(statements: Sequence[Node]) -> str:
        from .render.latex import latex

        return latex(statements)

    return Spec(latex.parse(text, file, printed))


class Spec:
    """Definitions and claims. `spec[name]` is a definition with every diff worked out."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._tensors: dict[str, Tensor] = {}

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the tensors that no statement defines."""
        return self.program.inputs

    @property
    def derivatives(self) -> tuple[str, ...]:
        """The names of the definitions that hold a diff."""
        return self.program.derivatives

    def __iter__(self) -> Iterator[str]:
        return iter(self.program.definitions)

    def __getitem__(self, name: str) -> Tensor:
        name = self._defined(name)
        return self._tensors.setdefault(name, Tensor(self, name))

    def diff(self, of: str, *by: str) -> Tensor:
        """A derivative without writing its line. It has the axes of `of`, then those of each variable."""
        line = readers.derivative(self.program, of, *by)
        return Spec(self.program.extended([line]))[line.target.name]

    def compile(self, *names: str, backend: str = "numpy") -> Compiled:
        """A function of the inputs, by keyword, that gives one array, or a tuple in the order of `names`."""
        return Compiled(self.program, self._outputs(names), backend)

    def code(self, /, *names: str, backend: str = "numpy", **given: Any) -> str:
        """A module that needs no tensorcalc. `given` binds unknown functions, and suggests sizes to plan for."""
        from .execution.export import module
        from .formula import formulas

        names = self._outputs(names)
        derived = formulas(self.program, [name for name in names if name in self.derivatives])
        return module(self.program, names, backend, given, derived)

    def check(self, /, seed: int | None = None, examples: int | None = None, **narrowed: Any) -> Report:
        """Check each derivative against finite differences, and each claim. `narrowed` fixes or restricts inputs."""
        from .checking import check

        return check(self.program, seed=seed, examples=examples, **narrowed)

    def graph(self, name: str) -> Picture:
        """The computation graph of a definition, with the backward signal on each edge."""
        from .render.pictures import graph

        return graph(self.program, self._defined(name))

    def latex(self, einstein: bool = False) -> str:
        """The statements in LaTeX, with every Σ written out unless `einstein`."""
        from .render.latex import latex

        return latex(self.program.statements, einstein)

    def __str__(self) -> str:
        return unparse(self.program.source)

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        from .render.latex import display

        return display(self.program.statements)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def __reduce__(self) -> tuple[type[Spec], tuple[Program]]:
        return Spec, (self.program,)

    def _defined(self, name: object) -> str:
        known = self.program.definitions
        if isinstance(name, str) and (spelt := self.program.names.spelling(name)) in known:
            return spelt
        close = nearest(str(name), known)
        fix = f"Did you mean {close}?" if close else f"It defines: {', '.join(list(known)[:20]) or 'nothing'}."
        cause = f"{name} is an input, not a definition" if name in self.inputs else f"the spec does not define {name}"
        raise TensorCalcError(cause, fix=fix)

    def _outputs(self, names: tuple[str, ...]) -> tuple[str, ...]:
        if not names:
            raise TensorCalcError("no result is named", fix='Name one or more definitions, as in ("L", "dW").')
        return tuple(map(self._defined, names))


class Tensor:
    """One definition of a spec, with every diff worked out. Print it, or call it with the inputs by keyword."""

    def __init__(self, spec: Spec, name: str) -> None:
        self.spec, self.name = spec, name

    @property
    def indices(self) -> tuple[str, ...]:
        """The names of the axes, in order."""
        return self.spec.program.index_names[self.name]

    def __call__(self, /, *unnamed: Any, **inputs: Any) -> Any:
        return self._compiled(*unnamed, **inputs)

    @cached_property
    def _compiled(self) -> Compiled:
        return self.spec.compile(self.name)

    def __str__(self) -> str:
        from .formula import formula

        return unparse(formula(self.spec.program, self.name))

    __repr__ = __str__

    def latex(self, einstein: bool = False) -> str:
        """The formula in LaTeX, with every Σ written out unless `einstein`."""
        from .formula import formula
        from .render.latex import latex

        return latex(formula(self.spec.program, self.name, explicit=True), einstein)

    def _repr_latex_(self) -> str:
        from .formula import formula
        from .render.latex import display

        return display(formula(self.spec.program, self.name, explicit=True))

    def matrix(self, style: str | None = None, layout: str | None = None) -> MatrixForm:
        """The formula without indices. `style` may be "hadamard", and `layout` "numerator" or "denominator"."""
        from .render.matrix import matrix_form

        return matrix_form(self.spec.program, self.name, style, layout)

    def steps(self) -> Steps:
        """The derivation line by line, each with its rule."""
        from .render.steps import steps

        return steps(self.spec.program, self.name)

    def diagram(self) -> Picture:
        """The formula as a tensor network, in which a delta is a plain wire."""
        from .render.pictures import diagram

        return diagram(self.spec.program, self.name)

    def to_sympy(self, /, **sizes: int) -> Any:
        """The formula in SymPy's Indexed, Sum and KroneckerDelta; with sizes, an array of explicit entries."""
        from .render.symbolic import to_sympy

        return to_sympy(self.spec.program, self.name, **sizes)

    def __reduce__(self) -> tuple[type[Tensor], tuple[Spec, str]]:
        return Tensor, (self.spec, self.name)

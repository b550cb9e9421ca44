"""`Spec` and `Tensor`, the objects that users hold. They only delegate; what is slow to import loads on first use."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import text as readers
from .errors import TensorCalcError
from .execution import Compiled
from .syntax import Program, unparse

if TYPE_CHECKING:
    from .checking import Report
    from .render.matrix import MatrixForm
    from .render.pictures import Picture
    from .render.steps import Steps


class Spec:
    """Definitions of tensors, and claims about them. `parse`, `parse_latex`, `load` and `einsum` make one.

    `spec[name]` is the `Tensor` of a definition, with every diff worked out; it raises TensorCalcError for any other
    name. Iterating gives the names of the definitions, and printing shows the statements as they were read. A spec
    never changes, can be pickled, and can be shared between threads.

    >>> import tensorcalc as tc
    >>> spec = tc.parse("L = w[i] * x[i]; g[i] = diff(L, x[i])")
    >>> list(spec)
    ['L', 'g']
    >>> spec["g"]
    g[i] = w[i]
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self._tensors: dict[str, Tensor] = {}

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the tensors that no statement defines, in order of first use.

        >>> import tensorcalc as tc
        >>> tc.parse("y[i] = W[i,j] * x[j]").inputs
        ('W', 'x')
        """
        return self.program.inputs

    @property
    def derivatives(self) -> tuple[str, ...]:
        """The names of the definitions that hold a diff.

        >>> import tensorcalc as tc
        >>> tc.parse("y = x**3; slope = diff(y, x)").derivatives
        ('slope',)
        """
        return self.program.derivatives

    def __iter__(self) -> Iterator[str]:
        return iter(self.program.definitions)

    def __getitem__(self, name: str) -> Tensor:
        name = self._definition_name(name)
        return self._tensors.setdefault(name, Tensor(self, name))

    def diff(self, of: str, *by: str) -> Tensor:
        """Take a derivative without writing its line. This spec stays as it is.

        Args:
            of: The name of the tensor to differentiate.
            by: The name of each variable, an input or a definition. Two names give a second derivative.

        Returns:
            A `Tensor` with the axes of `of`, then those of each variable.

        Raises:
            TensorCalcError: If the spec lacks one of the names, no variable is named, or one holds subscripts.

        >>> import tensorcalc as tc
        >>> tc.parse("y[i] = W[i,j] * x[j]").diff("y", "x")
        dy_dx[i,j] = W[i,j]
        """
        line = readers.derivative(self.program, of, *by)
        return Spec(self.program.extended([line]))[line.target.name]

    def compile(self, *names: str, backend: str = "numpy") -> Compiled:
        """Make one function for several tensors, which shares the work between them.

        Args:
            names: The definitions to compute.
            backend: "numpy", or "numba" for fused loops. Arrays of PyTorch, JAX, CuPy or Dask choose their own library.

        Returns:
            A function that takes the inputs by keyword, as a `Tensor` does, and gives one array, or a tuple in the
            order of `names`. Its `plan(**inputs)` shows the steps and their cost, without computing anything.

        Raises:
            TensorCalcError: If no name is given, one is not a definition, or the back end is unknown or not installed.

        >>> import tensorcalc as tc
        >>> spec = tc.parse("L = x[i] * x[i]; g[i] = diff(L, x[i])")
        >>> L, g = spec.compile("L", "g")(x=[1.0, 2.0])
        >>> float(L), g.tolist()
        (5.0, [2.0, 4.0])
        """
        return Compiled(self.program, self._output_names(names), backend)

    def code(self, /, *names: str, backend: str = "numpy", **given: Any) -> str:
        """Write a Python module that computes some tensors and needs no tensorcalc.

        Args:
            names: The definitions to compute.
            backend: The library that the module uses: "numpy", "torch" or "jax".
            given: `f="tanh"` builds an unknown function in. `N=1000`, `X=array` and `X=(1000, 20)` are examples of
                sizes, which steer the order of contractions; the module still takes other sizes.

        Returns:
            The source. Its function `evaluate` takes the inputs by name.

        Raises:
            TensorCalcError: If no name is given, one is not a definition, or a keyword or the back end is unknown.

        >>> import numpy as np
        >>> import tensorcalc as tc
        >>> module = {}
        >>> exec(tc.parse("g[i] = diff(x[j] * x[j], x[i])").code("g"), module)
        >>> module["evaluate"](x=np.array([1.0, 2.0])).tolist()
        [2.0, 4.0]
        """
        from .execution.export import module
        from .formula import formulas

        names = self._output_names(names)
        derived = formulas(self.program, [name for name in names if name in self.derivatives])
        return module(self.program, names, backend, given, derived)

    def check(self, /, seed: int | None = None, examples: int | None = None, **constraints: Any) -> Report:
        """Check each derivative against finite differences, and prove, test or refute each claim.

        It draws its own sizes and inputs, the same ones on every run.

        Args:
            seed: Draws other inputs.
            examples: How many inputs to draw; by default 12 for a derivative and 40 for a claim.
            constraints: For an input: an array, a kind from `tensorcalc.strategies`, a Hypothesis strategy, or a
                function of a shape that returns an array or a strategy. Also a size, `N=4`, or a function, `f="tanh"`.

        Returns:
            A `Report`, which is true if everything holds. Print it for the verdicts. A refuted claim raises nothing:
            its result has a counterexample, and often a corrected claim.

        Raises:
            TensorCalcError: If a keyword is unknown, or its value does not fit the spec.

        >>> import tensorcalc as tc
        >>> spec = tc.parse("claim diff(abs(x), x) == 1")
        >>> spec.check().claims[0].verdict
        'refuted'
        >>> spec.check(x=tc.strategies.positive).ok
        True
        """
        from .checking import run

        return run(self.program, constraints, seed=seed, examples=examples)

    def graph(self, name: str) -> Picture:
        """Draw the computation graph of a definition, with the adjoint on each edge.

        Args:
            name: The definition, usually a loss.

        Returns:
            A `Picture`, which a notebook shows. Its `svg` is its text, and `save(path)` writes that.

        Raises:
            TensorCalcError: If the name is not a definition, the graph is too large, or pygraphviz is missing.

        >>> import tensorcalc as tc
        >>> "<svg" in tc.parse("y[i] = tanh(x[i]); L = w[i] * y[i]").graph("L").svg
        True
        """
        from .render.pictures import graph

        return graph(self.program, self._definition_name(name))

    def latex(self, einstein: bool = False) -> str:
        r"""Typeset the statements as they were read, with each diff left as a derivative.

        Args:
            einstein: Whether to leave out the Σ over a repeated index.

        Returns:
            LaTeX for math mode, without delimiters.

        >>> import tensorcalc as tc
        >>> print(tc.parse("y[i] = W[i,j] * x[j]").latex())
        y_{i} = \sum_{j} W_{ij} x_{j}
        """
        from .syntax.printer.latex import latex

        return latex(self.program.statements, einstein)

    def __str__(self) -> str:
        return unparse(self.program.source)

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        from .syntax.printer.latex import display

        return display(self.program.statements)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def __reduce__(self) -> tuple[type[Spec], tuple[Program]]:
        return Spec, (self.program,)

    def _definition_name(self, name: str) -> str:
        """The spec's own spelling of a definition, or the refusal of any other name."""
        name = self.program.names.tensor_spelling(name)
        if name not in self.program.definitions:
            fix = f"It defines: {', '.join(list(self)[:20]) or 'nothing'}."
            raise TensorCalcError(f"{name} is an input, not a definition", fix=fix)
        return name

    def _output_names(self, names: tuple[str, ...]) -> tuple[str, ...]:
        if not names:
            raise TensorCalcError("no result is named", fix='Name one or more definitions, as in ("L", "dW").')
        return tuple(map(self._definition_name, names))


class Tensor:
    """One definition of a spec, with every diff worked out, as `spec[name]` gives it.

    Printing it shows its formula, which is valid notation. Calling it gives its value. Its `name` and `spec` say where
    it comes from.

    >>> import tensorcalc as tc
    >>> slope = tc.parse("slope = diff(x**3, x)")["slope"]
    >>> print(slope)
    slope = 3 * x**2
    >>> float(slope(x=2))
    12.0
    """

    def __init__(self, spec: Spec, name: str) -> None:
        self.spec, self.name = spec, name

    @property
    def indices(self) -> tuple[str, ...]:
        """The names of the axes, in order.

        >>> import tensorcalc as tc
        >>> tc.parse("J[k,i] = diff(tanh(x[k]), x[i])")["J"].indices
        ('k', 'i')
        """
        return self.spec.program.index_names[self.name]

    def __call__(self, /, *unnamed: Any, **inputs: Any) -> Any:
        """Compute its value. The first call with some shapes makes a plan, and later calls only run it.

        Args:
            inputs: By keyword: an array, nested lists or a number for each input that it needs; a whole number for a
                size that no input shows; and for an unknown function, a name such as "tanh", a formula, or callables.

        Returns:
            An array with the axes `indices`, from the library that the inputs come from.

        Raises:
            TensorCalcError: If an input is missing, unknown or passed by position, if shapes disagree, or if a
                subscript is out of range.

        >>> import tensorcalc as tc
        >>> tc.parse("function f; y[i] = f(x[i])")["y"](x=[-1, 2], f="relu").tolist()
        [0.0, 2.0]
        """
        return self._compiled(*unnamed, **inputs)

    @cached_property
    def _compiled(self) -> Compiled:
        return self.spec.compile(self.name)

    def __str__(self) -> str:
        from .formula import formula

        return unparse(formula(self.spec.program, self.name))

    __repr__ = __str__

    def latex(self, einstein: bool = False) -> str:
        r"""Typeset the formula.

        Args:
            einstein: Whether to leave out the Σ over a repeated index.

        Returns:
            LaTeX for math mode, without delimiters.

        >>> import tensorcalc as tc
        >>> print(tc.parse("g[j] = diff(e[i] * W[i,k] * x[k], x[j])")["g"].latex(einstein=True))
        g_{j} = W_{ij} e_{i}
        """
        from .formula import formula
        from .syntax.printer.latex import latex

        return latex(formula(self.spec.program, self.name, explicit=True), einstein)

    def _repr_latex_(self) -> str:
        from .formula import formula
        from .syntax.printer.latex import display

        return display(formula(self.spec.program, self.name, explicit=True))

    def matrix(self, style: str | None = None, layout: str | None = None) -> MatrixForm:
        """Write the formula without indices.

        Args:
            style: "diag" for diag(a) b, which is the default, or "hadamard" for a ⊙ b.
            layout: "numerator" or "denominator", for a Jacobian or a gradient. By default the axes keep their order.

        Returns:
            A `MatrixForm`, which prints as text, and has a `latex()`.

        Raises:
            TensorCalcError: If an option is unknown, or the formula has no such form. The message says why.

        >>> import tensorcalc as tc
        >>> print(tc.parse("g[j] = diff(e[i] * W[i,k] * x[k], x[j])")["g"].matrix())
        Wᵀ e
        """
        from .render.matrix import matrix_form

        return matrix_form(self.spec.program, self.name, style, layout)

    def steps(self) -> Steps:
        """Show the derivation line by line, each line with its rule.

        Returns:
            The `Steps`, which print as text, and have a `latex()`.

        >>> import tensorcalc as tc
        >>> print(tc.parse("d = diff(sin(x**2), x)")["d"].steps())
        d = ...
        """
        from .render.steps import steps

        return steps(self.spec.program, self.name)

    def diagram(self) -> Picture:
        """Draw the formula as a tensor network, in which an index is a wire and a delta is a plain wire.

        Returns:
            A `Picture`, which a notebook shows. Its `svg` is its text, and `save(path)` writes that.

        Raises:
            TensorCalcError: If the formula is too large to draw, or pygraphviz is missing.

        >>> import tensorcalc as tc
        >>> "<svg" in tc.parse("y[i] = W[i,j] * x[j]")["y"].diagram().svg
        True
        """
        from .render.pictures import diagram

        return diagram(self.spec.program, self.name)

    def to_sympy(self, /, **sizes: int) -> Any:
        """Convert the formula to SymPy.

        Args:
            sizes: The length of each axis, by the name of a size or an index, or as an input's shape, `W=(2, 3)`.
                Give none for the general formula.

        Returns:
            An expression in Indexed, Sum and KroneckerDelta; or with sizes, an array of explicit entries.

        Raises:
            TensorCalcError: If a size is unknown or missing, or SymPy has no form for some part. See docs/sympy.md.

        >>> import tensorcalc as tc
        >>> g = tc.parse("g[i] = diff(x[j] * x[j], x[i])")["g"]
        >>> g.to_sympy()
        2*x[i]
        >>> g.to_sympy(i=2)
        [2*x[0], 2*x[1]]
        """
        from .render.symbolic import to_sympy

        return to_sympy(self.spec.program, self.name, **sizes)

    def __reduce__(self) -> tuple[type[Tensor], tuple[Spec, str]]:
        return Tensor, (self.spec, self.name)

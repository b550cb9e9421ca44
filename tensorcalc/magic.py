"""The `%%tensorcalc` cell of IPython and Jupyter."""

from __future__ import annotations

import contextlib
from typing import Any

from .errors import TensorCalcError
from .formula import formulas
from .loading import parse, parse_latex
from .render.matrix.form import of_statements
from .spec import Spec
from .syntax import unparse
from .syntax.printer.latex import latex
from .syntax.summation import implicit
from .syntax.tree import Declare

_WIDEST_PAIR = 100  # characters of an index form and a matrix form that share a line


def load_ipython_extension(ipython: Any) -> None:
    """What `%load_ext tensorcalc` calls."""

    def tensorcalc(line: str, cell: str) -> None:
        """Read the cell as a spec, show each derivative, and check each claim.

        %%tensorcalc [NAME] [--latex]

        The spec is put in the variable NAME, which is `spec` by default. With --latex, the cell is read as LaTeX.
        """
        name, *others = [word for word in line.split() if word != "--latex"] or ["spec"]
        if others or not name.isidentifier():
            fix = "Write %%tensorcalc [NAME] [--latex], and start the spec on the next line."
            raise TensorCalcError(f"%%tensorcalc cannot take {line.strip()!r}", fix=fix)
        spec = parse_latex(cell) if "--latex" in line.split() else parse(cell)
        ipython.push({name: spec})
        _show(spec)

    ipython.register_magic_function(tensorcalc, "cell")


def _show(spec: Spec) -> None:
    """Each derivative in index and matrix form, side by side if they are short; then the check of any claims."""
    from IPython.display import display

    if not spec.derivatives:
        display(spec)
    for name, statements in formulas(spec.program, spec.derivatives, explicit=True).items():
        texts = [unparse(map(implicit, statements))]
        forms = [latex(line for line in statements if not isinstance(line, Declare))]
        if spec.program.dims[name]:
            with contextlib.suppress(TensorCalcError):  # it has no matrix form
                matrix = of_statements(spec.program, name, statements)
                texts.append(matrix.equations())
                forms.append(matrix.latex())
        side_by_side = r" \qquad \text{or} \qquad ".join(forms)
        if "\n" not in side_by_side and len("".join(texts)) < _WIDEST_PAIR:
            texts, forms = ["\n".join(texts)], [side_by_side]
        for text, form in zip(texts, forms):
            display({"text/plain": text, "text/latex": f"$$\n{form}\n$$"}, raw=True)
    if spec.program.claims:
        display(spec.check())

"""The ways to make a `Spec`: from the notation, from LaTeX, from a file, or from an einsum string."""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO

from . import text as readers
from .errors import TensorCalcError
from .spec import Spec
from .syntax import Program


def parse(text: str) -> Spec:
    """Read a spec in index notation.

    Each line defines a tensor, declares something, or makes a claim. An index that is repeated in a product, and is
    not on the left, is summed. A name that no line defines is an input. `diff(L, w[d])` is a derivative.

    Args:
        text: The statements, one to a line. The notation is described in docs/notation.md.

    Returns:
        The `Spec`. Nothing is differentiated or computed until it is asked for.

    Raises:
        TensorCalcError: If the text is not a valid spec. The message shows the line, the cause and a fix.

    >>> import tensorcalc as tc
    >>> spec = tc.parse('''
    ... L = x[i] * A[i,j] * x[j]
    ... dA[i,j] = diff(L, A[i,j])
    ... ''')
    >>> spec["dA"]
    dA[i,j] = x[i] * x[j]
    """
    return Spec(readers.parse(text))


def parse_latex(text: str) -> Spec:
    r"""Read equations in index notation as they are pasted from a paper.

    An equation whose left side is a derivative is read as a claim, which `Spec.check` tests.

    Args:
        text: LaTeX, with or without its dollar signs and environments. docs/latex.md says what is understood.

    Returns:
        The `Spec`. Print it to see how the LaTeX was read.

    Raises:
        TensorCalcError: If some part cannot be read. The message points at it, and says how to write it.

    >>> import tensorcalc as tc
    >>> spec = tc.parse_latex(r"$L = \sum_i x_i^2$, so $\frac{\partial L}{\partial x_j} = 2 x_j$")
    >>> spec.check().claims[0].verdict
    'proved'
    """
    return _from_latex(text)


def load(source: str | os.PathLike[str] | BinaryIO) -> Spec:
    """Read a spec from a UTF-8 file: as LaTeX if its name ends in `.tex`, and otherwise as `parse` does.

    Args:
        source: A path, or a file that is open in binary mode.

    Returns:
        The `Spec`. Messages about it name the file.

    Raises:
        TensorCalcError: If the file cannot be read, is not UTF-8, or is not a valid spec.

    >>> import io
    >>> import tensorcalc as tc
    >>> tc.load(io.BytesIO(b"y[i] = W[i,j] * x[j]")).inputs
    ('W', 'x')
    """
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
    """Make the spec of one einsum, whose derivatives `Spec.diff` can then give.

    Args:
        subscripts: As for `numpy.einsum`, with or without the arrow, but with no ellipsis.
        names: A name for each operand. These are the inputs of the spec.
        result: The name of the one definition.

    Returns:
        The `Spec`.

    Raises:
        TensorCalcError: If the subscripts are not valid, or there is not one name for each operand.

    >>> import tensorcalc as tc
    >>> tc.einsum("ij,j->i", "W", "x", result="y")
    y[i] = sum[j](W[i,j] * x[j])
    """
    return Spec(Program(readers.einsum(subscripts, *names, result=result)))


def _from_latex(text: str, file: str = "") -> Spec:
    from .text import latex  # loaded only for LaTeX

    return Spec(latex.parse(text, file))

"""The statements that `tensorcalc.einsum` and `Spec.diff` stand for."""

from __future__ import annotations

import re
from collections import Counter

from ..errors import Span, TensorCalcError
from ..syntax import tree as s
from ..syntax.program import Program
from ..syntax.tree import KEYWORDS

_CONSTANTS = ("pi", "delta", "δ", "levi_civita")


def einsum(subscripts: str, *names: str, result: str = "result") -> list[s.Statement]:
    """The definition that NumPy's einsum string stands for, with or without its arrow."""
    example = 'Write it like einsum("ij,j->i", "W", "x").'
    for name in (*names, result):
        if not isinstance(name, str) or not name.isidentifier() or name in KEYWORDS:
            shown = repr(name) if isinstance(name, str) else f"a value of type {type(name).__name__}"
            raise TensorCalcError(f"einsum takes the names of its operands, and {shown} is not one", fix=example)
    if not isinstance(subscripts, str):
        raise TensorCalcError("einsum takes its subscripts as a string", fix=example)
    span = Span(subscripts, 0, len(subscripts))
    left, arrow, output = re.sub(r"\s", "", subscripts).partition("->")
    operands, counts = left.split(","), Counter(left.replace(",", ""))
    output = output if arrow else "".join(sorted(letter for letter, count in counts.items() if count == 1))
    for letter in [*counts, *output]:
        if not letter.isidentifier():
            fix = "Name every axis with a letter: a spec knows the rank of each tensor." if letter == "." else example
            raise TensorCalcError(f"{letter} cannot stand in these subscripts", span, fix)
        if letter not in counts or output.count(letter) > 1:
            raise TensorCalcError(f"index {letter} must stand once in the output, and in an operand", span, example)
    if len(operands) != len(names):
        raise TensorCalcError(
            f"the subscripts have {len(operands)} operands, but {len(names)} are named", span, example
        )

    def indices(letters: str | list[str]) -> tuple[s.Index, ...]:
        return tuple(s.Index(letter + "_" * (letter in (*names, result)), span=span) for letter in letters)

    factors = tuple(s.Read(name, indices(letters), span=span) for name, letters in zip(names, operands))
    body = s.Mul(factors, span=span) if len(factors) > 1 else factors[0]
    summed = [letter for letter in counts if letter not in output]
    total = s.Reduce("sum", indices(summed), body, span=span) if summed else body
    # An operand called pi or delta needs a shape line, or it would be read as the constant.
    unshaped = tuple(read.replace(subs=(s.Size("_"),) * len(read.subs)) for read in factors if read.name in _CONSTANTS)
    definition = s.Define(s.Read(result, indices(output), span=span), total, span=span)
    return [s.Declare("shape", unshaped), definition] if unshaped else [definition]


def derivative(program: Program, of: str, *by: str) -> s.Define:
    """The definition `dy_dW[k,i,j] = diff(y[k], W[i,j])` for "y" and "W", under a name that the spec does not use."""
    if not by:
        raise TensorCalcError("diff needs a variable", fix='Write it like spec.diff("L", "W").')
    names = [program.names.tensor_spelling(name) for name in (of, *by)]
    target = program.names.fresh("d" + "_d".join(names))
    taken = {target, *program.names.taken}
    reads = []
    for name in names:
        letters = []
        for letter in program.index_names[name]:
            letters.append(letter if letter not in taken else next(s.spare_letters(taken)))
            taken.add(letters[-1])
        reads.append(s.Read(name, tuple(map(s.Index, letters))))
    return s.Define(
        s.Read(target, tuple(sub for read in reads for sub in read.subs)), s.Diff(reads[0], tuple(reads[1:]))
    )

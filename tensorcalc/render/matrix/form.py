"""A result in matrix notation: its equations, its layout if it is a derivative, and notes for the reader."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import TensorCalcError
from ...formula import formula
from ...ops import BUILTINS
from ...syntax import Program, unparse
from ...syntax.arithmetic import free_indices
from ...syntax.printer.base import BREAK
from ...syntax.printer.latex import aligned
from ...syntax.tree import Call, Declare, Define, Delta, Diff, Index, Node, Read
from .network import NoMatrixForm
from .show import MatrixLatexPrinter, MatrixPrinter, operator_name
from .translate import MatrixContext, MatrixEquation, equation
from .tree import MATRIX, Operator, is_operator, shape

STYLES = ("diag", "hadamard")
LAYOUTS = ("numerator", "denominator")
_GLOSSARY = {
    "onehot": "onehot(c) is 1 at position c, else 0; a vector c gives a row for each entry",
    "cross": "[a]ₓ b is the cross product of a and b",
    "tril": "tril keeps the diagonal and what is below it",
    "triu": "triu keeps the diagonal and what is above it",
    "stril": "stril keeps what is below the diagonal",
    "striu": "striu keeps what is above the diagonal",
    "offdiag": "offdiag sets the diagonal to 0",
}


@dataclass(frozen=True, repr=False)
class MatrixForm:
    """The equations of a result, helpers and starts first. `layout` is None unless it is a first derivative."""

    lines: tuple[MatrixEquation, ...]
    layout: str | None = None
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        """The right side alone, if there is only one."""
        sides = self._sides(MatrixPrinter)
        text = sides[0][1] if len(sides) == 1 else "\n".join(f"{left} = {right}" for left, right in sides)
        return text.replace(BREAK, "")

    def equations(self) -> str:
        """Each equation with its left side, then the notes."""
        lines = [f"{left} = {right}".replace(BREAK, "") for left, right in self._sides(MatrixPrinter)]
        return "\n".join([*lines, *(f"({note})" for note in self.notes)])

    __repr__ = equations

    def latex(self) -> str:
        lines = [(left, "= " + right, "") for left, right in self._sides(MatrixLatexPrinter)]
        return aligned(lines, self.notes)

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex()}\n$$"

    def _sides(self, kind: type[MatrixPrinter]) -> list[tuple[str, str]]:
        printer = kind(side for line in self.lines for side in (line.left, line.right))
        return [(printer.side(line.left), printer.side(line.right, line.left)) for line in self.lines]


def matrix_form(program: Program, name: str, style: str | None = None, layout: str | None = None) -> MatrixForm:
    """The formula of `name` in matrix notation, or an error that says why it has none."""
    for option, value, choices in (("style", style, STYLES), ("layout", layout, LAYOUTS)):
        if value is not None and value not in choices:
            raise TensorCalcError(f"there is no {option} {value!r}", fix=f"Choose {choices[0]!r} or {choices[1]!r}.")
    return of_statements(program, name, formula(program, name, explicit=True), style, layout)


def of_statements(
    program: Program, name: str, statements: Sequence[Node], style: str | None = None, layout: str | None = None
) -> MatrixForm:
    """The matrix form of statements, with explicit sums, that define `name`."""
    definitions = [statement for statement in statements if isinstance(statement, Define)]
    main = next(s for s in definitions if s.target.name == name and all(isinstance(i, Index) for i in s.target.subs))
    context = MatrixContext.of(program, definitions, style == "hadamard")
    try:
        kept = _always_kept(context, main)
        result = equation(context, main, kept)
    except NoMatrixForm as failure:
        cause = f"{name} has no matrix form: {failure.why}"
        raise TensorCalcError(cause, program.span(name), "Use its index form.") from None
    natural, meaning = _layout(program, main, result.axes)
    if layout and not natural:
        cause = f"{name} has no layout to choose: it is not one first derivative with its axes as rows and columns"
        raise TensorCalcError(cause, program.span(name), "Leave out layout=, or swap the indices on the left.")
    transposed = layout not in (None, natural)
    lines = []
    for statement in definitions:
        if statement is main:
            lines.append(equation(context, main, kept, transposed=True) if transposed else result)
        else:
            lines.append(_supporting(context, statement))
    notes = []
    if meaning:
        notes.append(f"{layout or natural} layout: {meaning[transposed]}")
    elif layout:
        notes.append(f"{layout} layout")
    notes += [unparse(s) for s in statements if isinstance(s, Declare) and s.keyword == "shape"]
    return MatrixForm(tuple(lines), layout or natural, (*notes, *_explanations(lines)))


def _always_kept(context: MatrixContext, statement: Define) -> frozenset[str]:
    """The indices that stay subscripts in any case: time, and the first index of a stack of matrices."""
    kept = context.time_indices(statement)
    free = [name for name in free_indices(statement.target) if name not in kept]
    if len(free) == 3 and _is_batch(Index(free[0]), statement.body):
        return kept | {free[0]}
    if len(free) > 2:
        raise NoMatrixForm(f"it has rank {len(statement.target.subs)}, and a matrix has only rows and columns")
    return kept


def _is_batch(index: Index, body: Node) -> bool:
    """Whether the index picks matrices from stacks, and is compared with no other."""
    uses = [node for node in body.walk() if isinstance(node, Read | Delta) and index in node.subs]
    return any(len(node.subs) > 2 and node.subs[0] == index for node in uses) and Delta not in map(type, uses)


def _supporting(context: MatrixContext, statement: Define) -> MatrixEquation:
    """A helper or a start, in index form if it has no other."""
    try:
        return equation(context, statement, context.time_indices(statement))
    except NoMatrixForm:
        return MatrixEquation(statement.target, statement.body, ())


def _layout(program: Program, main: Define, axes: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
    """The layout that a first derivative has as the user wrote it, or None for any other definition.

    For a Jacobian, the second result says what its rows and columns are: as written, and transposed.
    """
    written = program.definitions.get(main.target.name)
    diffs = [node for node in written.body.walk() if isinstance(node, Diff)] if written else []
    if not written or len(diffs) != 1 or len(diffs[0].variables) != 1 or not axes:
        return None, ()
    letters = dict(zip(free_indices(main.target), free_indices(written.target)))
    order, body, (variable,) = [letters[axis] for axis in axes], diffs[0].body, diffs[0].variables
    if not set(free_indices(diffs[0])) <= set(letters.values()):
        return None, ()
    above, below = ([name for name in free_indices(side) if name in order] for side in (body, variable))
    if sorted(above + below) != sorted(order):
        return None, ()
    if not above:  # of a scalar: the denominator layout has the shape of the variable
        return "denominator" if order == below else "numerator", ()
    if not below:  # by a scalar: the numerator layout has the shape of the function
        return "numerator" if order == above else "denominator", ()
    names = [body.name if isinstance(body, Read) else unparse(body), variable.name]
    rows, columns = names if order[0] in above else names[::-1]
    meaning = "a row for each entry of {}, a column for each entry of {}"
    layout = "denominator" if order[0] in below else "numerator"
    return layout, (meaning.format(rows, columns), meaning.format(columns, rows))


def _explanations(lines: Sequence[MatrixEquation]) -> list[str]:
    """Notes on the symbols that are not standard, such as onehot, or that could be taken for something else."""
    notes = []
    for node in (node for line in lines for node in line.right.walk()):
        if isinstance(node, Operator) and node.name in _GLOSSARY:
            notes.append(_GLOSSARY[node.name])
        elif isinstance(node, Operator) and node.name == "sqnorm":
            notes += ["the norm of a matrix is Frobenius's"] * (shape(node.body) == MATRIX)
        elif is_operator(node, "diag", 1):
            notes.append("diag of a matrix is its diagonal, as a vector")
        elif isinstance(node, Operator) and operator_name(node) != node.name:
            notes.append(f"{operator_name(node)} is {node.name} along each row")
        elif isinstance(node, Call) and node.name in BUILTINS and shape(node) == MATRIX:
            notes += [f"{node.name} is taken of each entry"] * BUILTINS[node.name].typeset.also_of_matrices
    return list(dict.fromkeys(notes))

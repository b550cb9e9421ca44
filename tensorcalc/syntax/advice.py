"""What to write instead, for a statement that can be read but whose names do not resolve: `dot(a, b)`, or `W_ij`.

Advice on text that cannot be read at all is in `text.advice`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from .. import ops
from ..errors import Span, TensorCalcError
from . import tree as s
from .printer import unparse
from .tree import HEADS

_DECIMAL_COMMA = re.compile(r"(?<![\w.\[,])([0-9]+),([0-9]+)(?![\w\s,+-]{0,80}\])")
_UNDERSCORED = re.compile(r"(\w+)_([a-z]{1,2}|[i-n]{3,4})")

CHOOSE_BY_VALUE = (
    "To choose by a real value, multiply by step(a - b). The other factor must be finite everywhere, since 0 * NaN is "
    "NaN:\n    step(x) * log(relu(x) + (1 - step(x)))"
)
FORMULAS = {
    "sec": "1 / cos(u)",
    "csc": "1 / sin(u)",
    "cot": "cos(u) / sin(u)",
    "sech": "1 / cosh(u)",
    "csch": "1 / sinh(u)",
    "coth": "1 / tanh(u)",
    "sinc": "sin(pi * u) / (pi * u)",
    "exp2": "2**u",
    "log2": "log(u) / log(2)",
    "log10": "log(u) / log(10)",
    "cbrt": "sign(u) * abs(u)**(1/3)",
    "rsqrt": "1 / sqrt(u)",
    "logit": "log(u) - log1p(-u)",
    "softsign": "u / (1 + abs(u))",
    "elu": "maximum(u, 0) + expm1(minimum(u, 0))",
    "leaky_relu": "maximum(u, 0.01 * u)",
    "relu6": "minimum(relu(u), 6)",
    "mish": "u * tanh(softplus(u))",
}
_SPELLINGS = {
    "max": "maximum(a, b) for the larger of two, or max[i](x[i]) over an index",
    "min": "minimum(a, b) for the smaller of two, or min[i](x[i]) over an index",
    **{head: f"{head}[i](x[i]), which names the index" for head in HEADS if head not in ("max", "min")},
    **dict.fromkeys(["dot", "inner", "matmul", "einsum"], "a product: A[i,j] * x[j] sums over j"),
    **dict.fromkeys(["tr", "trace"], "A[i,i]"),
    **dict.fromkeys(["pow", "power", "square"], "x**p"),
    **dict.fromkeys(["grad", "jacobian", "hessian"], "diff(L, x[i])"),
    **dict.fromkeys(["clip", "clamp"], "minimum(maximum(x, low), high)"),
    "cumsum": "x[i] + sum[j: j<i](x[j])",
    "cumprod": "x[i] * prod[j: j<i](x[j])",
    "logaddexp": "log(exp(a) + exp(b)), which is computed without overflow",
    **dict.fromkeys(["eig", "eigh"], "eigvals(A)[k] or eigvecs(A)[i,k], for a symmetric A"),
    "slogdet": "logdet(A)",
    "outer": "a[i] * b[j]",
    "diag": "delta[i,j] * x[i] for a diagonal matrix, or A[i,i] with i on the left for a matrix's diagonal",
    "transpose": "A[j,i], with the indices swapped",
    "norm": "sqrt(sum[i](x[i]**2))",
    "solve": "inv(A)[i,j] * b[j]",
    "pad": "pad(x[i-1]), round one tensor",
}
_NEED_CALLABLES = ("erfinv", "erfcinv", "erfcx", "erfi", "ndtri", "expi", "exp1", "i0", "i1", "j0", "j1", "lambertw")
_PIECEWISE_CONSTANT = ("floor", "ceil", "round", "argsort", "argmax", "argmin")
_ABSENT = ("mod", "sort", "median", "fft", "ifft", "expm", "logm", "sqrtm", "pinv", "svd", "qr")


def formula_for(name: str) -> str | None:
    """An elementwise function as a formula in u."""
    return FORMULAS.get(name.lower())


def known_function_fix(name: str) -> str:
    """What to write for a function that other libraries have, or "" for any other name, which may be a typo."""
    if op := ops.builtin(name.lower()):
        return f"Write {op.name}."
    if formula := formula_for(name):
        return f"{name} is not built in. Define it with the line\n    function {name}(u) = {formula}"
    if name == "where":
        return f"Write where[i<j](…) for a condition on indices. {CHOOSE_BY_VALUE}"
    if name in _SPELLINGS:
        return f"Write {_SPELLINGS[name]}."
    if name in _NEED_CALLABLES:
        return f"{name} is not built in. Add the line 'function {name}', and pass callables for it and its derivatives."
    if name in _PIECEWISE_CONSTANT:
        return f"The notation has no {name}. Its derivative is 0, so compute it outside and pass it as an input."
    if name in _ABSENT:
        return (
            f"The notation has no {name}. Write it with indices. Pass it as an input only if it does not depend on "
            "what you differentiate by: no derivative flows through an input."
        )
    return ""


def decimal_comma(span: Span | None) -> str:
    """The fix for a number written 0,5, if the span holds one."""
    written = span.written if span else ""
    match = _DECIMAL_COMMA.search(written)
    if not match:
        return ""
    fix = "Numbers take a decimal point:\n    " + _DECIMAL_COMMA.sub(r"\1.\2", written)
    if len(match[2]) == 3:
        fix += "\nand no comma between thousands:\n    " + _DECIMAL_COMMA.sub(r"\1\2", written)
    return fix


def unnamed_matrix(call: s.Call) -> TensorCalcError:
    """The refusal of inv(A + B)[i,j]."""
    argument = call.args[0]
    terms = argument.terms if isinstance(argument, s.Add) else ()
    names = [term.body if isinstance(term, s.Neg) else term for term in terms]
    body = "…"
    if names and all(isinstance(name, s.Read) and not name.subs for name in names):
        body = re.sub(r"\w+", r"\g<0>[i,j]", unparse(argument))
    name = "M_" if "M" in re.findall(r"\w+", unparse(call)) else "M"
    use = unparse(call.replace(args=(s.Read(name),)))
    fix = f"Name the matrix on a line of its own,\n    {name}[i,j] = {body}\nand write {use}."
    return TensorCalcError(f"{call.name} takes the name of one matrix", call.span, fix)


def underscored(statement: s.Node, indices: Iterable[str] | None = None) -> str:
    """The fix for W_ij where W[i,j] was meant, or "" if the statement has no such name.

    If `indices` are given, one of them must be among the letters after an underscore.
    """
    if statement.span and statement.span.reword:  # in LaTeX, that is how subscripts are written
        return ""
    letters: set[str] = set()

    def with_brackets(node: s.Node) -> s.Node:
        if isinstance(node, s.Read) and not node.subs and (match := _UNDERSCORED.fullmatch(node.name)):
            letters.update(match[2])
            return s.Read(match[1], tuple(map(s.Index, match[2])))
        return node.map(with_brackets)

    corrected = with_brackets(statement)
    if not (letters if indices is None else letters.intersection(indices)):
        return ""
    return f"Subscripts go in square brackets, not after an underscore:\n    {unparse(corrected)}\n"

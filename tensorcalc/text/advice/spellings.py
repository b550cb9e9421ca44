"""Foreign spellings: how other languages write what we write another way.

None of them is accepted, since a rewrite by pattern could change the meaning. When a line is refused, the rewrites are
applied to it in order, and the text is read again. If the line then passes, the refusal offers it:

    y(i) = W(i,j) * x(j)        Write the line as  y[i] = W[i,j] * x[j]
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from ...errors import Span, TensorCalcError
from ...ops import BUILTINS
from ...syntax.characters import compatible
from ...syntax.tree import HEADS, REDUCTIONS
from .notation import spare_index

T = TypeVar("T")
Rewrite: TypeAlias = tuple[str, str | Callable[[re.Match[str]], str]]
"""A pattern and its replacement, as `re.sub` takes them."""

_LONGEST_LINE, _LONGEST_TEXT = 400, 20_000  # beyond these, a second reading would make a refusal slow


def with_advice(build: Callable[[str], T], text: str, spellings: Sequence[Rewrite]) -> T:
    """`build(text)`. If it refuses a line for foreign spellings alone, the refusal shows the line without them."""
    try:
        return build(text)
    except TensorCalcError as error:
        if line := error.span and _corrected_line(error.span, spellings, build):
            raise TensorCalcError(error.cause, error.span, f"Write the line as\n    {line}") from None
        raise


def _corrected_line(span: Span, spellings: Sequence[Rewrite], build: Callable[[str], object]) -> str | None:
    before, written, after = span.lines()
    if len(written) > _LONGEST_LINE or len(span.text) > _LONGEST_TEXT or not written.expandtabs().isprintable():
        return None
    line = written.strip()
    for pattern, replacement in spellings:
        line = re.sub(pattern, replacement, line)
    if line == written.strip():
        return None
    try:
        build(before + line + after)
    except TensorCalcError as error:
        is_still_wrong = error.span is None or error.span.line == span.line
        if is_still_wrong:
            return None
    return line


def bracketed(opener: str, closer: str) -> str:
    """A pattern for a pair of brackets, nested up to three deep, with what they hold as its group."""
    opener, closer = re.escape(opener), re.escape(closer)
    inside = other = f"[^{opener}{closer}]"
    for _ in range(2):
        inside = f"(?:{other}|{opener}{inside}*+{closer})"
    return f"{opener}({inside}*+){closer}"


_ROUND, _SQUARE, _CURLY = bracketed("(", ")"), bracketed("[", "]"), bracketed("{", "}")
_NAME = r"[^\W\d]\w*"
_ENTRY = r"[\w.]+(?:\[[^\[\]]*\])?"  # a number, a scalar, or a tensor at plain subscripts
_FACTOR = rf"(?:{_ROUND}|(-?{_ENTRY}))"  # two groups, of which one matches
_POSITION = r"\s*(?:[i-nt]|end)(?:\s*[-+]\s*\w+)?\s*"
_ELEMENTWISE = [name for name, op in BUILTINS.items() if op.is_elementwise]
_HEAD, _REDUCTION, _FUNCTION = (f"(?:{'|'.join(names)})" for names in (HEADS, REDUCTIONS, _ELEMENTWISE))


def _subscripted(name: str, letters: str) -> str:
    letters = compatible(letters)
    return name + letters if letters.isdigit() else f"{name}[{letters if ',' in letters else ','.join(letters)}]"


def _over_its_index(match: re.Match[str]) -> str:
    """sum(x[i]) as sum[i](x[i]), if it holds one index that the line has nowhere else."""
    inside, outside = (
        set(re.findall(r"(?<=[\[,])\s*([a-z])\s*(?=[\],])", text))
        for text in (match[2], match.string[: match.start()] + match.string[match.end() :])
    )
    return f"{match[1]}[{min(inside - outside)}]({match[2]})" if len(inside - outside) == 1 else match[0]


def _cumulative(match: re.Match[str]) -> str:
    """cumsum(x)[i] as x[i] + sum[j: j<i](x[j]). With j<=i in place of the first term, i would have no size."""
    op, x, i, j = match[1], match[2], match[3] or match[4], spare_index(match.string)
    text = f"{x}[{i}] {'+' if op == 'sum' else '*'} {op}[{j}: {j}<{i}]({x}[{j}])"
    return text if match.string.partition("=")[2].strip() == match[0] else f"({text})"


def _solved(match: re.Match[str]) -> str:
    """solve(A, b)[i] as sum[j](inv(A)[i,j] * b[j])."""
    j = spare_index(match.string)
    return f"sum[{j}](inv({match[1]})[{match[3]},{j}] * {match[2]}[{j}{match[4]}])"


# From papers, NumPy, MATLAB, Julia and Mathematica into the notation
NOTATION: list[Rewrite] = [
    # What stands round a statement
    (r"^(?:>>>?|\.\.\.|julia>|In ?\[\d+\]:=?|\d+[.)]|[-*]|@(?:einsum|tullio|tensor))\s+", ""),
    (r"^(?:`+|['\"]+)(.*?)(?:`+|['\"]+)$", r"\1"),
    (r"^(?=(?:import|from|using)\s|```)", "# "),
    (r"^(?:%+|//)|(?<=\s)(?:%|//)(?=\s*[^\W\d]{3})", "#"),
    (r"\s{2,}\([\d.]+\)$", ""),
    (r"^([^=]*?)\s*(?:<-|←|≡)\s*", r"\1 = "),
    (r"\s*\.\.\.$", " \\\\"),
    # Names and subscripts
    (rf"\b(?:np|numpy|jnp|torch|math)\.e\s*\*\*\s*{_FACTOR}", r"exp(\1\2)"),
    (r"\b(?:np|numpy|jnp|torch|math)\.e\b", "exp(1)"),
    (r"\b(?:self\.|Math\.|std::)|\b(?:(?:np|numpy|jnp|torch|linalg)\.)+(?=[a-z]+\()", ""),
    (r"([^\W\d_]+?)([₀-₉]+|[ₐ-ₜᵢ-ᵥⱼ]+)", lambda match: _subscripted(match[1], match[2])),
    (r"[Σ∑](?=[\[_])", "sum"),
    (r"[Π∏](?=[\[_])", "prod"),
    (r"(\w)_([i-nt])\b", lambda match: _subscripted(match[1], match[2]) if "_{" in match.string else match[0]),
    (r"(\w)_\{([\w,]+)\}", lambda match: _subscripted(match[1], match[2])),
    (r"(\w)\[([i-n]{2,4})\]", lambda match: _subscripted(match[1], match[2])),
    (r"\[\[([^\[\]]*)\]\]", r"[\1]"),
    *[(rf"(?i)\b(?!s(?:ign|tep)\b)({_FUNCTION}){_SQUARE}", lambda match: f"{match[1].lower()}({match[2]})")] * 3,
    (rf"\b(?!(?:{_FUNCTION}|{_HEAD}|range|f|g)\b)({_NAME})\(({_POSITION}(?:,{_POSITION})*)\)", r"\1[\2]"),
    (r"(?<=[\[,])\s*end\b", "last"),
    (r"(\w+)(?:'|\.T|ᵀ)\[(\w+),\s*(\w+)\]", r"\1[\3,\2]"),
    (r"(\w+)\*\*(\d+) ?(\[[^\[\]]*\])", r"\1\3**\2"),
    # Operators and brackets
    (rf"(\^|\*\*){_CURLY}", r"\1(\2)"),
    (_CURLY, r"(\1)"),
    (rf"(?<![\w\])'])(?<![\w\])] ){_SQUARE}", r"(\1)"),
    (rf"√{_FACTOR}", r"sqrt(\1\2)"),
    (r"(?<![\w.])[¼-¾⅐-⅞]", lambda match: f"({compatible(match[0]).replace('⁄', '/')})"),
    (rf"∂({_ENTRY})\s*/\s*∂({_ENTRY})", r"diff(\1, \2)"),
    (r"(?<=\])\s*[@⊙∘⊗.]\s*(?=\w+\[)", " * "),
    (
        rf"(?<![\w.])(?:clip|clamp)\(([^,]+|{_ENTRY}),\s*({_ENTRY}|-[\d.]+),\s*({_ENTRY})\)",
        r"minimum(maximum(\1, \2), \3)",
    ),
    # Reductions and conditions
    (r"\bSum\[(.*), \((\w+), 1, [^\W\d]\w*\)\]", r"sum[\2](\1)"),
    (rf"\b({_HEAD})_([a-z]{{1,3}})(?=\()", lambda match: _subscripted(match[1], match[2])),
    (rf"\b({_REDUCTION})\((.*) for (\w+) in range\([^(),]*\)\)", r"\1[\3](\2)"),
    (rf"\b({_REDUCTION}){_ROUND}", _over_its_index),
    (rf"\b({_HEAD}\[\w+)\s*(?:=|in|∈)\s*1:[^\W\d]\w*(?=\])", r"\1"),
    (rf"\b({_HEAD}\[[\w, ]+?)\s*[|;]\s*", r"\1: "),
    (r"\s*(?:\band\b|&&?|∧)\s*(?=[^\[\]]*\])", ", "),
    (r"~=|<>", "!="),
    (r"\|([^|]+)\|", r"abs(\1)"),
    (r"\bcum(sum|prod)\((\w+)(?:\)\[(\w+)\]|\[(\w+)\]\))", _cumulative),
    (r"\bsolve\((\w+),\s*(\w+)\)\[(\w+)([^\[\]]*)\]", _solved),
]

# From code and careless typing into LaTeX
LATEX: list[Rewrite] = [
    (r"\\\\(?=[a-zA-Z]{2})", r"\\"),
    ("&amp;", "&"),
    ("&lt;", "<"),
    ("&gt;", ">"),
    (r"\b(?:np|numpy|jnp|torch|math)\.(exp|log|sin|cos|tanh?)\b", r"\\\1"),
    (rf"(?:√|\b(?:np|numpy|jnp|torch|math)\.sqrt){_ROUND}", r"\\sqrt{\1}"),
    (r"√([\d.]+|\w)", r"\\sqrt{\1}"),
    ("[¼-¾⅐-⅞]", lambda match: r"\frac{{{}}}{{{}}}".format(*compatible(match[0]).split("⁄"))),
    (r"(?<![\w.{,])(\d+)(?:,|\{,\})(\d{1,2}|\d{4,})\b(?!\s*,)", r"\1.\2"),
    (r"(?<![\w.{,])([1-9]\d{0,2})\{,\}(\d{3})\b", r"\1\2"),
    (r"(?<![\w.{,])0(?:,|\{,\})(?=\d{3}\b)", "0."),
    (r"\s*\*\*\s*", "^"),
    (r"([_^])(-?\d+\.\d+|-?\d{2,}|-\w)", r"\1{\2}"),
    (r"_([i-n]{2,4})\b", r"_{\1}"),
    (r"(?<=\w)\]\[(?=\w+\])", ","),
    (r"(?<![\\a-zA-Z])([a-zA-Z])\[([i-nt](?:[-+]\d)?(?:, ?[i-nt])*)\]", r"\1_{\2}"),
]

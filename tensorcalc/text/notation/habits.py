"""How papers, NumPy, MATLAB, Julia and Mathematica write what the notation writes another way, in order of mending."""

from __future__ import annotations

import re

from ...ops import BUILTINS
from ...syntax.characters import compatible
from ...syntax.tree import HEADS, REDUCTIONS
from ..reading import Habit, bracketed
from .mistakes import spare_index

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


def _running(match: re.Match[str]) -> str:
    """The latest entry stands apart, since a condition alone would give its index no size."""
    op, x, i, j = match[1], match[2], match[3] or match[4], spare_index(match.string)
    text = f"{x}[{i}] {'+' if op == 'sum' else '*'} {op}[{j}: {j}<{i}]({x}[{j}])"
    return text if match.string.partition("=")[2].strip() == match[0] else f"({text})"


def _solved(match: re.Match[str]) -> str:
    j = spare_index(match.string)
    return f"sum[{j}](inv({match[1]})[{match[3]},{j}] * {match[2]}[{j}{match[4]}])"


HABITS: list[Habit] = [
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
    (r"\bcum(sum|prod)\((\w+)(?:\)\[(\w+)\]|\[(\w+)\]\))", _running),
    (r"\bsolve\((\w+),\s*(\w+)\)\[(\w+)([^\[\]]*)\]", _solved),
]

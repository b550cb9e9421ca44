"""How code and careless typing write what LaTeX writes another way, in order of mending."""

from __future__ import annotations

from ...syntax.characters import compatible
from ..reading import Habit, bracketed

_ROUND = bracketed("(", ")")

HABITS: list[Habit] = [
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

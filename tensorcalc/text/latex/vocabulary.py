"""What each LaTeX command and character stands for."""

from __future__ import annotations

from ...ops import BUILTINS
from ...syntax.characters import PLAIN, TYPESET, compatible
from ...syntax.tree import NORMALISATIONS, REDUCTIONS


def _commands(names: str) -> frozenset[str]:
    return frozenset("\\" + name for name in names.split())


_ALPHABET = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
_SMALL = {chr(ord("α") + offset): name for offset, name in enumerate(_ALPHABET.split())}
_GREEK = _SMALL | {letter.upper(): name.title() for letter, name in _SMALL.items() if letter != "ς"}
GREEK = frozenset(_GREEK.values()) | {"varepsilon", "vartheta", "varkappa", "varpi", "varrho", "varphi"}
LETTERS = {"\\" + name: name for name in (*GREEK, "ell", "hbar")} | {r"\imath": "i", r"\jmath": "j"}

_UNICODE = {letter: "\\" + name for letter, name in _GREEK.items()} | {
    "ℓ": r"\ell",
    "∂": r"\partial",
    "∇": r"\nabla",
    "∑": r"\sum",
    "∏": r"\prod",
    "⊤": r"\top",
    "…": r"\dots",
    "∀": r"\forall",
    "≠": r"\neq",
    "≤": r"\leq",
    "≥": r"\geq",
    "≡": r"\equiv",
    "‖": r"\|",
    "⟨": r"\langle",
    "⟩": r"\rangle",
    "∈": r"\in",
    "≈": r"\approx",
}


def spelt_out(name: str) -> str:
    return "".join(_GREEK.get(letter, letter) for letter in name)


def is_letter(text: str) -> bool:
    """Whether it is one letter, with any accents that are typed on it."""
    return text[:1].isalpha() and text.isidentifier()


def is_command(name: str) -> bool:
    return any("\\" + name in table for table in (LETTERS, PUNCTUATION, COMMANDS, ACCENTS, MARKS, SIZERS, BOLD, WORDS))


def canonical(text: str) -> str:
    """The command or the plain character that a pasted one stands for."""
    if text[:1] == "\\" and text[1:].isspace():
        return "~"
    if text.isascii() or text in _UNICODE:
        return _UNICODE.get(text, text)
    if (is_letter(text) or TYPESET.fullmatch(text)) and len(plain := compatible(text)) == 1:
        text = plain
    text = PLAIN.get(text, text)
    return _UNICODE.get(text, text)


SPACES = {r"\,": 0.17, r"\thinspace": 0.17, r"\:": 0.22, r"\>": 0.22, r"\;": 0.28, r"\!": -0.17, "~": 0.33}
SPACES |= {r"\space": 0.33, r"\enspace": 0.5, r"\hfill": 1}
"""The width of each space, in em."""
IGNORED = (
    _commands("/ nonumber notag limits nolimits displaystyle textstyle scriptstyle")
    | _commands("allowbreak displaybreak qedhere strut mathstrut small footnotesize large Large it cal sf tt")
    | {*SPACES, ""}
)
SIZERS = _commands("left right middle mleft mright") | {
    f"\\{size}{side}" for size in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r", "m")
}
FONTS = _commands("mathcal mathscr mathfrak mathnormal underline")
BOLD = _commands("mathbf boldsymbol bm pmb vec bf")
WORDS = _commands("text textrm textit textbf textsf texttt textnormal mbox mathrm mathit mathsf mathtt operatorname")
INDICATORS = _commands("mathbb mathbbm mathds")
ACCENTS = {f"\\{name}": name for name in ("hat", "bar", "tilde", "dot", "ddot", "check", "breve")} | {
    r"\widehat": "hat",
    r"\overline": "bar",
    r"\widetilde": "tilde",
}
INCREMENTS = {"Delta": "Delta_", "d": "d"}
"""Letters that are part of the name after them, once the pair is defined."""
MARKS = {r"\top": "top", r"\intercal": "top", r"\partial": "partial", r"\nabla": "nabla"}
BRACKETS = {"(": ")", "[": "]", "{": "}", "|": "|", "‖": "‖", "⟨": "⟩"}

_SPELLINGS: dict[tuple[str, str], str] = {
    ("SIGN", "+"): "+",
    ("SIGN", "-"): "-",
    ("TIMES", "*"): r"* \ast \star",
    ("TIMES", "·"): r"\cdot \times \bullet",
    ("SLASH", "/"): r"/ \div",
    ("RELATION", "="): r"= \equiv \triangleq \coloneqq \coloneq \doteq \defeq",
    ("RELATION", "!="): r"\ne \neq",
    ("RELATION", "<"): r"< \lt",
    ("RELATION", ">"): r"> \gt",
    ("RELATION", "<="): r"\le \leq \leqslant",
    ("RELATION", ">="): r"\ge \geq \geqslant",
    ("RELATION", "mapsto"): r"\mapsto",
    ("RELATION", "in"): r"\in",
    ("FOREIGN", ""): r"\approx \sim \simeq \propto \leftarrow \gets \to \rightarrow \notin \subset \subseteq \ll \gg",
    ("OPEN", "("): "(",
    ("CLOSE", ")"): ")",
    ("OPEN", "["): r"[ \lbrack \llbracket",
    ("CLOSE", "]"): r"] \rbrack \rrbracket",
    ("OPEN", "{"): r"\{ \lbrace",
    ("CLOSE", "}"): r"\} \rbrace",
    ("OPEN", "⟨"): r"\langle",
    ("CLOSE", "⟩"): r"\rangle",
    ("OPEN", "|"): r"\lvert",
    ("CLOSE", "|"): r"\rvert",
    ("BAR", "|"): r"| \vert \mid",
    ("BAR", "‖"): r"\| \Vert \lVert \rVert",
    ("BEGIN", ""): "{",
    ("END", ""): "}",
    ("SCRIPT", "_"): "_",
    ("SCRIPT", "^"): "^",
    ("PRIME", "'"): r"' \prime",
    ("PRIME", "''"): "''",
    ("PRIME", "'''"): "'''",
    ("COMMA", ","): ", ;",
    ("COLON", ":"): r": \colon",
    ("POINT", "."): ".",
    ("DOTS", ""): r"\dots \ldots \cdots \dotsc \dotsb",
    ("FRAC", ""): r"\frac \dfrac \tfrac \cfrac \nicefrac \sfrac",
    ("OVER", ""): r"\over",
    ("SQRT", ""): r"\sqrt",
    ("OPERATOR", "sum"): r"\sum",
    ("OPERATOR", "prod"): r"\prod",
    ("CASES", ""): r"\begin{cases} \begin{dcases}",
    ("ENDCASES", ""): r"\end{cases} \end{dcases}",
    ("ROW", ""): r"\\ \newline \cr \Rightarrow \implies \Longrightarrow \iff \Leftrightarrow \therefore",
    ("GAP", "&"): "&",
    ("GAP", ""): r"\quad \qquad",
    ("PROSE", ""): r"\forall",
}
PUNCTUATION = {spelling: token for token, spellings in _SPELLINGS.items() for spelling in spellings.split()}
"""The kind and the text of the token that each spelling gives."""

_CONNECTIVES = "and as by else for hence if otherwise since so then thus when where with"
CONNECTIVES = frozenset(_CONNECTIVES.split())

FUNCTIONS = {
    **{name: name for name in (*REDUCTIONS, *NORMALISATIONS, "pad")},
    **{alias.lower(): name for name, op in BUILTINS.items() for alias in (name, *op.aliases, *op.latex_aliases)},
    "lse": "logsumexp",
    "logsoftmax": "log_softmax",
    "tr": "trace",
    "trace": "trace",
}
"""The notation's name for each function, by its names in print, in small letters."""
COMMANDS = _commands("ln") | {op.typeset.command for op in BUILTINS.values() if op.typeset.command}

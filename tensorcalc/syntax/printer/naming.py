"""How a name is set in print: `alpha`, `y_hat`, `W1`, `W_out` and long names, in LaTeX and in Unicode.

Different names never look alike, and the LaTeX reader reads each back as the name that it was.
"""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Container, Iterable
from typing import NamedTuple

_GREEK_NAMES = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi
chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega ell"""
GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩℓ"))
ACCENTS = {"hat": "\u0302", "bar": "\u0304", "tilde": "\u0303"}
MARKS = {"_prime": ("'", "′"), "_star": ("^{*}", "*")}

_WIDE_ACCENTS = {"hat": "widehat", "bar": "overline", "tilde": "widetilde"}
_SPELT = {letter: name for name, letter in GREEK.items()}
_GREEK_NAME = "|".join([*GREEK, *_SPELT])
_LETTER = re.compile(rf"({_GREEK_NAME}|[A-Za-z])(?:_({'|'.join(ACCENTS)}))?([0-9]+|_[A-Za-z][A-Za-z0-9]*)?")
_DIFFERENTIAL = re.compile(rf"(d[0-9]?)({_GREEK_NAME})([0-9]*)")
_LOWERED = dict(zip("0123456789+−-aehijklmnoprstuvx,", "₀₁₂₃₄₅₆₇₈₉₊₋₋ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ,"))
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class _Ornamented(NamedTuple):
    """A name that is one letter with ornaments: `y_hat1` is ("y", "hat", "1"), and `W_out` ("W", "", "_out")."""

    letter: str
    accent: str
    label: str


class NameStyle:
    """How the names of one document are set.

    A `reserved` name would be taken for a symbol, as a tensor `delta` would, so it is set as text. So is `alpha` in a
    document that also has `α`.
    """

    def __init__(self, tensors: Iterable[str] = (), scalars: Iterable[str] = (), reserved: Iterable[str] = ()) -> None:
        self._tensors = set(tensors)
        names = self._tensors | set(scalars)
        spelt_out = {_spell(name) for name in names if _spell(name) != name}
        self._literal = set(reserved) | (spelt_out & names)

    def latex(self, name: str, scalar: bool = False) -> str:
        """The name in LaTeX. The number of a scalar is a subscript, unless it would then be a tensor's entry."""
        if name in self._literal:
            return rf"\mathrm{{{_latex_letter(name)}}}" if name in _SPELT else _text(name)
        if parts := _ornamented(name):
            head = _latex_letter(parts.letter)
            head = rf"\{parts.accent}{{{head}}}" if parts.accent else head
            if parts.label in MARKS:
                return head + MARKS[parts.label][0]
            if parts.label.startswith("_"):
                return rf"{head}^{{(\mathrm{{{parts.label[1:]}}})}}"
            if parts.label and scalar and name.removesuffix(parts.label) not in self._tensors:
                return f"{head}_{{{parts.label}}}"
            return f"{head}^{{({parts.label})}}" if parts.label else head
        if match := _DIFFERENTIAL.fullmatch(name):
            return rf"\mathrm{{{match[1]}{_latex_letter(match[2])}{match[3]}}}"
        stem, _, accent = name.rpartition("_")
        if accent in _WIDE_ACCENTS and stem.isascii() and stem.isalnum() and stem not in self._literal:
            return rf"\{_WIDE_ACCENTS[accent]}{{{_text(stem, 'mathrm')}}}"
        return _text(name, "mathrm" if name.isascii() else "text")

    def unicode(self, name: str) -> str:
        """The name in plain text, with its Greek letter and its accent."""
        if name in self._literal:
            return name
        if parts := _ornamented(name):
            letter = GREEK.get(parts.letter, parts.letter) + ACCENTS.get(parts.accent, "")
            return unicodedata.normalize("NFC", letter) + MARKS.get(parts.label, ("", parts.label))[1]
        if match := _DIFFERENTIAL.fullmatch(name):
            return match[1] + GREEK.get(match[2], match[2]) + match[3]
        return name


def unused(name: str, taken: Container[str], first: int = 1) -> str:
    """The name if it is free, or else the first free one of name1, name2, …, counting from `first`."""
    choices = itertools.chain([name], (f"{name}{number}" for number in itertools.count(first)))
    return next(choice for choice in choices if choice not in taken)


def lowered(text: str) -> str | None:
    """The text in Unicode subscripts, if each of its characters has one."""
    return "".join(_LOWERED[char] for char in text) if all(char in _LOWERED for char in text) else None


def raised(number: int) -> str:
    return str(number).translate(_RAISED)


def _ornamented(name: str) -> _Ornamented | None:
    match = _LETTER.fullmatch(name)
    return _Ornamented(*match.groups("")) if match else None


def _spell(name: str) -> str:
    return "".join(_SPELT.get(char, char) for char in name)


def _latex_letter(letter: str) -> str:
    name = _spell(letter)
    return "\\" + name if name in GREEK else name


def _text(name: str, font: str = "text") -> str:
    """A name is an identifier, so the underscore is its only character that means something to TeX."""
    escaped = name.replace("_", r"\_")
    return rf"\{font}{{{escaped}}}"

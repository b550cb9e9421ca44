"""What to tell the user about a line that is refused.

A reader only decides that a line is wrong. The advice comes from here:

    spellings   rewrites the line from another language's spelling, and offers the result if that can be read
    notation    explains a token or a character that the notation's grammar does not take
    latex       puts the formulas in any message into LaTeX, for someone who wrote LaTeX

Advice on names that do not resolve, such as an unknown function, is in `syntax.advice`: it needs no text.
"""

from __future__ import annotations

from ...errors import Span, TensorCalcError


def two_readings(what: str, span: Span | None, fix: str) -> TensorCalcError:
    """The refusal of something ambiguous. The fix shows how to write each reading."""
    return TensorCalcError(f"{what} has two readings", span, fix)


def too_deep(span: Span) -> TensorCalcError:
    return TensorCalcError("this is nested too deeply", span, "Give an inner part a name, in an equation of its own.")

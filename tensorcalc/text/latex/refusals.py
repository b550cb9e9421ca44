"""The refusals that many stages of the reader make."""

from __future__ import annotations

from ...errors import Span, TensorCalcError


def too_deep(span: Span) -> TensorCalcError:
    return TensorCalcError("this is nested too deeply", span, "Give an inner part a name, in an equation of its own.")


def two_readings(what: str, span: Span, fix: str) -> TensorCalcError:
    return TensorCalcError(f"{what} has two readings", span, fix)

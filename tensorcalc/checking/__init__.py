"""Checks: derivatives against finite differences of the spec as written, and claims proved, tested or refuted."""

from .report import Counterexample, Report, Result
from .runner import check, run

__all__ = ["Counterexample", "Report", "Result", "check", "run"]

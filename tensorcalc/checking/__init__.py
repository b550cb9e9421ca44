"""Checks: derivatives against finite differences of the spec as written, and claims proved, tested or refuted.

`reference` evaluates the spec, `inputs` finds where to, and `diagnosis` explains a mismatch. A *judge* compares two
things at one sample: there is one each for `derivatives`, `claims` and a user's `implementation`.
"""

from .report import Counterexample, Report, Result
from .runner import check, run

__all__ = ["Counterexample", "Report", "Result", "check", "run"]

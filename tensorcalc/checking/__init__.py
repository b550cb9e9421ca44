"""Checks: derivatives against finite differences of the spec as written, and claims proved, tested or refuted.

A check goes through these stages, which `runner` starts for a whole spec:

1. `inputs` chooses sizes and values at which the spec is defined.
2. `reference` evaluates the spec there as it is written, with none of the algebra that is being checked.
3. `comparison` compares two things at those samples, with allowance for rounding. The two things are set out by
   `derivatives` (a formula and finite differences), `claims` (two sides) and `implementation` (a user's function).
   `kinks` finds what a derivative must be on a kink, and `regions` what a claim's right side leaves out.
4. `proof` tries to prove a claim that held, for all sizes.
5. `diagnosis` explains a mismatch: its simplest example, and the edit that corrects it.
6. `report` presents the verdicts.
"""

from .report import Counterexample, Report, Result
from .runner import run

__all__ = ["Counterexample", "Report", "Result", "run"]

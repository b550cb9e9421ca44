"""From a plan to numbers.

`compiled.py` takes a call, finds its `job.py` (a plan and its checks), and has `runner.py` run that. `codegen/` writes
the plan as Python source, `libraries/` knows each array library, `fast/` speeds up NumPy, and `export/` writes modules.
"""

from .compiled import Compiled, lookup_checker

__all__ = ["Compiled", "lookup_checker"]

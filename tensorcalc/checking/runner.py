"""Checking a whole spec: every derivative, then every claim, with a progress line if that takes long."""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..syntax import Program
from .claims import ClaimCheck
from .comparison import DEFAULT_EXAMPLES, checked_options
from .derivatives import check_derivatives, grouped_by_function
from .diagnosis.typos import LikelyTypos
from .inputs.constraints import Constraints
from .inputs.sampler import Sampler, defining_statements
from .report import Report, Result


def run(
    program: Program,
    keywords: Mapping[str, Any],
    *,
    names: Iterable[str] | None = None,
    claims: Iterable[int] | None = None,
    seed: int | None = None,
    examples: int | None = None,
) -> Report:
    """Check the derivatives among `names`, and the claims with these numbers; by default, all of them.

    The `keywords` constrain the inputs, as those of `Spec.check` do.
    """
    seed, examples = checked_options(seed, examples)
    constraints, typos = Constraints.from_keywords(program, keywords, seed), LikelyTypos(program)
    chosen = set(program.derivatives if names is None else names)
    derivative_names = [name for name in program.derivatives if name in chosen]
    claim_numbers = list(range(len(program.claims)) if claims is None else claims)
    derivative_results: dict[str, Result] = {}
    claim_results = []

    def check_derivative(sampler: Sampler, name: str) -> Result:
        if name in derivative_results:
            return derivative_results[name]
        return next(check_derivatives(sampler, [name], examples))

    with np.errstate(all="ignore"), ProgressLine(len(derivative_names) + len(claim_numbers)) as progress:
        for group in grouped_by_function(program, derivative_names):
            results = check_derivatives(Sampler(program, group, constraints, seed), group, examples)
            for name in group:
                progress.start(name)
                derivative_results[name] = next(results)
        for number in claim_numbers:
            progress.start(f"claim {number + 1}")
            claim = program.claims[number]
            check = ClaimCheck(program, number, constraints, seed, examples or DEFAULT_EXAMPLES, check_derivative)
            undefined = typos.undefined_in(claim)
            result = check.about_undefined(undefined) if undefined else check.result()
            result = result.with_notes(*typos.in_diffs([claim]))
            if result.verdict == "refuted":
                result = result.with_notes(*typos.that_may_refute(claim))
            claim_results.append(result)
    with_notes = {
        name: derivative_results[name].with_notes(*typos.in_diffs(defining_statements(program, [name])))
        for name in derivative_names
    }
    return Report(with_notes, claim_results, seed)


class ProgressLine:
    """Inside `with`, shows which of `total` checks is running, on a terminal or in a notebook. It is then wiped."""

    def __init__(self, total: int) -> None:
        self._text, self._started, self._total = "checking", 0, total
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self, label: str) -> None:
        self._started += 1
        self._text = f"checking {label[:40]} ({self._started} of {self._total})"

    def __enter__(self) -> ProgressLine:
        if sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._finished.set()
        if self._thread.ident:
            self._thread.join()

    def _run(self) -> None:
        show = None
        for seconds in itertools.count(1):
            if self._finished.wait(1):
                break
            show = show or (_on_terminal if sys.stderr.isatty() else _in_notebook())
            show(f"{self._text}, {seconds} s")
        if show:
            show("")


def _on_terminal(line: str) -> None:
    print(f"\r{line:79}\r", end="", file=sys.stderr, flush=True)


def _in_notebook() -> Callable[[str], None]:
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)
    return lambda line: handle and handle.update({"text/plain": line}, raw=True)

"""A progress line for long checks."""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Callable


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

"""A progress line for long checks."""

from __future__ import annotations

import itertools
import sys
import threading


class ProgressLine:
    """Inside `with`, shows what it was last told, once a second, on a terminal or in a notebook. It is then wiped."""

    def __init__(self) -> None:
        self._text = ""
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __call__(self, done: int, total: int, label: str) -> None:
        self._text = f"checking {label[:40]} ({done + 1} of {total})"

    def __enter__(self) -> None:
        if sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            self._thread.start()

    def __exit__(self, *error: object) -> None:
        self._finished.set()
        if self._thread.ident:
            self._thread.join()

    def _show(self) -> None:
        width = 0
        for seconds in itertools.count(1):
            if self._finished.wait(1):
                break
            if self._text:
                line = f"{self._text}, {seconds} s".ljust(width)
                print(f"\r{line}", end="", file=sys.stderr, flush=True)
                width = len(line)
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)

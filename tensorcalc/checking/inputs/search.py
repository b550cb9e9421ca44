"""Values from a Hypothesis strategy of the user's, drawn so that they repeat exactly and leave no trace.

Hypothesis's public ways to run a strategy all seed `random` and `np.random`, and rewind them afterwards, so another
thread would draw the same numbers twice. This module therefore draws from the strategy itself, with its own generator.
"""

from __future__ import annotations

import contextlib
import inspect
import random
import tempfile
import threading
from collections.abc import Iterator
from typing import Any, TypeVar

from hypothesis import configuration, errors
from hypothesis import strategies as st
from hypothesis.control import BuildContext
from hypothesis.internal.conjecture.data import ConjectureData

T = TypeVar("T")
_TRIES_PER_VALUE = 10
_home_directory_lock = threading.Lock()


def examples(strategy: st.SearchStrategy[T], count: int, seed: int) -> list[T]:
    """Up to `count` values from the strategy."""
    drawn, rng = list[T](), random.Random(seed)
    names_its_test = "wrapped_test" in inspect.signature(BuildContext).parameters  # older versions do not
    context: dict[str, Any] = {"wrapped_test": examples} if names_its_test else {}
    with _scratch_home_directory():
        for _ in range(_TRIES_PER_VALUE * count):
            data = ConjectureData(random=rng)
            is_filtered_out = contextlib.suppress(errors.StopTest, errors.UnsatisfiedAssumption)
            with is_filtered_out, BuildContext(data, **context):
                drawn.append(data.draw(strategy))
            if len(drawn) == count:
                break
    return drawn


@contextlib.contextmanager
def _scratch_home_directory() -> Iterator[None]:
    """Hypothesis caches the constants of loaded modules in its home, which by default is in the working directory."""
    with _home_directory_lock, tempfile.TemporaryDirectory() as scratch:
        home: Any = configuration.storage_directory(intent_to_write=False)
        configuration.set_hypothesis_home_dir(scratch)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(getattr(home, "path", home))  # a bare Path in older versions

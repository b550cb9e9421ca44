"""The calls to Hypothesis, made so that they repeat exactly and leave no files behind."""

from __future__ import annotations

import contextlib
import random
import tempfile
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from hypothesis import Phase, Verbosity, configuration, errors, find, settings
from hypothesis import strategies as st

from .kinds import Choose

T = TypeVar("T")
_moving_home = threading.Lock()


def choices(build: Callable[[Choose], T]) -> st.SearchStrategy[T]:
    """What `build` makes of Hypothesis's choices, which shrink towards the first of each list of options.

    They are all booleans. Any other draw mixes in constants from the modules that happen to be loaded, so it differs
    between processes, and caches those constants in the working directory.
    """

    @st.composite
    def built(draw: st.DrawFn) -> T:
        def choose(options: Sequence[Any]) -> Any:
            return next((option for option in options[:-1] if not draw(st.booleans())), options[-1])

        return build(choose)

    return built()


def simplest(build: Callable[[Choose], Any], test: Callable[[Any], T | None], tries: int, calls: int) -> T | None:
    """What `test` finds in the simplest thing built where it finds anything. It is called at most `calls` times."""
    found: dict[str, T | None] = {}

    def fails(built: Any) -> bool:
        key = repr(built)
        if key not in found and len(found) < calls:
            found[key] = test(built)
        return found.get(key) is not None

    with contextlib.suppress(errors.NoSuchExample):
        return found[repr(find(choices(build), fails, settings=_settings(tries), random=random.Random(0)))]
    return None


def examples(strategy: st.SearchStrategy[T], count: int, seed: int) -> list[T]:
    """Up to `count` values from a strategy of the user's."""
    drawn: list[T] = []

    def keep(value: T) -> bool:
        drawn.append(value)
        return False

    with _moving_home, tempfile.TemporaryDirectory() as scratch:
        home = configuration.storage_directory(intent_to_write=False)
        configuration.set_hypothesis_home_dir(scratch)
        try:
            with contextlib.suppress(errors.NoSuchExample, errors.Unsatisfiable):
                find(strategy, keep, settings=_settings(count), random=random.Random(seed))
        finally:
            configuration.set_hypothesis_home_dir(getattr(home, "path", home))  # a bare Path in older versions
    return drawn


def _settings(count: int) -> settings:
    phases = [Phase.generate, Phase.shrink]
    return settings(max_examples=count, database=None, deadline=None, phases=phases, verbosity=Verbosity.quiet)

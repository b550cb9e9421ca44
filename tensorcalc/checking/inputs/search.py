"""The calls to Hypothesis, made so that they repeat exactly and leave no files behind."""

from __future__ import annotations

import contextvars
import random
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from hypothesis import Phase, Verbosity, configuration, currently_in_test_context, errors, find, settings
from hypothesis import strategies as st

from .kinds import Choose

T = TypeVar("T")
_home_directory_lock = threading.Lock()


def _from_choices(build: Callable[[Choose], T]) -> st.SearchStrategy[T]:
    """A strategy for what `build` returns, when Hypothesis makes its choices. They shrink towards the first option.

    Only booleans are drawn. Any other draw mixes in constants from the modules that happen to be loaded, so it
    differs between processes, and caches those constants in the working directory.
    """

    @st.composite
    def built(draw: st.DrawFn) -> T:
        def choose(options: Sequence[Any]) -> Any:
            return next((option for option in options[:-1] if not draw(st.booleans())), options[-1])

        return build(choose)

    return built()


def simplest(build: Callable[[Choose], Any], test: Callable[[Any], T | None], tries: int, calls: int) -> T | None:
    """Search for the simplest thing to `build` at which `test` finds a failure, and return that failure.

    `test` returns None where it finds none. Hypothesis makes `tries` attempts before it shrinks, and `test` is called
    at most `calls` times in all.
    """
    found: dict[str, T | None] = {}

    def fails(built: Any) -> bool:
        key = repr(built)
        if key not in found and len(found) < calls:
            found[key] = test(built)
        return found.get(key) is not None

    return found.get(_find(_from_choices(build), fails, tries, seed=0))


def examples(strategy: st.SearchStrategy[T], count: int, seed: int) -> list[T]:
    """Up to `count` values from a strategy of the user's."""
    drawn: list[T] = []

    def keep(value: T) -> bool:
        drawn.append(value)
        return False

    with _home_directory_lock, tempfile.TemporaryDirectory() as scratch:
        home: Any = configuration.storage_directory(intent_to_write=False)
        configuration.set_hypothesis_home_dir(scratch)
        try:
            _find(strategy, keep, count, seed)
        finally:
            configuration.set_hypothesis_home_dir(getattr(home, "path", home))  # a bare Path in older versions
    return drawn


def _find(strategy: st.SearchStrategy[T], test: Callable[[T], bool], tries: int, seed: int) -> str:
    """The repr of the simplest value that passes the test, or "" if none is found."""
    if currently_in_test_context():  # of the user's own @given, in whose thread Hypothesis starts no other search
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(contextvars.copy_context().run, lambda: _find(strategy, test, tries, seed)).result()
    phases = [Phase.generate, Phase.shrink]
    options = settings(max_examples=tries, database=None, deadline=None, phases=phases, verbosity=Verbosity.quiet)
    try:
        return repr(find(strategy, test, settings=options, random=random.Random(seed)))
    except (errors.NoSuchExample, errors.Unsatisfiable):
        return ""

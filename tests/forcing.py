"""Has the smallest arrays treated as the largest are, so that small cases run in blocks, bands and legs."""

from contextlib import ExitStack, contextmanager
from itertools import count
from unittest.mock import patch

from tensorcalc.execution.fast import accelerate, bands, blocking, grouping, relay, sinking, threads
from tensorcalc.planning import nodes, products, restructure


@contextmanager
def forced_blocks():
    changes = [
        (threads, "cores", lambda: 2),
        (blocking, "_HANDOVER", 0),
        (blocking, "_repeated", lambda *_: -1e-9),
        (blocking._Sweep, "saving", float("inf")),
        (blocking, "LARGEST_BYTES", 256),
        (accelerate, "LARGEST_BYTES", 256),
        (accelerate, "sunk", lambda whole, _: sinking.sunk(whole, lambda _: 0)),
        (grouping, "_WORTH_RECOMPUTING", 0),
        (nodes, "SMALL", 1),
        (products, "SMALL", 1),
        (relay, "LEG", 1),
        (relay, "_FEWEST_ROUNDS", 0.7),
        (bands, "CACHED_BYTES", 8),
        (bands, "_SHORTEST_AXIS", 3),
        (bands, "_MARGINS_IN_AXIS", 0),
        (bands, "_LEAST_PASSES", 0),
    ]
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(patch.object(*change))
        yield


@contextmanager
def forced_openings():
    """Every definition and bracket that may be opened seems too big to form, and each opening seems to pay."""
    costs, planner = count(0, -1), restructure._Planner
    with patch.object(planner, "limit", lambda *_: 0), patch.object(planner, "cost", lambda *_: next(costs)):
        yield

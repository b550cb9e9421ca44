"""One pool of threads, for the work that BLAS does not share among its own.

BLAS's thread limit belongs to the whole process, so it is read here and never set.
"""

from __future__ import annotations

import contextvars
import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from ...planning import plan
from ...planning.plan import Plan, Step
from ...planning.settings import Settings

# OpenBLAS does a call of up to this size on the calling thread.
_UNTHREADED_PRODUCT = 1 << 18  # multiplications
UNTHREADED_DOT = 10_000  # entries

T = TypeVar("T")


@functools.cache
def _blas() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _blas_threads() -> list[int]:
    return [library.num_threads for library in _blas().lib_controllers if library.num_threads]


def cores(settings: Settings) -> int:
    """The most threads that may work at once."""
    return settings.cores or _available_cores()


@functools.cache
def _available_cores() -> int:
    """The process's cores, or OMP_NUM_THREADS if that is less."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(count, (setting.isdecimal() and int(setting)) or count)


def wakes_blas(whole: Plan, step: Step) -> bool:
    """Whether the step makes a call so large that BLAS shares it among its threads. A stack is a call per matrix."""
    if isinstance(step, plan.Loop):
        return any(wakes_blas(whole, part) for part in step.steps)
    if isinstance(step, plan.Contract | plan.Gram) and step.out.labels:
        a, b, out = ({*operand.labels} for operand in (*step.args[:2], step.out))
        return math.prod(whole.sizes[label.dim] for label in (a | b) - (a & b & out)) > _UNTHREADED_PRODUCT
    return isinstance(step, plan.Factorise) and whole.shape(step.out.value)[-1] ** 3 > _UNTHREADED_PRODUCT


def any_wakes_blas(bodies: Iterable[Plan]) -> bool:
    """Whether blocks with these plans must run one after another, and leave the cores to BLAS."""
    return any(wakes_blas(body, step) for body in bodies for step in body.steps)


class _Pool:
    """One call at a time has the pool. Other calls meanwhile work alone, since the cores are busy."""

    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(os.cpu_count(), "tensorcalc")
        self.taken = threading.Lock()

    @contextmanager
    def helpers(self, most: int) -> Iterator[int]:
        """The number of threads that may help this one. A limit that the user has put on BLAS holds for them too."""
        if not self.taken.acquire(blocking=False):
            yield 0
            return
        try:
            yield min([most, *_blas_threads()]) - 1
        finally:
            self.taken.release()


_pool = _Pool()


def _after_fork() -> None:
    """A child has none of its parent's threads."""
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def run_all(tasks: Sequence[Callable[[], T]], most: int) -> list[T]:
    """Run the tasks on at `most` so many threads, and return their results in order.

    The calling thread works too, so it never waits for a task that has not begun.
    """
    if min(len(tasks), most) == 1:
        return [task() for task in tasks]
    results: dict[int, T] = {}
    waiting = iter(list(enumerate(tasks)))

    def work() -> None:
        for number, task in waiting:
            results[number] = task()

    with _pool.helpers(min(len(tasks), most)) as helpers:
        futures = []
        try:
            for _ in range(helpers):
                futures.append(_pool.executor.submit(contextvars.copy_context().run, work))
        except RuntimeError:  # Python is shutting down, or has no thread to give
            pass
        try:
            work()
        finally:
            list(waiting)  # after an error, no further task begins
            begun = [future for future in futures if not future.cancel()]
            wait(begun)
    for future in begun:
        future.result()
    return [results[number] for number in range(len(tasks))]

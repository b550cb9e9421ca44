"""One pool of threads, which takes the place of BLAS's own while it works."""

from __future__ import annotations

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from ...planning.settings import Settings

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


class _Pool:
    """One call at a time has the pool. Calls from other threads meanwhile work alone, since the cores are busy."""

    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(os.cpu_count(), "tensorcalc")
        self.taken = threading.Lock()
        self.limit = ExitStack()

    @contextmanager
    def helpers(self, most: int) -> Iterator[int]:
        """The number of threads that may help this one, with BLAS held to one thread in each."""
        if not self.taken.acquire(blocking=False):
            yield 0
            return
        try:
            with self.limit:
                count = min([most, *_blas_threads()])
                if count > 1:
                    self.limit.enter_context(_blas().limit(limits=1))
                yield count - 1 if max(_blas_threads(), default=1) == 1 else 0
        finally:
            self.taken.release()


_pool = _Pool()


def _after_fork() -> None:
    """A child has none of its parent's threads, and must not inherit a limit that one of them set."""
    global _pool
    _pool.limit.close()
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


# How many threads may help the current one, or None if it has not reserved the pool.
_spare: contextvars.ContextVar[int | None] = contextvars.ContextVar("spare", default=None)


@contextmanager
def reserved(most: int) -> Iterator[None]:
    """Hold the pool, with BLAS on one thread, across several calls of `run_all`.

    A product between two such calls would otherwise wake BLAS's threads, which spin long after each use.
    """
    with ExitStack() as stack:
        if _spare.get() is None:
            stack.callback(_spare.reset, _spare.set(stack.enter_context(_pool.helpers(most))))
        yield


def run_all(tasks: Sequence[Callable[[], T]], most: int) -> list[T]:
    """Run the tasks on at `most` so many threads, and return their results in order.

    The calling thread works too, so it never waits for a task that has not begun.
    """
    if len(tasks) == 1:
        return [tasks[0]()]
    results: dict[int, T] = {}
    waiting = iter(list(enumerate(tasks)))

    def work() -> None:
        _spare.set(0)  # a task's own tasks get no help
        for number, task in waiting:
            results[number] = task()

    def help_out() -> None:
        if max(_blas_threads(), default=1) == 1:
            return work()
        with _blas().limit(limits=1):  # some builds of BLAS keep a limit for each thread
            return work()

    with reserved(most):
        futures = []
        try:
            for _ in range(min(_spare.get() or 0, len(tasks) - 1)):
                futures.append(_pool.executor.submit(contextvars.copy_context().run, help_out))
        except RuntimeError:  # Python is shutting down, or has no thread to give
            pass
        try:
            contextvars.copy_context().run(work)
        finally:
            list(waiting)  # after an error, no further task begins
            begun = [future for future in futures if not future.cancel()]
            wait(begun)
    for future in begun:
        future.result()
    return [results[number] for number in range(len(tasks))]

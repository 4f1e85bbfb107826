"""Run a kernel on every core, each thread with its own slice of the work.

Kernels release the GIL, so plain threads suffice. Numba's own `prange` is avoided: its
default threading layer aborts the process when two fits run at once.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ContextDecorator
from contextvars import copy_context
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

T = TypeVar("T")

# Waking a thread costs about as much as streaming this many numbers.
_WORK_PER_THREAD = 600_000


_this_thread = threading.local()


@cache
def core_count() -> int:
    """The cores that this process may use; `NUMBA_NUM_THREADS` caps it, as joblib expects."""
    import numba

    return numba.config.NUMBA_NUM_THREADS


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits the object, but not its threads."""
    return ThreadPoolExecutor(core_count(), thread_name_prefix="subgrad")


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _SerialBlas(ContextDecorator):
    """A context in which BLAS uses one thread, so that its idle threads do not spin on our cores.

    The setting belongs to the process, so the last thread to leave restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._saved: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._saved = [library.num_threads for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                for library, count in zip(_blas_libraries(), self._saved, strict=True):
                    library.set_num_threads(count)


serial_blas = _SerialBlas()


def split(task: Callable[[int, int], T], count: int, work: float) -> list[T]:
    """Call `task(start, stop)` on slices that cover `range(count)`; `work` is the total cost.

    Within `each`, whose threads have the cores already, there is one slice.
    """
    parts = min(core_count(), count, int(work // _WORK_PER_THREAD))
    if parts <= 1 or hasattr(_this_thread, "cancelled"):
        return [task(0, count)]
    first, *others = pairwise(count * part // parts for part in range(parts + 1))
    with serial_blas:
        # The context carries NumPy's `errstate`.
        tasks = [partial(copy_context().run, partial(task, *span)) for span in others]
        futures = [_pool(os.getpid()).submit(own) for own in tasks]
        return [task(*first), *(future.result() for future in futures)]


def split_sum(task: Callable[[int, int], Any], count: int, work: float) -> Any:
    """The sum of the fresh arrays that `split` returns."""
    total, *others = split(task, count, work)
    for other in others:
        total += other
    return total


def each(task: Callable[[int], None], count: int, at_once: bool = True) -> None:
    """Call `task` on each number below `count`, several at once. One failure cancels the rest."""
    if not at_once or hasattr(_this_thread, "cancelled"):
        for number in range(count):
            task(number)
        return
    numbers, cancelled = iter(range(count)), threading.Event()

    def work() -> None:
        _this_thread.cancelled = cancelled
        try:
            for number in numbers:
                stop_if_cancelled()
                task(number)
        except CancelledError:
            pass
        except BaseException:
            cancelled.set()
            raise
        finally:
            del _this_thread.cancelled

    helpers = min(core_count(), count) - 1
    # A pool of its own, so that long tasks never hold up another fit's `split`.
    pool = ThreadPoolExecutor(max(helpers, 1), thread_name_prefix="subgrad")
    try:
        with serial_blas:
            futures = [pool.submit(work) for _ in range(helpers)]
            work()
            for future in futures:
                future.result()
    finally:
        cancelled.set()
        pool.shutdown(wait=False)


def stop_if_cancelled() -> None:
    """Let a task of `each` end early: only the main thread hears Ctrl-C."""
    if (cancelled := getattr(_this_thread, "cancelled", None)) and cancelled.is_set():
        raise CancelledError

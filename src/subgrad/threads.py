"""Run a kernel on every core, each thread with its own slice of the work.

Kernels release the GIL, so plain threads suffice. Numba's own `prange` is avoided: its
default threading layer aborts the process when two fits run at once.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")

# Waking a thread costs about as much as streaming this many numbers.
_WORK_PER_THREAD = 400_000


@cache
def core_count() -> int:
    """The cores that this process may use; `NUMBA_NUM_THREADS` caps it, as joblib expects."""
    import numba

    return numba.config.NUMBA_NUM_THREADS


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits the object, but not its threads."""
    return ThreadPoolExecutor(core_count(), thread_name_prefix="subgrad")


def split(task: Callable[[int, int], T], count: int, work: float) -> list[T]:
    """Call `task(start, stop)` on slices that cover `range(count)`; `work` is the total cost.

    A task must not call `split` itself.
    """
    parts = min(core_count(), count, int(work // _WORK_PER_THREAD))
    if parts <= 1:
        return [task(0, count)]
    first, *others = pairwise(count * part // parts for part in range(parts + 1))
    futures = [_pool(os.getpid()).submit(task, *span) for span in others]
    return [task(*first), *(future.result() for future in futures)]

"""Tables that are many Parquet files, read a batch at a time, here or on a Dask cluster."""

from __future__ import annotations

import importlib.util
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from subgrad.tables.dataset import Dataset, prepare
from subgrad.tables.parquet import Batch, find_batches, join
from subgrad.tables.table import Table

if TYPE_CHECKING:
    from subgrad.cli.models import Settings
    from subgrad.tables.learning import Selection

T = TypeVar("T")

# Files with at most this many cells (64 MB) are read whole, which is faster.
_SMALL_CELLS = 2**23
# Even with a cluster at hand, fewer rows than this leave too few to hold out.
_FEWEST_ROWS = 200
# Results that are computed ahead of the one being written, for each of the cluster's threads.
_AHEAD = 2


@contextmanager
def cluster_at(address: str | None) -> Iterator[Any]:
    """A client for that scheduler, which Dask then uses; None without an address."""
    if address is None:
        yield None
        return
    _require("distributed", "--scheduler")
    from distributed import Client

    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            raise ValueError(f"The Dask scheduler at {address} has no workers.")
        yield client


def prepare_files(
    name: str,
    target: str | None,
    weights: str | None,
    settings: Settings,
    selection: Selection,
    on_cluster: bool,
) -> Dataset:
    """The files as one dataset, which is streamed unless it is small."""
    batches = find_batches(name)
    count = sum(map(len, batches))
    asked = target, weights, settings.classify, selection
    if count < _FEWEST_ROWS or (count * len(batches[0].columns) <= _SMALL_CELLS and not on_cluster):
        frame = join([batch.read().frame for batch in batches], name)
        return prepare(Table.from_frame(frame, name), *asked)
    _require("dask", f"{name} is too large to read whole. Streaming it")
    from subgrad.tables.streaming import prepare_stream

    share = 1 / (settings.folds or 5)
    return prepare_stream(batches, name, *asked, held_out_share=share, seed=settings.seed)


def map_batches(function: Callable[[Batch], T], name: str, client: Any) -> Iterator[T]:
    """`function` of each batch in order, with only a few results in memory at a time."""
    if client is None:
        yield from map(function, find_batches(name))
        return
    pending, most = deque[Any](), _AHEAD * sum(client.nthreads().values())
    for batch in find_batches(name):
        pending.append(client.submit(function, batch, pure=False))
        if len(pending) > most:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _require(module: str, need: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ValueError(f'{need} needs Dask: pip install "subgrad[dask]".')

"""Apply a function of rows to each chunk of a Dask array or DataFrame, when Dask is asked to."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from subgrad.arrays import Array
from subgrad.distributed.pairing import Chunks


def example_row(X: Any) -> Any:
    """One row of zeros with the columns of X, to check names and shapes on."""
    if not (isinstance(X, da.Array) or hasattr(X, "map_partitions")):
        raise TypeError(f"X must be a Dask array or DataFrame, not a {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but it has {X.ndim} dimension(s).")
    if not isinstance(X, da.Array):
        return type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns)
    if np.isnan(X.shape[1]):
        raise ValueError("The number of columns of X is unknown. Call X.compute_chunk_sizes().")
    return np.zeros((1, X.shape[1]))


def map_rows(function: Callable[[Any], Array], X: Any) -> da.Array:
    """The Dask array of `function(chunk)`, which has a row for each row of the chunk."""
    empty, chunks = function(example_row(X))[:0], Chunks.of(X)
    name = f"predict-{uuid.uuid4().hex}"
    # A key of its own sends the model to each worker once, and not with every task.
    graph = chunks.graph | {(model := f"model-{name}"): DataNode(model, function)}
    for i, task in enumerate(chunks.tasks):
        key = (name, i, 0)[: empty.ndim + 1]
        graph[key] = Task(key, _apply, TaskRef(model), empty, i, task)
    lengths = [np.nan] * len(chunks.tasks) if chunks.lengths is None else chunks.lengths.tolist()
    return da.Array(graph, name, (tuple(lengths), *((n,) for n in empty.shape[1:])), meta=empty)


def in_partition(index: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, whose errors count rows from the start of one partition."""
    try:
        return function(*arguments)
    except ValueError as error:
        raise ValueError(f"In partition {index}: {error}") from None


def _apply(function: Callable[[Any], Array], empty: Array, index: int, chunk: Any) -> Array:
    return in_partition(index, function, chunk) if chunk.shape[0] else empty

"""From Dask arrays and DataFrames, however chunked, to blocks of matching rows of X, y and weights.

Rows are matched by position, as in scikit-learn. A DataFrame's index plays no part.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef

from subgrad.arrays import Array
from subgrad.distributed.blocks import Blocks


@dataclass(frozen=True)
class Chunks:
    """A task for each chunk of one input's rows, from the keys of `graph`."""

    graph: dict[Any, Any]
    tasks: list[Any]
    lengths: Array | None

    @classmethod
    def of(cls, collection: Any, optimize: bool = True) -> Chunks:
        """Of a Dask array, DataFrame or Series."""
        parts = collection.to_delayed(optimize_graph=optimize)
        graph = dict(np.ravel(parts)[0].dask if isinstance(parts, np.ndarray) else parts[0].dask)
        if not isinstance(collection, da.Array):
            return cls(graph, [TaskRef(part.key) for part in parts], None)
        rows: list[list[Delayed]] = parts.reshape(len(parts), -1).tolist()
        tasks = [Task(None, _side_by_side, *(TaskRef(part.key) for part in row)) for row in rows]
        lengths = np.array(collection.chunks[0])
        return cls(graph, tasks, None if np.isnan(lengths).any() else lengths)

    def cut_like(self, lengths: Array) -> Chunks:
        """The same rows in chunks of these lengths."""
        assert self.lengths is not None
        if np.array_equal(lengths, self.lengths):
            return self
        ends, tasks = self.lengths.cumsum(), []
        starts = ends - self.lengths
        for stop, length in zip(lengths.cumsum().tolist(), lengths.tolist(), strict=True):
            start = stop - length
            first = min(int(ends.searchsorted(start, "right")), len(ends) - 1)
            last = max(int(ends.searchsorted(stop)), first)
            span = slice(start - starts[first], stop - starts[first])
            tasks.append(Task(None, _cut, span, *self.tasks[first : last + 1]))
        return Chunks(self.graph, tasks, lengths)


class Pairing:
    """X and its named vectors, each of which is a Dask collection or a NumPy array."""

    def __init__(self, X: Any, **vectors: Any) -> None:
        self._names = ["X", *vectors]
        self._inputs = _chunk_together([X, *vectors.values()])
        self._blocks = Blocks({}, [])

    def blocks(self, *, guess: bool) -> Blocks:
        """Tuples of matching chunks. If it may `guess`, equally many are taken to match.

        That spares a pass where the lengths are unknown, but then the caller must check them.
        """
        inputs = self._inputs
        chunked = [chunks for chunks in inputs if isinstance(chunks, Chunks)]
        graph = {key: task for chunks in chunked for key, task in chunks.graph.items()}
        if any(chunks.lengths is None for chunks in chunked):
            even = len(chunked) == len(inputs) and len({len(c.tasks) for c in chunked}) == 1
            if guess and even:
                return self._zip(graph, [chunks.tasks for chunks in chunked])
            inputs = self._inputs = self._measured(graph)
        lengths = inputs[0].lengths
        tasks = []
        for name, given in zip(self._names, inputs, strict=True):
            is_local = isinstance(given, np.ndarray)
            count = len(given) if is_local else given.lengths.sum()
            if count != lengths.sum():
                raise ValueError(
                    "Inconsistent numbers of samples:"
                    f" X has {lengths.sum()} rows and {name} has {count}."
                )
            tasks.append(
                np.split(given, lengths.cumsum()[:-1])
                if is_local
                else given.cut_like(lengths).tasks
            )
        return self._zip(graph, tasks)

    def _zip(self, graph: dict[Any, Any], tasks: list[Any]) -> Blocks:
        loaders = [Task(None, _together, *parts) for parts in zip(*tasks, strict=True)]
        return replace(self._blocks, graph=graph, loaders=loaders)

    def _measured(self, graph: dict[Any, Any]) -> list[Any]:
        inputs = list(self._inputs)
        unknown = [i for i, c in enumerate(inputs) if isinstance(c, Chunks) and c.lengths is None]
        loaders = [task for i in unknown for task in inputs[i].tasks]
        lengths = np.array(replace(self._blocks, graph=graph, loaders=loaders).total(_length))
        for i in unknown:
            own, lengths = np.split(lengths, [len(inputs[i].tasks)])
            inputs[i] = replace(inputs[i], lengths=own)
        return inputs


def _chunk_together(inputs: list[Any]) -> list[Any]:
    """Inputs with a common source are optimised as one, so that a pass reads it once."""
    chunked = list(inputs)
    arrays = [i for i, given in enumerate(inputs) if isinstance(given, da.Array)]
    for i, array in zip(arrays, dask.optimize(*(inputs[i] for i in arrays)), strict=True):
        chunked[i] = Chunks.of(array, optimize=False)
    frames = [i for i, given in enumerate(inputs) if hasattr(given, "map_partitions")]
    if frames:
        for i, chunks in zip(frames, _chunk_frames([inputs[i] for i in frames]), strict=True):
            chunked[i] = chunks
    return chunked


def _chunk_frames(frames: Sequence[Any]) -> list[Chunks]:
    from dask.dataframe.utils import make_meta  # needs pandas, which arrays do not

    first, *others = frames
    sources = set(first.dask)
    related = [
        f for f in others if f.divisions == first.divisions and not sources.isdisjoint(f.dask)
    ]
    if not related:
        return [Chunks.of(frame) for frame in frames]
    # Apart, each would get a shuffle of its own, and the two could order their rows differently.
    joint = Chunks.of(
        first.map_partitions(_together, *related, meta=make_meta(first), enforce_metadata=False)
    )
    parts = {
        id(frame): replace(joint, tasks=[Task(None, itemgetter(i), task) for task in joint.tasks])
        for i, frame in enumerate([first, *related])
    }
    return [parts.get(id(frame)) or Chunks.of(frame) for frame in frames]


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def _length(chunk: Any) -> list[int]:
    return [chunk.shape[0]]


def _cut(span: slice, *chunks: Any) -> Array:
    vectors = [np.asarray(chunk) for chunk in chunks]
    return np.concatenate([vector for vector in vectors if len(vector)] or vectors[:1])[span]


def _side_by_side(*chunks: Any) -> Any:
    """Chunks of the same rows as one NumPy or SciPy array."""
    parts = list(map(_standard, chunks))
    if len(parts) == 1:
        return parts[0]
    if any(map(scipy.sparse.issparse, parts)):
        return scipy.sparse.hstack(list(map(scipy.sparse.csr_array, parts)), format="csr")
    return np.hstack(parts)


def _standard(chunk: Any) -> Any:
    if hasattr(chunk, "to_scipy_sparse"):  # an array of the `sparse` package
        return chunk.to_scipy_sparse() if chunk.ndim == 2 else chunk.todense()
    if np.ma.is_masked(chunk):
        return chunk.astype(np.float64).filled(np.nan)
    return chunk

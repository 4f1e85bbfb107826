"""Blocks of rows in a Dask graph, and the one thing done with them: a pass that sums."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import cloudpickle
import dask.base
import dask.threaded
import numpy as np
import scipy.sparse
from dask.sizeof import sizeof
from dask.task_spec import Task, TaskRef

from subgrad.arrays import Array
from subgrad.distributed.lockstep import Request, current_task
from subgrad.threads import serial_blas

# Partial sums are added this many at a time, so that no worker holds many Gram matrices.
_FAN_IN = 4
# A block is worked through in pieces that stay in cache and keep temporaries small...
_PIECE_ROWS, _PIECE_ENTRIES = 32_768, 2**20
# ...but not so short that the sums, as long as a row or as its square, cost more than the piece.
_PIECE_ROWS_PER_COLUMN = 2
# Blocks stay in the workers' memory between passes if they take at most this part of it.
_KEPT_SHARE = 0.25
# What a worker with no memory limit is taken to have.
_ASSUMED_MEMORY = 4 * 2**30


class Block(NamedTuple):
    """Consecutive rows. `weights` count in the objective, and `sample_weight` are the user's."""

    X: Any
    y: Array
    weights: Array | None = None
    sample_weight: Array | None = None

    @property
    def entries(self) -> int:
        """How many numbers X stores."""
        return self.X.size

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return sum(sizeof(part) for part in self)

    def pieces(self, factors: Array | None = None) -> Iterator[tuple[int, Any, Array, Array]]:
        """The first row's number, X, y and weights times `factors`, of each piece with weight."""
        count, width = self.X.shape
        length = min(_PIECE_ROWS, _PIECE_ENTRIES * count // max(self.entries, 1))
        length = max(length, _PIECE_ROWS_PER_COLUMN * width)
        for start in range(0, count, length):
            span = slice(start, start + length)
            y = self.y[span]
            weights = np.ones(len(y)) if self.weights is None else self.weights[span]
            if factors is not None:
                weights = weights * factors[span]
            if weights.any():
                X = self.X if count <= length else self.X[span]
                # Rows of a Fortran array are copied in any case, and faster into the same order.
                by_column = not scipy.sparse.issparse(X) and X.strides[0] < X.strides[1]
                yield start, np.asfortranarray(X) if by_column else X, y, weights


@dataclass
class Traffic:
    """The passes so far, and the bytes of what each block was asked and what it answered."""

    passes: int = 0
    bytes_moved: int = 0


@dataclass
class Blocks:
    """`loaders` are tasks that each give a block, from the keys of `graph`.

    Passes run on the scheduler that Dask is set to use, which is the user's `Client` if there is
    one. A lost block is computed again from the graph, like any other Dask result.
    """

    graph: dict[Any, Any]
    loaders: list[Any]
    traffic: Traffic = field(default_factory=Traffic)
    _keeps: bool = False

    def __len__(self) -> int:
        return len(self.loaders)

    def map(self, function: Callable[..., Any], *each: Sequence[Any]) -> Blocks:
        """Lazily, `function(block, *items)`, with the block's item from each sequence."""
        calls = zip(self.loaders, *each, strict=True)
        return replace(self, loaders=[Task(None, function, *call) for call in calls])

    def total(self, function: Callable[..., Any], *each: Sequence[Any]) -> Any:
        """One pass: `add` up `function(block, *items)` over the blocks."""
        if task := current_task.get():
            return task.ask(Request(self, function, each))
        if self._keeps:
            self._persist()
        name, tasks = f"subgrad-pass-{uuid.uuid4().hex}", {}

        def schedule(key: tuple[Any, ...], *call: Any) -> TaskRef:
            tasks[key] = Task(key, *call)
            return TaskRef(key)

        answer = partial(_answer, function)
        calls = zip(self.loaders, *each, strict=True)
        sums = [schedule((name, i), answer, *call) for i, call in enumerate(calls)]
        while len(sums) > 1:
            groups = [sums[i : i + _FAN_IN] for i in range(0, len(sums), _FAN_IN)]
            sums = [schedule((f"add-{name}", len(tasks)), _add_all, *group) for group in groups]
        total, answered = self._get(self.graph | tasks, sums[0].key)
        self.traffic.passes += 1
        self.traffic.bytes_moved += answered + len(self) * _size(function) + _size(each)
        return total

    def kept_if_small(self, nbytes: int) -> Blocks:
        """The same blocks, held on the cluster from their next pass on if there is ample room."""
        memory = sum(limit for limit, _ in self._workers)
        return replace(self, _keeps=0 < nbytes <= _KEPT_SHARE * memory)

    @property
    def memory_per_task(self) -> float:
        """The bytes that a worker has for each of its threads."""
        return min((limit / threads for limit, threads in self._workers), default=np.inf)

    @cached_property
    def _get(self) -> Callable[..., Any]:
        return dask.base.get_scheduler() or dask.threaded.get

    @property
    def _client(self) -> Any:
        owner = getattr(self._get, "__self__", None)
        return owner if hasattr(owner, "scheduler_info") else None

    @cached_property
    def _workers(self) -> list[tuple[int, int]]:
        if self._client is None:
            return []
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        return [(w["memory_limit"] or _ASSUMED_MEMORY, w["nthreads"]) for w in workers]

    def _persist(self) -> None:
        name = f"subgrad-block-{uuid.uuid4().hex}"
        tasks = {(name, i): Task((name, i), _same, load) for i, load in enumerate(self.loaders)}
        futures = self._get(self.graph | tasks, list(tasks), sync=False)
        self.graph = dict(zip(tasks, futures, strict=True))
        self.loaders, self._keeps = [TaskRef(key) for key in tasks], False


def add(left: Any, right: Any) -> Any:
    """left + right, by entry for tuples. None stands for the sum over no rows."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        return getattr(type(left), "_make", tuple)(map(add, left, right))
    return left + right


def _add_all(*terms: Any) -> Any:
    return reduce(add, terms)


def _answer(function: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    with serial_blas:  # Dask's threads keep the cores busy
        answer = function(*arguments)
    return answer, _size(answer)


def _same(block: Block) -> Block:
    return block


def _size(value: Any) -> int:
    """The bytes of its pickle, without copying any array."""
    buffers: list[Any] = []
    frame = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return len(frame) + sum(buffer.raw().nbytes for buffer in buffers)

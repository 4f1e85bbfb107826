"""The `Data` of rows that stay where Dask has them. Each `total` is a pass, so sums share one."""

from __future__ import annotations

import copy
import io
import math
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from subgrad.arrays import Array
from subgrad.distributed.blocks import Block, Blocks, add
from subgrad.distributed.summary import Summary
from subgrad.linear import Data, Rows
from subgrad.linear.design import ColumnStatistics
from subgrad.linear.kinked.screening import sample_size
from subgrad.linear.quadratic.choice import LARGEST_GRAM

T = TypeVar("T")
# How many times each row of a block counts, as in a fold.
Membership: TypeAlias = Callable[[Block], Array]

# A task that sums a Gram matrix, and the partial sums that wait beside it, hold about this many.
_GRAMS_IN_MEMORY = 12
# Fits that share passes hold this much in all, and each has this many copies of a sample of rows.
# Beyond so many fits, reading the rows is a small part of a pass.
_SHARED_BYTES, _SAMPLE_COPIES, _MOST_FITS = 2**31, 2, 32


@dataclass(frozen=True)
class Layout:
    """How the rows are divided among the blocks.

    For a classifier, `class_counts` has each block's rows with each value of y, and lists the
    values in order of first appearance.
    """

    lengths: Array
    class_counts: dict[float, Array] | None
    entries: int
    is_sparse: bool

    @property
    def firsts(self) -> list[int]:
        """The number of each block's first row."""
        return (self.lengths.cumsum() - self.lengths).tolist()


@dataclass(frozen=True)
class _Frame:
    """What all blocks must agree on for their sums to add."""

    statistics: ColumnStatistics
    y_offset: float
    total_weight: float
    intercept: bool
    columns: Array | None = None
    label: int | None = None

    def rows(self, first: int, X: Any, y: Array, weights: Array) -> Rows:
        X = X if self.columns is None else X[:, self.columns]
        y = y if self.label is None else np.where(y == self.label, 1.0, -1.0)
        rows = Rows(
            X, y, weights, intercept=self.intercept, centre_y=False, statistics=self.statistics
        )
        # A new array, since the columns are not centred under the block's own weights.
        rows.first, rows.weights = first, weights / self.total_weight
        rows.y, rows.y_offset = y - self.y_offset, self.y_offset
        rows.total_weight = self.total_weight
        return rows


class _Deferred(Exception):
    """Ends a rehearsal at its first sum that is not known yet."""


class Partitions(Data):
    """See `Data`. `summary` is of the blocks' rows, each counted as its `memberships` say."""

    in_memory = False
    # The sums that the next pass will take, and those of the last one.
    _wanted: dict[bytes, tuple[Callable[..., Any], tuple[Any, ...]]]
    _known: dict[bytes, Any]
    _rehearsing = False

    def __init__(
        self,
        blocks: Blocks,
        layout: Layout,
        summary: Summary,
        *,
        intercept: bool,
        centre_y: bool,
        memberships: Sequence[Membership] | None = None,
    ) -> None:
        self.blocks, self.layout, self.summary = blocks, layout, summary
        self._memberships = [None] * len(blocks) if memberships is None else memberships
        self.has_intercept, self.centres_y, self.is_sparse = intercept, centre_y, layout.is_sparse
        self.total_weight = summary.weight
        origin = self._origin = summary.centre * intercept
        origin[-1] *= centre_y
        with np.errstate(invalid="ignore", over="ignore"):
            centred = summary.about(origin)
        self.y_offset, self.y_spread = float(origin[-1]), float(centred.spreads[-1])
        self.moments = centred.second / summary.weight if summary.is_full else None
        statistics = ColumnStatistics(summary.centre[:-1], summary.spreads[:-1])
        self._adopt(_Frame(statistics, self.y_offset, summary.weight, intercept))

    @property
    def constant_y(self) -> float | None:
        return None if self.summary.spreads[-1] else float(self.summary.centre[-1])

    def total(self, function: Callable[..., T], *arguments: Any) -> T:
        key = _by_value(function, arguments)
        if key not in self._known:
            self._wanted[key] = function, arguments
            if self._rehearsing:
                raise _Deferred
            wanted, self._wanted = self._wanted, {}
            task = partial(_sum_block, self._frame, list(wanted.values()))
            sums = self.blocks.total(task, self.layout.firsts, self._memberships)
            self._known = dict(zip(wanted, sums, strict=True))
        return copy.deepcopy(self._known[key])  # engines work in place

    def __copy__(self) -> Partitions:
        """The same rows, with no sums asked for or known."""
        other = Partitions.__new__(Partitions)
        vars(other).update(vars(self), _wanted={}, _known={})
        return other

    def rehearse(self, action: Callable[..., Any], *arguments: Any) -> None:
        before, self._rehearsing = self._rehearsing, True
        try:
            with suppress(_Deferred):
                action(*arguments)
        finally:
            self._rehearsing = before

    def restrict(self, columns: Array, earlier: Partitions | None = None) -> Partitions:
        frame, restricted = self._frame, copy.copy(self)
        statistics = ColumnStatistics(*(values[columns] for values in self.statistics))
        given = columns if frame.columns is None else frame.columns[columns]
        restricted.moments = None
        restricted._adopt(replace(frame, statistics=statistics, columns=given))
        return restricted

    def one_against_rest(self, label: int) -> Partitions:
        relabelled = copy.copy(self)
        relabelled.y_spread = 1.0
        relabelled._adopt(replace(self._frame, label=label))
        return relabelled

    def reweighted(self, memberships: Sequence[Membership], summary: Summary) -> Partitions:
        """The same rows counted as `memberships` say, as in a training fold with this `summary`."""
        return Partitions(
            self.blocks,
            self.layout,
            summary,
            intercept=self.has_intercept,
            centre_y=self.centres_y,
            memberships=memberships,
        )

    def learn_moments(self, summary: Summary) -> None:
        """Take `moments` from a full summary of the same rows."""
        self.moments = summary.about(self._origin).second / summary.weight

    def check_gram(self, size: int) -> None:
        room = math.sqrt(self.blocks.memory_per_task / (8 * _GRAMS_IN_MEMORY))
        if size > (limit := int(min(room, LARGEST_GRAM))):
            more_memory = ", give each worker thread more memory" if room < LARGEST_GRAM else ""
            raise ValueError(
                f"This fit needs {size:,} coefficients at once. On Dask their Gram matrix must fit"
                f" on one machine, which here allows {limit:,}. Use a stronger L1 penalty or fewer"
                f" columns{more_memory}, or fit in memory, where there is no such limit."
            )

    def fits_at_once(self, size: int) -> int:
        """How many fits with so many coefficients have room to share their passes."""
        memory = min(self.blocks.memory_per_task, _SHARED_BYTES)
        grams = 8 * _GRAMS_IN_MEMORY * min(size, LARGEST_GRAM) ** 2
        sample = 8 * _SAMPLE_COPIES * self.entries * sample_size(self) / self.shape[0]
        return int(np.clip(min(memory / (grams + 1), _SHARED_BYTES / (sample + 1)), 1, _MOST_FITS))

    def costs(self) -> dict[str, Any]:
        return asdict(self.blocks.traffic)

    def _adopt(self, frame: _Frame) -> None:
        self._frame, self.statistics = frame, frame.statistics
        self.spreads = frame.statistics.about_origin(frame.intercept)[1]
        self.shape = int(self.layout.lengths.sum()), len(self.spreads)
        self.entries = self.layout.entries * self.shape[1] // (len(self.summary.centre) - 1)
        self._wanted, self._known = {}, {}


def _sum_block(
    frame: _Frame,
    requests: list[tuple[Callable[..., Any], tuple[Any, ...]]],
    block: Block,
    first: int,
    membership: Membership | None,
) -> tuple[Any, ...] | None:
    sums = None
    for start, *piece in block.pieces(None if membership is None else membership(block)):
        rows = frame.rows(first + start, *piece)
        sums = add(sums, tuple(function(rows, *arguments) for function, arguments in requests))
    return sums


def _by_value(*request: Any) -> bytes:
    """Equal for equal requests: a pickle that does not record which parts are one object."""
    pickler = pickle.Pickler(stream := io.BytesIO(), protocol=4)
    pickler.fast = True
    pickler.dump(request)
    return stream.getvalue()

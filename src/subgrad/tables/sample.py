"""A sample of a large table that is small enough to judge its columns on, yet hides no variety."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from subgrad.arrays import Array
from subgrad.linear.sampling import uniform
from subgrad.tables.parquet import Batch, join
from subgrad.tables.table import Table
from subgrad.tables.target import MAX_CLASSES


@dataclass(frozen=True)
class Draw:
    """Picks about `share` of the rows by their numbers. A smaller share picks among the same."""

    share: float
    seed: int

    def picks(self, numbers: Array) -> Array:
        """Which of these rows are picked."""
        return uniform(numbers, stream=2 * self.seed + 1) < self.share

    def spares(self, numbers: Array, places: Array) -> Array:
        """Which of these rows are not picked."""
        return ~self.picks(numbers)


@dataclass(frozen=True)
class Sample:
    """The rows that `draw` picks, and a few that show each class and that a column varies."""

    table: Table
    target: str
    draw: Draw

    @classmethod
    def of(cls, source: str, target: str, draw: Draw, batch: Batch) -> Sample:
        """Of one batch, with its rows numbered among all."""
        table = Table.from_frame(batch.read().frame, source, batch.first + 1)
        return cls(table, target, draw)._thinned()

    def __add__(self, other: Sample) -> Sample:
        left, right = self.table, other.table
        frame = join([left.frame, right.frame], left.source)
        both = Table(frame, left.source, np.append(left.rows, right.rows))
        return replace(self, table=both)._thinned()

    def _thinned(self) -> Sample:
        frame, keep = self.table.frame, self.draw.picks(self.table.rows)
        target = _filled(frame[self.target])
        keep[target.arg_unique().head(MAX_CLASSES + 2).to_numpy()] = True
        usable = target.is_not_null()
        for column in map(_filled, frame):
            if not column.dtype.is_nested():
                filled = usable & column.is_not_null()
                keep[_first(usable & ~filled)] = True
                for first in _first(filled):
                    keep[[first, *_first(filled & (column != column[first]))]] = True
        return replace(self, table=self.table.filter(keep))


def _filled(column: pl.Series) -> pl.Series:
    return column.fill_nan(None) if column.dtype.is_float() else column


def _first(matches: pl.Series) -> list[int]:
    return [int(matches.arg_max() or 0)] if matches.any() else []

"""How one column of a table becomes columns of the design matrix.

Each kind holds what was learned from the training rows, and `encode` applies it to any batch.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl
from scipy import sparse

from subgrad.arrays import Array
from subgrad.tables import cells
from subgrad.tables.names import alphabetical
from subgrad.tables.table import Table

EMPTY_LEVEL = "(empty)"


@dataclass(frozen=True)
class Number:
    """One column, in which an empty cell takes the value `fill`, the training mean."""

    kind: ClassVar[str] = "number"
    name: str
    fill: float

    @property
    def feature_names(self) -> list[str]:
        return [self.name]

    def read(self, table: Table, column: str) -> Array:
        return cells.numbers(table, column)

    def encode(self, table: Table, column: str) -> tuple[Array, Array]:
        """The values, and the rows that were empty."""
        values = self.read(table, column)
        empty = np.isnan(values)
        return np.where(empty, self.fill, values) if empty.any() else values, np.flatnonzero(empty)


@dataclass(frozen=True)
class Date(Number):
    """A date, as the number of days since 1970."""

    kind: ClassVar[str] = "date"

    def read(self, table: Table, column: str) -> Array:
        return cells.days(table, column)


@dataclass(frozen=True)
class Category:
    """A 0/1 column for each level but the first, the reference, which was the most common.

    An empty cell is a level of its own. A level never seen in training counts as the reference.
    """

    kind: ClassVar[str] = "category"
    name: str
    levels: list[str]

    @classmethod
    def of(cls, name: str, counts: Counter[str]) -> Category:
        """With the levels that were counted."""
        reference = _most_common(counts)
        return cls(name, [reference, *sorted(counts.keys() - {reference}, key=alphabetical)])

    def place_of_most_common(self, counts: Counter[str]) -> int:
        """Where the level stands that rows with these counts would take for the reference."""
        return self._positions.get(cells.label_key(_most_common(counts)), 0)

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[1:]]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {cells.label_key(level): position for position, level in enumerate(self.levels)}

    def codes(self, table: Table, column: str) -> Array:
        """Each row's position among the levels, or -1."""
        text = cells.spellings(table.columns[column])
        seen = text.unique()
        empty = self._positions.get(EMPTY_LEVEL, -1)
        positions = [
            self._positions.get(key, empty if key.casefold() in cells.MISSING else -1)
            for key in map(cells.label_key, seen)
        ]
        return text.replace_strict(seen, positions, return_dtype=pl.Int32).to_numpy()

    def encode(self, table: Table, column: str) -> tuple[sparse.csc_array, Array]:
        """The 0/1 columns, and the rows that have an unseen level."""
        codes = self.codes(table, column)
        rows = np.flatnonzero(codes > 0).astype(np.int32)
        shape = len(table), len(self.levels) - 1
        block = sparse.csc_array((np.ones(len(rows)), (rows, codes[rows] - 1)), shape=shape)
        return block, np.flatnonzero(codes < 0)


@dataclass(frozen=True)
class Indexed:
    """The columns of a LIBSVM file that had a value in training."""

    kind: ClassVar[str] = "indexed"
    name: str
    indices: list[int]

    @property
    def feature_names(self) -> list[str]:
        return list(map(str, self.indices))

    def encode(self, table: Table, column: str) -> tuple[sparse.csr_array, Array]:
        """The known columns, and the places of the values that stand in other ones."""
        if table.indexed is None:
            raise ValueError(f"The model was fitted to LIBSVM text, which {table.source} is not.")
        matrix = table.indexed
        known = np.isin(matrix.indices, self.indices)
        columns = np.searchsorted(self.indices, matrix.indices[known]).astype(matrix.indices.dtype)
        starts = np.r_[0, np.cumsum(known)][matrix.indptr].astype(columns.dtype)
        shape = len(table), len(self.indices)
        block = sparse.csr_array((matrix.data[known], columns, starts), shape)
        return block, np.flatnonzero(~known)


Feature = Number | Category | Indexed
KINDS = {kind.kind: kind for kind in (Number, Date, Category, Indexed)}


def count_levels(column: pl.Series) -> Counter[str]:
    """Rows per level, each level under its most common spelling."""
    return merge_spellings(count_spellings(column))


def count_spellings(column: pl.Series) -> Counter[str]:
    """Rows per spelling. Unlike those of levels, these counts add up over batches."""
    return Counter(dict(cells.spellings(column).rename("text").value_counts().rows()))


def merge_spellings(tally: Counter[str]) -> Counter[str]:
    """Rows per level, from `count_spellings`."""
    spellings = sorted(tally.items(), key=lambda item: (-item[1], item[0]))
    meant = _meant_literally({text.strip() for text, _ in spellings})
    names: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for text, count in spellings:
        key = cells.label_key(text)
        empty = key.casefold() in cells.MISSING and key not in meant
        counts[EMPTY_LEVEL if empty else names.setdefault(key, cells.label(text))] += count
    return counts


def _most_common(counts: Counter[str]) -> str:
    most = max(counts.values())
    return min((level for level, count in counts.items() if count == most), key=alphabetical)


def _meant_literally(labels: set[str]) -> set[str]:
    """Labels that only look missing: "-" beside "+", and "NA" among codes such as EU and AS."""
    others = {label for label in labels if label.casefold() not in cells.MISSING}
    if len(others) > 2 and all(re.fullmatch("[A-Z]{2}", label) for label in others):
        return {"NA"}
    return {"-", "--"} if "+" in others else set()

"""Rows of named cells that remember where they came from, so that an error can point at one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from subgrad.arrays import Array
from subgrad.tables.names import Names, literal, quoted

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


@dataclass(frozen=True)
class Request:
    """What is known about a file before it is read.

    Attributes:
        expected: Names that the header should hold; they tell it from titles and notes.
        as_text: Columns to keep as written, even if they hold only numbers.
        encoding: The encoding of a text file.
        decimal: The decimal mark, if the user has stated it.
        points_may_group: Whether there is reason to doubt that 1.234 has a decimal point.
        keeps_empty_rows: Whether a row of empty cells between other rows is a row too.
        sheet: The sheet of a workbook.
    """

    expected: tuple[str, ...] = ()
    as_text: tuple[str, ...] = ()
    encoding: str = "utf-8"
    decimal: str | None = None
    points_may_group: bool = False
    keeps_empty_rows: bool = False
    sheet: str | None = None


@dataclass(frozen=True)
class Table:
    """A whole file or a batch of its rows. Text cells are still as written.

    Attributes:
        frame: The cells.
        source: The file's name, for messages.
        rows: Each row's number, as a spreadsheet would show it.
        decimal: The decimal mark that the file seems to use, or None if nothing shows it.
        decimal_stated: Whether that mark comes from the user, and so settles every doubt.
        notes: What the reader skipped or chose.
        indexed: The `index:value` pairs of a LIBSVM file, whose frame holds only the label.
    """

    frame: pl.DataFrame
    source: str
    rows: Array
    decimal: str | None = "."
    decimal_stated: bool = False
    notes: tuple[str, ...] = ()
    indexed: csr_matrix | None = None

    @classmethod
    def from_frame(
        cls, frame: pl.DataFrame, source: str = "the table", first_row: int = 1
    ) -> Table:
        """Wrap typed data, such as a Parquet file or one partition of it."""
        frame = pl.DataFrame([_plain(column) for column in frame])
        return cls(frame, source, np.arange(first_row, first_row + frame.height))

    def __len__(self) -> int:
        return self.frame.height

    @cached_property
    def columns(self) -> dict[str, pl.Series]:
        """By name. With thousands of columns, asking the frame for each takes far longer."""
        return self.frame.to_dict()

    @cached_property
    def names(self) -> Names:
        """Finds a column by the name that a user typed."""
        return Names(self.frame.columns, "column", self.source)

    def filter(self, keep: Array) -> Table:
        """The rows where `keep` is true."""
        if keep.all():
            return self
        indexed = None if self.indexed is None else self.indexed[keep]
        return replace(self, frame=self.frame.filter(keep), rows=self.rows[keep], indexed=indexed)

    def noting(self, note: str) -> Table:
        """The same table with one more note."""
        return replace(self, notes=(*self.notes, note))

    def refuse(self, name: str, faulty: pl.Series | Array, problem: str) -> None:
        """If any cell of a column is `faulty`, raise an error that names the first."""
        if not faulty.any():
            return
        found = pl.Series(faulty).arg_true()
        others = f" (the first of {len(found):,} such rows)" if len(found) > 1 else ""
        place = f"{self.source}, row {self.rows[found[0]]}{others}, column {quoted(name)}"
        raise ValueError(f"{place}: {quoted(str(self.columns[name][found[0]]))} {problem}")


def _plain(column: pl.Series) -> pl.Series:
    """Durations as seconds and bytes as text, under a name that Polars takes literally."""
    if (name := literal(column.name)) != column.name:
        column = column.alias(name)
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    return column.bin.encode("hex") if column.dtype == pl.Binary else column

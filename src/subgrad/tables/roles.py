"""Judge what a column is: numbers, categories, dates, or something that must not be a feature."""

import re
from typing import Literal

import numpy as np
import polars as pl

from subgrad.arrays import Array
from subgrad.tables import cells
from subgrad.tables.names import loosely, quoted
from subgrad.tables.table import Table

Content = Literal["number", "date", "text", "empty", "other"]

# What pandas, R, readr and Arrow call a column of row labels.
_NO_NAME = re.compile(
    r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__(index_level_\d+|null_dask_index)__|row\.?names?"
)
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid|identifier)|id[\W_].*)|.*[a-z](Id|ID)")
_COUNTER_NAME = re.compile(r"index|idx|key|row|obs|#|(.* )?(no|nr|num|number)")
_WITH_UNIT = r"^[<>~≈]? ?[-+]?[0-9][0-9.,]* ?[^0-9]{0,12}$"
_PACKED_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\.0)?")
# Months, hours and angles are padded with zeros to this width; anything wider is a code.
_PADDED_WIDTH = 3
# Text in which this share of the cells is distinct names rows, not groups of them.
_DISTINCT_SHARE = 0.9
# "36 months" and "60 months" are levels; more such values than this are measurements.
_LEVELS_WITH_UNITS = 10
# A shorter run of whole numbers may be ages or doses, unless it starts at 0 or 1.
_LONG_RUN = 100
_YEARS = range(1500, 2200)
# Enough cells to see that a column is numeric; all are checked when it is parsed.
_GLANCE = 1000


def content(table: Table, name: str) -> Content:
    """What most of a column holds. Stray words do not turn a column of numbers into text."""
    column = table.columns[name]
    if _packs_dates(column):
        return "date"
    if (dtype := column.dtype).is_numeric() or dtype == pl.Boolean:
        return "number" if column.count() else "empty"
    if dtype.is_temporal():
        return "date"
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        return "other" if column.count() else "empty"
    glance = column.gather_every(len(column) // _GLANCE + 1).cast(pl.String)
    digits = glance.filter(glance.str.contains(r"^\d+$"))
    widths = digits.str.len_chars().unique()
    is_padded = len(widths) == 1 and widths[0] > _PADDED_WIDTH and digits.str.starts_with("0").any()
    if is_padded and 2 * len(digits) > len(glance):
        return "text"  # Codes such as 02134.
    if glance.cast(pl.Float64, strict=False).is_finite().sum() > len(glance) / 2:
        return "number"
    tally = column.cast(pl.String).rename("text").value_counts(name="rows")
    tally = tally.with_columns(cells.filled_text(tally["text"])).drop_nulls()
    text, rows = tally["text"], tally["rows"]

    def most(matches: pl.Series) -> bool:
        """By rows, or by distinct values, as when half of a column says "unknown"."""
        by_rows = 2 * rows.filter(matches).sum() >= rows.sum()
        return bool(by_rows or 2 * matches.sum() > len(matches))

    if text.is_empty():
        return "empty"
    if most(text.str.contains(cells.DATE)):
        return "date"
    measured = text.str.contains(_WITH_UNIT)
    if cells.is_boolean(text) or (most(measured) and measured.sum() > _LEVELS_WITH_UNITS):
        return "number"
    has_digit = text.str.contains(r"\d")  # Spares ordinary labels the full parse.
    return "number" if most(has_digit) and most(cells.reads_as_number(text)) else "text"


def _packs_dates(column: pl.Series) -> bool:
    """Whether a column holds dates written as 20241231."""
    first = column.first(ignore_nulls=True)
    if first == "":
        first = next(filter(None, column.head(_GLANCE)), None)
    if not _PACKED_DATE.fullmatch(str(first)):
        return False
    text = cells.filled_text(column).drop_nulls()
    return len(text) > 2 and bool(text.str.contains(f"^{_PACKED_DATE.pattern}$").all())


def has_no_name(name: str) -> bool:
    """Whether this is a name that programs give to a column that had none."""
    return _NO_NAME.fullmatch(name) is not None


def named_as_identifier(name: str) -> bool:
    """Whether the name is like "id", "store_id" or "PassengerId"."""
    return _ID_NAME.fullmatch(name) is not None


def all_differ(column: pl.Series) -> bool:
    """Whether nearly all filled cells differ."""
    filled = column.drop_nulls()
    return len(filled) > 2 and filled.n_unique() > _DISTINCT_SHARE * len(filled)


def numbers_rows(name: str, values: Array, rows: Array, is_first: bool) -> bool:
    """Whether a column of numbers only numbers the rows."""
    if len(values) < 3 or values[0] % 1 or not is_whole(values[:_GLANCE]):
        return False
    if _COUNTER_NAME.fullmatch(loosely(name)) and len(np.unique(values)) == len(values):
        return is_first or bool((np.diff(values) > 0).all())
    start, stop = values.min(), values.max()
    if int(start) in _YEARS and int(stop) in _YEARS:
        return False
    if stop - start != len(values) - 1:  # A sample of the rows has gaps in their numbers too.
        return len(values) >= _LONG_RUN and not np.ptp(values - rows)
    if len(values) >= _LONG_RUN and is_first:  # The rows may have been sorted since.
        return len(np.unique(values)) == len(values)
    return bool((start in (0, 1) or len(values) >= _LONG_RUN) and (np.diff(values) == 1).all())


def is_whole(values: Array) -> bool:
    """Whether all values are whole numbers; NaN is not."""
    return bool((values == np.round(values)).all())


def stray_advice(name: str) -> str:
    """What to do about a word in a column of numbers."""
    option = quoted(name, limit=200)
    return f"Correct it or empty it, or pass --categorical {option} or --drop {option}."

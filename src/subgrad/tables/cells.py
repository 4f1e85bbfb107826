"""What the text in a cell means: nothing, a number, a date or a label."""

import re
import unicodedata

import numpy as np
import polars as pl

from subgrad.arrays import Array
from subgrad.tables.names import quoted
from subgrad.tables.table import Table

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "(null)", "\\n", "?", "missing"}
    | {"#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
    | {"-", "--", "–", "—", ".", "..", "-nan"}
)
# Among labels these are meant, as in "none", "mild", "severe".
MISSING_NUMBER = MISSING | {"none", "nil"}

_OTHER_MARK = {".": ",", ",": "."}
_SYMBOL = r"[\p{Sc}%]"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|[a-z]{3,4}|[+-]\d\d(:?\d\d)?)?"
_DAY = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(\d\d|\d{4})|\d{4}年\d\d?月\d\d?日",
        r"(19|20)\d\d[-/](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/(19|20)\d\d",
        rf"\d\d?(st|nd|rd|th|\.)?[-/ ]?{_MONTH}\.?([-/, ]*\d{{2,4}})?",
        rf"{_MONTH}\.?[-/ ](\d\d?(st|nd|rd|th)?,? )?\d{{2,4}}",
    ]
)
DATE = rf"(?i)^(([a-z]{{3,9}},? )?({_DAY})(,?[ t]{_TIME})?|{_TIME}|\d{{8}}t\d{{4,6}}z?)$"


def written_number(mark: str) -> str:
    """The pattern of a number with this decimal mark, its thousands perhaps grouped."""
    group = f"[{_OTHER_MARK[mark]} '’]"
    whole = rf"([1-9][0-9]{{0,2}}({group}[0-9]{{2,3}})*{group}[0-9]{{3}}|[0-9]+)"
    return rf"^[+-]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?$"


def decimal_mark(cells: pl.Series, points_may_group: bool = False) -> str | None:
    """The decimal mark that these cells show, if they agree on one.

    "1,234" shows none. "1.234" shows a point, unless `points_may_group` thousands.
    """
    text = cells.str.strip_chars("$€£¥% ")
    point, comma = (text.str.contains(written_number(mark)) for mark in ".,")
    shows_point, shows_comma = (point & ~comma).any(), (comma & ~point).any()
    if shows_point != shows_comma:
        return "." if shows_point else ","
    if not shows_point and not points_may_group and (point & text.str.contains(r"\.")).any():
        return "."
    return None


def as_text(cells: pl.Series) -> pl.Series:
    """A column of single values as text."""
    if cells.dtype.is_nested():
        raise ValueError(f"The column {quoted(cells.name)} holds lists or records, not values.")
    return cells.cast(pl.String)


def filled_text(cells: pl.Series) -> pl.Series:
    """The cells without surrounding spaces; null where they spell a missing number."""
    text = as_text(cells).str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(MISSING_NUMBER), None)


def is_boolean(text: pl.Series) -> bool:
    """Whether every filled cell says true or false."""
    return bool(text.drop_nulls().str.contains("(?i)^(true|false)$").all())


def reads_as_number(text: pl.Series) -> pl.Series:
    """Which cells are a number under either decimal mark."""
    bare = _bare(text)
    return _parse(bare, ".").is_not_null() | _parse(bare, ",").is_not_null()


def numbers(table: Table, name: str, advice: str = "Correct it or empty it.") -> Array:
    """A column as floats, NaN where empty. Any other cell is an error that gives `advice`."""
    cells = table.columns[name]
    if (dtype := cells.dtype) != pl.Float64:
        is_typed = dtype.is_numeric() or dtype == pl.Boolean
        cells = (cells if is_typed else _parse_column(table, name, advice)).cast(pl.Float64)
    values = cells.to_numpy()
    table.refuse(name, np.isinf(values), "is not a finite number. Correct it or empty it.")
    return values


def _parse_column(table: Table, name: str, advice: str) -> pl.Series:
    cells = as_text(table.columns[name])
    if table.decimal == ".":
        plain = cells.cast(pl.Float64, strict=False)
        if filled_text(cells.filter(plain.is_null())).count() == 0:
            return plain
    text = filled_text(cells)
    if is_boolean(text):
        return text.str.to_lowercase() == "true"
    bare = _bare(text)
    readings = {mark: _parse(bare, mark) for mark in ".,"}
    mark = _column_mark(table, name, bare, readings)
    values = readings[mark]
    table.refuse(name, text.is_not_null() & values.is_null(), f"is not a number. {advice}")
    symbols = text.str.extract(f"({_SYMBOL})").fill_null("").filter(values.is_not_null())
    if symbols.n_unique() > 1:
        differs = text.str.extract(f"({_SYMBOL})").fill_null("") != symbols.mode().min()
        table.refuse(name, differs & (values != 0), "is in another unit than the other cells.")
    return values / np.where(text.str.contains("%").fill_null(False).to_numpy(), 100.0, 1.0)


def _column_mark(table: Table, name: str, bare: pl.Series, readings: dict[str, pl.Series]) -> str:
    """The mark under which more of the column can be read; on a tie, the file's."""
    if table.decimal and table.decimal_stated:
        return table.decimal
    lead = readings["."].count() - readings[","].count()
    mark = table.decimal if lead == 0 else "." if lead > 0 else ","
    # A lone "1,234" among the likes of "2.5" may be a slip of the finger.
    has_fractions = bare.str.contains(mark or ".", literal=True)
    has_groups = bare.str.contains(_OTHER_MARK[mark or "."], literal=True)
    doubtful = readings["."] != readings[","]
    if mark and has_fractions.any() and not (has_fractions & has_groups).any():
        doubtful &= has_groups
    elif mark:
        return mark
    advice = "Give the decimal mark with --decimal point or --decimal comma."
    table.refuse(name, doubtful, f"could hold decimals or thousands. {advice}")
    return mark or "."


def _bare(text: pl.Series) -> pl.Series:
    """Without typography, a currency or percent sign, or an accountant's way to write minus."""
    text = text.str.normalize("NFKC").str.replace("^[−–]", "-")
    text = text.str.replace(f"^([-+(]?){_SYMBOL} ?| ?{_SYMBOL}$", "${1}")
    return text.str.replace(r"^\(([0-9].*)\)$|^([0-9].*)-$", "-${1}${2}")


def _parse(bare: pl.Series, mark: str) -> pl.Series:
    digits = bare.str.replace_all(f"[{_OTHER_MARK[mark]} '’]", "").str.replace(",", ".")
    return digits.cast(pl.Float64, strict=False).set(~bare.str.contains(written_number(mark)), None)


def days(table: Table, name: str) -> Array:
    """A column of dates as days since 1970, NaN where empty."""
    moments = table.columns[name]
    if moments.dtype not in (pl.Date, pl.Datetime):
        text = filled_text(moments).str.replace("T", " ").str.replace("Z$", "+00:00")
        text = text.str.replace(r"^(\d{4})(\d\d)(\d\d)(\.0)?$", "${1}-${2}-${3}")
        # The order of day and month cannot be told in other forms, so only ISO 8601 is read.
        forms = ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z"]
        readings = (text.str.to_datetime(form, time_zone="UTC", strict=False) for form in forms)
        moments = pl.select(
            pl.coalesce(pl.lit(r).dt.cast_time_unit("ms") for r in readings)
        ).to_series()
        unread = text.is_not_null() & (moments.is_null() | ~text.str.contains(r"^\d{4}-"))
        table.refuse(name, unread, "is not a date in the form 2024-12-31.")
    return moments.dt.epoch("ms").cast(pl.Float64).to_numpy() / 86_400_000


def spellings(cells: pl.Series) -> pl.Series:
    """Any column as text, with "" for an empty cell."""
    return as_text(cells).fill_null("")


def label(spelling: str) -> str:
    """A label without stray spaces; the whole number 3.0 is the label 3."""
    tidy = " ".join(unicodedata.normalize("NFC", spelling).replace("\0", "").split())
    return re.sub(r"^(-?[0-9]+)[.,]0$", r"\1", tidy)


def label_key(spelling: str) -> str:
    """What two spellings of one label share. Case matters only in short codes, as in AA and Aa."""
    key = unicodedata.normalize("NFKC", label(spelling))
    is_word = len(key) > 2 or key.casefold() == "no"
    return re.sub(r"(?<=\w\w)\.$", "", key.casefold()) if is_word else key

"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
import zlib
from typing import Literal

import fastexcel
import numpy as np
import polars as pl

from subgrad.tables import layout, limits
from subgrad.tables.cells import decimal_mark, filled_text
from subgrad.tables.names import Names, listed, quoted
from subgrad.tables.table import Request, Table

_PLAIN = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$"
# The column and row of a cell that has content, and the start of any cell past column Z.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
_PAST_Z = re.compile(rb' r="[A-Z]{2}')


def read_workbook(data: bytes, source: str, request: Request) -> Table:
    """Read the sheet that was asked for, or else the first that has the expected columns."""
    try:
        if data.startswith(b"PK"):
            _check_size(data, source)
        book = fastexcel.read_excel(data)
        sheets = book.sheet_names
        if request.sheet is not None:
            sheets = [Names(sheets, "sheet", source).find(request.sheet)]
        texts = {sheet: _load(book, sheet, "string") for sheet in sheets}
        headers = {sheet: layout.find_header(_top(text), request) for sheet, text in texts.items()}
        most = max(found for _, found in headers.values())
        suitable = [sheet for sheet in sheets if headers[sheet][1] == most]
        sheet = suitable[0] if most else max(sheets, key=lambda sheet: texts[sheet].height)
        if texts[sheet].is_empty():
            raise ValueError(f"{source} is empty.")
        table = _table(book, sheet, texts[sheet], headers[sheet][0], source, request)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"{source} cannot be read as a workbook: {reason}") from None
    if len(suitable) > 1:
        others = f"--sheet chooses among {listed(suitable)}"
        return table.noting(f"Read the sheet {quoted(sheet)}; {others}.")
    return table.noting(f"Read the sheet {quoted(sheet)}.") if len(sheets) > 1 else table


def _check_size(data: bytes, source: str) -> None:
    """One stray cell in a far corner would make the reader ask for all the memory, and abort."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(part.file_size for part in archive.infolist())
        limit = limits.unpacked_limit(len(data))
        limits.require_at_most(size, limit, "bytes once unpacked", source, "Save it as CSV.")
        parts = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        for sheet in filter(_PAST_Z.search, map(archive.read, parts)):
            letters, height = {b"A"}, 0
            for cell in _FILLED_CELL.finditer(sheet):
                letters.add(cell[1])
                height = max(height, int(cell[2]))
            last = max(letters, key=lambda column: (len(column), column))
            width = sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1]))
            advice = f"A sheet reaches {last.decode()}{height}; delete any stray cells."
            limits.require_at_most(width * height, limits.MAX_SHEET_CELLS, "cells", source, advice)


def _load(
    book: fastexcel.ExcelReader, sheet: str, kind: Literal["string", "float"]
) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()


def _top(text: pl.DataFrame) -> layout.Grid:
    return text.head(layout.HEADER_WITHIN).fill_null("").rows()


def _table(
    book: fastexcel.ExcelReader,
    sheet: str,
    text: pl.DataFrame,
    header: int,
    source: str,
    request: Request,
) -> Table:
    """Join two readings of a sheet: the one as text has the words, but rounds the numbers."""
    names = layout.column_names(_top(text)[header], source, header + 1)
    as_text = layout.text_columns(names, request)
    text, floats = text[header + 1 :], _load(book, sheet, "float")[header + 1 :]
    plain = [
        written.str.contains(_PLAIN) & exact.is_not_null()
        for written, exact in zip(text, floats, strict=True)
    ]
    words = [
        filled_text(written.filter(~is_plain)).drop_nulls()
        for written, is_plain in zip(text, plain, strict=True)
    ]
    sample = pl.concat([column.head(layout.HEADER_WITHIN) for column in words])
    decimal = request.decimal or decimal_mark(sample)
    if decimal == ",":  # Then 1.234 stored as text has a thousands mark.
        body = book.load_sheet(
            sheet, header_row=None, skip_rows=header + 1, schema_sample_rows=None
        )
        stored = zip(names, body.selected_columns, strict=False)
        as_text |= {name for name, column in stored if column.dtype == "string"}
    columns = []
    for name, written, exact, is_plain, others in zip(
        names, text, floats, plain, words, strict=True
    ):
        if others.is_empty() and is_plain.any() and name not in as_text:
            columns.append(exact.alias(name))
        else:
            in_full = exact.cast(pl.String).str.strip_suffix(".0")
            rounded = is_plain & (written.cast(pl.Float64, strict=False) != exact)
            columns.append(in_full.zip_with(rounded, written).alias(name))
    rows = np.arange(text.height) + header + 2
    table = Table(pl.DataFrame(columns), source, rows, decimal, bool(request.decimal))
    return layout.tidy(table, header + 1, request.keeps_empty_rows)

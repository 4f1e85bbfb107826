"""CSV and its kin. The first rows settle the layout, and Polars reads the rest."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import mode

import numpy as np
import polars as pl

from subgrad.tables import layout, limits
from subgrad.tables.cells import decimal_mark
from subgrad.tables.table import Request, Table

_SEPARATORS = ",;\t|"
_BLANK_LINE = re.compile(rb"\n[ \r]*+\n\s*+\S")
# The layout is judged from this many rows, or from this much text if the rows are long.
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 1000, 500_000
# Rows of Python strings are converted in batches of about this many cells, to bound memory.
_BATCH_CELLS = 500_000
_TOO_WIDE = "LIBSVM text may have more."


@dataclass(frozen=True)
class _Head:
    """The first rows as split by one separator; `ends[i]` counts the lines up to row i."""

    separator: str
    rows: list[list[str]]
    ends: list[int]
    header: int
    names_found: int

    @cached_property
    def body(self) -> list[list[str]]:
        return [row for row in self.rows[self.header + 1 :] if any(map(str.strip, row))]

    def plausibility(self) -> tuple[float, ...]:
        width = len(self.rows[self.header])
        regular = sum(len(row) == width for row in self.body) / max(len(self.body), 1)
        return self.names_found, width > 1, regular, width


def read_delimited(data: bytes, source: str, request: Request) -> Table:
    """Read UTF-8 text whose cells are separated by commas, semicolons, tabs or bars."""
    lines = _first_lines(data)
    if not "".join(lines).strip(_SEPARATORS + " \r\n"):
        raise ValueError(f"{source} is empty.")
    widest = max(line.count(s) + 1 for line in lines for s in _SEPARATORS)
    limits.require_at_most(widest, limits.MAX_COLUMNS, "columns", source, _TOO_WIDE)
    separators = [s for s in _SEPARATORS if s == ";" or any(s in line for line in lines)]
    head = max((_split(lines, s, request) for s in separators), key=_Head.plausibility)
    header_row = head.header + 1
    if not head.names_found:
        layout.require_header(head.rows[head.header], source, header_row)
    names = layout.column_names(_full_header(head), source, header_row)
    sample = pl.Series([cell for row in head.body for cell in row], dtype=pl.String)
    points_may_group = head.separator == ";" or (request.points_may_group and head.separator != ",")
    decimal = request.decimal or decimal_mark(sample, points_may_group)

    above = "".join(lines[: head.ends[head.header]])
    frame = None
    if above.count("\n") == head.ends[head.header]:  # Polars ends lines at "\n" only.
        schema = _schema(head, names, decimal, layout.text_columns(names, request))
        frame = _read_regular(data, above, head.separator, schema, decimal)
        if frame is None and pl.Float64 in schema.values():
            frame = _read_regular(
                data, above, head.separator, dict.fromkeys(names, pl.String), None
            )
    if frame is None:
        frame = _read_irregular(data, head, names, source)
    rows = np.arange(frame.height) + header_row + 1
    table = Table(frame, source, rows, decimal, bool(request.decimal))
    # A blank line has no cells, unless the table has just one column.
    keep = request.keeps_empty_rows and (
        frame.width == 1 or not _BLANK_LINE.search(data, len(above.encode()) - 1)
    )
    return layout.tidy(table, header_row, keep)


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")


def _first_lines(data: bytes) -> list[str]:
    lines, size = [], 0
    for line in islice(_lines(data), _SAMPLE_ROWS):
        lines.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(lines) > 20:
            break
    return lines


def _split(lines: list[str], separator: str, request: Request) -> _Head:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # A wrong separator makes huge cells; the full read reports real faults.
        rows.append([])
        ends.append(reader.line_num)
    return _Head(separator, rows, ends, *layout.find_header(rows, request))


def _full_header(head: _Head) -> list[str]:
    """The header, with a blank for row labels that R leaves unnamed or for a last separator."""
    header, body = head.rows[head.header], head.body
    if not body or mode(map(len, body)) != len(header) + 1:
        return header
    if not any(row[-1].strip() for row in body):
        return [*header, ""]
    first = [row[0] for row in body]
    numbered = first == [str(i + 1) for i in range(len(first))]
    named = len(set(first)) == len(first) and not any(map(layout.is_number, first))
    return ["", *header] if numbered or named else header


def _schema(
    head: _Head, names: list[str], decimal: str | None, as_text: set[str]
) -> dict[str, type[pl.DataType]]:
    """Floats for the columns whose first cells are all plain numbers; text for the others."""
    fraction = f"([{decimal}][0-9]*)?" if decimal else ""
    plain = re.compile(rf"([+-]?(?!0[0-9])[0-9]*{fraction}(?<=[0-9])([eE][+-]?[0-9]+)?)?").fullmatch
    schema: dict[str, type[pl.DataType]] = dict.fromkeys(names, pl.String)
    columns = zip(*(row for row in head.body if len(row) == len(names)), strict=True)
    for name, cells in zip(names, columns, strict=False):
        if name not in as_text and any(cells) and all(map(plain, cells)):
            schema[name] = pl.Float64
    return schema


def _read_regular(
    data: bytes,
    above: str,
    separator: str,
    schema: dict[str, type[pl.DataType]],
    decimal: str | None,
) -> pl.DataFrame | None:
    """Read with Polars; None if it fails, or lets pass something that needs a closer look."""
    try:
        frame = pl.read_csv(
            data,
            has_header=False,
            skip_lines=above.count("\n"),
            separator=separator,
            schema=schema,
            decimal_comma=decimal == ",",
        )
    except pl.exceptions.PolarsError:
        return None
    text = [cells for cells in frame if cells.dtype == pl.String]

    def outside_text(mark: str) -> int:
        inside = sum(int(cells.str.count_matches(mark, literal=True).sum()) for cells in text)
        return data.count(mark.encode()) - above.count(mark) - inside

    if any(cells.str.starts_with(' "').any() for cells in text):
        return None  # A space before a quote hides the quoting from Polars.
    if decimal == "," and outside_text("."):
        return None  # Polars would take the point in 1.234 for a decimal mark.
    if (open_ended := frame.filter(frame[:, -1].is_null())).height:
        # Polars pads short rows, which only a count of the separators reveals.
        empty = int(open_ended.select(pl.all_horizontal(pl.all().is_null())).to_series().sum())
        full_rows = outside_text(separator) / max(frame.width - 1, 1)
        if separator != decimal and full_rows not in (frame.height, frame.height - empty):
            return None
    return frame


def _read_irregular(data: bytes, head: _Head, names: list[str], source: str) -> pl.DataFrame:
    """Read row by row, which copes with loose quoting and can name the row that is wrong."""
    after_quote = re.compile(rf'" +(?=[{head.separator}\r\n]|$)')
    lines = islice(_lines(data), head.ends[head.header], None)
    lines_tidied = (after_quote.sub('"', line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines_tidied, delimiter=head.separator, skipinitialspace=True, strict=True)
    schema, width = dict.fromkeys(names, pl.String), len(names)
    frames, batch, number = [], [], head.header + 1
    try:
        for number, row in enumerate(reader, start=head.header + 2):
            if len(row) != width:
                _check_length(row, names, f"{source}, row {number}", head.separator)
                row = [*row, *[""] * width][:width]
            batch.append(row)
            if len(batch) * width >= _BATCH_CELLS:
                frames.append(pl.DataFrame(batch, schema, orient="row"))
                batch = []
    except csv.Error as error:
        problem = f"a quotation mark is not closed, or text follows it ({error})."
        raise ValueError(f"{source}, row {number + 1}: {problem}") from None
    return pl.concat([*frames, pl.DataFrame(batch, schema, orient="row")])


def _check_length(row: list[str], names: list[str], place: str, separator: str) -> None:
    """Refuse a row of another length than the header, unless only empty margins differ."""
    if len(row) > len(names):
        harmless = not any(map(str.strip, row[len(names) :]))
        advice = f"Put quotes around a cell that contains {separator!r}."
    else:
        unnamed = all(name.startswith("Unnamed: ") for name in names[len(row) :])
        harmless = unnamed or not any(map(str.strip, row))
        advice = f"Nothing is left for column '{names[len(row)]}'. Complete the row or delete it."
    if not harmless:
        raise ValueError(
            f"{place}: the header has {len(names)} cells and this row {len(row)}. {advice}"
        )

"""Find the table in a grid of cells: its header among titles, its rows among empty ones."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from subgrad.tables.names import Names, counted, literal, loosely, quoted
from subgrad.tables.table import Request, Table

Grid = Sequence[Sequence[str]]

# Far more rows than any title and notes take.
HEADER_WITHIN = 200

_NUMBER = re.compile(r"\s*[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?\s*")


def is_number(cell: str) -> bool:
    """Whether a cell is plainly a number."""
    return _NUMBER.fullmatch(cell) is not None


def find_header(grid: Grid, request: Request) -> tuple[int, int]:
    """The index of the header row, and how many of the expected names it holds.

    It is the first row that names an expected column and spans most of the table, which a
    title does not. If none comes before the data, it is the first such row that is widest.
    """
    filled = [{j for j, cell in enumerate(row) if cell.strip()} for row in grid[:HEADER_WITHIN]]
    if not any(filled):
        return 0, 0
    left = min(min(columns) for columns in filled if columns)
    # The leftmost column counts even if empty, because row labels have no name.
    spans = [len(columns | {left}) if columns else 0 for columns in filled]
    usual = np.median([span for span in spans if span])
    expected = {loosely(name) for name in request.expected}
    candidates: list[int] = []
    for index in (index for index, span in enumerate(spans) if span > usual / 2):
        matches = [j for j, cell in enumerate(grid[index]) if loosely(cell) in expected]
        follows_header = any(spans[earlier] >= usual for earlier in candidates)
        if matches and not (follows_header and _is_data(grid, index, matches[0])):
            return index, len(matches)
        if sum(map(is_number, grid[index])) > 1 and candidates:
            break
        candidates.append(index)
    return max(candidates, key=lambda index: min(spans[index], usual)), 0


def _is_data(grid: Grid, index: int, column: int) -> bool:
    """Whether an expected name is only a value here, as "y" is in a column of y and n."""
    cell = grid[index][column]
    recurs = any(
        row[column : column + 1] == grid[index][column : column + 1] for row in grid[index + 1 :]
    )
    return recurs or (not is_number(cell) and any(map(is_number, grid[index])))


def column_names(header: Sequence[str], source: str, row: int) -> list[str]:
    """Tidy names. Columns without one are called as pandas calls them."""
    names = [literal(" ".join(cell.split())) or f"Unnamed: {j}" for j, cell in enumerate(header)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        places = " and ".join(str(j + 1) for j, other in enumerate(names) if other == name)
        problem = f"columns {places} are all named {quoted(name)}. Give each its own name."
        raise ValueError(f"{source}, row {row}: {problem}")
    return names


def require_header(header: Sequence[str], source: str, row: int) -> None:
    """Explain a row that holds no expected name, if it is data and no header at all."""
    if any(header) and all(is_number(cell) for cell in header if cell.strip()):
        raise ValueError(f"{source}, row {row}: expected the columns' names, but found numbers.")


def text_columns(names: Sequence[str], request: Request) -> set[str]:
    """The columns that the request wants as written; a misspelt one is reported later."""
    wanted = Names([*request.as_text, *",".join(request.as_text).split(",")], "column", "")
    return {name for name in names if name in wanted} if request.as_text else set()


def tidy(table: Table, header_row: int, keep_empty_rows: bool) -> Table:
    """Drop what only lays the sheet out: empty rows and empty margins."""
    if header_row > 1:
        table = table.noting(
            f"The header is on row {header_row}; what stands above it was skipped."
        )
    frame = table.frame
    margins = [n for n in frame.columns if n.startswith("Unnamed: ") and _blank(frame[n]).all()]
    table = replace(table, frame=frame.drop(margins))
    empty = np.ones(len(table), dtype=bool)
    for cells in table.frame:
        if not empty.any():
            break
        empty &= _blank(cells).to_numpy()
    end = len(np.trim_zeros(~empty, "b"))
    if keep_empty_rows:
        empty[:end] = False
    if within := int(empty[:end].sum()):
        table = table.noting(f"Skipped {counted(within, 'empty row')}.")
    return table.filter(~empty)


def _blank(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.str.strip_chars().fill_null("") == ""
    return cells.is_null()

"""Rows that only sum up the others, as spreadsheets have them above or below a table."""

import math
import re
from collections.abc import Iterator

import numpy as np

from subgrad.arrays import Array
from subgrad.tables.cells import numbers
from subgrad.tables.table import Table

_LABEL = re.compile(r"(?i)\s*((grand )?totals?|sum|(?P<mean>average|mean))\s*:?\s*")
_NUMERAL = re.compile(r"[\W\d]*\d[\W\d]*(e[-+]?\d+)?")
# Totals are saved as they are shown, to about three digits at the least.
_ROUNDING = 5e-3
# Room for a total, an average and a note or two on the source.
_LAST_ROWS = 4
# Without a label, a row could be the sum of fewer rows than this by chance.
_CONVINCING_ROWS = 8


def without_totals(table: Table, in_place: bool) -> Table:
    """Skip the rows of totals; with `in_place`, only where no other row would move up."""
    count = len(table)
    is_data = np.ones(count, dtype=bool)
    for row in range(max(count - _LAST_ROWS, 2), count):
        above = is_data.copy()
        above[row:] = False
        is_data[row] = not _sums_up(table, row, above)
    if in_place:
        is_data[: len(np.trim_zeros(is_data, "b"))] = True
    elif count > 2:
        is_data[0] = False
        is_data[0] = not _sums_up(table, 0, is_data)
    for number in table.rows[~is_data]:
        table = table.noting(f"Skipped row {number}, which sums up the others.")
    return table.filter(is_data)


def _sums_up(table: Table, row: int, others: Array) -> bool:
    """A label such as "Total" needs one number to bear it out. Any other row needs them all."""
    cells = table.frame.row(row, named=True)
    filled = {name: str(c) for name, c in cells.items() if c is not None and str(c).strip()}
    label = next(filter(None, map(_LABEL.fullmatch, filled.values())), None)
    if label and not label["mean"]:
        return any(
            total and _agree(total, terms.sum())
            for total, terms in _columns(table, row, others, filled)
        )
    convincing = 0
    for total, terms in _columns(table, row, others, filled):
        if not _agree(total, terms.mean() if label else terms.sum()):
            return False
        if total and (label or np.count_nonzero(terms) >= _CONVINCING_ROWS):
            convincing += 1
    return convincing >= (1 if label else 2)


def _columns(
    table: Table, row: int, others: Array, filled: dict[str, str]
) -> Iterator[tuple[float, Array]]:
    """Each number of the row, with the numbers that the other rows have in its column."""
    for name in (name for name, cell in filled.items() if _NUMERAL.fullmatch(cell)):
        try:
            values = numbers(table, name)
        except ValueError:
            continue
        if len(terms := values[others & ~np.isnan(values)]):
            yield values[row], terms


def _agree(shown: float, exact: float) -> bool:
    return math.isclose(shown, exact, rel_tol=_ROUNDING)

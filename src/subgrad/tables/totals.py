"""Rows that only sum up others, as spreadsheets have them above or below a table and its groups.

A label never suffices, as "Total" is also a brand and "Average" a grade: the numbers must add up.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from subgrad.arrays import Array
from subgrad.tables import cells
from subgrad.tables.names import counted
from subgrad.tables.table import Table

# Gives the columns of numbers one by one, so that those never asked for are never parsed.
Columns = Callable[[], Iterable[Array]]

_SUM = (
    r"(grand |sub[- ]?)?total[es]?|sum"
    r"|(zwischen|gesamt)?summe|gesamt|totaal|somme|suma|Σ|итого|[合小][計计]"
)
_MEAN = r"(grand )?(average|mean)"
# Totals are saved as they are shown, to about three digits at the least.
_ROUNDING = 5e-3
# Years all lie within rounding of their mean, so it must also be met to this share of the spread.
_SPREAD_SHARE = 0.1
# Room for a total, an average and a note or two on the source.
_LAST_ROWS = 4
# Without a label, sums of fewer terms in all could agree by chance; so could fewer groups that
# end in mid-table.
_CONVINCING_TERMS, _CONVINCING_GROUPS = 16, 3
# Enough cells to see that a column is text, and rows in which to look first for a group's end.
_GLANCE = 100
# More rows than anyone sums up by hand, short of the whole table. Labels lift this limit.
_LONGEST_GROUP = 10_000


def without_totals(table: Table, in_place: bool) -> Table:
    """Skip the rows of totals; with `in_place`, only where no other row would move up."""
    is_sum = _labelled(table, f"{_SUM}|{_MEAN}")
    is_mean = is_sum.copy()
    is_mean[is_sum] = _labelled(table.filter(is_sum), _MEAN)
    is_sum &= ~is_mean
    parse = cache(lambda name: _numbers(table, name))
    names = sorted(schema := table.frame.schema, key=lambda name: schema[name] == pl.String)
    is_data = np.ones(len(table), dtype=bool)

    def find(direction: int) -> Array:
        rows = np.flatnonzero(is_data)[::direction]
        chosen = slice(None, None, direction) if is_data.all() else rows  # A slice copies nothing.

        def columns() -> Iterator[Array]:
            return (values[chosen] for values in map(parse, names) if values is not None)

        found = _borne_out(columns, is_sum[chosen], is_mean[chosen])
        return rows[found if len(found) else _ends_of_groups(columns, len(rows))]

    for direction in (1, -1):  # Totals below their rows, then above them.
        while len(found := find(direction)):
            is_data[found] = False  # Totals of totals show in the next round.
    unproved = table.filter(is_data & is_sum)
    if len(doubtful := unproved.rows[_labelled(unproved, _SUM, beside="")]):
        problem = "labelled as a total, but the numbers do not add up"
        table = table.noting(f"Kept {_which(doubtful)} as data: {problem}.")
    if in_place:
        is_data[: len(np.trim_zeros(is_data, "b"))] = True
    if len(skipped := table.rows[~is_data]):
        table = table.noting(f"Skipped {_which(skipped)}: the total or the average of other rows.")
    return table.filter(is_data)


def _which(rows: Array) -> str:
    many = f"{counted(len(rows), 'row')} (the first is row {rows[0]})"
    return many if len(rows) > 1 else f"row {rows[0]}"


def _labelled(table: Table, words: str, beside: str = r"(\W.{0,40})?") -> Array:
    """Which rows have a cell that starts or ends in one of these words, as "North Total" does."""
    pattern = rf"(?i)^\W*({words}){beside}\W*$" + (rf"|\W({words})\W*$" if beside else "")
    if pl.String not in table.frame.dtypes:
        return np.zeros(len(table), dtype=bool)
    found = pl.any_horizontal(pl.col(pl.String).str.contains(pattern)).fill_null(False)
    return table.frame.select(found).to_series().to_numpy(writable=True)


def _numbers(table: Table, name: str) -> Array | None:
    column = table.columns[name]
    if column.dtype == pl.String:
        glance = cells.filled_text(column.head(_GLANCE)).drop_nulls()
        if not cells.reads_as_number(glance).all():
            return None
    try:
        return cells.numbers(table, name)
    except ValueError:
        return None


def _borne_out(columns: Columns, is_sum: Array, is_mean: Array) -> Array:
    """The labelled rows that sum up the rows since the last label, if most of their like do.

    One column bears a total out, as others may hold keys or rates. An average needs them all.
    """
    if not len(rows := np.flatnonzero(is_sum | is_mean)):
        return rows

    def per_group(terms: Array) -> Array:
        terms = np.where(is_sum | is_mean, 0.0, terms)[: rows[-1] + 1]
        return np.add.reduceat(terms, np.r_[0, rows[:-1]])

    sizes = per_group(np.ones(len(is_sum)))
    sums, means = is_sum[rows] & (sizes > 0), is_mean[rows] & (sizes > 1)
    adds_up, averages, has_mean = np.zeros_like(sums), means.copy(), np.zeros_like(means)
    for values in columns():
        shown, filled, terms = values[rows], ~np.isnan(values), np.nan_to_num(values)
        total = per_group(terms)
        agrees = sums & _agree(shown, total)
        if _most(agrees & (shown != 0) & (per_group(terms != 0) > 1), sums & (sizes > 1)):
            adds_up |= agrees
        if means.any() and filled.any():
            mean, spread = total / per_group(filled).clip(1), values[filled].std()
            agrees = _agree(shown, mean) & (abs(shown - mean) <= _SPREAD_SHARE * spread)
            averages &= agrees | np.isnan(shown)
            has_mean |= agrees & (shown != 0) & (spread > 0)
    averages &= has_mean
    return rows[adds_up | (averages & _most(averages, means))]


def _ends_of_groups(columns: Columns, count: int) -> list[int]:
    """Rows in which every number is the sum since the last such row, whatever their labels."""
    ends, start, evidence = list[int](), 0, list[int]()
    kept = cache(lambda: list(columns()))
    while (end := _next_end(kept if ends else columns, start, count)) is not None:
        groups = [(abs(values[end]), abs(values[start:end])) for values in kept()]
        # Small counts often cancel by chance. A total that is larger than any term seldom does.
        own = [int((terms > 0).sum()) for total, terms in groups if total > np.fmax.reduce(terms)]
        if not own and end > start + 1:
            break
        ends.append(end)
        start, evidence = end + 1, evidence + own
    is_pattern = count - start < _LAST_ROWS or len(ends) >= _CONVINCING_GROUPS
    return ends if is_pattern and len(evidence) > 1 and sum(evidence) >= _CONVINCING_TERMS else []


def _next_end(columns: Columns, start: int, count: int) -> int | None:
    """Looks nearby first, or many small groups would take quadratic time."""
    places = start + 1, start + _GLANCE, start + _LONGEST_GROUP
    spans = [*pairwise(places), (max(count - _LAST_ROWS, places[-1]), count)]
    for first, stop in (span for span in spans if span[0] < count):
        ends = np.arange(first, min(stop, count))
        has_number = np.zeros(len(ends), dtype=bool)
        for values in columns():
            totals = np.nansum(values[start : first - 1]) + np.nancumsum(
                values[first - 1 : ends[-1]]
            )
            agrees = _agree(shown := values[ends], totals[ends - first])
            possible = agrees | np.isnan(shown)
            ends, has_number = ends[possible], (has_number | (agrees & (shown != 0)))[possible]
            if not len(ends):
                break
        if has_number.any():
            return int(ends[has_number.argmax()])
    return None


def _most(found: Array, among: Array) -> bool:
    return bool(2 * found.sum() > among.sum())


def _agree(shown: Array, exact: Array) -> Array:
    return abs(shown - exact) <= _ROUNDING * abs(exact)

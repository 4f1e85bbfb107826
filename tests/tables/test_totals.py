"""Rows of totals are no data, and data is never taken for them."""

import numpy as np
import pytest

from subgrad.tables.reading import read_table
from subgrad.tables.table import Request

ROWS = [f"shop {i % 3},{i},{i * i}" for i in range(1, 11)]
TOTAL, AVERAGE, SOURCE = "Total,55,385", "Average,5.5,38.5", "Source: a survey,,"


@pytest.fixture
def kept(tmp_path):
    def kept(rows, **request):
        (tmp_path / "table").write_text("\n".join(["shop,x,y", *rows]))
        table = read_table(tmp_path / "table", Request(("y",), **request))
        assert len(table.notes) == len(rows) - len(table)
        return [rows[number - 2] for number in table.rows]

    return kept


@pytest.mark.parametrize("totals", [[TOTAL, AVERAGE], [AVERAGE, TOTAL], [",55,385"], ["Σ,55,385"]])
def test_last_rows_that_add_up_are_skipped_whatever_their_label(kept, totals):
    assert kept([*ROWS, *totals]) == ROWS


def test_totals_before_other_rows_are_skipped_unless_rows_must_stay_in_place(kept):
    assert kept([TOTAL, *ROWS]) == ROWS
    assert kept([*ROWS, TOTAL, SOURCE]) == [*ROWS, SOURCE]
    assert kept([TOTAL, *ROWS], keeps_empty_rows=True) == [TOTAL, *ROWS]


def test_small_counts_are_not_taken_for_totals(kept):
    rng = np.random.default_rng(0)
    for count in rng.integers(3, 14, 100):
        rows = [f"a,{x},{y}" for x, y in rng.integers(-1, 3, (count, 2))]
        assert kept(rows) == rows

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
        assert any("Skipped" in note for note in table.notes) == (len(table) < len(rows))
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


def groups(sizes=(4, 1, 7, 3, 5)):
    rng = np.random.default_rng(1)
    return [rng.integers(1, 500, (size, 2)) for size in sizes]


def lines(label, numbers):
    return [f"{label},{x:.6g},{y:.6g}" for x, y in np.atleast_2d(numbers)]


@pytest.mark.parametrize("label", ["Subtotal", "north Total", "Total for north:", "", "Yhteensä"])
@pytest.mark.parametrize("direction", [1, -1], ids=["below", "above"])
def test_subtotals_are_skipped(kept, label, direction):
    rows = [row for g in groups() for row in lines("shop", g) + lines(label, g.sum(axis=0))]
    rows += lines(label, np.vstack(groups()).sum(axis=0))
    assert kept(rows[::direction]) == lines("shop", np.vstack(groups()))[::direction]


def test_nested_subtotals_and_averages_are_skipped(kept):
    rows, regions = [], [groups((3, 4)), groups((5, 2, 6))]
    for region in regions:
        for g in region:
            rows += lines("shop", g) + lines("Average", g.mean(axis=0))
            rows += lines("Subtotal", [2024, g[:, 1].sum()])
        rows += lines("Total", np.vstack(region).sum(axis=0))
    assert kept(rows) == lines("shop", np.vstack(regions[0] + regions[1]))


@pytest.mark.parametrize("label", ["Total", "Average", "total cholesterol"])
def test_a_level_that_reads_like_a_total_is_data(kept, label):
    rng = np.random.default_rng(0)
    for count in rng.integers(20, 300, 20):
        columns = (
            rng.choice([label, "b", "c"], count),
            *rng.integers([2000, 1], [2009, 4], (count, 2)).T,
        )
        rows = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
        assert kept(rows) == rows
    rows = [f"{name},{i},{i}" for i in range(30) for name in ("a", label)]
    assert kept(rows) == rows


def test_a_subtotal_that_does_not_add_up_is_pointed_out(tmp_path):
    (tmp_path / "table").write_text("\n".join(["shop,x,y", *ROWS, "Subtotal,50,300", *ROWS]))
    (note,) = read_table(tmp_path / "table", Request(("y",))).notes
    assert "row 12" in note
    assert "do not add up" in note

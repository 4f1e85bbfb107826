"""Past a stated size, an input is refused before it is loaded."""

import gzip
import io
import zipfile

import polars as pl
import pytest
import xlsxwriter

from subgrad import load_model
from subgrad.tables import limits
from subgrad.tables.reading import read_table
from subgrad.tables.table import Request


def workbook(far_value):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["x", "y"], [1, 2], [3, 5]]):
            sheet.write_row(row, 0, cells)
        sheet.write("XFD1048576", far_value, book.add_format({"bold": True}))
    return content.getvalue()


def swollen_workbook():
    content = io.BytesIO()
    with (
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as part,
    ):
        for _ in range(260):
            part.write(bytes(2**20))
    return content.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gzip.compress(bytes(2**20)) * 2000, "bytes once unpacked"),
        (swollen_workbook, "bytes once unpacked"),
        (lambda: workbook("stray"), "reaches XFD1048576"),
        (lambda: b"x," * 10**7 + b"\n", "more than 200,000 columns"),
        (lambda: b"1 1:1 1000000000000:2\n", "row 1, column 1000000000000: .* below 2"),
    ],
)
def test_a_small_file_that_asks_for_much_is_refused(tmp_path, make, message):
    (tmp_path / "table").write_bytes(make())
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "table", Request())


def test_formatting_alone_does_not_make_a_sheet_large(tmp_path):
    (tmp_path / "table").write_bytes(workbook(None))
    assert read_table(tmp_path / "table", Request(("y",))).frame.rows() == [(1, 2), (3, 5)]


@pytest.mark.parametrize(
    ("limit", "unit"), [("MAX_BYTES", "bytes"), ("MAX_PARQUET_CELLS", "cells")]
)
def test_a_large_file_is_sent_to_streaming(tmp_path, monkeypatch, limit, unit):
    pl.DataFrame({"x": range(51), "y": 0}).write_parquet(tmp_path / "table")
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(ValueError, match=f"more than 100 {unit}.*folder of Parquet"):
        read_table(tmp_path / "table", Request())


def test_a_deeply_nested_model_file_is_refused(tmp_path):
    (tmp_path / "model.json").write_text("[" * 10**6)
    with pytest.raises(ValueError, match="not a complete model file"):
        load_model(tmp_path / "model.json")

"""A table saved in any of the usual ways gives the same matrix, or an error that names the cell."""

import gzip
import io
import re

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

from subgrad.tables.dataset import prepare
from subgrad.tables.learning import Selection
from subgrad.tables.reading import read_table
from subgrad.tables.table import Request

# More rows than the reader samples, so that a late cell can surprise it.
ROWS = 1200
rng = np.random.default_rng(0)
HOUSES = pl.DataFrame(
    {
        "area": rng.uniform(40, 200, ROWS),
        "tax": rng.integers(500, 4000, ROWS),
        "district": rng.choice(["harbour", "old town, east"], ROWS, p=[0.7, 0.3]),
        "change": rng.normal(0, 2, ROWS).round(2),
        "price": rng.uniform(900, 9000, ROWS).round(2),
    }
)
EXPECTED = HOUSES.with_columns(pl.col("district") != "harbour").drop("price").to_numpy()
CSV = HOUSES.write_csv()
GERMAN = HOUSES.write_csv(separator=";", decimal_comma=True)


@pytest.fixture
def load(tmp_path):
    def load(content, target="price", **request):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(path, Request((target,) if target else (), **request))
        return prepare(table, target, None, None, Selection())

    return load


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    def write(buffer):
        with xlsxwriter.Workbook(buffer) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 1, row)

    return written(write)


def formatted(name, spell):
    return HOUSES.with_columns(pl.Series(name, map(spell, HOUSES[name])))


def with_cell(row, name, cell, **options):
    """The CSV text with one cell replaced; `row` counts as a spreadsheet does."""
    text = pl.read_csv(
        HOUSES.write_csv(**options).encode(),
        infer_schema=False,
        separator=options.get("separator", ","),
    )
    text[row - 2, name] = cell
    return text.write_csv(**options)


def with_line(row, line):
    lines = CSV.splitlines()
    return "\n".join([*lines[: row - 1], line, *lines[row - 1 :]])


def numbered(header):
    first, *lines = CSV.splitlines()
    return "\n".join([header + first, *(f'"{i}",{line}' for i, line in enumerate(lines, 1))])


SAVED_AS = {
    "clean": lambda: CSV,
    "tabs": lambda: HOUSES.write_csv(separator="\t"),
    "gzip": lambda: gzip.compress(CSV.encode()),
    "parquet": lambda: written(HOUSES.write_parquet),
    "xlsx": lambda: written(HOUSES.write_excel),
    "xlsx after notes": lambda: workbook(
        notes=[["Prices"]], data=[["Price"], [], HOUSES.columns, *HOUSES.rows()]
    ),
    "semicolons": lambda: HOUSES.write_csv(separator=";"),
    "decimal commas": lambda: GERMAN,
    "quoted decimal commas": lambda: HOUSES.write_csv(decimal_comma=True),
    "thousands points": lambda: formatted("tax", lambda x: f"{x:,}".replace(",", ".")).write_csv(
        separator=";", decimal_comma=True
    ),
    "currency": lambda: formatted("price", "${:,.2f}".format).write_csv(),
    "accounting": lambda: formatted("change", lambda x: f"({-x})" if x < 0 else str(x)).write_csv(),
    "percent": lambda: formatted("change", lambda x: f"{100 * x:.0f}%").write_csv(),
    "byte-order mark": lambda: "\ufeff" + CSV,
    "crlf": lambda: CSV.replace("\n", "\r\n"),
    "cr": lambda: CSV.replace("\n", "\r"),
    "title": lambda: "Price, by area\n\n" + CSV,
    "padded title": lambda: "Price;;;;\nExported;2024-01-31;;;\n;;;;\n" + GERMAN,
    "sep line": lambda: "sep=;\n" + GERMAN,
    "empty rows": lambda: with_line(1100, "\n,,,,\n  ").replace("price\n", "price\n\n") + "\n\n",
    "spaces": lambda: HOUSES.write_csv(separator=";", quote_style="non_numeric").replace(
        ";", " , "
    ),
    "last separator": lambda: CSV.replace("\n", ",\n").replace("price,", "price"),
    "header in capitals": lambda: HOUSES.rename(str.upper).write_csv(),
    "level in capitals": lambda: CSV.replace("harbour", "HARBOUR", 3),
    "pandas index": lambda: numbered(","),
    "R row names": lambda: numbered(""),
    "totals": lambda: CSV + f"Total,{HOUSES['tax'].sum()},,2,3\n",
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_numbers(load, way):
    data = load(SAVED_AS[way]())
    assert_allclose(data.X, EXPECTED, rtol=1e-15)  # A workbook keeps 16 digits.
    assert_array_equal(data.y, HOUSES["price"])


@pytest.mark.parametrize("row", [5, 1150])
@pytest.mark.parametrize("word", ["", " ", "NA", "n/a", "NaN", "NULL", "None", "?", "-", "#N/A"])
def test_a_missing_number_takes_the_mean_of_the_others(load, row, word):
    data = load(with_cell(row, "area", word))
    assert data.X[row - 2, 0] == pytest.approx(np.delete(EXPECTED[:, 0], row - 2).mean())
    assert "'area': 1 empty cell" in data.notes[0]


@pytest.mark.parametrize("row", [2, 1150])
@pytest.mark.parametrize("name", ["area", "price"])
@pytest.mark.parametrize("cell", ["oops", "12 m2", "inf", "1,5", "1,234", "5%", "2024-01-31"])
def test_a_doubtful_cell_is_named(load, row, name, cell):
    with pytest.raises(ValueError, match=f"row {row}, column '{name}': '{re.escape(cell)}'"):
        load(with_cell(row, name, cell))


def test_a_point_among_decimal_commas_is_not_guessed(load):
    text = with_cell(1150, "area", "1.234", separator=";", decimal_comma=True)
    with pytest.raises(ValueError, match=r"row 1150, column 'area'.*--decimal"):
        load(text)
    assert load(text, decimal=",").X[1148, 0] == 1234


def test_the_decimal_mark_is_asked_for_when_nothing_shows_it(load):
    text = "x;price\n1.234;3\n2.500;7\n9.100;40\n"
    with pytest.raises(ValueError, match="--decimal"):
        load(text)
    assert load(text, decimal=".").X[0, 0] == 1.234
    assert load(text, decimal=",").X[0, 0] == 1234


@pytest.mark.parametrize("row", [2, 1150])
@pytest.mark.parametrize("line", ["1,2,harbour,3", "1,2,harbour,3,4,5", '1,2,harbour,3,"4'])
def test_a_broken_row_is_named(load, row, line):
    with pytest.raises(ValueError, match=f"row {row}:"):
        load(with_line(row, line))


def test_a_last_row_that_is_only_called_average_is_kept(load):
    assert len(load("state,price\nGood,9\nGood,8.5\nPoor,1\nPoor,2\nAverage,4\n").y) == 5


@pytest.mark.parametrize("name", ["*", "^a.*$", "a,b", "{0}"])
def test_any_name_is_only_a_name(load, name):
    data = load(f'"{name}",price\n1,2.5\n\n,3\n9,4\n')
    assert_array_equal(data.X.T, [[1, 5, 9]])


def test_a_quotation_mark_inside_a_cell_is_text(load):
    data = load('pipe,price\n5" wide,1.5\n2" wide,2\n5" wide,4\n')
    assert data.preprocessing.feature_names == ['pipe=2" wide']


def test_a_workbook_keeps_every_digit_beside_words_and_names_its_rows(load):
    rows = [["Title"], [], ["x", "price"], [1.23456789012345e-7, 1], ["NA", 2], [3, 5.5]]
    assert load(workbook(data=rows)).X[0, 0] == 1.23456789012345e-7
    with pytest.raises(ValueError, match="row 7, column 'x': 'few'"):
        load(workbook(data=[*rows, ["few", 1]]))


def test_a_workbook_tells_numbers_from_text_with_thousands_points(load):
    rows = [["text", "number", "price"], ["1.234", 1.234, "1,5"], ["2.000", 2, "2"], ["7", 7, "4"]]
    assert_array_equal(load(workbook(data=rows)).X, [[1234, 1.234], [2000, 2], [7, 7]])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_an_option_that_the_error_names(load, encoding):
    content = CSV.replace("area", "Fläche").encode(encoding)
    with pytest.raises(ValueError, match="--encoding"):
        load(content)
    assert load(content, encoding=encoding).preprocessing.feature_names[0] == "Fläche"


def test_libsvm_columns_keep_their_indices(load):
    X = np.array([[0, 1.5, 0], [0, 0, 0], [2, 0, 0], [0, 3, 0]])
    content = written(lambda file: dump_svmlight_file(X, [1, -1, 1, -1], file, zero_based=False))
    data = load(b"# a comment\n" + content, target=None)
    assert data.preprocessing.feature_names == ["1", "2"]
    assert_array_equal(data.X.toarray(), X[:, :2])
    assert data.target.classes == [-1, 1]
    with pytest.raises(ValueError, match="row 5: '2:x'"):
        load(content + b"1 2:x\n", target=None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,price\n", "0 rows"),
        ("1,2\n3,4\n", "expected the columns' names"),
        ("x,x,price\n1,2,3\n", "columns 1 and 2"),
        ("Title\nx;prize\n1,5;2\n", "Did you mean 'prize'"),
        ("a,b\n1,cost\n2,price\n3,cost\n4,cost\n", "no column 'price'"),
        ("Price,PRICE\n1,2\n", "type it exactly"),
        (gzip.compress(CSV.encode())[:200], "damaged"),
        (written(HOUSES.write_parquet)[:200], "damaged"),
        (b"PK\x03\x04 no workbook", "cannot be read as a workbook"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_file_is_explained(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


def test_utf_16_without_a_byte_order_mark_asks_for_the_encoding(load):
    with pytest.raises(ValueError, match="--encoding utf-16"):
        load(CSV.encode("utf-16-le"))

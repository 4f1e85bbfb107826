import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import subgrad as sg

# Never regenerate this file: it stands for the models that users have saved.
FIRST_VERSION = Path(__file__).with_name("model_version_1.json")
ROWS = b"""Built;id;ZONE;Area
1970-01-03;007;02;50,5

1970-01-01;008;01;NA
;009;77;10
NA;010;NA;NA
"""
EXPECTED = [200 + 505 + 150 + 1, 200 + 800, 200 + 100 + 2.5, 200 + 800 - 7 + 2.5]


def test_a_first_version_file_predicts_each_row_by_the_stated_rules(subgrad):
    outcome = subgrad("predict --keep id", FIRST_VERSION, "-", stdin=ROWS)
    assert outcome.csv()["prediction"].to_list() == EXPECTED
    assert outcome.out.startswith("id,prediction\n007,")
    assert "'zone': 1 row with an unseen level" in outcome.err
    assert "'area': 2 empty cells" in outcome.err


@pytest.mark.parametrize(("gap", "rows"), [(b",,\n", 3), (b"\n", 2)])
def test_empty_cells_are_a_row_and_a_blank_line_is_none(subgrad, gap, rows):
    text = b"Title\n\narea,zone,built\n1,X,\n" + gap + b"2,X,\n" + gap
    predicted = subgrad("predict", FIRST_VERSION, "-", stdin=text).csv()["prediction"]
    assert (len(predicted), predicted[-1]) == (rows, 252.5)


def test_a_file_without_rows_gives_only_the_header(subgrad):
    subgrad("predict --out p.csv", FIRST_VERSION, "-", stdin=b"area,zone,built\n")
    assert Path("p.csv").read_text() == "prediction\n"


@pytest.mark.parametrize("container", [dict, pl.DataFrame, pd.DataFrame])
def test_the_model_serves_python(container):
    columns = {"zone": ["X", None], "area": [1, None], "built": ["1970-01-01T12:00:00Z", None]}
    assert sg.load_model(FIRST_VERSION).predict(container(columns)).tolist() == [
        240.25,
        EXPECTED[3],
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (b"aera,zone,built\n1,X,\n", "no column 'area'. Did you mean 'aera'?"),
        (b"area,zone,built\nbig,X,\n", "row 2, column 'area'"),
        (b"area,zone,built\n1,X,01/02/2024\n", "row 2, column 'built'"),
    ],
)
def test_bad_rows_leave_earlier_predictions_in_place(subgrad, rows, message):
    Path("p.csv").write_text("earlier")
    assert message in subgrad("predict --out p.csv", FIRST_VERSION, "-", stdin=rows).err
    assert Path("p.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "other"}, "not a complete model file"),
        ({"coefficients": [[1.0]]}, "do not match"),
        ({"intercept": [None]}, "not a finite number"),
        ({"features": [{"kind": "number", "name": "area", "fill": "x"}]}, "not well formed"),
        ({"features": [{"kind": "eval", "name": "area"}]}, "unknown kind"),
        ({"features": 3}, "damaged"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, change, message):
    path = tmp_path / "m.json"
    path.write_text(json.dumps(json.loads(FIRST_VERSION.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        sg.load_model(path)


def test_labels_stay_text_in_csv_and_in_the_terminal(subgrad, flats):
    labels = {"low": "=1+1", "mid": "-5", "top": 'a,"b"\x1b[2J'}
    frame = flats[0].select(pl.col("band").replace(labels), pl.col("area").alias("@[red]x\x1b[0m"))
    frame.write_parquet("odd.parquet")
    fitted = subgrad("fit odd.parquet --target band -C 9 --out m.json")
    assert "@[red]x\\x1b[0m" in fitted.out
    predicted = subgrad("predict m.json odd.parquet --keep", frame.columns[1])
    header, *rows = csv.reader(io.StringIO(predicted.out))
    assert header[0] == "'@[red]x\\x1b[0m"
    assert {row[1] for row in rows} == {"'=1+1", "-5", 'a,"b"\\x1b[2J'}
    assert "\x1b" not in fitted.out + fitted.err + predicted.out


def test_a_model_of_decimal_commas_does_not_guess_that_a_point_is_decimal(subgrad):
    Path("train.tsv").write_text("x\ty\n1.000\t1,5\n2.500\t3,0\n4.000\t4,5\n")
    assert subgrad("fit train.tsv -t y --alpha 0 --folds 0 -o model.json").code == 0
    Path("new.tsv").write_text("x\tshop\n3.000\ta\n")
    assert "--decimal" in subgrad("predict model.json new.tsv").err
    found = subgrad("predict model.json new.tsv --decimal comma").csv()
    assert found["prediction"][0] == pytest.approx(3.5)


@pytest.mark.parametrize(
    "damage", [{"classes": "ab"}, {"classes": [{}, None]}, {"classes": None}, {"training": 1}]
)
def test_a_model_with_a_field_of_the_wrong_kind_is_refused(subgrad, flats, damage):
    subgrad("fit flats.csv -t dear --use area -C 1 --folds 0 -o model.json")
    document = json.loads(Path("model.json").read_text())
    Path("model.json").write_text(json.dumps(document | damage))
    assert "is damaged" in subgrad("predict model.json flats.csv").err


def test_thousands_of_columns_keep_their_places(subgrad):
    X = np.random.default_rng(0).normal(size=(30, 2500))
    frame = pl.DataFrame(X).with_columns(y=3 * X[:, 2100])
    frame.write_parquet("wide.parquet")
    found = subgrad("fit wide.parquet -t y --alpha 0.01 --folds 0 --out m.json --json").json()
    assert found["rows_read"] == 30
    assert np.allclose(sg.load_model("m.json").predict(frame), frame["y"], atol=0.1)
    assert subgrad("predict m.json wide.parquet --keep", ",".join(frame.columns)).csv().shape == (
        30,
        2502,
    )

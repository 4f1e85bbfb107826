"""Which columns become features, and what the target is taken for."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from subgrad.tables.dataset import prepare
from subgrad.tables.learning import Selection
from subgrad.tables.table import Table

ROWS = 120
rng = np.random.default_rng(0)
BASE = {"x": rng.normal(size=ROWS), "y": rng.normal(size=ROWS)}
DAYS = [date(2024, 1, 1) + timedelta(i % 4) for i in range(ROWS)]


def learn(columns, weights=None, **selection):
    rest = {name: values for name, values in BASE.items() if name not in columns}
    table = Table.from_frame(pl.DataFrame(columns | rest))
    return prepare(table, "y", weights, None, Selection(**selection))


def cycle(*values):
    return [values[i % len(values)] for i in range(ROWS)]


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("Unnamed: 0", rng.permutation(500)[:ROWS], "no name"),
        ("n", np.arange(ROWS), "row numbers"),
        ("customer", 5001 + rng.permutation(ROWS), "row numbers"),
        ("PassengerId", rng.permutation(9999)[:ROWS], "identifier"),
        ("store_id", cycle(4, 17, 23), "identifier"),
        ("name", [f"person {i}" for i in range(ROWS)], "identifier"),
        ("day", DAYS, "dates"),
        ("day", cycle(20240131, 20231201), "dates"),
        *[
            ("day", [day.strftime(form) for day in DAYS], "dates")
            for form in ["%F", "%d.%m.%Y", "%m/%d/%y", "%b %d, %Y", "%d-%b-%y", "%FT%TZ", "%H:%d"]
        ],
        ("same", cycle(3.0), "the same"),
        ("nothing", cycle("NA", ""), "empty"),
        ("nested", cycle([1], [2]), "neither"),
    ],
)
def test_a_column_that_is_no_predictor_is_left_out_with_its_reason(name, values, reason):
    data = learn({name: values})
    assert data.preprocessing.feature_names == ["x"]
    assert reason in data.left_out[name]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", np.arange(1900, 1900 + ROWS)),
        ("acid", rng.permutation(9999)[:ROWS]),
        ("index", rng.normal(size=ROWS)),
        ("has_id", cycle(0, 1)),
        ("flag", cycle("TRUE", "false")),
    ],
)
def test_a_measurement_is_not_mistaken_for_an_identifier(name, values):
    assert learn({name: values}).preprocessing.feature_names == [name, "x"]


def test_a_column_that_the_user_names_is_kept():
    columns = {"n": np.arange(ROWS), "day": list(map(str, DAYS)), "store_id": cycle(4, 17, 4)}
    data = learn(columns, numeric=["N,day"], categorical=["store id"], drop=["x"])
    assert data.preprocessing.feature_names == ["n", "day", "store_id=17"]
    assert_array_equal(data.X[1], [1, (DAYS[1] - date(1970, 1, 1)).days, 1])


@pytest.mark.parametrize(
    "values",
    [
        cycle("1", "2", "3", "4+"),
        [f"{i % 40} kg" for i in range(ROWS)],
        cycle(*"123", *["some"] * 7),
    ],
)
def test_numbers_with_words_do_not_become_categories_unasked(values):
    with pytest.raises(ValueError, match=r"column 'size'.*--categorical 'size'"):
        learn({"size": values})
    assert learn({"size": values}, categorical=["size"]).X.shape[1] == len(set(values))


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (cycle("red", "Red ", "red", "blue", "", "N/A"), ["red", "(empty)", "blue"]),
        (cycle("02134", "10001"), ["02134", "10001"]),
        (cycle("AA", "Aa", "aa"), ["AA", "Aa", "aa"]),
        (cycle("EU", "AS", "NA", "AF"), ["AF", "AS", "EU", "NA"]),
        (cycle("none", "mild", "none"), ["none", "mild"]),
    ],
)
def test_levels(values, levels):
    assert learn({"c": values}).preprocessing.features[0].levels == levels


def test_many_levels_stay_sparse():
    data = learn({"c": [f"level {i % 60}" for i in range(ROWS)]})
    assert sparse.issparse(data.X)
    assert (data.X.shape, data.X.nnz) == ((ROWS, 60), 2 * ROWS - 2)


@pytest.mark.parametrize("levels", [3, 60])
def test_batches_are_transformed_as_the_whole_is(levels):
    columns = {"c": [f"level {i % levels}" for i in range(ROWS)], "z": cycle(1.0, None, 5.0)}
    data, frame = learn(columns), pl.DataFrame(BASE | columns)
    batches = [
        data.preprocessing.transform(Table.from_frame(frame[a:b]))[0]
        for a, b in [(0, 1), (1, 1), (1, 2), (2, ROWS)]
    ]
    stacked = sparse.vstack([sparse.csr_array(batch) for batch in batches])
    assert abs(stacked - sparse.csr_array(data.X)).max() == 0


def test_rows_without_target_or_weight_are_left_out_and_counted():
    data = learn({"y": [None, *BASE["y"][1:]], "w": [1, 0, None, *[2] * (ROWS - 3)]}, weights="w")
    assert_array_equal(data.X[:, 0], BASE["x"][3:])
    assert [note.split(" with")[0] for note in data.notes] == ["Left out 1 row", "Left out 2 rows"]
    with pytest.raises(ValueError, match="row 2, column 'w': '-1' is negative"):
        learn({"w": [1, -1, *[2] * (ROWS - 2)]}, weights="w")


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        (cycle("Yes", "no", "Yes", "yes"), ["no", "Yes"]),
        (cycle("+", "-"), ["+", "-"]),
        (cycle(True, False), ["false", "true"]),
        (cycle(1.0, -1.0), [-1, 1]),
        (cycle(0, 1, 2), [0, 1, 2]),
        (cycle(10, 25, 40), None),
        (cycle(*range(30)), None),
    ],
)
def test_the_target_decides_the_task(values, classes):
    data = learn({"y": values})
    assert (data.target.classes, len(data.y)) == (classes, ROWS)

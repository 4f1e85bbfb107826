"""`subgrad fit` and `predict` on many Parquet files, against the same rows in one file."""

import json

import numpy as np
import polars as pl
import pytest

from subgrad.cli import folders, main
from subgrad.tables import parquet, streaming

ROWS = 6000


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One file, and a folder of the same rows that is divided by region as Hive divides it."""
    rng, root = np.random.default_rng(0), tmp_path_factory.mktemp("files")
    size, region = rng.normal(50, 9, ROWS), np.repeat(["east", "north", "west"], ROWS // 3)
    price = 2 * size + 5 * (region == "west") + rng.standard_t(4, ROWS)
    frame = pl.DataFrame(
        {
            "line": np.arange(ROWS),
            "size": np.where(rng.random(ROWS) < 0.02, np.nan, size),
            "colour": np.where(np.arange(ROWS) == 4321, "rare", rng.choice(["a", "b"], ROWS)),
            "flag": np.arange(ROWS) == 77,
            "same": 1.5,
            "weight": rng.integers(0, 4, ROWS),
            "price": np.where(np.arange(ROWS) % 500, price, np.nan),
            "dear": np.where(price + rng.normal(0, 9, ROWS) > 120, "yes", "no"),
            "region": region,
        }
    )
    frame.write_parquet(root / "all.parquet")
    for (name,), part in frame.group_by("region"):
        (folder := root / "parts" / f"region={name}").mkdir(parents=True)
        for number, (start, length) in {2: (0, 1500), 3: (0, 0), 10: (1500, 500)}.items():
            part.drop("region").slice(start, length).write_parquet(folder / f"p.{number}.parquet")
    (root / "parts" / "_SUCCESS").touch()
    return root


@pytest.fixture
def _streamed(monkeypatch):
    """Make the files count as large: read in many batches, and judged by a small sample."""
    monkeypatch.setattr(folders, "_SMALL_CELLS", 0)
    monkeypatch.setattr(parquet, "_CELLS_PER_BATCH", 10_000)
    monkeypatch.setattr(streaming, "_SAMPLE_ROWS", 600)


@pytest.fixture
def run(capsys):
    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        return err if code else out

    return run


def assert_same_model(streamed, whole):
    assert streamed["status"] == "optimal"
    assert streamed["objective"] == pytest.approx(whole["objective"], rel=1e-6)
    assert streamed["coefficients"] == pytest.approx(whole["coefficients"], rel=1e-3, abs=1e-3)
    for key in ("rows_read", "rows_used", "left_out", "reference_levels", "classes"):
        assert streamed[key] == whole[key]


@pytest.mark.usefixtures("_streamed")
@pytest.mark.parametrize(
    "options",
    [
        "--target price --alpha 0.01 --weights weight",
        "--target dear --drop price --alpha 0.01 --balanced",
    ],
)
def test_a_streamed_fit_is_the_fit_to_one_file(run, files, options):
    streamed, whole = (
        json.loads(run("fit", files / name, "--json", *options.split()))
        for name in ("parts", "all.parquet")
    )
    assert_same_model(streamed, whole)
    assert streamed["passes"] < 12
    assert streamed["held_out"][0]["model"] == pytest.approx(whole["held_out"][0]["model"], rel=0.3)


def test_small_files_are_read_whole(run, files):
    many, one = (
        json.loads(run("fit", files / name, "--json", "--target", "price"))
        for name in ("parts/*/*.parquet", "all.parquet")
    )
    assert many == one


@pytest.mark.usefixtures("_streamed")
def test_fit_and_predict_on_a_cluster(run, files, tmp_path, client):
    on_cluster, model = ("--scheduler", client.scheduler.address), tmp_path / "model.json"
    asked = "--target", "price", "--json"
    outputs = "--out", model, "--report", tmp_path / "report.html"
    streamed = json.loads(run("fit", files / "parts", *asked, *outputs, *on_cluster))
    whole = json.loads(run("fit", files / "all.parquet", *asked, "--alpha", streamed["alpha"]))
    assert_same_model(streamed, whole)
    assert streamed["passes"] == 2

    expected = run("predict", model, files / "all.parquet", "--keep", "line")
    for where in ((), on_cluster):
        text = run("predict", model, files / "parts", "--keep", "line", *where)
        np.testing.assert_allclose(*(pl.read_csv(t.encode()) for t in (text, expected)))


@pytest.mark.usefixtures("_streamed")
def test_faults_in_a_folder_name_the_file(run, tmp_path):
    fit = "fit", tmp_path, "--target", "y"
    assert "no Parquet files" in run(*fit, code=2)
    good = pl.DataFrame({"x": np.sin(np.arange(5000)), "y": np.cos(np.arange(5000))})
    good.write_parquet(tmp_path / "a.parquet")
    assert "would overwrite" in run(*fit, "--out", tmp_path / "a.parquet", code=2)
    good.rename({"x": "z"}).write_parquet(bad := tmp_path / "b.parquet")
    assert "b.parquet has" in run(*fit, code=2)
    good.with_columns(good["x"].scatter(1234, np.inf)).write_parquet(bad)
    assert "b.parquet, row 1235" in run(*fit, code=2)
    bad.write_bytes(bad.read_bytes()[:-20])
    assert "b.parquet is not a complete Parquet file" in run(*fit, code=2)

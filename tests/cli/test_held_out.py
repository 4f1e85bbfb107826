"""No held-out figure knows anything of its own rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import subgrad as sg
from subgrad.cli import condensing, folders
from subgrad.cli.fitting import analyse
from subgrad.cli.models import Settings
from subgrad.estimators.dask_folds import DrawnFolds
from subgrad.tables import parquet
from subgrad.tables.learning import Selection

FOLDS = KFold(5, shuffle=True, random_state=0)


class Dummies(BaseEstimator):
    """A column for each level but the most common."""

    def fit(self, X, y=None):
        counts = X["zone"].value_counts().sort_index()
        self.levels_ = counts.index.drop(counts.idxmax()).to_numpy()
        return self

    def transform(self, X):
        return 1.0 * (X.to_numpy() == self.levels_)


def pipeline(model):
    numbers = SimpleImputer(keep_empty_features=True), ["a", "b", "rare"]
    columns = make_column_transformer(numbers, (Dummies(), ["zone"]))
    return make_pipeline(columns, StandardScaler(), model)


def lasso(alpha):
    return pipeline(linear_model.Lasso(alpha, tol=1e-12, max_iter=10**6))


def table(count, zones):
    """Many empty cells, levels of like frequency, and a column that some folds find constant."""
    rng = np.random.default_rng(count + zones)
    a, b, zone = rng.lognormal(size=count), rng.normal(size=count), rng.integers(zones, size=count)
    y = 2 * a - b + zone % 3 + rng.standard_t(3, count)
    frame = pd.DataFrame({"a": a, "b": b}).mask(rng.random((count, 2)) < 0.4)
    frame["rare"] = np.r_[0.1, 0.1, 0.1, 0.7, np.full(count - 4, np.nan)]
    return frame.assign(zone=[f"zone {k:02}" for k in zone], y=y)


def error(frame, model, cv=FOLDS):
    return frame["y"] - cross_val_predict(model, frame, frame["y"], cv=cv)


@pytest.mark.parametrize("zones", [3, 25], ids=["dense", "sparse"])
@pytest.mark.parametrize("options", ["", "--alpha 0.1"])
def test_the_score_is_that_of_a_pipeline(subgrad, zones, options):
    (frame := table(80, zones)).to_csv("t.csv", index=False)
    found = subgrad(f"fit t.csv -t y --json --tol 1e-12 {options}").json()
    expected = np.mean(error(frame, lasso(found["alpha"])) ** 2) ** 0.5
    assert found["held_out"][0]["model"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("count", "zones"), [(20_000, 3), (40_000, 25)], ids=["dense", "sparse"])
@pytest.mark.parametrize("options", ["", "--alpha 0.01"])
def test_a_tall_table_is_scored_as_a_pipeline_scores_its_rows(subgrad, count, zones, options):
    frame = table(count, zones).assign(b=lambda frame: frame["b"] + 1e6)
    frame.to_csv("t.csv", index=False)
    found = subgrad(f"fit t.csv -t y --json --tol 1e-8 {options}").json()
    model = lasso(found["alpha"]).set_params(lasso__precompute=True)
    expected = np.mean(error(frame, model) ** 2) ** 0.5
    assert found["held_out"][0]["model"] == pytest.approx(expected, rel=1e-9)
    coefficients = model.fit(frame, frame["y"])[-1].coef_ / model[-2].scale_
    assert list(found["coefficients"].values()) == pytest.approx(coefficients, abs=1e-6)


@pytest.mark.parametrize(
    "options", ["--weights w", "--no-intercept --no-standardize", "-m group-lasso --folds 2"]
)
def test_condensing_a_tall_table_changes_no_result(subgrad, monkeypatch, options):
    frame = table(20_000, 4).assign(w=np.arange(20_000) % 3 + 0.5)
    frame.loc[7, "a"] = 1e12
    frame.to_csv("t.csv", index=False)
    found = subgrad(f"fit t.csv -t y --json {options}").json()
    monkeypatch.setattr(condensing, "_FEWEST_ENTRIES", np.inf)
    expected = subgrad(f"fit t.csv -t y --json {options}").json()
    assert found["alpha"] == pytest.approx(expected["alpha"], rel=1e-9)
    assert found["held_out"][0]["model"] == pytest.approx(expected["held_out"][0]["model"], 1e-6)


def test_hubers_delta_is_learned_in_each_fold(subgrad):
    (frame := table(80, 3)).to_csv("t.csv", index=False)
    found = subgrad("fit t.csv -t y --json --tol 1e-10 --model huber").json()
    model = pipeline(sg.HuberRegression(alpha=found["alpha"], tol=1e-10))
    assert found["held_out"][0]["model"] == pytest.approx(error(frame, model).abs().mean(), 1e-4)


def test_classes_are_balanced_in_each_fold(subgrad):
    frame = table(83, 3)
    frame["y"] = y = frame["y"] > frame["y"].quantile(0.85)
    frame.to_csv("t.csv", index=False)
    options = "-m logistic -C 1 --balanced --no-standardize"
    found = subgrad(f"fit t.csv -t y --json --tol 1e-12 {options}").json()
    model = pipeline(linear_model.LogisticRegression(class_weight="balanced", tol=1e-10))
    model.set_params(standardscaler=None)
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    shares = cross_val_predict(model, frame, y, cv=cv, method="predict_proba")
    expected = metrics.log_loss(y, shares, sample_weight=1 / y.map(y.value_counts()))
    assert found["held_out"][1]["model"] == pytest.approx(expected, rel=1e-5)


def test_a_streamed_table_keeps_its_folds_and_its_sample_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_SMALL_CELLS", 0)
    monkeypatch.setattr(parquet, "_CELLS_PER_BATCH", 500)
    frame = table(300, 6)
    frame.loc[[50, 170], "y"] = np.nan
    frame.to_parquet(tmp_path / "t.parquet")
    settings = Settings(tol=1e-10)
    data = folders.prepare_files(str(tmp_path), "y", None, settings, Selection(), False)
    analysis, frame = analyse(data, settings, True), frame.dropna(subset="y")
    model, search = lasso(analysis.strength), analysis.search

    in_sample = np.isin(frame.index + 1, data.rows)
    model.fit(frame[~in_sample], frame["y"][~in_sample])
    expected = metrics.root_mean_squared_error(data.y, model.predict(frame[in_sample]))
    assert analysis.scores[0].model == pytest.approx(expected, rel=1e-5)

    fold = DrawnFolds().fold_of(np.arange(len(frame)))
    cv = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]
    expected = (error(frame, model, cv) ** 2).groupby(fold).mean()
    np.testing.assert_allclose(-search.scores_[:, search.best_index_], expected, rtol=1e-5)

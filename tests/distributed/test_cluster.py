"""Fits on two worker processes, against the same fits in memory and against CVXPY."""

import gc
import os
import threading
import time
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from reference import Reference
from sklearn.base import clone

import subgrad as sg

ROWS, WIDTH = 60_000, 8
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, WIDTH)) @ np.triu(np.full((WIDTH, WIDTH), 0.5)) + 3
Y = X[:, 0] - X[:, 3] + rng.standard_t(3, ROWS)
TARGETS = {"numbers": Y, "two": Y > 0, "three": np.digitize(Y, [-1, 1])}

# Each with its target, and the most passes that it may take.
MODELS = [
    (sg.Lasso(0.01), "numbers", 1),
    (sg.ElasticNet(0.01, positive=True), "numbers", 1),
    (sg.GroupLasso(0.05, groups=[0, 0, 1, 1, 2, 2, 3, 3]), "numbers", 1),
    (sg.Lasso(0), "numbers", 5),
    (sg.HuberRegression(), "numbers", 10),
    (sg.HuberRegression(1.0, 0.01), "numbers", 10),
    (sg.LogisticRegression(), "two", 10),
    (sg.LogisticRegression(0.002, l1_ratio=1), "two", 10),
    (sg.LogisticRegression(), "three", 10),
    (sg.QuantileRegressor(0.8), "numbers", 7),
    (sg.LinearSVC(), "two", 7),
    (sg.LinearSVC(loss="squared_hinge"), "two", 12),
]


def assert_same_optimum(fitted, expected):
    ours, theirs = fitted.result_, expected.result_
    assert ours.status == "optimal"
    assert ours.fun == pytest.approx(theirs.fun, rel=1e-6)
    assert ours.lower_bound <= theirs.fun * (1 + 1e-12)
    assert theirs.lower_bound <= ours.fun * (1 + 1e-12)


@pytest.mark.parametrize(("model", "target", "passes"), MODELS, ids=str)
def test_each_loss_matches_memory_in_few_passes(cluster, model, target, passes):
    y = TARGETS[target]
    chunked = da.from_array(X, (16_000, 5)).persist(), da.from_array(y, 25_000).persist()
    fitted = clone(model).fit(*chunked)
    assert_same_optimum(fitted, clone(model).fit(X, y))
    reached = Reference(fitted, X, y).objective(fitted.coef_, fitted.intercept_)
    assert fitted.result_.fun == pytest.approx(reached, rel=1e-10)
    assert fitted.result_.info["passes"] <= passes, fitted.result_.info


def test_a_cross_validated_lasso_takes_two_passes_over_parquet(cluster, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(y=Y)
    dd.from_pandas(frame, 5).to_parquet(tmp_path, compute_kwargs={"scheduler": "sync"})
    table = dd.read_parquet(tmp_path)
    fitted, expected = sg.LassoCV().fit(table.drop(columns="y"), table["y"]), sg.LassoCV().fit(X, Y)
    np.testing.assert_allclose(fitted.mse_path_, expected.mse_path_, rtol=1e-6)
    assert_same_optimum(fitted, expected)
    assert fitted.result_.info["passes"] == 2
    assert fitted.result_.info["bytes_moved"] < X.nbytes / 50
    predictions = fitted.predict(table.drop(columns="y"))
    np.testing.assert_allclose(predictions.compute(), expected.predict(X), atol=1e-6)


@pytest.mark.parametrize(
    "model", [sg.LogisticRegression(class_weight="balanced"), sg.LinearSVC(0.1)], ids=repr
)
def test_empty_partitions_absent_classes_and_mixed_chunks(cluster, model):
    order = np.argsort(TARGETS["three"][:3000])
    rows, y, weights = X[order], TARGETS["three"][order], np.arange(3000) % 3
    chunked = da.from_array(rows, ((0, 700, 0, 1, 1299, 1000, 0), 3))
    labels, counts = dd.from_pandas(pd.Series(y), 3), da.from_array(weights, 1700)
    fitted = clone(model).fit(chunked, labels, counts)
    assert_same_optimum(fitted, clone(model).fit(rows, y, weights))
    assert fitted.classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("model", "target"), [(sg.LogisticRegression(), "two"), (sg.QuantileRegressor(), "numbers")]
)
def test_folds_and_values_share_their_passes(cluster, model, target):
    rows, y = X[:4000], TARGETS[target][:4000]
    search = sg.PathCV(model, 3, n_values=20)
    fitted, expected = clone(search).fit(da.from_array(rows, (2000, -1)), y), search.fit(rows, y)
    np.testing.assert_allclose(fitted.mean_scores_, expected.mean_scores_, rtol=1e-3)
    np.testing.assert_allclose(fitted.path_.objectives, expected.path_.objectives, rtol=2e-6)
    assert fitted.result_.info["passes"] < 4 * 20  # under one for each fit


def test_a_fold_that_fails_ends_the_others():
    def scorer(*_):
        raise ZeroDivisionError

    search = sg.PathCV(sg.LogisticRegression(), n_values=20, scoring=scorer)
    with pytest.raises(ZeroDivisionError):
        search.fit(da.from_array(X[:500], (250, -1)), Y[:500] > 0)
    for thread in threading.enumerate():
        if thread.name == "subgrad-lockstep":
            thread.join(30)
            assert not thread.is_alive()


def test_a_fit_leaves_nothing_on_the_cluster(cluster):
    model = sg.LogisticRegression().fit(da.from_array(X, (20_000, -1)), Y > 0)
    gc.collect()
    for _ in range(1000):
        if not any("subgrad" in str(key) for key in cluster.cluster.scheduler.tasks.copy()):
            break
        time.sleep(0.01)
    else:
        pytest.fail("blocks are still held")
    assert model.result_.success


def test_a_worker_that_dies_in_mid_fit_changes_nothing(cluster, tmp_path):
    """The worker that loads one block for the second time dies, and loses what it held."""

    def load(folder, block, block_id):
        if block_id[0] == 3:
            with (folder / "loads").open("a") as log:
                log.write("x")
            if (folder / "loads").read_text() == "xx":
                os._exit(1)
        return block

    before = set(cluster.run(os.getpid).values())
    fragile = da.from_array(X, (15_000, -1)).map_blocks(partial(load, tmp_path), meta=X[:0])
    model = sg.LogisticRegression(0.002, l1_ratio=1)
    fitted = clone(model).fit(fragile, Y > 0)
    cluster.wait_for_workers(2, timeout=40)
    assert set(cluster.run(os.getpid).values()) != before
    expected = clone(model).fit(da.from_array(X, (15_000, -1)), Y > 0)
    np.testing.assert_array_equal(fitted.coef_, expected.coef_)
    assert_same_optimum(fitted, clone(model).fit(X, Y > 0))

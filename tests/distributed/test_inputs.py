"""Every kind of Dask input gives the fit that the same rows give in memory."""

import warnings
from itertools import pairwise
from uuid import uuid4

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from random_problems import random_problem
from reference import Reference
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import subgrad as sg

rng = np.random.default_rng(1)
X = rng.normal(size=(600, 6)) * (rng.random((600, 6)) < 0.6)
Y = X[:, 0] - 2 * X[:, 3] + rng.normal(size=600)
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1.5])]
WEIGHTS = rng.integers(0, 4, 600).astype(float)
FRAME = pd.DataFrame(X, columns=list("abcdef"))
UNEVEN = (0, 250, 0, 1, 349, 0)


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def chunked(values, rows=170, columns=-1):
    return da.from_array(values, (rows, columns)[: values.ndim], asarray=False)


def in_blocks(matrix, edges):
    parts = [matrix[start:stop] for start, stop in pairwise(edges)]
    name, chunks = f"X-{uuid4()}", (tuple(np.diff(edges).tolist()), matrix.shape[1:])
    graph = {(name, i, 0): part for i, part in enumerate(parts)}
    return da.Array(graph, name, chunks, meta=matrix[:0, :0])


def of_unknown_lengths(values, rows):
    return chunked(values, rows)[chunked(np.ones(len(values), bool), rows)]


def assert_same_fit(fitted, expected):
    assert fitted.result_.status == "optimal"
    assert fitted.result_.fun == pytest.approx(expected.result_.fun, rel=1e-6)
    np.testing.assert_allclose(fitted.coef_, expected.coef_, rtol=5e-3, atol=5e-3)


LAYOUTS = {
    "empty blocks": lambda y: (chunked(X, UNEVEN), chunked(y, UNEVEN)),
    "other chunks": lambda y: (chunked(X, UNEVEN, 4), chunked(y, (0, 100, 0, 500))),
    "local y": lambda y: (chunked(X), y.tolist()),
    "column y": lambda y: (chunked(X), chunked(y[:, None], 77)),
    "fortran": lambda y: (chunked(X).map_blocks(np.asfortranarray), y),
    "sparse": lambda y: (chunked(X, UNEVEN, 4).map_blocks(sp.csc_matrix), chunked(y)),
    "unknown": lambda y: (of_unknown_lengths(X, 200), of_unknown_lengths(y, (100, 200, 300))),
    "frames": lambda y: (dd.from_pandas(FRAME, 4), dd.from_pandas(pd.Series(y), 7)),
    "frame and array": lambda y: (dd.from_pandas(FRAME, 4), chunked(y, (10, 20, 30, 540))),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("model", "y"), [(sg.Lasso(0.05), Y), (sg.LogisticRegression(), LABELS)])
def test_any_chunking(layout, model, y):
    given = LAYOUTS[layout](y)
    fitted = clone(model).fit(*given, sample_weight=chunked(WEIGHTS, 333))
    expected = clone(model).fit(X, y, sample_weight=WEIGHTS)
    assert_same_fit(fitted, expected)
    assert fitted.score(*given, WEIGHTS) == pytest.approx(expected.score(X, y, WEIGHTS), abs=1e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_score_of_several_quantiles(layout):
    given = LAYOUTS[layout](Y)
    local = X if isinstance(given[0], da.Array) else FRAME
    model = sg.QuantileRegressor([0.2, 0.9]).fit(local, Y)
    expected = model.score(local, Y, WEIGHTS)
    assert model.score(*given, WEIGHTS) == pytest.approx(expected, abs=1e-5)


def test_columns_of_a_shuffled_frame_stay_together():
    table = dd.from_pandas(FRAME.assign(y=Y), 5).shuffle("a")
    table = table[table.b > -1]
    fitted = sg.Lasso(0.05).fit(table[list("abcdef")], table.y)
    assert_same_fit(fitted, sg.Lasso(0.05).fit(X[X[:, 1] > -1], Y[X[:, 1] > -1]))
    assert fitted.feature_names_in_.tolist() == list("abcdef")


def test_frames_from_separate_files_are_matched_by_position(tmp_path):
    dd.from_pandas(FRAME, 8).to_parquet(tmp_path / "X")
    dd.from_pandas(FRAME.assign(y=Y), 8).to_parquet(tmp_path / "y")
    given = dd.read_parquet(tmp_path / "X"), dd.read_parquet(tmp_path / "y")["y"]
    assert_same_fit(sg.Lasso(0.05).fit(*given), sg.Lasso(0.05).fit(X, Y))


@pytest.mark.parametrize("class_weight", [None, "balanced", {"low": 3.0, "mid": 0.5}])
def test_classes_that_most_partitions_lack(class_weight):
    order, model = np.argsort(LABELS), sg.LogisticRegression(class_weight=class_weight)
    fitted = clone(model).fit(chunked(X[order], 90), chunked(LABELS[order], 90))
    assert_same_fit(fitted, clone(model).fit(X, LABELS))
    assert fitted.classes_.tolist() == ["low", "mid", "top"]


def test_huge_means_and_constant_columns_cost_no_accuracy():
    far = np.column_stack([X + 1e9, np.full(600, 0.1)])
    fitted, expected = (
        sg.Lasso(0.01).fit(chunked(far, 70), Y + 1e8),
        sg.Lasso(0.01).fit(far, Y + 1e8),
    )
    assert fitted.result_.fun == pytest.approx(expected.result_.fun, rel=1e-10)
    assert fitted.coef_[-1] == 0


@pytest.mark.parametrize("model", [sg.Lasso(0.1), sg.HuberRegression(1.0, 0.1)])
def test_many_sparse_columns_go_through_a_working_set(model):
    wide = sp.random_array((600, 9000), density=0.004, format="csr", rng=0)
    wide = sp.hstack([wide, sp.csr_array(X)], format="csr")
    joined = in_blocks(wide, [0, 200, 400, 600])
    assert_same_fit(clone(model).fit(joined, Y), clone(model).fit(wide, Y))
    with pytest.raises(ValueError, match="9,006 coefficients at once"):
        clone(model).set_params(l1_ratio=0).fit(joined, Y)


@pytest.mark.parametrize("seed", range(25))
def test_random_problems_keep_their_certificates(seed):
    problem, cuts = random_problem(seed), np.random.default_rng(seed)
    edges = [0, *np.sort(cuts.integers(len(problem.y), size=2)), len(problem.y)]
    rows = sp.csr_matrix(problem.X) if sp.issparse(problem.X) else problem.X
    given = in_blocks(rows, edges), problem.y, problem.sample_weight
    reference = Reference(problem.estimator, *problem.data)
    fitted = clone(problem.estimator).fit(*given)
    optimum = reference.check(fitted)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        reference.check(fitted.set_params(max_iter=1).fit(*given), optimum)


@pytest.mark.parametrize(
    ("search", "y"),
    [
        (sg.LassoCV(alphas=8, cv=7, standardize=True), Y),
        (sg.LassoCV(alphas=8, fit_intercept=False), Y),
        (
            sg.ElasticNetCV(
                alphas=5, l1_ratio=[0.2, 0.9], cv=KFold(3, shuffle=True, random_state=0)
            ),
            Y,
        ),
        (sg.LassoCV(alphas=5, cv=ShuffleSplit(2, random_state=0), scoring="r2"), Y),
        (sg.LassoCV(alphas=5, cv=GroupKFold(3)), Y),
        (sg.PathCV(sg.HuberRegression(), 3, n_values=3), Y),
        (sg.PathCV(sg.LogisticRegression(l1_ratio=1), 7, n_values=2), LABELS),
        (sg.PathCV(sg.LogisticRegression(), 2, values=[0.01, 1], scoring="f1_macro"), LABELS),
    ],
)
def test_cross_validation_has_the_folds_and_scores_that_it_has_in_memory(search, y):
    groups = np.arange(600) % 11 if isinstance(search.cv, GroupKFold) else None
    fitted = clone(search).fit(chunked(X, UNEVEN), chunked(y), WEIGHTS, groups)
    expected = clone(search).fit(X, y, WEIGHTS, groups)
    np.testing.assert_allclose(fitted.values_, expected.values_, rtol=1e-6)
    np.testing.assert_allclose(fitted.scores_, expected.scores_, rtol=1e-4)
    assert_same_fit(fitted, expected)


def test_a_path_matches_memory():
    model = sg.Lasso(penalty_weights=[0, 1, 1, 2, 1, 1])
    path, expected = (sg.regularization_path(model, x, Y, n_values=9) for x in (chunked(X), X))
    np.testing.assert_allclose(path.objectives, expected.objectives, rtol=1e-6)
    assert set(path.statuses) == {"optimal"}


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_predictions_are_lazy_and_outlive_a_refit(method):
    model, loads = sg.LogisticRegression().fit(X, LABELS), []
    watched = chunked(X, UNEVEN, 4).map_blocks(lambda block: loads.append(1) or block, meta=X[:0])
    expected, lazy = getattr(model, method)(X), getattr(model, method)(watched)
    model.fit(X, Y > 0)
    assert not loads
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert lazy.compute().ravel().tolist() == pytest.approx(expected.ravel().tolist())


def spoiled(values, place, value=np.nan):
    values = values.copy()
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (sg.Lasso(), (spoiled(X, (175, 2)), Y), "partition 1: X contains NaN in row 5, column 2"),
        (
            sg.Lasso(),
            (X, spoiled(Y, 341, np.inf)),
            "partition 2: y contains infinity at position 1",
        ),
        (sg.Lasso(), (X * 1e200, Y), "too large to square"),
        (sg.Lasso(), (X, Y[1:]), "X has 600 rows and y has 599"),
        (sg.Lasso(), (X, None), "requires y"),
        (sg.Lasso(), (X[:, 0], Y), "rows and columns"),
        (sg.Lasso(), (X[:0], Y[:0]), "no rows"),
        (sg.Lasso(), (X, Y, 0 * WEIGHTS), "Every sample weight is zero"),
        (sg.Lasso(), (X, Y, -WEIGHTS), "must not be negative"),
        (sg.LogisticRegression(), (X, Y), "continuous"),
        (sg.LogisticRegression(), (X, LABELS, LABELS == "mid"), "only one class.*'mid'"),
    ],
)
def test_bad_input_names_its_cause(model, given, message):
    with pytest.raises(ValueError, match=message):
        model.fit(chunked(given[0]), *given[1:])


def test_a_frame_with_other_columns_is_refused_before_anything_is_computed():
    model = sg.Lasso().fit(dd.from_pandas(FRAME, 2), Y)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(dd.from_pandas(FRAME[list("bacdef")], 2))

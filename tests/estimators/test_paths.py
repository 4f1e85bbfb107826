"""Paths and cross-validation, against CVXPY and against plain loops over single fits."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import Reference
from sklearn import linear_model
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)

import subgrad as sg

MODELS = {
    "Lasso": sg.Lasso(),
    "standardised net": sg.ElasticNet(standardize=True),
    "free columns": sg.Lasso(penalty_weights=[0, 0, 3, *[1] * 9]),
    "positive": sg.Lasso(positive=True, fit_intercept=False),
    "sparse group": sg.GroupLasso(groups=np.arange(12) % 4, group_ratio=0.6),
    "Huber": sg.HuberRegression(delta=0.5),
    "logistic": sg.LogisticRegression(l1_ratio=1),
    "multinomial": sg.LogisticRegression(l1_ratio=0.7),
}


def data(name="Lasso", rows=60, columns=12):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X[:, :4] @ [1, -1, 0.5, 2] + rng.normal(size=rows)
    cuts = {"logistic": [0], "multinomial": [-1, 1]}.get(name)
    return X * rng.uniform(0.3, 3, columns) + 1, y if cuts is None else np.digitize(y, cuts)


def at(model, value, **options):
    return clone(model).set_params(**{"C" if is_classifier(model) else "alpha": value}, **options)


def assert_path_is_proved(model, path, X, y, weights=None):
    for value, coef, intercept, gap in zip(
        path.values, path.coefs, path.intercepts, path.gaps, strict=True
    ):
        reference = Reference(at(model, value), X, y, weights)
        reached = reference.objective(coef, intercept)
        assert reached - gap <= reference.optimum() * (1 + 1e-9)
        assert 0 <= gap <= 1e-6 * reached


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", MODELS)
def test_a_path_is_proved_and_starts_where_the_first_column_enters(name, layout):
    model, (X, y), weights = MODELS[name], data(name), np.arange(60) % 3
    path = sg.regularization_path(model, layout(X), y, n_values=4, sample_weight=weights)
    assert_path_is_proved(model, path, X, y, weights)
    penalised = slice(2 if name == "free columns" else 0, None)
    np.testing.assert_allclose(path.coefs[0][..., penalised], 0, atol=1e-9)
    weaker = path.values[0] * (1.02 if is_classifier(model) else 0.98)
    assert at(model, weaker).fit(X, y, sample_weight=weights).coef_[..., penalised].any()
    assert not hasattr(model, "coef_")


def test_a_long_path_on_wide_data_matches_lars():
    X, y = data(rows=40, columns=500)
    X, y = X - X.mean(axis=0), y - y.mean()
    path = sg.regularization_path(sg.Lasso(tol=1e-10), X, y, ratio=1e-3)
    knots, _, coefs = linear_model.lars_path(X, y, method="lasso")
    expected = [np.interp(path.values, knots[::-1], row[::-1]) for row in coefs]
    np.testing.assert_allclose(path.values, np.geomspace(knots[0], knots[0] / 1000, 100))
    np.testing.assert_allclose(path.coefs, np.transpose(expected), atol=1e-4)


def test_given_values_may_be_in_any_order_repeat_and_reach_zero():
    values = [0.1, 0, 50, 0.1, 1]
    path = sg.regularization_path(sg.Lasso(), *data(), values)
    assert sorted(path.values) == sorted(values)
    assert_path_is_proved(sg.Lasso(), path, *data())


@pytest.mark.parametrize("name", ["Lasso", "logistic"])
def test_a_ridge_path_chooses_its_own_values(name):
    model = clone(MODELS[name]).set_params(l1_ratio=0)
    path = sg.regularization_path(model, *data(name), n_values=4)
    assert_path_is_proved(model, path, *data(name))
    assert np.linalg.norm(path.coefs[0]) < 0.1 * np.linalg.norm(path.coefs[-1])


@pytest.mark.parametrize(
    ("name", "cv", "scoring"),
    [
        ("Lasso", TimeSeriesSplit(3), "neg_mean_squared_error"),
        ("standardised net", KFold(3), "r2"),
        ("sparse group", ShuffleSplit(2, random_state=0), "neg_mean_absolute_error"),
        ("Huber", KFold(3), lambda model, X, y: -abs(model.predict(X) - y).max()),
        ("logistic", KFold(3), "roc_auc"),
        ("multinomial", KFold(3), "neg_log_loss"),
    ],
)
def test_scores_equal_those_of_separate_fits(name, cv, scoring):
    model, (X, y) = clone(MODELS[name]).set_params(tol=1e-10), data(name)
    values = [0.3, 1, 3] if is_classifier(model) else [0.5, 0.1, 0.02]
    search = sg.PathCV(model, values=values, cv=cv, scoring=scoring).fit(X, y)
    score = get_scorer(scoring)
    expected = [
        [score(at(model, v).fit(X[train], y[train]), X[test], y[test]) for v in search.values_]
        for train, test in cv.split(X)
    ]
    np.testing.assert_allclose(search.scores_, expected, rtol=1e-3)
    np.testing.assert_allclose(search.mean_scores_, search.scores_.mean(axis=0))
    assert search.best_value_ == search.values_[search.mean_scores_.argmax()]
    best = search.best_estimator_
    Reference(at(model, search.best_value_), X, y).check(best)
    np.testing.assert_array_equal(search.predict(X), best.predict(X))


@pytest.mark.parametrize("name", ["Lasso", "logistic"])
def test_the_one_standard_error_rule_takes_the_simplest_model_within_reach(name):
    search = sg.PathCV(MODELS[name], n_values=30, rule="1se").fit(*data(name))
    np.testing.assert_allclose(search.score_errors_, search.scores_.std(axis=0, ddof=1) / 5**0.5)
    best = search.mean_scores_.argmax()
    within = search.values_[
        search.mean_scores_ >= (search.mean_scores_ - search.score_errors_)[best]
    ]
    assert len(within) > 1
    assert search.best_value_ == (within.min() if name == "logistic" else within.max())


def test_a_splitter_gets_the_rows_groups():
    (X, y), groups = data(), np.arange(60) % 6
    folds = list(GroupKFold(3).split(X, y, groups))
    search = sg.PathCV(sg.Lasso(), n_values=5, cv=GroupKFold(3)).fit(X, y, groups=groups)
    expected = sg.PathCV(sg.Lasso(), n_values=5, cv=folds).fit(X, y)
    np.testing.assert_allclose(search.scores_, expected.scores_)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
@pytest.mark.parametrize("shape", [(200, 8), (40, 60)], ids=["tall", "wide"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_familiar_names_stand_in_for_scikit_learns(name, shape, weighted):
    (X, y), alphas = data("Lasso", *shape), np.geomspace(2, 0.05, 12)
    weights = 1.0 + np.arange(len(y)) % 3 if weighted else None
    ours, theirs = (
        getattr(library, name)(alphas=alphas, tol=1e-10, max_iter=100_000).fit(X, y, weights)
        for library in (sg, linear_model)
    )
    assert ours.alpha_ == theirs.alpha_
    for attribute in ("alphas_", "mse_path_", "coef_", "intercept_"):
        np.testing.assert_allclose(
            getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-3, atol=1e-4
        )


def test_folds_of_tall_data_survive_huge_means_and_a_wild_row():
    X, y = data(rows=300, columns=5)
    X[0, 0], y[0] = 1e9, 1e9  # It dwarfs the rest of any sum from which its fold is subtracted.
    X, alphas, cv = X + 1e7, [0.5, 0.01], KFold(3)
    errors = sg.LassoCV(alphas=alphas, cv=cv, tol=1e-10).fit(X, y).mse_path_[:, 0]
    train, test = next(cv.split(X))
    fits = [sg.Lasso(alpha, tol=1e-10).fit(X[train], y[train]) for alpha in alphas]
    expected = [np.mean((fit.predict(X[test]) - y[test]) ** 2) for fit in fits]
    np.testing.assert_allclose(errors, expected, rtol=1e-3)


def test_the_best_huber_estimator_can_be_refitted():
    best = sg.PathCV(sg.HuberRegression(), values=[1, 0.5]).fit(*data()).best_estimator_
    assert clone(best).fit(*data()).result_.fun == pytest.approx(best.result_.fun, rel=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_each_training_fold_balances_its_own_classes(classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 3))
    y = np.digitize(X[:, 0] + rng.normal(size=90), [0.3, 1.2][: classes - 1])
    model = sg.LogisticRegression(class_weight="balanced", tol=1e-12)
    search = sg.PathCV(model, KFold(3), values=[0.5], scoring="neg_log_loss").fit(X, y)
    peer = linear_model.LogisticRegression(C=0.5, class_weight="balanced", tol=1e-10)
    expected = cross_val_score(peer, X, y, cv=KFold(3), scoring="neg_log_loss")
    np.testing.assert_allclose(search.scores_[:, 0], expected, rtol=1e-5)

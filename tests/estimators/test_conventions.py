"""The estimators keep scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from reference import Reference, assert_solved
from sklearn import linear_model
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

import subgrad as sg


@parametrize_with_checks(
    [
        sg.Lasso(),
        sg.ElasticNet(),
        sg.GroupLasso(),
        sg.HuberRegression(),
        sg.LogisticRegression(),
        sg.LassoCV(),
        sg.ElasticNetCV(),
        sg.PathCV(sg.Lasso(), n_values=10),
        sg.PathCV(sg.LogisticRegression(l1_ratio=1), n_values=5, cv=2),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
def test_regressors_stand_in_for_scikit_learns(name):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    ours = getattr(sg, name)().fit(X, y)
    theirs = getattr(linear_model, name)(tol=1e-13, max_iter=100_000).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-3)
    assert ours.coef_.shape == theirs.coef_.shape
    assert isinstance(ours.intercept_, float)
    assert ours.dual_gap_ == ours.result_.gap


@pytest.mark.parametrize("rows", [slice(50, None), slice(None)], ids=["binary", "multinomial"])
def test_the_classifier_stands_in_for_scikit_learns(rows):
    iris = load_iris()
    X, y = iris.data[rows], iris.target_names[iris.target[rows]]
    ours = sg.LogisticRegression(tol=1e-10).fit(X, y)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y)
    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), atol=1e-3, strict=True
        )
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5.0, 2: 0.5}])
def test_class_weights_multiply_the_rows_weights(class_weight):
    X, y = (part[30:] for part in load_iris(return_X_y=True))
    model = sg.LogisticRegression(class_weight=class_weight).fit(X, y)
    Reference(model, X, y, compute_sample_weight(class_weight, y)).check(model)


def test_a_pickled_fit_keeps_its_names_and_proof_but_not_the_data():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    model = sg.Lasso(0.1).fit(X, y)
    saved = pickle.dumps(model)
    restored = pickle.loads(saved)
    assert list(restored.feature_names_in_) == list(X.columns)
    assert restored.result_.lower_bound == model.result_.lower_bound
    assert len(saved) < X.to_numpy().nbytes / 2


def test_a_frame_of_mixed_types_equals_its_numbers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.random(30), "b": rng.integers(9, size=30), "c": np.arange(30) < 9}
    )
    y = pd.Series(rng.random(30) + frame["c"])
    expected = sg.Lasso(0.01).fit(frame.to_numpy(float), y.to_numpy()).coef_
    np.testing.assert_allclose(sg.Lasso(0.01).fit(frame, y).coef_, expected)


def test_a_warm_start_resumes_and_survives_changes():
    X, y = load_iris(return_X_y=True)
    model = sg.LogisticRegression(C=100, warm_start=True)
    cold = model.fit(X, y).result_.nit
    assert model.fit(X, y).result_.nit < cold
    assert_solved(model.set_params(positive=True, l1_ratio=1), X, y)
    assert_solved(model.set_params(fit_intercept=False), X, y)


def test_a_fit_that_misses_tol_warns_with_its_gap():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="gap"):
        model = sg.LogisticRegression(C=100, max_iter=1).fit(X, y)
    assert model.result_.status == "max_iter"
    Reference(model, X, y).check(model)


def test_hubers_own_delta_follows_the_units_and_ignores_outliers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = X @ [10, -20, 5] + rng.normal(size=200)
    y[:20] += 1000
    model = assert_solved(sg.HuberRegression(), X, y)
    np.testing.assert_allclose(model.coef_, [10, -20, 5], atol=0.3)
    rescaled = sg.HuberRegression().fit(X, 1e-6 * y + 3)
    np.testing.assert_allclose(rescaled.coef_, 1e-6 * model.coef_, rtol=1e-3)

"""Support vector machines, against CVXPY, LIBSVM and their definitions."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from reference import assert_solved
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import subgrad as sg


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def classification(rng, rows=120, columns=5, noise=1.0):
    X = rng.normal(size=(rows, columns))
    return X, np.sign(X[:, :3] @ [2, -1, 0.5] + noise * rng.normal(size=rows))


@parametrize_with_checks([sg.LinearSVC(), sg.LinearSVC(loss="squared_hinge"), sg.LinearSVR()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("epsilon", [None, 0.5])
def test_support_vectors_are_those_of_libsvm(rng, layout, epsilon):
    X, y = classification(rng)
    ours, theirs = sg.LinearSVC(), svm.SVC(kernel="linear", tol=1e-8)
    if epsilon:
        y = y + rng.normal(size=len(y))
        ours, theirs = sg.LinearSVR(1, epsilon), svm.SVR(kernel="linear", epsilon=epsilon, tol=1e-8)
    assert_solved(ours, layout(X), y)
    np.testing.assert_array_equal(ours.support_, np.sort(theirs.fit(X, y).support_))
    rebuilt = ours.dual_coef_ @ X[ours.support_]
    np.testing.assert_allclose(rebuilt, np.atleast_2d(ours.coef_), atol=1e-9)


@pytest.mark.parametrize("model", [sg.LinearSVC(), sg.LinearSVR()])
def test_a_model_keeps_no_copy_of_its_rows(rng, model):
    X = rng.normal(size=(2000, 30))
    model.fit(X, np.where(rng.random(2000) < 0.05, 1, -1))
    assert model.support_.size > 1000
    assert len(pickle.dumps(model)) < X.nbytes / 5


@pytest.mark.parametrize(
    "model",
    [
        sg.LinearSVC(0.1, l1_ratio=1),
        sg.LinearSVC(loss="squared_hinge"),
        sg.LinearSVC(0.1, l1_ratio=0.9, groups=[0, 0, 1, 2, 2]),
        sg.LinearSVR(),
        sg.LinearSVR(epsilon=0.3, l1_ratio=0.5, positive=True),
        sg.LinearSVR(epsilon=0.3, loss="squared_epsilon_insensitive"),
    ],
    ids=repr,
)
def test_losses_and_penalties(rng, model):
    X, y = classification(rng)
    assert_solved(model, X, y, rng.integers(4, size=len(y)))


class TestHardInputs:
    def test_the_intercept_is_not_penalised(self, rng):
        X, y = classification(rng)
        moved = assert_solved(sg.LinearSVC(), X + 1e4, y)
        np.testing.assert_allclose(moved.coef_, sg.LinearSVC().fit(X, y).coef_, atol=1e-8)

    def test_a_tube_that_holds_every_row(self, rng):
        model = sg.LinearSVR(epsilon=5).fit(*classification(rng))
        assert (model.result_.status, model.result_.fun, model.support_.size) == ("optimal", 0, 0)

    def test_hard_margin(self, rng):
        X, y = classification(rng, noise=0)
        model = assert_solved(sg.LinearSVC(1e6), X, y)
        assert (y * model.decision_function(X)).min() == pytest.approx(1)

    def test_repeated_rows_with_opposite_labels(self, rng):
        X, y = classification(rng)
        weights = rng.integers(3, size=150)
        assert_solved(sg.LinearSVC(), np.r_[X, X[:30]], np.r_[y, -y[:30]], weights)

    @pytest.mark.parametrize("model", [sg.LinearSVC(loss="l1"), sg.LinearSVR(loss="hinge")])
    def test_unknown_loss(self, rng, model):
        with pytest.raises(ValueError, match="loss must be"):
            model.fit(*classification(rng))


def test_each_class_is_fitted_against_the_rest():
    X, y = load_iris(return_X_y=True)
    model = sg.LinearSVC().fit(X, y)
    apart = [sg.LinearSVC().fit(X, y == label) for label in range(3)]
    np.testing.assert_allclose(model.coef_, [each.coef_[0] for each in apart], atol=1e-8)
    assert set(model.support_) == {row for each in apart for row in each.support_}


def test_class_weights_weigh_rows(rng):
    X, y = classification(rng)
    by_class = sg.LinearSVC(class_weight={-1: 1, 1: 4}).fit(X, y)
    np.testing.assert_allclose(by_class.coef_, sg.LinearSVC().fit(X, y, 2.5 + 1.5 * y).coef_)


@pytest.mark.parametrize("classes", [2, 3])
def test_cross_validation_scores_the_error_rate(classes):
    X, y = load_iris(return_X_y=True)
    y = y if classes == 3 else y == 2
    search = sg.PathCV(sg.LinearSVC(), cv=3, values=[0.3, 10]).fit(X, y)
    accuracies = cross_val_score(sg.LinearSVC(10), X, y, cv=3)
    np.testing.assert_allclose(search.scores_[:, 1], accuracies - 1, atol=1e-12)
    assert search.support_.size

"""Fits leave their inputs alone, share no state, and need little memory."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from random_problems import LAYOUTS, random_problem
from sklearn.base import clone

import subgrad as sg


@pytest.mark.parametrize("seed", range(20))
def test_inputs_are_unchanged(seed):
    problem = random_problem(seed)

    def snapshot():
        X = problem.X
        arrays = (X.data, X.indices, X.indptr) if sp.issparse(X) else X
        return pickle.dumps([arrays, problem.data[1:], problem.estimator.get_params()])

    before = snapshot()
    problem.estimator.fit(*problem.data).predict(problem.X)
    assert snapshot() == before


def test_fits_in_threads_equal_fits_in_turn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2500))  # Large enough for each fit to use threads of its own.
    y = X[:, :5].sum(axis=1) > 0
    models = [sg.Lasso(0.03), sg.LogisticRegression(C=0.1, l1_ratio=1)] * 3

    def fit(model):
        return clone(model).fit(X, y).coef_

    with ThreadPoolExecutor(len(models)) as pool:
        together = list(pool.map(fit, models))
    for model, coef in zip(models, together, strict=True):
        np.testing.assert_allclose(coef, fit(model), atol=1e-9)


def extra_memory(model, X, y):
    """The peak of what NumPy and Numba allocate in a fit, compiling aside."""
    clone(model).fit(X, y)
    tracemalloc.start()
    try:
        model.fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


MODELS = [sg.Lasso(0.05), sg.LogisticRegression(C=0.02, l1_ratio=1)]


@pytest.mark.parametrize("model", MODELS, ids=["Lasso", "logistic"])
@pytest.mark.parametrize("layout", ["C", "F", "float32"])
@pytest.mark.parametrize("shape", [(20_000, 200), (500, 8000)], ids=["tall", "wide"])
def test_extra_memory_is_less_than_x(model, layout, shape):
    X = LAYOUTS[layout](np.random.default_rng(0).random(shape) * 4 + 100)
    y = X[:, :5].sum(axis=1) > 510
    assert extra_memory(model, X, y) < X.nbytes


@pytest.mark.parametrize("model", MODELS, ids=["Lasso", "logistic"])
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_extra_memory_is_less_than_a_sparse_x(model, layout):
    X = LAYOUTS[layout](4 * sp.random_array((5000, 4000), density=0.05, rng=0))
    y = X @ (np.arange(4000) < 10) > 0
    assert extra_memory(model, X, y) < X.data.nbytes + X.indices.nbytes
    assert model.coef_.any()


@pytest.mark.parametrize("layout", [np.asarray, sp.csc_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_classes_fitted_side_by_side_match_those_fitted_alone(loss, layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 120))
    y = (X[:, :4] + rng.normal(size=(500, 4))).argmax(axis=1)
    model = sg.LinearSVC(C=0.05, loss=loss, l1_ratio=0.5)
    alone = sum(model.fit(layout(X), y == k).result_.fun for k in range(4))
    assert model.fit(layout(X), y).result_.fun == pytest.approx(alone, rel=2e-6)


def test_cross_validation_on_sparse_rows_that_are_worth_two_threads():
    rng = np.random.default_rng(0)
    X = sp.random_array((1500, 3000), density=0.1, rng=rng, format="csr")
    y = X[:, :5].sum(axis=1) + 0.1 * rng.normal(size=1500)
    chosen = sg.LassoCV(alphas=4, eps=0.2, cv=2).fit(X, y)
    alone = sg.Lasso(chosen.alpha_).fit(X.tocsc(), y)
    assert chosen.result_.fun == pytest.approx(alone.result_.fun, rel=2e-6)

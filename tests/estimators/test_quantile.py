"""Quantile regression, against CVXPY, HiGHS and its definition."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import Reference, assert_solved
from sklearn import linear_model
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import subgrad as sg


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def regression(rng, rows=150, columns=5):
    X = rng.normal(size=(rows, columns))
    return X, X[:, :3] @ [2, -1, 0.5] + rng.standard_t(2, rows)


@parametrize_with_checks([sg.QuantileRegressor(), sg.QuantileRegressor(0.4, alpha=0.01)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("quantile", "alpha"), [(0.5, 0), (0.1, 0), (0.8, 0.05)])
def test_finds_the_vertex_that_the_simplex_method_finds(rng, quantile, alpha):
    X, y = regression(rng, 151, 8)
    ours = sg.QuantileRegressor(quantile, alpha).fit(X, y)
    theirs = linear_model.QuantileRegressor(quantile=quantile, alpha=alpha).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


class TestHardInputs:
    def test_ties(self, rng):
        X = rng.integers(3, size=(200, 4)).astype(float)
        assert_solved(sg.QuantileRegressor(), X, X[:, 0] + rng.integers(3, size=200))

    @pytest.mark.parametrize("quantile", [0.001, 0.999])
    def test_extreme_quantiles(self, rng, quantile):
        assert_solved(sg.QuantileRegressor(quantile), *regression(rng, 300))

    def test_more_columns_than_rows(self, rng):
        model = assert_solved(sg.QuantileRegressor(0.3, 0.02), *regression(rng, 40, 150))
        assert np.count_nonzero(model.coef_) < 40

    @pytest.mark.parametrize("unit", [1e-8, 1e9])
    def test_units_of_y(self, rng, unit):
        X, y = regression(rng)
        assert_solved(sg.QuantileRegressor(0.75), X, unit * y)

    @pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, sp.csc_array])
    def test_collinear_columns(self, rng, layout):
        X, y = regression(rng)
        X = np.c_[X, X[:, 0], np.eye(3)[rng.integers(3, size=150)], np.zeros(150)]
        assert assert_solved(sg.QuantileRegressor(0.25), layout(X), y).coef_[-1] == 0

    @pytest.mark.parametrize("rows", [300, 6000])
    def test_nearly_collinear_columns(self, rng, rows):
        years = rng.uniform(1990, 2020, (rows, 1))
        y = np.sin(years[:, 0] / 5) + rng.normal(size=rows)
        raw, tidy = (
            sg.QuantileRegressor().fit(t ** [1, 2, 3, 4], y) for t in (years, years - 2005)
        )
        assert raw.result_.status == "optimal"
        assert raw.result_.fun == pytest.approx(tidy.result_.fun, rel=1e-6)

    @pytest.mark.parametrize("rows", [301, 20_001])
    def test_the_size_of_an_outlier_does_not_matter(self, rng, rows):
        X, y = regression(rng, rows)
        fits = [sg.QuantileRegressor().fit(X, np.r_[[size] * 3, y[3:]]) for size in (1e3, 1e10)]
        np.testing.assert_allclose(fits[1].coef_, fits[0].coef_, atol=1e-3)

    def test_exact_fit(self, rng):
        X = rng.normal(size=(50, 3))
        model = sg.QuantileRegressor(0.2).fit(X, X @ [1, 2, 3] + 4)
        assert model.result_.status == "optimal"
        np.testing.assert_allclose(model.coef_, [1, 2, 3], rtol=1e-12)

    @pytest.mark.parametrize("rows", [1, 30, 5000])
    def test_constant_target(self, rng, rows):
        model = sg.QuantileRegressor(0.9).fit(rng.normal(size=(rows, 3)), np.full(rows, 7.0))
        assert (model.result_.status, model.intercept_, model.coef_.any()) == ("optimal", 7, False)


class TestSeveralQuantiles:
    def test_each_is_its_own_fit(self, rng):
        X, y = regression(rng)
        together = sg.QuantileRegressor([0.9, 0.1], alpha=0.01).fit(X, y)
        apart = [sg.QuantileRegressor(q, alpha=0.01).fit(X, y) for q in (0.9, 0.1)]
        np.testing.assert_allclose(together.predict(X).T, [model.predict(X) for model in apart])
        assert together.result_.fun == pytest.approx(sum(model.result_.fun for model in apart))
        assert 0 < together.score(X, y) < 1

    def test_a_list_of_one_keeps_its_axis(self, rng):
        X, y = regression(rng)
        model = sg.QuantileRegressor([0.5]).fit(X, y)
        assert (model.coef_.shape, model.predict(X).shape) == ((1, 5), (150, 1))

    @pytest.mark.parametrize("quantile", [0, 1, -0.1, 50, "0.5", None, [], [0.5, 2], [[0.5]]])
    def test_bad_quantiles(self, rng, quantile):
        with pytest.raises(ValueError, match="quantile must be"):
            sg.QuantileRegressor(quantile).fit(*regression(rng))


class TestPaths:
    def test_starts_where_the_first_coefficient_enters(self, rng):
        X, y = regression(rng, 151)
        path = sg.regularization_path(sg.QuantileRegressor(0.3), X, y, n_values=2, ratio=0.98)
        assert np.count_nonzero(path.coefs, axis=1).tolist() == [0, 1]

    @pytest.mark.parametrize("shape", [(1200, 4), (40, 130)])
    def test_every_value_is_optimal(self, rng, shape):
        X, y = regression(rng, *shape)
        path = sg.regularization_path(sg.QuantileRegressor(0.7), X, y, n_values=12, ratio=0.05)
        assert set(path.statuses) == {"optimal"}
        for i in 3, 11:
            reference = Reference(sg.QuantileRegressor(0.7, path.values[i]), X, y)
            reached = reference.objective(path.coefs[i], path.intercepts[i])
            assert reached == pytest.approx(reference.optimum(), rel=1e-6)

    @pytest.mark.parametrize("quantile", [0.8, [0.2, 0.8]])
    def test_cross_validation_scores_the_pinball_loss(self, rng, quantile):
        X, y = regression(rng, 92)
        search = sg.PathCV(sg.QuantileRegressor(quantile), cv=2, values=[0.1, 0.03]).fit(X, y)
        train, test = next(KFold(2).split(X))
        fits = [sg.QuantileRegressor(q, 0.03).fit(X[train], y[train]) for q in np.ravel(quantile)]
        losses = [mean_pinball_loss(y[test], f.predict(X[test]), alpha=f.quantile) for f in fits]
        assert search.scores_[0, 1] == pytest.approx(-np.mean(losses), rel=1e-6)

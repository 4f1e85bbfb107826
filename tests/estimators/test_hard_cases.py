"""Inputs on which solvers are known to go wrong, each solved under default settings."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import Reference, assert_solved
from scipy.signal import lfilter
from sklearn.base import clone

import subgrad as sg


@pytest.fixture(params=[0, 1], ids="seed {}".format)
def rng(request):
    return np.random.default_rng(request.param)


def regression(rng, rows=80, columns=20, noise=0.5, correlation=0.5):
    X = lfilter([1], [1, -correlation], rng.normal(size=(rows, columns)))
    signal = X[:, rng.choice(columns, 4, replace=False)] @ [1.5, -1, 1, 0.5]
    return X, signal + noise * rng.normal(size=rows)


def classification(rng, rows=150, columns=8, noise=1.0):
    X, y = regression(rng, rows, columns, noise)
    return X, np.where(y > 0, 1, -1)


def sparse_regression(rng):
    X = sp.random_array((100, 30), density=0.15, format="csc", rng=rng)
    return X, X @ rng.normal(size=30) + 0.1 * rng.normal(size=100)


def alpha_max(X, y):
    return abs(X.T @ (y - y.mean())).max() / len(y)


class TestLasso:
    def test_tidy_data_gives_exact_zeros(self, rng):
        assert 4 <= np.count_nonzero(assert_solved(sg.Lasso(0.1), *regression(rng)).coef_) < 15

    def test_column_scales_span_eight_orders(self, rng):
        X, y = regression(rng)
        assert_solved(sg.Lasso(1e-3), X * np.logspace(-4, 4, 20), y)

    def test_huge_means(self, rng):
        X, y = regression(rng)
        assert_solved(sg.Lasso(0.05), X + np.logspace(4, 6, 20), y)

    def test_zero_constant_duplicated_and_negated_columns(self, rng):
        X, y = regression(rng)
        extra = np.c_[np.zeros(80), np.full(80, 0.1), X[:, :8], -X[:, 5:]]
        assert not assert_solved(sg.Lasso(0.02), np.c_[extra, X], y).coef_[:2].any()

    def test_no_penalty(self, rng):
        assert_solved(sg.Lasso(0), *regression(rng))

    @pytest.mark.parametrize("layout", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
    def test_no_penalty_on_full_one_hot_blocks(self, rng, layout):
        X = np.hstack([np.eye(k)[rng.integers(k, size=1500)] for k in range(2, 14)])
        assert_solved(sg.Lasso(0), layout(X), X @ rng.normal(size=90) + rng.normal(size=1500))

    def test_just_above_alpha_max(self, rng):
        X, y = regression(rng)
        model = assert_solved(sg.Lasso(alpha_max(X, y) * (1 + 1e-9)), X, y)
        assert not model.coef_.any()
        assert model.intercept_ == pytest.approx(y.mean(), abs=1e-14)

    def test_target_in_tiny_units(self, rng):
        X, y = regression(rng)
        assert_solved(sg.Lasso(4e-8), X, 1e-6 * y)

    def test_wide_correlated_and_weakly_penalised(self, rng):
        X, y = regression(rng, 40, 200, correlation=0.9)
        assert_solved(sg.Lasso(1e-4 * alpha_max(X, y)), X, y)

    def test_near_perfect_fit(self, rng):
        assert_solved(sg.Lasso(2e-4), *regression(rng, 60, 120, noise=0))

    def test_integer_weights_equal_repeated_rows(self, rng):
        (X, y), counts = regression(rng), rng.integers(4, size=80)
        weighted = assert_solved(sg.Lasso(0.05), X, np.where(counts, y, 1e6), counts)
        repeated = sg.Lasso(0.05).fit(X.repeat(counts, axis=0), y.repeat(counts))
        assert weighted.result_.fun == pytest.approx(repeated.result_.fun, rel=1e-6)

    def test_float32_with_large_means(self, rng):
        X, y = regression(rng, 200)
        assert_solved(sg.Lasso(0.01), (X + 1000).astype(np.float32), y.astype(np.float32))

    def test_sparse_with_64_bit_indices(self, rng):
        X, y = sparse_regression(rng)
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
        assert_solved(sg.Lasso(0.01), X, y)

    def test_sparse_with_unsorted_and_repeated_entries(self, rng):
        X, y = sparse_regression(rng)
        columns = np.arange(30).repeat(4 * np.diff(X.indptr))
        order = np.lexsort([rng.random(4 * X.nnz), columns])
        summands = (X.data[:, None] * rng.dirichlet(np.ones(4), X.nnz)).ravel()
        raw = sp.csc_array((summands[order], X.indices.repeat(4)[order], 4 * X.indptr), X.shape)
        assert_solved(sg.Lasso(0.01), raw, y)
        assert raw.nnz == 4 * X.nnz

    def test_pure_ridge_on_wide_data(self, rng):
        assert_solved(sg.ElasticNet(0.01, l1_ratio=0), *regression(rng, 40, 80))


class TestGroupLasso:
    GROUPS = np.arange(24) // 4

    def test_tidy_data_drops_whole_groups(self, rng):
        model = assert_solved(sg.GroupLasso(0.2, groups=self.GROUPS), *regression(rng, 80, 24))
        assert set(np.count_nonzero(model.coef_.reshape(6, 4), axis=1)) == {0, 4}

    def test_scales_differ_within_groups(self, rng):
        X, y = regression(rng, 100, 24)
        scales = np.tile(np.logspace(-2, 2, 4), 6)
        assert_solved(sg.GroupLasso(0.02, groups=self.GROUPS), X * scales, y)

    def test_one_hot_and_all_zero_groups_with_scattered_labels(self, rng):
        blocks = [np.eye(levels)[rng.integers(levels, size=120)] for levels in (5, 4, 5)]
        X, order = np.c_[*blocks, np.zeros((120, 3))], rng.permutation(17)
        y = X @ rng.normal(size=17) + 0.5 * rng.normal(size=120)
        groups = np.repeat([40, 7, -3, 12], [5, 4, 5, 3])
        assert_solved(sg.GroupLasso(0.01, groups=groups[order]), X[:, order], y)


class TestLogisticRegression:
    def test_tidy_data(self, rng):
        assert_solved(sg.LogisticRegression(l1_ratio=1), *classification(rng))

    def test_a_column_of_timestamps(self, rng):
        X, y = classification(rng)
        X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
        assert_solved(sg.LogisticRegression(), X, y)

    def test_large_means(self, rng):
        X, y = classification(rng)
        assert_solved(sg.LogisticRegression(l1_ratio=1), X + 100, y)

    def test_separable_classes_and_a_weak_penalty(self, rng):
        assert_solved(sg.LogisticRegression(C=1e5, l1_ratio=1), *classification(rng, 80, noise=0))

    def test_a_class_of_one_row(self, rng):
        X, y = rng.normal(size=(150, 8)), np.arange(150) == 17
        assert not assert_solved(sg.LogisticRegression(C=0.1, l1_ratio=1), X, y).coef_.any()


class TestHuberRegression:
    def test_a_few_outliers(self, rng):
        X, y = regression(rng, 150, 15)
        y[:8] += 30
        assert_solved(sg.HuberRegression(delta=1.35, alpha=0.02), X, y)

    def test_nearly_every_residual_in_the_linear_part(self, rng):
        X, y = regression(rng, 150, 8)
        assert_solved(sg.HuberRegression(delta=1.35, alpha=0.01), X, 3e5 + 4e4 * y)


@pytest.mark.parametrize("degree", [8, 12, 14])
@pytest.mark.parametrize(
    "model", [sg.Lasso(0), sg.HuberRegression(delta=0.1, alpha=0)], ids=["squared", "Huber"]
)
def test_raw_powers_fit_as_well_as_orthogonal_polynomials(model, degree):
    rng = np.random.default_rng(degree)
    t = rng.random(300)
    y = np.sin(9 * t) + 0.1 * rng.normal(size=t.size)
    model = clone(model).set_params(tol=1e-4)
    optimum = Reference(
        model, np.polynomial.legendre.legvander(2 * t - 1, degree)[:, 1:], y
    ).optimum()
    result = model.fit(t[:, None] ** np.arange(1, degree + 1), y).result_
    assert result.status == "optimal"
    assert result.lower_bound <= optimum * (1 + 1e-9)
    assert result.fun == pytest.approx(optimum, rel=1e-4)


@pytest.mark.parametrize("seed", [0, 1])
def test_nearly_sure_classes_on_wide_correlated_columns(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 1500)).cumsum(axis=1) * 10 ** rng.uniform(-2, 2, 1500)
    model = sg.LogisticRegression(C=1e3, l1_ratio=0.9).fit(X, y := np.arange(30) % 3)
    reference = Reference(model, X, y)
    assert model.result_.status == "optimal"
    reference.check(model, optimum=reference.objective(model.coef_, model.intercept_))


def test_a_warm_start_in_other_units_does_no_harm():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 5))
    y = np.digitize(X[:, :3].sum(axis=1) + rng.normal(size=300), [-1, 1])
    model = sg.LogisticRegression(l1_ratio=1, standardize=True, warm_start=True).fit(1e-6 * X, y)
    cold = clone(model).fit(1e3 * X + 1e3, y)
    assert model.fit(1e3 * X + 1e3, y).result_.fun == pytest.approx(cold.result_.fun, rel=2e-6)


def test_rare_classes_among_a_few_repeated_rows():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        count, classes = rng.integers(6, 40), rng.integers(3, 6)
        X = rng.integers(0, 2, (count, rng.integers(1, 5))) * 10.0 ** rng.integers(-1, 3)
        y = np.r_[np.arange(classes), rng.integers(0, classes, count - classes)]
        weights = rng.lognormal(sigma=2, size=count)
        model = sg.LogisticRegression(10 ** rng.uniform(-3, 3), rng.choice([0, 0.5, 1]))
        assert model.fit(X, y, weights).result_.status == "optimal", seed

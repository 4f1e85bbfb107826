"""The ways in which the engine for kinked losses copes with many rows or many columns.

Where CVXPY would take too long, a fit is judged by weak duality, worked out here from scratch.
"""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from random_problems import KINKED_LOSSES, LARGE, check, random_problem
from reference import Reference, assert_solved
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import subgrad as sg


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_proved(model, X, y, weights=None):
    """Check the duals of a default SVM, or of a quantile regression with an L1 penalty."""
    result = model.fit(X, y, sample_weight=weights).result_
    weights = np.ones(len(y)) if weights is None else weights
    u, w, residuals = result.dual, model.coef_.ravel(), y - model._scores(X)
    slopes, slack = X.T @ u, 1e-10 * (abs(X).T @ abs(u))
    if isinstance(model, sg.QuantileRegressor):
        q, shares = model.quantile, weights / weights.sum()
        lower, upper, bound = (q - 1) * shares, q * shares, u @ y
        objective = np.maximum(lower * residuals, upper * residuals).sum()
        objective += model.alpha * abs(w).sum()
        assert (abs(slopes) <= model.alpha + slack).all()
    else:
        tube, signs = (model.epsilon, 0) if isinstance(model, sg.LinearSVR) else (0, y)
        lower, upper = -model.C * weights * (signs <= 0), model.C * weights * (signs >= 0)
        losses = np.maximum(lower * (residuals + tube), upper * (residuals - tube)).clip(0)
        objective = losses.sum() + w @ w / 2
        bound = u @ y - tube * abs(u).sum() - slopes @ slopes / 2
    assert (u >= lower * (1 + 1e-12)).all()
    assert (u <= upper * (1 + 1e-12)).all()
    assert abs(u.sum()) <= 1e-11 * abs(u).sum() or not model.fit_intercept
    assert result.status == "optimal"
    assert result.fun == pytest.approx(objective, rel=1e-9)
    assert objective - bound <= 1.001e-6 * objective
    return model


def tall(rng, kind, rows=20_000):
    X = rng.normal(size=(rows, 6))
    if kind == "ties":
        X = rng.integers(2, size=X.shape).astype(float)
    if kind == "rare dummies":
        X[:, 3:] = rng.random((rows, 3)) < [2e-4, 1e-3, 1e-2]
    if kind == "outlying rows":
        X = rng.standard_t(1.5, X.shape)
    y = X @ [1, -1, 0, 3, -5, 2] + rng.standard_t(3, rows)
    order = np.argsort(y) if kind == "sorted" else np.arange(rows)
    return X[order], np.round(y) if kind == "ties" else y[order]


def text(rng, rows=400, columns=3000):
    X = sp.random_array((rows, columns), density=0.05, format="csr", rng=rng) / 7
    return X, np.sign(X @ rng.normal(size=columns) + 0.3 * rng.normal(size=rows))


@pytest.mark.parametrize("seed", [*range(30), 138, 6297, 6415, 20272, 20453])
def test_random_problems(seed):
    check(random_problem(seed, KINKED_LOSSES))


@pytest.mark.parametrize("seed", [20000, 21002, 21047, 22078, 22692, 30018, 30033, 30235, 30268])
def test_random_problems_that_rounding_once_foiled(seed):
    problem = random_problem(seed, KINKED_LOSSES, LARGE)
    assert problem.estimator.fit(*problem.data).result_.status == "optimal"


class TestManyRows:
    @pytest.mark.parametrize("kind", ["plain", "ties", "rare dummies", "outlying rows", "sorted"])
    @pytest.mark.parametrize(
        "model",
        [
            sg.QuantileRegressor(),
            sg.QuantileRegressor(0.999),
            sg.QuantileRegressor(0.2, alpha=0.01),
            sg.LinearSVC(),
            sg.LinearSVR(epsilon=1),
        ],
        ids=repr,
    )
    def test_kinds_of_table(self, rng, kind, model):
        X, y = tall(rng, kind)
        assert_proved(model, X, np.where(y > 1, 1, -1) if isinstance(model, sg.LinearSVC) else y)

    @pytest.mark.parametrize("layout", [np.asfortranarray, sp.csr_array, sp.csc_array])
    def test_layouts_with_zero_and_uneven_weights(self, rng, layout):
        X, y = tall(rng, "rare dummies")
        weights = rng.lognormal(sigma=2, size=len(y)) * (rng.random(len(y)) < 0.7)
        assert_proved(sg.QuantileRegressor(0.3), layout(X), y, weights)

    def test_a_rare_class_leaves_no_model(self, rng):
        X, y = rng.normal(size=(20_000, 10)), np.where(rng.random(20_000) < 0.01, 1, -1)
        model = assert_proved(sg.LinearSVC(), X, y)
        np.testing.assert_allclose(model.decision_function(X), -1, atol=1e-9)

    def test_separable_classes(self, rng):
        X = rng.normal(size=(20_000, 4))
        assert_proved(sg.LinearSVC(1e6), X, np.sign(X[:, 0] - X[:, 1]))

    def test_groups_and_bounds(self, rng):
        model = sg.QuantileRegressor(0.5, 0.05, groups=[0, 0, 1, 2, 2, 3], bounds=(-4, 0.5))
        assert assert_solved(model, *tall(rng, "plain", 3000)).coef_[2] == 0

    def test_runs_repeat_exactly(self, rng):
        X, y = tall(rng, "ties")
        first, second = (sg.QuantileRegressor(0.3).fit(X, y).coef_ for _ in range(2))
        np.testing.assert_array_equal(first, second)

    @pytest.mark.parametrize("moved", [0, 50])
    def test_warm_start_near_or_far(self, rng, moved):
        X, y = tall(rng, "plain")
        model = sg.QuantileRegressor(warm_start=True).fit(X, y)
        cold = model.n_iter_
        assert_proved(model, X, y + moved * X[:, 2])
        assert moved or model.n_iter_ < cold


class TestManyColumns:
    @pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array, sp.csr_array.toarray])
    @pytest.mark.parametrize("model", [sg.LinearSVC(), sg.LinearSVR(epsilon=0.2)], ids=repr)
    def test_ridge(self, rng, layout, model):
        X, y = text(rng)
        assert_proved(model, layout(X), y, rng.integers(3, size=len(y)))
        assert (model.result_.method == "dual_coordinate_ascent") == sp.issparse(layout(X))

    def test_words_in_every_row_do_not_hold_back_the_intercept(self, rng):
        X, y = text(rng)
        X = sp.hstack([X, rng.uniform(0.3, 0.6, size=(len(y), 3))], format="csr")
        assert assert_proved(sg.LinearSVC(5), X, y).n_iter_ < 80

    @pytest.mark.parametrize("model", [sg.LinearSVC(), sg.LinearSVR(epsilon=0.2)], ids=repr)
    def test_empty_rows_without_an_intercept(self, rng, model):
        X, y = text(rng)
        X = sp.diags_array(np.resize([1.0, 1, 1, 0], len(y))) @ X
        assert assert_proved(clone(model).set_params(fit_intercept=False), X, y).n_iter_ < 80

    def test_near_duplicate_rows(self, rng):
        X, y = text(rng)
        twins = X[:20].copy()
        twins.data *= 1 + 0.02 * rng.normal(size=twins.nnz)
        assert_proved(sg.LinearSVC(10), sp.vstack([X, twins]), np.r_[y, y[:20]])

    @pytest.mark.parametrize("C", [1e-5, 1e-3, 0.03])
    def test_a_strong_ridge_on_a_tall_table(self, rng, C):
        X = rng.normal(size=(4000, 150)) + 3
        model = assert_proved(sg.LinearSVC(C), X, np.sign(X[:, 0] - 3.3 + rng.normal(size=4000)))
        assert model.result_.method == "dual_coordinate_ascent"

    @pytest.mark.parametrize(
        "model",
        [
            sg.LinearSVC(loss="squared_hinge"),
            sg.LinearSVR(epsilon=0.2, loss="squared_epsilon_insensitive"),
            sg.HuberRegression(0.5, alpha=0.003, l1_ratio=0),
        ],
        ids=repr,
    )
    def test_smooth_losses_ascend_too(self, rng, model):
        X, y = text(rng)
        weights = rng.integers(3, size=len(y))
        result = model.fit(X, y, sample_weight=weights).result_
        assert (result.status, result.method) == ("optimal", "dual_coordinate_ascent")
        # A bound that is never met leaves the fit to Newton's method.
        newton = clone(model).set_params(bounds=(-1e3, 1e3)).fit(X, y, sample_weight=weights)
        Reference(model, X, y, weights).check(model, newton.result_.fun)

    @pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
    def test_free_columns_give_the_least_model_that_fits(self, rng, layout):
        X, y = rng.normal(size=(40, 3000)) * rng.lognormal(size=3000), rng.normal(size=40)
        model = sg.QuantileRegressor(0.3).fit(layout(X), y)
        least = np.linalg.lstsq((X - X.mean(0)) / X.std(0), y - y.mean(), rcond=1e-10)[0]
        assert model.result_.status == "optimal"
        np.testing.assert_allclose(model.coef_ * X.std(0), least, atol=1e-10)

    def test_free_columns_with_rows_that_disagree(self, rng):
        X, y = np.tile(rng.normal(size=(40, 500)), (2, 1)), rng.normal(size=80)
        result = assert_proved(sg.QuantileRegressor(), X, y).result_
        assert result.fun == pytest.approx(abs(y[:40] - y[40:]).mean() / 4, rel=1e-6)

    @pytest.mark.parametrize(
        "options",
        [
            {"l1_ratio": 0.7},
            {"bounds": (0, 0.1)},
            {"penalty_weights": np.arange(500) / 100},
            {"fit_intercept": False},
            {"l1_ratio": 1, "groups": np.arange(500) // 4},
        ],
        ids=lambda options: " ".join(options),
    )
    def test_other_penalties(self, rng, options):
        X, y = rng.normal(size=(100, 500)) / 3, np.resize([1, -1], 100)
        assert_solved(sg.LinearSVC(**options), X + 0.02 * y[:, None], y)

    def test_columns_so_alike_that_ascent_crawls(self, rng):
        X = rng.normal(size=(150, 5)) @ rng.normal(size=(5, 400)) + rng.normal(size=(150, 400)) / 50
        assert_proved(sg.LinearSVC(10), X, np.resize([1, -1], 150))

    @pytest.mark.parametrize("shape", [(150, 600), (8000, 150)])
    def test_l1(self, rng, shape):
        X = rng.normal(size=shape)
        y = X[:, :9].sum(axis=1) + rng.normal(size=len(X))
        model = assert_proved(sg.QuantileRegressor(0.4, alpha=0.3 / len(X) ** 0.5), X, y)
        assert np.count_nonzero(model.coef_) < 150

    @pytest.mark.parametrize(
        "options", [{}, {"positive": True, "penalty_weights": [0] + [1] * 599}]
    )
    def test_l1_with_many_columns_in_use(self, rng, options):
        X, y = text(rng, 500, 600)
        model = sg.LinearSVC(10, l1_ratio=1, **options)
        assert assert_solved(model, X, y).n_iter_ > 100  # scouting counts its sweeps


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (sg.QuantileRegressor(0.3), (9000, 3)),
        (sg.QuantileRegressor(alpha=0.05), (60, 300)),
        (sg.LinearSVR(), (130, 500)),
    ],
    ids=["screening", "working set", "ascent"],
)
def test_early_stops_claim_nothing_false(rng, model, shape):
    X = rng.normal(size=shape)
    y = X[:, 0] + rng.normal(size=len(X))
    reference, optimum = Reference(model, X, y), clone(model).fit(X, y).result_.fun
    for steps in 1, 4, 9, 14:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            fitted = clone(model).set_params(max_iter=steps).fit(X, y)
        assert fitted.n_iter_ <= steps
        reference.check(fitted, optimum)


@pytest.mark.parametrize("loss", ["hinge", "pinball", "norm1"])
def test_minimize_reaches_the_same_engine(rng, loss):
    X, y = tall(rng, "plain", 5000)
    x = sg.Variable(7)
    scores = X @ x[:-1] + x[-1]
    if loss == "hinge":
        f = sg.hinge(np.sign(y) * scores) + 0.5 * sg.sum_squares(x[:-1])
        expected = sg.LinearSVC().fit(X, np.sign(y)).result_.fun
    else:
        f = sg.pinball(y - scores, 0.5) if loss == "pinball" else 0.5 * sg.norm1(scores - y)
        f += 50 * sg.norm1(x[:-1])
        expected = 5000 * sg.QuantileRegressor(alpha=0.01).fit(X, y).result_.fun
    result = sg.minimize(f)
    assert (result.status, result.method) == ("optimal", "screened_interior_point")
    assert result.fun == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kind", ["screening", "working set", "ascent", "span"])
def test_minimize_can_be_watched_and_cut_short(rng, kind):
    shapes = {"screening": (9000, 3), "working set": (60, 300), "span": (50, 500)}
    X = rng.normal(size=shapes.get(kind, (250, 500)))
    x, y = sg.Variable(X.shape[1]), X[:, 0] + rng.normal(size=len(X))
    penalty = 5 * sg.norm1(x) if kind == "working set" else 50 * sg.sum_squares(x)
    f, seen = sg.norm1(X @ x - y) + penalty, []
    optimum = sg.minimize(f).fun
    whole = sg.minimize(f, callback=seen.append, record=True)
    assert whole.status == "optimal"
    assert len(seen) == whole.nit == len(whole.history.fun) - 1 > 3
    for state in seen:
        assert state.fun == pytest.approx(f(state.x), rel=1e-9)
        assert state.lower_bound <= optimum * (1 + 1e-12)
    stopped = sg.minimize(f, callback=lambda state: state.nit == 2)
    assert (stopped.status, stopped.nit) == ("stopped", 2)
    limited = sg.minimize(f, max_iter=2)
    assert (limited.status, limited.nit) == ("max_iter", 2)


def structured(rng, kind):
    """A kinked loss of 2000 unknowns, whose steps would be slow as dense factorisations."""
    x, A = sg.Variable(2000), rng.normal(size=(50, 2000))
    if kind == "banded":
        blur = sp.diags_array([1.0, 3.0, 1.0], offsets=[-1, 0, 1], shape=(2000, 2000))
        return sg.norm1(blur @ x - rng.normal(size=2000)) + sg.norm1(x)
    misfit = sg.norm1(A @ x - 100 * rng.normal(size=50))
    return misfit + sg.total_variation(x) if kind == "total variation" else misfit


@pytest.mark.parametrize("kind", ["banded", "total variation", "wide"])
def test_minimize_leaves_structure_to_the_general_methods(rng, kind):
    f = structured(rng, kind)
    assert sg.explain(f, bounds=(-0.01, 0.01)).method == "interior_point"
    assert sg.minimize(f, bounds=(-0.01, 0.01)).status == "optimal"


@pytest.mark.parametrize("penalty", [sg.norm1, sg.sum_squares])
def test_minimize_keeps_text_on_the_engine(rng, penalty):
    X, x = sp.random(1000, 2000, density=0.01, random_state=0), sg.Variable(2000)
    f = sg.hinge(rng.choice([-1, 1], 1000) * (X @ x)) + penalty(x)
    assert sg.explain(f).method == "linear_model"


def test_too_many_unpenalised_columns_are_refused(rng):
    with pytest.raises(ValueError, match="dense matrix of side 60,000"):
        sg.QuantileRegressor().fit(sp.eye_array(60_000, format="csr"), rng.normal(size=60_000))


def test_constant_columns_in_groups_with_a_bound_on_one_side():
    X = np.array(
        [[0, 0, 100, 1, 10, 10, 0], [1e4, 0, 100, 1, 10, 0, 1], [1e4, 0, 100, 1, 10, 0, 0]]
    )
    X = np.vstack([X, [1e4, 0, 0, 0, 10, 10, 1]]) / 10
    model = sg.LinearSVC(7.4, l1_ratio=1, groups=np.arange(7) // 2, positive=True)
    assert_solved(model, X, np.array([0, 0, 0, 1]), np.array([0.8, 17.7, 39.5, 0.6]))

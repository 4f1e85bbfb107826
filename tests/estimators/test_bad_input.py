"""Bad input raises an error that names the cause; a problem with no minimiser says so."""

import contextlib

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import assert_solved
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import subgrad as sg

X = np.random.default_rng(0).normal(size=(20, 3))
Y = np.arange(20.0) % 2
FITS = {
    "Lasso": lambda **data: sg.Lasso().fit(**data),
    "HuberRegression": lambda **data: sg.HuberRegression().fit(**data),
    "LogisticRegression": lambda **data: sg.LogisticRegression().fit(**data),
    "LassoCV": lambda **data: sg.LassoCV().fit(**data),
    "path": lambda **data: sg.regularization_path(sg.Lasso(), **data),
}


def spoilt(array, value):
    array = array.copy()
    array.flat[4] = value
    return array


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"X": spoilt(X, np.nan)}, "NaN"),
        ({"X": spoilt(X, -np.inf)}, "inf"),
        ({"X": sp.csr_array(spoilt(X, np.nan))}, "NaN"),
        ({"X": X[:, 0]}, "2D"),
        ({"X": X[:0], "y": Y[:0]}, "0 sample|no rows"),
        ({"X": X[:, :0]}, "0 feature|no columns"),
        ({"y": spoilt(Y, np.nan)}, "NaN"),
        ({"y": spoilt(Y, np.inf)}, "inf"),
        ({"y": Y[1:]}, "19"),
        ({"sample_weight": spoilt(Y, -1)}, "(?i)negative"),
        ({"sample_weight": spoilt(Y, np.nan)}, "NaN"),
        ({"sample_weight": 0 * Y}, "zero"),
        ({"sample_weight": Y[1:]}, "sample_weight"),
    ],
)
def test_bad_data(fit, change, cause):
    with pytest.raises(ValueError, match=cause):
        fit(**{"X": X, "y": Y} | change)


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        (sg.Lasso, "alpha", -1),
        (sg.Lasso, "alpha", np.nan),
        (sg.Lasso, "tol", -1),
        (sg.Lasso, "max_iter", -1),
        (sg.Lasso, "penalty_weights", [1, -1, 1]),
        (sg.Lasso, "penalty_weights", [1, np.nan, 1]),
        (sg.Lasso, "penalty_weights", [1, 1]),
        (sg.Lasso, "bounds", (1, 0)),
        (sg.Lasso, "bounds", (np.nan, 1)),
        (sg.Lasso, "bounds", ([0, 0], 1)),
        (sg.ElasticNet, "l1_ratio", 1.5),
        (sg.GroupLasso, "groups", [0, 1]),
        (sg.GroupLasso, "group_ratio", -0.5),
        (sg.HuberRegression, "delta", 0),
        (sg.HuberRegression, "delta", "automatic"),
        (sg.LogisticRegression, "C", 0),
        (sg.LassoCV, "alphas", [1, -1]),
        (sg.LassoCV, "rule", "2se"),
    ],
)
def test_bad_parameters(model, name, value):
    with pytest.raises(ValueError, match=name):
        model(**{name: value}).fit(X, Y)


def test_bounds_that_contradict_positive():
    with pytest.raises(ValueError, match="bounds"):
        sg.Lasso(positive=True, bounds=(-2, -1)).fit(X, Y)


@pytest.mark.parametrize(("y", "weights"), [(0 * Y, None), (Y, Y)], ids=["given", "weighted"])
def test_one_class(y, weights):
    with pytest.raises(ValueError, match="class"):
        sg.LogisticRegression().fit(X, y, sample_weight=weights)


@pytest.mark.parametrize(
    ("options", "X", "y"),
    [
        ({"C": np.inf}, X, X[:, 0] > 0),
        ({"C": np.inf}, X, np.digitize(X[:, 0], [-0.5, 0.5])),
        ({"C": np.inf}, np.c_[X, np.arange(20) == 3], Y),
        ({"penalty_weights": [0, 1, 1]}, X, X[:, 0] > 0),
    ],
    ids=["separable", "three classes", "one row separable", "by a free column"],
)
def test_separable_classes_have_no_minimiser(options, X, y):
    with pytest.warns(ConvergenceWarning, match="separa"):
        model = sg.LogisticRegression(**options).fit(X, y)
    assert model.result_.status == "unbounded"
    assert np.isfinite(model.coef_).all()


def test_bounds_give_separable_classes_a_minimiser():
    assert_solved(sg.LogisticRegression(C=np.inf, bounds=(-2, 2)), X, X[:, 0] > 0)


@pytest.mark.parametrize("model", [sg.Lasso, sg.HuberRegression, sg.LassoCV])
@pytest.mark.parametrize(("X", "y"), [(X, 0 * Y + 0.1), (0 * X, Y)], ids=["y", "X"])
def test_constant_data_is_not_bad(model, X, y):
    fitted = model().fit(X, y)
    assert not fitted.coef_.any()
    assert fitted.intercept_ == pytest.approx(y.mean())


def test_a_missing_label():
    with pytest.raises(ValueError, match=r"(?i)missing|NaN|None"):
        sg.LogisticRegression().fit(X, np.array(["a", "b", "a", None] * 5))


def test_a_failed_refit_leaves_the_old_fit_or_none():
    model = sg.LogisticRegression().fit(X, np.where(X[:, 0] > 0, "a", "b"))
    before = model.predict(X)
    with pytest.raises(ValueError, match="class"):
        model.fit(X, 0 * Y)
    with contextlib.suppress(NotFittedError):
        np.testing.assert_array_equal(model.predict(X), before)


def test_a_column_of_dates_is_named():
    frame = pd.DataFrame({"x": [1.0, 2.0, 4.0], "day": pd.date_range("2020-01-01", periods=3)})
    with pytest.raises(ValueError, match="Column 'day' of X is not numeric"):
        sg.Lasso().fit(frame, [1, 2, 3])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinity_in_an_unused_column_of_many_new_rows_is_found(dtype, order):
    X = np.random.default_rng(0).normal(size=(200_000, 8)).astype(dtype, order=order)
    model = sg.Lasso(0.5).fit(X[:100], X[:100, 0])
    X[-1, 5] = np.inf
    with pytest.raises(ValueError, match="infinity in row 199999, column 5"):
        model.predict(X)

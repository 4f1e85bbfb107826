"""Seeded problems over loss × penalty × layout × scaling × weights × early stop.

The tests check a few seeds; `python -m benchmarks.fuzz` checks as many as it is asked to.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from reference import Reference, describe
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import subgrad as sg

SMOOTH_LOSSES = ("squared", "huber", "logistic", "multinomial")
KINKED_LOSSES = ("pinball", "hinge")
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "csr": sp.csr_array,
    "csc": sp.csc_matrix,
}
SMALL = ((60, 5), (40, 12), (25, 24), (15, 40), (6, 3), (30, 1))
# Large enough for working sets, threads and the shortcuts for tall tables; too slow for CVXPY.
LARGE = ((4000, 25), (400, 150), (60, 1200), (150, 400))
_CLASSES = {"logistic": 2, "hinge": 2, "multinomial": 3}


@dataclass
class Problem:
    estimator: Any
    X: Any
    y: np.ndarray
    sample_weight: np.ndarray | None
    summary: str

    @property
    def data(self):
        return self.X, self.y, self.sample_weight


def random_problem(seed, losses=SMOOTH_LOSSES, shapes=SMALL):
    """A problem that has a minimiser."""
    rng = np.random.default_rng(seed)
    loss, layout = losses[seed % len(losses)], _pick(rng, *LAYOUTS)
    rows, columns = _pick(rng, *shapes)
    X, design = _design(rng, rows, columns)
    scores = X @ (rng.normal(size=(columns, 3)) * (rng.random((columns, 1)) < 0.5))
    scores += _pick(rng, 0.01, 1.0) * rng.standard_t(3, size=scores.shape)
    X, scaling = _rescale(rng, X)
    weights, weighting = _weights(rng, rows)
    options = _penalty(rng, columns)
    strength = _pick(rng, 0.0, 1e-4, 1e-2, 1e-2, 0.1, 0.1, 3.0)
    if classes := _CLASSES.get(loss):
        y = np.r_[np.arange(classes), scores[classes:, :classes].argmax(axis=1)]
        if not strength or not np.all(options.get("penalty_weights", 1)):
            X, y, weights = _inseparable(X, y, weights, classes)
        model = sg.LinearSVC if loss == "hinge" else sg.LogisticRegression
        estimator = model(C=1 / (rows * strength) if strength else np.inf, **options)
    else:
        unit = _pick(rng, 1.0, 1.0, 1e-6, 1e5)
        y = unit * (scores[:, 0] + _pick(rng, 0, 100))
        if loss == "pinball":
            estimator = sg.QuantileRegressor(_pick(rng, 0.5, 0.1, 0.98), alpha=strength, **options)
        elif loss == "huber":
            delta = unit * _pick(rng, 0.05, 1.35)
            estimator = sg.HuberRegression(delta=delta, alpha=unit * strength, **options)
        else:
            estimator = sg.ElasticNet(alpha=unit * strength, **options)
    summary = f"{loss}, {X.shape} {layout}, {design}, {scaling}, {weighting} weights, {strength=}"
    summary += "".join(f", {key}={v if np.isscalar(v) else '...'}" for key, v in options.items())
    return Problem(estimator, LAYOUTS[layout](X), y, weights, summary)


def check(problem, cvxpy=True):
    """Assert that a fit is proved optimal, and that fits stopped early claim nothing false.

    Without CVXPY, the bounds are only held against the objectives that the other fits reach.
    """
    reference = Reference(problem.estimator, *problem.data)
    fits = [
        _fit(clone(problem.estimator).set_params(**stop), problem)
        for stop in ({}, {"max_iter": 1}, {"max_iter": 3}, {"tol": 1e-2})
    ]
    optimum = min(reference.objective(fitted.coef_, fitted.intercept_) for fitted in fits)
    optimum = min(optimum, reference.optimum()) if cvxpy else optimum
    for fitted in fits:
        reference.check(fitted, optimum)
    assert fits[0].result_.status == "optimal", f"{describe(fits[0].result_)}, {optimum=}"


def _fit(estimator, problem):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("always", ConvergenceWarning)
        estimator.fit(problem.X, problem.y, sample_weight=problem.sample_weight)
    warned = any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
    assert warned == (estimator.result_.status != "optimal"), f"{warned=}"
    return estimator


def _pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _design(rng, rows, columns):
    X = rng.normal(size=(rows, columns))
    match kind := _pick(rng, "plain", "correlated", "mostly zero", "one-hot", "degenerate"):
        case "correlated":
            X = 0.1 * X + rng.normal(size=(rows, 1))
        case "mostly zero":
            X *= rng.random(X.shape) < 0.2
        case "one-hot":
            levels = min(columns, 4)
            X[:, :levels] = np.eye(levels)[rng.integers(levels, size=rows)]
        case "degenerate":
            for column in (0, 2.5, X[:, 0].copy(), -X[:, 0]):
                X[:, rng.integers(columns)] = column
    return X, kind


def _rescale(rng, X):
    match kind := _pick(rng, "unit scale", "unit scale", "mixed scales", "large means"):
        case "mixed scales":
            X = X * 10.0 ** rng.integers(-3, 4, size=X.shape[1])
        case "large means":
            X = X + 10.0 ** rng.integers(0, 5, size=X.shape[1])
    return X, kind


def _weights(rng, rows):
    counts = np.r_[1, 2, 1, rng.integers(0, 4, size=rows - 3)]  # The first rows hold each class.
    choices = {"no": None, "integer": counts, "uneven": rng.lognormal(sigma=1.5, size=rows)}
    kind = _pick(rng, "no", *choices)
    return choices[kind], kind


def _penalty(rng, columns):
    options = {
        "l1_ratio": _pick(rng, 1.0, 1.0, 0.5, 0.0),
        "fit_intercept": bool(rng.random() < 0.8),
        "standardize": bool(rng.random() < 0.25),
    }
    if rng.random() < 0.35:
        options["groups"] = 3 * rng.integers(1 + columns // 3, size=columns)
        options["group_ratio"] = _pick(rng, 1.0, 1.0, 0.4)
    if rng.random() < 0.35:
        options["penalty_weights"] = rng.choice([0, 0.3, 1, 1, 4], size=columns)
    match _pick(rng, "free", "free", "free", "positive", "box", "own bounds"):
        case "positive":
            options["positive"] = True
        case "box":
            options["bounds"] = (-0.3, 0.5)
        case "own bounds":
            pairs = [(-np.inf, np.inf), (0, np.inf), (-np.inf, 0.2), (0.1, 1), (-1, -1), (0, 0)]
            options["bounds"] = tuple(rng.choice(pairs, size=columns).T)
    return options


def _inseparable(X, y, weights, classes):
    """Every row under every label, and under its own twice: then a minimiser exists."""
    shifts = [0, *range(classes)]
    labels = np.concatenate([(y + shift) % classes for shift in shifts])
    weights = None if weights is None else np.tile(weights, len(shifts))
    return np.tile(X, (len(shifts), 1)), labels, weights

"""Support vector machines and quantile regression."""

import time
import tracemalloc
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.datasets import Source, made_up, one_hot, sparse, table
from benchmarks.r import in_r
from benchmarks.workloads import Contender, Measurement, Race, Suite, decades, ours

NOTES = """
Every fit has an unpenalised intercept, unless its name says otherwise. LIBLINEAR and ReHLine
penalise theirs, so each tries an `intercept_scaling` of 1, 10 and 100.
quantreg and pyqreg are called through their bare fitting
routines, on a matrix in Fortran order that already has its column of ones, and compute no standard
errors. Dense data is standardised unless it is called raw. Made-up regression data has noise from
Student's t with 2 degrees of freedom. In the rare class, 1% of the labels are positive, at random,
so the optimum is w = 0. The table of ties has 0/1 columns and a whole-number target.

| Data | Shape | Credit |
|---|---|---|
| flights | 327,346 × 24 | US Bureau of Transportation Statistics, in the R package nycflights13 |
| wages | 28,155 × 9 | Current Population Survey of 1988; Bierens and Ploberger (2001) |
"""


class Problem(NamedTuple):
    """An SVM with `C`, or else a quantile regression. Answers are the intercept, then w."""

    X: Any
    y: np.ndarray
    C: float | None = None
    quantile: float = 0.5
    alpha: float = 0.0
    fit_intercept: bool = True

    def with_ones(self) -> "Problem":
        return self._replace(X=np.asfortranarray(np.c_[np.ones(len(self.y)), self.X]))


def objective(problem: Problem, answer: np.ndarray) -> float:
    X, y, C, quantile, alpha, _ = problem
    w = answer[1:]
    scores = X @ w + answer[0]
    if C:
        return C * np.maximum(1 - y * scores, 0).sum() + w @ w / 2
    return np.mean((y - scores) * (quantile - (y < scores))) + alpha * np.abs(w).sum()


def _fit(model: Any, problem: Problem) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The referee judges the answer.
        model.fit(problem.X, problem.y)
    return np.r_[model.intercept_, model.coef_.ravel()]


def _subgrad(problem: Problem, tol: float) -> np.ndarray:
    import subgrad as sg

    if problem.C:
        return _fit(sg.LinearSVC(problem.C, tol=tol, fit_intercept=problem.fit_intercept), problem)
    return _fit(sg.QuantileRegressor(problem.quantile, problem.alpha, tol=tol), problem)


def _liblinear(problem: Problem, tol: float, **setting: float) -> np.ndarray:
    from sklearn.svm import LinearSVC

    options = {"tol": tol, "max_iter": 10**7, "random_state": 0, **setting}
    options["fit_intercept"] = problem.fit_intercept
    return _fit(LinearSVC(C=problem.C, loss="hinge", **options), problem)


def _rehline(problem: Problem, tol: float, **setting: float) -> np.ndarray:
    from rehline import plq_Ridge_Classifier

    options = {"tol": tol, "max_iter": 10**7, "fit_intercept": problem.fit_intercept, **setting}
    return _fit(plq_Ridge_Classifier({"name": "svm"}, C=problem.C, **options), problem)


def _highs(problem: Problem, _: None) -> np.ndarray:
    from sklearn.linear_model import QuantileRegressor

    return _fit(QuantileRegressor(quantile=problem.quantile, alpha=problem.alpha), problem)


def _pyqreg(problem: Problem, tol: float, *, preprocess: bool) -> np.ndarray:
    from pyqreg import QuantReg

    model = QuantReg(problem.y, problem.X)
    if preprocess:
        return model.fit_preproc_ipm(problem.quantile, np.random.default_rng(0), eps=tol)
    return model.fit_ipm(problem.quantile, tol)


def _quantreg(method: str, arguments: str = "") -> Contender:
    def variables(problem: Problem) -> dict:
        return problem.with_ones()._asdict()

    code = f"set.seed(0); suppressWarnings(rq.fit.{method}(X, y, quantile, {arguments}eps = tol))"
    options = {"package": "quantreg", "variables": variables, "answer": "c(fit$coefficients)"}
    return in_r(f"quantreg ({method})", code, decades(2, 8), **options)


_SCALINGS = [{"intercept_scaling": scaling} for scaling in (10.0, 1.0, 100.0)]
_PREPROCESSING = [{"preprocess": True}, {"preprocess": False}]

SUBGRAD = ours(_subgrad)
_svm_peer = partial(Contender, settings=_SCALINGS, startup=1.5)
LIBLINEAR = _svm_peer("LIBLINEAR", _liblinear, decades(1, 7), package="scikit-learn")
REHLINE = _svm_peer("ReHLine", _rehline, decades(1, 8), package="rehline")
PYQREG = Contender(
    "pyqreg",
    _pyqreg,
    decades(0, 8),
    prepare=Problem.with_ones,
    settings=_PREPROCESSING,
    package="pyqreg2",
)
SVM = [SUBGRAD, REHLINE, LIBLINEAR]
QUANTILE = [SUBGRAD, _quantreg("pfn"), PYQREG, _quantreg("fnb")]
L1_QUANTILE = [
    SUBGRAD,
    _quantreg("lasso", "lambda = 2 * length(y) * alpha, "),
    Contender("scikit-learn", _highs),
]


def race(
    name: str, source: Source, entrants: Sequence[Contender], share: float = 0.0, **model: Any
) -> Race:
    """`share` is alpha over the αmax of the median."""

    def load(folder: Path) -> Problem:
        X, y = source(folder)
        alpha = share and share * np.abs(np.sign(y - np.median(y)) @ X).max() / (2 * len(y))
        return Problem(X, y, alpha=alpha, **model)

    return Race(name, load, objective, entrants, limit=3.0 if "C" in model else 10.0)


def _rare_class(_: Path) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.standard_normal((100_000, 50)), np.where(rng.random(100_000) < 0.01, 1.0, -1.0)


def _late_flights(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    X, delay = table("tall_flights")(folder)
    return X, np.where(delay > 15, 1.0, -1.0)


def _ties(_: Path) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(300_000, 8)).astype(float)
    return X, np.round(X @ rng.integers(2, size=8) + rng.standard_normal(len(X)))


def _thinned(source: Source, step: int) -> Source:
    return lambda folder: tuple(part[::step] for part in source(folder))


def _categories(folder: Path) -> tuple[Any, np.ndarray]:
    X, y = one_hot(30_000, (1000, 200, 30, 5))(folder)
    return X, np.where(y > np.median(y), 1.0, -1.0)


def _raw(name: str) -> Source:
    return table(f"tall_{name}", standardised=False)


def _heavy(rows: int, columns: int) -> Source:
    return made_up(rows, columns, target="heavy")


def _seconds(fit: Callable[..., Any], *data: np.ndarray) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        fit(*data)
        times.append(time.perf_counter() - start)
    return min(times)


def _tall(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 20))
    return X, X @ rng.standard_normal(20) + rng.standard_t(2, rows)


def _growth(_: Path) -> float:
    import subgrad as sg

    fit = sg.QuantileRegressor(0.75).fit
    return _seconds(fit, *_tall(5_000_000)) / _seconds(fit, *_tall(500_000))


def _extra_memory(_: Path) -> float:
    import subgrad as sg

    model, (X, y) = sg.QuantileRegressor(0.75), _tall(5_000_000)
    model.fit(X[:100_000], y[:100_000])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / X.nbytes


def _cross_validation(folder: Path) -> float:
    from sklearn.linear_model import QuantileRegressor

    import subgrad as sg

    X, y = table("tall_diamonds")(folder)
    rows = np.random.default_rng(0).choice(len(y), 5000, replace=False)
    search = sg.PathCV(sg.QuantileRegressor(), n_values=30)
    seconds = _seconds(search.fit, X[rows], y[rows])
    return seconds / _seconds(QuantileRegressor(alpha=search.best_value_).fit, X[rows], y[rows])


SUITE = Suite(
    "Support vector machines and quantile regression",
    NOTES,
    [
        race("SVM, C=1, 100,000 × 50", made_up(100_000, 50, target="binary"), SVM, C=1),
        race("SVM, C=1, adult", table("tall_adult"), SVM, C=1),
        race("SVM, C=1, flights late by 15 minutes", _late_flights, SVM, C=1),
        race("SVM, C=1, a rare class, 100,000 × 50", _rare_class, SVM, C=1),
        race("SVM, C=0.01, 10,000 × 500", made_up(10_000, 500, target="binary"), SVM, C=0.01),
        race("SVM, C=1, 1000 × 5000", made_up(1000, 5000, target="binary"), SVM, C=1),
        race("SVM, C=1, golub", table("wide_golub"), SVM, C=1),
        race("SVM, C=1, a9a", sparse("a9a", text=False), SVM, C=1),
        race("SVM, C=1, news20", sparse("news20"), SVM, C=1),
        race("SVM, C=1, polarity", sparse("polarity"), SVM, C=1),
        race("SVM, C=1, polarity, no intercept", sparse("polarity"), SVM, C=1, fit_intercept=False),
        race("SVM, C=10, a tenth of polarity", _thinned(sparse("polarity"), 10), SVM, C=10),
        race("SVM, C=1, one-hot, 30,000 × 1235", _categories, SVM, C=1),
        race("SVM, C=1, 200 × 200", made_up(200, 200, target="binary"), SVM, C=1),
        race("Quantile 0.5, 1,000,000 × 2", _heavy(1_000_000, 2), QUANTILE[:3]),
        race("Quantile 0.5, 5000 × 20", _heavy(5000, 20), QUANTILE),
        race("Quantile 0.75, 500,000 × 20", _heavy(500_000, 20), QUANTILE, quantile=0.75),
        race("Quantile 0.99, 100,000 × 10", _heavy(100_000, 10), QUANTILE, quantile=0.99),
        race("Quantile 0.5, 20,000 × 100", _heavy(20_000, 100), QUANTILE),
        race("Quantile 0.5, ties, 300,000 × 8", _ties, QUANTILE),
        race("Quantile 0.9, diamonds, raw", _raw("diamonds"), QUANTILE, quantile=0.9),
        race("Quantile 0.5, flights, raw", _raw("flights"), QUANTILE),
        race("Quantile 0.1, wages, raw", _raw("cps1988"), QUANTILE, quantile=0.1),
        race("L1 median at 0.15 αmax, 400 × 2000", _heavy(400, 2000), L1_QUANTILE, 0.15),
        Measurement("Quantile fit, 5 million × 20 over 500,000 × 20", _growth, "×", at_most=12),
        Measurement("Its extra memory over the size of X", _extra_memory, "×", at_most=1),
        Measurement(
            "Median CV (5 folds, 30 alphas, 5000 diamonds) over one scikit-learn fit",
            _cross_validation,
            "×",
            at_most=3,
        ),
    ],
)

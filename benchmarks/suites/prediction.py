"""`predict` and `predict_proba` of a fitted estimator."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.datasets import Source, made_up, sparse
from benchmarks.workloads import Contender, Race, Suite, ours

NOTES = """
Each library predicts with its own fit to the first 300 rows, or to all rows of a text. Both check
their input. On many rows, both spend their time reading X once.
"""


def _fitted(module: str, name: str, options: dict, method: str, problem: tuple) -> Callable:
    X, y, new_rows = problem
    model = getattr(import_module(module), name)(**options).fit(X, y)
    return partial(getattr(model, method), new_rows)


def race(
    title: str, source: Source, method: str, rows: int | None = None, layout: Any = None
) -> Race:
    """The Lasso's `predict`, or the `predict_proba` of logistic regression, on the first `rows`."""

    def load(folder: Any) -> tuple:
        X, y = source(folder)
        training = slice(300 if isinstance(X, np.ndarray) else None)
        X = layout(X) if layout else X
        return X[training], y[training], X[:rows]

    model = ("Lasso", {"alpha": 0.1}) if method == "predict" else ("LogisticRegression", {})

    def solve(predict: Callable, tol: None) -> None:
        predict()

    mine, theirs = (
        partial(_fitted, module, *model, method) for module in ("subgrad", "sklearn.linear_model")
    )
    field = [
        ours(solve, prepare=mine, tolerances=(None,), default=None),
        Contender("scikit-learn", solve, prepare=theirs),
    ]
    return Race(title, load, None, field)


def frame(X: np.ndarray) -> Any:
    import pandas as pd

    return pd.DataFrame(X).add_prefix("x")


# fmt: off
SUITE = Suite("Prediction", NOTES, [
    race("Lasso, one row of 50", made_up(300, 50), "predict", rows=1),
    race("Lasso, 100 × 50 data frame", made_up(300, 50), "predict", rows=100, layout=frame),
    race("Lasso, 500,000 × 50", made_up(500_000, 50), "predict"),
    race("Lasso, 500,000 × 50, float32", made_up(500_000, 50), "predict",
         layout=lambda X: X.astype(np.float32)),
    race("Probabilities, 500,000 × 20", made_up(500_000, 20, target="binary"), "predict_proba"),
    race("Probabilities, 100,000 × 50, 10 classes", made_up(100_000, 50, target=10),
         "predict_proba"),
    race("Probabilities, news20", sparse("news20"), "predict_proba"),
])
# fmt: on

"""The design matrix X, centred without being copied, whatever its layout."""

from typing import Any

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.design import dense
from subgrad.linear.design.base import Columns, ColumnStatistics, Design
from subgrad.linear.design.dense import DenseDesign
from subgrad.linear.design.sparse import SparseDesign

__all__ = ["ColumnStatistics", "Columns", "Design", "as_design", "predict"]


def as_design(
    X: Any, weights: Array, *, centred: bool, statistics: ColumnStatistics | None = None
) -> tuple[Design, ColumnStatistics]:
    """Wrap a real array or SciPy sparse matrix. `weights` sum to 1.

    One pass finds the columns' `statistics`, unless they are known. They are not finite if X
    is not.
    """
    layout = DenseDesign if isinstance(X, np.ndarray) else SparseDesign
    return layout.wrap(X, weights, centred, statistics)


def predict(X: Any, coefs: Array, intercepts: Array) -> Array:
    """Xw + b in float64, for each row w of `coefs`. NaN or infinity anywhere in X shows in it."""
    with np.errstate(invalid="ignore"):
        scores = dense.scores(X, coefs) if isinstance(X, np.ndarray) else (X @ coefs.T).T.copy()
        scores += intercepts[:, None]
    return scores

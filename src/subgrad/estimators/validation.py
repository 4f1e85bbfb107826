"""Checks on what users pass to estimators. Each error names its cause."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from subgrad.arrays import Array
from subgrad.linear import Data

ALL_WEIGHTS_ZERO = "Every sample weight is zero. At least one must be positive."
# The square of a smaller number is lost, or nearly.
_TINY = 1e-140
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def as_matrix(X: Any, estimator: Any = None) -> Any:
    """X as a float array or sparse matrix, copied only if it must be."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS:
        return X
    if hasattr(X, "iloc") and X.ndim == 2 and X.size:
        # scikit-learn's look at each column of a data frame would be half of a small fit.
        dtypes = set(X.dtypes.to_numpy())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return X.to_numpy(np.float32 if dtypes == {_FLOATS[1]} else np.float64)
    options = {"accept_sparse": ("csr", "csc"), "dtype": list(_FLOATS), "ensure_all_finite": False}
    try:
        return check_array(X, estimator=estimator, input_name="X", **options)
    except (TypeError, ValueError) as error:
        for name in getattr(X, "columns", ()):
            if not _is_numeric(X[name]):
                advice = "Encode categories and dates as numbers, for example with OneHotEncoder."
                raise ValueError(
                    f"Column {name!r} of X is not numeric: {error}. {advice}"
                ) from None
        raise


def _is_numeric(column: Any) -> bool:
    try:
        np.asarray(column, np.float64)
    except (TypeError, ValueError):
        return False
    return np.asarray(column).dtype.kind not in "mM"


def check_matrix(estimator: Any, X: Any, *, fitting: bool) -> Any:
    """`as_matrix`, which also notes or checks the names of the columns."""
    matrix = as_matrix(X, estimator)
    if fitting and matrix is X:  # scikit-learn's search for names would be a tenth of a small fit
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    else:
        named = X if hasattr(X, "columns") else matrix
        validate_data(estimator, named, reset=fitting, skip_check_array=True)
    return matrix


def check_finite_columns(X: Any, data: Data) -> None:
    """Raise if the pass that summed up the columns met something that is not a number."""
    if not math.isfinite(data.spreads.sum()):
        check_finite_matrix(X)
        column = np.argmin(np.isfinite(data.spreads))
        raise ValueError(f"Column {column} of X is too large to square. Change its units.")
    if not math.isfinite(data.y_spread):
        raise ValueError("y is too large to square. Change its units.")
    if data.spreads.max() < _TINY and 0 < np.abs(data.statistics.means).max() < _TINY:
        raise ValueError("X is too small to square. Change its units.")
    if data.y_spread < _TINY and data.constant_y is None:
        raise ValueError("y is too small to square. Change its units.")


def check_labels(y: Array) -> None:
    """Raise, naming the place, if a class label is None, NaN or pandas' NA."""
    for place, label in enumerate(y):
        if label is None or str(label == label) != "True":
            raise ValueError(f"y has a missing label at position {place}. Drop that row.")


def check_finite_matrix(X: Any) -> None:
    """Raise, naming the place, if X holds NaN or infinity."""
    entries = X.tocoo() if scipy.sparse.issparse(X) else None
    values = X if entries is None else entries.data
    if (bad := np.argwhere(~np.isfinite(values))).size:
        place = tuple(bad[0])
        row, column = place if entries is None else (entries.row[place], entries.col[place])
        raise ValueError(
            f"X contains {_kind(values[place])} in row {row}, column {column}."
            " Drop that row or fill the value in."
        )


def check_target_is_given(estimator: Any, y: Any) -> None:
    """Raise if there is no y."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def check_target(estimator: Any, y: Any, count: int) -> Array:
    """y as a vector with an entry for each of `count` rows."""
    check_target_is_given(estimator, y)
    if not (type(y) is np.ndarray and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    if len(y) != count:
        raise ValueError(f"Inconsistent numbers of samples: X has {count} rows and y has {len(y)}.")
    return y if y.dtype.kind not in "fc" else finite_vector(y, "y").astype(y.dtype, copy=False)


def finite_vector(values: Any, name: str) -> Array:
    """`values` as finite float64 numbers."""
    if np.asarray(values).dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    try:
        vector = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if not np.isfinite(vector).all():
        place = np.argmin(np.isfinite(vector))
        raise ValueError(f"{name} contains {_kind(vector.flat[place])} at position {place}.")
    return vector


def check_weights(values: Any, name: str, count: int, of: str) -> Array:
    """A non-negative weight for each of `count` rows or columns, or one for all."""
    weights = finite_vector(values, name)
    if weights.shape not in ((), (count,)):
        raise ValueError(f"{name} has shape {weights.shape}, but X has {count} {of}.")
    if weights.max() > 1 / _TINY:
        raise ValueError(f"{name} is too large to work with. Change its units.")
    if weights.min() < 0:
        raise ValueError(f"{name} must not be negative, but holds {weights.min():g}.")
    return np.broadcast_to(weights, count)


def check_sample_weight(sample_weight: Any, count: int) -> Array | None:
    """The rows' weights, if any."""
    if sample_weight is None:
        return None
    weights = check_weights(sample_weight, "sample_weight", count, "rows")
    if not weights.any():
        raise ValueError(ALL_WEIGHTS_ZERO)
    return weights


def check_number(
    value: Any, name: str, low: float, high: float = math.inf, ends: str = "[)"
) -> float:
    """`value` as a float between `low` and `high`; `ends` has the interval's brackets."""
    if isinstance(value, float | Real):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        if above and (number <= high if ends[1] == "]" else number < high):
            return number
    raise ValueError(
        f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}."
    )


def check_count(value: Any, name: str) -> int:
    """`value` as a positive integer."""
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}.")
    return int(value)


def check_flag(value: Any, name: str) -> bool:
    """`value` as True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def _kind(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinity"

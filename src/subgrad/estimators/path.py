"""The fits of one estimator over a range of its `alpha` or `C`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from subgrad import linear
from subgrad.arrays import Array
from subgrad.estimators.model import LinearModel
from subgrad.estimators.validation import check_count, check_number
from subgrad.linear import Path, Problem
from subgrad.result import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The weakest default penalty over the strongest. Wide data is fitted exactly sooner, and a ridge
# needs this much more range because it starts far above where a Lasso would.
_RATIO, _WIDE_RATIO, _RIDGE_RANGE = 1e-3, 1e-2, 1e-4
# Just above the threshold, so that rounding lets no coefficient in.
_HEADROOM = 1 + 1e-10


@dataclass(frozen=True)
class RegularizationPath:
    """Row i of each array belongs to `values[i]`, and is shaped like the estimator's attribute.

    `parameter` is "alpha" or "C". `objectives - gaps` are proved lower bounds.
    """

    parameter: str
    values: Array
    coefs: Array
    intercepts: Array
    objectives: Array
    gaps: Array
    statuses: list[Status]
    feature_names: Array | None = None

    @classmethod
    def of(cls, model: LinearModel, values: Array, path: Path) -> RegularizationPath:
        """An engine's path, as users of `model` see it."""
        shaped, names = (
            model._shaped(path.coefs, path.intercepts),
            vars(model).get("feature_names_in_"),
        )
        return cls(
            model._parameter, values, *shaped, path.objectives, path.gaps, path.statuses, names
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each coefficient against the parameter."""
        from subgrad import plot  # loads Matplotlib

        return plot.path(self, ax)


def regularization_path(
    estimator: LinearModel,
    X: Any,
    y: Any,
    values: Any = None,
    *,
    n_values: int = 100,
    ratio: float | None = None,
    sample_weight: Any = None,
) -> RegularizationPath:
    """Fit `estimator` at each of the `values` of its `alpha` or `C`, each fit starting the next.

    By default there are `n_values` values, evenly spaced in the logarithm, from the penalty that
    just zeroes every coefficient down to `ratio` of it (0.001, or 0.01 with more columns than
    rows). `estimator` itself is not changed.

    >>> from subgrad import Lasso
    >>> path = regularization_path(Lasso(), [[-1], [1]], [-2, 2], n_values=3, ratio=0.25)
    >>> path.values.round(6), path.coefs[:, 0].round(6)
    (array([2. , 1. , 0.5]), array([0. , 1. , 1.5]))
    """
    model = fresh_model(estimator)
    problems = model._problems(model._data(X, y, sample_weight))
    values = path_values(model, problems, values, n_values, ratio)
    return RegularizationPath.of(model, values, model._solve(problems, values))


def fresh_model(estimator: Any) -> LinearModel:
    """An unfitted copy of one of our estimators."""
    if not isinstance(estimator, LinearModel):
        raise TypeError(
            f"Expected one of subgrad's estimators, such as Lasso(), not {estimator!r}."
        )
    return clone(estimator)


def path_values(
    model: LinearModel, problems: list[Problem], values: Any, count: int, ratio: float | None
) -> Array:
    """The user's values, checked, or the default ones from the strongest penalty down."""
    if values is not None:
        if np.ndim(values) != 1 or len(values) == 0:
            raise ValueError(f"Expected a list of values for {model._parameter}, not {values!r}.")
        return model._check_values(np.asarray(values).tolist())
    data = problems[0].data
    if ratio is None:
        ratio = _WIDE_RATIO if data.shape[1] > data.shape[0] else _RATIO
        ratio *= 1.0 if problems[0].penalty.kink_sizes.any() else _RIDGE_RANGE
    steps = np.geomspace(
        1, check_number(ratio, "ratio", 0, 1, "(]"), check_count(count, "n_values")
    )
    # If no penalty matters, as with a constant target, any values will do.
    largest = max(map(linear.largest_strength, problems)) or 1.0
    return model._values(_HEADROOM * largest * steps, data)

"""Quantile regression, and so least absolute deviations."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from subgrad import linear
from subgrad.arrays import Array
from subgrad.estimators.dispatch import is_dask
from subgrad.estimators.regressors import Regressor
from subgrad.estimators.validation import check_number
from subgrad.linear import Data, Loss, Problem


@dataclass(eq=False, repr=False)
class QuantileRegressor(Regressor):
    """Minimises Σ s pinball(r) / S + alpha ‖w‖₁, where pinball(r) = max(q r, (q - 1) r).

    The quantile q = 0.5 is least absolute deviations. Given a list of quantiles, it fits each:
    `coef_` then has a row and `predict` a column for each, and the objective is their sum.
    `Options` lists the other parameters.

    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 5, 100, 9]
    >>> model = QuantileRegressor().fit(X, y)
    >>> model.coef_.round(9), model.intercept_.round(9)
    (array([2.]), np.float64(1.0))
    >>> QuantileRegressor([0.1, 0.9]).fit(X, y).predict([[1]]).round(9)
    array([[ 3., 34.]])
    """

    quantile: Any = 0.5
    alpha: float = 0.0
    _: KW_ONLY
    l1_ratio: float = 1.0

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or for a list of quantiles the mean part of the pinball loss that is explained."""
        if np.ndim(self.quantile) == 0:
            return super().score(X, y, sample_weight)
        if is_dask(X):
            from subgrad.estimators.dask_input import pinball_explained

            # With a column of zeros, the intercepts are the quantiles of y.
            null = QuantileRegressor(self.quantile)
            null.fit(0 * self.predict(X)[:, :1], y, sample_weight)
            return pinball_explained(self, null.intercept_, X, y, sample_weight)
        from sklearn.metrics import d2_pinball_score  # slow to import

        pairs = zip(self._quantiles(), self.predict(X).T, strict=True)
        scores = [d2_pinball_score(y, z, sample_weight=sample_weight, alpha=q) for q, z in pairs]
        return float(np.mean(scores))

    def predict(self, X: Any) -> Array:
        """Xw + b, with a column for each quantile if they were given as a list."""
        scores = self._scores(X)
        return scores[:, None] if scores.ndim < self.coef_.ndim else scores

    def _quantiles(self) -> list[float]:
        listed = isinstance(self.quantile, list | tuple) or np.ndim(self.quantile) == 1
        if listed and len(self.quantile) == 0:
            raise ValueError("quantile must be a number or a list of at least one.")
        values = self.quantile if listed else [self.quantile]
        return [check_number(value, "quantile", 0, 1, "()") for value in values]

    def _problems(self, data: Data) -> list[Problem]:
        return [self._problem(data, linear.pinball_loss(q)) for q in self._quantiles()]

    def _shaped(self, coefs: Array, intercepts: Array) -> tuple[Array, Any]:
        return (coefs, intercepts) if np.ndim(self.quantile) else super()._shaped(coefs, intercepts)

    def _held_out_losses(self, loss: Loss, scores: Array, y: Array) -> Array:
        total = np.zeros((len(scores), len(y)))
        for k, quantile in enumerate(self._quantiles()):
            total += linear.pinball_loss(quantile).evaluate(scores[:, [k]].copy(), y).losses
        return total / scores.shape[1]

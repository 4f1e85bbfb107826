"""Regression with a smooth loss. r = y - Xw - b, and the sample weights s sum to S."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np

from subgrad import linear
from subgrad.arrays import Array
from subgrad.estimators.dispatch import ScoredByR2
from subgrad.estimators.model import LinearModel
from subgrad.estimators.robust_scale import huber_threshold
from subgrad.estimators.validation import check_number, finite_vector
from subgrad.linear import Data, Loss, Path, Problem


class Regressor(ScoredByR2, LinearModel):
    """The mean loss of the residuals, plus `alpha` times the penalty."""

    alpha: float
    _parameter = "alpha"
    _centres_y = True

    def predict(self, X: Any) -> Array:
        """Xw + b."""
        return self._scores(X)

    def _check_values(self, values: Any) -> Array:
        return np.array([check_number(value, "alpha", 0) for value in values])

    def _strengths(self, values: Array, data: Data) -> tuple[Array, Array]:
        return values, np.ones(len(values))

    def _values(self, strengths: Array, data: Data) -> Array:
        return strengths

    def _learn_target(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        return y if y.dtype == np.float64 else finite_vector(y, "y"), weights

    def _loss(self, data: Data) -> Loss:
        return _SQUARED

    def _shaped(self, coefs: Array, intercepts: Array) -> tuple[Array, Any]:
        return coefs[..., 0, :], intercepts[..., 0][()]


_SQUARED = linear.squared_loss()


class _LeastSquares(Regressor):
    _is_least_squares = True


@dataclass(eq=False, repr=False)
class Lasso(_LeastSquares):
    """Minimises Σ s r² / 2S + alpha ‖w‖₁. `Options` lists the other parameters.

    >>> model = Lasso(alpha=0.5).fit([[0, 1], [1, 0], [2, 1], [3, 0]], [0, 2, 4, 6])
    >>> model.coef_.round(6), model.result_.status
    (array([1.6, 0. ]), 'optimal')
    """

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 1.0


@dataclass(eq=False, repr=False)
class ElasticNet(_LeastSquares):
    """Minimises Σ s r² / 2S + alpha (l1_ratio ‖w‖₁ + (1 - l1_ratio) ‖w‖² / 2).

    `l1_ratio=0` is ridge regression. `Options` lists the other parameters.

    >>> ElasticNet(alpha=1, l1_ratio=0).fit([[-1], [1]], [-2, 2]).coef_.round(6)
    array([1.])
    """

    alpha: float = 1.0
    l1_ratio: float = 0.5


@dataclass(eq=False, repr=False)
class _AlphaFirst:
    """Dataclasses order their fields by the class that first names them."""

    alpha: float = 1.0


@dataclass(eq=False, repr=False)
class GroupLasso(_LeastSquares, _AlphaFirst):
    """Minimises Σ s r² / 2S + alpha Σ √(size of g) ‖w_g‖₂, which keeps or drops whole groups.

    `groups` has one label for each column, in any order; without it each column is its own group.
    `group_ratio < 1` gives the sparse-group Lasso. `Options` lists the other parameters.

    >>> X = [[1, 0, 1], [-1, 0, 1], [0, 1, -1], [0, -1, -1]]
    >>> GroupLasso(0.5, groups=["a", "a", "b"]).fit(X, [3, -3, 4, -4]).coef_.round(3)
    array([2.151, 2.869, 0.   ])
    """

    alpha: float = 1.0
    groups: Any = None
    _: KW_ONLY
    l1_ratio: float = 1.0


@dataclass(eq=False, repr=False)
class HuberRegression(Regressor):
    """Minimises Σ s huber(r) / S + alpha ‖w‖₁: r² / 2 within ±delta, and linear beyond.

    `delta="auto"` is 1.345 robust standard deviations of the residuals of a pilot fit, which
    keeps 95% of the efficiency of least squares under normal errors. `delta_` is the value used.
    A path has one delta, from a pilot fit at this estimator's `alpha`. `Options` lists the
    other parameters.

    >>> y = [1.3, 1.1, 2.2, 3.0, 2.7, 3.6, 3.5, 4.9, 13.0, 5.3]
    >>> HuberRegression(delta=1).fit([[x] for x in range(10)], y).coef_.round(3)
    array([0.533])
    """

    delta: float | Literal["auto"] = "auto"
    alpha: float = 0.0
    _: KW_ONLY
    l1_ratio: float = 1.0

    def _loss(self, data: Data) -> Loss:
        if isinstance(self.delta, str) and self.delta == "auto":
            alpha = check_number(self.alpha, "alpha", 0)
            return linear.huber_loss(huber_threshold(self._problem(data, _SQUARED), alpha))
        return linear.huber_loss(check_number(self.delta, 'delta, unless "auto",', 0, ends="()"))

    def _settled(self, value: float) -> dict[str, Any]:
        return {"alpha": value, "delta": self.delta_}

    def _adopt(self, problems: list[Problem], path: Path, index: int = 0) -> Self:
        loss = problems[0].loss
        assert isinstance(loss, linear.ResidualLoss)
        self.delta_ = loss.box.upper
        return super()._adopt(problems, path, index)

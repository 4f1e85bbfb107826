"""Classification: C times the summed loss of the scores z = Xw + b, plus the penalty."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from subgrad import linear
from subgrad.arrays import Array
from subgrad.estimators.dispatch import ScoredByAccuracy, lazy_on_dask
from subgrad.estimators.model import LinearModel
from subgrad.estimators.validation import check_labels, check_number
from subgrad.linear import Data, Loss, Problem, Rows
from subgrad.maths.logistic import log_softmax


class ScaledByC(LinearModel):
    """C Σ s loss + penalty. With C infinite there is no penalty, and the objective is Σ s loss."""

    C: float
    _parameter = "C"

    def _check_values(self, values: Any) -> Array:
        return np.array([check_number(value, "C", 0, ends="(]") for value in values])

    def _strengths(self, values: Array, data: Data) -> tuple[Array, Array]:
        factors = data.total_weight * np.where(values < math.inf, values, 1.0)
        return 1 / (values * data.total_weight), factors

    def _values(self, strengths: Array, data: Data) -> Array:
        return 1 / (strengths * data.total_weight)


class Classifier(ScoredByAccuracy, ScaledByC):
    """Two classes become y = -1 and +1, and more become 0, 1, 2...

    `class_weight` is None, a weight for each label, or "balanced" for equal totals.
    """

    class_weight: Any

    def decision_function(self, X: Any) -> Array:
        """The score of `classes_[1]`, or with more classes a column for each."""
        return self._scores(X)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def _learn_target(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        if y.dtype == object:
            check_labels(y)
        if y.dtype.kind not in "biuU" and not (y.dtype.kind == "f" and np.all(y == y.round())):
            check_classification_targets(y)
        self.classes_ = np.unique(y)
        codes = np.searchsorted(self.classes_, y)  # quicker than the argsort of `return_inverse`
        if self.class_weight is not None:
            self._by_class = self._class_weights(np.bincount(codes, weights))
            weights = self._by_class[codes] * (1.0 if weights is None else weights)
        return 2.0 * codes - 1 if len(self.classes_) == 2 else codes.astype(np.float64), weights

    def _class_weights(self, totals: Array) -> Array:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            present = totals > 0
            return totals.sum() / present.sum() / np.where(present, totals, math.inf)
        by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        if not np.all((by_class >= 0) & (by_class < math.inf)) or not by_class @ totals > 0:
            raise ValueError("class_weight must be finite, not negative, and not all zero.")
        return by_class

    def _rebalanced(self, fold: Data) -> Data:
        """A training fold in memory, balanced by its own classes and not by all the rows'."""
        if not (isinstance(self.class_weight, str) and isinstance(fold, Rows)):
            return fold
        codes = fold.y.clip(0).astype(np.intp)
        undo = 1 / np.where(self._by_class > 0, self._by_class, math.inf)
        totals = undo * np.bincount(codes, fold.weights, len(undo))
        return fold.reweighted((undo * self._class_weights(totals))[codes])

    def _problems(self, data: Data) -> list[Problem]:
        if (code := data.constant_y) is not None:
            raise ValueError(
                f"A classifier needs at least 2 classes, but the rows to fit hold only one class"
                f" with any weight: {self.classes_.tolist()[max(int(code), 0)]!r}."
            )
        return super()._problems(data)

    def _shaped(self, coefs: Array, intercepts: Array) -> tuple[Array, Any]:
        return coefs, intercepts


@dataclass(eq=False, repr=False)
class LogisticRegression(Classifier):
    """Minimises C Σ s log(1 + exp(-yz)) + l1_ratio ‖w‖₁ + (1 - l1_ratio) ‖w‖² / 2.

    With more than two classes the loss is multinomial, and `coef_` has a row for each class.
    `C=np.inf` drops the penalty. `Options` lists the other parameters.

    >>> model = LogisticRegression(C=1).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[2.5]]).tolist(), model.predict_proba([[2.5]]).round(2)
    (['yes'], array([[0.28, 0.72]]))
    """

    C: float = 1.0
    l1_ratio: float = 0.0
    _: KW_ONLY
    class_weight: Any = None

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of each class's probability, in the order of `classes_`."""
        return log_softmax(self._class_scores(X), axis=0).T

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`."""
        odds = self._class_scores(X)
        odds -= odds.max(axis=0)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=0)
        return odds.T

    def _class_scores(self, X: Any) -> Array:
        """A row for each class."""
        scores = self.decision_function(X).T
        return np.stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores

    def _loss(self, data: Data) -> Loss:
        count = len(self.classes_)
        return linear.LogisticLoss() if count == 2 else linear.MultinomialLoss(count)

    def _shaped(self, coefs: Array, intercepts: Array) -> tuple[Array, Any]:
        if intercepts.shape[-1] > 1:  # only their differences matter
            intercepts = intercepts - intercepts.mean(axis=-1, keepdims=True)
        return coefs, intercepts

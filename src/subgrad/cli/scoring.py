"""How well a model predicts rows that it has not seen, beside a baseline that ignores X."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import clone

from subgrad.arrays import Array
from subgrad.cli.folds import Folds
from subgrad.cli.models import Loss
from subgrad.progress import Progress


@dataclass(frozen=True)
class Score:
    """One measure, for the model and for the baseline that `baseline_is` describes."""

    measure: str
    model: float
    baseline: float
    baseline_is: str


@dataclass(frozen=True)
class HeldOut:
    """Each row predicted by a fit to the other folds. `fold_scores` are `PathCV`'s, if it ran."""

    estimator: Any
    folds: Folds
    loss: Loss
    fold_scores: Array | None

    @cached_property
    def outputs(self) -> Array:
        """Predictions, with a column for each quantile, or the probability of each class."""
        parts, tests = [], []
        with Progress("Scoring", len(self.folds.splits)) as progress:
            for done, (training, X, test) in enumerate(self.folds.trials()):
                progress.update(done)
                fit = clone(self.estimator).fit(*training)
                parts.append(fit.predict_proba(X) if self.loss == "logistic" else fit.predict(X))
                tests.append(test)
        return np.concatenate(parts)[np.argsort(np.concatenate(tests))]

    @property
    def predictions(self) -> Array:
        """As the estimator's `predict` would give them."""
        return self.outputs.argmax(axis=1) if self.loss == "logistic" else self.outputs

    @cached_property
    def scores(self) -> list[Score]:
        """The measures that suit the loss."""
        y, weights = self.folds.data.y, self.folds.weights()
        constants, fold_of = self._baselines()
        if self.loss == "squared":
            if self.fold_scores is None:
                error = np.average((y - self.outputs) ** 2, weights=weights)
            else:  # The search has measured this already, which spares a fit for each fold.
                error = -np.average(self.fold_scores, weights=np.bincount(fold_of, weights))
            baseline = np.average((y - constants[fold_of]) ** 2, weights=weights)
            return [Score("root mean squared error", error**0.5, baseline**0.5, "the mean")]

        def score(
            measure: str, metric: Any, ours: Array, trivial: Array, about: str, **options: Any
        ) -> Score:
            pair = (
                metric(y, p, sample_weight=weights, **options) for p in (ours, trivial[fold_of])
            )
            return Score(measure, float(next(pair)), float(next(pair)), about)

        if self.loss == "absolute":
            metric = metrics.mean_absolute_error
            return [score("mean absolute error", metric, self.outputs, constants, "the median")]
        if self.loss == "pinball":
            metric = metrics.mean_pinball_loss
            return [
                score("pinball loss", metric, ours, trivial, f"the {q:g} quantile", alpha=q)
                for q, ours, trivial in zip(
                    self.estimator.quantile, self.outputs.T, constants.T, strict=True
                )
            ]
        metric, majority = metrics.accuracy_score, constants.argmax(axis=1)
        scores = [score("accuracy", metric, self.predictions, majority, "the most common class")]
        if self.loss == "logistic":
            about = "the classes' shares"
            metric = partial(metrics.log_loss, labels=np.arange(self._class_count))
            scores.append(score("log loss", metric, self.outputs, constants, about))
        return scores

    @property
    def _class_count(self) -> int:
        return len(self.folds.data.target.classes or [])

    def _baselines(self) -> tuple[Array, Array]:
        """For each fold the best constant on the other folds, and each row's fold."""
        y = self.folds.data.y
        constants, fold_of = [], np.empty(len(y), dtype=np.intp)
        for fold, (train, test) in enumerate(self.folds.splits):
            fold_of[test] = fold
            weights = self.folds.weights(train)
            constants.append(
                self._best_constant(y[train], None if weights is None else weights[train])
            )
        return np.array(constants), fold_of

    def _best_constant(self, y: Array, weights: Array | None) -> Any:
        if self.loss == "squared":
            return np.average(y, weights=weights)
        if self.loss in ("absolute", "pinball"):
            quantile = getattr(self.estimator, "quantile", 0.5)
            return np.quantile(y, quantile, weights=weights, method="inverted_cdf")
        totals = np.bincount(y, weights, self._class_count)
        return totals / totals.sum()

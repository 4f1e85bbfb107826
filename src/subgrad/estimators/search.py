"""Fitting a path in each training fold, and scoring it on the rest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from subgrad.arrays import Array
from subgrad.estimators.classifiers import Classifier
from subgrad.estimators.folds import Folds, split_rows
from subgrad.estimators.model import LinearModel, fits_side_by_side
from subgrad.estimators.path import fresh_model, path_values
from subgrad.estimators.validation import check_count
from subgrad.linear import Data, Path, Problem
from subgrad.progress import Progress
from subgrad.threads import each

if TYPE_CHECKING:
    from subgrad.estimators.dask_folds import DaskFolds

Rule = Literal["min", "1se"]
FoldData = Callable[[int], tuple[Any, Any, Any] | None]


class Plan(NamedTuple):
    """The arguments of `PathCV` and of its `fit` that say what to try and how to judge it."""

    values: Any
    n_values: int
    ratio: float | None
    cv: Any
    groups: Any
    scoring: Any
    fold_data: FoldData | None


class Search:
    """One estimator's held-out scores, by fold and value, and its path on all rows.

    It is `given` X, y and the sample weights, and reuses the `splits` of an earlier search.
    """

    path: Path

    def __init__(
        self, model: LinearModel, given: tuple[Any, Any, Any], plan: Plan, splits: list[Any] | None
    ) -> None:
        self.model, self._scoring, self._fold_data = model, plan.scoring, plan.fold_data
        self.problems, self._given = model._problems(model._data(*given)), given
        # Folds come first, as the sums that they take may spare the choice of values a pass.
        values, n_values, ratio = plan[:3]
        count = check_count(n_values, "n_values") if values is None else np.size(values)
        self.splits, self._folds = self._split(plan.cv, plan.groups, splits, count)
        self.values = path_values(model, self.problems, values, n_values, ratio)
        scored = [k for k in range(len(self._folds)) if self._folds.held_out_weight(k) > 0]
        if not scored:
            raise ValueError("No test fold has a row with any weight.")
        self.scores = np.empty((len(scored), len(self.values)))
        self._fit_paths(scored)
        self.means = self.scores.mean(axis=0)
        if np.isnan(self.means).all():
            raise ValueError("The scorer returned NaN in some fold for every value.")
        self.errors = self.scores.std(axis=0) / np.sqrt(max(len(scored) - 1, 1))

    def choose(self, rule: Rule) -> int:
        """The strongest penalty whose score is the best, or within a standard error of it."""
        best = np.nanargmax(self.means)
        enough = self.means[best] - (self.errors[best] if rule == "1se" else 0.0)
        strengths, _ = self.model._strengths(self.values, self.problems[0].data)
        return int(np.where(self.means >= enough, strengths, -1.0).argmax())

    def _split(
        self, cv: Any, groups: Any, splits: list[Any] | None, value_count: int
    ) -> tuple[list[Any], Folds | DaskFolds]:
        from sklearn.model_selection import check_cv  # slow to import

        problem, (X, y, _) = self.problems[0], self._given
        if not problem.data.in_memory:
            from subgrad.estimators.dask_folds import DaskFolds, split_blocks

            splits = splits or split_blocks(cv, problem.data, groups)
            return splits, DaskFolds(problem, splits, value_count)
        if splits is None:
            y = np.asarray(y).reshape(count := problem.data.shape[0])
            splitter = check_cv(cv, y, classifier=is_classifier(self.model))
            splits = split_rows(splitter, X, y, groups, count)
        return splits, Folds(problem, splits, value_count)

    def _fit_paths(self, folds: list[int]) -> None:
        """Score each fold's path, and keep the path on all rows."""
        progress = Progress("Cross-validating", len(folds) + 1)

        def fit(job: int) -> None:
            progress.update(job)
            if job < len(folds):
                self.scores[job] = self._score_fold(folds[job])
            else:
                self.path = self._path(self._folds, self.problems)

        with progress:
            if isinstance(self._folds, Folds):
                # A user's scorer may not be safe in threads.
                at_once = self._scoring is None and fits_side_by_side(self.problems[0].data)
                each(fit, len(folds) + 1, at_once)
            else:
                self._folds.each(fit, len(folds) + 1)

    def _path(self, folds: Folds | DaskFolds, problems: list[Problem]) -> Path:
        if isinstance(folds, Folds):
            return self.model._solve(problems, self.values)
        return folds.path(self.model._solve, problems, self.values)

    def _score_fold(self, fold: int) -> Array:
        folds, given = self._folds, self._fold_data and self._fold_data(fold)
        if given:
            whole = replace(self.problems[0], data=fresh_model(self.model)._data(*given))
            folds = type(folds)(whole, self.splits, len(self.values))
        training: Data = folds.training(fold)
        if isinstance(self.model, Classifier):
            training = self.model._rebalanced(training)
        problems = self.model._problems(training)
        path = self._path(folds, problems)
        if self._scoring is not None:
            return self._apply_scorer(
                problems, path, *folds.held_out_rows(fold, self.model, given or self._given)
            )
        losses = partial(self.model._held_out_losses, self.problems[0].loss)
        return -folds.held_out_losses(fold, path, losses)

    def _apply_scorer(
        self, problems: list[Problem], path: Path, fitted: Any, X: Any, y: Any, weights: Any
    ) -> Array:
        from sklearn.metrics import check_scoring  # slow to import

        scorer = check_scoring(self.model, self._scoring)
        weighted = {} if weights is None else {"sample_weight": weights}
        scores = np.empty(len(self.values))
        for index, value in enumerate(self.values):
            setattr(fitted, fitted._parameter, value)
            scores[index] = scorer(fitted._adopt(problems, path, index), X, y, **weighted)
        return scores

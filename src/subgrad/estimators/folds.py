"""The folds of a cross-validation: training data that shares X, and scores on the rest."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, indexable

from subgrad import linear
from subgrad.arrays import Array
from subgrad.linear import Path, Problem, Rows, moments

# Held-out scores are computed for this many rows times values at a time.
_SCORES_AT_ONCE = 2_000_000


class Folds:
    """Training folds are the same rows with other weights, so X is never copied for them.

    When least squares is solved from moments and the test sets divide the rows, each test set's
    moments are summed once. They add up to every training fold, and they score it too.
    """

    def __init__(
        self, problem: Problem, splits: list[tuple[Array, Array]], value_count: int
    ) -> None:
        assert isinstance(problem.data, Rows)
        self._rows, self._splits = problem.data, splits
        self._moments: list[Array] | None = None
        if (
            self._rows.has_intercept
            and moments.pays_off(problem, value_count)
            and self._divide_rows
        ):
            self._moments = [moments.moments_of(self._rows, self._counts(t)) for _, t in splits]
            self._rows.moments = np.sum(self._moments, axis=0)[:-1, :-1]

    def __len__(self) -> int:
        return len(self._splits)

    def training(self, fold: int) -> Rows:
        """The rows to fit, with column statistics of their own."""
        counts = self._counts(self._splits[fold][0])
        if not counts @ self._rows.weights > 0:
            raise ValueError(f"Training fold {fold} has no rows with any weight.")
        statistics = own = None
        if self._moments is not None:
            others = np.sum(self._moments[:fold] + self._moments[fold + 1 :], axis=0)
            statistics, own = moments.centre_fold(self._rows, others) or (None, None)
        rows = self._rows.reweighted(counts, statistics)
        rows.moments = own
        return rows

    def held_out_weight(self, fold: int) -> float:
        """The total weight of a test set."""
        return self._rows.weights[self._splits[fold][1]].sum()

    def held_out_losses(
        self, fold: int, path: Path, losses: Callable[[Array, Array], Array]
    ) -> Array:
        """The mean of `losses(scores, y)` on a test set, at each point of `path`."""
        rows, test = self._rows, self._splits[fold][1]
        if self._moments is not None:
            coefs, own = path.coefs[:, 0], self._moments[fold]
            shifts = path.intercepts[:, 0] + coefs @ rows.statistics.means - rows.y_offset
            mixes = np.column_stack([coefs, -np.ones(len(coefs)), shifts])
            return np.maximum(((mixes @ own) * mixes).sum(axis=1), 0.0) / own[-1, -1]
        totals = summed_losses(path, losses, *rows.source, rows.weights, test)
        return totals / self.held_out_weight(fold)

    def held_out_rows(self, fold: int, model: Any, given: tuple[Any, ...]) -> tuple[Any, ...]:
        """A copy of `model`, and the test set's part of the `given` X, y and sample weights."""
        test = self._splits[fold][1]
        parts = (v if v is None else _safe_indexing(v, test) for v in indexable(*given))
        return copy.copy(model), *parts

    @cached_property
    def _divide_rows(self) -> bool:
        folds = np.full(self._rows.shape[0], -1, np.int32)
        for fold, (_, test) in enumerate(self._splits):
            folds[test] = fold
        if folds.min() < 0 or sum(len(test) for _, test in self._splits) != folds.size:
            return False
        return all(
            np.array_equal(np.sort(train, kind="stable"), np.flatnonzero(folds != fold))
            for fold, (train, _) in enumerate(self._splits)
        )

    def _counts(self, indices: Array) -> Array:
        return np.bincount(indices, minlength=self._rows.shape[0])


def split_rows(splitter: Any, X: Any, y: Any, groups: Any, count: int) -> list[tuple[Array, Array]]:
    """The numbers of the training and test rows in each of a scikit-learn splitter's splits."""
    rows = np.arange(count)
    splits = splitter.split(X if hasattr(X, "shape") else rows, y, groups)
    return [(rows[train], rows[test]) for train, test in splits]


def summed_losses(
    path: Path,
    losses: Callable[[Array, Array], Array],
    X: Any,
    y: Array,
    weights: Array,
    test: Array,
) -> Array:
    """The weighted sum of `losses(scores, y)` over the rows `test`, at each point of `path`."""
    count, outputs, width = path.coefs.shape
    length, totals = max(_SCORES_AT_ONCE // (count * outputs), 1), np.zeros(count)
    coefs = path.coefs.reshape(-1, width)
    used = np.flatnonzero(coefs.any(axis=0))
    if 2 * used.size < width:
        coefs = coefs[:, used]
    for part in np.split(test, range(length, len(test), length)):
        held_out = X[part] if coefs.shape[1] == width else X[part][:, used]
        scores = linear.predict(held_out, coefs, path.intercepts.ravel())
        totals += losses(scores.reshape(count, outputs, -1), y[part]) @ weights[part]
    return totals

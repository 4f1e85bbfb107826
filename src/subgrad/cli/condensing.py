"""Cross-validate least squares on a few made-up rows that stand for a tall table.

Each fold fills the empty cells with means of its own, and so would copy and sum the whole table
again. But a filled column is linear in the column and in a 0/1 mark of its empty cells, and least
squares sees only the means and covariances of a fold's rows. Rows that share those serve as well.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from sklearn.model_selection import PredefinedSplit

from subgrad import linear
from subgrad.arrays import Array, Values
from subgrad.cli.folds import Folds, Rows
from subgrad.linear.moments import moments_of
from subgrad.tables.relearning import filled, with_columns

# A smaller table is quick anyway, and the made-up one must be this many times smaller to pay.
_FEWEST_ENTRIES, _LEAST_SHRINKAGE = 100_000, 4


def pays_to_condense(folds: Folds) -> bool:
    """Whether the folds prepare their rows differently, and have many for each column."""
    if folds.data.stream or not folds.splits or folds.relearner.has_nothing_to_learn:
        return False
    width = folds.data.X.shape[1] + len(folds.data.empty) + 1
    made_up = 2 * len(folds.splits) * width**2
    return folds.data.X.size >= max(_FEWEST_ENTRIES, _LEAST_SHRINKAGE * made_up)


class CondensedFolds:
    """Gives `PathCV` the scores and the path that `folds` would, under the squared loss."""

    def __init__(self, folds: Folds) -> None:
        self._folds, self._relearner = folds, folds.relearner
        tests = [test for _, test in folds.splits]
        # Until a fold fills them, empty cells hold the mean of their own test set: nothing cancels.
        self._own_means = [self._relearner.means(test) for test in tests]
        parts, weights = zip(*map(self._condense, tests, self._own_means), strict=True)
        self._X, self._marks, y = np.hsplit(np.vstack(parts), [folds.data.X.shape[1], -1])
        self._y, self._weights = y.ravel(), np.concatenate(weights)
        self._fold_of = np.repeat(np.arange(len(tests)), len(parts[0]))
        self.cv = PredefinedSplit(self._fold_of)

    @property
    def whole(self) -> Rows:
        return self._prepared_by(np.arange(len(self._folds.data.y)))

    def prepared_for(self, fold: int) -> Rows:
        return self._prepared_by(self._folds.splits[fold][0])

    def _prepared_by(self, rows: Array) -> Rows:
        columns = self._relearner.references(rows, self._X)
        for mark, (j, mean) in zip(self._marks.T, self._relearner.means(rows).items(), strict=True):
            changes = np.array([mean - own[j] for own in self._own_means])
            columns[j] = self._X[:, j] + mark * changes[self._fold_of]
        return with_columns(self._X, columns), self._y, self._weights

    def _condense(self, test: Array, means: dict[int, float]) -> tuple[Array, Array]:
        data, columns = self._folds.data, dict[int, Array]()
        for mark, (j, values) in enumerate(self._relearner.gapped.items(), data.X.shape[1]):
            columns |= {j: filled(values[test], means[j]), mark: np.isnan(values[test])}
        X = data.X[test] if sparse.issparse(data.X) else data.X.T.take(test, axis=1).T
        weights = None if data.weights is None else data.weights[test]
        return _with_same_moments(with_columns(X, columns), data.y[test], weights)


def _with_same_moments(X: Values, y: Array, weights: Array | None) -> tuple[Array, Array]:
    """Two rows of (x, y) along each principal axis, one on either side of the mean, and weights."""
    rows = linear.Rows(X, y, weights, intercept=True, centre_y=True)
    covariance = moments_of(rows)[:-1, :-1]
    spreads = np.sqrt(covariance.diagonal().clip(0))
    units = np.where(spreads > 0, spreads, 1.0)
    variances, axes = np.linalg.eigh(covariance / units / units[:, None])
    steps = np.sqrt(len(axes) * variances.clip(0))[:, None] * axes.T * spreads
    table = np.append(rows.statistics.means, rows.y_offset) + np.vstack([steps, -steps])
    return table, np.full(len(table), rows.total_weight / len(table))

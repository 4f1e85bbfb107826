"""The design matrix as some of its rows alone would have prepared it, for scoring on the others.

Its columns keep their places. A level that the training rows lack is a column of zeros there, so
it gets no coefficient and counts as the reference, as any unseen level does.
"""

from collections import Counter
from functools import cached_property

import numpy as np
from scipy import sparse

from subgrad.arrays import Array, Values
from subgrad.tables.dataset import Dataset
from subgrad.tables.features import Category, Number


class Relearner:
    """Learns a dataset's means and reference levels again, from some of its rows."""

    def __init__(self, data: Dataset) -> None:
        self._X, self._empty = data.X, data.empty
        self._spans = list(zip(data.preprocessing.features, data.preprocessing.spans, strict=True))
        self._categories = [pair for pair in self._spans if isinstance(pair[0], Category)]
        self.has_nothing_to_learn = not (self._empty or self._categories)

    @cached_property
    def gapped(self) -> dict[int, Array]:
        """The columns of numbers that had empty cells, with NaN in those."""
        columns = {}
        for feature, span in self._spans:
            if isinstance(feature, Number) and feature.name in self._empty:
                column = self._X[:, span]
                values = column.toarray().ravel() if sparse.issparse(column) else column.flatten()
                values[self._empty[feature.name]] = np.nan
                columns[span.start] = values
        return columns

    def means(self, rows: Array) -> dict[int, float]:
        """What these rows would fill each of the `gapped` columns with."""
        return {j: _mean(values[rows]) for j, values in self.gapped.items()}

    def references(self, rows: Array, matrix: Values) -> dict[int, Array]:
        """Where these rows have another reference level, the old one takes over its column.

        Returns those columns for the rows of `matrix`.
        """
        if not self._categories:
            return {}
        columns, counts = {}, np.bincount(rows, minlength=self._X.shape[0]) @ self._X
        for feature, span in self._categories:
            assert isinstance(feature, Category)
            own = [len(rows) - counts[span].sum(), *counts[span].tolist()]
            by_level = Counter(dict(zip(feature.levels, own, strict=True)))
            if place := feature.place_of_most_common(by_level):
                columns[span.start + place - 1] = 1 - matrix[:, span].sum(axis=1)
        return columns

    def matrix(self, rows: Array) -> Values:
        """All rows, with what these teach; the dataset's own X if nothing differs."""
        refilled = {j: filled(self.gapped[j], mean) for j, mean in self.means(rows).items()}
        return with_columns(self._X, refilled | self.references(rows, self._X))


def filled(values: Array, fill: float) -> Array:
    """With `fill` in place of NaN."""
    return np.where(np.isnan(values), fill, values)


def with_columns(X: Values, columns: dict[int, Array]) -> Values:
    """X with these columns in place of its own, or after them."""
    if not columns:
        return X
    width = max(X.shape[1], max(columns) + 1)
    if sparse.issparse(X):
        order = np.arange(width)
        order[list(columns)] = X.shape[1] + np.arange(len(columns))
        added = sparse.csr_array(np.array(list(columns.values()))).T
        return sparse.hstack([X, added], format="csc")[:, order]
    matrix = np.empty((len(X), width), order="F")
    for j in range(width):
        matrix[:, j] = columns[j] if j in columns else X[:, j]
    return matrix


def _mean(values: Array) -> float:
    known = values[~np.isnan(values)]
    # Starting from one of the values keeps a constant column exactly constant.
    return float(known[0] + (known - known[0]).mean()) if len(known) else 0.0

"""The design matrix as some of its rows alone would have prepared it, for scoring on the others.

Its columns keep their places. A level that the training rows lack is a column of zeros there, so
it gets no coefficient and counts as the reference, as any unseen level does.
"""

from collections import Counter

import numpy as np
from scipy import sparse

from subgrad.arrays import Array, Values
from subgrad.tables.dataset import Dataset
from subgrad.tables.features import Category, Number


def relearned_matrix(data: Dataset, train: Array) -> Values:
    """With the means and reference levels of the rows `train`; `data.X` itself if none differs."""
    X, columns = data.X, dict[int, Array]()
    features = data.preprocessing.features
    if not data.empty and not any(isinstance(feature, Category) for feature in features):
        return X
    in_training = np.zeros(len(data.y))
    in_training[train] = 1.0
    for feature, span in zip(features, data.preprocessing.spans, strict=True):
        if isinstance(feature, Number) and feature.name in data.empty:
            values = X[:, span].toarray() if sparse.issparse(X) else X[:, span].copy()
            columns[span.start] = _refill(values.ravel(), data.empty[feature.name], in_training)
        elif isinstance(feature, Category):
            counts = in_training @ (dummies := X[:, span])
            by_level = zip(feature.levels, [len(train) - counts.sum(), *counts], strict=True)
            if place := feature.place_of_most_common(Counter(dict(by_level))):
                columns[span.start + place - 1] = 1 - dummies.sum(axis=1)
    return _with_columns(X, columns) if columns else X


def _refill(values: Array, empty: Array, in_training: Array) -> Array:
    known = in_training.copy()
    known[empty] = 0.0
    # Starting from one of the values keeps a constant column exactly constant.
    pivot = values[known.argmax()]
    values[empty] = pivot + np.einsum("i,i", values - pivot, known) / max(known.sum(), 1)
    return values


def _with_columns(X: Values, columns: dict[int, Array]) -> Values:
    if sparse.issparse(X):
        order = np.arange(X.shape[1])
        order[list(columns)] = X.shape[1] + np.arange(len(columns))
        added = sparse.csc_array(np.column_stack(list(columns.values())))
        return sparse.hstack([X, added], format="csc")[:, order]
    matrix = np.empty_like(X)
    for j, own in enumerate(X.T):
        matrix[:, j] = columns.get(j, own)
    return matrix

"""A = [X 1], which maps a *model* (the coefficients, then the intercept) to the scores.

Without an intercept, the last column is 0.
"""

from __future__ import annotations

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.data import Rows

# Up to this many entries, a dense X is worth copying for an iterative method: BLAS then needs no
# tiles, threads or offsets, which would cost more than the arithmetic.
_WORTH_COPYING = 1_000_000


class Matrix:
    """A, through the design of the rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def scores(self, model: Array) -> Array:
        """A model."""
        scores = self.rows.design.product(model[None, :-1])[0]
        scores += model[-1]
        return scores

    def correlate(self, vector: Array) -> Array:
        """Aᵀ vector."""
        slopes = self.rows.design.correlate(vector[None])[0]
        return np.append(slopes, vector.sum() if self.rows.has_intercept else 0.0)

    def gram(self, weights: Array) -> Array:
        """Aᵀ diag(weights) A."""
        gram = np.zeros((self.rows.shape[1] + 1,) * 2)
        gram[:-1, :-1] = self.rows.design.gram(weights)
        if self.rows.has_intercept:
            gram[-1] = gram[:, -1] = self.correlate(weights)
        return gram


class _Copy(Matrix):
    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        stored, _ = rows.design.rows()
        self._columns = np.empty((rows.shape[1] + 1, rows.shape[0]))
        self._columns[:-1], self._columns[-1] = stored.lines.T, rows.has_intercept
        if stored.offsets.any():
            self._columns[:-1] -= stored.offsets[:, None]
        self._scaled = np.empty_like(self._columns)

    def scores(self, model: Array) -> Array:
        return model.dot(self._columns)

    def correlate(self, vector: Array) -> Array:
        return self._columns.dot(vector)

    def gram(self, weights: Array) -> Array:
        scaled = np.multiply(self._columns, np.sqrt(weights), out=self._scaled)
        return scaled.dot(scaled.T)


def matrix_for_many_uses(rows: Rows) -> Matrix:
    """The faster form for these rows, all of which have some weight."""
    return Matrix(rows) if rows.is_sparse or rows.entries > _WORTH_COPYING else _Copy(rows)

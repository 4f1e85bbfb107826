"""Free columns that are combinations of one another, exactly or nearly.

A Gram matrix squares the little by which such a column differs from the others, and loses it. So
the Newton system swaps it for that difference itself, or drops it if there is none.
"""

from __future__ import annotations

import numpy as np
import scipy.linalg

from subgrad.arrays import Array
from subgrad.linear.kinked.matrix import Matrix

# As parts of the largest singular value: what a Gram matrix resolves too poorly for the late steps
# of an interior-point method, and what is rounding error even in the scores.
_WEAK, _NULL = 1e-4, 2e-12


def redundant(columns: Array) -> Array:
    """Which of some columns, given as rows, are combinations of the others."""
    lengths = np.linalg.norm(columns, axis=1)
    triangle, order = scipy.linalg.qr(
        columns.T / np.where(lengths > 0, lengths, 1.0), mode="r", pivoting=True
    )
    return order[np.count_nonzero(np.abs(triangle.diagonal()) > _NULL) :]


class Substitution:
    """Stands in for the weakest directions among the `free` entries of a model."""

    def __init__(self, matrix: Matrix, free: Array) -> None:
        rows = matrix.rows
        self._matrix, self._units = matrix, np.append(rows.spreads, rows.has_intercept)
        free = free[self._units[free] > 0]
        units, gram = self._units[free], matrix.gram(np.ones(rows.shape[0]))
        squares, vectors = np.linalg.eigh(gram[np.ix_(free, free)] / units / units[:, None])
        largest = np.sqrt(squares.max(initial=0.0))
        weak = vectors.T[squares < (_WEAK * largest) ** 2]
        models = np.zeros((len(weak), self._units.size))
        models[:, free] = weak / units
        scores = np.zeros((len(weak), max(rows.shape[0], len(weak))))
        for row, model in zip(scores, models, strict=True):
            row[: rows.shape[0]] = matrix.scores(model)
        turn, sizes, scores = np.linalg.svd(scores, full_matrices=False)
        models, count = turn.T @ models, np.count_nonzero(sizes > _NULL * largest)

        self._null, self._models = models[count:], models[:count] / sizes[:count, None]
        self._scores = scores[:count, : rows.shape[0]]
        # The columns that these directions lean on most make room for them.
        self.replaced = free[scipy.linalg.qr(weak, mode="r", pivoting=True)[1][: len(weak)]]
        self._slots = self.replaced[:count]

    def rewrite_gram(self, gram: Array, stiffness: Array) -> None:
        """Turn AᵀDA into that of the new columns."""
        gram[self.replaced] = gram[:, self.replaced] = 0.0
        for slot, scores in zip(self._slots, self._scores, strict=True):
            gram[slot] = gram[:, slot] = self.right_side(np.zeros(len(gram)), stiffness * scores)

    def right_side(self, slopes: Array, pulls: Array) -> Array:
        """slopes + Aᵀ pulls, for the new columns."""
        right = slopes + self._matrix.correlate(pulls)
        right[self.replaced] = 0.0
        right[self._slots] = self._models @ slopes + self._scores @ pulls
        return right

    def restore(self, solution: Array) -> tuple[Array, Array]:
        """The least change in the model, in standard units, and the change in the scores."""
        amounts = solution[self._slots]
        solution[self.replaced] = 0.0
        change = solution + amounts @ self._models
        change -= (self._null @ (self._units**2 * change)) @ self._null
        return change, self._matrix.scores(solution) + amounts @ self._scores
